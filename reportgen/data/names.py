"""Matches the names that a spec or a model uses to the headers of a file."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from reportgen.errors import InputError


def fold(text: str) -> str:
    """The text without its letter case and its stray or doubled spaces."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def skeleton(name: str) -> str:
    """What is left of a name once a model library has replaced its spaces and punctuation."""
    return re.sub(r"\W", "_", fold(name))


def matches(text: str, known: Iterable[str]) -> list[str]:
    """The text itself if it is known, else every known text that differs only by case or spaces."""
    choices, folded = list(known), fold(text)
    return [text] if text in choices else [choice for choice in choices if fold(choice) == folded]


def respell(headers: Sequence[str], spellings: Iterable[str], file: str) -> list[str]:
    """Each header in the first spelling that matches it. Names that match nothing stay as they are."""
    groups: dict[str, list[str]] = {}
    for header in dict.fromkeys(headers):
        groups.setdefault(fold(header), []).append(header)
    renamed: dict[str, str] = {}
    for spelling in spellings:
        candidates = groups.get(fold(spelling), [])
        if len(candidates) == 1:
            renamed.setdefault(candidates[0], spelling)
        elif candidates and spelling not in candidates:
            raise InputError(
                f"{file} has both '{candidates[0]}' and '{candidates[1]}', so '{spelling}' could mean either. "
                "Spell it exactly as the file does."
            )
    return [renamed.get(header, header) for header in headers]
