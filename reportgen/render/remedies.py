"""What the report's comparisons find about the matter that a caveat raises."""

from dataclasses import dataclass

from reportgen.results.findings import Caveat
from reportgen.results.phrasing import Phrasing


@dataclass(frozen=True)
class Remedy:
    sentence: str
    title: str  # of the section that it comes from
    anchor: str


def comparison_anchor(position: int) -> str:
    return f"comparison-{position + 1}"


def remedies(caveat: Caveat, say: Phrasing) -> list[Remedy]:
    """The first answer of each kind of comparison. A caveat that names no model is answered for the audited one."""
    model = caveat.shown_with or say.results.models[0].name
    by_kind: dict[str, Remedy] = {}
    for position, comparison in enumerate(say.results.comparisons):
        other_instance = caveat.instance and comparison.instance not in (None, caveat.instance)
        if comparison.compare in by_kind or model not in comparison.models or other_instance:
            continue
        if caveat.instance and comparison.output != say.results.instance_named[caveat.instance].output:
            continue
        sentence = comparison.remedy(caveat, say)
        if sentence:
            title = comparison.title or comparison.heading(say)
            if comparison.output != say.results.output.explained:
                title += f" ({say.response_name(comparison.output)})"
            by_kind[comparison.compare] = Remedy(sentence, title, comparison_anchor(position))
    return list(by_kind.values())
