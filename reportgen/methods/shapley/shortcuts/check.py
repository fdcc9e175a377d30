"""Holds a shortcut to the model's own predictions before it may be used."""

from contextlib import suppress

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.methods.shapley import exact
from reportgen.methods.shapley.game import Contrast, Game
from reportgen.methods.shapley.shortcuts.matrix import take, with_cells
from reportgen.methods.shapley.shortcuts.routes import Mixing, Summing
from reportgen.methods.shapley.shortcuts.stages import both_classes
from reportgen.methods.shapley.shortcuts.unusable import Unusable
from reportgen.models.guard import FAILURES
from reportgen.models.model import Model
from reportgen.models.quiet import quiet

_ROWS = 256
_GAP_SHARE = 0.15


class Probes:
    """Rows that mix the sample's values, with gaps where the model takes them. Raises if it takes none."""

    def __init__(self, model: Model, sample: pd.DataFrame, random: np.random.Generator) -> None:
        self.model, self._random = model, random
        self.rows = self._accepted(sample[list(model.columns)].reset_index(drop=True))

    def _accepted(self, sample: pd.DataFrame) -> pd.DataFrame:
        mixed = self._mixed(sample)
        # A gap would turn a boolean column into objects.
        for kinds in ("fiuOM", "fiu", "O", ""):
            open_to_gaps = [dtype.kind in kinds for dtype in mixed.dtypes]
            gaps = (self._random.random(mixed.shape) < _GAP_SHARE) & open_to_gaps
            gaps[: _ROWS // 2] = False
            if (gaps.any() or not kinds) and self.model.takes(rows := mixed.mask(gaps)):
                return rows
        self.model.predict(rows := self._mixed(sample.dropna()))
        return rows

    def _mixed(self, sample: pd.DataFrame) -> pd.DataFrame:
        picks = self._random.integers(len(sample), size=(sample.shape[1], _ROWS))
        columns = zip(sample.items(), picks, strict=True)
        return pd.DataFrame({name: column.take(rows).reset_index(drop=True) for (name, column), rows in columns})

    def check_mixing(self, shortcut: Mixing) -> None:
        contrast = Contrast.of(self.rows.iloc[:1], self.rows, {name: (name,) for name in self.rows})
        rows, coalitions = np.arange(_ROWS), self._random.random(contrast.differs.shape) < 0.5
        found = shortcut.stages.hybrids(contrast, forgiving=False)(rows, coalitions)
        expected = self.model.predict(contrast.hybrids(rows, coalitions))
        self._compare(found, expected, expected, "on mixed rows")

    def check_summing(self, shortcut: Summing) -> None:
        # Two players keep the plain engine cheap, and still take the shortcut through all that it does.
        halves = np.array_split(self._random.permutation(list(self.rows)), 2)
        players = {str(number): tuple(half.tolist()) for number, half in enumerate(halves) if len(half)}
        contrast = Contrast.of(self.rows.iloc[-1:], self.rows, players)
        game = Game(contrast, self.model.predict, "prediction")
        if not (offer := shortcut.offer(contrast, "prediction")):
            raise Unusable("the model has too many outputs")
        self._compare(offer.solve().values, exact.solve(game), game.background, "on mixed rows")
        self._check_edges(shortcut)

    def _check_edges(self, shortcut: Summing) -> None:
        """Splits are reached by editing the features, as no raw value need scale to one exactly."""
        stages, margins = shortcut.stages, shortcut.margins
        features = stages.features(self.rows)
        with quiet():
            edges = margins.edges(features, self._random.random(_ROWS))
        trials = [(features, "on mixed rows")]
        if edges is not None:
            columns, splits = edges
            near = splits.astype(np.float32)
            steps = [np.nextafter(near, np.float32(end)) for end in (-np.inf, np.inf)]
            values = np.concatenate([splits, np.nextafter(splits, np.inf), near, *steps])
            repeated = np.arange(len(values)) % _ROWS
            trials.append((with_cells(take(features, repeated), columns[repeated], values), "at its splits"))
            gaps = with_cells(features, columns, np.full(_ROWS, np.nan))
            with suppress(*FAILURES):  # the estimator takes no missing values
                stages.predict(gaps.copy())
                trials.append((gaps, "on missing values"))
        for trial, where in trials:
            with quiet():
                found = both_classes(shortcut.link.apply(margins.predict(trial)).T, self.model)
            expected = stages.predict(trial)
            self._compare(found, expected, expected, where)

    def _compare(self, found: Floats, expected: Floats, predictions: Floats, where: str) -> None:
        # Rounding grows with the length of a sum, and with terms that are larger than their total.
        allowed = max(128 * self.model.precision, 1e-11) * np.abs(predictions).max()
        if found.shape != expected.shape or not (np.abs(found - expected) <= allowed).all():
            raise Unusable(f"it differed from the model's own predictions {where}")
