"""Adds every judgement to freshly computed results: decisions, sentences, caveats and checks."""

from collections.abc import Sequence

from reportgen.review.caveats import RULES, find_caveats
from reportgen.review.checks import StoredReports, run_checks
from reportgen.review.reasons import with_decision
from reportgen.review.wording import Phrasing, heading, summarised
from reportgen.schema.base import Comparison
from reportgen.schema.fields import CheckSpec
from reportgen.schema.results import Results


def reviewed(results: Results, checks: Sequence[CheckSpec], stored: StoredReports) -> Results:
    explanations = [with_decision(results, explanation) for explanation in results.explanations]
    results = results.revised(explanations=explanations)
    say = Phrasing(results)
    comparisons = [_worded(comparison, say) for comparison in results.comparisons]
    results = results.revised(comparisons=comparisons)
    results = results.revised(caveats=find_caveats(results), known_caveats=list(RULES))
    return results.revised(checks=run_checks(results, checks, stored))


def _worded(comparison: Comparison, say: Phrasing) -> Comparison:
    return summarised(comparison, say).revised(title=comparison.title or heading(comparison, say))
