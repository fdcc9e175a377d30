"""What stands within a line. A string is always plain text, and a `role` becomes the CSS class."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

# Characters that XML forbids, and those that would turn the text after them around.
CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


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


def joined(pieces: Iterable[Text], separator: str) -> list[Text]:
    return [part for piece in pieces for part in (separator, piece)][1:]


def applicable(sentences: Mapping[str, object]) -> str:
    """The sentences whose condition is true, in order."""
    return " ".join(sentence for sentence, applies in sentences.items() if applies)
