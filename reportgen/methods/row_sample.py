"""Rows that were drawn to stand for more, and means over them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from reportgen.arrays import Floats
from reportgen.methods import means
from reportgen.methods.shapley.weights import BackgroundWeights
from reportgen.results.bounds import t_95


@dataclass(frozen=True, eq=False)
class RowSample:
    frame: pd.DataFrame
    population: int  # the rows that it was drawn from, without those of weight 0
    weights: BackgroundWeights | None = None

    @property
    def is_whole(self) -> bool:
        return len(self.frame) >= self.population

    def with_columns(self, columns: Sequence[str]) -> "RowSample":
        return replace(self, frame=self.frame[list(columns)])

    def mean(self, values: Floats) -> Floats:
        """Over the first axis, which has an entry for each row."""
        return means.mean(values, None if self.weights is None else self.weights.shares)

    def half_width(self, values: Floats) -> Floats:
        """Of the 95% interval for the population's mean: values (rows, k) give (k,)."""
        if self.weights is None:
            drawn, errors = len(values), means.standard_error(values, population=self.population)
        else:
            drawn, errors = int(self.weights.by_chance.sum()), self.weights.standard_error(values)
        half_widths: Floats = t_95(drawn - 1) * errors
        return half_widths
