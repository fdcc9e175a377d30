"""LightGBM's trees, and the numbers that their splits compare."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from reportgen.arrays import Floats, Ints
from reportgen.models.structure import from_treelite
from reportgen.models.structure.margins import MarginModel
from reportgen.models.structure.matrix import Matrix, float_columns, with_category_codes
from reportgen.models.structure.stages import Stages
from reportgen.models.structure.unusable import Unusable

_CLASSES = ("Booster", "LGBMClassifier", "LGBMRegressor", "LGBMRanker")
_ZERO_THRESHOLD = float(np.float32(1e-35))  # LightGBM reads anything this small as 0
_MISSING_IS_ZERO = 1  # in bits 2 and 3 of a split's decision type


def read_margins(stages: Stages) -> MarginModel | None:
    if type(stages.estimator).__name__ not in _CLASSES:
        return None
    treelite = from_treelite.import_treelite()
    booster = getattr(stages.estimator, "booster_", stages.estimator)
    text = booster.model_to_string()
    if "\nis_linear=1" in text:
        raise Unusable("its leaves are linear models")
    decision_types = " ".join(re.findall(r"^decision_type=(.*)$", text, flags=re.MULTILINE)).split()
    if any(int(code) >> 2 == _MISSING_IS_ZERO for code in set(decision_types)):
        raise Unusable("it reads zero as missing")  # which treelite overlooks
    imported = treelite.frontend.from_lightgbm(booster)
    encode = partial(_encode, booster.pandas_categorical or None)
    return MarginModel(from_treelite.read_ensemble(imported, encode), from_treelite.read_link(imported))


def _encode(training_levels: Sequence[Any] | None, features: Matrix, used: Ints) -> Floats:
    columns = float_columns(with_category_codes(features, training_levels), used)
    columns[np.abs(columns) <= _ZERO_THRESHOLD] = 0
    return columns
