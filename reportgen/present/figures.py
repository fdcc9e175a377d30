"""The matplotlib figures: of contributions, of surfaces over two features, and of curves along one."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex, to_rgb
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from reportgen.core.arrays import Floats
from reportgen.core.numbers import aligned, counted, magnitude, number, percent
from reportgen.present import marks, style
from reportgen.present.blocks import Block, Box, Chart, Plotted, Tabular, legend
from reportgen.present.canvas import TEXT, WIDTHS, Canvas, FeatureAxis, Labels, Ticks, log_ticks, number_ticks, width_of
from reportgen.present.csv import contribution_numbers, line_numbers
from reportgen.present.style import Point, Span, span_without_extremes, stretches, unjoined
from reportgen.present.text import Name, number_row
from reportgen.review.wording import Phrasing, rate
from reportgen.schema.base import Estimate, Value
from reportgen.schema.effects import AleCurve
from reportgen.schema.explanations import Contribution, Curve
from reportgen.schema.overlays import LabelledAttribution, Surface, Swarm
from reportgen.schema.records import Evidence, Feature, Overview, Proof

_ROW = 15.0
_RANK_SHADES = 8
_LOW_TO_HIGH = LinearSegmentedColormap.from_list("rank", [style.LOWERS, "#9a93a0", "#f0a040"])
_SHADES = 24
_BLUES = LinearSegmentedColormap.from_list("blues", ["#e9f1f9", "#5b9bd0", "#123a63"])
_GREYS = LinearSegmentedColormap.from_list("greys", ["#f3f3f3", "#9b9b9b"])
_DENSITY = LinearSegmentedColormap.from_list("density", ["#dbe5f0", "#5f88b3"])
_HISTOGRAM_HEIGHT = 44.0
_MOST_MARKS = 20
_HEIGHTS = {"third": 88.0, "half": 108.0, "wide": 150.0}
_DIRECT_LABEL_ROOM = 110.0
_MOST_MEMBER_COLUMNS = 40  # past this, single rows' marks would bury the means
_DODGE = 0.1  # at a level, the two marks stand side by side
EFFECT_PENS = {"Within the data": style.PENS[0], "Mean profile": style.PENS[1]}
_MOST_STEPS = 12
_DIGITS = 4  # of the distance between the ends
_CURVES_A_TABLE = 3  # which then fits a phone


def _draw_lines(axes: Axes, lines: Iterable[Sequence[Point]], **look: Any) -> None:
    """Many lines as one path, since the PDF engine's time grows with the number of elements."""
    points = [point for line in lines for point in (*line, (math.nan, math.nan))]
    axes.plot(*zip(*points, strict=True), **look)


def _scale_ticks(span: Span, most: int, say: Phrasing) -> Ticks:
    """For predictions or contributions on the explained scale."""
    return log_ticks(span, most) if say.in_factors else number_ticks(span, most)


def _axis_name(name: str, short: str, height: float) -> list[str]:
    """The name in one or two lines beside an axis, or else the short one."""
    words = name.split(" ")
    in_two_lines = [[" ".join(words[:cut]), " ".join(words[cut:])] for cut in range(1, len(words))]
    fitting = [lines for lines in [[name], *in_two_lines] if max(map(width_of, lines)) <= height + style.PAD]
    return min(fitting, key=lambda lines: (len(lines), max(map(width_of, lines))), default=[short])


def _prediction_name(say: Phrasing, output: str | None, height: float) -> list[str]:
    kind = say.results.output.kind
    short = "Log-odds" if say.in_log_odds else "Prediction" if kind == "value" else kind.capitalize()
    return _axis_name(say.scale_name(output), short, height)


def side_by_side(
    columns: Sequence[tuple[LabelledAttribution, style.Pen]], players: list[str], span: Span, say: Phrasing
) -> Chart:
    """A row for each player, and in it a mark with its interval for each column."""
    canvas, key = _player_rows(players, span.padded(0.05), say, height=max(_ROW, 4.6 * len(columns) + 3))
    for row in range(0, len(players), 2):
        canvas.axes.axhspan(row - 0.5, row + 0.5, color="#f6f7f8", linewidth=0, zorder=0)
    for place, (column, pen) in enumerate(columns):
        parts = [part for part in column.contributions if part.feature in players]
        offset = (place - (len(columns) - 1) / 2) * min(0.8 / len(columns), 0.3)
        rows, values = [players.index(part.feature) + offset for part in parts], [part.value for part in parts]
        lows, highs = [part.low for part in parts], [part.high for part in parts]
        canvas.axes.hlines(rows, 0, values, color=pen.colour, linewidth=0.8)
        canvas.axes.hlines(rows, lows, highs, color=pen.colour, linewidth=3.4, alpha=0.35)
        canvas.axes.plot(values, rows, pen.marker, color=pen.colour, markersize=3.8, markeredgewidth=0.4)
    description = f"The contributions of {say.features(players)}, as in the table beside this figure."
    return Chart(canvas.source(), "half", description, axis=say.contribution_name, key=key)


def _player_rows(
    players: Sequence[str], span: Span, say: Phrasing, height: float = _ROW, right: float = 0.0
) -> tuple[Canvas, list[tuple[str, str]]]:
    """A plot with a row for each player, and the key to its labels."""
    labels = Labels()
    down = labels.down([say.feature(name) for name in players])
    canvas = Canvas("half", height * len(players), _scale_ticks(span, 4, say), down, right=right)
    canvas.axes.spines["left"].set_visible(False)
    canvas.axes.tick_params(axis="y", length=0, labelcolor=style.INK)
    canvas.axes.axvline(0, color=style.MUTED, linewidth=0.6)
    return canvas, labels.key


def importance_bars(parts: Sequence[Contribution], say: Phrasing) -> Chart:
    texts, highs = [say.short_size(part.value) for part in parts], [part.high for part in parts]
    span, rows = Span(0, max(highs) or 1), range(len(parts))
    canvas, key = _player_rows([part.feature for part in parts], span, say, right=max(map(width_of, texts)) + 3)
    canvas.axes.barh(rows, [part.value for part in parts], 0.62, color=style.DATA)
    canvas.axes.hlines(rows, [max(part.low, 0) for part in parts], highs, color=style.INK, linewidth=0.8)
    for row, text in enumerate(texts):
        canvas.axes.text(highs[row] + span.size * 0.02, row, text, va="center")
    listed = "; ".join(f"{say.feature(part.feature)} {text}" for part, text in zip(parts, texts, strict=True))
    title, quantity = "How much each feature weighs", "Mean absolute contribution"
    numbers = contribution_numbers(parts, quantity, "", say)
    return Chart(canvas.source(), "half", f"{quantity}s: {listed}.", title, quantity, key=key, numbers=numbers)


def beeswarm(swarms: Sequence[Swarm], say: Phrasing) -> Chart:
    span = span_without_extremes((swarm.contributions for swarm in swarms), [0]).padded(0.04)
    canvas, key = _player_rows([swarm.feature for swarm in swarms], span, say)
    by_shade: dict[int | None, list[Point]] = {}
    quantity, beyond, extents, numbers = say.contribution_name, [], [], []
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
        shown = [say.shown(value) for value in swarm.contributions]
        extents.append(f"{say.feature(swarm.feature)} from {number(min(shown))} to {number(max(shown))}")
        numbers += [Plotted(quantity, value, feature=swarm.feature) for value in shown]
    for shade, points in by_shade.items():
        colour = style.IMPLAUSIBLE if shade is None else _LOW_TO_HIGH(shade / _RANK_SHADES)
        # A dot is a very short line with round ends, so that all of one shade make a single path.
        dots = ([(x, y - 0.005), (x, y + 0.005)] for x, y in points)
        _draw_lines(canvas.axes, dots, color=colour, linewidth=2.1, solid_capstyle="round", snap=False)
    description = f"Contributions across the sampled rows: {'; '.join(extents)}."
    title, note = "Contributions across the rows", "blue: low values; orange: high; grey: no order"
    if beyond:
        note += f"; arrows: beyond the axis, as far as {say.contribution(max(beyond, key=abs))}"
    return Chart(canvas.source(), "half", description, title, quantity, note, key, numbers=numbers)


def _stacking_offsets(ascending: list[float], span: Span) -> list[float]:
    """Vertical offsets that stack near neighbours alternately above and below the row."""
    bins = np.array([int(span.place(value, 0, 80)) for value in ascending])
    place_in_bin = np.arange(len(bins)) - np.searchsorted(bins, bins)
    steps = (place_in_bin + 1) // 2 * np.where(place_in_bin % 2, 1, -1)  # 0, 1, −1, 2, −2 and so on
    offsets: list[float] = (steps * min(0.12, 0.38 / max(np.abs(steps).max(), 1))).tolist()
    return offsets


Extent = tuple[float, float]  # its two ends along one axis


def _plane(
    names: Sequence[str], grids: Sequence[Sequence[Value]], size: str, labels: Labels, say: Phrasing, right: float = 0
) -> tuple[Canvas, FeatureAxis, FeatureAxis]:
    along, across = (say.results.feature_named[name] for name in names)
    height = max(180.0 if size == "wide" else 125.0, 0 if across.ordered else 11.0 * len(grids[1]))
    first = FeatureAxis(along, grids[0], WIDTHS[size] - 70 - right, say, labels)
    second = FeatureAxis(across, grids[1], height, say, labels, upright=True)
    name = _axis_name(say.with_unit(across.name), "", height)
    if name == [""]:
        name = [labels.numbered(say.with_unit(across.name))]
    return Canvas(size, height, first.ticks, second.ticks, name, right), first, second


def _fill_cells(
    axes: Axes, columns: list[Extent], rows: list[Extent], shares: Floats, colours: LinearSegmentedColormap
) -> None:
    """Colours each cell by its share, from 0 to 1, in `shares` (columns, rows). NaN leaves it empty."""
    shades = np.round(shares * _SHADES) / _SHADES
    for shade in np.unique(shades[~np.isnan(shades)]):
        cells = [(*columns[column], *rows[row]) for column, row in np.argwhere(shades == shade)]
        corners = [[(left, low), (right, low), (right, high), (left, high)] for left, right, low, high in cells]
        outline = Path.make_compound_path_from_polys(np.array(corners))
        axes.add_artist(PathPatch(outline, color=colours(shade), linewidth=0.3))


def _mark_instance(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "o", markersize=6.5, markerfacecolor=style.INK, markeredgecolor="white", zorder=5, clip_on=False)


def heat_map(surface: Surface, output: str | None, say: Phrasing, size: str) -> Chart:
    labels, values, quantity = Labels(), np.array(surface.predictions), say.scale_name(output)
    span, (along, across) = Span.of(values.ravel()), surface.features
    scale, name = _scale_ticks(span, 5, say), _prediction_name(say, output, 120)
    right = 24 + max(map(width_of, scale.labels), default=0) + 10 * len(name)
    canvas, first, second = _plane(surface.features, surface.grids, size, labels, say, right)
    columns, rows = _cells_around(first, surface.grids[0]), _cells_around(second, surface.grids[1])
    shares = (values - span.low) / span.size
    implausible = np.array([[flag is False for flag in row] for row in surface.plausible])
    _fill_cells(canvas.axes, columns, rows, np.where(implausible, shares, np.nan), _GREYS)
    _fill_cells(canvas.axes, columns, rows, np.where(implausible, np.nan, shares), _BLUES)
    own_first, own_second = (grid[point] for grid, point in zip(surface.grids, surface.own, strict=True))
    _mark_instance(canvas.axes, first.place[own_first], second.place[own_second])
    _draw_colour_bar(canvas, WIDTHS[size], scale, name)
    numbers = []
    for (column, row), value in np.ndenumerate(values):
        place = along, surface.grids[0][column], None, across, surface.grids[1][row]
        flag = surface.plausible[column][row]
        numbers.append(Plotted(quantity, say.shown(float(value)), "", *place, plausible=flag))
    features = say.features(surface.features)
    description = f"{quantity} over {features}, from {say.level(values.min())} to {say.level(values.max())}."
    title = f"{say.response_name(output)} by {features}"
    return Chart(canvas.source(), size, description, title, say.with_unit(along), key=labels.key, numbers=numbers)


def _draw_colour_bar(canvas: Canvas, width: float, scale: Ticks, name: list[str]) -> None:
    span, box = scale.span, canvas.axes.get_position()
    bar = canvas.figure.add_axes((box.x1 + 8 / width, box.y0, 7 / width, box.height))
    bar.set(xticks=[], xlim=(0, 1), ylim=(span.low, span.high), frame_on=False)
    bar.set_yticks(scale.places, scale.labels)
    bar.yaxis.tick_right()
    bar.yaxis.set_label_position("right")
    bar.set_ylabel("\n".join(name), color=style.MUTED, labelpad=3)
    steps = list(pairwise(np.linspace(span.low, span.high, _SHADES + 1)))
    _fill_cells(bar, [(0, 1)], steps, np.linspace(0, 1, _SHADES).reshape(1, _SHADES), _BLUES)


def _cells_around(axis: FeatureAxis, grid: Sequence[Value]) -> list[Extent]:
    """Neighbouring cells meet halfway between grid points. Those of special codes and a missing value stand apart."""
    places = axis.places(grid)
    if not axis.ordered:
        return [(place - 0.5, place + 0.5) for place in places]
    known = [place for place, value in zip(places, grid, strict=True) if not axis.stands_apart(value)]
    reach = axis.ticks.span.size / 50
    edges = [known[0] - reach, *((low + high) / 2 for low, high in pairwise(known)), known[-1] + reach]
    return [*pairwise(edges), *((place - reach, place + reach) for place in places[len(known) :])]


def density(evidence: Evidence, say: Phrasing) -> Chart:
    results, labels, names = say.results, Labels(), (evidence.feature, evidence.partner)
    profile = results.profiles_of[results.explained_models[0].name, evidence.instance][evidence.feature]
    fixed = results.instance_named[evidence.instance].values[evidence.partner]
    feature = results.feature_named[evidence.feature]
    path = [
        (value, flag)
        for value, flag in zip(profile.grid, profile.plausible, strict=True)
        if not feature.stands_apart(value) and (feature.ordered or value in evidence.bins[0])
    ]
    values = [*evidence.bins[0], *(value for value, _ in path)], [*evidence.bins[1], fixed]
    canvas, first, second = _plane(names, values, "half", labels, say)
    (columns, column_bins), (rows, row_bins) = _bins(first, evidence.bins[0]), _bins(second, evidence.bins[1])
    counts = np.array(evidence.counts, dtype=float)
    shares = np.where(counts > 0, np.sqrt(counts / max(counts.max(), 1)), np.nan)
    _fill_cells(canvas.axes, columns, rows, shares, _DENSITY)
    line = [(first.place[value], second.place[fixed]) for value, _ in path]
    for plausible, run in stretches(line, [flag for _, flag in path], profile.gaps):
        if plausible:
            canvas.axes.plot(*zip(*run, strict=True), color=style.RAISES, linewidth=2.6)
        else:
            canvas.axes.plot(*zip(*run, strict=True), color=style.MUTED, linewidth=1.2, dashes=(2, 2))
    if not feature.stands_apart(own := profile.grid[profile.own]):
        _mark_instance(canvas.axes, first.place[own], second.place[fixed])
    numbers = [
        Plotted("Rows", evidence.counts[column][row], "", evidence.feature, *along, evidence.partner, *across)
        for (column, along), (row, across) in product(enumerate(column_bins), enumerate(row_bins))
    ]
    description = f"The density of the data over {say.features(names)}, with the what-if path of {evidence.instance}."
    title, axis = f"Where the rows lie, by {say.features(names)}", say.with_unit(evidence.feature)
    anchor = "why-part-of-a-profile-is-grey"
    return Chart(canvas.source(), "half", description, title, axis, key=labels.key, numbers=numbers, id=anchor)


def _bins(axis: FeatureAxis, bins: list[Value]) -> tuple[list[Extent], list[tuple[Value, Value]]]:
    """Each bin's ends, along the axis and as values, from a number's bin edges or a category's levels."""
    if axis.ordered:
        return list(pairwise(axis.places(bins))), list(pairwise(bins))
    return [(place - 0.42, place + 0.42) for place in axis.places(bins)], [(level, None) for level in bins]


def prediction_histogram(record: Overview, say: Phrasing) -> Chart:
    results = say.results
    own = [one.response for (model, _), one in results.main.items() if model == record.model][:_MOST_MARKS]
    cutoffs = [results.decision.cutoff] if results.decision else []
    logarithmic = say.in_factors and record.edges[0] > 0

    def places(values: list[float]) -> list[float]:
        return [math.log(value) for value in values] if logarithmic else values

    edges = places(record.edges)
    span = Span.of([*edges, *places(own), *places(cutoffs)]).padded(0.02)
    tallest = max(record.shares)
    across = log_ticks(span, 5) if logarithmic else number_ticks(span, 5)
    canvas = Canvas("half", _HISTOGRAM_HEIGHT, across, Ticks(Span(0, 1.05 * tallest), [], []))
    canvas.axes.spines["left"].set_visible(False)
    canvas.axes.stairs(record.shares, edges, fill=True, color=style.DATA, linewidth=0)
    notes = ["log axis"] if logarithmic else []
    if cutoffs:
        canvas.axes.axvline(places(cutoffs)[0], color=style.INK, linewidth=0.7, dashes=(4, 3))
        notes.append("dashed: cutoff")
    if own:
        canvas.axes.plot(places(own), [0] * len(own), "o", color=style.INK, markersize=4, clip_on=False, zorder=5)
        notes.append("dots: the cases" if len(own) == len(results.instances) else f"dots: the first {len(own)} cases")
    name = say.response_name(record.output)
    description = f"The spread of {name} over the data, with a median of {number(record.quantiles[10])}."
    # The end bars also hold the few predictions beyond them.
    bounds = [record.quantiles[0], *record.edges[1:-1], record.quantiles[-1]]
    if (bounds[0], bounds[-1]) != (record.edges[0], record.edges[-1]):
        notes.append("end bars hold the rows beyond")
    quantity = f"Share of {say.weight_name}, by {name}"
    numbers = [Plotted(quantity, share, at=bounds[at], up_to=bounds[at + 1]) for at, share in enumerate(record.shares)]
    title, note = "How the predictions are spread", "; ".join(notes)
    return Chart(canvas.source(), "half", description, title, name, note, numbers=numbers, id="the-model-as-a-whole")


class Series(NamedTuple):
    label: str
    pen: style.Pen
    curve: Curve
    member_pen: style.Pen


def curve_figure(
    series: list[Series], heights: Span, output: str | None, relative_to: float | None, say: Phrasing, size: str
) -> Chart:
    """With `relative_to`, the log of a prediction, the axis is labelled with relativities to that."""
    feature, labels = say.results.feature_named[series[0].curve.feature], Labels()
    curves, widest = [line.curve for line in series], max(width_of(line.label) for line in series)
    direct_labels = size == "wide" and feature.ordered and len(series) > 1 and widest <= _DIRECT_LABEL_ROOM
    right = widest + 6 if direct_labels else 0.0
    axis = FeatureAxis(feature, [at for curve in curves for at in curve.grid], WIDTHS[size] - right - 50, say, labels)
    origin, span = relative_to or 0.0, heights.padded(0.05)
    ticks = _scale_ticks(Span(span.low - origin, span.high - origin), 5 if size == "third" else 6, say)
    up = Ticks(span, [place + origin for place in ticks.places], ticks.labels)
    name = _prediction_name(say, output, _HEIGHTS[size]) if relative_to is None else ["Relativity (log axis)"]
    canvas = Canvas(size, _HEIGHTS[size], axis.ticks, up, name, right)
    canvas.axes.yaxis.grid(True)
    _shade_implausible(canvas.axes, axis, curves)
    if (cutoff := say.cutoff_on_scale()) is not None and output == say.results.output.explained:
        canvas.axes.axhline(cutoff, color=style.MUTED, linewidth=0.6, dashes=(4, 4))
    quantity, ranges = say.scale_name(output) if relative_to is None else "Relativity", []
    numbers: list[Plotted] = []
    for place, (label, pen, curve, member_pen) in enumerate(series):
        # At a category's level, the series stand side by side.
        dodge = 0.0 if axis.ordered else (place - (len(series) - 1) / 2) * min(0.7 / len(series), 0.16)
        xs = [x + dodge for x in axis.places(curve.grid)]
        if axis.ordered or len(axis.ticks.labels) * len(series) <= _MOST_MEMBER_COLUMNS:
            _draw_members(canvas.axes, axis, curve, member_pen, xs)
        _draw_curve(canvas.axes, axis, curve, pen, xs)
        numbers += line_numbers(curve, quantity, label, say, origin)
        ranges.append(f"{label} from {say.level(min(curve.predictions))} to {say.level(max(curve.predictions))}")
    if direct_labels:
        _label_ends(canvas.axes, series, span, _HEIGHTS[size])
    description = f"{say.scale_name(output)} against {feature.label}: {'; '.join(ranges)}."
    title = f"{'Prediction' if relative_to is None else 'Relativity'} by {say.feature(feature.name)}"
    values = _values_tables(numbers, feature, say, [curve.grid[curve.own] for curve in curves if curve.own is not None])
    figure = Chart(canvas.source(), size, description, title, say.with_unit(feature.name), key=labels.key)
    return replace(figure, numbers=numbers, values=values)


def mixed(colour: str, ground: str, share: float) -> str:
    """`share` of the colour, and the rest of the ground."""
    red, green, blue = share * np.array(to_rgb(colour)) + (1 - share) * np.array(to_rgb(ground))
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


def _draw_members(axes: Axes, axis: FeatureAxis, curve: Curve, pen: style.Pen, xs: list[float]) -> None:
    """The single rows behind a mean: thin lines, and a dash at each point that is not joined up."""
    joined, half_dash = _joined_count(axis, curve), axis.ticks.span.size / 70
    lines: dict[tuple[bool, float], list[list[Point]]] = defaultdict(list)  # by whether they are plausible, and width
    for ys, flags in zip(curve.members, curve.members_plausible, strict=True):
        points = list(zip(xs, ys, strict=True))
        for plausible, run in stretches(points[:joined], flags):
            lines[plausible, 0.45].append(run)
        for (x, y), flag in zip(points[joined:], flags[joined:], strict=True):
            lines[flag is not False, 0.6].append([(x - half_dash, y), (x + half_dash, y)])
    for plausible, width in sorted(lines):
        colour, alpha = (pen.colour, 0.45) if plausible else (style.IMPLAUSIBLE, 0.35)
        _draw_lines(axes, lines[plausible, width], color=colour, linewidth=width, alpha=alpha, zorder=1.5)


def _draw_curve(axes: Axes, axis: FeatureAxis, curve: Curve, pen: style.Pen, xs: list[float]) -> None:
    points, joined = list(zip(xs, curve.predictions, strict=True)), _joined_count(axis, curve)
    if (low := curve.low) and (high := curve.high):
        axes.fill_between(xs[:joined], low[:joined], high[:joined], color=pen.colour, alpha=0.15, linewidth=0)
        axes.vlines(xs[joined:], low[joined:], high[joined:], color=pen.colour, linewidth=0.8)

    # What is implausible keeps a trace of the hue, so that a curve can still be followed.
    colours = {False: mixed(pen.colour, "#bcc0c5", 0.2), True: pen.colour}
    for plausible, run in stretches(points[:joined], curve.plausible, curve.gaps):
        colour, layer = colours[plausible], 3 if plausible else 2
        axes.plot(*zip(*run, strict=True), color=colour, linewidth=pen.width, dashes=pen.dashes, zorder=layer)

    size, edge = (8, pen.width) if pen.marker == "_" else (3.6, 0.4)
    apart = unjoined(len(points), joined, curve.gaps)
    for plausible, colour in colours.items():
        if dots := [points[point] for point in apart if (curve.plausible[point] is not False) == plausible]:
            axes.plot(*zip(*dots, strict=True), pen.marker, color=colour, zorder=3, markersize=size, mew=edge)
    if curve.own is not None:
        outlined: dict[str, Any] = {"markerfacecolor": pen.colour, "markeredgecolor": style.INK, "markeredgewidth": 1.1}
        axes.plot(*points[curve.own], pen.marker, markersize=6, zorder=4, clip_on=False, **outlined)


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
        place = min(place, highest_free)
        axes.text(1.01, place, line.label, color=line.pen.colour, va="center", transform=axes.transAxes)


def effect_figure(curve: AleCurve, heights: Span, output: str | None, say: Phrasing, size: str) -> Chart:
    feature, labels = say.results.feature_named[curve.feature], Labels()
    if not curve.ordered:
        feature = feature.revised(kind="categorical")  # codes too stand in the order of their steps
    axis = FeatureAxis(feature, curve.grid, WIDTHS[size] - 50, say, labels)
    name = "Relativity (log axis)" if say.in_factors else f"Effect on the {say.quantity}"
    ticks = _scale_ticks(heights, 5 if size == "third" else 6, say)
    canvas = Canvas(size, _HEIGHTS[size], axis.ticks, ticks, _axis_name(name, "Effect", _HEIGHTS[size]))
    axes, places = canvas.axes, axis.places(curve.grid)
    axes.yaxis.grid(True)
    quantity, numbers, ranges = "Relativity" if say.in_factors else name, [], []
    for (series, pen), effect, side in zip(EFFECT_PENS.items(), (curve, curve.dependence), (-1, 1), strict=True):
        if curve.ordered:
            axes.fill_between(places, effect.low, effect.high, color=pen.colour, alpha=0.15, linewidth=0)
            axes.plot(places, effect.predictions, color=pen.colour, linewidth=pen.width, dashes=pen.dashes, zorder=3)
        else:
            xs = [place + side * _DODGE for place in places]
            axes.vlines(xs, effect.low, effect.high, color=pen.colour, linewidth=0.8)
            axes.plot(xs, effect.predictions, pen.marker, color=pen.colour, markersize=3.6, zorder=3)
        for at, *ends in zip(curve.grid, effect.predictions, effect.low, effect.high, strict=True):
            numbers.append(Plotted.of(quantity, Estimate.of(ends), series, curve.feature, at, shown=say.shown))
        ranges.append(" to ".join(say.contribution(end(effect.predictions)) for end in (min, max)))
    subject = f"The effect of {feature.label} on {say.scale_name(output)}"
    description = f"{subject}: within the data from {ranges[0]}; in the mean profile from {ranges[1]}."
    title, note = f"Effect of {say.feature(feature.name)}", counted(curve.rows, "row")
    if curve.left_out:
        note += f"; {percent(curve.left_out)} of the {say.weight_name} left out"
    figure = Chart(canvas.source(), size, description, title, say.with_unit(feature.name), note, labels.key)
    return replace(figure, numbers=numbers, values=_values_tables(numbers, feature, say))


def _proof_figure(proof: Proof, feature: Feature, say: Phrasing) -> Chart:
    labels, height = Labels(), 90.0
    axis = FeatureAxis(feature, proof.at, WIDTHS["half"] - 50, say, labels)
    span = Span.of(value for values in proof.series.values() for value in values).padded(0.08)
    name = _axis_name(proof.value_label[0].upper() + proof.value_label[1:], "", height)
    canvas = Canvas("half", height, axis.ticks, number_ticks(span, 5), name)
    canvas.axes.yaxis.grid(True)
    places, joined = axis.places(proof.at), sum(at is not None for at in proof.at)
    for values, pen in zip(proof.series.values(), style.PENS, strict=False):
        canvas.axes.plot(places[:joined], values[:joined], color=pen.colour, linewidth=1.2, dashes=pen.dashes or (1, 0))
        canvas.axes.plot(places, values, pen.marker, color=pen.colour, markersize=2.8)
    ranges = "; ".join(f"{key} from {' to '.join(aligned([min(row), max(row)]))}" for key, row in proof.series.items())
    description = f"{proof.title}: {ranges}."
    return Chart(canvas.source(), "half", description, proof.title, say.with_unit(feature.name), key=labels.key)


def _values_tables(numbers: list[Plotted], feature: Feature, say: Phrasing, own: Sequence[Value] = ()) -> list[Tabular]:
    """A column for each series, and a row for every level, or for a number's even steps and the instances' `own`."""
    columns: dict[str, dict[Value, str]] = {}
    for entry, text in zip(numbers, aligned([entry.value for entry in numbers]), strict=True):
        columns.setdefault(entry.series, {})[entry.at] = f"†\u00a0{text}" if entry.plausible is False else text
    points = list(dict.fromkeys(entry.at for entry in numbers))
    if feature.ordered:
        # Each instance's curve also passes through its own value, which the others lack.
        shared = [point for point in points if all(point in column for column in columns.values())]
        points = _at_even_steps(shared if len(shared) > 1 else points, own, feature)
    # Points that lie close together for their size, as latitudes do, need more digits.
    digits, amounts = _DIGITS, [point for point in points if isinstance(point, int | float)]
    if len(amounts) > 1:
        digits += max(magnitude(max(map(abs, amounts))) - magnitude(max(amounts) - min(amounts)), 0)
    names = {point: say.value(feature.name, point, unit=False, digits=digits) for point in points}
    names |= {point: f"{say.value(feature.name, point, unit=False)} (own value)" for point in points if point in own}

    title, tables = say.with_unit(feature.name), []
    for start in range(0, len(columns), _CURVES_A_TABLE):
        shown = list(columns)[start : start + _CURVES_A_TABLE]
        cells = {point: [columns[series].get(point, "") for series in shown] for point in points}
        rows = [number_row(names[point], *texts) for point, texts in cells.items()]
        heading = number_row(title, *(series or "Value" for series in shown))
        has_dagger = any("†" in text for texts in cells.values() for text in texts)
        tables.append(Tabular(title, [heading], rows, "", ["† marks what is implausible."] if has_dagger else []))
    return tables


def _at_even_steps(points: list[Value], own: Sequence[Value], feature: Feature) -> list[Value]:
    """Ascending, with both ends and all of `own`, and then those that stand apart."""
    apart = dict.fromkeys(filter(feature.stands_apart, [*points, *own]))
    known = sorted(point for point in points if point is not None and point not in apart)
    kept = known[:-1][:: max(math.ceil(len(known) / _MOST_STEPS), 1)] + known[-1:]
    return [*sorted({*kept, *(point for point in own if point is not None and point not in apart)}), *apart]


def proof_block(proof: Proof, anchor: str, say: Phrasing) -> Block:
    """The one small table or figure that shows a finding."""
    numbers = [
        Plotted(proof.title, value, key, proof.feature, at)
        for key, values in proof.series.items()
        for at, value in zip(proof.at, values, strict=True)
    ]
    feature, values = say.results.feature_named.get(proof.feature or ""), [number.value for number in numbers]
    if feature and feature.ordered and len(proof.at) >= 4:
        figure = replace(_proof_figure(proof, feature, say), id=anchor, numbers=numbers)
        key = legend((marks.swatch(pen), name) for name, pen in zip(proof.series, style.PENS, strict=False))
        return Box([figure, key], "whole") if len(proof.series) > 1 else figure
    if proof.value_label == "share":
        texts = [rate(value) for value in values]
    elif any(value % 1 for value in values):
        texts = aligned(values)
    else:
        texts = [f"{value:,.0f}".replace("-", "−") for value in values]
    names = [say.value(proof.feature, at) if proof.feature else str(at) for at in proof.at]
    heading = number_row(Name(say.feature(proof.feature or "")), *map(Name, proof.series))
    rows = [number_row(Name(name), *texts[place :: len(names)]) for place, name in enumerate(names)]
    return Tabular(proof.title, [heading], rows, id=anchor, numbers=numbers)
