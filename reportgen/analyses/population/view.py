"""The mean curves with the instances' own, the bars of importance and the beeswarm."""

from reportgen.analyses.population.analysis import PopulationResult
from reportgen.render.bands import Band
from reportgen.render.curve_bands import curve_bands
from reportgen.render.figures import contributions
from reportgen.results.explanations import DEFAULT_REFERENCE, by_size
from reportgen.results.numbers import counted
from reportgen.results.phrasing import Phrasing


def population_bands(result: PopulationResult, say: Phrasing) -> list[Band]:
    means = [curve for curve in result.curves if curve.instance is None]
    own = [curve for curve in result.curves if curve.instance is not None]
    names = {curve.label: say.instance(curve.label) for curve in own}
    return [*curve_bands(own, names, result.output, say, means=means), _importance_band(result, say)]


def _importance_band(result: PopulationResult, say: Phrasing) -> Band:
    parts = by_size(result.splits[0].contributions)
    shown = len(result.swarms)
    bars = contributions.importance(parts[:shown], say)
    has_intervals = any(part.half_width for part in parts)
    bars.caption, bars.note = "Mean absolute contribution", "with 95% intervals" if has_intervals else "exact"
    swarm = contributions.beeswarm(result.swarms, say)
    swarm.caption = "Contributions across the rows"
    footnote = f"Scale: {say.scale_name(result.output)}. {_rows_text(result, say)} {_method_text(result, say)}"
    if len(parts) > shown:
        footnote += f" {counted(len(parts) - shown, 'smaller feature')} left out."
    return Band([bars, swarm], footnote=footnote)


def _rows_text(result: PopulationResult, say: Phrasing) -> str:
    is_weighted, swarm = say.results.data.weight is not None, result.swarms[0]
    text = f"The bars are {'weighted means' if is_weighted else 'means'} over {result.rows_text(say)}"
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
