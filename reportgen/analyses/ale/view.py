"""A figure for each feature: its accumulated local effects over its partial dependence, all on one vertical axis."""

from functools import partial

from matplotlib.axes import Axes

from reportgen.analyses.ale.analysis import AleResult
from reportgen.analyses.ale.records import AleCurve, Effect
from reportgen.render import style
from reportgen.render.bands import Band, responsive
from reportgen.render.figures.axes import FeatureAxis
from reportgen.render.figures.canvas import WIDTHS, Canvas, Figure, Labels, axis_name
from reportgen.render.figures.log_axis import scale_ticks
from reportgen.render.geometry import Span
from reportgen.render.sparklines import swatch
from reportgen.render.values_table import values_table
from reportgen.results.numbers import counted, percent
from reportgen.results.phrasing import Phrasing
from reportgen.results.plotted import Plotted

_HEIGHTS = {"third": 88.0, "half": 108.0, "wide": 150.0}
_MANY_LEVELS = 12
_DODGE = 0.1  # at a level, the two marks stand side by side
_LOCAL = "Within the data"
_DEPENDENCE = "Mean profile"
_LOCAL_PEN = style.PENS[0]
_DEPENDENCE_PEN = style.PENS[1]


def ale_bands(result: AleResult, say: Phrasing) -> list[Band]:
    if not result.curves:
        return []
    effects = [effect for curve in result.curves for effect in (curve, curve.dependence)]
    rounding = result.rounding(say)
    # A curve of rounding errors must not fill the axis.
    ends = [value for effect in effects for value in (*effect.low, *effect.high) if abs(value) > rounding]
    draw = partial(_figure, heights=Span.of([0.0, *ends]).padded(0.05), output=result.output, say=say)

    small = [curve for curve in result.curves if curve.ordered or len(curve.grid) <= _MANY_LEVELS]
    if len(small) == 1:
        small = []  # a lone small figure would leave half a row empty
    size, across = ("half", 2) if len(small) in (2, 4) else ("third", 3)
    figures = [draw(curve, size) for curve in small]
    rows = [figures[start : start + 2 * across] for start in range(0, len(figures), 2 * across)]
    rows += [[responsive(partial(draw, curve))] for curve in result.curves if curve not in small]
    legend = [(swatch(_LOCAL_PEN), _LOCAL), (swatch(_DEPENDENCE_PEN), _DEPENDENCE)]
    bands = [Band(row, legend) for row in rows]
    bands[-1].footnote = _how_to_read(result, say)
    return bands


def _figure(curve: AleCurve, size: str, *, heights: Span, output: str | None, say: Phrasing) -> Figure:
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
    numbers = _numbers(curve, "Relativity" if say.in_factors else name, say)
    table = values_table(numbers, feature.name, say, ordered=curve.ordered)
    caption = say.with_unit(feature.name)
    return Figure(canvas.source(), size, description, caption, note, labels.key, numbers=numbers, values=table)


def _numbers(curve: AleCurve, quantity: str, say: Phrasing) -> list[Plotted]:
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


def _how_to_read(result: AleResult, say: Phrasing) -> str:
    remarks = [
        f"Scale: {say.scale_name(result.output)}, relative to each curve’s mean.",
        "The effect within the data adds up small steps, each taken only by the rows that lie there (accumulated local "
        "effects). The mean profile moves rows to every value, however unrealistic (partial dependence).",
        "Bands, bars and ranges in brackets are 95% intervals.",
    ]
    if say.results.data.weight:
        remarks.append(f"Means are weighted by {say.weighting}.")
    if not all(curve.ordered for curve in result.curves):
        remarks.append("Levels with similar rows stand together, and only the steps between neighbours mean anything.")
    if any(curve.left_out for curve in result.curves):
        remarks.append("Rows are left out for a missing number, a rare level or a value beyond the curve’s ends.")
    return " ".join(remarks)
