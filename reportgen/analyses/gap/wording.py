"""Numbers and sentences about a gap."""

from collections.abc import Callable, Iterable

from reportgen.analyses.gap.result import GapSplit, Proxies
from reportgen.results.estimates import Estimate
from reportgen.results.numbers import listing, magnitude, number
from reportgen.results.phrasing import Phrasing

Format = Callable[[float], str]

_MOST_DECIMALS = 8
_NAMED_PROXIES = 3


def fixed(decimals: int, *, signed: bool = False) -> Format:
    def text(value: float) -> str:
        digits = f"{abs(value):,.{decimals}f}"
        if round(value, decimals) == 0:
            return digits
        if value < 0:
            return f"−{digits}"
        return f"+{digits}" if signed else digits

    return text


def column_format(values: Iterable[float], *, signed: bool = False, resolving: float = 0.0) -> Format:
    """One precision for a column: three digits of its largest number, and two of `resolving`."""
    decimals = 2 - magnitude(max(map(abs, values), default=0.0))
    if resolving:
        decimals = max(decimals, min(1 - magnitude(resolving), decimals + 3))
    if decimals > _MOST_DECIMALS:
        return lambda value: number(value, signed=signed)
    return fixed(max(decimals, 0), signed=signed)


def gap_format(values: Iterable[float], say: Phrasing) -> Format:
    """For gaps and their parts, which on the log scale are factors."""
    return say.contribution if say.in_factors else column_format(values, signed=True)


def rate(share: float) -> str:
    """Never 0.0% or 100.0% unless exactly so."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def interval(estimate: Estimate, text: Format) -> str:
    return f"{text(estimate.low)} to {text(estimate.high)}"


def beside_limit(estimate: Estimate, limit: float, decimals: int) -> str:
    """A check's figure with its interval, with enough decimals to show on which side of the limit each lies."""
    figures = [figure for figure in (estimate.value, estimate.low, estimate.high) if figure != limit]
    while decimals < _MOST_DECIMALS and any(round(figure, decimals) == round(limit, decimals) for figure in figures):
        decimals += 1
    text = fixed(decimals)
    return f"{text(estimate.value)} (95% interval {interval(estimate, text)})"


def leading_parts(split: GapSplit, estimate: Estimate, say: Phrasing) -> str:
    """A sentence on the two largest parts that go a gap's way, after a space; empty if it or they may be 0."""
    gap = estimate.value
    along = [part for part in split.ranked() if part.value * gap > 0]
    if estimate.covers(0) or not along or along[0].covers(0):
        return ""
    named = [part for part in along[:2] if not part.covers(0)]
    text = gap_format([gap, *(part.value for part in split.contributions)], say)
    parts = listing(f"{say.feature(part.feature)} makes {text(part.value)}" for part in named)
    quantity = "geometric mean prediction" if say.in_factors else f"mean {say.quantity}"
    sentence = f" Of the gap in the {quantity}, {text(gap)}, {parts}"
    total = sum(part.value for part in named)
    if abs(total) > abs(gap) and text(total) != text(gap) and any(part.value * gap < 0 for part in split.contributions):
        sentence += "; other features pull the other way"
    return f"{sentence}."


def proxy_sentence(proxies: Proxies, group: str, against: str, say: Phrasing) -> str:
    score = f"{proxies.auc.value:.2f} (95% interval {interval(proxies.auc, fixed(2))})"
    sentence = (
        f"At telling “{group}” from “{against}”, the model’s other features together score {score}, "
        "where 0.5 is chance and 1 is certainty."
    )
    if not proxies.features:
        return f"{sentence} None clearly does so alone."
    named = [f"{say.feature(proxy.feature)} ({proxy.value:.2f})" for proxy in proxies.features[:_NAMED_PROXIES]]
    return f"{sentence} The best alone {'are' if len(named) > 1 else 'is'} {listing(named)}."
