"""The scorer for many small trees. It evaluates every test on every row of a block, 32 rows to a SIMD instruction.

That does more comparisons than a walk from the root, but none of them waits for the one before. A block of rows is
first turned into *binned features*, which have one byte for each row. There are two kinds:

    for cuts      the value's bin among up to 254 of the model's thresholds on one column
    for subsets   a bit for each of up to seven subset tests on one column, which is set if the row goes right

Each tree is then evaluated from the bottom up. A subtree's result is the number of the leaf that each row would reach
in it, counted from the left, which fits in a byte. A split takes its left child's result for the rows that go left. For
the others it takes its right child's result, plus the number of leaves on the left.
"""

from typing import Annotated

import numpy as np

from jitree.kernels.boosting.bins import bin_column
from jitree.kernels.boosting.state import BINS
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import gather, load, store, view, where
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, cell

BLOCK = 256  # The rows that are scored together.
MOST_LEAVES = 256  # The most in one tree, so that a leaf's number fits in a byte.
MOST_NODES = 2 * MOST_LEAVES

# A split's test. `feature` is the binned feature that it reads. A row goes right if (its byte + shift) & mask,
# read as a signed byte, is above the limit. `n_left` is the number of leaves in the left subtree.
TEST = np.dtype(
    [("feature", np.int32), ("shift", np.uint8), ("mask", np.uint8), ("limit", np.int8), ("n_left", np.uint8)]
)
# The offsets in `ShallowScorer.subtree_leaves` at which a split reads its children's results and writes its own.
OFFSETS = np.dtype([("left", np.int32), ("right", np.int32), ("own", np.int32)])


class ShallowTrees(Struct):
    """A model's trees, laid out for this scorer."""

    # The nodes of all the trees, end to end, which Python fills.
    starts: I64  # Where each tree's nodes start, and then their total number.
    links: I32  # As in `Nodes`, counted within each tree.
    node_tests: Annotated[np.ndarray, TEST]
    node_values: F64
    # What `arrange` makes of them: each tree's splits in order of evaluation, and its leaves from left to right.
    tests: Annotated[np.ndarray, TEST] = scratch_field("nodes")
    offsets: Annotated[np.ndarray, OFFSETS] = scratch_field("nodes")
    leaf_values: F64 = scratch_field("nodes")
    leaf_nodes: I32 = scratch_field("nodes")  # Each leaf's node number in its tree.
    scratch: I32 = scratch_field(3, MOST_NODES)
    # The binned features: first those for cuts, and then those for subsets.
    columns: I32  # The table's column that each is made from.
    cuts: F64  # BINS ascending thresholds for each feature for cuts.
    table_starts: I64  # Where each feature for subsets has its lookup table, and then where the last table ends.
    # A table has the byte for a missing value, then one for each category, and one for all later categories.
    tables: U8


@inline
def _first_split(first_node: int, tree: int) -> int:
    """Return how many splits the earlier trees have. They have `first_node` nodes, and each has one extra leaf."""
    return (first_node - tree) // 2


@inline
def _first_leaf(first_node: int, tree: int) -> int:
    """Return how many leaves the earlier trees have."""
    return (first_node + tree) // 2


@inline
def _count_leaves(links: I32, n_nodes: int, n_leaves: I32) -> None:
    """Fill in the number of leaves in each node's subtree. Children come after their parents."""
    for node in range(n_nodes - 1, -1, -1):
        left = links[node]
        n_leaves[node] = 1 if left < 0 else n_leaves[left] + n_leaves[left + 1]


@routine
def arrange(trees: ShallowTrees, tree: int) -> None:
    """Put one tree's splits and leaves in order, and give each split a buffer for its result.

    The nodes are visited in pre-order, and the splits are written backwards. So a split is evaluated after its right
    subtree and then its left one. The right child can then share its parent's buffer, and the left takes the next.
    """
    start = trees.starts[tree]
    n_nodes = trees.starts[tree + 1] - start
    links = trees.links[start:]
    n_leaves = trees.scratch
    stack = trees.scratch[MOST_NODES:]
    buffers = trees.scratch[2 * MOST_NODES :]
    _count_leaves(links, n_nodes, n_leaves)

    leaf = _first_leaf(start, tree)
    split = _first_split(start, tree) + n_nodes // 2
    stack[0] = 0
    n_stacked = 1
    buffers[0] = 1  # Buffer 0 is kept for the zeros that are every leaf's result.
    while n_stacked:
        n_stacked -= 1
        node = stack[n_stacked]
        left = links[node]
        if left < 0:
            trees.leaf_values[leaf] = trees.node_values[start + node]
            trees.leaf_nodes[leaf] = node
            leaf += 1
            continue
        right = left + 1
        split -= 1
        trees.tests[split] = trees.node_tests[start + node]
        trees.tests[split].n_left = n_leaves[left]

        buffer = buffers[node]
        buffers[left] = buffer + 1
        buffers[right] = buffer
        offsets = trees.offsets[split]
        offsets.own = BLOCK * buffer
        offsets.left = BLOCK * (buffer + 1) if links[left] >= 0 else 0
        offsets.right = BLOCK * buffer if links[right] >= 0 else 0

        stack[n_stacked] = right
        stack[n_stacked + 1] = left
        n_stacked += 2


class ShallowScorer(Struct):
    """One thread's work on a block of rows."""

    trees: ShallowTrees
    table: Matrix
    n_margins: int  # Tree i adds to margin i modulo this.
    # Scratch for the current block.
    features: U8 = scratch_field("features", BLOCK)  # The binned features, shaped (features, BLOCK).
    table_entries: I32 = scratch_field(BLOCK)  # Each row's position in the lookup tables of one column.
    # The buffers for subtrees' results. The first stays zero.
    subtree_leaves: U8 = scratch_field(MOST_LEAVES + 2, BLOCK)
    totals: F64 = scratch_field("margins", BLOCK)
    # The results, for the whole table. Exactly one of these is given.
    sums: F64  # The sums of the trees' values, shaped (rows, margins).
    ends: I64  # The node at which each row ends, shaped (rows, trees).


@kernel
def _bin_features(job: ShallowScorer, first_row: int, n_rows: int) -> None:
    """Fill `features` for a block of rows."""
    trees = job.trees
    table_entries = job.table_entries
    n_for_cuts = len(trees.cuts) // BINS
    for feature in range(n_for_cuts):
        cuts = trees.cuts[feature * BINS :]
        feature_bytes = job.features[feature * BLOCK :]
        bin_column(job.table, trees.columns[feature], cuts, first_row, n_rows, feature_bytes)
    for feature in range(n_for_cuts, len(trees.columns)):
        number = feature - n_for_cuts
        lookup = trees.tables[trees.table_starts[number] : trees.table_starts[number + 1]]
        # A column's features are consecutive and their tables have one length, so the column is read only once.
        if number == 0 or trees.columns[feature] != trees.columns[feature - 1]:
            for row in range(n_rows):
                code = cell(job.table, first_row + row, trees.columns[feature])
                table_entries[row] = int(min(code + 1, len(lookup) - 1)) if code >= 0 else 0
        feature_bytes = job.features[feature * BLOCK :]
        for row in range(n_rows):
            feature_bytes[row] = lookup[table_entries[row]]


@inline
def _evaluate_splits(job: ShallowScorer, first: int, end: int) -> None:
    """Evaluate one tree's splits on the whole block. The root comes last, and leaves its result in buffer 1."""
    features = job.features
    subtree_leaves = job.subtree_leaves
    tests = job.trees.tests
    all_offsets = job.trees.offsets
    for split in range(first, end):
        test = tests[split]
        offsets = all_offsets[split]
        feature_start = test.feature * BLOCK
        shift = test.shift
        mask = test.mask
        limit = test.limit
        n_left = test.n_left
        left = offsets.left
        right = offsets.right
        own = offsets.own
        for row in range(0, BLOCK, 32):
            tested = (load(features, feature_start + row, 32) + shift) & mask
            goes_right = view(tested, np.int8) > limit
            if_right = load(subtree_leaves, right + row, 32) + n_left
            if_left = load(subtree_leaves, left + row, 32)
            store(subtree_leaves, own + row, where(goes_right, if_right, if_left))


@routine
def score_block(job: ShallowScorer, block: int) -> None:
    """Fill one block's rows of `sums` or `ends`."""
    trees = job.trees
    first_row = block * BLOCK
    n_trees = len(trees.starts) - 1
    n_margins = job.n_margins
    n_rows = min(BLOCK, job.table.n_rows - first_row)
    _bin_features(job, first_row, n_rows)
    job.totals[: n_margins * BLOCK] = 0.0
    for tree in range(n_trees):
        start, end = trees.starts[tree], trees.starts[tree + 1]
        _evaluate_splits(job, _first_split(start, tree), _first_split(end, tree + 1))
        root_offset = BLOCK if end - start > 1 else 0  # A tree that is only a leaf reads the zeros.
        leaves = job.subtree_leaves[root_offset:]
        first_leaf = _first_leaf(start, tree)
        values = trees.leaf_values[first_leaf:]
        totals = job.totals[(tree % n_margins) * BLOCK :]
        if len(job.ends):
            for row in range(n_rows):
                job.ends[(first_row + row) * n_trees + tree] = trees.leaf_nodes[first_leaf + leaves[row]]
        for row in range(0, BLOCK, 4):
            store(totals, row, load(totals, row, 4) + gather(values, load(leaves, row, 4)))
    if len(job.sums):
        for row in range(n_rows):
            for margin in range(n_margins):
                job.sums[(first_row + row) * n_margins + margin] = job.totals[margin * BLOCK + row]
