"""What changed in each part of the results."""

import math
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from reportgen.core.numbers import counted, listing, told_apart
from reportgen.review.changes import (
    NOISE_ERRORS,
    TABLE_SECTION,
    Change,
    ReportPair,
    comparison_differences,
    move_text,
    share_move,
    value_text,
)
from reportgen.review.effects import on_scale, pair_name
from reportgen.review.gaps import favourable_outcome
from reportgen.review.performance import group_label, results_in
from reportgen.review.reasons import answers_by_search, changes_text
from reportgen.review.wording import Phrasing, isolated
from reportgen.schema.base import Estimate, Unit, Value
from reportgen.schema.effects import AleCurve, AleResult, ConditionalResult, Effect, Pair, PairsResult, PopulationResult
from reportgen.schema.explanations import DEFAULT_REFERENCE, Counterfactual, Curve, Explanation, Flip, Line
from reportgen.schema.gaps import DisparityResult, DriftResult, Errors, GapSplit, Group, Outcomes, Proxies
from reportgen.schema.overlays import Charted, Surface, SurrogateResult
from reportgen.schema.performance import ChallengerResult, ErrorMetric, PerformanceResult
from reportgen.schema.records import Overview, Performance
from reportgen.schema.results import Results
from reportgen.schema.store import adverse_by_row
from reportgen.stats.metrics import METRICS

_ERRORS_IN_INTERVAL = 3.92  # standard errors from one end of a 95% interval to the other

Moves = dict[str | None, str]  # texts by player, largest first; None stands for the baseline

_AUC_NOISE = 0.02  # other training rows give other trees, which the interval does not cover

_LISTED_ROWS = 5


_ERRORS_IN_HALF_WIDTH = 1.96

_HALF_WIDTH_ERRORS = 1.96
_LINK_ROUNDING = 100  # taking a prediction back through its link magnifies its rounding

Entry = tuple[str, Estimate, Estimate]  # a name, the old value and the new


def widest_move(before: Line, after: Line, allowed: float, pair: ReportPair) -> tuple[float, str] | None:
    """The largest move at a grid point of both lines that is beyond `allowed` and the noise: its size and its text."""
    earlier = {value: point for point, value in enumerate(before.grid)}
    moves = []
    for point, value in enumerate(after.grid):
        if value in earlier:
            old, new = before.predictions[earlier[value]], after.predictions[point]
            noise = NOISE_ERRORS * math.hypot(_error(before, earlier[value]), _error(after, point))
            if abs(new - old) > max(allowed, noise):
                moves.append((value, old, new))
    if not moves:
        return None
    value, old, new = max(moves, key=lambda move: abs(move[2] - move[1]))
    return abs(new - old), f"{pair.say.feature(after.feature)} at {value_text(value)} ({pair.level_move(old, new)})"


def _error(line: Line, point: int) -> float:
    if isinstance(line, Curve) and line.low and line.high:
        return (line.high[point] - line.low[point]) / _ERRORS_IN_INTERVAL
    return 0.0


def curve_changes(old: Charted, new: Charted, pair: ReportPair) -> Iterator[Change]:
    """Of the curves that are not an instance's own profile, which is compared anyway; or else of the surface."""
    allowed = max(pair.tolerance, pair.rounding.absolute)
    if old.surface and new.surface and not new.curves:
        texts = _surface_moves(old.surface, new.surface, allowed)
    else:
        texts = _curve_moves(old, new, pair, allowed)
    if texts:
        yield Change("Comparisons", f"{pair.comparison_name(new)}: {listing(texts, 3)}{pair.scale_suffix}")


def _curve_moves(old: Charted, new: Charted, pair: ReportPair, allowed: float) -> list[str]:
    """Each curve's largest move, the largest first."""
    earlier = {(curve.label, curve.feature): curve for curve in old.curves}
    moves = []
    for curve in new.curves:
        before = earlier.get((curve.label, curve.feature))
        if before is None or _is_own_profile(curve, pair):
            continue
        move = widest_move(before, curve, allowed, pair)
        if move:
            size, text = move
            moves.append((size, f"{text} on the curve “{curve.label}”"))
    return [text for _, text in sorted(moves, reverse=True)]


def _surface_moves(before: Surface, after: Surface, allowed: float) -> list[str]:
    """The largest move at a grid point of both surfaces, if it is beyond `allowed`."""
    old, new = _by_grid_point(before), _by_grid_point(after)
    moved = [point for point in new if point in old and abs(new[point] - old[point]) > allowed]
    if not moved:
        return []
    point = max(moved, key=lambda point: abs(new[point] - old[point]))
    where = " and ".join(f"{name} at {value_text(value)}" for name, value in zip(after.features, point, strict=True))
    return [f"{where} ({move_text(old[point], new[point])})"]


def _by_grid_point(surface: Surface) -> dict[tuple[Value, Value], float]:
    return {
        (first, second): prediction
        for first, row in zip(surface.grids[0], surface.predictions, strict=True)
        for second, prediction in zip(surface.grids[1], row, strict=True)
    }


def _is_own_profile(curve: Curve, pair: ReportPair) -> bool:
    if curve.instance is None or curve.own is None:
        return False
    profile = pair.new.profiles_of[curve.model, curve.instance].get(curve.feature)
    return profile is not None and profile.output == curve.output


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


@comparison_differences.register
def charted_differences(result: Charted, old: Charted, pair: ReportPair) -> Iterator[Change]:
    """Its columns are explanations, which `diff` compares anyway, as it does the instances' own profiles."""
    return curve_changes(old, result, pair)


def flips_differences(pair: ReportPair) -> Iterator[Change]:
    for before, after in pair.instances:
        for model in pair.models:
            old = pair.old.flips_of.get((model, before.name), {})
            new = pair.new.flips_of.get((model, after.name), {})
            text = _describe_change(old, new)
            if text:
                yield Change("Flips", f"{pair.subject(model, after.name)}: {text}", role="detail")


def _describe_change(old: dict[str, Flip], new: dict[str, Flip]) -> str:
    gained, lost = [], []
    for name, flip in new.items():
        if name in old and old[name].value is None and flip.value is not None:
            gained.append(f"{name} at {value_text(flip.value)}")
        elif name in old and old[name].value is not None and flip.value is None:
            lost.append(name)
    clauses = []
    if gained:
        clauses.append(f"now flips with {listing(gained, 4, 'or')}")
    if lost:
        clauses.append(f"no longer flips with {listing(lost, 4, 'or')}")
    return "; ".join(clauses)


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


def overview_changes(pair: ReportPair) -> Iterator[Change]:
    earlier = {record.model: record for record in pair.old.overview}
    for new in pair.new.overview:
        old = earlier.get(new.model)
        if old is not None and new.model in pair.models and old.output == new.output:
            yield from _decision_changes(old, new, pair)
            yield from _prediction_changes(old, new, pair)


def _data_digest(results: Results) -> str | None:
    return next((file.sha256 for file in results.provenance.inputs if file.role == "data"), None)


def _on_same_data(old: Overview, new: Overview, pair: ReportPair) -> bool:
    """The same file is the same data, even to models that read other columns of it."""
    file = _data_digest(pair.new)
    same_file = file is not None and file == _data_digest(pair.old) and pair.old.data.id == pair.new.data.id
    return old.data_sha256 == new.data_sha256 or (same_file and pair.old.data.rows == pair.new.data.rows)


def _decision_changes(old: Overview, new: Overview, pair: ReportPair) -> Iterator[Change]:
    decision = pair.new.decision
    if decision is None or old.adverse_rate is None or new.adverse_rate is None:
        return
    name, outcome = pair.say.model(new.model), decision.adverse_outcome
    leads = new.model == pair.new.models[0].name
    rate = f"{outcome} {share_move(old.adverse_rate, new.adverse_rate)}"
    if not (old.decisions_sha256 and new.decisions_sha256 and _on_same_data(old, new, pair)):
        rows = f"on other data ({old.rows:,} → {counted(new.rows, 'row')})"
        # Only ids tell which rows of other data are the same cases.
        by_id = _swaps(new.model, outcome, pair) if pair.old.data.id and pair.new.data.id else None
        if by_id and old.decisions_sha256 and new.decisions_sha256:
            yield Change(TABLE_SECTION, f"{name}: {by_id}; {rate}, {rows}", headline=leads)
        elif abs(new.adverse_rate - old.adverse_rate) > max(pair.tolerance, pair.rounding.relative):
            yield Change(TABLE_SECTION, f"{name}: {rate}, {rows}", headline=leads)
        elif old.decisions_sha256 and new.decisions_sha256:
            text = f"{name}: {rate}, {rows}, so a changed decision for a single row may go unseen"
            yield Change(TABLE_SECTION, text, role="context", headline=leads)
        return
    if old.decisions_sha256 == new.decisions_sha256:
        text = f"{name}: every decision is the same on all {counted(new.rows, 'row')}"
        yield Change(TABLE_SECTION, text, role="context", headline=leads)
        return
    swaps = _swaps(new.model, outcome, pair)
    if swaps is None:
        counts = f"{old.adverse_rows:,} → {new.adverse_rows:,} {outcome}"
        swaps = f"some decisions changed among the same {counted(new.rows, 'row')}, {counts}"
        if old.adverse_rows == new.adverse_rows:
            swaps += ", but not the same ones"
        else:
            swaps += " on balance"
        swaps += " (report.predictions would count them)"
    yield Change(TABLE_SECTION, f"{name}: {swaps}; {rate}", headline=leads)


def _swaps(model: str, outcome: str, pair: ReportPair) -> str | None:
    before = adverse_by_row(pair.old_folder, pair.old, model)
    after = adverse_by_row(pair.new_folder, pair.new, model)
    if before is None or after is None:
        return None
    changed = [key for key, adverse in after.items() if before.get(key, adverse) != adverse]
    if not changed:
        return None
    shared = sum(key in before for key in after)
    to_adverse = sum(after[key] for key in changed)
    names = (str(key) if pair.new.data.id else f"row {key}" for key in changed)
    return (
        f"{len(changed):,} of {counted(shared, 'decision')} changed, {to_adverse:,} to {outcome} and "
        f"{len(changed) - to_adverse:,} from it ({listing(names, _LISTED_ROWS)})"
    )


def _prediction_changes(old: Overview, new: Overview, pair: ReportPair) -> Iterator[Change]:
    if pair.new.model_named[new.model].repeat_gap:
        return
    name, leads = pair.say.model(new.model), new.model == pair.new.models[0].name
    if old.mean is None or new.mean is None:
        moves = [
            f"{label} {share_move(old.class_shares[label], share)}"
            for label, share in new.class_shares.items()
            if abs(share - old.class_shares.get(label, share)) > max(pair.tolerance, pair.rounding.relative)
        ]
        if moves:
            yield Change(TABLE_SECTION, f"{name}: the predicted classes moved: {listing(moves)}", headline=leads)
        return

    def moved(before: float, after: float) -> bool:
        rounding = pair.rounding.relative * max(abs(before), abs(after), abs(new.quantiles[-1]))
        return abs(after - before) > max(pair.tolerance, rounding)

    # The least and the greatest prediction are one row's, which says little of the table.
    inner = list(zip(old.quantiles[1:-1], new.quantiles[1:-1], strict=False))
    position = max(range(len(inner)), key=lambda index: abs(inner[index][1] - inner[index][0]))
    clauses = [f"mean prediction {move_text(old.mean, new.mean)}"] if moved(old.mean, new.mean) else []
    if moved(*inner[position]):
        clauses.append(f"the {5 * (position + 1)}th percentile moved most, {move_text(*inner[position])}")
    if clauses:
        yield Change(TABLE_SECTION, f"{name}: {'; '.join(clauses)}", headline=leads)


def headline_performance_differences(pair: ReportPair) -> Iterator[Change]:
    has_samples = any(any(result.samples) for result in results_in(pair.new))
    for name in pair.models:
        old, new = pair.old.model_named[name].performance, pair.new.model_named[name].performance
        if old is None or new is None:
            continue
        moves = list(_metric_moves(old, new, pair))
        if moves:
            # Another seed draws other rows, and an older version had no weights and counted otherwise.
            same_rows = pair.old.provenance.seed == pair.new.provenance.seed and bool(old.constant)
            yield Change(
                TABLE_SECTION,
                f"{pair.say.model(name)}: {', '.join(moves)}, on {new.measured_on}",
                role="difference" if same_rows else "detail",
                # Rows that the model may have learnt from can show a gain where a test sample shows none.
                headline=name == pair.new.models[0].name and bool(new.held_out or not has_samples),
            )


def _metric_moves(old: Performance, new: Performance, pair: ReportPair) -> Iterator[str]:
    before: Mapping[str, Any] = old.metrics
    after: Mapping[str, Any] = new.metrics
    for name, value in after.items():
        comparable = name in before and (name != "Accuracy" or old.cutoff == new.cutoff)
        if comparable and abs(value - before[name]) > max(pair.tolerance, pair.rounding.relative * max(abs(value), 1)):
            yield f"{name} {move_text(before[name], value)}"


@comparison_differences.register
def _performance_differences(result: PerformanceResult, old: PerformanceResult, pair: ReportPair) -> Iterator[Change]:
    """Nothing here is drawn at random, so every move beyond rounding and the tolerance is real."""
    for entry in result.measurements:
        before, moves = old.metrics_of(entry.model, entry.sample), []
        for name, metric in result.metrics_of(entry.model, entry.sample).items():
            unit = Unit.PREDICTION if isinstance(metric, ErrorMetric) else Unit.UNITLESS
            if name in before and performance_has_moved(before[name].value, metric.value, pair, unit):
                moves.append(f"{METRICS[name].label} {move_text(before[name].value, metric.value)}")
        if moves and entry.model in pair.models:
            where = f" on {isolated(entry.sample)}" if entry.sample else ""
            text = f"Performance of {pair.say.model(entry.model)}{where}: {listing(moves, len(moves))}"
            leads = (entry.model, entry.sample) == (result.models[0], result.samples[-1])
            yield Change("Comparisons", text, headline=leads)


def performance_has_moved(before: float, after: float, pair: ReportPair, unit: Unit) -> bool:
    return abs(after - before) > pair.tolerance and not pair.rounding.allows(before, after, unit)


@comparison_differences.register
def _population_differences(result: PopulationResult, old: PopulationResult, pair: ReportPair) -> Iterator[Change]:
    yield from charted_differences(result, old, pair)
    if _own_draws(old) == _own_draws(result):
        yield from _importance_changes(result, old, pair)


def _own_draws(result: PopulationResult) -> int | None:
    """The size of a draw for each row. It inflates importance by more than the interval allows for."""
    return result.numbers.get("background") if result.contributions == "own draws" else None


def _importance_changes(result: PopulationResult, old: PopulationResult, pair: ReportPair) -> Iterator[Change]:
    earlier = {part.feature: part for part in old.splits[0].contributions}
    moves = []
    for part in result.splits[0].contributions:
        before = earlier.get(part.feature)
        if before is None:
            continue
        size, noise = abs(part.value - before.value), NOISE_ERRORS * math.hypot(before.error, part.error)
        if size > max(pair.tolerance, pair.rounding.absolute, noise):
            moves.append((size, f"{pair.say.feature(part.feature)} {move_text(before.value, part.value)}"))
    if moves:
        texts = listing([text for _, text in sorted(moves, reverse=True)], 3)
        text = f"{pair.comparison_name(result)}: mean absolute contribution of {texts}{pair.scale_suffix}"
        yield Change("Comparisons", text, headline=True)


@comparison_differences.register
def _ale_differences(result: AleResult, old: AleResult, pair: ReportPair) -> Iterator[Change]:
    earlier = {curve.feature: curve for curve in old.curves}
    moves = [
        widest_effect_move(earlier[curve.feature], curve, pair) for curve in result.curves if curve.feature in earlier
    ]
    texts = [text for _, text in sorted(filter(None, moves), reverse=True)]
    if texts:
        yield Change("Comparisons", f"{pair.comparison_name(result)}: {listing(texts, 3)}{pair.scale_suffix}")


def widest_effect_move(old: AleCurve, new: AleCurve, pair: ReportPair) -> tuple[float, str] | None:
    """The largest move beyond rounding and noise at a grid point of both curves: its size and its text.

    The centring depends on the rows that were drawn, so both curves are centred again over the points that they share.
    """
    shared = [value for value in new.grid if value in old.grid]
    old_points, new_points = [old.grid.index(value) for value in shared], [new.grid.index(value) for value in shared]
    shares = [new.shares[point] for point in new_points]
    if len(shared) < 2 or not sum(shares):
        return None
    # Steps between other neighbours measure another thing, whereas the partial dependence needs no order.
    is_comparable = new.ordered or old.grid == new.grid
    before, after = (old, new) if is_comparable else (old.dependence, new.dependence)
    old_values, old_errors = _centred(before, old_points, shares)
    new_values, new_errors = _centred(after, new_points, shares)
    same_rows = pair.same_draws and (old.grid, old.rows, old.shares) == (new.grid, new.rows, new.shares)

    moves = []
    for point, value in enumerate(shared):
        size = abs(new_values[point] - old_values[point])
        noise = 0.0 if same_rows else NOISE_ERRORS * math.hypot(old_errors[point], new_errors[point])
        if size > max(pair.tolerance, pair.rounding.absolute, noise):
            move = pair.contribution_move(old_values[point], new_values[point])
            name = "effect" if is_comparable else "mean profile"
            moves.append((size, f"{name} of {pair.say.feature(new.feature)} at {value_text(value)} ({move})"))
    return max(moves, default=None)


def _centred(effect: Effect, points: list[int], shares: list[float]) -> tuple[list[float], list[float]]:
    """The values at these points less their weighted mean, and standard errors that allow for that mean's."""
    values = [effect.predictions[point] for point in points]
    errors = [effect.half_widths[point] / _ERRORS_IN_HALF_WIDTH for point in points]
    centre = sum(share * value for share, value in zip(shares, values, strict=True)) / sum(shares)
    centre_error = sum(share * error for share, error in zip(shares, errors, strict=True)) / sum(shares)
    return [value - centre for value in values], [math.hypot(error, centre_error) for error in errors]


@comparison_differences.register
def _challenger_differences(result: ChallengerResult, old: ChallengerResult, pair: ReportPair) -> Iterator[Change]:
    moves = [*_group_moves(result, old, pair), *_size_moves(result, old, pair), *_driver_moves(result, old, pair)]
    if moves:
        yield Change("Comparisons", f"{pair.comparison_name(result)}: {listing(moves, 4)}", headline=True)


def _group_moves(result: ChallengerResult, old: ChallengerResult, pair: ReportPair) -> Iterator[str]:
    """A changed number of swaps counts whatever the tolerance, as any changed decision does."""
    for before, after in zip(old.groups[:2], result.groups[:2], strict=True):
        name = group_label(result, after.name, pair.say)
        if result.swaps and before.rows != after.rows:
            yield f"rows where {name} {before.rows:,} → {after.rows:,}"
        if before.outcome and after.outcome:
            values = before.outcome.actual.value, after.outcome.actual.value
            if performance_has_moved(*values, pair, Unit.PREDICTION):
                yield f"Actual for “{name}” {move_text(*values)}"


def _size_moves(result: ChallengerResult, old: ChallengerResult, pair: ReportPair) -> Iterator[str]:
    if performance_has_moved(old.sizes.mean.value, result.sizes.mean.value, pair, Unit.PREDICTION):
        yield f"mean difference {pair.contribution_move(old.sizes.mean.value, result.sizes.mean.value)}"
    for name, before, after in (
        ("median size of a difference", old.sizes.median_absolute, result.sizes.median_absolute),
        ("95th percentile of the gap", old.sizes.high_absolute, result.sizes.high_absolute),
    ):
        if performance_has_moved(before, after, pair, Unit.PREDICTION):
            yield f"{name} {pair.level_move(before, after)}"


def _driver_moves(result: ChallengerResult, old: ChallengerResult, pair: ReportPair) -> Iterator[str]:
    earlier = {drivers.group: drivers for drivers in old.drivers}
    for drivers in result.drivers:
        if drivers.group not in earlier:
            continue
        parts = {part.feature: part for part in earlier[drivers.group].contributions}
        is_noisy = not (pair.same_draws or (drivers.exact and earlier[drivers.group].exact))
        for after in drivers.contributions:
            before = parts.get(after.feature)
            if before is None or not performance_has_moved(before.value, after.value, pair, Unit.PREDICTION):
                continue
            noise = NOISE_ERRORS * math.hypot(before.standard_error, after.standard_error)
            if not is_noisy or abs(after.value - before.value) > noise:
                name = f"{pair.say.feature(after.feature)} for “{group_label(result, drivers.group, pair.say)}”"
                yield f"{name} {pair.contribution_move(before.value, after.value)}"


def counterfactuals_differences(pair: ReportPair) -> Iterator[Change]:
    """Only where both reports searched. Plausibility depends on the seed, so a change is a detail."""
    old, new = answers_by_search(pair.old), answers_by_search(pair.new)
    old_say = Phrasing(pair.old)
    for before, after in pair.instances:
        for model in pair.models:
            earlier, later = old.get((model, before.name)), new.get((model, after.name))
            if earlier is None or later is None or _best_changes(earlier) == _best_changes(later):
                continue
            move = f"{_best_text(earlier, old_say)} → {_best_text(later, pair.say)}"
            yield Change("Counterfactuals", f"{pair.subject(model, after.name)}: {move}", role="detail")


def _best_changes(answers: list[Counterfactual]) -> object:
    return answers[0].changes if answers else None


def _best_text(answers: list[Counterfactual], say: Phrasing) -> str:
    return changes_text(answers[0], say) if answers else "none found"


@comparison_differences.register
def _disparity_differences(new: DisparityResult, old: DisparityResult, pair: ReportPair) -> Iterator[Change]:
    name = pair.comparison_name(new)
    if old.against != new.against:
        yield Change("Comparisons", f"{name}: the group to compare with {old.against} → {new.against}")
    before, after = ({group.group: group for group in result.groups} for result in (old, new))
    for group in before | after:
        if group not in before or group not in after:
            yield Change("Comparisons", f"{name}: the group {group} is {'new' if group in after else 'gone'}")
            continue
        moves = list(_disparity_group_moves(before[group], after[group], pair))
        if moves:
            yield Change("Comparisons", f"{name}, {group}: {listing(moves, 6)}", headline=True)
        if before[group].rows != after[group].rows:
            rows = f"{before[group].rows:,} → {counted(after[group].rows, 'row')}"
            yield Change("Comparisons", f"{name}, {group}: {rows}", role="detail")


def _disparity_group_moves(old: Group, new: Group, pair: ReportPair) -> Iterator[str]:
    yield from outcome_moves(old, new, pair)
    if old.ratio and new.ratio:
        yield from figure_move("ratio", old.ratio.value, new.ratio.value, Unit.UNITLESS, pair)
    yield from gap_move(old.gap, new.gap, pair)
    if old.errors and new.errors:
        yield from _error_moves(old.errors, new.errors, pair)
    yield from split_moves(old, new, pair)
    yield from proxy_moves(old.proxies, new.proxies, pair)


def _error_moves(old: Errors, new: Errors, pair: ReportPair) -> Iterator[str]:
    decision = pair.new.decision
    if decision:
        for outcome, before, after in (
            (decision.adverse_outcome, old.false_adverse_rate, new.false_adverse_rate),
            (favourable_outcome(pair.say), old.false_favourable_rate, new.false_favourable_rate),
        ):
            if before and after:
                yield from rate_move(f"wrongly {outcome}", before.value, after.value, pair)
    yield from figure_move("observed", old.observed.value, new.observed.value, Unit.PREDICTION, pair)
    yield from figure_move("mean error", old.mean_absolute_error, new.mean_absolute_error, Unit.PREDICTION, pair)


def reconciliations_differences(pair: ReportPair) -> Iterator[Change]:
    still = {record.model for record in pair.new.reconciliations}
    for record in pair.old.reconciliations:
        if record.model in pair.models and record.model not in still:
            text = f"{pair.say.model(record.model)} is no longer held to recorded scores"
            yield Change("Inputs", text, role="cause")


def derived_columns_differences(pair: ReportPair) -> Iterator[Change]:
    old = {column.name: column for column in pair.old.derived}
    new = {column.name: column for column in pair.new.derived}
    for name, column in (old | new).items():
        if name not in new:
            text = f"{column.label} is no longer derived"
        elif name not in old:
            text = f"{column.label} is now derived as {column.formula}"
        elif old[name].formula.split() != column.formula.split():
            text = f"{column.label} is derived as {column.formula}, and was {old[name].formula}"
        else:
            continue
        yield Change("Inputs", text, role="cause")


@comparison_differences.register
def _drift_differences(result: DriftResult, old: DriftResult, pair: ReportPair) -> Iterator[Change]:
    before = {psi.feature: psi.value for psi in old.psi}
    by_move = sorted(result.psi, key=lambda psi: -abs(psi.value - before.get(psi.feature, psi.value)))
    scores = [("the prediction", old.prediction_psi.value, result.prediction_psi.value)]
    scores += [(pair.say.feature(psi.feature), before.get(psi.feature, psi.value), psi.value) for psi in by_move]
    moves_by_subject = {
        f", in {result.from_}": outcome_moves(old.earlier, result.earlier, pair),
        f", in {result.to}": outcome_moves(old.later, result.later, pair),
        ", shift score (PSI)": [move for score in scores for move in figure_move(*score, Unit.UNITLESS, pair)],
        "": [*gap_move(old.gap, result.gap, pair), *split_moves(old, result, pair)],
    }
    for subject, moves in moves_by_subject.items():
        text = listing(moves, 4)
        if text:
            yield Change("Comparisons", f"{pair.comparison_name(result)}{subject}: {text}", headline=not subject)


def pair_moves(old: PairsResult, new: PairsResult, reports: ReportPair) -> Iterator[str]:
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


def _same_draws(old: PairsResult, new: PairsResult, reports: ReportPair) -> bool:
    old_model, new_model = reports.old.model_named[new.model], reports.new.model_named[new.model]
    same_players = set(old_model.features) == set(new_model.features) and reports.old.groups == reports.new.groups
    same_weights = reports.old.data.weight == reports.new.data.weight
    return reports.same_draws and same_players and same_weights and (old.route, old.budget) == (new.route, new.budget)


def _strengths(old: PairsResult, new: PairsResult, reports: ReportPair) -> Iterator[Entry]:
    """Of the pairs that both list."""
    earlier: dict[frozenset[str], Pair] = {frozenset(pair.features): pair for pair in old.pairs}
    for pair in new.pairs:
        before = earlier.get(frozenset(pair.features))
        if before is not None:
            yield pair_name(pair.features, reports.say), before.estimate, pair.estimate


def _indices(old: PairsResult, new: PairsResult, reports: ReportPair) -> Iterator[Entry]:
    new_names = {before.name: after.name for before, after in reports.instances}
    earlier = {(new_names.get(index.instance), frozenset(index.features)): index for index in old.interactions}
    for index in new.interactions:
        before = earlier.get((index.instance, frozenset(index.features)))
        if before is not None:
            yield f"{pair_name(index.features, reports.say)} for {index.instance}", before, index


def _differ(old: Estimate, new: Estimate, allowed: float, *, same_draws: bool) -> bool:
    """Two estimates from the same draws share their noise."""
    errors = _difference_error(old), _difference_error(new)
    noise = 0.0 if same_draws and all(errors) else NOISE_ERRORS * math.hypot(*errors)
    return abs(new.value - old.value) > allowed + noise


def _difference_error(estimate: Estimate) -> float:
    """From the longer side of the interval, since the other may be cut off at 0."""
    return max(estimate.high - estimate.value, estimate.value - estimate.low) / _HALF_WIDTH_ERRORS


@comparison_differences.register
def _pairs_differences(result: PairsResult, old: PairsResult, pair: ReportPair) -> Iterator[Change]:
    moves = list(pair_moves(old, result, pair))
    if moves:
        text = f"{pair.comparison_name(result)}{on_scale(result, pair.say)}: {listing(moves, 3)}"
        yield Change("Comparisons", text)


@comparison_differences.register
def _conditional_differences(result: ConditionalResult, old: ConditionalResult, pair: ReportPair) -> Iterator[Change]:
    moves = []
    if result.obstacle and not old.obstacle:
        moves.append("there are no longer any values")
    if old.obstacle and not result.obstacle:
        moves.append("there are now values")
    if pair.same_scale:
        moves += _conditional_moves(result, old, pair)
    if moves:
        yield Change("Comparisons", f"{pair.comparison_name(result)}: {listing(moves, 3)}")


def _conditional_moves(result: ConditionalResult, old: ConditionalResult, pair: ReportPair) -> Iterator[str]:
    """With the same trees every move beyond rounding counts, and with others only one beyond the noise."""
    same_players = pair.old.groups == pair.new.groups
    same_trees = pair.same_draws and same_players and (old.method, old.repeats) == (result.method, result.repeats)
    errors = 0.0 if same_trees else NOISE_ERRORS
    earlier = {part.feature: part for part in old.contributions}
    pairs = [(earlier[part.feature], part) for part in result.contributions if part.feature in earlier]
    for before, after in sorted(pairs, key=lambda parts: -abs(parts[1].value - parts[0].value)):
        noise = errors * math.hypot(before.error, after.error)
        if abs(after.value - before.value) > max(noise + pair.rounding.absolute, pair.tolerance):
            yield f"{pair.say.feature(after.feature)} {pair.contribution_move(before.value, after.value)}"
    if old.score and result.score:
        noise = errors * math.hypot(old.score.standard_error, result.score.standard_error)
        if abs(result.score.value - old.score.value) > max(noise + 100 * pair.rounding.relative, pair.tolerance):
            yield f"the held-out score {move_text(old.score.value, result.score.value)}"


@comparison_differences.register
def _surrogate_differences(result: SurrogateResult, old: SurrogateResult, pair: ReportPair) -> Iterator[Change]:
    """Its first column is the instance's explanation, which is compared anyway."""
    if pair.same_draws:
        yield from pair.field_changes(old.revised(splits=old.splits[1:]), result.revised(splits=result.splits[1:]))
