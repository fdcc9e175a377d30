"""Adds every judgement to freshly computed results: decisions, sentences, caveats, checks and the verdict."""

from collections.abc import Sequence

from reportgen.core.numbers import listing
from reportgen.review import checks, diff, effects, gaps, overlays, performance  # noqa: F401 (each registers its kinds)
from reportgen.review.caveats import RULES, find_caveats
from reportgen.review.reasons import with_decision
from reportgen.review.rules import Scope, StoredReports, check_title, run_check
from reportgen.review.wording import Phrasing, heading, summarised
from reportgen.schema.base import Comparison
from reportgen.schema.fields import CheckSpec
from reportgen.schema.records import CheckRecord
from reportgen.schema.results import Results


def reviewed(results: Results, entries: Sequence[CheckSpec], stored: StoredReports) -> Results:
    explanations = [with_decision(results, explanation) for explanation in results.explanations]
    results = results.revised(explanations=explanations)
    say = Phrasing(results)
    comparisons = [_worded(comparison, say) for comparison in results.comparisons]
    results = results.revised(comparisons=comparisons)
    results = results.revised(caveats=find_caveats(results), known_caveats=list(RULES))
    results = results.revised(checks=run_checks(results, entries, stored))
    is_open = any(caveat.is_finding and caveat.response is None for caveat in results.caveats)
    return results.revised(verdict="failed" if not results.passed else "attention" if is_open else "clear")


def _worded(comparison: Comparison, say: Phrasing) -> Comparison:
    return summarised(comparison, say).revised(title=comparison.title or heading(comparison, say))


def run_checks(results: Results, entries: Sequence[CheckSpec], stored: StoredReports) -> list[CheckRecord]:
    say, records = Phrasing(results), []
    for check in entries:
        verdict = run_check(check, Scope(results, say, check.models or list(results.model_named), stored))
        name = check_title(check, say)
        if check.models:
            name += f" ({listing(say.model(model) for model in check.models)})"
        shown = (place for place, result in enumerate(results.comparisons) if result is verdict.shown_in)
        records.append(
            CheckRecord(
                check=check.check,
                name=name,
                status=verdict.status,
                message=verdict.message,
                limit=verdict.limit,
                value=verdict.value,
                comparison=next(shown, None),
            )
        )
    return records
