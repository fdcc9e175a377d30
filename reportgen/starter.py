"""`init`: a first spec from a table and a model, with proposals that are known to work."""

import os
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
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
from reportgen.schema.expression import as_name, as_text
from reportgen.schema.spec import DataSpec, ModelSpec

_ID_NAME = re.compile(r"(^|[\W_])(id|key|uuid|rownames?)$", re.IGNORECASE)
_SCORE_NAME = re.compile(r"score|pred|prob|fitted|(^|[\W_])(pd|yhat)($|[\W_])", re.IGNORECASE)
_WEIGHT_WORDS = {"weight", "weights", "wt", "wgt"}
_EXPOSURE_WORDS = {"exposure", "expo", "years", "duration"}
_GROUP_WORDS = {"sex", "gender", "race", "ethnicity", "age", "marital", "religion", "nationality", "disability"}
_EARLIER_WORDS = {"train", "training", "dev", "development"}
_LATER_WORDS = {"test", "testing", "val", "valid", "validation", "holdout", "oot"}

_NUMBERS = ("numeric", "whole")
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
_SECTIONS = ("data", "models", "output", "decision", "instances", "features", "samples", "comparisons", "checks")
_LISTS = ("instances", "comparisons", "checks")
_HEADING_REMARKS = {
    "models": "the first is the one under audit",
    "instances": 'or {row: 0}, {id: ...}, {where: "..."}',
    "comparisons": "these replace the default ones",
    "checks": "a failed one gives exit status 1",
}


@dataclass(frozen=True)
class SampleSplit:
    column: str | None
    selectors: dict[str, Keys]  # by the name of each sample, the earlier one first


@dataclass(frozen=True)
class Proposal:
    """One line of the spec."""

    section: str  # a top-level key of the spec
    key: str | None  # within the section; None for an item of a list, or for the whole section
    value: Any
    remark: str = ""
    needs: tuple[str, ...] = ()  # the sections or keys of other proposals, without which it does not build
    is_on: bool = False  # written without the comment mark


@dataclass(frozen=True)
class Draft:
    """The keys that a spec cannot do without, and what is beyond doubt about the columns."""

    data: Keys
    models: dict[str, Keys]
    no_code: bool
    protected: Sequence[str]
    model_columns: frozenset[str] = frozenset()  # those that the models name, as skeletons
    split: SampleSplit | None = None
    scored_class: str | None = None  # the class whose probability the recorded scores hold

    def plan(self, proposals: Sequence[Proposal] = ()) -> Study:
        """Raises if the spec cannot be planned with these proposals."""
        keys: Keys = {"data": dict(self.data), "models": dict(self.models), "output": {"class": self.scored_class}}
        keys |= {"instances": [{"row": 0}], "comparisons": [], "shapley": {"shortcuts": False}}
        for proposal in proposals:
            if proposal.section in _LISTS:
                keys.setdefault(proposal.section, []).append(proposal.value)
            elif proposal.key is None:
                keys[proposal.section] = proposal.value
            else:
                keys.setdefault(proposal.section, {})[proposal.key] = proposal.value
        return pipeline.plan(load(keys), pipeline.Options(no_code=self.no_code)).study


def starter_spec(given: Draft, later: Path | None, out: Path) -> str:
    """The spec's text. It has been planned as it stands, and again with its commented lines."""
    if not given.models and given.data["target"] is None:
        raise InputError("Give a model with --model FILE, or a column for a stand-in model with --target COLUMN.")
    try:
        draft, study = _planned(*_first_draft(given, later))
        is_guess = given.data["target"] is None and len(_class_columns(study)) == 1
        if is_guess:
            draft = replace(draft, data=draft.data | {"target": _class_columns(study)[0]})
        lines = [*_settled(draft, is_guess), *_workable_proposals(draft, study)]
    except InputError as error:
        start = _sections([*_settled(given), Proposal("instances", None, {"row": 0}, is_on=True)], out)
        advice = f"No spec was written. To set the keys named above, start from this one:\n\n{_joined(start.values())}"
        raise InputError(f"{error}\n{textwrap.indent(advice, '  ')}") from error
    return _spec_text(draft, study, lines, out)


# The draft


def model_entries(files: Sequence[str]) -> dict[str, Keys]:
    entries: dict[str, Keys] = {}
    for file in files:
        script, _, function = file.rpartition(":")
        name, key = (function, "callable") if script.endswith(".py") else (Path(file).stem or "model", "path")
        entries[f"{name}-{len(entries) + 1}" if name in entries else name] = {key: file}
    return entries


def _first_draft(given: Draft, later: Path | None) -> tuple[Draft, Table]:
    models, named_target = given.models, given.data["target"]
    used: list[str] = []
    for name, entry in models.items():
        if given.no_code:
            refuse_code(name, ModelSpec(**entry), Path())
        used += open_model(name, ModelSpec(**entry), Path()).columns or ()
    model_columns = frozenset(map(skeleton, used))
    table = load_table(Path(given.data["path"]), DataSpec(target=named_target), {}, Wanted(used, everything=False))
    target = find_column(table, named_target) if named_target else None
    protected = list(dict.fromkeys(find_column(table, name) for name in given.protected))
    unread = [name for name in table.frame if name != target and skeleton(name) not in model_columns]
    row_id = next((name for name in unread if _names_rows(table, name)), None)
    data: Keys = {"path": given.data["path"], "id": row_id, "target": target}
    split = _labelled_split(table, (name for name in unread if name != row_id))
    if not used and (split or protected):
        # A stand-in should not learn from a protected column, but your own model may need it.
        aside = [row_id, split and split.column, *(() if models else protected)]
        data["features"] = [name for name in unread if name not in aside]
    if later:
        split = SampleSplit(None, {"development": {}, "validation": {"path": str(later)}})
    models = models or {"stand-in": _stand_in(table, data["target"], split)}
    return Draft(data, models, given.no_code, protected, model_columns, split), table


def _stand_in(table: Table, target: str, split: SampleSplit | None) -> Keys:
    kind = table.kinds[target]
    has_few_values = kind == "whole" and table.frame[target].nunique() <= _MOST_CLASSES
    role = "Classifier" if kind in ("categorical", "boolean") or has_few_values else "Regressor"
    rows: Keys = {"holdout": 0.25}
    if split:
        rows = {"train": split.selectors["development"]} if split.column else {}
    return {"fit": f"sklearn.ensemble.HistGradientBoosting{role}"} | rows


def _planned(draft: Draft, table: Table) -> tuple[Draft, Study]:
    """Plans the spec, giving each model any column that it reproduces."""
    try:
        study = draft.plan()
    except InputError:
        # A model that names no columns was offered the scores as one of them.
        data = draft.data
        others = data.get("features") or [name for name in table.frame if name not in (data["id"], data["target"])]
        features = [name for name in others if not _could_be_scores(table, name)]
        if features and features != others:
            with suppress(InputError):
                narrower = replace(draft, data=data | {"features": features})
                if scored := _with_scores(draft, _readings(narrower, narrower.plan())):
                    return scored
        raise
    return _with_scores(draft, _readings(draft, study)) or (draft, study)


def _readings(draft: Draft, study: Study) -> Iterator[tuple[str | None, Study]]:
    """The study under each value of `data.percent` that could turn a column into scores."""
    yield None, study
    if any(_holds_percentages(study.table, name) for name in study.table.frame):
        for percent in ("fraction", "number"):
            with suppress(InputError):
                yield percent, replace(draft, data=draft.data | {"percent": percent}).plan()


def _with_scores(draft: Draft, readings: Iterable[tuple[str | None, Study]]) -> tuple[Draft, Study] | None:
    """With each column that a model reproduces as its scores. None if none is."""
    if any("fit" in entry for entry in draft.models.values()):
        return None
    for percent, study in readings:
        output, data, models = None, draft.data | {"percent": percent}, dict(draft.models)
        for name, entry in draft.models.items():
            if match := matching_column(study, name, output):
                column, output = match
                models[name] = entry | {"scores": column}
                if listed := data.get("features"):
                    data["features"] = [other for other in listed if other != column]
        if output is not None:
            scored = replace(draft, data=data, models=models, scored_class=output if study.audited.classifier else None)
            with suppress(InputError):  # as when a function only hands that column back
                return scored, scored.plan()
    return None


def _settled(draft: Draft, is_target_guessed: bool = False) -> Iterator[Proposal]:
    remarks = {"id": "it has another value in every row", "percent": "the scores are written as percentages"}
    if is_target_guessed:
        remarks["target"] = "a guess: the only unused column that holds the model's classes"
    for key in filter(draft.data.get, draft.data):
        yield Proposal("data", key, draft.data[key], remarks.get(key, ""), is_on=True)
    for name, entry in draft.models.items():
        remark = "it reproduces that column, and every build checks that" if "scores" in entry else ""
        remark = "trained for this report; put your own here" if "fit" in entry else remark
        yield Proposal("models", name, entry, remark, is_on=True)


# Proposals


def _workable_proposals(draft: Draft, study: Study) -> list[Proposal]:
    """Those with which the spec can still be planned."""
    rows = study.table.frame.iloc[:: max(1, len(study.table.frame) // _TRIAL_ROWS)]
    try:
        predictions = pd.DataFrame(study.audited.predict(rows), index=rows.index, columns=list(study.audited.outputs))
    except InputError:
        return []  # the build names the row on which the model fails
    proposals = list(_proposals(draft, study, predictions))
    try:
        draft.plan(proposals)
    except InputError:
        kept: list[Proposal] = []
        for proposal in sorted(proposals, key=lambda proposal: not proposal.is_on and proposal.section != "output"):
            try:
                draft.plan([*kept, proposal])
                kept.append(proposal)
            except InputError:
                # To leave out what --later or --protected asked for would go against the command.
                keys = proposal.value if isinstance(proposal.value, dict) else {}
                is_protecting = keys.get("check") == "unused" or (proposal.is_on and keys.get("by") in draft.protected)
                if "path" in keys or is_protecting:
                    raise
        proposals = [proposal for proposal in proposals if proposal in kept]
    needs_output = any("output" in proposal.needs for proposal in proposals if proposal.is_on)
    return [replace(one, is_on=True) if one.section == "output" and needs_output else one for one in proposals]


def _comparison(kind: str, keys: Keys, *needs: str, remark: str = "", is_on: bool = False) -> Proposal:
    return Proposal("comparisons", None, {"compare": kind} | keys, remark, needs, is_on)


def _check(kind: str, keys: Keys, *needs: str, remark: str = "", is_on: bool = False) -> Proposal:
    return Proposal("checks", None, {"check": kind} | keys, remark, needs, is_on)


def _proposals(draft: Draft, study: Study, predictions: pd.DataFrame) -> Iterator[Proposal]:
    """Each comes after those that it needs."""
    model, table = study.audited, study.table
    taken = [draft.data["id"], draft.data["target"], *(entry.get("scores") for entry in draft.models.values())]

    def free(*others: str | None) -> list[str]:
        return [name for name in table.frame if name not in (*taken, *others)]

    inputs = [name for name in table.frame if skeleton(name) in draft.model_columns]
    weight = _weighing_column(table, free(*inputs), _WEIGHT_WORDS)
    exposure = None if model.classifier else _weighing_column(table, free(*inputs, weight), _EXPOSURE_WORDS)
    target = draft.data["target"] or _target_column(study, predictions, free(weight, exposure))
    if target != draft.data["target"]:
        yield Proposal("data", "target", target, "the unused column that follows the predictions most closely")
    if weight:
        yield Proposal("data", "weight", weight, "if each row stands for that many cases")
    if exposure:
        yield Proposal("data", "exposure", exposure, "if the target is a total over it, and predictions are rates")
    yield from _decision(draft, study, predictions)

    split = draft.split or _dated_split(table, free(target))
    # Samples that are cut along one of the model's own features would differ in it by construction.
    is_split_on = split is not None and split.column not in study.features
    samples = split.selectors if split else {}
    yield from (Proposal("samples", name, selector, is_on=is_split_on) for name, selector in samples.items())
    earlier, later = ({"sample": name} for name in samples) if samples else ({}, {})
    has_benchmark = bool(target) and len(draft.models) == 1 and "benchmark" not in draft.models
    if has_benchmark:
        kind = "LogisticRegression" if model.classifier else "PoissonRegressor" if exposure else "LinearRegression"
        # It must not learn from the sample on which the models are compared.
        rows: Keys = {"train": earlier} if earlier else {"holdout": 0.25}
        yield Proposal("models", "benchmark", {"fit": f"sklearn.linear_model.{kind}"} | rows, "", ("target", "samples"))

    audited: Keys = {"models": [model.name]} if has_benchmark or len(draft.models) > 1 else {}
    one_class = ("output",) if study.output is None else ()
    if target:
        limit = {"metric": "auc", "min": 0.7} if model.classifier else {"metric": "r2", "min": 0.5}
        if exposure:
            limit = {"metric": "actual-over-expected", "min": 0.9, "max": 1.1}
        is_on = is_split_on and bool(draft.data["target"])
        yield _comparison("performance", {"samples": [*samples]} if samples else {}, "target", "samples", is_on=is_on)
        yield _check("performance", limit | later | audited, "target", "exposure", "samples")
    if samples:
        periods: Keys = dict(zip(("from", "to"), samples, strict=True))
        yield _comparison("drift", periods, *one_class, "samples", is_on=is_split_on)
        yield _check("drift", periods | {"max": 0.25} | audited, *one_class, "samples")
    unused = free(target, weight, exposure, split.column if split else None)
    for group in draft.protected or _group_columns(study, unused)[:1]:
        is_withheld = group in study.features and group not in inputs and "features" not in draft.data
        remark = "the model then no longer gets this column" if is_withheld else ""
        keys: Keys = {"by": group} | (later if is_split_on or not draft.protected else {})
        yield _comparison("disparity", keys, *one_class, "samples", remark=remark, is_on=bool(draft.protected))
        yield _check("disparity", keys | {"min": 0.8} | audited, "output", "decision", "samples", remark=remark)
    if draft.protected:
        yield _check("unused", {"features": list(draft.protected)} | audited, is_on=True)
    if audited:
        needs = ("target", "benchmark") if has_benchmark else ()
        yield _comparison("challenger", later, *needs, *one_class, "samples")
    if len(draft.models) > 1:
        yield _check("swaps", {"max": 0.05}, "output", "decision")

    # Any comparison that is on replaces the default ones.
    yield _comparison("population", {}, remark="which features matter most", is_on=is_split_on or bool(draft.protected))
    if len(study.features) > 1 and len(table.frame) >= _LEAST_ROWS:
        yield _comparison("ale", {}, remark="each feature's effect within the data")
        yield _comparison("pairs", {}, remark="which features act together")
    yield Proposal("features", study.features[0], {"label": study.features[0]}, "also unit, reason, fixed: true")


def _decision(draft: Draft, study: Study, predictions: pd.DataFrame) -> Iterator[Proposal]:
    model = study.audited
    output = draft.scored_class or str(predictions.mean().idxmin())
    if model.classifier and not draft.scored_class:
        listed = ", ".join(map(scalar, model.outputs[:_MOST_LISTED_CLASSES]))
        otherwise = scalar(study.output) if study.output else "each row's predicted class"
        yield Proposal("output", None, {"class": output}, f"the least likely of {listed}; without it, {otherwise}")
    if model.probabilities:
        cutoff, question = 0.5, f"is a high probability of {scalar(output)} the adverse outcome?"
    else:
        cutoff = float(f"{predictions[output].median():.3g}")
        question = "about the median; is a high prediction the adverse outcome?"
    yield Proposal("decision", None, {"cutoff": cutoff, "adverse": "above"}, question, ("output",))


# Guessing what a column is for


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
        outcomes = {name: rows[name] for name in unused if table.kinds[name] in _NUMBERS}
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
        is_likely = _words(name) & words and table.kinds[name] in _NUMBERS and values.notna().all()
        if is_likely and values.min() >= 0 and values.max() > 0:
            return name
    return None


def _group_columns(study: Study, candidates: Sequence[str]) -> list[str]:
    """Those whose names suggest groups of people, and then unused ones with a few levels."""
    table = study.table
    named = [name for name in candidates if _words(name) & _GROUP_WORDS]
    usable = [name for name in named if table.kinds[name] in _NUMBERS or _has_few_levels(table, name)]
    return usable + [name for name in candidates if name not in study.features and _has_few_levels(table, name)]


def _labelled_split(table: Table, candidates: Iterable[str]) -> SampleSplit | None:
    """By a column with levels such as train and test."""
    for name in candidates:
        levels = [label(level) for level in table.levels[name]] if _has_few_levels(table, name) else []
        earlier = [level for level in levels if _words(level) & _EARLIER_WORDS]
        later = [level for level in levels if _words(level) & _LATER_WORDS and level not in earlier]
        if earlier and later:
            first, second = ({"where": f"{as_name(name)} == {as_text(own[0])}"} for own in (earlier, later))
            return SampleSplit(name, {"development": first, "validation": second})
    return None


def _dated_split(table: Table, candidates: Iterable[str]) -> SampleSplit | None:
    """By a date or a year."""
    for name in candidates:
        is_year = table.kinds[name] == "whole" and name.lower() == "year"
        values = table.frame[name].dropna()
        if (is_year or table.kinds[name] == "date") and values.nunique() > 1:
            start = max(values.quantile(_EARLIER_SHARE, interpolation="higher"), values[values > values.min()].min())
            cut = label(start) if is_year else str(start.date())
            first, second = ({"where": f"{as_name(name)} {operator} {cut}"} for operator in ("<", ">="))
            return SampleSplit(name, {"earlier": first, "later": second})
    return None


def _words(name: str) -> set[str]:
    """Of a name in snake_case, CamelCase or plain words."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def _has_few_levels(table: Table, name: str) -> bool:
    return 2 <= len(table.levels.get(name, ())) <= _MOST_LEVELS


# The text


def _spec_text(draft: Draft, study: Study, lines: list[Proposal], out: Path) -> str:
    if draft.scored_class:
        remark = "the class that the scores are for"
        lines.append(Proposal("output", None, {"class": draft.scored_class}, remark, is_on=True))
    pick, remark = ("random", "") if study.output is None else ("spread", "a low, a middle and a high prediction")
    sections = _sections([*lines, Proposal("instances", None, {"pick": pick, "count": 3}, remark, is_on=True)], out)
    if not any((line.section, line.key) == ("data", "target") for line in lines):
        sections["data"].append("  ## To measure performance, add target: COLUMN, the column that the models predict.")
    if not any("fit" in entry or "scores" in entry for entry in draft.models.values()):
        hint = "  ## To prove that this is the model in use, add scores: COLUMN, its recorded predictions."
        sections["models"].append(hint)
    sections["output"] += sections.pop("decision")
    title = scalar(f"Predictions for {Path(draft.data['path']).name}")
    return _joined([[*_OPENING, "version: 1", f"title: {title}"], *sections.values()]) + "\n"


def _joined(blocks: Iterable[list[str]]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _sections(proposals: Sequence[Proposal], out: Path) -> dict[str, list[str]]:
    """The lines of each section. Those that are off are comments."""
    off = {one.key if one.section in ("data", "models") else one.section for one in proposals if not one.is_on}
    sections: dict[str, list[str]] = {section: [] for section in _SECTIONS}
    for proposal in proposals:
        section, lines = proposal.section, sections[proposal.section]
        if proposal.section in _LISTS:
            line = f"  - {_flow(proposal.value)}"
        elif proposal.key is None:
            line = f"{section}: {_flow(proposal.value)}"
        else:
            line = f"  {scalar(proposal.key)}: {_flow(_relative(proposal.key, proposal.value, out))}"
        if not lines and line.startswith(" "):
            mark = "" if any(other.is_on for other in proposals if other.section == section) else "# "
            lines.append(mark + _remarked(f"{section}:", _HEADING_REMARKS.get(section, "")))
        needs = ", ".join(name for name in proposal.needs if name in off and not proposal.is_on)
        line = _remarked(line, "; ".join(filter(None, [needs and f"needs {needs}", proposal.remark])))
        lines.append(line if proposal.is_on else f"# {line}")
    return sections


def _remarked(line: str, remark: str) -> str:
    return f"{line}  # {remark}" if remark else line


def _relative(key: str | None, value: Any, out: Path) -> Any:
    """With its paths taken from the spec's folder."""
    if isinstance(value, dict):
        return {inner: _relative(inner, item, out) for inner, item in value.items()}
    return Path(os.path.relpath(value, out.parent)).as_posix() if key in ("path", "callable") else value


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
