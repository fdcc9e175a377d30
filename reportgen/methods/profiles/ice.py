"""What the profiles of many rows say together: their mean, and how far they agree in shape."""

import math

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.data.table import stack
from reportgen.methods.profiles.curves import Grids, predict_grids, what_if
from reportgen.methods.scale import Scale, is_saturated, on_link, on_scale
from reportgen.models.model import Model
from reportgen.results.base import Record
from reportgen.results.bounds import rounding_error
from reportgen.results.models import LinkScale, Shape
from reportgen.stats.disclosure import similar_rows
from reportgen.stats.means import mean
from reportgen.stats.sampling import RowSample

DRAWN_ROWS = 40  # and the lines behind all the means of one figure
_LEAST_LINES = 10  # behind one mean


class IceCurves(Record):
    mean: list[float]
    half_width: list[float] | None
    members: list[list[float]]
    member_rows: list[list[int]]  # of which each is the mean, among the rows given


class IceByFeature(Record):
    by_feature: dict[str, list[IceCurves]]  # one for each group of rows


class Shapes(Record):
    shapes: list[Shape]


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


def ice_curves(
    model: Model, groups: list[RowSample], grids: Grids, keep: int, output: str, scale: Scale
) -> IceByFeature:
    """Individual conditional expectation curves: each sample's mean, and the means of small sets of similar rows.

    Only the `keep` features whose curves vary most are computed in full.
    """
    if keep < len(grids):
        trial = pd.concat([group.frame.iloc[: DRAWN_ROWS // len(groups) + 1] for group in groups])
        sizes = {
            name: curves.std(axis=1).mean()
            for name, curves in curves_on_scale(model, trial, grids, output, scale).items()
        }
        grids = {name: grids[name] for name in sorted(sizes, key=lambda name: -sizes[name])[:keep]}
    by_feature: dict[str, list[IceCurves]] = {feature: [] for feature in grids}
    count = max(DRAWN_ROWS // len(groups), _LEAST_LINES)
    for group in groups:
        for feature, curves in curves_on_scale(model, group.frame, grids, output, scale).items():
            sets = similar_rows(curves, count)
            by_feature[feature].append(
                IceCurves(
                    mean=group.mean(curves).tolist(),
                    half_width=None if group.is_whole else group.half_width(curves).tolist(),
                    members=[curves[rows].mean(axis=0).tolist() for rows in sets],
                    member_rows=[rows.tolist() for rows in sets],
                )
            )
    return IceByFeature(by_feature=by_feature)


def shapes(model: Model, sample: RowSample, grids: Grids, scale: LinkScale) -> Shapes:
    """For each feature and output: how large the rows' centred profiles are, and how much their mean misses.

    With c the profiles less their own means, the size is √(mean c²) and the unshared part is mean Var(c) / mean c²,
    where the variance is over the rows.
    """
    records = []
    for feature, responses in predict_grids(model, sample.frame, grids).items():
        for column, output in enumerate(model.outputs):
            usable = ~is_saturated(responses[:, :, column], scale, model.precision).any(axis=1)
            curves = on_link(responses[usable, :, column], scale)
            weights = None if sample.weights is None else sample.weights.shares[usable]
            size, unshared = _shape(curves, weights, model.precision) if usable.any() else (0.0, 0.0)
            records.append(Shape(feature=feature, output=output, size=size, unshared=unshared))
    return Shapes(shapes=records)


def partner(
    model: Model, sample: RowSample, feature: str, grid: pd.Series, output: str, scale: LinkScale
) -> str | None:
    """The other feature that changes this one's centred profiles most, when each row takes it from the row before.

    None if no feature changes them by more than rounding.
    """
    rows, others = sample.frame, [name for name in model.columns if name != feature]
    before = np.roll(np.arange(len(rows)), 1)
    versions = stack([rows, *(rows.assign(**{name: rows[name].array[before]}) for name in others)])
    responses = predict_grids(model, versions, {feature: grid})[feature][:, :, model.outputs.index(output)]
    responses = responses.reshape(len(others) + 1, len(rows), len(grid))
    curves = on_link(responses, scale)
    usable = ~np.asarray(is_saturated(responses, scale, model.precision).any(axis=2))
    changes = (curves[1:] - curves[0]).var(axis=2) * (usable[1:] & usable[0])
    sizes = np.sqrt(sample.mean(changes.T))
    if sizes.max(initial=0) <= rounding_error(model.precision, float(np.abs(curves).max())):
        return None
    return others[int((sizes / sizes.max()).round(9).argmax())]


def _shape(curves: Floats, weights: Floats | None, precision: float) -> tuple[float, float]:
    centred = curves - curves.mean(axis=1, keepdims=True)
    mean_square = float(mean(centred**2, weights).mean())
    size = math.sqrt(mean_square)
    if size <= rounding_error(precision, float(np.abs(curves).max())):
        return 0.0, 0.0
    variance = float(mean((centred - mean(centred, weights)) ** 2, weights).mean())
    return size, min(variance / mean_square, 1)
