"""Counterfactuals in words."""

from dataclasses import dataclass

from reportgen.analyses.counterfactual.result import Counterfactual, CounterfactualSearch
from reportgen.results.numbers import counted, listing
from reportgen.results.phrasing import Phrasing, isolated
from reportgen.results.report import Results

_DIGITS = 12  # enough that printing never moves a value across the cutoff


@dataclass(frozen=True)
class CounterfactualText:
    lead: str
    rest: str
    found: bool = True


def answers_by_search(results: Results) -> dict[tuple[str, str], list[Counterfactual]]:
    """By model and instance, best first. A search that gave no answer has an empty list."""
    answers: dict[tuple[str, str], list[Counterfactual]] = {
        (search.model, search.instance): [] for search in results.counterfactual_searches
    }
    for answer in results.counterfactuals:
        answers.setdefault((answer.model, answer.instance), []).append(answer)
    return answers


def changes_text(answer: Counterfactual, say: Phrasing, *, with_present: bool = False) -> str:
    """Such as "Loan amount at 900 and Loan term at 36 months", or "Loan amount at 900 (now 1,400)"."""
    present, settings = say.results.instance_named[answer.instance].values, []
    for name, value in answer.changes.items():
        word = "at" if _is_ordered(name, say) else "as"
        setting = f"{say.feature(name)} {word} {say.value(name, value, digits=_DIGITS)}"
        settings.append(f"{setting} (now {say.value(name, present[name])})" if with_present else setting)
    return listing(settings, len(settings))


def _is_ordered(name: str, say: Phrasing) -> bool:
    feature = say.results.feature_named.get(name)
    return feature is not None and feature.ordered


def texts(say: Phrasing) -> dict[tuple[str, str], CounterfactualText]:
    """By model and instance."""
    decision = say.results.decision
    if decision is None:
        return {}
    outcome = isolated(decision.below if decision.adverse == "above" else decision.above)
    answers = answers_by_search(say.results)
    by_search = {}
    for search in say.results.counterfactual_searches:
        key = search.model, search.instance
        if answers[key]:
            by_search[key] = _answer_text(answers[key], outcome, say)
        elif all(flip.value is None for flip in say.results.flips_of.get(key, {}).values()):
            # A flip too narrow to hold a round value is an answer, and the table gives it.
            lead = "No way to reverse the outcome was found."
            by_search[key] = CounterfactualText(lead, _searched(search, say), found=False)
    return by_search


def _answer_text(answers: list[Counterfactual], outcome: str, say: Phrasing) -> CounterfactualText:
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
    return CounterfactualText(lead, " ".join(sentences))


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
