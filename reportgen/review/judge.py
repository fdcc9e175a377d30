"""Adds every judgement to freshly computed results: decisions, sentences, caveats, checks and the verdict."""

from collections.abc import Sequence
from dataclasses import replace

from reportgen.core.numbers import agreeing, counted, listing
from reportgen.review import checks, effects, gaps, gate, no_worse, overlays, performance  # noqa: F401 (each registers its kinds)
from reportgen.review.caveats import RULES, TITLES, find_caveats, list_searches
from reportgen.review.rules import Scope, StoredReports, UnmeasuredError, Verdict, check_title, combined, run_check
from reportgen.review.wording import Phrasing, isolated, summarised
from reportgen.schema.base import Comparison
from reportgen.schema.checks import CheckPerformance, on_each_sample
from reportgen.schema.explanations import DEFAULT_REFERENCE, Explanation
from reportgen.schema.fields import CheckSpec, Segmented
from reportgen.schema.gaps import DisparityResult, DriftResult
from reportgen.schema.no_worse import NoWorseResult
from reportgen.schema.overlays import InteractionResult, SubsetsResult
from reportgen.schema.performance import ChallengerResult, PerformanceResult
from reportgen.schema.records import Absence, CheckRecord, ModelRecord
from reportgen.schema.results import Results
from reportgen.stats.metrics import Form, applicable

_HEADINGS = {
    **{kind: f"{kind.capitalize()} side by side" for kind in ("models", "classes", "features", "instances")},
    "population": "Across the data",
    "ale": "Local effects",
    "pairs": "Features that act together",
    "conditional": "Allowing for related features",
    "references": "Against other references",
    "surrogate": "A local linear surrogate",
}


def reviewed(results: Results, entries: Sequence[CheckSpec], stored: StoredReports) -> Results:
    explanations = [_with_decision(results, explanation) for explanation in results.explanations]
    results = results.revised(explanations=explanations)
    comparisons = []
    for comparison in results.comparisons:
        say = Phrasing(results.on_scale_of(*comparison.models))
        comparisons.append(summarised(comparison, say).revised(title=comparison.title or heading(comparison, say)))
    results, caveats = results.revised(comparisons=comparisons), []
    for caveat in find_caveats(results):
        answers = [response.text for response in results.audit.responses if response.answers(caveat)]
        caveats.append(caveat.revised(response="\n\n".join(answers) or None))
    results = results.revised(caveats=caveats, searches=list_searches(results), known_caveats=list(RULES))
    return with_verdict(results.revised(checks=_run_checks(results, entries, stored)))


def _with_decision(results: Results, one: Explanation) -> Explanation:
    """Only the explanations of an instance's own output, against a named reference, get a decision and a grade."""
    by_reference, decision = results.by_reference[one.model, one.instance], results.decision
    if by_reference.get(one.reference) is not one:
        return one
    grade = results.grade_of(one.response)
    if decision is None:
        return one.revised(grade=grade)

    def reasons_of(explained: Explanation) -> list[str]:
        return [part.feature for part in results.adverse_parts(explained)[: decision.reasons]]

    reasons, outcome = reasons_of(one), decision.outcome(one.response)
    others = list(by_reference.values()) if one.reference == DEFAULT_REFERENCE else []
    dependent = [name for name in reasons if any(other.displaces(name, reasons_of(other)) for other in others)]
    return one.revised(decision=outcome, grade=grade, reasons=reasons, reference_dependent=dependent)


def heading(result: Comparison, say: Phrasing) -> str:
    """A comparison's title, where the spec gives none."""
    match result:
        case SubsetsResult():
            return f"Subsets by {say.feature(result.by)}"
        case InteractionResult():
            return f"{say.features(result.features)} together"
        case PerformanceResult() if result.split:
            return f"Performance by {performance.split_text(result.split, say)}"
        case ChallengerResult():
            return f"{say.model(result.model)} in place of {say.model(result.models[0])}"
        case NoWorseResult():
            return f"Gains and losses of {say.model(result.models[0])} against {say.model(result.models[1])}"
        case DisparityResult():
            return f"{'Outcomes' if say.results.decision else 'Predictions'} by {isolated(result.by_label)}"
        case DriftResult():
            by = f", by {gaps.split_name(result)}" if result.by else ""
            return f"Drift from {isolated(result.from_)} to {isolated(result.to)}{by}"
    return _HEADINGS.get(result.compare, result.compare.capitalize())


def with_verdict(results: Results) -> Results:
    is_open = any(caveat.is_open for caveat in results.caveats)
    return results.revised(verdict="failed" if not results.passed else "attention" if is_open else "clear")


def verdict_line(results: Results) -> str:
    """The verdict and its grounds in one line, for the first page, the terminal and the Markdown summary."""
    statuses = [check.status for check in results.checks]
    failed, not_run, total = statuses.count("failed"), statuses.count("not run"), counted(len(statuses), "check")
    faults = [f"{failed:,} of {total} failed"] if failed else []
    if not_run:
        faults.append(f"{not_run:,}{'' if failed else f' of {total}'} could not be run")
    passed = {1: "the one check", 2: "both checks"}.get(len(statuses), f"all {len(statuses):,} checks") + " passed"
    grounds = [listing(faults) if faults else passed if statuses else "no checks were set"]
    word = {"failed": "Failed", "attention": "Needs attention", "clear": "Clear"}[results.verdict]

    if unanswered := [caveat.severity for caveat in results.caveats if caveat.is_open]:
        serious = f" ({unanswered.count('serious'):,} serious)" if "serious" in unanswered else ""
        findings = counted(len(unanswered), "finding") + serious
        grounds.append(f"{findings} {agreeing(unanswered, 'has', 'have')} no answer")
        return f"{word}: {'; '.join(grounds)}."
    # With no finding to send the reader on, the line itself must tell what it does not vouch for.
    has_findings = any(caveat.is_finding for caveat in results.caveats)
    grounds.append("every finding has an answer" if has_findings else "there are no findings")
    searches = known_searches(results)
    if unmade := sum(obstacle is not None for obstacle in searches.values()):
        grounds[-1] += f", but {unmade} of {len(searches)} searches could not be run"
    if warned := {caveat.instance for caveat in results.caveats if caveat.instance and caveat.severity == "serious"}:
        grounds.append(f"{counted(len(warned), 'case')} {agreeing(warned, 'has', 'have')} a serious warning")
    return f"{word}{' in part' if results.verdict == 'clear' and (unmade or warned) else ''}: {'; '.join(grounds)}."


def known_searches(results: Results) -> dict[str, str | None]:
    """By the title of each kind of finding: why it could not be looked for, or None if it was."""
    return {TITLES[one.code]: one.obstacle for one in list_searches(results) if one.code in results.known_caveats}


def stale_answers(results: Results) -> list[str]:
    """A sentence for each of the author's answers that matches no finding."""
    sentences = []
    for response in results.audit.responses:
        if not any(map(response.answers, results.caveats)):
            named = [f"the {key} “{value}”" for key, value in response if value and key not in ("code", "text")]
            kind = f"“{TITLES[response.code]}” ({response.code})" if response.code in TITLES else f"“{response.code}”"
            sentences.append(f"The answer to {kind}{' for ' if named else ''}{listing(named)} matches no finding.")
    return sentences


def _verdict(check: CheckSpec, scope: Scope) -> Verdict:
    """A check passes over the models that it cannot be run on, unless it names them or there is no other."""
    obstacles = {name: reason for name in scope.models if (reason := _obstacle(check, scope.results.model_named[name]))}
    others = [name for name in scope.models if name not in obstacles]
    if check.check in ("agreement", "swaps") and obstacles and others == [scope.results.models[0].name]:
        others = []
    verdicts = [_on_each_sample(check, replace(scope, models=others))] if others else []
    if obstacles and (check.models or not others):
        verdicts += [Verdict("not run", f"{scope.say.model(name)} {reason}.") for name, reason in obstacles.items()]
    return combined(verdicts)


def _on_each_sample(check: CheckSpec, scope: Scope) -> Verdict:
    """The check passes only if it could judge each sample, and holds on each."""
    data, verdicts, sentences = scope.results.data, [], []
    for name, own in on_each_sample(check, data.checked_samples).items():
        try:
            verdicts.append(run_check(own, scope))
        except UnmeasuredError:
            if not verdicts:
                raise
            message = "Not judged, for want of the columns or of enough rows. To pass over it, name a sample."
            verdicts.append(Verdict("not run", message, verdicts[0].limit))
        sentences.append(verdicts[-1].message if name is None else f"In {isolated(name)}: {verdicts[-1].message}")
    if isinstance(check, Segmented) and not check.bins_given:
        sentences += [data.ranged[name] for name in check.by or () if name in data.ranged and not check.cuts_of(name)]
    return replace(combined(verdicts), message=" ".join(sentences))


def _obstacle(check: CheckSpec, model: ModelRecord) -> str | None:
    if check.check == "agreement" and model.own_scale:
        return "is on another scale than the first model"
    if check.check in ("disparity", "swaps") and model.own_scale and model.cutoff is None:
        return "is on another scale than the first model, and has no cutoff of its own"
    if isinstance(check, CheckPerformance) and model.own_scale:
        is_probability = model.own_scale == "probability"
        form = Form(tuple(model.outputs), probabilities=is_probability, cutoff=model.cutoff, needs_cutoff=True)
        return None if check.metric in applicable(form) else "is on another scale, and has no such metric"
    needs_calls = check.check in ("monotone", "unused", "contribution", "not-a-reason")
    return model.why_unexplained if needs_calls else None


def _run_checks(results: Results, entries: Sequence[CheckSpec], stored: StoredReports) -> list[CheckRecord]:
    """The spec's checks, and then one for each other entry that names what the data lack."""
    left_out = {absence.entry: absence for absence in results.absences if absence.left_out}
    present = [_presence(absence) for absence in results.absences if absence.entry[0] != "checks"]
    say, records = Phrasing(results), dict[int, CheckRecord]()
    # A baseline check compares the other checks too, so it runs after them.
    for position, check in sorted(enumerate(entries), key=lambda pair: bool(pair[1].reports())):
        so_far = results.model_copy(update={"checks": [*records.values(), *present]}) if check.reports() else results
        if absence := left_out.get(("checks", position)):
            verdict, name = Verdict("not run", _sentences(absence)), f"The {check.check} check at checks[{position}]"
        else:
            verdict = _verdict(check, Scope(so_far, say, check.models or list(results.model_named), stored))
            name = check_title(check, say)
        if check.models:
            name += f" ({listing(say.model(model) for model in check.models)})"
        told = {key: getattr(verdict, key) for key in ("status", "message", "limit", "value", "table", "proof")}
        shown_in = results.place_of(verdict.shown_in)
        records[position] = CheckRecord(check=check.check, key=check.key, name=name, comparison=shown_in, **told)
    return [*(records[position] for position in sorted(records)), *present]


def _presence(absence: Absence) -> CheckRecord:
    section, which = absence.entry
    entry = f"{section}[{which}]" if isinstance(which, int) else f"{section}.{which}"
    outcome = "The report goes without this entry." if absence.left_out else "That level matches no row."
    name, message = f"The data must hold what the spec names in {entry}", f"{_sentences(absence)} {outcome}"
    return CheckRecord(check="present", key=entry, name=name, status="failed", message=message)


def _sentences(absence: Absence) -> str:
    return " ".join(fact[0].upper() + fact[1:] for fact in absence.facts)
