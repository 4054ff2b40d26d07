"""A tree's sample of rows: drawing it, and partitioning it between the children of each split."""

from jitree.kernels.binary.inputs import Targets
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.split_keys import block_bits
from jitree.kernels.runtime.compile import Routine, inline, kernel
from jitree.kernels.runtime.simd import bits, load, store
from jitree.kernels.runtime.spans import F64, I32, U16
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.runtime.words import choose, count_ones
from jitree.kernels.sampling import Draw


class Sample(Struct):
    """A tree's rows, in two buffers that start `capacity` rows apart.

    A node's rows are a range of one buffer, and splitting the node moves them to the same range of the other. Until
    then, that other range is the node's *spare* room, which is free for scratch. A node's residuals are kept in its
    spare pairs, and the bootstrap's counts in the root's spare rows, which saves each thread 20 bytes a row.
    """

    capacity: int
    rows: I32  # the rows' numbers in the table
    pairs: F64  # each row's weight and first target, side by side
    weights: F64  # the weight of each row of the table; empty if rows weigh 1, or are drawn by weight
    draw: Draw  # the bootstrap; if it has no draws, every row that has weight is taken
    balanced: bool  # the weights are scaled so that each class in the sample has the same total
    class_weights: F64  # scratch for that: each class's total before the scaling


@kernel
def _balance_classes(sample: Sample, targets: Targets, n: int) -> None:
    """Scale the weights of the first `n` rows, so that each class in the sample has the same total."""
    rows = sample.rows
    class_weights = sample.class_weights
    for output in range(targets.n_outputs):
        class_weights[:] = 0.0
        n_present = 0
        total_weight = 0.0
        for i in range(n):
            label = int(targets.y[rows[i] * targets.n_outputs + output])
            n_present += class_weights[label] == 0
            row_weight = sample.weights[rows[i]] if len(sample.weights) else 1.0
            weight = sample.draw.counts[rows[i]] * row_weight
            class_weights[label] += weight
            total_weight += weight
        for i in range(n):
            label = int(targets.y[rows[i] * targets.n_outputs + output])
            sample.pairs[2 * i] *= total_weight / (n_present * class_weights[label])


@inline
def take_rows(sample: Sample, targets: Targets, draw_rows: Routine, seed: int) -> int:
    """Draw the sample. List the rows that have weight, ascending, with their weights and targets; return how many."""
    rows = sample.rows
    pairs = sample.pairs
    counts = sample.draw.counts
    weights = sample.weights
    y = targets.y
    n_outputs = targets.n_outputs
    is_drawn = sample.draw.n_draws > 0
    if is_drawn:
        call(draw_rows, sample.draw, seed)
    n = 0
    for row in range(sample.draw.n_rows):
        times_drawn = float(counts[row]) if is_drawn else 1.0
        weight = times_drawn * (weights[row] if len(weights) else 1.0)
        # Branch-free: every row is written, and the next row overwrites one that has no weight.
        rows[n] = row
        pairs[2 * n] = weight
        pairs[2 * n + 1] = y[row * n_outputs]
        n += weight > 0
    if sample.balanced:
        _balance_classes(sample, targets, n)
    return n


@inline
def count_left(keys: U16, cut_key: int, start: int, end: int) -> int:
    """Count the keys in [start, end) that are at most `cut_key`."""
    n_left = 0
    for block in range(start, end, 32):
        n_left += count_ones(bits(load(keys, block, 32) <= cut_key) & block_bits(block, end))
    return n_left


@inline
def move_rows(sample: Sample, node: Node, keys: U16, cut_key: int, start: int, end: int, left: int, right: int) -> None:
    """Copy the node's rows [start, end) to its spare room, keeping their order.

    The rows that go left are written from the place `left` on, and the others from `right` on.
    """
    rows = node.rows
    pairs = node.pairs
    new_rows = sample.rows[node.spare_start :]
    new_pairs = sample.pairs[2 * node.spare_start :]
    # The loop is branch-free. Each row advances one of the two places, so at row i they add up to i + offset, and only
    # the right one needs a counter.
    offset = left + right - start
    for i in range(start, end):
        goes_right = keys[i] > cut_key
        place = choose(goes_right, right, i + offset - right)
        new_rows[place] = rows[i]
        store(new_pairs, 2 * place, load(pairs, 2 * i, 2))
        right += goes_right


@inline
def partition(sample: Sample, node: Node, keys: U16, cut_key: int) -> int:
    """Copy all the node's rows to its spare room, the left child's first. Return how many go left."""
    n_left = count_left(keys, cut_key, 0, node.n)
    move_rows(sample, node, keys, cut_key, 0, node.n, 0, n_left)
    return n_left
