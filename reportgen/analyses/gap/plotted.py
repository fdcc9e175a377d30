"""The numbers that the sections on a gap draw."""

from collections.abc import Iterator

from reportgen.analyses.gap.result import GapSplit, Outcomes
from reportgen.results.phrasing import Phrasing
from reportgen.results.plotted import Plotted, bounded


def outcome_numbers(outcomes: Outcomes, series: str, say: Phrasing) -> Iterator[Plotted]:
    yield Plotted(quantity="Rows", series=series, value=outcomes.rows)
    if outcomes.mean_interval:
        yield Plotted(quantity="Mean prediction", series=series, **bounded(outcomes.mean_interval))
    if outcomes.adverse_interval and say.results.decision:
        quantity = f"Share {say.results.decision.adverse_outcome}"
        yield Plotted(quantity=quantity, series=series, **bounded(outcomes.adverse_interval))


def part_numbers(split: GapSplit, series: str, say: Phrasing) -> Iterator[Plotted]:
    quantity = "Factor of the gap" if say.in_factors else f"Part of the gap in the {say.quantity}"
    for part in split.ranked():
        yield Plotted(quantity=quantity, series=series, feature=part.feature, **bounded(part, say.scale.shown))
