"""XGBoost: native JSON and UBJSON files, Boosters and the scikit-learn wrappers."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np

from reportgen.data.table import label
from reportgen.errors import InputError, require
from reportgen.models.formats.rounds import choose_rounds, rounds_error
from reportgen.models.formats.xgboost.missing import doubt_marker
from reportgen.models.formats.xgboost.versions import check_file, is_json
from reportgen.models.inputs.converters import inputs_for
from reportgen.models.model import FLOAT32, Link, Model
from reportgen.models.opened import Binding, Doubt, Need, Opened
from reportgen.models.outputs.assemble import Returns, assemble
from reportgen.models.outputs.own_labels import OwnLabels, several_labels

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
    if usual_rounds is None and booster.attr("scikit_learn"):
        usual_rounds = "best"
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


def wrap(fitted: Any, usual_rounds: Literal["best", "all"] | None = "all") -> Opened:
    """`usual_rounds` is what predicts where the model is in use, if that is known: a Booster takes them all."""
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
            inputs_for(binding, needs(fitted, missing_marker(fitted, binding)), "float32"),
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
    if best is not None and best < total and usual_rounds != "best" and not _is_linear(whole):
        question = (
            f"It holds {total} rounds and records round {best} as the best. XGBoost's scikit-learn classes stop "
            "there and a Booster predicts with all, and the file does not say which is in use."
        )
        binding.doubt(Doubt("rounds", ("all", "best"), question, has_default=bool(usual_rounds), target_tells=False))
    booster = whole[:used] if used < total else whole.copy()
    booster.set_attr(best_iteration=None, best_score=None)  # or whatever reads it would cut it again
    if binding.spec.offset and link(whole) == "log":
        booster = _without_base_score(booster)
    booster.set_param({"nthread": 1, "device": "cpu"})
    return booster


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


def needs(fitted: Any, marker: float | None = None) -> list[Need]:
    booster = _booster(fitted)
    marker = _own_marker(fitted) if marker is None else marker
    number = Need("number", missing=None if np.isnan(marker) else marker)
    types = booster.feature_types or ["float"] * booster.num_features()
    if "c" not in types:
        return [number] * len(types)
    forest = _forest(booster)
    stored = forest.get("cats", {}).get("enc") or [{}] * len(types)
    codes = _split_codes(forest.get("trees", ()))
    wanted = []
    for position, (kind, entry) in enumerate(zip(types, stored, strict=True)):
        levels = _levels(entry)
        # XGBoost 3.1 and 3.2 cut UTF-8 bytes at character offsets, which garbles levels from the first non-ASCII one.
        garbled = any(isinstance(level, str) and not level.isascii() for level in levels or ())
        category = Need("code", levels, number.missing, codes=frozenset(codes[position]), maybe_garbled=garbled)
        wanted.append(category if kind == "c" else number)
    return wanted


def _own_marker(fitted: Any) -> float:
    marker = getattr(fitted, "missing", None)
    return np.nan if marker is None else float(marker)


def missing_marker(fitted: Any, binding: Binding) -> float:
    """The number that it reads as missing, or NaN."""
    own = _own_marker(fitted)
    if binding.spec.missing is None:
        if np.isnan(own):
            doubt_marker(binding, _forest(_booster(fitted)).get("trees", ()), only_zero=hasattr(fitted, "missing"))
        return own
    marker = float(binding.spec.missing)
    if not np.isnan(own) and marker != own:
        message = f"It records {label(own)} as its missing value. Remove missing."
        raise InputError(message, ("models", binding.name, "missing"))
    if not np.isnan(marker):
        binding.notes.append(f"It reads {label(marker)} as a missing value.")
    return marker


def _forest(booster: Any) -> Any:
    saved = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    return saved.get("gbtree", saved)["model"]


def _split_codes(trees: Sequence[Any]) -> dict[int, set[frozenset[int]]]:
    """By column, the codes that each of its splits sends to the right."""
    codes = defaultdict(set)
    for tree in trees:
        spans = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
        for node, start, size in spans:
            codes[tree["split_indices"][node]].add(frozenset(tree["categories"][start : start + size]))
    return codes


def _levels(stored: dict[str, Any]) -> tuple[Any, ...] | None:
    values = stored.get("values")
    if not values or "offsets" not in stored:
        return tuple(values) if values else None
    content = bytes(byte % 256 for byte in values)
    try:
        return tuple(content[start:end].decode() for start, end in pairwise(stored["offsets"]))
    except UnicodeDecodeError:
        return None
