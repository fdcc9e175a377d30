"""The sentence of each comparison that lays curves over one another."""

import math
from statistics import fmean
from typing import Any

from reportgen.core.numbers import agreeing, counted, number, percent, told_apart
from reportgen.review.wording import Phrasing, summarised
from reportgen.schema import overlays
from reportgen.schema.explanations import DEFAULT_REFERENCE, LEADING, by_size
from reportgen.schema.overlays import Charted

# Shares of the variation that the separate effects miss.
_NOTABLE = 0.05
_STRONG = 0.25

_POOR_FIDELITY = 0.7


def _rounding(result: Charted, say: Phrasing) -> float:
    """The largest difference between its numbers that rounding could cause."""
    if result.instance is None:
        return max(map(say.results.usual_rounding, result.models))
    return max(say.results.rounding(say.results.main[model, result.instance]) for model in result.models)


def with_summary(result: Charted, sentence: str, say: Phrasing, **numbers: Any) -> Charted:
    if say.in_log_odds:
        sentence += " Sizes are in log-odds."
    return result.revised(summary=sentence, numbers={**result.numbers, **numbers})


def _where(feature: str, value: Any, say: Phrasing) -> str:
    return f"where {say.feature(feature)} is {say.value(feature, value, digits=3)}"


@summarised.register
def _models(result: overlays.ModelsResult, say: Phrasing) -> Charted:
    rounding, ascending = _rounding(result, say), sorted((one.prediction or 0.0, one.label) for one in result.splits)
    (low, lowest), (high, highest) = ascending[0], ascending[-1]
    numbers: dict[str, Any] = {"prediction_gap": high - low}
    sentence = f"The models all predict {say.level(low)}."
    if high - low > rounding:
        ends = f"from {say.level(low)} ({say.model(lowest)}) to {say.level(high)} ({say.model(highest)})"
        sentence = f"The predictions run {ends}."

    of_curves = []
    for feature in result.features:
        curves = result.curves_of(feature)
        for point, heights in enumerate(zip(*(curve.predictions for curve in curves), strict=True)):
            if curves[0].plausible[point] is not False:
                of_curves.append((max(heights) - min(heights), feature, curves[0].grid[point]))
    gap, feature, value = max(of_curves, key=lambda point: point[0], default=(0.0, "", None))
    if gap > rounding:
        numbers["curve_gap"] = {"feature": feature, "value": value, "gap": gap}
        sentence += f" Among plausible values the curves part most, by {say.size(gap)}, {_where(feature, value, say)}."
    by_feature: dict[str, list[float]] = {}
    for part in (part for column in result.splits for part in column.contributions):
        by_feature.setdefault(part.feature, []).append(part.value)
    feature, gap = max(((name, max(own) - min(own)) for name, own in by_feature.items()), key=lambda pair: pair[1])
    if gap > rounding:
        numbers["contribution_gap"] = {"feature": feature, "gap": gap}
        sentence += f" The contributions differ most for {say.feature(feature)}, by {say.size(gap)}."
    return with_summary(result, sentence, say, **numbers)


@summarised.register
def _classes(result: overlays.ClassesResult, say: Phrasing) -> Charted:
    column = max(result.splits, key=lambda column: column.prediction or 0.0)
    leader, level, strongest = column.label, say.level(column.prediction or 0.0), by_size(column.contributions)[0]
    if strongest.value:
        size = say.contribution(strongest.value)
        level += f", and {say.feature(strongest.feature)} contributes most to that ({size})"
    if len(result.splits) == 1:
        mirror = f"With two classes, one curve mirrors the other, so only {leader} is drawn."
        return with_summary(result, f"{mirror} It stands at {level}.", say)

    takeovers = []  # the grid points where another class leads: whether implausible, how many steps away, and where
    for feature in result.features:
        curves = result.curves_of(feature)
        for point, value in enumerate(curves[0].grid):
            best = max(curves, key=lambda curve: curve.predictions[point])
            if best.label != leader:
                steps = abs(point - (best.own or 0))
                takeovers.append((best.plausible[point] is False, steps, feature, value, best.label))
    if not takeovers:
        return with_summary(result, f"{leader} leads at {level}. It leads along every curve shown.", say, leader=leader)
    is_implausible, _, feature, value, other = min(takeovers, key=lambda takeover: takeover[:2])
    warning = ", which is implausible for this instance" if is_implausible else ""
    sentence = f"{leader} leads at {level}. {other} leads instead {_where(feature, value, say)}{warning}."
    takeover = {"feature": feature, "value": value, "class": other}
    return with_summary(result, sentence, say, leader=leader, takeover=takeover)


@summarised.register
def _features(result: overlays.FeaturesResult, say: Phrasing) -> Charted:
    moves, rounding = [], _rounding(result, say)
    for curve in result.curves:
        own, points = curve.predictions[curve.own or 0], zip(curve.predictions, curve.plausible, strict=True)
        move = max((abs(value - own) for value, plausible in points if plausible is not False), default=0.0)
        if move > rounding:
            moves.append((move, say.feature(curve.feature)))
    if not moves:
        return with_summary(result, "No single one of these features moves this prediction at a plausible value.", say)
    (move, first), *others = sorted(moves, key=lambda move: -move[0])
    second = f", against {say.size(others[0][0])} for {others[0][1]}" if others else ""
    most = f"this prediction is most sensitive to {first}, which can move it by {say.size(move)}{second}"
    key = "Under each curve is the mean move if it took another row’s value, plausible or not."
    return with_summary(result, f"Among plausible values, {most}. {key}", say)


@summarised.register
def _instances(result: overlays.InstancesResult, say: Phrasing) -> Charted:
    gaps = {column.label: (column.prediction or 0.0) - (column.baseline or 0.0) for column in result.splits}
    farthest, rounding = max(result.splits, key=lambda column: abs(gaps[column.label])), _rounding(result, say)
    own, other, largest = result.instance, farthest.label, by_size(farthest.contributions)[0]
    relation = say.relation(gaps[other]) if abs(gaps[other]) > rounding else "the same as"
    sentence = f"The prediction for {say.instance(own)} is {relation} that for {say.instance(other)}"
    sentence += ", the farthest of the others." if len(gaps) > 1 else "."
    if abs(largest.value) > rounding:
        player, source = largest.feature, say.feature(largest.feature)
        if player not in say.results.groups:
            values = (say.value(player, say.results.instance_named[name].values[player]) for name in (own, other))
            source += f" ({' against '.join(values)})"
        sentence += f" The largest part of the difference, {say.contribution(largest.value)}, comes from {source}."
    return with_summary(result, sentence, say, gaps=gaps)


@summarised.register
def _subsets(result: overlays.SubsetsResult, say: Phrasing) -> Charted:
    sentence = _real_means(result, say)
    if not result.curves:
        return result.revised(summary=f"{sentence} No features are profiled, so there are no curves to compare.")
    curves = result.curves_of(result.features[0])
    heights = {curve.label: fmean(curve.predictions) for curve in curves}
    ranges = {curve.label: max(curve.predictions) - min(curve.predictions) for curve in curves}
    sentence += (
        " The curves answer another question: each gives all the rows of a subset the same value of one feature, "
        f"so their heights are not those means. {_plausible_moves(result, say)}"
    )
    if say.in_log_odds:
        sentence += " The curves are in log-odds."
    return result.revised(summary=sentence, numbers={"means": heights, "ranges": ranges})


def _real_means(result: overlays.SubsetsResult, say: Phrasing) -> str:
    means = [(subset.mean, subset) for subset in result.subsets if subset.mean is not None]
    if not means:
        return "The model could predict for none of these rows."
    (high, highest), (low, lowest) = max(means, key=lambda pair: pair[0]), min(means, key=lambda pair: pair[0])
    if math.isclose(high, low, rel_tol=1e-6):
        return f"The mean prediction is {number(high)} for every {say.feature(result.by)}."
    top, bottom = told_apart(high, low)
    first = f"{highest.label}, at {top} over {counted(highest.rows, 'row')}"
    last = f"{lowest.label}, at {bottom} over {counted(lowest.rows, 'row')}"
    return f"The mean prediction is highest where {say.feature(result.by)} is {first}, and lowest where it is {last}."


def _plausible_moves(result: overlays.SubsetsResult, say: Phrasing) -> str:
    name, curves = say.feature(result.features[0]), result.curves_of(result.features[0])
    # Over different stretches, even parallel curves would move by different amounts.
    shared = [at for at in range(len(curves[0].grid)) if all(curve.plausible[at] is not False for curve in curves)]
    if len(shared) < 2:
        return f"The subsets have too few plausible values of {name} in common to compare them."
    heights = {curve.label: [curve.predictions[at] for at in shared] for curve in curves}
    moves = {label: max(values) - min(values) for label, values in heights.items()}
    most, least = max(moves, key=lambda label: moves[label]), min(moves, key=lambda label: moves[label])
    largest, smallest = say.size(moves[most]), say.size(moves[least])
    opening = f"Over the values of {name} that are plausible for every subset,"
    if moves[most] <= _rounding(result, say):
        return f"{opening} no subset’s curve moves."
    if largest == smallest:
        return f"{opening} each subset’s curve moves by {largest}."
    return f"{opening} the curve for {most} moves by {largest}, and that for {least} by {smallest}."


@summarised.register
def _interaction(result: overlays.InteractionResult, say: Phrasing) -> Charted:
    is_abridged = any(say.results.feature_named[name].abridged for name in result.features)
    opening = f"For this instance{' and the commonest levels' if is_abridged else ''}, {say.features(result.features)}"
    share = result.numbers["non_additive_share"]
    judged = share if result.link_share is None else result.link_share
    grades = {"interact strongly": judged >= _STRONG, "interact": judged >= _NOTABLE, "are close to additive": judged}
    verdict = next((words for words, applies in grades.items() if applies), "are additive")
    off = f"is off by up to {say.size(result.numbers['largest_gap'])}"
    missed = f"adding their separate effects misses {percent(share)} of the variation over the whole grid, and {off}"
    if result.link_share is None:
        reason = missed if share else "the effect of one is the same at every value of the other"
        return with_summary(result, f"{opening} {verdict}{say.judged_on(None)}: {reason}.", say)
    sentence = f"{opening} {verdict} on the {result.link_scale} scale, that of the model’s link."
    if share:
        sentence += f" On the scale drawn, which the link bends, {missed}."
    return with_summary(result, sentence, say)


@summarised.register
def _references(result: overlays.ReferencesResult, say: Phrasing) -> Charted:
    by_reference = say.results.by_reference[result.models[0], result.instance]
    first, sentences, changes = by_reference[DEFAULT_REFERENCE], [], {}
    noun = "principal reasons" if first.decision else f"{LEADING} largest contributions"
    for reference in (column.label for column in result.splits[1:]):
        other = by_reference[reference]
        before, after = (one.reasons if one.decision else one.leading(LEADING) for one in (first, other))
        lost = first.dropped_in(other)
        dropped, turned = [name for name in lost if name not in after], [name for name in lost if name in after]
        joined = [name for name in after if name not in before] if dropped or len(after) > len(before) else []
        changes[reference] = {"dropped": dropped, "joined": joined, "turned": turned}
        verbs = ("drops out", "drop out"), ("comes in", "come in"), ("changes sign", "change sign")
        told = zip((dropped, joined, turned), verbs, strict=True)
        if clauses := [f"{say.features(names)} {agreeing(names, *forms)}" for names, forms in told if names]:
            verdict = f"change: {'; '.join(clauses)}"
        elif set(before) == set(after):
            verdict = "are the same" if before == after else "hold, in another order"
        else:
            verdict = "hold, ties aside"
        sentences.append(f"Against “{reference}”, the {noun} {verdict}.")
    return with_summary(result, " ".join(sentences), say, changes=changes)


@summarised.register
def _surrogate(result: overlays.SurrogateResult, say: Phrasing) -> Charted:
    used = [part.feature for part in by_size(result.splits[1].contributions)]
    if not used:
        sentence = "The predictions around this instance do not vary, so there is nothing for a surrogate to fit."
        return with_summary(result, sentence, say)
    fidelity, shared = max(result.numbers["fidelity"], 0), round((result.numbers["agreement"] or 0) * len(used))
    if len(used) == 1:
        agreement = f"That is {'' if shared else 'not '}the feature with the largest Shapley value"
    elif shared == len(used):
        agreement = "They are also the features with the largest Shapley values"
    else:
        agreement = f"It picks {shared} of the {len(used)} features with the largest Shapley values"
    fit = f"A linear model in {say.features(used)} explains {percent(fidelity)} of the variation around this instance"
    poor = ", too little to rely on" if fidelity < _POOR_FIDELITY else ""
    return with_summary(result, f"{fit}{poor}. {agreement}.", say)
