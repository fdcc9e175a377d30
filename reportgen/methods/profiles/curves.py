"""Ceteris paribus predictions: set one feature to each grid value, keep the rest."""

from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.data.table import is_numpy_numeric, stack, take_cells
from reportgen.methods.shapley.game import batch_rows, in_batches
from reportgen.models.model import Model
from reportgen.results.base import Record

Grids = Mapping[str, pd.Series]


class Responses(Record):
    """Predictions on the model's own scale: by feature, rows × points × outputs."""

    by_feature: dict[str, list[list[list[float]]]]


def what_if(rows: pd.DataFrame, grids: Grids) -> pd.DataFrame:
    """For each feature, each row and each grid value in turn: the row with that value."""
    sizes = [len(grid) for grid in grids.values()]
    sources = np.repeat(np.tile(np.arange(len(rows)), len(sizes)), np.repeat(sizes, len(rows)))
    stretches = _stretches(len(rows), grids)
    dtype, *others = {*rows.dtypes.values, *(grid.dtype for grid in grids.values())}
    if is_numpy_numeric(dtype) and not others:
        # For one row's profiles, a frame built column by column costs half as much again as predicting.
        cells = rows.values.T.take(sources, axis=1)
        by_name = dict(zip(rows.columns.tolist(), cells, strict=True))
        for feature, stretch in stretches.items():
            by_name[feature][stretch].reshape(len(rows), -1)[:] = grids[feature].values
        return pd.DataFrame(cells.T, columns=rows.columns, copy=False)
    columns = {
        name: _varied(own, sources, grids[name], stretches[name]) if name in grids else take_cells(own, sources)
        for name, own in rows.items()
    }
    return pd.DataFrame(columns, copy=False)


def _stretches(rows: int, grids: Grids) -> dict[str, slice]:
    """Where each feature's rows lie among the what-if rows."""
    ends = pairwise(accumulate((rows * len(grid) for grid in grids.values()), initial=0))
    return {feature: slice(*pair) for feature, pair in zip(grids, ends, strict=True)}


def _varied(own: pd.Series, sources: Ints, grid: pd.Series, stretch: slice) -> Any:
    """The rows' own values, but for one stretch in which each row runs through the grid."""
    if own.dtype == grid.dtype and is_numpy_numeric(own.dtype):
        values = take_cells(own, sources)
        values[stretch].reshape(len(own), -1)[:] = grid.to_numpy()
        return values
    positions = sources.copy()
    positions[stretch] = len(own) + np.tile(np.arange(len(grid)), len(own))
    if own.dtype == grid.dtype:
        return take_cells(pd.concat([own, grid], ignore_index=True), positions)
    return take_cells(stack([own.to_frame("value"), grid.to_frame("value")])["value"], positions)


def predict_grids(model: Model, rows: pd.DataFrame, grids: Grids) -> dict[str, Floats]:
    """By feature: rows × points × outputs. Calls are few and large, and bounded in memory."""
    parts: dict[str, list[Floats]] = {feature: [] for feature in grids}
    for some_rows, some_grids in _batches(rows, grids):
        predictions = model.predict(what_if(some_rows, some_grids))
        for feature, stretch in _stretches(len(some_rows), some_grids).items():
            parts[feature].append(predictions[stretch].reshape(len(some_rows), -1, len(model.outputs)))
    return {feature: np.concatenate(batches) for feature, batches in parts.items()}


def _batches(rows: pd.DataFrame, grids: Grids) -> Iterator[tuple[pd.DataFrame, Grids]]:
    """Splits the work by rows and by features, so that each part's what-if rows fit in one call of the model."""
    most_rows = batch_rows(rows.shape[1])
    step = max(1, most_rows // max((len(grid) for grid in grids.values()), default=1))
    for start in range(0, len(rows), step):
        some_rows = rows if step >= len(rows) else rows.iloc[start : start + step]
        batch: dict[str, pd.Series] = {}
        batch_size = 0
        for feature, grid in grids.items():
            if batch and batch_size + len(some_rows) * len(grid) > most_rows:
                yield some_rows, batch
                batch, batch_size = {}, 0
            batch[feature] = grid
            batch_size += len(some_rows) * len(grid)
        if batch:
            yield some_rows, batch


def responses(model: Model, rows: pd.DataFrame, grids: Grids) -> Responses:
    predictions = predict_grids(model, rows, grids)
    return Responses(by_feature={feature: values.tolist() for feature, values in predictions.items()})


def predict_all(model: Model, rows: pd.DataFrame) -> Floats:
    """Rows × outputs, in calls of bounded size."""
    return in_batches(model.predict, rows, len(model.columns))
