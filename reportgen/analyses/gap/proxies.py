"""Plans the search for features that stand in for a group."""

from functools import partial

import numpy as np

from reportgen.analyses.gap.compute import part_of
from reportgen.analyses.gap.result import Proxies, Proxy
from reportgen.methods.proxies import separation
from reportgen.planner.context import Context
from reportgen.planner.rows import Selected
from reportgen.planner.task import Cost, Deferred
from reportgen.stats.sampling import draw

_MOST_ROWS = 2_000  # of each group
_LEAST_AUC = 0.55
_LEAST_ERRORS = 3  # above chance, since every feature is tried
_SECONDS_A_CELL = 2e-6


def plan_proxies(
    context: Context, model: str, column: str, group: Selected, against: Selected
) -> Deferred[Proxies] | None:
    """None if the model has no feature but the column itself."""
    study = context.study
    features = [name for name in study.models[model].columns if name != column]
    if not features:
        return None
    seed = study.spec.seed
    own, other = (
        part_of(rows, draw(len(rows.positions), _MOST_ROWS, seed, "proxies")).positions for rows in (group, against)
    )
    positions, table = np.concatenate([own, other]), group.table
    call = partial(
        separation,
        table.frame.iloc[positions][features],
        {name: study.kinds[name] for name in features},
        np.arange(len(positions)) < len(own),
        None if table.weights is None else table.weights[positions],
        seed,
    )
    cost = Cost("boosted trees", seconds=_SECONDS_A_CELL * len(positions) * len(features))
    task = context.tasks.add("proxies", column, cost, call)

    def finish() -> Proxies:
        clear = [
            Proxy(feature=name, **dict(auc))
            for name, auc in task.result().alone.items()
            if auc.value >= max(_LEAST_AUC, 0.5 + _LEAST_ERRORS * auc.standard_error)
        ]
        return Proxies(auc=task.result().together, features=sorted(clear, key=lambda proxy: -proxy.value))

    return finish
