"""Contributions side by side, and the importance of features over many rows."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from reportgen.render import style
from reportgen.render.figures.canvas import Canvas, Figure, Labels, draw_lines, width_of
from reportgen.render.figures.log_axis import scale_ticks
from reportgen.render.geometry import Span, span_without_extremes
from reportgen.render.plotted import contribution_numbers
from reportgen.results.charts import LabelledAttribution, Swarm
from reportgen.results.explanations import Contribution
from reportgen.results.numbers import number
from reportgen.results.phrasing import Phrasing
from reportgen.results.plotted import Plotted

_ROW = 15.0
_RANK_SHADES = 8
_LOW_TO_HIGH = LinearSegmentedColormap.from_list("rank", [style.LOWERS, "#9a93a0", "#f0a040"])


def _canvas(names: Sequence[str], span: Span, row: float, labels: Labels, say: Phrasing, right: float = 0.0) -> Canvas:
    canvas = Canvas("half", row * len(names), scale_ticks(span, 4, say), labels.down(names), right=right)
    canvas.axes.spines["left"].set_visible(False)
    canvas.axes.tick_params(axis="y", length=0, labelcolor=style.INK)
    canvas.axes.axvline(0, color=style.MUTED, linewidth=0.6)
    return canvas


def side_by_side(
    columns: Sequence[tuple[LabelledAttribution, style.Pen]], players: list[str], span: Span, say: Phrasing
) -> Figure:
    """A row for each player, and in it a mark with its interval for each column."""
    labels = Labels()
    row_height = max(_ROW, 4.6 * len(columns) + 3)
    canvas = _canvas([say.feature(name) for name in players], span.padded(0.05), row_height, labels, say)
    for row in range(0, len(players), 2):
        canvas.axes.axhspan(row - 0.5, row + 0.5, color="#f6f7f8", linewidth=0, zorder=0)
    for place, (column, pen) in enumerate(columns):
        parts = [part for part in column.contributions if part.feature in players]
        offset = (place - (len(columns) - 1) / 2) * min(0.8 / len(columns), 0.3)
        rows = [players.index(part.feature) + offset for part in parts]
        values = [part.value for part in parts]
        lows, highs = [part.low for part in parts], [part.high for part in parts]
        canvas.axes.hlines(rows, 0, values, color=pen.colour, linewidth=0.8)
        canvas.axes.hlines(rows, lows, highs, color=pen.colour, linewidth=3.4, alpha=0.35)
        canvas.axes.plot(values, rows, pen.marker, color=pen.colour, markersize=3.8, markeredgewidth=0.4)
    description = f"The contributions of {say.features(players)}, as in the table beside this figure."
    return Figure(canvas.source(), "half", description, key=labels.key)


def importance(parts: Sequence[Contribution], say: Phrasing) -> Figure:
    labels, texts = Labels(), [say.scale.short_size(part.value) for part in parts]
    span = Span(0, max(part.high for part in parts) or 1)
    canvas = _canvas(
        [say.feature(part.feature) for part in parts], span, _ROW, labels, say, max(map(width_of, texts)) + 3
    )
    rows = range(len(parts))
    canvas.axes.barh(rows, [part.value for part in parts], 0.62, color=style.DATA)
    canvas.axes.hlines(
        rows, [max(part.low, 0) for part in parts], [part.high for part in parts], color=style.INK, linewidth=0.8
    )
    for row, (part, text) in enumerate(zip(parts, texts, strict=True)):
        canvas.axes.text(part.high + span.size * 0.02, row, text, va="center")
    listed = "; ".join(f"{say.feature(part.feature)} {text}" for part, text in zip(parts, texts, strict=True))
    numbers = list(contribution_numbers(parts, "Mean absolute contribution", "", say))
    return Figure(canvas.source(), "half", f"Mean absolute contributions: {listed}.", key=labels.key, numbers=numbers)


def beeswarm(swarms: Sequence[Swarm], say: Phrasing) -> Figure:
    labels = Labels()
    span = span_without_extremes((swarm.contributions for swarm in swarms), [0]).padded(0.04)
    canvas = _canvas([say.feature(swarm.feature) for swarm in swarms], span, _ROW, labels, say)
    by_shade: dict[int | None, list[tuple[float, float]]] = {}
    beyond = []
    for row, swarm in enumerate(swarms):
        offsets = _stacking_offsets(swarm.contributions, span)
        for value, rank, offset in zip(swarm.contributions, swarm.ranks, offsets, strict=True):
            shade = None if rank is None else round(rank * _RANK_SHADES)
            if span.holds(value):
                by_shade.setdefault(shade, []).append((value, row + offset))
            else:
                beyond.append(value)
                end, arrow = (span.high, ">") if value > span.high else (span.low, "<")
                canvas.axes.plot(end, row, arrow, color=style.INK, markersize=3.5, clip_on=False)
    for shade, points in by_shade.items():
        colour = style.IMPLAUSIBLE if shade is None else _LOW_TO_HIGH(shade / _RANK_SHADES)
        # A dot is a very short line with round ends, so that all of one shade make a single path.
        dots = ([(x, y - 0.005), (x, y + 0.005)] for x, y in points)
        draw_lines(canvas.axes, dots, color=colour, linewidth=2.1, solid_capstyle="round", snap=False)
    extents = "; ".join(
        f"{say.feature(swarm.feature)} from {number(say.scale.shown(min(swarm.contributions)))} to "
        f"{number(say.scale.shown(max(swarm.contributions)))}"
        for swarm in swarms
    )
    numbers = [
        Plotted(quantity=say.scale.contribution_name, feature=swarm.feature, value=say.scale.shown(value))
        for swarm in swarms
        for value in swarm.contributions
    ]
    description = f"Contributions across the sampled rows: {extents}."
    note = "blue: low values; orange: high; grey: no order"
    if beyond:
        note += f"; arrows: beyond the axis, as far as {say.contribution(max(beyond, key=abs))}"
    return Figure(canvas.source(), "half", description, note=note, key=labels.key, numbers=numbers)


def _stacking_offsets(ascending: list[float], span: Span) -> list[float]:
    """Vertical offsets that stack near neighbours alternately above and below the row."""
    bins = np.array([int(span.place(value, 0, 80)) for value in ascending])
    place_in_bin = np.arange(len(bins)) - np.searchsorted(bins, bins)
    steps = (place_in_bin + 1) // 2 * np.where(place_in_bin % 2, 1, -1)  # 0, 1, −1, 2, −2 and so on
    offsets: list[float] = (steps * min(0.12, 0.38 / max(np.abs(steps).max(), 1))).tolist()
    return offsets
