"""The findings on the first page: one for each kind of warning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from reportgen.caveats.table import TITLES
from reportgen.results.findings import Caveat
from reportgen.results.numbers import counted, listing
from reportgen.results.phrasing import Phrasing


@dataclass(frozen=True)
class Finding:
    """All the caveats of one code, told through the most serious of them."""

    title: str
    caveat: Caveat
    subject: str
    also: str
    anchor: str


def findings(say: Phrasing, anchor_of: Callable[[Caveat], str], illustrated: Sequence[Caveat]) -> list[Finding]:
    """A caveat that has a figure of its own is the one to tell."""
    audited = say.results.models[0].name
    by_code: dict[str, list[Caveat]] = {}
    for caveat in say.results.caveats:
        of_another_model = caveat.instance and caveat.model not in (None, audited)
        if caveat.severity != "note" and not of_another_model:
            by_code.setdefault(caveat.code, []).append(caveat)
    told = []
    for code, caveats in by_code.items():
        first = next((caveat for caveat in caveats if caveat in illustrated), caveats[0])
        anchor = anchor_of(first)
        told.append(Finding(TITLES.get(code, code), first, subject_of(first, say), _also(first, caveats, say), anchor))
    return told


def subject_of(caveat: Caveat, say: Phrasing) -> str:
    """The instance and the model that a caveat is about."""
    names = [say.instance(caveat.instance)] if caveat.instance else []
    if caveat.model and len(say.results.models) > 1:
        names.append(say.model(caveat.model))
    return ", ".join(names)


def _also(first: Caveat, caveats: list[Caveat], say: Phrasing) -> str:
    instances = dict.fromkeys(caveat.instance for caveat in caveats)
    others = [say.instance(name) for name in instances if name and name != first.instance]
    if len(others) > 2:
        return f"Also for {counted(len(others), 'other instance')}."
    if others:
        return f"Also for {listing(others)}."
    return f"And {len(caveats) - 1} more." if len(caveats) > 1 else ""
