"""Scoring a table in chunks of rows, one tree at a time, so that both stay in cache; or a few rows, each on its own."""

import numpy as np

from jitree.kernels.runtime.compile import Routine, inline, routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.simd import bits, counting, largest, load, repeated, where
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.runtime.words import choose, count_ones, lowest_bit
from jitree.kernels.scoring.packed_walk import WalkPool
from jitree.kernels.scoring.window import move_to
from jitree.kernels.tree.nodes import Nodes

LOOKS = 16  # at the vote, over a whole forest
SURE = 1e-6  # more than rounding can add to a lead
SPARE_TOTALS = 8


class ChunkScorer(Struct):
    """One thread's work on one chunk of rows."""

    pool: WalkPool
    descend: Routine  # these take a tree's number
    add_leaves: Routine
    divisor: int  # see model/combination.py
    rows_per_chunk: int
    n_rows: int
    totals: F64 = room("cells")
    spare: I32 = room("walks")
    # One of these takes the answers.
    values: F64
    winners: I64
    ends: I64
    # If set, `score_rows` ends with this.
    calibrate: Routine
    calibrating: Struct


@routine
def add_numbers(scorer: ChunkScorer, tree: int) -> None:
    job = scorer.pool
    totals = scorer.totals
    width = scorer.pool.forest.width
    values = job.forest.trees[tree].value_amount
    rows = job.arrivals
    leaves = job.holdings
    for output in range(width):
        for i in range(job.n_starters):
            totals[rows[i] * width + output] += values[leaves[i] * width + output]


@inline
def _add_shares(nodes: Nodes, leaf: int, totals: F64) -> None:
    entry = nodes.value_start[leaf]
    end = nodes.value_start[leaf + 1]
    while entry < end:
        totals[nodes.value_column[entry]] += nodes.value_amount[entry]
        entry += 1


@routine
def add_classes(scorer: ChunkScorer, tree: int) -> None:
    """Leaves of one class, which are most, need nothing but their bound."""
    job = scorer.pool
    totals = scorer.totals
    width = scorer.pool.forest.width
    rows = job.arrivals
    labels = job.holdings
    mixed = scorer.spare
    n_mixed = 0
    unused = scorer.n_rows * width
    for i in range(job.n_starters):
        totals[choose(labels[i] < width, rows[i] * width + labels[i], unused + i % SPARE_TOTALS)] += 1.0
        mixed[n_mixed] = i
        n_mixed += labels[i] >= width
    for entry in range(n_mixed):
        _add_shares(job.forest.trees[tree], labels[mixed[entry]] - width, totals[rows[mixed[entry]] * width :])


@routine
def note_leaves(scorer: ChunkScorer, tree: int) -> None:
    job = scorer.pool
    n_trees = len(scorer.pool.forest.trees)
    for i in range(job.n_starters):
        scorer.ends[(job.window.first_row + job.arrivals[i]) * n_trees + tree] = job.holdings[i]


@inline
def _contenders(totals: F64, width: int, margin: float) -> tuple[int, int]:
    """The first class that is within `margin` of the lead, and how many are."""
    best = repeated(0.0, np.float64, 8)
    for block in range(0, width, 8):
        best = max(best, where(counting(np.int64, 8) < width - block, load(totals, block, 8), 0.0))
    needed = largest(best) - margin
    first = 0
    count = 0
    for block in range(0, width, 8):
        near = bits((load(totals, block, 8) >= needed) & (counting(np.int64, 8) < width - block))
        first = choose(count > 0, first, block + lowest_bit(near))
        count = count + count_ones(near)
    return first, count


@inline
def _close_decided(scorer: ChunkScorer, margin: float) -> None:
    """Note each open row's class, and drop the rows in which no other is within `margin` of it."""
    job = scorer.pool
    totals = scorer.totals
    width = scorer.pool.forest.width
    rows = job.starters
    winners = scorer.winners[job.window.first_row :]
    n_kept = 0
    for i in range(job.n_starters):
        row = rows[n_kept] = rows[i]
        winners[row], count = _contenders(totals[row * width :], width, margin)
        n_kept += count > 1
    job.n_starters = n_kept


@inline
def _divide(totals: F64, count: int, divisor: int) -> None:
    for cell in range(count):
        totals[cell] /= divisor


@inline
def start_chunk(scorer: ChunkScorer, chunk: int) -> None:
    window = scorer.pool.window
    totals = scorer.totals
    scorer.n_rows = min(scorer.rows_per_chunk, window.table.n_rows - chunk * scorer.rows_per_chunk)
    move_to(window, chunk * scorer.rows_per_chunk, scorer.n_rows)
    for cell in range(scorer.n_rows * scorer.pool.forest.width):
        totals[cell] = 0.0


@routine
def score_chunk(scorer: ChunkScorer, chunk: int) -> None:
    job = scorer.pool
    totals = scorer.totals
    wants_winners = len(scorer.winners) > 0
    start_chunk(scorer, chunk)
    n_trees = len(job.forest.trees)
    width = job.forest.width
    job.n_starters = scorer.n_rows
    for row in range(scorer.n_rows):
        job.starters[row] = row
    next_look = n_trees // 2 + 1 + n_trees // LOOKS
    between = 1 + n_trees // LOOKS + width // LOOKS
    for tree in range(n_trees):
        call(scorer.descend, job, tree)
        call(scorer.add_leaves, scorer, tree)
        if wants_winners and tree + 1 == next_look < n_trees:
            _close_decided(scorer, n_trees - next_look + SURE)
            next_look += between
    if wants_winners:  # after dividing, as `predict_proba` does, which may turn a lead within rounding into a tie
        for i in range(job.n_starters):
            _divide(totals[job.starters[i] * width :], width, scorer.divisor)
        _close_decided(scorer, 0.0)
    elif len(scorer.values):
        _divide(totals, scorer.n_rows * width, scorer.divisor)
        scorer.values[job.window.first_row * width :][: scorer.n_rows * width] = totals


@routine
def score_rows(scorer: ChunkScorer, n_rows: int) -> None:
    """Fill `values` a row at a time, walking all the trees at once. The trees are still added in their order."""
    job = scorer.pool
    forest = scorer.pool.forest
    holdings = scorer.spare
    n_trees = len(forest.trees)
    width = forest.width
    for row in range(n_rows):
        totals = scorer.values[row * width :]
        move_to(job.window, row, 1)
        call(scorer.descend, job, 0)
        for i in range(n_trees):
            holdings[job.arrivals[i]] = job.holdings[i]
        for cell in range(width):
            totals[cell] = 0.0
        for tree in range(n_trees):
            if holdings[tree] < forest.n_labels:
                totals[holdings[tree]] += 1.0
            elif forest.n_labels:
                _add_shares(forest.trees[tree], holdings[tree] - width, totals)
            else:
                for output in range(width):
                    totals[output] += forest.trees[tree].value_amount[holdings[tree] * width + output]
        _divide(totals, width, scorer.divisor)
    if scorer.calibrate:
        call(scorer.calibrate, scorer.calibrating, 0)
