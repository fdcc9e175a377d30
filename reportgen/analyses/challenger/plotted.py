"""The numbers that a challenger's section draws."""

from collections.abc import Iterator

from reportgen.analyses.challenger.result import ChallengerResult
from reportgen.results.phrasing import Phrasing
from reportgen.results.plotted import Plotted, bounded


def challenger_numbers(result: ChallengerResult, say: Phrasing) -> dict[str, list[Plotted]]:
    return {"Groups": list(_groups(result, say)), "What makes the difference": list(_drivers(result, say))}


def _groups(result: ChallengerResult, say: Phrasing) -> Iterator[Plotted]:
    for group in result.groups:
        series, outcome = result.group_label(group.name, say), group.outcome
        yield Plotted(quantity="Rows", series=series, value=group.rows)
        yield Plotted(quantity=f"Share of {say.weight_name}", series=series, value=group.share)
        if outcome:
            yield Plotted(quantity="Rows judged", series=series, value=outcome.rows)
            for model, mean in ((result.models[0], outcome.first), (result.model, outcome.challenger)):
                yield Plotted(quantity=f"Mean prediction of {say.model(model)}", series=series, value=mean)
            yield Plotted(quantity="Actual", series=series, **bounded(outcome.actual))


def _drivers(result: ChallengerResult, say: Phrasing) -> Iterator[Plotted]:
    of_parts, of_baselines = "Difference in contribution", "Difference in baseline"
    if say.in_factors:
        of_parts, of_baselines = "Ratio of relativities", "Ratio of bases"
    for drivers in result.drivers:
        series = result.group_label(drivers.group, say)
        for part in drivers.contributions:
            yield Plotted(quantity=of_parts, series=series, feature=part.feature, **bounded(part, say.scale.shown))
        yield Plotted(quantity=of_baselines, series=series, **bounded(drivers.baselines, say.scale.shown))
