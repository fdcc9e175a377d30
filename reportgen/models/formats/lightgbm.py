"""LightGBM's boosters and wrappers."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from reportgen.core.arrays import Floats, Ints
from reportgen.core.errors import InputError, require
from reportgen.models import spelling, structure
from reportgen.models.inputs import inputs_for
from reportgen.models.model import AS_IS, NUMBER, Binding, Link, Model, Need, Opened, Traits
from reportgen.models.outputs import OwnLabels, Returns, assemble

_LINKS: dict[str, Link] = {
    **dict.fromkeys(("binary", "cross_entropy"), "logit"),
    **dict.fromkeys(("gamma", "poisson", "tweedie"), "log"),
    **dict.fromkeys(("fair", "huber", "mape", "quantile", "regression", "regression_l1"), "identity"),
}

_ZERO_THRESHOLD = float(np.float32(1e-35))  # LightGBM reads anything this small as 0
_MISSING_IS_ZERO = 1  # in bits 2 and 3 of a split's decision type


def read(path: Path, folder: Path) -> Opened:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    # LightGBM ends the whole process on some damaged files, so it is given only ones that look whole.
    if not text.startswith("tree\n") or "\nend of trees" not in text:
        raise InputError(f"{path.name} is not a whole LightGBM model. Save it again with Booster.save_model.")
    return wrap(_from_text(re.sub(r"(?m)^tree_sizes=.*\n", "", text, count=1)))


def wrap(fitted: Any) -> Opened:
    whole, own, classes = _booster(fitted), traits(fitted), getattr(fitted, "classes_", None)
    returns: Returns = "values" if classes is None else "scores"
    if own.loss in ("binary", "multiclass", "multiclassova"):
        returns = "probabilities"
    elif own.loss == "cross_entropy":
        returns = "unknown" if classes is None else "probabilities"
    description = "LightGBM booster" if fitted is whole else type(fitted).__name__

    def adapt(binding: Binding) -> Model:
        booster = _cut(whole, binding)
        predict, labels = partial(booster.predict, num_threads=1), None
        if classes is not None:
            labels = OwnLabels(partial(fitted.predict, num_iteration=booster.current_iteration(), num_threads=1))
        prepare = inputs_for(binding, _needs_by_values(whole, binding), "float64")
        return assemble(binding, description, prepare, predict, returns, own, classes, booster, labels)

    return Opened(adapt, column_names(fitted), whole.num_feature(), modules=frozenset({"lightgbm"}))


def column_names(fitted: Any) -> tuple[str, ...] | None:
    names = tuple(_booster(fitted).feature_name())
    numbered = [tuple(f"{prefix}{i}" for i in range(len(names))) for prefix in ("", "Column_")]
    return None if names in numbered else names


def traits(fitted: Any) -> Traits:
    name, *options = _field(_booster(fitted), "objective").split(" ")
    link = None if "sqrt" in options else _LINKS.get(name)
    off_target = "it gives scores for ranking" if name in ("lambdarank", "rank_xendcg") else None
    return Traits("lightgbm", link, off_target, name, _field(_booster(fitted), "alpha"))


def keep_rounds(wrapper: Any, binding: Binding) -> None:
    """Cut a pipeline's last step, in place, to the rounds that the spec asks for."""
    wrapper._Booster = _cut(wrapper.booster_, binding)


def _cut(whole: Any, binding: Binding) -> Any:
    """A copy that holds only the rounds that predict."""
    total = whole.current_iteration()
    best = whole.best_iteration if whole.best_iteration > 0 else None
    if best is None and _field(whole, "early_stopping_round") not in ("", "0"):
        best = total  # it was cut when it was saved
    used = binding.choose_rounds(total=total, best=best, default="best")
    return _from_text(whole.model_to_string(num_iteration=used))


def _from_text(text: str) -> Any:
    return require("lightgbm", "lightgbm", "A LightGBM model").Booster(model_str=text)


def _booster(fitted: Any) -> Any:
    return fitted.booster_ if hasattr(type(fitted), "booster_") else fitted


def _field(booster: Any, name: str) -> str:
    """An entry of its header or a parameter, as its text form has it; empty if there is none."""
    match = re.search(rf"(?m)^(?:{name}=(.*)|\[{name}: (.*)\])$", booster.model_to_string(num_iteration=1))
    return "" if match is None else match[1] or match[2] or ""


# The columns that it takes


def needs(fitted: Any) -> list[Need]:
    """For a step of a pipeline, where LightGBM itself turns pandas categories into its codes."""
    booster = _booster(fitted)
    stored, places, seen = booster.pandas_categorical or [], _categorical(booster), _values_seen(booster)
    if not stored:
        return _with_levels(booster, [])
    if len(places) == len(stored) and all(map(_may_be_codes, (seen[i] for i in places), stored)):
        return _with_levels(booster, places)
    return [AS_IS] * int(booster.num_feature())


def _needs_by_values(booster: Any, binding: Binding) -> list[Need]:
    """LightGBM stores the levels of each pandas category, in order, but not the columns that had them.

    An ordered category is not flagged as one, and a column of plain codes may be, so the values must tell.
    """
    table, stored, seen = binding.table, booster.pandas_categorical or [], _values_seen(booster)
    if not stored:
        return _with_levels(booster, [])
    flagged, first = _categorical(booster), table.frame.head(10_000)
    meanings = [set(map(spelling.meaning, levels)) for levels in stored]
    evidence = np.full((len(stored), len(seen)), -np.inf)
    for i, column in enumerate(binding.columns):
        held = set(map(spelling.meaning, first[column].dropna().unique()[:1000]))
        is_category = table.kinds[column] == "categorical"
        # Yes and no may have gone in as 1 and 0, so such words prove less than any others.
        is_yes_no = held <= {"0", "1"} and all(isinstance(level, str) for level in table.levels.get(column, ()))
        by_type = is_category * ((1 if is_yes_no else 20) + (i in flagged))
        for j, levels in enumerate(meanings):
            shared = len(held & levels) / len(held) if held else 0.0
            if _may_be_codes(seen[i], stored[j]) and (shared or is_category or i in flagged):
                all_codes = max(seen[i], default=-1) == len(stored[j]) - 1
                evidence[j, i] = round(100 * shared) + by_type + 5 * all_codes
    leftmost = _best_places(evidence)
    rightmost = [len(seen) - 1 - i for i in reversed(_best_places(evidence[::-1, ::-1]))]
    # Levels that count from 0 are their own codes, so it does not matter which column of numbers had them.
    open_places = [
        list(map(spelling.meaning, levels)) != list(map(str, range(len(levels)))) and bool(seen[left] or seen[right])
        for levels, left, right in zip(stored, leftmost, rightmost, strict=False)
        if left != right
    ]
    if not leftmost or any(open_places):
        raise InputError(
            f"It was trained on {len(stored)} pandas category columns and does not record which. Give exactly "
            "those columns type: categorical under features."
        )
    evidence[:, flagged] += 0.5 / len(stored)
    return _with_levels(booster, _best_places(evidence))


def _best_places(evidence: Floats) -> list[int]:
    """A column for each row, in rising order, with the most evidence in all; the leftmost of equals. Empty if none."""
    totals = evidence.copy()
    for row in range(1, len(totals)):
        totals[row] += np.append(-np.inf, np.maximum.accumulate(totals[row - 1])[:-1])
    if totals[-1].max() == -np.inf:
        return []
    places = [totals.shape[1]]
    for best in totals[::-1]:
        places.append(int(best[: places[-1]].argmax()))
    return places[:0:-1]


def _values_seen(booster: Any) -> list[list[float]]:
    """By column: a category's commoner codes, or a number's least and greatest value; nothing if it is unused."""
    seen = []
    for info in _field(booster, "feature_infos").split(" "):
        values = [] if info == "none" else [float(text) for text in info.strip("[]").split(":")]
        seen.append(values if info.startswith("[") else [code for code in values if code >= 0])
    return seen


def _may_be_codes(seen: list[float], levels: list[Any]) -> bool:
    return all(value.is_integer() and 0 <= value < len(levels) for value in seen)


def _categorical(booster: Any) -> list[int]:
    listed = {int(i) for i in _field(booster, "categorical_feature").split(",") if i.isdecimal()}
    infos = _field(booster, "feature_infos").split(" ")
    return [i for i, info in enumerate(infos) if i in listed or not info.startswith(("[", "none"))]


def _with_levels(booster: Any, places: list[int]) -> list[Need]:
    wanted, seen = [NUMBER] * booster.num_feature(), _values_seen(booster)
    for i in _categorical(booster):
        wanted[i] = Need("number", codes=frozenset(frozenset({int(code)}) for code in seen[i]))
    for i, levels in zip(places, booster.pandas_categorical or (), strict=True):
        wanted[i] = Need("code", tuple(levels))
    return wanted


# Its trees, for the shortcuts


def read_margins(stages: structure.Stages) -> structure.MarginModel:
    treelite, booster = structure.import_treelite(), _booster(stages.estimator)
    if "\nis_linear=1" in (text := booster.model_to_string()):
        raise structure.Unusable("its leaves are linear models")
    decision_types = " ".join(re.findall(r"^decision_type=(.*)$", text, flags=re.MULTILINE)).split()
    if any(int(code) >> 2 == _MISSING_IS_ZERO for code in set(decision_types)):
        raise structure.Unusable("it reads zero as missing")  # which treelite overlooks
    return structure.read_trees(treelite.frontend.from_lightgbm(booster), partial(_encode, booster.pandas_categorical))


def _encode(training_levels: Sequence[Any] | None, features: structure.Matrix, used: Ints) -> Floats:
    columns = structure.float_columns(structure.with_category_codes(features, training_levels), used)
    columns[np.abs(columns) <= _ZERO_THRESHOLD] = 0
    return columns
