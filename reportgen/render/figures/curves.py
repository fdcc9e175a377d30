"""Several curves along one feature: lines for numbers, dots for categories."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb

from reportgen.render import style
from reportgen.render.figures.axes import FeatureAxis, prediction_name
from reportgen.render.figures.canvas import (
    TEXT,
    WIDTHS,
    Canvas,
    Figure,
    Labels,
    Ticks,
    draw_lines,
    width_of,
)
from reportgen.render.figures.log_axis import scale_ticks
from reportgen.render.geometry import Span, stretches
from reportgen.results.phrasing import Phrasing
from reportgen.results.profiles import Curve

_HEIGHTS = {"third": 88.0, "half": 108.0, "wide": 150.0}
_DIRECT_LABEL_ROOM = 110.0
_MOST_MEMBER_COLUMNS = 40  # past this, single rows' marks would bury the means


@dataclass(frozen=True)
class Series:
    label: str
    pen: style.Pen
    curve: Curve
    member_pen: style.Pen


def draw(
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
    widest = max(width_of(one.label) for one in series)
    direct = size == "wide" and feature.ordered and len(series) > 1 and widest <= _DIRECT_LABEL_ROOM
    right = widest + 6 if direct else 0.0
    values = (value for one in series for value in one.curve.grid)
    axis = FeatureAxis(feature, values, WIDTHS[size] - right - 50, say, labels)
    origin = relative_to or 0.0
    span = heights.padded(0.05)
    ticks = scale_ticks(Span(span.low - origin, span.high - origin), 5 if size == "third" else 6, say)
    up = Ticks(span, [place + origin for place in ticks.places], ticks.labels)
    name = prediction_name(say, output, _HEIGHTS[size]) if relative_to is None else ["Relativity (log axis)"]
    canvas = Canvas(size, _HEIGHTS[size], axis.ticks, up, name, right)
    canvas.axes.yaxis.grid(True)
    _shade(canvas.axes, axis, [one.curve for one in series])
    cutoff = say.cutoff_on_scale()
    if cutoff is not None and output == say.results.output.explained:
        canvas.axes.axhline(cutoff, color=style.MUTED, linewidth=0.6, dashes=(4, 4))
    crowded = not axis.ordered and len(axis.ticks.labels) * len(series) > _MOST_MEMBER_COLUMNS
    for place, one in enumerate(series):
        dodge = 0.0 if axis.ordered else (place - (len(series) - 1) / 2) * min(0.7 / len(series), 0.16)
        if not crowded:
            _members(canvas.axes, axis, one, dodge)
        _curve(canvas.axes, axis, one, dodge)
    if direct:
        _label_ends(canvas.axes, series, up.span, _HEIGHTS[size])
    ranges = "; ".join(
        f"{one.label} from {say.level(min(one.curve.predictions))} to {say.level(max(one.curve.predictions))}"
        for one in series
    )
    description = f"{say.scale_name(output)} against {feature.label}: {ranges}."
    return Figure(canvas.source(), size, description, say.with_unit(feature.name), key=labels.key)


def _greyed(colour: str) -> str:
    """Keeps a trace of the hue, so that a curve can still be followed."""
    red, green, blue = (0.2 * own + 0.8 * grey for own, grey in zip(to_rgb(colour), to_rgb("#bcc0c5"), strict=True))
    return to_hex((red, green, blue))


def _on_line(axis: FeatureAxis, curve: Curve) -> int:
    """How many of the curve's points are joined up; the rest are dots."""
    return sum(value is not None for value in curve.grid) if axis.ordered else 0


def _shade(axes: Axes, axis: FeatureAxis, curves: list[Curve]) -> None:
    """Behind the values that are implausible for every curve."""
    first = curves[0]
    if any(curve.grid != first.grid for curve in curves):
        return
    flags = [any(curve.plausible[point] is not False for curve in curves) for point in range(len(first.grid))]
    xs = axis.places(first.grid)
    runs = [
        (run[0][0], run[-1][0]) for ok, run in stretches([(x, 0) for x in xs[: _on_line(axis, first)]], flags) if not ok
    ]
    runs += [(x - 0.5, x + 0.5) for x, believed in zip(xs, flags, strict=True) if not (believed or axis.ordered)]
    for start, end in runs:
        axes.axvspan(start, end, color=style.SHADE, linewidth=0, zorder=0)


def _members(axes: Axes, axis: FeatureAxis, series: Series, dodge: float) -> None:
    curve, colour = series.curve, series.member_pen.colour
    xs, joined = [x + dodge for x in axis.places(curve.grid)], _on_line(axis, curve)
    rows = list(zip(curve.members, curve.members_plausible, strict=True))
    runs = [run for ys, flags in rows for run in stretches(list(zip(xs[:joined], ys, strict=False)), flags)]
    dots = [
        (flags[point] is not False, (xs[point], ys[point])) for ys, flags in rows for point in range(joined, len(xs))
    ]
    half = axis.ticks.span.size / 70
    for believed, shade, alpha in ((False, style.IMPLAUSIBLE, 0.35), (True, colour, 0.45)):
        if lines := [line for ok, line in runs if ok == believed]:
            draw_lines(axes, lines, color=shade, linewidth=0.45, alpha=alpha, zorder=1.5)
        if dashes := [[(x - half, y), (x + half, y)] for ok, (x, y) in dots if ok == believed]:
            draw_lines(axes, dashes, color=shade, linewidth=0.6, alpha=alpha, zorder=1.5)


def _curve(axes: Axes, axis: FeatureAxis, series: Series, dodge: float) -> None:
    curve, pen = series.curve, series.pen
    xs, ys, joined = [x + dodge for x in axis.places(curve.grid)], curve.predictions, _on_line(axis, curve)
    if curve.low and curve.high:
        axes.fill_between(
            xs[:joined], curve.low[:joined], curve.high[:joined], color=pen.colour, alpha=0.15, linewidth=0
        )
        axes.vlines(xs[joined:], curve.low[joined:], curve.high[joined:], color=pen.colour, linewidth=0.8)
    for believed, run in stretches(list(zip(xs[:joined], ys, strict=False)), curve.plausible):
        colour = pen.colour if believed else _greyed(pen.colour)
        line_style = (0, pen.dashes) if pen.dashes else "-"
        axes.plot(*zip(*run, strict=True), color=colour, linewidth=pen.width, linestyle=line_style, zorder=2 + believed)
    loose = range(joined if joined > 1 else 0, len(xs))
    for believed in (False, True):
        if points := [(xs[point], ys[point]) for point in loose if (curve.plausible[point] is not False) == believed]:
            colour, bar = pen.colour if believed else _greyed(pen.colour), pen.marker == "_"
            marks = {"markersize": 8 if bar else 3.6, "markeredgewidth": pen.width if bar else 0.4}
            axes.plot(*zip(*points, strict=True), pen.marker, color=colour, zorder=3, **marks)  # type: ignore[arg-type]
    if curve.own is not None:
        axes.plot(
            xs[curve.own], ys[curve.own], pen.marker, markersize=6, markerfacecolor=pen.colour,
            markeredgecolor=style.INK, markeredgewidth=1.1, zorder=4, clip_on=False,
        )  # fmt: skip


def _label_ends(axes: Axes, series: Sequence[Series], span: Span, height: float) -> None:
    """Names each curve at its right end, moved apart where they would collide."""
    line = (TEXT + 1) / height
    ordered = sorted(series, key=lambda one: one.curve.predictions[-1])
    places: list[float] = []
    for one in ordered:
        places.append(max(span.place(one.curve.predictions[-1], 0, 1), places[-1] + line if places else 0))
    for count, (one, place) in enumerate(zip(reversed(ordered), reversed(places), strict=True)):
        top = 1 - line * (count + 0.3)
        axes.text(1.01, min(place, top), one.label, color=one.pen.colour, va="center", transform=axes.transAxes)
