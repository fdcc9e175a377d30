"""The mean curves with the instances' own, the bars of importance and the beeswarm."""

from reportgen.analyses.population.analysis import PopulationResult
from reportgen.render.bands import Band
from reportgen.render.curve_bands import curve_bands
from reportgen.render.figures import contributions
from reportgen.results.explanations import by_size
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
    bars.caption, bars.note = "Mean absolute contribution", "with 95% intervals"
    swarm = contributions.beeswarm(result.swarms, say)
    swarm.caption, swarm.note = "Contribution in each sampled row", "blue: low values; orange: high; grey: no order"
    footnote = (
        f"Scale: {say.scale_name(result.output)}. Each row is explained against its own draw of "
        f"{counted(result.numbers['background'], 'reference row')}; that noise makes the bars slightly too long."
    )
    if len(parts) > shown:
        footnote += f" {counted(len(parts) - shown, 'smaller feature')} left out."
    return Band([bars, swarm], footnote=footnote)
