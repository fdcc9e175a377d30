"""How well a model predicts the target."""

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.data.table import label
from reportgen.methods.column import numbers, ranks
from reportgen.methods.profiles.curves import predict_all
from reportgen.models.model import Model
from reportgen.results.base import Record


class Metrics(Record):
    values: dict[str, float]


def is_comparable(model: Model, target: pd.Series) -> bool:
    """Whether the model's outputs speak of this target at all."""
    if model.classifier:
        return len(model.outputs) > 1 and {label(value) for value in target.dropna().unique()} <= set(model.outputs)
    return bool(pd.api.types.is_numeric_dtype(target))


def errors(model: Model, predictions: Floats, target: pd.Series) -> Floats:
    """How wrong each prediction is; NaN where the target is missing."""
    if not model.classifier:
        return np.abs(predictions[:, 0] - numbers(target))
    return np.where(target.isna(), np.nan, 1 - (predictions * _indicators(model, target)).sum(axis=1))


def measure(model: Model, rows: pd.DataFrame, target: pd.Series) -> Metrics:
    predictions = predict_all(model, rows)
    if not model.classifier:
        missed, spread = errors(model, predictions, target), numbers(target).var()
        fit = {"R²": 1 - np.mean(missed**2) / spread} if spread > 0 else {}
        return Metrics(values={"RMSE": np.sqrt(np.mean(missed**2)), "MAE": missed.mean(), **fit})
    truth = _indicators(model, target)
    values = {"Accuracy": truth[np.arange(len(truth)), predictions.argmax(axis=1)].mean()}
    present = [column for column in range(truth.shape[1]) if 0 < truth[:, column].sum() < len(truth)]
    if present:
        values["AUC"] = np.mean([_auc(predictions[:, column], truth[:, column]) for column in present])
    if model.probabilities:
        values["Brier score"] = ((predictions - truth) ** 2).sum(axis=1).mean() / (2 if truth.shape[1] == 2 else 1)
    return Metrics(values=values)


def _indicators(model: Model, target: pd.Series) -> Floats:
    codes, classes = pd.factorize(target)
    table = np.array([[label(value) == output for output in model.outputs] for value in [*classes, None]])
    indicators: Floats = table[codes].astype(np.float64)
    return indicators


def _auc(scores: Floats, truth: Floats) -> float:
    """The chance that a row of the class outscores a row outside it."""
    return float(ranks(np.sort(scores[truth == 0]), scores[truth == 1]).mean())
