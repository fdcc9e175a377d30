"""A sparse linear model fitted to the predictions around one instance, in the manner of LIME."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.data.table import json_value
from reportgen.methods.column import numbers
from reportgen.methods.profiles.curves import predict_all
from reportgen.methods.scale import on_scale
from reportgen.methods.shapley.game import Contrast
from reportgen.models.model import Model
from reportgen.results.base import Kind, Record, is_ordered
from reportgen.results.bounds import rounding_error
from reportgen.seeds import stream
from reportgen.spec.schema import Scale

NEIGHBOURS = 4_000
_FITTED = 3_000  # the rest measure fidelity
_KERNEL_WIDTH = 0.75  # times the root of the number of features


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
) -> Surrogate:
    """Neighbours keep each of the instance's values with probability one half, and else take a background row's."""
    contrast = Contrast.of(instance, background, {name: (name,) for name in model.columns})
    random = stream(seed, "surrogate", [json_value(cell) for cell in contrast.rows.iloc[0]])
    gaps = np.column_stack([_gaps(contrast, place, kinds) for place in range(len(model.columns))])
    partners = random.integers(len(background), size=NEIGHBOURS)
    kept = (random.random((NEIGHBOURS, gaps.shape[1])) < 0.5) | np.isnan(gaps[partners])
    predictions = predict_all(model, contrast.hybrids(partners, kept))[:, model.outputs.index(output)]
    target = on_scale(predictions, scale)

    counted = np.maximum((~np.isnan(gaps)).sum(axis=0), 1)
    means = np.nansum(gaps, axis=0) / counted
    spreads = np.sqrt(np.nansum(gaps**2, axis=0) / counted)
    spreads[spreads == 0] = 1
    design = np.column_stack([np.ones(NEIGHBOURS), np.where(kept, 0, gaps[partners]) / spreads])
    weights = np.exp(-(design[:, 1:] ** 2).sum(axis=1) / (2 * _KERNEL_WIDTH**2 * gaps.shape[1]))

    noise = rounding_error(model.precision, float(np.abs(target).max()))
    chosen, coefficients = _forward_selection(design[:_FITTED], target[:_FITTED], weights[:_FITTED], size, noise)
    errors = (target - design[:, chosen] @ coefficients)[_FITTED:]
    held, held_weights = target[_FITTED:], weights[_FITTED:]
    variance = np.average((held - np.average(held, weights=held_weights)) ** 2, weights=held_weights)
    slopes = {place - 1: found / spreads[place - 1] for place, found in zip(chosen[1:], coefficients[1:], strict=True)}
    return Surrogate(
        terms=[
            Term(feature=model.columns[place], slope=slope, effect=-slope * means[place])
            for place, slope in slopes.items()
        ],
        fidelity=1 - np.average(errors**2, weights=held_weights) / variance if variance > noise**2 else 1,
        prediction=coefficients[0],
    )


def _gaps(contrast: Contrast, place: int, kinds: Mapping[str, Kind]) -> Floats:
    """Each background row's value less the instance's; −1 for another level; NaN where that has no meaning."""
    values = contrast.rows.iloc[:, place]
    if is_ordered(kinds[values.name]) and not pd.isna(values.iloc[0]):
        points = numbers(values)
        gaps: Floats = points[1:] - points[0]
        return gaps
    return -contrast.differs[:, place].astype(np.float64)


def _forward_selection(
    design: Floats, target: Floats, weights: Floats, size: int, noise: float
) -> tuple[list[int], Floats]:
    """Adds the column that most lowers the weighted error, `size` times. Column 0 is the intercept."""
    roots = np.sqrt(weights / weights.mean())
    design, target = design * roots[:, None], target * roots
    chosen = [0]
    while len(chosen) <= size:
        basis = np.linalg.qr(design[:, chosen])[0]
        rest, left = design - basis @ (basis.T @ design), target - basis @ (basis.T @ target)
        lengths = (rest**2).mean(axis=0)
        gains = np.divide((rest.T @ left / len(left)) ** 2, lengths, out=np.zeros_like(lengths), where=lengths > 1e-12)
        if gains.max() <= noise**2:
            break
        chosen.append(int(gains.argmax()))
    return chosen, np.linalg.lstsq(design[:, chosen], target)[0].astype(np.float64)
