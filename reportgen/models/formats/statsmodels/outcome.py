"""What a statsmodels model predicts: of which outcome, through which link, and with which terms left out."""

import re
from typing import Any

import numpy as np
import pandas as pd

from reportgen.models.model import Link
from reportgen.models.opened import Binding

_FAMILY_LINKS: dict[str, Link] = {"identity": "identity", "log": "log", "logit": "logit"}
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
    if not terms:
        return other_outcome and f"it predicts {other_outcome}"
    if other_outcome:
        return None  # fitted to counts, it may well be set against their rate
    return f"it predicts for {_AT_NEUTRAL[terms[0]]}, and each row of the target has its own"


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
