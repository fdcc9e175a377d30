"""The imputing, encoding and scaling in front of an estimator that `fit` trains.

With weights, every statistic is the one that repeating each row by its weight would give.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.data.table import label
from reportgen.models.inputs.converters import Converter, Days, Inputs, Levels, Numbers
from reportgen.models.opened import Binding

_MOST_DUMMIES = 100  # for one column; bounds the memory of a dense batch


@dataclass(frozen=True)
class Encoded:
    """One of the columns that the estimator gets."""

    source: int  # the position of the column that it comes from
    part: Literal["number", "missing", "level", "yes", "no"]  # all but the first are flags


@dataclass(frozen=True)
class _MergedLevels:
    """Codes in which the rare levels share one. A missing value has the code after the levels."""

    levels: Levels
    rare: tuple[float, ...] = ()

    def __call__(self, column: pd.Series) -> Floats:
        count = len(self.levels.levels)
        codes = np.nan_to_num(self.levels(column), nan=count)
        return np.where(np.isin(codes, self.rare), count + 1, codes)


def make_inputs(binding: Binding, rows: pd.DataFrame, weights: Floats | None) -> Inputs:
    return Inputs(binding.names, tuple(_converter(binding, rows[name], weights) for name in binding.columns), "float64")


def _converter(binding: Binding, column: pd.Series, weights: Floats | None) -> Converter:
    kind = binding.table.kinds[column.name]
    if kind != "categorical":
        return Days() if kind == "date" else Numbers()
    levels = tuple(sorted({label(value) for value in column.dropna().unique()}))
    binding.known_levels[column.name] = frozenset(levels)
    to_codes = Levels("code", levels, unseen=-1)
    if len(levels) < _MOST_DUMMIES:
        return to_codes
    binding.notes.append(f"The rarest levels of '{column.name}' count as one, to leave {_MOST_DUMMIES}.")
    if weights is None:
        return to_codes
    # OneHotEncoder merges the rarest levels itself, but counts rows.
    totals = pd.Series(weights).groupby(_MergedLevels(to_codes)(column)).sum().round(9).sort_values(kind="stable")
    return _MergedLevels(to_codes, tuple(totals.index[: len(totals) - _MOST_DUMMIES + 1].tolist()))


def fit_preprocessing(binding: Binding, inputs: Floats, weights: Floats | None, *, scale: bool) -> Any:
    """A fitted ColumnTransformer, for `inputs` of shape (rows, columns) as `make_inputs` gives them."""
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    categories = [i for i, name in enumerate(binding.columns) if binding.table.kinds[name] == "categorical"]
    numbers = [i for i in range(len(binding.columns)) if i not in categories]
    incomplete = [binding.columns[i] for i in numbers if np.isnan(inputs[:, i]).any()]
    if incomplete:
        binding.notes.append(
            f"It reads a missing value as the training median, with a flag for it, in: {', '.join(incomplete)}."
        )
    impute = SimpleImputer(strategy="median", keep_empty_features=True, add_indicator=True)
    merges = weights is None and any(len(levels) >= _MOST_DUMMIES for levels in binding.known_levels.values())
    most_dummies = _MOST_DUMMIES if merges else None
    encode = OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=most_dummies)
    steps = [
        ("numbers", make_pipeline(impute, StandardScaler()) if scale else impute, numbers),
        ("categories", encode, categories),
    ]
    preprocess = ColumnTransformer([step for step in steps if step[2]]).fit(inputs)
    if weights is not None and numbers:
        # SimpleImputer takes no weights, so its medians are replaced, and what follows it is fitted again.
        fitted = preprocess.named_transformers_["numbers"]
        imputer = fitted[0] if scale else fitted
        imputer.statistics_ = np.array([_weighted_median(inputs[:, i], weights) for i in numbers])
        if scale:
            fitted[1].fit(imputer.transform(inputs[:, numbers]), sample_weight=weights)
    return preprocess


def encoded_columns(binding: Binding, preprocess: Any) -> list[Encoded]:
    """What each column of the fitted `preprocess`'s output stands for."""
    encoded = []
    for name in preprocess.get_feature_names_out():  # such as numbers__x1 and categories__x0_2.0
        step, _, name = name.partition("__")
        source, _, code = name.removeprefix("missingindicator_").removeprefix("x").partition("_")
        part: Any = "missing" if name.startswith("missing") else "number"
        if step == "categories":
            levels = sorted(level.lower() for level in binding.known_levels[binding.columns[int(source)]])
            is_flag = levels in (["false", "true"], ["no", "yes"], ["0", "1"])
            part = {"0.0": "no", "1.0": "yes"}.get(code, "missing") if is_flag else "level"
        encoded.append(Encoded(int(source), part))
    return encoded


def _weighted_median(values: Floats, weights: Floats) -> float:
    """Halfway between the lower and the upper weighted median of the known values; 0 if there are none."""
    known = ~np.isnan(values)
    if not known.any():
        return 0.0
    values, weights = values[known], weights[known]
    half = 0.5 - 1e-12  # so that rounding in the sum of the weights cannot settle a tie
    lower = np.quantile(values, half, weights=weights, method="inverted_cdf")
    upper = -np.quantile(-values, half, weights=weights, method="inverted_cdf")
    return float((lower + upper) / 2)
