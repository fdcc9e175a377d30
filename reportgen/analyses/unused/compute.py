"""Finds out whether a model reads a column, and which of its features stand in for it."""

from functools import partial

import numpy as np
import pandas as pd

from reportgen.analyses.disparity.groups import column_within
from reportgen.analyses.gap.compute import part_of, sample_rows
from reportgen.analyses.gap.proxies import plan_proxies
from reportgen.analyses.gap.result import LEAST_ROWS
from reportgen.analyses.unused.result import ColumnUse, ProxyHint
from reportgen.arrays import Floats
from reportgen.data.table import column_like, stack
from reportgen.methods.grouping import group_rows
from reportgen.methods.shapley.game import batch_rows
from reportgen.models.guard import FAILURES, as_matrix
from reportgen.models.model import Model, private_copy
from reportgen.models.quiet import quiet
from reportgen.planner.context import Context
from reportgen.planner.table_predictions import predict_possible
from reportgen.planner.task import Cost, Deferred
from reportgen.results.base import Record
from reportgen.results.bounds import rounding_error
from reportgen.spec import schema

_CHEAP_MODEL_ROWS = 2_000_000
_PASSES = (10, 100)  # the least and the most values that each row is given
_PROXY_GROUPS = 4  # the largest, and those that are compared with it


class Trial(Record):
    changed: bool
    rows: int


def plan_column_use(context: Context, name: str, column: str) -> Deferred[ColumnUse]:
    label = context.study.spec.features.get(column, schema.Feature()).label or column
    use = _plan_use(context, name, ColumnUse(model=name, column=column, label=label, use="not given"))
    proxies = _plan_proxy_hints(context, name, column)

    def finish() -> ColumnUse:
        hints = (deferred() for deferred in proxies)
        return use().revised(proxies=max(hints, key=lambda hint: hint.auc.low, default=None))

    return finish


def _plan_use(context: Context, name: str, record: ColumnUse) -> Deferred[ColumnUse]:
    study, column = context.study, record.column
    model, derivation = study.models[name], study.table.derivation
    inputs = list(model.inputs or model.columns)
    through = [
        derived
        for derived in inputs
        if derived != column and (column in derivation.sources([derived]) or column in derivation.only_for([derived]))
    ]
    described = study.spec.models[name]
    is_function = model.estimator is None and described.path is None
    takes_any_column = described.features is None and study.spec.data.features is None
    if is_function and (column in model.columns or (takes_any_column and not through)):
        return _plan_trial(context, model, record)
    if column in inputs:
        return lambda: record.revised(use="input")
    if through:
        return lambda: record.revised(use="derived", through=through)
    return lambda: record


def _plan_trial(context: Context, model: Model, record: ColumnUse) -> Deferred[ColumnUse]:
    column = record.column
    if context.probes[model.name].repeat_difference:
        return lambda: record.revised(use="random")
    frame = context.study.table.frame
    rows = frame[list(dict.fromkeys([*model.columns, column]))]
    # An instance that is no row of the data may lack the column, and then starts from the first row's value.
    first = {column: column_like(frame[column], [frame[column].iloc[0]]).array}
    others = [
        instance.frame for instance in context.instances if instance.row is None or instance.path or instance.entry.set
    ]
    rows = stack([rows, *((own if column in own else own.assign(**first))[rows.columns] for own in others)])
    values = rows[column].drop_duplicates().sample(frac=1, random_state=context.study.spec.seed)
    if len(values) < 2:
        return lambda: record.revised(use="constant")
    passes = min(len(values), int(np.clip(_CHEAP_MODEL_ROWS // len(rows), *_PASSES)))
    task = context.tasks.add(
        "unused",
        f"{model.name}, {column}",
        Cost("predict", len(rows) * (2 + passes)),
        partial(try_other_values, model, rows, column, values, passes),
        models=[model],
    )
    return lambda: record.revised(
        use="changes" if task.result().changed else "no change",
        rows_tried=task.result().rows,
        values_tried=(passes, len(values)),
    )


def try_other_values(model: Model, rows: pd.DataFrame, column: str, values: pd.Series, passes: int) -> Trial:
    """Gives each row that the model can take `passes` of the column's values, and every value to some row."""
    rows = rows[~np.isnan(predict_possible(model, rows).values[:, 0])]
    step = batch_rows(rows.shape[1])
    changed = any(
        _changes(model, rows.iloc[start : start + step], column, values, range(start, start + passes))
        for start in range(0, len(rows), step)
    )
    return Trial(changed=changed, rows=len(rows))


def _changes(model: Model, rows: pd.DataFrame, column: str, values: pd.Series, shifts: range) -> bool:
    """A function that the report does not hand the column gets it here, since it might look for it."""
    is_handed = column in (*model.columns, *(model.inputs or ()))

    def predict(cells: pd.Series) -> Floats:
        own = private_copy(rows)
        own[column] = cells.set_axis(own.index)
        prepared = model.prepare(own[list(model.columns)].copy())
        if column not in model.columns:
            prepared = prepared.assign(**{column: own[column]})
        with quiet():
            return as_matrix(model.call(prepared), len(rows), len(model.outputs)).copy()

    try:
        before = predict(rows[column])
    except FAILURES:
        if is_handed:
            raise
        return False  # it takes no further column
    tolerance = rounding_error(model.precision, float(np.abs(before).max()))
    for shift in shifts:
        try:
            after = predict(values.iloc[(np.arange(len(rows)) + shift) % len(values)])
        except FAILURES:
            return True  # only what it reads can make it fail
        if not np.allclose(after, before, rtol=0, atol=tolerance, equal_nan=True):
            return True
    return False


def _plan_proxy_hints(context: Context, model: str, column: str) -> list[Deferred[ProxyHint]]:
    """A number that is no code is cut in two at its median."""
    rows = sample_rows(context, None, ("data",))
    groups = group_rows(column_within(context.study, rows, column), 2, keep_codes=True)
    large = [name for name in groups if len(groups[name]) >= LEAST_ROWS]
    names = sorted(large, key=lambda name: -len(groups[name]))[:_PROXY_GROUPS]

    def plan(group: str) -> Deferred[ProxyHint] | None:
        proxies = plan_proxies(context, model, column, part_of(rows, groups[group]), part_of(rows, groups[names[0]]))
        if proxies is None:
            return None
        return lambda: ProxyHint(
            group=group, against=names[0], auc=proxies().auc, features=[proxy.feature for proxy in proxies().features]
        )

    return [deferred for deferred in map(plan, names[1:]) if deferred is not None]
