"""The findings on the first page: one for each kind of warning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from reportgen.caveats.table import RULES, TITLES
from reportgen.results.findings import Caveat
from reportgen.results.importance import importance_of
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
    matters: bool  # false for a warning that is only about features that hardly weigh


def findings(say: Phrasing, anchor_of: Callable[[Caveat], str], illustrated: Sequence[Caveat]) -> list[Finding]:
    """A caveat that has a figure of its own is the one to tell."""
    audited = say.results.models[0].name
    by_code: dict[str, list[Caveat]] = {}
    for caveat in say.results.caveats:
        of_another_model = caveat.instance and caveat.shown_with not in (None, audited)
        if caveat.severity != "note" and not of_another_model:
            by_code.setdefault(caveat.code, []).append(caveat)
    importance = importance_of(say.results)
    notable = {name for size in importance.notable() for name in say.results.members(size.player)}

    def matters(caveat: Caveat) -> bool:
        is_about_features = caveat.code in RULES and RULES[caveat.code].matters_as_its_features
        return not (is_about_features and importance.sizes) or bool(notable & set(caveat.features))

    told = []
    for code, caveats in by_code.items():
        candidates = [caveat for caveat in caveats if matters(caveat)] or caveats
        first = next((caveat for caveat in candidates if caveat in illustrated), candidates[0])
        title, subject, also = TITLES.get(code, code), subject_of(first, say), _also(first, caveats, say)
        told.append(Finding(title, first, subject, also, anchor_of(first), matters(first)))
    return told


def subject_of(caveat: Caveat, say: Phrasing) -> str:
    """The instance and the model that a caveat is about."""
    names = [say.instance(caveat.instance)] if caveat.instance else []
    if caveat.model and len(say.results.models) > 1:
        names.append(say.model(caveat.model))
    return ", ".join(names)


def _also(first: Caveat, caveats: list[Caveat], say: Phrasing) -> str:
    """The first one's message may be untrue of the others, so they are said to have their own."""
    others = [caveat for caveat in caveats if caveat.instance and caveat.instance != first.instance]
    if not others:
        return f"And {len(caveats) - 1} more." if len(caveats) > 1 else ""
    lesser = [caveat for caveat in others if first.severity == "serious" and caveat.severity != "serious"]
    equal = [caveat for caveat in others if caveat not in lesser]
    groups = {"A warning of this kind also stands": equal, "A lesser warning stands": lesser}
    return " ".join(f"{words} with {_instances(group, say)}." for words, group in groups.items() if group)


def _instances(caveats: list[Caveat], say: Phrasing) -> str:
    names = dict.fromkeys(say.instance(caveat.instance) for caveat in caveats if caveat.instance)
    return counted(len(names), "other instance") if len(names) > 2 else listing(names)
