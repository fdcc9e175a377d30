"""Finds the fastest route that gives a model's own predictions."""

import numpy as np
import pandas as pd

from reportgen.methods.shapley.shortcut import Shortcut
from reportgen.methods.shapley.shortcuts import readers
from reportgen.methods.shapley.shortcuts.check import Probes
from reportgen.methods.shapley.shortcuts.routes import Mixing, Summing
from reportgen.methods.shapley.shortcuts.stages import Stages
from reportgen.methods.shapley.shortcuts.unusable import Unusable
from reportgen.models.guard import FAILURES
from reportgen.models.model import Model
from reportgen.models.quiet import quiet


def find_shortcut(model: Model, rows: pd.DataFrame, seed: int) -> tuple[Shortcut | None, str | None]:
    """A shortcut that has matched `model.predict`, and a sentence on any that could not be used."""
    if model.estimator is None:
        return None, None
    found: Shortcut | None = None
    try:
        with quiet():
            probes = Probes(model, rows, np.random.default_rng(seed))
            stages = Stages.of(model, probes.rows)
    except FAILURES:
        return None, None  # if the model is at fault, the first call that the report needs will say so
    sought = "The shortcut that transforms each column once"
    try:
        with quiet():
            probes.check_mixing(mixing := Mixing(stages))
            found, sought = mixing, "The exact shortcut for this kind of model"
            if reading := readers.read(stages):
                probes.check_summing(summing := Summing(stages, *reading))
                found = summing
    except FAILURES as error:
        reason = str(error) if isinstance(error, Unusable) else f"it failed on this model ({type(error).__name__})"
        return found, f"{sought} was not used: {reason}. The values come from calls to the model."
    return found, None
