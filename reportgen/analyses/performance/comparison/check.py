"""A metric must keep within its limits."""

import math
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import model_validator

from reportgen.analyses.performance.comparison.analysis import ComparePerformance, check_samples
from reportgen.analyses.performance.comparison.metrics import METRICS, MetricName
from reportgen.analyses.performance.comparison.result import results_in, rows_text
from reportgen.analyses.performance.precision import Precision
from reportgen.checks.scope import Scope, Verdict
from reportgen.results.numbers import number
from reportgen.results.phrasing import Phrasing, isolated
from reportgen.spec.entries import CheckSpec, ComparisonSpec
from reportgen.spec.fields import AnyCase, Text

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
    """An entry of `samples`; by default all rows, or those held out from a model's training."""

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
        if study.audited.classifier:
            possible = ["auc", "gini", "accuracy"]
            if study.audited.probabilities:
                possible += ["brier", "log-loss"]
            if study.audited.probabilities and study.output is not None:
                possible.append("actual-over-expected")
        else:
            possible = ["rmse", "mae", "r2", "poisson-deviance", "deviance-explained", "actual-over-expected"]
            if study.spec.decision and not study.table.exposure:
                possible.append("accuracy")
        if self.metric not in possible:
            message = (
                f"{self.metric} is for {METRICS[self.metric].applies_to}. Here, use one of: {', '.join(possible)}."
            )
            names.problems.add(message, (*names.key, "metric"))

    def comparisons(self) -> list[ComparisonSpec]:
        samples = None if self.sample is None else [self.sample]
        return [ComparePerformance(compare="performance", models=self.models, samples=samples)]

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
            if self.sample in result.samples and set(scope.models) <= set(result.models)
        )
        limits = [limit for limit in (self.min, self.max) if limit is not None]
        sentences, failed, unmeasured = [], False, False
        for model in scope.models:
            name, metric = scope.say.model(model), result.metrics_of(model, self.sample).get(self.metric)
            if metric is None:
                sentences.append(f"{name} has none, as it is for {METRICS[self.metric].applies_to}.")
                unmeasured = True
                continue
            precision = Precision.of([metric])
            for limit in limits:
                precision = precision.apart_from(limit, [metric.value, metric.low, metric.high])
            sentence = f"{name} has {precision.with_interval(metric)}"
            sentence += f" on {rows_text(result.measurement(model, self.sample))}"
            if self.min is not None and exceeds(self.min, metric.value):
                sentence, failed = f"{sentence}, which is too low", True
            if self.max is not None and exceeds(metric.value, self.max):
                sentence, failed = f"{sentence}, which is too high", True
            if any(metric.low < limit < metric.high for limit in limits):
                sentence += "; the limit lies inside the interval, so other rows could give another answer"
            sentences.append(f"{sentence}.")
        if failed:
            return Verdict("failed", " ".join(sentences))
        return Verdict("not run" if unmeasured else "passed", " ".join(sentences))
