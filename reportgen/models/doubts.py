"""Chooses among the readings of a model that its file leaves open: by recorded scores, or by the target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.data.table import Table, label
from reportgen.errors import InputError
from reportgen.models.inputs.computed import with_computed_inputs
from reportgen.models.inputs.probes import alike, predictions, spread
from reportgen.models.model import Model
from reportgen.models.opened import NUMBER, Binding, Doubt

_ROWS = 5_000
# What it takes to fit clearly better: a paired t statistic, over so many rows that differ.
_LEAST_T = 4.0
_LEAST_ROWS = 5
# Many swaps of columns are tried, so one must also remove a good part of the error.
_MOST_SWAPS = 120
_SWAP_ROWS = 200
_ERROR_LEFT = 0.8


@dataclass(frozen=True, eq=False)
class _Reading:
    keys: dict[str, Any]
    predicted: Floats  # rows × outputs
    errors: Floats | None


def settle(binding: Binding, bind_as: Callable[[dict[str, Any]], Model]) -> tuple[dict[str, Any], list[str]]:
    """The keys to add to the model's entry, and notes on why. `bind_as` gives the model under such keys."""
    doubts, table = list(binding.doubts.values()), binding.table
    rows = spread(table.frame, _ROWS) if all(doubt.has_default for doubt in doubts) else table.frame
    readings: list[_Reading] = []
    for values in product(*(doubt.values for doubt in doubts)):
        keys = {doubt.key: value for doubt, value in zip(doubts, values, strict=True)}
        try:
            model = with_computed_inputs(bind_as(keys), table)
        except InputError:
            continue
        rows = rows if readings or model.takes(rows) else rows.dropna(subset=list(model.columns))
        if (predicted := predictions(model, rows)) is not None:
            readings.append(_Reading(keys, predicted, _errors(model, table, rows, predicted)))
    if not readings:
        return {}, []  # the model's own error is the one to show

    scored = _closest_to_scores(readings, rows[binding.spec.scores]) if binding.spec.scores else readings
    fixed = [doubt.key for doubt in doubts if not doubt.target_tells]
    left = [reading for reading in scored if not any(_beats(other, reading, fixed) for other in scored)]
    for doubt in doubts:
        if doubt.has_default and any(reading.keys[doubt.key] == doubt.values[0] for reading in scored):
            left = [reading for reading in left if reading.keys[doubt.key] == doubt.values[0]]
            if not left:  # the data may have shifted, so the target alone does not overturn a default
                raise _question(binding, doubt, "It fits the target clearly better if read in the less usual way.")

    chosen, notes = left[0], []
    for doubt in doubts:
        if _differs(chosen, left, doubt.key):
            scores = "Its recorded scores do not settle it." if binding.spec.scores else ""
            raise _question(binding, doubt, scores)
        value = chosen.keys[doubt.key]
        if _differs(chosen, readings, doubt.key) and not (doubt.has_default and value == doubt.values[0]):
            why = (
                "fits the target clearly better" if _differs(chosen, scored, doubt.key) else "gives its recorded scores"
            )
            notes.append(f"It is read with {doubt.key}: {label(value).lower()}, which {why}.")
    return chosen.keys, notes


def _differs(chosen: _Reading, readings: Sequence[_Reading], key: str) -> bool:
    """Whether that key alone makes a difference among these readings."""
    return any(
        [name for name in other.keys if other.keys[name] != chosen.keys[name]][:1] == [key]
        and not alike(other.predicted, chosen.predicted)
        for other in readings
    )


def _question(binding: Binding, doubt: Doubt, evidence: str) -> InputError:
    choices = " or ".join(label(value).lower() for value in doubt.values)
    advice = f"Set models.{binding.name}.{doubt.key} to {choices}."
    return InputError(" ".join(filter(None, [doubt.question, evidence, advice])))


def _closest_to_scores(readings: list[_Reading], scores: pd.Series) -> list[_Reading]:
    """Those not far behind the closest. Whether that one truly matches is for the reconciliation to say."""
    recorded = pd.to_numeric(scores, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    known = ~np.isnan(recorded)
    gaps = [np.abs(reading.predicted[known].T - recorded[known]).max(axis=1, initial=0).min() for reading in readings]
    return [reading for reading, gap in zip(readings, gaps, strict=True) if gap <= 2 * min(gaps)]


def _beats(one: _Reading, other: _Reading, fixed: Sequence[str]) -> bool:
    return all(one.keys[key] == other.keys[key] for key in fixed) and _clearly_better(one.errors, other.errors)


def _errors(model: Model, table: Table, rows: pd.DataFrame, predicted: Floats) -> Floats | None:
    """Each row's squared error (Brier's, for classes) over a constant's mean one; NaN for a row with no target."""
    if table.target is None or model.off_target or model.scores or model.quantile or model.expectile:
        return None
    target = rows[table.target]
    known = target.notna().to_numpy()
    if model.classifier:
        truth = (target.map(label).to_numpy(dtype=object)[:, None] == np.array(model.outputs, dtype=object)) * 1.0
    elif pd.api.types.is_numeric_dtype(target):
        truth = target.to_numpy(dtype=float, na_value=np.nan)[:, None]
    else:
        return None
    if table.exposure:
        predicted = predicted * rows[[table.exposure]].to_numpy(dtype=float)
    variance = truth[known].var(axis=0).sum() if known.any() else 0.0
    return np.where(known, ((predicted - truth) ** 2).sum(axis=1) / variance, np.nan) if variance else None


def _clearly_better(errors: Floats | None, others: Floats | None) -> bool:
    """To beat a constant is required, or a reading would win by merely predicting less."""
    if errors is None or others is None or np.nanmean(errors) >= 1:
        return False
    gains = (others - errors)[np.abs(others - errors) > 1e-9]
    return len(gains) >= _LEAST_ROWS and bool(gains.mean() > _LEAST_T * gains.std(ddof=1) / np.sqrt(len(gains)))


def check_column_order(model: Model, binding: Binding) -> None:
    """For a model that names no columns: stop if it fits the target clearly better with two of them swapped."""
    table = binding.table
    numbers = [
        column
        for column in model.columns
        if binding.needs.get(column) == NUMBER and table.kinds[column] in ("numeric", "whole")
    ]
    if table.target is None or len(numbers) < 2:
        return
    rows = spread(table.frame, _SWAP_ROWS)
    given = rows[list(model.columns)]
    pairs = list(combinations(numbers, 2))
    pairs = sorted(pairs, key=lambda pair: numbers.index(pair[1]) - numbers.index(pair[0]))[:_MOST_SWAPS]
    swapped = [given.assign(**{first: given[second], second: given[first]}) for first, second in pairs]
    predicted = predictions(model, pd.concat([given, *swapped], ignore_index=True))
    if predicted is None:
        return
    as_given, *others = (_errors(model, table, rows, part) for part in np.split(predicted, len(pairs) + 1))
    for (first, second), errors in zip(pairs, others, strict=True):
        if errors is None or as_given is None:
            return
        if _clearly_better(errors, as_given) and np.nanmean(errors) < _ERROR_LEFT * np.nanmean(as_given):
            raise InputError(
                f"It does not name its columns, and fits the target clearly better with '{first}' and '{second}' "
                f"swapped than in the order {', '.join(model.columns)}. List them in training order under "
                f"models.{binding.name}.features."
            )
