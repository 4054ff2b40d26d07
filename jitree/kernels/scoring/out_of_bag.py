"""Out-of-bag prediction with the packed scorer: each row is scored only by the trees that did not train on it."""

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import F64, U8
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.scoring.chunks import ChunkScorer, start_chunk
from jitree.kernels.scoring.packed_walk import WalkPool


class OutOfBagScorer(Struct):
    """One thread's work on a chunk of rows."""

    scorer: ChunkScorer  # Its `values` receive each row's sum over its out-of-bag trees, undivided.
    bits: U8  # For each tree, a bit for each training row, the lowest first. It is set if the row is out of bag.
    bytes_per_tree: int
    first_row: int  # The training row at which the window's table starts.
    counts: F64  # A result: the number of trees for which each row is out of bag.
    truth: F64  # The targets, shaped as the values are. It is empty if `squares` is not wanted.
    squares: F64  # A result: each row's sum, over those trees, of the squared distance from their answer to the truth.


@inline
def _list_out_of_bag_rows(job: OutOfBagScorer, pool: WalkPool, tree: int) -> None:
    """Make the chunk's out-of-bag rows the pool's starters, and count this tree for them."""
    tree_bits = job.bits[tree * job.bytes_per_tree :]
    first_bit = job.first_row + pool.window.first_row
    starters = pool.starters
    counts = job.counts[pool.window.first_row :]
    n_starters = 0
    for row in range(job.scorer.n_rows):
        bit = first_bit + row
        is_out_of_bag = (tree_bits[bit >> 3] >> (bit & 7)) & 1
        counts[row] += is_out_of_bag
        starters[n_starters] = row  # Branch-free: the next row overwrites this one, unless it is out of bag.
        n_starters += is_out_of_bag
    pool.n_starters = n_starters


@inline
def _add_squared_errors(job: OutOfBagScorer, pool: WalkPool, tree: int) -> None:
    """Add to `squares` the squared error of this tree's answer for each row that walked it.

    For class probabilities p and truth t, this adds |p - t|² - |t|² = Σ p (p - 2 t), which needs only the classes in
    the leaf. The caller adds |t|², which is the same for every tree.
    """
    nodes = pool.forest.trees[tree]
    width = pool.forest.width
    first_row = pool.window.first_row
    for i in range(pool.n_starters):
        payload = pool.results[i]
        row = first_row + pool.finished_owners[i]
        truth = job.truth[row * width :]
        square = 0.0
        if payload < pool.forest.n_labels:  # A leaf of one class.
            square = 1.0 - 2.0 * truth[payload]
        elif pool.forest.n_labels:  # A leaf of several classes.
            leaf = payload - width
            for entry in range(nodes.value_start[leaf], nodes.value_start[leaf + 1]):
                probability = nodes.value_amount[entry]
                square += probability * (probability - 2 * truth[nodes.value_column[entry]])
        else:  # A regression leaf.
            for output in range(width):
                square += (nodes.value_amount[payload * width + output] - truth[output]) ** 2
        job.squares[row] += square


@routine
def score_out_of_bag(job: OutOfBagScorer, chunk: int) -> None:
    """Fill one chunk's rows of the results."""
    scorer = job.scorer
    pool = scorer.pool
    width = pool.forest.width
    start_chunk(scorer, chunk)
    for tree in range(len(pool.forest.trees)):
        _list_out_of_bag_rows(job, pool, tree)
        call(scorer.descend, pool, tree)
        call(scorer.add_leaves, scorer, tree)
        if len(job.truth):
            _add_squared_errors(job, pool, tree)
    values = scorer.values[pool.window.first_row * width :]
    values[: scorer.n_rows * width] = scorer.totals
