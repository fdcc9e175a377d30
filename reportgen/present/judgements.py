"""The sections of the checks and of the findings, each with its evidence."""

from collections.abc import Iterator
from dataclasses import replace

from reportgen.core.numbers import aligned, listing
from reportgen.present import marks, style
from reportgen.present.blocks import Block, Group, Paragraph, Plotted, Prose, Section, Tabular, half, legend
from reportgen.present.figures import proof_figure
from reportgen.present.outline import Finding, Outline, caveat_list, comparison_anchor, quoted_remedies
from reportgen.present.text import Cell, Name, Row, Run, Strong, Text, joined, number_row
from reportgen.review.wording import Phrasing, rate
from reportgen.schema.records import CheckRecord, Proof


def checks(outline: Outline) -> Iterator[Section]:
    """A check that no other section shows gets one under the table."""
    has_figures = any(check.limit or check.value for check, _ in outline.checks)
    rows, sections = [], []
    for check, anchor in outline.checks:
        rule = Cell(Name(check.name), "" if check.comparison is None else check.message)
        figures = [check.limit, check.value] if has_figures else []
        link = outline.cite(anchor, paged=True)
        rows.append(Row(rule, *figures, Run(check.status, "status"), link, role=check.status.replace(" ", "-")))
        if check.comparison is None:
            sections.append(Section(anchor, Name(check.name), _evidence(check, outline.say), role="point"))
    if rows:
        heading = Row("Rule", *(["Limit", "Value"] if has_figures else []), "Status", "Evidence")
        table = Tabular("The checks, failed ones first", [heading], rows, "checks")
        yield Section("checks", "Checks", [table, *sections])


def _evidence(check: CheckRecord, say: Phrasing) -> list[Block]:
    words: list[Block] = [Paragraph(check.message)]
    if check.status == "passed":
        return words
    if check.table:
        heading, *rows = (Row(*map(Name, texts)) for texts in check.table)
        title = "Where the rule is broken" if check.status == "failed" else "What was tried"
        words.append(Tabular(title, [heading], rows))
    return _beside(words, check.proof, "", say)


def _beside(words: list[Block], proof: Proof | None, anchor: str, say: Phrasing) -> list[Block]:
    """`anchor` becomes the id of the proof's table or figure. A comparison may show what has no proof of its own."""
    if proof is None or not proof.at:
        return words
    return [Group([half(*words), half(proof_block(proof, anchor, say))], "band proved")]


def proof_block(proof: Proof, anchor: str, say: Phrasing) -> Block:
    """The one small table or figure that shows a finding."""
    numbers = [
        Plotted(proof.title, value, key, proof.feature, at)
        for key, values in proof.series.items()
        for at, value in zip(proof.at, values, strict=True)
    ]
    feature, values = say.results.feature_named.get(proof.feature or ""), [number.value for number in numbers]
    if feature and feature.ordered and len(proof.at) >= 4:
        figure = replace(proof_figure(proof, feature, say), id=anchor, numbers=numbers)
        key = legend((marks.swatch(pen), name) for name, pen in zip(proof.series, style.PENS, strict=False))
        return Group([figure, key], "whole") if len(proof.series) > 1 else figure
    if proof.value_label == "share":
        texts = [rate(value) for value in values]
    elif any(value % 1 for value in values):
        texts = aligned(values)
    else:
        texts = [f"{value:,.0f}".replace("-", "−") for value in values]
    names = [say.value(proof.feature, at) if proof.feature else str(at) for at in proof.at]
    heading = number_row(Name(say.feature(proof.feature or "")), *map(Name, proof.series))
    rows = [number_row(Name(name), *texts[place :: len(names)]) for place, name in enumerate(names)]
    return Tabular(proof.title, [heading], rows, id=anchor, numbers=numbers)


def findings(outline: Outline) -> Section:
    sections = [_finding_section(finding, outline) for finding in outline.findings]
    if notes := [caveat for caveat in outline.results.caveats if caveat.about != "method" and not caveat.is_finding]:
        sections.append(Section("notes", "Lesser remarks", caveat_list(notes, outline.say, named=True), role="point"))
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
    blocks = _beside(words, caveat.proof, finding.evidence, say)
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
