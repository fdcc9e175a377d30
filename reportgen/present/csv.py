"""The numbers as CSV: the two tidy tables of the instances, a link for each table and figure, and figures.csv."""

import base64
import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

from reportgen.core.numbers import listing
from reportgen.present.blocks import Chart, Exhibit, Plotted, Tabular
from reportgen.review.wording import Phrasing
from reportgen.schema.base import Value
from reportgen.schema.explanations import Contribution, Curve, Line
from reportgen.schema.gaps import GapPart
from reportgen.schema.results import Results

_LABELS = ("model_label", "feature_label")
_WHOSE = ("model", "instance", "output")
CONTRIBUTION_COLUMNS = (*_WHOSE, "reference", "feature", "feature_value", "contribution", "low", "high", *_LABELS)
PROFILE_COLUMNS = (*_WHOSE, "feature", "feature_value", "prediction", "plausible", *_LABELS)
_PLACE = ("feature", "feature_label", "at", "up_to")
_COLUMNS = ("quantity", "series", *_PLACE, *(f"second_{name}" for name in _PLACE), "value", "low", "high", "plausible")
_NAME_LENGTH = 80
_Part = Contribution | GapPart


def contribution_rows(results: Results) -> Iterator[tuple[Value, ...]]:
    for one in results.explanations:
        values, whose = results.instance_named[one.instance].values, (one.model, one.instance, one.output)
        for part in one.contributions:
            value, labels = values.get(part.feature), _labels(one.model, part.feature, results)
            if members := results.groups.get(part.feature):
                value = "; ".join(f"{name}={'' if values[name] is None else values[name]}" for name in members)
            yield *whose, one.reference, part.feature, value, part.value, part.low, part.high, *labels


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
    cells = (cell for row in contribution_rows(results) for cell in row)
    if changed := dict.fromkeys(str(cell) for cell in cells if as_text_if_formula(cell) is not cell):
        yield (
            f"A spreadsheet would take {listing(changed)} for a formula, so the CSV files have an apostrophe in front, "
            "and a join would miss the row. results.json keeps every text as it is."
        )


def line_numbers(line: Line, quantity: str, series: str, say: Phrasing, origin: float = 0.0) -> Iterator[Plotted]:
    """`origin` is taken from every point, on the explained scale."""
    lows, highs = (line.low, line.high) if isinstance(line, Curve) else (None, None)
    for point, at in enumerate(line.grid):
        value = say.shown(line.predictions[point] - origin)
        low, high = (say.shown(ends[point] - origin) if ends else None for ends in (lows, highs))
        yield Plotted(quantity, value, series, line.feature, at, low=low, high=high, plausible=line.plausible[point])


def contribution_numbers(parts: Iterable[_Part], quantity: str, series: str, say: Phrasing) -> list[Plotted]:
    return [Plotted.of(quantity, part, series, part.feature, shown=say.shown) for part in parts]


def csv_link(exhibit: Exhibit, say: Phrasing) -> str:
    """A data URL, without the columns that this exhibit leaves empty. Excel reads UTF-8 only after a BOM."""
    rows = [_row(number, say) for number in exhibit.numbers]
    used = [place for place in range(len(_COLUMNS)) if any(row[place] not in (None, "") for row in rows)]
    content = as_csv([_COLUMNS[place] for place in used], ([row[place] for place in used] for row in rows))
    return "data:text/csv;charset=utf-8;base64," + base64.b64encode(codecs.BOM_UTF8 + content).decode()


def csv_name(exhibit: Tabular | Chart) -> str:
    """Such as table-3-metrics-performance-validation.csv."""
    words = re.findall(r"\w+", f"{exhibit.label} {exhibit.title} {exhibit.section}".lower())
    return "-".join(words)[:_NAME_LENGTH].rstrip("-") + ".csv"


def figures_csv(exhibits: Iterable[Tabular | Chart], say: Phrasing) -> bytes:
    rows = (
        (exhibit.id, _plain(exhibit.section), _plain(exhibit.title), *_row(number, say))
        for exhibit in exhibits
        if isinstance(exhibit, Chart) or exhibit.in_figures_csv
        for number in exhibit.numbers
    )
    return as_csv(("figure", "section", "title", *_COLUMNS), rows)


def _row(number: Plotted, say: Phrasing) -> tuple[Value, ...]:
    def place(feature: str | None, at: Value, up_to: Value) -> tuple[Value, ...]:
        return feature, None if feature is None else _plain(say.feature(feature)), at, up_to

    first = place(number.feature, number.at, number.up_to)
    second = place(number.second_feature, number.second_at, number.second_up_to)
    figures = number.value, number.low, number.high, number.plausible
    return _plain(number.quantity), _plain(number.series), *first, *second, *figures


def _plain(text: str) -> str:
    """Without the marks that only serve a page's layout, which would spoil a lookup in a spreadsheet."""
    return text.replace("\u200e", "").replace("\u00a0", " ")
