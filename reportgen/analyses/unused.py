"""Whether a model uses a column: as an input, through a derived column, or by proxy."""

from functools import partial

import numpy as np
import pandas as pd

from reportgen.analyses.evaluation import select_counted
from reportgen.analyses.gaps import plan_proxies
from reportgen.core.arrays import Floats
from reportgen.data.table import column_like, stack, with_column
from reportgen.engine.tasks import Cost, Deferred
from reportgen.methods.column import group_rows
from reportgen.methods.shapley.game import batch_rows
from reportgen.models.model import FAILURES, Model, as_matrix, private_copy, quiet
from reportgen.planner.context import Addition, Context, predict_possible
from reportgen.planner.segments import column_within
from reportgen.schema.base import Record, rounding_error
from reportgen.schema.checks import CheckUnused, ColumnUse, ProxyHint
from reportgen.schema.gaps import LEAST_ROWS

_CHEAP_MODEL_ROWS = 2_000_000  # for one column of one model
_PASSES = (10, 100)  # the least and the most values that each row is given
_PROXY_GROUPS = 4  # the largest, and those that are compared with it


def plan_unused_checks(context: Context) -> Addition:
    wanted = dict.fromkeys(
        (model, column)
        for check in context.study.spec.checks
        if isinstance(check, CheckUnused)
        for model in context.explained_among(check.models)
        for column in check.features
    )
    planned = [_plan_column_use(context, model, column) for model, column in wanted]
    return lambda results: results.revised(column_uses=[deferred() for deferred in planned])


def _plan_column_use(context: Context, name: str, column: str) -> Deferred[ColumnUse]:
    """To look for proxies, a number that is no code is cut in two at its median."""
    study, label = context.study, context.study.spec.feature(column).label or column
    use = _plan_use(context, name, ColumnUse(model=name, column=column, label=label, use="not given"))
    rows = select_counted(study, None, ("data",))
    groups = group_rows(column_within(study, rows, column), 2, keep_codes=True)
    large = [group for group in groups if len(groups[group]) >= LEAST_ROWS]
    largest = {
        group: rows.at(groups[group]) for group in sorted(large, key=lambda one: -len(groups[one]))[:_PROXY_GROUPS]
    }
    base = next(iter(largest), "")
    proxies = {group: plan_proxies(context, name, [column], largest[group], largest[base]) for group in [*largest][1:]}

    def finish() -> ColumnUse:
        hints = [
            ProxyHint(group=group, against=base, auc=found.auc, features=[proxy.feature for proxy in found.features])
            for group, deferred in proxies.items()
            if (found := deferred())
        ]
        return use().revised(proxies=max(hints, key=lambda hint: hint.auc.low, default=None))

    return finish


def _plan_use(context: Context, name: str, record: ColumnUse) -> Deferred[ColumnUse]:
    """By what the model is given. Only a function, which may read any column, has to be tried."""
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
    first = column_like(frame[column], [frame[column].iloc[0]])
    others = [
        instance.frame for instance in context.instances if instance.row is None or instance.path or instance.entry.set
    ]
    others += [sample.frame for sample in context.further_samples.values()]
    others = [
        own if column in own else with_column(own, column, first.repeat(len(own)).set_axis(own.index)) for own in others
    ]
    rows = stack([rows, *(own[rows.columns] for own in others)])
    values = rows[column].drop_duplicates().sample(frac=1, random_state=context.study.spec.seed)
    if len(values) < 2:
        return lambda: record.revised(use="constant")
    passes = min(len(values), int(np.clip(_CHEAP_MODEL_ROWS // len(rows), *_PASSES)))
    cost = Cost("predict", len(rows) * (2 + passes))
    call = partial(try_other_values, model, rows, column, values, passes)
    task = context.tasks.add("unused", f"{model.name}, {column}", cost, call, models=[model])
    return lambda: record.revised(
        use="changes" if task.result().changed else "no change",
        rows_tried=task.result().rows,
        values_tried=(passes, len(values)),
    )


class ValueTrial(Record):
    changed: bool
    rows: int


def try_other_values(model: Model, rows: pd.DataFrame, column: str, values: pd.Series, passes: int) -> ValueTrial:
    """Gives each row that the model can take `passes` of the column's values, and every value to some row."""
    rows = rows[~np.isnan(predict_possible(model, rows).values[:, 0])]
    step = batch_rows(rows.shape[1])
    changed = any(
        _changes(model, rows.iloc[start : start + step], column, values, range(start, start + passes))
        for start in range(0, len(rows), step)
    )
    return ValueTrial(changed=changed, rows=len(rows))


def _changes(model: Model, rows: pd.DataFrame, column: str, values: pd.Series, shifts: range) -> bool:
    """A function that the report does not hand the column gets it here, since it might look for it."""
    is_handed = column in (*model.columns, *(model.inputs or ()))

    def predict(cells: pd.Series) -> Floats:
        own = private_copy(rows)
        own[column] = cells.set_axis(own.index)
        prepared = model.prepare(own[list(model.columns)].copy())
        if column not in model.columns:
            prepared = with_column(prepared, column, own[column])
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
