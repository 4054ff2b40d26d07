"""Scoring many small trees: every test is put to every row of a block, 32 rows to an instruction.

Nothing waits for the row's last step, as in a walk. The rows are first turned into *lanes* of bytes: a column's bins
among up to 254 of the model's thresholds, or a bit for each of seven subsets. A tree is then worked from its leaves up.
A subtree's answer is the row's leaf within it, counted from the left, which is one byte.
"""

from typing import Annotated

import numpy as np

from jitree.kernels.boosting.bins import bin_column
from jitree.kernels.boosting.state import BINS
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.simd import gather, load, store, view, where
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, cell

BLOCK = 256  # rows
MOST_LEAVES = 256

# A row goes right if (its byte + shift) & mask, as a signed byte, is above the limit.
TEST = np.dtype([("lane", np.int32), ("shift", np.uint8), ("mask", np.uint8), ("limit", np.int8), ("n_left", np.uint8)])
# Where in `answers` the children's are, and where the node's goes. A leaf's are the zeros at 0.
PLACES = np.dtype([(name, np.int32) for name in ("left", "right", "own")])


class ShallowTrees(Struct):
    """The nodes of all the trees, end to end. `arrange` puts each tree's splits and leaves in order of use."""

    starts: I64  # of each tree's nodes, and then their number
    links: I32  # as in a tree
    node_tests: Annotated[np.ndarray, TEST]
    node_values: F64
    # A tree's splits start at (its start - its number) / 2, and its leaves at (its start + its number) / 2.
    tests: Annotated[np.ndarray, TEST] = room("nodes")
    places: Annotated[np.ndarray, PLACES] = room("nodes")
    values: F64 = room("nodes")
    leaf_nodes: I32 = room("nodes")
    scratch: I32 = room(3, 2 * MOST_LEAVES)
    # The lanes: first those of cuts, and then those of subsets.
    columns: I32
    cuts: F64  # BINS for each
    table_starts: I64  # of each lane of subsets, and then their end
    tables: U8  # a byte for a missing value, then one for each category, and a last for all later ones


@routine
def arrange(trees: ShallowTrees, number: int) -> None:
    start = trees.starts[number]
    size = trees.starts[number + 1] - trees.starts[number]
    links = trees.links[start:]
    n_leaves = trees.scratch
    pending = trees.scratch[2 * MOST_LEAVES :]
    heights = trees.scratch[4 * MOST_LEAVES :]
    for node in range(size - 1, -1, -1):
        n_leaves[node] = 1 if links[node] < 0 else n_leaves[links[node]] + n_leaves[links[node] + 1]
    leaf = (start + number) // 2
    split = (start - number) // 2 + size // 2
    n_pending = 1
    pending[0] = 0
    heights[0] = 1
    while n_pending:  # parents first and left first, which read backwards has every answer ready in time
        n_pending -= 1
        node = pending[n_pending]
        left = links[node]
        height = heights[node]
        if left < 0:
            trees.values[leaf] = trees.node_values[start + node]
            trees.leaf_nodes[leaf] = node
            leaf = leaf + 1
            continue
        split -= 1
        trees.tests[split], places = trees.node_tests[start + node], trees.places[split]
        trees.tests[split].n_left = n_leaves[left]
        heights[left] = height + 1
        heights[left + 1] = height
        places.own = BLOCK * height
        places.right = BLOCK * height * (links[left + 1] >= 0)
        places.left = BLOCK * (height + 1) * (links[left] >= 0)
        pending[n_pending] = left + 1
        pending[n_pending + 1] = left
        n_pending = n_pending + 2


class ShallowScorer(Struct):
    """One thread's work on a block of rows."""

    trees: ShallowTrees
    table: Matrix
    n_margins: int  # tree i adds to sum i modulo this
    lanes: U8 = room("lanes", BLOCK)
    codes: I32 = room(BLOCK)
    answers: U8 = room(MOST_LEAVES + 2, BLOCK)
    totals: F64 = room("margins", BLOCK)
    # One of these takes the results.
    sums: F64
    ends: I64


@kernel
def _fill_lanes(job: ShallowScorer, first_row: int, n_rows: int) -> None:
    trees = job.trees
    codes = job.codes
    n_cut = len(job.trees.cuts) // BINS
    for lane in range(n_cut):
        cuts = trees.cuts[lane * BINS :]
        own = job.lanes[lane * BLOCK :]
        bin_column(job.table, trees.columns[lane], cuts, first_row, n_rows, own)
    for lane in range(n_cut, len(trees.columns)):
        table = trees.tables[trees.table_starts[lane - n_cut] : trees.table_starts[lane - n_cut + 1]]
        if lane == n_cut or trees.columns[lane] != trees.columns[lane - 1]:  # a column's tables are of one length
            for row in range(n_rows):
                value = cell(job.table, first_row + row, trees.columns[lane])
                codes[row] = int(min(value + 1, len(table) - 1)) if value >= 0 else 0
        own = job.lanes[lane * BLOCK :]
        for row in range(n_rows):
            own[row] = table[codes[row]]


@inline
def _find_leaves(job: ShallowScorer, first: int, end: int) -> None:
    lanes = job.lanes
    answers = job.answers
    tests = job.trees.tests
    all_places = job.trees.places
    for split in range(first, end):
        test = tests[split]
        places = all_places[split]
        lane = test.lane * BLOCK
        shift = test.shift
        mask = test.mask
        limit = test.limit
        n_left = test.n_left
        left = places.left
        right = places.right
        own = places.own
        for row in range(0, BLOCK, 32):
            goes_right = view(load(lanes, lane + row, 32) + shift & mask, np.int8) > limit
            leaves = where(goes_right, load(answers, right + row, 32) + n_left, load(answers, left + row, 32))
            store(answers, own + row, leaves)


@routine
def score_block(job: ShallowScorer, block: int) -> None:
    trees = job.trees
    first_row = block * BLOCK
    n_trees = len(job.trees.starts) - 1
    n_margins = job.n_margins
    n_rows = min(BLOCK, job.table.n_rows - first_row)
    _fill_lanes(job, first_row, n_rows)
    job.totals[: n_margins * BLOCK] = 0.0
    for tree in range(n_trees):
        start, end = trees.starts[tree], trees.starts[tree + 1]
        _find_leaves(job, (start - tree) // 2, (end - tree - 1) // 2)
        leaves = job.answers[BLOCK * (end - start > 1) :]
        first_leaf = (start + tree) // 2
        values = trees.values[first_leaf:]
        totals = job.totals[tree % n_margins * BLOCK :]
        for row in range(n_rows * (len(job.ends) > 0)):
            job.ends[(first_row + row) * n_trees + tree] = trees.leaf_nodes[first_leaf + leaves[row]]
        for row in range(0, BLOCK, 4):
            store(totals, row, load(totals, row, 4) + gather(values, load(leaves, row, 4)))
    for row in range(n_rows * (len(job.sums) > 0)):
        for margin in range(n_margins):
            job.sums[(first_row + row) * n_margins + margin] = job.totals[margin * BLOCK + row]
