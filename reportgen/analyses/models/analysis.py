"""The spec entry and the result of the comparison of models."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal, Self

from typing_extensions import TypedDict

from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.charted import Charted, Numbers, overlay
from reportgen.errors import InputError, Key
from reportgen.results.base import FeatureValue, Prediction, Record, Unitless
from reportgen.results.phrasing import Phrasing
from reportgen.spec.entries import ComparisonSpec

if TYPE_CHECKING:
    from reportgen.planner.context import Context


class CurveGap(TypedDict):
    feature: str
    value: FeatureValue
    gap: Prediction


class ContributionGap(TypedDict):
    feature: str
    gap: Prediction


class ModelsNumbers(Numbers, total=False):
    prediction_gap: Prediction
    curve_gap: CurveGap
    contribution_gap: ContributionGap


class Relativity(Record):
    """One level or band of a feature, with the other features at the instance's values."""

    feature: str
    low: FeatureValue
    high: FeatureValue
    value: FeatureValue
    """At which the models were asked: the level, or the band's weighted median."""
    share: Unitless
    base: bool
    plausible: bool | None
    relativities: dict[str, Unitless]
    """By model: its prediction here, over that at the feature's base. These are factors, not logarithms."""


class ModelsResult(Charted):
    compare: Literal["models"] = "models"
    numbers: ModelsNumbers = {}
    relativities: list[Relativity] = []
    """On the log scale only."""

    def heading(self, say: Phrasing) -> str:
        return "Models side by side"

    def summarised(self, say: Phrasing) -> Self:
        rounding = self.rounding(say)
        ascending = sorted((column.prediction or 0.0, column.label) for column in self.splits)
        low, lowest = ascending[0]
        high, highest = ascending[-1]
        numbers: ModelsNumbers = {"prediction_gap": high - low}
        if high - low > rounding:
            sentence = (
                f"The predictions run from {say.level(low)} ({say.model(lowest)}) "
                f"to {say.level(high)} ({say.model(highest)})."
            )
        else:
            sentence = f"The models all predict {say.level(low)}."

        curves = max(self._curve_gaps(), key=lambda point: point["gap"], default=None)
        if curves and curves["gap"] > rounding:
            numbers["curve_gap"] = curves
            sentence += (
                f" Among plausible values the curves part most, by {say.size(curves['gap'])}, where "
                f"{say.feature(curves['feature'])} is {say.value(curves['feature'], curves['value'], digits=3)}."
            )
        parts = max(self._contribution_gaps(), key=lambda player: player["gap"])
        if parts["gap"] > rounding:
            numbers["contribution_gap"] = parts
            sentence += (
                f" The contributions differ most for {say.feature(parts['feature'])}, by {say.size(parts['gap'])}."
            )
        return self.with_summary(sentence, say, numbers)

    def _curve_gaps(self) -> Iterator[CurveGap]:
        for feature in self.features:
            curves = self.curves_of(feature)
            for point, value in enumerate(curves[0].grid):
                if curves[0].plausible[point] is not False:
                    heights = [curve.predictions[point] for curve in curves]
                    yield {"feature": feature, "value": value, "gap": max(heights) - min(heights)}

    def _contribution_gaps(self) -> Iterator[ContributionGap]:
        for parts in zip(*(column.contributions for column in self.splits), strict=True):
            values = [part.value for part in parts]
            yield {"feature": parts[0].feature, "gap": max(values) - min(values)}


class CompareModels(ComparisonSpec):
    compare: Literal["models"]

    def plan(self, context: "Context", key: Key) -> Iterator[Callable[[], Charted]]:
        models = list(dict.fromkeys(self.models or context.study.models))
        if len(models) < 2:
            raise InputError("comparing models needs two or more of them.")
        shown = self.features or context.study.profiled
        for instance in context.instances_named(self.instances, key):
            overlaid = partial(
                overlay,
                ModelsResult,
                {model: context.profiles.plan(model, instance, shown) for model in models},
                {model: context.explanations.plan(model, instance) for model in models},
                keep_all=bool(self.features),
                models=models,
                instance=instance.name,
                output=instance.output,
            )
            if context.study.spec.output.scale == "log":
                from reportgen.analyses.models.compute import plan_relativities

                yield partial(_with_relativities, overlaid, plan_relativities(context, models, instance, shown))
            else:
                yield overlaid

    @classmethod
    def by_default(cls, context: "Context", chosen: Sequence[ComparisonSpec]) -> Self | None:
        if not context.instances or len(context.study.models) < 2:
            return None
        return cls(compare="models", instances=[context.instances[0].name])


def _with_relativities(overlaid: Callable[[], Charted], relativities: Callable[[], list[Relativity]]) -> Charted:
    return overlaid().revised(relativities=relativities())


ANALYSIS = ComparisonAnalysis(CompareModels, ModelsResult)
