"""Listing the rows in each leaf of a forest, and predicting quantiles from them.

A quantile regression forest (Meinshausen, 2006) keeps its training rows by leaf. A new row's quantiles are weighted
quantiles of the targets of its *leafmates*: the training rows that share a leaf with it in some tree.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from jitree._progress import in_slices
from jitree.kernels.explain.leafmates import LeafMembers, Quantiles, find_quantiles
from jitree.kernels.runtime.launch import launch
from jitree.kernels.table.sorting import new_sorter
from jitree.model.fitted import FittedModel

# What a quantile forest keeps. A leaf's training rows are members[starts[leaf] : starts[leaf + 1]]. Those index
# `weights`, and `targets`, which is shaped (outputs, rows). Model files store these four names and layouts.
LeafRows = dict[str, np.ndarray]

_MAX_ROWS_PER_TASK = 256
_LEAFMATES_PER_TASK = 1 << 21  # A leafmate counts once for each tree in which it shares the leaf.
_TASKS_PER_LAUNCH = 8  # For each thread.
_ENDS_AT_ONCE = 1 << 22  # Rows times trees.


def leaf_numbers(model: FittedModel, X: Any) -> np.ndarray:
    """Return each row's leaf in each tree, shaped (rows, trees). The leaves are numbered through the whole forest."""
    leaves = model.quiet().ends(X)  # These are node numbers, until the loop replaces them.
    first_leaf = 0
    for index, tree in enumerate(model.trees):
        leaf_indices = ~tree.splits.link[leaves[:, index]]
        leaves[:, index] = first_leaf + leaf_indices.astype(np.int64)
        first_leaf += tree.n_leaves
    return leaves


def rows_by_leaf(leaves: np.ndarray, n_leaves: int) -> Any:
    """Group rows by their `leaf_numbers`: return a CSC matrix, rows by leaves, with a 1 where a row is in a leaf."""
    n_rows, n_trees = leaves.shape
    ones = np.ones(leaves.size, np.int8)
    row_starts = np.arange(0, leaves.size + 1, n_trees)
    return sparse.csr_array((ones, leaves.ravel(), row_starts), shape=(n_rows, n_leaves)).tocsc()


def members_of_leaves(starts: np.ndarray, members: np.ndarray, n_trees: int, n_threads: int) -> tuple[LeafMembers, int]:
    """Return the leaves' rows as kernels read them, and how many rows to query in a launch: fewer for large leaves."""
    mates = LeafMembers(starts=starts, rows=members, n_trees=n_trees)
    n_leaves = len(starts) - 1
    leafmates_per_row = n_trees * math.ceil(len(members) / n_leaves)
    mates.rows_per_task = min(max(_LEAFMATES_PER_TASK // leafmates_per_row, 1), _MAX_ROWS_PER_TASK)
    return mates, mates.rows_per_task * _TASKS_PER_LAUNCH * n_threads


def _weighted_rows(X: Any, y: np.ndarray, weights: np.ndarray | None) -> tuple[Any, np.ndarray, np.ndarray]:
    """Scale the weights so that the largest is 1, and drop the rows that have none."""
    weights = np.ones(len(y)) if weights is None else weights / weights.max()
    if weights.all():
        return X, y, weights
    rows = np.flatnonzero(weights)
    return X[rows], y[rows], weights[rows]


def record_rows(
    kept: LeafRows | None, model: FittedModel, first_tree: int, X: Any, y: np.ndarray, weights: np.ndarray | None
) -> LeafRows:
    """List this table's rows in the leaves of the trees from `first_tree` on. `kept` has the earlier trees' lists."""
    if kept is not None and first_tree == len(model.trees):
        return kept
    X, y, weights = _weighted_rows(X, y, weights)
    targets = y.T
    starts = [np.zeros(1, np.int64)]
    members = []
    first_row = 0
    if kept is not None:
        starts = [kept["starts"]]
        members = [kept["members"]]
        has_same_rows = np.array_equal(kept["targets"], targets) and np.array_equal(kept["weights"], weights)
        if not has_same_rows:  # After a warm start on other rows, the model keeps both sets.
            first_row = len(kept["weights"])
            targets = np.hstack([kept["targets"], targets])
            weights = np.append(kept["weights"], weights)

    trees_per_batch = max(_ENDS_AT_ONCE // len(y), 1)
    for start in range(first_tree, len(model.trees), trees_per_batch):
        batch = model.part(slice(start, start + trees_per_batch))
        by_leaf = rows_by_leaf(leaf_numbers(batch, X), sum(tree.n_leaves for tree in batch.trees))
        n_members_before = starts[-1][-1]
        starts.append(by_leaf.indptr[1:].astype(np.int64) + n_members_before)
        members.append(by_leaf.indices.astype(np.int32) + first_row)
    return {
        "starts": np.concatenate(starts),
        "members": np.concatenate(members),
        "targets": np.ascontiguousarray(targets),
        "weights": weights,
    }


def check_rows(kept: LeafRows, model: FittedModel) -> None:
    """Refuse stored arrays that would send the kernel out of bounds."""
    starts = kept["starts"]
    members = kept["members"]
    targets = kept["targets"]
    weights = kept["weights"]
    if not (
        (starts.dtype, members.dtype, targets.dtype, weights.dtype) == (np.int64, np.int32, np.float64, np.float64)
        and starts.shape == (sum(tree.n_leaves for tree in model.trees) + 1,)
        and weights.ndim == 1
        and targets.shape == (model.target.n_outputs, len(weights))
        and members.shape == (starts[-1],)
        and starts[0] == 0
        and (starts[1:] >= starts[:-1]).all()
        and 0 <= members.min() <= members.max() < len(weights)
        and np.isfinite(targets).all()
    ):
        raise ValueError("the rows kept for quantiles do not fit the trees")


def quantiles(model: FittedModel, kept: LeafRows, X: Any, levels: np.ndarray) -> np.ndarray:
    """Return each row's quantiles at these levels, shaped (rows, outputs, levels)."""
    order = np.argsort(levels)  # The kernel needs them ascending.
    n_rows = X.shape[0]
    n_members = len(kept["weights"])
    n_threads = model.n_threads
    mates, rows_per_launch = members_of_leaves(kept["starts"], kept["members"], len(model.trees), n_threads)
    fields = {"mates": mates, "weights": kept["weights"], "levels": levels[order]}
    sizes = {"members": n_members}
    jobs = [Quantiles.with_scratch(sizes, sorter=new_sorter(n_members), **fields) for _ in range(n_threads)]
    answers = np.empty((n_rows, len(kept["targets"]), len(levels)))
    for rows in in_slices(n_rows, rows_per_launch, "quantiles", "row", model.verbose):
        leaves = leaf_numbers(model, X[rows])
        mates.leaves = leaves
        n_tasks = math.ceil(len(leaves) / mates.rows_per_task)
        for output, targets in enumerate(kept["targets"]):
            found = np.full((len(leaves), len(levels)), np.nan)
            for job in jobs:
                job.targets = targets
                job.answers = found
            launch(find_quantiles, jobs, range(n_tasks), n_threads)
            answers[rows, output, order] = found
    return answers
