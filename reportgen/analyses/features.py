"""An instance's profiles on one axis, the most sensitive first."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal, Self

from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.charted import Charted, Numbers, as_curve
from reportgen.errors import InputError, Key
from reportgen.results.base import Prediction
from reportgen.results.phrasing import Phrasing
from reportgen.results.profiles import Profile
from reportgen.spec.entries import ComparisonSpec

if TYPE_CHECKING:
    from reportgen.planner.context import Context
    from reportgen.render.bands import Band

_MOST_DEFAULT_PANELS = 12


class FeaturesNumbers(Numbers, total=False):
    sensitivity: dict[str, Prediction]


class FeaturesResult(Charted):
    compare: Literal["features"] = "features"
    numbers: FeaturesNumbers = {}

    def heading(self, say: Phrasing) -> str:
        return "Features side by side"

    def summarised(self, say: Phrasing) -> Self:
        rounding = self.rounding(say)
        moving = [(name, size) for name, size in self.numbers["sensitivity"].items() if size > rounding]
        if not moving:
            sentence = "No single one of these features moves this prediction at the values that the data hold."
            return self.with_summary(sentence, say)
        first, size = moving[0]
        sentence = (
            f"This prediction is most sensitive to {say.feature(first)}: giving it another row’s value moves the "
            f"prediction by {say.size(size)} on average"
        )
        if len(moving) > 1:
            second, size = moving[1]
            sentence += f", against {say.size(size)} for {say.feature(second)}"
        return self.with_summary(f"{sentence}.", say)

    def series_name(self, label: str, say: Phrasing) -> str:
        return say.model(label)

    def bands(self, say: Phrasing) -> "list[Band]":
        from reportgen.render.curve_bands import curve_bands

        notes = {
            name: f"sensitivity {say.scale.short_size(size)}" for name, size in self.numbers["sensitivity"].items()
        }
        if not say.in_factors:
            return curve_bands(self.curves, self.series_names(say), self.output, say, notes=notes)
        own = say.results.main[self.models[0], self.instance or ""].prediction
        return curve_bands(self.curves, self.series_names(say), self.output, say, notes=notes, relative_to=own)


class CompareFeatures(ComparisonSpec):
    compare: Literal["features"]

    def plan(self, context: "Context", key: Key) -> Iterator[Callable[[], FeaturesResult]]:
        shown = self.features or context.study.profiled
        if not shown:
            raise InputError("no features are profiled; name some here or in profiles.features.")
        for model, instance in context.models_and_instances(self, key):
            yield partial(_ranked, context.profiles.plan(model, instance, shown))

    @classmethod
    def by_default(cls, context: "Context", chosen: Sequence[ComparisonSpec]) -> Self | None:
        if chosen or not context.instances or not 1 < len(context.study.profiled) <= _MOST_DEFAULT_PANELS:
            return None
        return cls(compare="features", instances=[context.instances[0].name])


def _ranked(deferred: Callable[[], list[Profile]]) -> FeaturesResult:
    profiles = sorted(deferred(), key=lambda profile: -profile.sensitivity)
    first = profiles[0]
    return FeaturesResult(
        models=[first.model],
        instance=first.instance,
        output=first.output,
        curves=[as_curve(first.model, profile) for profile in profiles],
        numbers={"sensitivity": {profile.feature: profile.sensitivity for profile in profiles}},
    )


ANALYSIS = ComparisonAnalysis(CompareFeatures, FeaturesResult)
