"""How long tasks will take, from their planned model rows and a brief timing of each model."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from reportgen.models.model import Model
from reportgen.planner.task import Task

_BATCH_SIZES = (1, 8, 64, 512, 4096)
_MEASURABLE_SECONDS = 0.05
_SLOW_CALL_SECONDS = 0.5


def task_seconds(tasks: Sequence[Task[Any]], data: pd.DataFrame, *, negligible: float = 0.0) -> list[float]:
    """Each task's time on one core. A model whose work is known to be under `negligible` seconds is timed no more."""
    models = {model.name: model for task in tasks for model in task.models}
    planned_rows: Counter[str] = Counter()
    for task in tasks:
        for model in task.models:
            planned_rows[model.name] += task.cost.model_rows
    with threadpool_limits(1):
        per_row = {name: seconds_per_row(model, data, planned_rows[name], negligible) for name, model in models.items()}
    return [
        task.cost.seconds + task.cost.model_rows * sum(per_row[model.name] for model in task.models) for task in tasks
    ]


def seconds_per_row(model: Model, data: pd.DataFrame, planned_rows: int, negligible: float) -> float:
    """The slope of time against rows between two calls, which leaves out the fixed cost of a call.

    The batches grow only until that slope can be measured, so a slow model sees few rows.
    """
    previous_size, previous_seconds = 0, 0.0
    slope = 0.0
    for size in _BATCH_SIZES:
        rows = data.sample(size, replace=True, random_state=0)
        start = time.perf_counter()
        model.takes(rows)  # a failure is for the task that meets it to report
        seconds = time.perf_counter() - start
        growth = max(seconds - previous_seconds, 0.0)
        slope = growth / (size - previous_size)
        is_measured = previous_size > 0 and growth > _MEASURABLE_SECONDS
        is_negligible = seconds / size * planned_rows <= negligible
        if is_measured or is_negligible or seconds > _SLOW_CALL_SECONDS:
            break
        previous_size, previous_seconds = size, seconds
    return slope
