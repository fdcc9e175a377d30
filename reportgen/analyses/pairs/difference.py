"""What moved in the pairs between two reports."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from reportgen.analyses.pairs.records import Pair
from reportgen.analyses.pairs.wording import pair_name
from reportgen.diff.changes import NOISE_ERRORS, ReportPair, move_text, share_move
from reportgen.results.estimates import Estimate

if TYPE_CHECKING:
    from reportgen.analyses.pairs.result import PairsResult

_HALF_WIDTH_ERRORS = 1.96
_LINK_ROUNDING = 100  # taking a prediction back through its link magnifies its rounding

Entry = tuple[str, Estimate, Estimate]  # a name, the old value and the new


def moves(old: "PairsResult", new: "PairsResult", reports: ReportPair) -> Iterator[str]:
    """Moves beyond rounding and noise: the share, then the pairs, then the instances, each the largest first."""
    if old.obstacle or new.obstacle:
        if not (old.obstacle and new.obstacle):
            yield "interactions are no longer measured" if new.obstacle else "interactions are now measured"
        return
    same_draws = _same_draws(old, new, reports)
    relative = max(_LINK_ROUNDING * reports.rounding.relative, reports.tolerance)
    if old.share and new.share and _differ(old.share, new.share, relative, same_draws=same_draws):
        yield f"the share of interaction {share_move(old.share.value, new.share.value)}"

    allowed = max(reports.rounding.absolute, reports.tolerance) if new.scale == "prediction" else relative
    shown = math.exp if new.scale == "log" else float
    for entries in (_strengths(old, new, reports), _indices(old, new, reports)):
        moved = [
            (-abs(after.value - before.value), f"{name} {move_text(shown(before.value), shown(after.value))}")
            for name, before, after in entries
            if _differ(before, after, allowed, same_draws=same_draws)
        ]
        yield from (text for _, text in sorted(moved))


def _same_draws(old: "PairsResult", new: "PairsResult", reports: ReportPair) -> bool:
    old_model, new_model = reports.old.model_named[new.model], reports.new.model_named[new.model]
    same_players = set(old_model.features) == set(new_model.features) and reports.old.groups == reports.new.groups
    same_weights = reports.old.data.weight == reports.new.data.weight
    return reports.same_draws and same_players and same_weights and (old.route, old.budget) == (new.route, new.budget)


def _strengths(old: "PairsResult", new: "PairsResult", reports: ReportPair) -> Iterator[Entry]:
    """Of the pairs that both list."""
    earlier: dict[frozenset[str], Pair] = {frozenset(pair.features): pair for pair in old.pairs}
    for pair in new.pairs:
        before = earlier.get(frozenset(pair.features))
        if before is not None:
            yield pair_name(pair.features, reports.say), before.estimate, pair.estimate


def _indices(old: "PairsResult", new: "PairsResult", reports: ReportPair) -> Iterator[Entry]:
    new_names = {before.name: after.name for before, after in reports.instances}
    earlier = {(new_names.get(index.instance), frozenset(index.features)): index for index in old.interactions}
    for index in new.interactions:
        before = earlier.get((index.instance, frozenset(index.features)))
        if before is not None:
            yield f"{pair_name(index.features, reports.say)} for {index.instance}", before, index


def _differ(old: Estimate, new: Estimate, allowed: float, *, same_draws: bool) -> bool:
    """Two estimates from the same draws share their noise."""
    errors = _error(old), _error(new)
    noise = 0.0 if same_draws and all(errors) else NOISE_ERRORS * math.hypot(*errors)
    return abs(new.value - old.value) > allowed + noise


def _error(estimate: Estimate) -> float:
    """From the longer side of the interval, since the other may be cut off at 0."""
    return max(estimate.high - estimate.value, estimate.value - estimate.low) / _HALF_WIDTH_ERRORS
