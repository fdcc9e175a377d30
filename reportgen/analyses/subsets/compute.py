"""Splits the data, and plans each part's mean curves."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from reportgen.analyses.disparity.groups import column_to_group
from reportgen.analyses.mean_curves import plan_mean_curves
from reportgen.analyses.subsets.analysis import CompareSubsets, Subset, SubsetsResult
from reportgen.arrays import Floats, Ints
from reportgen.errors import InputError, Key
from reportgen.methods.grouping import group_rows
from reportgen.planner.context import Context
from reportgen.planner.task import Deferred
from reportgen.results.profiles import Curve
from reportgen.stats.disclosure import LEAST_ROWS
from reportgen.stats.means import mean

_MOST_SUBSETS = 24


def plan_subsets(context: Context, entry: CompareSubsets, key: Key) -> Iterator[Deferred[SubsetsResult]]:
    column = column_to_group(context.study, context.study.table, entry.by)
    groups = group_rows(column, entry.bins, keep_codes="bins" not in entry.model_fields_set)
    weights = context.study.table.weights
    if weights is not None:
        groups = {name: rows for name, rows in groups.items() if weights[rows].any()}
    if not 2 <= len(groups) <= _MOST_SUBSETS:
        advice = " Give bins to cut its codes into ranges." if column.coded and len(groups) > _MOST_SUBSETS else ""
        message = f"'{entry.by}' makes {len(groups)} subsets; the limit is 2 to {_MOST_SUBSETS}.{advice}"
        raise InputError(message, (*key, "by"))
    drawn = {name: rows for name, rows in groups.items() if len(rows) >= LEAST_ROWS}
    if not drawn:
        raise InputError(f"'{entry.by}' makes no subset of {LEAST_ROWS} rows or more.", (*key, "by"))
    output = context.output_for(entry, key)
    shown = entry.features or [name for name in context.study.profiled if name != entry.by]

    def finish(model: str, curves: Callable[[], list[Curve]], predictions: Callable[[], Floats]) -> SubsetsResult:
        responses = predictions()[:, context.study.models[model].outputs.index(output)]
        subsets = [_describe(name, rows, responses, weights) for name, rows in groups.items()]
        return SubsetsResult(models=[model], output=output, by=entry.by, curves=curves(), subsets=subsets)

    for model in context.models_named(entry.models):
        curves = plan_mean_curves(context, model, output, drawn, shown, keep_all=bool(entry.features))
        yield partial(finish, model, curves, context.table_predictions.plan(model))


def _describe(name: str, rows: Ints, responses: Floats, weights: Floats | None) -> Subset:
    known = rows[~np.isnan(responses[rows])]
    own_weights = None if weights is None else weights[known]
    if len(known) < LEAST_ROWS or (own_weights is not None and not own_weights.any()):
        return Subset(label=name, rows=len(rows), mean=None)
    return Subset(label=name, rows=len(rows), mean=float(mean(responses[known], own_weights)))
