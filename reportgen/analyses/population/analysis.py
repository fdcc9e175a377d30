"""The spec entry and the result of the comparison across the data."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field

from reportgen import limits
from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.charted import Charted, Numbers
from reportgen.diff.changes import NOISE_ERRORS, Change, ReportPair, move_text
from reportgen.errors import InputError, Key
from reportgen.results.explanations import by_size
from reportgen.results.numbers import counted, listing
from reportgen.results.phrasing import Phrasing
from reportgen.spec.entries import ComparisonSpec

if TYPE_CHECKING:
    from reportgen.planner.context import Context

WHOLE_REFERENCE_SINCE = "0.4.0"  # earlier releases gave each row a draw of its own
_HIGHLIGHTED = 5
_MOST_DEFAULT_PLAYERS = 100  # past this, explaining a whole sample costs more than the rest of the report


class PopulationNumbers(Numbers, total=False):
    sample: int
    background: int


class PopulationResult(Charted):
    compare: Literal["population"] = "population"
    numbers: PopulationNumbers = {}
    every_row: bool = False
    """Whether the importance is over all rows of the data that have any weight."""
    contributions: Literal["exact", "estimated", "own draws"] = "own draws"
    """Exact against the whole reference; estimated against one background; or against a small draw for each row."""

    def rows_text(self, say: Phrasing) -> str:
        count = self.numbers["sample"]
        if not self.every_row:
            return counted(count, "sampled row")
        rows = f"all {counted(count, 'row')}"
        return rows if count == say.results.data.rows else f"{rows} that have any {say.weight_name}"

    def heading(self, say: Phrasing) -> str:
        return "Across the data"

    def summarised(self, say: Phrasing) -> Self:
        first, *rest = by_size(self.splits[0].contributions)
        rows = self.rows_text(say)
        if not first.value:
            return self.with_summary(f"Over {rows}, no feature contributes anything.", say)
        mean = "weighted mean" if say.results.data.weight else "mean"
        sentence = (
            f"Over {rows}, {say.feature(first.feature)} has the largest {mean} absolute contribution, "
            f"{say.size(first.value)}"
        )
        if rest and rest[0].value:
            second = rest[0]
            sentence += f"; {say.feature(second.feature)} follows with {say.size(second.value)}"
            if second.high >= first.low and (first.half_width or second.half_width):
                sentence += ", and their intervals overlap"
        return self.with_summary(f"{sentence}.", say)

    def differences(self, old: Self, pair: ReportPair) -> Iterator[Change]:
        yield from super().differences(old, pair)
        # A draw for each row inflates importance by more than its interval allows for, so it compares with no other.
        is_alike = (old.contributions == "own draws") == (self.contributions == "own draws")
        if is_alike and not pair.old.predates(WHOLE_REFERENCE_SINCE) and not pair.new.predates(WHOLE_REFERENCE_SINCE):
            yield from self._importance_changes(old, pair)

    def _importance_changes(self, old: Self, pair: ReportPair) -> Iterator[Change]:
        earlier = {part.feature: part for part in old.splits[0].contributions}
        moves = []
        for part in self.splits[0].contributions:
            before = earlier.get(part.feature)
            if before is None:
                continue
            size, noise = abs(part.value - before.value), NOISE_ERRORS * math.hypot(before.error, part.error)
            if size > max(pair.tolerance, pair.rounding.absolute, noise):
                moves.append((size, f"{pair.say.feature(part.feature)} {move_text(before.value, part.value)}"))
        if moves:
            texts = listing([text for _, text in sorted(moves, reverse=True)], 3)
            text = f"{pair.comparison_name(self)}: mean absolute contribution of {texts}{pair.scale_suffix}"
            yield Change("Comparisons", text, headline=True)


class ComparePopulation(ComparisonSpec):
    compare: Literal["population"]
    sample: Annotated[int, Field(ge=10, le=limits.INSTANCES)] | None = None
    """How many rows the importance bars and the beeswarm explain; by default as many as are cheap."""

    def plan(self, context: "Context", key: Key) -> Iterator[Callable[[], PopulationResult]]:
        from reportgen.analyses.population.compute import plan_population

        if not _has_rows_enough(context):
            raise InputError("the data have too few rows for this, so its means would give them away.", key)
        instances = context.instances_named(self.instances, key) if context.instances or self.instances else []
        if not self.instances:
            instances = instances[:_HIGHLIGHTED]
        for model in context.models_named(self.models):
            yield plan_population(context, self, model, instances, context.output_for(self, key))

    @classmethod
    def by_default(cls, context: "Context", chosen: Sequence[ComparisonSpec]) -> Self | None:
        study = context.study
        if len(study.players) > _MOST_DEFAULT_PLAYERS or not _has_rows_enough(context):
            return None
        if study.output is None and not context.instances:
            return None
        return cls(compare="population")


def _has_rows_enough(context: "Context") -> bool:
    from reportgen.stats.disclosure import LEAST_ROWS

    table = context.study.table
    return bool((len(table.frame) if table.weights is None else (table.weights > 0).sum()) >= LEAST_ROWS)


ANALYSIS = ComparisonAnalysis(ComparePopulation, PopulationResult)
