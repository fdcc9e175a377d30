"""What a model's performance shows by segment and by grade, in sentences and as verdicts."""

import math
from collections.abc import Iterator, Sequence

from reportgen.core.numbers import counted, listing, number
from reportgen.review.rules import Verdict, exceeds
from reportgen.review.wording import Phrasing, Precision, isolated
from reportgen.schema.checks import CheckPerformance
from reportgen.schema.performance import LEAST_GROUP, GradeTest, Metric, PerformanceResult, Segment, Split
from reportgen.stats.metrics import METRICS

FALSE_ALARMS = 0.05  # over all the grades that are tested together

_OBSTACLES = {
    "no rows": "no rows to measure",
    "few rows": f"under {LEAST_GROUP} rows",
    "one class": "only one class",
    "one value": "the same outcome in every row",
}
_MOST_NAMED = 3


def split_text(split: Split, say: Phrasing) -> str:
    """To follow "by" or "every"."""
    columns = listing(map(say.feature, split.by))
    if split.period is None:
        return columns
    return f"{split.period} of {columns}" if split.is_timeline else f"{columns}, by {split.period}"


def is_period(segment: str) -> bool:
    """In a split by period. The one other segment there holds the rows without a date."""
    return segment[:1].isdigit()


def shortfall(metric: Metric, say: Phrasing, value: float | None = None) -> float:
    """Rises as the metric, or another `value` of it, gets worse."""
    best, value = METRICS[metric.metric].best, metric.value if value is None else value
    if best.startswith("near"):
        return abs(value - (1 if best == "near 1" else say.results.model_named[metric.model].quantile or 0))
    return value if best == "lower" else -value


def is_clearly_worse(metric: Metric, whole: Metric | None, say: Phrasing) -> bool:
    """Whether a segment does worse than all the rows, beyond what chance gives among so many segments."""
    if metric.joint is None or whole is None or metric.joint.covers(whole.value):
        return False
    is_near = METRICS[metric.metric].best == "near 1" and metric.joint.covers(1)
    return not is_near and shortfall(metric, say) > shortfall(whole, say)


def unmeasured(segments: Sequence[Segment], measured: Sequence[Metric]) -> str:
    """Those without a figure among `measured`, by their reason. Empty if there are none."""
    names: dict[str, list[str]] = {}
    having = {metric.segment for metric in measured}
    for segment in (segment for segment in segments if segment.segment not in having):
        names.setdefault(obstacle_text(segment), []).append(isolated(segment.segment))
    return "; ".join(f"{listing(own)} ({reason})" for reason, own in names.items())


def obstacle_text(segment: Segment) -> str:
    return _OBSTACLES[segment.obstacle] if segment.obstacle else "its rows do not allow this metric"


def worst_segment_sentence(result: PerformanceResult, name: str, say: Phrasing) -> str:
    assert result.split is not None
    model, sample, label = result.models[0], result.samples[-1], METRICS[name].label
    measured, whole = result.in_segments(model, sample, name), result.metrics_of(model, sample).get(name)
    are_periods = result.split.is_timeline and all(is_period(metric.segment or "") for metric in measured)
    noun = result.split.period if are_periods else "segment"
    if len(measured) < 2 or whole is None:
        return f"{'Only one' if measured else 'No'} {noun} has a figure for its {label}, so none is called the worst."
    clear = [metric for metric in measured if is_clearly_worse(metric, whole, say)]
    worst = max(measured, key=lambda metric: shortfall(metric, say))
    precision = Precision.of([worst, whole])
    sentence = (
        f"Of {len(measured):,} {noun}s, its {label} is worst in {isolated(worst.segment or '')}: "
        f"{precision.with_interval(worst)}, against {precision.text(whole.value)} for all the rows."
    )
    if not clear:
        return f"{sentence} Among so many {noun}s, that could be chance."
    if clear == [worst]:
        return f"{sentence} That is more than chance would give."
    return f"{sentence} It is worse beyond chance in {listing(isolated(metric.segment or '') for metric in clear)}."


def excess(check: CheckPerformance, value: float) -> float:
    """How far it lies past a limit; under 0 within them."""
    return max(
        -math.inf if check.min is None else check.min - value, -math.inf if check.max is None else value - check.max
    )


def segments_verdict(
    check: CheckPerformance, result: PerformanceResult, model: str, sample: str | None, say: Phrasing
) -> Verdict:
    """A segment past a limit fails if it is clearly so, or clearly worse than the whole, given so many segments."""

    def is_past(low: float, high: float) -> bool:
        return (check.min is not None and exceeds(check.min, high)) or (
            check.max is not None and exceeds(low, check.max)
        )

    def is_clear(metric: Metric) -> bool:
        whole = result.metrics_of(model, sample).get(check.metric)
        return bool(metric.joint and is_past(metric.joint.low, metric.joint.high)) or is_clearly_worse(
            metric, whole, say
        )

    measured = sorted(result.in_segments(model, sample, check.metric), key=lambda metric: -excess(check, metric.value))
    past = [metric for metric in measured if is_past(metric.value, metric.value)]
    failing = [metric for metric in past if is_clear(metric)]
    precision = Precision.of(measured)
    for limit in (limit for limit in (check.min, check.max) if limit is not None):
        precision = precision.apart_from(limit, [metric.value for metric in past])

    def named(metrics: list[Metric]) -> str:
        figures = (f"{isolated(metric.segment or '')} at {precision.with_interval(metric)}" for metric in metrics)
        return listing(figures, _MOST_NAMED)

    sentences, count = [], counted(len(measured), "segment")
    if failing:
        sentences.append(f"It fails in {len(failing):,} of {count}: {named(failing)}.")
    if doubtful := [metric for metric in past if metric not in failing]:
        sentences.append(f"Past the limit, but within what chance gives among {count}: {named(doubtful)}.")
    if measured and not past:
        sentences.append(f"It is within the limit in each of the {count} judged.")
    if skipped := unmeasured(result.segments_of(model, sample), measured):
        sentences.append(f"Not judged: {skipped}.")
    value = "".join(
        f"{precision.text(one.value)} in {isolated(one.segment or '')}" for one in (failing or measured)[:1]
    )
    value += ", within chance" if past and not failing else ""
    return Verdict("failed" if failing else "passed" if measured else "not run", " ".join(sentences), value=value)


def understated(grades: Sequence[GradeTest], tests: int | None = None) -> list[GradeTest]:
    """Those that fare clearly worse than predicted, the clearest first. `tests` is by default their own number."""
    tested = [grade for grade in grades if grade.p_value is not None]
    level = FALSE_ALARMS / (tests or len(tested) or 1)
    return sorted((grade for grade in tested if (grade.p_value or 0) < level), key=lambda grade: grade.p_value or 0)


def grade_sentences(grades: Sequence[GradeTest], say: Phrasing, tests: int | None = None) -> Iterator[str]:
    """For one model on one sample."""
    decision = say.results.decision
    side = "below" if decision and decision.adverse == "below" else "above"
    if worse := understated(grades, tests):
        precision = Precision.of(value or 0 for grade in worse for value in (grade.actual, grade.predicted))
        figures = (
            f"{isolated(grade.grade)} ({precision.text(grade.actual or 0)} against "
            f"{precision.text(grade.predicted or 0)})"
            for grade in worse
        )
        yield f"What happened lies clearly {side} the prediction in grade {listing(figures, _MOST_NAMED)}."
    elif any(grade.p_value is not None for grade in grades):
        yield f"In no grade does what happened lie clearly {side} the prediction."
    for is_clear, words in ((True, "clearly out of order"), (False, "out of order, which could be chance,")):
        pairs = [
            f"{isolated(grade.out_of_order_with)} and {isolated(grade.grade)}"
            for grade in grades
            if grade.out_of_order_with is not None and grade.clearly_out_of_order == is_clear
        ]
        if pairs:
            yield f"The outcomes are {words} between grades {listing(pairs, _MOST_NAMED, 'and between')}."
    if sum(grade.actual is not None for grade in grades) > 1 and all(g.out_of_order_with is None for g in grades):
        yield "The grades’ outcomes are in order."


def grades_verdict(grades: Sequence[GradeTest], tests: int, lead: str, say: Phrasing) -> Verdict:
    """Scores that predict no level are judged by the order of their grades' outcomes."""
    judged = [grade for grade in grades if grade.actual is not None]
    sentences = [lead, *grade_sentences(grades, say, tests)]
    if any(grade.p_value is not None for grade in grades):
        failing, can_fail = understated(grades, tests), True
    else:
        failing, can_fail = [grade for grade in grades if grade.clearly_out_of_order], len(judged) > 1
        sentences += ["It predicts no mean, so only that order is judged."] if can_fail else []
    if skipped := [
        f"{isolated(grade.grade)} ({counted(grade.rows, 'row')})" for grade in grades if grade not in judged
    ]:
        sentences.append(f"Too few rows to judge: {listing(skipped)}.")
    value = listing((isolated(grade.grade) for grade in failing), _MOST_NAMED)
    return Verdict("failed" if failing else "passed" if can_fail else "not run", " ".join(sentences), value=value)


def exact_text(value: float) -> str:
    """A number from the spec, as it was written."""
    return number(value, 12, trim=True)
