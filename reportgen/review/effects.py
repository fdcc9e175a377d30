"""What the comparisons about features' effects show, in a sentence each."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from reportgen.core.numbers import counted, listing, number, percent
from reportgen.review.overlays import with_summary
from reportgen.review.wording import Amounts, Factors, Phrasing, heading, summarised
from reportgen.schema.base import Estimate
from reportgen.schema.effects import (
    LEAST_PAIR_ROWS,
    LEAST_REFERENCE,
    AleCurve,
    AleResult,
    ConditionalObstacle,
    ConditionalResult,
    Omission,
    Pair,
    PairsObstacle,
    PairsResult,
    PopulationResult,
)
from reportgen.schema.explanations import Contribution, Explanation, by_size

# As shares of the larger curve's size: how near the curves must lie to agree, and how narrow their intervals be.
AGREEING_DISTANCE = 0.2
AGREEING_HALF_WIDTH = 0.5
SAME_SHAPE = 0.9  # the correlation of the curves

HOLDS = "holds up"
FLAT = "is nil"
UNCERTAIN = "is too uncertain to judge"
_ALE_OBSTACLES = {
    "too few rows": "Too few rows measure the effect of {}.",
    "constant": "No effect can be measured for {}, for want of a second value.",
    "only feature": "{} is the only feature, so its profile makes no unrealistic rows.",
}

_PAIR_OBSTACLES: dict[PairsObstacle, str] = {
    "few rows": f"the data count as fewer than {LEAST_PAIR_ROWS} rows",
    "one feature": "a pair needs two features or groups that vary in the data and that the model takes",
    "constant prediction": "the prediction does not vary over the rows",
    "unrepeatable": "the model answers differently each time, and its noise would pass for interaction",
    "budget": "the comparison’s budget is too small for this many features",
}
_MOST_LEADERS = 3
_CONDITIONAL_OBSTACLES: dict[ConditionalObstacle, str] = {
    "few rows": f"the reference has fewer than {LEAST_REFERENCE} rows, too few to show how the features go together",
    "uneven weights": f"the reference’s weights are so uneven that it counts as fewer than {LEAST_REFERENCE} rows",
    "one feature": "fewer than two features or groups vary in the reference, so no credit can move between them",
    "budget": "the comparison’s budget is too small for this many features. Raise it, or group features",
}

# Several features are looked at, so two standard errors would often name one by chance.
CLEAR_ERRORS = 3.0
MATERIAL = 0.1  # of the largest contribution
_NAMED = 2  # on each side of a move


def population_rows_text(result: PopulationResult, say: Phrasing) -> str:
    count = result.numbers["sample"]
    if not result.every_row:
        return counted(count, "sampled row")
    rows = f"all {counted(count, 'row')}"
    return rows if count == say.results.data.rows else f"{rows} that have any {say.weight_name}"


@heading.register
def _population_heading(result: PopulationResult, say: Phrasing) -> str:
    return "Across the data"


@summarised.register
def _summarise_population(result: PopulationResult, say: Phrasing) -> PopulationResult:
    first, *rest = by_size(result.splits[0].contributions)
    rows = population_rows_text(result, say)
    if not first.value:
        return with_summary(result, f"Over {rows}, no feature contributes anything.", say)
    mean = "weighted mean" if say.results.data.weight else "mean"
    sentence = (
        f"Over {rows}, {say.feature(first.feature)} has the largest {mean} absolute contribution, "
        f"{say.size(first.value)}"
    )
    if rest and rest[0].value:
        second = rest[0]
        sentence += f"; {say.feature(second.feature)} follows with {say.size(second.value)}"
        if second.high >= first.low and (first.half_width or second.half_width):
            sentence += ", and their intervals overlap"
    return with_summary(result, f"{sentence}.", say)


@heading.register
def _ale_heading(result: AleResult, say: Phrasing) -> str:
    return "Local effects"


@summarised.register
def _summarise_ale(result: AleResult, say: Phrasing) -> AleResult:
    sentences = (
        [ale_findings(result.curves, say.results.usual_rounding(result.models[0]), say)] if result.curves else []
    )
    sentences += ale_notes(result.omissions, say)
    return result.revised(summary=" ".join(sentences) or "No feature is profiled.")


def ale_verdict(curve: AleCurve, rounding: float) -> str:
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


def ale_findings(curves: Sequence[AleCurve], rounding: float, say: Phrasing) -> str:
    """One sentence, in which features with one verdict stand together."""
    by_verdict: dict[str, list[str]] = {}
    for curve in curves:
        by_verdict.setdefault(ale_verdict(curve, rounding), []).append(curve.feature)
    clauses: list[str] = []
    for predicate, names in by_verdict.items():
        subject = "that of" if clauses else "the mean effect of"
        each = "each of " if len(names) > 1 else ""
        clauses.append(f"{subject} {each}{listing(map(say.feature, names))} {predicate}")
    scale = say.judged_on(None)
    opening = f"Within the data and{scale}" if scale else "Within the data"
    return f"{opening}, {'; '.join(clauses)}."


def ale_notes(omissions: Sequence[Omission], say: Phrasing) -> list[str]:
    sentences = []
    for reason, sentence in _ALE_OBSTACLES.items():
        names = [omission.feature for omission in omissions if omission.reason == reason]
        if names:
            sentences.append(sentence.format(say.features(names)))
    return sentences


def is_clear(estimate: Estimate) -> bool:
    return not estimate.covers(0)


@heading.register
def _pairs_heading(result: PairsResult, say: Phrasing) -> str:
    return "Features that act together"


@summarised.register
def _summarise_pairs(result: PairsResult, say: Phrasing) -> PairsResult:
    return result.revised(summary=pairs_summary(result, say))


def amounts(result: PairsResult) -> Amounts:
    """Writes sizes on the result's own scale, which need not be the explained one."""
    largest = max((pair.strength for pair in result.pairs), default=0.0)
    return Factors(largest) if result.scale == "log" else Amounts(largest)


def on_scale(result: PairsResult, say: Phrasing) -> str:
    is_plain = result.scale == say.results.output.scale == "prediction"
    return "" if is_plain else f" on the {result.scale} scale"


def pair_name(features: tuple[str, str], say: Phrasing) -> str:
    return " with ".join(map(say.feature, features))


def pairs_summary(result: PairsResult, say: Phrasing) -> str:
    if result.obstacle:
        sentences = [f"Interactions are not measured: {_PAIR_OBSTACLES[result.obstacle]}."]
    elif _is_additive(result):
        sentences = [_no_interaction(result, say)]
    else:
        sentences = [_share(result, say), _strongest(result, say)]
    if say.results.groups and not result.obstacle:
        sentences.append(f"Interactions inside {say.features(say.results.groups)} are not measured.")
    if result.constant:
        verb = "has" if len(result.constant) == 1 else "each have"
        sentences.append(f"{say.features(result.constant)} {verb} one value throughout the data.")
    return " ".join(sentences)


def pairs_answer(result: PairsResult, player: str, say: Phrasing) -> str | None:
    """To a warning that the player's profile differs between rows."""
    if _is_additive(result):
        return None if player in say.results.groups else _no_interaction(result, say)
    pairs, name = result.pairs_with(player), say.feature(player)
    if not pairs or result.features:  # among a chosen few, the strongest partner may be missing
        return None
    leaders = _leaders(pairs)
    if not leaders:
        return f"Over the data, no one feature clearly interacts with {name}{on_scale(result, say)}."
    partners = [say.feature(other) for pair in leaders for other in pair.features if other != player]
    if len(leaders) == 1:
        return f"{name} interacts most with {partners[0]}. Their interaction {_moves(leaders[0], result, say)}."
    most = f"most with {listing(partners, last='or')}" if len(leaders) <= _MOST_LEADERS else "with several features"
    return f"{name} interacts {most}. Its interaction with {partners[0]} {_moves(leaders[0], result, say)}."


def _is_additive(result: PairsResult) -> bool:
    return result.share is not None and not result.share.high and not any(pair.high for pair in result.pairs)


def _no_interaction(result: PairsResult, say: Phrasing) -> str:
    verb = "multiply" if result.scale == "log" else "add up"
    opening, whose = "There is no interaction", "the features’"
    if say.results.groups:
        opening, whose = f"{opening} between one feature or group and another", "their"
    reason = f"{whose} separate effects {verb} to the prediction"
    if result.route == "sampled":
        return f"{opening}{on_scale(result, say)} in the rows sampled: there, {reason}."
    return f"{opening}{on_scale(result, say)}: over the data, {reason}."


def _share(result: PairsResult, say: Phrasing) -> str:
    share, scale = result.share, on_scale(result, say)
    if share is None or (not share.low and share.high >= 1):
        return "The sample is too small to tell how much of the prediction is interaction."
    opening = "Taking the features one at a time misses"
    if not share.low and share.high:
        return f"{opening} at most {_percent(share.high)} of the variation in the prediction{scale}, and maybe none."
    interval = ""
    if _percent(share.low) != _percent(share.high):
        interval = f" (95% interval {_percent(share.low)} to {_percent(share.high)})"
    sentence = f"{opening} {_percent(share.value)}{interval} of the variation in the prediction{scale}."
    if share.value > 1:
        chance = "" if share.low > 1 else "by chance, or "
        return f"{sentence} That can pass 100% {chance}where features move together in the data."
    return f"{sentence} That part is interaction: one feature’s effect depends on another." if share.value else sentence


def _percent(share: float) -> str:
    return "100%" if 0.995 <= share < 1 else percent(share)


def _strongest(result: PairsResult, say: Phrasing) -> str:
    leaders = _leaders(result.pairs)
    among = f" among {say.features(result.features)}" if result.features else " measured" if result.screened else ""
    if not leaders:
        return f"No pair{among} clearly interacts."
    first, moves = pair_name(leaders[0].features, say), _moves(leaders[0], result, say)
    if len(leaders) == 1:
        return f"The strongest pair{among} is {first}: their interaction {moves}."
    return f"No pair{among} is clearly the strongest. One that may be is {first}: their interaction {moves}."


def _moves(pair: Pair, result: PairsResult, say: Phrasing) -> str:
    is_estimate = pair.low < pair.high
    if result.scale == "log":
        size = f"{'about ' if is_estimate else ''}{amounts(result).size(pair.strength)}"
    else:
        size = f"about {number(pair.strength, 2)}" if is_estimate else number(pair.strength)
        size += on_scale(result, say)
    return f"typically moves the prediction by {size}"


def _leaders(pairs: list[Pair]) -> list[Pair]:
    """The first pair and those that may be as strong; none unless the first is clearly above 0."""
    if not pairs or not pairs[0].low:
        return []
    return [pair for pair in pairs if pair.high >= pairs[0].low * (1 - 1e-9)]


@heading.register
def _conditional_heading(result: ConditionalResult, say: Phrasing) -> str:
    return "Allowing for related features"


@summarised.register
def _summarise_conditional(result: ConditionalResult, say: Phrasing) -> ConditionalResult:
    if result.obstacle:
        return result.revised(summary=f"There are no conditional values: {_CONDITIONAL_OBSTACLES[result.obstacle]}.")
    sentences = [_score_sentence(result)]
    if result.helps:
        sentences.insert(0, f"With conditional values, {conditional_finding(result, say)}.")
    if say.in_log_odds:
        sentences.append(f"Sizes are in {say.quantity}.")
    return result.revised(summary=" ".join(sentences))


def _marginal(result: ConditionalResult, say: Phrasing) -> Explanation:
    return say.results.main[result.model, result.instance]


@dataclass(frozen=True)
class Shift:
    marginal: Contribution
    conditional: Contribution
    is_clear: bool

    @property
    def feature(self) -> str:
        return self.marginal.feature

    @property
    def change(self) -> float:
        return self.conditional.value - self.marginal.value

    @property
    def direction(self) -> float:
        """The way that the feature pushes the prediction, by the larger of its two values."""
        return math.copysign(1, self.marginal.value + self.conditional.value)

    @property
    def gains(self) -> bool:
        return abs(self.conditional.value) > abs(self.marginal.value)

    def both_values(self, say: Phrasing) -> str:
        return f"{say.contribution(self.marginal.value)} to {say.contribution(self.conditional.value)}"


def credit_shifts(result: ConditionalResult, say: Phrasing) -> list[Shift]:
    marginal = _marginal(result, say)
    return shifts(marginal.contributions, result.contributions, say.results.rounding(marginal))


def conditional_finding(result: ConditionalResult, say: Phrasing) -> str:
    clear = [shift for shift in credit_shifts(result, say) if shift.is_clear]
    return describe_shifts(clear, say) if clear else "no feature’s credit clearly changes"


def _score_sentence(result: ConditionalResult) -> str:
    if result.score is None:
        return "The prediction did not vary over the held-out rows, so conditional values cannot be scored."
    clause = result.score_clause()
    if result.helps:
        return f"{clause[0].upper()}{clause[1:]}."
    verdict = "nothing" if result.score.value >= 1 else "nothing clear"
    return f"Conditional values gain {verdict} here: {clause}. Go by the marginal values."


def shifts(marginal: list[Contribution], conditional: list[Contribution], rounding: float) -> list[Shift]:
    """One for each player, the largest change first."""
    floor = max(MATERIAL * max(abs(part.value) for part in [*marginal, *conditional]), rounding)
    by_feature = {part.feature: part for part in marginal}
    paired = []
    for after in conditional:
        before = by_feature[after.feature]
        noise = CLEAR_ERRORS * math.hypot(before.error, after.error)
        paired.append(Shift(before, after, abs(after.value - before.value) > max(noise, floor)))
    return sorted(paired, key=lambda shift: -abs(shift.change))


def describe_shifts(clear: list[Shift], say: Phrasing) -> str:
    """A clause on one or more clear shifts. Credit passes only between features that push the same way."""
    alike = [shift for shift in clear if shift.direction == clear[0].direction]
    losers = [shift for shift in alike if not shift.gains][:_NAMED]
    gainers = [shift for shift in alike if shift.gains][:_NAMED]
    if losers and gainers:
        named = losers + gainers
        clause = f"credit moves from {_with_values(losers, say)} to {_with_values(gainers, say)}"
    else:
        named = clear[: _NAMED + 1]
        clause = listing(f"{say.feature(shift.feature)} goes from {shift.both_values(say)}" for shift in named)
    others = [shift.feature for shift in clear if shift not in named]
    if others:
        clause += f"; {say.features(others, 3)} also {'changes' if len(others) == 1 else 'change'}"
    return clause


def _with_values(named: list[Shift], say: Phrasing) -> str:
    return listing(f"{say.feature(shift.feature)} ({shift.both_values(say)})" for shift in named)
