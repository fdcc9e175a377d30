"""What the tasks start from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.methods.pairs.calls import Predictor
from reportgen.methods.scale import Scale
from reportgen.methods.shapley.game import Players
from reportgen.methods.shapley.margins import LinearMargins
from reportgen.methods.shapley.shortcuts import MarginShortcut, ModelWithShortcut
from reportgen.models.model import Model
from reportgen.results.models import LinkScale

if TYPE_CHECKING:
    from reportgen.methods.pairs.trees import TreePairs

_SIDE_SHARE = 5


@dataclass(frozen=True, eq=False)
class Job:
    subject: ModelWithShortcut
    output: str
    scale: LinkScale
    explained: Scale
    players: Players
    ordered: list[str]  # the features whose values can be cut into ranges
    rows: pd.DataFrame  # the data, or for an instance the reference
    shares: Floats  # by row; all are above 0, and they add up to 1
    # Players, by position, that the model takes.
    varying: Ints  # over the data
    wanted: Ints  # by the spec
    budget: int
    seed: int

    @property
    def model(self) -> Model:
        return self.subject.model

    @property
    def candidates(self) -> Ints:
        return np.intersect1d(self.varying, self.wanted)

    @property
    def side_budget(self) -> int:
        """For the surface, and for each instance."""
        return self.budget // _SIDE_SHARE

    def names(self, pair: Ints) -> tuple[str, str]:
        names = list(self.players)
        return names[pair[0]], names[pair[1]]

    def predictor(self, rows: pd.DataFrame) -> Predictor:
        return Predictor(self.model, self.output, self.scale, self.explained, rows, self.players)

    @property
    def is_linear(self) -> bool:
        """Whether the model is, on this scale, a sum of terms that each read one feature."""
        summed = self._sum()
        return summed is not None and isinstance(summed[0].margins, LinearMargins)

    def trees(self) -> "TreePairs | None":
        """None unless the model is, on this scale, a sum of leaves."""
        summed = self._sum()
        if summed is None or self.is_linear:
            return None
        from reportgen.methods.pairs.trees import TreePairs  # which needs the optional compiler

        return TreePairs.of(*summed, self.players, self.model.outputs.index(self.output))

    def _sum(self) -> tuple[MarginShortcut, float] | None:
        """The shortcut, and the slope of the scale against its margin."""
        shortcut = self.subject.shortcut
        if not isinstance(shortcut, MarginShortcut) or self.scale == "probit" or self.scale == "complementary log-log":
            return None
        slope = shortcut.slope(self.scale)
        return None if slope is None else (shortcut, slope)
