"""Figures over two features: the prediction as a heat map, and the data's density with a what-if path."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from reportgen.arrays import Floats
from reportgen.render import style
from reportgen.render.figures.axes import FeatureAxis, prediction_name
from reportgen.render.figures.canvas import WIDTHS, Canvas, Figure, Labels, axis_name, number_ticks, width_of
from reportgen.render.geometry import Span, stretches
from reportgen.results.phrasing import Phrasing
from reportgen.results.records import Evidence, Surface, Value

_BLUES = LinearSegmentedColormap.from_list("blues", ["#e9f1f9", "#5b9bd0", "#123a63"])
_GREYS = LinearSegmentedColormap.from_list("greys", ["#f3f3f3", "#9b9b9b"])
_DENSITY = LinearSegmentedColormap.from_list("density", ["#dbe5f0", "#5f88b3"])
_SHADES = 24

Cell = tuple[float, float]


def _canvas(
    features: Sequence[str],
    values: Sequence[Sequence[Value]],
    size: str,
    labels: Labels,
    say: Phrasing,
    right: float = 0,
) -> tuple[Canvas, FeatureAxis, FeatureAxis]:
    along, across = (say.results.feature_named[name] for name in features)
    height = max(180.0 if size == "wide" else 125.0, 0 if across.ordered else 11.0 * len(values[1]))
    first = FeatureAxis(along, values[0], WIDTHS[size] - 70 - right, say, labels)
    second = FeatureAxis(across, values[1], height, say, labels, upright=True)
    name = axis_name(say.with_unit(across.name), "", height)
    name = name if name[0] else [labels.fit(say.with_unit(across.name), -1)]
    return Canvas(size, height, first.ticks, second.ticks, name, right), first, second


def _fill(axes: Axes, columns: list[Cell], rows: list[Cell], shares: Floats, colours: LinearSegmentedColormap) -> None:
    """Colours each cell by its share, from 0 to 1; NaN leaves it empty."""
    shades = np.round(shares * _SHADES) / _SHADES
    for shade in np.unique(shades[~np.isnan(shades)]):
        cells = [(*columns[column], *rows[row]) for column, row in np.argwhere(shades == shade)]
        corners = [[(left, low), (right, low), (right, high), (left, high)] for left, right, low, high in cells]
        outline = Path.make_compound_path_from_polys(np.array(corners))
        axes.add_artist(PathPatch(outline, color=colours(shade), linewidth=0.3))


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


def _mark(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "o", markersize=6.5, markerfacecolor=style.INK, markeredgecolor="white", zorder=5, clip_on=False)


def heat_map(surface: Surface, size: str, output: str | None, say: Phrasing) -> Figure:
    labels, values = Labels(), np.array(surface.predictions)
    span = Span.of(values.ravel())
    scale, name = number_ticks(span, 5), prediction_name(say, output, 120)
    right = 24 + max(map(width_of, scale.labels), default=0) + 10 * len(name)
    canvas, first, second = _canvas(surface.features, surface.grids, size, labels, say, right)
    columns, rows = _cells_around(first, surface.grids[0]), _cells_around(second, surface.grids[1])
    shares = (values - span.low) / span.size
    doubtful = np.array([[flag is False for flag in row] for row in surface.plausible])
    _fill(canvas.axes, columns, rows, np.where(doubtful, shares, np.nan), _GREYS)
    _fill(canvas.axes, columns, rows, np.where(doubtful, np.nan, shares), _BLUES)
    _mark(canvas.axes, first.place(surface.grids[0][surface.own[0]]), second.place(surface.grids[1][surface.own[1]]))

    box = canvas.axes.get_position()
    bar = canvas.figure.add_axes((box.x1 + 8 / WIDTHS[size], box.y0, 7 / WIDTHS[size], box.height))
    bar.set(xticks=[], xlim=(0, 1), ylim=(span.low, span.high), frame_on=False)
    bar.set_yticks(scale.places, scale.labels)
    bar.yaxis.tick_right()
    bar.yaxis.set_label_position("right")
    bar.set_ylabel("\n".join(name), color=style.MUTED, labelpad=3)
    _fill(
        bar,
        [(0, 1)],
        list(pairwise(np.linspace(span.low, span.high, _SHADES + 1))),
        np.linspace(0, 1, _SHADES)[None],
        _BLUES,
    )
    description = (
        f"{say.scale_name(output)} over {say.features(surface.features)}, from {say.prediction(values.min())} to "
        f"{say.prediction(values.max())}."
    )
    return Figure(canvas.source(), size, description, say.with_unit(surface.features[0]), key=labels.key)


def density(evidence: Evidence, say: Phrasing) -> Figure:
    results, labels = say.results, Labels()
    profile = results.profiles_of[results.models[0].name, evidence.instance][evidence.feature]
    fixed = results.instance_named[evidence.instance].values[evidence.partner]
    path = [
        (value, flag)
        for value, flag in zip(profile.grid, profile.plausible, strict=True)
        if value is not None and (results.feature_named[evidence.feature].ordered or value in evidence.bins[0])
    ]
    values = [*evidence.bins[0], *(value for value, _ in path)], [*evidence.bins[1], fixed]
    canvas, first, second = _canvas((evidence.feature, evidence.partner), values, "half", labels, say)
    columns, rows = (
        list(pairwise(axis.places(bins)))
        if axis.ordered
        else [(place - 0.42, place + 0.42) for place in axis.places(bins)]
        for axis, bins in zip((first, second), evidence.bins, strict=True)
    )
    counts = np.array(evidence.counts, dtype=float)
    _fill(canvas.axes, columns, rows, np.where(counts > 0, np.sqrt(counts / max(counts.max(), 1)), np.nan), _DENSITY)
    height = second.place(fixed)
    for believed, run in stretches([(first.place(value), height) for value, _ in path], [flag for _, flag in path]):
        line = (
            {"color": style.RAISES, "linewidth": 2.6}
            if believed
            else {"color": style.MUTED, "linewidth": 1.2, "dashes": (2, 2)}
        )
        canvas.axes.plot(*zip(*run, strict=True), **line)  # type: ignore[arg-type]
    if (own := profile.grid[profile.own]) is not None:
        _mark(canvas.axes, first.place(own), height)
    description = (
        f"The density of the data over {say.features((evidence.feature, evidence.partner))}, with the what-if path of "
        f"{evidence.instance}."
    )
    return Figure(canvas.source(), "half", description, say.with_unit(evidence.feature), key=labels.key)
