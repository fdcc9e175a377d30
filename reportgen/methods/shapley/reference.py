"""The rows that a table of explanations is measured against."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from reportgen.arrays import Floats
from reportgen.stats.sampling import BackgroundWeights


@dataclass(frozen=True, eq=False)
class TableReference:
    """A whole reference, and the background that stands in for it where it would cost too much."""

    background: pd.DataFrame
    background_weights: BackgroundWeights | None
    whole: pd.DataFrame  # without the rows of weight 0
    whole_weights: Floats | None
    may_use_whole: bool = True  # False where the spec asks for a number of background rows

    @classmethod
    def of(cls, rows: pd.DataFrame, weights: Floats | None = None) -> "TableReference":
        """All these rows, with no sample drawn."""
        if weights is None:
            return cls(rows, None, rows, None)
        counted = weights > 0
        rows, weights = rows[counted], weights[counted]
        return cls(rows, BackgroundWeights.whole(weights), rows, weights)

    @cached_property
    def unsampled(self) -> "TableReference":
        """The same reference, with all its rows for a background."""
        return TableReference.of(self.whole.copy(), self.whole_weights)

    @property
    def size(self) -> int:
        return len(self.whole)

    @property
    def is_sampled(self) -> bool:
        return len(self.background) < self.size
