"""The scorer for many small trees. It evaluates every split on every row of a block, with one bit for each row.

That is more work than a walk from the root, but one SIMD instruction does it for hundreds of rows. `row_masks` first
gives the mask of the rows that each distinct test sends right.

A tree's leaves are numbered from the left. A row is a *candidate* for a leaf if it takes every right turn on the way
there, whatever it does at the left turns. A row is a candidate for its own leaf, and for none further right, since the
way to those turns right where the row went left. So its leaf is the last for which it is a candidate.

A leaf's candidates take one AND: those of its last right turn's test, with those of the right turns before, which a
stack holds. The number of each row's last leaf is kept as a mask for each of its bits, which are then transposed.
"""

import numpy as np

from jitree.kernels.runtime.compile import Routine, inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import Vector, convert, load, store
from jitree.kernels.runtime.spans import F64, I64, U16, prefetch, reinterpret
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.scoring.row_masks import BLOCK, WORDS, MaskedRows, mask_at, no_row, set_mask, transpose, without
from jitree.kernels.scoring.shallow_layout import STRIP, TURNS_AT_ONCE, ShallowTrees

TREES_AT_ONCE = 8  # A row's total stays in a register while the values of this many trees are added to it.
MOST_LEAVES = (1 << 16) // TREES_AT_ONCE  # In one tree, so that 16 bits can number the leaves of those trees.


class ShallowScorer(Struct):
    """One thread's work on a block of rows."""

    trees: ShallowTrees  # First the trees that add to the first margin, then those that add to the second, and so on.
    trees_per_round: int
    block: MaskedRows = scratch_field(1)
    evaluate_tests: Routine  # From `row_masks`.
    rows_per_block: int
    divisor: int
    # Scratch for one tree.
    stack: I64 = scratch_field("depth", WORDS)  # Mask d has the rows that take the first d right turns.
    candidates: I64 = scratch_field("depth", WORDS)  # For each TURNS_AT_ONCE leaves, the candidates for any of them.
    leaf_bits: I64 = scratch_field(16, WORDS)  # A mask for each bit of the rows' leaf numbers.
    # The rows' leaves in TREES_AT_ONCE trees, counted from the first tree's first leaf.
    leaves: U16 = scratch_field(TREES_AT_ONCE, BLOCK)
    totals: F64 = scratch_field("margins", BLOCK)  # Shaped as the trees' `leaf_values` are, with rows for leaves.
    # The results, for the whole table. Exactly one of these is given.
    sums: F64  # The sums of the trees' values over `divisor`, shaped (rows, margins).
    ends: I64  # The node at which each row ends, shaped (rows, trees).


@inline
def _candidates(turns: np.ndarray, leaf: int, masks: I64, stack: I64) -> Vector:
    """Return a leaf's candidates. They also go on the stack, for the later leaves whose way has the same turn."""
    depth = np.int64(turns[leaf].depth)
    candidates = load(stack, depth, WORDS) & load(masks, turns[leaf].test, WORDS)
    store(stack, depth + WORDS, candidates)
    return candidates


@inline
def _last_of_four(turns: np.ndarray, first: int, masks: I64, stack: I64) -> tuple[Vector, Vector, Vector]:
    """Return the candidates for any of four leaves, and bits 0 and 1 of the position of each row's last among them."""
    leaf_0 = _candidates(turns, first, masks, stack)
    leaf_1 = _candidates(turns, first + 1, masks, stack)
    leaf_2 = _candidates(turns, first + 2, masks, stack)
    leaf_3 = _candidates(turns, first + 3, masks, stack)
    bit_0 = leaf_3 | without(leaf_1, leaf_2)
    bit_1 = leaf_3 | leaf_2
    return leaf_0 | leaf_1 | bit_1, bit_0, bit_1


@inline
def _find_low_bits(job: ShallowScorer, turns: np.ndarray) -> None:
    """Fill the three lowest of `leaf_bits`, which say where a row's leaf lies among its eight, and `candidates`."""
    masks = job.block.masks
    stack = job.stack
    candidates = job.candidates
    bit_0 = no_row()
    bit_1 = no_row()
    bit_2 = no_row()
    for group in range(len(turns) >> 3):
        first_four, new_0, new_1 = _last_of_four(turns, 8 * group, masks, stack)
        bit_0 = new_0 | without(bit_0, first_four)
        bit_1 = new_1 | without(bit_1, first_four)
        last_four, new_0, new_1 = _last_of_four(turns, 8 * group + 4, masks, stack)
        bit_0 = new_0 | without(bit_0, last_four)
        bit_1 = new_1 | without(bit_1, last_four)
        bit_2 = last_four | without(bit_2, first_four)
        set_mask(candidates, group, first_four | last_four)
    set_mask(job.leaf_bits, 0, bit_0)
    set_mask(job.leaf_bits, 1, bit_1)
    set_mask(job.leaf_bits, 2, bit_2)


@inline
def _find_high_bits(job: ShallowScorer, n_groups: int, n_bits: int) -> None:
    """Fill the rest of `n_bits` masks of `leaf_bits`, with the number g of a row's last group of eight leaves.

    Bit b of g is the parity of g // 2^b, which counts the multiples of 2^b from 1 to g.
    """
    from_group = job.candidates
    leaf_bits = job.leaf_bits
    later = no_row()
    for group in range(n_groups - 1, 0, -1):
        later |= mask_at(from_group, group)
        set_mask(from_group, group, later)
    for bit in range(n_bits - 3):
        parity = no_row()
        group = 1 << bit
        while group < n_groups:
            parity ^= mask_at(from_group, group)
            group += 1 << bit
        set_mask(leaf_bits, 3 + bit, parity)


@kernel
def _find_leaves(job: ShallowScorer, tree: int, first_leaf: int, leaves: U16) -> None:
    """Write the number of each row's leaf in one tree, counting from `first_leaf`."""
    trees = job.trees
    turns = trees.turns[trees.turn_starts[tree] : trees.turn_starts[tree + 1]]
    leaf_bits = job.leaf_bits
    leaf_bytes = reinterpret(leaf_bits, np.uint8)
    _find_low_bits(job, turns)
    if len(turns) <= 256:
        _find_high_bits(job, len(turns) // TURNS_AT_ONCE, 8)
        transpose(leaf_bits)
        for row in range(0, BLOCK, 32):
            store(leaves, row, convert(load(leaf_bytes, row, 32), np.uint16) + first_leaf)
    else:
        _find_high_bits(job, len(turns) // TURNS_AT_ONCE, 16)
        transpose(leaf_bits)
        transpose(leaf_bits[8 * WORDS :])
        for row in range(0, BLOCK, 32):
            low_bytes = convert(load(leaf_bytes, row, 32), np.uint16)
            high_bytes = convert(load(leaf_bytes, BLOCK + row, 32), np.uint16)
            store(leaves, row, (high_bytes << 8) + low_bytes + first_leaf)


@inline
def _add_numbers(job: ShallowScorer, first_leaf: int, n_trees: int) -> None:
    """The loop is limited by its loads, so one load fetches the leaves of two rows."""
    leaf_pairs = reinterpret(job.leaves, np.uint32)
    totals = job.totals
    values = job.trees.leaf_values[first_leaf:]
    for pair in range((job.block.n_rows + 1) >> 1):
        first_total = totals[2 * pair]
        second_total = totals[2 * pair + 1]
        for tree in range(n_trees):
            both = leaf_pairs[tree * (BLOCK // 2) + pair]
            first_total += values[both & 0xFFFF]
            second_total += values[both >> 16]
        totals[2 * pair] = first_total
        totals[2 * pair + 1] = second_total


@inline
def _add_vectors(job: ShallowScorer, first_leaf: int, n_leaves: int, n_trees: int) -> None:
    """Add one strip of margins at a time. The rows read its leaves in no order, so the next strip is prefetched."""
    leaves = job.leaves
    width = job.trees.width
    all_values = job.trees.leaf_values
    n_rows = job.block.n_rows
    strip_length = len(job.trees.leaf_nodes) * STRIP
    prefetches_per_row = min(n_leaves // n_rows + 1, n_trees)
    prefetch_step = n_leaves * STRIP // (n_rows * prefetches_per_row) + 1
    start = first_leaf * STRIP
    for first_margin in range(0, width, STRIP):
        totals = job.totals[first_margin * BLOCK :]
        values = all_values[start:]
        start = start + strip_length if first_margin + STRIP < width else (first_leaf + n_leaves) * STRIP
        upcoming = start
        for row in range(n_rows):
            for _ in range(prefetches_per_row):
                prefetch(all_values, upcoming)
                upcoming += prefetch_step
            total = load(totals, row * STRIP, STRIP)
            for tree in range(n_trees):
                total += load(values, leaves[tree * BLOCK + row] * STRIP, STRIP)
            store(totals, row * STRIP, total)


@inline
def _add_values(job: ShallowScorer, first_tree: int, n_trees: int) -> None:
    """Add the values of the rows' `leaves` to their totals, in the trees' order."""
    first_leaf = job.trees.leaf_starts[first_tree]
    if job.trees.width == 1:
        _add_numbers(job, first_leaf, n_trees)
    else:
        _add_vectors(job, first_leaf, job.trees.leaf_starts[first_tree + n_trees] - first_leaf, n_trees)


@kernel
def _record_ends(job: ShallowScorer, first_leaf: int, n_trees: int, first_column: int) -> None:
    """Write the nodes of the rows' `leaves` into `ends`, in columns that are a round apart."""
    n_columns = len(job.trees.leaf_starts) - 1
    leaves = job.leaves
    leaf_nodes = job.trees.leaf_nodes[first_leaf:]
    step = job.trees_per_round
    for row in range(job.block.n_rows):
        ends = job.ends[(job.block.first_row + row) * n_columns + first_column :]
        for tree in range(n_trees):
            ends[tree * step] = leaf_nodes[leaves[tree * BLOCK + row]]


@kernel
def _record_sums(job: ShallowScorer, place: int) -> None:
    """Write the totals of the trees at this place in their rounds into `sums`."""
    width = job.trees.width
    n_margins = job.trees_per_round * width
    strip = STRIP if width > 1 else 1
    for row in range(job.block.n_rows):
        sums = job.sums[(job.block.first_row + row) * n_margins + place * width :]
        for margin in range(width):
            lane = margin % STRIP
            cell = (margin - lane) * BLOCK + row * strip + lane
            sums[margin] = job.totals[cell] / job.divisor


@routine
def score_block(job: ShallowScorer, number: int) -> None:
    """Fill one block's rows of `sums` or `ends`."""
    block = job.block
    block.first_row = number * job.rows_per_block
    block.n_rows = min(job.rows_per_block, block.table.n_rows - block.first_row)
    call(job.evaluate_tests, block, 0)
    set_mask(job.stack, 0, no_row() - 1)

    leaf_starts = job.trees.leaf_starts
    n_rounds = (len(leaf_starts) - 1) // job.trees_per_round
    for place in range(job.trees_per_round):
        job.totals[:] = 0.0
        for first_round in range(0, n_rounds, TREES_AT_ONCE):
            first_tree = place * n_rounds + first_round
            first_leaf = leaf_starts[first_tree]
            n_trees = min(TREES_AT_ONCE, n_rounds - first_round)
            for tree in range(first_tree, first_tree + n_trees):
                _find_leaves(job, tree, leaf_starts[tree] - first_leaf, job.leaves[(tree - first_tree) * BLOCK :])
            if len(job.ends):
                _record_ends(job, first_leaf, n_trees, first_round * job.trees_per_round + place)
            elif n_trees == TREES_AT_ONCE:  # Passing a constant compiles a loop that is unrolled.
                _add_values(job, first_tree, TREES_AT_ONCE)
            else:
                _add_values(job, first_tree, n_trees)
        if len(job.sums):
            _record_sums(job, place)
