"""Turns the spec's `instances` into named rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from reportgen.core import limits
from reportgen.core.arrays import Floats, Ints
from reportgen.core.errors import AbsentError, InputError, Key, Problems
from reportgen.core.numbers import counted
from reportgen.data.cells import parse_cell
from reportgen.data.table import column_like, consolidate, json_value, with_columns
from reportgen.models.model import observed, why_not_comparable
from reportgen.planner.names import why_no_feature
from reportgen.planner.rows import Selected
from reportgen.planner.study import Study
from reportgen.schema.base import Value
from reportgen.schema.spec import InstanceSpec, Pick
from reportgen.stats.sampling import sample

_PICKED = {
    "first": "from the start of",
    "random": "at random from",
    "highest": "for a high prediction among",
    "lowest": "for a low prediction among",
    "spread": "for an even spread of predictions over",
    "largest-error": "for a large error among",
    "disagreement": "for a large gap between the models among",
}


@dataclass(frozen=True, eq=False)
class Instance:
    name: str
    entry: InstanceSpec
    full_row: pd.DataFrame  # one row, with any other columns that the constraints read
    frame: pd.DataFrame  # one row of features
    origin: str
    output: str = ""
    row: int | None = None
    id: str | None = None
    path: str | None = None
    observed: Value = None
    scores: Mapping[str, float] = field(default_factory=dict)  # by model, of those that are columns


def select_instances(study: Study, problems: Problems) -> list[Instance]:
    """In the spec's order. An entry's faults go to `problems`."""
    instances: dict[str, Instance] = {}
    for position, entry in enumerate(study.spec.instances):
        key = ("instances", position)
        with problems.at(*key), study.absences.leaving_out(key):
            for instance in _instances_of(study, entry, key, limits.INSTANCES - len(instances)):
                if instance.name in instances and entry.name is not None:
                    raise InputError(f"two instances are named '{instance.name}'.", (*key, "name"))
                # Two selectors may well reach one row, and it is explained once.
                if instance.name not in instances or not instances[instance.name].frame.equals(instance.frame):
                    name = instance.name if instance.name not in instances else f"{instance.name} ({position + 1})"
                    instances[name] = replace(instance, name=name)
    if study.output is None and instances:
        model = next(iter(study.explained.values()))
        return [replace(one, output=model.outputs[model.predict(one.frame)[0].argmax()]) for one in instances.values()]
    return [replace(instance, output=study.output or "") for instance in instances.values()]


def _instances_of(study: Study, entry: InstanceSpec, key: Key, room: int) -> list[Instance]:
    if not study.explained and (entry.values is not None or entry.set):
        study.require_explained(study.models, "an instance with values of its own")
    read = [column for constraint in study.spec.constraints for column in study.constrained_by(constraint)]
    columns = list(dict.fromkeys([*study.features, *read]))
    changes = _parsed(study, entry.values or {}, (*key, "values")) | _parsed(study, entry.set, (*key, "set"))

    def instance(name: str, origin: str, row: pd.DataFrame) -> Instance:
        full_row = with_columns(row, [column for column in columns if column in row]).reset_index(drop=True)
        for column in columns:
            if column in changes or column not in full_row:
                like = full_row[column] if column in full_row else study.table.frame[column]
                full_row[column] = column_like(like, [changes.get(column)])
        return Instance(name, entry, with_columns(full_row, columns), consolidate(full_row, study.features), origin)

    if entry.values is not None:
        return [instance(entry.name or f"instance {int(key[1]) + 1}", "", pd.DataFrame(index=[0]))]

    selected = study.rows.select(entry, key)
    whole_file = entry.path is not None and entry.pick is None and entry.id is None and entry.row is None
    count = entry.count or (len(selected.positions) if whole_file else 1)
    if min(count, len(selected.positions)) > room:
        raise InputError(f"this takes the report past the limit of {limits.INSTANCES:,} instances.")
    origin = ""
    if entry.id is None and entry.row is None and not (whole_file and entry.count is None):
        short = f"; {count} were asked for" if count > len(selected.positions) else ""
        among = counted(len(selected.positions), "row")
        origin = f"{_PICKED[entry.pick or 'first']} {selected.description} ({among}{short})"
        if len(selected.positions) == count == 1:
            origin = f"as the only one of {selected.description}"
    table, instances = selected.table, []
    positions = _picked(study, selected, entry.pick or "first", count)
    rows = consolidate(table.frame.iloc[positions], [column for column in columns if column in table.frame])
    recorded = {name: table.frame[model.column] for name, model in study.models.items() if model.column in table.kinds}
    for place, row in enumerate(positions.tolist()):
        identifier = str(table.frame[table.id].iloc[row]) if table.id else None
        own = identifier or f"row {row}"
        name = own if entry.name is None else entry.name if count == 1 else f"{entry.name}: {own}"
        outcome = json_value(table.frame[table.target].iloc[row]) if table.target and not changes else None
        scores = {model: float(own.iloc[row]) for model, own in recorded.items() if pd.notna(own.iloc[row])}
        picked = replace(instance(name, origin, rows.iloc[place : place + 1]), scores={} if changes else scores)
        instances.append(replace(picked, row=row, id=identifier, path=selected.path, observed=outcome))
    return instances


def _parsed(study: Study, texts: Mapping[str, str | None], key: Key) -> dict[str, object]:
    values, problems = {}, Problems()
    for name, text in texts.items():
        with problems.at(*key, name):
            if name not in study.features:
                raise InputError(why_no_feature(study, name))
            values[name] = parse_cell(study.table, name, text)
    problems.raise_any()
    return values


def _picked(study: Study, selected: Selected, pick: Pick, count: int) -> Ints:
    positions = selected.positions
    if pick == "first":
        return positions[:count]
    if pick == "random":
        return positions[sample(len(positions), count, study.spec.seed, "pick", selected.description)]
    scores = _scores(study, selected, pick)
    order = np.argsort(scores if pick in ("lowest", "spread") else -scores, kind="stable")
    order = order[~np.isnan(scores[order])]
    if not len(order):
        raise AbsentError("none of these rows has a target to measure an error against.")
    if pick == "spread":
        ranks = np.linspace(0, len(order) - 1, count) if count > 1 else np.array([(len(order) - 1) // 2])
        order = order[np.unique(ranks.round().astype(int))]
    return positions[order[:count]]


def _scores(study: Study, selected: Selected, pick: Pick) -> Floats:
    """By selected row: what the pick ranks them by."""
    table, first = selected.table, study.audited
    if pick == "largest-error":
        if table.target is None or why_not_comparable(first, selected.column(table.target)):
            raise InputError("pick: largest-error needs a data.target that the first model predicts.")
        if first.ranking:
            raise InputError("a score that only ranks has no error. Pick the highest or the lowest.")
        exposures = selected.column(table.exposure).to_numpy(dtype=float)[:, None] if table.exposure else 1
        predictions = study.predictions_for(first.name, selected) * exposures
        truth = observed(first, selected.column(table.target))
        return np.asarray(1 - (predictions * truth).sum(axis=1) if first.classifier else abs(predictions - truth)[:, 0])
    if pick != "disagreement":
        return study.responses(first.name, selected, study.required_output(f"pick: {pick}"))
    others = [name for name in study.models if name != first.name and not study.has_own_scale(name)]
    if not others:
        raise InputError("pick: disagreement needs two or more models on one scale.")
    outputs = [study.output] if study.output else first.outputs
    own, *rest = ([study.responses(name, selected, output) for output in outputs] for name in (first.name, *others))
    return np.asarray(np.abs(np.array(rest) - own).max(axis=(0, 1)))
