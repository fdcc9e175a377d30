"""Shapley interaction indices of a tree model beside its peers. Each side's time includes reading the model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import shapiq
import woodelf
from lightgbm import LGBMRegressor

from benchmarks.table import Row, agreement, faster
from benchmarks.workloads import BOOSTING, Workload, ames, timed
from reportgen.core.arrays import Floats
from reportgen.methods.pairs.trees import TreePairs
from reportgen.methods.shapley.shortcuts import MarginShortcut


def our_indices(work: Workload) -> Floats:
    """Instances × features × features, filled above the diagonal."""
    shortcut, features = work.shortcut(), len(work.players)
    assert isinstance(shortcut, MarginShortcut)
    trees = TreePairs(shortcut, 1.0, work.players, output=0)
    pairs = trees.pairs_among(np.arange(features))
    counts = trees.count(work.background, np.full(len(work.background), 1 / len(work.background)))
    indices = np.zeros((len(work.instances), features, features))
    indices[:, pairs[:, 0], pairs[:, 1]] = trees.indices(work.instances, counts, pairs)
    return indices


def woodelf_indices(work: Workload) -> Floats:
    """It gives each order of a pair half the index, as shap does."""
    explainer = woodelf.WoodelfExplainer(work.estimator, work.background.astype(float))
    halves = explainer.shap_interaction_values(
        work.instances.astype(float),
        include_interaction_with_itself=False,
        as_df=True,
        exclude_zero_contribution_features=True,
        verbose=False,
    )
    positions = {name: position for position, name in enumerate(work.background)}
    indices = np.zeros((len(work.instances), len(positions), len(positions)))
    for (first, second), values in halves.items():
        if positions[first] < positions[second]:
            indices[:, positions[first], positions[second]] = 2 * values
    return indices


def shapiq_indices(work: Workload) -> Floats:
    explainer = shapiq.TreeExplainer(
        work.estimator,
        mode="interventional",
        reference_dataset=work.background.to_numpy(float),
        max_order=2,
        index="SII",
        backend="shapiq",
    )
    return np.triu([explainer.explain(row).get_n_order_values(2) for row in work.instances.to_numpy(float)], 1)


def against_peers() -> Iterator[Row]:
    few = ames(LGBMRegressor(**BOOSTING), instances=50, background=1_000)
    our_indices(few)  # compiles our passes, or loads them
    for work in (replace(few, instances=few.instances[:5]), few, replace(few, instances=few.background)):
        actual, ours = timed(partial(our_indices, work), repeats=3)
        peers = {"woodelf": woodelf_indices, "shapiq": shapiq_indices}
        runs = {peer: timed(partial(explain, work)) for peer, explain in peers.items()}
        yield faster(
            f"interaction indices: 300 LightGBM trees, ames, raw scale, "
            f"{len(work.instances):,} rows against {len(work.background):,}",
            ", ".join(peers), 3, min(seconds for _, seconds in runs.values()), ours,
            *(f"{peer} {seconds:.3g} s, {agreement(actual, values, 1e-5)}" for peer, (values, seconds) in runs.items()),
        )  # fmt: skip
