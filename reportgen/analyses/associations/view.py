"""The density of the data over two features, with an instance's what-if path across it."""

from itertools import pairwise

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from reportgen.analyses.associations.result import Evidence
from reportgen.render import style
from reportgen.render.figures.axes import FeatureAxis
from reportgen.render.figures.canvas import Figure, Labels
from reportgen.render.figures.plane import Cell, fill_cells, mark_instance, plane
from reportgen.render.geometry import stretches
from reportgen.results.base import Value
from reportgen.results.phrasing import Phrasing
from reportgen.results.plotted import Plotted

_DENSITY = LinearSegmentedColormap.from_list("density", ["#dbe5f0", "#5f88b3"])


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
    canvas, first, second = plane((evidence.feature, evidence.partner), values, "half", labels, say)
    columns, rows = _cells(first, evidence.bins[0]), _cells(second, evidence.bins[1])
    counts = np.array(evidence.counts, dtype=float)
    fill_cells(
        canvas.axes, columns, rows, np.where(counts > 0, np.sqrt(counts / max(counts.max(), 1)), np.nan), _DENSITY
    )
    height = second.place(fixed)
    for plausible, run in stretches([(first.place(value), height) for value, _ in path], [flag for _, flag in path]):
        xs, ys = zip(*run, strict=True)
        if plausible:
            canvas.axes.plot(xs, ys, color=style.RAISES, linewidth=2.6)
        else:
            canvas.axes.plot(xs, ys, color=style.MUTED, linewidth=1.2, dashes=(2, 2))
    own = profile.grid[profile.own]
    if own is not None:
        mark_instance(canvas.axes, first.place(own), height)
    description = (
        f"The density of the data over {say.features((evidence.feature, evidence.partner))}, with the what-if path of "
        f"{evidence.instance}."
    )
    numbers = [
        Plotted(
            quantity="Rows",
            feature=evidence.feature,
            at=at,
            up_to=up_to,
            second_feature=evidence.partner,
            second_at=second_at,
            second_up_to=second_up_to,
            value=evidence.counts[column][row],
        )
        for column, (at, up_to) in enumerate(_bins(first, evidence.bins[0]))
        for row, (second_at, second_up_to) in enumerate(_bins(second, evidence.bins[1]))
    ]
    caption = say.with_unit(evidence.feature)
    return Figure(canvas.source(), "half", description, caption, key=labels.key, numbers=numbers)


def _bins(axis: FeatureAxis, bins: list[Value]) -> list[tuple[Value, Value]]:
    return list(pairwise(bins)) if axis.ordered else [(level, None) for level in bins]


def _cells(axis: FeatureAxis, bins: list[Value]) -> list[Cell]:
    """Each bin's ends along the axis, from a number's bin edges or a category's levels."""
    if axis.ordered:
        return list(pairwise(axis.places(bins)))
    return [(place - 0.42, place + 0.42) for place in axis.places(bins)]
