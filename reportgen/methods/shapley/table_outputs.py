"""Explains each row of a table for one output: a named one, or else the class that the row is predicted to have."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.methods.shapley.game import in_batches
from reportgen.methods.shapley.table import TableExplainer
from reportgen.models.model import Model
from reportgen.results.bounds import rounding_error


@dataclass(frozen=True)
class ExplainedRows:
    outputs: Ints  # by row: a position in the model's outputs
    responses: Floats  # by row
    predictions: Floats  # by row
    baselines: Floats  # by row
    values: Floats  # rows × players
    half_widths: Floats  # rows × players
    ties: Ints  # ties × 3: a row and two players
    clipped: bool
    precision: float  # the model's

    @property
    def rounding(self) -> Floats:
        """By row, as `Results.rounding` has it."""
        sizes = np.maximum(np.abs(self.predictions), np.abs(self.baselines)) + np.abs(self.values).sum(axis=1)
        rounding: Floats = rounding_error(self.precision, 1) * sizes
        return rounding


def explain_own_outputs(
    explainer: TableExplainer, model: Model, rows: pd.DataFrame, output: str | None, players: int
) -> ExplainedRows:
    if output is None:
        outputs = in_batches(model.predict, rows).argmax(axis=1)
    else:
        outputs = np.full(len(rows), model.outputs.index(output))
    responses, predictions, baselines = np.empty((3, len(rows)))
    values, half_widths = np.empty((2, len(rows), players))
    ties: list[tuple[int, int, int]] = []
    clipped = False
    for position in np.unique(outputs):
        members = np.flatnonzero(outputs == position)
        part = explainer.explain(rows if len(members) == len(rows) else rows.iloc[members], model.outputs[position])
        responses[members], predictions[members], baselines[members] = part.responses, part.predictions, part.baseline
        values[members], half_widths[members] = part.values, part.half_widths
        ties += [(members[row], *pair) for row, pairs in part.ties.items() for pair in pairs]
        clipped |= part.clipped
    tie_array = np.array(ties, dtype=np.int64).reshape(-1, 3)
    return ExplainedRows(
        outputs, responses, predictions, baselines, values, half_widths, tie_array, clipped, model.precision
    )
