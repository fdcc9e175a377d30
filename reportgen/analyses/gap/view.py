"""A gap's waterfall, whose marks stand in the rows of a table."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import accumulate

from markupsafe import Markup

from reportgen.analyses.gap.result import GapSplit, GapTests
from reportgen.analyses.gap.wording import column_format, gap_format, interval
from reportgen.render import sparklines
from reportgen.render.geometry import Span
from reportgen.results.numbers import counted
from reportgen.results.phrasing import Phrasing

_LEADING_PARTS = 6


@dataclass(frozen=True)
class Step:
    label: str
    mark: Markup
    number: str
    interval: str = ""
    player: str | None = None  # None for the rows that stand for no one player


@dataclass(frozen=True)
class Waterfall:
    start: Step
    steps: list[Step]
    end: Step
    footnote: str


def waterfall(
    split: GapSplit, tests: GapTests, start: float, labels: tuple[str, str], say: Phrasing, keep: Collection[str] = ()
) -> Waterfall:
    """From the mean `start` to the other. Each label follows the word "Mean". `keep` are players to show anyway."""
    ranked, gap = split.ranked(), tests.gap
    text = gap_format([gap.value, *(part.value for part in ranked)], say)
    leading = ranked if len(ranked) <= _LEADING_PARTS + 1 else ranked[:_LEADING_PARTS]
    shown = [part for part in ranked if part in leading or part.feature in keep]
    rest = [part.value for part in ranked if part not in shown]
    unnamed = [(counted(len(rest), "other feature"), sum(rest))] if rest else []
    has_residual = text(split.residual) != text(0.0)
    if has_residual:
        unnamed.append(("Left over by sampling", split.residual))

    levels = list(accumulate([start, *(part.value for part in shown), *(value for _, value in unnamed)]))
    end = start + gap.value
    ends_of_intervals = [
        level + bound for level, part in zip(levels, shown, strict=False) for bound in (part.low, part.high)
    ]
    span = Span.of([*levels, end, *ends_of_intervals])
    steps = []
    for level, part in zip(levels, shown, strict=False):
        mark = sparklines.step(span, level, level + part.value, (part.high - part.low) / 2, None)
        bounds = interval(part, text) if text(part.low) != text(part.high) else ""
        steps.append(Step(say.feature(part.feature), mark, text(part.value), bounds, part.feature))
    for level, (label, value) in zip(levels[len(shown) :], unnamed, strict=False):
        steps.append(Step(label, sparklines.step(span, level, level + value, 0, None), text(value)))

    mean_name = "Geometric mean" if say.in_factors else "Mean"

    def total(label: str, level: float) -> Step:
        if say.in_factors:
            number = column_format(map(say.scale.shown, (start, end)))(say.scale.shown(level))
        else:
            number = text(level).removeprefix("+")
        return Step(f"{mean_name} {label}", sparklines.total(span, level, None), number)

    footnote = f"The gap is {text(gap.value)} (95% interval {interval(gap, text)})."
    if say.in_factors:
        footnote += " The factors multiply."
    elif say.in_log_odds:
        footnote += " The ends are means of log-odds."
    return Waterfall(total(labels[0], start), steps, total(labels[1], end), footnote)
