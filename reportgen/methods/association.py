"""How strongly columns go together, and how well they tell two groups apart."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats, Ints, Packed
from reportgen.methods.column import numbers
from reportgen.schema.base import Estimate, Kind, Record, is_ordered
from reportgen.stats.bins import FEW_VALUES, codes_of, has_few_values, quantile_cuts
from reportgen.stats.influence import estimate_fields
from reportgen.stats.metrics import auc

_MIN_SHARED_ROWS = 20

_FOLDS = 4
_PRIOR_ROWS = 10  # a level's share of the group is pulled towards the overall one by this many rows
_ROWS_PER_BIN = 15  # of the smaller group
_MOST_BINS = 10
_SMALL_TREES = {"max_depth": 3, "max_bins": 32, "l2_regularization": 10, "min_samples_leaf": 5}
_BOOSTING = {"max_iter": 40, "learning_rate": 0.15, "early_stopping": False}


def measure_name(first: Kind, second: Kind) -> str:
    if is_ordered(first) and is_ordered(second):
        return "rank correlation"
    if is_ordered(first) or is_ordered(second):
        return "correlation ratio of ranks"
    return "Cramér’s V"


def strengths(sample: pd.DataFrame, kinds: Mapping[str, Kind]) -> Packed:
    """Features × features: Spearman's correlation, Cramér's V or the correlation ratio, less what chance gives.

    A pair is measured on the rows where its numbers are known. Free text has 0 with every other feature.
    """
    values = {place: numbers(cells) for place, (name, cells) in enumerate(sample.items()) if is_ordered(kinds[name])}
    codes = {place: _level_codes(cells) for place, (_, cells) in enumerate(sample.items()) if place not in values}
    ordered, ranked = list(values), pd.DataFrame(values, index=sample.index).rank()
    squared = np.zeros((sample.shape[1], sample.shape[1]))
    known = ranked.notna().to_numpy(dtype=np.float64)
    correlations = np.nan_to_num(ranked.corr().to_numpy())
    squared[np.ix_(ordered, ordered)] = _beyond_chance(correlations**2, 1, 1, known.T @ known)
    for position, levels in codes.items():
        squared[position, ordered] = _correlation_ratios(levels, ranked.to_numpy(dtype=np.float64))
    for first, second in combinations(codes, 2):
        squared[first, second] = _cramers_v(codes[first], codes[second])
    np.fill_diagonal(squared, 0)
    return np.asarray(np.sqrt(np.clip(np.maximum(squared, squared.T), 0, 1)).round(6))


def _level_codes(cells: pd.Series) -> Ints:
    """Each row's level, from 0. A missing value is a level, and the values that occur only once share one.

    Such a value foretells its row perfectly and says nothing of any other. Where most rows have one, as in free text,
    all rows share a level, so that the column is not judged.
    """
    codes = pd.factorize(cells, use_na_sentinel=False)[0]
    is_lone = np.bincount(codes)[codes] == 1
    return np.asarray(pd.factorize(np.where(is_lone | (is_lone.mean() > 0.5), -1, codes))[0])


def _correlation_ratios(levels: Ints, ranked: Floats) -> Floats:
    """For each column of rows × numbers, η²: the sum of squares between levels, over the total one."""
    known = ~np.isnan(ranked)
    rows = known.sum(axis=0)
    centred = np.where(known, ranked - (rows + 1) / 2, 0)
    counts, sums = np.zeros((2, levels.max() + 1, ranked.shape[1]))
    np.add.at(counts, levels, known)
    np.add.at(sums, levels, centred)
    between, total = (sums**2 / np.maximum(counts, 1)).sum(axis=0), (centred**2).sum(axis=0)
    return _beyond_chance(between / np.where(total > 0, total, 1), 1, (counts > 0).sum(axis=0) - 1, rows)


def _cramers_v(first: Ints, second: Ints) -> Floats:
    """V² for two columns of level codes, from φ² = Σ nᵢⱼ² / (nᵢ nⱼ) − 1, corrected as by Bergsma (2013)."""
    first_counts, second_counts = np.bincount(first), np.bincount(second)
    height, width = len(first_counts), len(second_counts)
    # Only the pairs that occur, since the whole table grows with the square of the levels.
    pairs, counts = np.unique(first * width + second, return_counts=True)
    phi_squared = (counts**2 / (first_counts[pairs // width] * second_counts[pairs % width])).sum() - 1
    return _beyond_chance(phi_squared, min(height, width) - 1, (height - 1) * (width - 1), len(first))


def _beyond_chance(squared: Floats, maximum: int, degrees_of_freedom: int | Ints, rows: int | Ints | Floats) -> Floats:
    """(squared − c) / (maximum − c), where c = degrees of freedom / (rows − 1) is its mean under independence."""
    chance = degrees_of_freedom / np.maximum(rows - 1, 1)
    measurable = (maximum - chance > 1e-9) & (rows >= _MIN_SHARED_ROWS)
    return np.where(measurable, (squared - chance) / np.where(measurable, maximum - chance, 1), 0)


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
    training, smaller = ~held_out, min(in_group.sum(), (~in_group).sum())
    bins = int(np.clip(smaller // _ROWS_PER_BIN, 2, _MOST_BINS))
    weights = np.ones(len(rows)) if weights is None else weights
    # Each group counts for as many rows as the smaller one has.
    balanced = weights / np.where(in_group, weights[in_group].sum(), weights[~in_group].sum()) * smaller

    def held_out_auc(scores: Floats) -> Estimate:
        return Estimate(**estimate_fields(auc(in_group[held_out], scores, weights[held_out])))

    def group_shares(codes: Ints, learn_from: Bools) -> Floats:
        """For each row: the group's smoothed share among those of `learn_from` that have the same code."""
        totals, of_group = (np.bincount(codes, balanced * among) for among in (learn_from, learn_from & in_group))
        return np.asarray(((of_group + _PRIOR_ROWS / 2) / (totals + _PRIOR_ROWS))[codes])

    alone, inputs = {}, []
    for name, cells in rows.items():
        if is_ordered(kinds[name]):
            values = numbers(cells)
            # Few values may be codes, whose order says nothing.
            cuts = quantile_cuts(values, FEW_VALUES if has_few_values(values) else bins)
            scores = group_shares(codes_of(values, cuts) + 1, training)
            inputs.append(pd.Series(values).rank().fillna(0).to_numpy())  # the missing values lie below the rest
        else:
            codes = pd.factorize(cells)[0] + 1
            scores = group_shares(codes, training)
            # A training row's own group must not go into its score, or the trees would trust rare levels.
            for fold in range(_FOLDS):
                own = training & (folds == fold)
                scores[own] = group_shares(codes, training & ~own)[own]
            inputs.append(scores)
        alone[name] = held_out_auc(scores[held_out])

    matrix = np.column_stack(inputs)
    trees = HistGradientBoostingClassifier(**_SMALL_TREES, **_BOOSTING, random_state=seed)
    trees.fit(matrix[training], in_group[training], sample_weight=balanced[training])
    return Separation(together=held_out_auc(trees.decision_function(matrix[held_out])), alone=alone)
