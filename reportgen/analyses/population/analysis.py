"""The spec entry and the result of the comparison across the data."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field

from reportgen import limits
from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.charted import Charted, Numbers
from reportgen.errors import Key
from reportgen.results.explanations import by_size
from reportgen.results.numbers import counted, number
from reportgen.results.phrasing import Phrasing
from reportgen.spec.entries import ComparisonSpec

if TYPE_CHECKING:
    from reportgen.planner.context import Context
    from reportgen.render.bands import Band

_HIGHLIGHTED = 5
_MOST_DEFAULT_PLAYERS = 100  # past this, explaining a whole sample costs more than the rest of the report


class PopulationNumbers(Numbers, total=False):
    sample: int
    background: int


class PopulationResult(Charted):
    compare: Literal["population"] = "population"
    numbers: PopulationNumbers = {}

    def heading(self, say: Phrasing) -> str:
        return "Across the data"

    def summarised(self, say: Phrasing) -> Self:
        first, *rest = by_size(self.splits[0].contributions)
        rows = counted(self.numbers["sample"], "sampled row")
        if not first.value:
            return self.with_summary(f"Over {rows}, no feature contributes anything.", say)
        sentence = (
            f"Over {rows}, {say.feature(first.feature)} has the largest mean absolute contribution, "
            f"{number(first.value)}"
        )
        if rest and rest[0].value:
            second = rest[0]
            sentence += f"; {say.feature(second.feature)} follows with {number(second.value)}"
            if second.high >= first.low:
                sentence += ", and their intervals overlap"
        return self.with_summary(f"{sentence}.", say)

    def bands(self, say: Phrasing) -> "list[Band]":
        from reportgen.analyses.population.view import population_bands

        return population_bands(self, say)


class ComparePopulation(ComparisonSpec):
    compare: Literal["population"]
    sample: Annotated[int, Field(ge=10, le=limits.INSTANCES)] = 100
    """How many rows the importance bars and the beeswarm explain."""

    def plan(self, context: "Context", key: Key) -> Iterator[Callable[[], PopulationResult]]:
        from reportgen.analyses.population.compute import plan_population

        instances = context.instances_named(self.instances, key) if context.instances or self.instances else []
        if not self.instances:
            instances = instances[:_HIGHLIGHTED]
        for model in context.models_named(self.models):
            yield plan_population(context, self, model, instances, context.output_for(self, key))

    @classmethod
    def by_default(cls, context: "Context", chosen: Sequence[ComparisonSpec]) -> Self | None:
        study = context.study
        if len(study.players) > _MOST_DEFAULT_PLAYERS or len(study.table.frame) < 2:
            return None
        if study.output is None and not context.instances:
            return None
        return cls(compare="population")


ANALYSIS = ComparisonAnalysis(ComparePopulation, PopulationResult)
