"""Suits the params of a `fit` to its data: those that go by column, and penalties that would flatten it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reportgen.arrays import Floats
from reportgen.data.cells import matches
from reportgen.errors import InputError
from reportgen.models.formats.sklearn.estimator_class import nested_estimator
from reportgen.models.formats.sklearn.preprocessing import Encoded

_MONOTONE = ("monotone_constraints", "monotone_constraint", "monotonic_cst", "mc")
# Each holds a value for every column. Beside it stands the value for a column that a mapping leaves out.
_BY_COLUMN: dict[str, Any] = {
    **dict.fromkeys(_MONOTONE, 0),
    **dict.fromkeys(("feature_weights", "feature_contri", "feature_contrib", "feature_penalty", "fc", "fp"), 1),
    **dict.fromkeys(("cegb_penalty_feature_lazy", "cegb_penalty_feature_coupled"), 0),
    **dict.fromkeys(("first_feature_use_penalties", "per_object_feature_penalties"), 0),
    "max_bin_by_feature": 255,
    "feature_types": "q",
    "lower_bounds": -np.inf,
    "upper_bounds": np.inf,
}
_GROUPS = ("interaction_constraints", "interaction_cst")
_CATEGORIES = (
    "categorical_features", "categorical_feature", "categorical_column", "cat_features", "cat_feature", "cat_column",
)  # fmt: skip
_CANNOT_MOVE = (
    "text_features", "embedding_features", "per_float_feature_quantization", "input_borders", "forcedbins_filename",
    "forcedsplits_filename", "forced_splits_filename", "forced_splits_file", "forced_splits", "fs", "transformers",
    "P1", "P2", "A_ineq", "start_params",
)  # fmt: skip
_KEYWORDS = ("from_dtype", "auto", "pairwise", "no_interactions", "identity", "")
_SEARCHES = ("param_grid", "param_distributions")
_TWEEDIE_POWERS = {"PoissonRegressor": 1, "GammaRegressor": 2, "TweedieRegressor": 0}


@dataclass(frozen=True)
class Training:
    columns: Sequence[str]  # as the user counts them
    encoded: Sequence[Encoded]  # as the estimator gets them
    answers: Any
    weights: Floats | None
    notes: list[str]

    def places(self, column: int) -> list[int]:
        return [place for place, encoded in enumerate(self.encoded) if encoded.source == column]


def suited(path: str, params: Mapping[str, Any], training: Training) -> dict[str, Any]:
    """The params of the class at `path`, and of the estimators among them, as they apply to the encoded columns."""
    given = {key: _suited_value(key, value, training) for key, value in params.items()}
    return _light_penalty(path, params, training) | given


def _suited_value(key: str, value: Any, training: Training) -> Any:
    if nested := nested_estimator(key, value):
        return {"fit": nested[0], "params": suited(*nested, training)}
    name = key.split("__")[-1]
    if value is None or (isinstance(value, str) and value in _KEYWORDS):
        return value
    if name in (*_BY_COLUMN, *_GROUPS, *_CATEGORIES, "ignored_features"):
        try:
            return _moved(name, _parsed(value) if isinstance(value, str) else value, training)
        except TypeError as error:
            raise InputError(f"{name} must go by column, as a list or a mapping, and is {value!r}.") from error
    if name in _CANNOT_MOVE and [encoded.source for encoded in training.encoded] != [*range(len(training.columns))]:
        raise InputError(f"{name} goes by column, and encoding moves the columns. Train it yourself and give its file.")
    if isinstance(value, Mapping) and name in _SEARCHES:
        return {inner: [_suited_value(inner, item, training) for item in items] for inner, items in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_suited_value(key if name in _SEARCHES else "", item, training) for item in value)
    return value


def _parsed(text: str) -> Any:
    """The boosters also take texts: "(0, -1)", "[[0, 1], [2]]", "[0,1],[2]", "0,-1" and "income:-1,2:1"."""
    try:
        items = json.loads(f"[{text.replace('(', '[').replace(')', ']').replace(',]', ']')}]")
    except ValueError:
        items = [item.strip() for item in text.removeprefix("name:").strip("()").split(",")]
        pairs = [item.rpartition(":") for item in items]
        return {name: _parsed(value)[0] for name, _, value in pairs} if all(pair[1] for pair in pairs) else items
    return items[0] if len(items) == 1 and isinstance(items[0], list) else items


def _moved(name: str, value: Any, training: Training) -> Any:
    def places(columns: Sequence[Any]) -> list[int]:
        return [place for column in columns for place in training.places(_position(name, column, training))]

    if name in _BY_COLUMN:
        return _for_each_place(name, value, training)
    if name in _GROUPS:
        groups = value if all(isinstance(group, list | tuple) for group in value) else [value]
        return [places(group) for group in groups]
    if value and all(isinstance(item, bool) for item in value):
        value = [column for column, chosen in enumerate(_one_each(name, value, training)) if chosen]
    if name not in _CATEGORIES:
        return places(value)
    # The data's own categories are one-hot encoded already.
    codes = [place for place in places(value) if training.encoded[place].part == "number"]
    if codes and name == "cat_features":
        column = training.columns[training.encoded[codes[0]].source]
        raise InputError(f"{name} lists '{column}', which is read as a number. Give it type: categorical.")
    return codes or None


def _for_each_place(name: str, value: Any, training: Training) -> Any:
    neutral = _BY_COLUMN[name]
    if isinstance(value, Mapping):
        given = {_position(name, column, training): item for column, item in value.items()}
    else:
        given = dict(enumerate(_one_each(name, value, training)))
    moved = []
    for encoded in training.encoded:
        item = given.get(encoded.source, neutral)
        if name in _MONOTONE and item and encoded.part != "number":
            if encoded.part == "level":
                column = training.columns[encoded.source]
                raise InputError(
                    f"{name} gives a direction to '{column}', whose levels have no order. "
                    f"The columns are, in order: {', '.join(training.columns)}."
                )
            item *= {"yes": 1, "no": -1, "missing": 0}[encoded.part]
        elif encoded.part != "number" and name == "feature_types":
            item = neutral
        if encoded.part == "missing" and name.endswith("_bounds"):
            item = neutral
        moved.append(item)
    return moved


def _one_each(name: str, values: Sequence[Any], training: Training) -> Sequence[Any]:
    if len(values) != len(training.columns):
        raise InputError(
            f"{name} has {len(values)} entries, and needs one for each column, in order: {', '.join(training.columns)}."
        )
    return values


def _position(name: str, column: Any, training: Training) -> int:
    if isinstance(column, str) and len(found := matches(column, training.columns)) == 1:
        return training.columns.index(found[0])
    if str(column).isdecimal() and int(column) < len(training.columns):
        return int(column)
    raise InputError(f"{name} names {column!r}, and the columns are, counted from 0: {', '.join(training.columns)}.")


def _light_penalty(path: str, params: Mapping[str, Any], training: Training) -> dict[str, Any]:
    """These classes weigh `alpha=1` against the mean loss, so that no number of rows could outweigh it.

    In its place they get a penalty that weighs as much as one row, whatever the target's unit.
    """
    name = path.replace(":", ".").rpartition(".")[2]
    if not path.startswith("sklearn.") or training.answers.dtype.kind != "f":
        return {}
    defaults: dict[str, Any] = {}
    if name in _TWEEDIE_POWERS:
        power, link = params.get("power", _TWEEDIE_POWERS[name]), params.get("link", "auto")
        if not isinstance(power, int | float):
            return {}
        mean = float(np.average(np.abs(training.answers), weights=training.weights)) or 1.0
        has_log_link = link == "log" or (link == "auto" and power > 0)
        curvature = mean ** (2 - power if has_log_link else -power)  # of a row's loss, in its margin
        # The default tolerance is absolute too: on small rates, training would stop before its first step.
        defaults = {"tol": 1e-7 * mean ** (2 - power if has_log_link else 1 - power), "max_iter": 1000}
    elif name in ("Lasso", "LassoLars", "ElasticNet"):
        curvature = min(float(training.answers.std()), 1.0)
    elif name == "QuantileRegressor":
        curvature = 1.0
    else:
        return {}
    if "alpha" not in params:
        defaults["alpha"] = curvature / len(training.answers)
        training.notes.append(f"The penalty alpha of {name} was set to {defaults['alpha']:.2g}, the weight of one row.")
    return defaults
