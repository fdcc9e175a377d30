"""What the comparison of performance stores."""

from reportgen.results.base import Prediction, Record, Unitless, Wording
from reportgen.results.estimates import Estimate, PredictionEstimate
from reportgen.stats.metrics import ErrorName, UnitlessName

LEAST_GROUP = 30  # rows. A mean over fewer says little, and could single people out.


class UnitlessMetric(Estimate):
    model: str
    sample: str | None
    """Null where the spec names no samples."""
    metric: UnitlessName


class ErrorMetric(PredictionEstimate):
    model: str
    sample: str | None
    metric: ErrorName


Metric = UnitlessMetric | ErrorMetric


class Band(Record):
    rows: int
    share: Unitless
    """Of the weight."""
    predicted: Prediction
    actual: PredictionEstimate
    """For a model of a quantile or an expectile: `predicted`, plus that quantile or expectile of the errors."""
    lift: Unitless | None
    """Its actual mean over that of all the rows, where the target is never negative."""
    miscalibrated: bool
    """Whether actual and predicted differ by enough to matter, and beyond chance given how many were tested."""


class Confusion(Record):
    actual: list[Wording]
    predicted: list[str]
    rows: list[list[int]]
    """Actual × predicted."""
    shares: list[list[Unitless]]
    """Of the weight."""


class Measurement(Record):
    """One model on one sample."""

    model: str
    sample: str | None
    rows: int
    without_target: int
    """Rows of the sample that were left out, as nothing is recorded for them."""
    trained_rows: int | None
    """How many of its rows the model was trained on; null where that is unknown."""
    left_out: int = 0
    """Further rows of the sample, which are left out because the model was trained on them."""
    overall: Band
    bands: list[Band]
    """From the lowest predictions to the highest."""
    confusion: Confusion | None


class DoubleLiftBand(Record):
    rows: int
    share: Unitless
    predicted: Prediction
    against: Prediction
    actual: PredictionEstimate


class Contrast(Record):
    """One model less the first, on the rows that both were measured on."""

    model: str
    against: str
    sample: str | None
    rows: int
    metrics: list[Metric]
    double_lift: list[DoubleLiftBand]
    """For rates: bands of rows by the ratio of the two predictions, rising."""


class SampleChange(UnitlessMetric):
    """A metric on a later sample less that on the first."""

    against: str
    dropped: bool
    """Whether it fell by enough to matter, and beyond chance given how many were tested."""


class Measured(Record):
    metrics: list[Metric]
    measurements: list[Measurement]
    contrasts: list[Contrast]
    sample_changes: list[SampleChange]
