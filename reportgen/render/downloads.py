"""The numbers of the figures as CSV: a link for each in the page, and one file of them all beside it."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from reportgen.render.tables import as_csv
from reportgen.results.base import Value
from reportgen.results.phrasing import Phrasing
from reportgen.results.plotted import Plotted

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


@dataclass(frozen=True)
class Download:
    name: str  # of the file, less its ending
    section: str
    title: str
    rows: list[tuple[Value, ...]]  # in the order of _COLUMNS

    @classmethod
    def of(cls, name: str, section: str, title: str, numbers: Iterable[Plotted], say: Phrasing) -> "Download":
        return cls(name, section, title, [_row(number, say) for number in numbers])

    @property
    def link(self) -> str:
        """Without the columns that this figure leaves empty."""
        used = [place for place in range(len(_COLUMNS)) if any(row[place] not in (None, "") for row in self.rows)]
        content = as_csv([_COLUMNS[place] for place in used], ([row[place] for place in used] for row in self.rows))
        return "data:text/csv;charset=utf-8;base64," + base64.b64encode(content).decode()


def figures_csv(downloads: Sequence[Download]) -> bytes:
    rows = (
        (download.name, _plain(download.section), _plain(download.title), *row)
        for download in downloads
        for row in download.rows
    )
    return as_csv(("figure", "section", "title", *_COLUMNS), rows)


def is_figures_csv(content: bytes) -> bool:
    return content.startswith(figures_csv([]))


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
