"""The tree that every writer walks: sections that hold paragraphs, lists, tables and figures."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

from markdown_it import MarkdownIt
from markdown_it.token import Token

from reportgen.present.text import Mark, Name, Row, Text, plain
from reportgen.schema.base import Estimate, Value
from reportgen.schema.explanations import Contribution

Entry = TypeVar("Entry")
Interval = Estimate | Contribution
Shown = Callable[[float], float]  # from a stored number to the one on the page

# Raw HTML stays text, and an image would be a request that leaves the page.
MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")


class Plotted(NamedTuple):
    """One number of a table or a figure, as a row of its CSV."""

    quantity: str  # what `value` is
    value: float
    series: str = ""  # the curve, column or group
    feature: str | None = None
    at: Value = None
    up_to: Value = None  # for a bin, which starts at `at`
    second_feature: str | None = None
    second_at: Value = None
    second_up_to: Value = None
    low: float | None = None
    high: float | None = None
    plausible: bool | None = None

    @classmethod
    def of(cls, quantity: str, estimate: Interval, *place: Any, shown: Shown = float, **named: Any) -> "Plotted":
        """With an interval. The further arguments are the fields after `value`."""
        number = cls(quantity, shown(estimate.value), *place, **named)
        return number._replace(low=shown(estimate.low), high=shown(estimate.high))


def plotted(figures: Mapping[str, Estimate | float | None], series: str, at: Value = None) -> Iterator[Plotted]:
    """By quantity, each figure that is known."""
    for quantity, figure in figures.items():
        if isinstance(figure, Estimate):
            yield Plotted.of(quantity, figure, series, at=at)
        elif figure is not None:
            yield Plotted(quantity, figure, series, at=at)


@dataclass
class Paragraph:
    text: Text
    role: str = ""


@dataclass
class Prose:
    """The author's own words."""

    markdown: str
    role: str = ""

    def tokens(self, level: int) -> list[Token]:
        """Its highest headings get `level`, so that they stand under the section's own, and none skips a level."""
        tokens = MARKDOWN.parse(self.markdown)
        headings = [token for token in tokens if token.type.startswith("heading")]
        tags = sorted({token.tag for token in headings})
        for token in headings:
            token.tag = f"h{min(level + tags.index(token.tag), 6)}"
        return tokens


@dataclass
class Item(Paragraph):
    code: str = ""  # of the caveat that it tells


@dataclass
class Items:
    items: list[Item]
    role: str = ""
    ordered: bool = False


@dataclass
class Facts:
    """Terms, each with what is to be said of it."""

    entries: Sequence[tuple[Text, Text]]
    role: str = "entries"


@dataclass(kw_only=True)
class Exhibit:
    """A table or a figure. Its `label` and title are printed above it, so nothing else need name it.

    The document sets `label`, `section`, and any `id` that is left empty.
    """

    id: str = ""
    label: str = ""  # such as "Table 3"; one without it has no caption
    section: str = ""  # the heading that it stands under
    numbers: list[Plotted] = field(default_factory=list)  # for its CSV


@dataclass
class Tabular(Exhibit):
    title: str
    header: list[Row]
    rows: list[Row]
    role: str = "plain"
    notes: Sequence[Text] = ()  # footnotes
    offer: str = "Save as CSV"
    in_figures_csv: bool = True

    def headings_of(self, row: Row) -> list[str]:
        """The heading above each of its cells."""
        columns = [plain(cell.text).strip() for cell in self.header[-1].cells for _ in range(cell.span)]
        starts = accumulate((cell.span for cell in row.cells[:-1]), initial=0)
        return [columns[start] for start in starts]

    @property
    def groups(self) -> list[list[Row]]:
        groups: list[list[Row]] = []
        for row in self.rows:
            if row.role == "group" or not groups:
                groups.append([])
            groups[-1].append(row)
        return groups


@dataclass
class Chart(Exhibit):
    source: str  # an SVG, as a data URL
    size: str  # "third", "half" or "wide"
    description: str  # for a reader who cannot see it
    title: str = ""
    axis: str = ""  # the horizontal axis's name, which stands under the picture with `note`
    note: str = ""
    key: list[tuple[str, str]] = field(default_factory=list)  # what each shortened label stands for
    narrow_source: str = ""  # for a phone, where a wide figure's text would be too small
    narrow_key: list[tuple[str, str]] = field(default_factory=list)
    values: list[Tabular] = field(default_factory=list)  # of curves, which print none; they unfold in a browser


@dataclass
class Box:
    """Blocks laid out together. A "band" or a "whole" stays on one page, and a "half" stands beside another."""

    blocks: "Sequence[Block]"
    role: str = "band"


@dataclass
class Section:
    """Its level is its depth in the tree."""

    id: str  # empty for a mere label within a band
    title: Text
    blocks: "Sequence[Block]"
    _: KW_ONLY
    subject: str = ""  # stands beside the title
    opening: "Sequence[Block]" = ()  # comes before `blocks`, on one page with the title
    role: str = ""
    number: str = ""  # such as "2.1" or "A", which the document sets and which stands before the title

    @property
    def heading(self) -> str:
        return plain(self.title) + (f" ({self.subject})" if self.subject else "")


Block = Section | Box | Paragraph | Prose | Items | Facts | Tabular | Chart


def kind_of(block: Block) -> str:
    """Its name in captions and, in lower case, that of its partial."""
    return {Tabular: "Table", Chart: "Figure", Box: "Group"}.get(type(block), type(block).__name__)


def walk(blocks: Iterable[Block], within: Section | None = None) -> Iterator[tuple[Block, Section | None]]:
    """Every block in reading order, with the nearest section around it that has an id."""
    for block in blocks:
        yield block, within
        if isinstance(block, Section):
            yield from walk([*block.opening, *block.blocks], block if block.id else within)
        elif isinstance(block, Box):
            yield from walk(block.blocks, within)


def footnote(text: Text) -> Paragraph:
    return Paragraph(text, "footnote")


def half(*blocks: Block) -> Box:
    return Box(blocks, "half")


def legend(entries: Iterable[tuple[Mark, str]]) -> Items:
    return Items([Item([mark, " ", Name(label)]) for mark, label in entries], "legend")


def chunks(items: Sequence[Entry], most: int) -> list[Sequence[Entry]]:
    """As few and as equal as can be."""
    count = math.ceil(len(items) / most)
    size = math.ceil(len(items) / count) if items else 1
    return [items[start : start + size] for start in range(0, len(items), size)]
