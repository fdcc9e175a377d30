"""From results to the document: its parts in order, and the presenter of each kind of comparison."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from string import ascii_uppercase
from typing import Any

from reportgen.present import effects, gaps, instances, method, no_worse, overlays, performance, summary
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
    "no-worse": no_worse.gains_and_losses,
    "disparity": gaps.disparity,
    "drift": gaps.drift,
}
_UNNUMBERED = ("header", "summary", "signoff")
_APPENDIX = ("guide", "method", "provenance")


@dataclass(frozen=True)
class ContentsEntry:
    id: str
    title: str
    subject: str = ""
    minor: bool = False  # one instance or one comparison
    number: str = ""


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
                entries.append(ContentsEntry(block.id, plain(block.title), block.subject, minor, block.number))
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
    _number(document)
    return document


def _comparisons(outline: Outline) -> Iterator[Section]:
    sections = []
    for place in outline.comparisons:
        result = place.comparison
        opening: list[Block] = [*([Prose(result.text)] if result.text else []), Paragraph(result.summary)]
        blocks = [
            *PRESENTERS[result.compare](result, Phrasing(outline.results.on_scale_of(*result.models))),
            *caveat_list([caveat for caveat in place.caveats if not caveat.instance], outline.say),
            *outline.caveat_links(caveat for caveat in place.caveats if caveat.instance),
        ]
        title = Name(result.title or "")
        sections.append(Section(place.anchor, title, blocks, subject=place.subject, opening=opening, role="comparison"))
    if sections:
        yield Section("comparisons", "Comparisons", sections)


def _number(document: Document) -> None:
    """Numbers the sections, tables and figures, and gives each exhibit an id from its place in its section."""
    chapters, appendices = map(str, count(1)), iter(ascii_uppercase)
    counts: Counter[tuple[str, str]] = Counter()

    def next_of(kind: str, within: str = "") -> int:
        counts[kind, within] += 1
        return counts[kind, within]

    for name, part in document.parts.items():
        for block, within in walk(part):
            if isinstance(block, Section) and block.id and name not in _UNNUMBERED:
                if within:
                    block.number = f"{within.number}.{next_of('section', within.id)}"
                else:
                    block.number = next(appendices if name in _APPENDIX else chapters)
            elif isinstance(block, Exhibit) and within:
                place, kind = next_of("exhibit", within.id), type(block).__name__
                block.id, block.section = block.id or f"{within.id}-{place}", within.heading
                block.label = "" if name in _UNNUMBERED else f"{kind} {next_of(kind)}"
