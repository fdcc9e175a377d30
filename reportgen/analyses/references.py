"""An instance's contributions against further references."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field
from typing_extensions import TypedDict

from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.charted import Charted, Numbers, overlay
from reportgen.errors import Key
from reportgen.results.explanations import DEFAULT_REFERENCE, Explanation
from reportgen.results.phrasing import Phrasing
from reportgen.results.reasons import LEADING, dropped_against
from reportgen.spec.entries import ComparisonSpec
from reportgen.spec.fields import Text
from reportgen.spec.selector import Selector

if TYPE_CHECKING:
    from reportgen.planner.context import Context


class RankingChange(TypedDict):
    dropped: list[str]
    joined: list[str]
    turned: list[str]


class ReferencesNumbers(Numbers, total=False):
    changes: dict[str, RankingChange]


class ReferencesResult(Charted):
    compare: Literal["references"] = "references"
    instance: str
    numbers: ReferencesNumbers = {}

    def heading(self, say: Phrasing) -> str:
        return "Against other references"

    def summarised(self, say: Phrasing) -> Self:
        by_reference = say.results.by_reference[self.models[0], self.instance]
        first = by_reference[DEFAULT_REFERENCE]
        noun = "principal reasons" if first.decision else f"{LEADING} largest contributions"
        sentences, changes = [], {}
        for column in self.splits[1:]:
            other = by_reference[column.label]
            changes[column.label] = _ranking_change(first, other)
            verdict = _describe(changes[column.label], say) or _how_alike(_leaders(first), _leaders(other))
            sentences.append(f"Against “{column.label}”, the {noun} {verdict}.")
        return self.with_summary(" ".join(sentences), say, {"changes": changes})


def _leaders(explanation: Explanation) -> list[str]:
    return explanation.reasons if explanation.decision else explanation.leading(LEADING)


def _ranking_change(first: Explanation, other: Explanation) -> RankingChange:
    before, after = _leaders(first), _leaders(other)
    lost = dropped_against(first, other)
    dropped = [name for name in lost if name not in after]
    made_room = bool(dropped) or len(after) > len(before)
    return {
        "dropped": dropped,
        "joined": [name for name in after if name not in before] if made_room else [],
        "turned": [name for name in lost if name in after],
    }


def _describe(change: RankingChange, say: Phrasing) -> str:
    """Empty where nothing changed."""
    clauses = []
    for names, singular, plural in (
        (change["dropped"], "drops out", "drop out"),
        (change["joined"], "comes in", "come in"),
        (change["turned"], "changes sign", "change sign"),
    ):
        if names:
            clauses.append(f"{say.features(names)} {singular if len(names) == 1 else plural}")
    return f"change: {'; '.join(clauses)}" if clauses else ""


def _how_alike(before: list[str], after: list[str]) -> str:
    if before == after:
        return "are the same"
    return "hold, in another order" if set(before) == set(after) else "hold, ties aside"


class CompareReferences(ComparisonSpec):
    compare: Literal["references"]
    references: Annotated[dict[Text, Selector], Field(min_length=1)]
    """Further references, by name, to set beside the default one."""

    def selectors(self) -> Iterator[tuple[str, Selector, Key]]:
        for name, selector in self.references.items():
            yield "reference", selector, ("references", name)

    def plan(self, context: "Context", key: Key) -> Iterator[Callable[[], Charted]]:
        explanations = context.explanations
        backgrounds = [explanations.default]
        for name, selector in self.references.items():
            backgrounds.append(explanations.background(name, selector, (*key, "references", name)))
        for model, instance in context.models_and_instances(self, key):
            yield partial(
                overlay,
                ReferencesResult,
                {},
                {background.name: explanations.plan(model, instance, background) for background in backgrounds},
                keep_all=True,
                models=[model],
                instance=instance.name,
                output=instance.output,
            )


ANALYSIS = ComparisonAnalysis(CompareReferences, ReferencesResult)
