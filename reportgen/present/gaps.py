"""The gaps between groups and between samples, each with the waterfall of the features that make it."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from reportgen.core.numbers import counted, number
from reportgen.present import marks
from reportgen.present.blocks import (
    Block,
    Cell,
    Group,
    Mark,
    Name,
    Paragraph,
    Plotted,
    Row,
    Small,
    Strong,
    Table,
    Text,
    bounded,
    numeric,
)
from reportgen.present.style import Span, date_at, position
from reportgen.review.gaps import (
    effect_of_move,
    favourable_outcome,
    is_first_of_its_samples,
    is_timeline,
    moved_features,
    moved_segments,
    prediction_has_moved,
    proxy_sentence,
    significance_level,
    standing_out,
)
from reportgen.review.wording import Format, Phrasing, column_format, fixed, gap_format, interval, isolated, rate
from reportgen.schema.base import Estimate, Value
from reportgen.schema.gaps import (
    LARGE_PSI,
    LEAST_ROWS,
    DisparityResult,
    DriftResult,
    DriftSegment,
    Errors,
    GapSplit,
    GapTests,
    Histograms,
    Outcomes,
    Stability,
    best_group,
)
from reportgen.schema.gaps import Group as GroupResult

_LEADING_PARTS = 5
_LEAST_PART = 0.05  # of the largest, for a row of its own
_MOST_GROUPS = 10  # in a table; its CSV has all
_MOST_ROWS_KEPT_WHOLE = 12
_MOST_MOVED_FEATURES = 12
_NOTABLE_MISSING_CHANGE = 0.02
_LEAST_SHOWN_FEATURES = 3
_MOST_SHIFT_COLUMNS = 7
_MOST_SEGMENTS = 20  # unless they are periods
_SHADES = {0.25: "#8fadcc", LARGE_PSI: "#d9e3ee"}  # from each PSI up; they differ in grey
_VERDICTS = {"large": "moved", "unclear": "moved; effect unclear", "small": "moved; little effect"}


@dataclass(frozen=True)
class _Step:
    label: str
    mark: Mark
    number: str
    interval: str = ""
    player: str | None = None  # None for the rows that stand for no one player


@dataclass(frozen=True)
class _Waterfall:
    start: _Step
    steps: list[_Step]
    end: _Step
    note: str


def _waterfall(
    split: GapSplit, tests: GapTests, start: float, labels: tuple[str, str], say: Phrasing, keep: Collection[str] = ()
) -> _Waterfall:
    """From the mean `start` to the other. Each label follows the word "Mean". `keep` are players to show anyway."""
    ranked, gap = split.ranked(), tests.gap
    text = gap_format([gap.value, *(part.value for part in ranked)], say)
    leading = [part for part in ranked[:_LEADING_PARTS] if abs(part.value) >= _LEAST_PART * abs(ranked[0].value)]
    leading = ranked if len(ranked) <= len(leading) + 1 else leading
    shown = [part for part in ranked if part in leading or part.feature in keep]
    rest = [part.value for part in ranked if part not in shown]
    unnamed = [(counted(len(rest), "other feature"), sum(rest))] if rest else []
    has_residual = text(split.residual) != text(0.0)
    if has_residual:
        unnamed.append(("Left over by sampling", split.residual))

    levels = list(accumulate([start, *(part.value for part in shown), *(value for _, value in unnamed)]))
    end = start + gap.value
    ends_of_intervals = [
        level + bound for level, part in zip(levels, shown, strict=False) for bound in (part.low, part.high)
    ]
    span = Span.of([*levels, end, *ends_of_intervals])
    steps = []
    for level, part in zip(levels, shown, strict=False):
        mark = marks.step(span, level, level + part.value, (part.high - part.low) / 2, None)
        bounds = interval(part, text) if text(part.low) != text(part.high) else ""
        steps.append(_Step(say.feature(part.feature), mark, text(part.value), bounds, part.feature))
    for level, (label, value) in zip(levels[len(shown) :], unnamed, strict=False):
        steps.append(_Step(label, marks.step(span, level, level + value, 0, None), text(value)))

    mean_name = "Geometric mean" if say.in_factors else "Mean"

    def total(label: str, level: float) -> _Step:
        if say.in_factors:
            number = column_format(map(say.scale.shown, (start, end)))(say.scale.shown(level))
        else:
            number = text(level).removeprefix("+")
        return _Step(f"{mean_name} {label}", marks.total(span, level, None), number)

    note = f"The gap is {text(gap.value)} (95% interval {interval(gap, text)})."
    if say.in_factors:
        note += " The factors multiply."
    elif say.in_log_odds:
        note += " The ends are means of log-odds."
    return _Waterfall(total(labels[0], start), steps, total(labels[1], end), note)


def _outcome_numbers(outcomes: Outcomes, series: str, say: Phrasing) -> Iterator[Plotted]:
    yield Plotted(quantity="Rows", series=series, value=outcomes.rows)
    if outcomes.mean_interval:
        yield Plotted(quantity="Mean prediction", series=series, **bounded(outcomes.mean_interval))
    if outcomes.adverse_interval and say.results.decision:
        quantity = f"Share {say.results.decision.adverse_outcome}"
        yield Plotted(quantity=quantity, series=series, **bounded(outcomes.adverse_interval))


def _part_numbers(split: GapSplit, series: str, say: Phrasing) -> Iterator[Plotted]:
    quantity = "Factor of the gap" if say.in_factors else f"Part of the gap in the {say.quantity}"
    for part in split.ranked():
        yield Plotted(quantity=quantity, series=series, feature=part.feature, **bounded(part, say.scale.shown))


def disparity(result: DisparityResult, say: Phrasing) -> Iterator[Block]:
    """The tables of outcomes and errors by group, and the waterfall of the first gap that is large and clear."""
    if not result.compared() and not any(group.ratio for group in result.groups):
        return
    drawn = [group for group in standing_out(result, significance_level(say.results))[:1] if group.contributions]
    undrawn = [group for group in result.compared() if group not in drawn]
    groups = _shown_groups(result, drawn)

    tables = [_outcome_table(groups, result, say)]
    tables[0].numbers = [entry for group in result.groups for entry in _group_numbers(group, result, say)]
    tables[0].numbers += [entry for group in undrawn for entry in _part_numbers(group, group.group, say)]
    if any(group.errors for group in groups):
        tables.append(_error_table([group for group in groups if group.errors], result, say))
    for table in tables:
        yield Group([table], "whole")
    for group in drawn:
        yield Group([_gap_table(group, result, say)], "whole")


def _shown_groups(result: DisparityResult, drawn: list[GroupResult]) -> list[GroupResult]:
    """In their own order. Of many: `against`, the best, and those with the lowest ratios or the clearest gaps."""
    if len(result.groups) <= _MOST_GROUPS + 1:
        return result.groups
    by_ratio = sorted(
        (group for group in result.groups if group.ratio), key=lambda group: group.ratio.value if group.ratio else 0
    )
    names = [
        result.against,
        best_group(result.groups),
        *(group.group for group in (*drawn, *by_ratio, *result.compared())),
    ]
    kept = list(dict.fromkeys(filter(None, names)))[:_MOST_GROUPS]
    return [group for group in result.groups if group.group in kept]


def _gap_table(group: GroupResult, result: DisparityResult, say: Phrasing) -> Table:
    assert group.tests is not None
    name, against = isolated(group.group), isolated(result.against)
    labels = f"for {against}", f"for {name}"
    fall = _waterfall(group, group.tests, result.base.explained_mean or 0.0, labels, say, result.features)
    heading = Row(
        "Feature",
        Cell(say.scale_name(result.output), role="steps"),
        numeric("Factor" if say.in_factors else "Part"),
        numeric("95% interval", role="bounds"),
    )
    rows = [
        Row(
            step.label,
            Cell(mark=step.mark, role="steps"),
            numeric(step.number),
            numeric("", step.interval, role="bounds"),
        )
        for step in (fall.start, *fall.steps, fall.end)
    ]
    rows[0].role = rows[-1].role = "total"
    note: list[Text] = [
        fall.note,
        " The parts are the model’s arithmetic. They do not tell cause, law, or what dropping a feature would do.",
    ]
    if group.proxies:
        note += [" ", Strong("Proxies."), " ", proxy_sentence(group.proxies, name, against, say)]
    parts = list(_part_numbers(group, group.group, say))
    return Table(f"What makes the gap for {name}", [heading], rows, "sets parts", [note], numbers=parts)


def _by_group(
    title: str, groups: list[GroupResult], columns: dict[str, list[Cell]], note: str, result: DisparityResult
) -> Table:
    """`columns` go by heading; that of the marks is empty."""
    by: Text = [Name(result.by_label), [" (", Name(result.by_unit), ")"] if result.by_unit else ""]
    heading = Row(by, *(numeric(name) if name else Cell(role="dots") for name in columns))
    rows = [
        Row(group.group, *cells, role="base" if group.group == result.against else "")
        for group, *cells in zip(groups, *columns.values(), strict=True)
    ]
    return Table(title, [heading], rows, "sets", [note])


def _cell(estimate: Estimate | None, text: Format) -> Cell:
    return numeric(text(estimate.value), interval(estimate, text)) if estimate else numeric()


def _marks(estimates: list[Estimate | None], base: Estimate | None) -> list[Cell]:
    span = Span.of(end for estimate in estimates if estimate for end in (estimate.low, estimate.high))
    return [
        Cell(mark=marks.interval_mark(span, estimate, base.value) if estimate and base else None, role="dots")
        for estimate in estimates
    ]


def _outcome_table(groups: list[GroupResult], result: DisparityResult, say: Phrasing) -> Table:
    decision = say.results.decision
    means = [group.mean for group in groups if group.mean is not None]
    mean_text = column_format(means, resolving=max(means) - min(means))
    columns = {"Rows": [numeric(f"{group.rows:,}") for group in groups]}
    note = "Small figures and bars are 95% intervals, and the dashed line marks the group in bold."
    if decision:
        columns[""] = _marks([group.adverse_interval for group in groups], result.base.adverse_interval)
        columns[f"Share {isolated(decision.adverse_outcome)}"] = [
            _cell(group.adverse_interval, rate) for group in groups
        ]
        columns[f"Ratio of the share {favourable_outcome(say)}"] = [_cell(group.ratio, fixed(2)) for group in groups]
        columns["Mean prediction"] = [numeric("" if group.mean is None else mean_text(group.mean)) for group in groups]
        note += f" The ratio is a group’s share {favourable_outcome(say)} over that of the group in bold"
        note += ", which is 0." if result.base.adverse_rate == 1 else "."
    else:
        gap_text = gap_format([group.gap for group in groups if group.gap is not None], say)
        columns[""] = _marks([group.mean_interval for group in groups], result.base.mean_interval)
        columns["Mean prediction"] = [_cell(group.mean_interval, mean_text) for group in groups]
        heading = "Ratio of geometric means" if say.in_factors else f"Gap in the mean {say.quantity}"
        columns[heading] = [_cell(group.tests.gap if group.tests else None, gap_text) for group in groups]
    if say.results.data.weight:
        note += f" Shares and means are by {say.weight_name}."
    if result.too_small():
        note += f" A group of under {LEAST_ROWS} rows gets only its count"
        note += ", and its ratio if that fails a check." if any(group.ratio for group in result.too_small()) else "."
    if len(groups) < len(result.groups):
        which = "lowest ratios" if decision else "clearest gaps"
        note += f" Of {len(result.groups)} groups, those with the {which} are shown. All are in results.json."
    return _by_group("Outcomes by group", groups, columns, note, result)


def _error_table(groups: list[GroupResult], result: DisparityResult, say: Phrasing) -> Table:
    errors = [group.errors for group in groups if group.errors]
    results = say.results
    is_score = results.output.kind == "score"
    text = column_format([row.observed.value for row in errors] + [row.predicted for row in errors if not is_score])

    def cells(cell: Callable[[Errors], Cell]) -> list[Cell]:
        return [cell(row) for row in errors]

    columns = {}
    if any(row.rows != group.rows for group, row in zip(groups, errors, strict=True)):
        columns["Rows with a target"] = cells(lambda row: numeric(f"{row.rows:,}"))
    columns["Observed"] = cells(lambda row: _cell(row.observed, text))
    if not is_score:
        columns["Predicted"] = cells(lambda row: numeric(text(row.predicted)))
    target = isolated(results.data.target_label or "")
    if results.output.kind != "value":
        note = f"Observed is the share whose {target} is {isolated(result.output or '')}."
    else:
        note = f"Observed is the mean {target}{' per unit of exposure' if results.data.exposure else ''}."
    if result.sample is None:
        note += " Any rows that the model was trained on make its errors look smaller."

    if results.data.exposure:
        return _by_group("Errors by group", groups, columns, note, result)
    if errors[0].mean_absolute_error is not None:
        error_text = column_format(row.mean_absolute_error or 0.0 for row in errors)
        columns["Mean size of error"] = cells(lambda row: numeric(error_text(row.mean_absolute_error or 0.0)))
        return _by_group("Errors by group", groups, columns, note, result)
    if {row.observed.value for row in errors} in ({0}, {1}):
        note += " These rows hold only one class."
    if results.decision:
        adverse, favourable = isolated(results.decision.adverse_outcome), favourable_outcome(say)
        columns[f"Wrongly {adverse}"] = cells(lambda row: _cell(row.false_adverse_rate, rate))
        columns[f"Wrongly {favourable}"] = cells(lambda row: _cell(row.false_favourable_rate, rate))
        note += (
            f" Wrongly {adverse} is a share of the rows whose {target} called for {favourable}, "
            "and the other way round."
        )
        if not all(row.false_adverse_rate and row.false_favourable_rate for row in errors):
            note += " A cell is empty where there are too few such rows."
    return _by_group("Errors by group", groups, columns, note, result)


def _group_numbers(group: GroupResult, result: DisparityResult, say: Phrasing) -> Iterator[Plotted]:
    yield from _outcome_numbers(group, group.group, say)
    estimates = {f"Ratio of favourable rates to {result.against}": group.ratio}
    if group.errors:
        estimates |= {
            "Observed": group.errors.observed,
            "Share wrongly adverse": group.errors.false_adverse_rate,
            "Share wrongly favourable": group.errors.false_favourable_rate,
        }
    for quantity, estimate in estimates.items():
        if estimate:
            yield Plotted(quantity=quantity, series=group.group, **bounded(estimate))


def drift(result: DriftResult, say: Phrasing) -> Iterator[Block]:
    """The shift as a whole, in as much detail as there is to show, and then its segments."""
    results, moved, level = say.results, moved_features(result, say), significance_level(say.results)
    if is_first_of_its_samples(result, results):
        has_failed = any(check.check == "drift" and check.status != "passed" for check in results.checks)
        if result.contributions and (result.tests.gap_p_value < level or moved_features(result, say, "large")):
            yield _shifts_and_parts(result, moved, say)
        elif moved or result.features or has_failed or prediction_has_moved(result, level):
            yield Group([_shifts_alone(result, moved, say)], "whole")
        elif not result.segments:
            yield Paragraph(_calm_sentence(result, say))
    if any(part.prediction_psi for part in result.segments):
        yield _segment_table(result, say)


def _calm_sentence(result: DriftResult, say: Phrasing) -> str:
    sentence = f"The prediction’s shift score (PSI) is {result.prediction_psi.value:.3f}."
    if largest := max((psi for psi in result.whole_psi if psi.measurable), key=lambda psi: psi.value, default=None):
        sentence += (
            f" No feature clearly moved by much; {say.feature(largest.feature)} scores most, {largest.value:.3f}."
        )
    if unmeasured := [psi.feature for psi in result.whole_psi if not psi.measurable]:
        sentence += f" Not judged, since most rows are at rare levels: {say.features(unmeasured)}."
    return sentence


def _shifts_and_parts(result: DriftResult, moved: list[str], say: Phrasing) -> Block:
    """Each feature's two distributions and its PSI, beside its part of the shift."""
    results = say.results
    members = {part.feature: results.members(part.feature) for part in result.contributions}
    keep = [player for player, names in members.items() if set(names) & set(moved[:_MOST_MOVED_FEATURES])]
    labels = f"in {isolated(result.from_)}", f"in {isolated(result.to)}"
    fall = _waterfall(result, result.tests, result.earlier.explained_mean or 0.0, labels, say, keep + result.features)
    psi_of = {psi.feature: psi for psi in result.whole_psi}

    def of_feature(name: str) -> list[Cell]:
        return _distribution(name, psi_of[name], _verdict(name, moved, result, say), say)

    def step_row(step: _Step, lead: list[Cell] | None = None, role: str = "") -> Row:
        cells = Cell(mark=step.mark, role="steps"), numeric(step.number, step.interval)
        return Row(*(lead or [Cell(step.label, span=3)]), *cells, role=role)

    verdict = "moved" if result.prediction_psi.has_moved(significance_level(results)) else ""
    outcomes = Cell(_outcome_change(result, say), role="remark", span=2)
    rows = [
        Row(*_distribution(None, result.prediction_psi, verdict, say), outcomes),
        step_row(fall.start, role="total"),
    ]
    for step in fall.steps:
        if step.player is None or step.player in results.groups:
            rows.append(step_row(step))
            rows += [Row(*of_feature(name), Cell(span=2), role="member") for name in members.get(step.player or "", ())]
        else:
            rows.append(step_row(step, of_feature(step.player)))
    rows.append(step_row(fall.end, role="total"))

    heading = Row(
        "Feature",
        Cell("In both samples", role="overlay"),
        numeric("Shift score", role="score"),
        Cell(say.scale_name(result.output), role="steps"),
        numeric("Factor" if say.in_factors else "Part of the gap"),
    )
    shown = {name for step in fall.steps if step.player for name in members[step.player]}
    note = f"{fall.note} {_drift_note(result, [name for name in moved if name not in shown], say)}"
    note += " The parts are the model’s arithmetic, with 95% intervals, and say nothing about cause."
    table = Table("The shift and its parts", [heading], rows, "sets shift", [note], numbers=_drift_numbers(result, say))
    return Group([table], "whole") if len(fall.steps) <= _MOST_ROWS_KEPT_WHOLE else table


def _shifts_alone(result: DriftResult, moved: list[str], say: Phrasing) -> Table:
    """The features that shifted most, where the mean has no clear gap to split or the model is not explained."""
    has_moved = result.prediction_psi.has_moved(significance_level(say.results))
    rows = [Row(*_distribution(None, result.prediction_psi, "moved" if has_moved else "", say))]
    shown = sorted(result.whole_psi, key=lambda psi: (psi.feature not in moved + result.features, -psi.value))
    shown = shown[: min(max(len({*moved, *result.features}), _LEAST_SHOWN_FEATURES), _MOST_MOVED_FEATURES)]
    rows += [Row(*_distribution(psi.feature, psi, _verdict(psi.feature, moved, result, say), say)) for psi in shown]
    heading = Row("Feature", Cell("In both samples", role="overlay"), numeric("Shift score", role="score"))
    unshown = [name for name in moved if name not in {psi.feature for psi in shown}]
    note = f"{_outcome_change(result, say)} {_drift_note(result, unshown, say)}".strip()
    return Table("The shift", [heading], rows, "sets shift", [note], numbers=_drift_numbers(result, say))


def _verdict(feature: str, moved: list[str], result: DriftResult, say: Phrasing) -> str:
    if feature not in moved:
        return ""
    return _VERDICTS[effect_of_move(result, feature, say)] if result.contributions else "moved"


def _drift_note(result: DriftResult, unshown: list[str], say: Phrasing) -> str:
    results, earlier, later = say.results, isolated(result.from_), isolated(result.to)
    note = (
        f"Filled bars are {earlier} ({counted(result.earlier.rows, 'row')}) and the outline is {later} "
        f"({counted(result.later.rows, 'row')}){f', by {say.weight_name}' if results.data.weight else ''}. "
        "The shift score is the population stability index (PSI); chance alone passes the small figure under it one "
        f"time in twenty. “Moved” needs a score of {LARGE_PSI} that chance does not explain, given all the tests in "
        "this report."
    )
    if unshown:
        note += f" Among the other features, {say.features(unshown)} also moved."
    if result.shared_rows:
        note += f" The samples share {counted(result.shared_rows, 'row')}, so the intervals are too wide."
    return note


def _outcome_change(result: DriftResult, say: Phrasing) -> str:
    change, decision = result.tests.adverse_gap, say.results.decision
    if change is None or decision is None:
        return ""

    def points(share: float) -> str:
        return fixed(1, signed=True)(100 * share)

    return (
        f"The share {isolated(decision.adverse_outcome)} changes by {points(change.value)} percentage points "
        f"(95% interval {interval(change, points)})."
    )


def _distribution(feature: str | None, psi: Stability, verdict: str, say: Phrasing) -> list[Cell]:
    """The feature None is the prediction."""
    label, histograms = "Prediction" if feature is None else say.feature(feature), psi.histograms
    if not psi.measurable or histograms is None:
        return [Cell(label), Cell(note="mostly rare levels", role="overlay"), numeric(role="score")]

    def end_text(value: Value) -> str:
        return number(float(value or 0), 7, trim=True) if feature is None else say.value(feature, value, unit=False)

    earlier, later = histograms.earlier, histograms.later
    if histograms.levels is None:
        caption, end = end_text(histograms.start), end_text(histograms.end)
    else:
        caption, end = _largest_level_change(histograms), ""
        if not (earlier[-1] or later[-1]) and histograms.levels:
            earlier, later = earlier[:-1], later[:-1]
    apart = "; ".join(
        f"{isolated(name)} {rate(before)} → {rate(after)}"
        for name, (before, after) in [*histograms.special.items(), ("missing", histograms.missing)]
        if abs(after - before) >= _NOTABLE_MISSING_CHANGE
    )
    description = f"The distribution of {label} in both samples"
    chart = marks.overlaid_histograms(earlier, later, description, joined=histograms.levels is None)
    return [
        Cell([Name(label), Small(verdict, "verdict") if verdict else ""], apart),
        Cell(note=[Name(end, "end") if end else "", Name(caption)], mark=chart, role="overlay"),
        numeric(f"{psi.value:.3f}", f"{psi.critical:.3f}", role="score"),
    ]


def _largest_level_change(histograms: Histograms) -> str:
    names = [*(histograms.levels or ()), "other levels"]
    name, before, after = max(
        zip(names, histograms.earlier, histograms.later, strict=True),
        key=lambda level: round(abs(level[2] - level[1]), 9),
    )
    return f"{isolated(name)} {rate(before)} → {rate(after)}"


def _drift_numbers(result: DriftResult, say: Phrasing) -> list[Plotted]:
    """The feature None is the prediction."""
    stabilities: dict[str | None, Stability] = {None: result.prediction_psi}
    stabilities |= {psi.feature: psi for psi in result.whole_psi if psi.measurable}
    shift = [
        *_outcome_numbers(result.earlier, result.from_, say),
        *_outcome_numbers(result.later, result.to, say),
        *_part_numbers(result, "", say),
    ]
    for feature, psi in stabilities.items():
        quantity = "Shift score (PSI)" if feature else "Shift score (PSI) of the prediction"
        shift.append(Plotted(quantity=quantity, feature=feature, **bounded(psi)))
    for feature, psi in stabilities.items():
        shift += _shares(feature, psi.histograms, result, say) if psi.histograms else ()
    return shift


def _shares(feature: str | None, histograms: Histograms, result: DriftResult, say: Phrasing) -> Iterator[Plotted]:
    quantity = f"Share of {say.weight_name}" + ("" if feature else ", by prediction")
    samples = [(result.from_, histograms.earlier), (result.to, histograms.later)]
    for place, (sample, shares) in enumerate(samples):
        for (at, up_to), share in zip(_bins(histograms), shares, strict=True):
            yield Plotted(quantity=quantity, series=sample, feature=feature, at=at, up_to=up_to, value=share)
        for name, at_code in histograms.special.items():
            yield Plotted(quantity=quantity, series=sample, feature=feature, at=name, value=at_code[place])
        if any(histograms.missing):
            yield Plotted(quantity=quantity, series=sample, feature=feature, value=histograms.missing[place])


def _bins(histograms: Histograms) -> list[tuple[Value, Value]]:
    if histograms.levels is not None:
        return [(level, None) for level in (*histograms.levels, "other levels")]
    places = np.linspace(position(histograms.start), position(histograms.end), len(histograms.earlier) + 1).tolist()
    edges: list[Value] = [float(f"{place:.12g}") for place in places]
    if isinstance(histograms.start, str):
        edges = [date_at(place).date().isoformat() for place in places]
    # The end bins also hold the rows beyond them, so they are open.
    return list(pairwise([None, *edges[1:-1], None] if len(edges) > 2 else edges))


def _segment_table(result: DriftResult, say: Phrasing) -> Table:
    """A line for each segment, and a column for the prediction, for each feature that moved and for the rest."""
    table, moved, decision = result.segment_psi(), moved_segments(result), say.results.decision
    asked = [name for player in result.features for name in say.results.members(player)]
    by_size = sorted(table, key=lambda name: -max(psi.value for psi in table[name].values()))
    ranked = [name for name in dict.fromkeys([None, *asked, *moved, *by_size]) if name in table]
    count = min(max(len({None, *asked, *moved}), 1 + _LEAST_SHOWN_FEATURES), _MOST_SHIFT_COLUMNS)
    count += len(ranked) == count + 1
    shown, others = ranked[:count], ranked[count:]
    mean_text = column_format(part.mean for part in result.segments if part.mean is not None)

    def cell(names: list[str | None], segment: str) -> Cell:
        """The largest score of these features, or the largest that is clear."""
        scores = [(segment in moved.get(name, ()), table[name][segment].value) for name in names]
        has_moved, value = max(scores)
        if not has_moved:
            return numeric(f"{value:.2f}", role="calm")
        return Cell(f"{value:.2f}", role="number moved", colour=next(_SHADES[end] for end in _SHADES if value >= end))

    def row(part: DriftSegment) -> Row:
        if part.prediction_psi is None:
            too_few = f"Under {LEAST_ROWS} rows" + (f" in {isolated(result.from_)}" if part.rows >= LEAST_ROWS else "")
            why = Cell(f"{too_few if part.rows else 'No rows'}, so no figure.", span=len(columns) + 1, role="remark")
            return Row(part.segment, numeric(f"{part.rows:,}"), why)
        outcome = mean_text(part.mean or 0.0) if part.adverse_rate is None else rate(part.adverse_rate)
        return Row(
            part.segment, numeric(f"{part.rows:,}"), numeric(outcome), *(cell(names, part.segment) for names in columns)
        )

    columns = [[name] for name in shown] + [others] * bool(others)
    labels = ["Prediction" if name is None else say.feature(name) for name in shown]
    labels += [f"Largest of {len(others)} others"] * bool(others)
    has_rates = decision and result.later.adverse_rate is not None
    outcome = f"Share {isolated(decision.adverse_outcome)}" if decision and has_rates else "Mean prediction"
    heading = Row(result.by_label, *map(numeric, ["Rows", outcome, *labels]))
    parts = _shown_segments(result, table, moved)
    earlier = f"{'its own rows in' if result.like_for_like else 'all of'} {isolated(result.from_)}"
    note = (
        f"Each line’s shift scores (PSI) are against {earlier}, in the same bins throughout. Shaded scores have moved: "
        f"they are beyond chance, given all in this table, and reach {min(_SHADES)}, or where dark {max(_SHADES)}."
    )
    if len(parts) < len(result.segments):
        note += f" Of {len(result.segments)} segments, those that moved most are shown. All are in results.json."
    numbers = [entry for part in result.segments for entry in _outcome_numbers(part, part.segment, say)]
    for feature, scores in table.items():
        quantity = "Shift score (PSI)" if feature else "Shift score (PSI) of the prediction"
        numbers += [
            Plotted(quantity=quantity, series=at, feature=feature, **bounded(psi)) for at, psi in scores.items()
        ]
    title = f"Shift scores by {result.period if is_timeline(result) else result.by_label}"
    return Table(title, [heading], [row(part) for part in parts], "sets periods", [note], numbers=numbers)


def _shown_segments(
    result: DriftResult, table: dict[str | None, dict[str, Stability]], moved: dict[str | None, list[str]]
) -> list[DriftSegment]:
    def shift(part: DriftSegment) -> tuple[float, int]:
        clear = (table[name][part.segment].value for name in moved if part.segment in moved[name])
        return max(clear, default=0.0), part.rows

    kept = {part.segment for part in sorted(result.segments, key=shift, reverse=True)[:_MOST_SEGMENTS]}
    return [part for part in result.segments if is_timeline(result) or part.segment in kept]
