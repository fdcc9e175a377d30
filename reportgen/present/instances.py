"""The page of each instance: its outcome, its reasons and what would change it, around its waterfall."""

import math
from collections.abc import Iterator

from reportgen.core.numbers import counted, listing, number
from reportgen.present.blocks import (
    Block,
    Group,
    Item,
    Items,
    Link,
    Name,
    Paragraph,
    Run,
    Section,
    Strong,
    Text,
    footnote,
    half,
    joined,
)
from reportgen.present.outline import Outline, caveat_list, title_of, warns_of
from reportgen.present.waterfall import LevelRanks, level_ranks, waterfall
from reportgen.review.reasons import answers_by_search, changes_text
from reportgen.review.wording import Phrasing, isolated, spaced
from reportgen.schema.base import Value
from reportgen.schema.explanations import Counterfactual, CounterfactualSearch, Explanation
from reportgen.schema.records import Caveat, Derived, InstanceRecord

_ROWS_FOR_OTHER_MODELS = 5
_MOST_MODELS = 3
_MOST_FEATURES = 3
_NOTABLE = 0.2  # of the largest difference
_VALUE_DIGITS = 4  # of a derived value that the data do not round


def sections(outline: Outline) -> tuple[list[Section], list[Section]]:
    """A section for each instance under the audited model, and one that holds their tables under the others."""
    results, ranks = outline.results, level_ranks(outline.results)
    pages = [_page(place.instance, outline, ranks) for place in outline.instances]
    others = [
        _under_other_model(results.main[model.name, instance.name], outline, ranks)
        for instance in results.instances
        for model in results.explained_models[1:]
    ]
    title = "The other models" if results.explained_models[2:] else "The other model"
    return pages, [Section("other-models", title, others)] if others else []


def _page(instance: InstanceRecord, outline: Outline, ranks: LevelRanks) -> Section:
    results, say = outline.results, outline.say
    one = results.main[outline.audited.name, instance.name]
    caveats = _caveats_of(one, outline)

    opening: list[Block] = [Paragraph(_origin(instance, say), "origin")]
    if results.decision:
        opening.append(Group([_outcomes(one, outline), _reasons(one, say)], "band decision"))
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
        decided = Paragraph([Strong([outcome_name(one, say), "."]), " ", _lead_sentence(one, say)])
        lead = Group([half(decided, *_counterfactual(one, say)), _reasons(one, say)], "band decision")
    table = waterfall(one, say, ranks, min(say.results.layout.top, _ROWS_FOR_OTHER_MODELS))
    table.offer = "Save every feature’s numbers as CSV"
    return Section(
        outline.table_anchor(one.instance, one.model),
        Link(Name(say.instance(one.instance)), to=outline.table_anchor(one.instance, outline.audited.name)),
        caveat_list(_caveats_of(one, outline), say),
        subject=say.model(one.model),
        opening=[lead, table],
        role="other",
    )


def _caveats_of(one: Explanation, outline: Outline) -> list[Caveat]:
    """Those about no one model stand with the audited one."""
    return [
        caveat
        for caveat in outline.results.caveats
        if (caveat.instance, caveat.shown_with or outline.audited.name) == (one.instance, one.model)
    ]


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
        over = (
            ""
            if instance.exposure is None
            else f", over an exposure of {number(float(instance.exposure), 4, trim=True)}"
        )
        observed = Name(say.value(data.target or "", instance.observed))
        sentences.append(["Recorded ", Name(data.target_label or ""), ": ", observed, f"{over}."])
    return joined(sentences, " ")


def outcome_name(one: Explanation, say: Phrasing) -> Name:
    return Name(one.decision or "", "adverse" if say.results.is_adverse(one) else "")


def _model_link(one: Explanation, outline: Outline) -> Link:
    return Link(Name(outline.say.model(one.model)), to=outline.table_anchor(one.instance, one.model))


def _outcomes(audited: Explanation, outline: Outline) -> Group:
    results, say = outline.results, outline.say
    assert results.decision is not None
    items = []
    for one in (results.main[model.name, audited.instance] for model in results.explained_models):
        distance = one.response - results.decision.cutoff
        side = f"{number(abs(distance))} {'above' if distance > 0 else 'below'}" if distance else "exactly on"
        model = Name(say.model(one.model)) if one is audited else _model_link(one, outline)
        outcome = Strong(outcome_name(one, say))
        grade: Text = [", in grade ", Strong(Name(one.grade))] if one.grade is not None else ""
        items.append(Item([model, ": ", outcome, f" at {say.prediction(one.response)}, {side} the cutoff", grade]))
    title = f"Outcome, at a cutoff of {number(results.decision.cutoff, 12, trim=True)}"
    return half(Section("", title, [Items(items, "outcomes"), Paragraph(_lead_sentence(audited, say))]))


def _lead_sentence(explanation: Explanation, say: Phrasing) -> str:
    difference = explanation.prediction - explanation.baseline
    relation = "level with"
    if abs(difference) > say.results.rounding(explanation):
        relation = say.scale.relation(difference)
    value = say.prediction(explanation.response) + spaced(say.results.output.unit)
    if say.in_log_odds:
        value += f", or {say.prediction(explanation.prediction)} as {say.quantity}"
    text = (
        f"{say.response_name(explanation.output)}: {value}. That is {relation} the {say.scale.baseline} of "
        f"{say.level(explanation.baseline)}."
    )
    return text if explanation.decision else f"{text} {_largest_each_way(explanation, say)}."


def _largest_each_way(explanation: Explanation, say: Phrasing) -> str:
    ways = [("raises", 1), ("lowers", -1)]
    if explanation.prediction < explanation.baseline:
        ways.reverse()
    rounding, clauses = say.results.rounding(explanation), []
    for verb, sign in ways:
        parts = [part for part in explanation.ranked() if sign * part.value > rounding]
        if parts:
            first, *rest = parts
            most = "" if any(explanation.tied(first.feature, other.feature) for other in rest) else " most,"
            setting = say.setting(explanation.instance, first.feature)
            # A factor is given as the table gives it, so that 0.432 does not turn into 2.313.
            size = f"a factor of {say.factor(math.exp(first.value))}" if say.in_factors else say.size(first.value)
            clauses.append(f"{setting} {verb} it{most} by {size}")
    return "; ".join(clauses) or "No feature contributes"


def _reasons(one: Explanation, say: Phrasing) -> Group:
    results = say.results
    assert results.decision is not None
    ties, items = results.tied_reasons(one), []
    sizes = say.contributions([one.part(name).value for name in one.reasons], among=one)
    for name, size in zip(one.reasons, sizes, strict=True):
        remarks = []
        if partners := [other for pair in ties if name in pair for other in pair if other != name]:
            remarks.append(f"tied with {say.features(partners)}")
        if name in one.reference_dependent:
            remarks.append("depends on the reference")
        text = say.setting(one.instance, name)
        # For a favourable outcome these are no reasons, and "Income too low" would be untrue of it.
        if name in results.reason_wordings and results.is_adverse(one):
            text = " – ".join(dict.fromkeys([say.reason(name, one.instance), text]))
        items.append(
            Item([text, " ", Run(size, "amount"), [" ", Run("; ".join(remarks), "remark")] if remarks else ""])
        )
    title = (
        "Principal reasons" if results.is_adverse(one) else f"What weighs towards {results.decision.adverse_outcome}"
    )
    listed = Items(items, "reasons", ordered=True) if items else Paragraph("No feature pushes that way.")
    return half(Section("", title, [listed]))


def _counterfactual(one: Explanation, say: Phrasing) -> Iterator[Paragraph]:
    results, key = say.results, (one.model, one.instance)
    search = next(
        (search for search in results.counterfactual_searches if (search.model, search.instance) == key), None
    )
    if results.decision is None or search is None:
        return
    if answers := answers_by_search(results)[key]:
        outcome = isolated(results.decision.below if results.decision.adverse == "above" else results.decision.above)
        yield Paragraph(["What would change it: ", _answer_text(answers, outcome, say)], "counterfactual")
    elif all(flip.value is None for flip in results.flips_of.get(key, {}).values()):
        # A flip too narrow to hold a round value is an answer, and the table gives it.
        lead = Strong("No way to reverse the outcome was found.")
        yield Paragraph([lead, " ", _searched(search, say)], "counterfactual")


def _answer_text(answers: list[Counterfactual], outcome: str, say: Phrasing) -> Text:
    best, *others = answers
    if len(best.changes) == 1:
        others = []  # the table lists every single change
    sentences = [f"The prediction is then {say.prediction(best.prediction)}."]
    if best.supporting:
        sentences.append(f"The change to {say.features(best.supporting)} only keeps the case realistic.")
    others = [other for other in others if not other.supporting]
    if others:
        sentences.append(f"Also with {'; or with '.join(changes_text(other, say) for other in others)}.")
    unjudged = dict.fromkeys(name for answer in [best, *others] for name in answer.unjudged)
    if unjudged:
        sentences.append(f"The data are too few to tell what is plausible for {say.features(unjudged)}.")
    lead = f"{outcome[:1].upper()}{outcome[1:]} with {changes_text(best, say, with_present=True)}."
    return joined([Strong(lead), *sentences], " ")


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
    theirs_texts = say.contributions([other.part(name).value for name in names], among=first)
    own_texts = say.contributions([first.part(name).value for name in names], among=first)
    pairs = [
        f"{say.feature(name)} ({theirs_text} against {own_text})"
        for name, theirs_text, own_text in zip(names, theirs_texts, own_texts, strict=True)
    ]
    how = "most" if first.exact and other.exact else "clearly"
    return f"Its {noun} differ {how} from {say.model(first.model)}’s for {listing(pairs)}."


def _derived_values(instance: InstanceRecord, say: Phrasing) -> list[Text]:
    """A footnote, or none."""
    clauses: list[Text] = []
    for column in say.results.derived:
        if column.values:
            value = Strong(Name(_value_text(column, column.values[instance.name], say)))
            clauses.append([Name(column.label), " is ", value, f", from {say.features(column.sources)}"])
    return [["Computed from the values above, and changing with them: ", joined(clauses, "; "), "."]] if clauses else []


def _value_text(column: Derived, value: Value, say: Phrasing) -> str:
    if value is None:
        return column.missing_label or "missing"
    if isinstance(value, bool | str):
        return say.value(column.name, value)
    text = say.value(column.name, value) if column.rounded_to else number(value, _VALUE_DIGITS, trim=True)
    return text + spaced(column.unit)
