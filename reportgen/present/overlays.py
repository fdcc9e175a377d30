"""The comparisons that lay curves over one another and columns of contributions side by side.

Figures go in bands, which stay on one page, so that a big section runs over pages and is never squeezed.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from reportgen.core.numbers import agreeing, aligned, counted, number, percent
from reportgen.present import marks, style
from reportgen.present.blocks import Block, Box, Chart, Items, Plotted, Tabular, chunks, footnote, half, legend, walk
from reportgen.present.csv import contribution_numbers
from reportgen.present.figures import Series, curve_figure, heat_map, side_by_side
from reportgen.present.outline import presents
from reportgen.present.style import Span, span_without_extremes
from reportgen.present.text import Cell, Name, Row, Text, applicable, group_row, number_row, numeric
from reportgen.present.waterfall import level_note
from reportgen.review.wording import Phrasing
from reportgen.schema import overlays
from reportgen.schema.effects import ConditionalResult
from reportgen.schema.explanations import DEFAULT_REFERENCE, Contribution, Curve, by_size
from reportgen.schema.overlays import Charted, LabelledAttribution

_MANY_LEVELS = 12
_MEMBERS = style.Pen("#5f88b3", marker="", width=0.5)
_COLUMNS_A_TABLE = 4
_PLAYERS_A_TABLE = 10


@presents("classes", "references", "surrogate")
def overlay(result: Charted, say: Phrasing) -> list[Block]:
    return [*curve_bands(result, say), *_columns(result.splits, _series_names(result, say), result.output, say)]


def _series_names(result: Charted, say: Phrasing) -> dict[str, str]:
    """The labels of the curves and the columns, as the page shows them."""

    def shown(label: str) -> str:
        if result.compare in ("models", "features"):
            return say.model(label)
        if result.compare in ("instances", "population"):
            return say.instance(label)
        if result.compare == "references" and label == DEFAULT_REFERENCE:
            return "main reference"  # "default" would mislead in a report on loans
        return f"{say.feature(result.by)}: {label}" if result.by else label

    labels = [curve.label for curve in result.curves] + [column.label for column in result.splits]
    return {label: shown(label) for label in labels}


@presents("models")
def models(result: overlays.ModelsResult, say: Phrasing) -> Iterator[Block]:
    yield from overlay(result, say)
    if not result.relativities:
        return
    heading = number_row("Level or band", "Taken at", f"Share of {say.weight_name}", *map(say.model, result.models))
    rows, numbers = [], []
    for feature, entries in groupby(result.relativities, lambda entry: entry.feature):
        rows.append(group_row(say.with_unit(feature), heading))
        for entry in entries:
            ends, is_implausible = list(dict.fromkeys([entry.low, entry.high])), entry.plausible is False
            level = Name(" to ".join(say.value(feature, end, unit=False, digits=4) for end in ends))
            label: Text = [level, " (base)" if entry.base else "", " †" if is_implausible else ""]
            taken_at = say.value(feature, entry.value, unit=False) if ends[1:] else ""
            factors = [entry.relativities[model] for model in result.models]
            texts = taken_at, percent(entry.share), *(say.factor(math.log(factor)) for factor in factors)
            rows.append(number_row(label, *texts, role="implausible" if is_implausible else ""))
            place = feature, entry.low, entry.high if ends[1:] else None
            for model, factor in zip(result.models, factors, strict=True):
                numbers.append(Plotted("Relativity", factor, say.model(model), *place, plausible=entry.plausible))
    note: list[Text] = [
        "Each is the prediction at each level, or at the median of each band, over that at the base, which has "
        "the largest share. The other features keep the values of ",
        Name(say.instance(result.instance or "")),
        ", so a model with interactions has other relativities for other rows.",
    ]
    if any(entry.plausible is False for entry in result.relativities):
        note.append(" † marks what is implausible with those values.")
    yield Tabular("Relativities by level or band", [heading], rows, "plain relativities", [note], numbers=numbers)


@presents("features")
def features(result: overlays.FeaturesResult, say: Phrasing) -> list[Box]:
    own = say.results.main[result.models[0], result.instance or ""].prediction if say.in_factors else None
    bands, moves = curve_bands(result, say, relative_to=own), result.numbers["sensitivity"]
    for figure, _ in walk(bands):
        if isinstance(figure, Chart) and (feature := figure.numbers[0].feature) in moves:
            figure.note = f"mean move {say.short_size(moves[feature])}"
    return bands


@presents("instances")
def instances(result: overlays.InstancesResult, say: Phrasing) -> list[Box]:
    names, title = _series_names(result, say), f"Part of the gap to {say.instance(result.instance)}"
    headings = {label: f"against {name}" for label, name in names.items()}
    return [*curve_bands(result, say), *_columns(result.splits, headings, result.output, say, title)]


@presents("subsets")
def subsets(result: overlays.SubsetsResult, say: Phrasing) -> Iterator[Block]:
    if result.subsets:
        means = zip(result.subsets, aligned([subset.mean for subset in result.subsets]), strict=True)
        rows = [number_row(subset.label, number(subset.rows, trim=True), mean) for subset, mean in means]
        title = "Weighted mean prediction" if say.results.data.weight else "Mean prediction"
        yield Tabular(title, [number_row(say.feature(result.by or ""), "Rows", title)], rows, "plain narrow-table")
    yield from overlay(result, say)


@presents("interaction")
def interaction(result: overlays.InteractionResult, say: Phrasing) -> list[Box]:
    if result.curves:
        note = level_note([name for name in result.features if name != result.curves[0].feature], say)
        return curve_bands(result, say, remark=note)
    figure = _responsive(partial(heat_map, result.surface, result.output, say))
    note = "The dot is the instance. Implausible combinations are grey, and there too darker is higher."
    return [Box([figure, footnote(f"{note} {level_note(result.features, say)}".strip())])]


@presents("conditional")
def conditional(result: ConditionalResult, say: Phrasing) -> list[Box]:
    if result.obstacle:
        return []
    both = {"Marginal": say.results.main[result.model, result.instance], "Conditional": result}
    shared = {"baseline", "prediction", "contributions"}
    columns = [LabelledAttribution(label=name, **one.model_dump(include=shared)) for name, one in both.items()]
    whole = say.results.references[DEFAULT_REFERENCE].rows
    rows = counted(whole, "reference row") if result.rows == whole else f"{result.rows:,} of {whole:,} reference rows"
    note = (
        "Marginal values fill in unknown features from any row, and show what the model uses. Conditional values "
        "fill them in from rows like this one, and show what each feature reveals, so even one that the model "
        f"ignores can get credit. They enter no reason or check. They are estimates from {rows}. Their 95% margins "
        "cover the random draws and the chance in those rows, but not the bias of taking similar rows for equal ones, "
        "which is greatest for an unusual instance. The held-out error is that of guessing a row’s prediction from "
        "some of its features."
    )
    if result.constant:
        verb = agreeing(result.constant, "has", "each have")
        note += f" {say.features(result.constant)} {verb} one value throughout, and so no credit."
    return with_footnote(_columns(columns, {one.label: one.label for one in columns}, result.output, say), note)


def with_footnote(bands: list[Box], note: str) -> list[Box]:
    """The note stays on one page with the last band."""
    return [*bands[:-1], Box([*bands[-1].blocks, footnote(note)])]


def curve_bands(result: Charted, say: Phrasing, relative_to: float | None = None, remark: str = "") -> list[Box]:
    """A figure for each feature. A population's mean curves stand in black behind every set of the others."""
    every, output, names = result.curves, result.output, _series_names(result, say)
    if not every:
        return []
    means = [curve for curve in every if result.compare == "population" and curve.instance is None]
    curves = [curve for curve in every if curve not in means]
    features = list(dict.fromkeys(curve.feature for curve in (*means, *curves)))
    # A single sampled row's line may leave the axis, where it would flatten all the others.
    kept = [value for curve in every for line in (curve.predictions, curve.low, curve.high) for value in line or ()]
    heights = span_without_extremes([level for curve in every for level in zip(*curve.members, strict=True)], kept)
    # Next to the many blue lines behind a mean, the curves take the other colours.
    available = style.PENS[1:] if means else style.PENS

    bands: list[Box] = []
    for shown in chunks(list(dict.fromkeys(curve.label for curve in curves)), len(available)) or [[]]:
        pens = dict(zip(shown, available, strict=False))
        series = [Series("Mean of the rows", style.MEAN_PEN, curve, _MEMBERS) for curve in means]
        for curve in curves:
            if pen := pens.get(curve.label):
                series.append(Series(names[curve.label], replace(pen, width=2.2) if curve.members else pen, curve, pen))
        drawings, swatches = [], {}
        for feature in features:
            own = [line for line in series if line.curve.feature == feature]
            swatches.update({line.label: marks.swatch(line.pen) for line in own})
            draw = partial(curve_figure, own, heights, output, relative_to, say)
            drawings.append((draw, len(say.results.feature_named[feature].levels)))
        key = legend((mark, label) for label, mark in swatches.items()) if len(swatches) > 1 else None
        bands += figure_bands(drawings, key)
    remarks = _how_to_read(every, heights, output, say), level_note(features, say), remark
    return with_footnote(bands, " ".join(filter(None, remarks)))


def _how_to_read(curves: Sequence[Curve], axis: Span, output: str | None, say: Phrasing) -> str:
    flags = [flag for curve in curves for line in (curve.plausible, *curve.members_plausible) for flag in line]
    heights = [value for curve in curves for value in curve.predictions]
    members = [value for curve in curves for line in curve.members for value in line]
    cutoff = say.cutoff_on_scale() if output == say.results.output.explained else None
    set_rows = min((curve.member_rows for curve in curves if curve.members), default=0)
    has_means = any(curve.rows for curve in curves)
    remarks = {
        "The vertical axis is logarithmic.": say.in_factors,
        "Thin lines are single sampled rows.": set_rows == 1,
        f"Each thin line is the mean of {set_rows} or more similar rows.": set_rows > 1,
        "A few of them lie beyond the axis.": not all(map(axis.holds, members)),
        "Means are geometric.": has_means and say.in_factors,
        f"Means are weighted by {say.weighting}.": has_means and say.results.data.weight,
        "Bands are 95% intervals for the means.": any(curve.low for curve in curves),
        "Outlined marks are real values.": any(curve.own is not None for curve in curves),
        "Grey stretches are implausible.": False in flags,
        "Plausibility was not judged: the data have too few rows.": None in flags,
        "The dashed level is the cutoff.": cutoff is not None and min(heights) <= cutoff <= max(heights),
    }
    return applicable(remarks)


def figure_bands(drawings: Sequence[tuple[Callable[[str], Chart], int]], key: Items | None) -> list[Box]:
    """Each drawing is a function of the size, with the number of levels along its axis."""
    # A category with many levels needs the page's whole width for their names.
    small = [draw for draw, levels in drawings if levels <= _MANY_LEVELS]
    if len(small) == 1:
        small = []  # a lone small figure would leave half a row empty
    size, across = ("half", 2) if len(small) in (2, 4) else ("third", 3)
    # Every band has the legend, since any may start a page. So that it is not on every row, a band takes two.
    step = 2 * across if key else across
    rows = [[draw(size) for draw in small[start : start + step]] for start in range(0, len(small), step)]
    rows += [[_responsive(draw)] for draw, _ in drawings if draw not in small]
    return [Box([key, *row] if key else row) for row in rows]


def _responsive(draw: Callable[[str], Chart]) -> Chart:
    """A wide figure with a narrow one for phones. `draw` takes the size."""
    narrow = draw("half")
    return replace(draw("wide"), narrow_source=narrow.source, narrow_key=narrow.key)


def _columns(
    columns: Sequence[LabelledAttribution], names: dict[str, str], output: str | None, say: Phrasing, title: str = ""
) -> list[Box]:
    """`names` are the headings by label, in the order of any curves above, so that a column keeps its curve's pen."""
    parts = by_size([part for column in columns for part in column.contributions])
    players = list(dict.fromkeys(part.feature for part in parts))
    if len(players) > _PLAYERS_A_TABLE + 1:
        players = players[:_PLAYERS_A_TABLE]
    span = Span.of([0, *(part.low for part in parts), *(part.high for part in parts)])
    pen_of: dict[str, style.Pen] = {}
    for labels in chunks(list(names), len(style.PENS)):
        pen_of.update(zip(labels, style.PENS, strict=False))

    bands, quantity = [], say.contribution_name
    for shown in chunks(columns, _COLUMNS_A_TABLE):
        pens = [pen_of[column.label] for column in shown]
        drawn = list(zip(shown, pens if len(set(pens)) == len(pens) else style.PENS, strict=False))
        figure, heading = side_by_side(drawn, players, span, say), Row("Feature")
        figure.title, figure.note = title or f"{quantity} of each feature", say.scale_name(output)
        for column, pen in drawn:
            figure.numbers += contribution_numbers(column.contributions, quantity, names[column.label], say)
            heading.cells.append(numeric(names[column.label], mark=marks.swatch(pen, line=False)))
        role = "splits many" if shown[2:] else "splits"
        table = Tabular(f"{figure.title}, in numbers", [heading], _rows(shown, players, say), role)
        bands.append(Box([figure, half(table)]))
    return bands


def _rows(columns: Sequence[LabelledAttribution], players: list[str], say: Phrasing) -> list[Row]:
    by_player = [{part.feature: part for part in column.contributions} for column in columns]
    rests = [[part.value for part in column.contributions if part.feature not in players] for column in columns]
    values = [parts[player].value for parts in by_player for player in players if player in parts]
    values += [sum(rest) for rest in rests]
    text_of = dict(zip(values, say.contributions(values), strict=True))

    def cell(part: Contribution | None) -> Cell:
        return numeric("not used") if part is None else numeric(text_of[part.value], say.plus_minus(part.half_width))

    rows = [Row(say.feature(player), *(cell(parts.get(player)) for parts in by_player)) for player in players]
    if others := max(len(rest) for rest in rests):
        rows.append(number_row(counted(others, "other"), *(text_of[sum(rest)] for rest in rests)))
    totals = {
        say.baseline.capitalize(): [column.baseline for column in columns],
        "Prediction": [column.prediction for column in columns],
    }
    for label, levels in totals.items():
        rows.append(number_row(label, *("–" if level is None else say.level(level) for level in levels), role="total"))
    return rows
