"""Caveats about the data, and about where the instances lie in it."""

from collections import defaultdict
from collections.abc import Iterator

from reportgen.audit.cliques import cliques
from reportgen.results.numbers import counted, listing, number, percent
from reportgen.results.phrasing import Phrasing
from reportgen.results.records import Association, Caveat, Feature, Profile, Results, Value

CORRELATED = 0.7
FAR_MIXED_ROWS = 0.1
MANY_FAR_MIXED_ROWS = 0.25
NOTABLE_SWING = 0.2  # of the range of the instance's widest profile
_SETS_ALONE = 3
_SETS_LISTED = 8


def correlated(results: Results, say: Phrasing) -> Iterator[Caveat]:
    sets = _correlated_sets(results)
    alone = _SETS_ALONE if len(sets) > _SETS_ALONE + 1 else len(sets)
    suggested: set[str] = set()
    for names, strongest in sets[:alone]:
        between = f" between {say.features(strongest.features)}" if len(names) > 2 else ""
        grouped = [group for group, members in results.groups.items() if set(members) & set(names)]
        remedy = f"join them in the group {grouped[0]}" if grouped else f"make them a group: [{', '.join(names)}]"
        # A feature can stand in one group only.
        if shared := [name for name in names if name in suggested and not grouped]:
            remedy = f"add them to the group suggested for {say.feature(shared[0])}"
        suggested.update(names)
        yield Caveat(
            code="correlated",
            severity="warning",
            features=names,
            message=f"{say.features(names)} move together in the data "
            f"({strongest.measure} {strongest.strength:.2f}{between}).",
            advice=f"Read their contributions as one, or {remedy}.",
            numbers={"strength": strongest.strength},
        )
    if rest := sets[alone:]:
        listed = "; ".join(say.features(names, 3) for names, _ in rest[:_SETS_LISTED])
        yield Caveat(
            code="correlated",
            severity="note",
            features=[name for names, _ in rest for name in names],
            message=f"{len(rest)} further sets, with smaller contributions here, move together"
            f"{', among them' if rest[_SETS_LISTED:] else ''}: {listed}.",
            advice="Read each set’s contributions as one, or make it a group.",
            numbers={"strength": max(pair.strength for _, pair in rest)},
        )


def _correlated_sets(results: Results) -> list[tuple[list[str], Association]]:
    """Each with its strongest pair; those that contribute most come first."""
    group_of = {member: group for group, members in results.groups.items() for member in members}
    related = {frozenset(pair.features): pair for pair in results.associations}  # strongest first
    strong = [
        pair.features
        for pair in results.associations
        if pair.strength >= CORRELATED and len({group_of.get(name, name) for name in pair.features}) == 2
    ]
    joined = cliques(strong, lambda *two: frozenset(two) in related, linked=True)
    sets = [(names, related[frozenset(names[:2])]) for names in joined]
    sizes: dict[str, float] = defaultdict(float)
    for part in (part for explanation in results.main.values() for part in explanation.contributions):
        sizes[part.feature] += abs(part.value)
    ordered = [([one.name for one in results.features if one.name in names], pair) for names, pair in sets]
    return sorted(ordered, key=lambda found: -sum(sizes[group_of.get(name, name)] for name in found[0]))


def implausible_range(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for instance in results.instances:
        every = [one for model in results.models for one in results.profiles_of[model.name, instance.name].values()]
        straying = sorted((one for one in every if one.strays), key=lambda one: -one.implausible_swing)
        if not straying:
            continue
        widest = max(max(one.predictions) - min(one.predictions) for one in every)
        notable = [one for one in straying if one.implausible_swing > NOTABLE_SWING * widest]
        worst = next((one for one in notable if one.model == results.models[0].name), straying[0])
        names = list(dict.fromkeys(one.feature for one in [worst, *straying]))
        message = f"Given the other features, {_plausible_part(say, worst)}."
        if notable:
            whose = f"{say.model(worst.model)}’s" if len(results.models) > 1 else "the"
            message += f" Elsewhere {whose} prediction moves by a further {number(worst.implausible_swing)}"
            message += " in log-odds." if say.quantity == "log-odds" else "."
        if names[1:]:
            message += f" Much of the range of {say.features(names[1:], 4)} is implausible too."
        yield Caveat(
            code="implausible-range",
            severity="warning" if notable else "note",
            instance=instance.name,
            features=names,
            message=message,
            advice="Draw no conclusions from the grey stretches.",
            numbers={"share": worst.implausible_share, "swing": worst.implausible_swing},
        )


def _plausible_part(say: Phrasing, profile: Profile) -> str:
    name = say.feature(profile.feature)
    if profile.plausible_range and profile.plausible_range[0] != profile.plausible_range[1]:
        feature = say.results.feature_named[profile.feature]
        low, high = (say.value(profile.feature, end, digits=3) for end in profile.plausible_range)
        extent = f"from about {low} to {high}"
        if profile.plausible_range[0] == feature.minimum:
            extent = f"up to about {high}"
        elif profile.plausible_range[1] == feature.maximum:
            extent = f"from about {low} up"
        own = ", which leaves out its own value" if profile.plausible[profile.own] is False else ""
        return f"{name} is plausible only {extent}{own}"
    values = [
        say.value(profile.feature, value) for value, flag in zip(profile.grid, profile.plausible, strict=True) if flag
    ]
    return f"{name} is plausible only as {listing(values, last='or')}" if values else f"no value of {name} is plausible"


def unrealistic_coalitions(results: Results, say: Phrasing) -> Iterator[Caveat]:
    shares = {one.name: one.realism.far_mixed_rows for one in results.instances if one.realism}
    if affected := [name for name, share in shares.items() if share >= FAR_MIXED_ROWS]:
        worst = max(affected, key=shares.__getitem__)
        others = f" The share is {percent(FAR_MIXED_ROWS)} or more for {counted(len(affected) - 1, 'other instance')}."
        yield Caveat(
            code="unrealistic-coalitions",
            severity="warning" if shares[worst] >= MANY_FAR_MIXED_ROWS else "note",
            instance=worst if len(affected) == 1 else None,
            message=f"Of the mixed rows behind the contributions for {say.instance(worst)}, "
            f"{percent(shares[worst])} lie far from "
            f"the data, against 1% of real rows.{others if affected[1:] else ''}",
            advice="The contributions partly reflect how the model extrapolates. "
            "Grouping related features lowers the share.",
            numbers={"share": shares[worst], "instances": len(affected)},
        )


def unusual_instance(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for instance in results.instances:
        if instance.realism and instance.realism.unusual:
            profiles = results.profiles_of[results.models[0].name, instance.name]
            odd = [name for name, profile in profiles.items() if profile.plausible[profile.own] is False]
            which = f" Given the rest, its {say.features(odd)} {'is' if len(odd) == 1 else 'are'} implausible."
            yield Caveat(
                code="unusual-instance",
                severity="warning",
                instance=instance.name,
                features=odd,
                message="It lies farther from its nearest rows than 99% of the data "
                f"do from theirs.{which if odd else ''}",
                advice="Check its values. The model has seen little like it, so trust this prediction less.",
                numbers={"distance_rank": instance.realism.distance_rank},
            )


def out_of_range(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for instance in results.instances:
        if outside := [one for one in results.features if _is_outside(one, instance.values[one.name])]:
            yield Caveat(
                code="out-of-range",
                severity="warning",
                instance=instance.name,
                features=[feature.name for feature in outside],
                message=" ".join(_outside(say, feature, instance.values[feature.name]) for feature in outside[:4]),
                advice="The model is extrapolating. Check the value before relying on the prediction.",
                numbers={"features": len(outside)},
            )


def _is_outside(feature: Feature, value: Value) -> bool:
    if value is None or not feature.ordered:
        return value is not None and not dict(zip(feature.levels, feature.counts, strict=True)).get(value)
    # Dates are in ISO form, so they too compare in order.
    return feature.minimum is None or not feature.minimum <= value <= feature.maximum  # type: ignore[operator]


def _outside(say: Phrasing, feature: Feature, value: Value) -> str:
    opening = f"{say.feature(feature.name)} is {say.value(feature.name, value)}"
    if feature.minimum is None:
        return f"{opening}, which no row of the data has."
    ends = f"{say.value(feature.name, feature.minimum, unit=False)} to {say.value(feature.name, feature.maximum)}"
    return f"{opening}, while the data run from {ends}."


def missing_value(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for instance in results.instances:
        if gaps := [name for name, value in instance.values.items() if value is None]:
            explanation = results.main[results.models[0].name, instance.name]
            leading = {
                name for player in explanation.leading() + explanation.reasons for name in results.members(player)
            }
            shares = {name: results.feature_named[name].missing / results.data.rows for name in gaps}
            listed = listing(
                f"{say.feature(name)} (as in {percent(share)} of the data)" for name, share in shares.items()
            )
            omitted = f" The spec’s values leave out {say.features(instance.omitted)}." if instance.omitted else ""
            yield Caveat(
                code="missing-value",
                severity="warning" if instance.omitted or leading & set(gaps) else "note",
                instance=instance.name,
                features=gaps,
                message=f"There is no value for {listed}.{omitted}",
                advice="The contribution shows how the model treats a gap, not what the true value would do.",
                numbers=shares,
            )


def constraint_violated(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for constraint in results.constraints:
        features = [name for name in constraint.features if name in results.feature_named]
        if constraint.violations:
            yield Caveat(
                code="constraint-violated",
                severity="warning",
                features=features,
                message=f"The data break “{constraint.expression}” in {counted(constraint.violations, 'row')} of "
                f"{results.data.rows:,}, first in row {constraint.first_row}.",
                advice="Either those rows or the constraint are wrong. Find out which.",
                numbers={"rows": constraint.violations, "first_row": constraint.first_row or 0},
            )
        for instance in results.instances:
            if constraint.expression in instance.broken_constraints:
                yield Caveat(
                    code="constraint-violated",
                    severity="warning",
                    instance=instance.name,
                    features=features,
                    message=f"It breaks “{constraint.expression}”, as "
                    f"{counted(constraint.violations, 'row')} of the data do"
                    f"{'es' if constraint.violations == 1 else ''}.",
                    advice="Check its values before relying on the prediction.",
                    numbers={"rows": constraint.violations},
                )


def no_variation(results: Results, say: Phrasing) -> Iterator[Caveat]:
    empty = [one.name for one in results.features if one.missing == results.data.rows]
    constant = [one.name for one in results.features if one.constant and not one.missing]
    for names, state in ((empty, "empty"), (constant, "constant")):
        if names:
            yield Caveat(
                code="no-variation",
                severity="note",
                features=names,
                message=f"{say.features(names)} {'is' if len(names) == 1 else 'are'} {state} throughout the data.",
                advice="A zero contribution here does not show that the model ignores the feature.",
                numbers={"rows": results.data.rows},
            )
