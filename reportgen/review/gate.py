"""What kind of change lies between two reports, and the `baseline` check, which holds a report to an approved one."""

import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import NamedTuple

from reportgen.core.numbers import counted, told_apart
from reportgen.review.diff import Change, ReportPair, changes_in
from reportgen.review.quantities import Tolerance, named
from reportgen.review.rules import FALSE_ALARMS, Scope, Verdict, check_title, run_check
from reportgen.review.wording import Phrasing, exact_text
from reportgen.schema.base import Estimate, Unit
from reportgen.schema.checks import CheckBaseline
from reportgen.schema.gaps import DisparityResult
from reportgen.schema.no_worse import NoWorseResult
from reportgen.schema.performance import PerformanceResult
from reportgen.stats.metrics import METRICS

_LISTED_CHANGES = 12


class _Move(NamedTuple):
    gain: float  # above 0 for the better
    error: float
    text: str
    is_overall: bool = False  # a metric of the whole sample


def kind_of_change(pair: ReportPair, changes: Sequence[Change]) -> str:
    """One line, which claims only what the two reports show."""
    if not any(change.counts for change in changes):
        return "The same: nothing differs beyond the tolerance and the sampling noise."
    audited = pair.new.models[0].name
    held = [result for result in pair.new.comparisons_of(NoWorseResult) if result.models[0] == audited]
    direct = [result for result in held if pair.was_audited(result.models[1])]
    kind = _kind(pair, changes, direct, advise=not held)
    if direct or not held or kind.startswith("Worse"):
        return kind
    standing = held[0].outcome.replace("unknown", "not shown to be no worse")
    return f"{kind} By its no-worse check it is {standing} than {pair.say.model(held[0].models[1])}."


def _kind(pair: ReportPair, changes: Sequence[Change], held: Sequence[NoWorseResult], *, advise: bool) -> str:
    """`held` are the no-worse results against the old report's own model."""
    say, audited = pair.say, pair.new.models[0].name
    moves = list(_moves(pair))
    errors = NormalDist().inv_cdf(1 - FALSE_ALARMS / (2 * max(len(moves), 1)))
    clear = [move for move in moves if abs(move.gain) > errors * move.error]
    clear.sort(key=lambda move: move.gain / move.error if move.error else math.copysign(math.inf, move.gain))

    before = {check.key: check.status for check in pair.old.checks}
    failed = [check for check in pair.new.checks if check.status == "failed" and check.check != "baseline"]
    for check in sorted(failed, key=lambda check: check.check != "no-worse"):
        if check.check == "no-worse" and (held or before.get(check.key) != "failed"):
            return f"Worse: {check.message}"
        if before.get(check.key) == "passed":
            return f"Worse: the check “{check.name}” now fails. {check.message}"
    if clear and clear[0].gain < 0:
        return f"Worse: {clear[0].text}."
    if serious := next((change for change in changes if change.is_serious), None):
        return f"Worse: a serious finding is {serious.text}"

    if all(change.section == "Checks" for change in changes if change.counts):
        return "Different in its checks alone."
    if held and all(result.outcome in ("no worse", "better") for result in held):
        kind = "Better" if all(result.outcome == "better" for result in held) else "Different but no worse"
        return f"{kind} than {say.model(held[0].models[1])}, by the no-worse check on {counted(held[0].rows, 'row')}."
    if obstacle := next((change for change in changes if change.role == "obstacle"), None):
        return f"Not comparable: {obstacle.text}."
    if not pair.same_rows:
        return "Not comparable: the reports are of other data, which may be why their figures differ."
    if held:
        return "Different, and the no-worse check could not tell whether it is worse."
    if gains := [move for move in clear if move.is_overall]:
        return f"Better: {gains[-1].text}, and no metric or group is clearly worse."
    is_same_model = audited == pair.old.models[0].name and pair.model_changed(audited) is False
    advice = " A no-worse check sees smaller losses." if advise and not is_same_model else ""
    if any(move.is_overall for move in moves):
        return f"Different but no worse, as far as each report's own intervals show.{advice}"
    return f"Different, and the reports do not show whether it is worse.{advice}"


def _moves(pair: ReportPair) -> Iterator[_Move]:
    """Of the audited model's figures that have a better side, where both reports measured them on the same rows."""
    audited = pair.new.models[0].name
    if not (pair.same_rows and pair.same_output) or audited not in pair.models or audited in pair.random_models:
        return
    earlier, later = (named([*side.comparisons, *filter(None, [side.performance])]) for side in pair.sides)
    for step, new in later.items():
        old = earlier.get(step)
        if isinstance(old, PerformanceResult) and isinstance(new, PerformanceResult):
            yield from _metric_moves(old, new, pair)
        elif isinstance(old, DisparityResult) and isinstance(new, DisparityResult) and new.model == audited:
            ratios = {group.group: group.ratio for group in old.groups if old.against == new.against}
            for group in new.groups:
                if (before := ratios.get(group.group)) and group.ratio and group.ratio.value < min(before.value, 1):
                    name = f"the ratio of favourable outcomes for {new.by_label} {group.group}"
                    yield _move(name, before, group.ratio, 1, pair)


def _metric_moves(old: PerformanceResult, new: PerformanceResult, pair: ReportPair) -> Iterator[_Move]:
    """On the last sample only: on rows that it was built on, a model that learnt less by heart looks worse."""
    subject = pair.new.models[0].name, new.samples[-1]
    measured = ([one for one in side.measurements if (one.model, one.sample) == subject] for side in (old, new))
    first, second = ([(one.rows, one.overall.actual.value) for one in entries] for entries in measured)
    if first != second:
        return
    earlier, sample = named(old.metrics), f" on {subject[1]}" if subject[1] else ""
    for step, metric in named(new.metrics).items():
        sign = {"higher": 1, "lower": -1}.get(METRICS[metric.metric].best)
        if sign and step in earlier and (metric.model, metric.sample) == subject:
            name = METRICS[metric.metric].label + sample + (f" in {metric.segment}" if metric.segment else "")
            yield _move(name, earlier[step], metric, sign, pair)._replace(is_overall=not metric.segment)


def _move(name: str, old: Estimate, new: Estimate, sign: int, pair: ReportPair) -> _Move:
    """The two errors are taken as independent. On the same rows they are not, so a move has to be large."""
    is_rounding = Tolerance.of(*pair.sides).allows(old.value, new.value, Unit.UNITLESS)
    gain = 0.0 if is_rounding else sign * (new.value - old.value)
    text = f"{name} went from {' to '.join(told_apart(old.value, new.value))}"
    return _Move(gain, math.hypot(old.standard_error, new.standard_error), text)


@check_title.register
def _baseline_title(check: CheckBaseline, say: Phrasing) -> str:
    return "The results must match the approved report"


@run_check.register
def _run_baseline(check: CheckBaseline, scope: Scope) -> Verdict:
    approved = scope.stored[check.path]
    if isinstance(approved, str):
        return Verdict("not run", approved)
    sides = approved.results, scope.results
    pair = ReportPair(*sides, check.tolerance, check.models, approved.row_files, is_baseline_check=True)
    changes = [change for change in changes_in(pair) if change.counts]
    tolerance = exact_text(check.tolerance, 6)
    if not changes:
        return Verdict("passed", f"Nothing moved beyond the tolerance of {tolerance} or the sampling noise.", tolerance)
    if not any(change.role == "difference" for change in changes):
        return Verdict("not run", f"Not comparable: {changes[0].text}.", tolerance)
    table = [["What changed", "How"], *([change.section, change.text] for change in changes[:_LISTED_CHANGES])]
    table += [["And", counted(len(changes) - _LISTED_CHANGES, "more change")]] if changes[_LISTED_CHANGES:] else []
    texts = [change.text.removesuffix(".") for change in changes[:2]]
    texts += [f"and {counted(len(changes) - 2, 'more change')}"] if changes[2:] else []
    return Verdict("failed", f"{'; '.join(texts)}.", tolerance, counted(len(changes), "change"), table=table)
