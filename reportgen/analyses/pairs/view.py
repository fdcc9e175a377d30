"""The section's three tables: the strongest pairs, the surface of one, and each instance's largest interactions."""

from dataclasses import dataclass

from markupsafe import Markup
from matplotlib.colors import to_hex, to_rgb

from reportgen.analyses.pairs.records import LEAST_CELL_ROWS, Bin, Interaction, Pair, PairSurface, is_clear
from reportgen.analyses.pairs.result import PairsResult
from reportgen.analyses.pairs.wording import amounts, on_scale, pair_name
from reportgen.render import style
from reportgen.results.estimates import Estimate
from reportgen.results.numbers import aligned, counted, listing
from reportgen.results.phrasing import Phrasing

_SHOWN_PAIRS = 6
_SHOWN_INSTANCES = 10
_SHOWN_INDICES = 2
_BAR = (80, 12)
_DEEPEST_TINT = 0.5  # under which dark text still reads


@dataclass(frozen=True)
class Entry:
    label: str
    number: str
    interval: str = ""
    bar: Markup | None = None


@dataclass(frozen=True)
class Cell:
    number: str
    colour: str | None = None


@dataclass(frozen=True)
class SurfaceView:
    down: str
    across: str
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]
    reading: str


@dataclass(frozen=True)
class PairsView:
    pairs: list[Entry]
    surface: SurfaceView | None
    instances: list[tuple[str, list[Entry]]]
    footnote: str
    instance_footnote: str


def shown_pairs(result: PairsResult) -> list[Pair]:
    return [pair for pair in result.pairs[:_SHOWN_PAIRS] if pair.strength]


def pairs_view(result: PairsResult, say: Phrasing) -> PairsView:
    pairs, instances = _pair_entries(result, say), _instance_entries(result, say)
    return PairsView(
        pairs=pairs,
        surface=_surface_view(result.surface, result, say) if result.surface else None,
        instances=instances[:_SHOWN_INSTANCES],
        footnote=_footnote(result, say) if pairs else "",
        instance_footnote=_instance_footnote(result, len(instances), say),
    )


def _numbers(values: list[float], result: PairsResult, *, signed: bool, digits: int = 3) -> list[str]:
    """With one precision."""
    if result.scale == "log":
        return list(map(amounts(result).contribution, values))
    return aligned(values, digits, signed=signed)


def _entries(labels: list[str], estimates: list[Estimate], result: PairsResult, *, signed: bool) -> list[Entry]:
    ends = [end for estimate in estimates for end in (estimate.value, estimate.low, estimate.high)]
    texts = _numbers(ends, result, signed=signed)
    return [
        Entry(label, value, "" if low == high else f"{low} to {high}".replace("×\u00a0", ""))
        for label, value, low, high in zip(labels, texts[::3], texts[1::3], texts[2::3], strict=True)
    ]


def _pair_entries(result: PairsResult, say: Phrasing) -> list[Entry]:
    pairs = shown_pairs(result)
    labels = [pair_name(pair.features, say) for pair in pairs]
    entries = _entries(labels, [pair.estimate for pair in pairs], result, signed=False)
    longest = max((pair.high for pair in pairs), default=0.0)
    return [
        Entry(entry.label, entry.number, entry.interval, _bar(pair, longest))
        for entry, pair in zip(entries, pairs, strict=True)
    ]


def _bar(pair: Pair, longest: float) -> Markup:
    width, height = _BAR
    value, low, high = (end / longest * width for end in (pair.strength, pair.low, pair.high))
    whisker = f'<path d="M{low:.1f} {height / 2}H{high:.1f}" stroke="{style.INK}" stroke-width="0.9"/>'
    return Markup(
        f'<svg viewBox="0 0 {width} {height}" aria-hidden="true">'
        f'<path d="M0 2h{value:.1f}v{height - 4}H0z" fill="{style.DATA}"/>{whisker if low < high else ""}</svg>'
    )


def bin_name(feature: str, part: Bin, say: Phrasing) -> str:
    if part.kind != "range":
        return "other" if part.kind == "other" else say.value(feature, part.value, unit=False)
    above, up_to = (say.value(feature, end, unit=False) for end in (part.above, part.up_to))
    if part.above is None:
        return f"up to {up_to}"
    beyond = "after" if say.results.feature_named[feature].kind == "date" else "over"
    return f"{beyond} {above}" if part.up_to is None else f"{above} to {up_to}"


def _surface_view(surface: PairSurface, result: PairsResult, say: Phrasing) -> SurfaceView:
    values = [cell.value for row in surface.cells for cell in row if cell]
    texts = dict(zip(values, _numbers(values, result, signed=True, digits=2), strict=True))
    largest = max(map(abs, values))

    def shown(cell: Estimate | None) -> Cell:
        if cell is None:
            return Cell("–")
        return Cell(texts[cell.value].replace("×\u00a0", "×"), _tint(cell.value / largest) if is_clear(cell) else None)

    cells = [[shown(cell) for cell in row] for row in surface.cells]
    (down, across), names = surface.features, []
    for feature, bins in zip(surface.features, surface.bins, strict=True):
        names.append([bin_name(feature, part, say) for part in bins])
    # The longer words go down the side, where they have room.
    if _longest_word(names[1]) > _longest_word(names[0]):
        down, across, names, cells = across, down, names[::-1], [list(row) for row in zip(*cells, strict=True)]
    rows = list(zip(names[0], cells, strict=True))
    return SurfaceView(say.with_unit(down), say.with_unit(across), names[1], rows, _reading(surface, result, say))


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


def _instance_entries(result: PairsResult, say: Phrasing) -> list[tuple[str, list[Entry]]]:
    """Nothing where no instance has a clear interaction."""
    by_instance: dict[str, list[Interaction]] = {index.instance: [] for index in result.interactions}
    for index in result.interactions:
        if is_clear(index) and len(by_instance[index.instance]) < _SHOWN_INDICES:
            by_instance[index.instance].append(index)
    shown = [index for indices in by_instance.values() for index in indices]
    if not shown:
        return []
    entries = iter(_entries([pair_name(index.features, say) for index in shown], [*shown], result, signed=True))
    return [(_instance_name(name, result, say), [next(entries) for _ in own]) for name, own in by_instance.items()]


def _instance_name(name: str, result: PairsResult, say: Phrasing) -> str:
    output = say.results.instance_named[name].output
    return say.instance(name) + ("" if output == result.output else f" ({say.response_name(output)})")


def _footnote(result: PairsResult, say: Phrasing) -> str:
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


def _instance_footnote(result: PairsResult, count: int, say: Phrasing) -> str:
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
