"""Conditional Shapley values, beside the marginal ones."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats
from reportgen.core.errors import InputError, Key
from reportgen.core.seeds import stream
from reportgen.data.table import consolidate
from reportgen.engine.tasks import Cost, Deferred
from reportgen.methods import conditional
from reportgen.methods.conditional import COALITIONS, TREES, NeighbourFinder, TreeEffort, WeightedRows
from reportgen.methods.shapley.game import Mixer, Players, RowContrast
from reportgen.models.model import Model
from reportgen.planner.context import Context, plan_comparison
from reportgen.planner.instances import Instance
from reportgen.schema.base import Estimate, Kind, Record
from reportgen.schema.effects import LEAST_REFERENCE, CompareConditional, ConditionalResult
from reportgen.schema.explanations import Contribution
from reportgen.schema.spec import Scale
from reportgen.stats.means import effective_size
from reportgen.stats.sampling import draw_by_weight

_MAX_ROWS = 10_000  # of the reference
# Nominal costs, for the listing of a plan.
_SECONDS_A_TREE = 0.001
_ROWS_A_LEAF = 2 * conditional.LEAF_ROWS


@dataclass(frozen=True)
class ConditionalJob:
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

    def in_play(self, row: pd.DataFrame) -> Bools:
        """By player: whether any reference row differs from this one. It then tells which rows are alike."""
        return np.asarray(RowContrast.of(row, self.reference, self.players).differs.any(axis=0))


@plan_comparison.register
def _plan_conditional(entry: CompareConditional, context: Context, key: Key) -> Iterator[Deferred[ConditionalResult]]:
    if entry.features:
        reason = "conditional values share the prediction among all features"
        raise InputError(f"{reason}, so this comparison takes no list of them.", (*key, "features"))
    study, selected = context.study, context.explanations.default.selected
    assert selected is not None
    weights = selected.weights
    if weights is None or len(weights) == 1:
        weights = np.ones(len(selected.positions))
    drawn, drawn_weights = draw_by_weight(weights, _MAX_ROWS, stream(study.spec.seed, "conditional rows"))
    selected = selected.at(drawn)
    frame = consolidate(selected.frame, study.features)
    shared = frame, drawn_weights.shares, study.players, study.kinds, study.spec.output.scale, study.spec.seed
    for name, instance in context.models_and_instances(entry, key):
        job = ConditionalJob(study.models[name], instance.output, *shared)
        matches = np.flatnonzero((selected.positions == instance.row) & (instance.path == selected.path))
        yield _plan_section(context, job, instance, int(matches[0]) if len(matches) else None, entry.budget)


def _plan_section(
    context: Context, job: ConditionalJob, instance: Instance, own_row: int | None, budget: int
) -> Deferred[ConditionalResult]:
    """`own_row` is the row of the reference that the instance was taken from, if any."""
    name, output, rows = job.model.name, job.output, len(job.reference)
    section = partial(ConditionalResult, models=[name], model=name, instance=instance.name, output=output, rows=rows)
    if round(effective_size(job.shares)) < LEAST_REFERENCE:
        return partial(section, obstacle="few rows" if rows < LEAST_REFERENCE else "uneven weights")
    if job.in_play(job.reference.iloc[:1]).sum() < 2:
        return partial(section, obstacle="one feature")
    in_play = job.in_play(instance.frame)
    effort = conditional.choose_tree_effort(int(in_play.sum()), budget)
    if effort is None:
        return partial(section, obstacle="budget")

    cost = Cost(f"{effort.trees:,} trees", effort.trees * _ROWS_A_LEAF, effort.trees * _SECONDS_A_TREE)
    call = partial(conditional_values, job, instance.frame, own_row, effort)
    valued = context.tasks.add("conditional", f"{name}, {instance.name}", cost, call)
    trees = COALITIONS * TREES
    model_rows = conditional.HELD_OUT * (trees * _ROWS_A_LEAF + COALITIONS * conditional.MARGINAL_ROWS)
    cost, call_to_score = Cost(f"{trees:,} trees", model_rows, trees * _SECONDS_A_TREE), partial(held_out_score, job)
    scored = context.tasks.add("conditional", f"{name}, held-out score", cost, call_to_score)
    return lambda: section(
        **dict(valued.result()),
        score=scored.result().ratio,
        method="exact" if effort.every_coalition else "permutation",
        repeats=effort.repeats,
        constant=[player for player, plays in zip(job.players, in_play, strict=True) if not plays],
    )


class ConditionalSplit(Record):
    baseline: float
    prediction: float
    contributions: list[Contribution]


def conditional_values(
    job: ConditionalJob, instance: pd.DataFrame, own_row: int | None, effort: TreeEffort
) -> ConditionalSplit:
    contrast = RowContrast.of(instance, job.reference, job.players)  # the instance is its row 0
    # No name is in the seed, so that models are compared on the same trees.
    random = stream(job.seed, "conditional")
    game = conditional.ConditionalGame(
        job.mixer(contrast.rows),
        NeighbourFinder(contrast.rows, job.kinds, job.players),
        instance=0,
        reference=WeightedRows(np.arange(1, len(contrast.rows)), job.shares),
        in_play=np.asarray(contrast.differs.any(axis=0)),
        repeats=effort.repeats,
        random=random,
        own_row=None if own_row is None else own_row + 1,
    )
    estimate = conditional.solve_conditional(game, effort.every_coalition, random)
    contributions = [
        Contribution(
            feature=name,
            value=estimate.values[player] + 0.0,  # never −0.0
            low=estimate.values[player] - estimate.half_width[player],
            high=estimate.values[player] + estimate.half_width[player],
            error=estimate.error[player],
            ordering_error=estimate.repeat_error[player],
        )
        for player, name in enumerate(job.players)
    ]
    return ConditionalSplit(baseline=estimate.baseline, prediction=estimate.prediction, contributions=contributions)


class HeldOutScore(Record):
    ratio: Estimate | None


def held_out_score(job: ConditionalJob) -> HeldOutScore:
    """How well the neighbours stand in for absent features, as `error_ratio` measures it."""
    rows, random = job.reference, stream(job.seed, "conditional score")
    finder, reference = NeighbourFinder(rows, job.kinds, job.players), WeightedRows(np.arange(len(rows)), job.shares)
    in_play = job.in_play(rows.iloc[:1])
    ratio = conditional.error_ratio(job.mixer(rows), finder, reference, in_play, random, job.model.precision)
    return HeldOutScore(ratio=None if ratio is None else Estimate.of(ratio))
