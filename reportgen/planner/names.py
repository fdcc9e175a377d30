"""Checks every name in a spec against the data and the models."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import singledispatch

from reportgen.core.errors import Key, Problems, suggest
from reportgen.planner.study import Study
from reportgen.schema.base import is_ordered
from reportgen.schema.checks import (
    CheckContribution,
    CheckDisparity,
    CheckDrift,
    CheckGrades,
    CheckMonotone,
    CheckNotAReason,
    CheckPerformance,
    CheckSwaps,
    CheckUnused,
)
from reportgen.schema.fields import ComparisonSpec, Entry, Segmented
from reportgen.schema.gaps import CompareDisparity, CompareDrift
from reportgen.schema.overlays import CompareSubsets
from reportgen.schema.performance import CompareChallenger, ComparePerformance
from reportgen.stats.metrics import METRICS, applicable

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class NameChecker:
    """Reports unknown names in one section of the spec. Each method says whether all of them are known."""

    study: Study
    problems: Problems
    key: Key

    def models(self, names: Names, field: str) -> bool:
        return self.among(names, self.study.models, "model", field)

    def features(self, names: Names, field: str) -> bool:
        return self.among(names, self.study.features, "feature", field)

    def columns(self, names: Names, field: str) -> bool:
        return self.among(names, self.study.table.kinds, "column", field)

    def players(self, names: Names, field: str) -> bool:
        """Features or groups, but not a group's members."""
        group_of = {member: group for group, members in self.study.spec.groups.items() for member in members}
        hidden = [name for name, _ in _positioned(names) if name in group_of and name not in self.study.players]
        for name in hidden:
            message = f"'{name}' has no contribution of its own; name its group '{group_of[name]}'."
            self.problems.add(message, (*self.key, field))
        return self.among(names, [*self.study.players, *hidden], "feature", field) and not hidden

    def among(self, names: Names, choices: Collection[str], noun: str, field: str) -> bool:
        unknown = [(name, position) for name, position in _positioned(names) if name not in choices]
        for name, position in unknown:
            message = f"unknown {noun} '{name}'.{suggest(name, choices)}"
            if noun == "feature" and name in self.study.table.kinds:
                message = why_no_feature(self.study, name)
            self.problems.add(message, (*self.key, field, *position))
        return not unknown

    def require_order(self, feature: str) -> None:
        study = self.study
        declared = feature in study.spec.features and study.spec.features[feature].levels
        ordinal = getattr(study.table.frame[feature].dtype, "ordered", False)
        if not (is_ordered(study.table.kinds[feature]) or study.kinds[feature] == "boolean" or declared or ordinal):
            self.problems.add(f"'{feature}' has no order; give it one with features.{feature}.levels.", self.key)


def why_no_feature(study: Study, name: str) -> str:
    table = study.table
    if name == table.exposure:
        return f"'{name}' is the exposure, and no feature: every prediction is for an exposure of 1."
    if name in table.derivation:
        return f"{table.derivation.explain(name)}, and is no feature of its own. Name its sources instead."
    if name in table.kinds:
        return f"unknown feature '{name}'. It is a column, but the models do not use it."
    return f"unknown feature '{name}'.{suggest(name, study.features)}"


def _positioned(names: Names) -> list[tuple[str, Key]]:
    """Each name with its place in a list, if it stands in one."""
    if isinstance(names, str):
        return [(names, ())]
    return [(name, (position,)) for position, name in enumerate(names or ())]


def check_names(study: Study, problems: Problems) -> None:
    spec = study.spec
    _check_groups(study, problems)
    NameChecker(study, problems, ("profiles",)).features(spec.profiles.features, "features")
    for entry, key in spec.entries():
        names = NameChecker(study, problems, key)
        names.models(entry.models, "models")
        if isinstance(entry, ComparisonSpec):
            names.features(entry.features, "features")
        if isinstance(entry, Segmented):
            names.columns(entry.by, "by")
        check_own_names(entry, names)


@singledispatch
def check_own_names(entry: Entry, names: NameChecker) -> None:
    """Report any name in the keys of this kind of entry that the data or the models lack."""


def _check_groups(study: Study, problems: Problems) -> None:
    group_of: dict[str, str] = {}
    for group, members in study.spec.groups.items():
        NameChecker(study, problems, ("groups",)).features(members, group)
        if group in study.features and group not in members:
            problems.add(f"the group '{group}' has the name of a feature; rename it.", ("groups", group))
        for member in members:
            if group_of.setdefault(member, group) != group:
                problems.add(f"'{member}' is already in the group '{group_of[member]}'.", ("groups", group))
    for name, feature in study.spec.features.items():
        if feature.reason and name in group_of:
            NameChecker(study, problems, ("features", name)).players(name, "reason")


@check_own_names.register
def _check_challenger_names(entry: CompareChallenger, names: NameChecker) -> None:
    check_samples(names, entry.sample, "sample")
    refuse_keys(entry, names, "instances", "features")


@check_own_names.register
def _check_names_of_swaps(check: CheckSwaps, names: NameChecker) -> None:
    check_samples(names, check.sample, "sample")
    study = names.study
    if study.spec.decision is None:
        names.problems.add("swaps are changed decisions, and the spec has no decision. Give its cutoff.", names.key)
    if set(check.models or study.models) == {study.audited.name}:
        names.problems.add(f"this needs a second model, to set against '{study.audited.name}'.", names.key)


@check_own_names.register
def _check_disparity_names(entry: CompareDisparity | CheckDisparity, names: NameChecker) -> None:
    names.among(entry.sample, names.study.spec.samples, "sample", "sample")


@check_own_names.register
def _check_drift_names(entry: CompareDrift, names: NameChecker) -> None:
    names.among(entry.from_, names.study.spec.samples, "sample", "from")
    names.among(entry.to, names.study.spec.samples, "sample", "to")
    if entry.from_ == entry.to:
        names.problems.add("from and to name the same sample.", (*names.key, "to"))


@check_own_names.register
def _check_names_of_drift(check: CheckDrift, names: NameChecker) -> None:
    names.features(check.features, "features")
    check_own_names(check.comparison(), names)


@check_own_names.register
def _check_names_of_monotone(check: CheckMonotone, names: NameChecker) -> None:
    if names.features(check.feature, "feature"):
        names.require_order(check.feature)


def check_samples(names: NameChecker, samples: list[str] | str | None, field: str) -> None:
    if samples and not names.study.spec.samples:
        names.problems.add("the spec has no samples. Define them under samples.", (*names.key, field))
    else:
        names.among(samples, names.study.spec.samples, "sample", field)


def refuse_keys(entry: Entry, names: NameChecker, *fields: str) -> None:
    """For keys that every comparison takes, but that would do nothing in this one."""
    for field in fields:
        if getattr(entry, field) is not None:
            message = f"this comparison is about whole rows of a table, and takes no {field}."
            names.problems.add(message, (*names.key, field))


@check_own_names.register
def _check_performance_names(entry: ComparePerformance, names: NameChecker) -> None:
    check_samples(names, entry.samples, "samples")
    refuse_keys(entry, names, "instances", "features")


@check_own_names.register
def _check_names_of_performance(check: CheckPerformance, names: NameChecker) -> None:
    check_samples(names, check.sample, "sample")
    study = names.study
    for model in (study.models[name] for name in check.models or study.models if name in study.models):
        possible = applicable(study.form_of(model))
        # By default the check passes over a model on another scale that has no such metric.
        if check.metric not in possible and (check.models or not study.has_own_scale(model.name)):
            message = f"{check.metric} is for {METRICS[check.metric].applies.text}. "
            message += f"For '{model.name}', use one of: {', '.join(possible)}."
            names.problems.add(message, (*names.key, "metric"))
            return


@check_own_names.register
def _check_names_of_grades(check: CheckGrades, names: NameChecker) -> None:
    check_samples(names, check.sample, "sample")
    if not names.study.spec.grades:
        names.problems.add("the spec has no grades. Give each one's lower end under grades.", names.key)


@check_own_names.register
def _check_subsets_names(entry: CompareSubsets, names: NameChecker) -> None:
    names.columns(entry.by, "by")


@check_own_names.register
def _check_names_of_unused(check: CheckUnused, names: NameChecker) -> None:
    names.columns(check.features, "features")


@check_own_names.register
def _check_names_of_contribution(check: CheckContribution, names: NameChecker) -> None:
    names.players(check.feature, "feature")


@check_own_names.register
def _check_names_of_not_a_reason(check: CheckNotAReason, names: NameChecker) -> None:
    names.players(check.features, "features")
