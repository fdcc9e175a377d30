"""The numbers as CSV: the two tidy tables of the instances, a link for each table and figure, and figures.csv."""

import base64
import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

from reportgen.core.numbers import listing
from reportgen.present.blocks import Exhibit, Figure, Plotted, Table, bounded
from reportgen.review.wording import Phrasing
from reportgen.schema.base import Value
from reportgen.schema.explanations import Contribution, Curve, Explanation, Line
from reportgen.schema.results import Results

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
_COLUMNS = (
    "quantity",
    "series",
    "feature",
    "feature_label",
    "at",
    "up_to",
    "second_feature",
    "second_feature_label",
    "second_at",
    "second_up_to",
    "value",
    "low",
    "high",
    "plausible",
)
_DIRECTION_MARK = "\u200e"
_NAME_LENGTH = 80
_PLACE_COLUMNS = ("figure", "section", "title")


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


def changed_texts(results: Results) -> Iterator[str]:
    """A warning, if the instances' tables cannot keep an id, a name or a value as it is."""
    changed = dict.fromkeys(
        str(cell) for row in contribution_rows(results) for cell in row if as_text_if_formula(cell) is not cell
    )
    if changed:
        yield (
            f"A spreadsheet would take {listing(changed)} for a formula, so the CSV files have an apostrophe in front, "
            "and a join would miss the row. results.json keeps every text as it is."
        )


def line_numbers(line: Line, quantity: str, series: str, say: Phrasing, origin: float = 0.0) -> Iterator[Plotted]:
    """`origin` is taken from every point, on the explained scale."""
    lows, highs = (line.low, line.high) if isinstance(line, Curve) else (None, None)
    for point, (at, prediction) in enumerate(zip(line.grid, line.predictions, strict=True)):
        yield Plotted(
            quantity=quantity,
            series=series,
            feature=line.feature,
            at=at,
            value=say.scale.shown(prediction - origin),
            low=say.scale.shown(lows[point] - origin) if lows else None,
            high=say.scale.shown(highs[point] - origin) if highs else None,
            plausible=line.plausible[point],
        )


def contribution_numbers(parts: Iterable[Contribution], quantity: str, series: str, say: Phrasing) -> Iterator[Plotted]:
    for part in parts:
        yield Plotted(quantity=quantity, series=series, feature=part.feature, **bounded(part, say.scale.shown))


def explanation_numbers(explanation: Explanation, say: Phrasing) -> Iterator[Plotted]:
    """Of an instance's table, for every feature."""
    yield Plotted(quantity=say.scale.baseline.capitalize(), value=say.scale.shown(explanation.baseline))
    yield from contribution_numbers(explanation.ranked(), say.scale.contribution_name, "", say)
    yield Plotted(quantity="Prediction", value=say.scale.shown(explanation.prediction))
    for profile in say.results.profiles_of[explanation.model, explanation.instance].values():
        yield from line_numbers(profile, "Profile", "", say)


def csv_link(exhibit: Exhibit, say: Phrasing) -> str:
    """A data URL, without the columns that this exhibit leaves empty. Excel reads UTF-8 only after a BOM."""
    rows = [_row(number, say) for number in exhibit.numbers]
    used = [place for place in range(len(_COLUMNS)) if any(row[place] not in (None, "") for row in rows)]
    content = as_csv([_COLUMNS[place] for place in used], ([row[place] for place in used] for row in rows))
    return "data:text/csv;charset=utf-8;base64," + base64.b64encode(codecs.BOM_UTF8 + content).decode()


def csv_name(exhibit: Table | Figure) -> str:
    """Such as table-3-metrics-performance-validation.csv."""
    words = re.findall(r"\w+", f"{exhibit.label} {exhibit.title} {exhibit.section}".lower())
    return "-".join(words)[:_NAME_LENGTH].rstrip("-") + ".csv"


def figures_csv(exhibits: Iterable[Table | Figure], say: Phrasing) -> bytes:
    rows = (
        (exhibit.id, _plain(exhibit.section), _plain(exhibit.title), *_row(number, say))
        for exhibit in exhibits
        if isinstance(exhibit, Figure) or exhibit.in_figures_csv
        for number in exhibit.numbers
    )
    return as_csv((*_PLACE_COLUMNS, *_COLUMNS), rows)


def _row(number: Plotted, say: Phrasing) -> tuple[Value, ...]:
    def label(feature: str | None) -> str | None:
        return None if feature is None else _plain(say.feature(feature))

    return (
        _plain(number.quantity),
        _plain(number.series),
        number.feature,
        label(number.feature),
        number.at,
        number.up_to,
        number.second_feature,
        label(number.second_feature),
        number.second_at,
        number.second_up_to,
        number.value,
        number.low,
        number.high,
        number.plausible,
    )


def _plain(text: str) -> str:
    """Without the marks that only serve a page's layout, which would spoil a lookup in a spreadsheet."""
    return text.replace(_DIRECTION_MARK, "").replace("\u00a0", " ")
