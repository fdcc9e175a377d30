"""Expands a spec into tasks, with the way to put their outcomes together."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from reportgen.errors import Problems
from reportgen.methods.scale import CLIP
from reportgen.planner import survey_data, survey_models
from reportgen.planner.comparisons import plan_comparisons
from reportgen.planner.context import Context
from reportgen.planner.curves import Profiles
from reportgen.planner.explanations import Explanations
from reportgen.planner.files import selectors
from reportgen.planner.grids import Grids
from reportgen.planner.instances import select_instances
from reportgen.planner.judging import Judging
from reportgen.planner.names import check_names
from reportgen.planner.outputs import kind_of
from reportgen.planner.rows import naming_rows
from reportgen.planner.study import Study, open_study
from reportgen.planner.task import Task, Tasks
from reportgen.results import records
from reportgen.spec import schema
from reportgen.spec.document import Document


@dataclass(frozen=True)
class Plan:
    study: Study
    tasks: list[Task[Any]]
    packages: set[str]  # that the models and their shortcuts need
    _assemble: Callable[[], records.Results]

    def assemble(self) -> records.Results:
        """Once the tasks have run."""
        with threadpool_limits(1):
            return self._assemble()


def make_plan(document: Document, data: pd.DataFrame | None, given: Mapping[str, object]) -> Plan:
    study = open_study(document, data, given)
    with threadpool_limits(1), naming_rows(study.table):
        return _plan(study, given)


def _plan(study: Study, in_memory: Collection[str]) -> Plan:
    spec, problems, tasks = study.spec, Problems(), Tasks()
    check_names(study, problems)
    grids = Grids(study, problems)
    instances = select_instances(study, problems)
    constraints = []
    for position, expression in enumerate(spec.constraints):
        with problems.at("constraints", position):
            constraints.append(survey_data.describe_constraint(study, expression))
    for _, selector, key in selectors(spec):
        if key[0] in ("shapley", "comparisons"):
            with problems.at(*key):
                study.rows.select(selector, key)
    problems.raise_any()

    probed = {name: survey_models.probe(study, model) for name, model in study.models.items()}
    study.models.update({name: one.subject.model for name, one in probed.items()})
    judging = Judging(study)
    explanations = Explanations(study, {name: one.subject for name, one in probed.items()}, tasks)
    context = Context(
        study, instances, tasks, grids, judging, explanations, Profiles(study, instances, grids, judging, tasks)
    )
    pairs = [(model, instance) for model in study.models for instance in instances]
    for model, instance in pairs:
        explanations.plan(model, instance)
    profiles = [context.profiles.plan(model, instance, study.profiled) for model, instance in pairs]
    flips = [context.profiles.plan_flips(*pair, spec.decision.cutoff) for pair in pairs] if spec.decision else []
    comparisons = plan_comparisons(context, problems)
    monotonicity = []
    for position, check in enumerate(spec.checks):
        if isinstance(check, schema.CheckMonotone):
            with problems.at("checks", position):
                monotonicity += [
                    survey_models.plan_monotonicity(context, probed[name], check) for name in check.models or probed
                ]
    problems.raise_any()
    models = [survey_models.plan_model(context, one, name in in_memory) for name, one in probed.items()]
    described, strengths = survey_data.plan_instances(context), survey_data.plan_strengths(context)
    judging.plan(tasks)

    def assemble() -> records.Results:
        lines = [profile for deferred in profiles for profile in deferred()]
        table = study.table
        return records.Results(
            data=records.Data(
                rows=len(table.frame),
                id=table.id,
                target=table.target,
                target_label=_target(study).label or table.target,
                notes=list(table.notes),
                assumptions=list(table.assumptions),
            ),
            features=[survey_data.describe_feature(study, column) for column in grids.columns.values()],
            groups={group: list(study.players[group]) for group in spec.groups},
            constraints=constraints,
            models=[deferred() for deferred in models],
            output=_describe_output(study),
            decision=records.Decision(**dict(spec.decision)) if spec.decision else None,
            references=explanations.references,
            instances=described(),
            explanations=[
                one.model_copy(update={"exact": False}) if probed[one.model].repeat_gap else one
                for one in (deferred() for deferred in explanations.planned.values())
            ],
            profiles=lines,
            flips=[flip for deferred in flips for flip in deferred()],
            associations=survey_data.associations(study, strengths()),
            evidence=survey_data.evidence(context, lines, strengths()),
            monotonicity=[deferred() for deferred in monotonicity],
            comparisons=[deferred() for deferred in comparisons],
        )

    packages = {package for model in study.models.values() for package in model.packages}
    packages.update(package for task in tasks for package in task.packages)
    return Plan(study, list(tasks), packages, assemble)


def _target(study: Study) -> schema.Feature:
    return study.spec.features.get(study.table.target or "", schema.Feature())


def _describe_output(study: Study) -> records.Output:
    spec, kind = study.spec, kind_of(study.audited)
    target = _target(study)
    return records.Output(
        kind=kind,
        scale=spec.output.scale,
        label=spec.output.label or (target.label if kind == "value" else None),
        explained=study.output,
        unit=target.unit if kind == "value" else None,
        clip=CLIP,
    )
