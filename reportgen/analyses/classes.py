"""A curve and a column of contributions for each class."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal, Self

from typing_extensions import TypedDict

from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.charted import Charted, Numbers, overlay
from reportgen.errors import InputError, Key
from reportgen.results.base import FeatureValue
from reportgen.results.explanations import by_size
from reportgen.results.phrasing import Phrasing
from reportgen.spec.entries import ComparisonSpec

if TYPE_CHECKING:
    from reportgen.planner.context import Context

Takeover = TypedDict("Takeover", {"feature": str, "value": FeatureValue, "class": str})


class ClassesNumbers(Numbers, total=False):
    leader: str
    takeover: Takeover


class ClassesResult(Charted):
    compare: Literal["classes"] = "classes"
    numbers: ClassesNumbers = {}

    def heading(self, say: Phrasing) -> str:
        return "Classes side by side"

    def summarised(self, say: Phrasing) -> Self:
        leader = max(self.splits, key=lambda column: column.prediction or 0.0)
        strongest = by_size(leader.contributions)[0]
        level = say.level(leader.prediction or 0.0)
        if strongest.value:
            size = say.contribution(strongest.value)
            level += f", and {say.feature(strongest.feature)} contributes most to that ({size})"
        if len(self.splits) == 1:
            mirror = f"With two classes, one curve mirrors the other, so only {leader.label} is drawn."
            return self.with_summary(f"{mirror} It stands at {level}.", say)

        opening = f"{leader.label} leads at {level}."
        nearest = min(self._takeovers(leader.label), key=lambda candidate: candidate[:2], default=None)
        if nearest is None:
            return self.with_summary(f"{opening} It leads along every curve shown.", say, {"leader": leader.label})
        implausible, _, takeover = nearest
        value = say.value(takeover["feature"], takeover["value"], digits=3)
        warning = ", which is implausible for this instance" if implausible else ""
        sentence = (
            f"{opening} {takeover['class']} leads instead where {say.feature(takeover['feature'])} is {value}{warning}."
        )
        return self.with_summary(sentence, say, {"leader": leader.label, "takeover": takeover})

    def _takeovers(self, leader: str) -> Iterator[tuple[bool, int, Takeover]]:
        """The grid points where another class leads: whether implausible, how many steps away, and where."""
        for feature in self.features:
            curves = self.curves_of(feature)
            for point, value in enumerate(curves[0].grid):
                best = max(curves, key=lambda curve: curve.predictions[point])
                if best.label != leader:
                    steps = abs(point - (best.own or 0))
                    yield (
                        best.plausible[point] is False,
                        steps,
                        {"feature": feature, "value": value, "class": best.label},
                    )


class CompareClasses(ComparisonSpec):
    compare: Literal["classes"]

    def plan(self, context: "Context", key: Key) -> Iterator[Callable[[], Charted]]:
        study = context.study
        if not study.audited.classifier:
            raise InputError("comparing classes needs a classifier.")
        shown = self.features or study.profiled
        for model, instance in context.models_and_instances(self, key):
            several = len(study.models[model].outputs) > 2
            outputs = study.models[model].outputs if several else [instance.output]
            yield partial(
                overlay,
                ClassesResult,
                {output: context.profiles.plan(model, instance, shown, output) for output in outputs},
                {output: context.explanations.plan(model, instance, output=output) for output in outputs},
                keep_all=bool(self.features),
                models=[model],
                instance=instance.name,
                output=None if several else instance.output,
            )

    @classmethod
    def by_default(cls, context: "Context", chosen: Sequence[ComparisonSpec]) -> Self | None:
        if not context.instances or len(context.study.audited.outputs) <= 2:
            return None
        return cls(compare="classes", instances=[context.instances[0].name])


ANALYSIS = ComparisonAnalysis(CompareClasses, ClassesResult)
