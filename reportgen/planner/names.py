"""Checks every name in a spec against the data and the models."""

from collections.abc import Collection, Iterable

from reportgen.errors import Key, Problems, suggest
from reportgen.planner.study import Study
from reportgen.results.records import CAVEAT_TITLES, is_ordered
from reportgen.spec import schema


def check_names(study: Study, problems: Problems) -> None:
    spec = study.spec

    def known(names: Iterable[str] | None, choices: Collection[str], noun: str, key: Key) -> bool:
        unknown = [(place, name) for place, name in enumerate(names or ()) if name not in choices]
        for place, name in unknown:
            unused = noun == "feature" and name in study.table.kinds
            hint = " It is a column, but the models do not use it." if unused else suggest(name, choices)
            problems.add(f"unknown {noun} '{name}'.{hint}", (*key, place) if key[-1] not in ("by", "feature") else key)
        return not unknown

    group_of: dict[str, str] = {}
    for group, members in spec.groups.items():
        known(members, study.features, "feature", ("groups", group))
        if group in study.features and group not in members:
            problems.add(f"the group '{group}' has the name of a feature; rename it.", ("groups", group))
        for member in members:
            if group_of.setdefault(member, group) != group:
                problems.add(f"'{member}' is already in the group '{group_of[member]}'.", ("groups", group))
    known(spec.profiles.features, study.features, "feature", ("profiles", "features"))

    for position, comparison in enumerate(spec.comparisons or ()):
        key: Key = ("comparisons", position)
        known(comparison.models, study.models, "model", (*key, "models"))
        known(comparison.features, study.features, "feature", (*key, "features"))
        if isinstance(comparison, schema.CompareSubsets):
            known([comparison.by], study.table.kinds, "column", (*key, "by"))

    for position, check in enumerate(spec.checks):
        key = ("checks", position)
        known(check.models, study.models, "model", (*key, "models"))
        if isinstance(check, schema.CheckMonotone):
            if known([check.feature], study.features, "feature", (*key, "feature")) and not _has_order(
                study, check.feature
            ):
                problems.add(f"'{check.feature}' has no order; give it one with features.{check.feature}.levels.", key)
        elif isinstance(check, schema.CheckContribution | schema.CheckNotAReason):
            single = isinstance(check, schema.CheckContribution)
            names = [check.feature] if isinstance(check, schema.CheckContribution) else check.features
            place = (*key, "feature" if single else "features")
            for name in names:
                if name in group_of and name not in study.players:
                    problems.add(f"'{name}' has no contribution of its own; name its group '{group_of[name]}'.", place)
            known([name for name in names if name not in group_of], study.players, "feature", place)
        elif isinstance(check, schema.CheckCaveats):
            known(check.forbid, CAVEAT_TITLES, "caveat code", (*key, "forbid"))


def _has_order(study: Study, feature: str) -> bool:
    declared = feature in study.spec.features and study.spec.features[feature].levels
    ordinal = getattr(study.table.frame[feature].dtype, "ordered", False)
    return bool(is_ordered(study.kinds[feature]) or study.kinds[feature] == "boolean" or declared or ordinal)
