"""The batch scorer for many small trees that each add a number to a margin.

This module lays the trees out for kernels/scoring/shallow.py, which describes the method. Each distinct test is given
to a *binned feature*: a byte for each row, made from one column, that decides up to 254 cuts or up to 7 subsets.
"""

import math
from collections.abc import Sequence

import numpy as np

from jitree._progress import in_slices
from jitree.kernels.boosting.state import BINS
from jitree.kernels.runtime.launch import launch
from jitree.kernels.scoring import shallow
from jitree.kernels.table.matrix import as_matrix
from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree, joined
from jitree.model.scorers.rowwise import ScorerBase
from jitree.model.splits import Splits, concatenated_ranges

_CUTS_PER_FEATURE = BINS - 2  # n cuts make n + 1 bins, and missing values have another.
_SUBSETS_PER_FEATURE = 7  # Each takes one bit of a byte. The sign bit is not used.
_RIGHT_OF_EVERY_SUBSET = (1 << _SUBSETS_PER_FEATURE) - 1
_SIGN_SHIFT = 128  # Adding this to a byte makes it, when read as signed, 128 less. That keeps the bytes' order.
_MAX_TABLE_BYTES = 1 << 27  # For the lookup tables of all the subsets together.

# A *visit* is the evaluation of one node for one row.
_VISITS_PER_THREAD = 1 << 20  # Fewer are not worth waking a thread for.
_VISITS_PER_LAUNCH = 1 << 32  # For each thread.
_VISITS_PER_BINNING = 200  # Binning one value is taken to cost as much as this many.


def _distinct_tests(columns: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct (column, key) pairs in ascending order.

    Return the position of the first test with each pair, and the number of each test's pair.
    """
    distinct_keys, key_ranks = np.unique(keys, return_inverse=True)
    pairs = columns.astype(np.int64) * len(distinct_keys) + key_ranks
    _, first_positions, pair_numbers = np.unique(pairs, return_index=True, return_inverse=True)
    return first_positions, pair_numbers


def _assign_features(columns: np.ndarray, tests_per_feature: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Divide distinct tests, which must be ordered by column, among binned features.

    Return each test's binned feature, its position among that feature's tests, and each binned feature's column.
    """
    position_in_column = np.arange(len(columns)) - np.searchsorted(columns, columns)
    position = position_in_column % tests_per_feature
    starts_feature = position == 0
    return np.cumsum(starts_feature) - 1, position, columns[starts_feature]


def _lay_out_cuts(splits: Splits, layout: shallow.ShallowTrees) -> None:
    """Make the binned features for cuts, and write those nodes' tests."""
    cut_nodes = np.flatnonzero((splits.link >= 0) & (splits.rule & nodes.KIND == nodes.CUT))
    first_positions, cut_of_node = _distinct_tests(splits.feature[cut_nodes], splits.threshold[cut_nodes])
    distinct_nodes = cut_nodes[first_positions]
    feature, position, layout.columns = _assign_features(splits.feature[distinct_nodes], _CUTS_PER_FEATURE)
    layout.cuts = np.full((len(layout.columns), BINS), np.inf)
    layout.cuts[feature, position] = splits.threshold[distinct_nodes]

    # A missing value's bin is 0, which goes left. To send it right, a test takes 1 from every bin, and 0 wraps to 255.
    bin_shift = np.where(splits.rule[cut_nodes] & nodes.MISSING_RIGHT, -1, 0)
    last_left_bin = position[cut_of_node] + 1
    tests = layout.node_tests
    tests["feature"][cut_nodes] = feature[cut_of_node]
    tests["mask"][cut_nodes] = 0xFF
    tests["shift"][cut_nodes] = bin_shift + _SIGN_SHIFT
    tests["limit"][cut_nodes] = last_left_bin + bin_shift - _SIGN_SHIFT


def _lay_out_subsets(splits: Splits, layout: shallow.ShallowTrees) -> bool:
    """Append the binned features for subsets, and write those nodes' tests. Return False if the tables are too big."""
    subset_nodes = np.flatnonzero(splits.rule & nodes.KIND == nodes.SUBSET)
    missing_left = splits.rule[subset_nodes] & nodes.MISSING_RIGHT == 0
    keys = 2 * splits.detail[subset_nodes].astype(np.int64) + missing_left  # Equal subsets share one record.
    first_positions, subset_of_node = _distinct_tests(splits.feature[subset_nodes], keys)
    distinct_nodes = subset_nodes[first_positions]
    columns = splits.feature[distinct_nodes]
    feature, position, feature_columns = _assign_features(columns, _SUBSETS_PER_FEATURE)

    records = splits.detail[distinct_nodes]
    n_codes = splits.details[records + 1].astype(np.int64)
    last_codes = splits.details[records + nodes.HEADER + n_codes - 1].astype(np.int64)
    highest_code = np.zeros(columns.max(initial=0) + 1, np.int64)  # For each column.
    np.maximum.at(highest_code, columns, last_codes)
    table_lengths = highest_code[feature_columns] + 3  # A missing value, the codes from 0, and all later codes.
    layout.table_starts = np.append(0, np.cumsum(table_lengths))
    if layout.table_starts[-1] > _MAX_TABLE_BYTES:
        return False

    # Every bit starts set. Clear each subset's bit in the entries of the values that it sends left.
    layout.tables = np.full(layout.table_starts[-1], _RIGHT_OF_EVERY_SUBSET, np.uint8)
    bit = (1 << position).astype(np.uint8)
    missing_entry = layout.table_starts[feature]
    left_codes = splits.details[concatenated_ranges(records + nodes.HEADER, n_codes)].astype(np.int64)
    np.subtract.at(layout.tables, np.repeat(missing_entry + 1, n_codes) + left_codes, np.repeat(bit, n_codes))
    sends_missing_left = missing_left[first_positions]
    np.subtract.at(layout.tables, missing_entry[sends_missing_left], bit[sends_missing_left])

    layout.node_tests["feature"][subset_nodes] = len(layout.columns) + feature[subset_of_node]
    layout.node_tests["mask"][subset_nodes] = bit[subset_of_node]
    layout.columns = np.append(layout.columns, feature_columns)
    return True


def shallow_scorer(trees: Sequence[FlatTree], n_margins: int) -> "ShallowTreeScorer | None":
    """Lay out the trees of a `PooledEnsemble` as the kernel reads them. Return None if they are too large for it."""
    if max(tree.n_leaves for tree in trees) > shallow.MOST_LEAVES:
        return None
    whole, starts = joined(trees)
    layout = shallow.ShallowTrees.with_scratch({"nodes": whole.n_leaves}, starts=starts)
    layout.links = np.concatenate([tree.splits.link for tree in trees])
    layout.node_tests = np.zeros(whole.node_count, shallow.TEST)
    leaf_indices = np.maximum(~whole.splits.link, 0)  # A split gets the first leaf's value, which is never read.
    layout.node_values = whole.leaves.value_amount[leaf_indices]
    _lay_out_cuts(whole.splits, layout)
    if not _lay_out_subsets(whole.splits, layout):
        return None
    launch(shallow.arrange, layout, range(len(trees)), 1)
    return ShallowTreeScorer(layout, len(trees), n_margins)


class ShallowTreeScorer(ScorerBase):
    def __init__(self, layout: shallow.ShallowTrees, n_trees: int, n_margins: int) -> None:
        self._layout = layout
        self._n_trees = n_trees
        self._n_margins = n_margins

    def sums(self, X: np.ndarray, divisor: int, n_threads: int, verbose: int | None) -> np.ndarray:
        sums = np.empty((len(X), 1, self._n_margins))
        self._fill(X, n_threads, verbose, sums=sums)
        return np.divide(sums, divisor, out=sums)

    def ends(self, X: np.ndarray, n_threads: int, verbose: int | None) -> np.ndarray:
        ends = np.empty((len(X), self._n_trees), np.int64)
        self._fill(X, n_threads, verbose, ends=ends)
        return ends

    def _fill(self, X: np.ndarray, n_threads: int, verbose: int | None, **results: np.ndarray) -> None:
        """Fill the one array in `results`, which is `sums` or `ends`."""
        n_nodes = len(self._layout.links)
        n_features = len(self._layout.columns)
        n_blocks = math.ceil(len(X) / shallow.BLOCK)
        n_threads = max(1, min(n_threads, n_blocks, len(X) * n_nodes // _VISITS_PER_THREAD))
        visits_per_block = shallow.BLOCK * (n_nodes + _VISITS_PER_BINNING * n_features)
        blocks_per_thread = 1 + _VISITS_PER_LAUNCH // visits_per_block
        rows_per_launch = n_threads * blocks_per_thread * shallow.BLOCK

        sizes = {"features": n_features, "margins": self._n_margins}
        fields = {"trees": self._layout, "table": as_matrix(X), "n_margins": self._n_margins}
        jobs = [shallow.ShallowScorer.with_scratch(sizes, **fields, **results) for _ in range(n_threads)]
        for rows in in_slices(len(X), rows_per_launch, "scoring", "row", verbose):
            blocks = range(rows.start // shallow.BLOCK, math.ceil(rows.stop / shallow.BLOCK))
            launch(shallow.score_block, jobs, blocks, n_threads)
