"""Explains the data in chunks, and keeps only what the checks ask of each."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from reportgen.analyses.every_row.result import EveryRow, ReasonCount, SizeCount, WorstRow
from reportgen.methods.shapley.table_outputs import ExplainedRows, explain_own_outputs
from reportgen.methods.shapley.table_reasons import NO_REASON, RowReasons, principal_reasons
from reportgen.planner.context import Context
from reportgen.planner.tables import TablePlan, plan_table, without_unused_rows
from reportgen.planner.task import Deferred
from reportgen.results.models import Decision

_MOST_TASKS = 200  # for each model


@dataclass(frozen=True)
class Questions:
    output: str | None
    decision: Decision | None
    limits: list[tuple[str, float]]  # a player, and the largest size allowed
    forbidden: list[str]  # players that may not be reasons


def plan_every_row(
    context: Context, model: str, limits: list[tuple[str, float]], forbidden: list[str]
) -> Deferred[EveryRow]:
    study, table = context.study, context.study.table
    plan = plan_table(context.explanations, model, table.frame, context.explanations.table_reference())
    plan = without_unused_rows(plan)
    decision = Decision(**dict(study.spec.decision)) if study.spec.decision else None
    questions = Questions(study.output, decision, limits, forbidden)
    # A worker prepares the route anew for what it is sent, so a task must be worth at least that.
    worth_preparing = math.ceil(plan.setup_seconds / plan.seconds_a_row)
    size = max(plan.chunk_rows, worth_preparing, math.ceil(len(table.frame) / _MOST_TASKS))
    tasks = []
    for start in range(0, len(table.frame), size):
        rows = table.frame.iloc[start : start + size][study.features]
        task = context.tasks.add(
            "every row",
            f"{model}, rows {start:,} to {start + len(rows) - 1:,}",
            plan.cost(len(rows), with_setup=start == 0),
            partial(summarise, plan, rows, start, questions),
            models=[plan.subject.model],
            packages=plan.route.packages,
        )
        tasks.append(task)

    def named(worst: WorstRow | None) -> WorstRow | None:
        if worst is None or table.id is None:
            return worst
        return worst.revised(id=str(table.frame[table.id].iloc[worst.row]))

    def finish() -> EveryRow:
        whole = _merged([task.result() for task in tasks])
        return whole.revised(
            model=model,  # two models with one fingerprint share their tasks
            sizes=[count.revised(worst=named(count.worst)) for count in whole.sizes],
            reasons=[count.revised(worst=named(count.worst)) for count in whole.reasons],
        )

    return finish


def summarise(plan: TablePlan, rows: pd.DataFrame, first_row: int, questions: Questions) -> EveryRow:
    model, players, parts = plan.subject.model, list(plan.players), []
    for start in range(0, len(rows), plan.chunk_rows):
        chunk = rows.iloc[start : start + plan.chunk_rows]
        explained = explain_own_outputs(plan.explainer, model, chunk, questions.output, len(players))
        counter = _Counter(explained, players, first_row + start)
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
    first_row: int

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
        return WorstRow(row=self.first_row + row, id=None, value=value, half_width=half_width)


def _merged(parts: list[EveryRow]) -> EveryRow:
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
