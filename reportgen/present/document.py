"""From results to the document: its parts in order, and the presenter of each kind of comparison."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from reportgen.present import effects, gaps, instances, method, overlays, performance, summary
from reportgen.present.blocks import Block, Exhibit, Figure, Name, Paragraph, Prose, Section, Table, plain, walk
from reportgen.present.canvas import house_style
from reportgen.present.outline import Outline, caveat_list
from reportgen.review.wording import Phrasing
from reportgen.schema.results import Results

# By `compare`: the function from a comparison's result to the blocks under its summary.
PRESENTERS: dict[str, Callable[[Any, Phrasing], Iterable[Block]]] = {
    "models": overlays.models,
    "classes": overlays.overlay,
    "features": overlays.features,
    "instances": overlays.instances,
    "subsets": overlays.subsets,
    "interaction": overlays.interaction,
    "references": overlays.overlay,
    "surrogate": overlays.overlay,
    "conditional": overlays.conditional,
    "population": effects.population,
    "ale": effects.local_effects,
    "pairs": effects.interacting_pairs,
    "performance": performance.performance,
    "challenger": performance.challenger,
    "disparity": gaps.disparity,
    "drift": gaps.drift,
}


@dataclass(frozen=True)
class ContentsEntry:
    id: str
    title: str
    subject: str = ""
    minor: bool = False  # one instance or one comparison


@dataclass(frozen=True)
class Document:
    outline: Outline
    parts: dict[str, list[Block]]  # in reading order, by the name of the template's block that draws each

    def blocks(self) -> Iterator[tuple[Block, Section | None]]:
        return walk(block for part in self.parts.values() for block in part)

    def exhibits(self) -> list[Table | Figure]:
        return [block for block, _ in self.blocks() if isinstance(block, Table | Figure)]

    def contents(self) -> list[ContentsEntry]:
        """The sections after the first page."""
        entries = [ContentsEntry(place.anchor, "Each instance") for place in self.outline.instances[:1]]
        for block, within in walk(block for name, part in self.parts.items() if name != "summary" for block in part):
            if isinstance(block, Section) and (within is None or block.role == "comparison"):
                minor = block.role in ("instance", "comparison")
                entries.append(ContentsEntry(block.id, plain(block.title), block.subject, minor))
        return entries


def document_of(results: Results) -> Document:
    outline = Outline(results)
    with house_style():
        cases, other_models = instances.sections(outline)
        parts: dict[str, Iterable[Block]] = {
            "header": summary.header(outline.say),
            "summary": summary.first_page(outline),
            "instances": cases,
            "caveats": summary.general_caveats(outline),
            "comparisons": _comparisons(outline),
            "other_models": other_models,
            "guide": [method.guide(outline.say)],
            "method": [method.method(outline.say)],
            "provenance": [method.provenance(results)],
            "signoff": method.signoff(results),
        }
        document = Document(outline, {name: list(part) for name, part in parts.items()})
    _place_exhibits(document)
    return document


def _comparisons(outline: Outline) -> Iterator[Section]:
    sections = []
    for place in outline.comparisons:
        result = place.comparison
        opening: list[Block] = [*([Prose(result.text)] if result.text else []), Paragraph(result.summary)]
        blocks = [
            *PRESENTERS[result.compare](result, outline.say),
            *caveat_list([caveat for caveat in place.caveats if not caveat.instance], outline.say),
            *outline.caveat_links(caveat for caveat in place.caveats if caveat.instance),
        ]
        title = Name(result.title or "")
        sections.append(Section(place.anchor, title, blocks, subject=place.subject, opening=opening, role="comparison"))
    if sections:
        yield Section("comparisons", "Comparisons", sections)


def _place_exhibits(document: Document) -> None:
    """Tells each table and figure its section, and gives it an id from its place there."""
    counts: Counter[str] = Counter()
    for block, section in document.blocks():
        if isinstance(block, Exhibit) and section:
            counts[section.id] += 1
            block.id = block.id or f"{section.id}-{counts[section.id]}"
            block.section = section.heading
