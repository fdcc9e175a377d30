"""The sentences about the pairs. None names a winner that the intervals do not support."""

from typing import TYPE_CHECKING

from reportgen.analyses.pairs.records import LEAST_ROWS, Obstacle, Pair
from reportgen.results.numbers import listing, number, percent
from reportgen.results.phrasing import Phrasing
from reportgen.results.scale_wording import Amounts, Factors

if TYPE_CHECKING:
    from reportgen.analyses.pairs.result import PairsResult

_OBSTACLES: dict[Obstacle, str] = {
    "few rows": f"the data count as fewer than {LEAST_ROWS} rows",
    "one feature": "a pair needs two features or groups that vary in the data and that the model takes",
    "constant prediction": "the prediction does not vary over the rows",
    "unrepeatable": "the model answers differently each time, and its noise would pass for interaction",
    "budget": "the comparison’s budget is too small for this many features",
}
_MOST_LEADERS = 3


def amounts(result: "PairsResult") -> Amounts:
    """Writes sizes on the result's own scale, which need not be the explained one."""
    largest = max((pair.strength for pair in result.pairs), default=0.0)
    return Factors(largest) if result.scale == "log" else Amounts(largest)


def on_scale(result: "PairsResult", say: Phrasing) -> str:
    is_plain = result.scale == say.results.output.scale == "prediction"
    return "" if is_plain else f" on the {result.scale} scale"


def pair_name(features: tuple[str, str], say: Phrasing) -> str:
    return " with ".join(map(say.feature, features))


def summary(result: "PairsResult", say: Phrasing) -> str:
    if result.obstacle:
        sentences = [f"Interactions are not measured: {_OBSTACLES[result.obstacle]}."]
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


def answer(result: "PairsResult", player: str, say: Phrasing) -> str | None:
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


def _is_additive(result: "PairsResult") -> bool:
    return result.share is not None and not result.share.high and not any(pair.high for pair in result.pairs)


def _no_interaction(result: "PairsResult", say: Phrasing) -> str:
    verb = "multiply" if result.scale == "log" else "add up"
    opening, whose = "There is no interaction", "the features’"
    if say.results.groups:
        opening, whose = f"{opening} between one feature or group and another", "their"
    reason = f"{whose} separate effects {verb} to the prediction"
    if result.route == "sampled":
        return f"{opening}{on_scale(result, say)} in the rows sampled: there, {reason}."
    return f"{opening}{on_scale(result, say)}: over the data, {reason}."


def _share(result: "PairsResult", say: Phrasing) -> str:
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


def _strongest(result: "PairsResult", say: Phrasing) -> str:
    leaders = _leaders(result.pairs)
    among = f" among {say.features(result.features)}" if result.features else " measured" if result.screened else ""
    if not leaders:
        return f"No pair{among} clearly interacts."
    first, moves = pair_name(leaders[0].features, say), _moves(leaders[0], result, say)
    if len(leaders) == 1:
        return f"The strongest pair{among} is {first}: their interaction {moves}."
    return f"No pair{among} is clearly the strongest. One that may be is {first}: their interaction {moves}."


def _moves(pair: Pair, result: "PairsResult", say: Phrasing) -> str:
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
