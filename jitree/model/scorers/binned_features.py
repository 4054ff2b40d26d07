"""Dividing a model's distinct tests among binned features, which kernels/scoring/row_masks.py describes."""

import numpy as np

from jitree.kernels.boosting.state import BINS
from jitree.kernels.scoring import row_masks
from jitree.kernels.tree import nodes
from jitree.model.splits import Splits, concatenated_ranges

_THRESHOLDS_PER_FEATURE = BINS - 2  # n thresholds make n + 1 bins, and missing values have another.
_MAX_TESTS = 1 << 19  # Each thread needs a mask of 64 bytes for each.
_MAX_TABLE_BYTES = 1 << 27  # For the lookup tables of all the subsets together.


def _assign_features(columns: np.ndarray, items_per_feature: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Divide thresholds or subsets, which must be ordered by column, among binned features.

    Return each one's binned feature, its position among that feature's, and each binned feature's column.
    """
    position_in_column = np.arange(len(columns)) - np.searchsorted(columns, columns)
    position = position_in_column % items_per_feature
    starts_feature = position == 0
    return np.cumsum(starts_feature) - 1, position, columns[starts_feature]


def _lay_out_cuts(splits: Splits, cut_nodes: np.ndarray, tests: row_masks.Tests) -> None:
    """Fill in the cuts of these nodes, which are ordered by column and then by threshold."""
    columns = splits.feature[cut_nodes]
    thresholds = splits.threshold[cut_nodes]
    is_new = np.ones(len(cut_nodes), bool)  # Two cuts share a threshold if they differ only in their missing values.
    is_new[1:] = (columns[1:] != columns[:-1]) | (thresholds[1:] != thresholds[:-1])
    feature, position, tests.cut_columns = _assign_features(columns[is_new], _THRESHOLDS_PER_FEATURE)
    tests.thresholds = np.full((len(tests.cut_columns), BINS), np.inf)
    tests.thresholds[feature, position] = thresholds[is_new]

    threshold_of_cut = np.cumsum(is_new) - 1
    tests.cut_starts = np.searchsorted(feature[threshold_of_cut], np.arange(len(tests.cut_columns) + 1))
    tests.cuts = np.empty(len(cut_nodes), row_masks.CUT)
    tests.cuts["first_right_bin"] = position[threshold_of_cut] + 2  # Bin 1 is that of the values below every threshold.
    tests.cuts["missing_right"] = np.where(splits.rule[cut_nodes] & nodes.MISSING_RIGHT, -1, 0)


def _lay_out_subsets(splits: Splits, subset_nodes: np.ndarray, tests: row_masks.Tests) -> np.ndarray | None:
    """Fill in the subsets of these nodes, which are ordered by column.

    Return each one's place among the subsets' masks, or None if the lookup tables would be too big.
    """
    columns = splits.feature[subset_nodes]
    feature, position, tests.subset_columns = _assign_features(columns, row_masks.SUBSETS_PER_FEATURE)

    records = splits.detail[subset_nodes]
    n_codes = splits.details[records + 1].astype(np.int64)
    last_codes = splits.details[records + nodes.HEADER + n_codes - 1].astype(np.int64)
    highest_code = np.zeros(columns.max(initial=0) + 1, np.int64)  # For each column.
    np.maximum.at(highest_code, columns, last_codes)
    table_lengths = highest_code[tests.subset_columns] + 3  # A missing value, the codes from 0, and all later codes.
    tests.table_starts = np.append(0, np.cumsum(table_lengths))
    if tests.table_starts[-1] > _MAX_TABLE_BYTES:
        return None

    # Every bit starts set. Clear each subset's bit in the entries of the values that it sends left.
    tests.tables = np.full(tests.table_starts[-1], 0xFF, np.uint8)
    bit = (1 << position).astype(np.uint8)
    missing_entry = tests.table_starts[feature]
    left_codes = splits.details[concatenated_ranges(records + nodes.HEADER, n_codes)].astype(np.int64)
    np.subtract.at(tests.tables, np.repeat(missing_entry + 1, n_codes) + left_codes, np.repeat(bit, n_codes))
    sends_missing_left = splits.rule[subset_nodes] & nodes.MISSING_RIGHT == 0
    np.subtract.at(tests.tables, missing_entry[sends_missing_left], bit[sends_missing_left])
    return feature * row_masks.SUBSETS_PER_FEATURE + position


def lay_out_tests(splits: Splits, test_nodes: np.ndarray) -> tuple[row_masks.Tests, np.ndarray] | None:
    """Return the tests of these nodes as the kernel reads them, and each one's mask; or None if they are too big."""
    if len(test_nodes) > _MAX_TESTS:
        return None
    is_subset = splits.rule[test_nodes] & nodes.KIND == nodes.SUBSET
    order = np.lexsort([splits.threshold[test_nodes], splits.feature[test_nodes], is_subset])
    cuts, subsets = np.split(order, [np.count_nonzero(~is_subset)])
    tests = row_masks.Tests()
    _lay_out_cuts(splits, test_nodes[cuts], tests)
    subset_places = _lay_out_subsets(splits, test_nodes[subsets], tests)
    if subset_places is None:
        return None
    masks = np.empty(len(test_nodes), np.int64)
    masks[cuts] = row_masks.FIRST_CUT + np.arange(len(cuts))
    masks[subsets] = row_masks.FIRST_CUT + len(cuts) + subset_places
    return tests, masks
