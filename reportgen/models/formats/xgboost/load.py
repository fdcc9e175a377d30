"""XGBoost: native JSON and UBJSON files, Boosters and the scikit-learn wrappers."""

import json
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from reportgen.errors import InputError, require
from reportgen.models.assemble import FLOAT32, Returns, assemble
from reportgen.models.inputs import inputs_for
from reportgen.models.model import Model
from reportgen.models.opened import Binding, Need, Opened
from reportgen.models.versions import mismatch


def read(path: Path, folder: Path) -> Opened:
    xgboost = require("xgboost", "xgboost", "An XGBoost model")
    content = path.read_bytes()
    if not content.lstrip().startswith(b"{"):
        raise InputError(f"{path.name} is not an XGBoost model in JSON or UBJSON. Save it with save_model.")
    opened = wrap(xgboost.Booster(model_file=bytearray(content.strip() if _is_json(content) else content)))
    saved = ".".join(map(str, _saved_version(content)))
    installed = ".".join(xgboost.__version__.split(".")[:3])
    return replace(opened, version_mismatches=mismatch("xgboost", saved, installed))


def _is_json(content: bytes) -> bool:
    return content.lstrip()[1:].lstrip().startswith(b'"')


def _saved_version(content: bytes) -> list[int]:
    if _is_json(content):
        return list(json.loads(content).get("version", ()))
    # The last entry of a UBJSON model: an array of three one-byte integers.
    _, found, tail = content[-64:].partition(b"version[#L" + (3).to_bytes(8))
    return list(tail[1:6:2]) if found else []


@dataclass(frozen=True)
class _Predict:
    booster: Any
    linear: bool
    softmax: bool  # multi:softmax predicts labels, so its probabilities come from the margins

    def __call__(self, inputs: Any) -> Any:
        if self.linear:
            matrix = require("xgboost", "xgboost", "An XGBoost model").DMatrix(inputs, nthread=1)
            raw = self.booster.predict(matrix, output_margin=self.softmax, validate_features=False)
        else:
            kind = "margin" if self.softmax else "value"
            raw = self.booster.inplace_predict(inputs, predict_type=kind, validate_features=False)
        if not self.softmax:
            return raw
        from scipy.special import softmax

        return softmax(raw.astype(np.float64), axis=1)


def wrap(fitted: Any) -> Opened:
    whole = _booster(fitted)
    config = json.loads(whole.save_config())["learner"]
    objective, linear = config["objective"]["name"], config["gradient_booster"]["name"] == "gblinear"
    rounds, best = whole.num_boosted_rounds(), whole.attr("best_iteration")
    used = rounds if best is None or linear else min(int(best) + 1, rounds)
    booster = whole[:used] if used < rounds else whole.copy()
    booster.set_param({"nthread": 1, "device": "cpu"})
    is_wrapper = fitted is not whole
    saved_as = json.loads(whole.attr("scikit_learn") or "{}").get("_estimator_type")
    if is_wrapper:
        saved_as = "classifier" if hasattr(fitted, "predict_proba") else "regressor"
    description = type(fitted).__name__ if is_wrapper else "XGBoost booster"

    def adapt(binding: Binding) -> Model:
        if best is not None and not linear:
            binding.notes.append(f"It stopped early, so the first {used} of its {rounds} rounds are used.")
        prepare = inputs_for(binding, needs(fitted), "float32")
        predict = _Predict(booster, linear, objective == "multi:softmax")
        model = assemble(binding, description, prepare, predict, _returns(objective, saved_as))
        return replace(model, estimator=booster, precision=FLOAT32)

    return Opened(adapt, column_names(fitted), whole.num_features(), modules=frozenset({"xgboost"}))


def _returns(objective: str, saved_as: str | None) -> Returns:
    if objective in ("binary:logitraw", "binary:hinge"):
        return "scores"
    if objective.startswith(("binary:", "multi:")):
        return "probabilities"
    if objective == "reg:logistic" and saved_as != "regressor":
        return "probabilities" if saved_as == "classifier" else "unknown"
    return "values"


def _booster(fitted: Any) -> Any:
    return fitted.get_booster() if hasattr(fitted, "get_booster") else fitted


def column_names(fitted: Any) -> tuple[str, ...] | None:
    booster = _booster(fitted)
    names = tuple(booster.feature_names or ())
    numbered = [tuple(f"{prefix}{i}" for i in range(booster.num_features())) for prefix in ("", "f")]
    return None if not names or names in numbered else names


def needs(fitted: Any) -> list[Need]:
    booster = _booster(fitted)
    marker = getattr(fitted, "missing", None)
    number = Need("number", missing=None if marker is None or np.isnan(marker) else float(marker))
    types = booster.feature_types or ["float"] * booster.num_features()
    if "c" not in types:
        return [number] * len(types)
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    stored = trees.get("gbtree", trees)["model"].get("cats", {}).get("enc") or [{}] * len(types)
    return [Need("code", _levels(entry)) if kind == "c" else number for kind, entry in zip(types, stored, strict=True)]


def _levels(stored: dict[str, Any]) -> tuple[Any, ...] | None:
    values = stored.get("values")
    if not values or "offsets" not in stored:
        return tuple(values) if values else None
    # XGBoost 3.2 cuts UTF-8 bytes at character offsets, which garbles every level after a non-ASCII one.
    if not all(0 <= byte < 128 for byte in values):
        return None
    return tuple(bytes(values[start:end]).decode() for start, end in pairwise(stored["offsets"]))
