"""Tree models beside their peers, on one thread and in CPU time. Each side's time includes reading the model."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import shap
import shapiq
import woodelf
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import RandomForestRegressor

from benchmarks import samplers
from benchmarks.table import Row, agreement, faster
from benchmarks.workloads import BOOSTING, Workload, ames, dataset, timed
from reportgen.core.arrays import Floats
from reportgen.methods.shapley.effort import Settings, background_size
from reportgen.methods.shapley.explainer import Explainer, TableReference
from reportgen.methods.shapley.rows import ExplainedRows
from reportgen.methods.shapley.shortcuts import ModelWithShortcut
from reportgen.schema import spec as schema

SETTINGS = Settings("auto", schema.ShapleySpec().budget, "prediction", seed=0)
TRUTH_BUDGETS = 8  # how much longer the run is that stands for the true values


def as_a_table(
    work: Workload, subject: ModelWithShortcut, reference: TableReference, settings: Settings
) -> ExplainedRows:
    explainer = Explainer(subject, reference, work.players, settings).for_table(work.instances[:1], len(work.instances))
    return explainer.explain_table(work.instances, work.model.outputs[-1])


def our_values(work: Workload) -> Floats:
    subject = ModelWithShortcut(work.model, work.shortcut())
    return as_a_table(work, subject, TableReference.of(work.background), SETTINGS).values


def tree_explainer(work: Workload, **options: str) -> Any:
    explainer = shap.TreeExplainer(work.estimator, samplers.masker(work.background.astype(float)), **options)
    return explainer.shap_values(work.instances.astype(float), check_additivity=False)


def woodelf_explainer(work: Workload) -> Any:
    explainer = woodelf.WoodelfExplainer(work.estimator, work.background.astype(float))
    return explainer.shap_values(work.instances.astype(float), verbose=False)


def shapiq_explainer(work: Workload) -> Any:
    background = work.background.to_numpy(float)
    explainer = shapiq.TreeExplainer(
        work.estimator, mode="interventional", reference_dataset=background, backend="shapiq"
    )
    return np.array([explainer.explain(row).get_n_order_values(1) for row in work.instances.to_numpy(float)])


def raw_values(name: str, work: Workload, target: float, peers: dict[str, Callable[[Workload], Any]]) -> Row:
    our_values(work)  # compiles our passes, or loads them
    actual, ours = timed(partial(our_values, work), repeats=3)
    totals = work.model.predict(work.instances)[:, 0] - work.model.predict(work.background).mean()
    agreement(actual.sum(axis=1), totals, 1e-10)
    runs = {peer: timed(partial(explain, work)) for peer, explain in peers.items()}
    return faster(
        f"{name}, ames, raw scale, {len(work.instances):,} rows against {len(work.background):,}",
        ", ".join(peers), target, min(seconds for _, seconds in runs.values()), ours,
        *(f"{peer} {seconds:.3g} s, {agreement(actual, values, 1e-5)}" for peer, (values, seconds) in runs.items()),
    )  # fmt: skip


def every_row() -> Iterator[Row]:
    work = ames(LGBMRegressor(**BOOSTING), instances=0, background=2_930)
    yield raw_values("300 LightGBM trees", replace(work, instances=work.background), 10, {"woodelf": woodelf_explainer})


def few_rows() -> Iterator[Row]:
    peers = {"woodelf": woodelf_explainer, "shap": tree_explainer, "shapiq": shapiq_explainer}
    yield raw_values("300 LightGBM trees", ames(LGBMRegressor(**BOOSTING), 50, 1_000), 4, peers)


def forest() -> Iterator[Row]:
    work = ames(RandomForestRegressor(30, random_state=0), 50, 1_000)
    yield raw_values("a forest of 30 full-depth trees", work, 1.5, {"shap": tree_explainer})


def wide_classifier() -> Iterator[Row]:
    """No exact values can be had, so a far longer run with another seed stands for them.

    Calling the model checks that run: its intervals must cover it. The model is read before the clock starts.
    """
    frame, price = dataset("ames", "Sale_Price")
    work = Workload.of(LGBMClassifier(**BOOSTING).fit(frame, price > price.median()), frame, 3, len(frame) - 3)
    whole = TableReference.of(work.background)
    size = background_size("auto", whole.size, len(work.players), SETTINGS.budget)
    reference = replace(whole, background=work.background[:size])  # the rows are in random order
    with_trees = ModelWithShortcut(work.model, work.shortcut())
    truth = as_a_table(
        work, with_trees, whole, replace(SETTINGS, budget=TRUTH_BUDGETS * SETTINGS.budget, seed=1)
    ).values

    def cost(values: Floats, seconds: float) -> float:
        return float(np.square(values - truth).sum() * seconds)

    def coverage(table: ExplainedRows) -> float:
        return float((np.abs(table.values - truth) <= table.half_widths)[truth != 0].mean())

    def describe(values: Floats, seconds: float) -> str:
        error = np.linalg.norm(values - truth) / np.linalg.norm(truth)
        return f"{error:.2%} error in {seconds / len(truth):.2g} s a row"

    ours, our_seconds = timed(lambda: as_a_table(work, with_trees, reference, SETTINGS))
    called, called_seconds = timed(lambda: as_a_table(work, ModelWithShortcut(work.model), reference, SETTINGS))
    assert coverage(called) > 0.85, coverage(called)

    def sampled(name: str, background: Floats) -> Floats:
        sampler, coalitions = samplers.SHAP[name], SETTINGS.budget // len(background)
        rows = enumerate(work.instances.to_numpy(float))
        return np.array(
            [sampler(work.estimator.booster_.predict, row, background, coalitions, seed) for seed, row in rows]
        )

    peers = {
        "Permutation": timed(lambda: sampled("Permutation", reference.background.to_numpy(float))),
        "Sampling": timed(lambda: sampled("Sampling", work.background.to_numpy(float))),
        "TreeExplainer": timed(lambda: tree_explainer(work, model_output="probability")),
    }
    best = min(peers, key=lambda name: cost(*peers[name]))
    our_cost = cost(ours.values, our_seconds)
    ratio = cost(called.values, called_seconds) / our_cost
    yield Row(
        f"probabilities: 300 LightGBM trees, ames, {len(work.players)} features, 3 rows against {whole.size:,}",
        "our own sampler that calls the model",
        "50 times less squared error × time; intervals cover 92–99%",
        f"{ratio:,.0f} times ({describe(ours.values, our_seconds)}, "
        f"against {describe(called.values, called_seconds)}); "
        f"{cost(*peers[best]) / our_cost:,.0f} times against {best}, the best of shap's {', '.join(peers)} "
        f"({describe(*peers[best])}); intervals cover {coverage(ours):.0%}",
        ratio >= 50 and 0.92 <= coverage(ours) <= 0.99,
    )
