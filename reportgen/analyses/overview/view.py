"""The audited model over the whole table: a sentence, and the spread of its predictions with the instances."""

import math
from dataclasses import dataclass
from itertools import pairwise

from reportgen.analyses.overview.result import Overview
from reportgen.render import style
from reportgen.render.figures.canvas import Canvas, Figure, Ticks, number_ticks
from reportgen.render.figures.log_axis import log_ticks
from reportgen.render.geometry import Span
from reportgen.results.importance import importance_of
from reportgen.results.numbers import aligned, counted, listing, number, percent
from reportgen.results.phrasing import Phrasing, spaced
from reportgen.results.plotted import Plotted

_HEIGHT = 44.0
_MOST_MARKS = 20
_DRIVERS = 3


@dataclass(frozen=True)
class OverviewView:
    sentence: str
    figure: Figure | None


def overview_view(say: Phrasing) -> OverviewView | None:
    record = next((record for record in say.results.overview if record.model == say.results.models[0].name), None)
    if record is None:
        return None
    sentences = f"{_sentence(record, say)} {_drivers(say)}".strip()
    return OverviewView(sentences, _histogram(record, say) if record.edges else None)


def _drivers(say: Phrasing) -> str:
    importance, rounding = importance_of(say.results), say.results.usual_rounding(say.results.models[0].name)
    leaders = [size for size in importance.notable()[:_DRIVERS] if size.value > rounding]
    if not leaders or len(importance.sizes) == 1:
        return ""
    names, count = say.features(size.player for size in leaders), len(say.results.instances)
    where = "Across the data" if importance.over_the_data else "In the cases explained"
    if not importance.over_the_data and count == 1:
        where = "In the case explained"
    weakest = min(size.low for size in leaders)
    if any(size.high + rounding >= weakest for size in importance.sizes[len(leaders) :]):
        return f"{where}, {names} {'are' if leaders[1:] else 'is'} among the features that weigh most."
    return f"{where}, {names} {'weigh' if leaders[1:] else 'weighs'} most."


def _sentence(record: Overview, say: Phrasing) -> str:
    results = say.results
    rows = f"all {counted(record.rows, 'row')}"
    if record.rows < results.data.rows:
        rows = f"the {record.rows:,} of {results.data.rows:,} rows that it could predict for"
    opening = f"Over {rows}" + (f", weighted by {say.weighting}," if results.data.weight else ",")
    model = say.model(record.model)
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
        for other in results.overview
        if other is not record and other.adverse_rate is not None
    ]
    return f"{sentence}, against {listing(others, 3)}." if others else f"{sentence}."


def _histogram(record: Overview, say: Phrasing) -> Figure:
    results = say.results
    own = [results.main[record.model, instance.name].response for instance in results.instances[:_MOST_MARKS]]
    cutoffs = [results.decision.cutoff] if results.decision else []
    logarithmic = say.in_factors and record.edges[0] > 0

    def places(values: list[float]) -> list[float]:
        return [math.log(value) for value in values] if logarithmic else values

    edges = places(record.edges)
    span = Span.of([*edges, *places(own), *places(cutoffs)]).padded(0.02)
    tallest = max(record.shares)
    across = log_ticks(span, 5) if logarithmic else number_ticks(span, 5)
    canvas = Canvas("half", _HEIGHT, across, Ticks(Span(0, 1.05 * tallest), [], []))
    canvas.axes.spines["left"].set_visible(False)
    canvas.axes.stairs(record.shares, edges, fill=True, color=style.DATA, linewidth=0)
    notes = ["log axis"] if logarithmic else []
    if cutoffs:
        canvas.axes.axvline(places(cutoffs)[0], color=style.INK, linewidth=0.7, dashes=(4, 3))
        notes.append("dashed: the cutoff")
    if own:
        canvas.axes.plot(places(own), [0] * len(own), "o", color=style.INK, markersize=4, clip_on=False, zorder=5)
        notes.append(
            "dots: the cases explained" if len(own) == len(results.instances) else f"dots: the first {len(own)} cases"
        )
    name = say.response_name(record.output)
    description = f"The spread of {name} over the data, with a median of {number(record.quantiles[10])}."
    # The end bars also hold the few predictions beyond them.
    bounds = [record.quantiles[0], *record.edges[1:-1], record.quantiles[-1]]
    if (bounds[0], bounds[-1]) != (record.edges[0], record.edges[-1]):
        notes.append("the end bars also hold the rows beyond")
    numbers = [
        Plotted(quantity=f"Share of {say.weight_name}, by {name}", at=low, up_to=high, value=share)
        for (low, high), share in zip(pairwise(bounds), record.shares, strict=True)
    ]
    return Figure(canvas.source(), "half", description, name, "; ".join(notes), numbers=numbers)
