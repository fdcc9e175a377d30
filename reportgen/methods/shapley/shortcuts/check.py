"""Holds a shortcut to the model's own predictions before it may be used."""

from contextlib import suppress

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.methods.shapley import exact
from reportgen.methods.shapley.game import Contrast, MarginalGame
from reportgen.methods.shapley.shortcuts.margin_shortcut import MarginShortcut
from reportgen.methods.shapley.shortcuts.matrix import take_rows, with_cells
from reportgen.methods.shapley.shortcuts.transform_once import FeatureHybrids, TransformOnce
from reportgen.models.guard import FAILURES
from reportgen.models.model import Model
from reportgen.models.quiet import quiet
from reportgen.models.structure.stages import both_classes
from reportgen.models.structure.unusable import Unusable

_ROWS = 256
_MISSING_SHARE = 0.15
# The kinds of dtype that get missing values, tried in turn. A boolean column would turn into objects.
_KINDS_WITH_MISSING = ("fiuOM", "fiu", "O", "")


class ShortcutCheck:
    """Each check raises `Unusable` if the shortcut differs from the model on `rows`.

    Those mix the sample's values, with missing values where the model takes them.
    """

    def __init__(self, model: Model, sample: pd.DataFrame, random: np.random.Generator) -> None:
        self.model = model
        self._random = random
        self.rows = self._accepted_rows(sample[list(model.columns)].reset_index(drop=True))

    def _accepted_rows(self, sample: pd.DataFrame) -> pd.DataFrame:
        mixed = self._shuffle_columns(sample)
        for kinds in _KINDS_WITH_MISSING:
            may_be_missing = [dtype.kind in kinds for dtype in mixed.dtypes]
            missing = (self._random.random(mixed.shape) < _MISSING_SHARE) & may_be_missing
            missing[: _ROWS // 2] = False
            if kinds and not missing.any():
                continue
            rows = mixed.mask(missing)
            if self.model.takes(rows):
                return rows
        complete = self._shuffle_columns(sample.dropna())
        self.model.predict(complete)  # which raises if it takes none of these either
        return complete

    def _shuffle_columns(self, sample: pd.DataFrame) -> pd.DataFrame:
        picks = self._random.integers(len(sample), size=(sample.shape[1], _ROWS))
        columns = zip(sample.items(), picks, strict=True)
        return pd.DataFrame({name: column.take(rows).reset_index(drop=True) for (name, column), rows in columns})

    def transform_once(self, shortcut: TransformOnce) -> None:
        contrast = Contrast.of(self.rows.iloc[:1], self.rows, {name: (name,) for name in self.rows})
        rows = np.arange(_ROWS)
        coalitions = self._random.random(contrast.differs.shape) < 0.5
        actual = FeatureHybrids(shortcut.stages, contrast).predict(rows, coalitions)
        expected = self.model.predict(contrast.hybrids(rows, coalitions))
        self._compare(actual, expected, expected, "on mixed rows")

    def margin_shortcut(self, shortcut: MarginShortcut) -> None:
        # Two players keep the exact engine cheap, and still take the shortcut through all that it does.
        halves = np.array_split(self._random.permutation(list(self.rows)), 2)
        players = {str(number): tuple(half.tolist()) for number, half in enumerate(halves) if len(half)}
        contrast = Contrast.of(self.rows.iloc[-1:], self.rows, players)
        game = MarginalGame(contrast, self.model.predict, "prediction")
        offer = shortcut.offer(contrast, "prediction")
        if offer is None:
            raise Unusable("the model has too many outputs")
        self._compare(offer.solve().values, exact.solve(game), game.empty, "on mixed rows")
        self._check_thresholds(shortcut)

    def _check_thresholds(self, shortcut: MarginShortcut) -> None:
        """The features are edited, not the rows, as no raw value need scale to a threshold exactly."""
        stages, margins = shortcut.stages, shortcut.margins
        features = stages.features(self.rows)
        with quiet():
            splits = margins.thresholds(features, self._random.random(_ROWS))
        trials = {"on mixed rows": features}
        if splits is not None:
            columns, thresholds = splits
            values = _values_around(thresholds)
            repeated = np.arange(len(values)) % _ROWS
            trials["at its splits"] = with_cells(take_rows(features, repeated), columns[repeated], values)
            with_missing = with_cells(features, columns, np.full(_ROWS, np.nan))
            with suppress(*FAILURES):  # the estimator takes no missing values
                stages.predict(with_missing.copy())
                trials["on missing values"] = with_missing
        for where, trial in trials.items():
            with quiet():
                actual = both_classes(shortcut.link.apply(margins.predict(trial)).T, self.model)
            expected = stages.predict(trial)
            self._compare(actual, expected, expected, where)

    def _compare(self, actual: Floats, expected: Floats, predictions: Floats, where: str) -> None:
        # Rounding grows with the length of a sum, and with terms that are larger than their total.
        tolerance = max(128 * self.model.precision, 1e-11) * np.abs(predictions).max()
        if actual.shape != expected.shape or not (np.abs(actual - expected) <= tolerance).all():
            raise Unusable(f"it differed from the model's own predictions {where}")


def _values_around(thresholds: Floats) -> Floats:
    """End to end: the thresholds, the next float64, the nearest float32, and the float32 on either side of that."""
    nearest = thresholds.astype(np.float32)
    below = np.nextafter(nearest, np.float32(-np.inf))
    above = np.nextafter(nearest, np.float32(np.inf))
    return np.concatenate([thresholds, np.nextafter(thresholds, np.inf), nearest, below, above])
