"""The numbers that the section on groups draws."""

from collections.abc import Iterator

from reportgen.analyses.disparity.result import DisparityResult, Group
from reportgen.analyses.gap.plotted import outcome_numbers, part_numbers
from reportgen.results.phrasing import Phrasing
from reportgen.results.plotted import Plotted, bounded


def disparity_numbers(result: DisparityResult, say: Phrasing) -> dict[str, list[Plotted]]:
    return {
        "Outcomes by group": [number for group in result.groups for number in _of_group(group, result, say)],
        "What makes each gap": [
            number for group in result.compared() for number in part_numbers(group, group.group, say)
        ],
    }


def _of_group(group: Group, result: DisparityResult, say: Phrasing) -> Iterator[Plotted]:
    yield from outcome_numbers(group, group.group, say)
    estimates = {f"Ratio of favourable rates to {result.against}": group.ratio}
    if group.errors:
        estimates |= {
            "Observed": group.errors.observed,
            "Share wrongly adverse": group.errors.false_adverse_rate,
            "Share wrongly favourable": group.errors.false_favourable_rate,
        }
    for quantity, estimate in estimates.items():
        if estimate:
            yield Plotted(quantity=quantity, series=group.group, **bounded(estimate))
