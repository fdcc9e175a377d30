"""Adds every judgement to freshly computed results: decisions, sentences, caveats and checks."""

from collections.abc import Sequence

from reportgen.caveats.table import find_caveats
from reportgen.checks.scope import StoredReports
from reportgen.checks.table import run_checks
from reportgen.results.comparison import Comparison
from reportgen.results.phrasing import Phrasing
from reportgen.results.reasons import with_decision
from reportgen.results.report import Results
from reportgen.spec.entries import CheckSpec


def reviewed(results: Results, checks: Sequence[CheckSpec], stored: StoredReports) -> Results:
    explanations = [with_decision(results, explanation) for explanation in results.explanations]
    results = results.revised(explanations=explanations)
    say = Phrasing(results)
    comparisons = [_worded(comparison, say) for comparison in results.comparisons]
    results = results.revised(comparisons=comparisons)
    results = results.revised(caveats=find_caveats(results))
    return results.revised(checks=run_checks(results, checks, stored))


def _worded(comparison: Comparison, say: Phrasing) -> Comparison:
    return comparison.summarised(say).revised(title=comparison.title or comparison.heading(say))
