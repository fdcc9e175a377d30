"""A section is laid out as rows of small figures, so that a big one runs over pages and is never squeezed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from markupsafe import Markup

from reportgen.render.figures.canvas import Figure

Item = TypeVar("Item")


@dataclass(frozen=True)
class Cell:
    value: str
    interval: str = ""


@dataclass(frozen=True)
class BandTable:
    headings: list[tuple[Markup, str]]
    rows: list[tuple[str, list[Cell]]]
    totals: list[tuple[str, list[Cell]]]


@dataclass
class Band:
    """One row of figures, with what must stay on the same page."""

    figures: list[Figure]
    legend: list[tuple[Markup, str]] = field(default_factory=list)
    table: BandTable | None = None
    footnote: str = ""


def chunks(items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    """As few and as equal as can be."""
    if not items:
        return []
    count = math.ceil(len(items) / most)
    size = math.ceil(len(items) / count)
    return [items[start : start + size] for start in range(0, len(items), size)]


def responsive(draw: Callable[[str], Figure]) -> Figure:
    """A wide figure with a narrow one for phones. `draw` takes the size."""
    narrow = draw("half")
    return replace(draw("wide"), narrow_source=narrow.source, narrow_key=narrow.key)
