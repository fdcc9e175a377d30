"""XGBoost: native JSON and UBJSON files, Boosters and the scikit-learn wrappers."""

import json
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np

from reportgen.errors import InputError, require
from reportgen.models.formats.rounds import choose_rounds, rounds_error
from reportgen.models.formats.xgboost.versions import check_file, is_json
from reportgen.models.inputs.converters import inputs_for
from reportgen.models.model import FLOAT32, Link, Model
from reportgen.models.opened import Binding, Need, Opened
from reportgen.models.outputs.assemble import Returns, assemble
from reportgen.models.outputs.own_labels import OwnLabels, several_labels
from reportgen.results.base import Assumption

_LINKS: dict[str, Link] = {
    "binary:logistic": "logit",
    "binary:logitraw": "identity",
    "count:poisson": "log",
    "reg:absoluteerror": "identity",
    "reg:gamma": "log",
    "reg:logistic": "logit",
    "reg:pseudohubererror": "identity",
    "reg:quantileerror": "identity",
    "reg:squarederror": "identity",
    "reg:tweedie": "log",
    "survival:aft": "log",
    "survival:cox": "log",
}


def read(path: Path, folder: Path, usual_rounds: Literal["best", "all"] | None = None) -> Opened:
    xgboost = require("xgboost", "xgboost", "An XGBoost model")
    content = path.read_bytes()
    if not content.lstrip().startswith(b"{"):
        raise InputError(f"{path.name} is not an XGBoost model in JSON or UBJSON. Save it with save_model.")
    mismatches = check_file(content)
    booster = xgboost.Booster(model_file=bytearray(content.strip() if is_json(content) else content))
    return replace(wrap(booster, usual_rounds), version_mismatches=mismatches)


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


def wrap(fitted: Any, usual_rounds: Literal["best", "all"] | None = None) -> Opened:
    """`usual_rounds` is what predicts where the model is in use, if that is known."""
    whole = _booster(fitted)
    config = _config(whole)
    objective = config["objective"]["name"]
    is_wrapper = fitted is not whole
    saved_as = json.loads(whole.attr("scikit_learn") or "{}").get("_estimator_type")
    if is_wrapper:
        saved_as = "classifier" if hasattr(fitted, "predict_proba") else "regressor"
        usual_rounds = "best"
    if objective.startswith("binary:") and int(config["learner_model_param"].get("num_target", 1)) > 1:
        raise several_labels()
    description = type(fitted).__name__ if is_wrapper else "XGBoost booster"

    def adapt(binding: Binding) -> Model:
        booster = _cut(whole, binding, usual_rounds)
        own_labels = None
        if is_wrapper and saved_as == "classifier":
            rounds = (0, 0) if _is_linear(whole) else (0, booster.num_boosted_rounds())
            own_labels = OwnLabels(partial(fitted.predict, validate_features=False, iteration_range=rounds))
        model = assemble(
            binding,
            description,
            inputs_for(binding, needs(fitted), "float32"),
            _Predict(booster, _is_linear(whole), objective == "multi:softmax"),
            _returns(objective, saved_as),
            own_labels=own_labels,
            precision=FLOAT32,
            link=link(fitted),
            has_rounds=True,
            off_target=off_target_reason(fitted),
        )
        return replace(model, estimator=booster)

    return Opened(adapt, column_names(fitted), whole.num_features(), modules=frozenset({"xgboost"}))


def keep_rounds(wrapper: Any, binding: Binding) -> None:
    """Cut a pipeline's last step, in place, to the rounds and the offset that the spec asks for."""
    wrapper._Booster = _cut(wrapper.get_booster(), binding, "best")


def _cut(whole: Any, binding: Binding, usual_rounds: Literal["best", "all"] | None) -> Any:
    """A copy that holds only the rounds that predict, on one thread."""
    total = whole.num_boosted_rounds()
    best_iteration = whole.attr("best_iteration")
    best = None if best_iteration is None else int(best_iteration) + 1
    if _is_linear(whole):
        if binding.spec.rounds not in (None, "all"):
            raise rounds_error(binding, "A linear booster keeps only the sum of all its rounds. Remove rounds.")
        used = total
    else:
        used = choose_rounds(binding, total=total, best=best, default=usual_rounds or "best")
    if used < total and usual_rounds is None and binding.spec.rounds is None:
        binding.assumptions.append(
            Assumption(
                message=f"Only the first {used} of its {total} rounds are used, up to the one that it records as "
                "best. XGBoost's scikit-learn classes predict that way, but a Booster predicts with all rounds.",
                advice=f"Set models.{binding.name}.rounds to best or all, or name recorded predictions under "
                f"models.{binding.name}.scores.",
            )
        )
    booster = whole[:used] if used < total else whole.copy()
    booster.set_attr(best_iteration=None, best_score=None)  # or whatever reads it would cut it again
    if binding.spec.offset and link(whole) == "log":
        booster = _without_base_score(booster)
    booster.set_param({"nthread": 1, "device": "cpu"})
    return booster


def base_score(fitted: Any) -> float:
    """Where the predictions of a booster with one output start, on their own scale."""
    return float(_config(_booster(fitted))["learner_model_param"]["base_score"].strip("[]"))


def _without_base_score(booster: Any) -> Any:
    """A base margin replaces the base score. Under a log link, a base score of 1 is a base margin of 0."""
    saved = json.loads(booster.save_raw("json"))
    saved["learner"]["learner_model_param"]["base_score"] = "[1E0]"
    return type(booster)(model_file=bytearray(json.dumps(saved), "ascii"))


def link(fitted: Any) -> Link | None:
    if callable(getattr(fitted, "objective", None)):
        return None
    return _LINKS.get(_objective(fitted))


def off_target_reason(fitted: Any) -> str | None:
    objective = _objective(fitted)
    if objective.startswith("rank:"):
        return "it gives scores for ranking"
    return "it predicts hazard ratios" if objective == "survival:cox" else None


def _config(booster: Any) -> Any:
    return json.loads(booster.save_config())["learner"]


def _objective(fitted: Any) -> str:
    return str(_config(_booster(fitted))["objective"]["name"])


def _is_linear(booster: Any) -> bool:
    return bool(_config(booster)["gradient_booster"]["name"] == "gblinear")


def _returns(objective: str, saved_as: str | None) -> Returns:
    if objective in ("binary:logitraw", "binary:hinge"):
        return "scores"
    if objective == "binary:logistic" and saved_as == "regressor":
        return "probabilities or values"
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
