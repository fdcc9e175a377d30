"""What the checks that take `rows` have in common."""

from collections.abc import Sequence
from typing import Annotated, Literal

from reportgen.analyses.every_row.result import EveryRow, WorstRow
from reportgen.checks.scope import Scope, Verdict
from reportgen.results.findings import Status
from reportgen.results.numbers import counted, number
from reportgen.results.phrasing import Phrasing
from reportgen.spec.fields import AnyCase

Rows = Annotated[Literal["instances", "all"], AnyCase]

NO_INSTANCES = Verdict("not run", "The spec lists no instances, and asks for no other rows.")


def titled(title: str, rows: Rows | None, every_row: str) -> str:
    return title + {None: "", "all": every_row, "instances": ", for the instances"}[rows]


def combined(verdicts: Sequence[Verdict]) -> Verdict:
    """It passes only if all do."""
    order: list[Status] = ["passed", "not run", "failed"]
    status = max((verdict.status for verdict in verdicts), key=order.index)
    return Verdict(status, " ".join(verdict.message for verdict in verdicts))


def with_instances(of_rows: list[Verdict], of_instances: Verdict | None, scope: Scope) -> Verdict:
    """An instance need not be a row of the data. Those that all pass get only a word."""
    if of_instances is None:
        return combined(of_rows)
    if of_instances.status == "passed":
        of_instances = Verdict("passed", f"It holds for {scope.instances}.")
    return combined([*of_rows, of_instances])


def instances_only(verdict: Verdict | None, scope: Scope) -> Verdict:
    if verdict is None:
        return NO_INSTANCES
    return Verdict(verdict.status, f"{verdict.message} That covers {scope.instances} and no other row.")


def summaries(scope: Scope) -> list[EveryRow]:
    return [summary for summary in scope.results.every_row if summary.model in scope.models]


def left_open(summary: EveryRow, scope: Scope, *, is_uncertain: bool) -> list[Verdict]:
    """What keeps a check from passing, though no row was found to break it."""
    verdicts, where = [], scope.in_model(summary.model)
    too_costly = scope.results.data.rows - summary.rows - summary.refused_rows
    if summary.rough_background:
        rough = f"To save time, the rows were explained against {counted(summary.rough_background, 'reference row')}."
        verdicts.append(Verdict("passed", rough))
    if summary.refused_rows:
        verdicts.append(
            Verdict("not run", f"There is no prediction for {counted(summary.refused_rows, 'row')}{where}.")
        )
    if too_costly:
        verdicts.append(Verdict("not run", f"The other {counted(too_costly, 'row')} would take too long."))
    if too_costly or (is_uncertain and summary.rough_background):
        verdicts.append(Verdict("not run", "With rows: all, every row is explained in full."))
    elif is_uncertain:
        verdicts.append(Verdict("not run", "A larger shapley.budget or background may settle that."))
    return verdicts


def contribution_text(value: float, half_width: float, say: Phrasing) -> str:
    """In the units of the spec's limits, which on the log scale are logarithms and not the pages' factors."""
    text = number(value, signed=True)
    if half_width > 1e-12 * abs(value):
        text += f" ±\u00a0{number(half_width, 2)}"
    if say.in_log_odds:
        return f"{text} in log-odds"
    return f"{text} as a logarithm ({say.contribution(value)})" if say.in_factors else text


def row_name(worst: WorstRow, say: Phrasing) -> str:
    return f"row {worst.row} (from 0)" if worst.id is None else say.instance(worst.id)


def worst_text(worst: WorstRow, say: Phrasing) -> str:
    return f"{contribution_text(worst.value, worst.half_width, say)}, for {row_name(worst, say)}"
