"""Summaries of every row's explanation. They hold counts and a worst row, and none of its values."""

from reportgen.results.base import Exact, Prediction, Record


class WorstRow(Record):
    row: int
    id: str | None
    value: Prediction
    """The feature's contribution, or the gap between two models."""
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
    refused_rows: int = 0
    """Rows for which the model gives no prediction. They are not among `rows`, nor are any that cost too much."""
    rough_background: int | None = None
    """The reference rows used, where the report's own would have cost too much."""


class Agreement(Record):
    """How far a model's predictions lie from the first model's, on the prediction scale."""

    model: str
    max: Exact
    rows: int
    """Those for which both give a prediction."""
    over: int
    worst: WorstRow | None
