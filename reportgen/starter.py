"""Writes a first spec for a data file and its models."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from reportgen import pipeline
from reportgen.analyses.reconciliation.compute import matching_column
from reportgen.data.cells import find_column
from reportgen.data.load import Wanted, load_table
from reportgen.data.names import skeleton
from reportgen.data.table import Table, label
from reportgen.errors import InputError
from reportgen.models.load import open_model, refuse_code
from reportgen.planner.study import Study
from reportgen.spec import schema
from reportgen.spec.document import load

Keys = dict[str, Any]

_ID_NAME = re.compile(r"(^|[\W_])(id|key|uuid|rownames?)$", re.IGNORECASE)
_SCORE_NAME = re.compile(r"score|pred|prob|fitted|(^|[\W_])(pd|yhat)($|[\W_])", re.IGNORECASE)
_MOST_CLASSES = 10  # a whole-number target with more values is taken for a quantity
_MOST_LISTED_CLASSES = 12


def starter_spec(data: Path, model_files: Sequence[str], target: str | None, out: Path, no_code: bool) -> str:
    """The spec's text. It has been planned once, so it is known to build."""
    if not model_files and target is None:
        raise InputError("Give a model with --model FILE, or a column for a stand-in model with --target COLUMN.")
    models = _model_entries(model_files)
    try:
        section, table = _data_section(data, models, target, no_code)
        models = models or {"stand-in": _stand_in(table, section["target"])}
        study, models, output = _try_with_scores(section, models, table, no_code)
    except InputError as error:
        start = [*_opening({"path": str(data), "target": target}, models, out), "instances:", "  - {row: 0}"]
        lines = [str(error), "  No spec was written. To set the keys named above, start from this one:", ""]
        raise InputError("\n".join([*lines, *(f"  {line}" for line in start)])) from error
    section["target"] = section["target"] or _column_of_classes(study)
    title = f"title: {_scalar(f'Predictions for {data.name}')}"
    return "\n".join(["version: 1", title, "", *_opening(section, models, out), "", *_closing(study, output), ""])


def _plan_trial(section: Keys, models: dict[str, Keys], no_code: bool, output: str | None = None) -> Study:
    trial = {
        "data": section,
        "models": models,
        "output": {"class": output},
        "instances": [{"row": 0}],
        "comparisons": [],
        "shapley": {"shortcuts": False},
    }
    return pipeline.plan(load(trial), pipeline.Options(no_code=no_code)).study


def _try_with_scores(
    section: Keys, models: dict[str, Keys], table: Table, no_code: bool
) -> tuple[Study, dict[str, Keys], str | None]:
    """Plans the spec, giving each model any column that it reproduces. Also returns the class to explain."""
    try:
        study = _plan_trial(section, models, no_code)
    except InputError:
        # A model that names no columns was offered the scores as one of them.
        others = [name for name in table.frame if name not in (section["id"], section["target"])]
        features = [name for name in others if not _SCORE_NAME.search(name)]
        if features == others or not features:
            raise
        narrowed = None
        with suppress(InputError):
            narrowed = _plan_trial(section | {"features": features}, models, no_code)
        scored = narrowed and _with_scores(narrowed, section, models, no_code)
        if not scored:
            raise
        return scored
    return _with_scores(study, section, models, no_code) or (study, models, study.output)


def _with_scores(
    study: Study, section: Keys, models: dict[str, Keys], no_code: bool
) -> tuple[Study, dict[str, Keys], str | None] | None:
    output, scored = None, {}
    for name, entry in models.items():
        match = None if "fit" in entry else matching_column(study, name, output)
        if match:
            column, output = match
            scored[name] = entry | {"scores": column}
    if not scored:
        return None
    explained = output if study.audited.classifier else None
    try:
        return _plan_trial(section, models | scored, no_code, explained), models | scored, output
    except InputError:
        return None  # as when a function only hands that column back


def _model_entries(files: Sequence[str]) -> dict[str, Keys]:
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


def _data_section(data: Path, models: dict[str, Keys], target: str | None, no_code: bool) -> tuple[Keys, Table]:
    used: list[str] = []
    for name, entry in models.items():
        if no_code:
            refuse_code(name, schema.ModelSpec(**entry), Path())
        used += open_model(name, schema.ModelSpec(**entry), Path()).columns or ()
    table = load_table(data, schema.Data(target=target), {}, Wanted(used, everything=False))
    target = find_column(table, target) if target else None
    spoken_for = {*map(skeleton, used), skeleton(target or "")}
    ids = [name for name in table.frame if skeleton(name) not in spoken_for and _names_rows(table, name)]
    return {"path": str(data), "id": ids[0] if ids else None, "target": target}, table


def _names_rows(table: Table, name: str) -> bool:
    values = table.frame[name]
    digits = str(values.iloc[0]).replace(".", "").replace(",", "")
    is_text = table.kinds[name] == "categorical" and not digits.isdigit()
    return bool((_ID_NAME.search(name) or is_text) and values.notna().all() and values.is_unique)


def _stand_in(table: Table, target: str) -> Keys:
    kind = table.kinds[target]
    has_classes = kind in ("categorical", "boolean") or (
        kind == "whole" and table.frame[target].nunique() <= _MOST_CLASSES
    )
    role = "Classifier" if has_classes else "Regressor"
    return {"fit": f"sklearn.ensemble.HistGradientBoosting{role}", "holdout": 0.25}


def _column_of_classes(study: Study) -> str | None:
    """The one unused column that holds exactly the model's classes."""
    frame, classes = study.table.frame, set(study.audited.outputs)
    unused = [name for name in frame if name not in study.features]
    matching = [name for name in unused if set(map(label, frame[name].dropna().unique())) == classes]
    return matching[0] if len(matching) == 1 else None


def _scalar(value: object) -> str:
    text = str(value)
    needs_no_quotes = re.fullmatch(r"[\w./][\w./ -]*(?<! )", text) and text.lower() != "null"
    return text if needs_no_quotes else json.dumps(text, ensure_ascii=False)


def _opening(section: Keys, models: dict[str, Keys], out: Path) -> list[str]:
    def shown(key: str, value: Any) -> str:
        if key in ("path", "callable"):
            value = Path(os.path.relpath(value, out.parent)).as_posix()
        return f"{key}: {_scalar(value)}"

    lines = ["data:  # paths are relative to this file"]
    lines += [f"  {shown(key, value)}" for key, value in section.items() if value]
    if not section.get("target"):
        lines.append("  # target: COLUMN  # adds a table of each model's performance")
    is_stand_in = any("fit" in entry for entry in models.values())
    remark = "trained for this report; put your own here" if is_stand_in else "the first is the one under audit"
    lines += ["", f"models:  # {remark}"]
    for name, entry in models.items():
        keys = ", ".join(shown(key, value) for key, value in entry.items())
        proof = "  # it reproduces that column, and every build checks that" if "scores" in entry else ""
        lines.append(f"  {_scalar(name)}: {{{keys}}}{proof}")
    if not is_stand_in and not any("scores" in entry for entry in models.values()):
        lines.append(
            "  # To prove that this is the model in use, add scores: COLUMN, a column of its recorded predictions."
        )
    return lines


def _closing(study: Study, output: str | None) -> list[str]:
    model, lines = study.audited, []
    if model.classifier:
        choices = f"one of {', '.join(map(_scalar, model.outputs[:_MOST_LISTED_CLASSES]))}"
        if output:
            lines.append(f"output: {{class: {_scalar(output)}}}  # {choices}")
        else:
            lines.append(
                f"# output: {{class: {_scalar(model.outputs[0])}}}  # {choices}; else each row's predicted class"
            )
        lines += [
            "# decision: {cutoff: 0.5, adverse: above}  # adds outcomes and reasons; is a high probability bad?",
            "",
        ]
    picked = "spread, count: 3}  # a low, a middle and a high prediction" if output else "random, count: 3}"
    return [
        *lines,
        'instances:  # or {row: 0}, {id: ...}, {where: "..."}',
        f"  - {{pick: {picked}",
        "",
        "# features:  # labels and units for the report",
        f"#   {_scalar(study.features[0])}: {{label: A readable name, unit: kg}}",
    ]
