"""How the model responds over the whole table: mean curves and importance, local effects, and pairs."""

from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.colors import to_hex, to_rgb

from reportgen.core.numbers import aligned, counted, listing
from reportgen.present import marks, style
from reportgen.present.blocks import (
    Block,
    Cell,
    Group,
    Name,
    Paragraph,
    Plotted,
    Row,
    Table,
    bounded,
    footnote,
    half,
    numeric,
)
from reportgen.present.canvas import responsive
from reportgen.present.curves import effect_figure, effect_legend
from reportgen.present.figures import beeswarm, importance_bars
from reportgen.present.overlays import curve_bands, into_bands, with_footnote
from reportgen.present.style import Span
from reportgen.review.effects import amounts, is_clear, on_scale, pair_name, population_rows_text
from reportgen.review.wording import Phrasing
from reportgen.schema.base import Estimate, Value
from reportgen.schema.effects import (
    LEAST_CELL_ROWS,
    AleResult,
    Bin,
    Interaction,
    Pair,
    PairsResult,
    PairSurface,
    PopulationResult,
)
from reportgen.schema.explanations import DEFAULT_REFERENCE, by_size

_MANY_LEVELS = 12
_SHOWN_PAIRS = 6
_SHOWN_INSTANCES = 10
_SHOWN_INDICES = 2
_DEEPEST_TINT = 0.5  # under which dark text still reads


def population(result: PopulationResult, say: Phrasing) -> list[Group]:
    means = [curve for curve in result.curves if curve.instance is None]
    own = [curve for curve in result.curves if curve.instance is not None]
    names = {curve.label: say.instance(curve.label) for curve in own}
    return [*curve_bands(own, names, result.output, say, means=means), _importance_band(result, say)]


def _importance_band(result: PopulationResult, say: Phrasing) -> Group:
    parts = by_size(result.splits[0].contributions)
    shown = len(result.swarms)
    bars = importance_bars(parts[:shown], say)
    has_intervals = any(part.half_width for part in parts)
    bars.title, bars.axis = "How much each feature weighs", "Mean absolute contribution"
    bars.note = "with 95% intervals" if has_intervals else "exact"
    swarm = beeswarm(result.swarms, say)
    swarm.title, swarm.axis = "Contributions across the rows", say.scale.contribution_name
    note = f"Scale: {say.scale_name(result.output)}. {_rows_text(result, say)} {_method_text(result, say)}"
    if len(parts) > shown:
        note += f" {counted(len(parts) - shown, 'smaller feature')} left out."
    return Group([bars, swarm, footnote(note)])


def _rows_text(result: PopulationResult, say: Phrasing) -> str:
    is_weighted, swarm = say.results.data.weight is not None, result.swarms[0]
    text = f"The bars are {'weighted means' if is_weighted else 'means'} over {population_rows_text(result, say)}"
    shown = swarm.rows or len(swarm.contributions)
    if shown < result.numbers["sample"]:
        text += f", and the dots show {shown:,} of them"
    if is_weighted and result.every_row and shown == result.numbers["sample"]:
        text += f". In the dots every row counts alike, whatever its {say.weight_name}"
    elif is_weighted:
        text += f", drawn by {say.weight_name}"
    if swarm.dot_rows == 1:
        return f"{text}. Each dot is one row."
    return f"{text}. Each dot is the mean of {swarm.dot_rows} or more similar rows, so single rows reach further."


def _method_text(result: PopulationResult, say: Phrasing) -> str:
    background = result.numbers["background"]
    rows = counted(background, "reference row")
    if result.contributions == "exact":
        return f"Each row is explained exactly, against the whole reference of {counted(background, 'row')}."
    if result.contributions == "own draws":
        return f"Each row is explained against its own draw of {rows}; that noise makes the bars slightly too long."
    reference_rows = say.results.references[DEFAULT_REFERENCE].rows
    against = (
        f"all {rows}" if background == reference_rows else f"{background:,} of the {reference_rows:,} reference rows"
    )
    return f"The contributions are estimates, against {against}, and the intervals allow for their error."


def local_effects(result: AleResult, say: Phrasing) -> list[Group]:
    if not result.curves:
        return []
    effects = [effect for curve in result.curves for effect in (curve, curve.dependence)]
    rounding = say.results.usual_rounding(result.models[0])
    # A curve of rounding errors must not fill the axis.
    ends = [value for effect in effects for value in (*effect.low, *effect.high) if abs(value) > rounding]
    draw = partial(effect_figure, heights=Span.of([0.0, *ends]).padded(0.05), output=result.output, say=say)

    small = [curve for curve in result.curves if curve.ordered or len(curve.grid) <= _MANY_LEVELS]
    if len(small) == 1:
        small = []  # a lone small figure would leave half a row empty
    size, across = ("half", 2) if len(small) in (2, 4) else ("third", 3)
    figures = [draw(curve, size) for curve in small]
    figures += [responsive(partial(draw, curve)) for curve in result.curves if curve not in small]
    return with_footnote(into_bands(figures, across, effect_legend()), _how_to_read(result, say))


def _how_to_read(result: AleResult, say: Phrasing) -> str:
    remarks = [
        f"Scale: {say.scale_name(result.output)}, relative to each curve’s mean.",
        "The effect within the data adds up small steps, each taken only by the rows that lie there (accumulated local "
        "effects). The mean profile moves rows to every value, however unrealistic (partial dependence).",
        "Bands, bars and ranges in brackets are 95% intervals.",
    ]
    if say.results.data.weight:
        remarks.append(f"Means are weighted by {say.weighting}.")
    if not all(curve.ordered for curve in result.curves):
        remarks.append("Levels with similar rows stand together, and only the steps between neighbours mean anything.")
    if any(curve.left_out for curve in result.curves):
        remarks.append("Rows are left out for a missing number, a rare level or a value beyond the curve’s ends.")
    return " ".join(remarks)


def interacting_pairs(result: PairsResult, say: Phrasing) -> Iterator[Block]:
    """The strongest pairs, the surface of one, and each instance's largest interactions."""
    if shown_pairs(result):
        tables = [half(_strongest_table(result, say))]
        if result.surface:
            reading = Paragraph(_reading(result.surface, result, say), "reading")
            tables.append(half(_surface_table(result.surface, result, say), reading))
        yield Group([*tables, footnote(_pairs_note(result, say))])

    rows = _instance_rows(result, say)
    note = _instance_note(result, len(rows), say)
    if rows:
        measured = " of those measured" if result.features or result.screened else ""
        heading = Row("Instance", Cell(f"Its largest interaction{measured}", span=2), Cell("The next", span=2))
        table = Table("Interactions of the instances", [heading], rows[:_SHOWN_INSTANCES], "pairs indices", [note])
        table.numbers = [
            _pair_number(f"Interaction{_scale(result, say)}", index.features, index, result, index.instance)
            for index in result.interactions
            if index.value
        ]
        yield Group([table])
    elif note:
        yield Group([footnote(note)])


def shown_pairs(result: PairsResult) -> list[Pair]:
    return [pair for pair in result.pairs[:_SHOWN_PAIRS] if pair.strength]


def _numbers(values: list[float], result: PairsResult, *, signed: bool, digits: int = 3) -> list[str]:
    """With one precision."""
    if result.scale == "log":
        return list(map(amounts(result).contribution, values))
    return aligned(values, digits, signed=signed)


def _estimate_cells(estimates: Sequence[Estimate], result: PairsResult, *, signed: bool) -> list[Cell]:
    ends = [end for estimate in estimates for end in (estimate.value, estimate.low, estimate.high)]
    texts = _numbers(ends, result, signed=signed)
    return [
        numeric(value, "" if low == high else f"{low} to {high}".replace("×\u00a0", ""))
        for value, low, high in zip(texts[::3], texts[1::3], texts[2::3], strict=True)
    ]


def _pair_number(
    quantity: str, pair: tuple[str, str], size: Estimate, result: PairsResult, series: str = ""
) -> Plotted:
    shown = bounded(size, amounts(result).shown)
    return Plotted(quantity=quantity, series=series, feature=pair[0], second_feature=pair[1], **shown)


def _strongest_table(result: PairsResult, say: Phrasing) -> Table:
    """Its numbers include the pairs that it has no room for."""
    pairs, quantity = shown_pairs(result), "Typical size of the interaction"
    longest = max(pair.high for pair in pairs)
    rows = [
        Row(pair_name(pair.features, say), Cell(mark=marks.strength_bar(pair.estimate, longest), role="mark"), cell)
        for pair, cell in zip(
            pairs, _estimate_cells([pair.estimate for pair in pairs], result, signed=False), strict=True
        )
    ]
    sizes = [
        _pair_number(quantity + _scale(result, say), pair.features, pair.estimate, result)
        for pair in result.pairs
        if pair.strength
    ]
    heading = Row("Strongest pairs", Cell(quantity, role="number", span=2))
    return Table("Strongest pairs", [heading], rows, "pairs strengths", numbers=sizes)


def bin_name(feature: str, part: Bin, say: Phrasing) -> str:
    if part.kind != "range":
        return "other" if part.kind == "other" else say.value(feature, part.value, unit=False)
    above, up_to = (say.value(feature, end, unit=False) for end in (part.above, part.up_to))
    if part.above is None:
        return f"up to {up_to}"
    beyond = "after" if say.results.feature_named[feature].kind == "date" else "over"
    return f"{beyond} {above}" if part.up_to is None else f"{above} to {up_to}"


def _surface_table(surface: PairSurface, result: PairsResult, say: Phrasing) -> Table:
    values = [cell.value for row in surface.cells for cell in row if cell]
    texts = dict(zip(values, _numbers(values, result, signed=True, digits=2), strict=True))
    largest = max(map(abs, values))

    def shown(cell: Estimate | None) -> Cell:
        if cell is None:
            return Cell("–")
        return Cell(
            texts[cell.value].replace("×\u00a0", "×"), colour=_tint(cell.value / largest) if is_clear(cell) else ""
        )

    cells = [[shown(cell) for cell in row] for row in surface.cells]
    (down, across), names = surface.features, []
    for feature, bins in zip(surface.features, surface.bins, strict=True):
        names.append([bin_name(feature, part, say) for part in bins])
    # The longer words go down the side, where they have room.
    if _longest_word(names[1]) > _longest_word(names[0]):
        down, across, names, cells = across, down, names[::-1], [list(row) for row in zip(*cells, strict=True)]
    header = [
        Row("", Cell(say.with_unit(across), span=len(names[1])), role="across"),
        Row(Cell(say.with_unit(down), role="down"), *names[1]),
    ]
    rows = [Row(name, *row) for name, row in zip(names[0], cells, strict=True)]
    means = list(_cell_numbers(surface, result, say))
    return Table(pair_name(surface.features, say), header, rows, "pairs surface", numbers=means)


def _reading(surface: PairSurface, result: PairsResult, say: Phrasing) -> str:
    """Reads the largest clear cell aloud, as an example."""
    clear = [
        (cell.value, (first, second))
        for first, row in zip(surface.bins[0], surface.cells, strict=True)
        for second, cell in zip(surface.bins[1], row, strict=True)
        if cell and is_clear(cell)
    ]
    if not clear:
        return "No cell is clearly above or below what the separate effects give."
    value, bins = max(clear, key=lambda entry: abs(entry[0]))
    places = (
        f"{say.feature(feature)} is {'any other' if part.kind == 'other' else bin_name(feature, part, say)}"
        for feature, part in zip(surface.features, bins, strict=True)
    )
    (size,) = _numbers([abs(value)], result, signed=False, digits=2)
    relation = f"{size} {'above' if value > 0 else 'below'}"
    about = "about " if result.route == "sampled" else ""
    scale = on_scale(result, say)
    if result.scale == "log":
        relation, scale = amounts(result).relation(value), ""
    return (
        f"For example, where {' and '.join(places)}, their joint effect is on average {about}{relation} what their "
        f"separate effects give{scale}."
    )


def _longest_word(names: list[str]) -> int:
    return max((len(word) for name in names for word in name.split()), default=0)


def _tint(share: float) -> str:
    """For a share of the largest size, from −1 to 1."""
    depth = _DEEPEST_TINT * abs(share)
    red, green, blue = (1 - depth * (1 - channel) for channel in to_rgb(style.RAISES if share > 0 else style.LOWERS))
    return to_hex((red, green, blue))


def _scale(result: PairsResult, say: Phrasing) -> str:
    return ", as a factor" if result.scale == "log" else on_scale(result, say)


def _cell_numbers(surface: PairSurface, result: PairsResult, say: Phrasing) -> Iterator[Plotted]:
    for first, row in zip(surface.bins[0], surface.cells, strict=True):
        for second, cell in zip(surface.bins[1], row, strict=True):
            if cell:
                yield Plotted(
                    quantity=f"Mean interaction{_scale(result, say)}",
                    feature=surface.features[0],
                    at=_start(first),
                    up_to=first.up_to,
                    second_feature=surface.features[1],
                    second_at=_start(second),
                    second_up_to=second.up_to,
                    **bounded(cell, amounts(result).shown),
                )


def _start(part: Bin) -> Value:
    return {"value": part.value, "range": part.above, "other": "(other)"}[part.kind]


def _instance_rows(result: PairsResult, say: Phrasing) -> list[Row]:
    """None where no instance has a clear interaction."""
    by_instance: dict[str, list[Interaction]] = {index.instance: [] for index in result.interactions}
    for index in result.interactions:
        if is_clear(index) and len(by_instance[index.instance]) < _SHOWN_INDICES:
            by_instance[index.instance].append(index)
    shown = [index for indices in by_instance.values() for index in indices]
    if not shown:
        return []
    sizes, rows = iter(_estimate_cells(shown, result, signed=True)), []
    for instance, indices in by_instance.items():
        cells = [cell for index in indices for cell in (Cell(Name(pair_name(index.features, say))), next(sizes))]
        if len(indices) < _SHOWN_INDICES:
            cells.append(Cell("–", span=2 * (_SHOWN_INDICES - len(indices))))
        rows.append(Row(_instance_name(instance, result, say), *cells))
    return rows


def _instance_name(name: str, result: PairsResult, say: Phrasing) -> str:
    output = say.results.instance_named[name].output
    return say.instance(name) + ("" if output == result.output else f" ({say.response_name(output)})")


def _pairs_note(result: PairsResult, say: Phrasing) -> str:
    beyond = "the factor that two features bring" if result.scale == "log" else "what two features add"
    weighted = f", weighted by {say.weighting}" if say.results.data.weight else ""
    remarks = [
        f"An interaction is {beyond} together, beyond their separate effects.",
        f"Its typical size is over the {counted(result.rows, 'row')} of the data{weighted}.",
        f"Scale: {_scale_name(result, say)}.",
    ]
    if result.surface:
        raises = "orange raises the prediction, and blue lowers it"
        remarks.append(f"Each cell is the mean interaction of the rows in it: {raises}.")
        if result.surface.features != result.pairs[0].features:
            remarks.append("The cells are of the strongest clear pair without a group.")
        if any(part.kind == "range" for bins in result.surface.bins for part in bins):
            remarks.append("A range includes its upper end.")
        if any(cell is None for row in result.surface.cells for cell in row):
            remarks.append(f"A dash stands for fewer than {LEAST_CELL_ROWS} rows.")
    if result.route == "sampled":
        unshaded = "; a cell without colour may hold no interaction" if result.surface else ""
        remarks.append(f"Sizes are estimates, with 95% intervals in small print{unshaded}.")
    if result.screened:
        remarks.append("A first sample chose the features to measure, so a stronger pair may be missing.")
    if result.saturated:
        remarks.append("Some probabilities are too near 0 or 1 for this scale, which can pass for interaction.")
    return " ".join(remarks)


def _scale_name(result: PairsResult, say: Phrasing) -> str:
    name, unit = say.response_name(result.output), say.results.output.unit
    if result.scale == "prediction":
        return f"{name} ({unit})" if unit else name
    if result.scale == say.results.output.scale:
        return f"{name}, as {'factors' if result.scale == 'log' else result.scale}"
    return f"{name},{on_scale(result, say)}, where the model adds up its parts; not the scale of the contributions"


def _instance_note(result: PairsResult, count: int, say: Phrasing) -> str:
    remarks = []
    if count:
        remarks.append(
            "An instance’s interactions are measured against the reference, and its contributions already include them."
        )
        if result.scale != say.results.output.scale:
            remarks.append(f"Unlike the contributions, they are{on_scale(result, say)}.")
        if any(index.low < index.high for index in result.interactions):
            remarks.append("Estimates are listed, with 95% intervals, only where they are clearly there.")
    elif result.interactions and shown_pairs(result):
        remarks.append("No instance shows a clear interaction.")
    if count and result.features:
        remarks.append(f"Only pairs among {say.features(result.features)} were measured.")
    if count > _SHOWN_INSTANCES:
        remarks.append(f"The first {_SHOWN_INSTANCES} of {count:,} instances are shown.")
    if result.unmeasured:
        remarks.append(f"The budget is too small to measure {listing(map(say.instance, result.unmeasured))}.")
    return " ".join(remarks)
