"""What the checks on every row need measured: contributions, reasons, and the gaps between models."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from reportgen.core.arrays import Ints
from reportgen.core.seeds import stream
from reportgen.engine.tasks import Deferred
from reportgen.methods.shapley.effort import least_budget, reserve_for_weights
from reportgen.methods.shapley.explainer import Explainer
from reportgen.methods.shapley.rows import NO_REASON, ExplainedRows, RowReasons, principal_reasons
from reportgen.planner.context import Addition, Context, predict_possible
from reportgen.schema.base import rounding_error
from reportgen.schema.checks import (
    Agreement,
    CheckAgreement,
    CheckContribution,
    CheckNotAReason,
    EveryRow,
    ReasonCount,
    SizeCount,
    WorstRow,
)
from reportgen.schema.records import Decision
from reportgen.stats.sampling import draw_by_weight, sample

_MOST_TASKS = 200  # for each model
_AFFORDABLE_SECONDS = 300.0  # nominal, for each model
_ROUGH_BACKGROUNDS = (400, 100, 30)


def plan_row_checks(context: Context) -> Addition:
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
            summaries.append(
                _plan_every_row(context, model, sorted(limits), sorted(forbidden), at_any_cost=at_any_cost)
            )
        if model != study.audited.name and not study.has_own_scale(model):
            agreements += [_plan_agreement(context, model, gap) for gap in sorted(gaps)]
    return lambda results: results.revised(
        every_row=[deferred() for deferred in summaries], agreements=[deferred() for deferred in agreements]
    )


@dataclass(frozen=True)
class Questions:
    output: str | None
    decision: Decision | None
    limits: list[tuple[str, float]]  # a player, and the largest size allowed
    forbidden: list[str]  # players that may not be reasons


def _plan_every_row(
    context: Context, model: str, limits: list[tuple[str, float]], forbidden: list[str], *, at_any_cost: bool
) -> Deferred[EveryRow]:
    """Unless `at_any_cost`, a costly model gets a smaller background, and if that is not enough, fewer rows."""
    study, frame = context.study, context.checked.frame
    usual = context.explanations.for_table(model, frame)
    explainer, positions = usual, np.arange(len(frame))
    if not at_any_cost:
        for background in _ROUGH_BACKGROUNDS:
            if _affordable_rows(explainer) < len(frame):
                explainer = max(explainer, _rough_explainer(context, usual, background), key=_affordable_rows)
        positions = sample(len(frame), _affordable_rows(explainer), study.spec.seed, "every row")
    rough_background = None if explainer is usual else explainer.background_rows
    questions = Questions(study.output, study.decision_of(model), limits, forbidden)
    # A worker prepares the route anew for what it is sent, so a task must be worth at least that.
    worth_preparing = math.ceil(explainer.setup_seconds / explainer.seconds_a_row)
    size = max(explainer.chunk_rows, worth_preparing, math.ceil(len(positions) / _MOST_TASKS))
    tasks = []
    for start in range(0, len(positions), size):
        own = positions[start : start + size]
        about = f"{model}, rows {own[0]:,} to {own[-1]:,}"
        call = partial(summarise, explainer, frame.iloc[own][study.features], own, questions)
        tasks.append(context.add_explaining("every row", about, explainer, len(own), call, with_setup=start == 0))

    def finish() -> EveryRow:
        whole = _merged([task.result() for task in tasks])
        return whole.revised(
            model=model,  # two models with one fingerprint share their tasks
            sizes=[count.revised(worst=_named(context, count.worst)) for count in whole.sizes],
            reasons=[count.revised(worst=_named(context, count.worst)) for count in whole.reasons],
            refused_rows=len(positions) - whole.rows,
            rough_background=rough_background,
            further_rows=context.checked.further_rows,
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
    return context.explanations.for_table(usual.model.name, context.checked.frame, reference, settings)


def _named(context: Context, worst: WorstRow | None) -> WorstRow | None:
    return worst and worst.revised(**context.checked.place(worst.row))


def summarise(explainer: Explainer, rows: pd.DataFrame, positions: Ints, questions: Questions) -> EveryRow:
    """Counts the rows that break each limit or have a forbidden reason. `positions` are theirs in the data."""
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


def _plan_agreement(context: Context, model: str, limit: float) -> Deferred[Agreement]:
    """Where the spec names no class, a row's gap is the largest over the classes."""
    study = context.study
    models = study.audited, study.models[model]
    outputs = study.audited.outputs if study.output is None else [study.output]
    further = context.checked.frame.iloc[len(study.table.frame) :]
    planned = [
        context.plan_predictions(one.name, further, np.full((len(further), len(one.outputs)), np.nan)) for one in models
    ]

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
            worst = _named(context, WorstRow(row=int(np.nanargmax(gaps)), id=None, value=np.nanmax(gaps), half_width=0))
        over = int((gaps > limit + rounding).sum())
        return Agreement(model=model, max=limit, rows=rows, over=over, worst=worst, further_rows=len(further))

    return finish
