"""What the comparisons about features' effects show, in a sentence each."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from reportgen.core.numbers import agreeing, counted, listing, number, percent
from reportgen.review.overlays import with_summary
from reportgen.review.wording import Amounts, Phrasing, summarised
from reportgen.schema import effects
from reportgen.schema.base import Comparison
from reportgen.schema.effects import LEAST_REFERENCE, AleCurve, ConditionalResult, Pair, PairsResult
from reportgen.schema.explanations import Contribution, by_size

# As shares of the larger curve's size: how near the curves must lie to agree, and how narrow their intervals be.
AGREEING_DISTANCE = 0.2
AGREEING_HALF_WIDTH = 0.5
SAME_SHAPE = 0.9  # the correlation of the curves

# Several features are looked at, so two standard errors would often name one by chance.
CLEAR_ERRORS = 3.0
MATERIAL = 0.1  # of the largest contribution

_ALE_OBSTACLES = {
    "too few rows": "Too few rows measure the effect of {}.",
    "constant": "No effect can be measured for {}, for want of a second value.",
    "only feature": "{} is the only feature, so its profile makes no unrealistic rows.",
}
_PAIR_OBSTACLES = {
    "few rows": f"the data count as fewer than {effects.LEAST_PAIR_ROWS} rows",
    "one feature": "a pair needs two features or groups that vary in the data and that the model takes",
    "constant prediction": "the prediction does not vary over the rows",
    "unrepeatable": "the model answers differently each time, and its noise would pass for interaction",
    "budget": "the comparison’s budget is too small for this many features",
}
_CONDITIONAL_OBSTACLES = {
    "few rows": f"the reference has fewer than {LEAST_REFERENCE} rows, too few to show how the features go together",
    "uneven weights": f"the reference’s weights are so uneven that it counts as fewer than {LEAST_REFERENCE} rows",
    "one feature": "fewer than two features or groups vary in the reference, so no credit can move between them",
    "budget": "the comparison’s budget is too small for this many features. Raise it, or group features",
}


def population_rows_text(result: effects.PopulationResult, say: Phrasing) -> str:
    count = result.numbers["sample"]
    if not result.every_row:
        return counted(count, "sampled row")
    which = "" if count == say.results.data.rows else f" that have any {say.weight_name}"
    return f"all {counted(count, 'row')}{which}"


@summarised.register
def _population(result: effects.PopulationResult, say: Phrasing) -> Comparison:
    (first, *rest), rows = by_size(result.splits[0].contributions), population_rows_text(result, say)
    if not first.value:
        return with_summary(result, f"Over {rows}, no feature contributes anything.", say)
    measure = f"{'weighted ' if say.results.data.weight else ''}mean absolute contribution"
    sentence = f"Over {rows}, {say.feature(first.feature)} has the largest {measure}, {say.size(first.value)}"
    if rest and (second := rest[0]).value:
        sentence += f"; {say.feature(second.feature)} follows with {say.size(second.value)}"
        if second.high >= first.low and (first.half_width or second.half_width):
            sentence += ", and their intervals overlap"
    return with_summary(result, f"{sentence}.", say)


@summarised.register
def _ale(result: effects.AleResult, say: Phrasing) -> Comparison:
    rounding = say.results.usual_rounding(result.models[0])
    sentences = [ale_findings(result.curves, rounding, say)] if result.curves else []
    for reason, sentence in _ALE_OBSTACLES.items():
        if names := [omission.feature for omission in result.omissions if omission.reason == reason]:
            sentences.append(sentence.format(say.features(names)))
    return result.revised(summary=" ".join(sentences) or "No feature is profiled.")


def ale_findings(curves: Sequence[AleCurve], rounding: float, say: Phrasing) -> str:
    """One sentence, in which features with one verdict stand together. A curve under `rounding` in size is flat."""
    by_verdict: dict[str, list[str]] = {}
    for curve in curves:
        by_verdict.setdefault(_ale_verdict(curve, rounding), []).append(curve.feature)
    clauses = (f"{agreeing(names, '', 'each of ')}{say.features(names)} {told}" for told, names in by_verdict.items())
    scale = f" and{say.judged_on(None)}" if say.judged_on(None) else ""
    return f"Within the data{scale}, the mean effect of {'; that of '.join(clauses)}."


def _ale_verdict(curve: AleCurve, rounding: float) -> str:
    def mean(values: Iterable[float]) -> float:
        return sum(share * value for share, value in zip(curve.shares, values, strict=True))

    dependence, size = curve.dependence, max(curve.size, curve.dependence.size)
    pairs = list(zip(curve.predictions, dependence.predictions, strict=True))
    distance = math.sqrt(mean((local - partial) ** 2 for local, partial in pairs))
    half_width = math.sqrt(mean(both**2 for both in map(math.hypot, curve.half_widths, dependence.half_widths)))
    if max(size, half_width) <= rounding:
        return "is nil"
    if distance <= AGREEING_DISTANCE * size and half_width <= AGREEING_HALF_WIDTH * size:
        return "holds up"
    if distance <= max(half_width, rounding):
        return "is too uncertain to judge"
    if curve.size <= rounding:
        return "is nil, unlike the mean profile"
    if curve.size > curve.size_half_width and dependence.size > max(dependence.size_half_width, rounding):
        correlation = mean(local * partial for local, partial in pairs) / (curve.size * dependence.size)
        if correlation <= -SAME_SHAPE:
            return "runs against the mean profile"
        # The ratio of the sizes has a 95% interval that is symmetric in its logarithm.
        ratio = curve.size / dependence.size
        factor = math.exp(math.hypot(curve.size_half_width / curve.size, dependence.size_half_width / dependence.size))
        if correlation >= SAME_SHAPE and not ratio / factor <= 1 <= ratio * factor:
            return f"is {_ratio_text(ratio, ratio / factor, ratio * factor)} the mean profile shows"
    return "differs from the mean profile"


def _ratio_text(ratio: float, low: float, high: float) -> str:
    if high < 1:
        (amount, least, most), words = (percent(1 - value) for value in (ratio, high, low)), "smaller than"
    elif high < 2:
        (amount, least, most), words = (percent(value - 1) for value in (ratio, low, high)), "larger than"
    else:
        (amount, least, most), words = (number(value, 2) for value in (ratio, low, high)), "times as large as"
    return f"{amount} {words}" if least == most else f"{amount} ({least} to {most}) {words}"


def amounts(result: PairsResult) -> Amounts:
    """Writes sizes on the result's own scale, which need not be the explained one."""
    return Amounts(max((pair.strength for pair in result.pairs), default=0.0), in_factors=result.scale == "log")


def on_scale(result: PairsResult, say: Phrasing) -> str:
    return "" if result.scale == say.results.output.scale == "prediction" else f" on the {result.scale} scale"


def pair_name(features: tuple[str, str], say: Phrasing) -> str:
    return " with ".join(map(say.feature, features))


@summarised.register
def _pairs(result: PairsResult, say: Phrasing) -> Comparison:
    if result.obstacle:
        summary = f"Interactions are not measured: {_PAIR_OBSTACLES[result.obstacle]}."
    else:
        summary = _no_interaction(result, say) or f"{_share(result, say)} {_strongest(result, say)}"
        if say.results.groups:
            summary += f" Interactions inside {say.features(say.results.groups)} are not measured."
    if constant := result.constant:
        summary += f" {say.features(constant)} {agreeing(constant, 'has', 'each have')} one value throughout the data."
    return result.revised(summary=summary)


def pairs_answer(result: PairsResult, player: str, say: Phrasing) -> str | None:
    """To a warning that the player's profile differs between rows."""
    if additive := _no_interaction(result, say):
        return None if player in say.results.groups else additive
    pairs, name = result.pairs_with(player), say.feature(player)
    if not pairs or result.features:  # among a chosen few, the strongest partner may be missing
        return None
    partners = [say.feature(other) for pair in _leaders(pairs) for other in pair.features if other != player]
    if not partners:
        return f"Over the data, no one feature clearly interacts with {name}{on_scale(result, say)}."
    most = f"most with {listing(partners, last='or')}" if len(partners) <= 3 else "with several features"
    which = agreeing(partners, "Their interaction", f"Its interaction with {partners[0]}")
    return f"{name} interacts {most}. {which} {_moves(pairs[0], result, say)}."


def _no_interaction(result: PairsResult, say: Phrasing) -> str | None:
    """None unless the model is additive."""
    if result.share is None or result.share.high or any(pair.high for pair in result.pairs):
        return None
    between = " between one feature or group and another" if say.results.groups else ""
    whose = "their" if say.results.groups else "the features’"
    where = " in the rows sampled: there" if result.route == "sampled" else ": over the data"
    reason = f"{whose} separate effects {'multiply' if result.scale == 'log' else 'add up'} to the prediction"
    return f"There is no interaction{between}{on_scale(result, say)}{where}, {reason}."


def _share(result: PairsResult, say: Phrasing) -> str:
    share = result.share
    if share is None or (not share.low and share.high >= 1):
        return "The sample is too small to tell how much of the prediction is interaction."
    value, low, high = ("100%" if 0.995 <= one < 1 else percent(one) for one in (share.value, share.low, share.high))
    opening = "Taking the features one at a time misses"
    variation = f"of the variation in the prediction{on_scale(result, say)}"
    if not share.low and share.high:
        return f"{opening} at most {high} {variation}, and maybe none."
    sentence = f"{opening} {value}{'' if low == high else f' (95% interval {low} to {high})'} {variation}."
    if share.value > 1:
        chance = "" if share.low > 1 else "by chance, or "
        return f"{sentence} That can pass 100% {chance}where features move together in the data."
    return f"{sentence} That part is interaction: one feature’s effect depends on another." if share.value else sentence


def _strongest(result: PairsResult, say: Phrasing) -> str:
    among = f" among {say.features(result.features)}" if result.features else " measured" if result.screened else ""
    if not (leaders := _leaders(result.pairs)):
        return f"No pair{among} clearly interacts."
    which = agreeing(leaders, f"The strongest pair{among}", f"No pair{among} is clearly the strongest. One that may be")
    return f"{which} is {pair_name(leaders[0].features, say)}: their interaction {_moves(leaders[0], result, say)}."


def _moves(pair: Pair, result: PairsResult, say: Phrasing) -> str:
    is_estimate = pair.low < pair.high
    size = number(pair.strength, 2 if is_estimate else 3) + on_scale(result, say)
    if result.scale == "log":
        size = amounts(result).size(pair.strength)
    return f"typically moves the prediction by {'about ' if is_estimate else ''}{size}"


def _leaders(pairs: list[Pair]) -> list[Pair]:
    """The first pair and those that may be as strong; none unless the first is clearly above 0."""
    return [pair for pair in pairs if pairs[0].low and pair.high >= pairs[0].low * (1 - 1e-9)]


@summarised.register
def _conditional(result: ConditionalResult, say: Phrasing) -> Comparison:
    if result.obstacle:
        return result.revised(summary=f"There are no conditional values: {_CONDITIONAL_OBSTACLES[result.obstacle]}.")
    if result.score is None:
        summary = "The prediction did not vary over the held-out rows, so conditional values cannot be scored."
    elif result.helps:
        summary = f"With conditional values, {conditional_finding(result, say)}. {result.score_clause().capitalize()}."
    else:
        gain = "nothing" if result.score.value >= 1 else "nothing clear"
        summary = f"Conditional values gain {gain} here: {result.score_clause()}. Go by the marginal values."
    return result.revised(summary=f"{summary} Sizes are in log-odds." if say.in_log_odds else summary)


class Shift(NamedTuple):
    feature: str
    marginal: float
    conditional: float
    is_clear: bool


def shifts(marginal: list[Contribution], conditional: list[Contribution], rounding: float) -> list[Shift]:
    """One for each player, the largest change first."""
    floor = max(MATERIAL * max(abs(part.value) for part in [*marginal, *conditional]), rounding)
    by_feature, paired = {part.feature: part for part in marginal}, []
    for after in conditional:
        before = by_feature[after.feature]
        least = max(CLEAR_ERRORS * math.hypot(before.error, after.error), floor)
        paired.append(Shift(after.feature, before.value, after.value, abs(after.value - before.value) > least))
    return sorted(paired, key=lambda shift: -abs(shift.conditional - shift.marginal))


def credit_shifts(result: ConditionalResult, say: Phrasing) -> list[Shift]:
    marginal = say.results.main[result.model, result.instance]
    return shifts(marginal.contributions, result.contributions, say.results.rounding(marginal))


def conditional_finding(result: ConditionalResult, say: Phrasing) -> str:
    clear = [shift for shift in credit_shifts(result, say) if shift.is_clear]
    return describe_shifts(clear, say) if clear else "no feature’s credit clearly changes"


def describe_shifts(clear: list[Shift], say: Phrasing) -> str:
    """A clause on one or more clear shifts. Credit passes only between features that push the same way."""
    values = {shift: f"{say.contribution(shift.marginal)} to {say.contribution(shift.conditional)}" for shift in clear}
    # A feature pushes the way of the larger of its two values.
    pushes_up = {shift: shift.marginal + shift.conditional >= 0 for shift in clear}
    alike = [shift for shift in clear if pushes_up[shift] == pushes_up[clear[0]]]
    gainers = [shift for shift in alike if abs(shift.conditional) > abs(shift.marginal)][:2]
    losers = [shift for shift in alike if abs(shift.conditional) <= abs(shift.marginal)][:2]
    if losers and gainers:
        named, told = losers + gainers, {one: f"{say.feature(one.feature)} ({values[one]})" for one in clear}
        clause = f"credit moves from {listing(told[one] for one in losers)} to {listing(told[one] for one in gainers)}"
    else:
        named, clause = clear[:3], listing(f"{say.feature(one.feature)} goes from {values[one]}" for one in clear[:3])
    if others := [shift.feature for shift in clear if shift not in named]:
        clause += f"; {say.features(others, 3)} also {agreeing(others, 'changes', 'change')}"
    return clause
