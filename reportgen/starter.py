"""`init`: a first spec from a table and a model, with proposals that are known to work."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from reportgen import pipeline
from reportgen.analyses.reconciliation import matching_column
from reportgen.core.errors import InputError
from reportgen.data.cells import find_column, skeleton
from reportgen.data.load import Wanted, load_table
from reportgen.data.table import Table, label
from reportgen.models.load import open_model, refuse_code
from reportgen.planner.study import Study
from reportgen.schema.document import load
from reportgen.schema.spec import DataSpec, ModelSpec

_ID_NAME = re.compile(r"(^|[\W_])(id|key|uuid|rownames?)$", re.IGNORECASE)
_SCORE_NAME = re.compile(r"score|pred|prob|fitted|(^|[\W_])(pd|yhat)($|[\W_])", re.IGNORECASE)
_WEIGHT_WORDS = {"weight", "weights", "wt", "wgt"}
_EXPOSURE_WORDS = {"exposure", "expo", "years", "duration"}
_GROUP_WORDS = {"sex", "gender", "race", "ethnicity", "age", "marital", "religion", "nationality", "disability"}
_EARLIER_WORDS = {"train", "training", "dev", "development"}
_LATER_WORDS = {"test", "testing", "val", "valid", "validation", "holdout", "oot"}

_MOST_LEVELS = 12
_EARLIER_SHARE = 0.7
_LEAST_CORRELATION = 0.2
_TRIAL_ROWS = 2000

Keys = dict[str, Any]

_MOST_CLASSES = 10  # a whole-number target with more values is taken for a quantity

_MOST_LISTED_CLASSES = 12
_LEAST_ROWS = 30  # with fewer, ALE gives only a note and pairs say little

_OPENING = [
    '## Each line behind "# " is a proposal. To use it, remove that mark from it, its heading and what it needs.',
    "## Cutoffs and limits are examples, so set your own. Paths are relative to this file.",
]
_HEADING_REMARKS = {"comparisons": "these replace the default ones", "checks": "a failed one gives exit status 1"}


def scalar(value: object) -> str:
    text = str(value)
    if re.fullmatch(r"[\w./][\w./ -]*(?<! )", text) and text.lower() != "null":
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize).strip()


def flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{scalar(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    return scalar(value)


@dataclass(frozen=True)
class Split:
    column: str
    conditions: dict[str, str]  # by the name of each sample, the earlier one first


def id_column(table: Table, spoken_for: Iterable[str]) -> str | None:
    excluded = set(map(skeleton, spoken_for))
    return next((name for name in table.frame if skeleton(name) not in excluded and _names_rows(table, name)), None)


def _names_rows(table: Table, name: str) -> bool:
    values = table.frame[name]
    is_number = re.fullmatch(r"[\d.,]+|.*%", str(values.iloc[0]))
    is_text = table.kinds[name] == "categorical" and not is_number
    return bool((_ID_NAME.search(name) or is_text) and values.notna().all() and values.is_unique)


def holds_percentages(table: Table, name: str) -> bool:
    return table.kinds[name] == "categorical" and any(str(level).endswith("%") for level in table.levels[name])


def could_be_scores(table: Table, name: str) -> bool:
    return bool(_SCORE_NAME.search(name)) or holds_percentages(table, name)


def class_columns(study: Study) -> list[str]:
    """The unused columns that hold exactly the model's classes."""
    frame, classes = study.table.frame, set(study.audited.outputs)
    unused = [name for name in frame if name not in study.features]
    return [name for name in unused if set(map(label, frame[name].dropna().unique())) == classes]


def first_predictions(study: Study) -> pd.DataFrame:
    """The audited model's predictions for rows spread evenly over the data, with a column for each output."""
    frame = study.table.frame
    rows = frame.iloc[:: max(1, len(frame) // _TRIAL_ROWS)]
    return pd.DataFrame(study.audited.predict(rows), index=rows.index, columns=list(study.audited.outputs))


def target_column(study: Study, predictions: pd.DataFrame, candidates: Sequence[str]) -> str | None:
    """The unused column that follows the predictions most closely."""
    table, output = study.table, study.audited.outputs[-1]
    rows = table.frame.loc[predictions.index]
    if study.audited.classifier:
        outcomes = {name: rows[name].map(label) == output for name in class_columns(study)}
    else:
        unused = [name for name in candidates if name not in study.features and not could_be_scores(table, name)]
        outcomes = {name: rows[name] for name in unused if _is_number(table, name)}
    varying = pd.DataFrame(outcomes, index=rows.index, dtype=float)
    varying = varying.loc[:, varying.nunique() > 1]
    if varying.empty or predictions[output].nunique() < 2:
        return None
    correlations = varying.corrwith(predictions[output], method="spearman")
    return str(correlations.idxmax()) if correlations.max() >= _LEAST_CORRELATION else None


def weight_column(table: Table, candidates: Sequence[str]) -> str | None:
    return next((name for name in candidates if _words(name) & _WEIGHT_WORDS and _can_weigh(table, name)), None)


def exposure_column(table: Table, candidates: Sequence[str]) -> str | None:
    return next((name for name in candidates if _words(name) & _EXPOSURE_WORDS and _can_weigh(table, name)), None)


def group_column(table: Table, candidates: Sequence[str], unused: Sequence[str]) -> str | None:
    """One whose name suggests groups of people, or else an unused one with a few levels."""
    named = [name for name in candidates if _words(name) & _GROUP_WORDS]
    usable = [name for name in named if _is_number(table, name) or _has_few_levels(table, name)]
    usable += [name for name in candidates if name in unused and _has_few_levels(table, name)]
    return usable[0] if usable else None


def split_column(table: Table, candidates: Sequence[str]) -> Split | None:
    """By a column with levels such as train and test, or else by a date or a year."""
    for name in candidates:
        levels = [label(level) for level in table.levels[name]] if _has_few_levels(table, name) else []
        earlier = [level for level in levels if _words(level) & _EARLIER_WORDS]
        later = [level for level in levels if _words(level) & _LATER_WORDS and level not in earlier]
        if earlier and later:
            conditions = {"development": _equals(name, earlier[0]), "validation": _equals(name, later[0])}
            return Split(name, conditions)
    for name in candidates:
        is_year = table.kinds[name] == "whole" and name.lower() == "year"
        values = table.frame[name].dropna()
        if (is_year or table.kinds[name] == "date") and values.nunique() > 1:
            start = max(values.quantile(_EARLIER_SHARE, interpolation="higher"), values[values > values.min()].min())
            cut = label(start) if is_year else str(start.date())
            column = _in_expression(name)
            return Split(name, {"earlier": f"{column} < {cut}", "later": f"{column} >= {cut}"})
    return None


def _equals(name: str, level: str) -> str:
    constant = f'"{level}"' if "'" in level else f"'{level}'"
    return f"{_in_expression(name)} == {constant}"


def _in_expression(name: str) -> str:
    is_plain = re.fullmatch(r"[^\W\d]\w*", name) and name.lower() not in ("and", "or", "not", "in", "true", "false")
    return name if is_plain else f"`{name}`"


def _words(name: str) -> set[str]:
    """Of a name in snake_case, CamelCase or plain words."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def _is_number(table: Table, name: str) -> bool:
    return table.kinds[name] in ("numeric", "whole")


def _can_weigh(table: Table, name: str) -> bool:
    values = table.frame[name]
    return _is_number(table, name) and bool(values.notna().all() and values.min() >= 0 and values.max() > 0)


def _has_few_levels(table: Table, name: str) -> bool:
    return 2 <= len(table.levels.get(name, ())) <= _MOST_LEVELS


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
    table = load_table(path, DataSpec(target=target), {}, Wanted(used, everything=False))
    target = find_column(table, target) if target else None
    data: Keys = {"path": str(path), "id": id_column(table, [*used, target or ""]), "target": target}
    draft = _planned(data, models or {"stand-in": _stand_in(table, data["target"])}, table, no_code)
    remarks = {"id": "it has another value in every row", "percent": "the scores are written as percentages"}
    if target is None:
        candidates = class_columns(draft.study)
        if len(candidates) == 1:
            draft = replace(draft, data=draft.data | {"target": candidates[0]})
            remarks["target"] = "a guess: the only unused column that holds the model's classes"
    return replace(draft, model_columns=frozenset(map(skeleton, used)), remarks=remarks)


def _model_columns(models: dict[str, Keys], no_code: bool) -> list[str]:
    used: list[str] = []
    for name, entry in models.items():
        if no_code:
            refuse_code(name, ModelSpec(**entry), Path())
        used += open_model(name, ModelSpec(**entry), Path()).columns or ()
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
        features = [name for name in others if not could_be_scores(table, name)]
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
    if any(holds_percentages(table, name) for name in table.frame):
        for percent in ("fraction", "number"):
            try:
                study = plan_trial(trial_keys(planned_data | {"percent": percent}, draft.models), no_code)
            except InputError:
                continue
            yield percent, study


@dataclass(frozen=True)
class Proposal:
    section: str  # a top-level key of the spec
    key: str | None  # within the section; None for an item of a list, or for the whole section
    value: Any
    remark: str = ""
    needs: tuple[str, ...] = ()  # the sections or keys of other proposals, without which it does not build

    @property
    def is_item(self) -> bool:
        return self.section in ("comparisons", "checks")


@dataclass(frozen=True)
class _Roles:
    """The columns that seem to have a role, where the draft gives them none."""

    target: str | None
    weight: str | None
    exposure: str | None
    split: Split | None
    group: str | None


def workable_proposals(draft: Draft, no_code: bool) -> list[Proposal]:
    """Those with which the spec can still be planned."""
    try:
        predictions = first_predictions(draft.study)
    except InputError:
        return []  # the build names the row on which the model fails
    proposals = list(_proposals(draft, predictions))
    if _plans(draft, proposals, no_code):
        return proposals
    kept: list[Proposal] = []
    for proposal in proposals:
        if _plans(draft, [*kept, proposal], no_code):
            kept.append(proposal)
    return kept


def _plans(draft: Draft, proposals: Sequence[Proposal], no_code: bool) -> bool:
    keys = deepcopy(draft.keys())
    for proposal in proposals:
        if proposal.is_item:
            keys.setdefault(proposal.section, []).append(proposal.value)
        elif proposal.key is None:
            keys[proposal.section] = proposal.value
        else:
            keys.setdefault(proposal.section, {})[proposal.key] = proposal.value
    try:
        plan_trial(keys, no_code)
    except InputError:
        return False
    return True


def _proposals(draft: Draft, predictions: pd.DataFrame) -> Iterator[Proposal]:
    """Each comes after those that it needs."""
    roles = _roles(draft, predictions)
    if roles.target:
        yield Proposal("data", "target", roles.target, "the unused column that follows the predictions most closely")
    if roles.weight:
        yield Proposal("data", "weight", roles.weight, "if each row stands for that many cases")
    if roles.exposure:
        yield Proposal(
            "data", "exposure", roles.exposure, "if the target is a total over it, and predictions are rates"
        )
    has_target = bool(draft.data["target"] or roles.target)
    has_benchmark = has_target and len(draft.models) == 1 and "benchmark" not in draft.models
    yield from _decision(draft, predictions)
    if roles.split:
        for name, condition in roles.split.conditions.items():
            yield Proposal("samples", name, {"where": condition})
    if has_benchmark:
        yield _benchmark(draft, roles)
    yield from _audits(draft, roles, has_target, has_benchmark)
    study = draft.study
    yield Proposal("comparisons", None, {"compare": "population"}, "which features matter most")
    if len(study.features) > 1 and len(study.table.frame) >= _LEAST_ROWS:
        yield Proposal("comparisons", None, {"compare": "ale"}, "each feature's effect within the data")
        yield Proposal("comparisons", None, {"compare": "pairs"}, "which features act together")
    labelled = study.features[0]
    yield Proposal("features", labelled, {"label": labelled}, "also unit, reason, fixed: true")


def _roles(draft: Draft, predictions: pd.DataFrame) -> _Roles:
    study, table = draft.study, draft.study.table
    spoken_for = [draft.data["id"], draft.data["target"], *(entry.get("scores") for entry in draft.models.values())]

    def free(*others: str | None) -> list[str]:
        return [name for name in table.frame if name not in (*spoken_for, *others)]

    not_inputs = [name for name in free() if not draft.is_model_column(name)]
    weight = weight_column(table, not_inputs)
    exposure = None
    if not study.audited.classifier:
        exposure = exposure_column(table, [name for name in not_inputs if name != weight])
    target = None if draft.data["target"] else target_column(study, predictions, free(weight, exposure))
    split = split_column(table, free(target))
    unused = [name for name in table.frame if name not in study.features]
    group = group_column(table, free(target, weight, exposure, split.column if split else None), unused)
    return _Roles(target, weight, exposure, split, group)


def _benchmark(draft: Draft, roles: _Roles) -> Proposal:
    if draft.study.audited.classifier:
        estimator = "LogisticRegression"
    else:
        estimator = "PoissonRegressor" if roles.exposure else "LinearRegression"
    # It must not learn from the sample on which the models are compared.
    rows: Keys = {"train": {"sample": next(iter(roles.split.conditions))}} if roles.split else {"holdout": 0.25}
    entry = {"fit": f"sklearn.linear_model.{estimator}"} | rows
    return Proposal("models", "benchmark", entry, needs=("target", "samples"))


def _decision(draft: Draft, predictions: pd.DataFrame) -> Iterator[Proposal]:
    model = draft.study.audited
    output = draft.scored_class or str(predictions.mean().idxmin())
    if model.classifier and not draft.scored_class:
        listed = ", ".join(map(scalar, model.outputs[:_MOST_LISTED_CLASSES]))
        default = draft.study.output
        otherwise = scalar(default) if default else "each row's predicted class"
        yield Proposal("output", None, {"class": output}, f"the least likely of {listed}; without it, {otherwise}")
    if model.probabilities:
        cutoff, question = 0.5, f"is a high probability of {scalar(output)} the adverse outcome?"
    else:
        cutoff = float(f"{predictions[output].median():.3g}")
        question = "about the median; is a high prediction the adverse outcome?"
    yield Proposal("decision", None, {"cutoff": cutoff, "adverse": "above"}, question, ("output",))


def _audits(draft: Draft, roles: _Roles, has_target: bool, has_benchmark: bool) -> Iterator[Proposal]:
    """The comparisons of the whole table, each with its check."""
    model = draft.study.audited
    samples = list(roles.split.conditions) if roles.split else []
    later: Keys = {"sample": samples[1]} if samples else {}
    audited: Keys = {"models": [model.name]} if has_benchmark or len(draft.models) > 1 else {}
    one_class = ("output",) if draft.study.output is None else ()

    def comparison(kind: str, keys: Keys, *needs: str, remark: str = "") -> Proposal:
        return Proposal("comparisons", None, {"compare": kind} | keys, remark, needs)

    def check(kind: str, keys: Keys, *needs: str) -> Proposal:
        return Proposal("checks", None, {"check": kind} | keys, needs=needs)

    if has_target:
        limit = {"metric": "auc", "min": 0.7} if model.classifier else {"metric": "r2", "min": 0.5}
        if roles.exposure:
            limit = {"metric": "actual-over-expected", "min": 0.9, "max": 1.1}
        exposure = ("exposure",) if roles.exposure else ()
        yield comparison("performance", {"samples": samples} if samples else {}, "target", "samples")
        yield check("performance", limit | later | audited, "target", *exposure, "samples")
    if samples:
        periods = {"from": samples[0], "to": samples[1]}
        yield comparison("drift", periods, *one_class, "samples")
        yield check("drift", periods | {"max": 0.25} | audited, *one_class, "samples")
    if roles.group:
        is_withheld = roles.group in draft.study.features and not draft.is_model_column(roles.group)
        remark = "the model then no longer gets this column" if is_withheld else ""
        yield comparison("disparity", {"by": roles.group} | later, *one_class, "samples", remark=remark)
        limit = {"by": roles.group, "min": 0.8} | later
        needs = ("output", "decision", "samples")
        yield Proposal("checks", None, {"check": "disparity"} | limit | audited, remark, needs)
    if has_benchmark or len(draft.models) > 1:
        benchmark = ("target", "benchmark") if has_benchmark else ()
        yield comparison("challenger", later, *benchmark, *one_class, "samples")
    if len(draft.models) > 1:
        yield check("swaps", {"max": 0.05}, "output", "decision")


def bare_spec(data: Keys, models: dict[str, Keys], out: Path) -> list[str]:
    return [*_data(data, {}, out), "", *_models(models, out), "instances:", "  - {row: 0}"]


def spec_text(draft: Draft, proposals: Sequence[Proposal], out: Path) -> str:
    title = f"Predictions for {Path(draft.data['path']).name}"
    data = [*_data(draft.data, draft.remarks, out), *_proposed("data", proposals)]
    if not draft.data["target"] and not any(proposal.key == "target" for proposal in proposals):
        data.append("  ## To measure performance, add target: COLUMN, the column that the models predict.")
    models = [*_models(draft.models, out), *_proposed("models", proposals)]
    if not any("fit" in entry or "scores" in entry for entry in draft.models.values()):
        models.append("  ## To prove that this is the model in use, add scores: COLUMN, its recorded predictions.")
    output = []
    if draft.scored_class:
        output = [f"output: {flow({'class': draft.scored_class})}  # the class that the scores are for"]
    blocks = [
        [*_OPENING, "version: 1", f"title: {scalar(title)}"],
        data,
        models,
        [*output, *_proposed("output", proposals), *_proposed("decision", proposals)],
        _instances(draft),
        *(_proposed(section, proposals) for section in ("features", "samples", "comparisons", "checks")),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _remarked(line: str, remark: str) -> str:
    return f"{line}  # {remark}" if remark else line


def _relative(keys: Keys, out: Path) -> Keys:
    paths = {key: value for key, value in keys.items() if key in ("path", "callable")}
    return keys | {key: Path(os.path.relpath(value, out.parent)).as_posix() for key, value in paths.items()}


def _data(data: Keys, remarks: Mapping[str, str], out: Path) -> list[str]:
    given = {key: value for key, value in _relative(data, out).items() if value}
    return ["data:", *(_remarked(f"  {key}: {scalar(value)}", remarks.get(key, "")) for key, value in given.items())]


def _models(models: dict[str, Keys], out: Path) -> list[str]:
    is_stand_in = any("fit" in entry for entry in models.values())
    remark = "trained for this report; put your own here" if is_stand_in else "the first is the one under audit"
    lines = [_remarked("models:", remark)]
    for name, entry in models.items():
        proof = "it reproduces that column, and every build checks that" if "scores" in entry else ""
        lines.append(_remarked(f"  {scalar(name)}: {flow(_relative(entry, out))}", proof))
    return lines


def _instances(draft: Draft) -> list[str]:
    heading = 'instances:  # or {row: 0}, {id: ...}, {where: "..."}'
    if draft.study.output is None:
        return [heading, "  - {pick: random, count: 3}"]
    return [heading, "  - {pick: spread, count: 3}  # a low, a middle and a high prediction"]


def _proposed(section: str, proposals: Sequence[Proposal]) -> list[str]:
    """The commented lines of one section, with its heading unless the draft has that."""
    proposed_names = {proposal.section for proposal in proposals}
    proposed_names |= {proposal.key or "" for proposal in proposals if proposal.section in ("data", "models")}
    lines = []
    for proposal in proposals:
        if proposal.section != section:
            continue
        if proposal.is_item:
            line = f"  - {flow(proposal.value)}"
        elif proposal.key is None:
            line = f"{section}: {flow(proposal.value)}"
        else:
            line = f"  {scalar(proposal.key)}: {flow(proposal.value)}"
        needs = ", ".join(name for name in proposal.needs if name in proposed_names)
        lines.append(_remarked(line, "; ".join(filter(None, [needs and f"needs {needs}", proposal.remark]))))
    if lines and section in ("features", "samples", "comparisons", "checks"):
        lines.insert(0, _remarked(f"{section}:", _HEADING_REMARKS.get(section, "")))
    return [f"# {line}" for line in lines]


def starter_spec(data: Path, model_files: Sequence[str], target: str | None, out: Path, no_code: bool) -> str:
    """The spec's text. It has been planned as it stands, and again with its commented lines."""
    if not model_files and target is None:
        raise InputError("Give a model with --model FILE, or a column for a stand-in model with --target COLUMN.")
    models = model_entries(model_files)
    try:
        draft = first_draft(data, models, target, no_code)
    except InputError as error:
        start = bare_spec({"path": str(data), "target": target}, models, out)
        lines = [str(error), "  No spec was written. To set the keys named above, start from this one:", ""]
        raise InputError("\n".join([*lines, *(f"  {line}" for line in start)])) from error
    return spec_text(draft, workable_proposals(draft, no_code), out)
