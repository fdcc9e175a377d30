"""Expands a spec into tasks, with the way to put their outcomes together."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from reportgen.analyses import challenger, describe, effects, evaluation, gaps, monotone, no_worse, overlays, recourse  # noqa: F401 (some only register their kinds)
from reportgen.analyses.every_row import plan_row_checks
from reportgen.analyses.flaws.search import plan_search
from reportgen.analyses.pairs import default_pairs
from reportgen.analyses.performance import default_performance, plan_performance_by_sample
from reportgen.analyses.reconciliation import plan_reconciliations
from reportgen.core.errors import Absences, InputError, Key, ModelError, Problems
from reportgen.core.numbers import told_apart
from reportgen.engine.tasks import Deferred, Task, Tasks
from reportgen.planner.context import Context, includes, plan_comparison
from reportgen.planner.explanations import Explanations
from reportgen.planner.instances import select_instances
from reportgen.planner.names import check_names
from reportgen.planner.profiles import Grids, Plausibility, Profiles
from reportgen.planner.rows import naming_rows
from reportgen.planner.study import Study, check_rows_from_elsewhere, open_study, probe
from reportgen.schema.base import Comparison, rounding_error
from reportgen.schema.checks import on_each_sample
from reportgen.schema.document import Document
from reportgen.schema.fields import ComparisonSpec
from reportgen.schema.records import Absence, Constraint, Decision
from reportgen.schema.results import Results

# What every report gets where it applies. Each adds its tasks, and gives None where it does not apply.
_STANDING = (
    plan_reconciliations,
    describe.plan_overview,
    plan_performance_by_sample,
    effects.plan_importance,
    recourse.plan_recourse,
    monotone.plan_monotone_checks,
    plan_row_checks,
    describe.plan_associations,
    describe.plan_derived,
    plan_search,
)

# A function may compute in float32 without saying so, and then rounds otherwise in a call of another size.
_SHARE_OF_SPREAD = 1e-4
_SHARE_OF_SIZE = 1e-5
_INVERSES: dict[str, Callable[[float], float]] = {"log": math.exp, "log-odds": lambda odds: 1 / (1 + math.exp(-odds))}


@dataclass(frozen=True)
class Plan:
    study: Study
    tasks: list[Task[Any]]
    packages: set[str]  # that the models and their shortcuts need
    files: dict[str, Callable[[Results], bytes]]  # to write beside the report
    _assemble: Callable[[], Results]

    def assemble(self) -> Results:
        """Once the tasks have run."""
        with threadpool_limits(1), naming_rows(self.study.table, self.study.rows.files):
            return self._assemble()


def make_plan(
    document: Document, data: pd.DataFrame | None, given: Mapping[str, object], *, strict: bool = False
) -> Plan:
    """Unless it is `strict`, an entry that names a row or a level which the data lack is reported and left out."""
    study = replace(open_study(document, data, given), absences=Absences(tolerated=not strict))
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
            constraints.append(study.describe_constraint(expression))
    for _, selector, key in study.spec.reference_selectors():
        with problems.at(*key):
            study.rows.select(selector, key)
    problems.raise_any()

    for model in study.explained.values() if instances else ():
        check_rows_from_elsewhere(study, model, [instance.frame for instance in instances])
    probes = {name: probe(study, model) for name, model in study.models.items()}
    subjects = {name: probed.subject for name, probed in probes.items()}
    if any(probed.repeat_difference for probed in probes.values()):
        study = replace(study, models={name: subject.model for name, subject in subjects.items()})
    tasks = Tasks()
    plausibility = Plausibility(study, tasks)
    explanations = Explanations(study, subjects, tasks, instances)
    profiles = Profiles(study, grids, plausibility, tasks)
    return Context(study, probes, instances, tasks, grids, plausibility, explanations, profiles), constraints


def _plan(context: Context, constraints: list[Constraint], in_memory: Collection[str]) -> Plan:
    study, spec = context.study, context.study.spec
    recorded = describe.recorded_scores(study, context.instances)
    if not study.explained:
        context = replace(context, instances=[])
    pairs = [(model, instance) for model in study.explained for instance in context.instances]
    for model, instance in pairs:
        context.explanations.plan(model, instance)
    profiles = [context.profiles.plan(model, instance, study.profiled) for model, instance in pairs]
    models = [describe.plan_model(context, model, in_memory=name in in_memory) for name, model in study.models.items()]
    instances = describe.plan_instances(context)
    problems, additions = Problems(), []
    comparisons = _plan_comparisons(context, problems)
    for plan in _STANDING:
        with problems.at():
            additions.append(plan(context))
    problems.raise_any()
    headlines = [evaluation.plan_headline(study, model) for model in study.models.values()]
    # Last, so that it leaves out the rows that have been predicted on the way.
    tables = [context.plan_predictions(name, study.table.frame) for name in study.models]

    def assemble() -> Results:
        for fill in tables:
            fill()
        explanations = [deferred() for deferred in context.explanations.planned.values()]
        random = {name for name, probed in context.probes.items() if probed.repeat_difference}  # and so never exact
        results = Results(
            data=describe.describe_data(study).revised(checked_samples=context.checked_samples),
            features=[describe.describe_feature(study, column) for column in context.grids.columns.values()],
            groups={group: list(study.players[group]) for group in spec.groups},
            reason_wordings=study.reason_wordings,
            constraints=constraints,
            models=[model().revised(performance=own and own()) for model, own in zip(models, headlines, strict=True)],
            output=describe.describe_output(study),
            decision=Decision(**dict(spec.decision)) if spec.decision else None,
            grades=study.grades_of(study.audited.name),
            references=context.explanations.references,
            instances=instances(),
            recorded_scores=recorded,
            explanations=[one.revised(exact=False) if one.model in random else one for one in explanations],
            profiles=[profile for deferred in profiles for profile in deferred()],
            comparisons=[deferred() for deferred in comparisons],
            absences=[
                Absence(entry=key, facts=list(dict.fromkeys(facts)), left_out=key in study.absences.left_out)
                for key, facts in study.absences.facts.items()
            ],
        )
        for add in filter(None, additions):
            results = add(results)
        _check_one_prediction(results)
        return results

    packages = {package for model in study.models.values() for package in model.packages}
    packages.update(package for task in context.tasks for package in task.packages)
    return Plan(study, [task for task in context.tasks if task.outcome is None], packages, context.files, assemble)


def _plan_comparisons(context: Context, problems: Problems) -> list[Deferred[Comparison]]:
    """The spec's own or the default ones, then those that its checks need, and last those for further samples."""
    planned: list[Deferred[Comparison]] = []
    spec = context.study.spec
    own = _default_comparisons(context) if spec.comparisons is None else spec.comparisons
    entries: list[tuple[ComparisonSpec, Key]] = [(entry, ("comparisons", place)) for place, entry in enumerate(own)]
    by_check = [list(on_each_sample(check, context.checked_samples).values()) for check in spec.checks]

    def is_new(needed: ComparisonSpec) -> bool:
        return not any(includes(entry, needed, context) for entry, _ in entries)

    for position, (first, *_) in enumerate(by_check):
        for needed in filter(is_new, first.comparisons()):
            entries.append((needed, ("checks", position)))
    for entry, key in entries:
        with problems.at(*key), context.study.absences.leaving_out(key):
            text = entry.text  # only the entry's first section carries it
            for deferred in list(plan_comparison(entry, context, key)):
                planned.append(partial(_with_own_words, deferred, entry.title, text))
                text = None
    for position, (_, *further) in enumerate(by_check):
        for needed in filter(is_new, (check.comparisons()[0] for check in further)):
            entries.append((needed, key := ("checks", position)))
            with problems.at(*key):
                try:
                    planned += list(plan_comparison(needed, context, key))
                except InputError as error:
                    # A sample that no check names need not have the columns or the rows. The check then says so.
                    if isinstance(error, ModelError):
                        raise
    return planned


def _default_comparisons(context: Context) -> list[ComparisonSpec]:
    if not context.study.explained:
        return default_performance(context.study)
    over_table: list[ComparisonSpec | None] = []
    if context.study.output is not None or context.instances:  # or else no class is there to be shown
        # Local effects answer a warning that ranks above the one that pairs answer.
        over_table = [effects.default_population(context), effects.default_ale(context) or default_pairs(context)]
    return [*overlays.default_overlays(context), *filter(None, over_table)]


def _with_own_words(deferred: Deferred[Comparison], title: str | None, text: str | None) -> Comparison:
    return deferred().revised(title=title, text=text)


def _check_one_prediction(results: Results) -> None:
    """Curves and explanations predict an instance in different company, and from frames that were built apart."""
    explained = {(item.model, item.instance, item.output): item for item in results.explanations}
    drawn = [(one.model, one.instance, one.output, one.predictions[one.own]) for one in results.profiles]
    drawn += [each for comparison in results.comparisons for each in comparison.instance_predictions()]
    as_response = _INVERSES.get(results.output.scale, float)
    for model_name, instance, output, value in drawn:
        model = results.model_named[model_name]
        explanation = explained.get((model_name, instance, output))
        if explanation is None or model.repeat_gap:
            continue
        # Near 0 and 1 the log-odds magnify rounding, so both are compared as the model gave them.
        expected, shown = as_response(explanation.prediction), as_response(value)
        size = abs(expected) + model.spreads[output]
        undeclared = max(_SHARE_OF_SIZE * size, _SHARE_OF_SPREAD * model.spreads[output])
        if abs(shown - expected) > max(rounding_error(model.precision, size), undeclared):
            alone, in_curve = told_apart(expected, shown)
            raise ModelError(
                f"Model '{model_name}' gives the instance {instance} two predictions: {alone} alone, and {in_curve} "
                "among the rows of a curve. A row's prediction must depend neither on the other rows in the call nor "
                "on the types that they give its columns.",
                ("models", model_name),
            )
