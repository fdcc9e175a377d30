"""An instance's outcome, reasons and counterfactuals, and which features weigh most."""

from reportgen.core.numbers import listing
from reportgen.review.wording import Phrasing
from reportgen.schema.explanations import DEFAULT_REFERENCE, Counterfactual, Explanation
from reportgen.schema.results import Results

LEADING = 3  # contributions that stand in for the reasons where there is no decision

_DIGITS = 12  # enough that printing never moves a value across the cutoff


def with_decision(results: Results, explanation: Explanation) -> Explanation:
    """Only the explanations of an instance's own output, against a named reference, get a decision and a grade."""
    by_reference = results.by_reference[explanation.model, explanation.instance]
    decision = results.decision
    if by_reference.get(explanation.reference) is not explanation:
        return explanation
    grade = results.grade_of(explanation.response)
    if decision is None:
        return explanation.revised(grade=grade)

    def reasons_of(explained: Explanation) -> list[str]:
        return [part.feature for part in results.adverse_parts(explained)[: decision.reasons]]

    reasons, outcome = reasons_of(explanation), decision.outcome(explanation.response)
    others = list(by_reference.values()) if explanation.reference == DEFAULT_REFERENCE else []
    dependent = [name for name in reasons if any(_is_displaced(name, reasons_of(other), other) for other in others)]
    return explanation.revised(decision=outcome, grade=grade, reasons=reasons, reference_dependent=dependent)


def dropped_against(first: Explanation, other: Explanation) -> list[str]:
    """The reasons, or else the leading features, that do not hold against the other reference."""
    if first.decision:
        return [reason for reason in first.reasons if _is_displaced(reason, other.reasons, other)]
    leaders, dropped = other.leading(LEADING), []
    for name in first.leading(LEADING):
        still_leads = name in leaders or (leaders and other.tied(name, leaders[-1]))
        if not still_leads or first.part(name).value * other.part(name).value < 0:
            dropped.append(name)
    return dropped


def _is_displaced(feature: str, leaders: list[str], explanation: Explanation) -> bool:
    """Whether the feature is not among the leaders, and not tied for the last place either."""
    if feature in leaders or not leaders:
        return feature not in leaders
    same_side = explanation.part(feature).value * explanation.part(leaders[-1]).value > 0
    return not (same_side and explanation.tied(feature, leaders[-1]))


def answers_by_search(results: Results) -> dict[tuple[str, str], list[Counterfactual]]:
    """By model and instance, best first. A search that gave no answer has an empty list."""
    answers = {(one.model, one.instance): list[Counterfactual]() for one in results.counterfactual_searches}
    for answer in results.counterfactuals:
        answers.setdefault((answer.model, answer.instance), []).append(answer)
    return answers


def changes_text(answer: Counterfactual, say: Phrasing, *, with_present: bool = False) -> str:
    """Such as "Loan amount at 900 and Loan term at 36 months", or "Loan amount at 900 (now 1,400)"."""
    present, settings = say.results.instance_named[answer.instance].values, []
    for name, value in answer.changes.items():
        word = "at" if say.results.feature_named[name].ordered else "as"
        setting = f"{say.feature(name)} {word} {say.value(name, value, digits=_DIGITS)}"
        settings.append(f"{setting} (now {say.value(name, present[name])})" if with_present else setting)
    return listing(settings, len(settings))
