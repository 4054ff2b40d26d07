"""Taking a chunk's rows down one packed tree.

A pool of rows, small enough for their keys to stay in the fastest cache, steps down a few levels at a time. Those that
have arrived drop out, and new rows take their place. No branch depends on the data, and the rows' steps overlap.
"""

from jitree.kernels.matrix import stored
from jitree.kernels.nodes import branch_of
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import I32, I64, U32
from jitree.kernels.runtime.words import high_bits, low_half_below, rarely
from jitree.kernels.scoring.batch import Scorer
from jitree.kernels.scoring.packing import LOW_HALF, PARKED, Packed

POOL = 128
TOGETHER = 4  # rows held in registers
LEVELS = 4  # between two looks at which rows have arrived

Layout = tuple[I64, int, int, I32]  # a tree's words, the shift to a first child, the place's mask, the slot masks


@inline
def _exact_branch(scorer: Scorer, tree: Packed, first_child: int, row: int) -> int:
    node, table = tree.parents[first_child >> 1], scorer.table
    position = (scorer.first_row + row) * table.row_step + tree.nodes.feature[node] * table.column_step
    return int(stored(table, position) > tree.nodes.threshold[node])


@inline
def _step(
    scorer: Scorer, tree: Packed, layout: Layout, word: int, keys: U32, row: int, subsets: bool, doubles: bool
) -> int:
    words, child_shift, place_mask, slot_masks = layout
    place, first_child = word >> 32 & place_mask, high_bits(word, child_shift)
    key = keys[place]
    bound = word << (key & slot_masks[place] & 31) if subsets else word
    # Rounding keeps order, so only a float64 between the same two float32s as the threshold needs the exact one.
    if doubles and rarely(key - 1 == bound & LOW_HALF):
        return words[first_child + _exact_branch(scorer, tree, first_child, row)]
    return words[first_child + low_half_below(bound, key)]


@inline
def _drain(scorer: Scorer, tree: Packed, rows: I32, n_rows: int, subsets: bool, doubles: bool) -> None:
    """Move each of the rows from its word in `ends` to one that is at rest."""
    pool, ends, keys, stride = scorer.pool, scorer.ends, scorer.keys, scorer.stride
    layout = tree.words, 33 + scorer.place_bits, scorer.place_mask, scorer.slot_masks
    moving, n_pooled, n_taken = scorer.place_mask << 32, 0, 0
    while n_pooled or n_taken < n_rows:
        n_new = min(POOL - n_pooled, n_rows - n_taken)
        for i in range(n_new):
            pool[n_pooled + i] = rows[n_taken + i]
        n_pooled, n_taken = n_pooled + n_new, n_taken + n_new
        for i in range(TOGETHER - 1):
            pool[n_pooled + i] = pool[n_pooled - 1]
        for i in range(0, n_pooled, TOGETHER):
            a, b, c, d = pool[i], pool[i + 1], pool[i + 2], pool[i + 3]
            at_a, at_b, at_c, at_d = ends[a], ends[b], ends[c], ends[d]
            of_a, of_b, of_c, of_d = keys[a * stride :], keys[b * stride :], keys[c * stride :], keys[d * stride :]
            for _ in range(LEVELS):
                at_a = _step(scorer, tree, layout, at_a, of_a, a, subsets, doubles)
                at_b = _step(scorer, tree, layout, at_b, of_b, b, subsets, doubles)
                at_c = _step(scorer, tree, layout, at_c, of_c, c, subsets, doubles)
                at_d = _step(scorer, tree, layout, at_d, of_d, d, subsets, doubles)
            ends[a], ends[b], ends[c], ends[d] = at_a, at_b, at_c, at_d
        n_kept = 0
        for i in range(n_pooled):
            row = pool[n_kept] = pool[i]
            n_kept += ends[row] & moving != 0
        n_pooled = n_kept


@inline
def _release_parked(scorer: Scorer, tree: Packed, rows: I32, n_rows: int) -> int:
    """Take the rows that stopped at a large subset through it. List them in `waiting`, and return their number."""
    waiting, ends, nodes, count = scorer.waiting, scorer.ends, tree.nodes, 0
    for i in range(n_rows):
        row = waiting[count] = rows[i]
        count += ends[row] & LOW_HALF == PARKED
    for i in range(count):
        node = high_bits(ends[waiting[i]], 33 + scorer.place_bits)
        branch = branch_of(nodes, node, scorer.table, scorer.first_row + waiting[i])
        ends[waiting[i]] = tree.words[nodes.link[node] + branch]
    return count


@inline
def _descend(scorer: Scorer, number: int, subsets: bool, doubles: bool) -> None:
    tree, rows, n_rows, ends = scorer.trees[number], scorer.open_rows, scorer.n_open, scorer.ends
    root = tree.words[0]
    for row in range(scorer.n_rows):
        ends[row] = root
    while n_rows:
        _drain(scorer, tree, rows, n_rows, subsets, doubles)
        rows, n_rows = scorer.waiting, _release_parked(scorer, tree, rows, n_rows) if subsets else 0


@routine
def descend_singles(scorer: Scorer, number: int) -> None:
    _descend(scorer, number, False, False)


@routine
def descend_doubles(scorer: Scorer, number: int) -> None:
    _descend(scorer, number, False, True)


@routine
def descend_subsets_singles(scorer: Scorer, number: int) -> None:
    _descend(scorer, number, True, False)


@routine
def descend_subsets_doubles(scorer: Scorer, number: int) -> None:
    _descend(scorer, number, True, True)
