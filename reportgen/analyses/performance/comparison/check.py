"""A metric must keep within its limits."""

import math
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import model_validator

from reportgen.analyses.performance.comparison.analysis import CompareOnEverySample, ComparePerformance, check_samples
from reportgen.analyses.performance.comparison.records import Measurement
from reportgen.analyses.performance.comparison.result import PerformanceResult, results_in, rows_text
from reportgen.analyses.performance.precision import Precision
from reportgen.checks.scope import Scope, Verdict
from reportgen.results.numbers import number
from reportgen.results.phrasing import Phrasing, isolated
from reportgen.spec.entries import CheckSpec, ComparisonSpec
from reportgen.spec.fields import AnyCase, Text
from reportgen.stats.metrics import METRICS, MetricName, applicable

if TYPE_CHECKING:
    from reportgen.planner.names import NameChecker


def exceeds(value: float, limit: float) -> bool:
    """A share that equals its limit must not fail by a rounding error in its sum."""
    return value > limit and not math.isclose(value, limit, rel_tol=1e-12)


def _limit_text(limit: float) -> str:
    return number(limit, 12, trim=True)


class CheckPerformance(CheckSpec):
    check: Literal["performance"]
    metric: Annotated[MetricName, AnyCase]
    """The metric to check."""
    min: float | None = None
    """The lowest value that passes."""
    max: float | None = None
    """The highest value that passes."""
    sample: Text | None = None
    """An entry of `samples`; by default every one, or else all rows. A `fit`'s training rows are left out."""

    @model_validator(mode="after")
    def _has_limits(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so nothing could pass")
        return self

    def check_names(self, names: "NameChecker") -> None:
        super().check_names(names)
        check_samples(names, self.sample, "sample")
        study = names.study
        for model in (study.models[name] for name in self.models or study.models if name in study.models):
            possible = applicable(study.form_of(model))
            if self.metric not in possible:
                message = f"{self.metric} is for {METRICS[self.metric].applies.text}. "
                message += f"For '{model.name}', use one of: {', '.join(possible)}."
                names.problems.add(message, (*names.key, "metric"))
                return

    def comparisons(self) -> list[ComparisonSpec]:
        if self.sample is None:
            return [CompareOnEverySample(compare="performance", models=self.models)]
        return [ComparePerformance(compare="performance", models=self.models, samples=[self.sample])]

    def title(self, say: Phrasing) -> str:
        limits = [] if self.min is None else [f"at least {_limit_text(self.min)}"]
        if self.max is not None:
            limits.append(f"at most {_limit_text(self.max)}")
        where = f" on {isolated(self.sample)}" if self.sample else ""
        return f"{METRICS[self.metric].heading}{where} must be {' and '.join(limits)}"

    def run(self, scope: Scope) -> Verdict:
        result = next(
            result
            for result in results_in(scope.results)
            if (self.sample in result.samples if self.sample else result.every_sample)
            and set(scope.models) <= set(result.models)
        )
        verdicts = []
        for model in scope.models:
            entries = [result.measurement(model, name) for name in ([self.sample] if self.sample else result.samples)]
            # A sample that is the model's training set is passed over, as long as another one judges it.
            others = [entry for entry in entries if entry.trained_rows != entry.rows]
            verdicts += [_verdict(self, result, entry, scope.say) for entry in others or entries[:1]]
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
