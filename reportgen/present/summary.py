"""The first page, and the caveats about the report as a whole."""

from collections.abc import Iterator

from reportgen.core.numbers import aligned, counted, listing, number, percent
from reportgen.present.blocks import (
    Block,
    Break,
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
from reportgen.present.figures import density, prediction_histogram
from reportgen.present.instances import outcome_name
from reportgen.present.method import match_text
from reportgen.present.outline import Outline, caveat_list, importance_of, quoted_remedies
from reportgen.review.wording import Phrasing, spaced
from reportgen.schema.explanations import DEFAULT_REFERENCE, Explanation
from reportgen.schema.records import InstanceRecord, Overview
from reportgen.schema.results import Results

_DRIVERS = 3


def header(say: Phrasing) -> Iterator[Block]:
    """What stands under the report's title."""
    results, data, decision = say.results, say.results.data, say.results.decision
    if results.audit.purpose:
        yield Prose(results.audit.purpose, "purpose")

    audited, *others = results.models
    facts: list[tuple[Text, Text]] = [("Model under audit", [Name(audited.label), f" ({audited.description})"])]
    if others:
        facts.append(("Compared with", listing(model.label for model in others)))
    explained: list[Text] = [say.scale_name(results.output.explained)]
    if results.output.explained is None:
        explained.append(" of each instance’s predicted class")
    if decision:
        cutoff = ("a probability of " if say.in_log_odds else "") + number(decision.cutoff, 12, trim=True)
        explained += [Break(), Name(decision.above), f" at {cutoff} or more"]
    reference = results.references[DEFAULT_REFERENCE]
    facts.append(("Explained" if results.explained_models else "Prediction", explained))
    if results.explained_models:
        facts.append(("Measured against", f"{reference.description} ({counted(reference.rows, 'row')})"))
    if reasons := [f"{say.model(one.name)} {one.why_unexplained}." for one in results.models if one.why_unexplained]:
        facts.append(("No explanations", " ".join(reasons)))
    if data.weight:
        remark = " alone, not by the exposure" if data.exposure else ""
        remark = ", the exposure" if say.weight_name == "exposure" else remark
        facts.append(("Weighted by", [Name(data.weight_label or ""), remark]))
    matches: list[Text] = [[Name(say.model(one.model)), " ", match_text(one, say)] for one in results.reconciliations]
    if matches:
        facts.append(("Checked against production", [joined(matches, "; "), "."]))
    facts += [(Name(term), Name(str(value))) for term, value in results.audit.details.items()]
    yield Facts(facts, "facts")


def first_page(outline: Outline) -> Iterator[Block]:
    results, say = outline.results, outline.say
    record = next((record for record in results.overview if record.model == results.models[0].name), None)
    if record:
        lead = Paragraph(f"{_sentence(record, say)} {_drivers(say)}".strip(), "lead")
        shown = Group([half(lead), prediction_histogram(record, say)], "band evidence") if record.edges else lead
        yield Section("whole-table", "The model as a whole", [shown])
    if results.checks:
        yield _checks(results)
    yield Section("findings", "Findings", list(_findings(outline)))
    if results.instances:
        yield Section("overview", "Predictions explained", [_instances_table(outline)])


def _drivers(say: Phrasing) -> str:
    importance, rounding = importance_of(say.results), say.results.usual_rounding(say.results.models[0].name)
    leaders = [size for size in importance.notable()[:_DRIVERS] if size.value > rounding]
    if not leaders or len(importance.sizes) == 1:
        return ""
    names, count = say.features(size.player for size in leaders), len(say.results.instances)
    where = "Across the data" if importance.over_the_data else "In the cases explained"
    if not importance.over_the_data and count == 1:
        where = "In the case explained"
    weakest = min(size.low for size in leaders)
    if any(size.high + rounding >= weakest for size in importance.sizes[len(leaders) :]):
        return f"{where}, {names} {'are' if leaders[1:] else 'is'} among the features that weigh most."
    return f"{where}, {names} {'weigh' if leaders[1:] else 'weighs'} most."


def _sentence(record: Overview, say: Phrasing) -> str:
    results = say.results
    rows = f"all {counted(record.rows, 'row')}"
    if record.rows < results.data.rows:
        rows = f"the {record.rows:,} of {results.data.rows:,} rows that it could predict for"
    opening = f"Over {rows}" + (f", weighted by {say.weighting}," if results.data.weight else ",")
    model = say.model(record.model)
    if record.mean is None:
        ranked = sorted(record.class_shares.items(), key=lambda item: -item[1])
        return f"{opening} {model} predicts {listing(f'{label} for {percent(share)}' for label, share in ranked)}."

    unit = spaced(results.output.unit)
    sentence = f"{opening} the mean prediction of {model} is {number(record.mean)}{unit}."
    low, high = record.quantiles[1], record.quantiles[-2]
    if number(low) != number(high):
        # One precision, unless the lower end would lose all but a digit.
        ends = aligned([low, high]) if abs(low) >= abs(high) / 100 else [number(low, 2), number(high)]
        sentence += f" The middle 90% run from {ends[0]} to {ends[1]}{unit}."
    if results.decision is None or record.adverse_rate is None:
        return sentence
    sentence += f" The outcome is {results.decision.adverse_outcome} for {percent(record.adverse_rate)}"
    others = [
        f"{percent(other.adverse_rate)} under {say.model(other.model)}"
        for other in results.overview
        if other is not record and other.adverse_rate is not None
    ]
    return f"{sentence}, against {listing(others, 3)}." if others else f"{sentence}."


def _checks(results: Results) -> Section:
    counts, items = [], []
    for status in ("failed", "not run", "passed"):
        checks = [check for check in results.checks if check.status == status]
        counts.append(f"{len(checks)} {status}")
        for check in checks:
            text = joined([Run(status, "status"), Strong(f"{check.name}."), Run(check.message, "detail")], " ")
            items.append(Item(text, "passed" if status == "passed" else "failed"))
    return Section("checks", f"Checks: {', '.join(counts)}", [Items(items, "checks")])


def _findings(outline: Outline) -> Iterator[Block]:
    items = []
    for finding in outline.findings:
        link = Link(
            [finding.title, [": ", Name(finding.subject)] if finding.subject else ""], "paged", to=finding.anchor
        )
        remarks = [Run(finding.also, "advice"), quoted_remedies(finding.caveat, outline.say)]
        items.append(Item([link, f". {finding.caveat.message} ", remarks], finding.caveat.severity))
    if items:
        yield Items(items, "findings", ordered=True)
    if outline.further_findings:
        opening = "Also raised" if items else "Warnings were raised only about features that weigh little"
        links = [Link(finding.title.lower(), "paged", to=finding.anchor) for finding in outline.further_findings]
        yield footnote([f"{opening}: ", joined(links, ", "), "."])
    elif not items:
        opening = "No warning was raised about this model’s explanations. The limits under "
        yield Paragraph([opening, Link("How to read this", to="guide"), " still apply."])


def _instances_table(outline: Outline) -> Table:
    results, say = outline.results, outline.say
    audited, *others = results.explained_models
    # A count over an exposure is not on the scale of the rate beside it.
    has_recorded = results.data.exposure is None and any(one.observed is not None for one in results.instances)

    whose: Text = [":", Break(), Name(audited.label)] if others else ""
    columns = [numeric([say.response_name(results.output.explained), whose])]
    if others:
        columns.append(numeric("Other models" if others[1:] else others[0].label))
    if has_recorded:
        columns.append(numeric("Recorded"))
    leading = "Largest relativities" if say.in_factors else "Largest contributions"
    if results.decision:
        leading = f"Leading reasons towards {results.decision.adverse_outcome}"

    rows = []
    for place in outline.instances:
        own, *theirs = (results.main[model.name, place.instance.name] for model in results.explained_models)
        cells = _prediction_cells(own, theirs, say)
        if has_recorded:
            cells.append(_recorded_cell(place.instance, say))
        link = Link(Name(say.instance(own.instance)), "paged", to=place.anchor)
        rows.append(Row(link, *cells, _leading_cell(own, say)))
    heading = Row("Instance", *columns, leading + (", in log-odds" if say.in_log_odds else ""))
    return Table("Predictions explained", [heading], rows, "overview")


def _prediction_cells(own: Explanation, others: list[Explanation], say: Phrasing) -> list[Cell]:
    def cell(one: Explanation) -> Cell:
        if say.results.decision:
            return numeric([outcome_name(one, say), " ", say.prediction(one.response)])
        names_class = one is own and say.results.output.explained is None
        return numeric([[Name(one.output), " "] if names_class else "", say.prediction(one.response)])

    if len(others) < 2:
        return [cell(one) for one in (own, *others)]
    responses = [one.response for one in others]
    return [cell(own), numeric(f"{say.prediction(min(responses))} to {say.prediction(max(responses))}")]


def _recorded_cell(instance: InstanceRecord, say: Phrasing) -> Cell:
    if instance.observed is None:
        return numeric()
    remark: Text = [" ", Strong("(the model is wrong)", "adverse")] if _mistaken(instance, say.results) else ""
    return numeric([Name(say.value(say.results.data.target or "", instance.observed)), remark])


def _mistaken(instance: InstanceRecord, results: Results) -> bool:
    """Only where each instance's predicted class is the one explained, and the target is spelled as the classes are."""
    if results.output.kind == "value" or results.output.explained is not None:
        return False
    recorded = str(instance.observed).removesuffix(".0")
    return recorded != instance.output and recorded in results.models[0].outputs


def _leading_cell(one: Explanation, say: Phrasing) -> Cell:
    players = (one.reasons if say.results.decision else one.leading())[:3]
    words = say.reason if say.results.is_adverse(one) else say.feature
    sizes = say.contributions([one.part(player).value for player in players], one)
    parts: list[Text] = [
        [Name(words(player)), "\u00a0", Run(size, "amount")] for player, size in zip(players, sizes, strict=True)
    ]
    return Cell(joined(parts, ", ") or "none", role="leading")


def general_caveats(outline: Outline) -> Iterator[Section]:
    say, evidence = outline.say, outline.results.evidence
    blocks = caveat_list(outline.general_caveats, say, named=True)
    if evidence:
        why = " Few rows of the data lie along part of the line, so the model is guessing there."
        reading: Text = [
            "Darker cells hold more rows of the data, and blank ones under five. The line is the what-if path of ",
            Name(say.instance(evidence.instance)),
            f" (the dot) as {say.feature(evidence.feature)} varies: solid where plausible, dashed where not. "
            f"{say.feature(evidence.partner)} is shown because it is the most closely related feature; the judgement "
            "uses them all.",
        ]
        links = outline.caveat_links(outline.illustrated_caveats)
        words = half(Paragraph([Strong("Why part of a profile is grey."), why]), footnote(reading), *links)
        blocks.append(Group([density(evidence, say), words], "band evidence"))
    if blocks:
        yield Section("caveats", "Caveats about the data and the models", blocks)
