"""Changes in one model's decision, prediction, contributions and profiles for one instance."""

import math
from collections.abc import Iterator
from itertools import zip_longest

from reportgen.diff.changes import NOISE_ERRORS, Change, ReportPair
from reportgen.diff.curves import widest_move
from reportgen.results.explanations import DEFAULT_REFERENCE, Explanation
from reportgen.results.numbers import listing
from reportgen.results.phrasing import Phrasing

Moves = dict[str | None, str]  # texts by player, largest first; None stands for the baseline


def explanation_changes(pair: ReportPair, model: str, old_name: str, new_name: str) -> Iterator[Change]:
    old, new = pair.old.by_reference[model, old_name], pair.new.by_reference[model, new_name]
    before, after = old[DEFAULT_REFERENCE], new[DEFAULT_REFERENCE]
    subject, suffix = pair.subject(model, new_name), pair.scale_suffix
    allowed = max(pair.tolerance, pair.old.rounding(before), pair.new.rounding(after))
    moves: dict[str, Moves] = {}
    if pair.same_scale:
        moves = {name: _moves(pair, old[name], new[name], allowed) for name in new if name in old}

    if before.decision and after.decision:
        clauses = [f"{before.decision} → {after.decision}"] if before.decision != after.decision else []
        clauses += _reason_changes(before, after, moves.get(DEFAULT_REFERENCE, {}), pair.say)
        if clauses:
            yield Change("Decisions", f"{subject}: {'; '.join(clauses)}")
    if not pair.same_scale:
        return

    if abs(after.prediction - before.prediction) > allowed:
        yield Change("Predictions", f"{subject}: {pair.level_move(before.prediction, after.prediction)}{suffix}")
    for name, moved in moves.items():
        if moved:
            against = "" if name == DEFAULT_REFERENCE else f", against {name}"
            yield Change("Contributions", f"{subject}{against}: {listing(moved.values(), 4)}{suffix}")

    earlier = pair.old.profiles_of[model, old_name]
    widest = [
        widest_move(earlier[name], profile, allowed, pair)
        for name, profile in pair.new.profiles_of[model, new_name].items()
        if name in earlier
    ]
    texts = [text for _, text in sorted(filter(None, widest), reverse=True)]
    if texts:
        yield Change("Curves", f"{subject}: {listing(texts, 3)}{suffix}")


def _moves(pair: ReportPair, before: Explanation, after: Explanation, allowed: float) -> Moves:
    old_reference, new_reference = pair.old.references[before.reference], pair.new.references[after.reference]
    # The same rows make the same error in both builds, so it cancels and only the orderings' is left.
    same_rows = old_reference.rows == new_reference.rows and old_reference.background == new_reference.background
    same_rows = same_rows and old_reference.rows_used(before.model) == new_reference.rows_used(after.model)
    earlier = {part.feature: part for part in before.contributions}
    moves: list[tuple[float, str | None, str]] = []
    for new in after.contributions:
        old = earlier.get(new.feature)
        if old is None:
            continue
        error = math.hypot(old.ordering_error, new.ordering_error) if same_rows else math.hypot(old.error, new.error)
        size = abs(new.value - old.value)
        if size > max(allowed, NOISE_ERRORS * error):
            moves.append(
                (size, new.feature, f"{pair.say.feature(new.feature)} {pair.contribution_move(old.value, new.value)}")
            )
    error = 0 if same_rows else math.hypot(before.baseline_error, after.baseline_error)
    size = abs(after.baseline - before.baseline)
    if size > max(allowed, NOISE_ERRORS * error):
        moves.append((size, None, f"the baseline {pair.level_move(before.baseline, after.baseline)}"))
    return {player: text for _, player, text in sorted(moves, key=lambda move: -move[0])}


def _reason_changes(before: Explanation, after: Explanation, moved: Moves, say: Phrasing) -> list[str]:
    """Another order is news only where a contribution behind it really moved."""
    in_both = {part.feature for part in before.contributions} & {part.feature for part in after.contributions}
    for position, (old, new) in enumerate(zip_longest(before.reasons, after.reasons)):
        if old != new and any(name in moved or name not in in_both for name in (old, new) if name):
            if position == 0:
                before_text, after_text = (say.feature(name) if name else "none" for name in (old, new))
                return [f"top reason was {before_text}, is now {after_text}"]
            before_text, after_text = (", ".join(map(say.feature, side.reasons)) for side in (before, after))
            return [f"reasons were {before_text}, are now {after_text}"]
    return []
