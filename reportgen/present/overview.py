"""The model's predictions over the whole table, and the table of the instances."""

from collections.abc import Iterator

from reportgen.core.numbers import aligned, counted, listing, number, percent
from reportgen.present.blocks import (
    Block,
    Break,
    Cell,
    Group,
    Link,
    Name,
    Paragraph,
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
from reportgen.present.outline import Outline, caveat_list
from reportgen.review.wording import Phrasing, spaced
from reportgen.schema.explanations import Explanation
from reportgen.schema.records import InstanceRecord, Overview
from reportgen.schema.results import Results


def whole_table(outline: Outline) -> Iterator[Section]:
    """With the limits that hold for every explanation of the model."""
    results, say = outline.results, outline.say
    record = next((record for record in results.overview if record.model == results.models[0].name), None)
    blocks: list[Block] = []
    if record:
        lead = Paragraph(_sentence(record, say))
        blocks.append(Group([half(lead), prediction_histogram(record, say)]) if record.edges else lead)
    blocks += caveat_list(outline.general_caveats, say, named=True)
    if blocks:
        yield Section("whole-table", "The model as a whole", blocks, role="comparison")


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


def recorded_table(say: Phrasing) -> Table:
    scores = say.results.recorded_scores
    known = {"Outcome": [one.decision for one in scores], "Grade": [one.grade for one in scores]}
    columns = {title: names for title, names in known.items() if any(names)}
    rows = [
        Row(
            Name(one.name),
            Name(say.model(one.model)),
            *(Name(names[place] or "–") for names in columns.values()),
            numeric("none recorded" if one.response is None else number(one.response, 7, trim=True)),
        )
        for place, one in enumerate(scores)
    ]
    has_own_scale = any(one.decision and say.results.model_named[one.model].own_scale for one in scores)
    notes = ["Outcomes keep the first model’s names, whichever way another scale runs."] if has_own_scale else []
    return Table("Recorded scores", [Row("Instance", "Model", *columns, numeric("Score"))], rows, "scores", [*notes])


def instances_table(outline: Outline) -> Table:
    results, say = outline.results, outline.say
    audited, *others = results.explained_models
    # A count over an exposure is not on the scale of the rate beside it.
    has_recorded = results.data.exposure is None and any(one.observed is not None for one in results.instances)

    whose: Text = [":", Break(), Name(audited.label)] if others or audited != results.models[0] else ""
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
    return Table("Predictions explained", [heading], rows, "overview", id="overview")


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
    words = [say.reason(name, one.instance) if say.results.is_adverse(one) else say.feature(name) for name in players]
    sizes = say.contributions([one.part(player).value for player in players], one)
    parts: list[Text] = [[Name(word), "\u00a0", Run(size, "amount")] for word, size in zip(words, sizes, strict=True)]
    return Cell(joined(parts, ", ") or "none", role="leading")


def grey_profile(outline: Outline) -> Iterator[Section]:
    say, evidence = outline.say, outline.results.evidence
    if evidence is None:
        return
    reading: Text = [
        "Darker cells hold more rows of the data, and blank ones under five. The line is the what-if path of ",
        Name(say.instance(evidence.instance)),
        f" (the dot) as {say.feature(evidence.feature)} varies: solid where plausible, dashed where not. "
        f"{say.feature(evidence.partner)} is shown because it is the most closely related feature; the judgement "
        "uses them all.",
    ]
    why = Paragraph("Few rows of the data lie along part of the line, so the model is guessing there.")
    words = half(why, footnote(reading), *outline.caveat_links(outline.illustrated_caveats))
    yield Section("grey-profile", "Why part of a profile is grey", [Group([words, density(evidence, say)])])
