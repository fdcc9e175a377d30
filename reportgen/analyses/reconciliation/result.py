"""The record of a match. A mismatch stops the build, so no report has one."""

from reportgen.results.base import Prediction, Record


class Reconciliation(Record):
    model: str
    column: str
    rows: int
    """The rows that have a recorded score. All were compared, and all match."""
    largest_difference: Prediction
    tolerance: Prediction
    """The largest difference that was allowed in any row."""
