"""A canvas whose axes are two features, and cells of colour on it."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from reportgen.arrays import Floats
from reportgen.render import style
from reportgen.render.figures.axes import FeatureAxis
from reportgen.render.figures.canvas import WIDTHS, Canvas, Labels, axis_name
from reportgen.results.base import Value
from reportgen.results.phrasing import Phrasing

SHADES = 24

Cell = tuple[float, float]  # its two ends along one axis


def plane(
    features: Sequence[str],
    values: Sequence[Sequence[Value]],
    size: str,
    labels: Labels,
    say: Phrasing,
    right: float = 0,
) -> tuple[Canvas, FeatureAxis, FeatureAxis]:
    along, across = (say.results.feature_named[name] for name in features)
    height = 180.0 if size == "wide" else 125.0
    if not across.ordered:
        height = max(height, 11.0 * len(values[1]))
    first = FeatureAxis(along, values[0], WIDTHS[size] - 70 - right, say, labels)
    second = FeatureAxis(across, values[1], height, say, labels, upright=True)
    name = axis_name(say.with_unit(across.name), "", height)
    if name == [""]:
        name = [labels.numbered(say.with_unit(across.name))]
    return Canvas(size, height, first.ticks, second.ticks, name, right), first, second


def fill_cells(
    axes: Axes, columns: list[Cell], rows: list[Cell], shares: Floats, colours: LinearSegmentedColormap
) -> None:
    """Colours each cell by its share, from 0 to 1, in `shares` (columns, rows). NaN leaves it empty."""
    shades = np.round(shares * SHADES) / SHADES
    for shade in np.unique(shades[~np.isnan(shades)]):
        cells = [(*columns[column], *rows[row]) for column, row in np.argwhere(shades == shade)]
        corners = [[(left, low), (right, low), (right, high), (left, high)] for left, right, low, high in cells]
        outline = Path.make_compound_path_from_polys(np.array(corners))
        axes.add_artist(PathPatch(outline, color=colours(shade), linewidth=0.3))


def mark_instance(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "o", markersize=6.5, markerfacecolor=style.INK, markeredgecolor="white", zorder=5, clip_on=False)
