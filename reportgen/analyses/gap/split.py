"""Plans the split of a gap over the players."""

from dataclasses import replace
from functools import partial

import numpy as np

from reportgen.analyses.gap.compute import part_of
from reportgen.analyses.gap.result import GapPart, GapSplit
from reportgen.methods.shapley.explainer import Explainer, TableReference
from reportgen.planner.context import Context
from reportgen.planner.explanations import cost_of
from reportgen.planner.rows import Selected
from reportgen.planner.study import Study
from reportgen.planner.task import Deferred
from reportgen.stats.sampling import sample

_MOST_ROWS = 20_000  # of each set
_SPLITS_WITH_MOST_ROWS = 4  # more than these in one section share their rows


def plan_split(
    context: Context, model: str, output: str, rows: Selected, base: Selected, gap: float, about: str, splits: int = 1
) -> Deferred[GapSplit]:
    """`gap` is the mean of `rows` less that of `base`, from every row. `splits` is how many the section has."""
    study, settings = context.study, context.explanations.settings
    most_rows = round(_MOST_ROWS * min(_SPLITS_WITH_MOST_ROWS / splits, 1))
    settings = replace(settings, budget=max(settings.budget // splits, 1))
    first, second = (
        part_of(whole, sample(len(whole.positions), most_rows, settings.seed, "gap rows", role))
        for role, whole in enumerate([rows, base])
    )
    is_whole = np.array_equal(first.positions, rows.positions) and np.array_equal(second.positions, base.positions)
    own, reference = (TableReference.of(part.frame[study.features], part.weights) for part in (first, second))
    explainer = Explainer.for_gap(context.explanations.subjects[model], reference, study.players, settings, own.size)
    call, packages = partial(Explainer.explain_gap, explainer, own), explainer.route.packages
    task = context.tasks.add("gap", about, cost_of(explainer), call, models=[explainer.model], packages=packages)

    def finish() -> GapSplit:
        parts = [
            GapPart(feature=part.feature, value=part.value, low=part.low, high=part.high)
            for part in task.result().outputs[output].contributions
        ]
        return GapSplit(
            contributions=parts,
            residual=gap - sum(part.value for part in parts),
            exact=task.result().exact and is_whole and not context.probes[model].repeat_difference,
        )

    return finish


def players_of(study: Study, features: list[str] | None) -> list[str]:
    return [player for player, members in study.players.items() if set(members) & set(features or ())]
