"""Every metric of how well predictions fit a target. A new one is one entry in `METRICS`.

The values are those of `sklearn.metrics`. Each function returns a `Statistic`, which holds the rows' influences on the
value and knows the form of its interval, or None where the values rule the metric out.
"""

from __future__ import annotations

import importlib
import math
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal


class _OnFirstUse:
    """A heavy module. The spec and the results read the table of metrics, and must open without NumPy."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(importlib.import_module(self._name), attribute)


if TYPE_CHECKING:
    import numpy as np
    from scipy import special

    from reportgen.core.arrays import Bools, Floats, Ints
    from reportgen.stats import disclosure, influence, means
    from reportgen.stats.influence import Share, Statistic
else:
    np, special = _OnFirstUse("numpy"), _OnFirstUse("scipy.special")
    influence, means = _OnFirstUse("reportgen.stats.influence"), _OnFirstUse("reportgen.stats.means")
    disclosure = _OnFirstUse("reportgen.stats.disclosure")

_LEAST_PROBABILITY = sys.float_info.epsilon  # where scikit-learn clips for the log loss
_SLOPE_CLIP = 1e-6  # a probability of exactly 0 or 1 has no log-odds
_MOST_STEPS = 100
_MOST_NEWTON_STEPS = 25
_KS_BIAS = 0.4  # the factor in its expansion, as found by simulation


@dataclass(frozen=True)
class Form:
    """What the predictions are, which settles the metrics that apply."""

    classes: tuple[str, ...] = ()  # none for a regression
    column: int | None = 0  # of the explained output; None where several classes have none
    probabilities: bool = False
    rates: bool = False  # for a unit of exposure, where the target is a total
    cutoff: float | None = None  # of the decision, in the explained output
    # A regression predicts the mean, unless it has one of these levels.
    quantile: float | None = None
    expectile: float | None = None
    # A score that only ranks. A descending one is negated in `Scored` and `cutoff`, so that all rise with the class.
    ranking: Literal["ascending", "descending"] | None = None
    needs_cutoff: bool = False  # without one it decides nothing, not even by its leading class

    @property
    def sign(self) -> int:
        """A prediction here times this is the model's own, to be shown."""
        return -1 if self.ranking == "descending" else 1


@dataclass(frozen=True, eq=False)
class Scored:
    """One model's predictions beside the target. All rows count and have a target."""

    form: Form
    predictions: Floats  # rows × outputs
    truth: Floats  # in the same shape: the target, or an indicator for each class
    weights: Floats  # of totals, by row
    exposures: Floats  # by row; all 1 unless the predictions are rates

    def at(self, rows: Bools | Ints) -> Scored:
        return Scored(self.form, self.predictions[rows], self.truth[rows], self.weights[rows], self.exposures[rows])

    @cached_property
    def actual(self) -> Floats:
        return self.truth[:, self.form.column]

    @cached_property
    def expected(self) -> Floats:
        """The predictions as totals."""
        return self.predictions[:, self.form.column] * self.exposures

    @cached_property
    def constant(self) -> Scored:
        """The same rows, with the one prediction that serves them best."""
        rates, weights = self.truth / self.exposures[:, None], self.weights * self.exposures
        best: Any
        if self.form.quantile:
            best = quantile(rates[:, 0], weights, self.form.quantile)
        elif self.form.expectile:
            best = expectile(rates[:, 0], weights, self.form.expectile).value
        else:
            best = (self.weights @ self.truth) / weights.sum()
        # A share cannot be held to a cutoff in points, so there the commoner class is predicted.
        form = replace(self.form, cutoff=0.5) if self.form.ranking and self.form.cutoff is not None else self.form
        return replace(self, form=form, predictions=np.broadcast_to(best, self.truth.shape))

    @cached_property
    def mean_auc(self) -> Share | None:
        """Over the classes that occur, each against the rest. Of two classes, either gives the same."""
        explained = self.form.column if len(self.form.classes) == 2 else None
        columns = range(len(self.form.classes)) if explained is None else [explained]
        columns = [column for column in columns if np.ptp(self.truth[:, column]) > 0]
        value, influences, size = 0.0, np.zeros(len(self.truth)), math.inf
        for column in columns:
            area = auc(self.truth[:, column] == 1, self.predictions[:, column], self.weights)
            value, influences, size = value + area.value, influences + area.influence, min(size, area.size)
        return influence.Share(value / len(columns), influences / len(columns), size) if columns else None

    @cached_property
    def ranked(self) -> tuple[Ints, Floats, Floats] | None:
        """Each row's rank among the distinct scores, from the one that speaks most for the explained class.

        Then, by rank, the weight of that class's rows and of the others. None unless there are both.
        """
        if not np.ptp(self.actual):
            return None
        _, ranks = np.unique(-self.expected, return_inverse=True)
        positives, negatives = (np.bincount(ranks, self.weights * own) for own in (self.actual, 1 - self.actual))
        return ranks, np.asarray(positives, dtype=float), np.asarray(negatives, dtype=float)

    def classified(self) -> tuple[Ints, Ints]:
        """Each row's actual and predicted class: 0 from the cutoff up and 1 below it, or else the leading class."""
        cutoff = self.form.cutoff
        if cutoff is None:
            return self.truth.argmax(axis=1), self.predictions.argmax(axis=1)
        is_below = self.actual == 0 if self.form.classes else self.actual < cutoff
        return is_below.astype(np.intp), (self.expected < cutoff).astype(np.intp)


def measure(scored: Scored, names: Collection[str] | None = None) -> dict[str, Statistic]:
    """Those of the named metrics, by default all, that these rows have. They come in the table's order."""
    scored = replace(scored)  # so that what the metrics share is freed afterwards
    wanted = [name for name in applicable(scored.form) if names is None or name in names]
    return {name: found for name in wanted if (found := METRICS[name].function(scored)) is not None}


def applicable(form: Form) -> list[str]:
    return [name for name, metric in METRICS.items() if metric.applies.test(form)]


def auc(positive: Bools, scores: Floats, weights: Floats | None = None) -> Share:
    """The chance that a positive row outscores a negative one, with ties as a half. All shapes are (rows,).

    It is the mean, over either class, of the share of the other class that a row is rightly ordered against. Those
    shares also give the influences (DeLong, DeLong and Clarke-Pearson, Biometrics, 1988).
    """
    counts = np.ones(len(scores)) if weights is None else weights
    _, ranks = np.unique(scores, return_inverse=True)

    def share_below(rows: Bools) -> Floats:
        at_rank = np.bincount(ranks, counts * rows)
        return np.asarray((np.cumsum(at_rank) - at_rank / 2) / at_rank.sum())

    negative = ~positive
    of_positives = influence.weighted_mean(share_below(negative)[ranks[positive]], counts[positive])
    of_negatives = influence.weighted_mean(1 - share_below(positive)[ranks[negative]], counts[negative])
    influences = np.empty(len(scores))
    influences[positive], influences[negative] = of_positives.influence, of_negatives.influence
    size = min(means.effective_size(counts[positive]), means.effective_size(counts[negative]))
    # Sums of weights leave a perfect ranking a rounding error away from 0 or 1.
    return influence.Share(round(of_positives.value, 13), influences, size)


def quantile(values: Floats, weights: Floats, level: float) -> float:
    """The one of the values (rows,) that has the least pinball loss."""
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))


def expectile(values: Floats, weights: Floats, level: float) -> Statistic:
    """The mean of values (rows,) where those above it weigh `level`, the rest 1 − level (Newey and Powell, 1987)."""
    found = influence.weighted_mean(values, weights)
    for _ in range(_MOST_STEPS):
        before, found = found, influence.weighted_mean(values, weights * _tilts(values - found.value, level))
        if found.value == before.value:
            break
    return found


def _tilts(errors: Floats, level: float | None) -> Floats:
    assert level is not None
    return np.where(errors > 0, level, 1 - level)


Loss = Callable[[Scored], "Floats | None"]  # of each row, (rows,)


def _squared_errors(rows: Scored) -> Floats:
    return (rows.actual - rows.expected) ** 2


def _absolute_errors(rows: Scored) -> Floats:
    return np.abs(rows.actual - rows.expected)


def _brier_losses(rows: Scored) -> Floats:
    """Summed over the classes, and halved for two."""
    squared: Floats = ((rows.truth - rows.predictions) ** 2).sum(axis=1)
    return squared / 2 if len(rows.form.classes) == 2 else squared


def _log_losses(rows: Scored) -> Floats:
    of_true_class: Floats = (rows.truth * rows.predictions).sum(axis=1)
    return -np.log(np.clip(of_true_class, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))


def _deviances(rows: Scored) -> Floats | None:
    """Poisson's: 2 (y log(y / m) − y + m)."""
    if (rows.actual < 0).any() or (rows.expected <= 0).any():
        return None
    return np.asarray(2 * (special.xlogy(rows.actual, rows.actual / rows.expected) - rows.actual + rows.expected))


def _pinball_losses(rows: Scored) -> Floats:
    return _tilts(rows.actual - rows.expected, rows.form.quantile) * _absolute_errors(rows)


def _expectile_losses(rows: Scored) -> Floats:
    """With an exposure, that of the rate times the exposure."""
    return _tilts(rows.actual - rows.expected, rows.form.expectile) * _squared_errors(rows) / rows.exposures


# From the rows to a statistic.


def _mean(loss: Loss, rows: Scored) -> Statistic | None:
    if (losses := loss(rows)) is None:
        return None
    mean = influence.weighted_mean(losses, rows.weights)
    return influence.Positive(mean.value, mean.influence)


def _explained(loss: Loss, rows: Scored) -> Statistic | None:
    """1 − Σ w loss / Σ w loss of the best constant. That constant is a minimum, so its own error has no influence."""
    own = loss(rows)
    if own is None or not np.ptp(rows.actual / rows.exposures) or (of_constant := loss(rows.constant)) is None:
        return None
    left = influence.ratio_of_sums(rows.weights * own, rows.weights * of_constant)
    return influence.rescaled(influence.Positive(left.value, left.influence), slope=-1, intercept=1)


def _gini(rows: Scored) -> Statistic | None:
    return rows.mean_auc and influence.rescaled(rows.mean_auc, slope=2, intercept=-1)


def _rmse(rows: Scored) -> Statistic:
    squared = influence.weighted_mean(_squared_errors(rows), rows.weights)
    root = math.sqrt(squared.value)
    return influence.Positive(root, squared.influence / (2 * root or 1), floor=_mean(_absolute_errors, rows))


def _r2(rows: Scored) -> Statistic | None:
    """Of the totals, against their own mean."""
    totals = Scored(Form(), rows.expected[:, None], rows.truth, rows.weights, np.ones(len(rows.truth)))
    return _explained(_squared_errors, totals)


def _accuracy(rows: Scored) -> Statistic:
    actual, predicted = rows.classified()
    return influence.weighted_share((actual == predicted).astype(float), rows.weights)


def _agreement(rows: Scored, *, positive: bool, by_decision: bool = False) -> Statistic | None:
    """The share that is decided rightly, of the rows on one side: by their actual class, or by the decision."""
    says_positive = rows.classified()[1] == (rows.form.column if rows.form.cutoff is None else 0)
    actual, decided = rows.actual == positive, says_positive == positive
    events, among = (actual, decided) if by_decision else (decided, actual)
    return influence.share_among(events, among, rows.weights) if among.sum() >= disclosure.LEAST_ROWS else None


def _ks(rows: Scored) -> Statistic | None:
    """The widest gap between the two classes' distribution functions, with the influences at the place of that gap.

    Picking the widest overstates it, by about s (s / KS)^⅓ for s² = 1 / n₁ + 1 / n₀: the rate of Kim and Pollard, 1990.
    """
    if rows.ranked is None:
        return None
    ranks, positives, negatives = rows.ranked
    # Rounded, so that the last digits of sums do not choose between equal gaps.
    gaps = (np.cumsum(positives) / positives.sum() - np.cumsum(negatives) / negatives.sum()).round(12)
    widest = int(np.abs(gaps).argmax())
    first, second = (influence.share_among(ranks <= widest, rows.actual == own, rows.weights) for own in (1, 0))
    value, size = abs(float(gaps[widest])), 1 / (1 / first.sample.size + 1 / second.sample.size)
    bias = _KS_BIAS * size ** (-2 / 3) / value ** (1 / 3) * math.sqrt(1 - value**2) if value else 0.0
    return influence.Maximum(value, np.sign(gaps[widest]) * (first.influence - second.influence), size, bias)


def _average_precision(rows: Scored) -> Statistic | None:
    """The mean, over the positive rows, of the precision at a row's own score.

    A row has influence as one of those, and as part of the precision at every score up to its own.
    """
    if rows.ranked is None:
        return None
    ranks, positives, negatives = rows.ranked
    flagged, shares = np.cumsum(positives + negatives), positives / positives.sum()
    precisions = np.cumsum(positives) / flagged
    value = float(shares @ precisions)
    gain, dilution = (np.cumsum((shares * part / flagged)[::-1])[::-1] for part in (1, precisions))
    as_positive = (precisions - value) / positives.sum() + gain
    influences = rows.weights * (rows.actual * as_positive[ranks] - dilution[ranks])
    return influence.Share(round(value, 13), influences, means.effective_size(rows.weights[rows.actual == 1]))


def _calibration_slope(rows: Scored) -> Statistic | None:
    """The slope of the target on the prediction (Cox, 1958): logistic on log-odds, Poisson on log rates, or linear.

    None where it has no finite value, as when the scores part the classes completely.
    """
    form, predicted = rows.form, rows.predictions[:, rows.form.column]
    actual, weights = rows.actual / rows.exposures, rows.weights * rows.exposures
    if not np.ptp(actual) or (form.rates and (predicted.min() <= 0 or actual.min() < 0)):
        return None
    link = special.logit if form.classes else np.log if form.rates else np.asarray
    margins = link(np.clip(predicted, _SLOPE_CLIP, 1 - _SLOPE_CLIP) if form.classes else predicted)
    if np.ptp(margins) <= 1e-9 * np.abs(margins).max():
        return None
    fitted, slope = np.full(len(actual), link(means.mean(actual, weights))), 0.0
    with np.errstate(all="ignore"):
        for _ in range(_MOST_NEWTON_STEPS):
            expected = special.expit(fitted) if form.classes else np.exp(fitted) if form.rates else fitted
            information = weights * (expected * (1 - expected) if form.classes else expected if form.rates else 1)
            centred, errors = margins - information @ margins / information.sum(), weights * (actual - expected)
            curvature = information * centred**2
            terms = errors * centred / curvature.sum()
            step = float(terms.sum())
            if abs(step) < 1e-10 * max(abs(slope), 1):
                leverage = curvature / curvature.sum() + information / information.sum()
                return influence.Statistic(slope + step, terms / np.where(leverage < 1 - 1e-9, 1 - leverage, 1))
            fitted, slope = fitted + errors.sum() / information.sum() + step * centred, slope + step
    return None


def _coverage(rows: Scored) -> Statistic:
    """The share of rows whose target is at most the prediction."""
    return influence.weighted_share((rows.actual <= rows.expected).astype(float), rows.weights * rows.exposures)


def _actual_over_expected(rows: Scored) -> Statistic | None:
    expected = float(rows.weights @ rows.expected)
    if (rows.actual < 0).any() or expected <= 0:
        return None
    actual = rows.weights * rows.actual
    ratio = influence.ratio_of_sums(actual, rows.weights * rows.expected)
    return influence.Rate(ratio.value, ratio.influence, influence.event_size(actual) / expected)


@dataclass(frozen=True)
class Applies:
    text: str  # to follow "it is for"
    test: Callable[[Form], bool]


@dataclass(frozen=True)
class Metric:
    label: str  # as it stands inside a sentence
    best: Literal["higher", "lower", "near 1", "near its quantile"]
    applies: Applies
    function: Callable[[Scored], Statistic | None]
    in_target_units: bool = False

    @property
    def heading(self) -> str:
        return self.label[0].upper() + self.label[1:]


_CLASSIFIER = Applies("a classifier", lambda form: bool(form.classes))
_PROBABILITIES = Applies("class probabilities", lambda form: form.probabilities)
_NUMBERS = Applies("a regression or a rate", lambda form: not form.classes)
_COUNTS = Applies(
    "a target that is never negative and varies, with predictions above 0 that are not of classes", _NUMBERS.test
)
_QUANTILE = Applies("a model of a quantile", lambda form: form.quantile is not None)
_EXPECTILE = Applies("a model of an expectile", lambda form: form.expectile is not None)
_DECISIONS = Applies(
    "a classifier, or a ranking score or a regression with a cutoff and no exposure",
    lambda form: bool(form.classes and not form.needs_cutoff) or (form.cutoff is not None and not form.rates),
)
_ONE_CLASS = Applies("a classifier with output.class", lambda form: bool(form.classes) and form.column is not None)
_DECIDED_CLASS = Applies(
    "a classifier with output.class or a ranking score with a cutoff, and five rows or more to count among",
    lambda form: _ONE_CLASS.test(form) and _DECISIONS.test(form),
)
_TOTALS = Applies(
    "the probability of one class, or a target that is never negative",
    lambda form: not form.classes or (form.probabilities and form.column is not None),
)
_MEANS = Applies(
    "the probability of one class or a predicted mean, which varies and does not part the outcomes completely",
    lambda form: _TOTALS.test(form) and not (form.quantile or form.expectile),
)

# In the order of a table's columns.
METRICS = {
    "auc": Metric("AUC", "higher", _CLASSIFIER, lambda rows: rows.mean_auc),
    "gini": Metric("Gini", "higher", _CLASSIFIER, _gini),
    "ks": Metric("KS", "higher", _ONE_CLASS, _ks),
    "average-precision": Metric("average precision", "higher", _ONE_CLASS, _average_precision),
    "brier": Metric("Brier score", "lower", _PROBABILITIES, partial(_mean, _brier_losses)),
    "log-loss": Metric("log loss", "lower", _PROBABILITIES, partial(_mean, _log_losses)),
    "pinball-loss": Metric("pinball loss", "lower", _QUANTILE, partial(_mean, _pinball_losses), in_target_units=True),
    "pinball-explained": Metric("pinball loss explained", "higher", _QUANTILE, partial(_explained, _pinball_losses)),
    "coverage": Metric("coverage", "near its quantile", _QUANTILE, _coverage),
    "expectile-loss": Metric(
        "expectile loss", "lower", _EXPECTILE, partial(_mean, _expectile_losses), in_target_units=True
    ),
    "expectile-explained": Metric(
        "expectile loss explained", "higher", _EXPECTILE, partial(_explained, _expectile_losses)
    ),
    "poisson-deviance": Metric("Poisson deviance", "lower", _COUNTS, partial(_mean, _deviances), in_target_units=True),
    "deviance-explained": Metric("deviance explained", "higher", _COUNTS, partial(_explained, _deviances)),
    "rmse": Metric("RMSE", "lower", _NUMBERS, _rmse, in_target_units=True),
    "mae": Metric("MAE", "lower", _NUMBERS, partial(_mean, _absolute_errors), in_target_units=True),
    "r2": Metric("R²", "higher", _NUMBERS, _r2),
    "accuracy": Metric("accuracy", "higher", _DECISIONS, _accuracy),
    "precision": Metric("precision", "higher", _DECIDED_CLASS, partial(_agreement, positive=True, by_decision=True)),
    "recall": Metric("recall", "higher", _DECIDED_CLASS, partial(_agreement, positive=True)),
    "specificity": Metric("specificity", "higher", _DECIDED_CLASS, partial(_agreement, positive=False)),
    "actual-over-expected": Metric("actual over expected", "near 1", _TOTALS, _actual_over_expected),
    "calibration-slope": Metric("calibration slope", "near 1", _MEANS, _calibration_slope),
}

if TYPE_CHECKING:
    MetricName = str
    ErrorName = str
    UnitlessName = str
else:
    MetricName = Literal[tuple(METRICS)]
    ErrorName = Literal[tuple(name for name, metric in METRICS.items() if metric.in_target_units)]
    UnitlessName = Literal[tuple(name for name, metric in METRICS.items() if not metric.in_target_units)]


# A model's record stores its main metrics under their headings.
NAMES_BY_HEADING = {metric.heading: name for name, metric in METRICS.items()}
NAMES_BY_HEADING["Actual / expected"] = "actual-over-expected"
