"""The record of a model's headline metrics."""

from typing_extensions import TypedDict

from reportgen.results.base import Prediction, Record, Unitless, Wording

Metrics = TypedDict(
    "Metrics",
    {
        "RMSE": Prediction,
        "MAE": Prediction,
        "R²": Unitless,
        "Accuracy": Unitless,
        "AUC": Unitless,
        "Brier score": Unitless,
    },
    total=False,
)


class Performance(Record):
    rows: int
    measured_on: Wording
    held_out: bool | None
    """Whether the model was trained without these rows; null where that is unknown."""
    metrics: Metrics
