"""The compiled passes that turn the counts of patterns at each leaf into interactions. See `shortcuts.patterns`.

`slots` is players × players: the row of the output that a pair is written to, or −1 for a pair that is not wanted.
"""

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.compiled import compiled, span
from reportgen.methods.shapley.patterns import (
    MAX_BITS,
    PATTERN_MASK,
    bit_count,
    descend,
    empty_hash_table,
    lowest_bit,
    number_patterns,
)
from reportgen.models.structure.margins import Nodes


@compiled
def _path_players(nodes: Nodes, leaf: int, bits: Ints, newest: Ints, owners: Ints, players: Ints) -> None:
    """Writes the player of each bit on the path to a leaf."""
    above = newest[leaf]
    while above >= 0:
        players[bits[above]] = owners[nodes[above].column]
        above = newest[above]


@compiled
def mark_pairs(nodes: Nodes, leaves: Ints, bits: Ints, widths: Ints, newest: Ints, owners: Ints, met: Bools) -> None:
    """Marks the players (players × players) that meet on the path to one of the leaves. No others can interact."""
    players = np.empty(MAX_BITS, np.intp)
    for leaf in leaves:
        _path_players(nodes, leaf, bits, newest, owners, players)
        for first in players[: widths[leaf]]:
            for second in players[: widths[leaf]]:
                met[first, second] = True


@compiled
def _small_patterns(keys: Ints, totals: Floats, width: int, shares: Floats) -> float:
    """Gives the share that fails no player. Writes at [a, a] that which fails only a, and at [a, b] only a < b."""
    shares[:width, :width] = 0
    none = 0.0
    for entry in span(0, len(keys)):
        pattern = keys[entry] & PATTERN_MASK
        rest = pattern & (pattern - 1)
        if pattern == 0:
            none = totals[entry]
        elif rest & (rest - 1) == 0:
            shares[lowest_bit(pattern), lowest_bit(rest if rest else pattern)] = totals[entry]
    return none


@compiled
def add_dependences(
    nodes: Nodes,
    left_levels: Bools,
    roots: Ints,
    leaves: Floats,
    depth: int,
    bits: Ints,
    widths: Ints,
    newest: Ints,
    owners: Ints,
    columns: Floats,  # columns × rows
    starts: Ints,
    keys: Ints,
    totals: Floats,
    slots: Ints,
    margins: Floats,  # by row: f
    singles: Floats,  # players × rows: F_j
    interactions: Floats,  # slots × rows: F_jk − F_j − F_k
) -> None:
    """Adds each up to a constant. F_S holds a leaf if the row passes S, times the share that fails nothing else."""
    rows = columns.shape[1]
    patterns, stack = np.empty((depth + 2, rows), np.uint32), np.empty(depth + 2, np.intp)
    players, shares, passes = np.empty(MAX_BITS, np.intp), np.empty((MAX_BITS, MAX_BITS)), np.empty((MAX_BITS, rows))
    for root in roots:
        patterns[0], stack[0], top = 0, root, 0
        while top >= 0:
            top = descend(nodes, left_levels, columns, bits, patterns, stack, top)
            index = stack[top]
            failed, width, leaf = patterns[top], widths[index], leaves[index]
            top -= 1
            _path_players(nodes, index, bits, newest, owners, players)
            entries = slice(starts[index], starts[index + 1])
            none = _small_patterns(keys[entries], totals[entries], width, shares)
            for row in span(0, rows):
                margins[row] += leaf if failed[row] == 0 else 0.0
            for b in range(width):
                passes_b, single, only_b = passes[b], singles[players[b]], leaf * (none + shares[b, b])
                for row in span(0, rows):
                    passes_b[row] = 0.0 if (failed[row] >> b) & 1 else 1.0
                    single[row] += only_b * passes_b[row]
                for a in range(b):
                    slot = slots[players[a], players[b]]
                    if slot < 0:
                        continue
                    passes_a, interaction, only_a = passes[a], interactions[slot], leaf * (none + shares[a, a])
                    both = only_a + leaf * (shares[b, b] + shares[a, b])
                    for row in span(0, rows):
                        interaction[row] += passes_a[row] * (both * passes_b[row] - only_a) - only_b * passes_b[row]


@compiled
def _leaf_indices(explained: int, width: int, keys: Ints, totals: Floats, weights: Floats, out: Floats) -> None:
    """Writes at [a, b], for a < b, the index of two bits for a leaf of 1 and one pattern against the reference's."""
    out[:width, :width] = 0
    outside, both_outside = bit_count(explained), 0.0
    for entry in span(0, len(keys)):
        pattern = keys[entry] & PATTERN_MASK
        if pattern & explained:
            continue
        by_side, total = weights[outside, bit_count(pattern)], totals[entry]
        both_outside += total * by_side[0]
        one_inside, both_inside = total * by_side[1], total * by_side[2]
        while pattern:
            a = lowest_bit(pattern)
            out[a, a] += one_inside
            pattern &= pattern - 1
            later = pattern
            while later:
                out[a, lowest_bit(later)] += both_inside
                later &= later - 1
    for b in range(width):
        for a in range(b):
            if (explained >> a) & 1:
                out[a, b] = both_outside if (explained >> b) & 1 else out[b, b]
            elif (explained >> b) & 1:
                out[a, b] = out[a, a]


@compiled
def add_indices(
    nodes: Nodes,
    left_levels: Bools,
    roots: Ints,
    leaves: Floats,
    depth: int,
    bits: Ints,
    widths: Ints,
    newest: Ints,
    owners: Ints,
    columns: Floats,  # columns × rows
    starts: Ints,
    keys: Ints,
    totals: Floats,
    slots: Ints,
    weights: Floats,
    out: Floats,  # slots × rows
) -> None:
    """Adds each row's interaction indices against the counted reference. Each distinct pattern is worked out once."""
    rows = columns.shape[1]
    patterns, stack = np.empty((depth + 2, rows), np.uint32), np.empty(depth + 2, np.intp)
    hash_table, distinct = empty_hash_table(), np.empty(rows, np.intp)
    players, by_bits = np.empty(MAX_BITS, np.intp), np.empty((MAX_BITS, MAX_BITS))
    occurs, table = np.zeros(rows, np.bool_), np.empty((MAX_BITS * MAX_BITS // 2, rows))
    for root in roots:
        patterns[0], stack[0], top = 0, root, 0
        while top >= 0:
            top = descend(nodes, left_levels, columns, bits, patterns, stack, top)
            index = stack[top]
            positions, width = patterns[top], widths[index]
            top -= 1
            count = number_patterns(positions, width, hash_table, distinct)
            for row in span(0, rows):
                occurs[positions[row]] = True
            leaf_keys, leaf_totals = keys[starts[index] : starts[index + 1]], totals[starts[index] : starts[index + 1]]
            for position in range(count):
                if occurs[position]:
                    occurs[position] = False
                    _leaf_indices(distinct[position], width, leaf_keys, leaf_totals, weights, by_bits)
                    for b in range(width):
                        for a in range(b):
                            table[b * (b - 1) // 2 + a, position] = leaves[index] * by_bits[a, b]
            _path_players(nodes, index, bits, newest, owners, players)
            for b in range(width):
                for a in range(b):
                    slot = slots[players[a], players[b]]
                    if slot >= 0:
                        values, by_position = out[slot], table[b * (b - 1) // 2 + a]
                        for row in span(0, rows):
                            values[row] += by_position[positions[row]]
