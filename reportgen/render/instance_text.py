"""The sentences that tell one explanation: its lead, its reasons and its sum."""

import math
from dataclasses import dataclass

from reportgen.results.explanations import Contribution, Explanation
from reportgen.results.numbers import magnitude, to_place
from reportgen.results.phrasing import Phrasing, spaced


@dataclass(frozen=True)
class Reason:
    text: str
    contribution: str
    remarks: list[str]


def lead_sentence(explanation: Explanation, say: Phrasing) -> str:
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


def principal_reasons(explanation: Explanation, say: Phrasing) -> list[Reason]:
    ties, reasons = say.results.tied_reasons(explanation), []
    amounts = say.contributions([explanation.part(name).value for name in explanation.reasons], among=explanation)
    for name, contribution in zip(explanation.reasons, amounts, strict=True):
        remarks = []
        partners = [other for pair in ties if name in pair for other in pair if other != name]
        if partners:
            remarks.append(f"tied with {say.features(partners)}")
        if name in explanation.reference_dependent:
            remarks.append("depends on the reference")
        text = say.setting(explanation.instance, name)
        # For a favourable outcome these are no reasons, and "Income too low" would be untrue of it.
        if name in say.results.reason_wordings and say.results.is_adverse(explanation):
            text = f"{say.reason(name)} – {text}"
        reasons.append(Reason(text, contribution, remarks))
    return reasons


def product_text(explanation: Explanation, shown: list[Contribution], say: Phrasing) -> str:
    """For the log scale: the base times the factors of the table's rows, in their order."""
    logs = [part.value for part in shown]
    if len(shown) < len(explanation.contributions):
        logs.append(sum(part.value for part in explanation.contributions) - sum(logs))
    factors = [say.contribution(value) for value in logs]
    if explanation.method == "monte-carlo" and abs(explanation.residual) > say.results.rounding(explanation):
        factors.append(f"{say.contribution(explanation.residual)} (sampling gap)")
    return (
        f"Base {say.level(explanation.baseline)} {' '.join(factors)} = prediction {say.level(explanation.prediction)}"
    )


def sum_text(explanation: Explanation, say: Phrasing) -> str:
    """The sum, with every term rounded at one decimal place so that it can be checked by hand."""
    terms = _terms(explanation, say)
    place = _decimal_place(explanation, terms, say.cutoff_on_scale())
    text = f"Baseline {to_place(explanation.baseline, place)}"
    for name, value in terms.items():
        shown = to_place(value, place)
        text += f" + {name} ({shown})" if value < 0 else f" + {name} {shown}"
    return f"{text} = prediction {to_place(explanation.prediction, place)}"


def _largest_contribution(explanation: Explanation) -> float:
    return max(abs(part.value) for part in explanation.contributions)


def _terms(explanation: Explanation, say: Phrasing) -> dict[str, float]:
    """What leads from the baseline to the prediction: the contributions, and any residual worth naming."""
    name, negligible = "sampling gap", say.results.rounding(explanation)
    if explanation.method != "monte-carlo":
        # This shows only in the log-odds of a float32 probability near 1.
        name, negligible = "the model’s rounding", max(negligible, _largest_contribution(explanation) / 1_000)
    difference = explanation.prediction - explanation.baseline
    if abs(explanation.residual) > negligible:
        return {"contributions": difference - explanation.residual, name: explanation.residual}
    return {"contributions": difference}


def _decimal_place(explanation: Explanation, terms: dict[str, float], cutoff: float | None) -> int:
    """The power of ten to round at: three digits of the largest contribution, or more if the sum needs them."""
    prediction = explanation.prediction
    largest = max(abs(explanation.baseline), abs(prediction), abs(terms["contributions"]))
    place = magnitude(_largest_contribution(explanation) or largest) - 2
    if largest < 1e9:
        place = min(place, 0)  # whole units are never rounded away
    place = max(place, magnitude(largest) - 11)
    # Rounded terms can miss the rounded sum by one; a further digit or two nearly always mends that.
    for finer in range(place, place - 5, -1):
        total = sum(round(value / 10**finer) for value in (explanation.baseline, *terms.values()))
        onto_cutoff = prediction != cutoff and round(prediction, -finer) == cutoff
        if total == round(prediction / 10**finer) and not onto_cutoff:
            return finer
    return place
