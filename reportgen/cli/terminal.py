"""Writes lines to the terminal. Users' text can neither steer it nor pass for a CI command."""

import re
import sys
import unicodedata
from contextlib import suppress
from typing import TextIO

from reportgen.errors import InputError

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CI_COMMAND = re.compile(r"^(\s*):(?=:)|#(?=#(?:vso)?\[)", re.MULTILINE)
_EXPONENT_OR_NON_ASCII = re.compile("(?P<exponent>[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+)|[^\x00-\x7f]")
_ASCII_SIGNS = {
    "→": "->",
    "−": "-",
    "–": "-",
    "—": "-",
    "×": "x",
    "·": "-",
    "±": "+/-",
    "≤": "<=",
    "≥": ">=",
    "…": "...",
    "‘": "'",
    "’": "'",
    "“": '"',
    "”": '"',
    "€": "EUR",
    "£": "GBP",
    "°": "deg",
    "ß": "ss",
}


def inert(text: str) -> str:
    visible = _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return _CI_COMMAND.sub(lambda match: f"{match[0]} ", visible)


def _encodable(text: str, encoding: str, markdown: bool) -> str:
    """The text, with a readable stand-in for each character that the encoding lacks."""

    def stand_in(match: re.Match[str]) -> str:
        characters = match[0]
        if characters.encode(encoding, "ignore").decode(encoding) == characters:
            return characters
        if match["exponent"]:
            return "^" + unicodedata.normalize("NFKD", characters).replace("−", "-")
        if characters in _ASCII_SIGNS:
            return _ASCII_SIGNS[characters]
        if markdown:
            return f"&#{ord(characters)};"  # which is shown as the character itself
        unaccented = "".join(
            part for part in unicodedata.normalize("NFKD", characters) if not unicodedata.combining(part)
        )
        return unaccented.encode(encoding, "backslashreplace").decode(encoding)

    return _EXPONENT_OR_NON_ASCII.sub(stand_in, text)


def _write(stream: TextIO, text: str, markdown: bool = False) -> None:
    stream.write(inert(_encodable(text, stream.encoding or "utf-8", markdown)) + "\n")
    stream.flush()


def say(text: str, *, markdown: bool = False) -> None:
    try:
        _write(sys.stdout, text, markdown)
    except BrokenPipeError:
        raise  # the reader has had enough, and typer ends quietly
    except OSError as error:
        with suppress(OSError):
            sys.stdout.close()  # or Python would try again on its way out
        raise InputError(f"Cannot write the output: {error.strerror or error}.") from error


def remark(text: str) -> None:
    _write(sys.stderr, text)


def complain(text: str) -> None:
    remark("\n".join(line if line.startswith(" ") else f"error: {line}" for line in text.split("\n")))
