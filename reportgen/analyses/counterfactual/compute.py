"""Plans a search for each model and instance."""

from functools import partial

from reportgen.analyses.base import Addition
from reportgen.analyses.counterfactual.result import Counterfactual, CounterfactualSearch
from reportgen.analyses.counterfactual.rules import Constraints, PlausibilityRules
from reportgen.analyses.counterfactual.task import Goal, Outcome, find_counterfactuals
from reportgen.methods.counterfactual import BUDGET, FeatureOptions, ValueGrid, round_values
from reportgen.planner.context import Context
from reportgen.planner.instances import Instance
from reportgen.planner.task import Cost, Task
from reportgen.results.report import Results
from reportgen.spec import schema

_DIGITS = 2
_FINER_DIGITS = 3


def plan_counterfactuals(context: Context, decision: schema.Decision) -> Addition:
    study = context.study
    described = {name: study.spec.features.get(name, schema.Feature()) for name in study.features}
    free = [name for name, feature in described.items() if not feature.fixed]
    grids = {name: _grid(context, name, _DIGITS) for name in free}
    finer_grids = {name: _grid(context, name, _FINER_DIGITS) for name in free if context.grids.is_continuous(name)}
    constraints, rules = Constraints.of(study), PlausibilityRules.of(context, free)

    def options_of(instance: Instance, grids: dict[str, ValueGrid]) -> dict[str, FeatureOptions]:
        return {name: grid.options(instance.frame[name], described[name].change) for name, grid in grids.items()}

    options = {instance: options_of(instance, grids) for instance in context.instances}
    finer_options = {instance: options_of(instance, finer_grids) for instance in context.instances}
    # Most searches end at one change or two.
    model_rows = sum(len(grid.values) for grid in grids.values()) + (BUDGET if decision.changes > 1 else 0)
    tasks: dict[tuple[str, str], Task[Outcome]] = {}
    for name, model in study.models.items():
        for instance in context.instances:
            call = partial(
                find_counterfactuals,
                Goal(model, instance.output, decision.cutoff, adverse_above=decision.adverse == "above"),
                instance.full_row,
                options[instance],
                finer_options[instance],
                decision.changes,
                constraints,
                rules,
            )
            tasks[name, instance.name] = context.tasks.add(
                "counterfactuals",
                f"{name}, {instance.name}",
                Cost("grids, fewest changes first", model_rows),
                call,
                models=list(({name: model} | constraints.models).values()),
            )
    return partial(_add_records, tasks, decision.changes)


def _grid(context: Context, feature: str, digits: int) -> ValueGrid:
    column = context.grids.columns[feature]
    if context.grids.is_continuous(feature):
        return ValueGrid.of(column, round_values(column, context.grids.dense(feature), digits))
    values = context.grids.values(feature) if column.is_abridged else context.grids.dense(feature)
    return ValueGrid.of(column, values)


def _add_records(tasks: dict[tuple[str, str], Task[Outcome]], most_changes: int, results: Results) -> Results:
    counterfactuals, searches = [], []
    for (model, instance), task in tasks.items():
        outcome = task.result()
        if not outcome.adverse:
            continue
        counterfactuals += [
            Counterfactual(model=model, instance=instance, **dict(answer)) for answer in outcome.answers
        ]
        searches.append(
            CounterfactualSearch(
                model=model,
                instance=instance,
                most_changes=most_changes,
                features=outcome.features,
                combined=outcome.combined,
                exhaustive=outcome.exhaustive,
                model_failed=outcome.model_failed,
            )
        )
    return results.revised(counterfactuals=counterfactuals, counterfactual_searches=searches)
