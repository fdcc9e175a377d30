"""The tables of outcomes and errors by group, and the waterfalls of the clearest gaps."""

from collections.abc import Callable
from dataclasses import dataclass

from markupsafe import Markup

from reportgen.analyses.disparity.result import DisparityResult, Errors, Group, favourable_outcome
from reportgen.analyses.gap.result import LEAST_ROWS, significance_level
from reportgen.analyses.gap.view import Waterfall, waterfall
from reportgen.analyses.gap.wording import Format, column_format, fixed, gap_format, interval, proxy_sentence, rate
from reportgen.render.geometry import Span
from reportgen.render.table_marks import interval_mark
from reportgen.results.estimates import Estimate
from reportgen.results.numbers import counted
from reportgen.results.phrasing import Phrasing, isolated

_MOST_WATERFALLS = 2


@dataclass(frozen=True)
class Cell:
    number: str = ""
    interval: str = ""
    mark: Markup | None = None


@dataclass(frozen=True)
class GroupTable:
    groups: list[Group]
    columns: dict[str, list[Cell]]  # by heading; that of the marks is empty
    footnote: str


@dataclass(frozen=True)
class ExplainedGap:
    group: str
    waterfall: Waterfall
    proxies: str


@dataclass(frozen=True)
class DisparityView:
    tables: list[GroupTable]
    gaps: list[ExplainedGap]
    footnote: str


def disparity_view(result: DisparityResult, say: Phrasing) -> DisparityView:
    tables = [_outcome_table(result, say)]
    if any(group.errors for group in result.groups):
        tables.append(_error_table(result, say))
    clear, against = result.standing_out(significance_level(say.results)), isolated(result.against)
    gaps = []
    for group in clear[:_MOST_WATERFALLS] or result.compared()[:1]:
        assert group.tests is not None
        name = isolated(group.group)
        labels = f"for {against}", f"for {name}"
        steps = waterfall(group, group.tests, result.base.explained_mean or 0.0, labels, say, result.features)
        gaps.append(
            ExplainedGap(name, steps, proxy_sentence(group.proxies, name, against, say) if group.proxies else "")
        )
    footnote = (
        "The parts show how the model’s arithmetic makes a gap. They do not say what dropping a feature would do, "
        "nor anything about cause or law."
    )
    undrawn = len(result.compared()) - len(gaps)
    if undrawn:
        footnote += f" The parts for {counted(undrawn, 'other group')} are in results.json."
    return DisparityView(tables, gaps, footnote if gaps else "")


def _cell(estimate: Estimate | None, text: Format) -> Cell:
    return Cell(text(estimate.value), interval(estimate, text)) if estimate else Cell()


def _marks(estimates: list[Estimate | None], base: Estimate | None) -> list[Cell]:
    span = Span.of(end for estimate in estimates if estimate for end in (estimate.low, estimate.high))
    return [
        Cell(mark=interval_mark(span, estimate, base.value)) if estimate and base else Cell() for estimate in estimates
    ]


def _outcome_table(result: DisparityResult, say: Phrasing) -> GroupTable:
    groups, decision = result.groups, say.results.decision
    means = [group.mean for group in groups if group.mean is not None]
    mean_text = column_format(means, resolving=max(means) - min(means))
    columns = {"Rows": [Cell(f"{group.rows:,}") for group in groups]}
    footnote = "Small figures and bars are 95% intervals, and the dashed line marks the group in bold."
    if decision:
        columns[""] = _marks([group.adverse_interval for group in groups], result.base.adverse_interval)
        columns[f"Share {isolated(decision.adverse_outcome)}"] = [
            _cell(group.adverse_interval, rate) for group in groups
        ]
        columns["Ratio"] = [_cell(group.ratio, fixed(2)) for group in groups]
        columns["Mean prediction"] = [Cell("" if group.mean is None else mean_text(group.mean)) for group in groups]
        footnote += f" The ratio is a group’s share {favourable_outcome(say)} over that of the group in bold"
        footnote += ", which is 0." if result.base.adverse_rate == 1 else "."
    else:
        gap_text = gap_format([group.gap for group in groups if group.gap is not None], say)
        columns[""] = _marks([group.mean_interval for group in groups], result.base.mean_interval)
        columns["Mean prediction"] = [_cell(group.mean_interval, mean_text) for group in groups]
        heading = "Ratio of geometric means" if say.in_factors else f"Gap in the mean {say.quantity}"
        columns[heading] = [_cell(group.tests.gap if group.tests else None, gap_text) for group in groups]
    if say.results.data.weight:
        footnote += f" Shares and means are by {say.weight_name}."
    if result.too_small():
        footnote += f" A group of under {LEAST_ROWS} rows gets only its count"
        footnote += (
            ", and its ratio if that fails a check." if any(group.ratio for group in result.too_small()) else "."
        )
    return GroupTable(groups, columns, footnote)


def _error_table(result: DisparityResult, say: Phrasing) -> GroupTable:
    groups = [group for group in result.groups if group.errors]
    errors = [group.errors for group in groups if group.errors]
    results = say.results
    is_score = results.output.kind == "score"
    text = column_format([row.observed.value for row in errors] + [row.predicted for row in errors if not is_score])

    def cells(cell: Callable[[Errors], Cell]) -> list[Cell]:
        return [cell(row) for row in errors]

    columns = {}
    if any(row.rows != group.rows for group, row in zip(groups, errors, strict=True)):
        columns["Rows with a target"] = cells(lambda row: Cell(f"{row.rows:,}"))
    columns["Observed"] = cells(lambda row: _cell(row.observed, text))
    if not is_score:
        columns["Predicted"] = cells(lambda row: Cell(text(row.predicted)))
    target = isolated(results.data.target_label or "")
    if results.output.kind != "value":
        footnote = f"Observed is the share whose {target} is {isolated(result.output or '')}."
    else:
        footnote = f"Observed is the mean {target}{' per unit of exposure' if results.data.exposure else ''}."
    if result.sample is None:
        footnote += " Any rows that the model was trained on make its errors look smaller."

    if results.data.exposure:
        return GroupTable(groups, columns, footnote)
    if errors[0].mean_absolute_error is not None:
        error_text = column_format(row.mean_absolute_error or 0.0 for row in errors)
        columns["Mean size of error"] = cells(lambda row: Cell(error_text(row.mean_absolute_error or 0.0)))
        return GroupTable(groups, columns, footnote)
    if {row.observed.value for row in errors} in ({0}, {1}):
        footnote += " These rows hold only one class."
    if results.decision:
        adverse, favourable = isolated(results.decision.adverse_outcome), favourable_outcome(say)
        columns[f"Wrongly {adverse}"] = cells(lambda row: _cell(row.false_adverse_rate, rate))
        columns[f"Wrongly {favourable}"] = cells(lambda row: _cell(row.false_favourable_rate, rate))
        footnote += (
            f" Wrongly {adverse} is a share of the rows whose {target} called for {favourable}, "
            "and the other way round."
        )
        if not all(row.false_adverse_rate and row.false_favourable_rate for row in errors):
            footnote += " A cell is empty where there are too few such rows."
    return GroupTable(groups, columns, footnote)
