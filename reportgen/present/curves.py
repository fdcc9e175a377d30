"""Figures of curves along one feature: lines for numbers, dots for categories, and the values that unfold below."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb

from reportgen.core.numbers import aligned, counted, magnitude, percent
from reportgen.present import style
from reportgen.present.blocks import Figure, Plotted, Tabular, number_row
from reportgen.present.canvas import (
    TEXT,
    WIDTHS,
    Canvas,
    FeatureAxis,
    Labels,
    Ticks,
    axis_name,
    draw_lines,
    number_ticks,
    prediction_name,
    scale_ticks,
    width_of,
)
from reportgen.present.csv import line_numbers
from reportgen.present.style import Point, Span, stretches, unjoined
from reportgen.review.wording import Phrasing
from reportgen.schema.base import Estimate, Value
from reportgen.schema.effects import AleCurve
from reportgen.schema.explanations import Curve
from reportgen.schema.records import Feature, Proof

_HEIGHTS = {"third": 88.0, "half": 108.0, "wide": 150.0}
_DIRECT_LABEL_ROOM = 110.0
_MOST_MEMBER_COLUMNS = 40  # past this, single rows' marks would bury the means
_DODGE = 0.1  # at a level, the two marks stand side by side
EFFECT_PENS = {"Within the data": style.PENS[0], "Mean profile": style.PENS[1]}
_MOST_STEPS = 12
_DIGITS = 4  # of the distance between the ends
_CURVES_A_TABLE = 3  # which then fits a phone


class Series(NamedTuple):
    label: str
    pen: style.Pen
    curve: Curve
    member_pen: style.Pen


def curve_figure(
    series: list[Series], heights: Span, output: str | None, relative_to: float | None, say: Phrasing, size: str
) -> Figure:
    """With `relative_to`, the log of a prediction, the axis is labelled with relativities to that."""
    feature, labels = say.results.feature_named[series[0].curve.feature], Labels()
    curves, widest = [line.curve for line in series], max(width_of(line.label) for line in series)
    direct_labels = size == "wide" and feature.ordered and len(series) > 1 and widest <= _DIRECT_LABEL_ROOM
    right = widest + 6 if direct_labels else 0.0
    axis = FeatureAxis(feature, [at for curve in curves for at in curve.grid], WIDTHS[size] - right - 50, say, labels)
    origin, span = relative_to or 0.0, heights.padded(0.05)
    ticks = scale_ticks(Span(span.low - origin, span.high - origin), 5 if size == "third" else 6, say)
    up = Ticks(span, [place + origin for place in ticks.places], ticks.labels)
    name = prediction_name(say, output, _HEIGHTS[size]) if relative_to is None else ["Relativity (log axis)"]
    canvas = Canvas(size, _HEIGHTS[size], axis.ticks, up, name, right)
    canvas.axes.yaxis.grid(True)
    _shade_implausible(canvas.axes, axis, curves)
    if (cutoff := say.cutoff_on_scale()) is not None and output == say.results.output.explained:
        canvas.axes.axhline(cutoff, color=style.MUTED, linewidth=0.6, dashes=(4, 4))
    quantity, ranges = say.scale_name(output) if relative_to is None else "Relativity", []
    numbers: list[Plotted] = []
    for place, (label, pen, curve, member_pen) in enumerate(series):
        # At a category's level, the series stand side by side.
        dodge = 0.0 if axis.ordered else (place - (len(series) - 1) / 2) * min(0.7 / len(series), 0.16)
        xs = [x + dodge for x in axis.places(curve.grid)]
        if axis.ordered or len(axis.ticks.labels) * len(series) <= _MOST_MEMBER_COLUMNS:
            _draw_members(canvas.axes, axis, curve, member_pen, xs)
        _draw_curve(canvas.axes, axis, curve, pen, xs)
        numbers += line_numbers(curve, quantity, label, say, origin)
        ranges.append(f"{label} from {say.level(min(curve.predictions))} to {say.level(max(curve.predictions))}")
    if direct_labels:
        _label_ends(canvas.axes, series, span, _HEIGHTS[size])
    description = f"{say.scale_name(output)} against {feature.label}: {'; '.join(ranges)}."
    title = f"{'Prediction' if relative_to is None else 'Relativity'} by {say.feature(feature.name)}"
    values = _values_tables(numbers, feature, say, [curve.grid[curve.own] for curve in curves if curve.own is not None])
    figure = Figure(canvas.source(), size, description, title, say.with_unit(feature.name), key=labels.key)
    return replace(figure, numbers=numbers, values=values)


def mixed(colour: str, ground: str, share: float) -> str:
    """`share` of the colour, and the rest of the ground."""
    red, green, blue = share * np.array(to_rgb(colour)) + (1 - share) * np.array(to_rgb(ground))
    return to_hex((red, green, blue))


def _joined_count(axis: FeatureAxis, curve: Curve) -> int:
    """How many of the curve's first points are joined up; the rest are dots."""
    return sum(not axis.stands_apart(value) for value in curve.grid) if axis.ordered else 0


def _shade_implausible(axes: Axes, axis: FeatureAxis, curves: list[Curve]) -> None:
    """Behind the values that are implausible for every curve."""
    first = curves[0]
    if any(curve.grid != first.grid for curve in curves):
        return
    flags = [any(curve.plausible[point] is not False for curve in curves) for point in range(len(first.grid))]
    xs = axis.places(first.grid)
    if axis.ordered:
        line = [(x, 0.0) for x in xs[: _joined_count(axis, first)]]
        extents = [(run[0][0], run[-1][0]) for plausible, run in stretches(line, flags, first.gaps) if not plausible]
    else:
        extents = [(x - 0.5, x + 0.5) for x, plausible in zip(xs, flags, strict=True) if not plausible]
    for start, end in extents:
        axes.axvspan(start, end, color=style.SHADE, linewidth=0, zorder=0)


def _draw_members(axes: Axes, axis: FeatureAxis, curve: Curve, pen: style.Pen, xs: list[float]) -> None:
    """The single rows behind a mean: thin lines, and a dash at each point that is not joined up."""
    joined, half_dash = _joined_count(axis, curve), axis.ticks.span.size / 70
    lines: dict[tuple[bool, float], list[list[Point]]] = defaultdict(list)  # by whether they are plausible, and width
    for ys, flags in zip(curve.members, curve.members_plausible, strict=True):
        points = list(zip(xs, ys, strict=True))
        for plausible, run in stretches(points[:joined], flags):
            lines[plausible, 0.45].append(run)
        for (x, y), flag in zip(points[joined:], flags[joined:], strict=True):
            lines[flag is not False, 0.6].append([(x - half_dash, y), (x + half_dash, y)])
    for plausible, width in sorted(lines):
        colour, alpha = (pen.colour, 0.45) if plausible else (style.IMPLAUSIBLE, 0.35)
        draw_lines(axes, lines[plausible, width], color=colour, linewidth=width, alpha=alpha, zorder=1.5)


def _draw_curve(axes: Axes, axis: FeatureAxis, curve: Curve, pen: style.Pen, xs: list[float]) -> None:
    points, joined = list(zip(xs, curve.predictions, strict=True)), _joined_count(axis, curve)
    if (low := curve.low) and (high := curve.high):
        axes.fill_between(xs[:joined], low[:joined], high[:joined], color=pen.colour, alpha=0.15, linewidth=0)
        axes.vlines(xs[joined:], low[joined:], high[joined:], color=pen.colour, linewidth=0.8)

    # What is implausible keeps a trace of the hue, so that a curve can still be followed.
    colours = {False: mixed(pen.colour, "#bcc0c5", 0.2), True: pen.colour}
    for plausible, run in stretches(points[:joined], curve.plausible, curve.gaps):
        colour, layer = colours[plausible], 3 if plausible else 2
        axes.plot(*zip(*run, strict=True), color=colour, linewidth=pen.width, dashes=pen.dashes, zorder=layer)

    size, edge = (8, pen.width) if pen.marker == "_" else (3.6, 0.4)
    apart = unjoined(len(points), joined, curve.gaps)
    for plausible, colour in colours.items():
        if dots := [points[point] for point in apart if (curve.plausible[point] is not False) == plausible]:
            axes.plot(*zip(*dots, strict=True), pen.marker, color=colour, zorder=3, markersize=size, mew=edge)
    if curve.own is not None:
        outlined: dict[str, Any] = {"markerfacecolor": pen.colour, "markeredgecolor": style.INK, "markeredgewidth": 1.1}
        axes.plot(*points[curve.own], pen.marker, markersize=6, zorder=4, clip_on=False, **outlined)


def _label_ends(axes: Axes, series: Sequence[Series], span: Span, height: float) -> None:
    """Names each curve at its right end, moved apart where they would collide. Heights are shares of the axis."""
    text_height = (TEXT + 1) / height
    ascending = sorted(series, key=lambda line: line.curve.predictions[-1])
    places: list[float] = []
    for line in ascending:
        lowest_free = places[-1] + text_height if places else 0
        places.append(max(span.place(line.curve.predictions[-1], 0, 1), lowest_free))
    for labels_above, (line, place) in enumerate(zip(reversed(ascending), reversed(places), strict=True)):
        highest_free = 1 - text_height * (labels_above + 0.3)
        place = min(place, highest_free)
        axes.text(1.01, place, line.label, color=line.pen.colour, va="center", transform=axes.transAxes)


def effect_figure(curve: AleCurve, heights: Span, output: str | None, say: Phrasing, size: str) -> Figure:
    feature, labels = say.results.feature_named[curve.feature], Labels()
    if not curve.ordered:
        feature = feature.revised(kind="categorical")  # codes too stand in the order of their steps
    axis = FeatureAxis(feature, curve.grid, WIDTHS[size] - 50, say, labels)
    name = "Relativity (log axis)" if say.in_factors else f"Effect on the {say.quantity}"
    ticks = scale_ticks(heights, 5 if size == "third" else 6, say)
    canvas = Canvas(size, _HEIGHTS[size], axis.ticks, ticks, axis_name(name, "Effect", _HEIGHTS[size]))
    axes, places = canvas.axes, axis.places(curve.grid)
    axes.yaxis.grid(True)
    quantity, numbers, ranges = "Relativity" if say.in_factors else name, [], []
    for (series, pen), effect, side in zip(EFFECT_PENS.items(), (curve, curve.dependence), (-1, 1), strict=True):
        if curve.ordered:
            axes.fill_between(places, effect.low, effect.high, color=pen.colour, alpha=0.15, linewidth=0)
            axes.plot(places, effect.predictions, color=pen.colour, linewidth=pen.width, dashes=pen.dashes, zorder=3)
        else:
            xs = [place + side * _DODGE for place in places]
            axes.vlines(xs, effect.low, effect.high, color=pen.colour, linewidth=0.8)
            axes.plot(xs, effect.predictions, pen.marker, color=pen.colour, markersize=3.6, zorder=3)
        for at, *ends in zip(curve.grid, effect.predictions, effect.low, effect.high, strict=True):
            numbers.append(Plotted.of(quantity, Estimate.of(ends), series, curve.feature, at, shown=say.scale.shown))
        ranges.append(" to ".join(say.contribution(end(effect.predictions)) for end in (min, max)))
    subject = f"The effect of {feature.label} on {say.scale_name(output)}"
    description = f"{subject}: within the data from {ranges[0]}; in the mean profile from {ranges[1]}."
    title, note = f"Effect of {say.feature(feature.name)}", counted(curve.rows, "row")
    if curve.left_out:
        note += f"; {percent(curve.left_out)} of the {say.weight_name} left out"
    figure = Figure(canvas.source(), size, description, title, say.with_unit(feature.name), note, labels.key)
    return replace(figure, numbers=numbers, values=_values_tables(numbers, feature, say))


def proof_figure(proof: Proof, feature: Feature, say: Phrasing) -> Figure:
    labels, height = Labels(), 90.0
    axis = FeatureAxis(feature, proof.at, WIDTHS["half"] - 50, say, labels)
    span = Span.of(value for values in proof.series.values() for value in values).padded(0.08)
    name = axis_name(proof.value_label[0].upper() + proof.value_label[1:], "", height)
    canvas = Canvas("half", height, axis.ticks, number_ticks(span, 5), name)
    canvas.axes.yaxis.grid(True)
    places, joined = axis.places(proof.at), sum(at is not None for at in proof.at)
    for values, pen in zip(proof.series.values(), style.PENS, strict=False):
        canvas.axes.plot(places[:joined], values[:joined], color=pen.colour, linewidth=1.2, dashes=pen.dashes or (1, 0))
        canvas.axes.plot(places, values, pen.marker, color=pen.colour, markersize=2.8)
    ranges = "; ".join(f"{key} from {' to '.join(aligned([min(row), max(row)]))}" for key, row in proof.series.items())
    description = f"{proof.title}: {ranges}."
    return Figure(canvas.source(), "half", description, proof.title, say.with_unit(feature.name), key=labels.key)


def _values_tables(numbers: list[Plotted], feature: Feature, say: Phrasing, own: Sequence[Value] = ()) -> list[Tabular]:
    """A column for each series, and a row for every level, or for a number's even steps and the instances' `own`."""
    columns: dict[str, dict[Value, str]] = {}
    for number, text in zip(numbers, aligned([number.value for number in numbers]), strict=True):
        columns.setdefault(number.series, {})[number.at] = f"†\u00a0{text}" if number.plausible is False else text
    points = list(dict.fromkeys(number.at for number in numbers))
    if feature.ordered:
        # Each instance's curve also passes through its own value, which the others lack.
        shared = [point for point in points if all(point in column for column in columns.values())]
        points = _at_even_steps(shared if len(shared) > 1 else points, own, feature)
    # Points that lie close together for their size, as latitudes do, need more digits.
    digits, amounts = _DIGITS, [point for point in points if isinstance(point, int | float)]
    if len(amounts) > 1:
        digits += max(magnitude(max(map(abs, amounts))) - magnitude(max(amounts) - min(amounts)), 0)
    names = {point: say.value(feature.name, point, unit=False, digits=digits) for point in points}
    names |= {point: f"{say.value(feature.name, point, unit=False)} (own value)" for point in points if point in own}

    title, tables = say.with_unit(feature.name), []
    for start in range(0, len(columns), _CURVES_A_TABLE):
        shown = list(columns)[start : start + _CURVES_A_TABLE]
        cells = {point: [columns[series].get(point, "") for series in shown] for point in points}
        rows = [number_row(names[point], *texts) for point, texts in cells.items()]
        heading = number_row(title, *(series or "Value" for series in shown))
        has_dagger = any("†" in text for texts in cells.values() for text in texts)
        tables.append(Tabular(title, [heading], rows, "", ["† marks what is implausible."] if has_dagger else []))
    return tables


def _at_even_steps(points: list[Value], own: Sequence[Value], feature: Feature) -> list[Value]:
    """Ascending, with both ends and all of `own`, and then those that stand apart."""
    apart = dict.fromkeys(filter(feature.stands_apart, [*points, *own]))
    known = sorted(point for point in points if point is not None and point not in apart)
    kept = known[:-1][:: max(math.ceil(len(known) / _MOST_STEPS), 1)] + known[-1:]
    return [*sorted({*kept, *(point for point in own if point is not None and point not in apart)}), *apart]
