"""CatBoost: native .cbm files and fitted objects."""

import json
import re
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from reportgen.core.errors import InputError, require
from reportgen.data.table import label
from reportgen.models.classes import OwnLabels, several_labels
from reportgen.models.files import mismatch
from reportgen.models.inputs import inputs_for
from reportgen.models.model import NOT_FITTED, NUMBER, Binding, Link, Model, Need, Opened, private_copy
from reportgen.models.outputs import assemble, choose_rounds

_LINKS: dict[str, Link] = {
    **dict.fromkeys(("CrossEntropy", "Logloss"), "logit"),
    **dict.fromkeys(("Poisson", "Tweedie"), "log"),
    **dict.fromkeys(("Expectile", "Huber", "MAE", "MAPE", "Quantile", "RMSE"), "identity"),
}
_RANKING_LOSSES = ("LambdaMart", "PairLogit", "Query", "Stochastic", "YetiRank")
_HASH_MULTIPLIER = 0x4906BA494954CB65  # a table of counts keys a level by its hash times the square of this


def read(path: Path, folder: Path, saved_as: str = "cbm") -> Opened:
    return wrap(_library().CatBoost().load_model(str(path), format=saved_as))


def wrap(fitted: Any) -> Opened:
    if not fitted.is_fitted():
        raise InputError(NOT_FITTED)
    catboost = _library()
    if _loss(fitted) in ("MultiLogloss", "MultiCrossEntropy"):
        raise several_labels()
    classes = list(fitted.classes_) if fitted.classes_ is not None and len(fitted.classes_) else None
    is_classifier = classes is not None or link(fitted) == "logit"
    if is_classifier:
        prediction_type = "Probability"
    elif link(fitted) == "log":
        prediction_type = "Exponent"  # a file loads as the base class, which would leave these on the log scale
    else:
        prediction_type = "RawFormulaVal"
    description = "CatBoost model" if type(fitted) is catboost.CatBoost else type(fitted).__name__

    def adapt(binding: Binding) -> Model:
        booster = fitted if binding.spec.rounds is None else fitted.copy()
        keep_rounds(booster, binding)
        predict = partial(catboost.CatBoost.predict, booster, thread_count=1)
        wanted = needs(fitted)
        model = assemble(
            binding,
            description,
            inputs_for(binding, wanted, "float32" if set(wanted) == {NUMBER} else "frame"),
            partial(predict, prediction_type=prediction_type),
            "probabilities" if is_classifier else "values",
            classes,
            estimator=booster,
            own_labels=OwnLabels(partial(predict, prediction_type="Class")) if is_classifier else None,
            link=link(fitted),
            has_rounds=True,
            off_target=off_target_reason(fitted),
        )
        binding.unseen_levels.update(_unseen_levels(fitted, model, binding))
        return model

    saved = re.search(r"tags/v([\d.]+)", " ".join(_metadata(fitted, "catboost_version_info")))
    return Opened(
        adapt,
        column_names(fitted),
        len(fitted.feature_names_),
        modules=frozenset({"catboost"}),
        version_mismatches=mismatch("catboost", saved[1] if saved else None, catboost.__version__),
    )


def column_names(fitted: Any) -> tuple[str, ...] | None:
    names = tuple(fitted.feature_names_)
    return None if all(name in ("", str(i)) for i, name in enumerate(names)) else names


def needs(fitted: Any) -> list[Need]:
    texts = {*fitted.get_cat_feature_indices(), *fitted.get_text_feature_indices()}
    return [Need("hashed") if i in texts else NUMBER for i in range(len(fitted.feature_names_))]


def link(fitted: Any) -> Link | None:
    return _LINKS.get(_loss(fitted))


def off_target_reason(fitted: Any) -> str | None:
    loss = _loss(fitted)
    if loss.startswith(_RANKING_LOSSES):
        return "it gives scores for ranking"
    return "it predicts on a log scale" if loss in ("Cox", "SurvivalAft") else None


def keep_rounds(fitted: Any, binding: Binding) -> None:
    """Cut it, in place, to the rounds that the spec asks for. CatBoost itself predicts with all that it holds."""
    best = None if fitted.best_iteration_ is None else fitted.best_iteration_ + 1
    used = choose_rounds(binding, total=fitted.tree_count_, best=best, default="all")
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


def _unseen_levels(fitted: Any, model: Model, binding: Binding) -> dict[str, list[str]]:
    """By column, the data's levels that its tables of counts lack. It keeps none for a one-hot encoded column."""
    places = fitted.get_cat_feature_indices()
    if not places or fitted.get_text_feature_indices() or fitted.get_embedding_feature_indices():
        return {}  # CatBoost exports no model with those
    frame = binding.table.frame[list(binding.columns)]
    rows = frame[~pd.DataFrame({i: frame.iloc[:, i].duplicated() for i in places}).all(axis=1)]
    inputs = model.prepare(private_copy(rows))
    inputs = inputs.fillna({inputs.columns[i]: "" for i in places})
    with TemporaryDirectory() as folder:
        file = Path(folder, "model.json")
        fitted.save_model(str(file), format="json", pool=_library().Pool(inputs, cat_features=places, thread_count=1))
        saved = json.loads(file.read_bytes())
    hashes = {entry["value"]: entry["hash"] for entry in saved["features_info"].get("cat_features_hash", ())}
    counted: dict[int, set[int]] = {}
    for key, counts in saved.get("ctr_data", {}).items():
        first, *combined_with = json.loads(key)["identifier"]
        if not combined_with and first["combination_element"] == "cat_feature_value":
            keys = map(int, counts["hash_map"][:: counts["hash_stride"]])
            counted.setdefault(places[first["cat_feature_index"]], set()).update(keys)
    unseen = {}
    for i, known in counted.items():
        levels = {
            label(level)
            for level, text in zip(rows.iloc[:, i], inputs.iloc[:, i], strict=True)
            if not pd.isna(level) and text in hashes and _count_key(hashes[text]) not in known
        }
        if levels:
            unseen[binding.columns[i]] = sorted(levels)
    return unseen


def _count_key(level_hash: int) -> int:
    signed = (level_hash + 2**31) % 2**32 - 2**31
    return _HASH_MULTIPLIER**2 * signed % 2**64
