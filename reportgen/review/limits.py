"""The caveats about our own explanations and about single instances, in the order in which a reader meets them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import combinations

from reportgen.core.numbers import agreeing, counted, listing, number, percent
from reportgen.review.rules import Rule, caveat, rule_in
from reportgen.review.wording import Phrasing
from reportgen.schema.base import log_odds_bound, picked
from reportgen.schema.effects import PairsResult
from reportgen.schema.explanations import DEFAULT_REFERENCE, LEADING, Explanation, Profile
from reportgen.schema.records import (
    CORRELATED,
    Association,
    Caveat,
    Severity,
    Shape,
    varied_shapes,
)
from reportgen.schema.results import Results

PREDICTION_GAP = 0.5  # standard deviations of the audited model's predictions
# As shares of the largest contribution.
NOTABLE_CONTRIBUTION = 0.25
WIDE_INTERVAL = 0.15  # half its width
NEGLIGIBLE = 0.05

NOTABLE_SWING = 0.2  # of the range of the instance's widest profile
SMALL_BACKGROUND = 500
SMALL_REFERENCE = 30
FAR_MIXED_ROWS = 0.1
MANY_FAR_MIXED_ROWS = 0.25

_SETS_ALONE = 3  # that get a caveat each
_SETS_LISTED = 8
_TIES_LISTED = 4

LIMITS: list[Rule] = []
_of_report = partial(rule_in, LIMITS)
_of_instances = partial(rule_in, LIMITS, about_instances=True)


@_of_instances("models-disagree", "The models disagree")
def _models_disagree(results: Results, say: Phrasing) -> Iterator[Caveat]:
    def gives(one: Explanation) -> str:
        outcome = f" ({one.decision})" if one.decision else ""
        return f"{say.model(one.model)} gives {say.prediction(one.response)}{outcome}"

    for instance in results.instances if results.explained_models[1:] else ():
        first, *others = (results.main[model.name, instance.name] for model in results.explained_models)
        dissenting = [other for other in others if other.decision != first.decision]
        farthest = max(dissenting or others, key=lambda other: abs(other.response - first.response))
        gap = abs(farthest.response - first.response)
        notable = PREDICTION_GAP * results.explained_models[0].spreads[instance.output]
        opposed = [(name, other) for other in others for name in _opposed(first, other)]
        features = list(dict.fromkeys(name for name, _ in opposed))
        found = partial(caveat, instance=instance.name, features=features, numbers={"gap": gap})
        message = f"{gives(first)} and {gives(farthest)}, a gap of {number(gap)}."
        advice = "Take the explanation as one model’s view, not as a fact about the case."
        if dissenting:
            yield found("serious", message, "The outcome rests on the choice of model. Review this case.")
        elif gap > max(notable, results.rounding(first), results.rounding(farthest)):
            yield found("warning", message, advice)
        elif opposed:
            name, other = opposed[0]
            parts = (f"{say.contribution(one.part(name).value)} in {say.model(one.model)}" for one in (first, other))
            message = f"The predictions are close, but {say.feature(name)} contributes {listing(parts)}."
            yield found("note", message, advice)


def _opposed(first: Explanation, second: Explanation) -> list[str]:
    """Features that clearly push the two models' predictions opposite ways."""
    notable = NOTABLE_CONTRIBUTION * max(abs(part.value) for part in [*first.contributions, *second.contributions])
    return [
        own.feature
        for own, other in zip(first.contributions, second.contributions, strict=True)
        if notable and max(own.low, other.low) > notable and min(own.high, other.high) < -notable
    ]


@_of_instances("out-of-range", "Outside the data’s range", factual=True)
def _out_of_range(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for instance in results.instances:
        outside = {}
        for name, feature in results.feature_named.items():
            value, low, high = instance.values[name], feature.minimum, feature.maximum
            is_quantity = feature.ordered and not feature.stands_apart(value)
            if is_quantity and low is not None:
                # Dates are in ISO form, so they too compare in order.
                if not low <= value <= high:  # type: ignore[operator]
                    ends = f"{say.value(name, low, unit=False)} to {say.value(name, high)}"
                    outside[name] = f"while the data run from {ends}."
            # The feature may list only its commonest levels, so the share of rows at this one decides.
            elif is_quantity or (value is not None and not instance.standing[name]):
                outside[name] = "which no row of the data has."
        if names := list(outside):
            values = {name: say.value(name, instance.values[name]) for name in names[:4]}
            message = " ".join(f"{say.feature(name)} is {value}, {outside[name]}" for name, value in values.items())
            advice = "The model is extrapolating. Check the value before relying on the prediction."
            numbers = {"features": len(names)}
            yield caveat("warning", message, advice, instance=instance.name, features=names, numbers=numbers)


@_of_instances("unusual-instance", "Unlike the rows in the data")
def _unusual_instance(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for instance in results.instances:
        if instance.realism and instance.realism.unusual:
            profiles = results.profiles_of[results.explained_models[0].name, instance.name]
            message = "It lies farther from its nearest rows than 99% of the data do from theirs."
            if odd := [name for name, profile in profiles.items() if profile.plausible[profile.own] is False]:
                message += f" Given the rest, its {say.features(odd)} {agreeing(odd, 'is', 'are')} implausible."
            advice = "Check its values. The model has seen little like it, so trust this prediction less."
            numbers = {"distance_rank": instance.realism.distance_rank}
            yield caveat("warning", message, advice, instance=instance.name, features=odd, numbers=numbers)


@_of_instances("reference-sensitive", "The answer depends on the reference")
def _reference_sensitive(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for (model, instance), by_reference in results.by_reference.items():
        first, sentences, names = by_reference[DEFAULT_REFERENCE], [], list[str]()
        among = "principal reasons" if first.decision else f"{LEADING} largest contributions on the same side"
        for reference, other in by_reference.items():
            if other is not first and (dropped := first.dropped_in(other)):
                subject = f"{say.features(dropped)} {agreeing(dropped, 'is', 'are')}"
                sentences.append(f"Against “{reference}”, {subject} no longer among the {among}.")
                names += [name for name in dropped if name not in names]
        if names:
            advice = "Quote them only together with the reference, and choose the one that fits the question."
            message, numbers = " ".join(sentences), {"changed": len(names)}
            yield caveat("warning", message, advice, model=model, instance=instance, features=names, numbers=numbers)


@_of_instances("imprecise", "Imprecise estimates")
def _imprecise(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for explanation in (one for one in results.main.values() if not one.exact):
        background, parts = results.references[DEFAULT_REFERENCE].rows_used(explanation.model), explanation.ranked()
        largest, widest = abs(parts[0].value), max(parts, key=lambda part: part.half_width)
        limit = max(WIDE_INTERVAL * largest, results.rounding(explanation))
        wide = [part.feature for part in parts if part.half_width > limit]
        # A fragile interval may be several times too narrow, so it is stretched before it is called negligible.
        notable = [part.feature for part in parts if abs(part.value) + 3 * part.half_width > NEGLIGIBLE * largest]
        fragile = [name for name in notable if name in explanation.fragile]
        zeros, responsive = _doubtful_zeros(results, explanation)
        sentences = []
        if wide:
            margin = say.plus_minus(widest.half_width)
            sentences.append(f"The interval for {say.feature(widest.feature)} is as wide as {margin}.")
        if fragile:
            names = say.features(fragile, 4)
            sentences.append(f"A few sampled rows carry {names}, so the intervals there may be too narrow.")
        if zeros:
            share = min(3 / background, 1)  # the rule of three
            none = f"None of the {background:,} sampled rows gave {say.features(zeros, 4)} a contribution"
            sentences.append(f"{none}, though up to {percent(share)} of the reference’s rows could.")
        if sentences:
            yield caveat(
                "warning" if wide or responsive or set(fragile) & set(explanation.leading()) else "note",
                " ".join(sentences),
                "Take these contributions as rough.",
                spec_advice="Some estimates are rough. Raise shapley.budget, and shapley.background if you set it.",
                **picked(explanation, "model", "instance"),
                features=list(dict.fromkeys([*wide, *fragile, *zeros])),
                numbers={"widest": widest.half_width, "background": background},
            )


def _doubtful_zeros(results: Results, explanation: Explanation) -> tuple[list[str], bool]:
    """Zeros that the sample may have missed, and whether a small sample missed one that the model responds to."""
    reference = results.references[DEFAULT_REFERENCE]
    if reference.rows_used(explanation.model) == reference.rows:
        return [], False
    used, rounding = results.model_named[explanation.model].features, results.rounding(explanation)
    profiles = results.profiles_of[explanation.model, explanation.instance]
    zeros, responsive = [], []
    for part in (part for part in explanation.contributions if abs(part.value) + part.half_width <= rounding):
        names = results.members(part.feature)
        members = [results.feature_named[name] for name in names if name in used]
        if any(member.missing or not member.constant for member in members):
            zeros.append(part.feature)
            if any(profiles[name].sensitivity > rounding for name in names if name in profiles):
                responsive.append(part.feature)
    if len(reference.background) >= SMALL_BACKGROUND:
        return responsive, False
    return list(dict.fromkeys([*responsive, *zeros])), bool(responsive)


@_of_instances("unstable-ranking", "Too close to rank")
def _unstable_ranking(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for explanation in results.main.values():
        leading, of_reasons = explanation.leading(), results.tied_reasons(explanation)
        if pairs := list(dict.fromkeys([*of_reasons, *(pair for pair in explanation.ties if pair[0] in leading)])):
            sets = cliques(pairs, explanation.tied)
            listed = "; ".join(say.features(names) for names in sets[:_TIES_LISTED])
            if len(sets) > _TIES_LISTED:
                listed += f"; and {counted(len(sets) - _TIES_LISTED, 'more set')}"
            how = "equal in size" if explanation.exact else "too close in size to rank"
            remedy = "Some contributions are too close to rank. A larger shapley.budget may part them."
            yield caveat(
                "warning" if of_reasons or pairs[0][0] == leading[0] else "note",
                f"These contributions are {how}: {listed}.",
                "Give them equal rank.",
                spec_advice="" if explanation.exact else remedy,
                **picked(explanation, "model", "instance"),
                features=list(dict.fromkeys(name for pair in pairs for name in pair)),
                numbers={"pairs": len(pairs)},
            )


def cliques(
    pairs: Iterable[tuple[str, str]], related: Callable[[str, str], bool], *, linked: bool = False
) -> list[list[str]]:
    """Each set starts with its first pair. Every two in it are related: a chain would join unrelated features.

    With `linked`, a pair joins only a set that already holds one of its two.
    """
    sets: list[list[str]] = []
    for pair in pairs:
        for names in sets:
            joined = list(dict.fromkeys([*names, *pair]))
            if (not linked or set(names) & set(pair)) and all(related(*two) for two in combinations(joined, 2)):
                names[:] = joined
                break
        else:
            sets.append(list(pair))
    return sets


@_of_report("small-reference", "A small reference", factual=True)
def _small_reference(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for name, reference in results.references.items():
        if reference.rows < SMALL_REFERENCE and not reference.instance:
            which = "The reference" if name == DEFAULT_REFERENCE else f"The reference “{name}”"
            message = f"{which}, {reference.description}, holds only {counted(reference.rows, 'row')}."
            advice = "Read the contributions as a contrast with just that, or widen the reference."
            numbers = {"rows": reference.rows}
            yield caveat("note" if reference.rows == 1 else "warning", message, advice, numbers=numbers)


@_of_instances("clipped", "Clipped log-odds", factual=True)
def _clipped(results: Results, say: Phrasing) -> Iterator[Caveat]:
    if not say.in_log_odds:
        return
    bound = log_odds_bound(results.output.clip)
    affected = [(one.model, one.instance) for one in results.explanations if one.clipped]
    affected += [(one.model, one.instance) for one in results.profiles if max(map(abs, one.predictions)) > bound - 1e-9]
    for model in results.model_named:
        if instances := [say.instance(name) for owner, name in dict.fromkeys(affected) if owner == model]:
            clipped = f"were clipped at ±\u00a0{number(bound)} for {listing(instances, 3)}"
            message = f"It gives probabilities at or next to 0 or 1, so its log-odds {clipped}."
            advice, numbers = "The sizes shown depend on that bound.", {"bound": bound, "instances": len(instances)}
            remedy = f"The log-odds of {model} were clipped. Use scale: prediction for this model."
            yield caveat("warning", message, advice, spec_advice=remedy, model=model, numbers=numbers)


@_of_instances("missing-value", "Missing values")
def _missing_value(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for instance in results.instances:
        if shares := {name: results.missing_share(name) for name, value in instance.values.items() if value is None}:
            explanation = results.main[results.explained_models[0].name, instance.name]
            leaders = explanation.leading() + explanation.reasons
            matters = instance.omitted or any(results.player_of(name) in leaders for name in shares)
            listed = listing(f"{say.feature(name)} (as in {percent(shares[name])} of the data)" for name in shares)
            omitted = f" The spec’s values leave out {say.features(instance.omitted)}." if instance.omitted else ""
            message = f"There is no value for {listed}.{omitted}"
            advice = "The contribution shows how the model treats a gap, not what the true value would do."
            severity: Severity = "warning" if matters else "note"
            yield caveat(severity, message, advice, instance=instance.name, features=list(shares), numbers=shares)


@_of_instances("implausible-range", "Profiles leave the data")
def _implausible_range(results: Results, say: Phrasing) -> Iterator[Caveat]:
    models = [model.name for model in results.explained_models]
    for instance in results.instance_named:
        profiles = [profile for model in models for profile in results.profiles_of[model, instance].values()]
        straying = sorted((one for one in profiles if one.strays), key=lambda profile: -profile.implausible_swing)
        if not straying:
            continue
        widest = max(max(profile.predictions) - min(profile.predictions) for profile in profiles)
        notable = [profile for profile in straying if profile.implausible_swing > NOTABLE_SWING * widest]
        worst = next((profile for profile in notable if profile.model == models[0]), straying[0])
        names = list(dict.fromkeys(profile.feature for profile in [worst, *straying]))

        # A counterfactual that changes other features too may well go outside this range.
        message = f"With all else unchanged, {_plausible_part(worst, say)}."
        if notable:
            whose = f"{say.model(worst.model)}’s" if len(results.models) > 1 else "the"
            further = say.size(worst.implausible_swing).removeprefix("a ") + (" in log-odds" if say.in_log_odds else "")
            message += f" At implausible values, {whose} prediction moves by a further {further}."
        if len(names) > 1:
            message += f" Much of the range of {say.features(names[1:], 4)} is implausible too."
        severity: Severity = "warning" if notable else "note"
        advice, quoted = "Draw no conclusions from the grey stretches.", worst.model if notable else None
        numbers = {"share": worst.implausible_share, "swing": worst.implausible_swing}
        yield caveat(severity, message, advice, quoted_model=quoted, instance=instance, features=names, numbers=numbers)


def _plausible_part(profile: Profile, say: Phrasing) -> str:
    name, feature = say.feature(profile.feature), say.results.feature_named[profile.feature]
    start, end = profile.plausible_range or (None, None)
    if start == end:
        points = zip(profile.grid, profile.plausible, strict=True)
        values = listing((say.value(feature.name, value) for value, plausible in points if plausible), last="or")
        name += ", among the levels drawn," if feature.abridged else ""
        return f"{name} is plausible only as {values}" if values else f"no value of {name} is plausible"
    low, high = say.value(feature.name, start, digits=3), say.value(feature.name, end, digits=3)
    own = ", which leaves out its own value" if profile.plausible[profile.own] is False else ""
    if start == feature.minimum:
        return f"{name} is plausible only up to about {high}{own}"
    return f"{name} is plausible only from about {low} {'up' if end == feature.maximum else f'to {high}'}{own}"


@_of_report("correlated", "Features that move together")
def _correlated(results: Results, say: Phrasing) -> Iterator[Caveat]:
    sets, suggested = _correlated_sets(results), set[str]()
    alone = _SETS_ALONE if len(sets) > _SETS_ALONE + 1 else len(sets)
    for names, strongest in sets[:alone]:
        together = f"{say.features(names)} move together"
        between = f" between {say.features(strongest.features)}" if len(names) > 2 else ""
        # A feature can stand in one group only.
        ways = [f"join them in the group {group}" for group, own in results.groups.items() if set(own) & set(names)]
        ways += [f"add them to the group suggested for {say.feature(name)}" for name in names if name in suggested]
        ways.append(f"make them a group: [{', '.join(names)}]")
        suggested.update(names)
        message = f"{together} in the data ({strongest.strength:.2f}{between}, on a scale from 0 to 1)."
        advice, remedy = "Read their contributions as one.", f"{together}. You can {ways[0]}."
        numbers = {"strength": strongest.strength}
        yield caveat("warning", message, advice, spec_advice=remedy, features=names, numbers=numbers)
    if rest := sets[alone:]:
        listed = "; ".join(say.features(names, 3) for names, _ in rest[:_SETS_LISTED])
        among = ", among them" if len(rest) > _SETS_LISTED else ""
        message = f"{len(rest)} further sets, with smaller contributions here, move together{among}: {listed}."
        features = [name for names, _ in rest for name in names]
        numbers = {"strength": max(pair.strength for _, pair in rest)}
        yield caveat("note", message, "Read each set’s contributions as one.", features=features, numbers=numbers)


def _correlated_sets(results: Results) -> list[tuple[list[str], Association]]:
    """Each with its strongest pair; those that contribute most come first."""
    related = {frozenset(pair.features): pair for pair in results.associations}
    strong = [pair.features for pair in results.associations if pair.strength >= CORRELATED]  # strongest first
    apart = [(first, second) for first, second in strong if results.player_of(first) != results.player_of(second)]
    sets = [
        ([name for name in results.feature_named if name in names], related[frozenset(names[:2])])
        for names in cliques(apart, lambda first, second: frozenset((first, second)) in related, linked=True)
    ]
    sizes: dict[str, float] = defaultdict(float)
    for explanation in results.main.values():
        for part in explanation.contributions:
            sizes[part.feature] += abs(part.value)
    return sorted(sets, key=lambda item: -sum(sizes[results.player_of(name)] for name in item[0]))


@_of_instances("unrealistic-coalitions", "Unrealistic mixed rows")
def _unrealistic_coalitions(results: Results, say: Phrasing) -> Iterator[Caveat]:
    shares = {instance.name: instance.realism.far_mixed_rows for instance in results.instances if instance.realism}
    if affected := [name for name, share in shares.items() if share >= FAR_MIXED_ROWS]:
        worst, others = max(affected, key=lambda name: shares[name]), len(affected) - 1
        too = f" The share is {percent(FAR_MIXED_ROWS)} or more for {counted(others, 'other instance')}."
        yield caveat(
            "warning" if shares[worst] >= MANY_FAR_MIXED_ROWS else "note",
            f"Of the mixed rows behind the contributions for {say.instance(worst)}, {percent(shares[worst])} lie far "
            f"from the data, against 1% of real rows.{too if others else ''}",
            "The contributions partly reflect how the model extrapolates.",
            spec_advice="Many mixed rows lie far from the data. Related features under groups make fewer such rows.",
            instance=None if others else worst,
            numbers={"share": shares[worst], "instances": len(affected)},
        )


@_of_report("interaction", "Profiles differ between rows")
def _interaction(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for model in results.models:
        if not (varied := varied_shapes(model.shapes)):
            continue
        names = list(dict.fromkeys(shape.feature for shape in varied))
        sections = [section for section in results.comparisons_of(PairsResult) if section.model == model.name]
        missed = f"{percent(varied[0].unshared)} of its movement{say.judged_on(model.shape_scale)}"
        message = f"The profile of {say.feature(names[0])} differs from row to row: the mean curve misses {missed}."
        if others := names[1:]:
            message += f" So {agreeing(others, 'does that', 'do those')} of {say.features(others, 4)}."
        # Noise would pass for a partner.
        if not model.repeat_gap and (partner := _partner(varied[0], sections, results)):
            message += f" The effect of {say.feature(names[0])} depends on {say.feature(partner)}."
        remedy = "Profiles differ between rows. {compare: pairs} under comparisons shows which features interact."
        advice, hint = "Do not carry one instance’s profile over to another.", "" if sections else remedy
        severity: Severity = "warning" if model is results.models[0] else "note"
        numbers = {name: max(shape.unshared for shape in varied if shape.feature == name) for name in names}
        yield caveat(severity, message, advice, spec_advice=hint, model=model.name, features=names, numbers=numbers)


def _partner(shape: Shape, sections: list[PairsResult], results: Results) -> str | None:
    """A comparison of all pairs has seen more rows than the shapes have, so its answer goes first."""
    if results.player_of(shape.feature) not in results.groups:  # a group's pairs may be another member's
        for section in sections:
            if (pairs := section.pairs_with(shape.feature)) and pairs[0].low > 0 and not section.features:
                return next(name for name in pairs[0].features if name != shape.feature)
    return shape.partner


@_of_report("no-variation", "Nothing to vary")
def _no_variation(results: Results, say: Phrasing) -> Iterator[Caveat]:
    empty = [feature.name for feature in results.features if feature.missing == results.data.rows]
    constant = [feature.name for feature in results.features if feature.constant and not feature.missing]
    for names, state in ((empty, "empty"), (constant, "constant")):
        if names:
            message = f"{say.features(names)} {agreeing(names, 'is', 'are')} {state} throughout the data."
            advice = "A zero contribution here does not show that the model ignores the feature."
            yield caveat("note", message, advice, features=names, numbers={"rows": results.data.rows})
