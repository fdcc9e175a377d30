"""Conditional Shapley values, beside the marginal ones."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import InputError, Key
from reportgen.core.seeds import stream
from reportgen.data.table import consolidate
from reportgen.engine.tasks import Cost, Deferred
from reportgen.methods.conditional import (
    COALITIONS,
    HELD_OUT,
    LEAF_ROWS,
    MARGINAL_ROWS,
    TREES,
    ConditionalGame,
    NeighbourFinder,
    TreeEffort,
    WeightedRows,
    choose_tree_effort,
    error_ratio,
    solve_conditional,
)
from reportgen.methods.scale import Scale
from reportgen.methods.shapley.game import Mixer, Players, RowContrast
from reportgen.models.model import Model
from reportgen.planner.context import Context, plan_comparison
from reportgen.planner.instances import Instance
from reportgen.schema.base import Estimate, Kind, Record
from reportgen.schema.effects import LEAST_REFERENCE, CompareConditional, ConditionalObstacle, ConditionalResult
from reportgen.schema.explanations import Contribution
from reportgen.stats.sampling import draw_by_weight

_MAX_ROWS = 10_000  # of the reference
# Nominal costs, for the listing of a plan.
_SECONDS_A_TREE = 0.001
_ROWS_A_LEAF = 2 * LEAF_ROWS


@plan_comparison.register
def _plan_conditional(entry: CompareConditional, context: Context, key: Key) -> Iterator[Deferred[ConditionalResult]]:

    if entry.features:
        raise InputError(
            "conditional values share the prediction among all features, so this comparison takes no list of them.",
            (*key, "features"),
        )
    sample = reference_sample(context)
    for model, instance in context.models_and_instances(entry, key):
        yield plan_section(context, model, instance, sample, entry.budget)


@dataclass(frozen=True)
class ReferenceSample:
    frame: pd.DataFrame
    shares: Floats
    positions: Ints  # in the file that the rows come from
    path: str | None

    @property
    def effective_rows(self) -> int:
        """(Σw)² / Σw²."""
        return round(1 / float((self.shares**2).sum()))

    def number_of(self, instance: Instance) -> int | None:
        """Which of the rows the instance was taken from, if any."""
        if instance.row is None or instance.path != self.path:
            return None
        matches = np.flatnonzero(self.positions == instance.row)
        return int(matches[0]) if len(matches) else None


@dataclass(frozen=True)
class Problem:
    """What both tasks start from."""

    model: Model
    output: str
    reference: pd.DataFrame
    shares: Floats
    players: Players
    kinds: Mapping[str, Kind]
    scale: Scale
    seed: int

    def mixer(self, rows: pd.DataFrame) -> Mixer:
        model = self.model
        return Mixer(rows, self.players, model.predict, model.outputs.index(self.output), self.scale, model.name)


class Valued(Record):
    baseline: float
    prediction: float
    contributions: list[Contribution]


class Scored(Record):
    ratio: Estimate | None


def reference_sample(context: Context) -> ReferenceSample:
    selected = context.explanations.default.selected
    assert selected is not None
    weights = selected.weights
    if weights is None or len(weights) == 1:
        weights = np.ones(len(selected.positions))
    drawn, drawn_weights = draw_by_weight(weights, _MAX_ROWS, stream(context.study.spec.seed, "conditional rows"))
    positions = selected.positions[drawn]
    frame = consolidate(selected.table.frame.iloc[positions], context.study.features)
    return ReferenceSample(frame, drawn_weights.shares, positions, selected.path)


def plan_section(
    context: Context, name: str, instance: Instance, sample: ReferenceSample, budget: int
) -> Deferred[ConditionalResult]:
    study, model = context.study, context.study.models[name]
    section = partial(
        ConditionalResult,
        models=[name],
        model=name,
        instance=instance.name,
        output=instance.output,
        rows=len(sample.frame),
    )
    if sample.effective_rows < LEAST_REFERENCE:
        return partial(section, obstacle="few rows" if len(sample.frame) < LEAST_REFERENCE else "uneven weights")
    varying = _varying(sample.frame, study.players)
    in_play = _in_play(RowContrast.of(instance.frame, sample.frame, study.players))
    effort = choose_tree_effort(int(in_play.sum()), budget) if varying.sum() >= 2 else None
    if effort is None:
        obstacle: ConditionalObstacle = "budget" if varying.sum() >= 2 else "one feature"
        return partial(section, obstacle=obstacle)

    spec = study.spec
    problem = Problem(
        model, instance.output, sample.frame, sample.shares, study.players, study.kinds, spec.output.scale, spec.seed
    )
    valued = context.tasks.add(
        "conditional",
        f"{name}, {instance.name}",
        Cost(f"{effort.trees:,} trees", effort.trees * _ROWS_A_LEAF, effort.trees * _SECONDS_A_TREE),
        partial(conditional_values, problem, instance.frame, sample.number_of(instance), effort),
        models=[model],
    )
    trees = COALITIONS * TREES
    model_rows = HELD_OUT * (trees * _ROWS_A_LEAF + COALITIONS * MARGINAL_ROWS)
    scored = context.tasks.add(
        "conditional",
        f"{name}, held-out score",
        Cost(f"{trees:,} trees", model_rows, trees * _SECONDS_A_TREE),
        partial(held_out_score, problem),
        models=[model],
    )
    return lambda: section(
        **dict(valued.result()),
        score=scored.result().ratio,
        method="exact" if effort.every_coalition else "permutation",
        repeats=effort.repeats,
        constant=[player for player, plays in zip(study.players, in_play, strict=True) if not plays],
    )


def _varying(rows: pd.DataFrame, players: Players) -> Bools:
    return _in_play(RowContrast.of(rows.iloc[:1], rows, players))


def _in_play(contrast: RowContrast) -> Bools:
    """A player that equals the instance's in only some rows still tells which rows are alike."""
    return np.asarray(contrast.differs.any(axis=0))


def conditional_values(problem: Problem, instance: pd.DataFrame, own_row: int | None, effort: TreeEffort) -> Valued:
    contrast = RowContrast.of(instance, problem.reference, problem.players)  # the instance is its row 0
    # No name is in the seed, so that models are compared on the same trees.
    random = stream(problem.seed, "conditional")
    game = ConditionalGame(
        problem.mixer(contrast.rows),
        NeighbourFinder(contrast.rows, problem.kinds, problem.players),
        instance=0,
        reference=WeightedRows(np.arange(1, len(contrast.rows)), problem.shares),
        in_play=_in_play(contrast),
        repeats=effort.repeats,
        random=random,
        own_row=None if own_row is None else own_row + 1,
    )
    estimate = solve_conditional(game, effort.every_coalition, random)
    contributions = [
        Contribution(
            feature=name,
            value=estimate.values[player] + 0.0,  # never −0.0
            low=estimate.values[player] - estimate.half_width[player],
            high=estimate.values[player] + estimate.half_width[player],
            error=estimate.error[player],
            ordering_error=estimate.repeat_error[player],
        )
        for player, name in enumerate(problem.players)
    ]
    return Valued(baseline=estimate.baseline, prediction=estimate.prediction, contributions=contributions)


def held_out_score(problem: Problem) -> Scored:
    rows = problem.reference
    ratio = error_ratio(
        problem.mixer(rows),
        NeighbourFinder(rows, problem.kinds, problem.players),
        WeightedRows(np.arange(len(rows)), problem.shares),
        _varying(rows, problem.players),
        stream(problem.seed, "conditional score"),
        problem.model.precision,
    )
    return Scored(ratio=None if ratio is None else Estimate(value=ratio.value, low=ratio.low, high=ratio.high))
