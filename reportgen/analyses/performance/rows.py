"""The rows that a model is judged on, and what really happened to them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from reportgen.arrays import Bools, Floats
from reportgen.errors import InputError, Key
from reportgen.methods.column import numbers
from reportgen.methods.metrics import is_comparable
from reportgen.models.model import Model
from reportgen.planner.rows import Selected
from reportgen.planner.study import Study
from reportgen.spec.selector import Selector


def select_counted(study: Study, sample: str | None, key: Key) -> Selected:
    """The rows of a sample, or of all the data, without those of weight 0."""
    selected = study.rows.select_weighted(Selector(sample=sample), key)
    selected = replace(selected, description="the data" if sample is None else f"the sample “{sample}”")
    counted = column_or_ones(selected, study.table.weight) > 0
    counted &= column_or_ones(selected, study.table.exposure) > 0
    if not counted.any():
        raise InputError(f"no row of {selected.description} has a weight above 0.", key)
    return narrowed(selected, counted)


def narrowed(selected: Selected, kept: Bools) -> Selected:
    return replace(selected, positions=selected.positions[kept])


def column_or_ones(selected: Selected, name: str | None) -> Floats:
    if name is None or name not in selected.table.kinds:
        return np.ones(len(selected.positions))
    return numbers(selected.table.frame[name])[selected.positions]


def target_of(study: Study, selected: Selected) -> pd.Series | None:
    """None where the spec names no target, or the rows come from a file without it."""
    name = study.table.target
    if name is None or name not in selected.table.kinds:
        return None
    return selected.table.frame[name].iloc[selected.positions]


def why_not_comparable(model: Model, target: pd.Series) -> str | None:
    """Why the model's predictions say nothing of this target, as a clause; None if they do."""
    if is_comparable(model, target):
        return None
    if model.off_target:
        return model.off_target
    if model.classifier:
        return f"that column holds values that are none of its classes ({', '.join(model.outputs)})"
    return "it returns a plain number, and that column holds none. If it returns a probability, set output.class"


def seen_in_training(model: Model, selected: Selected) -> Bools | None:
    """By row; None where that is unknown, as it is for a saved model."""
    if model.trained_on is None:
        return None
    if selected.path is not None:
        return np.zeros(len(selected.positions), dtype=bool)
    return np.isin(selected.positions, model.trained_on)
