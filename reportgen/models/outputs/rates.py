"""Holds a model to rates where the data have an exposure: the `offset` key, and signs that it is needed."""

import math
from dataclasses import replace

import pandas as pd

from reportgen.data.table import Table
from reportgen.errors import InputError
from reportgen.models.formats.sklearn.pipelines import final_step
from reportgen.models.inputs.probes import predictions, spread
from reportgen.models.model import Model
from reportgen.models.opened import Binding, Doubt
from reportgen.models.parts import library_of
from reportgen.results.base import Assumption
from reportgen.spec import schema

# Their files do not record an offset. Only XGBoost puts something else in its place, which its reader undoes.
_MAY_HAVE_OFFSET = ("xgboost", "lightgbm", "catboost", "glum")
_MOST_ROWS = 50_000
# Limits on the log of actual over expected.
_NEAR = math.log(1.15)
_FAR = math.log(1.2)


def check_offset(model: Model, binding: Binding) -> Model:
    """The model, marked as trained with an offset if the spec says so and it can have been."""
    if not binding.spec.offset:
        if binding.table.exposure and _library(model) == "xgboost" and model.link == "log":
            question = (
                f"XGBoost does not record whether it was trained with the log of '{binding.table.exposure}' as its "
                "base margin, and every prediction depends on that."
            )
            binding.doubt(Doubt("offset", (False, True), question, target_tells=False))
        return model
    key, exposure = ("models", binding.name, "offset"), binding.table.exposure
    if exposure is None:
        raise InputError("offset needs the column whose log was the base margin. Name it in data.exposure.", key)
    if model.takes_offset:
        return model
    if binding.spec.fit is not None:
        raise InputError("fit trains on the target per unit of exposure, and needs no offset. Remove offset.", key)
    if _library(model) not in _MAY_HAVE_OFFSET:
        raise InputError(
            f"offset is for an XGBoost, LightGBM, CatBoost or glum model, and this is a {model.description}. "
            "Remove offset, and see that it predicts for an exposure of 1.",
            key,
        )
    if model.link != "log":
        raise InputError(
            "The log of an exposure is an offset only under a log link, as with a Poisson, Gamma or Tweedie "
            "objective, and it has none. Remove offset, or write a callable that returns its rate.",
            key,
        )
    binding.notes.append(
        f"It was trained with the log of '{exposure}' as an offset; its predictions here are for an exposure of 1."
    )
    return replace(model, takes_offset=True)


def check_rates(model: Model, spec: schema.ModelSpec, table: Table) -> Model:
    """Stops where rate × exposure misses the target's total, and the predictions meet it as they stand."""
    if table.exposure is None or table.target is None or model.classifier:
        return model
    if model.off_target:
        doubt = Assumption(
            message=f"Its predictions are shown as '{table.target}' for one unit of '{table.exposure}', "
            f"but {model.off_target}.",
            advice="Check data.exposure and its unit, and data.target, against those that the model was fitted with.",
        )
        return replace(model, assumptions=(*model.assumptions, doubt))
    if model.quantile or model.expectile:  # their totals need not meet the target's
        return model
    if spec.fit is not None or model.takes_offset or not pd.api.types.is_numeric_dtype(table.frame[table.target]):
        return model
    frame = table.frame
    rows = spread(frame[frame[table.target].notna() & (frame[table.exposure] > 0)], _MOST_ROWS)
    rates = predictions(model, rows) if len(rows) else None
    if rates is None:
        return model
    weights = rows[table.total_weight].astype(float) if table.total_weight else pd.Series(1.0, rows.index)
    actual = float(weights @ rows[table.target].astype(float))
    expected = float(weights @ (rates[:, 0] * rows[table.exposure].astype(float)))
    as_totals = float(weights @ rates[:, 0])
    if min(actual, expected, as_totals) <= 0 or abs(math.log(actual / expected)) < _FAR:
        return model
    if abs(math.log(actual / as_totals)) >= _NEAR or spec.offset is not None:
        return model
    raise InputError(
        f"Model '{model.name}': Actual over expected is {actual / expected:.2f} if its predictions are rates, and "
        f"{actual / as_totals:.2f} if they are totals for each row's own exposure. If they are totals, remove "
        f"data.exposure. If they are rates, set models.{model.name}.offset, to false unless it was trained with one.",
        ("models", model.name),
    )


def _library(model: Model) -> str | None:
    return None if model.estimator is None else library_of(final_step(model.estimator))
