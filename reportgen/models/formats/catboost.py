"""CatBoost: native .cbm files and fitted objects."""

import json
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from reportgen.core.errors import InputError, require
from reportgen.data.table import label
from reportgen.models.files import mismatch
from reportgen.models.inputs import Inputs, inputs_for
from reportgen.models.model import NUMBER, Binding, Link, Model, Need, Opened, Traits, private_copy
from reportgen.models.outputs import NOT_FITTED, SEVERAL_LABELS, OwnLabels, Returns, assemble

_LINKS: dict[str, Link] = {
    **dict.fromkeys(("CrossEntropy", "Logloss"), "logit"),
    **dict.fromkeys(("Poisson", "Tweedie"), "log"),
    **dict.fromkeys(("Expectile", "Huber", "MAE", "MAPE", "Quantile", "RMSE"), "identity"),
}
_RANKING_LOSSES = ("LambdaMart", "PairLogit", "Query", "Stochastic", "YetiRank")
_OFF_TARGET = dict.fromkeys(("Cox", "SurvivalAft"), "it predicts on a log scale")
_HASH_MULTIPLIER = 0x4906BA494954CB65  # a table of counts keys a level by its hash times the square of this


def read(path: Path, folder: Path, saved_as: str = "cbm") -> Opened:
    return wrap(_library().CatBoost().load_model(str(path), format=saved_as))


def wrap(fitted: Any) -> Opened:
    if not fitted.is_fitted():
        raise InputError(NOT_FITTED)
    catboost, own = _library(), traits(fitted)
    if _loss(fitted) in ("MultiLogloss", "MultiCrossEntropy"):
        raise InputError(SEVERAL_LABELS)
    classes = list(fitted.classes_) if fitted.classes_ is not None and len(fitted.classes_) else None
    is_classifier = classes is not None or own.link == "logit"
    returns: Returns = "probabilities" if is_classifier else "values"
    # A file loads as the base class, which would leave a prediction on the log scale.
    scale = "Probability" if is_classifier else "Exponent" if own.link == "log" else "RawFormulaVal"
    description = "CatBoost model" if type(fitted) is catboost.CatBoost else type(fitted).__name__

    def adapt(binding: Binding) -> Model:
        booster = fitted if binding.spec.rounds is None else fitted.copy()
        keep_rounds(booster, binding)
        predict = partial(catboost.CatBoost.predict, booster, thread_count=1, prediction_type=scale)
        labels = OwnLabels(partial(predict, prediction_type="Class")) if is_classifier else None
        prepare = inputs_for(binding, needs(fitted), "float32" if set(needs(fitted)) == {NUMBER} else "frame")
        model = assemble(binding, description, prepare, predict, returns, own, classes, booster, labels)
        return replace(model, unseen_levels=_unseen_levels(fitted, prepare, binding))

    saved = re.search(r"tags/v([\d.]+)", " ".join(_metadata(fitted, "catboost_version_info")))
    mismatches = mismatch("catboost", saved[1] if saved else None, catboost.__version__)
    width, modules = len(fitted.feature_names_), frozenset({"catboost"})
    return Opened(adapt, column_names(fitted), width, modules=modules, version_mismatches=mismatches)


def column_names(fitted: Any) -> tuple[str, ...] | None:
    names = tuple(fitted.feature_names_)
    return None if all(name in ("", str(i)) for i, name in enumerate(names)) else names


def needs(fitted: Any) -> list[Need]:
    texts = {*fitted.get_cat_feature_indices(), *fitted.get_text_feature_indices()}
    return [Need("hashed") if i in texts else NUMBER for i in range(len(fitted.feature_names_))]


def traits(fitted: Any) -> Traits:
    name = _loss(fitted)
    off_target = "it gives scores for ranking" if name.startswith(_RANKING_LOSSES) else _OFF_TARGET.get(name)
    loss = json.loads(dict(fitted.get_metadata()).get("params") or "{}").get("loss_function", {})
    level = loss.get("params", {}).get("alpha", 0.5)
    return Traits("catboost", _LINKS.get(name), off_target, loss.get("type", "").lower(), level)


def keep_rounds(fitted: Any, binding: Binding) -> None:
    """Cut it, in place, to the rounds that the spec asks for. CatBoost itself predicts with all that it holds."""
    best = None if fitted.best_iteration_ is None else fitted.best_iteration_ + 1
    used = binding.choose_rounds(total=fitted.tree_count_, best=best, default="all")
    if used < fitted.tree_count_:
        fitted.shrink(used)


def _library() -> Any:
    return require("catboost", "catboost", "A CatBoost model")


def _loss(fitted: Any) -> str:
    """The name of its loss function; empty for a sum of models that differ in it."""
    losses = {json.loads(text).get("loss_function", {}).get("type", "") for text in _metadata(fitted, "params")}
    return str(losses.pop()) if len(losses) == 1 else ""


def _metadata(fitted: Any, name: str) -> list[str]:
    """Its own entry or, for what sum_models made, those of its parts, which have keys such as model0:params."""
    entries = dict(fitted.get_metadata())
    if entries.get(name):
        return [entries[name]]
    return [entries[key] for key in sorted(entries) if key.endswith(f":{name}") and entries[key]]


def _unseen_levels(fitted: Any, prepare: Inputs, binding: Binding) -> dict[str, list[str]]:
    """By column, the data's levels that its tables of counts lack. It keeps none for a one-hot encoded column."""
    places = fitted.get_cat_feature_indices()
    if not places or fitted.get_text_feature_indices() or fitted.get_embedding_feature_indices():
        return {}  # CatBoost exports no model with those
    frame = binding.table.frame[list(binding.columns)]
    rows = frame[~pd.DataFrame({i: frame.iloc[:, i].duplicated() for i in places}).all(axis=1)]
    inputs = prepare(private_copy(rows))
    inputs = inputs.fillna({inputs.columns[i]: "" for i in places})
    with TemporaryDirectory() as folder:
        file = Path(folder, "model.json")
        fitted.save_model(str(file), format="json", pool=_library().Pool(inputs, cat_features=places, thread_count=1))
        saved = json.loads(file.read_bytes())
    count_keys = {
        entry["value"]: _HASH_MULTIPLIER**2 * ((entry["hash"] + 2**31) % 2**32 - 2**31) % 2**64  # the hash is signed
        for entry in saved["features_info"].get("cat_features_hash", ())
    }
    counted: dict[int, set[int]] = {}
    for key, counts in saved.get("ctr_data", {}).items():
        first, *combined_with = json.loads(key)["identifier"]
        if not combined_with and first["combination_element"] == "cat_feature_value":
            keys = map(int, counts["hash_map"][:: counts["hash_stride"]])
            counted.setdefault(places[first["cat_feature_index"]], set()).update(keys)
    unseen = {}
    for i, known in counted.items():
        is_unseen = inputs.iloc[:, i].isin([text for text, key in count_keys.items() if key not in known])
        if levels := set(map(label, rows.iloc[is_unseen.to_numpy(), i].dropna())):
            unseen[binding.columns[i]] = sorted(levels)
    return unseen
