"""Scoring each row by only those packed trees that did not see it."""

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import F64, U8
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.scoring.chunks import ChunkScorer, start_chunk
from jitree.kernels.scoring.packed_walk import WalkPool


class LeftOutScorer(Struct):
    """The inner scorer's `values` get the sums of the trees' answers."""

    scorer: ChunkScorer
    bits: U8  # for each tree, a bit for each row, the lowest first: 1 if it was left out
    bytes_per_tree: int
    first_row: int  # of the window's table, among those bits
    counts: F64  # of each row's trees
    truth: F64  # shaped as the values; if given, `squares` sums each tree's squared distance from it
    squares: F64


@inline
def _list_left_out(job: LeftOutScorer, pool: WalkPool, tree: int) -> None:
    bits = job.bits[tree * job.bytes_per_tree :]
    first = job.first_row + pool.window.first_row
    count = 0
    starters = pool.starters
    counts = job.counts[pool.window.first_row :]
    for row in range(job.scorer.n_rows):
        is_out = bits[(first + row) >> 3] >> ((first + row) & 7) & 1
        starters[count], count, counts[row] = row, count + is_out, counts[row] + is_out
    pool.n_starters = count


@inline
def _add_squares(job: LeftOutScorer, pool: WalkPool, tree: int) -> None:
    """For classes, this leaves out the truth's own square, which is the same for every tree."""
    nodes = pool.forest.trees[tree]
    width = pool.forest.width
    first = pool.window.first_row
    for i in range(pool.n_starters):
        held = pool.holdings[i]
        truth = job.truth[(first + pool.arrivals[i]) * width :]
        square = 0.0
        if held < pool.forest.n_labels:
            square = 1.0 - 2.0 * truth[held]
        elif pool.forest.n_labels:
            for entry in range(nodes.value_start[held - width], nodes.value_start[held - width + 1]):
                square += nodes.value_amount[entry] * (nodes.value_amount[entry] - 2 * truth[nodes.value_column[entry]])
        else:
            for output in range(width):
                square += (nodes.value_amount[held * width + output] - truth[output]) ** 2
        job.squares[first + pool.arrivals[i]] += square


@routine
def score_left_out(job: LeftOutScorer, chunk: int) -> None:
    scorer = job.scorer
    pool = job.scorer.pool
    width = job.scorer.pool.forest.width
    start_chunk(scorer, chunk)
    for tree in range(len(pool.forest.trees)):
        _list_left_out(job, pool, tree)
        call(scorer.descend, pool, tree)
        call(scorer.add_leaves, scorer, tree)
        if len(job.truth):
            _add_squares(job, pool, tree)
    scorer.values[pool.window.first_row * width :][: scorer.n_rows * width] = scorer.totals
