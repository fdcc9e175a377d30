"""Says how a feature's effect within the data stands to its partial dependence."""

import math
from collections.abc import Iterable, Sequence

from reportgen.analyses.ale.records import AleCurve, Omission
from reportgen.results.numbers import listing, number, percent
from reportgen.results.phrasing import Phrasing

# As shares of the larger curve's size: how near the curves must lie to agree, and how narrow their intervals be.
AGREEING_DISTANCE = 0.2
AGREEING_HALF_WIDTH = 0.5
SAME_SHAPE = 0.9  # the correlation of the curves

HOLDS = "holds up"
FLAT = "is nil"
UNCERTAIN = "is too uncertain to judge"
_OBSTACLES = {
    "too few rows": "Too few rows measure the effect of {}.",
    "constant": "No effect can be measured for {}, for want of a second value.",
    "only feature": "{} is the only feature, so its profile makes no unrealistic rows.",
}


def verdict(curve: AleCurve, rounding: float) -> str:
    """A predicate for "the effect". `rounding` is the size below which a curve is flat."""
    dependence = curve.dependence
    size = max(curve.size, dependence.size)
    half_width = _root_mean_square(map(math.hypot, curve.half_widths, dependence.half_widths), curve.shares)
    if max(size, half_width) <= rounding:
        return FLAT
    pairs = list(zip(curve.predictions, dependence.predictions, strict=True))
    distance = _root_mean_square((local - partial for local, partial in pairs), curve.shares)
    if distance <= AGREEING_DISTANCE * size and half_width <= AGREEING_HALF_WIDTH * size:
        return HOLDS
    if distance <= max(half_width, rounding):
        return UNCERTAIN
    if curve.size <= rounding:
        return "is nil, unlike the mean profile"
    if dependence.size > rounding:
        covariance = sum(share * local * partial for share, (local, partial) in zip(curve.shares, pairs, strict=True))
        correlation = covariance / (curve.size * dependence.size)
        both_are_clear = curve.size > curve.size_half_width and dependence.size > dependence.size_half_width
        if correlation <= -SAME_SHAPE and both_are_clear:
            return "runs against the mean profile"
        if correlation >= SAME_SHAPE and both_are_clear:
            return _by_size(curve)
    return "differs from the mean profile"


def _root_mean_square(values: Iterable[float], shares: Sequence[float]) -> float:
    return math.sqrt(sum(share * value**2 for share, value in zip(shares, values, strict=True)))


def _by_size(curve: AleCurve) -> str:
    """The ratio of the sizes, with a 95% interval that is symmetric in its logarithm."""
    dependence = curve.dependence
    ratio = curve.size / dependence.size
    factor = math.exp(math.hypot(curve.size_half_width / curve.size, dependence.size_half_width / dependence.size))
    low, high = ratio / factor, ratio * factor
    if low <= 1 <= high:
        return "differs from the mean profile"
    if high < 1:
        amounts, comparison = [percent(1 - value) for value in (ratio, high, low)], "smaller than"
    elif high < 2:
        amounts, comparison = [percent(value - 1) for value in (ratio, low, high)], "larger than"
    else:
        amounts, comparison = [number(value, 2) for value in (ratio, low, high)], "times as large as"
    amount, least, most = amounts
    interval = "" if least == most else f" ({least} to {most})"
    return f"is {amount}{interval} {comparison} the mean profile shows"


def findings(curves: Sequence[AleCurve], rounding: float, say: Phrasing) -> str:
    """One sentence, in which features with one verdict stand together."""
    by_verdict: dict[str, list[str]] = {}
    for curve in curves:
        by_verdict.setdefault(verdict(curve, rounding), []).append(curve.feature)
    clauses: list[str] = []
    for predicate, names in by_verdict.items():
        subject = "that of" if clauses else "the mean effect of"
        each = "each of " if len(names) > 1 else ""
        clauses.append(f"{subject} {each}{listing(map(say.feature, names))} {predicate}")
    scale = say.judged_on(None)
    opening = f"Within the data and{scale}" if scale else "Within the data"
    return f"{opening}, {'; '.join(clauses)}."


def notes(omissions: Sequence[Omission], say: Phrasing) -> list[str]:
    sentences = []
    for reason, sentence in _OBSTACLES.items():
        names = [omission.feature for omission in omissions if omission.reason == reason]
        if names:
            sentences.append(sentence.format(say.features(names)))
    return sentences
