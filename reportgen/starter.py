"""`init`: a first spec from a table and a model, with proposals that are known to work."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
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
_MOST_CLASSES = 10  # a whole-number target with more values is taken for a quantity
_MOST_LISTED_CLASSES = 12
_LEAST_ROWS = 30  # with fewer, ALE gives only a note and pairs say little

Keys = dict[str, Any]

_OPENING = [
    '## Each line behind "# " is a proposal. To use it, remove that mark from it, its heading and what it needs.',
    "## Cutoffs and limits are examples, so set your own. Paths are relative to this file.",
]
_HEADING_REMARKS = {"comparisons": "these replace the default ones", "checks": "a failed one gives exit status 1"}


@dataclass(frozen=True)
class InitArguments:
    """The arguments of `init`."""

    data: Path
    model_files: Sequence[str]
    target: str | None
    later: Path | None
    protected: Sequence[str]
    no_code: bool


@dataclass(frozen=True)
class SampleSplit:
    column: str | None
    selectors: dict[str, Keys]  # by the name of each sample, the earlier one first


@dataclass(frozen=True)
class Draft:
    """The keys that a spec cannot do without, and the study that they plan."""

    data: Keys
    models: dict[str, Keys]
    study: Study
    no_code: bool
    scored_class: str | None = None  # the class whose probability the recorded scores hold
    model_columns: frozenset[str] = frozenset()  # those that the models name, as skeletons
    remarks: dict[str, str] = field(default_factory=dict)  # by key of `data`: why it has its value
    split: SampleSplit | None = None  # one that is beyond doubt
    protected: Sequence[str] = ()

    def is_model_column(self, name: str) -> bool:
        return skeleton(name) in self.model_columns


@dataclass(frozen=True)
class Proposal:
    """One line of the spec that the draft could do without."""

    section: str  # a top-level key of the spec
    key: str | None  # within the section; None for an item of a list, or for the whole section
    value: Any
    remark: str = ""
    needs: tuple[str, ...] = ()  # the sections or keys of other proposals, without which it does not build
    is_on: bool = False  # written without the comment mark

    @property
    def is_item(self) -> bool:
        return self.section in ("comparisons", "checks")


def starter_spec(arguments: InitArguments, out: Path) -> str:
    """The spec's text. It has been planned as it stands, and again with its commented lines."""
    if not arguments.model_files and arguments.target is None:
        raise InputError("Give a model with --model FILE, or a column for a stand-in model with --target COLUMN.")
    models = _model_entries(arguments.model_files)
    try:
        draft = _first_draft(arguments, models)
        return _spec_text(draft, _workable_proposals(draft), out)
    except InputError as error:
        data = {"path": str(arguments.data), "target": arguments.target}
        start = [*_data(data, {}, out), "", *_models(models, out), "instances:", "  - {row: 0}"]
        lines = [str(error), "  No spec was written. To set the keys named above, start from this one:", ""]
        raise InputError("\n".join([*lines, *(f"  {line}" for line in start)])) from error


# The draft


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


def _first_draft(arguments: InitArguments, models: dict[str, Keys]) -> Draft:
    used = _model_columns(models, arguments.no_code)
    model_columns = frozenset(map(skeleton, used))
    table = load_table(arguments.data, DataSpec(target=arguments.target), {}, Wanted(used, everything=False))
    target = find_column(table, arguments.target) if arguments.target else None
    protected = list(dict.fromkeys(find_column(table, name) for name in arguments.protected))
    data: Keys = {"path": str(arguments.data), "id": _id_column(table, [*used, target or ""]), "target": target}
    others = [name for name in table.frame if name not in (data["id"], target)]
    split = _labelled_split(table, (name for name in others if skeleton(name) not in model_columns))
    if not used and (split or protected):
        # A stand-in should not learn from a protected column, but your own model may need it.
        aside = [split and split.column, *(() if models else protected)]
        data["features"] = [name for name in others if name not in aside]
    if arguments.later:
        split = SampleSplit(None, {"development": {}, "validation": {"path": str(arguments.later)}})
    draft = _planned(data, models or {"stand-in": _stand_in(table, data["target"], split)}, table, arguments.no_code)
    remarks = {"id": "it has another value in every row", "percent": "the scores are written as percentages"}
    if target is None:
        candidates = _class_columns(draft.study)
        if len(candidates) == 1:
            draft = replace(draft, data=draft.data | {"target": candidates[0]})
            remarks["target"] = "a guess: the only unused column that holds the model's classes"
    return replace(draft, model_columns=model_columns, remarks=remarks, split=split, protected=protected)


def _model_columns(models: dict[str, Keys], no_code: bool) -> list[str]:
    used: list[str] = []
    for name, entry in models.items():
        if no_code:
            refuse_code(name, ModelSpec(**entry), Path())
        used += open_model(name, ModelSpec(**entry), Path()).columns or ()
    return used


def _stand_in(table: Table, target: str, split: SampleSplit | None) -> Keys:
    kind = table.kinds[target]
    has_classes = kind in ("categorical", "boolean") or (
        kind == "whole" and table.frame[target].nunique() <= _MOST_CLASSES
    )
    role = "Classifier" if has_classes else "Regressor"
    rows: Keys = {"holdout": 0.25}
    if split:
        rows = {"train": split.selectors["development"]} if split.column else {}
    return {"fit": f"sklearn.ensemble.HistGradientBoosting{role}"} | rows


def _plan(
    data: Keys,
    models: dict[str, Keys],
    no_code: bool,
    scored_class: str | None = None,
    proposals: Sequence[Proposal] = (),
) -> Draft:
    """Raises if a spec with these keys and proposals cannot be planned."""
    keys: Keys = {"data": dict(data), "models": dict(models), "output": {"class": scored_class}}
    keys |= {"instances": [{"row": 0}], "comparisons": [], "shapley": {"shortcuts": False}}
    for proposal in proposals:
        if proposal.is_item:
            keys.setdefault(proposal.section, []).append(proposal.value)
        elif proposal.key is None:
            keys[proposal.section] = proposal.value
        else:
            keys.setdefault(proposal.section, {})[proposal.key] = proposal.value
    study = pipeline.plan(load(keys), pipeline.Options(no_code=no_code)).study
    return Draft(data, models, study, no_code, scored_class)


def _planned(data: Keys, models: dict[str, Keys], table: Table, no_code: bool) -> Draft:
    """Plans the spec, giving each model any column that it reproduces."""
    try:
        draft = _plan(data, models, no_code)
    except InputError:
        # A model that names no columns was offered the scores as one of them.
        others = data.get("features") or [name for name in table.frame if name not in (data["id"], data["target"])]
        features = [name for name in others if not _could_be_scores(table, name)]
        if features == others or not features:
            raise
        with suppress(InputError):
            if scored := _with_scores(_plan(data | {"features": features}, models, no_code), data):
                return scored
        raise
    return _with_scores(draft, data) or draft


def _with_scores(draft: Draft, data: Keys) -> Draft | None:
    """The draft for these keys of `data`, with each column that a model reproduces as its scores. None if none is."""
    if any("fit" in entry for entry in draft.models.values()):
        return None
    for percent, study in _readings(draft):
        output, models = None, dict(draft.models)
        for name, entry in draft.models.items():
            if match := matching_column(study, name, output):
                column, output = match
                models[name] = entry | {"scores": column}
        if output is not None:
            keys = data | {"percent": percent}
            if features := keys.get("features"):
                recorded = [entry.get("scores") for entry in models.values()]
                keys["features"] = [name for name in features if name not in recorded]
            scored_class = output if study.audited.classifier else None
            with suppress(InputError):  # as when a function only hands that column back
                return _plan(keys, models, draft.no_code, scored_class)
    return None


def _readings(draft: Draft) -> Iterator[tuple[str | None, Study]]:
    """The study under each value of `data.percent` that could turn a column into scores."""
    yield None, draft.study
    table = draft.study.table
    if any(_holds_percentages(table, name) for name in table.frame):
        for percent in ("fraction", "number"):
            with suppress(InputError):
                yield percent, _plan(draft.data | {"percent": percent}, draft.models, draft.no_code).study


# Proposals


@dataclass(frozen=True)
class _Roles:
    """The columns that seem to have a role, where the draft gives them none."""

    target: str | None
    weight: str | None
    exposure: str | None
    split: SampleSplit | None
    is_split_on: bool
    groups: Sequence[str]


def _workable_proposals(draft: Draft) -> list[Proposal]:
    """Those with which the spec can still be planned."""
    try:
        predictions = _first_predictions(draft.study)
    except InputError:
        return []  # the build names the row on which the model fails
    proposals = list(_proposals(draft, predictions))
    if _refusal(draft, proposals):
        kept: list[Proposal] = []
        for proposal in sorted(proposals, key=lambda proposal: not proposal.is_on and proposal.section != "output"):
            error = _refusal(draft, [*kept, proposal])
            if error is None:
                kept.append(proposal)
            elif _was_asked_for(proposal, draft):
                raise error
        proposals = [proposal for proposal in proposals if proposal in kept]
    needed = {name for proposal in proposals if proposal.is_on for name in proposal.needs}
    return [replace(one, is_on=True) if one.section == "output" and "output" in needed else one for one in proposals]


def _refusal(draft: Draft, proposals: Sequence[Proposal]) -> InputError | None:
    try:
        _plan(draft.data, draft.models, draft.no_code, draft.scored_class, proposals)
    except InputError as error:
        return error
    return None


def _was_asked_for(proposal: Proposal, draft: Draft) -> bool:
    """By --later or --protected, so that leaving it out would go against the command."""
    keys = proposal.value if isinstance(proposal.value, dict) else {}
    return "path" in keys or keys.get("check") == "unused" or (proposal.is_on and keys.get("by") in draft.protected)


def _first_predictions(study: Study) -> pd.DataFrame:
    """The audited model's predictions for rows spread evenly over the data, with a column for each output."""
    frame = study.table.frame
    rows = frame.iloc[:: max(1, len(frame) // _TRIAL_ROWS)]
    return pd.DataFrame(study.audited.predict(rows), index=rows.index, columns=list(study.audited.outputs))


def _proposals(draft: Draft, predictions: pd.DataFrame) -> Iterator[Proposal]:
    """Each comes after those that it needs."""
    roles = _roles(draft, predictions)
    if roles.target:
        yield Proposal("data", "target", roles.target, "the unused column that follows the predictions most closely")
    if roles.weight:
        yield Proposal("data", "weight", roles.weight, "if each row stands for that many cases")
    if roles.exposure:
        remark = "if the target is a total over it, and predictions are rates"
        yield Proposal("data", "exposure", roles.exposure, remark)
    has_target = bool(draft.data["target"] or roles.target)
    has_benchmark = has_target and len(draft.models) == 1 and "benchmark" not in draft.models
    yield from _decision(draft, predictions)
    if roles.split:
        for name, selector in roles.split.selectors.items():
            yield Proposal("samples", name, selector, is_on=roles.is_split_on)
    if has_benchmark:
        yield _benchmark(draft, roles)
    yield from _audits(draft, roles, has_target, has_benchmark)
    study = draft.study
    is_on = roles.is_split_on or bool(draft.protected)  # other comparisons then replace the default ones
    yield Proposal("comparisons", None, {"compare": "population"}, "which features matter most", is_on=is_on)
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
    weight = _weighing_column(table, not_inputs, _WEIGHT_WORDS)
    exposure = None
    if not study.audited.classifier:
        exposure = _weighing_column(table, [name for name in not_inputs if name != weight], _EXPOSURE_WORDS)
    target = None if draft.data["target"] else _target_column(study, predictions, free(weight, exposure))
    split = draft.split or _dated_split(table, free(target))
    # Samples that are cut along one of the model's own features would differ in it by construction.
    is_split_on = split is not None and split.column not in study.features
    unused = [name for name in table.frame if name not in study.features]
    group = _group_column(table, free(target, weight, exposure, split.column if split else None), unused)
    return _Roles(target, weight, exposure, split, is_split_on, draft.protected or [*filter(None, [group])])


def _benchmark(draft: Draft, roles: _Roles) -> Proposal:
    if draft.study.audited.classifier:
        estimator = "LogisticRegression"
    else:
        estimator = "PoissonRegressor" if roles.exposure else "LinearRegression"
    # It must not learn from the sample on which the models are compared.
    rows: Keys = {"train": {"sample": next(iter(roles.split.selectors))}} if roles.split else {"holdout": 0.25}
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
    samples = list(roles.split.selectors) if roles.split else []
    later: Keys = {"sample": samples[1]} if samples else {}
    audited: Keys = {"models": [model.name]} if has_benchmark or len(draft.models) > 1 else {}
    one_class = ("output",) if draft.study.output is None else ()

    def comparison(kind: str, keys: Keys, *needs: str, remark: str = "", is_on: bool = False) -> Proposal:
        return Proposal("comparisons", None, {"compare": kind} | keys, remark, needs, is_on)

    def check(kind: str, keys: Keys, *needs: str) -> Proposal:
        return Proposal("checks", None, {"check": kind} | keys, needs=needs)

    if has_target:
        limit = {"metric": "auc", "min": 0.7} if model.classifier else {"metric": "r2", "min": 0.5}
        if roles.exposure:
            limit = {"metric": "actual-over-expected", "min": 0.9, "max": 1.1}
        exposure = ("exposure",) if roles.exposure else ()
        is_on = roles.is_split_on and bool(draft.data["target"])
        yield comparison("performance", {"samples": samples} if samples else {}, "target", "samples", is_on=is_on)
        yield check("performance", limit | later | audited, "target", *exposure, "samples")
    if samples:
        periods = {"from": samples[0], "to": samples[1]}
        yield comparison("drift", periods, *one_class, "samples", is_on=roles.is_split_on)
        yield check("drift", periods | {"max": 0.25} | audited, *one_class, "samples")
    for group in roles.groups:
        is_withheld = group in draft.study.features and not draft.is_model_column(group)
        remark = "the model then no longer gets this column" if is_withheld and "features" not in draft.data else ""
        keys = {"by": group} | (later if roles.is_split_on or not draft.protected else {})
        yield comparison("disparity", keys, *one_class, "samples", remark=remark, is_on=bool(draft.protected))
        limit = {"check": "disparity"} | keys | {"min": 0.8} | audited
        yield Proposal("checks", None, limit, remark, ("output", "decision", "samples"))
    if draft.protected:
        yield Proposal("checks", None, {"check": "unused", "features": list(draft.protected)} | audited, is_on=True)
    if has_benchmark or len(draft.models) > 1:
        benchmark = ("target", "benchmark") if has_benchmark else ()
        yield comparison("challenger", later, *benchmark, *one_class, "samples")
    if len(draft.models) > 1:
        yield check("swaps", {"max": 0.05}, "output", "decision")


# Guessing what a column is for


def _id_column(table: Table, spoken_for: Iterable[str]) -> str | None:
    excluded = set(map(skeleton, spoken_for))
    return next((name for name in table.frame if skeleton(name) not in excluded and _names_rows(table, name)), None)


def _names_rows(table: Table, name: str) -> bool:
    values = table.frame[name]
    is_number = re.fullmatch(r"[\d.,]+|.*%", str(values.iloc[0]))
    is_text = table.kinds[name] == "categorical" and not is_number
    return bool((_ID_NAME.search(name) or is_text) and values.notna().all() and values.is_unique)


def _holds_percentages(table: Table, name: str) -> bool:
    return table.kinds[name] == "categorical" and any(str(level).endswith("%") for level in table.levels[name])


def _could_be_scores(table: Table, name: str) -> bool:
    return bool(_SCORE_NAME.search(name)) or _holds_percentages(table, name)


def _class_columns(study: Study) -> list[str]:
    """The unused columns that hold exactly the model's classes."""
    frame, classes = study.table.frame, set(study.audited.outputs)
    unused = [name for name in frame if name not in study.features]
    return [name for name in unused if set(map(label, frame[name].dropna().unique())) == classes]


def _target_column(study: Study, predictions: pd.DataFrame, candidates: Sequence[str]) -> str | None:
    """The unused column that follows the predictions most closely."""
    table, output = study.table, study.audited.outputs[-1]
    rows = table.frame.loc[predictions.index]
    if study.audited.classifier:
        outcomes = {name: rows[name].map(label) == output for name in _class_columns(study)}
    else:
        unused = [name for name in candidates if name not in study.features and not _could_be_scores(table, name)]
        outcomes = {name: rows[name] for name in unused if _is_number(table, name)}
    varying = pd.DataFrame(outcomes, index=rows.index, dtype=float)
    varying = varying.loc[:, varying.nunique() > 1]
    if varying.empty or predictions[output].nunique() < 2:
        return None
    correlations = varying.corrwith(predictions[output], method="spearman")
    return str(correlations.idxmax()) if correlations.max() >= _LEAST_CORRELATION else None


def _weighing_column(table: Table, candidates: Sequence[str], words: set[str]) -> str | None:
    """The first with one of these words in its name, and with numbers that could weigh the rows."""
    for name in candidates:
        values = table.frame[name]
        is_likely = _words(name) & words and _is_number(table, name) and values.notna().all()
        if is_likely and values.min() >= 0 and values.max() > 0:
            return name
    return None


def _group_column(table: Table, candidates: Sequence[str], unused: Sequence[str]) -> str | None:
    """One whose name suggests groups of people, or else an unused one with a few levels."""
    named = [name for name in candidates if _words(name) & _GROUP_WORDS]
    usable = [name for name in named if _is_number(table, name) or _has_few_levels(table, name)]
    usable += [name for name in candidates if name in unused and _has_few_levels(table, name)]
    return usable[0] if usable else None


def _labelled_split(table: Table, candidates: Iterable[str]) -> SampleSplit | None:
    """By a column with levels such as train and test."""
    for name in candidates:
        levels = [label(level) for level in table.levels[name]] if _has_few_levels(table, name) else []
        earlier = [level for level in levels if _words(level) & _EARLIER_WORDS]
        later = [level for level in levels if _words(level) & _LATER_WORDS and level not in earlier]
        if earlier and later:
            return SampleSplit(
                name, {"development": _rows_at(name, earlier[0]), "validation": _rows_at(name, later[0])}
            )
    return None


def _dated_split(table: Table, candidates: Iterable[str]) -> SampleSplit | None:
    """By a date or a year."""
    for name in candidates:
        is_year = table.kinds[name] == "whole" and name.lower() == "year"
        values = table.frame[name].dropna()
        if (is_year or table.kinds[name] == "date") and values.nunique() > 1:
            start = max(values.quantile(_EARLIER_SHARE, interpolation="higher"), values[values > values.min()].min())
            cut = label(start) if is_year else str(start.date())
            column = _in_expression(name)
            return SampleSplit(
                name, {"earlier": {"where": f"{column} < {cut}"}, "later": {"where": f"{column} >= {cut}"}}
            )
    return None


def _rows_at(name: str, level: str) -> Keys:
    constant = f'"{level}"' if "'" in level else f"'{level}'"
    return {"where": f"{_in_expression(name)} == {constant}"}


def _in_expression(name: str) -> str:
    is_plain = re.fullmatch(r"[^\W\d]\w*", name) and name.lower() not in ("and", "or", "not", "in", "true", "false")
    return name if is_plain else f"`{name}`"


def _words(name: str) -> set[str]:
    """Of a name in snake_case, CamelCase or plain words."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def _is_number(table: Table, name: str) -> bool:
    return table.kinds[name] in ("numeric", "whole")


def _has_few_levels(table: Table, name: str) -> bool:
    return 2 <= len(table.levels.get(name, ())) <= _MOST_LEVELS


# The text


def _spec_text(draft: Draft, proposals: Sequence[Proposal], out: Path) -> str:
    title = f"Predictions for {Path(draft.data['path']).name}"
    data = [*_data(draft.data, draft.remarks, out), *_proposed("data", proposals, out)]
    if not draft.data["target"] and not any(proposal.key == "target" for proposal in proposals):
        data.append("  ## To measure performance, add target: COLUMN, the column that the models predict.")
    models = [*_models(draft.models, out), *_proposed("models", proposals, out)]
    if not any("fit" in entry or "scores" in entry for entry in draft.models.values()):
        models.append("  ## To prove that this is the model in use, add scores: COLUMN, its recorded predictions.")
    output = []
    if draft.scored_class:
        output = [f"output: {_flow({'class': draft.scored_class})}  # the class that the scores are for"]
    blocks = [
        [*_OPENING, "version: 1", f"title: {scalar(title)}"],
        data,
        models,
        [*output, *_proposed("output", proposals, out), *_proposed("decision", proposals, out)],
        _instances(draft),
        *(_proposed(section, proposals, out) for section in ("features", "samples", "comparisons", "checks")),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _data(data: Keys, remarks: Mapping[str, str], out: Path) -> list[str]:
    given = {key: value for key, value in _relative(data, out).items() if value}
    return ["data:", *(_remarked(f"  {key}: {_flow(value)}", remarks.get(key, "")) for key, value in given.items())]


def _models(models: dict[str, Keys], out: Path) -> list[str]:
    is_stand_in = any("fit" in entry for entry in models.values())
    remark = "trained for this report; put your own here" if is_stand_in else "the first is the one under audit"
    lines = [_remarked("models:", remark)]
    for name, entry in models.items():
        proof = "it reproduces that column, and every build checks that" if "scores" in entry else ""
        lines.append(_remarked(f"  {scalar(name)}: {_flow(_relative(entry, out))}", proof))
    return lines


def _instances(draft: Draft) -> list[str]:
    heading = 'instances:  # or {row: 0}, {id: ...}, {where: "..."}'
    if draft.study.output is None:
        return [heading, "  - {pick: random, count: 3}"]
    return [heading, "  - {pick: spread, count: 3}  # a low, a middle and a high prediction"]


def _proposed(section: str, proposals: Sequence[Proposal], out: Path) -> list[str]:
    """The lines of one section, with its heading unless the draft has that. Those that are off are comments."""
    off = [proposal for proposal in proposals if not proposal.is_on]
    names_off = {proposal.section for proposal in off}
    names_off |= {proposal.key for proposal in off if proposal.key and proposal.section in ("data", "models")}
    own = [proposal for proposal in proposals if proposal.section == section]
    lines = []
    if own and section in ("features", "samples", "comparisons", "checks"):
        mark = "" if any(proposal.is_on for proposal in own) else "# "
        lines.append(mark + _remarked(f"{section}:", _HEADING_REMARKS.get(section, "")))
    for proposal in own:
        if proposal.is_item:
            line = f"  - {_flow(proposal.value)}"
        elif proposal.key is None:
            line = f"{section}: {_flow(proposal.value)}"
        else:
            value = _relative(proposal.value, out) if section == "samples" else proposal.value
            line = f"  {scalar(proposal.key)}: {_flow(value)}"
        needs = ", ".join(name for name in proposal.needs if name in names_off and not proposal.is_on)
        line = _remarked(line, "; ".join(filter(None, [needs and f"needs {needs}", proposal.remark])))
        lines.append(line if proposal.is_on else f"# {line}")
    return lines


def _remarked(line: str, remark: str) -> str:
    return f"{line}  # {remark}" if remark else line


def _relative(keys: Keys, out: Path) -> Keys:
    paths = {key: value for key, value in keys.items() if key in ("path", "callable")}
    return keys | {key: Path(os.path.relpath(value, out.parent)).as_posix() for key, value in paths.items()}


def _flow(value: Any) -> str:
    """A value as YAML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{scalar(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    return scalar(value)


def scalar(value: object) -> str:
    """A value as YAML, in quotes only where it needs them."""
    text = str(value)
    if re.fullmatch(r"[\w./][\w./ -]*(?<! )", text) and text.lower() != "null":
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize).strip()
