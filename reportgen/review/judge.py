"""Adds every judgement to freshly computed results: decisions, sentences, caveats, checks and the verdict."""

from collections.abc import Sequence

from reportgen.core.numbers import counted, listing
from reportgen.review import checks, diff, effects, gaps, overlays, performance  # noqa: F401 (each registers its kinds)
from reportgen.review.caveats import RULES, find_caveats
from reportgen.review.reasons import with_decision
from reportgen.review.rules import Scope, StoredReports, check_title, run_check
from reportgen.review.wording import Phrasing, heading, summarised
from reportgen.schema.base import Comparison
from reportgen.schema.fields import CheckSpec
from reportgen.schema.records import Caveat, CheckRecord
from reportgen.schema.results import Results


def reviewed(results: Results, entries: Sequence[CheckSpec], stored: StoredReports) -> Results:
    explanations = [with_decision(results, explanation) for explanation in results.explanations]
    results = results.revised(explanations=explanations)
    say = Phrasing(results)
    comparisons = [_worded(comparison, say) for comparison in results.comparisons]
    results = results.revised(comparisons=comparisons)
    caveats = [_answered(caveat, results) for caveat in find_caveats(results)]
    results = results.revised(caveats=caveats, known_caveats=list(RULES))
    results = results.revised(checks=run_checks(results, entries, stored))
    is_open = any(caveat.is_open for caveat in results.caveats)
    return results.revised(verdict="failed" if not results.passed else "attention" if is_open else "clear")


def verdict_line(results: Results) -> str:
    """The verdict and its grounds in one line, for the first page, the terminal and the Markdown summary."""
    statuses = [check.status for check in results.checks]
    faults = [
        f"{statuses.count(status):,} of {counted(len(statuses), 'check')} {verb}"
        for status, verb in (("failed", "failed"), ("not run", "could not be run"))
        if status in statuses
    ]
    passed = f"all {len(statuses):,} checks passed" if statuses[1:] else "the one check passed"
    of_checks = listing(faults) if faults else passed if statuses else "no checks were set"

    findings = [caveat for caveat in results.caveats if caveat.is_finding]
    unanswered = [caveat.severity for caveat in findings if caveat.is_open]
    of_findings = "every finding has an answer" if findings else "the searches that could be run found nothing"
    if unanswered:
        serious = f" ({unanswered.count('serious'):,} serious)" if "serious" in unanswered else ""
        of_findings = f"{counted(len(unanswered), 'finding')}{serious} {'have' if unanswered[1:] else 'has'} no answer"
    word = {"failed": "Failed", "attention": "Needs attention", "clear": "Clear"}[results.verdict]
    return f"{word}: {of_checks}; {of_findings}."


def stale_answers(results: Results) -> list[str]:
    """A sentence for each of the author's answers that matches no finding."""
    sentences = []
    for response in results.audit.responses:
        if not any(map(response.answers, results.caveats)):
            keys = ", ".join(f"{key}: {value}" for key, value in response if key != "text" and value is not None)
            sentences.append(f"The answer for {{{keys}}} matches no finding.")
    return sentences


def _answered(caveat: Caveat, results: Results) -> Caveat:
    texts = [response.text for response in results.audit.responses if response.answers(caveat)]
    return caveat.revised(response="\n\n".join(texts) or None)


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
