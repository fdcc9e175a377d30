"""What the checks on every row, on monotonicity and on unused columns need measured."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from reportgen.analyses.gaps import part_of, plan_proxies, sample_rows
from reportgen.core.arrays import Bools, Floats, Ints, Packed
from reportgen.core.errors import InputError, Problems
from reportgen.core.seeds import stream
from reportgen.data.table import column_like, json_value, stack, with_column
from reportgen.engine.tasks import Cost, Deferred, Task
from reportgen.methods.column import Column, group_rows
from reportgen.methods.profiles import grid_on_scale, predict_grids
from reportgen.methods.scale import Scale, on_scale
from reportgen.methods.shapley.effort import least_budget, reserve_for_weights
from reportgen.methods.shapley.explainer import Explainer
from reportgen.methods.shapley.game import batch_rows
from reportgen.methods.shapley.rows import NO_REASON, ExplainedRows, RowReasons, principal_reasons
from reportgen.models.model import FAILURES, Model, as_matrix, private_copy, quiet
from reportgen.planner.context import Addition, Context, predict_possible
from reportgen.planner.explanations import cost_of
from reportgen.planner.segments import column_within
from reportgen.schema.base import Record, Value, rounding_error
from reportgen.schema.checks import (
    Agreement,
    CheckAgreement,
    CheckContribution,
    CheckMonotone,
    CheckNotAReason,
    CheckUnused,
    ColumnUse,
    EveryRow,
    Monotonicity,
    ProxyHint,
    ReasonCount,
    SizeCount,
    Violation,
    WorstRow,
)
from reportgen.schema.fields import CheckSpec
from reportgen.schema.gaps import LEAST_ROWS
from reportgen.schema.records import Decision
from reportgen.schema.spec import FeatureSpec
from reportgen.stats import disclosure
from reportgen.stats.bins import codes_of
from reportgen.stats.disclosure import RARE_LEVELS
from reportgen.stats.sampling import draw, draw_by_weight, sample

_MOST_TASKS = 200  # for each model
_AFFORDABLE_SECONDS = 300.0  # nominal, for each model
_ROUGH_BACKGROUNDS = (400, 100, 30)

_CHEAP_MODEL_ROWS = 2_000_000  # for one check of one model
_MOST_LEVELS = 1_000  # at which every row is tried
_FINE_ROWS = 20
_FINE_POINTS = 5_000  # evenly spaced, and as many again of the data's own values
_CURVE_POINTS = 40
_KEPT_ROWS = 200  # among which the worst is sought
_RARITY_BINS = 50
_PASSES = (10, 100)  # the least and the most values that each row is given
_PROXY_GROUPS = 4  # the largest, and those that are compared with it


def _explained(context: Context, check: CheckSpec) -> list[str]:
    return [name for name in check.models or context.study.models if name in context.study.explained]


def plan_row_checks(context: Context) -> Addition | None:
    study, summaries, agreements = context.study, [], []
    checks = [
        check
        for check in study.spec.checks
        if isinstance(check, CheckContribution | CheckNotAReason | CheckAgreement) and check.rows != "instances"
    ]
    for model in study.models:
        limits, forbidden, gaps, at_any_cost = set(), set[str](), set(), False
        for check in checks:
            if check.models and model not in check.models:
                continue
            if isinstance(check, CheckAgreement):
                gaps.add(check.max)
                continue
            if isinstance(check, CheckContribution):
                limits.add((check.feature, check.max))
            elif study.spec.decision:
                forbidden.update(check.features)
            at_any_cost |= check.rows == "all"
        if (limits or forbidden) and model in study.explained:
            summaries.append(plan_every_row(context, model, sorted(limits), sorted(forbidden), at_any_cost=at_any_cost))
        if model != study.audited.name and not study.has_own_scale(model):
            agreements += [plan_agreement(context, model, gap) for gap in sorted(gaps)]
    return lambda results: results.revised(
        every_row=[deferred() for deferred in summaries], agreements=[deferred() for deferred in agreements]
    )


@dataclass(frozen=True)
class Questions:
    output: str | None
    decision: Decision | None
    limits: list[tuple[str, float]]  # a player, and the largest size allowed
    forbidden: list[str]  # players that may not be reasons


def plan_agreement(context: Context, model: str, limit: float) -> Deferred[Agreement]:
    """Where the spec names no class, a row's gap is the largest over the classes."""
    study = context.study
    models = study.audited, study.models[model]
    outputs = study.audited.outputs if study.output is None else [study.output]
    planned = [context.table_predictions.plan(one.name) for one in models]

    def finish() -> Agreement:
        first, other = (
            predictions()[:, [one.outputs.index(output) for output in outputs]]
            for one, predictions in zip(models, planned, strict=True)
        )
        gaps = np.abs(other - first).max(axis=1)
        sizes = np.maximum(np.abs(first), np.abs(other)).max(axis=1)
        rounding = rounding_error(max(one.precision for one in models), 1) * sizes
        rows, worst = int((~np.isnan(gaps)).sum()), None
        if rows:
            worst = _named(context, WorstRow(row=int(np.nanargmax(gaps)), id=None, value=np.nanmax(gaps), half_width=0))
        return Agreement(model=model, max=limit, rows=rows, over=int((gaps > limit + rounding).sum()), worst=worst)

    return finish


def plan_every_row(
    context: Context, model: str, limits: list[tuple[str, float]], forbidden: list[str], *, at_any_cost: bool
) -> Deferred[EveryRow]:
    """Unless `at_any_cost`, a costly model gets a smaller background, and if that is not enough, fewer rows."""
    study, frame = context.study, context.study.table.frame
    usual = context.explanations.for_table(model, frame)
    explainer, positions = usual, np.arange(len(frame))
    if not at_any_cost:
        for background in _ROUGH_BACKGROUNDS:
            if _affordable_rows(explainer) < len(frame):
                explainer = max(explainer, _rough_explainer(context, usual, background), key=_affordable_rows)
        positions = sample(len(frame), _affordable_rows(explainer), study.spec.seed, "every row")
    rough_background = None if explainer is usual else explainer.background_rows
    decision = Decision(**dict(study.spec.decision)) if study.spec.decision else None
    questions = Questions(study.output, decision, limits, forbidden)
    # A worker prepares the route anew for what it is sent, so a task must be worth at least that.
    worth_preparing = math.ceil(explainer.setup_seconds / explainer.seconds_a_row)
    size = max(explainer.chunk_rows, worth_preparing, math.ceil(len(positions) / _MOST_TASKS))
    tasks = []
    for start in range(0, len(positions), size):
        own = positions[start : start + size]
        task = context.tasks.add(
            "every row",
            f"{model}, rows {own[0]:,} to {own[-1]:,}",
            cost_of(explainer, len(own), with_setup=start == 0),
            partial(summarise, explainer, frame.iloc[own][study.features], own, questions),
            models=[explainer.model],
            packages=explainer.route.packages,
        )
        tasks.append(task)

    def finish() -> EveryRow:
        whole = _merged([task.result() for task in tasks])
        return whole.revised(
            model=model,  # two models with one fingerprint share their tasks
            sizes=[count.revised(worst=_named(context, count.worst)) for count in whole.sizes],
            reasons=[count.revised(worst=_named(context, count.worst)) for count in whole.reasons],
            refused_rows=len(positions) - whole.rows,
            rough_background=rough_background,
        )

    return finish


def _affordable_rows(explainer: Explainer) -> int:
    return max(int(_AFFORDABLE_SECONDS / explainer.seconds_a_row), 1)


def _rough_explainer(context: Context, usual: Explainer, size: int) -> Explainer:
    """Against `size` rows of the reference, with the least budget. The intervals allow for both."""
    whole, seed, players = context.explanations.table_reference(), usual.settings.seed, len(usual.players)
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
    return context.explanations.for_table(usual.model.name, context.study.table.frame, reference, settings)


def _named(context: Context, worst: WorstRow | None) -> WorstRow | None:
    table = context.study.table
    if worst is None or table.id is None:
        return worst
    return worst.revised(id=str(table.frame[table.id].iloc[worst.row]))


def summarise(explainer: Explainer, rows: pd.DataFrame, positions: Ints, questions: Questions) -> EveryRow:
    model, players, parts = explainer.model, list(explainer.players), []
    taken = ~np.isnan(predict_possible(model, rows).values[:, 0])
    rows, positions = rows[taken], positions[taken]
    for start in range(0, len(rows), explainer.chunk_rows):
        chunk = rows.iloc[start : start + explainer.chunk_rows]
        explained = explainer.explain_table(chunk, questions.output)
        counter = _Counter(explained, players, positions[start:])
        reasons = principal_reasons(explained, questions.decision) if questions.decision else None
        part = EveryRow(
            model=model.name,
            rows=len(chunk),
            adverse_rows=int(reasons.is_adverse.sum()) if reasons else 0,
            estimated=bool(explained.half_widths.any()),
            sizes=[counter.sizes(feature, limit) for feature, limit in questions.limits],
            reasons=[counter.reasons(feature, reasons) for feature in questions.forbidden] if reasons else [],
        )
        parts.append(part)
    return _merged(parts)


@dataclass(frozen=True)
class _Counter:
    explained: ExplainedRows
    players: list[str]
    positions: Ints  # in the data

    def sizes(self, feature: str, limit: float) -> SizeCount:
        player, rounding = self.players.index(feature), self.explained.rounding
        sizes, half_widths = np.abs(self.explained.values[:, player]), self.explained.half_widths[:, player]
        holds_limit = (half_widths > rounding) & (np.abs(sizes - limit) <= half_widths)
        return SizeCount(
            feature=feature,
            max=limit,
            over=int((sizes > limit + rounding).sum()),
            uncertain=int(holds_limit.sum()),
            worst=self._row(int(sizes.argmax()), player),
        )

    def reasons(self, feature: str, reasons: RowReasons) -> ReasonCount:
        player, rounding = self.players.index(feature), self.explained.rounding
        pushes, half_widths = reasons.pushes[:, player], self.explained.half_widths[:, player]
        last = reasons.players[:, -1]
        has_free_place = last == NO_REASON
        # Between equal contributions only the order of the columns decides, so both count.
        to_beat = np.where(has_free_place, 0, reasons.pushes[np.arange(len(last)), last] - rounding)
        counts = reasons.is_adverse & (pushes > rounding) & (pushes >= to_beat)

        rows, pairs = reasons.ties[:, 0], reasons.ties[:, 1:]
        across_last_place = ~reasons.is_reason[rows[:, None], pairs].all(axis=1)
        is_estimated = (self.explained.half_widths[rows[:, None], pairs] > rounding[rows, None]).any(axis=1)
        is_open = np.zeros(len(pushes), dtype=bool)
        is_open[rows[across_last_place & is_estimated & (pairs == player).any(axis=1)]] = True
        has_open_sign = (half_widths > rounding) & (np.abs(pushes) <= half_widths)
        is_open |= reasons.is_adverse & has_open_sign & (counts | has_free_place)

        worst = self._row(int(np.where(counts, pushes, 0).argmax()), player) if counts.any() else None
        return ReasonCount(feature=feature, reason=int(counts.sum()), uncertain=int(is_open.sum()), worst=worst)

    def _row(self, row: int, player: int) -> WorstRow:
        value, half_width = self.explained.values[row, player], self.explained.half_widths[row, player]
        return WorstRow(row=int(self.positions[row]), id=None, value=value, half_width=half_width)


def _merged(parts: list[EveryRow]) -> EveryRow:
    parts = [part for part in parts if part.rows]
    if not parts:
        return EveryRow(model="", rows=0, adverse_rows=0, estimated=False, sizes=[], reasons=[])
    sizes = [
        counts[0].revised(
            over=sum(count.over for count in counts),
            uncertain=sum(count.uncertain for count in counts),
            worst=_worst([count.worst for count in counts]),
        )
        for counts in zip(*(part.sizes for part in parts), strict=True)
    ]
    reasons = [
        counts[0].revised(
            reason=sum(count.reason for count in counts),
            uncertain=sum(count.uncertain for count in counts),
            worst=_worst([count.worst for count in counts if count.worst]),
        )
        for counts in zip(*(part.reasons for part in parts), strict=True)
    ]
    return parts[0].revised(
        rows=sum(part.rows for part in parts),
        adverse_rows=sum(part.adverse_rows for part in parts),
        estimated=any(part.estimated for part in parts),
        sizes=sizes,
        reasons=reasons,
    )


def _worst(rows: list[WorstRow]) -> WorstRow | None:
    return max(rows, key=lambda row: abs(row.value), default=None)


def plan_monotone_checks(context: Context) -> Addition | None:
    planned, problems = [], Problems()
    for position, check in enumerate(context.study.spec.checks):
        if isinstance(check, CheckMonotone):
            with problems.at("checks", position):
                planned += [plan_monotonicity(context, name, check) for name in _explained(context, check)]
    problems.raise_any()
    return lambda results: results.revised(monotonicity=[deferred() for deferred in planned])


@dataclass(frozen=True)
class Rule:
    feature: str
    output: str
    scale: Scale
    rising: bool
    tolerance: float  # on the explained scale
    precision: float
    usual_size: float  # of the model's predictions


class Sweep(Record):
    """Rows go by their positions among those given."""

    tried: int
    violating: list[int]  # the largest move first
    # Of the first few of those: rows × points, and then a column for each row as it is.
    responses: Packed
    on_scale: Packed


def plan_monotonicity(context: Context, name: str, check: CheckMonotone) -> Deferred[Monotonicity]:
    study, feature, instances = context.study, check.feature, context.instances
    model, output = study.models[name], study.required_output("a monotone check")
    frame, column = study.table.frame, context.grids.columns[feature]
    grid, fine_grid = _grids(context, column)
    if len(grid) < 2:
        raise InputError(f"'{feature}' has one value or none in the data, so it has no direction.")
    rule = Rule(
        feature=feature,
        output=output,
        scale=study.spec.output.scale,
        rising=check.direction == "increasing",
        tolerance=check.tolerance,
        precision=model.precision,
        usual_size=context.probes[name].sizes[output],
    )
    positions = _rare_rows_first(context, feature, _CHEAP_MODEL_ROWS // len(grid))
    rows = stack([*(instance.frame for instance in instances), frame.iloc[positions][study.features]])
    context.plausibility.plan_rule(feature)

    def plan(rows: pd.DataFrame, grid: pd.Series) -> tuple[Task[Sweep], pd.Series]:
        call = partial(sweep, model, rows, grid, _places(column, rows[feature], grid), rule)
        about = f"{name}, {feature}, {len(rows):,} rows at {len(grid):,} values"
        return context.tasks.add(
            "monotone", about, Cost("grid", len(rows) * (len(grid) + 1)), call, models=[model]
        ), grid

    sweeps = [plan(rows, grid)]
    if len(fine_grid) > len(grid):
        sweeps.append(plan(rows.iloc[:_FINE_ROWS], fine_grid))

    def worst_of(swept: Sweep, grid: pd.Series) -> Violation:
        kept = swept.violating[: len(swept.responses)]
        whole_rows = [
            instances[row].full_row if row < len(instances) else frame.iloc[[positions[row - len(instances)]]]
            for row in kept
        ]
        shared = [name for name in whole_rows[0] if all(name in row for row in whole_rows)]
        flags = context.plausibility.ask(stack([row[shared] for row in whole_rows]), [feature]).flags(feature, grid)
        plausible = np.array([[*(flag is not False for flag in row), True] for row in flags])
        own = rows[feature].iloc[kept]
        row, start, end, is_plausible = _worst_move(swept, _places(column, own, grid), rule, plausible)
        low, high = (own.iloc[row] if point == len(grid) else grid.iloc[point] for point in (start, end))
        violation = Violation(
            size=abs(swept.on_scale[row, end] - swept.on_scale[row, start]),
            instance=None,
            row=None,
            values=(_stated(context, column, low), _stated(context, column, high)),
            predictions=(swept.on_scale[row, start], swept.on_scale[row, end]),
            # A row that was not kept may have a plausible one.
            plausible=is_plausible or (False if len(kept) == len(swept.violating) else None),
            curve=_mean_curve(swept, grid, column, rule),
        )
        if kept[row] < len(instances):
            instance = instances[kept[row]]
            return violation.revised(instance=instance.name, row=instance.row, id=instance.id)
        position = int(positions[kept[row] - len(instances)])
        return violation.revised(row=position, id=str(frame[study.table.id].iloc[position]) if study.table.id else None)

    def finish() -> Monotonicity:
        swept = [task.result() for task, _ in sweeps]
        candidates = [worst_of(task.result(), grid) for task, grid in sweeps if task.result().violating]
        return Monotonicity(
            model=name,
            feature=feature,
            direction=check.direction,
            tolerance=check.tolerance,
            rows=swept[0].tried,
            points=len(grid),
            violating_rows=len({row for one in swept for row in one.violating}),
            worst=max(candidates, key=lambda violation: (bool(violation.plausible), *violation.weight), default=None),
            unsampled_rows=len(frame) - len(positions),
            refused_rows=len(rows) - swept[0].tried,
            fine_rows=sum(one.tried for one in swept[1:]),
            fine_points=len(fine_grid) if swept[1:] else 0,
        )

    return finish


def _mean_curve(swept: Sweep, grid: pd.Series, column: Column, rule: Rule) -> list[tuple[Value, float]]:
    """Of the few worst rows, since no figure may be of one row alone. It is thinned, but keeps its worst move."""
    common = [point for point, value in enumerate(grid) if not (pd.isna(value) or column.is_rare(value))]
    if len(swept.on_scale) < disclosure.LEAST_ROWS or not common:
        return []
    means = swept.on_scale[: disclosure.LEAST_ROWS, common].mean(axis=0)
    oriented = means if rule.rising else -means
    moves = np.maximum.accumulate(oriented) - oriented
    end = int(moves.argmax())
    if moves[end] <= rule.tolerance:
        return []
    kept = {*np.linspace(0, len(common) - 1, _CURVE_POINTS).astype(int), int(oriented[:end].argmax()), end}
    return [(json_value(grid.iloc[common[point]]), float(means[point])) for point in sorted(kept)]


def _grids(context: Context, column: Column) -> tuple[pd.Series, pd.Series]:
    """For every row, and for a few. Both span the data, whatever range is drawn, and take in rare values."""
    searched, seen = (
        context.grids.dense(column.name),
        [value for value in column.rows_by_value if value not in column.special],
    )

    def spread(count: int) -> list[object]:
        return [seen[position] for position in np.linspace(0, len(seen) - 1, min(count, len(seen))).astype(int)]

    if not context.grids.is_continuous(column.name):
        # A model that takes levels may refuse one that no row has.
        seen = [value for value in seen if column.rows_by_value[value]]
        return column.grid([*searched, *spread(_MOST_LEVELS)]), column.grid([*searched, *spread(_FINE_POINTS)])
    all_are_cheap = len(column.data) * (len(searched) + len(seen)) <= _CHEAP_MODEL_ROWS
    grid = column.grid([*searched, *(seen if all_are_cheap else ())])
    if len(grid) < 2:
        return grid, grid
    between = column.spaced(_FINE_POINTS, ends=(grid.iloc[0], grid.iloc[-1]))
    return grid, column.grid([*grid, *between, *spread(_FINE_POINTS)])


def _rare_rows_first(context: Context, feature: str, size: int) -> Ints:
    """Up to `size` rows. The first half go round the other features' levels and bins, so that rare ones are in it."""
    study = context.study
    shuffled = draw(len(study.table.frame), len(study.table.frame), study.spec.seed, "monotone")
    turns = np.full(len(shuffled), np.inf)
    for name, column in context.grids.columns.items():
        if name == feature:
            continue
        cells = pd.factorize(column.data)[0]
        if column.ordered and not column.coded and len(column.ascending):
            bins = codes_of(column.positions(column.data), column.edges(_RARITY_BINS)[1:-1])
            cells = np.where(column.data.isin(column.codes), -2 - cells, bins)
        by_cell = pd.Series(shuffled).groupby(cells[shuffled])
        # The features take turns. Each offers a row from every cell, the smallest first, and then a second.
        offered = np.lexsort((by_cell.transform("size"), by_cell.cumcount()))
        turns = np.minimum(turns, np.argsort(offered))
    rare = shuffled[np.argsort(turns, kind="stable")[: size // 2]]
    return np.asarray(pd.unique(np.concatenate([rare, shuffled]))[:size])


def _places(column: Column, own: pd.Series, grid: pd.Series) -> Floats:
    """Where each row's own value comes among the grid's points 0, 1, 2 and so on; NaN where it has no place."""
    positions = column.positions(own)
    return np.where(np.isnan(positions), np.nan, np.searchsorted(column.positions(grid), positions) - 0.5)


def _stated(context: Context, column: Column, value: object) -> Value:
    is_own = any(instance.frame[column.name].isin([value]).any() for instance in context.instances)
    return RARE_LEVELS if column.is_rare(value) and not is_own else json_value(value)


def sweep(model: Model, rows: pd.DataFrame, grid: pd.Series, places: Floats, rule: Rule) -> Sweep:
    output, grids = model.outputs.index(rule.output), {rule.feature: grid}
    own = predict_possible(model, rows).values[:, output]
    taken = np.flatnonzero(~np.isnan(own))
    if not len(taken):
        return Sweep(tried=0, violating=[], responses=np.empty(0), on_scale=np.empty(0))
    rows, own = rows.iloc[taken], own[taken]
    along = predict_grids(model, rows, grids)[rule.feature][:, :, output]
    own_on_scale = on_scale(own, rule.scale, model_name=model.name, row_at=lambda row: rows.iloc[[row]])
    responses = np.column_stack([along, own])
    curves = np.column_stack([grid_on_scale(along, rule.scale, model, rows, grids), own_on_scale])
    order, counted = _in_order(places[taken], np.ones(curves.shape, dtype=bool))
    sizes = _wrong_moves(responses, curves, order, counted, rule).max(axis=1)
    violating = np.argsort(-(sizes / (sizes.max() or 1)).round(9), kind="stable")
    violating = violating[sizes[violating] > 0]
    kept = violating[:_KEPT_ROWS]
    return Sweep(tried=len(rows), violating=taken[violating].tolist(), responses=responses[kept], on_scale=curves[kept])


def _in_order(places: Floats, among: Bools) -> tuple[Ints, Bools]:
    """For rows × points: the order that puts each row's own point in its place, and `among` in that order."""
    ranks = np.tile(np.arange(among.shape[1], dtype=float), (len(among), 1))
    ranks[:, -1] = places
    order = np.argsort(ranks, axis=1, kind="stable")
    return order, np.take_along_axis(among & ~np.isnan(ranks), order, axis=1)


def _wrong_moves(responses: Floats, curves: Floats, order: Ints, among: Bools, rule: Rule) -> Floats:
    """For rows × points in `order`: the move the wrong way from any earlier point, so that small steps add up."""

    def drawdown(values: Floats) -> Floats:
        rising = np.take_along_axis(values if rule.rising else -values, order, axis=1)
        return np.where(among, np.maximum.accumulate(np.where(among, rising, -np.inf), axis=1) - rising, 0)

    # A row that is predicted near 0 may be a sum of terms as large as the usual prediction, with their rounding.
    rounding = rounding_error(rule.precision, 1) * np.maximum(np.abs(responses).max(axis=1), rule.usual_size)
    sizes = drawdown(curves)
    return np.where((drawdown(responses) > rounding[:, None]) & (sizes > rule.tolerance), sizes, 0)


def _worst_move(swept: Sweep, places: Floats, rule: Rule, plausible: Bools) -> tuple[int, int, int, bool]:
    """Its row and two points, and whether both are `plausible`. Such a move goes before any other."""
    order, among = _in_order(places, plausible)
    sizes = _wrong_moves(swept.responses, swept.on_scale, order, among, rule)
    is_plausible = bool(sizes.any())
    if not is_plausible:
        order, among = _in_order(places, np.ones_like(plausible))
        sizes = _wrong_moves(swept.responses, swept.on_scale, order, among, rule)
    row, end = np.unravel_index((sizes / sizes.max()).round(9).argmax(), sizes.shape)
    curve = swept.on_scale[row, order[row]] * (1 if rule.rising else -1)
    # The last peak before the fall gives the shortest stretch that shows it.
    start = end - np.where(among[row], curve, -np.inf)[end::-1].argmax()
    return int(row), int(order[row, start]), int(order[row, end]), is_plausible


def plan_unused_checks(context: Context) -> Addition | None:
    wanted = dict.fromkeys(
        (model, column)
        for check in context.study.spec.checks
        if isinstance(check, CheckUnused)
        for model in _explained(context, check)
        for column in check.features
    )
    if not wanted:
        return None

    planned = [plan_column_use(context, model, column) for model, column in wanted]
    return lambda results: results.revised(column_uses=[deferred() for deferred in planned])


class Trial(Record):
    changed: bool
    rows: int


def plan_column_use(context: Context, name: str, column: str) -> Deferred[ColumnUse]:
    label = context.study.spec.features.get(column, FeatureSpec()).label or column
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
    first = column_like(frame[column], [frame[column].iloc[0]])
    others = [
        instance.frame for instance in context.instances if instance.row is None or instance.path or instance.entry.set
    ]
    others = [own if column in own else with_column(own, column, first.set_axis(own.index)) for own in others]
    rows = stack([rows, *(own[rows.columns] for own in others)])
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


def _plan_proxy_hints(context: Context, model: str, column: str) -> list[Deferred[ProxyHint]]:
    """A number that is no code is cut in two at its median."""
    rows = sample_rows(context, None, ("data",))
    groups = group_rows(column_within(context.study, rows, column), 2, keep_codes=True)
    large = [name for name in groups if len(groups[name]) >= LEAST_ROWS]
    names = sorted(large, key=lambda name: -len(groups[name]))[:_PROXY_GROUPS]

    def plan(group: str) -> Deferred[ProxyHint] | None:
        proxies = plan_proxies(context, model, [column], part_of(rows, groups[group]), part_of(rows, groups[names[0]]))
        if proxies is None:
            return None
        return lambda: ProxyHint(
            group=group, against=names[0], auc=proxies().auc, features=[proxy.feature for proxy in proxies().features]
        )

    return [deferred for deferred in map(plan, names[1:]) if deferred is not None]
