"""Checks the columns of weights and exposures."""

import numpy as np

from reportgen.arrays import Bools
from reportgen.data.table import Table
from reportgen.errors import InputError

_LARGEST = 1e50  # a weight times an exposure times a squared error must neither overflow nor vanish


def check_weights(table: Table) -> None:
    for key, name in (("exposure", table.exposure), ("weight", table.weight)):
        if name is None:
            continue
        if table.kinds[name] not in ("numeric", "whole"):
            raise InputError(f"'{name}' must hold numbers.", ("data", key))
        values = table.frame[name].to_numpy(dtype=float, na_value=np.nan)
        _refuse(table, key, np.isnan(values), f"has no '{name}'. Every row needs one; 0 leaves a row out.")
        _refuse(table, key, values < 0, f"has a negative '{name}'.")
        if not values.any():
            raise InputError(f"'{name}' is 0 in every row, so there is nothing to take a mean of.", ("data", key))
        # A weight beside far larger ones counts for nothing, but an exposure also divides the target.
        least = values.max() if key == "weight" else values[values > 0].min()
        unusable = (values > _LARGEST) | ((values == least) & (least < 1 / _LARGEST))
        _refuse(table, key, unusable, f"has a '{name}' outside {1 / _LARGEST:.0e} to {_LARGEST:.0e}. Use another unit.")
    if table.weights is not None and not table.weights.any():
        raise InputError(f"no row has both a '{table.weight}' and a '{table.exposure}' above 0.", ("data", "weight"))
    if table.exposure and table.target and table.kinds[table.target] in ("numeric", "whole"):
        claimed = table.frame[table.target].to_numpy(dtype=float, na_value=0) != 0
        unexposed = table.frame[table.exposure].to_numpy(dtype=float) == 0
        problem = f"has a '{table.exposure}' of 0 but a '{table.target}' that is not, which is no rate."
        _refuse(table, "exposure", claimed & unexposed, problem)


def _refuse(table: Table, key: str, faulty: Bools, problem: str) -> None:
    if faulty.any():
        count = f" There are {faulty.sum():,} such rows." if faulty.sum() > 1 else ""
        raise InputError(f"{table.row_name(int(faulty.argmax()))} {problem}{count}", ("data", key))
