"""What the checks that take `rows` have in common."""

from typing import Annotated, Literal

from reportgen.analyses.every_row.result import EveryRow, WorstRow
from reportgen.checks.scope import Scope, Verdict
from reportgen.results.numbers import number
from reportgen.results.phrasing import Phrasing
from reportgen.spec.fields import AnyCase

Rows = Annotated[Literal["instances", "all"], AnyCase]

NO_INSTANCES = Verdict("not run", "The spec lists no instances. With rows: all, it is checked on every row.")


def summaries(scope: Scope) -> list[EveryRow]:
    return [summary for summary in scope.results.every_row if summary.model in scope.models]


def contribution_text(value: float, half_width: float, say: Phrasing) -> str:
    """In the units of the spec's limits, which on the log scale are logarithms and not the pages' factors."""
    text = number(value, signed=True)
    if half_width > 1e-12 * abs(value):
        text += f" ±\u00a0{number(half_width, 2)}"
    if say.in_log_odds:
        return f"{text} in log-odds"
    return f"{text} as a logarithm ({say.contribution(value)})" if say.in_factors else text


def worst_text(worst: WorstRow, say: Phrasing) -> str:
    name = f"row {worst.row} (from 0)" if worst.id is None else say.instance(worst.id)
    return f"{contribution_text(worst.value, worst.half_width, say)}, for {name}"
