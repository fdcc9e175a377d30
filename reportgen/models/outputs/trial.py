"""Tries a format's predict function on rows of the data, before anything is known of what it returns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.errors import ModelError
from reportgen.models.guard import ROUNDING, as_matrix, guarded
from reportgen.models.model import private_copy
from reportgen.models.opened import Binding

_TRIAL_ROWS = 400
_SINGLE_ROWS = 10
_COPIES = 7  # of a single row: unlike a usual number of classes, so that a transposed answer shows
_SUM_TOLERANCE = 0.02  # a model may round its probabilities


@dataclass(frozen=True)
class Trial:
    """What the model returned for some rows of the data."""

    rows: pd.DataFrame
    values: Floats  # rows × width
    headings: Sequence[Any] | None  # the column names, if it returned a frame that has any

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def finite(self) -> Floats:
        return self.values[np.isfinite(self.values).all(axis=1)]

    @property
    def like_probabilities(self) -> bool:
        return bool(((self.finite >= -ROUNDING) & (self.finite <= 1 + ROUNDING)).all())

    @property
    def like_distribution(self) -> bool:
        adds_up = self.width == 1 or (np.abs(self.finite.sum(axis=1) - 1) <= _SUM_TOLERANCE).all()
        return self.like_probabilities and bool(adds_up)


def run_trial(
    binding: Binding, prepare: Callable[[pd.DataFrame], Any], predict: Callable[[Any], Any], *, stratified: bool
) -> Trial:
    """Rows that the model cannot take are a fault only if the report comes to use them, so others are tried."""

    def run(rows: pd.DataFrame) -> tuple[Floats, Sequence[Any] | None]:
        raw = predict(prepare(private_copy(rows)))
        has_headings = isinstance(raw, pd.DataFrame) and not raw.columns.equals(pd.RangeIndex(raw.shape[1]))
        return as_matrix(raw, len(rows)), list(raw.columns) if has_headings else None

    failures = []
    for rows in _candidates(binding, stratified):
        try:
            return Trial(rows, *guarded(binding.name, run, rows[list(binding.columns)]))
        except ModelError as failure:
            failures.append(failure)
    raise failures[0]


def _candidates(binding: Binding, stratified: bool) -> Iterator[pd.DataFrame]:
    sample = _sample(binding, stratified)
    yield sample
    complete = sample.dropna(subset=list(binding.columns))
    if 0 < len(complete) < len(sample):
        yield complete
    for row in range(min(len(sample), _SINGLE_ROWS)):
        yield sample.iloc[[row] * _COPIES]


def _sample(binding: Binding, stratified: bool) -> pd.DataFrame:
    """Rows from all over the data; if `stratified`, with every class of the target among them."""
    frame = binding.table.frame
    groups = list(frame.groupby(binding.table.target, observed=True).indices.values()) if stratified else []
    groups = groups or [np.arange(len(frame))]
    rows_per_group = max(_TRIAL_ROWS // len(groups), 2)
    picks = [rows[np.linspace(0, len(rows) - 1, min(rows_per_group, len(rows))).astype(int)] for rows in groups]
    return frame.iloc[np.sort(np.concatenate(picks))]
