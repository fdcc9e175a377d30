"""The heading and the sentence of each comparison that lays curves over one another."""

import math
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any, TypeVar

from reportgen.core.numbers import counted, number, percent, told_apart
from reportgen.review.reasons import LEADING, dropped_against
from reportgen.review.wording import Phrasing, heading, summarised
from reportgen.schema.explanations import DEFAULT_REFERENCE, Curve, Explanation, by_size
from reportgen.schema.overlays import (
    Charted,
    ClassesResult,
    ContributionGap,
    CurveGap,
    FeaturesResult,
    InstancesResult,
    InteractionResult,
    ModelsResult,
    Numbers,
    RankingChange,
    ReferencesResult,
    SubsetsResult,
    SurrogateResult,
    Takeover,
)

_ALIKE = 1e-6

# Shares of the variation that the separate effects miss.
_NOTABLE = 0.05
_STRONG = 0.25

POOR_FIDELITY = 0.7


def rounding_of(result: Charted, say: Phrasing) -> float:
    """The largest difference between its numbers that rounding could cause."""
    results = say.results
    if result.instance is None:
        return max(results.usual_rounding(model) for model in result.models)
    return max(results.rounding(results.main[model, result.instance]) for model in result.models)


Summarised = TypeVar("Summarised", bound=Charted)


def with_summary(
    result: Summarised, sentence: str, say: Phrasing, numbers: Mapping[str, Any] | None = None
) -> Summarised:
    if say.in_log_odds:
        sentence += f" Sizes are in {say.quantity}."
    return result.revised(summary=sentence, numbers={**result.numbers, **(numbers or {})})


@heading.register
def _models_heading(result: ModelsResult, say: Phrasing) -> str:
    return "Models side by side"


@summarised.register
def _summarise_models(result: ModelsResult, say: Phrasing) -> ModelsResult:
    rounding = rounding_of(result, say)
    ascending = sorted((column.prediction or 0.0, column.label) for column in result.splits)
    low, lowest = ascending[0]
    high, highest = ascending[-1]
    numbers: Numbers = {"prediction_gap": high - low}
    if high - low > rounding:
        sentence = (
            f"The predictions run from {say.level(low)} ({say.model(lowest)}) "
            f"to {say.level(high)} ({say.model(highest)})."
        )
    else:
        sentence = f"The models all predict {say.level(low)}."

    curves = max(_curve_gaps(result), key=lambda point: point["gap"], default=None)
    if curves and curves["gap"] > rounding:
        numbers["curve_gap"] = curves
        sentence += (
            f" Among plausible values the curves part most, by {say.size(curves['gap'])}, where "
            f"{say.feature(curves['feature'])} is {say.value(curves['feature'], curves['value'], digits=3)}."
        )
    parts = max(_contribution_gaps(result), key=lambda player: player["gap"])
    if parts["gap"] > rounding:
        numbers["contribution_gap"] = parts
        sentence += f" The contributions differ most for {say.feature(parts['feature'])}, by {say.size(parts['gap'])}."
    return with_summary(result, sentence, say, numbers)


def _curve_gaps(result: ModelsResult) -> Iterator[CurveGap]:
    for feature in result.features:
        curves = result.curves_of(feature)
        for point, value in enumerate(curves[0].grid):
            if curves[0].plausible[point] is not False:
                heights = [curve.predictions[point] for curve in curves]
                yield {"feature": feature, "value": value, "gap": max(heights) - min(heights)}


def _contribution_gaps(result: ModelsResult) -> Iterator[ContributionGap]:
    for parts in zip(*(column.contributions for column in result.splits), strict=True):
        values = [part.value for part in parts]
        yield {"feature": parts[0].feature, "gap": max(values) - min(values)}


@heading.register
def _classes_heading(result: ClassesResult, say: Phrasing) -> str:
    return "Classes side by side"


@summarised.register
def _summarise_classes(result: ClassesResult, say: Phrasing) -> ClassesResult:
    leader = max(result.splits, key=lambda column: column.prediction or 0.0)
    strongest = by_size(leader.contributions)[0]
    level = say.level(leader.prediction or 0.0)
    if strongest.value:
        size = say.contribution(strongest.value)
        level += f", and {say.feature(strongest.feature)} contributes most to that ({size})"
    if len(result.splits) == 1:
        mirror = f"With two classes, one curve mirrors the other, so only {leader.label} is drawn."
        return with_summary(result, f"{mirror} It stands at {level}.", say)

    opening = f"{leader.label} leads at {level}."
    nearest = min(_takeovers(result, leader.label), key=lambda candidate: candidate[:2], default=None)
    if nearest is None:
        return with_summary(result, f"{opening} It leads along every curve shown.", say, {"leader": leader.label})
    implausible, _, takeover = nearest
    value = say.value(takeover["feature"], takeover["value"], digits=3)
    warning = ", which is implausible for this instance" if implausible else ""
    sentence = (
        f"{opening} {takeover['class']} leads instead where {say.feature(takeover['feature'])} is {value}{warning}."
    )
    return with_summary(result, sentence, say, {"leader": leader.label, "takeover": takeover})


def _takeovers(result: ClassesResult, leader: str) -> Iterator[tuple[bool, int, Takeover]]:
    """The grid points where another class leads: whether implausible, how many steps away, and where."""
    for feature in result.features:
        curves = result.curves_of(feature)
        for point, value in enumerate(curves[0].grid):
            best = max(curves, key=lambda curve: curve.predictions[point])
            if best.label != leader:
                steps = abs(point - (best.own or 0))
                yield (
                    best.plausible[point] is False,
                    steps,
                    {"feature": feature, "value": value, "class": best.label},
                )


@heading.register
def _features_heading(result: FeaturesResult, say: Phrasing) -> str:
    return "Features side by side"


@summarised.register
def _summarise_features(result: FeaturesResult, say: Phrasing) -> FeaturesResult:
    rounding = rounding_of(result, say)
    moves = [(curve.feature, _plausible_move(curve)) for curve in result.curves]
    moving = sorted((move for move in moves if move[1] > rounding), key=lambda move: -move[1])
    if not moving:
        return with_summary(result, "No single one of these features moves this prediction at a plausible value.", say)
    first, size = moving[0]
    sentence = (
        f"Among plausible values, this prediction is most sensitive to {say.feature(first)}, which can move it by "
        f"{say.size(size)}"
    )
    if len(moving) > 1:
        second, size = moving[1]
        sentence += f", against {say.size(size)} for {say.feature(second)}"
    sentence += ". Under each curve is the mean move if it took another row’s value, plausible or not."
    return with_summary(result, sentence, say)


def _plausible_move(curve: Curve) -> float:
    """The farthest that a point which is not greyed out lies from the instance's own prediction."""
    own = curve.predictions[curve.own or 0]
    points = zip(curve.predictions, curve.plausible, strict=True)
    return max((abs(value - own) for value, plausible in points if plausible is not False), default=0.0)


@heading.register
def _instances_heading(result: InstancesResult, say: Phrasing) -> str:
    return "Instances side by side"


@summarised.register
def _summarise_instances(result: InstancesResult, say: Phrasing) -> InstancesResult:
    rounding = rounding_of(result, say)
    differences = {column.label: (column.prediction or 0.0) - (column.baseline or 0.0) for column in result.splits}
    farthest = max(result.splits, key=lambda column: abs(differences[column.label]))
    difference = differences[farthest.label]
    relation = "the same as"
    if abs(difference) > rounding:
        relation = say.scale.relation(difference)
    sentence = (
        f"The prediction for {say.instance(result.instance)} is {relation} that for {say.instance(farthest.label)}"
    )
    sentence += ", the farthest of the others." if len(differences) > 1 else "."

    largest = by_size(farthest.contributions)[0]
    if abs(largest.value) > rounding:
        sentence += (
            f" The largest part of the difference, {say.contribution(largest.value)}, comes from "
            f"{_with_values(result, largest.feature, farthest.label, say)}."
        )
    return with_summary(result, sentence, say, {"gaps": differences})


def _with_values(result: InstancesResult, player: str, other: str, say: Phrasing) -> str:
    if player in say.results.groups:
        return say.feature(player)
    named = say.results.instance_named
    own, theirs = (say.value(player, named[name].values[player]) for name in (result.instance, other))
    return f"{say.feature(player)} ({own} against {theirs})"


@heading.register
def _subsets_heading(result: SubsetsResult, say: Phrasing) -> str:
    return f"Subsets by {say.feature(result.by)}"


@summarised.register
def _summarise_subsets(result: SubsetsResult, say: Phrasing) -> SubsetsResult:
    sentence = _real_means(result, say)
    if not result.curves:
        return result.revised(summary=f"{sentence} No features are profiled, so there are no curves to compare.")
    feature = result.features[0]
    curves = result.curves_of(feature)
    heights = {curve.label: fmean(curve.predictions) for curve in curves}
    ranges = {curve.label: max(curve.predictions) - min(curve.predictions) for curve in curves}
    sentence += (
        " The curves answer another question: each gives all the rows of a subset the same value of one feature, "
        f"so their heights are not those means. {_plausible_moves(result, feature, say)}"
    )
    if say.in_log_odds:
        sentence += " The curves are in log-odds."
    return result.revised(summary=sentence, numbers={"means": heights, "ranges": ranges})


def _real_means(result: SubsetsResult, say: Phrasing) -> str:
    means = {subset.label: subset.mean for subset in result.subsets if subset.mean is not None}
    rows = {subset.label: counted(subset.rows, "row") for subset in result.subsets}
    if not means:
        return "The model could predict for none of these rows."
    highest, lowest = max(means, key=lambda label: means[label]), min(means, key=lambda label: means[label])
    by = say.feature(result.by)
    if math.isclose(means[highest], means[lowest], rel_tol=_ALIKE):
        return f"The mean prediction is {number(means[highest])} for every {by}."
    high, low = told_apart(means[highest], means[lowest])
    return (
        f"The mean prediction is highest where {by} is {highest}, at {high} over {rows[highest]}, and lowest "
        f"where it is {lowest}, at {low} over {rows[lowest]}."
    )


def _plausible_moves(result: SubsetsResult, feature: str, say: Phrasing) -> str:
    curves = result.curves_of(feature)
    # Over different stretches, even parallel curves would move by different amounts.
    flags_by_point = zip(*(curve.plausible for curve in curves), strict=True)
    shared = [point for point, flags in enumerate(flags_by_point) if False not in flags]
    if len(shared) < 2:
        return f"The subsets have too few plausible values of {say.feature(feature)} in common to compare them."
    heights = {curve.label: [curve.predictions[point] for point in shared] for curve in curves}
    moves = {label: max(values) - min(values) for label, values in heights.items()}
    opening = f"Over the values of {say.feature(feature)} that are plausible for every subset,"
    if max(moves.values()) <= rounding_of(result, say):
        return f"{opening} no subset’s curve moves."
    most, least = max(moves, key=lambda label: moves[label]), min(moves, key=lambda label: moves[label])
    if say.size(moves[most]) == say.size(moves[least]):
        return f"{opening} each subset’s curve moves by {say.size(moves[most])}."
    return (
        f"{opening} the curve for {most} moves by {say.size(moves[most])}, and that for {least} by "
        f"{say.size(moves[least])}."
    )


@heading.register
def _interaction_heading(result: InteractionResult, say: Phrasing) -> str:
    return f"{say.features(result.features)} together"


@summarised.register
def _summarise_interaction(result: InteractionResult, say: Phrasing) -> InteractionResult:
    opening = f"For this instance, {say.features(result.features)}"
    if any(say.results.feature_named[name].abridged for name in result.features):
        opening = f"For this instance and the commonest levels, {say.features(result.features)}"
    share = result.numbers["non_additive_share"]
    missed = (
        f"adding their separate effects misses {percent(share)} of the variation over the whole grid, and is off "
        f"by up to {say.size(result.numbers['largest_gap'])}"
    )
    if result.link_share is not None:
        sentence = (
            f"{opening} {_verdict(result.link_share)} on the {result.link_scale} scale, that of the model’s link."
        )
        if share:
            sentence += f" On the scale drawn, which the link bends, {missed}."
    elif share:
        sentence = f"{opening} {_verdict(share)}{say.judged_on(None)}: {missed}."
    else:
        sentence = f"{opening} are additive{say.judged_on(None)}: "
        sentence += "the effect of one is the same at every value of the other."
    return with_summary(result, sentence, say)


def _verdict(share: float) -> str:
    if not share:
        return "are additive"
    if share < _NOTABLE:
        return "are close to additive"
    return "interact" if share < _STRONG else "interact strongly"


@heading.register
def _references_heading(result: ReferencesResult, say: Phrasing) -> str:
    return "Against other references"


@summarised.register
def _summarise_references(result: ReferencesResult, say: Phrasing) -> ReferencesResult:
    by_reference = say.results.by_reference[result.models[0], result.instance]
    first = by_reference[DEFAULT_REFERENCE]
    noun = "principal reasons" if first.decision else f"{LEADING} largest contributions"
    sentences, changes = [], {}
    for column in result.splits[1:]:
        other = by_reference[column.label]
        changes[column.label] = _ranking_change(first, other)
        verdict = _describe(changes[column.label], say) or _how_alike(_leaders(first), _leaders(other))
        sentences.append(f"Against “{column.label}”, the {noun} {verdict}.")
    return with_summary(result, " ".join(sentences), say, {"changes": changes})


def _leaders(explanation: Explanation) -> list[str]:
    return explanation.reasons if explanation.decision else explanation.leading(LEADING)


def _ranking_change(first: Explanation, other: Explanation) -> RankingChange:
    before, after = _leaders(first), _leaders(other)
    lost = dropped_against(first, other)
    dropped = [name for name in lost if name not in after]
    made_room = bool(dropped) or len(after) > len(before)
    return {
        "dropped": dropped,
        "joined": [name for name in after if name not in before] if made_room else [],
        "turned": [name for name in lost if name in after],
    }


def _describe(change: RankingChange, say: Phrasing) -> str:
    """Empty where nothing changed."""
    clauses = []
    for names, singular, plural in (
        (change["dropped"], "drops out", "drop out"),
        (change["joined"], "comes in", "come in"),
        (change["turned"], "changes sign", "change sign"),
    ):
        if names:
            clauses.append(f"{say.features(names)} {singular if len(names) == 1 else plural}")
    return f"change: {'; '.join(clauses)}" if clauses else ""


def _how_alike(before: list[str], after: list[str]) -> str:
    if before == after:
        return "are the same"
    return "hold, in another order" if set(before) == set(after) else "hold, ties aside"


@heading.register
def _surrogate_heading(result: SurrogateResult, say: Phrasing) -> str:
    return "A local linear surrogate"


@summarised.register
def _summarise_surrogate(result: SurrogateResult, say: Phrasing) -> SurrogateResult:
    used = [part.feature for part in by_size(result.splits[1].contributions)]
    if not used:
        sentence = "The predictions around this instance do not vary, so there is nothing for a surrogate to fit."
        return with_summary(result, sentence, say)
    fidelity = result.numbers["fidelity"]
    poor = ", too little to rely on" if fidelity < POOR_FIDELITY else ""
    shared = round((result.numbers["agreement"] or 0) * len(used))
    if len(used) == 1:
        agreement = f"That is {'' if shared else 'not '}the feature with the largest Shapley value"
    elif shared == len(used):
        agreement = "They are also the features with the largest Shapley values"
    else:
        agreement = f"It picks {shared} of the {len(used)} features with the largest Shapley values"
    sentence = (
        f"A linear model in {say.features(used)} explains {percent(max(fidelity, 0))} of the variation "
        f"around this instance{poor}. {agreement}."
    )
    return with_summary(result, sentence, say)
