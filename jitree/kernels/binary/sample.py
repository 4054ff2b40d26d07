"""A tree's rows: drawing them, and moving them to the children of each split."""

from jitree.kernels.binary.inputs import Targets
from jitree.kernels.binary.node import Node
from jitree.kernels.runtime.compile import Routine, inline, kernel
from jitree.kernels.runtime.simd import bits, load, store
from jitree.kernels.runtime.spans import F64, I32, U16
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.runtime.words import choose, count_ones
from jitree.kernels.sampling import Draw


class Sample(Struct):
    """Two buffers of rows, `capacity` apart. Splitting a node moves its rows to the same range of the other.

    Until then that range is the node's *spare* room, whose contents nobody expects to last. The residuals are kept in
    a node's spare pairs and the bootstrap's counts in the root's spare rows, which saves each thread 20 bytes a row.
    """

    capacity: int
    rows: I32
    pairs: F64  # each row's weight and first target
    weights: F64  # for each row of the table; empty if rows weigh 1, or are drawn by weight
    draw: Draw  # with no draws, every row that has weight is taken
    balanced: bool
    class_draws: F64


@kernel
def _balance(sample: Sample, targets: Targets, n: int) -> None:
    """Scale the weights so that each class in the sample has the same total."""
    rows = sample.rows
    drawn = sample.class_draws
    for output in range(targets.n_outputs):
        drawn[:] = 0.0
        n_present = 0
        whole = 0.0
        for i in range(n):
            label = int(targets.y[rows[i] * targets.n_outputs + output])
            n_present += drawn[label] == 0
            weight = sample.draw.counts[rows[i]] * (sample.weights[rows[i]] if len(sample.weights) else 1.0)
            drawn[label] = drawn[label] + weight
            whole = whole + weight
        for i in range(n):
            label = int(targets.y[rows[i] * targets.n_outputs + output])
            sample.pairs[2 * i] *= whole / (n_present * drawn[label])


@inline
def take_rows(sample: Sample, targets: Targets, draw_rows: Routine, seed: int) -> int:
    """List the rows that have weight, ascending, each with its weight and target. Return their number."""
    rows = sample.rows
    pairs = sample.pairs
    counts = sample.draw.counts
    weights = sample.weights
    y = targets.y
    drawn = sample.draw.n_draws > 0
    n_outputs = targets.n_outputs
    n = 0
    if drawn:
        call(draw_rows, sample.draw, seed)
    for row in range(sample.draw.n_rows):
        weight = (float(counts[row]) if drawn else 1.0) * (weights[row] if len(weights) else 1.0)
        rows[n], pairs[2 * n], pairs[2 * n + 1] = row, weight, y[row * n_outputs]
        n += weight > 0
    if sample.balanced:
        _balance(sample, targets, n)
    return n


@inline
def count_left(keys: U16, cut_key: int, start: int, end: int) -> int:
    n_left = 0
    for block in range(start, end, 32):
        n_left += count_ones(bits(load(keys, block, 32) <= cut_key) & ((1 << min(end - block, 32)) - 1))
    return n_left


@inline
def move_rows(sample: Sample, node: Node, keys: U16, cut_key: int, start: int, end: int, left: int, right: int) -> None:
    """Move the node's rows [start, end) to the other buffer, in their order, from these two places on."""
    rows = node.rows
    pairs = node.pairs
    new_rows = sample.rows[node.spare :]
    new_pairs = sample.pairs[2 * node.spare :]
    both = left + right - start
    for i in range(start, end):
        goes_right = keys[i] > cut_key
        place = choose(goes_right, right, i + both - right)
        new_rows[place] = rows[i]
        store(new_pairs, 2 * place, load(pairs, 2 * i, 2))
        right += goes_right


@inline
def partition(sample: Sample, node: Node, keys: U16, cut_key: int) -> int:
    """Move all its rows, the left child's first. Return the number of those."""
    n_left = count_left(keys, cut_key, 0, node.n)
    move_rows(sample, node, keys, cut_key, 0, node.n, 0, n_left)
    return n_left
