"""What the profiles of many rows say together: their mean, and how far they agree in shape."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.methods import means
from reportgen.methods.profiles.curves import Grids, predict_grids
from reportgen.methods.scale import on_scale
from reportgen.models.model import Model
from reportgen.results.base import Record
from reportgen.results.bounds import rounding_error, t_95
from reportgen.results.models import Shape
from reportgen.spec.schema import Scale

DRAWN_ROWS = 40


class IceCurves(Record):
    mean: list[float]
    half_width: list[float] | None
    members: list[list[float]]
    member_rows: list[int]  # among the rows given


class IceByFeature(Record):
    by_feature: dict[str, list[IceCurves]]  # one for each group of rows


class Shapes(Record):
    shapes: list[Shape]


def drawn_rows(groups: int) -> int:
    """How many single curves each group shows, so that the means stay in view."""
    return max(DRAWN_ROWS // groups, 10)


def _curves(model: Model, rows: pd.DataFrame, grids: Grids, output: str, scale: Scale) -> dict[str, Floats]:
    column = model.outputs.index(output)
    found = predict_grids(model, rows, grids)
    return {feature: on_scale(values[:, :, column], scale) for feature, values in found.items()}


def ice_curves(
    model: Model, groups: list[tuple[pd.DataFrame, int]], grids: Grids, keep: int, output: str, scale: Scale
) -> IceByFeature:
    """ICE curves for groups of rows in random order, each a sample of so many. Keeps the liveliest features."""
    if keep < len(grids):
        trial = pd.concat([rows.iloc[: DRAWN_ROWS // len(groups) + 1] for rows, _ in groups])
        sizes = {name: found.std(axis=1).mean() for name, found in _curves(model, trial, grids, output, scale).items()}
        grids = {name: grids[name] for name in sorted(sizes, key=lambda name: -sizes[name])[:keep]}
    by_feature: dict[str, list[IceCurves]] = {feature: [] for feature in grids}
    for rows, population in groups:
        count = min(drawn_rows(len(groups)), len(rows))
        for turn, (feature, curves) in enumerate(_curves(model, rows, grids, output, scale).items()):
            # One row's curves along several features would give its values away. So each feature shows other rows,
            # in an order that says nothing of which they are.
            shown = (turn * count + np.arange(count)) % len(rows)
            shown = shown[np.argsort(curves[shown].sum(axis=1), kind="stable")]
            half_width = t_95(len(rows) - 1) * means.standard_error(curves, population=population)
            by_feature[feature].append(
                IceCurves(
                    mean=means.mean(curves).tolist(),
                    half_width=half_width.tolist() if len(rows) < population else None,
                    members=curves[shown].tolist(),
                    member_rows=shown.tolist(),
                )
            )
    return IceByFeature(by_feature=by_feature)


def shapes(model: Model, rows: pd.DataFrame, grids: Mapping[str, pd.Series], scale: Scale) -> Shapes:
    found = []
    for feature, responses in predict_grids(model, rows, grids).items():
        curves = on_scale(responses, scale)
        centred = curves - curves.mean(axis=1, keepdims=True)
        sizes = np.sqrt((centred**2).mean(axis=(0, 1)))
        unshared = centred.var(axis=0).mean(axis=0)
        for output, size, variance in zip(model.outputs, sizes, unshared, strict=True):
            flat = size <= rounding_error(model.precision, float(np.abs(curves).max()))
            share = 0 if flat else min(variance / size**2, 1)
            found.append(Shape(feature=feature, output=output, size=0 if flat else size, unshared=share))
    return Shapes(shapes=found)
