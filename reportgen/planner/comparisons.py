"""The table of comparisons, and the few that a spec gets when it names none."""

from collections.abc import Callable
from functools import partial
from typing import Any

from reportgen.errors import Key, Problems
from reportgen.planner import compare_instance, compare_interaction, compare_population
from reportgen.planner.compare_instance import Drafts
from reportgen.planner.context import Context
from reportgen.planner.task import Deferred
from reportgen.results.records import Comparison
from reportgen.spec import schema

PLANNERS: dict[str, Callable[[Context, Any, Key], Drafts]] = {
    "features": compare_instance.features,
    "models": compare_instance.models,
    "classes": compare_instance.classes,
    "instances": compare_instance.instances,
    "subsets": compare_population.subsets,
    "interaction": compare_interaction.interaction,
    "population": compare_population.population,
    "references": compare_instance.references,
    "surrogate": compare_instance.local_surrogate,
}

_MOST_DEFAULT_PANELS = 12
_MOST_DEFAULT_PLAYERS = 100  # past this, explaining a whole sample costs more than the rest of the report


def plan_comparisons(context: Context, problems: Problems) -> list[Deferred[Comparison]]:
    entries = context.study.spec.comparisons
    planned: list[Deferred[Comparison]] = []
    for position, entry in enumerate(_useful_few(context) if entries is None else entries):
        key = ("comparisons", position)
        with problems.at(*key):
            for place, draft in enumerate(PLANNERS[entry.compare](context, entry, key)):
                planned.append(partial(_headed, draft, entry.title, None if place else entry.text))
    return planned


def _headed(draft: Deferred[Comparison], title: str | None, text: str | None) -> Comparison:
    return draft().model_copy(update={"title": title, "text": text})


def _useful_few(context: Context) -> list[schema.Comparison]:
    study, first = context.study, [context.instances[0].name]
    chosen: list[schema.Comparison] = []
    if len(study.models) > 1:
        chosen.append(schema.CompareModels(compare="models", instances=first))
    if len(study.audited.outputs) > 2:
        chosen.append(schema.CompareClasses(compare="classes", instances=first))
    if not chosen and 1 < len(study.profiled) <= _MOST_DEFAULT_PANELS:
        chosen.append(schema.CompareFeatures(compare="features", instances=first))
    if len(study.players) <= _MOST_DEFAULT_PLAYERS and len(study.table.frame) > 1:
        chosen.append(schema.ComparePopulation(compare="population"))
    return chosen
