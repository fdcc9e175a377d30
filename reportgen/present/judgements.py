"""The sections of the checks and of the findings, each with its evidence."""

from collections.abc import Iterator

from reportgen.core.numbers import listing
from reportgen.present.blocks import (
    Block,
    Cell,
    Group,
    Name,
    Paragraph,
    Prose,
    Row,
    Run,
    Section,
    Strong,
    Table,
    Text,
    joined,
)
from reportgen.present.outline import CheckPlace, Finding, Outline, caveat_list, quoted_remedies
from reportgen.review.wording import Phrasing
from reportgen.schema.records import Proof


def checks(outline: Outline) -> Iterator[Section]:
    """A check that no other section shows gets one under the table."""
    if not outline.checks:
        return
    has_figures = any(place.check.limit or place.check.value for place in outline.checks)
    rows = []
    for place in outline.checks:
        check = place.check
        rule = Cell(Name(check.name), "" if place.has_section else check.message)
        figures = [Cell(check.limit), Cell(check.value)] if has_figures else []
        link = outline.cite(place.anchor, paged=True)
        rows.append(Row(rule, *figures, Run(check.status, "status"), link, role=check.status.replace(" ", "-")))
    heading = Row("Rule", *(["Limit", "Value"] if has_figures else []), "Status", "Evidence")
    table = Table("The checks, failed ones first", [heading], rows, "checks")
    sections = [_check_section(place, outline.say) for place in outline.checks if place.has_section]
    yield Section("checks", "Checks", [table, *sections])


def _check_section(place: CheckPlace, say: Phrasing) -> Section:
    check = place.check
    words: list[Block] = [Paragraph(check.message)]
    if check.status == "passed":
        return Section(place.anchor, Name(check.name), words, role="point")
    if check.table:
        heading, *rows = (Row(*map(Name, texts)) for texts in check.table)
        words.append(
            Table("Where the rule is broken" if check.status == "failed" else "What was tried", [heading], rows)
        )
    return Section(place.anchor, Name(check.name), _beside(words, check.proof, "", say), role="point")


def _beside(words: list[Block], proof: Proof | None, anchor: str, say: Phrasing) -> list[Block]:
    return words


def findings(outline: Outline) -> Section:
    sections = [_finding_section(finding, outline) for finding in outline.findings]
    notes = caveat_list(outline.notes, outline.say, named=True)
    if notes:
        sections.append(Section("notes", "Lesser remarks", notes, role="point"))
    searches = Section("searches", "What was looked for", list(_searches(outline)), role="point")
    return Section("caveats", "Findings", [*sections, searches])


def _finding_section(finding: Finding, outline: Outline) -> Section:
    """What the first page says of it is not said again."""
    caveat, say = finding.caveat, outline.say
    is_own = caveat.code == "own-finding"
    sentences: list[Text] = [] if is_own else [caveat.message]
    if not finding.leads:
        sentences += [caveat.stake, Run(caveat.advice, "advice")]
    if not caveat.proof and finding.evidence != finding.anchor:
        sentences.append(["See ", outline.cite(finding.evidence), "."])
    words: list[Block] = [Prose(caveat.message)] if is_own else []
    words.append(Paragraph([joined(filter(None, sentences), " "), quoted_remedies(caveat, say)]))
    if caveat.response:
        words.append(Group([Paragraph(Strong("The author’s answer")), Prose(caveat.response)], "answer"))
    subject = " · ".join([caveat.severity, caveat.code, *(["answered"] if caveat.response else [])])
    blocks = _beside(words, caveat.proof, finding.evidence, say)
    return Section(finding.anchor, Name(finding.title), blocks, subject=subject, role="point")


def _searches(outline: Outline) -> Iterator[Block]:
    by_obstacle: dict[str | None, list[str]] = {}
    for title, obstacle in outline.searches.items():
        by_obstacle.setdefault(obstacle, []).append(title[0].lower() + title[1:])
    if ran := by_obstacle.pop(None, []):
        yield Paragraph([Strong("Looked for: "), "; ".join(ran), "."])
    if by_obstacle:
        reasons = [f"{listing(titles, len(titles))}, because {obstacle}" for obstacle, titles in by_obstacle.items()]
        yield Paragraph([Strong("Could not be looked for: "), "; ".join(reasons), "."])
