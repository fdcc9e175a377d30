"""Counterfactuals in words."""

from reportgen.analyses.counterfactual.result import Counterfactual
from reportgen.results.numbers import listing
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results

_DIGITS = 12  # enough that printing never moves a value across the cutoff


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
