"""What an `unused` check found out about one column and one model."""

from typing import Literal

from reportgen.results.base import Record
from reportgen.results.estimates import Estimate


class ProxyHint(Record):
    """The two groups of the column that the model's other features tell apart best, on held-out rows."""

    group: str
    against: str
    auc: Estimate
    features: list[str]
    """Those that tell them apart by themselves, the best first."""


class ColumnUse(Record):
    model: str
    column: str
    label: str
    use: Literal["input", "derived", "changes", "not given", "no change", "random", "constant"]
    """The first three read it: as an input, through a derived column, or as a trial showed. The next two do not.
    The last two could not be tried, since the function is random or the column holds one value."""
    through: list[str] = []
    """The derived columns that carry it to the model."""
    rows_tried: int = 0
    """Rows on which a function was tried with other values: those of the data that it takes, and other instances."""
    values_tried: tuple[int, int] = (0, 0)
    """How many values each of them was given, and how many the column has."""
    proxies: ProxyHint | None = None
