"""The instances' curves, and the difference from each other one to the first, split over the features."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Literal, Self

from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.charted import Charted, Numbers, overlay
from reportgen.errors import InputError, Key
from reportgen.results.base import Prediction
from reportgen.results.explanations import by_size
from reportgen.results.phrasing import Phrasing
from reportgen.spec.entries import ComparisonSpec

if TYPE_CHECKING:
    from reportgen.planner.context import Context


class InstancesNumbers(Numbers, total=False):
    gaps: dict[str, Prediction]


class InstancesResult(Charted):
    compare: Literal["instances"] = "instances"
    instance: str
    numbers: InstancesNumbers = {}

    def heading(self, say: Phrasing) -> str:
        return "Instances side by side"

    def summarised(self, say: Phrasing) -> Self:
        rounding = self.rounding(say)
        differences = {column.label: (column.prediction or 0.0) - (column.baseline or 0.0) for column in self.splits}
        farthest = max(self.splits, key=lambda column: abs(differences[column.label]))
        difference = differences[farthest.label]
        relation = "the same as"
        if abs(difference) > rounding:
            relation = say.scale.relation(difference)
        sentence = (
            f"The prediction for {say.instance(self.instance)} is {relation} that for {say.instance(farthest.label)}"
        )
        sentence += ", the farthest of the others." if len(differences) > 1 else "."

        largest = by_size(farthest.contributions)[0]
        if abs(largest.value) > rounding:
            sentence += (
                f" The largest part of the difference, {say.contribution(largest.value)}, comes from "
                f"{self._with_values(largest.feature, farthest.label, say)}."
            )
        return self.with_summary(sentence, say, {"gaps": differences})

    def _with_values(self, player: str, other: str, say: Phrasing) -> str:
        if player in say.results.groups:
            return say.feature(player)
        named = say.results.instance_named
        own, theirs = (say.value(player, named[name].values[player]) for name in (self.instance, other))
        return f"{say.feature(player)} ({own} against {theirs})"


class CompareInstances(ComparisonSpec):
    compare: Literal["instances"]

    def plan(self, context: "Context", key: Key) -> Iterator[Callable[[], Charted]]:
        instances = context.instances_named(self.instances, key)
        first, *others = instances
        if not others:
            raise InputError("comparing instances needs two or more of them.")
        shown = self.features or context.study.profiled
        explanations = context.explanations
        for model in context.models_named(self.models):
            yield partial(
                overlay,
                InstancesResult,
                {instance.name: context.profiles.plan(model, instance, shown, first.output) for instance in instances},
                {other.name: explanations.plan(model, first, explanations.background_of(other)) for other in others},
                keep_all=bool(self.features),
                models=[model],
                instance=first.name,
                output=first.output,
            )


ANALYSIS = ComparisonAnalysis(CompareInstances, InstancesResult)
