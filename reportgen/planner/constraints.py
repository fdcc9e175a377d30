"""Which rows break the spec's constraints."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from reportgen.arrays import Bools
from reportgen.data.evaluate import evaluate
from reportgen.planner.study import Study
from reportgen.results.data import Constraint


def breaks(study: Study, constraint: str, rows: pd.DataFrame) -> Bools:
    """A row passes a constraint whose truth is unknown."""
    table = replace(study.table, frame=study.table.derivation.apply(rows))
    predictions = {name: partial(study.responses, name, table) for name in study.models}
    broken: Bools = ~evaluate(constraint, table, predictions).fillna(True).to_numpy(dtype=bool)
    return broken


def describe_constraint(study: Study, expression: str) -> Constraint:
    broken = np.flatnonzero(breaks(study, expression, study.table.frame))
    return Constraint(
        expression=expression,
        features=study.constrained_by(expression),
        violations=len(broken),
        first_row=int(broken[0]) if len(broken) else None,
    )
