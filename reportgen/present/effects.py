"""How the model responds over the whole table: its predictions, mean curves, importance, local effects and pairs."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

from reportgen.core.numbers import aligned, counted, listing, number, percent
from reportgen.present import marks, style
from reportgen.present.blocks import Block, Box, Paragraph, Plotted, Section, Tabular, footnote, half, legend
from reportgen.present.figures import EFFECT_PENS, beeswarm, effect_figure, importance_bars, mixed, prediction_histogram
from reportgen.present.outline import Outline, caveat_list, presents
from reportgen.present.overlays import curve_bands, figure_bands, with_footnote
from reportgen.present.style import Span
from reportgen.present.text import Cell, Name, Row, applicable, numeric
from reportgen.review.effects import amounts, on_scale, pair_name, population_rows_text
from reportgen.review.wording import Phrasing, spaced
from reportgen.schema import effects as records
from reportgen.schema.base import Estimate, Value
from reportgen.schema.effects import Bin, Pair, PairsResult, PairSurface, PopulationResult
from reportgen.schema.explanations import DEFAULT_REFERENCE, by_size
from reportgen.schema.records import Overview

_SHOWN_PAIRS = 6
_SHOWN_INSTANCES = 10
_SHOWN_INDICES = 2
_DEEPEST_TINT = 0.5  # under which dark text still reads


def whole_table(outline: Outline) -> Iterator[Section]:
    """With the limits that hold for every explanation of the model."""
    results, say = outline.results, outline.say
    record = next((record for record in results.overview if record.model == results.models[0].name), None)
    blocks: list[Block] = []
    if record:
        lead = Paragraph(_overview_sentence(record, say))
        blocks.append(Box([half(lead), prediction_histogram(record, say)]) if record.edges else lead)
    blocks += caveat_list(outline.general_caveats, say, named=True)
    if blocks:
        yield Section("whole-table", "The model as a whole", blocks, role="comparison")


def _overview_sentence(record: Overview, say: Phrasing) -> str:
    results = say.results
    rows = f"all {counted(record.rows, 'row')}"
    if record.rows < results.data.rows:
        rows = f"the {record.rows:,} of {results.data.rows:,} rows that it could predict for"
    opening, model = f"Over {rows}{say.weighted},", say.model(record.model)
    if record.mean is None:
        ranked = sorted(record.class_shares.items(), key=lambda item: -item[1])
        return f"{opening} {model} predicts {listing(f'{label} for {percent(share)}' for label, share in ranked)}."

    unit = spaced(results.output.unit)
    sentence = f"{opening} the mean prediction of {model} is {number(record.mean)}{unit}."
    low, high = record.quantiles[1], record.quantiles[-2]
    if number(low) != number(high):
        # One precision, unless the lower end would lose all but a digit.
        ends = aligned([low, high]) if abs(low) >= abs(high) / 100 else [number(low, 2), number(high)]
        sentence += f" The middle 90% run from {ends[0]} to {ends[1]}{unit}."
    if results.decision is None or record.adverse_rate is None:
        return sentence
    sentence += f" The outcome is {results.decision.adverse_outcome} for {percent(record.adverse_rate)}"
    others = [
        f"{percent(other.adverse_rate)} under {say.model(other.model)}"
        + (f" (of its {counted(other.rows, 'row')})" if other.rows != record.rows else "")
        for other in results.overview
        if other is not record and other.adverse_rate is not None
    ]
    return f"{sentence}, against {listing(others, 3)}." if others else f"{sentence}."


@presents("population")
def population(result: PopulationResult, say: Phrasing) -> list[Box]:
    parts, shown = by_size(result.splits[0].contributions), len(result.swarms)
    bars = importance_bars(parts[:shown], say)
    bars.note = "with 95% intervals" if any(part.half_width for part in parts) else "exact"
    note = f"Scale: {say.scale_name(result.output)}. {_rows_text(result, say)} {_method_text(result, say)}"
    if len(parts) > shown:
        note += f" {counted(len(parts) - shown, 'smaller feature')} left out."
    return [*curve_bands(result, say), Box([bars, beeswarm(result.swarms, say), footnote(note)])]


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
    background, whole = result.numbers["background"], say.results.references[DEFAULT_REFERENCE].rows
    rows = counted(background, "reference row")
    if result.contributions == "exact":
        return f"Each row is explained exactly, against the whole reference of {counted(background, 'row')}."
    if result.contributions == "own draws":
        return f"Each row is explained against its own draw of {rows}; that noise makes the bars slightly too long."
    against = f"all {rows}" if background == whole else f"{background:,} of the {whole:,} reference rows"
    return f"The contributions are estimates, against {against}, and the intervals allow for their error."


@presents("ale")
def local_effects(result: records.AleResult, say: Phrasing) -> list[Box]:
    if not result.curves:
        return []
    effects = [effect for curve in result.curves for effect in (curve, curve.dependence)]
    rounding = say.results.usual_rounding(result.models[0])
    # A curve of rounding errors must not fill the axis.
    ends = [value for effect in effects for value in (*effect.low, *effect.high) if abs(value) > rounding]
    heights = Span.of([0.0, *ends]).padded(0.05)
    drawings = [
        (partial(effect_figure, curve, heights, result.output, say), 0 if curve.ordered else len(curve.grid))
        for curve in result.curves
    ]
    note = (
        f"Scale: {say.scale_name(result.output)}, relative to each curve’s mean. The effect within the data adds up "
        "small steps, each taken only by the rows that lie there (accumulated local effects). The mean profile moves "
        "rows to every value, however unrealistic (partial dependence). Bands, bars and ranges in brackets are 95% "
        "intervals."
    )
    if fewer := [curve.dependence_rows for curve in result.curves if 0 < (curve.dependence_rows or 0) < curve.rows]:
        note += f" The mean profile is over {fewer[0]:,} of the rows, drawn at random."
    if say.results.data.weight:
        note += f" Means are weighted by {say.weighting}."
    if not all(curve.ordered for curve in result.curves):
        note += " Levels with similar rows stand together, and only the steps between neighbours mean anything."
    if any(curve.left_out for curve in result.curves):
        note += " Rows are left out for a missing number, a rare level or a value beyond the curve’s ends."
    key = legend((marks.swatch(pen), name) for name, pen in EFFECT_PENS.items())
    return with_footnote(figure_bands(drawings, key), note)


@presents("pairs")
def interacting_pairs(result: PairsResult, say: Phrasing) -> Iterator[Block]:
    """The strongest pairs, the surface of one, and each instance's largest interactions."""
    pairs = [pair for pair in result.pairs if pair.strength]
    if pairs:
        tables = [half(_strongest_table(pairs, result, say))]
        tables += [_surface(result.surface, result, say)] if result.surface else []
        yield Box([*tables, footnote(_pairs_note(result, say))])
    unmeasured = listing(map(say.instance, result.unmeasured))
    unmeasured = f" The budget is too small to measure {unmeasured}." if unmeasured else ""
    if not all(index.covers(0) for index in result.interactions):
        yield Box([_instances_table(result, unmeasured, say)])
    elif note := ("No instance shows a clear interaction." if result.interactions and pairs else "") + unmeasured:
        yield Box([footnote(note.strip())])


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


def _pair_number(quantity: str, pair: Sequence[str], size: Estimate, result: PairsResult, series: str = "") -> Plotted:
    return Plotted.of(quantity, size, series, pair[0], second_feature=pair[1], shown=amounts(result).shown)


def _strongest_table(pairs: list[Pair], result: PairsResult, say: Phrasing) -> Tabular:
    """Its numbers include the pairs that it has no room for."""
    shown, quantity = pairs[:_SHOWN_PAIRS], "Typical size of the interaction"
    longest = max(pair.high for pair in shown)
    cells = iter(_estimate_cells([pair.estimate for pair in shown], result, signed=False))
    rows = [Row(pair_name(one.features, say), marks.strength_bar(one.estimate, longest), next(cells)) for one in shown]
    sizes = [_pair_number(quantity + _scale(result, say), pair.features, pair.estimate, result) for pair in pairs]
    heading = Row("Strongest pairs", Cell(quantity, role="number", span=2))
    return Tabular("Strongest pairs", [heading], rows, "pairs strengths", numbers=sizes)


def _bin_name(feature: str, part: Bin, say: Phrasing) -> str:
    if part.kind != "range":
        return "other" if part.kind == "other" else say.value(feature, part.value, unit=False)
    above, up_to = (say.value(feature, end, unit=False) for end in (part.above, part.up_to))
    if part.above is None:
        return f"up to {up_to}"
    beyond = "after" if say.results.feature_named[feature].kind == "date" else "over"
    return f"{beyond} {above}" if part.up_to is None else f"{above} to {up_to}"


def _surface(surface: PairSurface, result: PairsResult, say: Phrasing) -> Box:
    """Its table, and a sentence that reads it."""
    filled = [
        (cell, (first, second))
        for first, row in zip(surface.bins[0], surface.cells, strict=True)
        for second, cell in zip(surface.bins[1], row, strict=True)
        if cell
    ]
    values = [cell.value for cell, _ in filled]
    texts = dict(zip(values, _numbers(values, result, signed=True, digits=2), strict=True))

    def shown(cell: Estimate | None) -> Cell:
        if cell is None:
            return Cell("–")
        tint = 0 if cell.covers(0) else _DEEPEST_TINT * abs(cell.value / max(map(abs, values)))
        colour = mixed(style.RAISES if cell.value > 0 else style.LOWERS, "white", tint) if tint else ""
        return Cell(texts[cell.value].replace("×\u00a0", "×"), colour=colour)

    def place(axis: int, part: Bin) -> tuple[Value, ...]:
        start = {"value": part.value, "range": part.above, "other": "(other)"}[part.kind]
        return surface.features[axis], start, part.up_to

    cells, (down, across) = [[shown(cell) for cell in row] for row in surface.cells], surface.features
    names = [[_bin_name(surface.features[axis], part, say) for part in surface.bins[axis]] for axis in (0, 1)]
    # The longer words go down the side, where they have room.
    longest = [max(map(len, " ".join(side).split()), default=0) for side in names]
    if longest[1] > longest[0]:
        down, across, names, cells = across, down, names[::-1], [list(row) for row in zip(*cells, strict=True)]
    top = Row("", Cell(say.with_unit(across), span=len(names[1])), role="across")
    header = [top, Row(Cell(say.with_unit(down), role="down"), *names[1])]
    rows = [Row(name, *row) for name, row in zip(names[0], cells, strict=True)]
    quantity = f"Mean interaction{_scale(result, say)}"
    means = [
        Plotted.of(quantity, cell, "", *place(0, first), *place(1, second), shown=amounts(result).shown)
        for cell, (first, second) in filled
    ]
    reading = "No cell is clearly above or below what the separate effects give."
    if clear := [(cell.value, bins) for cell, bins in filled if not cell.covers(0)]:
        reading = _reading(*max(clear, key=lambda entry: abs(entry[0])), surface, result, say)
    table = Tabular(pair_name(surface.features, say), header, rows, "pairs surface", numbers=means)
    return half(table, Paragraph(reading, "reading"))


def _reading(value: float, bins: tuple[Bin, Bin], surface: PairSurface, result: PairsResult, say: Phrasing) -> str:
    """Reads one cell aloud, as an example."""
    places = " and ".join(
        f"{say.feature(feature)} is {'any other' if part.kind == 'other' else _bin_name(feature, part, say)}"
        for feature, part in zip(surface.features, bins, strict=True)
    )
    (size,) = _numbers([abs(value)], result, signed=False, digits=2)
    relation, scale = f"{size} {'above' if value > 0 else 'below'}", on_scale(result, say)
    if result.scale == "log":
        relation, scale = amounts(result).relation(value), ""
    mean = f"on average {'about ' if result.route == 'sampled' else ''}{relation}"
    return f"For example, where {places}, their joint effect is {mean} what their separate effects give{scale}."


def _instances_table(result: PairsResult, last_remark: str, say: Phrasing) -> Tabular:
    by_instance: dict[str, list[records.Interaction]] = {index.instance: [] for index in result.interactions}
    for index in result.interactions:
        if not index.covers(0) and len(by_instance[index.instance]) < _SHOWN_INDICES:
            by_instance[index.instance].append(index)
    shown = [index for indices in by_instance.values() for index in indices]
    sizes, rows = iter(_estimate_cells(shown, result, signed=True)), []
    for instance, indices in by_instance.items():
        cells = [cell for index in indices for cell in (Cell(Name(pair_name(index.features, say))), next(sizes))]
        if len(indices) < _SHOWN_INDICES:
            cells.append(Cell("–", span=2 * (_SHOWN_INDICES - len(indices))))
        output = say.results.instance_named[instance].output
        other_output = "" if output == result.output else f" ({say.response_name(output)})"
        rows.append(Row(say.instance(instance) + other_output, *cells))

    note = "An instance’s interactions are measured against the reference, and its contributions already include them."
    if result.scale != say.results.output.scale:
        note += f" Unlike the contributions, they are{on_scale(result, say)}."
    if any(index.low < index.high for index in result.interactions):
        note += " Estimates are listed, with 95% intervals, only where they are clearly there."
    if result.features:
        note += f" Only pairs among {say.features(result.features)} were measured."
    if len(rows) > _SHOWN_INSTANCES:
        note += f" The first {_SHOWN_INSTANCES} of {len(rows):,} instances are shown."
    measured = " of those measured" if result.features or result.screened else ""
    heading = Row("Instance", Cell(f"Its largest interaction{measured}", span=2), Cell("The next", span=2))
    quantity, nonzero = (
        f"Interaction{_scale(result, say)}",
        [index for index in result.interactions if index.value],
    )
    numbers = [_pair_number(quantity, index.features, index, result, index.instance) for index in nonzero]
    title, rows = "Interactions of the instances", rows[:_SHOWN_INSTANCES]
    return Tabular(title, [heading], rows, "pairs indices", [note + last_remark], numbers=numbers)


def _scale(result: PairsResult, say: Phrasing) -> str:
    return ", as a factor" if result.scale == "log" else on_scale(result, say)


def _pairs_note(result: PairsResult, say: Phrasing) -> str:
    beyond = "the factor that two features bring" if result.scale == "log" else "what two features add"
    surface, unit, scale = result.surface, say.results.output.unit, say.response_name(result.output)
    if result.scale == "prediction":
        scale += f" ({unit})" if unit else ""
    elif result.scale == say.results.output.scale:
        scale += f", as {'factors' if result.scale == 'log' else result.scale}"
    else:
        scale += f",{on_scale(result, say)}, where the model adds up its parts; not the scale of the contributions"
    remarks: dict[str, object] = {
        f"An interaction is {beyond} together, beyond their separate effects.": True,
        f"Its typical size is over the {counted(result.rows, 'row')} of the data{say.weighted}. Scale: {scale}.": True,
    }
    if surface:
        raises = "orange raises the prediction, and blue lowers it"
        remarks |= {
            f"Each cell is the mean interaction of the rows in it: {raises}.": True,
            "The cells are of the strongest clear pair without a group.": surface.features != result.pairs[0].features,
            "A range includes its upper end.": any(part.kind == "range" for part in chain(*surface.bins)),
            f"A dash stands for fewer than {records.LEAST_CELL_ROWS} rows.": not all(chain(*surface.cells)),
        }
    unshaded = "; a cell without colour may hold no interaction" if surface else ""
    remarks |= {
        f"Sizes are estimates, with 95% intervals in small print{unshaded}.": result.route == "sampled",
        "A first sample chose the features to measure, so a stronger pair may be missing.": result.screened,
        "Some probabilities are too near 0 or 1 for this scale, which can pass for interaction.": result.saturated,
    }
    return applicable(remarks)
