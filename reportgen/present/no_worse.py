"""Gains and losses against another model, on one scale."""

from collections.abc import Iterator

from reportgen.core.numbers import counted
from reportgen.present import marks
from reportgen.present.blocks import Block, Group, Plotted, Tabular
from reportgen.present.style import Span
from reportgen.present.text import Cell, Code, Name, Row, Strong, Text, numeric
from reportgen.review.no_worse import old_and_new, proviso
from reportgen.review.wording import Phrasing, fixed, interval
from reportgen.schema.no_worse import MetricChange, NoWorseResult
from reportgen.stats.metrics import METRICS

_MOST_SEGMENTS = 9


def gains_and_losses(result: NoWorseResult, say: Phrasing) -> Iterator[Block]:
    if not result.changes:
        return
    worst_of: dict[str, MetricChange] = {}
    for change in sorted(result.changes, key=lambda change: (not change.is_worse, change.value / change.detectable)):
        if change.segment is not None:
            worst_of.setdefault(change.segment, change)
    shown = [change for change in result.changes if change.segment is None] + [*worst_of.values()][:_MOST_SEGMENTS]
    span = Span.of([0, -result.margin, *(end for change in shown for end in (change.low, change.high))])
    new, old = (Name(say.model(model)) for model in result.models)
    header = Row("Rows", "Metric", numeric(old), numeric(new), numeric("Change"), "", numeric("Fails below"), "")
    notes: list[Text] = [
        [
            ["A change is a share of what ", old, " gains over a constant on all rows, with its 95% interval. "],
            "A loss, to the left, fails if it passes both the margin and what chance could give in this many tests.",
            " A segment shows its least favourable metric." if worst_of else "",
            " The search chose the one that is written as a condition." if any(each.found for each in shown) else "",
        ]
    ]
    if any(proviso(change, say) for change in shown):
        notes.append(
            ["For the same share, the cutoff of ", new, " is moved until it splits the rows as ", old, " does."]
        )
    if (hidden := len(worst_of) - _MOST_SEGMENTS) > 0:
        notes.append(f"The CSV holds {counted(hidden, 'further segment')}, with no clearer loss.")
    numbers = [
        Plotted.of(f"change in {change.metric} over the gain", change, change.segment or "")
        for change in result.changes
    ]
    rows = [_row(change, span, say) for change in shown]
    yield Group([Tabular("Gains and losses", [header], rows, "scores", notes, numbers=numbers)])


def _row(change: MetricChange, span: Span, say: Phrasing) -> Row:
    def signed(share: float) -> str:
        return f"{fixed(1, signed=True)(100 * share)}%"

    name: Text = "All" if change.segment is None else (Code if change.found else Name)(change.segment)
    return Row(
        Cell(name, counted(change.rows, "row")),
        Cell(METRICS[change.metric].heading, proviso(change, say)),
        *map(numeric, old_and_new(change)),
        numeric(signed(change.value), interval(change, signed)),
        marks.signed_bar(span, change),
        numeric(signed(-change.detectable)),
        Strong("Worse") if change.is_worse else "Better" if change.is_better else "",
    )
