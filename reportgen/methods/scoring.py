"""The metrics of `sklearn.metrics`, each with the rows' influences on it, which give its intervals."""

import math

import numpy as np
from scipy.special import xlogy

from reportgen.arrays import Bools, Floats
from reportgen.methods.influence import (
    AtLeast,
    Positive,
    Rate,
    Share,
    Statistic,
    event_size,
    ratio_of_sums,
    rescaled,
    weighted_mean,
    weighted_share,
)
from reportgen.stats.means import effective_size

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # where scikit-learn clips for the log loss


def auc(positive: Bools, scores: Floats, weights: Floats) -> Share:
    """The chance that a positive row outscores a negative one, with ties as a half. All shapes are (rows,).

    It is the mean, over either class, of the share of the other class that a row is rightly ordered against. Those
    shares also give the influences (DeLong, DeLong and Clarke-Pearson, Biometrics, 1988).
    """
    _, ranks = np.unique(scores, return_inverse=True)

    def share_below(rows: Bools) -> Floats:
        at_rank = np.bincount(ranks, weights * rows)
        return np.asarray((np.cumsum(at_rank) - at_rank / 2) / at_rank.sum())

    negative = ~positive
    of_positives = weighted_mean(share_below(negative)[ranks[positive]], weights[positive])
    of_negatives = weighted_mean(1 - share_below(positive)[ranks[negative]], weights[negative])
    influence = np.empty(len(scores))
    influence[positive], influence[negative] = of_positives.influence, of_negatives.influence
    size = min(effective_size(weights[positive]), effective_size(weights[negative]))
    # Sums of weights leave a perfect ranking a rounding error away from 0 or 1.
    return Share(round(of_positives.value, 13), influence, size)


def ranking_statistics(truth: Floats, scores: Floats, weights: Floats) -> dict[str, Statistic]:
    """For indicators and scores (rows, classes): the mean over the classes that occur, each against the rest."""
    columns = [column for column in range(truth.shape[1]) if np.ptp(truth[:, column]) > 0]
    if not columns:
        return {}
    value, influence, size = 0.0, np.zeros(len(truth)), math.inf
    for column in columns:
        area = auc(truth[:, column] == 1, scores[:, column], weights)
        value, influence, size = value + area.value, influence + area.influence, min(size, area.size)
    mean_area = Share(value / len(columns), influence / len(columns), size)
    return {"auc": mean_area, "gini": rescaled(mean_area, slope=2, intercept=-1)}


def probability_statistics(truth: Floats, probabilities: Floats, weights: Floats) -> dict[str, Statistic]:
    """For shapes (rows, classes). The Brier score sums over the classes, and is halved for two."""
    squared = ((truth - probabilities) ** 2).sum(axis=1)
    if truth.shape[1] == 2:
        squared /= 2
    of_true_class = np.clip((truth * probabilities).sum(axis=1), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return {"brier": _mean_loss(squared, weights), "log-loss": _mean_loss(-np.log(of_true_class), weights)}


def accuracy(correct: Bools, weights: Floats) -> Statistic:
    return weighted_share(correct.astype(float), weights)


def error_statistics(actual: Floats, predicted: Floats, weights: Floats) -> dict[str, Statistic]:
    """RMSE, MAE and R², for shapes (rows,)."""
    squared = (actual - predicted) ** 2
    mean_squared = weighted_mean(squared, weights)
    root = math.sqrt(mean_squared.value)
    mean_absolute = _mean_loss(np.abs(actual - predicted), weights)
    statistics: dict[str, Statistic] = {
        "rmse": AtLeast(root, mean_squared.influence / (2 * root or 1), mean_absolute),
        "mae": mean_absolute,
    }
    if np.ptp(actual) > 0:
        statistics["r2"] = _explained(squared, (actual - np.average(actual, weights=weights)) ** 2, weights)
    return statistics


def deviance_statistics(actual: Floats, expected: Floats, exposures: Floats, weights: Floats) -> dict[str, Statistic]:
    """The mean Poisson deviance of totals (rows,), and the share of one common rate's deviance that it saves."""
    if (actual < 0).any() or (expected <= 0).any():
        return {}
    deviances = _poisson_deviances(actual, expected)
    statistics: dict[str, Statistic] = {"poisson-deviance": _mean_loss(deviances, weights)}
    if np.ptp(actual / exposures) > 0:
        common_rate = (weights @ actual) / (weights @ exposures)
        of_common_rate = _poisson_deviances(actual, common_rate * exposures)
        statistics["deviance-explained"] = _explained(deviances, of_common_rate, weights)
    return statistics


def total_statistics(actual: Floats, expected: Floats, weights: Floats) -> dict[str, Statistic]:
    """Σ w actual / Σ w expected, for shapes (rows,), where that ratio means something."""
    if (actual < 0).any() or weights @ expected <= 0:
        return {}
    ratio = ratio_of_sums(weights * actual, weights * expected)
    event = event_size(weights * actual) / float(weights @ expected)
    return {"actual-over-expected": Rate(ratio.value, ratio.influence, event)}


def _poisson_deviances(actual: Floats, expected: Floats) -> Floats:
    return np.asarray(2 * (xlogy(actual, actual / expected) - actual + expected))


def _mean_loss(losses: Floats, weights: Floats) -> Statistic:
    mean = weighted_mean(losses, weights)
    return Positive(mean.value, mean.influence)


def _explained(losses: Floats, constant_losses: Floats, weights: Floats) -> Statistic:
    """1 − Σ w loss / Σ w loss of the best constant. That constant is a minimum, so its own error has no influence."""
    left = ratio_of_sums(weights * losses, weights * constant_losses)
    return rescaled(Positive(left.value, left.influence), slope=-1, intercept=1)
