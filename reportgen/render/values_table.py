"""The values of a figure's curves, as a table that unfolds under it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from reportgen.results.base import Value
from reportgen.results.numbers import aligned, magnitude
from reportgen.results.phrasing import Phrasing
from reportgen.results.plotted import Plotted

_MOST_STEPS = 12
_DIGITS = 4  # of the distance between the ends


@dataclass(frozen=True)
class ValuesTable:
    headings: list[str]
    rows: list[tuple[str, list[str]]]
    has_implausible: bool  # marked with a dagger


def values_table(numbers: Sequence[Plotted], feature: str, say: Phrasing, *, ordered: bool) -> ValuesTable:
    """A column for each series, and a row for every level, or for a number's points at even steps."""
    texts = aligned([number.value for number in numbers])
    columns: dict[str, dict[Value, str]] = {}
    for number, text in zip(numbers, texts, strict=True):
        columns.setdefault(number.series, {})[number.at] = f"†\u00a0{text}" if number.plausible is False else text
    points = list(dict.fromkeys(number.at for number in numbers))
    if ordered:
        # Each instance's curve also passes through its own value, which the others lack.
        shared = [point for point in points if all(point in column for column in columns.values())]
        points = _at_even_steps(shared if len(shared) > 1 else points)
    digits = _digits(points)
    rows = [
        (say.value(feature, point, unit=False, digits=digits), [column.get(point, "") for column in columns.values()])
        for point in points
    ]
    return ValuesTable(list(columns), rows, any("†" in cell for _, cells in rows for cell in cells))


def _digits(points: list[Value]) -> int:
    """More where the points lie close together for their size, as latitudes do."""
    numeric = [point for point in points if isinstance(point, int | float)]
    if len(numeric) < 2:
        return _DIGITS
    shared_digits = magnitude(max(map(abs, numeric))) - magnitude(max(numeric) - min(numeric))
    return _DIGITS + max(shared_digits, 0)


def _at_even_steps(points: list[Value]) -> list[Value]:
    """Ascending, with both ends, and the missing value last."""
    known = sorted(point for point in points if point is not None)
    kept = known[:-1][:: max(math.ceil(len(known) / _MOST_STEPS), 1)] + known[-1:]
    return [*kept, None] if None in points else [*kept]
