"""The results as two tidy tables."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

from reportgen.results.base import Value
from reportgen.results.report import Results

_LABELS = ("model_label", "feature_label")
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
    *_LABELS,
)
PROFILE_COLUMNS = ("model", "instance", "output", "feature", "feature_value", "prediction", "plausible", *_LABELS)


def contribution_rows(results: Results) -> Iterator[tuple[Value, ...]]:
    for explanation in results.explanations:
        values = results.instance_named[explanation.instance].values
        for part in explanation.contributions:
            value = values.get(part.feature)
            members = results.groups.get(part.feature)
            if members:
                value = "; ".join(f"{name}={'' if values[name] is None else values[name]}" for name in members)
            yield (
                explanation.model,
                explanation.instance,
                explanation.output,
                explanation.reference,
                part.feature,
                value,
                part.value,
                part.low,
                part.high,
                *_labels(explanation.model, part.feature, results),
            )


def profile_rows(results: Results) -> Iterator[tuple[Value, ...]]:
    for profile in results.profiles:
        labels = _labels(profile.model, profile.feature, results)
        for point in zip(profile.grid, profile.predictions, profile.plausible, strict=True):
            yield profile.model, profile.instance, profile.output, profile.feature, *point, *labels


def _labels(model: str, player: str, results: Results) -> tuple[str, str]:
    label = player if player in results.groups else results.feature_named[player].label
    return results.model_named[model].label, label


def as_csv(columns: Sequence[str], rows: Iterable[Sequence[Value]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([as_text_if_formula(cell) for cell in row] for row in rows)
    return text.getvalue().encode()


def as_text_if_formula(cell: Value) -> Value:
    """A spreadsheet would run text that starts like a formula; an apostrophe before it keeps it text."""
    risky = isinstance(cell, str) and (cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")))
    return f"'{cell}" if risky else cell
