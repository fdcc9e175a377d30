"""Asks each library's reader for a model's structure. A reading must be checked against the model before use."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from reportgen.models.formats.lightgbm import structure as lightgbm
from reportgen.models.formats.sklearn import structure as sklearn
from reportgen.models.formats.statsmodels import structure as statsmodels
from reportgen.models.formats.xgboost import structure as xgboost
from reportgen.models.model import Model, private_copy
from reportgen.models.parts import library_of
from reportgen.models.structure.margins import MarginModel
from reportgen.models.structure.stages import Stages

# By the library of the estimator's own class. A subclass from elsewhere may predict in its own way.
_MARGIN_READERS: dict[str, Callable[[Stages], MarginModel | None]] = {
    "lightgbm": lightgbm.read_margins,
    "sklearn": sklearn.read_margins,
    "statsmodels": statsmodels.read_margins,
    "xgboost": xgboost.read_margins,
}


def read_stages(model: Model, rows: pd.DataFrame) -> Stages:
    """An estimator that is neither a formula nor a pipeline is a single stage. The model must accept `rows`.

    Each of its `inputs` must come from one column at most.
    """
    prepared = model.prepare(private_copy(rows[list(model.columns)]))
    stages = statsmodels.read_stages(model, prepared) or sklearn.read_stages(model, prepared)
    if model.inputs is None:
        return stages
    # A constant may belong to any column.
    positions = [model.columns.index(sources[0]) if sources else 0 for sources in model.inputs.values()]
    return replace(stages, sources=np.array(positions, dtype=np.intp)[stages.sources])


def read_margins(stages: Stages) -> MarginModel | None:
    """None if the model is no link of sums over the features. Raises `Unusable` if it is one that cannot be read."""
    reader = _MARGIN_READERS.get(library_of(stages.estimator))
    if reader is None or stages.middle:
        return None
    margins = reader(stages)
    if margins is None:
        return None
    link = margins.link
    for transformer in stages.target_transformers:
        extended = sklearn.undo_target_transformer(link, transformer)
        if extended is None:
            return None
        link = extended
    return MarginModel(margins.terms, link)
