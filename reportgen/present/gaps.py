"""The gaps between groups and between samples, each with the waterfall of the features that make it."""

from collections.abc import Collection, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from reportgen.core.numbers import counted, number
from reportgen.present import marks
from reportgen.present.blocks import Block, Box, Paragraph, Plotted, Tabular, plotted
from reportgen.present.csv import contribution_numbers
from reportgen.present.outline import presents
from reportgen.present.style import Span, date_at, position
from reportgen.present.text import Cell, Name, Row, Small, Strong, Text, number_row, numeric
from reportgen.review import gaps
from reportgen.review.gaps import moved_features, moved_segments, significance_level
from reportgen.review.wording import Format, Phrasing, column_format, fixed, gap_format, interval, isolated, rate
from reportgen.schema import gaps as records
from reportgen.schema.base import Estimate, Value
from reportgen.schema.gaps import LARGE_PSI, LEAST_ROWS, DisparityResult, DriftResult, Group, Stability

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


class _Step(NamedTuple):
    label: str
    bar: Cell
    number: str
    interval: str = ""
    player: str | None = None  # None for the rows that stand for no one player
    role: str = ""


def _waterfall(
    split: records.GapSplit, gap: Estimate, start: float, labels: list[str], keep: Collection[str], say: Phrasing
) -> tuple[list[_Step], str]:
    """From the mean `start` to the other, and a note. Each label follows "Mean". `keep` are players to show anyway."""
    ranked = split.ranked()
    text = gap_format([gap.value, *(part.value for part in ranked)], say)
    leading = [part for part in ranked[:_LEADING_PARTS] if abs(part.value) >= _LEAST_PART * abs(ranked[0].value)]
    leading = ranked if len(ranked) <= len(leading) + 1 else leading
    shown = [part for part in ranked if part in leading or part.feature in keep]
    rest = [part.value for part in ranked if part not in shown]
    unnamed = {counted(len(rest), "other feature"): sum(rest)} if rest else {}
    if text(split.residual) != text(0.0):
        unnamed["Left over by sampling"] = split.residual

    levels, end = list(accumulate([start, *(part.value for part in shown), *unnamed.values()])), start + gap.value
    reached = [level + bound for level, part in zip(levels, shown, strict=False) for bound in (part.low, part.high)]
    span = Span.of([*levels, end, *reached])

    def total(label: str, level: float) -> _Step:
        mean, size = "Mean", text(level).removeprefix("+")
        if say.in_factors:
            mean, size = "Geometric mean", column_format(map(say.shown, (start, end)))(say.shown(level))
        return _Step(f"{mean} {label}", Cell(mark=marks.total(span, level), role="steps"), size, role="total")

    steps = [total(labels[0], start)]
    for level, part in zip(levels, shown, strict=False):
        bar = Cell(mark=marks.step(span, level, level + part.value, (part.high - part.low) / 2), role="steps")
        bounds = interval(part, text) if text(part.low) != text(part.high) else ""
        steps.append(_Step(say.feature(part.feature), bar, text(part.value), bounds, part.feature))
    for level, (label, value) in zip(levels[len(shown) :], unnamed.items(), strict=False):
        steps.append(_Step(label, Cell(mark=marks.step(span, level, level + value, 0), role="steps"), text(value)))
    scales = {"log": " The factors multiply.", "log-odds": " The ends are means of log-odds."}
    scale = scales.get(say.results.output.scale, "")
    return [*steps, total(labels[1], end)], f"The gap is {text(gap.value)} (95% interval {interval(gap, text)}).{scale}"


def _outcome_numbers(outcomes: records.Outcomes, series: str, say: Phrasing) -> Iterator[Plotted]:
    yield from plotted({"Rows": outcomes.rows, "Mean prediction": outcomes.mean_interval}, series)
    if decision := say.results.decision:
        yield from plotted({f"Share {decision.adverse_outcome}": outcomes.adverse_interval}, series)


def _part_numbers(split: records.GapSplit, series: str, say: Phrasing) -> list[Plotted]:
    quantity = "Factor of the gap" if say.in_factors else f"Part of the gap in the {say.quantity}"
    return contribution_numbers(split.ranked(), quantity, series, say)


@presents("disparity")
def disparity(result: DisparityResult, say: Phrasing) -> list[Box]:
    """The tables of outcomes and errors by group, and the waterfall of the first gap that is large and clear."""
    if not result.compared() and not any(group.ratio for group in result.groups):
        return []
    drawn = [group for group in gaps.standing_out(result, significance_level(say.results))[:1] if group.contributions]
    groups = result.groups
    if len(groups) > _MOST_GROUPS + 1:
        # Of many: `against`, the best, and those with the lowest ratios or the clearest gaps.
        ratios = {group.group: group.ratio.value for group in groups if group.ratio}
        names = [result.against, records.best_group(groups), *(group.group for group in drawn)]
        names += [*sorted(ratios, key=lambda name: ratios[name]), *(group.group for group in result.compared())]
        kept = list(dict.fromkeys(filter(None, names)))[:_MOST_GROUPS]
        groups = [group for group in groups if group.group in kept]

    outcomes = _outcome_table(groups, result, say)
    for group in result.groups:
        estimates = {f"Ratio of favourable rates to {result.against}": group.ratio}
        if group.errors:
            estimates["Observed"] = group.errors.observed
            estimates["Share wrongly adverse"] = group.errors.false_adverse_rate
            estimates["Share wrongly favourable"] = group.errors.false_favourable_rate
        outcomes.numbers += [*_outcome_numbers(group, group.group, say), *plotted(estimates, group.group)]
    for group in result.compared():
        outcomes.numbers += [] if group in drawn else _part_numbers(group, group.group, say)
    judged = [group for group in groups if group.errors]
    errors = [_error_table(judged, result, say)] if judged else []
    return [Box([table], "whole") for table in (outcomes, *errors, *(_gap_table(one, result, say) for one in drawn))]


def _gap_table(group: Group, result: DisparityResult, say: Phrasing) -> Tabular:
    assert group.tests is not None
    name, against, start = isolated(group.group), isolated(result.against), result.base.explained_mean or 0.0
    steps, gap = _waterfall(group, group.tests.gap, start, [f"for {against}", f"for {name}"], result.features, say)
    scale, part = Cell(say.scale_name(result.output), role="steps"), "Factor" if say.in_factors else "Part"
    heading = Row("Feature", scale, numeric(part), numeric("95% interval", role="bounds"))
    rows = [
        Row(step.label, step.bar, numeric(step.number), numeric("", step.interval, role="bounds"), role=step.role)
        for step in steps
    ]
    caution = " The parts are the model’s arithmetic. They do not tell cause, law, or what dropping a feature would do."
    note: list[Text] = [gap, caution]
    if group.proxies:
        note += [" ", Strong("Proxies."), " ", gaps.proxy_sentence(group.proxies, name, against, say)]
    parts = _part_numbers(group, group.group, say)
    return Tabular(f"What makes the gap for {name}", [heading], rows, "sets parts", [note], numbers=parts)


def _by_group(
    title: str, groups: list[Group], columns: dict[str, list[Cell]], note: str, result: DisparityResult
) -> Tabular:
    """`columns` go by heading; that of the marks is empty."""
    by: Text = [Name(result.by_label), [" (", Name(result.by_unit), ")"] if result.by_unit else ""]
    heading = Row(by, *(numeric(name) if name else Cell(role="dots") for name in columns))
    rows = [
        Row(group.group, *cells, role="base" if group.group == result.against else "")
        for group, *cells in zip(groups, *columns.values(), strict=True)
    ]
    return Tabular(title, [heading], rows, "sets", [note])


def _cell(estimate: Estimate | None, text: Format) -> Cell:
    return numeric(text(estimate.value), interval(estimate, text)) if estimate else numeric()


def _outcome_table(groups: list[Group], result: DisparityResult, say: Phrasing) -> Tabular:
    decision = say.results.decision
    means = [group.mean for group in groups if group.mean is not None]
    mean_text = column_format(means, resolving=max(means) - min(means))
    base, *drawn = (group.adverse_interval if decision else group.mean_interval for group in (result.base, *groups))
    span = Span.of(end for estimate in drawn if estimate for end in (estimate.low, estimate.high))
    dots = [marks.interval_mark(span, estimate, base.value) if estimate and base else None for estimate in drawn]
    columns = {"Rows": [numeric(f"{one.rows:,}") for one in groups], "": [Cell(mark=dot, role="dots") for dot in dots]}
    note = "Small figures and bars are 95% intervals, and the dashed line marks the group in bold."
    if decision:
        columns[f"Share {say.adverse}"] = [_cell(estimate, rate) for estimate in drawn]
        columns[f"Ratio of the share {say.favourable}"] = [_cell(group.ratio, fixed(2)) for group in groups]
        columns["Mean prediction"] = [numeric("" if group.mean is None else mean_text(group.mean)) for group in groups]
        note += f" The ratio is a group’s share {say.favourable} over that of the group in bold"
        note += ", which is 0." if result.base.adverse_rate == 1 else "."
    else:
        gap_text = gap_format([group.gap for group in groups if group.gap is not None], say)
        columns["Mean prediction"] = [_cell(estimate, mean_text) for estimate in drawn]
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


def _error_table(groups: list[Group], result: DisparityResult, say: Phrasing) -> Tabular:
    results, errors = say.results, [group.errors for group in groups if group.errors]
    is_score = results.output.kind == "score"
    text = column_format([row.observed.value for row in errors] + [row.predicted for row in errors if not is_score])
    columns = {}
    if any(row.rows != group.rows for group, row in zip(groups, errors, strict=True)):
        columns["Rows with a target"] = [numeric(f"{row.rows:,}") for row in errors]
    columns["Observed"] = [_cell(row.observed, text) for row in errors]
    if not is_score:
        columns["Predicted"] = [numeric(text(row.predicted)) for row in errors]
    target = isolated(results.data.target_label or "")
    if results.output.kind != "value":
        note = f"Observed is the share whose {target} is {isolated(result.output or '')}."
    else:
        note = f"Observed is the mean {target}{' per unit of exposure' if results.data.exposure else ''}."
    if result.sample is None:
        note += " Any rows that the model was trained on make its errors look smaller."

    if not results.data.exposure and errors[0].mean_absolute_error is not None:
        sizes = [row.mean_absolute_error or 0.0 for row in errors]
        columns["Mean size of error"] = [numeric(size) for size in map(column_format(sizes), sizes)]
    elif not results.data.exposure:
        if {row.observed.value for row in errors} in ({0}, {1}):
            note += " These rows hold only one class."
        if results.decision:
            adverse, favourable = say.adverse, say.favourable
            columns[f"Wrongly {adverse}"] = [_cell(row.false_adverse_rate, rate) for row in errors]
            columns[f"Wrongly {favourable}"] = [_cell(row.false_favourable_rate, rate) for row in errors]
            note += f" Wrongly {adverse} counts among the rows whose {target} called for {favourable}, "
            note += f"and Wrongly {favourable} among the others."
            if not all(row.false_adverse_rate and row.false_favourable_rate for row in errors):
                note += " A cell is empty where there are too few such rows."
    return _by_group("Errors by group", groups, columns, note, result)


@presents("drift")
def drift(result: DriftResult, say: Phrasing) -> Iterator[Block]:
    """The shift as a whole, in as much detail as there is to show, and then its segments."""
    results, moved, level = say.results, moved_features(result, say), significance_level(say.results)
    if gaps.is_first_of_its_samples(result, results):
        has_failed = any(check.check == "drift" and check.status != "passed" for check in results.checks)
        if result.contributions and (result.tests.gap_p_value < level or moved_features(result, say, "large")):
            yield _shifts_and_parts(result, moved, say)
        elif moved or result.features or has_failed or gaps.prediction_has_moved(result, level):
            yield _shifts_alone(result, moved, say)
        elif not result.segments:
            yield Paragraph(_calm_sentence(result, say))
    if any(part.prediction_psi for part in result.segments):
        yield _segment_table(result, say)


def _calm_sentence(result: DriftResult, say: Phrasing) -> str:
    text = f"The prediction’s shift score (PSI) is {result.prediction_psi.value:.3f}."
    if largest := max((psi for psi in result.whole_psi if psi.measurable), key=lambda psi: psi.value, default=None):
        text += f" No feature clearly moved by much; {say.feature(largest.feature)} scores most, {largest.value:.3f}."
    if unmeasured := [psi.feature for psi in result.whole_psi if not psi.measurable]:
        text += f" Not judged, since most rows are at rare levels: {say.features(unmeasured)}."
    return text


def _shifts_and_parts(result: DriftResult, moved: list[str], say: Phrasing) -> Block:
    """Each feature's two distributions and its PSI, beside its part of the shift."""
    members = {part.feature: say.results.members(part.feature) for part in result.contributions}
    keep = [player for player, names in members.items() if set(names) & set(moved[:_MOST_MOVED_FEATURES])]
    labels, start = [f"in {isolated(name)}" for name in (result.from_, result.to)], result.earlier.explained_mean or 0.0
    steps, gap = _waterfall(result, result.tests.gap, start, labels, keep + result.features, say)
    rows = [Row(*_distribution(None, result, moved, say), Cell(_outcome_change(result, say), role="remark", span=2))]
    for step in steps:
        group, lead = say.results.groups.get(step.player or "", []), [Cell(step.label, span=3)]
        if step.player is not None and not group:
            lead = _distribution(step.player, result, moved, say)
        rows.append(Row(*lead, step.bar, numeric(step.number, step.interval), role=step.role))
        rows += [Row(*_distribution(name, result, moved, say), Cell(span=2), role="member") for name in group]

    table = _shift_table("The shift and its parts", rows, result, say)
    part = "Factor" if say.in_factors else "Part of the gap"
    table.header[0].cells += [Cell(say.scale_name(result.output), role="steps"), numeric(part)]
    shown = {name for step in steps if step.player for name in members[step.player]}
    caution = "The parts are the model’s arithmetic, with 95% intervals, and say nothing about cause."
    table.notes = [f"{gap} {_drift_note(result, [name for name in moved if name not in shown], say)} {caution}"]
    return Box([table], "whole") if len(steps[1:-1]) <= _MOST_ROWS_KEPT_WHOLE else table


def _shifts_alone(result: DriftResult, moved: list[str], say: Phrasing) -> Block:
    """The features that shifted most, where the mean has no clear gap to split or the model is not explained."""
    ranked = sorted(result.whole_psi, key=lambda psi: (psi.feature not in moved + result.features, -psi.value))
    count = min(max(len({*moved, *result.features}), _LEAST_SHOWN_FEATURES), _MOST_MOVED_FEATURES)
    shown = [psi.feature for psi in ranked[:count]]
    rows = [Row(*_distribution(name, result, moved, say)) for name in (None, *shown)]
    table, unshown = _shift_table("The shift", rows, result, say), [name for name in moved if name not in shown]
    table.notes = [f"{_outcome_change(result, say)} {_drift_note(result, unshown, say)}".strip()]
    return Box([table], "whole")


def _shift_table(title: str, rows: list[Row], result: DriftResult, say: Phrasing) -> Tabular:
    """Its numbers are those of every feature. The feature None is the prediction."""
    scores: dict[str | None, Stability] = {None: result.prediction_psi}
    scores |= {psi.feature: psi for psi in result.whole_psi if psi.measurable}
    numbers = [*_outcome_numbers(result.earlier, result.from_, say), *_outcome_numbers(result.later, result.to, say)]
    numbers += [*_part_numbers(result, "", say), *(_score_number(name, psi) for name, psi in scores.items())]
    for feature, psi in scores.items():
        numbers += _shares(feature, psi.histograms, result, say) if psi.histograms else ()
    heading = Row("Feature", Cell("In both samples", role="overlay"), numeric("Shift score", role="score"))
    return Tabular(title, [heading], rows, "sets shift", numbers=numbers)


def _score_number(feature: str | None, psi: Stability, series: str = "") -> Plotted:
    return Plotted.of("Shift score (PSI)" if feature else "Shift score (PSI) of the prediction", psi, series, feature)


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
    if (change := result.tests.adverse_gap) is None or say.results.decision is None:
        return ""
    points, low, high = (fixed(1, signed=True)(100 * share) for share in (change.value, change.low, change.high))
    return f"The share {say.adverse} changes by {points} percentage points (95% interval {low} to {high})."


def _distribution(feature: str | None, result: DriftResult, moved: list[str], say: Phrasing) -> list[Cell]:
    """The feature None is the prediction."""
    psi: Stability = result.prediction_psi
    label, verdict = "Prediction", "moved" if psi.has_moved(significance_level(say.results)) else ""
    if feature is not None:
        psi = next(each for each in result.whole_psi if each.feature == feature)
        label, verdict = say.feature(feature), "moved" if feature in moved else ""
        if verdict and result.contributions:
            verdict = _VERDICTS[gaps.effect_of_move(result, feature, say)]
    histograms = psi.histograms
    if not psi.measurable or histograms is None:
        return [Cell(label), Cell(note="mostly rare levels", role="overlay"), numeric(role="score")]

    def end_text(value: Value) -> str:
        return number(float(value or 0), 7, trim=True) if feature is None else say.value(feature, value, unit=False)

    def change_text(name: str, before: float, after: float) -> str:
        return f"{isolated(name)} {rate(before)} → {rate(after)}"

    earlier, later = histograms.earlier, histograms.later
    if histograms.levels is None:
        caption, end = end_text(histograms.start), end_text(histograms.end)
    else:
        levels = zip([*histograms.levels, "other levels"], earlier, later, strict=True)
        caption, end = change_text(*max(levels, key=lambda level: round(abs(level[2] - level[1]), 9))), ""
        if not (earlier[-1] or later[-1]) and histograms.levels:
            earlier, later = earlier[:-1], later[:-1]
    apart = "; ".join(
        change_text(name, before, after)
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


def _shares(
    feature: str | None, histograms: records.Histograms, result: DriftResult, say: Phrasing
) -> Iterator[Plotted]:
    quantity = f"Share of {say.weight_name}" + ("" if feature else ", by prediction")
    for place, (sample, shares) in enumerate([(result.from_, histograms.earlier), (result.to, histograms.later)]):
        for ends, share in zip(_bins(histograms), shares, strict=True):
            yield Plotted(quantity, share, sample, feature, *ends)
        for name, at_code in histograms.special.items():
            yield Plotted(quantity, at_code[place], sample, feature, name)
        if any(histograms.missing):
            yield Plotted(quantity, histograms.missing[place], sample, feature)


def _bins(histograms: records.Histograms) -> list[tuple[Value, Value]]:
    if histograms.levels is not None:
        return [(level, None) for level in (*histograms.levels, "other levels")]
    places = np.linspace(position(histograms.start), position(histograms.end), len(histograms.earlier) + 1).tolist()
    edges: list[Value] = [float(f"{place:.12g}") for place in places]
    if isinstance(histograms.start, str):
        edges = [date_at(place).date().isoformat() for place in places]
    # The end bins also hold the rows beyond them, so they are open.
    return list(pairwise([None, *edges[1:-1], None] if len(edges) > 2 else edges))


def _segment_table(result: DriftResult, say: Phrasing) -> Tabular:
    """A line for each segment, and a column for the prediction, for each feature that moved and for the rest."""
    table, moved, decision = result.segment_psi(), moved_segments(result), say.results.decision
    asked = [name for player in result.features for name in say.results.members(player)]
    by_size = sorted(table, key=lambda name: -max(psi.value for psi in table[name].values()))
    ranked = [name for name in dict.fromkeys([None, *asked, *moved, *by_size]) if name in table]
    count = min(max(len({None, *asked, *moved}), 1 + _LEAST_SHOWN_FEATURES), _MOST_SHIFT_COLUMNS)
    count += len(ranked) == count + 1
    columns = [("Prediction" if name is None else say.feature(name), [name]) for name in ranked[:count]]
    if others := ranked[count:]:
        columns.append((f"Largest of {len(others)} others", others))
    mean_text = column_format(part.mean for part in result.segments if part.mean is not None)

    def cell(names: list[str | None], segment: str) -> Cell:
        """The largest score of these features, or the largest that is clear."""
        has_moved, value = max((segment in moved.get(name, ()), table[name][segment].value) for name in names)
        if not has_moved:
            return numeric(f"{value:.2f}", role="calm")
        return Cell(f"{value:.2f}", role="number moved", colour=next(_SHADES[end] for end in _SHADES if value >= end))

    def row(part: records.DriftSegment) -> Row:
        if part.prediction_psi is None:
            too_few = f"Under {LEAST_ROWS} rows" + (f" in {isolated(result.from_)}" if part.rows >= LEAST_ROWS else "")
            why = f"{too_few if part.rows else 'No rows'}, so no figure."
            cells = [Cell(why, span=len(columns) + 1, role="remark")]
        else:
            outcome = mean_text(part.mean or 0.0) if part.adverse_rate is None else rate(part.adverse_rate)
            cells = [numeric(outcome), *(cell(names, part.segment) for _, names in columns)]
        return Row(part.segment, numeric(f"{part.rows:,}"), *cells)

    def shift(part: records.DriftSegment) -> tuple[float, int]:
        clear = (table[name][part.segment].value for name in moved if part.segment in moved[name])
        return max(clear, default=0.0), part.rows

    kept = {part.segment for part in sorted(result.segments, key=shift, reverse=True)[:_MOST_SEGMENTS]}
    rows = [row(part) for part in result.segments if result.is_timeline or part.segment in kept]
    has_rates = result.later.adverse_rate is not None
    outcome = f"Share {say.adverse}" if decision and has_rates else "Mean prediction"
    heading = number_row(result.by_label, "Rows", outcome, *(label for label, _ in columns))
    earlier = f"{'its own rows in' if result.like_for_like else 'all of'} {isolated(result.from_)}"
    note = (
        f"Each line’s shift scores (PSI) are against {earlier}, in the same bins throughout. Shaded scores have moved: "
        f"they are beyond chance, given all in this table, and reach {min(_SHADES)}, or where dark {max(_SHADES)}."
    )
    if len(rows) < len(result.segments):
        note += f" Of {len(result.segments)} segments, those that moved most are shown. All are in results.json."
    numbers = [entry for part in result.segments for entry in _outcome_numbers(part, part.segment, say)]
    numbers += [_score_number(feature, psi, at) for feature, scores in table.items() for at, psi in scores.items()]
    title = f"Shift scores by {result.period if result.is_timeline else result.by_label}"
    return Tabular(title, [heading], rows, "sets periods", [note], numbers=numbers)
