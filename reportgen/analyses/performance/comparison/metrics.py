"""The metrics by name: how a reader knows each, and what it is for."""

from dataclasses import dataclass
from typing import Literal

UnitlessName = Literal[
    "auc", "gini", "brier", "log-loss", "accuracy", "r2", "deviance-explained", "actual-over-expected"
]
ErrorName = Literal["rmse", "mae", "poisson-deviance"]  # in the target's units
MetricName = Literal[UnitlessName, ErrorName]


@dataclass(frozen=True)
class Described:
    label: str  # as it stands inside a sentence
    best: Literal["higher", "lower", "near 1"]
    applies_to: str

    @property
    def heading(self) -> str:
        return self.label[0].upper() + self.label[1:]


_COUNTS = "a target that is never negative and varies, with predictions above 0 that are not of classes"

# In the order of a table's columns.
METRICS = {
    "auc": Described("AUC", "higher", "a classifier"),
    "gini": Described("Gini", "higher", "a classifier"),
    "brier": Described("Brier score", "lower", "class probabilities"),
    "log-loss": Described("log loss", "lower", "class probabilities"),
    "poisson-deviance": Described("Poisson deviance", "lower", _COUNTS),
    "deviance-explained": Described("deviance explained", "higher", _COUNTS),
    "rmse": Described("RMSE", "lower", "a regression or a rate"),
    "mae": Described("MAE", "lower", "a regression or a rate"),
    "r2": Described("R²", "higher", "a regression or a rate"),
    "accuracy": Described("accuracy", "higher", "a classifier, or a regression with a decision and no exposure"),
    "actual-over-expected": Described(
        "actual over expected", "near 1", "the probability of one class, or a target that is never negative"
    ),
}
