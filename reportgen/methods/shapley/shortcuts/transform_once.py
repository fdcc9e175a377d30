"""The shortcut for any estimator: columns are transformed once, and the rest of the model is called on mixes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.scale import Scale
from reportgen.methods.shapley.game import BATCH_CELLS, Contrast, PredictHybrids
from reportgen.methods.shapley.shortcut import Offer
from reportgen.methods.shapley.shortcuts.matrix import Mixer, make_mixer
from reportgen.models.guard import FAILURES
from reportgen.models.structure.matrix import Matrix
from reportgen.models.structure.stages import Stages


@dataclass(frozen=True, eq=False)
class TransformOnce:
    stages: Stages

    def offer(self, contrast: Contrast, scale: Scale) -> Offer | None:
        return None

    def hybrids(self, contrast: Contrast) -> PredictHybrids:
        return FeatureHybrids(self.stages, contrast).predict_or_call_model


def feature_owners(stages: Stages, contrast: Contrast) -> Ints:
    """The player that each feature belongs to."""
    by_column = contrast.owners()
    return np.array([by_column[column] for column in stages.model.columns], dtype=np.intp)[stages.sources]


@dataclass
class FeatureHybrids:
    """Predicts mixed rows by mixing their features. Nothing is transformed until the first call."""

    stages: Stages
    contrast: Contrast

    @cached_property
    def _features(self) -> Matrix:
        return self.stages.features(self.contrast.rows)

    @cached_property
    def _mix(self) -> Mixer:
        return make_mixer(self._features, feature_owners(self.stages, self.contrast))

    def predict(self, background_rows: Ints, coalitions: Bools) -> Floats:
        """Row numbers (n) and coalitions (n × players) give n × outputs."""
        rows, cells_per_row = self._features.shape
        if sparse.issparse(self._features):
            cells_per_row = self._features.nnz // rows
        step = 2 * BATCH_CELLS // (cells_per_row + 1) + 1
        predictions = []
        for start in range(0, len(background_rows), step):
            batch = slice(start, start + step)
            predictions.append(self.stages.predict(self._mix(background_rows[batch] + 1, coalitions[batch].T)))
        return np.concatenate(predictions)

    def predict_or_call_model(self, background_rows: Ints, coalitions: Bools) -> Floats:
        try:
            return self.predict(background_rows, coalitions)
        except FAILURES:
            # The model's own call names the row at fault.
            return self.stages.model.predict(self.contrast.hybrids(background_rows, coalitions))
