"""A model as a front that works column by column, and the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from reportgen.arrays import Floats, Ints
from reportgen.data.table import with_columns
from reportgen.models.guard import FAILURES, as_matrix, checked
from reportgen.models.model import Model, private_copy
from reportgen.models.quiet import quiet
from reportgen.models.structure.matrix import Matrix


class CombinesColumns(Exception):
    """A step's output may depend on more than one raw column."""


def is_elementwise(function: Any) -> bool:
    """Whether it is known to work value by value. None stands for the identity."""
    return function is None or (isinstance(function, np.ufunc) and function.nin == 1 and function.nout == 1)


@dataclass(frozen=True, eq=False)
class Stages:
    """Rows pass `model.prepare`, `front`, `middle` and `estimator`; then each of `target_transformers` is undone.

    What comes out of the front is called the features. Each depends on one raw column only.
    """

    model: Model
    front: tuple[Any, ...]  # transformers that work column by column
    sources: Ints  # for each feature, the position of its raw column in `model.columns`
    estimator: Any
    call_estimator: Callable[[Matrix], Any]
    middle: tuple[Any, ...] = ()  # transformers from the first that may combine columns
    target_transformers: tuple[Any, ...] = ()  # the innermost first

    def features(self, rows: pd.DataFrame) -> Matrix:
        """The rows after the front."""
        try:
            with quiet():
                features = self.model.prepare(private_copy(with_columns(rows, self.model.columns)))
                for step in self.front:
                    features = step.transform(features)
        except FAILURES:
            self.model.predict(rows)  # which names the row at fault
            raise
        return features.tocsr() if sparse.issparse(features) else features

    def predict(self, features: Matrix) -> Floats:
        """The library's own predictions from features, rows × outputs."""
        with quiet():
            raw = self._call_rest(features) if self.front else self.model.call(features)
        return checked(as_matrix(raw, features.shape[0], len(self.model.outputs)), self.model.probabilities)

    def _call_rest(self, features: Matrix) -> Floats:
        for step in self.middle:
            features = step.transform(features)
        values = as_matrix(self.call_estimator(features), features.shape[0])
        for transformer in self.target_transformers:
            values = transformer.inverse_transform(values)
        return both_classes(values, self.model)


def both_classes(values: Floats, model: Model) -> Floats:
    """Where one value (the last axis) stands for the second of two classes, the first is put before it."""
    if values.shape[-1] == len(model.outputs):
        return values
    total = 1.0 if model.probabilities else 0.0
    return np.concatenate([total - values, values], axis=-1)
