"""The spec entry and the result of the comparison of accumulated local effects."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field

from reportgen.analyses.ale.difference import widest_move
from reportgen.analyses.ale.records import AleCurve, Omission
from reportgen.analyses.ale.verdict import findings, notes
from reportgen.analyses.base import ComparisonAnalysis
from reportgen.diff.changes import Change, ReportPair
from reportgen.errors import Key
from reportgen.results.comparison import Comparison
from reportgen.results.numbers import listing
from reportgen.results.phrasing import Phrasing
from reportgen.spec.entries import ComparisonSpec

if TYPE_CHECKING:
    from reportgen.planner.context import Context

# For a spec without `comparisons`: one row of small figures, from a sample that costs little.
_DEFAULT_TOP = 3
_DEFAULT_SAMPLE = 1_000
_MOST_DEFAULT_FEATURES = 100


class AleResult(Comparison):
    compare: Literal["ale"] = "ale"
    curves: list[AleCurve]
    omissions: list[Omission] = []

    def heading(self, say: Phrasing) -> str:
        return "Local effects"

    def rounding(self, say: Phrasing) -> float:
        return say.results.usual_rounding(self.models[0])

    def summarised(self, say: Phrasing) -> Self:
        sentences = [findings(self.curves, self.rounding(say), say)] if self.curves else []
        sentences += notes(self.omissions, say)
        return self.revised(summary=" ".join(sentences) or "No feature is profiled.")

    def differences(self, old: Self, pair: ReportPair) -> Iterator[Change]:
        earlier = {curve.feature: curve for curve in old.curves}
        moves = [widest_move(earlier[curve.feature], curve, pair) for curve in self.curves if curve.feature in earlier]
        texts = [text for _, text in sorted(filter(None, moves), reverse=True)]
        if texts:
            yield Change("Comparisons", f"{pair.comparison_name(self)}: {listing(texts, 3)}{pair.scale_suffix}")


class CompareAle(ComparisonSpec):
    compare: Literal["ale"]
    top: Annotated[int, Field(ge=1)] | None = None
    """Draw only this many features, whose profiles vary most; by default all that are named, or else four."""
    bins: Annotated[int, Field(ge=1, le=100)] | None = None
    """The most bins for a number or a date; by default 20, or one for every ten rows if that is fewer."""
    sample: Annotated[int, Field(ge=100, le=100_000)] = 5_000
    """The most rows that measure the effects."""

    def plan(self, context: "Context", key: Key) -> Iterator[Callable[[], AleResult]]:
        from reportgen.analyses.ale.compute import plan_ale

        for model in context.models_named(self.models):
            yield plan_ale(context, self, model, context.output_for(self, key))

    @classmethod
    def by_default(cls, context: "Context", chosen: Sequence[ComparisonSpec]) -> Self | None:
        """Where the data will raise the `correlated` caveat."""
        from reportgen.analyses.ale.compute import correlated_features

        study = context.study
        if len(study.features) > _MOST_DEFAULT_FEATURES or (study.output is None and not context.instances):
            return None
        features = correlated_features(context)
        return cls(compare="ale", features=features, top=_DEFAULT_TOP, sample=_DEFAULT_SAMPLE) if features else None


ANALYSIS = ComparisonAnalysis(CompareAle, AleResult)
