"""The prediction over two features."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from reportgen.render import style
from reportgen.render.figures.axes import FeatureAxis, prediction_name
from reportgen.render.figures.canvas import WIDTHS, Figure, Labels, width_of
from reportgen.render.figures.log_axis import scale_ticks
from reportgen.render.figures.plane import SHADES, Cell, fill_cells, mark_instance, plane
from reportgen.render.geometry import Span
from reportgen.results.base import Value
from reportgen.results.charts import Surface
from reportgen.results.phrasing import Phrasing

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
    doubtful = np.array([[flag is False for flag in row] for row in surface.plausible])
    fill_cells(canvas.axes, columns, rows, np.where(doubtful, shares, np.nan), _GREYS)
    fill_cells(canvas.axes, columns, rows, np.where(doubtful, np.nan, shares), _BLUES)
    mark_instance(
        canvas.axes, first.place(surface.grids[0][surface.own[0]]), second.place(surface.grids[1][surface.own[1]])
    )

    box = canvas.axes.get_position()
    bar = canvas.figure.add_axes((box.x1 + 8 / WIDTHS[size], box.y0, 7 / WIDTHS[size], box.height))
    bar.set(xticks=[], xlim=(0, 1), ylim=(span.low, span.high), frame_on=False)
    bar.set_yticks(scale.places, scale.labels)
    bar.yaxis.tick_right()
    bar.yaxis.set_label_position("right")
    bar.set_ylabel("\n".join(name), color=style.MUTED, labelpad=3)
    fill_cells(
        bar,
        [(0, 1)],
        list(pairwise(np.linspace(span.low, span.high, SHADES + 1))),
        np.linspace(0, 1, SHADES)[None],
        _BLUES,
    )
    description = (
        f"{say.scale_name(output)} over {say.features(surface.features)}, from {say.level(values.min())} to "
        f"{say.level(values.max())}."
    )
    return Figure(canvas.source(), size, description, say.with_unit(surface.features[0]), key=labels.key)


def _cells_around(axis: FeatureAxis, grid: Sequence[Value]) -> list[Cell]:
    places = axis.places(grid)
    if not axis.ordered:
        return [(place - 0.5, place + 0.5) for place in places]
    known, half = (
        [place for place, value in zip(places, grid, strict=True) if value is not None],
        axis.ticks.span.size / 50,
    )
    edges = [known[0] - half, *((low + high) / 2 for low, high in pairwise(known)), known[-1] + half]
    return [*pairwise(edges), *((place - half, place + half) for place in places[len(known) :])]
