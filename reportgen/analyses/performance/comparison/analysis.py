"""The spec entry of the comparison of performance."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.performance.comparison.result import PerformanceResult
from reportgen.errors import InputError, Key
from reportgen.spec.entries import ComparisonSpec, Entry
from reportgen.spec.fields import Names

if TYPE_CHECKING:
    from reportgen.planner.context import Context
    from reportgen.planner.names import NameChecker
    from reportgen.planner.task import Deferred


def check_samples(names: "NameChecker", samples: list[str] | str | None, field: str) -> None:
    if samples and not names.study.spec.samples:
        names.problems.add("the spec has no samples. Define them under samples.", (*names.key, field))
    else:
        names.among(samples, names.study.spec.samples, "sample", field)


def refuse_keys(entry: Entry, names: "NameChecker", *fields: str) -> None:
    """For keys that every comparison takes, but that would do nothing in this one."""
    for field in fields:
        if getattr(entry, field) is not None:
            message = f"this comparison is about whole rows of a table, and takes no {field}."
            names.problems.add(message, (*names.key, field))


class ComparePerformance(ComparisonSpec):
    compare: Literal["performance"]
    samples: Names | None = None
    """Entries of `samples`, the earliest first; by default all rows. A `fit`'s training rows are left out."""

    def check_names(self, names: "NameChecker") -> None:
        names.models(self.models, "models")
        check_samples(names, self.samples, "samples")
        refuse_keys(self, names, "instances", "features")

    def plan(self, context: "Context", key: Key) -> "Iterator[Deferred[PerformanceResult]]":
        from reportgen.analyses.performance.comparison.compute import plan_comparison

        yield plan_comparison(context, self._models(context), self._samples(context), key, in_order=bool(self.samples))

    def includes(self, needed: ComparisonSpec, context: "Context") -> bool:
        if not isinstance(needed, ComparePerformance):
            return False
        has_models = set(needed._models(context)) <= set(self._models(context))
        return has_models and set(needed._samples(context)) <= set(self._samples(context))

    def _models(self, context: "Context") -> list[str]:
        return list(dict.fromkeys(self.models or context.study.models))

    def _samples(self, context: "Context") -> list[str | None]:
        return list(dict.fromkeys(self.samples)) if self.samples else [None]


class CompareOnEverySample(ComparePerformance):
    """What a check without `sample` needs."""

    def plan(self, context: "Context", key: Key) -> "Iterator[Deferred[PerformanceResult]]":
        try:
            yield from super().plan(context, key)
        except InputError as error:
            if context.study.spec.samples and error.key == key:
                error.message += " Without the key sample, this check holds on every sample."
            raise

    def _samples(self, context: "Context") -> list[str | None]:
        return [*context.study.spec.samples] or [None]


ANALYSIS = ComparisonAnalysis(ComparePerformance, PerformanceResult)
