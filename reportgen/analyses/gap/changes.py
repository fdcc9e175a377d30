"""The figures of a gap that moved between two reports."""

import math
from collections.abc import Iterator

from reportgen.analyses.gap.result import GapSplit, Outcomes, Proxies
from reportgen.diff.changes import NOISE_ERRORS, ReportPair, move_text
from reportgen.results.base import Unit
from reportgen.results.numbers import told_apart

_AUC_NOISE = 0.02  # other training rows give other trees, which the interval does not cover


def has_moved(old: float, new: float, unit: Unit, pair: ReportPair, noise: float = 0.0) -> bool:
    return not pair.rounding.allows(old, new, unit) and abs(new - old) > max(pair.tolerance, noise)


def rate_move(name: str, old: float | None, new: float | None, pair: ReportPair) -> Iterator[str]:
    if old is not None and new is not None and has_moved(old, new, Unit.UNITLESS, pair):
        before, after = told_apart(100 * old, 100 * new)
        yield f"{name} {before}% → {after}%"


def figure_move(name: str, old: float | None, new: float | None, unit: Unit, pair: ReportPair) -> Iterator[str]:
    if old is not None and new is not None and has_moved(old, new, unit, pair):
        yield f"{name} {move_text(old, new)}"


def outcome_moves(old: Outcomes, new: Outcomes, pair: ReportPair) -> Iterator[str]:
    if pair.new.decision:
        yield from rate_move(f"share {pair.new.decision.adverse_outcome}", old.adverse_rate, new.adverse_rate, pair)
    yield from figure_move("mean prediction", old.mean, new.mean, Unit.PREDICTION, pair)


def gap_move(old: float | None, new: float | None, pair: ReportPair) -> Iterator[str]:
    if old is not None and new is not None and has_moved(old, new, Unit.PREDICTION, pair):
        yield f"gap {pair.contribution_move(old, new)}{pair.scale_suffix}"


def split_moves(old: GapSplit, new: GapSplit, pair: ReportPair) -> Iterator[str]:
    """The largest move first. Estimated parts must move by more than another seed could move them."""
    before = {part.feature: part for part in old.contributions}
    pairs = [(before[part.feature], part) for part in new.contributions if part.feature in before]
    for earlier, later in sorted(pairs, key=lambda parts: -abs(parts[1].value - parts[0].value)):
        noise = 0.0
        if not (old.exact and new.exact):
            noise = NOISE_ERRORS * math.hypot(earlier.standard_error, later.standard_error)
        if has_moved(earlier.value, later.value, Unit.PREDICTION, pair, noise):
            yield f"the part of {pair.say.feature(later.feature)} {pair.contribution_move(earlier.value, later.value)}"


def proxy_moves(old: Proxies | None, new: Proxies | None, pair: ReportPair) -> Iterator[str]:
    if old is None or new is None:
        return
    noise = _AUC_NOISE + NOISE_ERRORS * math.hypot(old.auc.standard_error, new.auc.standard_error)
    if has_moved(old.auc.value, new.auc.value, Unit.UNITLESS, pair, noise):
        yield f"the proxies’ score {move_text(old.auc.value, new.auc.value)}"
