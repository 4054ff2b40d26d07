"""Turning a run's trees, which test the bins of features, into trees that test the table's own values."""

from collections.abc import Sequence

import numpy as np

from jitree.growing.boosting.bins import BinnedFeature
from jitree.growing.boosting.runs import Run
from jitree.kernels.boosting.state import BINS
from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree
from jitree.model.pooled_trees import SubsetPool, pooled_trees
from jitree.model.splits import Splits, concatenated_ranges

_NO_CUTS = np.full(1, np.nan)  # It stands in for the cuts of a feature that is not numeric.


def _subset_test(feature: BinnedFeature, test: int, rule: int, pool: SubsetPool) -> tuple[int, int]:
    """Restate a test on a feature of categories as a subset of them. Return its rule, and its place in the pool."""
    assert feature.bin_of is not None
    if feature.is_unordered:
        bin_goes_left = ((np.int64(test) >> np.arange(feature.n_bins)) & 1) == 1
    else:
        bin_goes_left = np.arange(BINS) <= test
    bin_goes_left[0] = not rule & nodes.MISSING_RIGHT
    goes_left = bin_goes_left[feature.bin_of]  # For each category, and last for a missing value.

    subset_rule = nodes.SUBSET
    if not goes_left[-1]:
        subset_rule |= nodes.MISSING_RIGHT
    # An encoding puts missing values in an ordinary bin, where the kernels cannot tell that a node has seen them.
    has_encoded_missing = feature.has_missing and feature.bin_of[-1] > 0
    if rule & nodes.MISSING_SEEN or has_encoded_missing:
        subset_rule |= nodes.MISSING_SEEN
    return subset_rule, pool.start_of(feature.column, np.flatnonzero(goes_left[:-1]))


def _subset_tests(
    features: Sequence[BinnedFeature | None], feature_indices: np.ndarray, finished: np.ndarray, pool: SubsetPool
) -> np.ndarray:
    """`_subset_test` for each of some nodes, as an array of (2, nodes). Nodes with the same test share the work."""
    keys = list(zip(feature_indices.tolist(), finished["test"].tolist(), finished["rule"].tolist(), strict=True))
    restated = {}
    for index, test, rule in dict.fromkeys(keys):
        feature = features[index]
        assert feature is not None
        restated[index, test, rule] = _subset_test(feature, test, rule, pool)
    return np.array([restated[key] for key in keys]).T


def _columns_and_thresholds(
    features: Sequence[BinnedFeature | None], feature_indices: np.ndarray, tests: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's column, and its threshold, which is NaN unless its feature is numeric."""
    tested_indices, positions = np.unique(feature_indices, return_inverse=True)
    tested = [features[index] for index in tested_indices.tolist()]
    columns = np.array([feature.column if feature else 0 for feature in tested])
    cuts = [feature.cuts if feature and feature.cuts is not None else _NO_CUTS for feature in tested]
    n_cuts = np.array(list(map(len, cuts)))
    starts = np.cumsum(n_cuts) - n_cuts
    # The test "bin <= b" is "value <= cuts[b - 1]". The clip is for a later bin, and for a test that is no bin.
    places = starts[positions] + np.clip(tests, 1, n_cuts[positions]) - 1
    return columns[positions], np.concatenate(cuts)[places]


def _in_turn(runs: Sequence[Run], n_trees: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and the sizes of the first trees, taking one from each run in turn."""
    sizes = np.array([np.concatenate(run.tree_sizes) for run in runs])
    starts = (np.cumsum(sizes) - sizes.ravel()).reshape(sizes.shape)
    finished = np.concatenate([part for run in runs for part in run.finished_nodes])
    tree_sizes = sizes.T.ravel()[:n_trees]
    return finished[concatenated_ranges(starts.T.ravel()[:n_trees], tree_sizes)], tree_sizes


def trees_of(
    runs: Sequence[Run], n_rounds: int, n_columns: int, step_unit: float, weight_unit: float
) -> list[FlatTree]:
    """The first rounds of a run, or of the average of several that have one margin and one fold.

    The two units convert the trees' values and their weights to the user's.
    """
    run = runs[0]
    n_margins = run.job.n_margins
    finished, tree_sizes = _in_turn(runs, n_rounds * run.job.trees_per_round)
    n_lanes = len(run.job.is_feature)
    if len(run.fold.features) > n_lanes:  # Each margin has its own, for its target encodings.
        finished["feature"] += n_lanes * np.repeat(np.arange(len(tree_sizes)) % n_margins, tree_sizes)
    values = finished["value"] * (step_unit / len(runs))
    if run.finished_steps:  # Only classes have vector leaves, and their margins have no unit.
        values = np.concatenate(run.finished_steps)[: np.count_nonzero(finished["left_child"] < 0)]
    return restated_trees(finished, tree_sizes, run.fold.features, values, n_columns, weight_unit)


def restated_trees(
    finished: np.ndarray,
    tree_sizes: np.ndarray,
    features: Sequence[BinnedFeature | None],
    values: np.ndarray,
    n_columns: int,
    weight_unit: float,
) -> list[FlatTree]:
    """Restate finished nodes, whose `feature` is a position in `features`. `values` are as in `pooled_trees`."""
    is_split = finished["left_child"] >= 0
    feature_indices = np.where(is_split, finished["feature"], 0)
    columns, thresholds = _columns_and_thresholds(features, feature_indices, finished["test"])

    rules = finished["rule"]
    details = np.zeros(len(finished), np.int32)
    pool = SubsetPool()
    categorical = np.flatnonzero(is_split & np.isnan(thresholds))
    if len(categorical):
        restated = _subset_tests(features, feature_indices[categorical], finished[categorical], pool)
        rules[categorical], details[categorical] = restated

    splits = Splits(columns, thresholds, finished["left_child"], rules, details, pool.details)
    return pooled_trees(splits, tree_sizes, finished["n_rows"], finished["weight"] * weight_unit, values, n_columns)
