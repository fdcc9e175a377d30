"""What a report records of the models, their output and the decision."""

from typing import Literal

from reportgen.analyses.performance.result import Performance
from reportgen.results.base import Assumption, Exact, Prediction, Record, Unitless, Wording

LinkScale = Literal["prediction", "log-odds", "log", "probit", "complementary log-log"]


class Shape(Record):
    feature: str
    output: str
    size: Prediction
    """Root mean square of the centred profiles of sampled rows."""
    unshared: Unitless
    """The share of their variance that their mean does not describe."""
    partner: str | None = None
    """The feature that changes them most. It is sought only for the shape that the `interaction` caveat tells of."""


class ModelRecord(Record):
    name: str
    label: str
    description: Wording
    source: str
    features: list[str]
    outputs: list[str]
    precision: Exact
    """The relative rounding error of one operation in the model."""
    notes: list[Wording]
    version_mismatches: dict[str, tuple[str, str]]
    """By package: the version that saved the model, and the one installed."""
    unseen_levels: dict[str, list[str]]
    unseen_counts: dict[str, int] = {}
    """How many levels of each feature are unseen, since `unseen_levels` lists only a few, and no rare one."""
    levels_untold: list[str] = []
    """The categories of which the model does not tell which levels it was trained on."""
    repeat_gap: Prediction
    """The largest change, beyond rounding, between two calls on the same rows."""
    spreads: dict[str, Prediction]
    """By output: the standard deviation of its predictions over sampled data rows."""
    performance: Performance | None = None
    shapes: list[Shape]
    shape_scale: LinkScale | None = None
    """The scale of its link, on which `shapes` were measured; null where that is the explained scale."""
    assumptions: list[Assumption] = []
    quantile: Exact | None = None
    """The quantile of the target that it predicts in place of the mean."""
    expectile: Exact | None = None


class Output(Record):
    kind: Literal["value", "probability", "score"]
    scale: Literal["prediction", "log-odds", "log"]
    label: str | None
    explained: str | None
    """The output that `label` names; null where each instance explains its predicted class."""
    unit: str | None
    clip: Exact
    """On the log-odds scale, probabilities are held this far from 0 and 1."""


class Decision(Record):
    cutoff: Exact
    above: str
    below: str
    adverse: Literal["above", "below"]
    reasons: int

    def outcome(self, response: float) -> str:
        return self.above if response >= self.cutoff else self.below

    @property
    def adverse_outcome(self) -> str:
        return self.above if self.adverse == "above" else self.below
