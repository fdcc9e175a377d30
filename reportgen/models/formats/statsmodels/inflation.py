"""The second design matrix of a zero-inflated model, which its predict method must be given with the first."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reportgen.errors import InputError

Term = str | float  # a column's name, or a constant


@dataclass(frozen=True)
class Inflated:
    predict: Callable[..., Any]
    count_columns: tuple[str, ...]
    terms: tuple[Term, ...]

    def __call__(self, rows: pd.DataFrame) -> Any:
        design = np.empty((len(rows), len(self.terms)))
        for position, term in enumerate(self.terms):
            design[:, position] = rows[term] if isinstance(term, str) else term
        return self.predict(rows[list(self.count_columns)], exog_infl=design)


def inflation_terms(result: Any, count_columns: list[str], *, named: bool) -> tuple[Term, ...]:
    """What each column of `exog_infl` holds. Empty for a model that was given none."""
    model = result.model
    if getattr(model, "_no_exog_infl", True):
        return ()
    # statsmodels keeps the values of the matrix, and its names only inside those of the parameters.
    design = np.asarray(model.exog_infl, dtype=np.float64).reshape(-1, model.k_inflate)
    names = [name.removeprefix("inflate_") for name in model.exog_names[: model.k_inflate]]
    candidates = _training_columns(model, count_columns)
    terms: list[Term] = []
    for name, values in zip(names, design.T, strict=True):
        same = [column for column, trained in candidates.items() if np.array_equal(trained, values)]
        is_made_up = name[0] == "x" and name[1:].isdecimal()
        if np.ptp(values) == 0:
            terms.append(float(values[0]))
        elif same:
            terms.append(name if name in same else same[0])
        elif named and not is_made_up and name not in candidates:
            terms.append(name)
        else:
            raise InputError(
                f"It does not record which column '{name}' of its exog_infl is. Write a callable that builds "
                "exog_infl and predicts."
            )
    return tuple(terms)


def _training_columns(model: Any, count_columns: list[str]) -> dict[str, Any]:
    if getattr(model, "formula", None):
        return {name: model.data.frame[name].to_numpy() for name in count_columns}
    varying = [values for position, values in enumerate(model.exog.T) if position != model.data.const_idx]
    return dict(zip(count_columns, varying, strict=True))
