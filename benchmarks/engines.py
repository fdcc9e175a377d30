"""The engines beside their peers: the same model and background, one thread, CPU time.

Every answer is checked, and a wrong one stops the run.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import shap
from lightgbm import LGBMRegressor

from benchmarks import samplers
from benchmarks.table import Row, agreement, faster
from benchmarks.trees import tree_explainer
from benchmarks.workloads import BOOSTING, Workload, ames, credit, in_turns, timed
from reportgen.core.arrays import Floats
from reportgen.data.load import load_table
from reportgen.methods.column import Column
from reportgen.methods.profiles import predict_grids, what_if
from reportgen.methods.shapley import exact
from reportgen.methods.shapley.effort import Settings
from reportgen.methods.shapley.estimate import sample_draws, sample_orderings
from reportgen.methods.shapley.explainer import Explainer, TableReference
from reportgen.methods.shapley.game import MarginalGame
from reportgen.methods.shapley.shortcuts import ModelWithShortcut
from reportgen.schema import spec as schema

SMALL_BUDGET = 60_000  # too small for balanced blocks of orderings


def exact_values() -> Iterator[Row]:
    work = credit(instances=3, background=100)
    instances, background = work.instances.to_numpy(float), work.background.to_numpy(float)
    # Its first call compiles, so that is made on a model that costs nothing.
    shap.ExactExplainer(lambda rows: rows[:, 0], samplers.masker(background))(instances[:1], silent=True)
    explainer = shap.ExactExplainer(work.estimator.booster_.predict, samplers.masker(background))
    expected, theirs = timed(lambda: explainer(instances, silent=True).values)

    work.shortcut()  # compiles the walk, or loads it
    shortcut, reading = timed(work.shortcut)
    actual, ours = timed(lambda: work.solved(shortcut), repeats=100)
    yield faster(
        "exact probabilities: 300 LightGBM trees, credit, 3 instances, 100 background rows",
        "shap ExactExplainer", 1_000, theirs, ours, agreement(actual, expected, 1e-10),
        f"reading and checking the model, once, takes {reading:.2g} s more",
    )  # fmt: skip
    actual, ours = timed(lambda: np.array([exact.solve(game)[:, :, -1].mean(axis=0) for game in work.games()]))
    yield faster(
        "exact, any model: the same", "shap ExactExplainer", 6, theirs, ours, agreement(actual, expected, 1e-10)
    )


def sampled() -> Iterator[Row]:
    yield from sampled_values(
        schema.ShapleySpec().budget, {"shap": (samplers.SHAP, 25), "shapiq": (samplers.SHAPIQ, 8)}
    )


def sampled_against_surrogates() -> Iterator[Row]:
    yield from sampled_values(schema.ShapleySpec().budget, {"shapiq": (samplers.SHAPIQ_SURROGATES, 8)}, count=3)


def sampled_on_a_small_budget() -> Iterator[Row]:
    yield from sampled_values(SMALL_BUDGET, {"shap": (samplers.SHAP, 25)})


def sampled_values(
    budget: int, libraries: dict[str, tuple[dict[str, samplers.Sampler], int]], count: int = 10
) -> Iterator[Row]:
    work = ames(LGBMRegressor(**BOOSTING), instances=count, background=100)
    instances, background = work.instances.to_numpy(float), work.background.to_numpy(float)
    truth = tree_explainer(work)
    calls: list[int] = []

    def predict(rows: Floats) -> Any:
        calls.append(len(rows))
        return work.estimator.booster_.predict(rows)

    def score(actual: list[Floats], rows: int) -> tuple[float, float]:
        """Squared error falls as 1 / rows, so it is scaled to the budget, which no estimator hits exactly."""
        spent = rows / len(instances)
        return np.square(actual - truth).sum(axis=1).mean() * spent / budget, spent

    def peer(sampler: samplers.Sampler) -> tuple[float, float]:
        calls.clear()
        coalitions = budget // len(background)
        actual = [sampler(predict, row, background, coalitions, seed) for seed, row in enumerate(instances)]
        return score(actual, sum(calls))

    players, settings = {name: (name,) for name in work.background}, Settings("auto", budget, "prediction", seed=0)
    explainer = Explainer(ModelWithShortcut(work.model), TableReference.of(work.background), players, settings)
    rows = [work.instances[row : row + 1] for row in range(len(instances))]
    runs = explainer.for_instances().explain_instances(rows).instances
    actual = [np.array([part.value for part in run.outputs["prediction"].contributions]) for run in runs]
    ours, our_rows = score(actual, sum(run.model_rows for run in runs))
    for library, (peers, target) in libraries.items():
        scores = {name: peer(sampler) for name, sampler in peers.items()}
        best = min(error for error, _ in scores.values())
        each = ", ".join(f"{name} {error / ours:.1f} ({rows:,.0f} rows)" for name, (error, rows) in scores.items())
        yield Row(
            f"sampled: 300 LightGBM trees, ames, {count} instances, 100 background rows, a budget of {budget:,}",
            f"the best of {library}'s {', '.join(peers)}",
            f"{target} times less squared error",
            f"{best / ours:.1f} times (with {our_rows:,.0f} rows): {each}",
            best / ours >= target,
        )


def overheads() -> Iterator[Row]:
    seeded = partial(np.random.default_rng, 0)  # the same rows on every run
    wide = ames(LGBMRegressor(**BOOSTING), instances=1, background=100)
    engines: dict[str, tuple[Workload, Callable[[MarginalGame], object]]] = {
        "exact engine, credit": (credit(instances=1, background=30), exact.solve),
        "permutation engine, ames": (wide, lambda game: sample_orderings(game, 8, seeded())),
        "monte-carlo engine, ames": (wide, lambda game: sample_draws(game, 800, seeded())),
    }
    for name, (work, engine) in engines.items():
        yield overhead(name, work, engine)
    yield profile_overhead()


def overhead(name: str, work: Workload, engine: Callable[[MarginalGame], object]) -> Row:
    """The bare call is the library's own, on an array of the very rows that the engine asked for."""
    asked: list[Floats] = []

    def record(rows: Any) -> Floats:
        asked.append(rows.to_numpy(float))
        return work.model.predict(rows)

    engine(MarginalGame(next(work.contrasts()), record, "prediction"))
    rows = np.ascontiguousarray(np.concatenate(asked))
    shortcut = work.shortcut()

    def explained() -> None:
        # As in a build: the columns are converted once, and the model is called on every mixed row.
        contrast = next(work.contrasts())
        engine(MarginalGame(contrast, work.model.predict, "prediction", shortcut.hybrids(contrast)))

    (_, ours), (_, bare) = in_turns(5, explained, lambda: work.estimator.booster_.predict(rows))
    measured = f"{ours / bare:.2f} times ({ours:.3g} s against {bare:.3g} s for {len(rows):,} rows)"
    return Row(
        f"{name}, 300 LightGBM trees", "a bare predict call", "at most 1.2 times the time", measured, ours <= 1.2 * bare
    )


def profile_overhead() -> Row:
    work = credit(instances=40, background=100)
    table = load_table(work.background, schema.DataSpec(), {})
    columns = {name: Column(table, name) for name in work.background}
    grids = {name: column.grid(column.spaced(51)) for name, column in columns.items()}

    def ratio(rows: Any, turns: int) -> tuple[float, int]:
        bare = np.ascontiguousarray(what_if(rows, grids).to_numpy(float))
        (actual, ours), (expected, theirs) = in_turns(
            turns, lambda: predict_grids(work.model, rows, grids), lambda: work.estimator.booster_.predict(bare)
        )
        agreement(np.concatenate([values[:, :, -1].ravel() for values in actual.values()]), expected, 1e-12)
        return ours / theirs, len(bare)

    (many, many_rows), (single, single_rows) = ratio(work.instances, 15), ratio(work.instances[:1], 200)
    measured = (
        f"{many:.2f} times for 40 rows’ curves ({many_rows:,} model rows); {single:.2f} for one row’s ({single_rows:,})"
    )
    return Row(
        "profiles, 300 LightGBM trees",
        "a bare predict call",
        "at most 1.2 times the time",
        measured,
        max(many, single) <= 1.2,
    )
