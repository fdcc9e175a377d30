"""What the checks on every row need measured: contributions, reasons, the gaps between models, and a column's use."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from reportgen.analyses.evaluation import select_counted
from reportgen.analyses.gaps import plan_proxies
from reportgen.core.arrays import Floats, Ints
from reportgen.data.table import column_like, stack, with_column
from reportgen.engine.tasks import Cost, Deferred
from reportgen.methods.column import group_rows
from reportgen.methods.shapley.effort import least_budget, reserve_for_weights
from reportgen.methods.shapley.explainer import Explainer
from reportgen.methods.shapley.game import batch_rows
from reportgen.methods.shapley.rows import NO_REASON, ExplainedRows, RowReasons, principal_reasons
from reportgen.models.model import FAILURES, Model, as_matrix, private_copy, quiet
from reportgen.planner.context import Addition, Context, predict_possible
from reportgen.planner.segments import column_within
from reportgen.schema import checks
from reportgen.schema.base import rounding_error
from reportgen.schema.checks import Agreement, ColumnUse, EveryRow, ProxyHint, ReasonCount, SizeCount, WorstRow
from reportgen.schema.gaps import LEAST_ROWS
from reportgen.schema.records import Decision
from reportgen.stats.sampling import draw_by_weight, sample, stream

Count = TypeVar("Count", SizeCount, ReasonCount)

_MOST_TASKS = 200  # for each model
_AFFORDABLE_SECONDS = 300.0  # nominal, for each model
_ROUGH_BACKGROUNDS = (400, 100, 30)

_CHEAP_MODEL_ROWS = 2_000_000  # for one column of one model
_PASSES = (10, 100)  # the least and the most values that each row is given
_PROXY_GROUPS = 4  # the largest, and those that are compared with it


class Questions(NamedTuple):
    output: str | None
    decision: Decision | None
    limits: list[tuple[str, float]]  # on the size of a player's contribution
    forbidden: list[str]  # as reasons


def plan_row_checks(context: Context) -> Addition:
    study, summaries, agreements = context.study, [], []
    for model in study.models:
        own = [check for check in study.spec.checks if model in (check.models or [model])]
        own = [check for check in own if getattr(check, "rows", None) != "instances"]
        on_sizes = [check for check in own if isinstance(check, checks.CheckContribution)]
        on_reasons = [check for check in own if isinstance(check, checks.CheckNotAReason)]
        limits = sorted({(check.feature, check.max) for check in on_sizes})
        forbidden = sorted({name for check in on_reasons for name in check.features if study.spec.decision})
        if (limits or forbidden) and model in study.explained:
            at_any_cost = "all" in [check.rows for check in on_sizes] + [check.rows for check in on_reasons]
            asked = Questions(study.output, study.decision_of(model), limits, forbidden)
            summaries.append(_plan_every_row(context, model, asked, at_any_cost=at_any_cost))
        if model != study.audited.name and not study.has_own_scale(model):
            gaps = {check.max for check in own if isinstance(check, checks.CheckAgreement)}
            agreements += [_plan_agreement(context, model, gap) for gap in sorted(gaps)]
    unused = [check for check in study.spec.checks if isinstance(check, checks.CheckUnused)]
    wanted = [(model, name) for one in unused for model in context.explained_among(one.models) for name in one.features]
    uses = [_plan_column_use(context, model, column) for model, column in dict.fromkeys(wanted)]
    planned: dict[str, Any] = {"every_row": summaries, "agreements": agreements, "column_uses": uses}
    return lambda results: results.revised(**{name: [finish() for finish in own] for name, own in planned.items()})


def _plan_every_row(context: Context, model: str, asked: Questions, *, at_any_cost: bool) -> Deferred[EveryRow]:
    """Unless `at_any_cost`, a costly model gets a smaller background, and if that is not enough, fewer rows."""
    study, explanations, frame = context.study, context.explanations, context.checked.frame
    usual = explanations.for_table(model, frame)
    explainer, positions = usual, np.arange(len(frame))
    if not at_any_cost:
        for background in _ROUGH_BACKGROUNDS:
            if _affordable_rows(explainer) < len(frame):
                explainer = max(explainer, _rough_explainer(context, usual, background), key=_affordable_rows)
        positions = sample(len(frame), _affordable_rows(explainer), study.spec.seed, "every row")
    # A worker prepares the route anew for what it is sent, so a task must be worth at least that.
    worth_preparing = math.ceil(explainer.setup_seconds / explainer.seconds_a_row)
    size = max(explainer.chunk_rows, worth_preparing, math.ceil(len(positions) / _MOST_TASKS))
    tasks = []
    for start in range(0, len(positions), size):
        own = positions[start : start + size]
        about = f"{model}, rows {own[0]:,} to {own[-1]:,}"
        call = partial(summarise, explainer, frame.iloc[own][study.features], own, asked)
        tasks.append(explanations.add_task("every row", about, explainer, len(own), call, with_setup=start == 0))

    def finish() -> EveryRow:
        parts = [part for task in tasks for part in task.result()]
        rows = sum(part.rows for part in parts)
        return EveryRow(
            model=model,
            rows=rows,
            adverse_rows=sum(part.adverse_rows for part in parts),
            estimated=any(part.estimated for part in parts),
            sizes=list(_totals(context, [part.sizes for part in parts], "over")),
            reasons=list(_totals(context, [part.reasons for part in parts], "reason")),
            refused_rows=len(positions) - rows,
            rough_background=None if explainer is usual else explainer.background_rows,
            further_rows=context.checked.further_rows,
        )

    return finish


def _affordable_rows(explainer: Explainer) -> int:
    return max(int(_AFFORDABLE_SECONDS / explainer.seconds_a_row), 1)


def _rough_explainer(context: Context, usual: Explainer, size: int) -> Explainer:
    """Against `size` rows of the reference, with the least budget. The intervals allow for both."""
    whole, seed, players = context.explanations.default.table_reference, usual.settings.seed, len(usual.players)
    size = min(size, len(whole.background))
    if whole.whole_weights is None:
        drawn, weights = sample(whole.size, size, seed, "rough background"), None
    else:
        drawn, weights = draw_by_weight(whole.whole_weights, size, stream(seed, "rough background"))
        if size < whole.size and weights.by_chance.sum() < 2:  # which gives no interval
            return usual
    reference = replace(whole, background=whole.whole.iloc[drawn], background_weights=weights, may_use_whole=False)
    budget = least_budget(size, players) + reserve_for_weights(players)
    settings = replace(usual.settings, method="auto", budget=budget)
    return context.explanations.for_table(usual.model.name, context.checked.frame, reference, settings)


def _totals(context: Context, by_chunk: list[list[Count]], field: str) -> Iterator[Count]:
    """Each count over all the chunks of rows, with the worst row of all."""
    for counts in zip(*by_chunk, strict=True):
        worst = max((count.worst for count in counts if count.worst), key=lambda row: abs(row.value), default=None)
        sums = {name: sum(getattr(count, name) for count in counts) for name in (field, "uncertain")}
        yield counts[0].revised(worst=worst and worst.revised(**context.checked.place(worst.row)), **sums)


def summarise(explainer: Explainer, rows: pd.DataFrame, positions: Ints, asked: Questions) -> list[EveryRow]:
    """By chunk, counts the rows where a player passes its limit or is a forbidden reason. `positions` are the rows'."""
    taken, parts = ~np.isnan(predict_possible(explainer.model, rows)[:, 0]), []
    rows, positions, place = rows[taken], positions[taken], list(explainer.players).index
    for start in range(0, len(rows), explainer.chunk_rows):
        chunk = slice(start, start + explainer.chunk_rows)
        explained, own = explainer.explain_table(rows.iloc[chunk], asked.output), positions[chunk]
        reasons = principal_reasons(explained, asked.decision) if asked.decision else None
        part = EveryRow(
            model=explainer.model.name,
            rows=len(explained.values),
            adverse_rows=int(reasons.is_adverse.sum()) if reasons else 0,
            estimated=bool(explained.half_widths.any()),
            sizes=[_count_sizes(explained, own, name, place(name), limit) for name, limit in asked.limits],
            reasons=[_count_reasons(explained, own, name, place(name), reasons) for name in asked.forbidden if reasons],
        )
        parts.append(part)
    return parts


def _count_sizes(explained: ExplainedRows, positions: Ints, name: str, player: int, limit: float) -> SizeCount:
    sizes, half_widths = np.abs(explained.values[:, player]), explained.half_widths[:, player]
    holds_limit = (half_widths > explained.rounding) & (np.abs(sizes - limit) <= half_widths)
    over, worst = int((sizes > limit + explained.rounding).sum()), _worst_row(explained, positions, player, sizes)
    return SizeCount(feature=name, max=limit, over=over, uncertain=int(holds_limit.sum()), worst=worst)


def _count_reasons(
    explained: ExplainedRows, positions: Ints, name: str, player: int, reasons: RowReasons
) -> ReasonCount:
    pushes, half_widths, rounding = reasons.pushes[:, player], explained.half_widths[:, player], explained.rounding
    last = reasons.players[:, -1]
    has_free_place = last == NO_REASON
    # Between equal contributions only the order of the columns decides, so both count.
    to_beat = np.where(has_free_place, 0, reasons.pushes[np.arange(len(last)), last] - rounding)
    counts = reasons.is_adverse & (pushes > rounding) & (pushes >= to_beat)

    rows, pairs = reasons.ties[:, 0], reasons.ties[:, 1:]
    across_last_place = ~reasons.is_reason[rows[:, None], pairs].all(axis=1)
    is_estimated = (explained.half_widths[rows[:, None], pairs] > rounding[rows, None]).any(axis=1)
    is_open = np.zeros(len(pushes), dtype=bool)
    is_open[rows[across_last_place & is_estimated & (pairs == player).any(axis=1)]] = True
    has_open_sign = (half_widths > rounding) & (np.abs(pushes) <= half_widths)
    is_open |= reasons.is_adverse & has_open_sign & (counts | has_free_place)

    worst = _worst_row(explained, positions, player, np.where(counts, pushes, 0)) if counts.any() else None
    return ReasonCount(feature=name, reason=int(counts.sum()), uncertain=int(is_open.sum()), worst=worst)


def _worst_row(explained: ExplainedRows, positions: Ints, player: int, badness: Floats) -> WorstRow:
    row = int(badness.argmax())
    value, half_width = explained.values[row, player], explained.half_widths[row, player]
    return WorstRow(row=int(positions[row]), id=None, value=value, half_width=half_width)


def _plan_agreement(context: Context, model: str, limit: float) -> Deferred[Agreement]:
    """Where the spec names no class, a row's gap is the largest over the classes."""
    study = context.study
    models = study.audited, study.models[model]
    outputs = study.audited.outputs if study.output is None else [study.output]
    further = context.checked.frame.iloc[len(study.table.frame) :]
    planned = [context.plan_predictions(one.name, further) for one in models]

    def finish() -> Agreement:
        first, other = (
            np.vstack([context.table_predictions(one.name), rest()])[:, list(map(one.outputs.index, outputs))]
            for one, rest in zip(models, planned, strict=True)
        )
        gaps = np.abs(other - first).max(axis=1)
        sizes = np.maximum(np.abs(first), np.abs(other)).max(axis=1)
        rounding = rounding_error(max(one.precision for one in models), 1) * sizes
        rows, worst = int((~np.isnan(gaps)).sum()), None
        if rows:
            worst = WorstRow(value=np.nanmax(gaps), half_width=0, **context.checked.place(int(np.nanargmax(gaps))))
        over = int((gaps > limit + rounding).sum())
        return Agreement(model=model, max=limit, rows=rows, over=over, worst=worst, further_rows=len(further))

    return finish


# Whether a model uses a column: as an input, through a derived column, or by proxy


def _plan_column_use(context: Context, name: str, column: str) -> Deferred[ColumnUse]:
    """To look for proxies, a number that is no code is cut in two at its median."""
    study, label = context.study, context.study.spec.feature(column).label or column
    use = _plan_use(context, name, ColumnUse(model=name, column=column, label=label, use="not given"))
    rows = select_counted(study, None, ("data",))
    groups = group_rows(column_within(study, rows, column), 2, keep_codes=True)
    members = {group: rows.at(own) for group, own in groups.items() if len(own) >= LEAST_ROWS}
    base, *others = sorted(members, key=lambda group: -len(groups[group]))[:_PROXY_GROUPS] or [""]
    proxies = {group: plan_proxies(context, name, [column], members[group], members[base]) for group in others}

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
    behind = {one: [*derivation.sources([one]), *derivation.only_for([one]).columns] for one in inputs}
    through = [one for one in inputs if one != column and column in behind[one]]
    described = study.spec.models[name]
    is_function = model.estimator is None and described.path is None
    takes_any_column = described.features is None and study.spec.data.features is None
    if is_function and (column in model.columns or (takes_any_column and not through)):
        return _plan_trial(context, model, record)
    if column in inputs:
        return lambda: record.revised(use="input")
    return lambda: record.revised(use="derived", through=through) if through else record


def _plan_trial(context: Context, model: Model, record: ColumnUse) -> Deferred[ColumnUse]:
    column = record.column
    if context.probes[model.name].repeat_difference:
        return lambda: record.revised(use="random")
    frame = context.study.table.frame
    rows = frame[list(dict.fromkeys([*model.columns, column]))]
    # An instance that is no row of the data may lack the column, and then starts from the first row's value.
    first = column_like(frame[column], [frame[column].iloc[0]])
    others = [one.frame for one in context.instances if one.row is None or one.path or one.entry.set]
    others += [sample.frame for sample in context.further_samples.values()]
    others = [own if column in own else with_column(own, column, first.repeat(len(own)).array) for own in others]
    rows = stack([rows, *(own[rows.columns] for own in others)])
    values = rows[column].drop_duplicates().sample(frac=1, random_state=context.study.spec.seed)
    if len(values) < 2:
        return lambda: record.revised(use="constant")
    passes = min(len(values), int(np.clip(_CHEAP_MODEL_ROWS // len(rows), *_PASSES)))
    cost = Cost("predict", len(rows) * (2 + passes))
    call = partial(try_other_values, model, rows, column, values, passes)
    task = context.tasks.add("unused", f"{model.name}, {column}", cost, call)
    return lambda: record.revised(use=task.result()[0], rows_tried=task.result()[1], values_tried=(passes, len(values)))


def try_other_values(model: Model, rows: pd.DataFrame, column: str, values: pd.Series, passes: int) -> tuple[str, int]:
    """Gives each row that the model can take `passes` of the column's values, and every value to some row.

    Returns what came of it, and how many rows were tried.
    """
    rows = rows[~np.isnan(predict_possible(model, rows)[:, 0])]
    step = batch_rows(rows.shape[1])
    for start in range(0, len(rows), step):
        if _changes(model, rows.iloc[start : start + step], column, values, range(start, start + passes)):
            return "changes", len(rows)
    return "no change", len(rows)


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
