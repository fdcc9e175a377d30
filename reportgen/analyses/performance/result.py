"""The record of a model's headline metrics."""

from typing_extensions import TypedDict

from reportgen.results.base import Exact, Prediction, Record, Unitless, Wording

Metrics = TypedDict(
    "Metrics",
    {
        "RMSE": Prediction,
        "MAE": Prediction,
        "R²": Unitless,
        "Poisson deviance": Prediction,
        "Actual / expected": Unitless,
        "Pinball loss": Prediction,
        "Coverage": Unitless,
        "Expectile loss": Prediction,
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
    constant: Metrics = {}
    """The same metrics for the one prediction that serves those rows best."""
    cutoff: Exact | None = None
    """At which accuracy was counted; null where the leading class counts as the prediction."""
