"""From results to the document: its parts in order, with their numbers and contents."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from string import ascii_uppercase
from typing import NamedTuple

from reportgen.present import effects, gaps, instances, method, overlays, performance, summary  # noqa: F401
from reportgen.present.blocks import Block, Chart, Exhibit, Paragraph, Prose, Section, Tabular, kind_of, walk
from reportgen.present.canvas import house_style
from reportgen.present.outline import PRESENTERS, Outline, caveat_list
from reportgen.present.text import Name, plain
from reportgen.review.wording import Phrasing
from reportgen.schema.results import Results

_UNNUMBERED = ("header", "summary", "signoff")
_APPENDIX = ("guide", "method", "provenance")


class ContentsEntry(NamedTuple):
    id: str
    title: str
    subject: str
    number: str
    minor: bool  # one instance or one comparison
    in_print: bool
    is_ambiguous: bool = False  # in print, where only such an entry shows its subject


@dataclass(frozen=True)
class BlockTree:
    outline: Outline
    parts: dict[str, list[Block]]  # in reading order, by the name of the template's block that draws each

    def blocks(self) -> Iterator[tuple[Block, Section | None]]:
        return walk(block for part in self.parts.values() for block in part)

    def exhibits(self) -> list[Tabular | Chart]:
        return [block for block, _ in self.blocks() if isinstance(block, Tabular | Chart)]

    def contents(self) -> list[ContentsEntry]:
        """The sections after the first page."""
        entries = []
        for block, within in walk(block for name, part in self.parts.items() if name != "summary" for block in part):
            if isinstance(block, Section) and (within is None or block.role in ("instance", "comparison")):
                in_print = within is None or within.id == "comparisons"
                title = plain(block.title)
                entries.append(ContentsEntry(block.id, title, block.subject, block.number, bool(within), in_print))
        titles = Counter(entry.title for entry in entries if entry.in_print)
        return [entry._replace(is_ambiguous=titles[entry.title] > 1) for entry in entries]


def document_of(results: Results) -> BlockTree:
    outline = Outline(results)
    say, chapters = outline.say, enumerate(results.audit.sections, 1)
    with house_style():
        pages, other_models = instances.sections(outline)
        of_model = [*effects.whole_table(outline), *_comparisons(outline, of_cases=False)]
        of_cases = [*pages, *_comparisons(outline, of_cases=True)]
        parts: dict[str, Iterable[Block]] = {
            "header": summary.header(say),
            "summary": [summary.first_page(outline)],
            "sections": [Section(f"section-{place}", Name(one.title), [Prose(one.text)]) for place, one in chapters],
            "checks": summary.checks(outline),
            "caveats": [summary.findings(outline)],
            "comparisons": [Section("comparisons", "The model", of_model)] if of_model else [],
            "instances": [Section("cases", "The cases", of_cases)] if pages else [],
            "other_models": other_models,
            "guide": [method.guide(say)],
            "method": [method.method(say)],
            "provenance": [method.provenance(results)],
            "signoff": method.signoff(results),
        }
        document = BlockTree(outline, {name: list(part) for name, part in parts.items()})
    _number(document)
    return document


def _comparisons(outline: Outline, *, of_cases: bool) -> Iterator[Section]:
    for place in outline.comparisons:
        result = place.comparison
        if (result.instance is not None) == of_cases:
            opening: list[Block] = [*([Prose(result.text)] if result.text else []), Paragraph(result.summary)]
            blocks = [
                *PRESENTERS[result.compare](result, Phrasing(outline.results.on_scale_of(*result.models))),
                *caveat_list([caveat for caveat in place.caveats if not caveat.instance], outline.say),
                *outline.caveat_links(caveat for caveat in place.caveats if caveat.instance),
            ]
            title = Name(result.title or "")
            yield Section(place.anchor, title, blocks, subject=place.subject, opening=opening, role="comparison")


def _number(document: BlockTree) -> None:
    """Numbers the sections, tables and figures, gives each exhibit an id, and words the citations."""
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
                place, kind = next_of("exhibit", within.id), kind_of(block)
                block.id, block.section = block.id or f"{within.id}-{place}", within.heading
                block.label = "" if name == "signoff" else f"{kind} {next_of(kind)}"
            if isinstance(block, Section | Exhibit) and block.id in document.outline.citations:
                word = "Appendix" if name in _APPENDIX else "Section"
                label = block.label if isinstance(block, Exhibit) else f"{word} {block.number}"
                document.outline.citations[block.id].append(label)
