"""Comparisons that are drawn for one instance at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from reportgen.errors import InputError, Key
from reportgen.methods import surrogate
from reportgen.planner.context import Context
from reportgen.planner.instances import Instance
from reportgen.planner.task import Cost, Deferred
from reportgen.results.records import Comparison, Contribution, Curve, Explanation, Line, Profile, Split
from reportgen.spec import schema

SHOWN_FEATURES = 4  # where a comparison names none

Drafts = Iterator[Deferred[Comparison]]


def each(context: Context, entry: schema.ComparisonBase, key: Key) -> Iterator[tuple[str, Instance]]:
    """The models and instances that get a figure each: by default the audited model, and every instance."""
    instances = context.instances_named(entry.instances, key)
    return ((model, instance) for instance in instances for model in entry.models or [context.study.audited.name])


def as_curve(label: str, profile: Profile) -> Curve:
    return Curve(label=label, **{name: getattr(profile, name) for name in Line.model_fields})


def as_split(label: str, explanation: Explanation) -> Split:
    return Split(
        label=label,
        baseline=explanation.baseline,
        prediction=explanation.prediction,
        contributions=explanation.contributions,
    )


def _overlaid(
    entry: schema.ComparisonBase,
    profiles: dict[str, Callable[[], list[Profile]]],
    explanations: dict[str, Deferred[Explanation]],
    **fields: Any,
) -> Comparison:
    """Labelled curves over the named features, or else over those that move the prediction most."""
    found = {label: deferred() for label, deferred in profiles.items()}
    by_feature = list(zip(*found.values(), strict=True))
    if not entry.features:
        by_feature = sorted(by_feature, key=lambda lines: -sum(line.sensitivity for line in lines))[:SHOWN_FEATURES]
    return Comparison(
        curves=[as_curve(label, line) for lines in by_feature for label, line in zip(found, lines, strict=True)],
        splits=[as_split(label, deferred()) for label, deferred in explanations.items()],
        **fields,
    )


def features(context: Context, entry: schema.CompareFeatures, key: Key) -> Drafts:
    def finish(model: str, instance: Instance, profiles: Callable[[], list[Profile]]) -> Comparison:
        ranked = sorted(profiles(), key=lambda profile: -profile.sensitivity)
        return Comparison(
            compare=entry.compare,
            models=[model],
            instance=instance.name,
            output=instance.output,
            curves=[as_curve(model, profile) for profile in ranked],
            numbers={"sensitivity": {profile.feature: profile.sensitivity for profile in ranked}},
        )

    if not (shown := entry.features or context.study.profiled):
        raise InputError("no features are profiled; name some here or in profiles.features.")
    for model, instance in each(context, entry, key):
        yield partial(finish, model, instance, context.profiles.plan(model, instance, shown))


def models(context: Context, entry: schema.CompareModels, key: Key) -> Drafts:
    names = list(dict.fromkeys(entry.models or context.study.models))
    if len(names) < 2:
        raise InputError("comparing models needs two or more of them.")
    for instance in context.instances_named(entry.instances, key):
        profiles = {
            name: context.profiles.plan(name, instance, entry.features or context.study.profiled) for name in names
        }
        explanations = {name: context.explanations.plan(name, instance) for name in names}
        about = {"compare": entry.compare, "models": names, "instance": instance.name, "output": instance.output}
        yield partial(_overlaid, entry, profiles, explanations, **about)


def classes(context: Context, entry: schema.CompareClasses, key: Key) -> Drafts:
    if not context.study.audited.classifier:
        raise InputError("comparing classes needs a classifier.")
    for model, instance in each(context, entry, key):
        every = context.study.models[model].outputs
        outputs = every if len(every) > 2 else [instance.output]
        shown = entry.features or context.study.profiled
        profiles = {output: context.profiles.plan(model, instance, shown, output) for output in outputs}
        explanations = {output: context.explanations.plan(model, instance, output=output) for output in outputs}
        about = {"compare": entry.compare, "models": [model], "instance": instance.name}
        yield partial(
            _overlaid, entry, profiles, explanations, output=None if len(every) > 2 else instance.output, **about
        )


def instances(context: Context, entry: schema.CompareInstances, key: Key) -> Drafts:
    first, *others = instances = context.instances_named(entry.instances, key)
    if not others:
        raise InputError("comparing instances needs two or more of them.")
    for model in entry.models or [context.study.audited.name]:
        shown = entry.features or context.study.profiled
        profiles = {
            instance.name: context.profiles.plan(model, instance, shown, first.output) for instance in instances
        }
        gaps = {
            instance.name: context.explanations.plan(model, first, context.explanations.background_of(instance))
            for instance in others
        }
        about = {"compare": entry.compare, "models": [model], "instance": first.name, "output": first.output}
        yield partial(_overlaid, entry, profiles, gaps, **about)


def references(context: Context, entry: schema.CompareReferences, key: Key) -> Drafts:
    backgrounds = [context.explanations.default]
    for name, selector in entry.references.items():
        backgrounds.append(context.explanations.background(name, selector, (*key, "references", name)))
    for model, instance in each(context, entry, key):
        explanations = {one.name: context.explanations.plan(model, instance, one) for one in backgrounds}
        about = {"compare": entry.compare, "models": [model], "instance": instance.name, "output": instance.output}
        yield partial(_overlaid, entry, {}, explanations, **about)


def local_surrogate(context: Context, entry: schema.CompareSurrogate, key: Key) -> Drafts:
    study = context.study

    def finish(fitted: Deferred[surrogate.Surrogate], explained: Deferred[Explanation]) -> Comparison:
        local, shapley = fitted(), explained()
        effects = {
            player: np.sum(terms)
            for player, members in study.players.items()
            if (terms := [term.effect for term in local.terms if term.feature in members])
        }
        leading = [part.feature for part in shapley.ranked()[: len(effects)]]
        parts = [Contribution(feature=player, value=value, low=value, high=value) for player, value in effects.items()]
        return Comparison(
            compare=entry.compare,
            models=[shapley.model],
            instance=shapley.instance,
            output=shapley.output,
            splits=[
                as_split("Shapley value", shapley),
                Split(label="Surrogate", baseline=None, prediction=local.prediction, contributions=parts),
            ],
            numbers={
                "fidelity": local.fidelity,
                "agreement": len(set(leading) & set(effects)) / len(effects) if effects else None,
                "slopes": {term.feature: term.slope for term in local.terms},
            },
        )

    for model, instance in each(context, entry, key):
        call = partial(
            surrogate.fit, study.models[model], instance.frame, context.explanations.default.frame, study.kinds,
            entry.size, instance.output, study.spec.output.scale, study.spec.seed,
        )  # fmt: skip
        task = context.tasks.add(
            "surrogate",
            f"{model}, {instance.name}",
            Cost("weighted least squares", surrogate.NEIGHBOURS),
            call,
            models=[study.models[model]],
        )
        yield partial(finish, task.result, context.explanations.plan(model, instance))
