"""The tables of a challenger's section."""

import math
from dataclasses import dataclass

from markupsafe import Markup

from reportgen.analyses.challenger.records import Drivers, Group
from reportgen.analyses.challenger.result import ChallengerResult
from reportgen.analyses.performance import marks
from reportgen.analyses.performance.comparison.records import LEAST_GROUP
from reportgen.analyses.performance.comparison.view import actual_meaning, estimate_cell
from reportgen.analyses.performance.precision import Precision
from reportgen.render.bands import Cell
from reportgen.render.geometry import Span
from reportgen.results.estimates import Estimate
from reportgen.results.numbers import counted, listing, number
from reportgen.results.phrasing import Phrasing

_SHOWN_FEATURES = 6


@dataclass(frozen=True)
class GroupRow:
    name: str
    rows: str
    share: str
    outcome: list[Cell]  # the rows judged, each model's mean and the actual one; none for a small group
    borne_out: str


@dataclass(frozen=True)
class DriverRow:
    name: str
    mark: Markup
    cell: Cell


@dataclass(frozen=True)
class DriverTable:
    name: str
    note: str
    rows: list[DriverRow]
    total: str


@dataclass(frozen=True)
class ChallengerView:
    groups: list[GroupRow]
    has_outcomes: bool
    has_verdicts: bool
    groups_note: str
    drivers: list[DriverTable]


def challenger_view(result: ChallengerResult, say: Phrasing) -> ChallengerView:
    groups = result.groups if result.swaps else [group for group in result.groups if group.rows]
    outcomes = [group.outcome for group in groups if group.outcome]
    is_score = say.results.output.kind == "score"
    predictions = [value for outcome in outcomes for value in (outcome.first, outcome.challenger)]
    actuals = [outcome.actual.value for outcome in outcomes]
    of_predictions = Precision.of(predictions if is_score else predictions + actuals)
    of_actuals = Precision.of(actuals) if is_score else of_predictions
    has_verdicts = bool(outcomes and not is_score and result.judged and not result.judged.trained_rows)
    return ChallengerView(
        groups=[_group_row(result, group, of_predictions, of_actuals, say) for group in groups],
        has_outcomes=bool(outcomes),
        has_verdicts=has_verdicts,
        groups_note=_groups_note(result, has_verdicts, say),
        drivers=_driver_tables(result, say),
    )


def _group_row(
    result: ChallengerResult, group: Group, of_predictions: Precision, of_actuals: Precision, say: Phrasing
) -> GroupRow:
    cells, borne_out, outcome = [], "", group.outcome
    if outcome is not None:
        predictions = [Cell(of_predictions.text(value)) for value in (outcome.first, outcome.challenger)]
        cells = [Cell(f"{outcome.rows:,}"), *predictions, estimate_cell(outcome.actual, of_actuals)]
        if group in result.groups[:2]:
            borne_out = say.model(outcome.borne_out) if outcome.borne_out else "unclear"
    share = "under 0.1%" if 0 < group.share < 0.0005 else f"{group.share:.1%}"
    return GroupRow(result.group_label(group.name, say), f"{group.rows:,}", share, cells, borne_out)


def _groups_note(result: ChallengerResult, has_verdicts: bool, say: Phrasing) -> str:
    sentences, judged, decision = [], result.judged, say.results.decision
    if decision is None:
        sentences.append(f"A group holds the twentieth of the rows, or the {LEAST_GROUP}, that differ most that way.")
    if judged and any(group.outcome for group in result.groups):
        if judged.held_out:
            sentences.append("Only rows held out from training are judged.")
        sentences.append(
            f"Under each model’s name is its mean for the rows judged. {actual_meaning(result.output, say)}"
        )
        if has_verdicts:
            divide = (
                f"the cutoff of {number(decision.cutoff, 12, trim=True)}" if decision else "the midpoint of the two"
            )
            sentences.append(f"A model is borne out where the whole 95% interval lies on its side of {divide}.")
        if judged.unknown_training:
            unknown = listing(map(say.model, judged.unknown_training), last="or")
            sentences.append(f"The report cannot tell whether {unknown} was trained on these rows.")
    if judged is None and say.results.data.target:
        sentences.append("These rows have no recorded outcome that both models predict, so neither is judged.")
    if any(0 < group.rows < LEAST_GROUP or (judged and group.rows and not group.outcome) for group in result.groups):
        sentences.append(f"No mean is given for fewer than {LEAST_GROUP} rows.")
    return " ".join(sentences)


def _driver_tables(result: ChallengerResult, say: Phrasing) -> list[DriverTable]:
    """On one axis and to one precision, so that the two groups can be read side by side."""
    parts = [part for drivers in result.drivers for part in drivers.contributions]
    span = Span.of([0, *(end for part in parts for end in (part.low, part.high))])
    precision = Precision.of([*(part.value for part in parts), *(drivers.total for drivers in result.drivers)])
    return [_driver_table(result, drivers, span, precision, say) for drivers in result.drivers]


def _driver_table(
    result: ChallengerResult, drivers: Drivers, span: Span, precision: Precision, say: Phrasing
) -> DriverTable:
    def text(value: float) -> str:
        return say.contribution(value) if say.in_factors else precision.text(value, signed=True)

    def cell(estimate: Estimate) -> Cell:
        half_width = estimate.high - estimate.value
        if half_width <= say.results.usual_rounding(result.model):
            return Cell(text(estimate.value))
        margin = (
            f"×/÷\u00a0{say.factor(math.exp(half_width))}" if say.in_factors else f"±\u00a0{precision.text(half_width)}"
        )
        return Cell(text(estimate.value), margin)

    ranked = sorted(drivers.contributions, key=lambda part: -abs(part.value))
    count = len(ranked) if len(ranked) <= _SHOWN_FEATURES + 1 else _SHOWN_FEATURES
    rows = [DriverRow(say.feature(part.feature), marks.bar(span, part), cell(part)) for part in ranked[:count]]
    if rest := ranked[count:]:
        rows.append(DriverRow(f"{len(rest):,} others", Markup(), Cell(text(sum(part.value for part in rest)))))
    rows.append(DriverRow(f"{say.scale.baseline.capitalize()}s", Markup(), cell(drivers.baselines)))
    size = result.group(drivers.group).rows
    note = counted(size, "row") if drivers.rows == size else f"{drivers.rows:,} drawn from {size:,} rows"
    return DriverTable(result.group_label(drivers.group, say), note, rows, text(drivers.total))
