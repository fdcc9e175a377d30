"""For each comparison: its heading, a sentence on what to see, and the numbers behind that sentence."""

from collections.abc import Callable
from statistics import fmean
from typing import Any

from reportgen.audit.caveats_estimates import LEADING, dropped
from reportgen.results.numbers import counted, listing, number, percent
from reportgen.results.phrasing import Phrasing
from reportgen.results.records import DEFAULT_REFERENCE, Comparison, Curve, by_size

POOR_FIDELITY = 0.7

Summary = tuple[str, dict[str, Any]]


def summarised(comparison: Comparison, say: Phrasing) -> Comparison:
    heading, summarise = SUMMARIES[comparison.compare]
    sentence, numbers = summarise(comparison, say)
    sentence += " Sizes are in log-odds." if say.quantity == "log-odds" else ""
    heading = heading.format(by=say.feature(comparison.by or ""), features=say.features(comparison.features))
    return comparison.model_copy(
        update={"title": comparison.title or heading, "summary": sentence, "numbers": comparison.numbers | numbers}
    )


def _rounding(comparison: Comparison, say: Phrasing) -> float:
    results = say.results
    return max(
        results.rounding(results.main[model, comparison.instance or results.instances[0].name])
        for model in comparison.models
    )


def _curves_of(comparison: Comparison, feature: str) -> list[Curve]:
    return [curve for curve in comparison.curves if curve.feature == feature]


def _features(comparison: Comparison, say: Phrasing) -> Summary:
    moving = [
        (name, size) for name, size in comparison.numbers["sensitivity"].items() if size > _rounding(comparison, say)
    ]
    if not moving:
        return "No single one of these features moves this prediction at the values that the data hold.", {}
    (first, most), *rest = moving
    against = f", against {number(rest[0][1])} for {say.feature(rest[0][0])}" if rest else ""
    return (
        f"This prediction is most sensitive to {say.feature(first)}: giving it another row’s value moves the "
        f"prediction by {number(most)} on average{against}."
    ), {}


def _models(comparison: Comparison, say: Phrasing) -> Summary:
    ends = sorted((split.prediction or 0.0, split.label) for split in comparison.splits)
    (low, lowest), (high, highest) = ends[0], ends[-1]
    rounding = _rounding(comparison, say)
    sentence = f"The models all predict {say.prediction(low)}"
    if high - low > rounding:
        sentence = (
            f"The predictions run from {say.prediction(low)} ({say.model(lowest)}) "
            f"to {say.prediction(high)} ({say.model(highest)})"
        )
    numbers: dict[str, Any] = {"prediction_gap": high - low}
    points = [
        (max(values) - min(values), curves[0], point)
        for curves in (_curves_of(comparison, feature) for feature in comparison.features)
        for point, values in enumerate(zip(*(curve.predictions for curve in curves), strict=True))
        if curves[0].plausible[point] is not False
    ]
    if points and (widest := max(points, key=lambda found: found[0]))[0] > rounding:
        gap, curve, point = widest
        numbers["curve_gap"] = {"feature": curve.feature, "value": curve.grid[point], "gap": gap}
        sentence += (
            f". Among plausible values the curves part most, by {number(gap)}, where {say.feature(curve.feature)} is "
            f"{say.value(curve.feature, curve.grid[point], digits=3)}"
        )
    gaps = {
        parts[0].feature: max(part.value for part in parts) - min(part.value for part in parts)
        for parts in zip(*(split.contributions for split in comparison.splits), strict=True)
    }
    if gaps[feature := max(gaps, key=gaps.__getitem__)] > rounding:
        numbers["contribution_gap"] = {"feature": feature, "gap": gaps[feature]}
        sentence += f". The contributions differ most for {say.feature(feature)}, by {number(gaps[feature])}"
    return f"{sentence}.", numbers


def _classes(comparison: Comparison, say: Phrasing) -> Summary:
    winner = max(comparison.splits, key=lambda split: split.prediction or 0.0)
    strongest = by_size(winner.contributions)[0]
    led = f", and {say.feature(strongest.feature)} contributes most to that ({number(strongest.value, signed=True)})"
    opening = f"{say.prediction(winner.prediction or 0.0)}{led if strongest.value else ''}"
    if len(comparison.splits) == 1:
        return (
            f"With two classes, one curve mirrors the other, so only {winner.label} is drawn. It stands at {opening}.",
            {},
        )
    changes = []
    for feature in comparison.features:
        curves = _curves_of(comparison, feature)
        for point, value in enumerate(curves[0].grid):
            if (best := max(curves, key=lambda curve: curve.predictions[point])).label != winner.label:
                changes.append(
                    (best.plausible[point] is False, abs(point - (best.own or 0)), feature, value, best.label)
                )
    if not changes:
        return f"{winner.label} leads at {opening}. It leads along every curve shown.", {"leader": winner.label}
    implausible, _, feature, value, label = min(changes, key=lambda change: change[:2])
    return (
        f"{winner.label} leads at {opening}. {label} leads instead where {say.feature(feature)} is "
        f"{say.value(feature, value, digits=3)}{', which is implausible for this instance' if implausible else ''}."
    ), {"leader": winner.label, "takeover": {"feature": feature, "value": value, "class": label}}


def _instances(comparison: Comparison, say: Phrasing) -> Summary:
    gaps = {split.label: (split.prediction or 0.0) - (split.baseline or 0.0) for split in comparison.splits}
    farthest = max(comparison.splits, key=lambda split: abs(gaps[split.label]))
    gap, largest, rounding = (gaps[farthest.label], by_size(farthest.contributions)[0], _rounding(comparison, say))
    relation = f"{number(abs(gap))} {'above' if gap > 0 else 'below'}" if abs(gap) > rounding else "the same as"
    sentence = (
        f"The prediction for {say.instance(comparison.instance or '')} is "
        f"{relation} that for {say.instance(farthest.label)}"
    )
    sentence += ", the farthest of the others." if len(gaps) > 1 else "."
    if abs(largest.value) > rounding:
        pair = [say.results.instance_named[name or ""].values for name in (comparison.instance, farthest.label)]
        single = largest.feature not in say.results.groups
        values = (
            f" ({' against '.join(say.value(largest.feature, one[largest.feature]) for one in pair)})" if single else ""
        )
        sentence += (
            f" The largest part of the difference, {number(largest.value, signed=True)}, comes from "
            f"{say.feature(largest.feature)}{values}."
        )
    return sentence, {"gaps": gaps}


def _subsets(comparison: Comparison, say: Phrasing) -> Summary:
    if not comparison.curves:
        return "No features are profiled, so there are no curves to compare.", {}
    feature = comparison.features[0]
    curves = _curves_of(comparison, feature)
    levels = {curve.label: fmean(curve.predictions) for curve in curves}
    ranges = {curve.label: max(curve.predictions) - min(curve.predictions) for curve in curves}
    lowest, *_, highest = sorted(levels, key=levels.__getitem__)
    flattest, *_, steepest = sorted(ranges, key=ranges.__getitem__)
    rounding, by = _rounding(comparison, say), say.feature(comparison.by or "")
    height = f"the mean curves of every {by} lie at the same height"
    if (gap := levels[highest] - levels[lowest]) > rounding:
        height = f"the mean curve where {by} is {highest} lies {number(gap)} above that for {lowest}, on average"
    shape = f"From its lowest point to its highest, each moves by {number(ranges[steepest])}"
    if number(ranges[steepest]) != number(ranges[flattest]):
        shape = (
            f"The curve for {steepest} moves most, by {number(ranges[steepest])}, and that "
            f"for {flattest} least, by {number(ranges[flattest])}"
        )
    return f"Along {say.feature(feature)}, {height}. {shape}.", {"means": levels, "ranges": ranges}


def _interaction(comparison: Comparison, say: Phrasing) -> Summary:
    pair, share = say.features(comparison.features), comparison.numbers["non_additive_share"]
    if not share:
        return (
            f"For this instance, {pair} are additive: the effect of one is the same at every value of the other.",
            {},
        )
    verdict = "are close to additive" if share < 0.05 else "interact" if share < 0.25 else "interact strongly"
    return (
        f"For this instance, {pair} {verdict}: adding their separate effects misses {percent(share)} of the variation "
        f"over the whole grid, and is off by up to {number(comparison.numbers['largest_gap'])}."
    ), {}


def _population(comparison: Comparison, say: Phrasing) -> Summary:
    first, *rest = by_size(comparison.splits[0].contributions)
    rows = counted(comparison.numbers["sample"], "sampled row")
    if not first.value:
        return f"Over {rows}, no feature contributes anything.", {}
    sentence = (
        f"Over {rows}, {say.feature(first.feature)} has the largest mean absolute contribution, {number(first.value)}"
    )
    if rest and rest[0].value:
        close = ", and their intervals overlap" if rest[0].high >= first.low else ""
        sentence += f"; {say.feature(rest[0].feature)} follows with {number(rest[0].value)}{close}"
    return f"{sentence}.", {}


def _references(comparison: Comparison, say: Phrasing) -> Summary:
    by_reference = say.results.by_reference[comparison.models[0], comparison.instance or ""]
    first = by_reference[DEFAULT_REFERENCE]
    noun = "principal reasons" if first.decision else f"{LEADING} largest contributions"
    sentences, changes = [], {}
    for split in comparison.splits[1:]:
        other = by_reference[split.label]
        before, after = (one.reasons if one.decision else one.leading(LEADING) for one in (first, other))
        lost = dropped(first, other)
        out, turned = [name for name in lost if name not in after], [name for name in lost if name in after]
        joined = [name for name in after if name not in before] if out or len(after) > len(before) else []
        changes[split.label] = {"dropped": out, "joined": joined, "turned": turned}
        moves = [
            f"{say.features(names)} {verb[len(names) > 1]}"
            for names, verb in (
                (out, ("drops out", "drop out")),
                (joined, ("comes in", "come in")),
                (turned, ("changes sign", "change sign")),
            )
            if names
        ]
        same = (
            "are the same"
            if before == after
            else "hold, in another order"
            if set(before) == set(after)
            else "hold, ties aside"
        )
        sentences.append(f"Against “{split.label}”, the {noun} {'change: ' + '; '.join(moves) if moves else same}.")
    return " ".join(sentences), {"changes": changes}


def _surrogate(comparison: Comparison, say: Phrasing) -> Summary:
    used = [part.feature for part in by_size(comparison.splits[1].contributions)]
    if not used:
        return ("The predictions around this instance do not vary, so there is nothing for a surrogate to fit.", {})
    fidelity, shared = comparison.numbers["fidelity"], round(comparison.numbers["agreement"] * len(used))
    poor = ", too little to rely on" if fidelity < POOR_FIDELITY else ""
    agreement = f"It picks {shared} of the {len(used)} features with the largest Shapley values"
    if shared == len(used):
        agreement = "They are also the features with the largest Shapley values"
    if len(used) == 1:
        agreement = f"That is {'' if shared else 'not '}the feature with the largest Shapley value"
    return (
        f"A linear model in {listing(map(say.feature, used))} explains {percent(max(fidelity, 0))} of the variation "
        f"around this instance{poor}. {agreement}."
    ), {}


SUMMARIES: dict[str, tuple[str, Callable[[Comparison, Phrasing], Summary]]] = {
    "features": ("Features side by side", _features),
    "models": ("Models side by side", _models),
    "classes": ("Classes side by side", _classes),
    "instances": ("Instances side by side", _instances),
    "subsets": ("Subsets by {by}", _subsets),
    "interaction": ("{features} together", _interaction),
    "population": ("Across the data", _population),
    "references": ("Against other references", _references),
    "surrogate": ("A local linear surrogate", _surrogate),
}
