"""An instance's profiles on one axis, the most sensitive first."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal, Self

from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.charted import Charted, Numbers, as_curve
from reportgen.errors import InputError, Key
from reportgen.results.base import Prediction
from reportgen.results.phrasing import Phrasing
from reportgen.results.profiles import Curve, Profile
from reportgen.spec.entries import ComparisonSpec

if TYPE_CHECKING:
    from reportgen.planner.context import Context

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
        moves = [(curve.feature, _plausible_move(curve)) for curve in self.curves]
        moving = sorted((move for move in moves if move[1] > rounding), key=lambda move: -move[1])
        if not moving:
            return self.with_summary("No single one of these features moves this prediction at a plausible value.", say)
        first, size = moving[0]
        sentence = (
            f"Among plausible values, this prediction is most sensitive to {say.feature(first)}, which can move it by "
            f"{say.size(size)}"
        )
        if len(moving) > 1:
            second, size = moving[1]
            sentence += f", against {say.size(size)} for {say.feature(second)}"
        sentence += ". Under each curve is the mean move if it took another row’s value, plausible or not."
        return self.with_summary(sentence, say)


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


def _plausible_move(curve: Curve) -> float:
    """The farthest that a point which is not greyed out lies from the instance's own prediction."""
    own = curve.predictions[curve.own or 0]
    points = zip(curve.predictions, curve.plausible, strict=True)
    return max((abs(value - own) for value, plausible in points if plausible is not False), default=0.0)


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
