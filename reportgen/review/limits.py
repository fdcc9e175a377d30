"""The caveats about our own explanations, and about single instances."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations

from reportgen.core.numbers import counted, listing, number, percent
from reportgen.review.reasons import LEADING, dropped_against
from reportgen.review.rules import Rule, caveat
from reportgen.review.wording import Phrasing
from reportgen.schema.base import Value, log_odds_bound
from reportgen.schema.effects import PairsResult
from reportgen.schema.explanations import DEFAULT_REFERENCE, Contribution, Explanation, Profile
from reportgen.schema.records import (
    CORRELATED,
    LEAST_ASSOCIATION_ROWS,
    Association,
    Caveat,
    Feature,
    InstanceRecord,
    Severity,
    Shape,
    varied_shapes,
)
from reportgen.schema.results import Results

_SETS_ALONE = 3  # that get a caveat each
_SETS_LISTED = 8

NOTABLE_SWING = 0.2  # of the range of the instance's widest profile

WIDE_INTERVAL = 0.15  # half its width, over the largest contribution
NOTABLE = 0.05  # of the largest contribution
SMALL_BACKGROUND = 500
_SPEC_ADVICE = "Profiles differ between rows. {compare: pairs} under comparisons shows which features interact."

PREDICTION_GAP = 0.5  # standard deviations of the audited model's predictions
NOTABLE_CONTRIBUTION = 0.25  # of the largest one

SMALL_REFERENCE = 30

FAR_MIXED_ROWS = 0.1
MANY_FAR_MIXED_ROWS = 0.25

_TIES_LISTED = 4


def _clipped(results: Results, say: Phrasing) -> Iterator[Caveat]:
    if results.output.scale != "log-odds":
        return
    bound = log_odds_bound(results.output.clip)
    for model in results.models:
        affected = []
        for explanation in results.explanations:
            if explanation.model == model.name and explanation.clipped:
                affected.append(explanation.instance)
        for profile in results.profiles:
            if profile.model == model.name and max(map(abs, profile.predictions)) > bound - 1e-9:
                affected.append(profile.instance)
        instances = [say.instance(name) for name in dict.fromkeys(affected)]
        if instances:
            yield caveat(
                "warning",
                "It gives probabilities at or next to 0 or 1, so its log-odds "
                f"were clipped at ±\u00a0{number(bound)} for {listing(instances, 3)}.",
                "The sizes shown depend on that bound.",
                spec_advice=f"The log-odds of {model.name} were clipped. Use scale: prediction for this model.",
                model=model.name,
                numbers={"bound": bound, "instances": len(instances)},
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


def _correlated(results: Results, say: Phrasing) -> Iterator[Caveat]:
    sets = _correlated_sets(results)
    alone = _SETS_ALONE if len(sets) > _SETS_ALONE + 1 else len(sets)
    suggested: set[str] = set()
    for names, strongest in sets[:alone]:
        between = f" between {say.features(strongest.features)}" if len(names) > 2 else ""
        yield caveat(
            "warning",
            f"{say.features(names)} move together in the data "
            f"({strongest.strength:.2f}{between}, on a scale from 0 to 1).",
            "Read their contributions as one.",
            spec_advice=f"{say.features(names)} move together. You can {_grouping(names, suggested, say)}.",
            features=names,
            numbers={"strength": strongest.strength},
        )
        suggested.update(names)
    rest = sets[alone:]
    if rest:
        listed = "; ".join(say.features(names, 3) for names, _ in rest[:_SETS_LISTED])
        among = ", among them" if len(rest) > _SETS_LISTED else ""
        yield caveat(
            "note",
            f"{len(rest)} further sets, with smaller contributions here, move together{among}: {listed}.",
            "Read each set’s contributions as one.",
            features=[name for names, _ in rest for name in names],
            numbers={"strength": max(pair.strength for _, pair in rest)},
        )


def _correlated_obstacle(results: Results, models: Sequence[str]) -> str | None:
    return "the data have too few rows" if results.data.rows < LEAST_ASSOCIATION_ROWS else None


def _grouping(names: list[str], suggested: set[str], say: Phrasing) -> str:
    """How to make them one player. A feature can stand in one group only."""
    for group, members in say.results.groups.items():
        if set(members) & set(names):
            return f"join them in the group {group}"
    for name in names:
        if name in suggested:
            return f"add them to the group suggested for {say.feature(name)}"
    return f"make them a group: [{', '.join(names)}]"


def _correlated_sets(results: Results) -> list[tuple[list[str], Association]]:
    """Each with its strongest pair; those that contribute most come first."""
    player_of = {feature.name: feature.name for feature in results.features}
    player_of |= {member: group for group, members in results.groups.items() for member in members}
    related = {frozenset(pair.features): pair for pair in results.associations}
    strong = [
        pair.features
        for pair in results.associations  # strongest first
        if pair.strength >= CORRELATED and player_of[pair.features[0]] != player_of[pair.features[1]]
    ]
    sets = []
    for names in cliques(strong, lambda first, second: frozenset((first, second)) in related, linked=True):
        in_order = [feature.name for feature in results.features if feature.name in names]
        sets.append((in_order, related[frozenset(names[:2])]))

    sizes: dict[str, float] = defaultdict(float)
    for explanation in results.main.values():
        for part in explanation.contributions:
            sizes[part.feature] += abs(part.value)
    return sorted(sets, key=lambda item: -sum(sizes[player_of[name]] for name in item[0]))


def _implausible_range(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for instance in results.instances:
        audited = results.explained_models[0].name
        profiles = [
            profile
            for model in results.explained_models
            for profile in results.profiles_of[model.name, instance.name].values()
        ]
        straying = [profile for profile in profiles if profile.strays]
        if not straying:
            continue
        straying.sort(key=lambda profile: -profile.implausible_swing)
        widest = max(max(profile.predictions) - min(profile.predictions) for profile in profiles)
        notable = [profile for profile in straying if profile.implausible_swing > NOTABLE_SWING * widest]
        worst = next((profile for profile in notable if profile.model == audited), straying[0])
        names = list(dict.fromkeys(profile.feature for profile in [worst, *straying]))

        message = f"Given the other features, {_plausible_part(worst, say)}."
        if notable:
            whose = f"{say.model(worst.model)}’s" if len(results.models) > 1 else "the"
            further = say.size(worst.implausible_swing).removeprefix("a ")
            unit = f" in {say.quantity}" if say.in_log_odds else ""
            message += f" At implausible values, {whose} prediction moves by a further {further}{unit}."
        if len(names) > 1:
            message += f" Much of the range of {say.features(names[1:], 4)} is implausible too."
        yield caveat(
            "warning" if notable else "note",
            message,
            "Draw no conclusions from the grey stretches.",
            quoted_model=worst.model if notable else None,
            instance=instance.name,
            features=names,
            numbers={"share": worst.implausible_share, "swing": worst.implausible_swing},
        )


def _implausible_range_obstacle(results: Results, models: Sequence[str]) -> str | None:
    if not results.profiles:
        return "no feature is profiled"
    judged = any(True in profile.plausible for profile in results.profiles)
    return None if judged else "the data have too few rows"


def _plausible_part(profile: Profile, say: Phrasing) -> str:
    name = say.feature(profile.feature)
    if profile.plausible_range is None or profile.plausible_range[0] == profile.plausible_range[1]:
        points = zip(profile.grid, profile.plausible, strict=True)
        values = [say.value(profile.feature, value) for value, plausible in points if plausible]
        if say.results.feature_named[profile.feature].abridged:
            name += ", among the levels drawn,"
        if not values:
            return f"no value of {name} is plausible"
        return f"{name} is plausible only as {listing(values, last='or')}"
    feature = say.results.feature_named[profile.feature]
    low, high = (say.value(profile.feature, end, digits=3) for end in profile.plausible_range)
    if profile.plausible_range[0] == feature.minimum:
        extent = f"up to about {high}"
    elif profile.plausible_range[1] == feature.maximum:
        extent = f"from about {low} up"
    else:
        extent = f"from about {low} to {high}"
    own = ", which leaves out its own value" if profile.plausible[profile.own] is False else ""
    return f"{name} is plausible only {extent}{own}"


def _imprecise(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for (model, instance), explanation in results.main.items():
        if explanation.exact:
            continue
        background = results.references[DEFAULT_REFERENCE].rows_used(model)
        wide, fragile = _wide(results, explanation), _fragile(explanation)
        zeros, responsive = _doubtful_zeros(results, explanation)
        sentences = []
        if wide:
            widest = max(wide, key=lambda part: part.half_width)
            sentences.append(f"The interval for {say.feature(widest.feature)} is as wide as {say.interval(widest)}.")
        if fragile:
            sentences.append(
                f"A few sampled rows carry {say.features(fragile, 4)}, so the intervals there may be too narrow."
            )
        if zeros:
            share = min(3 / background, 1)  # the rule of three
            sentences.append(
                f"None of the {background:,} sampled rows gave {say.features(zeros, 4)} a contribution, "
                f"though up to {percent(share)} of the reference’s rows could."
            )
        if not sentences:
            continue
        matters = wide or responsive or set(fragile) & set(explanation.leading())
        yield caveat(
            "warning" if matters else "note",
            " ".join(sentences),
            "Take these contributions as rough.",
            spec_advice="Some estimates are rough. Raise shapley.budget, and shapley.background if you set it.",
            model=model,
            instance=instance,
            features=list(dict.fromkeys([*(part.feature for part in wide), *fragile, *zeros])),
            numbers={
                "widest": max(part.half_width for part in explanation.contributions),
                "background": background,
            },
        )


def _largest(explanation: Explanation) -> float:
    return max(abs(part.value) for part in explanation.contributions)


def _wide(results: Results, explanation: Explanation) -> list[Contribution]:
    limit = max(WIDE_INTERVAL * _largest(explanation), results.rounding(explanation))
    return [part for part in explanation.ranked() if part.half_width > limit]


def _fragile(explanation: Explanation) -> list[str]:
    # Such an interval may be several times too narrow, so it is stretched before it is called negligible.
    notable = NOTABLE * _largest(explanation)
    return [
        part.feature
        for part in explanation.ranked()
        if part.feature in explanation.fragile and abs(part.value) + 3 * part.half_width > notable
    ]


def _doubtful_zeros(results: Results, explanation: Explanation) -> tuple[list[str], bool]:
    """Zeros that the sample may have missed, and whether a small sample missed one that the model responds to."""
    reference = results.references[DEFAULT_REFERENCE]
    if reference.rows_used(explanation.model) == reference.rows:
        return [], False
    used, rounding = results.model_named[explanation.model].features, results.rounding(explanation)
    profiles = results.profiles_of[explanation.model, explanation.instance]
    zeros, responsive = [], []
    for part in explanation.contributions:
        names = results.members(part.feature)
        members = [results.feature_named[name] for name in names if name in used]
        varies = any(member.missing or not member.constant for member in members)
        if varies and abs(part.value) + part.half_width <= rounding:
            zeros.append(part.feature)
            if any(profiles[name].sensitivity > rounding for name in names if name in profiles):
                responsive.append(part.feature)
    if len(reference.background) >= SMALL_BACKGROUND:
        return responsive, False
    return list(dict.fromkeys([*responsive, *zeros])), bool(responsive)


def _pairs_of(model: str, results: Results) -> list[PairsResult]:
    return [section for section in results.comparisons if isinstance(section, PairsResult) and section.model == model]


def _partner(shape: Shape, model: str, results: Results) -> str | None:
    """A comparison of all pairs has seen more rows than the shapes have, so its answer goes first."""
    player = results.player_of(shape.feature)
    if player in results.groups:  # its pairs may be another member's
        return shape.partner
    for section in _pairs_of(model, results):
        pairs = section.pairs_with(player)
        if pairs and pairs[0].low > 0 and not section.features:
            return next(name for name in pairs[0].features if name != player)
    return shape.partner


def _interaction(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for model in results.models:
        varied = varied_shapes(model.shapes)
        if not varied:
            continue
        names = list(dict.fromkeys(shape.feature for shape in varied))
        scale = say.judged_on(model.shape_scale)
        message = (
            f"The profile of {say.feature(names[0])} differs from row to row: the mean curve misses "
            f"{percent(varied[0].unshared)} of its movement{scale}."
        )
        if len(names) > 1:
            message += f" So {'do those' if len(names) > 2 else 'does that'} of {say.features(names[1:], 4)}."
        # Noise would pass for a partner.
        partner = None if model.repeat_gap else _partner(varied[0], model.name, results)
        if partner:
            message += f" The effect of {say.feature(names[0])} depends on {say.feature(partner)}."
        yield caveat(
            "warning" if model is results.models[0] else "note",
            message,
            "Do not carry one instance’s profile over to another.",
            spec_advice="" if _pairs_of(model.name, results) else _SPEC_ADVICE,
            model=model.name,
            features=names,
            numbers={name: max(shape.unshared for shape in varied if shape.feature == name) for name in names},
        )


def _interaction_obstacle(results: Results, models: Sequence[str]) -> str | None:
    measured = all(results.model_named[name].shapes for name in models)
    return None if measured else "no feature that varies is profiled"


def _missing_value(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for instance in results.instances:
        missing = [name for name, value in instance.values.items() if value is None]
        if not missing:
            continue
        explanation = results.main[results.explained_models[0].name, instance.name]
        leaders = explanation.leading() + explanation.reasons
        leading = {name for player in leaders for name in results.members(player)}
        shares = {name: results.missing_share(name) for name in missing}
        listed = listing(f"{say.feature(name)} (as in {percent(share)} of the data)" for name, share in shares.items())
        message = f"There is no value for {listed}."
        if instance.omitted:
            message += f" The spec’s values leave out {say.features(instance.omitted)}."
        yield caveat(
            "warning" if instance.omitted or leading & set(missing) else "note",
            message,
            "The contribution shows how the model treats a gap, not what the true value would do.",
            instance=instance.name,
            features=missing,
            numbers=shares,
        )


def _models_disagree(results: Results, say: Phrasing) -> Iterator[Caveat]:
    if len(results.explained_models) < 2:
        return
    for instance in results.instances:
        first, *others = (results.main[model.name, instance.name] for model in results.explained_models)
        dissenting = [other for other in others if other.decision != first.decision]
        farthest = max(dissenting or others, key=lambda other: abs(other.response - first.response))
        difference = abs(farthest.response - first.response)
        notable = PREDICTION_GAP * results.explained_models[0].spreads[instance.output]
        distant = difference > max(notable, results.rounding(first), results.rounding(farthest))
        opposed = [(name, other) for other in others for name in _opposed(first, other)]

        severity: Severity
        advice = "Take the explanation as one model’s view, not as a fact about the case."
        message = f"{_verdict(first, say)} and {_verdict(farthest, say)}, a gap of {number(difference)}."
        if dissenting:
            severity, advice = "serious", "The outcome rests on the choice of model. Review this case."
        elif distant:
            severity = "warning"
        elif opposed:
            severity, message = "note", _opposition(first, *opposed[0], say)
        else:
            continue
        features = list(dict.fromkeys(name for name, _ in opposed))
        yield caveat(severity, message, advice, instance=instance.name, features=features, numbers={"gap": difference})


def _models_disagree_obstacle(results: Results, models: Sequence[str]) -> str | None:
    return "there is only one model to explain" if len(results.explained_models) < 2 else None


def _verdict(explanation: Explanation, say: Phrasing) -> str:
    text = f"{say.model(explanation.model)} gives {say.prediction(explanation.response)}"
    return f"{text} ({explanation.decision})" if explanation.decision else text


def _opposition(first: Explanation, feature: str, second: Explanation, say: Phrasing) -> str:
    values = [
        f"{say.contribution(explanation.part(feature).value)} in {say.model(explanation.model)}"
        for explanation in (first, second)
    ]
    return f"The predictions are close, but {say.feature(feature)} contributes {listing(values)}."


def _opposed(first: Explanation, second: Explanation) -> list[str]:
    """Features that clearly push the two models' predictions opposite ways."""
    notable = NOTABLE_CONTRIBUTION * max(abs(part.value) for part in [*first.contributions, *second.contributions])
    if not notable:
        return []
    return [
        own.feature
        for own, other in zip(first.contributions, second.contributions, strict=True)
        if max(own.low, other.low) > notable and min(own.high, other.high) < -notable
    ]


def _no_variation(results: Results, say: Phrasing) -> Iterator[Caveat]:
    empty = [feature.name for feature in results.features if feature.missing == results.data.rows]
    constant = [feature.name for feature in results.features if feature.constant and not feature.missing]
    for names, state in ((empty, "empty"), (constant, "constant")):
        if names:
            yield caveat(
                "note",
                f"{say.features(names)} {'is' if len(names) == 1 else 'are'} {state} throughout the data.",
                "A zero contribution here does not show that the model ignores the feature.",
                features=names,
                numbers={"rows": results.data.rows},
            )


def _out_of_range(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for instance in results.instances:
        outside = [feature for feature in results.features if _is_outside(feature, instance)]
        if outside:
            yield caveat(
                "warning",
                " ".join(_describe(feature, instance.values[feature.name], say) for feature in outside[:4]),
                "The model is extrapolating. Check the value before relying on the prediction.",
                instance=instance.name,
                features=[feature.name for feature in outside],
                numbers={"features": len(outside)},
            )


def _is_outside(feature: Feature, instance: InstanceRecord) -> bool:
    value = instance.values[feature.name]
    if value is None:
        return False
    if not feature.ordered or feature.stands_apart(value):
        # The feature may list only its commonest levels, so the share of rows at this one decides.
        return not instance.standing[feature.name]
    # Dates are in ISO form, so they too compare in order.
    return feature.minimum is None or not feature.minimum <= value <= feature.maximum  # type: ignore[operator]


def _describe(feature: Feature, value: Value, say: Phrasing) -> str:
    opening = f"{say.feature(feature.name)} is {say.value(feature.name, value)}"
    if feature.minimum is None or feature.stands_apart(value):
        return f"{opening}, which no row of the data has."
    ends = f"{say.value(feature.name, feature.minimum, unit=False)} to {say.value(feature.name, feature.maximum)}"
    return f"{opening}, while the data run from {ends}."


def _reference_sensitive(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for (model, instance), by_reference in results.by_reference.items():
        first = by_reference[DEFAULT_REFERENCE]
        among = "principal reasons" if first.decision else f"{LEADING} largest contributions on the same side"
        sentences, features = [], []
        for name, other in by_reference.items():
            dropped = [] if other is first else dropped_against(first, other)
            if dropped:
                verb = "is" if len(dropped) == 1 else "are"
                sentences.append(f"Against “{name}”, {say.features(dropped)} {verb} no longer among the {among}.")
                features += dropped
        if sentences:
            features = list(dict.fromkeys(features))
            yield caveat(
                "warning",
                " ".join(sentences),
                "Quote them only together with the reference, and choose the one that fits the question.",
                model=model,
                instance=instance,
                features=features,
                numbers={"changed": len(features)},
            )


def _reference_sensitive_obstacle(results: Results, models: Sequence[str]) -> str | None:
    compared = {model for (model, _), by_reference in results.by_reference.items() if len(by_reference) > 1}
    return None if compared >= set(models) else "no second reference was tried for a model"


def _small_reference(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for name, reference in results.references.items():
        if reference.rows < SMALL_REFERENCE and not reference.instance:
            which = "The reference" if name == DEFAULT_REFERENCE else f"The reference “{name}”"
            yield caveat(
                "note" if reference.rows == 1 else "warning",
                f"{which}, {reference.description}, holds only {counted(reference.rows, 'row')}.",
                "Read the contributions as a contrast with just that, or widen the reference.",
                numbers={"rows": reference.rows},
            )


def _unrealistic_coalitions(results: Results, say: Phrasing) -> Iterator[Caveat]:
    shares = {instance.name: instance.realism.far_mixed_rows for instance in results.instances if instance.realism}
    affected = [name for name, share in shares.items() if share >= FAR_MIXED_ROWS]
    if not affected:
        return
    worst = max(affected, key=lambda name: shares[name])
    message = (
        f"Of the mixed rows behind the contributions for {say.instance(worst)}, {percent(shares[worst])} lie far "
        "from the data, against 1% of real rows."
    )
    if len(affected) > 1:
        others = counted(len(affected) - 1, "other instance")
        message += f" The share is {percent(FAR_MIXED_ROWS)} or more for {others}."
    yield caveat(
        "warning" if shares[worst] >= MANY_FAR_MIXED_ROWS else "note",
        message,
        "The contributions partly reflect how the model extrapolates.",
        spec_advice="Many mixed rows lie far from the data. Related features under groups make fewer such rows.",
        instance=worst if len(affected) == 1 else None,
        numbers={"share": shares[worst], "instances": len(affected)},
    )


def _unrealistic_coalitions_obstacle(results: Results, models: Sequence[str]) -> str | None:
    measured = all(instance.realism for instance in results.instances)
    return None if measured else "the data have too few rows"


def _unstable_ranking(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for (model, instance), explanation in results.main.items():
        leading = explanation.leading()
        of_reasons = results.tied_reasons(explanation)
        of_leaders = [pair for pair in explanation.ties if pair[0] in leading]
        pairs = list(dict.fromkeys([*of_reasons, *of_leaders]))
        if not pairs:
            continue
        sets = cliques(pairs, explanation.tied)
        listed = "; ".join(say.features(names) for names in sets[:_TIES_LISTED])
        if len(sets) > _TIES_LISTED:
            listed += f"; and {counted(len(sets) - _TIES_LISTED, 'more set')}"
        if explanation.exact:
            how, spec_advice = "are equal in size", ""
        else:
            how = "are too close in size to rank"
            spec_advice = "Some contributions are too close to rank. A larger shapley.budget may part them."
        yield caveat(
            "warning" if of_reasons or pairs[0][0] == leading[0] else "note",
            f"These contributions {how}: {listed}.",
            "Give them equal rank.",
            spec_advice=spec_advice,
            model=model,
            instance=instance,
            features=list(dict.fromkeys(name for pair in pairs for name in pair)),
            numbers={"pairs": len(pairs)},
        )


def _unusual_instance(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for instance in results.instances:
        if instance.realism is None or not instance.realism.unusual:
            continue
        profiles = results.profiles_of[results.explained_models[0].name, instance.name]
        odd = [name for name, profile in profiles.items() if profile.plausible[profile.own] is False]
        message = "It lies farther from its nearest rows than 99% of the data do from theirs."
        if odd:
            message += f" Given the rest, its {say.features(odd)} {'is' if len(odd) == 1 else 'are'} implausible."
        yield caveat(
            "warning",
            message,
            "Check its values. The model has seen little like it, so trust this prediction less.",
            instance=instance.name,
            features=odd,
            numbers={"distance_rank": instance.realism.distance_rank},
        )


def _unusual_instance_obstacle(results: Results, models: Sequence[str]) -> str | None:
    measured = all(instance.realism for instance in results.instances)
    return None if measured else "the data have too few rows"


# In the order in which a reader should meet them.
LIMITS = [
    Rule("models-disagree", "The models disagree", _models_disagree, _models_disagree_obstacle, about_instances=True),
    Rule("out-of-range", "Outside the data’s range", _out_of_range, about_instances=True, factual=True),
    Rule(
        "unusual-instance",
        "Unlike the rows in the data",
        _unusual_instance,
        _unusual_instance_obstacle,
        about_instances=True,
    ),
    Rule(
        "reference-sensitive",
        "The answer depends on the reference",
        _reference_sensitive,
        _reference_sensitive_obstacle,
        about_instances=True,
    ),
    Rule("imprecise", "Imprecise estimates", _imprecise, about_instances=True),
    Rule("unstable-ranking", "Too close to rank", _unstable_ranking, about_instances=True),
    Rule("small-reference", "A small reference", _small_reference, factual=True),
    Rule("clipped", "Clipped log-odds", _clipped, about_instances=True, factual=True),
    Rule("missing-value", "Missing values", _missing_value, about_instances=True),
    Rule(
        "implausible-range",
        "Profiles leave the data",
        _implausible_range,
        _implausible_range_obstacle,
        about_instances=True,
    ),
    Rule(
        "correlated",
        "Features that move together",
        _correlated,
        _correlated_obstacle,
    ),
    Rule(
        "unrealistic-coalitions",
        "Unrealistic mixed rows",
        _unrealistic_coalitions,
        _unrealistic_coalitions_obstacle,
        about_instances=True,
    ),
    Rule(
        "interaction",
        "Profiles differ between rows",
        _interaction,
        _interaction_obstacle,
    ),
    Rule("no-variation", "Nothing to vary", _no_variation),
]
