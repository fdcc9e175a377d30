"""The prediction over two features."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from reportgen.render import style
from reportgen.render.figures.axes import FeatureAxis, prediction_name
from reportgen.render.figures.canvas import WIDTHS, Canvas, Figure, Labels, Ticks, width_of
from reportgen.render.figures.log_axis import scale_ticks
from reportgen.render.figures.plane import SHADES, Cell, fill_cells, mark_instance, plane
from reportgen.render.geometry import Span
from reportgen.results.base import Value
from reportgen.results.charts import Surface
from reportgen.results.phrasing import Phrasing
from reportgen.results.plotted import Plotted

_BLUES = LinearSegmentedColormap.from_list("blues", ["#e9f1f9", "#5b9bd0", "#123a63"])
_GREYS = LinearSegmentedColormap.from_list("greys", ["#f3f3f3", "#9b9b9b"])


def heat_map(surface: Surface, size: str, output: str | None, say: Phrasing) -> Figure:
    labels, values = Labels(), np.array(surface.predictions)
    span = Span.of(values.ravel())
    scale, name = scale_ticks(span, 5, say), prediction_name(say, output, 120)
    right = 24 + max(map(width_of, scale.labels), default=0) + 10 * len(name)
    canvas, first, second = plane(surface.features, surface.grids, size, labels, say, right)
    columns, rows = _cells_around(first, surface.grids[0]), _cells_around(second, surface.grids[1])
    shares = (values - span.low) / span.size
    implausible = np.array([[flag is False for flag in row] for row in surface.plausible])
    fill_cells(canvas.axes, columns, rows, np.where(implausible, shares, np.nan), _GREYS)
    fill_cells(canvas.axes, columns, rows, np.where(implausible, np.nan, shares), _BLUES)
    own_first, own_second = (grid[point] for grid, point in zip(surface.grids, surface.own, strict=True))
    mark_instance(canvas.axes, first.place(own_first), second.place(own_second))
    _draw_colour_bar(canvas, WIDTHS[size], scale, name)
    description = (
        f"{say.scale_name(output)} over {say.features(surface.features)}, from {say.level(values.min())} to "
        f"{say.level(values.max())}."
    )
    numbers = _numbers(surface, say.scale_name(output), say)
    caption = say.with_unit(surface.features[0])
    return Figure(canvas.source(), size, description, caption, key=labels.key, numbers=numbers)


def _numbers(surface: Surface, quantity: str, say: Phrasing) -> list[Plotted]:
    return [
        Plotted(
            quantity=quantity,
            feature=surface.features[0],
            at=at,
            second_feature=surface.features[1],
            second_at=second_at,
            value=say.scale.shown(surface.predictions[column][row]),
            plausible=surface.plausible[column][row],
        )
        for column, at in enumerate(surface.grids[0])
        for row, second_at in enumerate(surface.grids[1])
    ]


def _draw_colour_bar(canvas: Canvas, width: float, scale: Ticks, name: list[str]) -> None:
    span, box = scale.span, canvas.axes.get_position()
    bar = canvas.figure.add_axes((box.x1 + 8 / width, box.y0, 7 / width, box.height))
    bar.set(xticks=[], xlim=(0, 1), ylim=(span.low, span.high), frame_on=False)
    bar.set_yticks(scale.places, scale.labels)
    bar.yaxis.tick_right()
    bar.yaxis.set_label_position("right")
    bar.set_ylabel("\n".join(name), color=style.MUTED, labelpad=3)
    steps = list(pairwise(np.linspace(span.low, span.high, SHADES + 1)))
    fill_cells(bar, [(0, 1)], steps, np.linspace(0, 1, SHADES).reshape(1, SHADES), _BLUES)


def _cells_around(axis: FeatureAxis, grid: Sequence[Value]) -> list[Cell]:
    """Neighbouring cells meet halfway between grid points. That of a missing value stands apart."""
    places = axis.places(grid)
    if not axis.ordered:
        return [(place - 0.5, place + 0.5) for place in places]
    known = [place for place, value in zip(places, grid, strict=True) if value is not None]
    half = axis.ticks.span.size / 50
    edges = [known[0] - half, *((low + high) / 2 for low, high in pairwise(known)), known[-1] + half]
    return [*pairwise(edges), *((place - half, place + half) for place in places[len(known) :])]
