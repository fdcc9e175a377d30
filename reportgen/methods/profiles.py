"""Ceteris paribus profiles, of one row or of many, and how much the rows' profiles differ."""

import math
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats, Ints, Packed
from reportgen.data.table import is_numpy_numeric, stack, take_cells, with_column
from reportgen.methods.scale import is_saturated, on_link, on_scale
from reportgen.methods.shapley.game import batch_rows, in_batches
from reportgen.models.model import Model
from reportgen.schema.base import Record, rounding_error
from reportgen.schema.records import LinkScale, Shape
from reportgen.schema.spec import Scale
from reportgen.stats.disclosure import similar_rows
from reportgen.stats.means import mean, variance
from reportgen.stats.sampling import RowSample

Grids = Mapping[str, pd.Series]

DRAWN_ROWS = 40  # and the lines behind all the means of one figure
_LEAST_LINES = 10  # behind one mean


def predict_all(model: Model, rows: pd.DataFrame) -> Floats:
    """Rows × outputs, in calls of bounded size."""
    return in_batches(model.predict, rows, len(model.columns))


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


def predict_grids(model: Model, rows: pd.DataFrame, grids: Grids) -> dict[str, Packed]:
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


def curves_on_scale(model: Model, rows: pd.DataFrame, grids: Grids, output: str, scale: Scale) -> dict[str, Floats]:
    """By feature: rows × grid points."""
    column = model.outputs.index(output)
    return {
        feature: grid_on_scale(responses[:, :, column], scale, model, rows, {feature: grids[feature]})
        for feature, responses in predict_grids(model, rows, grids).items()
    }


def grid_on_scale(responses: Floats, scale: Scale, model: Model, rows: pd.DataFrame, grid: Grids) -> Floats:
    """Responses (rows × points) along one feature. One that has no logarithm is reported with its what-if row."""
    flat = on_scale(responses.ravel(), scale, model_name=model.name, row_at=lambda row: what_if(rows, grid).iloc[[row]])
    return flat.reshape(responses.shape)


class IceCurves(Record):
    mean: list[float]
    half_width: list[float] | None
    members: list[list[float]]
    member_rows: list[list[int]]  # of which each is the mean, among the rows given


def ice_curves(
    model: Model, groups: list[RowSample], grids: Grids, keep: int, output: str, scale: Scale
) -> dict[str, list[IceCurves]]:
    """Individual conditional expectation curves by feature and group: the mean, and those of sets of similar rows.

    Only the `keep` features whose curves vary most are computed in full.
    """
    if keep < len(grids):
        trial = pd.concat([group.frame.iloc[: DRAWN_ROWS // len(groups) + 1] for group in groups])
        tried = curves_on_scale(model, trial, grids, output, scale)
        sizes = {name: curves.std(axis=1).mean() for name, curves in tried.items()}
        grids = {name: grids[name] for name in sorted(sizes, key=lambda name: -sizes[name])[:keep]}
    by_feature: dict[str, list[IceCurves]] = {feature: [] for feature in grids}
    count = max(DRAWN_ROWS // len(groups), _LEAST_LINES)
    for group in groups:
        for feature, curves in curves_on_scale(model, group.frame, grids, output, scale).items():
            sets = [rows.tolist() for rows in similar_rows(curves, count)]
            members = [curves[rows].mean(axis=0).tolist() for rows in sets]
            half_width = None if group.is_whole else group.half_width(curves).tolist()
            ice = IceCurves(mean=group.mean(curves).tolist(), half_width=half_width, members=members, member_rows=sets)
            by_feature[feature].append(ice)
    return by_feature


def profile_shapes(model: Model, sample: RowSample, grids: Grids, scale: LinkScale) -> list[Shape]:
    """For each feature and output: how large the rows' centred profiles are, and how much their mean misses.

    With c the profiles less their own means, the size is √(mean c²) and the unshared part is mean Var(c) / mean c²,
    where the variance is over the rows.
    """
    shapes = []
    for feature, responses in predict_grids(model, sample.frame, grids).items():
        for column, output in enumerate(model.outputs):
            usable = ~is_saturated(responses[:, :, column], scale, model.precision).any(axis=1)
            curves = on_link(responses[usable, :, column], scale)
            weights = None if sample.weights is None else sample.weights.shares[usable]
            centred = curves - curves.mean(axis=1, keepdims=True)
            mean_square = float(mean(centred**2, weights).mean()) if usable.any() else 0.0
            varies = math.sqrt(mean_square) > rounding_error(model.precision, float(np.abs(curves).max(initial=0)))
            size = math.sqrt(mean_square) if varies else 0.0
            unshared = min(float(variance(centred, weights).mean()) / mean_square, 1) if varies else 0.0
            shapes.append(Shape(feature=feature, output=output, size=size, unshared=unshared))
    return shapes


def strongest_partner(
    model: Model, sample: RowSample, feature: str, grid: pd.Series, output: str, scale: LinkScale
) -> str | None:
    """The other feature that changes this one's centred profiles most, when each row takes it from the row before.

    None if no feature changes them by more than rounding.
    """
    rows, others = sample.frame, [name for name in model.columns if name != feature]
    before = np.roll(np.arange(len(rows)), 1)
    changed = [with_column(rows, name, pd.Series(rows[name].array[before], rows.index)) for name in others]
    responses = predict_grids(model, stack([rows, *changed]), {feature: grid})[feature]
    responses = responses[:, :, model.outputs.index(output)].reshape(len(others) + 1, len(rows), len(grid))
    curves = on_link(responses, scale)
    usable = ~np.asarray(is_saturated(responses, scale, model.precision).any(axis=2))
    changes = (curves[1:] - curves[0]).var(axis=2) * (usable[1:] & usable[0])
    sizes = np.sqrt(sample.mean(changes.T))
    if sizes.max(initial=0) <= rounding_error(model.precision, float(np.abs(curves).max())):
        return None
    return others[int((sizes / sizes.max()).round(9).argmax())]
