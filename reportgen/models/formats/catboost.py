"""CatBoost: native .cbm files and fitted objects."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from reportgen.errors import InputError, require
from reportgen.models.assemble import Returns, assemble
from reportgen.models.inputs import inputs_for
from reportgen.models.model import Model
from reportgen.models.opened import NUMBER, Binding, Need, Opened
from reportgen.models.versions import mismatch


def read(path: Path, folder: Path) -> Opened:
    return wrap(_library().CatBoost().load_model(str(path), format="cbm"))


def _library() -> Any:
    return require("catboost", "catboost", "A CatBoost model")


def wrap(fitted: Any) -> Opened:
    if not fitted.is_fitted():
        raise InputError("It has not been fitted. Fit it first, or name its class under fit.")
    catboost = _library()
    loss = str(fitted.get_all_params().get("loss_function", "")).split(":")[0]
    if loss in ("MultiLogloss", "MultiCrossEntropy"):
        raise InputError("It predicts several labels for each row. Write a callable that returns one of them.")
    classes = list(fitted.classes_) if fitted.classes_ is not None and len(fitted.classes_) else None
    returns: Returns = "probabilities" if classes or loss in ("Logloss", "CrossEntropy") else "values"
    # A file loads as the base class, which unlike CatBoostRegressor would leave these on the log scale.
    kind = "Exponent" if loss in ("Poisson", "Tweedie") else "RawFormulaVal"
    kind = "Probability" if returns == "probabilities" else kind
    predict = partial(catboost.CatBoost.predict, fitted, prediction_type=kind, thread_count=1)
    description = "CatBoost model" if type(fitted) is catboost.CatBoost else type(fitted).__name__

    def adapt(binding: Binding) -> Model:
        if fitted.best_iteration_ is not None:
            binding.notes.append(f"It was trained with a validation set; its {fitted.tree_count_} rounds are used.")
        wanted = needs(fitted)
        prepare = inputs_for(binding, wanted, "float32" if set(wanted) == {NUMBER} else "frame")
        return replace(assemble(binding, description, prepare, predict, returns, classes), estimator=fitted)

    saved = re.search(r"tags/v([\d.]+)", dict(fitted.get_metadata()).get("catboost_version_info", ""))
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
