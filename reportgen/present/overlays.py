"""The comparisons that lay curves over one another and columns of contributions side by side.

Figures go in bands, which stay on one page, so that a big section runs over pages and is never squeezed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from reportgen.core.numbers import aligned, counted, number, percent
from reportgen.present import marks, style
from reportgen.present.blocks import (
    Block,
    Cell,
    Figure,
    Group,
    Items,
    Mark,
    Name,
    Plotted,
    Row,
    Table,
    Text,
    chunks,
    footnote,
    half,
    legend,
    numeric,
)
from reportgen.present.canvas import responsive
from reportgen.present.csv import contribution_numbers
from reportgen.present.curves import Series, curve_figure
from reportgen.present.figures import heat_map, side_by_side
from reportgen.present.style import Span, span_without_extremes
from reportgen.present.waterfall import level_note
from reportgen.review.wording import Phrasing
from reportgen.schema.effects import ConditionalResult
from reportgen.schema.explanations import DEFAULT_REFERENCE, Contribution, Curve, by_size
from reportgen.schema.overlays import (
    Charted,
    FeaturesResult,
    InstancesResult,
    InteractionResult,
    LabelledAttribution,
    ModelsResult,
    Relativity,
    SubsetsResult,
)

_MANY_LEVELS = 12
_MEMBERS = style.Pen("#5f88b3", marker="", width=0.5)
_COLUMNS_A_TABLE = 4
_PLAYERS_A_TABLE = 10


def overlay(result: Charted, say: Phrasing) -> list[Block]:
    names = _series_names(result, say)
    return [*curve_bands(result.curves, names, result.output, say), *_columns(result.splits, names, result.output, say)]


def _series_names(result: Charted, say: Phrasing) -> dict[str, str]:
    """The labels of the curves and the columns, as the page shows them."""

    def shown(label: str) -> str:
        if result.compare in ("models", "features"):
            return say.model(label)
        if result.compare == "instances":
            return say.instance(label)
        if result.compare == "references" and label == DEFAULT_REFERENCE:
            return "main reference"  # "default" would mislead in a report on loans
        return f"{say.feature(result.by)}: {label}" if result.by else label

    labels = [curve.label for curve in result.curves] + [column.label for column in result.splits]
    return {label: shown(label) for label in labels}


def models(result: ModelsResult, say: Phrasing) -> Iterator[Block]:
    yield from overlay(result, say)
    if not result.relativities:
        return
    heading = Row(
        "Level or band", *map(numeric, ["Taken at", f"Share of {say.weight_name}", *map(say.model, result.models)])
    )
    rows = []
    for feature in dict.fromkeys(entry.feature for entry in result.relativities):
        rows.append(Row(Cell(say.with_unit(feature), span=len(heading.cells)), role="group"))
        rows += [_relativity_row(entry, result, say) for entry in result.relativities if entry.feature == feature]
    note: list[Text] = [
        "Each is the prediction at each level, or at the median of each band, over that at the base, which has "
        "the largest share. The other features keep the values of ",
        Name(say.instance(result.instance or "")),
        ", so a model with interactions has other relativities for other rows.",
    ]
    if any(entry.plausible is False for entry in result.relativities):
        note.append(" † marks what is implausible with those values.")
    numbers = [
        Plotted(
            quantity="Relativity",
            series=say.model(model),
            feature=entry.feature,
            at=entry.low,
            up_to=None if entry.high == entry.low else entry.high,
            value=entry.relativities[model],
            plausible=entry.plausible,
        )
        for entry in result.relativities
        for model in result.models
    ]
    yield Table("Relativities by level or band", [heading], rows, "plain relativities", [note], numbers=numbers)


def _relativity_row(entry: Relativity, result: ModelsResult, say: Phrasing) -> Row:
    ends = [entry.low] if entry.high == entry.low else [entry.low, entry.high]
    label = Name(" to ".join(say.value(entry.feature, end, unit=False, digits=4) for end in ends))
    return Row(
        [label, " (base)" if entry.base else "", " †" if entry.plausible is False else ""],
        numeric(say.value(entry.feature, entry.value, unit=False) if ends[1:] else ""),
        numeric(percent(entry.share)),
        *(numeric(say.factor(entry.relativities[model])) for model in result.models),
        role="implausible" if entry.plausible is False else "",
    )


def features(result: FeaturesResult, say: Phrasing) -> list[Group]:
    notes = {name: f"mean move {say.scale.short_size(size)}" for name, size in result.numbers["sensitivity"].items()}
    own = say.results.main[result.models[0], result.instance or ""].prediction if say.in_factors else None
    return curve_bands(result.curves, _series_names(result, say), result.output, say, notes=notes, relative_to=own)


def instances(result: InstancesResult, say: Phrasing) -> Iterator[Block]:
    names = _series_names(result, say)
    yield from curve_bands(result.curves, names, result.output, say)
    headings = {label: f"against {name}" for label, name in names.items()}
    yield from _columns(
        result.splits, headings, result.output, say, f"Part of the gap to {say.instance(result.instance)}"
    )


def subsets(result: SubsetsResult, say: Phrasing) -> Iterator[Block]:
    if result.subsets:
        means = aligned([subset.mean for subset in result.subsets])
        rows = [
            Row(subset.label, numeric(number(subset.rows, trim=True)), numeric(mean))
            for subset, mean in zip(result.subsets, means, strict=True)
        ]
        title = "Weighted mean prediction" if say.results.data.weight else "Mean prediction"
        heading = Row(say.feature(result.by or ""), numeric("Rows"), numeric(title))
        yield Table(title, [heading], rows, "plain narrow-table")
    yield from overlay(result, say)


def interaction(result: InteractionResult, say: Phrasing) -> list[Group]:
    if result.curves:
        note = level_note([name for name in result.features if name != result.curves[0].feature], say)
        return curve_bands(result.curves, _series_names(result, say), result.output, say, remark=note)
    figure = responsive(lambda size: heat_map(result.surface, size, result.output, say))
    note = "The dot is the instance. Implausible combinations are grey, and there too darker is higher."
    return [Group([figure, footnote(f"{note} {level_note(result.features, say)}".strip())])]


def conditional(result: ConditionalResult, say: Phrasing) -> list[Group]:
    if result.obstacle:
        return []
    marginal = say.results.main[result.model, result.instance]
    columns = [
        LabelledAttribution(
            label=label, baseline=one.baseline, prediction=one.prediction, contributions=one.contributions
        )
        for label, one in (("Marginal", marginal), ("Conditional", result))
    ]
    bands = _columns(columns, {column.label: column.label for column in columns}, result.output, say)
    return with_footnote(bands, _conditional_note(result, say))


def _conditional_note(result: ConditionalResult, say: Phrasing) -> str:
    whole = say.results.references[DEFAULT_REFERENCE].rows
    rows = counted(whole, "reference row") if result.rows == whole else f"{result.rows:,} of {whole:,} reference rows"
    sentences = [
        "Marginal values fill in unknown features from any row, and show what the model uses. Conditional values "
        "fill them in from rows like this one, and show what each feature reveals, so even one that the model "
        "ignores can get credit. They enter no reason or check.",
        f"They are estimates from {rows}. Their 95% margins cover the random draws and the chance in those rows, "
        "but not the bias of taking similar rows for equal ones, which is greatest for an unusual instance.",
        "The held-out error is that of guessing a row’s prediction from some of its features.",
    ]
    if result.constant:
        verb = "has" if len(result.constant) == 1 else "each have"
        sentences.append(f"{say.features(result.constant)} {verb} one value throughout, and so no credit.")
    return " ".join(sentences)


def with_footnote(bands: list[Group], note: str) -> list[Group]:
    """The note stays on one page with the last band."""
    return [*bands[:-1], Group([*bands[-1].blocks, footnote(note)])]


def curve_bands(
    curves: Sequence[Curve],
    names: Mapping[str, str],
    output: str | None,
    say: Phrasing,
    *,
    means: Sequence[Curve] = (),
    notes: Mapping[str, str] | None = None,
    relative_to: float | None = None,
    remark: str = "",
) -> list[Group]:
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

    bands: list[Group] = []
    for shown in chunks(labels, len(available)) or [[]]:
        pens = dict(zip(shown, available, strict=False))
        series = [Series("Mean of the rows", style.MEAN_PEN, curve, _MEMBERS) for curve in means]
        series += [_series(curve, names[curve.label], pens[curve.label]) for curve in curves if curve.label in pens]
        figures = []
        swatches: dict[str, Mark] = {}
        for feature in features:
            own = [line for line in series if line.curve.feature == feature]
            swatches |= {line.label: marks.swatch(line.pen) for line in own}
            at_size = partial(curve_figure, own, heights, output=output, say=say, relative_to=relative_to)
            figure = responsive(at_size) if feature in wide else at_size(small_size)
            figure.note = (notes or {}).get(feature, "")
            figures.append(figure)
        key = legend((mark, label) for label, mark in swatches.items()) if len(swatches) > 1 else None
        bands += into_bands(figures, across, key)
    remarks = _how_to_read(every, output, say), level_note(features, say), remark
    return with_footnote(bands, " ".join(filter(None, remarks)))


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


def into_bands(figures: list[Figure], across: int, key: Items | None) -> list[Group]:
    """Every band has the legend, since any may start a page. So that it is not on every row, a band takes two."""
    small = [figure for figure in figures if figure.size != "wide"]
    step = 2 * across if key else across
    rows = [small[start : start + step] for start in range(0, len(small), step)]
    rows += [[figure] for figure in figures if figure.size == "wide"]
    return [Group([key, *row] if key else row) for row in rows]


def _columns(
    columns: Sequence[LabelledAttribution],
    names: Mapping[str, str],
    output: str | None,
    say: Phrasing,
    title: str = "",
) -> list[Group]:
    """`names` are the headings by label, in the order of any curves above, so that a column keeps its curve's pen."""
    parts = by_size([part for column in columns for part in column.contributions])
    players = list(dict.fromkeys(part.feature for part in parts))
    if len(players) > _PLAYERS_A_TABLE + 1:
        players = players[:_PLAYERS_A_TABLE]
    span = Span.of([0, *(part.low for part in parts), *(part.high for part in parts)])
    pen_of: dict[str, style.Pen] = {}
    for labels in chunks(list(names), len(style.PENS)):
        pen_of.update(zip(labels, style.PENS, strict=False))

    bands = []
    for shown in chunks(columns, _COLUMNS_A_TABLE):
        pens = [pen_of[column.label] for column in shown]
        if len(set(pens)) < len(pens):
            pens = list(style.PENS)
        drawn = list(zip(shown, pens, strict=False))
        figure = side_by_side(drawn, players, span, say)
        figure.title = title or f"{say.scale.contribution_name} of each feature"
        figure.axis, figure.note = say.scale.contribution_name, say.scale_name(output)
        for column in shown:
            quantity = say.scale.contribution_name
            figure.numbers += contribution_numbers(column.contributions, quantity, names[column.label], say)
        heading = Row(
            "Feature", *(numeric(names[column.label], mark=marks.swatch(pen, line=False)) for column, pen in drawn)
        )
        role = "splits many" if shown[2:] else "splits"
        table = Table(f"{figure.title}, in numbers", [heading], _rows(shown, players, say), role)
        bands.append(Group([figure, half(table)]))
    return bands


def _rows(columns: Sequence[LabelledAttribution], players: list[str], say: Phrasing) -> list[Row]:
    by_player = [{part.feature: part for part in column.contributions} for column in columns]
    rests = [[part.value for part in column.contributions if part.feature not in players] for column in columns]
    values = [parts[player].value for parts in by_player for player in players if player in parts]
    values += [sum(rest) for rest in rests]
    text_of = dict(zip(values, say.contributions(values), strict=True))

    def cell(part: Contribution | None) -> Cell:
        return numeric("not used") if part is None else numeric(text_of[part.value], say.interval(part))

    rows = [Row(say.feature(player), *(cell(parts.get(player)) for parts in by_player)) for player in players]
    if others := max(len(rest) for rest in rests):
        rows.append(Row(counted(others, "other"), *(numeric(text_of[sum(rest)]) for rest in rests)))
    totals = {
        say.scale.baseline.capitalize(): [column.baseline for column in columns],
        "Prediction": [column.prediction for column in columns],
    }
    for label, levels in totals.items():
        rows.append(
            Row(label, *(numeric("–" if level is None else say.level(level)) for level in levels), role="total")
        )
    return rows
