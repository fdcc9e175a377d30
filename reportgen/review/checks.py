"""Each check's rule, from the results alone."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import NamedTuple

from reportgen.core.errors import Problems, suggest
from reportgen.core.numbers import counted, listing, number
from reportgen.review.caveats import RULES
from reportgen.review.diff import diff
from reportgen.review.gaps import favourable_outcome
from reportgen.review.performance import results_in, rows_text
from reportgen.review.wording import Phrasing, Precision, beside_limit, fixed, interval, isolated
from reportgen.schema.base import Estimate
from reportgen.schema.checks import (
    Agreement,
    CheckAgreement,
    CheckBaseline,
    CheckCaveats,
    CheckContribution,
    CheckDisparity,
    CheckDrift,
    CheckMonotone,
    CheckNotAReason,
    CheckPerformance,
    CheckSwaps,
    CheckUnused,
    ColumnUse,
    EveryRow,
    Monotonicity,
    Rows,
    WorstRow,
)
from reportgen.schema.explanations import Explanation
from reportgen.schema.fields import CheckSpec
from reportgen.schema.gaps import LEAST_ROWS, DisparityResult, DriftResult, Group, Stability, best_group, find_group
from reportgen.schema.performance import ChallengerResult, Measurement, PerformanceResult
from reportgen.schema.records import CheckRecord, Status
from reportgen.schema.results import Results
from reportgen.schema.spec import Spec
from reportgen.stats.metrics import METRICS

# By the path in the spec: a stored report, or why it could not be read.
StoredReports = Mapping[str, Results | str]

_ROUNDING = 1e-12  # a ratio that is exactly the limit meets it


@dataclass(frozen=True)
class Verdict:
    status: Status
    message: str


@dataclass(frozen=True)
class Scope:
    results: Results
    say: Phrasing
    models: list[str]  # that the check is about
    stored: StoredReports

    @property
    def explanations(self) -> list[Explanation]:
        return [explanation for explanation in self.results.main.values() if explanation.model in self.models]

    @property
    def instances(self) -> str:
        count = len(self.results.instances)
        return "the instance" if count == 1 else f"the {count:,} instances"

    def about(self, explanation: Explanation) -> str:
        return self.say.instance(explanation.instance) + self.in_model(explanation.model)

    def in_model(self, model: str) -> str:
        return f" in {self.say.model(model)}" if len(self.results.models) > 1 else ""


@singledispatch
def check_title(check: CheckSpec, say: Phrasing) -> str:
    """What must hold, as a sentence without its full stop."""
    raise NotImplementedError(check.check)


@singledispatch
def run_check(check: CheckSpec, scope: Scope) -> Verdict:
    """A check that had nothing to look at answers "not run"."""
    raise NotImplementedError(check.check)


@check_title.register
def _swaps_title(check: CheckSwaps, say: Phrasing) -> str:
    where = f" on {isolated(check.sample)}" if check.sample else ""
    return f"The models may differ on at most {number(100 * check.max, 10, trim=True)}% of decisions{where}"


@run_check.register
def _run_swaps(check: CheckSwaps, scope: Scope) -> Verdict:
    say = scope.say
    results = {
        result.model: result
        for result in scope.results.comparisons
        if isinstance(result, ChallengerResult) and result.sample == check.sample and result.model in scope.models
    }
    sentences, failed = [], False
    for result in results.values():
        if result.swaps is None:
            return Verdict("not run", "The spec has no decision.")
        share = result.swaps.share
        percentages = [100 * value for value in (share.value, share.low, share.high)]
        value, low, high = map(Precision(1).apart_from(100 * check.max, percentages).text, percentages)
        sentence = (
            f"{say.model(result.model)} changes {result.swaps.to_adverse + result.swaps.from_adverse:,} of "
            f"{counted(result.rows, 'decision')}: {value}% ({low}% to {high}%)"
        )
        if say.weight_name != "rows":
            sentence += f" of the {say.weight_name}"
        if exceeds(share.value, check.max):
            sentence, failed = f"{sentence}, which is too many", True
        if share.low < check.max < share.high:
            sentence += "; the limit lies inside the interval, so other rows could give another answer"
        sentences.append(f"{sentence}.")
    return Verdict("failed" if failed else "passed", " ".join(sentences))


def _result(check: CheckDisparity, say: Phrasing, model: str) -> DisparityResult:
    def is_meant(result: DisparityResult) -> bool:
        if (result.by, result.sample, result.bins, result.bins_given, result.cuts) != check.comparison().grouping():
            return False
        wanted = check.against or best_group(result.groups) or result.largest
        against = find_group(wanted, [group.group for group in result.groups])
        return result.model == model and result.against == against

    return next(
        result for result in say.results.comparisons if isinstance(result, DisparityResult) and is_meant(result)
    )


@check_title.register
def _disparity_title(check: CheckDisparity, say: Phrasing) -> str:
    result = _result(check, say, (check.models or list(say.results.model_named))[0])
    share = f"share {favourable_outcome(say)}" if say.results.decision else "share of favourable outcomes"
    against = "the group that fares best"
    if check.against:
        against = f"{isolated(result.against)} (and its own, of that of {against})"
    cuts = f" (cut at {listing(check.cuts)})" if check.cuts else ""
    sample = f", in {isolated(check.sample)}" if check.sample else ", in all the data"
    return (
        f"By {isolated(result.by_label)}{cuts}, each group’s {share} must be at least "
        f"{number(check.min, 6, trim=True)} of that of {against}{sample}"
    )


@run_check.register
def _run_disparity(check: CheckDisparity, scope: Scope) -> Verdict:
    say = scope.say
    if scope.results.decision is None:
        return Verdict("not run", "The spec has no decision, so no outcome is favourable.")
    results = [_result(check, say, model) for model in scope.models]
    ratios = [entry for result in results for entry in _ratios(result, check.min, scope)]
    ratios.sort(key=lambda entry: entry.ratio.value)
    below = [entry.name for entry in ratios if entry.ratio.value < check.min - _ROUNDING]
    unjudged = _unjudged(results, check.min)
    for result in results:
        if result.base.adverse_rate != 1:
            continue
        none = f"No row of {isolated(result.against)} is {favourable_outcome(say)}{scope.in_model(result.model)}"
        favoured = best_group(group for group in result.groups if group.adverse_rate != 1)
        if favoured is not None:
            return Verdict("failed", f"{none}, so its ratio to “{isolated(favoured)}” is 0.{unjudged}")
        if not below:
            return Verdict("not run", f"{none}, so there is no ratio.{unjudged}")
    if not below and not results[0].compared():
        return Verdict("not run", f"There is no group to compare with {isolated(results[0].against)}.{unjudged}")

    lowest = ratios[0]
    figure = beside_limit(lowest.ratio, check.min, 2)
    message = f"The lowest ratio to “{isolated(lowest.against)}” is {figure}, for {lowest.name}."
    if len(below) > 1:
        message += f" Also below the limit: {listing(below[1:], 3)}."
    unsure = [entry.name for entry in ratios if entry.ratio.covers(check.min)]
    if unsure:
        message += f" The limit lies inside the interval for {listing(unsure, 3)}."
    return Verdict("failed" if below else "passed", message + unjudged)


class _Ratio(NamedTuple):
    ratio: Estimate
    name: str  # of the group and its model, for a sentence
    against: str


def _is_judged(group: Group, limit: float) -> bool:
    """A small group is judged only where its whole interval lies under the limit."""
    return group.rows >= LEAST_ROWS or (group.ratio is not None and group.ratio.high < limit)


def _ratios(result: DisparityResult, limit: float, scope: Scope) -> Iterator[_Ratio]:
    """Each group's to `against`, and that of `against` to the group that fares best."""
    where, best = scope.in_model(result.model), best_group(result.groups)
    for group in result.groups:
        ratio = group.ratio
        if ratio is None or not _is_judged(group, limit):
            continue
        yield _Ratio(ratio, f"“{isolated(group.group)}”{where}", result.against)
        if group.group == best:
            inverse = Estimate(value=1 / ratio.value, low=1 / ratio.high, high=1 / ratio.low)
            yield _Ratio(inverse, f"“{isolated(result.against)}”{where}", group.group)


def _unjudged(results: list[DisparityResult], limit: float) -> str:
    """A sentence, after a space, on the groups that are too small to tell for some model."""
    small = {group.group: group.rows for result in results for group in result.groups if not _is_judged(group, limit)}
    names = listing((f"{isolated(name)} ({counted(rows, 'row')})" for name, rows in small.items()), 10)
    return f" Not judged, with under {LEAST_ROWS} rows: {names}." if small else ""


@check_title.register
def _drift_title(check: CheckDrift, say: Phrasing) -> str:
    subjects = listing(["the prediction", *map(say.feature, check.features or ())])
    return (
        f"From {isolated(check.from_)} to {isolated(check.to)}, the shift score (PSI) of {subjects} "
        f"must be at most {number(check.max, 6, trim=True)}"
    )


@run_check.register
def _run_drift(check: CheckDrift, scope: Scope) -> Verdict:
    results = {
        result.model: result
        for result in scope.results.comparisons
        if isinstance(result, DriftResult) and (result.from_, result.to) == (check.from_, check.to)
    }
    scores: list[tuple[str, Stability]] = [
        (f"the prediction{scope.in_model(model)}", results[model].prediction_psi) for model in scope.models
    ]
    features = [psi for psi in results[scope.models[0]].psi if psi.feature in (check.features or ())]
    scores += [(scope.say.feature(psi.feature), psi) for psi in features]
    scores.sort(key=lambda score: -score[1].value)
    above = [name for name, psi in scores if psi.value > check.max]

    name, largest = scores[0]
    figure = beside_limit(largest, check.max, 3)
    message = f"The largest is {figure}, for {name}." if len(scores) > 1 else f"It is {figure}."
    if len(above) > 1:
        message += f" Also above the limit: {listing(above[1:], 3)}."
    unsure = [name for name, psi in scores if psi.covers(check.max)]
    if unsure:
        message += f" The limit lies inside the interval for {listing(unsure, 3)}."
    if largest.critical > check.max:
        message += f" With so few rows, chance alone gives up to {largest.critical:.3f}."
    unmeasured = [psi.feature for psi in features if not psi.measurable]
    if unmeasured:
        message += f" Not judged, since most rows are at rare levels: {scope.say.features(unmeasured)}."
    if above:
        return Verdict("failed", message)
    return Verdict("not run" if unmeasured else "passed", message)


@check_title.register
def _monotone_title(check: CheckMonotone, say: Phrasing) -> str:
    forbidden = "fall" if check.direction == "increasing" else "rise"
    if check.tolerance:
        size = say.size(check.tolerance) if say.in_factors else number(check.tolerance, 6, trim=True)
        forbidden += f" by more than {size}" + (" in log-odds" if say.in_log_odds else "")
    return f"The prediction must never {forbidden} with {say.feature(check.feature)}"


@run_check.register
def _run_monotone(check: CheckMonotone, scope: Scope) -> Verdict:
    say = scope.say
    records = [
        record
        for record in scope.results.monotonicity
        if record.model in scope.models
        and (record.feature, record.direction, record.tolerance) == (check.feature, check.direction, check.tolerance)
    ]
    violated = [(record.worst, record) for record in records if record.worst]
    if not violated:
        return Verdict("passed", _coverage(min(records, key=lambda record: record.rows), scope))

    worst, record = max(violated, key=lambda pair: pair[0].weight)
    where = say.instance(worst.instance or worst.id or f"row {worst.row}")
    qualifier = " at plausible values" if worst.plausible else ""
    low, high = (say.value(check.feature, value, digits=4) for value in worst.values)
    before, after = (say.level(value) for value in worst.predictions)
    message = (
        f"It is broken for {record.violating_rows:,} of {counted(record.rows, 'row')} tried"
        f"{scope.in_model(record.model)}. The worst{qualifier} is {where}, where going from {low} to {high} "
        f"takes the {say.quantity} from {before} to {after}."
    )
    if worst.plausible is False:
        message += " It is broken only at values that are implausible for those rows."
    others = [say.model(other.model) for _, other in violated if other.model != record.model]
    if others:
        message += f" It is also broken in {listing(dict.fromkeys(others))}."
    return Verdict("failed", message)


def _coverage(record: Monotonicity, scope: Scope) -> str:
    rows, instances = scope.results.data.rows, len(scope.results.instances)
    tried = record.rows - instances
    whom = f"all {counted(rows, 'row')}" if tried == rows else f"{tried:,} of the {rows:,} rows"
    if instances:
        whom += f" and {scope.instances}"
    message = f"It holds for {whom} at {counted(record.points, 'value')} and their own"
    if record.fine_rows:
        message += f", and for {record.fine_rows} of them at {record.fine_points:,} values"
    if record.unsampled_rows:
        message += ". The sample favours rare levels and values, but would miss a break that only the other rows show"
    if record.refused_rows:
        message += f". The model gives no prediction for {counted(record.refused_rows, 'row')}"
    return f"{message}."


def exceeds(value: float, limit: float) -> bool:
    """A share that equals its limit must not fail by a rounding error in its sum."""
    return value > limit and not math.isclose(value, limit, rel_tol=1e-12)


def _limit_text(limit: float) -> str:
    return number(limit, 12, trim=True)


@check_title.register
def _performance_title(check: CheckPerformance, say: Phrasing) -> str:
    limits = [] if check.min is None else [f"at least {_limit_text(check.min)}"]
    if check.max is not None:
        limits.append(f"at most {_limit_text(check.max)}")
    where = f" on {isolated(check.sample)}" if check.sample else ""
    return f"{METRICS[check.metric].heading}{where} must be {' and '.join(limits)}"


@run_check.register
def _run_performance(check: CheckPerformance, scope: Scope) -> Verdict:
    result = next(
        result
        for result in results_in(scope.results)
        if (check.sample in result.samples if check.sample else result.every_sample)
        and set(scope.models) <= set(result.models)
    )
    verdicts = []
    for model in scope.models:
        entries = [result.measurement(model, name) for name in ([check.sample] if check.sample else result.samples)]
        # A sample that is the model's training set is passed over, as long as another one judges it.
        others = [entry for entry in entries if entry.trained_rows != entry.rows]
        verdicts += [_verdict(check, result, entry, scope.say) for entry in others or entries[:1]]
    statuses = {verdict.status for verdict in verdicts}
    message = " ".join(verdict.message for verdict in verdicts)
    if "failed" in statuses:
        return Verdict("failed", message)
    return Verdict("not run" if "not run" in statuses else "passed", message)


def _verdict(check: CheckPerformance, result: PerformanceResult, entry: Measurement, say: Phrasing) -> Verdict:
    """For one model on one sample."""
    name, metric = say.model(entry.model), result.metrics_of(entry.model, entry.sample).get(check.metric)
    if entry.trained_rows:
        remedy = "Give it a holdout, or let train select other rows."
        return Verdict("not run", f"{name} cannot be judged on {rows_text(entry)}. {remedy}")
    if metric is None:
        return Verdict("not run", f"{name} has none, as it is for {METRICS[check.metric].applies.text}.")
    limits = [limit for limit in (check.min, check.max) if limit is not None]
    precision = Precision.of([metric])
    for limit in limits:
        precision = precision.apart_from(limit, [metric.value, metric.low, metric.high])
    sentence = f"{name} has {precision.with_interval(metric)} on {rows_text(entry)}"
    too_low = check.min is not None and exceeds(check.min, metric.value)
    too_high = check.max is not None and exceeds(metric.value, check.max)
    if too_low or too_high:
        sentence += f", which is too {'low' if too_low else 'high'}"
    if any(metric.low < limit < metric.high for limit in limits):
        sentence += "; the limit lies inside the interval, so other rows could give another answer"
    return Verdict("failed" if too_low or too_high else "passed", f"{sentence}.")


@check_title.register
def _unused_title(check: CheckUnused, say: Phrasing) -> str:
    labels = {use.column: isolated(use.label) for use in say.results.column_uses}
    columns = listing(labels[column] for column in check.features)
    return f"{columns} must not be read{'' if check.models else ' by any model'}"


@run_check.register
def _run_unused(check: CheckUnused, scope: Scope) -> Verdict:
    uses = [use for use in scope.results.column_uses if use.model in scope.models and use.column in check.features]
    read = [use for use in uses if use.use in ("input", "derived", "changes")]
    untried = [use for use in uses if use.use in ("random", "constant")]
    proxies = "".join(_proxy_sentence(uses, column, scope) for column in dict.fromkeys(check.features))
    if read or untried:
        message = " ".join(_sentence(use, scope) for use in [*read, *untried])
        return Verdict("failed" if read else "not run", message + proxies)
    trials = [use for use in uses if use.rows_tried]
    if trials:
        message = f"Other values changed no prediction for {counted(min(use.rows_tried for use in trials), 'row')}."
        for label, (given, values) in {use.label: use.values_tried for use in trials}.items():
            if given < values:
                message += (
                    f" Each was given {given} of the {values:,} values of {isolated(label)}, so a rule for a few"
                    " rows at a few values could be missed."
                )
        return Verdict("passed", message + proxies)
    subject = "It is not" if len(check.features) == 1 else "None is"
    return Verdict("passed", f"{subject} among the inputs.{proxies}")


def _sentence(use: ColumnUse, scope: Scope) -> str:
    model = scope.say.model(use.model) if len(scope.results.models) > 1 else "the model"
    label = isolated(use.label)
    sentences = {
        "input": f"{label} is an input of {model}.",
        "derived": f"{label} reaches {model} through {scope.say.features(use.through)}.",
        "changes": f"Other values of {label} change what {model} returns.",
        "random": f"{label} could not be tried, since {model} does not repeat itself.",
        "constant": f"{label} could not be tried on {model}, since it has only one value.",
    }
    return sentences[use.use]


def _proxy_sentence(uses: list[ColumnUse], column: str, scope: Scope) -> str:
    """After a space. Of several models, it is about the one whose features reveal the most."""
    own = [use for use in uses if use.column == column]
    label = isolated(own[0].label)
    hints = [use.proxies for use in own if use.proxies]
    if not hints:
        return f" The data allow no search for proxies of {label}."
    best = max(hints, key=lambda hint: hint.auc.low)
    if best.auc.low <= 0.5:
        return f" No clear proxy for {label} was found."
    led_by = f", led by {listing(map(scope.say.feature, best.features[:3]))}" if best.features else ""
    return (
        f" Other features can stand in for {label}{led_by}: at telling “{isolated(best.group)}” from "
        f"“{isolated(best.against)}” they score {best.auc.value:.2f} (95% interval {interval(best.auc, fixed(2))}), "
        "where 0.5 is chance and 1 is certainty."
    )


@check_title.register
def _agreement_title(check: CheckAgreement, say: Phrasing) -> str:
    return titled(f"The models must agree within {number(check.max, 6, trim=True)}", check.rows, " in every row")


@run_check.register
def _run_agreement(check: CheckAgreement, scope: Scope) -> Verdict:
    if set(scope.models) == {scope.results.models[0].name}:
        return Verdict("not run", "There is no second model to compare with.")
    if check.rows == "instances":
        return instances_only(_on_instances(check, scope), scope)
    of_rows = [
        _on_every_row(agreement, scope)
        for agreement in scope.results.agreements
        if agreement.model in scope.models and agreement.max == check.max
    ]
    return with_instances(of_rows, _on_instances(check, scope), scope)


def _on_instances(check: CheckAgreement, scope: Scope) -> Verdict | None:
    results, say = scope.results, scope.say
    audited = results.models[0].name
    others = [explanation for explanation in scope.explanations if explanation.model != audited]
    if not others:
        return None

    def difference(explanation: Explanation) -> float:
        return abs(explanation.response - results.main[audited, explanation.instance].response)

    worst = max(others, key=difference)
    message = (
        f"Among the instances the largest gap is {number(difference(worst))}, between {say.model(audited)} and "
        f"{say.model(worst.model)} for {say.instance(worst.instance)}."
    )
    return Verdict("failed" if difference(worst) > check.max + results.rounding(worst) else "passed", message)


def _on_every_row(agreement: Agreement, scope: Scope) -> Verdict:
    say, rows = scope.say, counted(agreement.rows, "row") + scope.in_model(agreement.model)
    message = f"It is exceeded in {agreement.over:,} of {rows}." if agreement.over else f"It holds in {rows}."
    if agreement.worst:
        message += f" The largest gap is {number(agreement.worst.value)}, for {row_name(agreement.worst, say)}."
    refused = scope.results.data.rows - agreement.rows
    if refused:
        message += f" A model gives no prediction for the other {counted(refused, 'row')}."
    return Verdict("failed" if agreement.over else "not run" if refused else "passed", message)


@check_title.register
def _baseline_title(check: CheckBaseline, say: Phrasing) -> str:
    return "The results must match the approved report"


@run_check.register
def _run_baseline(check: CheckBaseline, scope: Scope) -> Verdict:
    approved = scope.stored[check.path]
    if isinstance(approved, str):
        return Verdict("not run", approved)
    changes = [change.text for change in diff(approved, scope.results, check.tolerance, check.models) if change.counts]
    if not changes:
        tolerance = number(check.tolerance, 6, trim=True)
        return Verdict("passed", f"Nothing moved beyond the tolerance of {tolerance} or the sampling noise.")
    message = "; ".join(changes[:2])
    if len(changes) > 2:
        message += f"; and {counted(len(changes) - 2, 'more change')}"
    return Verdict("failed", f"{message}.")


@check_title.register
def _caveats_title(check: CheckCaveats, say: Phrasing) -> str:
    return f"The report must not raise {listing(map(_titled, check.forbid), last='or')}"


@run_check.register
def _run_caveats(check: CheckCaveats, scope: Scope) -> Verdict:
    raised = []
    for caveat in scope.results.caveats:
        if caveat.code in check.forbid and caveat.model in (None, *scope.models):
            whom = f" for {scope.say.instance(caveat.instance)}" if caveat.instance else ""
            raised.append(_titled(caveat.code) + whom)
    if raised:
        return Verdict("failed", f"Raised: {listing(dict.fromkeys(raised), 3)}.")
    of_instances = [code for code in check.forbid if RULES[code].about_instances]
    for code in check.forbid:
        obstacle = RULES[code].obstacle(scope.results, scope.models)
        if code in of_instances and not scope.results.instances:
            obstacle = "the spec lists no instances"
        if obstacle:
            return Verdict("not run", f"Nothing could be said of {_titled(code)}, because {obstacle}.")
    message = "None was raised."
    if of_instances:
        titles = listing(map(_titled, of_instances))
        message += f" Only {scope.instances}, and no other row, can raise {titles}."
    return Verdict("passed", message)


def _titled(code: str) -> str:
    return f"“{RULES[code].title}”"


@check_title.register
def _contribution_title(check: CheckContribution, say: Phrasing) -> str:
    title = f"{say.feature(check.feature)} must contribute at most {number(check.max, 6, trim=True)}"
    if say.in_factors:
        title += f" as a logarithm, which is a factor of {number(math.exp(min(check.max, 700)), 4)} either way"
    return titled(title, check.rows, " in every row")


@run_check.register
def _run_contribution(check: CheckContribution, scope: Scope) -> Verdict:
    if check.rows == "instances":
        return instances_only(_contribution_on_instances(check, scope), scope)
    of_rows = [verdict for summary in summaries(scope) for verdict in _contribution_on_every_row(check, summary, scope)]
    return with_instances(of_rows, _contribution_on_instances(check, scope), scope)


def _contribution_on_every_row(check: CheckContribution, summary: EveryRow, scope: Scope) -> list[Verdict]:
    rows = counted(summary.rows, "row") + scope.in_model(summary.model)
    verdicts, is_uncertain = [], False
    for count in summary.sizes:
        if (count.feature, count.max) != (check.feature, check.max):
            continue
        message = f"It is exceeded in {count.over:,} of {rows}." if count.over else f"It holds in {rows}."
        message += f" The largest is {worst_text(count.worst, scope.say)}."
        if count.uncertain:
            message += f" The limit lies inside the interval of {counted(count.uncertain, 'row')}."
            is_uncertain = True
        verdicts.append(Verdict("failed" if count.over else "passed", message))
    return verdicts + left_open(summary, scope, is_uncertain=is_uncertain)


def _contribution_on_instances(check: CheckContribution, scope: Scope) -> Verdict | None:
    explanations = scope.explanations
    if not explanations:
        return None
    worst = max(explanations, key=lambda explanation: _far_end(check, explanation))
    part = worst.part(check.feature)
    size = contribution_text(part.value, part.half_width, scope.say)
    largest = f"The largest is {size}, for {scope.about(worst)}."
    over = [
        explanation
        for explanation in explanations
        if _far_end(check, explanation) > check.max + scope.results.rounding(explanation)
    ]
    if not over:
        return Verdict("passed", largest)
    among = f"{len(over)} of the instances’ {counted(len(explanations), 'explanation')}"
    return Verdict("failed", f"{among} can exceed it. {largest}")


def _far_end(check: CheckContribution, explanation: Explanation) -> float:
    part = explanation.part(check.feature)
    return max(abs(part.low), abs(part.high))


NO_INSTANCES = Verdict("not run", "The spec lists no instances, and asks for no other rows.")


def titled(title: str, rows: Rows | None, every_row: str) -> str:
    return title + {None: "", "all": every_row, "instances": ", for the instances"}[rows]


def combined(verdicts: Sequence[Verdict]) -> Verdict:
    """It passes only if all do."""
    order: list[Status] = ["passed", "not run", "failed"]
    status = max((verdict.status for verdict in verdicts), key=order.index)
    return Verdict(status, " ".join(verdict.message for verdict in verdicts))


def with_instances(of_rows: list[Verdict], of_instances: Verdict | None, scope: Scope) -> Verdict:
    """An instance need not be a row of the data. Those that all pass get only a word."""
    if of_instances is None:
        return combined(of_rows)
    if of_instances.status == "passed":
        of_instances = Verdict("passed", f"It holds for {scope.instances}.")
    return combined([*of_rows, of_instances])


def instances_only(verdict: Verdict | None, scope: Scope) -> Verdict:
    if verdict is None:
        return NO_INSTANCES
    return Verdict(verdict.status, f"{verdict.message} That covers {scope.instances} and no other row.")


def summaries(scope: Scope) -> list[EveryRow]:
    return [summary for summary in scope.results.every_row if summary.model in scope.models]


def left_open(summary: EveryRow, scope: Scope, *, is_uncertain: bool) -> list[Verdict]:
    """What keeps a check from passing, though no row was found to break it."""
    verdicts, where = [], scope.in_model(summary.model)
    too_costly = scope.results.data.rows - summary.rows - summary.refused_rows
    if summary.rough_background:
        rough = f"To save time, the rows were explained against {counted(summary.rough_background, 'reference row')}."
        verdicts.append(Verdict("passed", rough))
    if summary.refused_rows:
        verdicts.append(
            Verdict("not run", f"There is no prediction for {counted(summary.refused_rows, 'row')}{where}.")
        )
    if too_costly:
        verdicts.append(Verdict("not run", f"The other {counted(too_costly, 'row')} would take too long."))
    if too_costly or (is_uncertain and summary.rough_background):
        verdicts.append(Verdict("not run", "With rows: all, every row is explained in full."))
    elif is_uncertain:
        verdicts.append(Verdict("not run", "A larger shapley.budget or background may settle that."))
    return verdicts


def contribution_text(value: float, half_width: float, say: Phrasing) -> str:
    """In the units of the spec's limits, which on the log scale are logarithms and not the pages' factors."""
    text = number(value, signed=True)
    if half_width > 1e-12 * abs(value):
        text += f" ±\u00a0{number(half_width, 2)}"
    if say.in_log_odds:
        return f"{text} in log-odds"
    return f"{text} as a logarithm ({say.contribution(value)})" if say.in_factors else text


def row_name(worst: WorstRow, say: Phrasing) -> str:
    return f"row {worst.row} (from 0)" if worst.id is None else say.instance(worst.id)


def worst_text(worst: WorstRow, say: Phrasing) -> str:
    return f"{contribution_text(worst.value, worst.half_width, say)}, for {row_name(worst, say)}"


@check_title.register
def _not_a_reason_title(check: CheckNotAReason, say: Phrasing) -> str:
    title = f"No principal reason may be {listing(map(say.feature, check.features), last='or')}"
    return titled(title, check.rows, ", in any row")


@run_check.register
def _run_not_a_reason(check: CheckNotAReason, scope: Scope) -> Verdict:
    if scope.results.decision is None:
        return Verdict("not run", "There are no principal reasons, because the spec has no decision.")
    if check.rows == "instances":
        verdict = instances_only(_not_a_reason_on_instances(check, scope), scope)
    else:
        of_rows = [
            verdict for summary in summaries(scope) for verdict in _not_a_reason_on_every_row(check, summary, scope)
        ]
        verdict = with_instances(of_rows, _not_a_reason_on_instances(check, scope), scope)
    has_reasons = any(map(scope.results.is_adverse, scope.explanations)) or (
        check.rows != "instances" and any(summary.adverse_rows for summary in summaries(scope))
    )
    if verdict.status == "passed" and not has_reasons:
        whom = "instance" if check.rows == "instances" else "row"
        return Verdict("not run", f"There are no principal reasons, because no {whom} has an adverse outcome.")
    return verdict


def _not_a_reason_on_every_row(check: CheckNotAReason, summary: EveryRow, scope: Scope) -> list[Verdict]:
    counts = [count for count in summary.reasons if count.feature in check.features]
    adverse = f"{counted(summary.adverse_rows, 'row')} with an adverse outcome{scope.in_model(summary.model)}"
    sentences, failed = [], any(count.reason for count in counts)
    if not failed:
        by_estimates = ", going by estimated contributions" if summary.estimated else ""
        sentences.append(f"It holds in the {adverse}, out of {summary.rows:,}{by_estimates}.")
    for count in counts:
        feature = scope.say.feature(count.feature)
        if count.worst:
            sentences.append(f"{feature} is a reason in {count.reason:,} of the {adverse}.")
            sentences.append(f"Its largest contribution there is {worst_text(count.worst, scope.say)}.")
        if count.uncertain:
            rows = counted(count.uncertain, "row")
            sentences.append(f"In {rows}, the intervals leave open whether {feature} is a reason.")
    verdict = Verdict("failed" if failed else "passed", " ".join(sentences))
    return [verdict, *left_open(summary, scope, is_uncertain=any(count.uncertain for count in counts))]


def _not_a_reason_on_instances(check: CheckNotAReason, scope: Scope) -> Verdict | None:
    if not scope.explanations:
        return None
    breaches = []
    for explanation in scope.explanations:
        tied = {feature for pair in scope.results.tied_reasons(explanation) for feature in pair}
        for feature in check.features:
            if feature in explanation.reasons:
                place = f"is reason {explanation.reasons.index(feature) + 1}"
            elif feature in tied:
                place = "is tied with a reason"
            else:
                continue
            breaches.append(f"{scope.say.feature(feature)} {place} for {scope.about(explanation)}")
    if breaches:
        return Verdict("failed", f"{listing(breaches, 3)}.")
    return Verdict("passed", f"It holds in {counted(len(scope.explanations), 'explanation')}.")


def run_checks(results: Results, checks: Sequence[CheckSpec], stored: StoredReports) -> list[CheckRecord]:
    say, records = Phrasing(results), []
    for check in checks:
        verdict = run_check(check, Scope(results, say, check.models or list(results.model_named), stored))
        name = check_title(check, say)
        if check.models:
            name += f" ({listing(say.model(model) for model in check.models)})"
        records.append(CheckRecord(check=check.check, name=name, status=verdict.status, message=verdict.message))
    return records


def check_caveat_codes(spec: Spec, problems: Problems) -> None:
    for position, check in enumerate(spec.checks):
        for place, code in enumerate(check.forbid if isinstance(check, CheckCaveats) else ()):
            if code not in RULES:
                problems.add(
                    f"unknown caveat code '{code}'.{suggest(code, RULES)}", ("checks", position, "forbid", place)
                )
