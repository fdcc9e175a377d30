"""What a model's predictions say of the target: whether they can be set against it, and what of it they aim at."""

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.data.table import label
from reportgen.errors import InputError
from reportgen.models.formats.sklearn.pipelines import final_step
from reportgen.models.model import Model
from reportgen.models.opened import Binding
from reportgen.models.parts import library_of

_MEDIAN_LOSSES = ("absolute_error", "median", "reg:absoluteerror", "regression_l1", "mae")


def is_comparable(model: Model, target: pd.Series) -> bool:
    """Whether the model's outputs speak of this target at all."""
    if model.off_target:
        return False
    if model.classifier:
        return len(model.outputs) > 1 and {label(value) for value in target.dropna().unique()} <= set(model.outputs)
    return bool(pd.api.types.is_numeric_dtype(target))


def why_not_comparable(model: Model, target: pd.Series) -> str | None:
    """Why the model's predictions say nothing of this target, as a clause; None if they do."""
    if is_comparable(model, target):
        return None
    if model.off_target:
        return model.off_target
    if model.classifier:
        return f"that column holds values that are none of its classes ({', '.join(model.outputs)})"
    return "it returns a plain number, and that column holds none. If it returns a probability, set output.class"


def observed(model: Model, target: pd.Series) -> Floats:
    """The target in the shape of the predictions, rows × outputs: its values, or an indicator for each class."""
    if not model.classifier:
        return np.asarray(target.to_numpy(dtype=np.float64, na_value=np.nan)[:, None])
    codes, classes = pd.factorize(target)
    indicators = [[float(label(value) == output) for output in model.outputs] for value in classes]
    by_code: Floats = np.array([*indicators, [np.nan] * len(model.outputs)])
    return np.asarray(by_code[codes])


def errors(model: Model, predictions: Floats, target: pd.Series) -> Floats:
    """How wrong each row's prediction is; NaN where the target is missing."""
    truth = observed(model, target)
    if model.classifier:
        return np.asarray(1 - (predictions * truth).sum(axis=1))
    return np.asarray(np.abs(predictions - truth)[:, 0])


def with_aim(model: Model, binding: Binding) -> Model:
    """The model, with the quantile or the expectile that it predicts, if the spec or its own loss names one."""
    quantile, expectile = binding.spec.quantile, binding.spec.expectile
    if model.classifier and (quantile or expectile):
        key = "quantile" if quantile else "expectile"
        raise InputError(f"It is a classifier. Remove {key}.", ("models", binding.name, key))
    if not (quantile or expectile or model.classifier or model.estimator is None):
        loss, level = _loss(final_step(model.estimator))
        if loss in _MEDIAN_LOSSES:
            quantile = 0.5
        elif level is not None and 0 < float(level) < 1:
            level = float(f"{float(level):.7g}")  # the boosters keep it in 32 bits
            quantile, expectile = (level if word in loss else None for word in ("quantile", "expectile"))
    if expectile == 0.5:  # the mean
        expectile = None
    if quantile or expectile:
        aim = f"{quantile:g} quantile" if quantile else f"{expectile:g} expectile"
        binding.notes.append(f"It predicts the {aim} of its target, not the mean, and is judged as such.")
    return replace(model, quantile=quantile, expectile=expectile)


def _loss(fitted: Any) -> tuple[str, Any]:
    """The name of the loss that it was trained with, and the level that would go with a quantile or an expectile."""
    library, name = library_of(fitted), type(fitted).__name__
    if library == "xgboost":
        booster = fitted.get_booster() if hasattr(fitted, "get_booster") else fitted
        objective = json.loads(booster.save_config())["learner"]["objective"]
        return objective["name"], _found(r"ile_alpha\W+([\d.e-]+)", json.dumps(objective))
    if library == "lightgbm":
        text = getattr(fitted, "booster_", fitted).model_to_string(num_iteration=1)
        return _found(r"\nobjective=(\w+)", text) or "", _found(r"\n\[alpha: ([\d.e-]+)", text)
    if library == "catboost":
        loss = json.loads(dict(fitted.get_metadata()).get("params") or "{}").get("loss_function", {})
        return loss.get("type", "").lower(), loss.get("params", {}).get("alpha", 0.5)
    if library == "statsmodels":
        return "quantile", getattr(fitted, "q", None)
    if library != "sklearn":
        return "", None
    if name == "TransformedTargetRegressor":  # a rising transform keeps a quantile
        return _loss(final_step(fitted.regressor_))
    params = fitted.get_params(deep=False)
    loss = params.get("loss") or params.get("criterion") or params.get("strategy") or name.lower()
    return str(loss), params.get("alpha" if name == "GradientBoostingRegressor" else "quantile")


def _found(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text, re.IGNORECASE)
    return match[1] if match else None
