"""The results as two tidy tables."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

from reportgen.results.base import Value
from reportgen.results.report import Results

CONTRIBUTION_COLUMNS = (
    "model",
    "instance",
    "output",
    "reference",
    "feature",
    "feature_value",
    "contribution",
    "low",
    "high",
)
PROFILE_COLUMNS = ("model", "instance", "output", "feature", "feature_value", "prediction", "plausible")


def contribution_rows(results: Results) -> Iterator[tuple[Value, ...]]:
    for one in results.explanations:
        values = results.instance_named[one.instance].values
        for part in one.contributions:
            value = values.get(part.feature)
            if members := results.groups.get(part.feature):
                value = "; ".join(f"{name}={'' if values[name] is None else values[name]}" for name in members)
            yield (
                one.model,
                one.instance,
                one.output,
                one.reference,
                part.feature,
                value,
                part.value,
                part.low,
                part.high,
            )


def profile_rows(results: Results) -> Iterator[tuple[Value, ...]]:
    for one in results.profiles:
        for point in zip(one.grid, one.predictions, one.plausible, strict=True):
            yield one.model, one.instance, one.output, one.feature, *point


def as_csv(columns: Sequence[str], rows: Iterable[Sequence[Value]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([columns, *(map(_inert, row) for row in rows)])
    return text.getvalue().encode()


def _inert(cell: Value) -> Value:
    """A spreadsheet would run text that starts like a formula; an apostrophe before it keeps it text."""
    risky = isinstance(cell, str) and (cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")))
    return f"'{cell}" if risky else cell
