"""The two kinds of analysis.

`diff` imports every module in the table, so those import pandas, NumPy and matplotlib only inside functions.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from reportgen.diff.changes import Change, ReportPair
from reportgen.results.comparison import Comparison
from reportgen.results.report import Results
from reportgen.spec.entries import ComparisonSpec

if TYPE_CHECKING:
    from reportgen.planner.context import Context

Addition = Callable[[Results], Results]  # puts an analysis's records into the results, once the tasks have run


@dataclass(frozen=True)
class ComparisonAnalysis:
    """One that a spec asks for under `comparisons`, and that gets sections of its own."""

    spec: type[ComparisonSpec]
    result: type[Comparison]


class StandingAnalysis:
    """One that every report gets where it applies. It has its own field in the results, and joins other sections."""

    def plan(self, context: "Context") -> Addition | None:
        """Add tasks to the context; None where it does not apply."""
        raise NotImplementedError

    def differences(self, pair: ReportPair) -> Iterator[Change]:
        return iter(())
