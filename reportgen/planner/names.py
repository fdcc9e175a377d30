"""Checks every name in a spec against the data and the models."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from reportgen.core.errors import Key, Problems, suggest
from reportgen.planner.study import Study
from reportgen.schema import checks, fields, gaps, no_worse, overlays, performance
from reportgen.schema.base import is_ordered
from reportgen.stats.metrics import METRICS, applicable

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class NameChecker:
    """Reports unknown names in one section of the spec. A method that returns says whether all are known."""

    study: Study
    problems: Problems
    key: Key

    def report(self, message: str, *field: str | int) -> None:
        self.problems.add(message, (*self.key, *field))

    def features(self, names: Names, field: str) -> bool:
        return self.among(names, self.study.features, "feature", field)

    def samples(self, names: Names, field: str) -> None:
        if names and not self.study.spec.samples:
            self.report("the spec has no samples. Define them under samples.", field)
        else:
            self.among(names, self.study.spec.samples, "sample", field)

    def players(self, names: Names, field: str) -> None:
        """Features or groups, but not a group's members."""
        group_of = {member: group for group, members in self.study.spec.groups.items() for member in members}
        hidden = [name for name, _ in _positioned(names) if name in group_of and name not in self.study.players]
        for name in hidden:
            self.report(f"'{name}' has no contribution of its own; name its group '{group_of[name]}'.", field)
        self.among(names, [*self.study.players, *hidden], "feature", field)

    def among(self, names: Names, choices: Collection[str], noun: str, field: str) -> bool:
        unknown = [(name, position) for name, position in _positioned(names) if name not in choices]
        for name, position in unknown:
            message = f"unknown {noun} '{name}'.{suggest(name, choices)}"
            if noun == "feature" and name in self.study.table.kinds:
                message = why_no_feature(self.study, name)
            self.report(message, field, *position)
        return not unknown

    def require_order(self, feature: str) -> None:
        study, declared = self.study, self.study.spec.feature(feature).levels
        ordinal = getattr(study.table.frame[feature].dtype, "ordered", False)
        if not (is_ordered(study.table.kinds[feature]) or study.kinds[feature] == "boolean" or declared or ordinal):
            self.report(f"'{feature}' has no order; give it one with features.{feature}.levels.")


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
    """Adds to `problems` each name in the spec that the data or the models lack."""
    _check_groups(study, problems)
    NameChecker(study, problems, ("profiles",)).features(study.spec.profiles.features, "features")
    for entry, key in study.spec.entries():
        names = NameChecker(study, problems, key)
        names.among(entry.models, study.models, "model", "models")
        if isinstance(entry, fields.ComparisonSpec | checks.CheckDrift):
            names.features(entry.features, "features")
        if isinstance(entry, fields.Segmented | overlays.CompareSubsets):
            names.among(entry.by, study.table.kinds, "column", "by")
        if isinstance(sample := getattr(entry, "sample", None), str):  # some comparisons take a size there
            names.samples(sample, "sample")
        _check_own_keys(entry, names)


def _check_own_keys(entry: fields.Entry, names: NameChecker) -> None:
    study, spec = names.study, names.study.spec
    match entry:
        case performance.ComparePerformance() | performance.CompareChallenger():
            names.samples(getattr(entry, "samples", None), "samples")
            for field in ("instances", "features"):
                if getattr(entry, field) is not None:
                    names.report(f"this comparison is about whole rows of a table, and takes no {field}.", field)
        case gaps.CompareDrift() | checks.CheckDrift():
            names.among(entry.from_, spec.samples, "sample", "from")
            names.among(entry.to, spec.samples, "sample", "to")
            if entry.from_ == entry.to:
                names.report("from and to name the same sample.", "to")
        case checks.CheckSwaps():
            if spec.decision is None:
                names.report("swaps are changed decisions, and the spec has no decision. Give its cutoff.")
            if set(entry.models or study.models) == {study.audited.name}:
                names.report(f"this needs a second model, to set against '{study.audited.name}'.")
        case checks.CheckGrades() if not spec.grades:
            names.report("the spec has no grades. Give each one's lower end under grades.")
        case checks.CheckPerformance():
            _check_metric(entry, names)
        case no_worse.CheckNoWorse() if names.among(entry.than, study.models, "model", "than"):
            _check_no_worse(entry, names)
        case checks.CheckMonotone() if names.features(entry.feature, "feature"):
            names.require_order(entry.feature)
        case checks.CheckUnused():
            names.among(entry.features, study.table.kinds, "column", "features")
        case checks.CheckContribution():
            names.players(entry.feature, "feature")
        case checks.CheckNotAReason():
            names.players(entry.features, "features")


def _check_metric(check: checks.CheckPerformance, names: NameChecker) -> None:
    study = names.study
    for model in (study.models[name] for name in check.models or study.models if name in study.models):
        possible = applicable(study.form_of(model))
        # By default the check passes over a model on another scale that has no such metric.
        if check.metric not in possible and (check.models or not study.has_own_scale(model.name)):
            advice = f"For '{model.name}', use one of: {', '.join(possible)}."
            names.report(f"{check.metric} is for {METRICS[check.metric].applies.text}. {advice}", "metric")
            return


def _check_no_worse(check: no_worse.CheckNoWorse, names: NameChecker) -> None:
    study = names.study
    models = [name for name in check.models or [study.audited.name] if name in study.models]
    if check.than in models:
        message = f"'{check.than}' would be held to itself. List the new model first, and name the approved one here."
        names.report(message, "than")
    shared = set.intersection(*(set(applicable(study.form_of(study.models[name]))) for name in [*models, check.than]))
    possible = [name for name, metric in METRICS.items() if name in shared and metric.best in ("higher", "lower")]
    if unfit := [name for name in check.metrics or () if name not in possible]:
        lacks_cutoff = unfit[0] in no_worse.AT_CUTOFF and "auc" in possible
        why = "needs a cutoff for each model" if lacks_cutoff else "cannot say which of these models is better"
        message = f"{unfit[0]} {why}. Use any of: {', '.join(possible)}."
        names.report(message, "metrics")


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
