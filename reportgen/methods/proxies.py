"""How well features tell two groups of rows apart, measured on rows that were held out."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.column import numbers
from reportgen.results.base import Kind, Record, is_ordered
from reportgen.results.estimates import Estimate
from reportgen.stats.bins import FEW_VALUES, codes_of, has_few_values, quantile_cuts
from reportgen.stats.influence import estimate_fields
from reportgen.stats.metrics import auc

_FOLDS = 4
_PRIOR_ROWS = 10  # a level's share of the group is pulled towards the overall one by this many rows
_ROWS_PER_BIN = 15  # of the smaller group
_MOST_BINS = 10


class Separation(Record):
    together: Estimate
    alone: dict[str, Estimate]


def separation(
    rows: pd.DataFrame, kinds: Mapping[str, Kind], in_group: Bools, weights: Floats | None, seed: int
) -> Separation:
    """The AUC of all the columns together, and of each alone, for telling `in_group` (n,) from the other rows.

    Within each group the rows must be in random order. Every second one is held out. A column alone scores a row by
    the group's share of the training rows in its level or quantile bin; together they go to boosted trees.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    place = np.where(in_group, np.cumsum(in_group), np.cumsum(~in_group))
    held_out, folds = place % 2 == 0, place // 2 % _FOLDS
    training = ~held_out
    balanced = _balanced(np.ones(len(rows)) if weights is None else weights, in_group)
    bins = int(np.clip(min(in_group.sum(), (~in_group).sum()) // _ROWS_PER_BIN, 2, _MOST_BINS))

    def held_out_auc(scores: Floats) -> Estimate:
        area = auc(in_group[held_out], scores, None if weights is None else weights[held_out])
        return Estimate(**estimate_fields(area))

    alone, inputs = {}, []
    for name in rows.columns:
        ordered = is_ordered(kinds[name])
        codes = _bin_codes(numbers(rows[name]), bins) if ordered else pd.factorize(rows[name])[0] + 1
        scores = _group_shares(codes, in_group, balanced, training)
        alone[name] = held_out_auc(scores[held_out])
        if ordered:
            # Ranks, with the missing values below the rest.
            inputs.append(pd.Series(numbers(rows[name])).rank().fillna(0).to_numpy())
            continue
        # A training row's own group must not go into its score, or the trees would trust rare levels.
        for fold in range(_FOLDS):
            own = training & (folds == fold)
            scores[own] = _group_shares(codes, in_group, balanced, training & ~own)[own]
        inputs.append(scores)

    matrix = np.column_stack(inputs)
    trees = HistGradientBoostingClassifier(
        max_iter=40,
        learning_rate=0.15,
        max_depth=3,
        max_bins=32,
        l2_regularization=10,
        min_samples_leaf=5,
        early_stopping=False,
        random_state=seed,
    )
    trees.fit(matrix[training], in_group[training], sample_weight=balanced[training])
    return Separation(together=held_out_auc(trees.decision_function(matrix[held_out])), alone=alone)


def _balanced(weights: Floats, in_group: Bools) -> Floats:
    """Weights under which each group counts for as many rows as the smaller one has."""
    totals = np.where(in_group, weights[in_group].sum(), weights[~in_group].sum())
    return np.asarray(weights / totals * min(in_group.sum(), (~in_group).sum()))


def _bin_codes(values: Floats, bins: int) -> Ints:
    """0 for a missing value. Few values may be codes, whose order says nothing."""
    return codes_of(values, quantile_cuts(values, FEW_VALUES if has_few_values(values) else bins)) + 1


def _group_shares(codes: Ints, in_group: Bools, weights: Floats, learn_from: Bools) -> Floats:
    """For each row: the group's smoothed share among those of `learn_from` that have the same code."""
    size = codes.max() + 1
    totals = np.bincount(codes[learn_from], weights[learn_from], minlength=size)
    of_group = np.bincount(codes[learn_from], (weights * in_group)[learn_from], minlength=size)
    return np.asarray(((of_group + _PRIOR_ROWS / 2) / (totals + _PRIOR_ROWS))[codes])
