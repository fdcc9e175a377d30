"""Plans the comparison of one challenger with the first model."""

from functools import partial

import numpy as np

from reportgen.analyses.challenger.departures import Evidence, Pair, measure_departures
from reportgen.analyses.challenger.drivers import plan_drivers
from reportgen.analyses.challenger.records import GroupName
from reportgen.analyses.challenger.result import ChallengerResult, Judged
from reportgen.analyses.evaluation import (
    narrowed,
    outcomes_of,
    scored_rows,
    seen_in_training,
    select_counted,
    target_of,
)
from reportgen.analyses.performance.comparison.records import LEAST_GROUP
from reportgen.arrays import Floats, Ints
from reportgen.errors import Key
from reportgen.methods.scale import on_scale
from reportgen.models.outputs.target import why_not_comparable
from reportgen.planner.context import Context
from reportgen.planner.rows import Selected
from reportgen.planner.study import Study
from reportgen.planner.task import Cost, Deferred
from reportgen.results.bounds import rounding_error
from reportgen.results.models import Decision


def plan_challenger(
    context: Context, challenger: str, sample: str | None, output: str, key: Key
) -> Deferred[ChallengerResult]:
    study = context.study
    selected = select_counted(study, sample, key)
    pair = _pair(context, (study.audited.name, challenger), selected, output)
    evidence, judged = _evidence(study, pair, selected, output)
    call = partial(measure_departures, pair, evidence)
    task = context.tasks.add("swaps", challenger, Cost("from predictions"), call)
    departing: dict[GroupName, Ints] = {
        name: np.flatnonzero(rows)
        for name, rows in pair.groups().items()
        if name not in ("both_adverse", "neither_adverse") and rows.sum() >= LEAST_GROUP
    }
    drivers = plan_drivers(context, pair, selected, departing, output)
    return lambda: ChallengerResult(
        models=list(pair.names),
        output=output,
        model=challenger,
        sample=sample,
        judged=judged,
        drivers=drivers() if drivers else [],
        **dict(task.result()),
    )


def _pair(context: Context, names: tuple[str, str], selected: Selected, output: str) -> Pair:
    study = context.study

    def responses(name: str) -> Floats:
        return context.predictions(name, selected)[:, study.models[name].outputs.index(output)].copy()

    def explained(name: str, values: Floats) -> Floats:
        return on_scale(
            values,
            study.spec.output.scale,
            model_name=name,
            row_at=lambda row: selected.table.frame.iloc[[selected.positions[row]]][study.features],
        )

    first, challenger = responses(names[0]), responses(names[1])
    differences = explained(names[1], challenger) - explained(names[0], first)
    relative_rounding = rounding_error(max(study.models[name].precision for name in names), 1)
    differences[np.isclose(challenger, first, rtol=relative_rounding, atol=0)] = 0
    return Pair(
        names=names,
        first=first,
        challenger=challenger,
        differences=differences,
        weights=np.ones(len(first)) if selected.weights is None else selected.weights,
        decision=Decision(**dict(study.spec.decision)) if study.spec.decision else None,
    )


def _evidence(study: Study, pair: Pair, selected: Selected, output: str) -> tuple[Evidence | None, Judged | None]:
    """Who was right is judged on the rows that neither model was trained on, if there are enough of them."""
    target, models = target_of(study, selected), [study.models[name] for name in pair.names]
    if target is None or target.isna().all() or any(why_not_comparable(model, target) for model in models):
        return None, None
    rows = target.notna().to_numpy()
    seen = [seen_in_training(study, model, selected) for model in models]
    unseen = rows.copy()
    for mask in seen:
        if mask is not None:
            unseen &= ~mask
    leaves_out_training = LEAST_GROUP <= unseen.sum() < rows.sum()
    if leaves_out_training:
        rows = unseen
    judged = Judged(
        rows=int(rows.sum()),
        held_out=bool(leaves_out_training),
        trained_rows=int((rows & ~unseen).sum()),
        unknown_training=[model.name for model, mask in zip(models, seen, strict=True) if mask is None],
    )

    model = models[0]
    predictions = np.broadcast_to(pair.first[rows, None], (judged.rows, len(model.outputs)))
    outcomes, _ = outcomes_of(scored_rows(study, model, narrowed(selected, rows), predictions, output))
    # A mean of what happened says nothing for or against a quantile.
    predicts_means = not any(each.scores or each.quantile or each.expectile for each in models)
    return Evidence(outcomes, rows, names_winner=predicts_means and not judged.trained_rows), judged
