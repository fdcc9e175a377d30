"""Plans a model's predictions for every row of the data."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Packed
from reportgen.errors import ModelError
from reportgen.methods.profiles.curves import predict_all
from reportgen.models.model import Model
from reportgen.planner.study import Study
from reportgen.planner.task import Cost, Tasks
from reportgen.results.base import Record

_ROWS_A_TASK = 100_000
_MOST_RETRIES = 100  # in one task, to get round rows that the model cannot take


class RowPredictions(Record):
    values: Packed


class TablePredictions:
    def __init__(self, study: Study, tasks: Tasks) -> None:
        self.study, self.tasks = study, tasks
        self._planned: dict[str, Callable[[], Floats]] = {}

    def plan(self, name: str) -> Callable[[], Floats]:
        """Rows × outputs on the prediction scale, with NaN for a row that the model cannot take."""
        if name not in self._planned:
            model, frame = self.study.models[name], self.study.table.frame
            tasks = []
            for start in range(0, len(frame), _ROWS_A_TASK):
                rows = frame.iloc[start : start + _ROWS_A_TASK]
                about = f"{name}, rows {start:,} to {start + len(rows) - 1:,}"
                call = partial(predict_possible, model, rows)
                tasks.append(self.tasks.add("table", about, Cost("predict", len(rows)), call, models=[model]))
            self._planned[name] = cache(lambda: np.concatenate([task.result().values for task in tasks]))
        return self._planned[name]


def predict_possible(model: Model, rows: pd.DataFrame) -> RowPredictions:
    """A row that the model cannot take is a fault only if a report explains it, or explains another against it."""
    try:
        return RowPredictions(values=predict_all(model, rows))
    except ModelError:
        values = np.full((len(rows), len(model.outputs)), np.nan)
    # Missing values are the usual cause. Any other is found by halving.
    incomplete = rows[list(model.columns)].isna().any(axis=1).to_numpy()
    waiting = [np.flatnonzero(~incomplete), np.flatnonzero(incomplete)]
    for _ in range(_MOST_RETRIES):
        if not waiting:
            break
        positions = waiting.pop(0)
        if len(positions) and model.takes(rows.iloc[positions]):
            values[positions] = predict_all(model, rows.iloc[positions])
        elif len(positions) > 1:
            waiting += np.array_split(positions, 2)
    return RowPredictions(values=values)
