"""Rows of mixed types as a matrix of numbers, for the statistics that judge the data."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.profiles.column import numbers, ranks
from reportgen.results.records import Kind, is_ordered

GAP_RANK = 0.5


@dataclass(frozen=True)
class Encoded:
    """Numbers and dates as ranks in the sample, levels and gaps as indicators."""

    sample: Floats
    queries: Floats
    owners: Ints  # the feature that each matrix column belongs to
    ranked: Ints  # the matrix columns that hold ranks


def encode(sample: pd.DataFrame, queries: pd.DataFrame, kinds: Mapping[str, Kind], levels: int) -> Encoded:
    """Only a category's commonest `levels` get an indicator."""
    blocks, ranked = [], []
    owners: list[int] = []
    for owner, name in enumerate(sample.columns):
        if is_ordered(kinds[name]):
            values = np.concatenate([numbers(sample[name]), numbers(queries[name])])
            own = values[: len(sample)]
            ranked.append(len(owners))
            block = [np.nan_to_num(ranks(np.sort(own[~np.isnan(own)]), values), nan=GAP_RANK)]
            block += [np.isnan(values).astype(np.float64)] if np.isnan(own).any() else []
        else:
            codes = pd.factorize(np.concatenate([rows[name].astype(object) for rows in (sample, queries)]))[0] + 1
            counts = np.bincount(codes[: len(sample)])
            common = [code for code in np.argsort(-counts, kind="stable")[:levels] if counts[code]]
            block = [(codes == code).astype(np.float64) for code in common]
        blocks += block
        owners += [owner] * len(block)
    matrix = np.column_stack(blocks)
    return Encoded(matrix[: len(sample)], matrix[len(sample) :], np.array(owners), np.array(ranked, dtype=np.intp))
