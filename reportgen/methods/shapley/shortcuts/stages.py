"""Splits a model into a front that works column by column, and the rest."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from reportgen.arrays import Bools, Floats, Ints
from reportgen.data.table import with_columns
from reportgen.methods.shapley.game import BATCH_CELLS, Contrast, PredictHybrids
from reportgen.methods.shapley.shortcuts.columnwise import CombinesColumns, is_idle, own_name, sources_after
from reportgen.methods.shapley.shortcuts.formulas import Design, has_formula
from reportgen.methods.shapley.shortcuts.matrix import Matrix, mixer
from reportgen.models.formats.sklearn.load import prediction_method
from reportgen.models.guard import FAILURES, as_matrix, checked
from reportgen.models.model import Model, private_copy
from reportgen.models.quiet import quiet


@dataclass(frozen=True, eq=False)
class Stages:
    """Rows pass `prepare`, `front`, `middle` and `final`; then each of `targets` is undone."""

    model: Model
    front: tuple[Any, ...]  # transformers that work column by column
    sources: Ints  # for each feature after the front, its place in `model.columns`
    middle: tuple[Any, ...]  # transformers from the first that may combine columns
    final: Any
    targets: tuple[Any, ...]  # transformers of the target, the innermost first

    @classmethod
    def of(cls, model: Model, rows: pd.DataFrame) -> "Stages":
        steps, targets = _opened(model.estimator)
        prepared = model.prepare(private_copy(rows[list(model.columns)]))
        if has_formula(model.estimator):
            with suppress(CombinesColumns):
                design = Design(model.estimator)
                return cls(model, (design,), design.sources(list(prepared)), (), model.estimator, ())
        sources = _first_sources(steps[0], prepared)
        front = 0
        for step in steps[:-1]:
            try:
                sources = sources_after(step, sources)
            except CombinesColumns:
                break
            front += 1
        if not front:
            sources = np.arange(len(model.columns))
        return cls(model, tuple(steps[:front]), sources, tuple(steps[front:-1]), steps[-1], tuple(targets))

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

    def owners(self, contrast: Contrast) -> Ints:
        """The player that each feature belongs to."""
        by_column = contrast.owners()
        return np.array([by_column[column] for column in self.model.columns], dtype=np.intp)[self.sources]

    def predict(self, features: Matrix) -> Floats:
        """The library's own predictions from features, rows × outputs."""
        with quiet():
            raw = self._rest(features) if self.front else self.model.call(features)
        return checked(as_matrix(raw, features.shape[0], len(self.model.outputs)), self.model.probabilities)

    def _rest(self, features: Matrix) -> Any:
        for step in self.middle:
            features = step.transform(features)
        if isinstance(self.front[0], Design):
            raw = self.final.predict(features, transform=False)
        else:
            raw = prediction_method(self.final)[0](features)
        values = as_matrix(raw, features.shape[0])
        for target in self.targets:
            values = target.inverse_transform(values)
        return both_classes(values, self.model)

    def hybrids(self, contrast: Contrast, forgiving: bool = True) -> PredictHybrids:
        """Predicts mixed rows. Nothing is transformed until the first call."""
        made: list[Any] = []

        def predict(rows: Ints, coalitions: Bools) -> Floats:
            try:
                if not made:
                    features = self.features(contrast.rows)
                    cells = features.nnz // features.shape[0] if sparse.issparse(features) else features.shape[1]
                    made.extend([mixer(features, self.owners(contrast)), 2 * BATCH_CELLS // (cells + 1) + 1])
                mix, step = made
                batches = [slice(start, start + step) for start in range(0, len(rows), step)]
                return np.concatenate([self.predict(mix(rows[at] + 1, coalitions[at].T)) for at in batches])
            except FAILURES:
                if not forgiving:
                    raise
                return self.model.predict(contrast.hybrids(rows, coalitions))  # which names the row at fault

        return predict


def both_classes(values: Floats, model: Model) -> Floats:
    """Where one value (the last axis) stands for the second of two classes, the first is put before it."""
    if values.shape[-1] == len(model.outputs):
        return values
    return np.concatenate([model.probabilities - values, values], axis=-1)


def _opened(estimator: Any) -> tuple[list[Any], list[Any]]:
    """The steps that rows pass through, and the transformers of the target."""
    name = own_name(estimator)
    if name and hasattr(estimator, "best_estimator_"):
        return _opened(estimator.best_estimator_)
    if name == "FrozenEstimator":
        return _opened(estimator.estimator)
    if name in ("TunedThresholdClassifierCV", "FixedThresholdClassifier"):
        return _opened(getattr(estimator, "estimator_", estimator.estimator))
    if name == "TransformedTargetRegressor":
        steps, targets = _opened(estimator.regressor_)
        return steps, [*targets, estimator.transformer_]
    if name != "Pipeline":
        return [estimator], []
    opened = [_opened(step) for _, step in estimator.steps if not is_idle(step)]
    return [step for steps, _ in opened for step in steps], opened[-1][1]


def _first_sources(step: Any, prepared: Matrix) -> Ints:
    """A ColumnTransformer finds its columns by name, and need not be shown those that it drops."""
    if own_name(step) == "ColumnTransformer" and isinstance(prepared, pd.DataFrame):
        names = getattr(step, "feature_names_in_", prepared.columns)
        return np.asarray(prepared.columns.get_indexer(names), dtype=np.intp)
    return np.arange(prepared.shape[1])
