"""The first page, with the verdict and what is most wrong, and the checks and the findings in full."""

from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any

from reportgen.core.numbers import aligned, counted, listing, number
from reportgen.present import marks
from reportgen.present.blocks import Block, Box, Facts, Item, Items, Paragraph, Prose, Section, Tabular, footnote, half
from reportgen.present.csv import contribution_numbers
from reportgen.present.figures import proof_block
from reportgen.present.outline import Finding, Outline, caveat_list, comparison_anchor, quoted_remedies
from reportgen.present.performance import estimate_cell
from reportgen.present.text import Cell, Link, Name, Row, Run, Strong, Text, joined, number_row, numeric
from reportgen.review.judge import stale_answers, verdict_line
from reportgen.review.performance import cutoffs_text, shown_metrics
from reportgen.review.wording import Phrasing, Precision, exact_text
from reportgen.schema.effects import PopulationResult
from reportgen.schema.explanations import Contribution, by_size
from reportgen.schema.performance import PerformanceResult
from reportgen.schema.records import CheckRecord, Performance, Proof
from reportgen.schema.results import Results
from reportgen.stats.metrics import METRICS, NAMES_BY_HEADING

_CHECKS = 3
_DRIVERS = 5
_METRICS = 3
_SAMPLES = 4

# The first page shows the first few that apply.
_MEANINGS = {
    "auc": "AUC tells how well the rows are ranked: 0.5 is chance and 1 is perfect.",
    "deviance-explained": "Deviance explained is the share of error saved on one common rate.",
    "r2": "R² is the share of the variation explained.",
    "pinball-loss": "Pinball loss is a quantile’s error.",
    "expectile-loss": "Expectile loss is an expectile’s error.",
    "coverage": "Coverage is the share of rows at or below the prediction.",
    "accuracy": "Accuracy is the share classed rightly{where}.",
    "rmse": "RMSE is the size of a typical error.",
    "actual-over-expected": "Actual over expected is 1 where the total is right.",
    "poisson-deviance": "Poisson deviance is an error.",
}


def header(say: Phrasing) -> Iterator[Block]:
    """What stands under the report's title."""
    results, data, decision = say.results, say.results.data, say.results.decision
    if results.audit.purpose:
        yield Prose(results.audit.purpose, "purpose")

    audited, *others = results.models
    facts: list[tuple[Text, Text]] = [("Model under audit", [Name(audited.label), f" ({audited.description})"])]
    if others:
        facts.append(("Compared with", listing(model.label for model in others)))
    predicted: list[Text] = [say.scale_name(results.output.explained)]
    if results.output.explained is None:
        predicted.append(" of each instance’s predicted class")
    if decision:
        cutoff = ("a probability of " if say.in_log_odds else "") + exact_text(decision.cutoff)
        predicted += ["; ", Name(decision.above), f" at {cutoff} or more"]
    facts.append(("Output", predicted))
    if data.weight:
        remark = " alone, not by the exposure" if data.exposure else ""
        remark = ", the exposure" if say.weight_name == "exposure" else remark
        facts.append(("Weighted by", [Name(data.weight_label or ""), remark]))
    if matches := [f"{say.model(one.model)} matches in {counted(one.rows, 'row')}" for one in results.reconciliations]:
        facts.append(("Checked against production", "; ".join(matches)))
    facts += [(Name(term), Name(str(value))) for term, value in results.audit.details.items()]
    yield Facts(facts, "facts")


def first_page(outline: Outline) -> Section:
    results = outline.results
    blocks: list[Block] = [Paragraph(Strong(verdict_line(results)), f"verdict-line {results.verdict}")]
    if results.audit.conclusion:
        blocks.append(Section("", "The author’s conclusion", [Prose(results.audit.conclusion)]))
    blocks += _unmet_checks(outline)
    blocks.append(Section("", "Findings", list(_leading_findings(outline))))
    blocks.append(Box([half(_performance(outline.say)), half(_drivers(outline.say))], "band glance"))
    if results.instances:
        warned = {caveat.instance for caveat in results.caveats if caveat.instance and caveat.severity == "serious"}
        remark = f", {len(warned):,} of them with a serious warning" if warned else ""
        cases = counted(len(results.instances), "case")
        blocks.append(footnote([outline.cite("cases", paged=True), f" explains {cases}{remark}."]))
    return Section("summary", "Summary", blocks)


def _unmet_checks(outline: Outline) -> Iterator[Section]:
    unmet, items = [place for place in outline.checks if place.check.status != "passed"], []
    for check, anchor in unmet[:_CHECKS]:
        # A share of the gain means nothing without its sentence.
        is_figure = check.value and check.status == "failed" and check.check != "no-worse"
        found = Strong(f"Found: {check.value}.") if is_figure else check.message
        words: list[Text] = [Run(check.status, "status"), f"{check.name}.", found]
        items.append(Item(joined([*words, outline.cite(anchor, paged=True)], " ")))
    if items:
        more = f"{len(unmet) - _CHECKS:,} more did not pass; all are in "
        rest = [footnote([more, outline.cite("checks", paged=True), "."])] if unmet[_CHECKS:] else []
        yield Section("", "Checks that did not pass", [Items(items, "unmet"), *rest])


def _leading_findings(outline: Outline) -> Iterator[Block]:
    searches = outline.cite("searches", paged=True)
    if items := [Item(_told(one, outline), one.caveat.severity) for one in outline.findings if one.leads]:
        yield Items(items, "findings", ordered=True)
        rest = len(outline.findings) - len(items)
        more: Text = [f"{rest:,} more {'are' if rest > 1 else 'is'} in ", outline.cite("caveats", paged=True), ". "]
        yield footnote([more if rest else "", searches, " says what was looked for, and what could not be."])
    else:
        ran = sum(obstacle is None for obstacle in outline.searches.values())
        nothing = f"Of {counted(ran, 'kind')} of flaw that could be looked for, none was found."
        if unmade := len(outline.searches) - ran:
            nothing += f" {unmade} more could not be looked for."
        yield Paragraph([nothing, " See ", searches, "."])
    for sentence in stale_answers(outline.results):
        yield Paragraph(Strong(sentence), "adverse")


def _told(finding: Finding, outline: Outline) -> Text:
    caveat = finding.caveat
    parts: list[Text] = [
        Run("serious", "status") if caveat.severity == "serious" else "",
        Link(Strong([Name(finding.title), "."]), to=finding.anchor),
        "" if caveat.headline else caveat.message,
        caveat.stake,
        Run(caveat.advice, "advice") if caveat.advice else "",
        outline.cite(finding.evidence, paged=True),
        ["· ", Link(Strong("Answered"), to=finding.anchor)] if caveat.response else "",
    ]
    return joined(filter(None, parts), " ")


def _performance(say: Phrasing) -> Block:
    results, model = say.results, say.results.models[0]
    title = f"How well {say.model(model.name)} predicts"
    measured = [results.performance, *results.comparisons_of(PerformanceResult)]
    if covering := [result for result in measured if result and model.name in result.models]:
        return _by_sample(title, max(covering, key=lambda result: len(result.samples)), say)
    if model.performance and (values := headline_metrics(model.performance, results)):
        heading = number_row("Measured on", *(METRICS[name].heading for name in values))
        row = number_row(model.performance.measured_on, *map(number, values.values()))
        note = _meanings(list(values), say, at_cutoff=model.performance.cutoff is not None)
        return Tabular(title, [heading], [row], "scores", [note])
    reason = "the spec names no target" if results.data.target is None else "it could not be scored against the target"
    return Paragraph([Strong(title), f" is not known, since {reason}."])


def headline_metrics(performance: Performance, results: Results) -> dict[str, float]:
    """By their names in `METRICS`. For counts of events, R² misleads."""
    stored: Mapping[str, Any] = performance.metrics
    values = {NAMES_BY_HEADING[heading]: value for heading, value in stored.items()}
    names = [name for name in _MEANINGS if name in values and not (name == "r2" and results.data.exposure)]
    return {name: values[name] for name in names[:_METRICS]}


def _by_sample(title: str, result: PerformanceResult, say: Phrasing) -> Tabular:
    model = say.results.models[0].name
    samples = [result.samples[0], *result.samples[1:][1 - _SAMPLES :]]
    metrics = {sample: result.metrics_of(model, sample) for sample in samples}
    shown = set(shown_metrics(result, say)) & {name for own in metrics.values() for name in own}
    names = [name for name in _MEANINGS if name in shown][:_METRICS]
    precisions = {name: Precision.of(own[name] for own in metrics.values() if name in own) for name in names}
    rows = []
    for sample, own in metrics.items():
        measurement = result.measurement(model, sample)
        remark = ", trained on" if measurement.trained_rows else " held out" if measurement.left_out else ""
        cells = (estimate_cell(own.get(name), precisions[name]) for name in names)
        rows.append(Row(Cell(sample or "The data", counted(measurement.rows, "row") + remark), *cells))
    note = f"{_meanings(names, say, at_cutoff=True)} Small figures are 95% intervals."
    if len(samples) < len(result.samples):
        note += f" These are the first and the last of {len(result.samples)} samples."
    if result.measurement(model, samples[0]).trained_rows != 0:
        note += " Any rows that it was trained on flatter it."
    return Tabular(title, [number_row("Sample", *(METRICS[name].heading for name in names))], rows, "scores", [note])


def _meanings(names: list[str], say: Phrasing, *, at_cutoff: bool) -> str:
    results, where = say.results, ""
    if results.decision:
        where = f" at {cutoffs_text([results.models[0].name], say)}" if at_cutoff else " by the leading class"
    text = " ".join(_MEANINGS[name].format(where=where) for name in names)
    if "auc" in names and results.models[0].outputs[2:]:
        text += " The AUC sets each class against the rest."
    return text


def _drivers(say: Phrasing) -> Block:
    results, model = say.results, say.results.models[0]
    title = f"What drives {say.model(model.name)}"
    parts, over = _importance(results)
    shown = [part for part in parts[:_DRIVERS] if part.value > results.usual_rounding(model.name)]
    if model.why_unexplained:
        return Paragraph([Strong(title), f" is not known: it {model.why_unexplained}."])
    if not shown:
        why = "" if results.output.explained else ", since the spec names no class to explain"
        return Paragraph([Strong(title), ": no feature contributes." if parts else f" was not measured{why}."])

    longest, values = max(part.high for part in shown), [part.value for part in shown]
    texts = map(say.short_size, values) if say.in_factors else aligned(values, 2)
    rows = [
        Row(say.feature(part.feature), marks.strength_bar(part, longest), numeric(text))
        for part, text in zip(shown, texts, strict=True)
    ]
    note = f"How far each feature moves the {say.quantity} up or down, on average over {over}."
    if any(part.half_width for part in shown):
        note += " Lines are 95% intervals."
    if parts[len(shown) :]:
        note += f" Left out: {counted(len(parts) - len(shown), 'lesser feature')}."
    heading = Row("Feature", Cell("Mean contribution, in size", role="number", span=2))
    numbers = contribution_numbers(parts, "Mean absolute contribution", "", say)
    return Tabular(title, [heading], rows, "scores marked drivers", [note], numbers=numbers)


def _importance(results: Results) -> tuple[list[Contribution], str]:
    """Each player's mean absolute contribution under the audited model, the largest first, and over what."""
    audited = results.models[0].name
    for comparison in results.comparisons_of(PopulationResult):
        if (comparison.models, comparison.output) == ([audited], results.output.explained):
            return by_size(comparison.splits[0].contributions), counted(comparison.numbers["sample"], "row")
    if results.importance:
        return by_size(results.importance.sizes), counted(results.importance.rows, "row")

    by_instance = [one.contributions for (model, _), one in results.main.items() if model == audited]
    sizes = []
    for parts in zip(*by_instance, strict=True):
        value, margin = fmean(abs(part.value) for part in parts), fmean(part.half_width for part in parts)
        sizes.append(Contribution(feature=parts[0].feature, value=value, low=value - margin, high=value + margin))
    return by_size(sizes), f"just the {counted(len(by_instance), 'case')} explained"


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
    return [Box([half(*words), half(proof_block(proof, anchor, say))], "band proved")]


def findings(outline: Outline) -> Section:
    sections = [_finding_section(finding, outline) for finding in outline.findings]
    if notes := [caveat for caveat in outline.results.caveats if caveat.about != "method" and not caveat.is_finding]:
        sections.append(Section("notes", "Lesser remarks", caveat_list(notes, outline.say, named=True), role="point"))
    by_obstacle: dict[str | None, list[str]] = {}
    for title, obstacle in outline.searches.items():
        by_obstacle.setdefault(obstacle, []).append(f"“{title}”")
    ran = by_obstacle.pop(None, [])
    searches = [Paragraph([Strong("Looked for: "), listing(ran, len(ran)), "."])] if ran else []
    if reasons := [f"{listing(titles, len(titles))}, because {obstacle}" for obstacle, titles in by_obstacle.items()]:
        searches.append(Paragraph([Strong("Could not be looked for: "), "; ".join(reasons), "."]))
    sections.append(Section("searches", "What was looked for", searches, role="point"))
    return Section("caveats", "Findings", sections)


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
        words.append(Box([Paragraph(Strong("The author’s answer")), Prose(caveat.response)], "answer"))
    subject = " · ".join([caveat.severity, caveat.code, *(["answered"] if caveat.response else [])])
    blocks = _beside(words, caveat.proof, finding.evidence, say)
    return Section(finding.anchor, Name(finding.title), blocks, subject=subject, role="point")
