"""What a model was trained to predict: its relation to the target, its aim, any offset, and a booster's rounds."""

import math
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats
from reportgen.core.errors import InputError
from reportgen.data.table import Table, floats, label
from reportgen.models.model import BOOSTERS, Binding, Doubt, Model, Traits
from reportgen.models.spelling import spread
from reportgen.schema.base import Assumption
from reportgen.schema.spec import ModelSpec

_MEDIAN_LOSSES = ("absolute_error", "median", "reg:absoluteerror", "regression_l1", "mae")

# Their files do not record an offset. Only XGBoost puts something else in its place, which its reader undoes.
_MAY_HAVE_OFFSET = (*BOOSTERS, "glum")
_MOST_ROWS = 50_000
# Limits on the log of actual over expected.
_NEAR = math.log(1.15)
_FAR = math.log(1.2)


def why_not_comparable(model: Model, target: pd.Series) -> str | None:
    """Why the model's predictions say nothing of this target, as a clause; None if they do."""
    if model.off_target:
        return model.off_target
    if model.classifier:
        if len(model.outputs) < 2 or not set(map(label, target.dropna().unique())) <= set(model.outputs):
            return f"that column holds values that are none of its classes ({', '.join(model.outputs)})"
    elif not pd.api.types.is_numeric_dtype(target):
        return (
            "it returns a plain number, and that column holds none. If it returns a probability, set output.class; "
            f"if a score that only ranks, set models.{model.name}.ranking too"
        )
    return None


def observed(model: Model, target: pd.Series) -> Floats:
    """The target in the shape of the predictions, rows × outputs: its values, or an indicator for each class."""
    if not model.classifier:
        return floats(target)[:, None]
    codes, classes = pd.factorize(target)
    indicators = [[float(label(value) == output) for output in model.outputs] for value in classes]
    return np.asarray(np.array([*indicators, [np.nan] * len(model.outputs)])[codes])


def with_aim(model: Model, binding: Binding, traits: Traits) -> Model:
    """The model, with the quantile or the expectile that it predicts, if the spec or its own loss names one."""
    quantile, expectile = binding.spec.quantile, binding.spec.expectile
    if model.classifier and (quantile or expectile):
        key = "quantile" if quantile else "expectile"
        raise binding.fault(key, f"It is a classifier. Remove {key}.")
    if not (quantile or expectile or model.classifier):
        if traits.loss in _MEDIAN_LOSSES:
            quantile = 0.5
        elif traits.level and 0 < float(traits.level) < 1:
            level = float(f"{float(traits.level):.7g}")  # the boosters keep it in 32 bits
            quantile, expectile = (level if word in traits.loss else None for word in ("quantile", "expectile"))
    if expectile == 0.5:  # the mean
        expectile = None
    if quantile or expectile:
        aim = f"{quantile:g} quantile" if quantile else f"{expectile:g} expectile"
        binding.notes.append(f"It predicts the {aim} of its target, not the mean, and is judged as such.")
    return replace(model, quantile=quantile, expectile=expectile)


def with_offset(model: Model, binding: Binding, library: str) -> Model:
    """The model, marked as trained with an offset if the spec says so and it can have been."""
    refusal, exposure = partial(binding.fault, "offset"), binding.table.exposure
    if not binding.spec.offset:
        if exposure and library == "xgboost" and model.link == "log":
            question = (
                f"XGBoost does not record whether it was trained with the log of '{exposure}' as its "
                "base margin, and every prediction depends on that."
            )
            binding.doubt(Doubt("offset", (False, True), question, target_tells=False))
        return model
    if exposure is None:
        raise refusal("offset needs the column whose log was the base margin. Name it in data.exposure.")
    if model.takes_offset:
        return model
    if binding.spec.fit is not None:
        raise refusal("fit trains on the target per unit of exposure, and needs no offset. Remove offset.")
    if library not in _MAY_HAVE_OFFSET:
        raise refusal(
            f"offset is for an XGBoost, LightGBM, CatBoost or glum model, and this is a {model.description}. "
            "Remove offset, and see that it predicts for an exposure of 1."
        )
    if model.link != "log":
        raise refusal(
            "The log of an exposure is an offset only under a log link, as with a Poisson, Gamma or Tweedie "
            "objective, and it has none. Remove offset, or write a callable that returns its rate."
        )
    trained = f"It was trained with the log of '{exposure}' as an offset"
    binding.notes.append(f"{trained}; its predictions here are for an exposure of 1.")
    return replace(model, takes_offset=True)


def check_rates(model: Model, spec: ModelSpec, table: Table) -> Model:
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
    is_mean = not (model.quantile or model.expectile)  # the totals of any other aim need not meet the target's
    if not is_mean or spec.fit or model.takes_offset or not pd.api.types.is_numeric_dtype(table.frame[table.target]):
        return model
    frame = table.frame if model.can_be_called else table.frame.dropna(subset=[model.column])
    rows = spread(frame[frame[table.target].notna() & (frame[table.exposure] > 0)], _MOST_ROWS)
    if (rates := model.try_predict(rows)) is None:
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


def choose_rounds(binding: Binding, *, total: int, best: int | None, default: Literal["best", "all"]) -> int:
    """How many rounds to use, of `total`; `best` is a count too. The choice is noted for the report."""
    asked = binding.spec.rounds
    choice = default if asked is None else asked
    if isinstance(choice, int):
        if choice > total:
            raise binding.fault("rounds", f"It holds {total} rounds, so rounds cannot be {choice}.")
        binding.notes.append(f"The first {choice} of its {total} rounds are used, as the spec asks.")
        return choice
    if best is None:
        if asked == "best":
            binding.notes.append(f"It records no best round, so all its {total} rounds are used.")
        return total
    if choice == "all" or best >= total:
        binding.notes.append(f"All its {total} rounds are used; round {min(best, total)} did best in validation.")
        return total
    binding.notes.append(f"It stopped early, so the first {best} of its {total} rounds are used.")
    return best
