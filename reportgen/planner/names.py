"""Checks every name in a spec against the data and the models."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from reportgen.errors import Key, Problems, suggest
from reportgen.planner.study import Study
from reportgen.results.base import is_ordered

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
        entry.check_names(NameChecker(study, problems, key))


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
