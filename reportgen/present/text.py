"""What the blocks hold: text within a line, and the cells and rows of tables.

A string is always plain text. A `role` says what a piece is for, and the HTML writer makes it the CSS class.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

# Characters that XML forbids, and those that would turn the text after them around.
CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_LONGEST_UNBROKEN = 14  # letters


@dataclass(frozen=True)
class Run:
    """A stretch of text within a line."""

    text: "Text"
    role: str = ""


class Name(Run):
    """A user's words, which may run right to left without moving their neighbours."""


class Strong(Run):
    pass


class Small(Run):
    pass


class Code(Run):
    pass


@dataclass(frozen=True, kw_only=True)
class Link(Run):
    """With the role "paged", print adds the page's number."""

    to: str  # the id of a section, a table or a figure


@dataclass(frozen=True)
class Mark:
    """A small drawing within a line or a cell."""

    svg: str


class Break:
    """A new line."""


Text = str | Run | Mark | Break | Sequence["Text"]


def plain(text: Text) -> str:
    if isinstance(text, str):
        return text
    if isinstance(text, Mark | Break):
        return " "
    return plain(text.text) if isinstance(text, Run) else "".join(map(plain, text))


def joined(pieces: Iterable[Text], separator: Text) -> list[Text]:
    return [part for piece in pieces for part in (separator, piece)][1:]


def applicable(sentences: Mapping[str, object]) -> str:
    """The sentences whose condition is true, in order."""
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


@dataclass
class Cell:
    text: Text = ""
    note: Text = ""  # a second, small line
    _: KW_ONLY
    mark: Mark | None = None  # stands before the text
    role: str = ""
    span: int = 1  # in columns
    colour: str = ""  # of the background
    hint: str = ""  # shows when the pointer rests on it, and unfolds under the table

    @property
    def has_short_words(self) -> bool:
        """Whether it holds words, and none so long that it might have to break to spare its column."""
        longest = max(map(len, plain([self.text, " ", self.note]).split(" ")))
        return "number" not in self.role and 0 < longest <= _LONGEST_UNBROKEN


class Row:
    """Its first cell names it. With the role "group" it is the heading of the rows that follow."""

    def __init__(self, *cells: Cell | Text, role: str = "") -> None:
        self.cells = [cell if isinstance(cell, Cell) else Cell(cell) for cell in cells]
        self.role = role


def numeric(text: Text = "", note: Text = "", *, mark: Mark | None = None, role: str = "") -> Cell:
    """A cell in a column of numbers, or that column's heading."""
    return Cell(text, note, mark=mark, role=f"number {role}".strip())


def number_row(name: Cell | Text, *texts: Text, role: str = "") -> Row:
    """A row whose cells after the first are all numbers, or their headings."""
    return Row(name, *map(numeric, texts), role=role)


def group_row(title: str, heading: Row) -> Row:
    """A title across the table, for the rows that follow."""
    return Row(Cell(title, span=len(heading.cells)), role="group")
