"""The one shape that every model takes, whatever its format."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.data.table import with_columns
from reportgen.models.guard import FAILURES, as_matrix, checked, guarded
from reportgen.models.quiet import quiet
from reportgen.results.base import Assumption

Link = Literal["identity", "log", "logit", "probit", "cloglog"]
FLOAT32 = float(np.finfo(np.float32).eps)
FLOAT64 = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted model bound to a table. It survives cloudpickle, so that workers can run it."""

    name: str
    description: str  # for the report, such as "LGBMClassifier"
    columns: tuple[str, ...]  # by the table's names, in the model's order
    outputs: tuple[str, ...]  # class labels in the model's order; for a regression, ("prediction",)
    classifier: bool
    # The table's `columns` become the library's own input: a frame or a 2-D array, column for column or as `inputs`.
    prepare: Callable[[pd.DataFrame], Any]
    # That input becomes rows × outputs, on one thread.
    call: Callable[[Any], Any]
    estimator: Any = None  # the library's own object, for the shortcuts to look into
    fingerprint: str | None = None  # changes whenever predictions could; None if that cannot be promised
    precision: float = FLOAT64  # of the model's arithmetic
    notes: tuple[str, ...] = ()  # sentences for the report: rounds used, where class labels came from
    assumptions: tuple[Assumption, ...] = ()  # choices that could be wrong, for the first page
    # Why its predictions cannot be scored against the target, such as "it predicts the log of loss".
    off_target: str | None = None
    packages: tuple[str, ...] = ()  # installed distributions that its predictions depend on
    version_mismatches: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # saved, installed
    known_levels: Mapping[str, frozenset[str]] = field(default_factory=dict)  # by column, as `label` texts
    # For a model that stores only hashes of its levels: those of the data that it never saw.
    unseen_levels: Mapping[str, list[str]] = field(default_factory=dict)
    categories: frozenset[str] = frozenset()  # the columns that it takes as levels, whatever the data hold
    trained_on: Ints | None = None  # positions in the table, where known
    scores: bool = False  # a classifier whose outputs are decision scores, on no fixed scale
    link: Link | None = None  # takes its prediction to the margin in which its terms or trees add up, where known
    # A regression predicts the target's mean, unless it has one of these levels.
    quantile: float | None = None
    expectile: float | None = None
    takes_offset: bool = False  # its file or the spec says that it was trained with an offset or an exposure
    # Where `prepare` computes columns: each of the library's inputs, in order, with the `columns` that it comes from.
    inputs: Mapping[str, tuple[str, ...]] | None = None

    @property
    def probabilities(self) -> bool:
        return self.classifier and not self.scores

    def predict(self, rows: pd.DataFrame) -> Floats:
        """Finite predictions, rows × outputs. Columns that the model does not use are ignored."""
        if not len(rows):
            return np.empty((0, len(self.outputs)))
        return guarded(self.name, self._predict, with_columns(rows, self.columns))

    def takes(self, rows: pd.DataFrame) -> bool:
        """Whether it predicts for all of them. Quicker than catching `predict`'s error, which seeks the row."""
        with suppress(*FAILURES), quiet():
            self._predict(with_columns(rows, self.columns))
            return True
        return False

    def predict_unchecked(self, rows: pd.DataFrame) -> Floats:
        """Rows × outputs from exactly its `columns`, with any NaN left in and any exception let through."""
        raw = self.call(self.prepare(private_copy(rows)))
        # A copy, since the model may reuse its buffer and pandas hands out read-only views.
        return as_matrix(raw, len(rows), len(self.outputs)).copy()

    def _predict(self, rows: pd.DataFrame) -> Floats:
        return checked(self.predict_unchecked(rows), self.probabilities)


def private_copy(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows that a model may edit, numbered from 0."""
    copy = rows.copy()
    copy.index = pd.RangeIndex(len(rows))
    return copy
