"""Calls each model on a few rows, since the plan depends on whether it repeats itself and has a shortcut."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.methods.shapley.shortcuts import ModelWithShortcut, find_shortcut
from reportgen.models.model import Model
from reportgen.planner.study import Study
from reportgen.results.bounds import rounding_error
from reportgen.stats.means import mean
from reportgen.stats.sampling import sample

_PROBE_ROWS = 300


@dataclass(frozen=True)
class Probe:
    subject: ModelWithShortcut
    repeat_difference: float  # the largest between two calls; 0 for a model that repeats itself
    spreads: dict[str, float]  # each output's standard deviation
    sizes: dict[str, float]  # each output's largest absolute value
    note: str | None = None  # why a shortcut was not taken


def probe_rows(study: Study) -> pd.DataFrame:
    frame = study.table.frame
    return frame.iloc[sample(len(frame), _PROBE_ROWS, study.spec.seed, "probe")]


def probe(study: Study, model: Model) -> Probe:
    rows = probe_rows(study)
    first, second = model.predict(rows), model.predict(rows)
    difference = float(np.abs(first - second).max())
    spreads = dict(
        zip(model.outputs, _deviations(first, replace(study.table, frame=rows).weights).tolist(), strict=True)
    )
    sizes = dict(zip(model.outputs, np.abs(first).max(axis=0).tolist(), strict=True))
    if difference > rounding_error(model.precision, max(sizes.values())):
        # Without a fingerprint, nothing about it is cached.
        return Probe(ModelWithShortcut(replace(model, fingerprint=None)), difference, spreads, sizes)
    if not study.spec.shapley.shortcuts:
        return Probe(ModelWithShortcut(model), 0.0, spreads, sizes)
    shortcut, note = find_shortcut(model, rows[study.features], study.spec.seed)
    return Probe(ModelWithShortcut(model, shortcut), 0.0, spreads, sizes, note)


def _deviations(predictions: Floats, weights: Floats | None) -> Floats:
    if weights is not None and not weights.any():
        weights = None
    return np.sqrt(mean((predictions - mean(predictions, weights)) ** 2, weights))
