"""The cases: their table, and for each a page with its outcome, its reasons and what would change it."""

from collections.abc import Iterator, Sequence

from reportgen.core.numbers import counted, listing, number
from reportgen.present.blocks import Block, Box, Item, Items, Paragraph, Section, Tabular, footnote, half
from reportgen.present.figures import density
from reportgen.present.outline import Outline, caveat_list, title_of, warns_of
from reportgen.present.text import Break, Cell, Link, Name, Row, Run, Strong, Text, joined, numeric
from reportgen.present.waterfall import LevelRanks, level_ranks, waterfall
from reportgen.review.wording import Phrasing, exact_text, spaced
from reportgen.schema.explanations import Counterfactual, CounterfactualSearch, Explanation, Flip, OtherFlip
from reportgen.schema.records import InstanceRecord

_ROWS_FOR_OTHER_MODELS = 5
_MOST_MODELS = 3
_MOST_FEATURES = 3
_NOTABLE = 0.2  # of the largest difference
_VALUE_DIGITS = 4  # of a derived value that the data do not round


def sections(outline: Outline) -> tuple[list[Block], list[Section]]:
    """The blocks for the audited model, and a section that holds the instances' tables under the others."""
    results, ranks = outline.results, level_ranks(outline.results)
    blocks: list[Block] = [_recorded_table(outline.say)] if results.recorded_scores else []
    if results.instances:
        pages = [_page(instance, outline, ranks) for instance in results.instances]
        blocks += [_instances_table(outline)] if pages[1:] else []
        blocks += [*pages, *_grey_profile(outline)]
    others = [
        _under_other_model(results.main[model.name, instance.name], outline, ranks)
        for instance in results.instances
        for model in results.explained_models[1:]
    ]
    title = "The other models" if results.explained_models[2:] else "The other model"
    return blocks, [Section("other-models", title, others)] if others else []


def _recorded_table(say: Phrasing) -> Tabular:
    scores = say.results.recorded_scores
    known = {"Outcome": [one.decision for one in scores], "Grade": [one.grade for one in scores]}
    columns = {title: names for title, names in known.items() if any(names)}
    rows = []
    for place, one in enumerate(scores):
        texts = one.name, say.model(one.model), *(names[place] or "–" for names in columns.values())
        score = "none recorded" if one.response is None else exact_text(one.response, 7)
        rows.append(Row(*map(Name, texts), numeric(score)))
    has_own_scale = any(one.decision and say.results.model_named[one.model].own_scale for one in scores)
    notes = ["Outcomes keep the first model’s names, whichever way another scale runs."] if has_own_scale else []
    return Tabular("Recorded scores", [Row("Instance", "Model", *columns, numeric("Score"))], rows, "scores", notes)


def _instances_table(outline: Outline) -> Tabular:
    results, say = outline.results, outline.say
    audited, *others = results.explained_models
    # A count over an exposure is not on the scale of the rate beside it.
    has_recorded = results.data.exposure is None and any(one.observed is not None for one in results.instances)

    def prediction(one: Explanation) -> Text:
        if results.decision:
            return [_outcome(one, say), " ", say.prediction(one.response)]
        names_class = one.model == audited.name and results.output.explained is None
        return [[Name(one.output), " "] if names_class else "", say.prediction(one.response)]

    rows = []
    for anchor, instance in outline.instances:
        own, *theirs = (results.main[model.name, instance.name] for model in results.explained_models)
        responses = [one.response for one in theirs]
        texts = [prediction(one) for one in (own, *theirs)]
        if len(theirs) > 1:
            texts[1:] = [f"{say.prediction(min(responses))} to {say.prediction(max(responses))}"]
        texts += [_recorded(instance, say)] if has_recorded else []
        link = Link(Name(say.instance(own.instance)), "paged", to=anchor)
        rows.append(Row(link, *map(numeric, texts), _leading_cell(own, say)))

    whose: Text = [":", Break(), Name(audited.label)] if others or audited != results.models[0] else ""
    columns: list[Text] = [[say.response_name(results.output.explained), whose]]
    columns += ["Other models"] if others[1:] else [other.label for other in others]
    columns += ["Recorded"] if has_recorded else []
    leading = "Largest relativities" if say.in_factors else "Largest contributions"
    if results.decision:
        leading = f"Leading reasons towards {results.decision.adverse_outcome}"
    heading = Row("Instance", *map(numeric, columns), leading + (", in log-odds" if say.in_log_odds else ""))
    return Tabular("Predictions explained", [heading], rows, "overview", id="overview")


def _recorded(instance: InstanceRecord, say: Phrasing) -> Text:
    if instance.observed is None:
        return ""
    results, recorded = say.results, str(instance.observed).removesuffix(".0")
    # A mistake shows only where each predicted class is the one explained, and the target is spelled as the classes.
    is_telling = results.output.kind != "value" and results.output.explained is None
    is_wrong = is_telling and recorded != instance.output and recorded in results.models[0].outputs
    remark: Text = [" ", Strong("(the model is wrong)", "adverse")] if is_wrong else ""
    return [Name(say.value(results.data.target or "", instance.observed)), remark]


def _leading_cell(one: Explanation, say: Phrasing) -> Cell:
    players = (one.reasons if say.results.decision else one.leading())[:3]
    words = [say.reason(name, one.instance) if say.results.is_adverse(one) else say.feature(name) for name in players]
    sizes = _sizes(one, players, say)
    parts: list[Text] = [[Name(word), "\u00a0", Run(size, "amount")] for word, size in zip(words, sizes, strict=True)]
    return Cell(joined(parts, ", ") or "none", role="leading")


def _sizes(one: Explanation, players: Sequence[str], say: Phrasing) -> list[str]:
    """As in the instance's table, but a reason is never printed as zero."""
    values = [one.part(player).value for player in players]
    texts = zip(players, say.contributions(values, one), values, strict=True)
    return [
        number(value, 1, signed=True) if name in one.reasons and not text.strip("0.") else text
        for name, text, value in texts
    ]


def _grey_profile(outline: Outline) -> Iterator[Section]:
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
    caveats = outline.caveats_of(evidence.instance, outline.audited.name)
    links = outline.caveat_links(caveat for caveat in caveats if caveat.code == "implausible-range")
    band = Box([half(why, footnote(reading), *links), density(evidence, say)])
    yield Section("grey-profile", "Why part of a profile is grey", [band])


def _page(instance: InstanceRecord, outline: Outline, ranks: LevelRanks) -> Section:
    results, say = outline.results, outline.say
    one = results.main[outline.audited.name, instance.name]
    caveats = outline.caveats_of(one.instance, one.model)

    opening: list[Block] = [Paragraph(_origin(instance, say), "origin")]
    if results.decision:
        opening.append(Box([_outcomes(one, outline), _reasons(one, say)], "band decision"))
    else:
        grade: Text = [" Its grade is ", Strong(Name(one.grade)), "."] if one.grade is not None else ""
        opening.append(Paragraph([_lead_sentence(one, say), grade], "lead"))
    opening += _counterfactual(one, say)
    if any(caveat.code == "models-disagree" and caveat.severity != "note" for caveat in caveats):
        opening += _disagreements(one, outline)
    table = waterfall(one, say, ranks, results.layout.top)
    table.notes = [*table.notes, *_derived_values(instance, say)]
    table.offer = "Save this table and its profiles as CSV"

    blocks = caveat_list(caveats, say)
    leading = {name for player in one.leading() for name in results.members(player)}
    links: dict[str, Link] = {}
    # Nothing tells whether a finding of the author's bears on this case.
    for caveat in (caveat for caveat in results.caveats if not caveat.instance and caveat.code != "own-finding"):
        if warns_of(caveat, [one.model]) and (not caveat.features or leading & set(caveat.features)):
            # No page number here: the PDF engine lays out every page that has one three times.
            links.setdefault(caveat.code, Link(title_of(caveat).lower(), to=outline.anchor_of(caveat)))
    if links:
        blocks.append(footnote(["These general caveats apply too: ", joined(links.values(), "; "), "."]))
    anchor, title = outline.table_anchor(one.instance, one.model), Name(say.instance(one.instance))
    return Section(anchor, title, blocks, opening=[*opening, table], role="instance")


def _under_other_model(one: Explanation, outline: Outline, ranks: LevelRanks) -> Section:
    say = outline.say
    lead: Block = Paragraph(_lead_sentence(one, say))
    if say.results.decision:
        decided = Paragraph([Strong([_outcome(one, say), "."]), " ", _lead_sentence(one, say)])
        lead = Box([half(decided, *_counterfactual(one, say)), _reasons(one, say)], "band decision")
    table = waterfall(one, say, ranks, min(say.results.layout.top, _ROWS_FOR_OTHER_MODELS))
    table.offer = "Save every feature’s numbers as CSV"
    title = Link(Name(say.instance(one.instance)), to=outline.table_anchor(one.instance, outline.audited.name))
    caveats = caveat_list(outline.caveats_of(one.instance, one.model), say)
    anchor = outline.table_anchor(one.instance, one.model)
    return Section(anchor, title, caveats, subject=say.model(one.model), opening=[lead, table], role="other")


def _origin(instance: InstanceRecord, say: Phrasing) -> Text:
    data, source = say.results.data, instance.path or "the data"
    picked = f", picked {instance.origin}" if instance.origin else ""
    sentences: list[Text] = []
    if instance.row is None:
        sentences.append("Written in the spec.")
    elif instance.id:
        sentences.append(["The row with the id ", Name(instance.id), f" in {source}{picked}."])
    else:
        sentences.append(f"Row {instance.row} of {source}, whose first is row 0{picked}.")
    if instance.changed:
        sentences.append(f"The spec changes {say.features(instance.changed)}.")
    if instance.observed is not None:
        over = "" if instance.exposure is None else f", over an exposure of {exact_text(float(instance.exposure), 4)}"
        sentences.append(["Recorded ", Name(data.target_label or ""), ": ", _recorded(instance, say), f"{over}."])
    return joined(sentences, " ")


def _outcome(one: Explanation, say: Phrasing) -> Name:
    return Name(one.decision or "", "adverse" if say.results.is_adverse(one) else "")


def _model_link(one: Explanation, outline: Outline) -> Link:
    return Link(Name(outline.say.model(one.model)), to=outline.table_anchor(one.instance, one.model))


def _outcomes(audited: Explanation, outline: Outline) -> Box:
    results, say = outline.results, outline.say
    assert results.decision is not None
    items = []
    for one in (results.main[model.name, audited.instance] for model in results.explained_models):
        distance = one.response - results.decision.cutoff
        side = f"{number(abs(distance))} {'above' if distance > 0 else 'below'}" if distance else "exactly on"
        model = Name(say.model(one.model)) if one is audited else _model_link(one, outline)
        outcome = Strong(_outcome(one, say))
        grade: Text = [", in grade ", Strong(Name(one.grade))] if one.grade is not None else ""
        items.append(Item([model, ": ", outcome, f" at {say.prediction(one.response)}, {side} the cutoff", grade]))
    title = f"Outcome, at a cutoff of {exact_text(results.decision.cutoff)}"
    return half(Section("", title, [Items(items, "outcomes"), Paragraph(_lead_sentence(audited, say))]))


def _lead_sentence(explanation: Explanation, say: Phrasing) -> str:
    difference = explanation.prediction - explanation.baseline
    relation = "level with"
    if abs(difference) > say.results.rounding(explanation):
        relation = say.relation(difference)
    value = say.prediction(explanation.response) + spaced(say.results.output.unit)
    if say.in_log_odds:
        value += f", or {say.prediction(explanation.prediction)} as {say.quantity}"
    text = (
        f"{say.response_name(explanation.output)}: {value}. That is {relation} the {say.baseline} of "
        f"{say.level(explanation.baseline)}."
    )
    return text if explanation.decision else f"{text} {_largest_each_way(explanation, say)}."


def _largest_each_way(explanation: Explanation, say: Phrasing) -> str:
    ways = [("raises", 1), ("lowers", -1)]
    if explanation.prediction < explanation.baseline:
        ways.reverse()
    rounding, clauses = say.results.rounding(explanation), []
    for verb, sign in ways:
        if parts := [part for part in explanation.ranked() if sign * part.value > rounding]:
            first, *rest = parts
            most = "" if any(explanation.tied(first.feature, other.feature) for other in rest) else " most,"
            setting = say.setting(explanation.instance, first.feature)
            # A factor is given as the table gives it, so that 0.432 does not turn into 2.313.
            size = f"a factor of {say.factor(first.value)}" if say.in_factors else say.size(first.value)
            clauses.append(f"{setting} {verb} it{most} by {size}")
    return "; ".join(clauses) or "No feature contributes"


def _reasons(one: Explanation, say: Phrasing) -> Box:
    results = say.results
    assert results.decision is not None
    is_adverse, ties, items = results.is_adverse(one), results.tied_reasons(one), []
    for name, size in zip(one.reasons, _sizes(one, one.reasons, say), strict=True):
        remarks = []
        if partners := [other for pair in ties if name in pair for other in pair if other != name]:
            remarks.append(f"tied with {say.features(partners)}")
        if name in one.reference_dependent:
            remarks.append("depends on the reference")
        text = say.setting(one.instance, name)
        # For a favourable outcome these are no reasons, and "Income too low" would be untrue of it.
        if name in results.reason_wordings and is_adverse:
            text = " – ".join(dict.fromkeys([say.reason(name, one.instance), text]))
        remark: Text = [" ", Run("; ".join(remarks), "remark")] if remarks else ""
        items.append(Item([text, " ", Run(size, "amount"), remark]))
    title = "Principal reasons" if is_adverse else f"What weighs towards {results.decision.adverse_outcome}"
    listed = Items(items, "reasons", ordered=True) if items else Paragraph("No feature pushes that way.")
    return half(Section("", title, [listed]))


def _counterfactual(one: Explanation, say: Phrasing) -> Iterator[Paragraph]:
    results, key = say.results, (one.model, one.instance)
    search = next((each for each in results.counterfactual_searches if (each.model, each.instance) == key), None)
    if results.decision is None or search is None:
        return
    if answers := [answer for answer in results.counterfactuals if (answer.model, answer.instance) == key]:
        yield Paragraph(["What would change it: ", _answer_text(answers, say)], "counterfactual")
    elif all(flip.value is None for flip in results.flips_of.get(key, {}).values()):
        # A flip too narrow to hold a round value is an answer, and the table gives it.
        lead = Strong("No way to reverse the outcome was found.")
        yield Paragraph([lead, " ", _searched(search, say)], "counterfactual")


def _answer_text(answers: list[Counterfactual], say: Phrasing) -> Text:
    best, *others = answers
    sentences = [f"The prediction is then {say.prediction(best.prediction)}."]
    if len(best.changes) == 1:
        others = []  # the table lists every single change
        ((name, value),) = best.changes.items()
        flip = say.results.flips_of.get((best.model, best.instance), {}).get(name)
        stretches: list[Flip | OtherFlip] = [flip, *flip.others] if flip else []
        for stretch in stretches:
            if stretch.extent == "between" and value in (stretch.low, stretch.high):
                ends = dict.fromkeys(say.exact_value(name, end) for end in (stretch.low, stretch.high))
                sentences.append(f"Nearby, that holds only {'from' if len(ends) > 1 else 'at'} {' to '.join(ends)}.")
    if best.supporting:
        sentences.append(f"The change to {say.features(best.supporting)} only keeps the case realistic.")
    if others := [other for other in others if not other.supporting]:
        sentences.append(f"Also with {'; or with '.join(_changes_text(other, say) for other in others)}.")
    if unjudged := dict.fromkeys(name for answer in [best, *others] for name in answer.unjudged):
        sentences.append(f"The data are too few to tell what is plausible for {say.features(unjudged)}.")
    lead = f"{say.favourable[:1].upper()}{say.favourable[1:]} with {_changes_text(best, say, with_present=True)}."
    return joined([Strong(lead), *sentences], " ")


def _changes_text(answer: Counterfactual, say: Phrasing, *, with_present: bool = False) -> str:
    """Such as "Loan amount at 900 and Loan term at 36 months", or "Loan amount at 900 (now 1,400)"."""
    present, settings = say.results.instance_named[answer.instance].values, []
    for name, value in answer.changes.items():
        word = "at" if say.results.feature_named[name].ordered else "as"
        setting = f"{say.feature(name)} {word} {say.exact_value(name, value)}"
        settings.append(f"{setting} (now {say.value(name, present[name])})" if with_present else setting)
    return listing(settings, len(settings))


def _searched(search: CounterfactualSearch, say: Phrasing) -> str:
    if not search.features:
        return "No feature may change."
    most = min(search.most_changes, len(search.combined))
    among = say.features(search.features) if len(search.features) <= 3 else counted(len(search.features), "feature")
    text = f"The search tried plausible values of {among}"
    if most > 1 and len(search.combined) < len(search.features):
        text += f", and up to {most} at a time of the {len(search.combined)} most promising"
    elif most > 1:
        text += f", up to {most} at a time"
    elif len(search.features) > 1:
        text += ", one at a time"
    text += "." if search.exhaustive else ", though not in every combination."
    return text + (" The model gave no prediction for some of them." if search.model_failed else "")


def _disagreements(first: Explanation, outline: Outline) -> Iterator[Paragraph]:
    """The models with another outcome; where all have the same, the one whose prediction is farthest."""
    results, say = outline.results, outline.say
    others = [results.main[model.name, first.instance] for model in results.explained_models[1:]]
    others.sort(key=lambda other: -abs(other.response - first.response))
    dissenting = [other for other in others if other.decision != first.decision]
    for other in dissenting[:_MOST_MODELS] or others[:1]:
        verdict = "decides otherwise" if dissenting else f"gives {say.prediction(other.response)}"
        sentences: list[Text] = [Strong([_model_link(other, outline), f" {verdict}."]), _differences(first, other, say)]
        if results.is_adverse(other) and other.reasons:
            sentences.append(f"Its principal reasons are {say.features(other.reasons)}.")
        yield Paragraph(joined(sentences, " "), "disagreement")


def _differences(first: Explanation, other: Explanation, say: Phrasing) -> str:
    """Names only those that pass rounding and both intervals."""
    rounding = max(say.results.rounding(first), say.results.rounding(other))
    sizes = {}
    for own in first.contributions:
        theirs = other.part(own.feature)
        size = abs(theirs.value - own.value)
        if size > rounding + own.half_width + theirs.half_width:
            sizes[own.feature] = size
    noun = "relativities" if say.in_factors else "contributions"
    if not sizes:
        return f"None of its {noun} clearly differs from {say.model(first.model)}’s."

    ranked = sorted(sizes, key=lambda name: -sizes[name])[:_MOST_FEATURES]
    names = [name for name in ranked if sizes[name] >= _NOTABLE * sizes[ranked[0]]]
    texts = [say.contributions([one.part(name).value for name in names], among=first) for one in (other, first)]
    pairs = [f"{say.feature(name)} ({' against '.join(both)})" for name, *both in zip(names, *texts, strict=True)]
    how = "most" if first.exact and other.exact else "clearly"
    return f"Its {noun} differ {how} from {say.model(first.model)}’s for {listing(pairs)}."


def _derived_values(instance: InstanceRecord, say: Phrasing) -> list[Text]:
    """A footnote, or none."""
    clauses: list[Text] = []
    for column in (column for column in say.results.derived if column.values):
        value = column.values[instance.name]
        text = (column.missing_label or "missing") if value is None else say.value(column.name, value)
        if not isinstance(value, bool | str | None):
            text = (text if column.rounded_to else exact_text(value, _VALUE_DIGITS)) + spaced(column.unit)
        clauses.append([Name(column.label), " is ", Strong(Name(text)), f", from {say.features(column.sources)}"])
    return [["Computed from the values above, and changing with them: ", joined(clauses, "; "), "."]] if clauses else []
