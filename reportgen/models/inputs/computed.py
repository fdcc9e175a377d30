"""Makes a model take only features: its derived columns are computed for it, and its exposure is 1."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from reportgen.data.table import Derivation, Table, label
from reportgen.errors import InputError
from reportgen.models.identity.fingerprint import digest
from reportgen.models.model import Model
from reportgen.results.base import Assumption


@dataclass(frozen=True)
class _Computing:
    """A model's `prepare`, after adding the columns that are no features."""

    derivation: Derivation
    exposure: str | None
    exposure_dtype: Any
    inputs: tuple[str, ...]
    prepare: Callable[[pd.DataFrame], Any]

    def __call__(self, rows: pd.DataFrame) -> Any:
        if self.exposure is not None:
            rows = rows.assign(**{self.exposure: pd.Series(np.ones(len(rows)), rows.index, self.exposure_dtype)})
        return self.prepare(self.derivation.apply(rows)[list(self.inputs)].copy())


def features_behind(columns: Iterable[str], table: Table) -> tuple[str, ...]:
    """The features that settle these columns."""
    sources = table.derivation.without(table.exposure).sources(columns)
    return tuple(name for name in sources if name != table.exposure)


def with_computed_inputs(model: Model, table: Table) -> Model:
    exposure = table.exposure
    derivation = table.derivation.without(exposure).only_for(model.columns)
    features = features_behind(model.columns, table)
    if features == model.columns:
        return model
    if not features:
        raise InputError(f"Model '{model.name}' reads nothing but the exposure.", ("models", model.name))
    inputs = {name: features_behind([name], table) for name in model.columns}
    exposed = [name for name in model.columns if exposure in derivation.sources([name])]
    notes = [f"It is given 1 for the exposure '{exposure}', so its predictions are rates."] if exposed else []
    assumptions = [
        Assumption(
            message=f"'{name}' is computed for an exposure of 1, so the model is given other values of it than "
            "the data have.",
            advice=f"If it should keep its values, put '{name}' in the data and remove it from derived.",
        )
        for name in exposed
        if inputs[name]
    ]
    assumptions += _unseen_levels(model, table)
    exposure_dtype = table.frame[exposure].dtype if exposed else None
    return replace(
        model,
        columns=features,
        inputs=inputs,
        prepare=_Computing(derivation, exposure if exposed else None, exposure_dtype, model.columns, model.prepare),
        known_levels={name: levels for name, levels in model.known_levels.items() if name in features},
        notes=(*model.notes, *notes),
        assumptions=(*model.assumptions, *assumptions),
        fingerprint=model.fingerprint and digest(model.fingerprint, exposure, exposure_dtype, _spelled_out(derivation)),
    )


def _unseen_levels(model: Model, table: Table) -> list[Assumption]:
    """Those of derived columns, which the caveat about features' levels does not cover."""
    assumptions = []
    for name, known in model.known_levels.items():
        present = set(map(label, table.frame[name].dropna().unique())) if name in table.derivation else set()
        if present - known:
            message = f"The formula of '{name}' gives '{min(present - known)}', which the model was not trained on."
            assumptions.append(Assumption(message=message, advice=f"Check the levels in derived.{name}."))
    return assumptions


def _spelled_out(derivation: Derivation) -> list[object]:
    """The repr of pandas' categories leaves some out."""
    return [
        (name, column, list(getattr(column.dtype, "categories", ()))) for name, column in derivation.columns.items()
    ]
