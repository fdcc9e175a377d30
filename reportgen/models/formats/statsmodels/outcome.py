"""What a statsmodels model predicts: of which outcome, through which link, and with which terms left out."""

import re
from typing import Any

import numpy as np
import pandas as pd

from reportgen.models.model import Link
from reportgen.models.opened import Binding

_FAMILY_LINKS: dict[str, Link] = {
    "identity": "identity",
    "log": "log",
    "logit": "logit",
    "probit": "probit",
    "cloglog": "cloglog",
}
_MODEL_LINKS: dict[str, Link] = {
    "GLS": "identity",
    "GLSAR": "identity",
    "GeneralizedPoisson": "log",
    "Logit": "logit",
    "MixedLM": "identity",
    "NegativeBinomial": "log",
    "NegativeBinomialP": "log",
    "OLS": "identity",
    "Poisson": "log",
    "Probit": "probit",
    "QuantReg": "identity",
    "RLM": "identity",
    "WLS": "identity",
}
_AT_NEUTRAL = {"offset": "an offset of 0", "exposure": "an exposure of 1"}
_LEAST_ROWS = 20  # two unrelated columns of fewer rows could be in the same order by chance


def link(model: Any) -> Link | None:
    family_link = getattr(getattr(model, "family", None), "link", None)
    if family_link is not None:
        return _FAMILY_LINKS.get(type(family_link).__name__.lower())
    return _MODEL_LINKS.get(type(model).__name__)


def offsets(model: Any) -> list[str]:
    """Which of "offset" and "exposure" it was fitted with."""
    from statsmodels.discrete.discrete_model import CountModel

    terms = []
    for term in _AT_NEUTRAL:
        values = getattr(model, term, None)
        if values is not None:
            is_used = bool(np.any(values))  # an exposure is kept as its log
        elif isinstance(model, CountModel):
            is_used = hasattr(model, term)  # it deletes the attribute if unused, and remove_data sets it to None
        else:
            is_used = getattr(model, f"_has_{term}", False)
        if is_used:
            terms.append(term)
    return terms


def notes(model: Any) -> list[str]:
    sentences = [
        f"It was fitted with an {term}; its predictions here are for {_AT_NEUTRAL[term]}." for term in offsets(model)
    ]
    if "Mixed" in type(model).__name__:
        sentences.append(
            "It has random effects, which are left out: its predictions here come from its fixed effects alone, "
            "as for a group whose own effect is 0."
        )
    return sentences


def off_target_reason(model: Any, binding: Binding, *, is_classifier: bool) -> str | None:
    if binding.table.target is None:
        return None
    other_outcome = None if is_classifier else _other_outcome(model, binding)
    terms = offsets(model)
    if binding.table.exposure is not None:
        return _off_rate_reason(model, binding, other_outcome)
    if not terms:
        return other_outcome and f"it predicts {other_outcome}"
    if other_outcome:
        return None  # fitted to counts, it may well be set against their rate
    return f"it predicts for {_AT_NEUTRAL[terms[0]]}, and each row of the target has its own"


def _off_rate_reason(model: Any, binding: Binding, other_outcome: str | None) -> str | None:
    """Why its predictions are not the target per unit of exposure, as far as its file shows."""
    target, exposure = binding.table.target, binding.table.exposure
    training = _training_rows(model, binding)
    if not offsets(model):
        if other_outcome is None:
            return None
        is_rate = training is not None and _are_close(model.endog, training[target] / training[exposure])
        return None if is_rate else f"it predicts {other_outcome}"
    if other_outcome:
        return f"it predicts {other_outcome}"
    if link(model) != "log" and not type(model).__name__.startswith("ZeroInflated"):
        return "it has an offset but no log link, so it predicts no rate"
    stored = [getattr(model, term) for term in offsets(model)]
    if training is None or any(values is None for values in stored):
        binding.notes.append(f"Its file does not show whether it was fitted with '{exposure}' as its exposure.")
        return None
    if _are_close(np.exp(sum(map(np.asarray, stored))), training[exposure]):
        return None
    return f"the {' and '.join(offsets(model))} that it was fitted with does not match the exposure '{exposure}'"


def _training_rows(model: Any, binding: Binding) -> pd.DataFrame | None:
    """The target and the exposure of the rows that it was fitted to: from its own file, or else from the data."""
    if model.endog is None:
        return None
    columns = [binding.table.target, binding.table.exposure]
    labels = model.data.row_labels
    own = getattr(model.data, "frame", None)
    for frame in (own, binding.table.frame):
        if not isinstance(frame, pd.DataFrame) or not all(name in frame for name in columns):
            continue
        rows = frame[columns]
        if labels is not None and rows.index.is_unique and labels.isin(rows.index).all():
            rows = rows.loc[labels]
        if len(rows) != len(model.endog) or not all(map(pd.api.types.is_numeric_dtype, rows.dtypes)):
            continue
        rows = rows.astype(float)
        if frame is own or _are_close(model.endog, rows[binding.table.target]):
            return rows
    return None


def _are_close(fitted_with: Any, column: pd.Series) -> bool:
    """Loosely, since the data may be rounded."""
    if np.shape(fitted_with) != column.shape:
        return False
    return bool(np.allclose(fitted_with, column, rtol=1e-3, atol=1e-2 * column.abs().mean()))


def _other_outcome(model: Any, binding: Binding) -> str | None:
    """What it was fitted to, if that is known not to be the target."""
    target = str(binding.table.target)
    formula = getattr(model, "formula", None)
    if not formula:
        is_transformed = _is_transformation(model.endog, binding.table.frame[target])
        return f"a transformation of {target}" if is_transformed else None
    left_side = str(formula).partition("~")[0].strip()
    training = model.data.frame
    if target not in training or left_side == target:
        return None
    if model.endog is not None and pd.api.types.is_numeric_dtype(training[target]):
        holds_target = np.isin(model.endog, training[target].astype(float)).all()
        return None if holds_target else left_side
    quoted = re.fullmatch(rf"""Q\(['"]{re.escape(target)}['"]\)|`{re.escape(target)}`""", left_side)
    return None if quoted else left_side


def _is_transformation(outcome: Any, target: pd.Series) -> bool:
    """Whether the outcome of training is the target, row for row, in the same order and with other values."""
    if outcome is None or np.shape(outcome) != target.shape or not pd.api.types.is_numeric_dtype(target):
        return False
    values = target.astype(float).to_numpy()
    if len(values) < _LEAST_ROWS or np.allclose(outcome, values, rtol=1e-3, atol=1e-3 * np.std(values)):
        return False
    return bool(pd.Series(outcome).rank().equals(pd.Series(values).rank()))
