"""Settles the part of a first spec that is not commented out: the data, the models and their recorded scores."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from reportgen import pipeline
from reportgen.analyses.reconciliation.compute import matching_column
from reportgen.data.cells import find_column, skeleton
from reportgen.data.load import Wanted, load_table
from reportgen.data.table import Table
from reportgen.errors import InputError
from reportgen.models.load import open_model, refuse_code
from reportgen.planner.study import Study
from reportgen.spec import schema
from reportgen.spec.document import load
from reportgen.starter import columns

Keys = dict[str, Any]

_MOST_CLASSES = 10  # a whole-number target with more values is taken for a quantity


@dataclass(frozen=True)
class Draft:
    data: Keys
    models: dict[str, Keys]
    study: Study
    scored_class: str | None = None  # the class whose probability the recorded scores hold
    model_columns: frozenset[str] = frozenset()  # those that the models name, as skeletons
    remarks: dict[str, str] = field(default_factory=dict)  # by key of `data`: why it has its value

    def keys(self) -> Keys:
        return trial_keys(self.data, self.models, self.scored_class)

    def is_model_column(self, name: str) -> bool:
        return skeleton(name) in self.model_columns


def trial_keys(data: Keys, models: dict[str, Keys], output: str | None = None) -> Keys:
    return {
        "data": data,
        "models": models,
        "output": {"class": output},
        "instances": [{"row": 0}],
        "comparisons": [],
        "shapley": {"shortcuts": False},
    }


def plan_trial(keys: Keys, no_code: bool) -> Study:
    return pipeline.plan(load(keys), pipeline.Options(no_code=no_code)).study


def model_entries(files: Sequence[str]) -> dict[str, Keys]:
    entries: dict[str, Keys] = {}
    for file in files:
        script, _, function = file.rpartition(":")
        if script.endswith(".py"):
            name, entry = function, {"callable": file}
        else:
            name, entry = Path(file).stem or "model", {"path": file}
        if name in entries:
            name = f"{name}-{len(entries) + 1}"
        entries[name] = entry
    return entries


def first_draft(path: Path, models: dict[str, Keys], target: str | None, no_code: bool) -> Draft:
    used = _model_columns(models, no_code)
    table = load_table(path, schema.Data(target=target), {}, Wanted(used, everything=False))
    target = find_column(table, target) if target else None
    data: Keys = {"path": str(path), "id": columns.id_column(table, [*used, target or ""]), "target": target}
    draft = _planned(data, models or {"stand-in": _stand_in(table, data["target"])}, table, no_code)
    remarks = {"id": "it has another value in every row", "percent": "the scores are written as percentages"}
    if target is None:
        candidates = columns.class_columns(draft.study)
        if len(candidates) == 1:
            draft = replace(draft, data=draft.data | {"target": candidates[0]})
            remarks["target"] = "a guess: the only unused column that holds the model's classes"
    return replace(draft, model_columns=frozenset(map(skeleton, used)), remarks=remarks)


def _model_columns(models: dict[str, Keys], no_code: bool) -> list[str]:
    used: list[str] = []
    for name, entry in models.items():
        if no_code:
            refuse_code(name, schema.ModelSpec(**entry), Path())
        used += open_model(name, schema.ModelSpec(**entry), Path()).columns or ()
    return used


def _stand_in(table: Table, target: str) -> Keys:
    kind = table.kinds[target]
    has_classes = kind in ("categorical", "boolean") or (
        kind == "whole" and table.frame[target].nunique() <= _MOST_CLASSES
    )
    role = "Classifier" if has_classes else "Regressor"
    return {"fit": f"sklearn.ensemble.HistGradientBoosting{role}", "holdout": 0.25}


def _planned(data: Keys, models: dict[str, Keys], table: Table, no_code: bool) -> Draft:
    """Plans the spec, giving each model any column that it reproduces."""
    try:
        draft = Draft(data, models, plan_trial(trial_keys(data, models), no_code))
    except InputError:
        # A model that names no columns was offered the scores as one of them.
        others = [name for name in table.frame if name not in (data["id"], data["target"])]
        features = [name for name in others if not columns.could_be_scores(table, name)]
        if features == others or not features:
            raise
        narrowed = data | {"features": features}
        with suppress(InputError):
            draft = Draft(data, models, plan_trial(trial_keys(narrowed, models), no_code))
            if scored := _with_scores(draft, narrowed, no_code):
                return scored
        raise
    return _with_scores(draft, data, no_code) or draft


def _with_scores(draft: Draft, planned_data: Keys, no_code: bool) -> Draft | None:
    if any("fit" in entry for entry in draft.models.values()):
        return None
    for percent, study in _readings(draft, planned_data, no_code):
        output, models = None, dict(draft.models)
        for name, entry in draft.models.items():
            if match := matching_column(study, name, output):
                column, output = match
                models[name] = entry | {"scores": column}
        if output is not None:
            data = draft.data | {"percent": percent}
            scored_class = output if study.audited.classifier else None
            with suppress(InputError):  # as when a function only hands that column back
                return Draft(data, models, plan_trial(trial_keys(data, models, scored_class), no_code), scored_class)
    return None


def _readings(draft: Draft, planned_data: Keys, no_code: bool) -> Iterator[tuple[str | None, Study]]:
    """The study under each value of `data.percent` that could turn a column into scores."""
    yield None, draft.study
    table = draft.study.table
    if any(columns.holds_percentages(table, name) for name in table.frame):
        for percent in ("fraction", "number"):
            try:
                study = plan_trial(trial_keys(planned_data | {"percent": percent}, draft.models), no_code)
            except InputError:
                continue
            yield percent, study
