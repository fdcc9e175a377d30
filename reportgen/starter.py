"""Writes a first spec for a data file and its models."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reportgen import pipeline
from reportgen.data.cells import find_column
from reportgen.data.load import Wanted, load_table
from reportgen.data.names import skeleton
from reportgen.data.table import Table, label
from reportgen.errors import InputError
from reportgen.models.load import open_model, refuse_code
from reportgen.planner.study import Study
from reportgen.spec import schema
from reportgen.spec.document import load

_ID_NAME = re.compile(r"(^|[\W_])(id|key|uuid|rownames?)$", re.IGNORECASE)
_MOST_CLASSES = 10  # a whole-number target with more values is taken for a quantity


def starter_spec(data: Path, model_files: Sequence[str], target: str | None, out: Path, no_code: bool) -> str:
    """The spec's text. It has been planned once, so it is known to build."""
    if not model_files and target is None:
        raise InputError("Give a model with --model FILE, or a column for a stand-in model with --target COLUMN.")
    models = _model_entries(model_files)
    try:
        section, table = _data_section(data, models, target, no_code)
        models = models or {"stand-in": _stand_in(table, section["target"])}
        trial = {
            "data": section,
            "models": models,
            "instances": [{"row": 0}],
            "comparisons": [],
            "shapley": {"shortcuts": False},
        }
        study = pipeline.plan(load(trial), pipeline.Options(no_code=no_code)).study
    except InputError as error:
        lines = ["", "  No spec was written. To set the keys named above, start from this one:", ""]
        start = [*_opening({"path": str(data), "target": target}, models, out), "instances:", "  - {row: 0}"]
        raise InputError(str(error) + "\n".join([*lines, *(f"  {line}" for line in start)])) from error
    section["target"] = section.get("target") or _column_of_classes(study)
    title = f"title: {_scalar(f'Predictions for {data.name}')}"
    return "\n".join(["version: 1", title, "", *_opening(section, models, out), "", *_closing(study), ""])


def _model_entries(files: Sequence[str]) -> dict[str, dict[str, Any]]:
    entries: dict[str, dict[str, Any]] = {}
    for file in files:
        script, _, function = file.rpartition(":")
        key, name = ("callable", function) if script.endswith(".py") else ("path", Path(file).stem or "model")
        entries[name if name not in entries else f"{name}-{len(entries) + 1}"] = {key: file}
    return entries


def _data_section(
    data: Path, models: dict[str, dict[str, Any]], target: str | None, no_code: bool
) -> tuple[dict[str, Any], Table]:
    used: list[str] = []
    for name, entry in models.items():
        if no_code:
            refuse_code(name, schema.ModelSpec(**entry), Path())
        used += open_model(name, schema.ModelSpec(**entry), Path()).columns or ()
    table = load_table(data, schema.Data(target=target), {}, Wanted(used, everything=False))
    target = find_column(table, target) if target else None
    taken = {*map(skeleton, used), skeleton(target or "")}
    ids = [name for name in table.frame if skeleton(name) not in taken and _names_rows(table, name)]
    return {"path": str(data), "id": ids[0] if ids else None, "target": target}, table


def _names_rows(table: Table, name: str) -> bool:
    values = table.frame[name]
    as_text = table.kinds[name] == "categorical" and not str(values.iloc[0]).replace(".", "").replace(",", "").isdigit()
    return bool((_ID_NAME.search(name) or as_text) and values.notna().all() and values.is_unique)


def _stand_in(table: Table, target: str) -> dict[str, Any]:
    kind = table.kinds[target]
    classes = kind in ("categorical", "boolean") or (kind == "whole" and table.frame[target].nunique() <= _MOST_CLASSES)
    return {"fit": f"sklearn.ensemble.HistGradientBoosting{'Classifier' if classes else 'Regressor'}", "holdout": 0.25}


def _column_of_classes(study: Study) -> str | None:
    """The one unused column that holds exactly the model's classes."""
    unused = [name for name in study.table.frame if name not in study.features]
    matching = [
        name
        for name in unused
        if set(map(label, study.table.frame[name].dropna().unique())) == set(study.audited.outputs)
    ]
    return matching[0] if len(matching) == 1 else None


def _scalar(value: object) -> str:
    simple = re.fullmatch(r"[\w./][\w./ -]*(?<! )", text := str(value)) and text.lower() != "null"
    return text if simple else json.dumps(text, ensure_ascii=False)


def _opening(section: dict[str, Any], models: dict[str, dict[str, Any]], out: Path) -> list[str]:
    def shown(key: str, value: Any) -> str:
        beside = Path(os.path.relpath(value, out.parent)).as_posix() if key in ("path", "callable") else value
        return f"{key}: {_scalar(beside)}"

    lines = ["data:  # paths are relative to this file", *(f"  {shown(*pair)}" for pair in section.items() if pair[1])]
    lines += [] if section.get("target") else ["  # target: COLUMN  # adds a table of each model's performance"]
    stand_in = "fit" in next(iter(models.values()), {})
    lines += [
        "",
        "models:  # "
        f"{'trained for this report; put your own here' if stand_in else 'the first is the one under audit'}",
    ]
    for name, entry in models.items():
        lines.append(f"  {_scalar(name)}: {{{', '.join(shown(*pair) for pair in entry.items())}}}")
    return lines


def _closing(study: Study) -> list[str]:
    model, lines = study.audited, []
    if model.classifier:
        chosen = f"output: {{class: {_scalar(study.output or model.outputs[0])}}}"
        others = f"one of {', '.join(map(_scalar, model.outputs[:12]))}"
        lines = [
            f"{chosen}  # {others}" if study.output else f"# {chosen}  # {others}; else each row's predicted class"
        ]
        lines += [
            "# decision: {cutoff: 0.5, adverse: above}  # adds outcomes and reasons; is a high probability bad?",
            "",
        ]
    picked = "spread, count: 3}  # a low, a middle and a high prediction" if study.output else "random, count: 3}"
    return [
        *lines,
        'instances:  # or {row: 0}, {id: ...}, {where: "..."}',
        f"  - {{pick: {picked}",
        "",
        "# features:  # labels and units for the report",
        f"#   {_scalar(study.features[0])}: {{label: A readable name, unit: kg}}",
    ]
