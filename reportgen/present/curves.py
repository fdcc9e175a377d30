"""Figures of curves along one feature: lines for numbers, dots for categories, and the values that unfold below."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb

from reportgen.core.numbers import aligned, counted, magnitude, percent
from reportgen.present import marks, style
from reportgen.present.blocks import Figure, Items, Plotted, Row, Table, legend, numeric
from reportgen.present.canvas import (
    TEXT,
    WIDTHS,
    Canvas,
    FeatureAxis,
    Labels,
    Ticks,
    axis_name,
    draw_lines,
    prediction_name,
    scale_ticks,
    width_of,
)
from reportgen.present.csv import line_numbers
from reportgen.present.style import Point, Span, stretches, unjoined
from reportgen.review.wording import Phrasing
from reportgen.schema.base import Value
from reportgen.schema.effects import AleCurve, Effect
from reportgen.schema.explanations import Curve
from reportgen.schema.records import Feature

_HEIGHTS = {"third": 88.0, "half": 108.0, "wide": 150.0}
_DIRECT_LABEL_ROOM = 110.0
_MOST_MEMBER_COLUMNS = 40  # past this, single rows' marks would bury the means
_DODGE = 0.1  # at a level, the two marks stand side by side
_LOCAL = "Within the data"
_DEPENDENCE = "Mean profile"
_LOCAL_PEN = style.PENS[0]
_DEPENDENCE_PEN = style.PENS[1]
_MOST_STEPS = 12
_DIGITS = 4  # of the distance between the ends
_CURVES_A_TABLE = 3  # which then fits a phone


@dataclass(frozen=True)
class Series:
    label: str
    pen: style.Pen
    curve: Curve
    member_pen: style.Pen


def curve_figure(
    series: Sequence[Series],
    heights: Span,
    size: str,
    output: str | None,
    say: Phrasing,
    *,
    relative_to: float | None = None,
) -> Figure:
    """With `relative_to`, the log of a prediction, the axis is labelled with relativities to that."""
    feature, labels = say.results.feature_named[series[0].curve.feature], Labels()
    curves = [line.curve for line in series]
    widest = max(width_of(line.label) for line in series)
    direct_labels = size == "wide" and feature.ordered and len(series) > 1 and widest <= _DIRECT_LABEL_ROOM
    right = widest + 6 if direct_labels else 0.0
    values = [value for curve in curves for value in curve.grid]
    axis = FeatureAxis(feature, values, WIDTHS[size] - right - 50, say, labels)
    origin = relative_to or 0.0
    span = heights.padded(0.05)
    ticks = scale_ticks(Span(span.low - origin, span.high - origin), 5 if size == "third" else 6, say)
    up = Ticks(span, [place + origin for place in ticks.places], ticks.labels)
    name = prediction_name(say, output, _HEIGHTS[size]) if relative_to is None else ["Relativity (log axis)"]
    canvas = Canvas(size, _HEIGHTS[size], axis.ticks, up, name, right)
    canvas.axes.yaxis.grid(True)
    _shade_implausible(canvas.axes, axis, curves)
    cutoff = say.cutoff_on_scale()
    if cutoff is not None and output == say.results.output.explained:
        canvas.axes.axhline(cutoff, color=style.MUTED, linewidth=0.6, dashes=(4, 4))
    crowded = not axis.ordered and len(axis.ticks.labels) * len(series) > _MOST_MEMBER_COLUMNS
    for place, line in enumerate(series):
        # At a category's level, the series stand side by side.
        dodge = 0.0 if axis.ordered else (place - (len(series) - 1) / 2) * min(0.7 / len(series), 0.16)
        xs = [x + dodge for x in axis.places(line.curve.grid)]
        if not crowded:
            _draw_members(canvas.axes, axis, line, xs)
        _draw_curve(canvas.axes, axis, line, xs)
    if direct_labels:
        _label_ends(canvas.axes, series, up.span, _HEIGHTS[size])
    ranges = "; ".join(_describe_range(line, say) for line in series)
    description = f"{say.scale_name(output)} against {feature.label}: {ranges}."
    quantity = say.scale_name(output) if relative_to is None else "Relativity"
    numbers = [number for line in series for number in line_numbers(line.curve, quantity, line.label, say, origin)]
    own = [curve.grid[curve.own] for curve in curves if curve.own is not None]
    table = values_tables(numbers, feature.name, say, ordered=feature.ordered, own=own)
    title = f"{'Prediction' if relative_to is None else 'Relativity'} by {say.feature(feature.name)}"
    figure = Figure(canvas.source(), size, description, title, key=labels.key, numbers=numbers, values=table)
    return replace(figure, axis=say.with_unit(feature.name))


def _describe_range(series: Series, say: Phrasing) -> str:
    predictions = series.curve.predictions
    return f"{series.label} from {say.level(min(predictions))} to {say.level(max(predictions))}"


def _greyed(colour: str) -> str:
    """Keeps a trace of the hue, so that a curve can still be followed."""
    red, green, blue = (0.2 * own + 0.8 * grey for own, grey in zip(to_rgb(colour), to_rgb("#bcc0c5"), strict=True))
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


def _draw_members(axes: Axes, axis: FeatureAxis, series: Series, xs: list[float]) -> None:
    """The single rows behind a mean: thin lines, and a dash at each point that is not joined up."""
    curve, joined = series.curve, _joined_count(axis, series.curve)
    half_dash = axis.ticks.span.size / 70
    lines: dict[bool, list[list[Point]]] = {False: [], True: []}  # by whether they are plausible
    dashes: dict[bool, list[list[Point]]] = {False: [], True: []}
    for ys, flags in zip(curve.members, curve.members_plausible, strict=True):
        points = list(zip(xs, ys, strict=True))
        for plausible, run in stretches(points[:joined], flags):
            lines[plausible].append(run)
        for (x, y), flag in zip(points[joined:], flags[joined:], strict=True):
            dashes[flag is not False].append([(x - half_dash, y), (x + half_dash, y)])
    for plausible, colour, alpha in ((False, style.IMPLAUSIBLE, 0.35), (True, series.member_pen.colour, 0.45)):
        if lines[plausible]:
            draw_lines(axes, lines[plausible], color=colour, linewidth=0.45, alpha=alpha, zorder=1.5)
        if dashes[plausible]:
            draw_lines(axes, dashes[plausible], color=colour, linewidth=0.6, alpha=alpha, zorder=1.5)


def _draw_curve(axes: Axes, axis: FeatureAxis, series: Series, xs: list[float]) -> None:
    curve, pen = series.curve, series.pen
    points, joined = list(zip(xs, curve.predictions, strict=True)), _joined_count(axis, curve)
    if curve.low and curve.high:
        axes.fill_between(
            xs[:joined], curve.low[:joined], curve.high[:joined], color=pen.colour, alpha=0.15, linewidth=0
        )
        axes.vlines(xs[joined:], curve.low[joined:], curve.high[joined:], color=pen.colour, linewidth=0.8)

    line_style = (0, pen.dashes) if pen.dashes else "-"
    for plausible, run in stretches(points[:joined], curve.plausible, curve.gaps):
        colour, layer = (pen.colour, 3) if plausible else (_greyed(pen.colour), 2)
        axes.plot(*zip(*run, strict=True), color=colour, linewidth=pen.width, linestyle=line_style, zorder=layer)

    dots = [(points[point], curve.plausible[point]) for point in unjoined(len(points), joined, curve.gaps)]
    _draw_dots(axes, [point for point, flag in dots if flag is False], pen, _greyed(pen.colour))
    _draw_dots(axes, [point for point, flag in dots if flag is not False], pen, pen.colour)

    if curve.own is not None:
        axes.plot(
            *points[curve.own],
            pen.marker,
            markersize=6,
            markerfacecolor=pen.colour,
            markeredgecolor=style.INK,
            markeredgewidth=1.1,
            zorder=4,
            clip_on=False,
        )


def _draw_dots(axes: Axes, points: list[Point], pen: style.Pen, colour: str) -> None:
    if not points:
        return
    size, edge = (8, pen.width) if pen.marker == "_" else (3.6, 0.4)
    axes.plot(*zip(*points, strict=True), pen.marker, color=colour, zorder=3, markersize=size, markeredgewidth=edge)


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
        axes.text(
            1.01, min(place, highest_free), line.label, color=line.pen.colour, va="center", transform=axes.transAxes
        )


def effect_figure(curve: AleCurve, size: str, *, heights: Span, output: str | None, say: Phrasing) -> Figure:
    feature, labels = say.results.feature_named[curve.feature], Labels()
    if not curve.ordered:
        feature = feature.revised(kind="categorical")  # codes too stand in the order of their steps
    axis = FeatureAxis(feature, curve.grid, WIDTHS[size] - 50, say, labels)
    name = "Relativity (log axis)" if say.in_factors else f"Effect on the {say.quantity}"
    ticks = scale_ticks(heights, 5 if size == "third" else 6, say)
    canvas = Canvas(size, _HEIGHTS[size], axis.ticks, ticks, axis_name(name, "Effect", _HEIGHTS[size]))
    canvas.axes.yaxis.grid(True)
    places = axis.places(curve.grid)
    if curve.ordered:
        _draw_line(canvas.axes, places, curve, _LOCAL_PEN)
        _draw_line(canvas.axes, places, curve.dependence, _DEPENDENCE_PEN)
    else:
        _draw_marks(canvas.axes, [place - _DODGE for place in places], curve, _LOCAL_PEN)
        _draw_marks(canvas.axes, [place + _DODGE for place in places], curve.dependence, _DEPENDENCE_PEN)
    description = (
        f"The effect of {feature.label} on {say.scale_name(output)}: within the data {_range(curve, say)}; "
        f"in the mean profile {_range(curve.dependence, say)}."
    )
    note = counted(curve.rows, "row")
    if curve.left_out:
        note += f"; {percent(curve.left_out)} of the {say.weight_name} left out"
    numbers = _effect_numbers(curve, "Relativity" if say.in_factors else name, say)
    table = values_tables(numbers, feature.name, say, ordered=curve.ordered)
    title = f"Effect of {say.feature(feature.name)}"
    figure = Figure(canvas.source(), size, description, title, note, labels.key, numbers=numbers, values=table)
    return replace(figure, axis=say.with_unit(feature.name))


def _effect_numbers(curve: AleCurve, quantity: str, say: Phrasing) -> list[Plotted]:
    shown = say.scale.shown
    return [
        Plotted(
            quantity=quantity,
            series=series,
            feature=curve.feature,
            at=at,
            value=shown(value),
            low=shown(low),
            high=shown(high),
        )
        for series, effect in ((_LOCAL, curve), (_DEPENDENCE, curve.dependence))
        for at, value, low, high in zip(curve.grid, effect.predictions, effect.low, effect.high, strict=True)
    ]


def _range(effect: Effect, say: Phrasing) -> str:
    return f"from {say.contribution(min(effect.predictions))} to {say.contribution(max(effect.predictions))}"


def _draw_line(axes: Axes, places: list[float], effect: Effect, pen: style.Pen) -> None:
    axes.fill_between(places, effect.low, effect.high, color=pen.colour, alpha=0.15, linewidth=0)
    line_style = (0, pen.dashes) if pen.dashes else "-"
    axes.plot(places, effect.predictions, color=pen.colour, linewidth=pen.width, linestyle=line_style, zorder=3)


def _draw_marks(axes: Axes, places: list[float], effect: Effect, pen: style.Pen) -> None:
    axes.vlines(places, effect.low, effect.high, color=pen.colour, linewidth=0.8)
    axes.plot(places, effect.predictions, pen.marker, color=pen.colour, markersize=3.6, zorder=3)


def effect_legend() -> Items:
    return legend([(marks.swatch(_LOCAL_PEN), _LOCAL), (marks.swatch(_DEPENDENCE_PEN), _DEPENDENCE)])


def values_tables(
    numbers: Sequence[Plotted], feature: str, say: Phrasing, *, ordered: bool, own: Sequence[Value] = ()
) -> list[Table]:
    """A column for each series, and a row for every level, or for a number's even steps and the instances' `own`."""
    texts = aligned([number.value for number in numbers])
    columns: dict[str, dict[Value, str]] = {}
    for number, text in zip(numbers, texts, strict=True):
        columns.setdefault(number.series, {})[number.at] = f"†\u00a0{text}" if number.plausible is False else text
    points = list(dict.fromkeys(number.at for number in numbers))
    if ordered:
        # Each instance's curve also passes through its own value, which the others lack.
        shared = [point for point in points if all(point in column for column in columns.values())]
        points = _at_even_steps(shared if len(shared) > 1 else points, own, say.results.feature_named[feature])
    digits = _digits(points)

    def name(point: Value) -> str:
        if point in own:
            return f"{say.value(feature, point, unit=False)} (own value)"
        return say.value(feature, point, unit=False, digits=digits)

    title, tables = say.with_unit(feature), []
    for start in range(0, len(columns), _CURVES_A_TABLE):
        shown = list(columns)[start : start + _CURVES_A_TABLE]
        cells = {point: [columns[series].get(point, "") for series in shown] for point in points}
        rows = [Row(name(point), *map(numeric, cells[point])) for point in points]
        header = Row(title, *(numeric(series or "Value") for series in shown))
        has_dagger = any("†" in text for texts in cells.values() for text in texts)
        tables.append(Table(title, [header], rows, "", ["† marks what is implausible."] if has_dagger else []))
    return tables


def _digits(points: list[Value]) -> int:
    """More where the points lie close together for their size, as latitudes do."""
    amounts = [point for point in points if isinstance(point, int | float)]
    if len(amounts) < 2:
        return _DIGITS
    shared_digits = magnitude(max(map(abs, amounts))) - magnitude(max(amounts) - min(amounts))
    return _DIGITS + max(shared_digits, 0)


def _at_even_steps(points: list[Value], own: Sequence[Value], feature: Feature) -> list[Value]:
    """Ascending, with both ends and all of `own`, and then those that stand apart."""
    apart = dict.fromkeys(filter(feature.stands_apart, [*points, *own]))
    known = sorted(point for point in points if point is not None and point not in apart)
    kept = known[:-1][:: max(math.ceil(len(known) / _MOST_STEPS), 1)] + known[-1:]
    return [*sorted({*kept, *(point for point in own if point is not None and point not in apart)}), *apart]
