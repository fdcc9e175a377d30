"""The sections of the checks and of the findings, each with its evidence."""

from collections.abc import Iterator

from reportgen.core.numbers import listing
from reportgen.present.blocks import (
    Block,
    Cell,
    Figure,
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
    half,
    joined,
    walk,
)
from reportgen.present.outline import CheckPlace, Finding, Outline, caveat_list, comparison_anchor, quoted_remedies
from reportgen.present.proofs import proof_block
from reportgen.review.wording import Phrasing
from reportgen.schema.records import Caveat, CheckRecord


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
    return Section(place.anchor, Name(check.name), _beside(words, check, "", say), role="point")


def _beside(words: list[Block], proven: Caveat | CheckRecord, anchor: str, say: Phrasing) -> list[Block]:
    """`anchor` becomes the id of the proof's table or figure."""
    proof = proof_block(proven, say)
    if proof is None:
        return words
    exhibit = next(block for block, _ in walk([proof]) if isinstance(block, Table | Figure))
    exhibit.id = anchor
    return [Group([half(*words), half(proof)], "band proved")]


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
    if caveat.comparison is not None:
        sentences.append(["See ", outline.cite(comparison_anchor(caveat.comparison)), "."])
    words: list[Block] = [Prose(caveat.message)] if is_own else []
    words.append(Paragraph([joined(filter(None, sentences), " "), quoted_remedies(caveat, say)]))
    if caveat.response:
        words.append(Group([Paragraph(Strong("The author’s answer")), Prose(caveat.response)], "answer"))
    subject = " · ".join([caveat.severity, caveat.code, *(["answered"] if caveat.response else [])])
    blocks = _beside(words, caveat, finding.evidence, say)
    return Section(finding.anchor, Name(finding.title), blocks, subject=subject, role="point")


def _searches(outline: Outline) -> Iterator[Block]:
    by_obstacle: dict[str | None, list[str]] = {}
    for title, obstacle in outline.searches.items():
        by_obstacle.setdefault(obstacle, []).append(f"“{title}”")
    if ran := by_obstacle.pop(None, []):
        yield Paragraph([Strong("Looked for: "), listing(ran, len(ran)), "."])
    if by_obstacle:
        reasons = [f"{listing(titles, len(titles))}, because {obstacle}" for obstacle, titles in by_obstacle.items()]
        yield Paragraph([Strong("Could not be looked for: "), "; ".join(reasons), "."])
