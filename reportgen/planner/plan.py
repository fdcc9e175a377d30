"""Expands a spec into tasks, with the way to put their outcomes together."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from reportgen.analyses import table as analyses
from reportgen.analyses.base import Addition
from reportgen.data.table import stack
from reportgen.errors import Key, Problems
from reportgen.models.outputs.row_by_row import check_row_by_row
from reportgen.planner.consistency import check_one_prediction
from reportgen.planner.constraints import describe_constraint
from reportgen.planner.context import Context
from reportgen.planner.describe_data import describe_data, describe_feature, plan_instances
from reportgen.planner.describe_models import describe_output, plan_model
from reportgen.planner.explanations import Explanations
from reportgen.planner.grids import Grids
from reportgen.planner.instances import Instance, select_instances
from reportgen.planner.names import check_names
from reportgen.planner.plausibility import Plausibility
from reportgen.planner.probe import probe, probe_rows
from reportgen.planner.profiles import Profiles
from reportgen.planner.rows import naming_rows
from reportgen.planner.study import Study, open_study
from reportgen.planner.table_predictions import TablePredictions
from reportgen.planner.task import Deferred, Task, Tasks
from reportgen.results.comparison import Comparison
from reportgen.results.data import Constraint
from reportgen.results.explanations import Explanation
from reportgen.results.models import Decision
from reportgen.results.report import Results
from reportgen.spec.document import Document
from reportgen.spec.entries import ComparisonSpec


@dataclass(frozen=True)
class Plan:
    study: Study
    tasks: list[Task[Any]]
    packages: set[str]  # that the models and their shortcuts need
    files: dict[str, Callable[[Results], bytes]]  # to write beside the report
    _assemble: Callable[[], Results]

    def assemble(self) -> Results:
        """Once the tasks have run."""
        with threadpool_limits(1):
            return self._assemble()


def make_plan(document: Document, data: pd.DataFrame | None, given: Mapping[str, object]) -> Plan:
    study = open_study(document, data, given)
    with threadpool_limits(1), naming_rows(study.table, study.rows.files):
        context, constraints = _open_context(study)
        return _plan(context, constraints, given)


def _open_context(study: Study) -> tuple[Context, list[Constraint]]:
    """Every fault in the spec's names and selectors is reported at once."""
    problems = Problems()
    check_names(study, problems)
    grids = Grids(study, problems)
    instances = select_instances(study, problems)
    constraints = []
    for position, expression in enumerate(study.spec.constraints):
        with problems.at("constraints", position):
            constraints.append(describe_constraint(study, expression))
    for _, selector, key in study.spec.reference_selectors():
        with problems.at(*key):
            study.rows.select(selector, key)
    problems.raise_any()

    _check_instances_alone(study, instances)
    probes = {name: probe(study, model) for name, model in study.models.items()}
    subjects = {name: probed.subject for name, probed in probes.items()}
    if any(probed.repeat_difference for probed in probes.values()):
        study = replace(study, models={name: subject.model for name, subject in subjects.items()})
    tasks = Tasks()
    plausibility = Plausibility(study, tasks)
    explanations = Explanations(study, subjects, tasks, instances)
    profiles = Profiles(study, grids, plausibility, tasks)
    predictions = TablePredictions(study, tasks)
    return Context(
        study, probes, instances, tasks, grids, plausibility, explanations, profiles, predictions
    ), constraints


def _check_instances_alone(study: Study, instances: list[Instance]) -> None:
    """Binding has tried rows of the data, but an instance may come from elsewhere, or be extreme."""
    if not instances:
        return
    others = probe_rows(study)[study.features]
    rows = stack([others, *(instance.frame for instance in instances)])
    for model in study.models.values():
        check_row_by_row(model, rows.iloc[len(others) :], rows.iloc[: len(others)])


def _plan(context: Context, constraints: list[Constraint], in_memory: Collection[str]) -> Plan:
    study, spec = context.study, context.study.spec
    pairs = [(model, instance) for model in study.models for instance in context.instances]
    for model, instance in pairs:
        context.explanations.plan(model, instance)
    profiles = [context.profiles.plan(model, instance, study.profiled) for model, instance in pairs]
    models = [plan_model(context, model, in_memory=name in in_memory) for name, model in study.models.items()]
    instances = plan_instances(context)
    problems = Problems()
    comparisons = _plan_comparisons(context, problems)
    additions = _plan_standing_analyses(context, problems)
    problems.raise_any()

    def assemble() -> Results:
        results = Results(
            data=describe_data(study),
            features=[describe_feature(study, column) for column in context.grids.columns.values()],
            groups={group: list(study.players[group]) for group in spec.groups},
            reason_wordings=study.reason_wordings,
            constraints=constraints,
            models=[deferred() for deferred in models],
            output=describe_output(study),
            decision=Decision(**dict(spec.decision)) if spec.decision else None,
            references=context.explanations.references,
            instances=instances(),
            explanations=_explanations(context),
            profiles=[profile for deferred in profiles for profile in deferred()],
            comparisons=[deferred() for deferred in comparisons],
        )
        for add in additions:
            results = add(results)
        check_one_prediction(results)
        return results

    packages = {package for model in study.models.values() for package in model.packages}
    packages.update(package for task in context.tasks for package in task.packages)
    return Plan(study, list(context.tasks), packages, context.files, assemble)


def _explanations(context: Context) -> list[Explanation]:
    explanations = []
    for deferred in context.explanations.planned.values():
        explanation = deferred()
        if context.probes[explanation.model].repeat_difference:
            explanation = explanation.revised(exact=False)
        explanations.append(explanation)
    return explanations


def _plan_comparisons(context: Context, problems: Problems) -> list[Deferred[Comparison]]:
    planned: list[Deferred[Comparison]] = []
    for entry, key in _comparison_entries(context):
        with problems.at(*key):
            text = entry.text  # only the entry's first section carries it
            for deferred in entry.plan(context, key):
                planned.append(partial(_with_own_words, deferred, entry.title, text))
                text = None
    return planned


def _comparison_entries(context: Context) -> list[tuple[ComparisonSpec, Key]]:
    """The spec's own or the default ones, and then those that its checks need."""
    spec = context.study.spec
    own = _default_comparisons(context) if spec.comparisons is None else spec.comparisons
    entries: list[tuple[ComparisonSpec, Key]] = [
        (entry, ("comparisons", position)) for position, entry in enumerate(own)
    ]
    for position, check in enumerate(spec.checks):
        for needed in check.comparisons():
            if not any(entry.includes(needed, context) for entry, _ in entries):
                entries.append((needed, ("checks", position)))
    return entries


def _default_comparisons(context: Context) -> list[ComparisonSpec]:
    chosen: list[ComparisonSpec] = []
    for analysis in analyses.comparisons():
        entry = analysis.spec.by_default(context, chosen)
        if entry is not None:
            chosen.append(entry)
    return chosen


def _with_own_words(deferred: Deferred[Comparison], title: str | None, text: str | None) -> Comparison:
    return deferred().revised(title=title, text=text)


def _plan_standing_analyses(context: Context, problems: Problems) -> list[Addition]:
    additions = []
    for analysis in analyses.standing():
        with problems.at():
            addition = analysis.plan(context)
            if addition is not None:
                additions.append(addition)
    return additions
