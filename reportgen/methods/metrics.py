"""How well predictions fit a target."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.data.table import label
from reportgen.methods.column import numbers
from reportgen.models.model import Model
from reportgen.stats.means import mean


@dataclass(frozen=True)
class Cutoff:
    """A two-class decision: the output in this column is predicted from this value up."""

    column: int
    value: float


def is_comparable(model: Model, target: pd.Series) -> bool:
    """Whether the model's outputs speak of this target at all."""
    if model.off_target:
        return False
    if model.classifier:
        return len(model.outputs) > 1 and {label(value) for value in target.dropna().unique()} <= set(model.outputs)
    return bool(pd.api.types.is_numeric_dtype(target))


def observed(model: Model, target: pd.Series) -> Floats:
    """The target in the shape of the predictions, rows × outputs: its values, or an indicator for each class."""
    if not model.classifier:
        return np.asarray(numbers(target)[:, None])
    codes, classes = pd.factorize(target)
    indicators = [[float(label(value) == output) for output in model.outputs] for value in classes]
    by_code: Floats = np.array([*indicators, [np.nan] * len(model.outputs)])
    return np.asarray(by_code[codes])


def errors(model: Model, predictions: Floats, target: pd.Series) -> Floats:
    """How wrong each row's prediction is; NaN where the target is missing."""
    truth = observed(model, target)
    if model.classifier:
        return np.asarray(1 - (predictions * truth).sum(axis=1))
    return np.asarray(np.abs(predictions - truth)[:, 0])


def regression_metrics(truth: Floats, predicted: Floats, weights: Floats | None) -> dict[str, float]:
    """For `truth` and `predicted` of shape (rows,)."""
    from sklearn import metrics

    values = {
        "RMSE": metrics.root_mean_squared_error(truth, predicted, sample_weight=weights),
        "MAE": metrics.mean_absolute_error(truth, predicted, sample_weight=weights),
    }
    if np.ptp(truth) > 0:
        values["R²"] = metrics.r2_score(truth, predicted, sample_weight=weights)
    return values


def rate_metrics(totals: Floats, expected: Floats, weights: Floats | None) -> dict[str, float]:
    """For totals over an exposure, and the predicted rates times that exposure."""
    from sklearn import metrics

    values = regression_metrics(totals, expected, weights)
    if (totals >= 0).all() and (expected > 0).all():
        values["Poisson deviance"] = metrics.mean_poisson_deviance(totals, expected, sample_weight=weights)
        values["Actual / expected"] = float(mean(totals, weights) / mean(expected, weights))
    return values


def classification_metrics(
    truth: Floats, scores: Floats, weights: Floats | None, *, probabilities: bool, cutoff: Cutoff | None = None
) -> dict[str, float]:
    """For indicators and scores of shape (rows, classes).

    Without a cutoff, accuracy takes the leading class. AUC is the mean of each class against the rest. The Brier score
    sums over the classes, and is halved for two, so that it is the usual one.
    """
    from sklearn import metrics

    if cutoff is None:
        actual, predicted = truth.argmax(axis=1), scores.argmax(axis=1)
    else:
        actual, predicted = truth[:, cutoff.column] == 1, scores[:, cutoff.column] >= cutoff.value
    values = {"Accuracy": metrics.accuracy_score(actual, predicted, sample_weight=weights)}
    present = [column for column in range(truth.shape[1]) if np.ptp(truth[:, column]) > 0]
    if present:
        values["AUC"] = metrics.roc_auc_score(
            truth[:, present].squeeze(), scores[:, present].squeeze(), sample_weight=weights
        )
    if probabilities:
        squared = metrics.mean_squared_error(truth, scores, sample_weight=weights, multioutput="raw_values")
        values["Brier score"] = squared.mean() if truth.shape[1] == 2 else squared.sum()
    return values
