"""The spec entry and the result of two features varied together."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field

from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.charted import Charted, Numbers
from reportgen.errors import InputError, Key
from reportgen.results.base import Prediction, Unitless
from reportgen.results.charts import Surface
from reportgen.results.models import LinkScale
from reportgen.results.numbers import percent
from reportgen.results.phrasing import Phrasing
from reportgen.spec.entries import ComparisonSpec
from reportgen.spec.fields import Text

if TYPE_CHECKING:
    from reportgen.planner.context import Context

# Shares of the variation that the separate effects miss.
_NOTABLE = 0.05
_STRONG = 0.25


class InteractionNumbers(Numbers, total=False):
    non_additive_share: Unitless
    largest_gap: Prediction


class InteractionResult(Charted):
    compare: Literal["interaction"] = "interaction"
    instance: str
    output: str
    surface: Surface
    numbers: InteractionNumbers = {}
    link_scale: LinkScale | None = None
    """The scale of the model's link, where that is known and is not the one drawn."""
    link_share: Unitless | None = None
    """The non-additive share on that scale."""

    def heading(self, say: Phrasing) -> str:
        return f"{say.features(self.features)} together"

    def summarised(self, say: Phrasing) -> Self:
        opening = f"For this instance, {say.features(self.features)}"
        if any(say.results.feature_named[name].abridged for name in self.features):
            opening = f"For this instance and the commonest levels, {say.features(self.features)}"
        share = self.numbers["non_additive_share"]
        missed = (
            f"adding their separate effects misses {percent(share)} of the variation over the whole grid, and is off "
            f"by up to {say.size(self.numbers['largest_gap'])}"
        )
        if self.link_share is not None:
            sentence = (
                f"{opening} {_verdict(self.link_share)} on the {self.link_scale} scale, that of the model’s link."
            )
            if share:
                sentence += f" On the scale drawn, which the link bends, {missed}."
        elif share:
            sentence = f"{opening} {_verdict(share)}{say.judged_on(None)}: {missed}."
        else:
            sentence = f"{opening} are additive{say.judged_on(None)}: "
            sentence += "the effect of one is the same at every value of the other."
        return self.with_summary(sentence, say)

    def instance_predictions(self) -> Iterator[tuple[str, str, str, float]]:
        along, across = self.surface.own
        yield self.models[0], self.instance, self.output, self.surface.predictions[along][across]

    def identity(self) -> tuple[Any, ...]:
        return *super().identity(), self.surface.features


def _verdict(share: float) -> str:
    if not share:
        return "are additive"
    if share < _NOTABLE:
        return "are close to additive"
    return "interact" if share < _STRONG else "interact strongly"


class CompareInteraction(ComparisonSpec):
    compare: Literal["interaction"]
    features: Annotated[list[Text], Field(min_length=2, max_length=2)]
    """The two features to vary together."""

    def plan(self, context: "Context", key: Key) -> Iterator[Callable[[], InteractionResult]]:
        from reportgen.analyses.interaction.compute import plan_surface

        if len(set(self.features)) < 2:
            raise InputError("name two different features.", (*key, "features"))
        for model, instance in context.models_and_instances(self, key):
            yield plan_surface(context, model, instance, self.features)


ANALYSIS = ComparisonAnalysis(CompareInteraction, InteractionResult)
