"""Lays labelled curves out as a figure for each feature, all on one vertical axis."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from markupsafe import Markup

from reportgen.render import style
from reportgen.render.bands import Band, chunks, responsive
from reportgen.render.figures.canvas import Figure
from reportgen.render.figures.curves import Series, draw
from reportgen.render.geometry import Span, span_without_extremes
from reportgen.render.level_note import level_note
from reportgen.render.sparklines import swatch
from reportgen.results.phrasing import Phrasing
from reportgen.results.profiles import Curve

_MANY_LEVELS = 12
_MEMBERS = style.Pen("#5f88b3", marker="", width=0.5)


def curve_bands(
    curves: Sequence[Curve],
    names: Mapping[str, str],
    output: str | None,
    say: Phrasing,
    *,
    means: Sequence[Curve] = (),
    notes: Mapping[str, str] | None = None,
    relative_to: float | None = None,
) -> list[Band]:
    """`names` are the curves' labels as shown. `means` stand in black behind every set, and `notes` go by feature."""
    every = [*means, *curves]
    if not every:
        return []
    features = list(dict.fromkeys(curve.feature for curve in every))
    heights = _heights(every)
    wide = _wide_features(features, say)
    small_size, across = ("half", 2) if len(features) - len(wide) in (2, 4) else ("third", 3)
    # Next to the many blue lines behind a mean, the curves take the other colours.
    available = style.PENS[1:] if means else style.PENS
    labels = list(dict.fromkeys(curve.label for curve in curves))

    bands: list[Band] = []
    for shown in chunks(labels, len(available)) or [[]]:
        pens = dict(zip(shown, available, strict=False))
        series = [Series("Mean of the rows", style.MEAN_PEN, curve, _MEMBERS) for curve in means]
        series += [_series(curve, names[curve.label], pens[curve.label]) for curve in curves if curve.label in pens]
        figures = []
        legend: dict[str, Markup] = {}
        for feature in features:
            own = [line for line in series if line.curve.feature == feature]
            legend |= {line.label: swatch(line.pen) for line in own}
            at_size = partial(draw, own, heights, output=output, say=say, relative_to=relative_to)
            figure = responsive(at_size) if feature in wide else at_size(small_size)
            figure.note = (notes or {}).get(feature, "")
            figures.append(figure)
        marks = [(mark, label) for label, mark in legend.items()] if len(legend) > 1 else []
        bands += _into_bands(figures, across, marks)
    bands[-1].footnote = f"{_how_to_read(every, output, say)} {level_note(features, say)}".strip()
    return bands


def _heights(curves: Sequence[Curve]) -> Span:
    """A single sampled row's line may leave the axis, where it would flatten all the others."""
    lines = [line for curve in curves for line in (curve.predictions, curve.low, curve.high) if line]
    at_each_point = [heights for curve in curves for heights in zip(*curve.members, strict=True)]
    return span_without_extremes(at_each_point, [value for line in lines for value in line])


def _wide_features(features: list[str], say: Phrasing) -> list[str]:
    # A category with many levels needs the page's whole width for their names.
    wide = [name for name in features if len(say.results.feature_named[name].levels) > _MANY_LEVELS]
    # A lone small figure would leave half a row empty.
    return features if len(features) - len(wide) == 1 else wide


def _series(curve: Curve, name: str, pen: style.Pen) -> Series:
    return Series(name, replace(pen, width=2.2) if curve.members else pen, curve, pen)


def _into_bands(figures: list[Figure], across: int, legend: list[tuple[Markup, str]]) -> list[Band]:
    """Every band has the legend, since any may start a page. So that it is not on every row, a band takes two."""
    small = [figure for figure in figures if figure.size != "wide"]
    step = 2 * across if legend else across
    bands = [Band(small[start : start + step], legend) for start in range(0, len(small), step)]
    return bands + [Band([figure], legend) for figure in figures if figure.size == "wide"]


def _how_to_read(curves: Sequence[Curve], output: str | None, say: Phrasing) -> str:
    flags = [flag for curve in curves for line in (curve.plausible, *curve.members_plausible) for flag in line]
    heights = [value for curve in curves for value in curve.predictions]
    members = [value for curve in curves for line in curve.members for value in line]
    cutoff = say.cutoff_on_scale() if output == say.results.output.explained else None
    set_rows = min((curve.member_rows for curve in curves if curve.members), default=0)
    remarks = {
        "The vertical axis is logarithmic.": say.in_factors,
        "Thin lines are single sampled rows.": set_rows == 1,
        f"Each thin line is the mean of {set_rows} or more similar rows.": set_rows > 1,
        "A few of them lie beyond the axis.": not all(map(_heights(curves).holds, members)),
        "Means are geometric.": say.in_factors and any(curve.rows for curve in curves),
        f"Means are weighted by {say.weighting}.": bool(say.results.data.weight)
        and any(curve.rows for curve in curves),
        "Bands are 95% intervals for the means.": any(curve.low for curve in curves),
        "Outlined marks are real values.": any(curve.own is not None for curve in curves),
        "Grey stretches are implausible.": False in flags,
        "Plausibility was not judged: the data have too few rows.": None in flags,
        "The dashed level is the cutoff.": cutoff is not None and min(heights) <= cutoff <= max(heights),
    }
    return " ".join(remark for remark, applies in remarks.items() if applies)
