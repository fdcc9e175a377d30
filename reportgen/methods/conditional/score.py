"""How well conditional worths predict held-out rows, against marginal ones.

MSEv is the mean of (f(x) − v(S))² over rows x and proper coalitions S, and the true conditional mean makes it least
(Frye et al., "Shapley explainability on the data manifold", 2021).
"""

from dataclasses import dataclass

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.conditional.mixing import Mixer
from reportgen.methods.conditional.neighbours import NeighbourFinder, WeightedRows
from reportgen.stats.intervals import t_95

COALITIONS = 48
TREES = 16  # for each coalition
HELD_OUT = 10  # rows for each coalition
MARGINAL_ROWS = 200  # sampling them adds at most a 200th to the marginal error


@dataclass(frozen=True)
class Ratio:
    value: float
    low: float
    high: float


def error_ratio(
    mixer: Mixer,
    finder: NeighbourFinder,
    reference: WeightedRows,
    in_play: Bools,
    random: np.random.Generator,
    precision: float,
) -> Ratio | None:
    """The conditional MSEv over the marginal one. None where the marginal one is only the model's rounding."""
    rows, shares, predictions, worths = [], [], [], []
    for _ in range(COALITIONS):
        coalition = _proper_coalition(in_play, random)
        held_out = reference.sample(HELD_OUT, random)
        others = reference.where(~np.isin(reference.positions, held_out.positions))
        rows.append(held_out.positions)
        shares.append(held_out.shares)
        predictions.append(mixer.unmixed(held_out.positions))
        worths.append(_worths(mixer, finder, held_out.positions, coalition, others, random))
    squared_errors = (np.array(worths) - np.array(predictions)[:, None]) ** 2
    conditional, marginal = (squared_errors * np.array(shares)[:, None] / COALITIONS).transpose(1, 0, 2)
    if np.sqrt(marginal.sum()) <= 100 * precision * np.abs(predictions).max():
        return None
    return _ratio(conditional, marginal, np.array(rows))


def _proper_coalition(in_play: Bools, random: np.random.Generator) -> Bools:
    while True:
        coalition: Bools = in_play & (random.random(len(in_play)) < 0.5)
        if 0 < coalition.sum() < in_play.sum():
            return coalition


def _worths(
    mixer: Mixer,
    finder: NeighbourFinder,
    queries: Ints,
    coalition: Bools,
    reference: WeightedRows,
    random: np.random.Generator,
) -> Floats:
    """The conditional and the marginal worth of one coalition: 2 × queries."""
    weights = np.zeros((2, len(queries), len(mixer.rows)))
    for _ in range(TREES):
        for query, leaf in enumerate(finder.find(queries, coalition, reference.for_a_tree(random), random)):
            weights[0, query, leaf.positions] += leaf.shares / TREES
    background = reference.sample(MARGINAL_ROWS, random)
    weights[1][:, background.positions] = background.shares

    query_numbers, neighbours = np.nonzero(weights.any(axis=0))
    predictions = mixer.mixed(queries[query_numbers], neighbours, np.tile(coalition, (len(neighbours), 1)))
    return np.array([np.bincount(query_numbers, part[query_numbers, neighbours] * predictions) for part in weights])


def _ratio(conditional: Floats, marginal: Floats, rows: Ints) -> Ratio:
    """From weighted squared errors and their rows, each coalitions × held-out rows.

    The interval is the delta method's for the ratio's logarithm. Errors that share a coalition or a row are
    related, so the variance adds both clusterings (Cameron, Gelbach and Miller, 2011), which errs on the wide side.
    """
    if conditional.sum() == 0:
        return Ratio(0.0, 0.0, 0.0)
    ratio = float(conditional.sum() / marginal.sum())
    influence = conditional / conditional.sum() - marginal / marginal.sum()
    variance = (influence.sum(axis=1) ** 2).sum() + (np.bincount(rows.ravel(), influence.ravel()) ** 2).sum()
    factor = float(np.exp(t_95(np.array([COALITIONS - 1.0]))[0] * np.sqrt(variance)))
    return Ratio(ratio, ratio / factor, ratio * factor)
