"""Summaries of every row's explanation. They hold counts and a worst row, and none of its values."""

from reportgen.results.base import Exact, Prediction, Record


class WorstRow(Record):
    row: int
    id: str | None
    value: Prediction
    """The feature's contribution."""
    half_width: Prediction
    """Of its 95% interval."""


class SizeCount(Record):
    feature: str
    max: Exact
    over: int
    """Rows whose contribution is larger in size than `max`."""
    uncertain: int
    """Rows whose interval holds the limit, on either side of which their value may lie."""
    worst: WorstRow


class ReasonCount(Record):
    feature: str
    reason: int
    """Rows with an adverse outcome for which it is a principal reason, or exactly equal to the last one."""
    uncertain: int
    """Rows with an adverse outcome whose intervals leave open whether it is one."""
    worst: WorstRow | None
    """Of the rows for which it is a reason, the one that it pushes hardest."""


class EveryRow(Record):
    model: str
    rows: int
    adverse_rows: int
    estimated: bool
    sizes: list[SizeCount]
    reasons: list[ReasonCount]
