"""Random orderings in blocks, balanced among the players that matter most.

A walk and its reverse are exact for any two players. What is left depends on which of three stands in the middle.
"""

import numpy as np

from reportgen.arrays import Floats

# Eight orderings of ten players, as ranks, found by annealing. Each of any three is in the middle so evenly that
# their share varies a third as much as over eight independent orderings.
BALANCED = np.array(
    [
        [2, 5, 0, 9, 6, 1, 7, 4, 8, 3],
        [8, 9, 3, 5, 4, 7, 1, 0, 6, 2],
        [4, 2, 1, 7, 0, 8, 9, 5, 3, 6],
        [5, 3, 9, 7, 4, 1, 2, 6, 8, 0],
        [1, 5, 3, 8, 6, 7, 4, 9, 2, 0],
        [2, 7, 5, 1, 0, 6, 4, 9, 8, 3],
        [0, 1, 3, 4, 9, 8, 2, 5, 7, 6],
        [2, 9, 6, 7, 5, 3, 0, 4, 1, 8],
    ]
)
BLOCK = len(BALANCED)


def balanced(importance: Floats, random: np.random.Generator) -> Floats:
    """Arrival times in [0, 1), blocks × BLOCK × players, from `importance`, which is blocks × players.

    The leaders take the table's columns at random, so any one ordering is as random as an independent one.
    """
    blocks, players = importance.shape
    leaders = np.argsort(-importance, axis=1, kind="stable")[:, : BALANCED.shape[1]]
    # One draw for each block in turn, so that the size of a batch changes nothing.
    uniforms = random.random((blocks, 1 + BLOCK, players))
    shuffle_keys, arrivals = uniforms[:, 0], uniforms[:, 1:]
    shuffle = np.take_along_axis(shuffle_keys, leaders, axis=1).argsort()
    leaders = np.take_along_axis(leaders, shuffle, axis=1)[:, None]
    # The leaders keep their arrival times as a set, and share them out in the order that the table gives.
    ranks = BALANCED[:, : leaders.shape[2]].argsort(axis=1).argsort(axis=1)
    leader_times = np.sort(np.take_along_axis(arrivals, leaders, axis=2), axis=2)
    np.put_along_axis(arrivals, leaders, np.take_along_axis(leader_times, ranks[None], axis=2), axis=2)
    return arrivals
