"""The first page: the verdict, the author's conclusion, what is most wrong, and the model in two small tables."""

from collections.abc import Iterator, Mapping
from typing import Any

from reportgen.core.numbers import aligned, counted, listing, number
from reportgen.present import marks
from reportgen.present.blocks import (
    Block,
    Cell,
    Facts,
    Group,
    Item,
    Items,
    Link,
    Name,
    Paragraph,
    Prose,
    Row,
    Run,
    Section,
    Strong,
    Table,
    Text,
    footnote,
    half,
    joined,
    numeric,
)
from reportgen.present.breakdown import estimate_cell
from reportgen.present.csv import contribution_numbers
from reportgen.present.outline import Finding, Outline, importance_of
from reportgen.review.judge import stale_answers, verdict_line
from reportgen.review.performance import cutoffs_text, shown_metrics
from reportgen.review.wording import Phrasing, Precision
from reportgen.schema.base import Estimate
from reportgen.schema.performance import Measurement, PerformanceResult
from reportgen.schema.records import Performance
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
        cutoff = ("a probability of " if say.in_log_odds else "") + number(decision.cutoff, 12, trim=True)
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
    blocks.append(Section("", "Findings", list(_findings(outline))))
    blocks.append(Group([half(_performance(outline.say)), half(_drivers(outline))], "band glance"))
    if results.instances:
        warned = {caveat.instance for caveat in results.caveats if caveat.instance and caveat.severity == "serious"}
        remark = f", {len(warned):,} of them with a serious warning" if warned else ""
        blocks.append(
            footnote(
                [outline.cite("cases", paged=True), f" explains {counted(len(results.instances), 'case')}{remark}."]
            )
        )
    return Section("summary", "Summary", blocks)


def _unmet_checks(outline: Outline) -> Iterator[Section]:
    unmet, items = [place for place in outline.checks if place.check.status != "passed"], []
    for place in unmet[:_CHECKS]:
        check = place.check
        found = f"Found: {check.value}." if check.value and check.status == "failed" else check.message
        link = outline.cite(place.anchor, paged=True)
        items.append(
            Item(
                joined(
                    [Run(check.status, "status"), f"{check.name}.", Strong(found) if check.value else found, link], " "
                )
            )
        )
    if items:
        more = f"{len(unmet) - _CHECKS:,} more did not pass; all are in "
        rest = [footnote([more, outline.cite("checks", paged=True), "."])] if unmet[_CHECKS:] else []
        yield Section("", "Checks that did not pass", [Items(items, "unmet"), *rest])


def _findings(outline: Outline) -> Iterator[Block]:
    leading = [finding for finding in outline.findings if finding.leads]
    if leading:
        items = [Item(_told(finding, outline), finding.caveat.severity) for finding in leading]
        yield Items(items, "findings", ordered=True)
    searches = outline.cite("searches", paged=True)
    if rest := len(outline.findings) - len(leading):
        more: Text = [f"{rest:,} more {'are' if rest > 1 else 'is'} in ", outline.cite("caveats", paged=True), ". "]
        yield footnote([more, searches, " says what was looked for, and what could not be."])
    elif leading:
        yield footnote([searches, " says what was looked for, and what could not be."])
    else:
        yield Paragraph([outline.searches_sentence(), " See ", searches, "."])
    for sentence in stale_answers(outline.results):
        yield Paragraph(Strong(sentence), "adverse")


def _told(finding: Finding, outline: Outline) -> Text:
    caveat = finding.caveat
    parts: list[Text] = [Link(Strong([Name(finding.title), "."]), to=finding.anchor)]
    if caveat.severity == "serious":
        parts.insert(0, Run("serious", "status"))
    if not caveat.headline:
        parts.append(caveat.message)
    parts += [caveat.stake, Run(caveat.advice, "advice") if caveat.advice else ""]
    parts.append(outline.cite(finding.evidence, paged=True))
    if caveat.response:
        parts.append(["· ", Link(Strong("Answered"), to=finding.anchor)])
    return joined(filter(None, parts), " ")


def _performance(say: Phrasing) -> Block:
    results, model = say.results, say.results.models[0]
    title = f"How well {say.model(model.name)} predicts"
    covering = [
        result
        for result in (results.performance, *results.comparisons)
        if isinstance(result, PerformanceResult) and model.name in result.models
    ]
    if covering:
        return _by_sample(title, max(covering, key=lambda result: len(result.samples)), say)
    if model.performance and (values := headline_metrics(model.performance, results)):
        heading = Row("Measured on", *(numeric(METRICS[name].heading) for name in values))
        row = Row(model.performance.measured_on, *(numeric(number(value)) for value in values.values()))
        note = _meanings(list(values), say, at_cutoff=model.performance.cutoff is not None)
        return Table(title, [heading], [row], "scores", [note])
    reason = "the spec names no target" if results.data.target is None else "it could not be scored against the target"
    return Paragraph([Strong(title), f" is not known, since {reason}."])


def headline_metrics(performance: Performance, results: Results) -> dict[str, float]:
    """By their names in `METRICS`. For counts of events, R² misleads."""
    stored: Mapping[str, Any] = performance.metrics
    values = {NAMES_BY_HEADING[heading]: value for heading, value in stored.items()}
    names = [name for name in _MEANINGS if name in values and not (name == "r2" and results.data.exposure)]
    return {name: values[name] for name in names[:_METRICS]}


def _by_sample(title: str, result: PerformanceResult, say: Phrasing) -> Table:
    model = say.results.models[0].name
    samples = [result.samples[0], *result.samples[1:][1 - _SAMPLES :]]
    metrics = {sample: result.metrics_of(model, sample) for sample in samples}
    shown = set(shown_metrics(result, say)) & {name for own in metrics.values() for name in own}
    names = [name for name in _MEANINGS if name in shown][:_METRICS]
    precisions = {name: Precision.of(own[name] for own in metrics.values() if name in own) for name in names}
    rows = [
        Row(
            _sample_cell(result.measurement(model, sample)),
            *(estimate_cell(own.get(name), precisions[name]) for name in names),
        )
        for sample, own in metrics.items()
    ]
    note = f"{_meanings(names, say, at_cutoff=True)} Small figures are 95% intervals."
    if len(samples) < len(result.samples):
        note += f" These are the first and the last of {len(result.samples)} samples."
    if result.measurement(model, samples[0]).trained_rows != 0:
        note += " Any rows that it was trained on flatter it."
    heading = Row("Sample", *(numeric(METRICS[name].heading) for name in names))
    return Table(title, [heading], rows, "scores", [note])


def _sample_cell(measurement: Measurement) -> Cell:
    remark = ", trained on" if measurement.trained_rows else " held out" if measurement.left_out else ""
    return Cell(measurement.sample or "The data", counted(measurement.rows, "row") + remark)


def _meanings(names: list[str], say: Phrasing, *, at_cutoff: bool) -> str:
    results, where = say.results, ""
    if results.decision:
        where = f" at {cutoffs_text([results.models[0].name], say)}" if at_cutoff else " by the leading class"
    text = " ".join(_MEANINGS[name].format(where=where) for name in names)
    if "auc" in names and results.models[0].outputs[2:]:
        text += " The AUC sets each class against the rest."
    return text


def _drivers(outline: Outline) -> Block:
    results, say, model = outline.results, outline.say, outline.results.models[0]
    title = f"What drives {say.model(model.name)}"
    parts, over = importance_of(results)
    shown = [part for part in parts[:_DRIVERS] if part.value > results.usual_rounding(model.name)]
    if model.why_unexplained:
        return Paragraph([Strong(title), f" is not known: it {model.why_unexplained}."])
    if not shown:
        why = "" if results.output.explained else ", since the spec names no class to explain"
        return Paragraph([Strong(title), ": no feature contributes." if parts else f" was not measured{why}."])

    longest, values = max(part.high for part in shown), [part.value for part in shown]
    texts = map(say.scale.short_size, values) if say.in_factors else aligned(values, 2)
    rows = [
        Row(
            say.feature(part.feature),
            Cell(
                mark=marks.strength_bar(Estimate(value=part.value, low=max(part.low, 0), high=part.high), longest),
                role="mark",
            ),
            numeric(text),
        )
        for part, text in zip(shown, texts, strict=True)
    ]
    note = f"How far each feature moves the {say.quantity} up or down, on average over {over}."
    if any(part.half_width for part in shown):
        note += " Lines are 95% intervals."
    if parts[len(shown) :]:
        note += f" Left out: {counted(len(parts) - len(shown), 'lesser feature')}."
    heading = Row("Feature", Cell("Mean contribution, in size", role="number", span=2))
    numbers = list(contribution_numbers(parts, "Mean absolute contribution", "", say))
    return Table(title, [heading], rows, "scores marked drivers", [note], numbers=numbers)
