"""A sparse linear model fitted to the predictions around one instance, in the manner of LIME."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats
from reportgen.data.table import Special, json_value
from reportgen.methods.column import quantities
from reportgen.methods.profiles import predict_all
from reportgen.methods.scale import on_scale
from reportgen.methods.shapley.game import RowContrast
from reportgen.models.model import Model
from reportgen.schema.base import Kind, Record, is_ordered, rounding_error
from reportgen.schema.spec import Scale
from reportgen.stats.means import mean, variance
from reportgen.stats.sampling import stream

NEIGHBOURS = 4_000
_FITTED = 3_000  # the rest measure fidelity
_KERNEL_WIDTH = 0.75  # times the root of the number of features
_COLLINEAR = 1e-9  # a column with a smaller mean square, once the chosen ones are taken out, adds nothing


class Term(Record):
    feature: str
    slope: float  # for each unit of a number; for a category, of having the instance's level
    effect: float  # the slope times the instance's distance from the background's mean


class Surrogate(Record):
    terms: list[Term]
    fidelity: float  # weighted R² on neighbours that it was not fitted to
    prediction: float


def fit(
    model: Model,
    instance: pd.DataFrame,
    background: pd.DataFrame,
    kinds: Mapping[str, Kind],
    size: int,
    output: str,
    scale: Scale,
    seed: int,
    shares: Floats | None,
    special: Mapping[str, Special],
) -> Surrogate:
    """A weighted linear fit with up to `size` terms (Ribeiro, Singh and Guestrin 2016).

    Neighbours keep each of the instance's values with probability one half, and else take a background row's.
    With z a neighbour's differences from the instance, each over its root mean square in the background, and p
    features, its weight is exp(−z·z / (2 · 0.75² · p)). `shares` are the background rows' weights, and sum to 1.
    """
    contrast = RowContrast.of(instance, background, {name: (name,) for name in model.columns})
    random = stream(seed, "surrogate", [json_value(cell) for cell in contrast.rows.iloc[0]])
    by_feature = [_differences(contrast, name, kinds[name], special.get(name, {})) for name in model.columns]
    differences, features = np.column_stack(by_feature), len(by_feature)
    partners = random.choice(len(background), NEIGHBOURS, p=shares)
    kept = (random.random((NEIGHBOURS, features)) < 0.5) | np.isnan(differences[partners])
    predictions = predict_all(model, contrast.hybrids(partners, kept))[:, model.outputs.index(output)]
    target = on_scale(predictions, scale)

    counts = np.ones((len(background), 1)) if shares is None else shares[:, None]
    known = (counts * ~np.isnan(differences)).sum(axis=0)
    means, squares = (np.nansum(counts * differences**power, axis=0) / np.where(known, known, 1) for power in (1, 2))
    spreads = np.where(squares, np.sqrt(squares), 1)
    design = np.where(kept, 0, differences[partners]) / spreads
    weights = np.exp(-(design**2).sum(axis=1) / (2 * _KERNEL_WIDTH**2 * features))

    noise = rounding_error(model.precision, float(np.abs(target).max()))
    chosen, intercept, coefficients = _sparse_fit(design[:_FITTED], target[:_FITTED], weights[:_FITTED], size, noise)
    errors = (target - intercept - design[:, chosen] @ coefficients)[_FITTED:]
    unexplained, total = mean(errors**2, weights[_FITTED:]), variance(target[_FITTED:], weights[_FITTED:])
    terms = [
        Term(feature=model.columns[position], slope=slope, effect=-slope * means[position])
        for position, slope in zip(chosen, coefficients / spreads[chosen], strict=True)
    ]
    return Surrogate(terms=terms, fidelity=1 - unexplained / total if total > noise**2 else 1, prediction=intercept)


def _differences(contrast: RowContrast, name: str, kind: Kind, special: Special) -> Floats:
    """Each background row's value less the instance's; −1 for another level; NaN where that has no meaning."""
    if is_ordered(kind):
        points = quantities(contrast.rows[name], special)
        if not np.isnan(points[0]):
            return np.asarray(points[1:] - points[0])
    return -contrast.differs[:, contrast.rows.columns.get_loc(name)].astype(np.float64)


def _sparse_fit(
    design: Floats, target: Floats, weights: Floats, size: int, noise: float
) -> tuple[list[int], float, Floats]:
    """Weighted least squares on up to `size` columns of rows × features: those, the intercept and the coefficients."""
    roots = np.sqrt(weights / weights.mean())
    centred = (design - mean(design, weights)) * roots[:, None]
    centred_target = (target - mean(target, weights)) * roots
    chosen = forward_selection(centred, centred_target, size, least_gain=len(target) * noise**2)
    with_intercept = np.column_stack([np.ones(len(target)), design[:, chosen]])
    solution = np.linalg.lstsq(with_intercept * roots[:, None], target * roots)[0].astype(np.float64)
    return chosen, float(solution[0]), solution[1:]


def forward_selection(
    columns: Floats, target: Floats, most: int, *, least_gain: float = 0.0, least_share: float = 0.0
) -> list[int]:
    """The positions of up to `most` columns, each the one that then lowers the squared error most.

    `columns` is rows × candidates, of a size near 1, and `target` has an entry for each row. There is no intercept,
    so centre both first. With r the residual and z a column less its projection on the chosen ones, adding that
    column lowers the sum of squares by (r·z)² / (z·z) (Hastie, Tibshirani and Friedman 2009, section 3.3.2).
    Selection stops at a gain of no more than `least_gain`, or than `least_share` of r·r.
    """
    chosen: list[int] = []
    basis = np.empty((len(target), 0))  # orthonormal, and spans the chosen columns
    residual = target
    squared_lengths = (columns**2).sum(axis=0)
    while len(chosen) < min(most, columns.shape[1]):
        usable = squared_lengths > _COLLINEAR * len(target)
        gains = (residual @ columns) ** 2 / np.where(usable, squared_lengths, np.inf)
        best = int(gains.argmax())
        if gains[best] <= max(least_gain, least_share * (residual @ residual)):
            break
        chosen.append(best)
        direction = (columns[:, best] - basis @ (columns[:, best] @ basis)) / np.sqrt(squared_lengths[best])
        basis = np.column_stack([basis, direction])
        residual = residual - direction * (direction @ residual)
        squared_lengths = squared_lengths - (direction @ columns) ** 2
    return chosen
