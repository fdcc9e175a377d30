"""The statistics behind the search for flaws. Every array has a row for each row of data, and weights are above 0."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit

from reportgen.core.arrays import Floats, Ints
from reportgen.stats.means import deviation, mean
from reportgen.stats.metrics import auc

Link = Literal["identity", "log", "logit"]

_FOLDS = 5
_MOST_STEPS = 25
_RIDGE = 1e-3  # on standardised terms; it keeps a fit finite where the terms part the classes
_LARGEST_MARGIN = 30.0


@dataclass(frozen=True, eq=False)
class Regression:
    slopes: Floats  # one for each term
    errors: Floats  # their standard errors
    fitted: Floats  # by row, on the outcomes' scale


def regress(terms: list[Floats], outcomes: Floats, weights: Floats, link: Link) -> Regression:
    """A generalised linear model with an intercept, by Newton's method.

    Each error is the larger of the model's own and the sandwich's (White, 1980): the second allows for weights and for
    any variance, and the first for a term whose few rows happen to fit.
    """
    shares = weights / weights.mean()
    columns = np.column_stack(terms)
    scales = np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), 1)
    design = np.column_stack([np.ones(len(outcomes)), (columns - columns.mean(axis=0)) / scales])
    # A rate is fitted as a multiple of its mean, so that the steps do not depend on its unit.
    unit = float(mean(outcomes, shares)) if link == "log" else 1.0
    target, slopes = outcomes / unit, np.zeros(design.shape[1])
    ridge = _RIDGE * np.diag([1e-6] + [1.0] * len(terms))
    for _ in range(_MOST_STEPS):
        fitted, variances = _inverse(design @ slopes, link)
        inverse = np.linalg.inv((design.T * (shares * variances)) @ design + ridge)
        step = inverse @ (design.T @ (shares * (target - fitted)) - ridge @ slopes)
        reach = float(np.abs(design @ step).max())
        slopes += step / max(reach / 3, 1) if link == "log" else step
        if reach < 1e-8 or link == "identity":
            break
    fitted, variances = _inverse(design @ slopes, link)
    residuals = shares * (target - fitted)
    influences = (design * residuals[:, None]) @ inverse
    dispersion = (residuals**2).sum() / (shares * variances).sum() if link != "logit" else 1.0
    errors = np.sqrt(np.maximum((influences**2).sum(axis=0), dispersion * np.diag(inverse)))
    return Regression(slopes[1:] / scales, np.maximum(errors[1:] / scales, 1e-12), fitted * unit)


def _inverse(margins: Floats, link: Link) -> tuple[Floats, Floats]:
    """The means, and their derivatives by the margins."""
    if link == "identity":
        return margins, np.ones(len(margins))
    margins = np.clip(margins, -_LARGEST_MARGIN, _LARGEST_MARGIN)
    means = np.exp(margins) if link == "log" else expit(margins)
    return means, means if link == "log" else means * (1 - means)


def bin_means(codes: Ints, values: Floats, weights: Floats) -> Floats:
    """By code, from 0 to the largest; 0 for a code that no row has."""
    totals = np.bincount(codes, weights)
    return np.asarray(np.bincount(codes, weights * values) / np.where(totals > 0, totals, 1))


def score_alone(codes: Ints, outcomes: Floats, weights: Floats) -> float:
    """How well the rows' bins alone predict: the Gini for outcomes of 0 and 1, and else R².

    Each row gets the mean of its bin in the other folds, so that many small bins earn nothing. The rows are in random
    order, and no code is negative.
    """
    if not np.ptp(outcomes):
        return 0.0
    centred, folds = outcomes - mean(outcomes, weights), np.arange(len(codes)) % _FOLDS
    totals, sizes = (
        np.bincount(codes * _FOLDS + folds, each, (codes.max() + 1) * _FOLDS).reshape(-1, _FOLDS)
        for each in (weights * centred, weights)
    )
    totals, sizes = (each.sum(axis=1, keepdims=True) - each for each in (totals, sizes))
    return skill(np.divide(totals, sizes, out=np.zeros_like(totals), where=sizes > 0)[codes, folds], centred, weights)


def skill(predicted: Floats, outcomes: Floats, weights: Floats) -> float:
    """The Gini for outcomes of two values, and else R². The outcomes vary."""
    is_highest = outcomes == outcomes.max()
    if (is_highest | (outcomes == outcomes.min())).all():
        return 2 * auc(is_highest, predicted.round(12), weights).value - 1
    return 1 - float(mean((outcomes - predicted) ** 2, weights)) / deviation(outcomes, weights) ** 2


def ks_distance(first: Floats, second: Floats) -> float:
    """The largest gap between the distribution functions of two ascending arrays, neither of them empty."""
    points = np.concatenate([first, second])
    below = [np.searchsorted(each, points, "right") / len(each) for each in (first, second)]
    return float(np.abs(below[0] - below[1]).max())
