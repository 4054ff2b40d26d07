"""Listing the rows in each leaf of a forest, and predicting quantiles from them.

A quantile regression forest (Meinshausen, 2006) keeps its training rows by leaf. A new row's quantiles are weighted
quantiles of the targets of its *leafmates*: the training rows that share a leaf with it in some tree.

Leaves of one or two rows give so few leafmates that their quantiles lie too close together. Such leaves are *pooled*
with their siblings, and the levels are widened.

A survival forest keeps its rows in the same way, for the curves of survival_curves.py.
"""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jitree._progress import in_slices
from jitree.kernels.explain.leafmates import LeafMembers, Listing, Quantiles, find_quantiles, list_members
from jitree.kernels.runtime.launch import launch
from jitree.kernels.table.sorting import new_sorter
from jitree.model.bootstrap import CopyBootstrap, target_order
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree
from jitree.model.widening import USUAL_WIDENING, judged_members, measured_widening

# What a quantile forest keeps. A leaf's training rows are members[starts[leaf] : starts[leaf + 1]]. Those index
# `weights`, and `targets`, which is shaped (outputs, rows). If there is also `pools`, it has each leaf's pool, and
# `starts` goes by pool; `widening` then has one number. Model files store these names and layouts.
LeafRows = dict[str, np.ndarray]

_POOL_ROWS = 4  # The leaves below a node of at most this many rows are one pool.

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


def member_rows(y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return the rows that have weight, in the order of their targets, which tells nothing of any row's place."""
    rows = target_order(y)
    return rows if weights is None else rows[weights[rows] / weights.max() > 0]


def _mean_copies(forest: FittedModel) -> float:
    """Return how often the training table has each row, on average. Copies add no leafmates of their own."""
    bootstrap = forest.sampling.bootstrap
    return bootstrap.n_rows / bootstrap.n_units if isinstance(bootstrap, CopyBootstrap) else 1.0


def _pools_of_tree(tree: FlatTree, most_rows: float) -> np.ndarray:
    """Return each leaf's pool, numbered from 0."""
    tree = tree.view()  # The statistics of its nodes are not to stay in the model.
    parents = tree.parents()
    has_small_parent = (parents >= 0) & (tree.n_node_samples[parents] <= most_rows)
    above = np.where(has_small_parent, parents, np.arange(tree.node_count))
    leaf_nodes = np.flatnonzero(tree.splits.link < 0)
    tops = np.empty(tree.n_leaves, np.intp)
    tops[~tree.splits.link[leaf_nodes]] = leaf_nodes
    for _ in range(_POOL_ROWS - 1):
        tops = above[tops]
    return pd.factorize(tops)[0]  # If no leaves are pooled, each keeps its number.


def _pools(forest: FittedModel, most_rows: float) -> np.ndarray:
    """Return each leaf's pool, with both numbered through the whole forest."""
    if forest.target.is_survival:  # A curve is not too narrow for having few leafmates, so each leaf is its own pool.
        return np.arange(sum(tree.n_leaves for tree in forest.trees))
    pools = []
    n_pools = 0
    for tree in forest.trees:
        pools.append(_pools_of_tree(tree, most_rows) + n_pools)
        n_pools = pools[-1].max() + 1
    return np.concatenate(pools)


def _list_by_pool(forest: FittedModel, X: Any, pools: np.ndarray, first_member: int, members: np.ndarray) -> np.ndarray:
    """Fill `members` with the rows of X by pool, numbered from `first_member`. Return where each pool's list ends."""
    first_leaves = np.cumsum([0, *(tree.n_leaves for tree in forest.trees[:-1])], dtype=np.int64)
    first_pools = np.append(pools[first_leaves], pools.max() + 1)
    stops = np.zeros(first_pools[-1], np.int64)
    fields = {"trees": [tree.nodes for tree in forest.trees], "ends": forest.ends(X), "first_member": first_member}
    fields |= {"first_leaves": first_leaves, "pools": pools, "first_pools": first_pools}
    n_threads = min(forest.n_threads, len(forest.trees))
    sizes = {"members": X.shape[0]}
    jobs = [Listing.with_scratch(sizes, stops=stops, members=members, **fields) for _ in range(n_threads)]
    launch(list_members, jobs, range(len(forest.trees)), n_threads)
    return stops


def _widening(kept: LeafRows, model: FittedModel, X: Any, rows: np.ndarray) -> float:
    """Return the widening of the levels. X has the members, which are these `rows` of the training table."""
    if model.sampling.bootstrap is None or len(rows) != len(kept["weights"]):
        return USUAL_WIDENING
    leaves = leaf_numbers(model, X[judged_members(len(rows))])
    # For a target of pure noise, the right widening is the number of times that the table has each row.
    return measured_widening(kept, model.sampling, rows, leaves, most=_mean_copies(model))


def record_rows(
    kept: LeafRows | None, model: FittedModel, first_tree: int, X: Any, y: np.ndarray, weights: np.ndarray | None
) -> LeafRows:
    """List this table's rows in the leaves of the trees from `first_tree` on. `kept` has the earlier trees' lists."""
    if kept is not None and first_tree == len(model.trees):
        return kept
    rows = member_rows(y, weights)
    weights = np.ones(len(y)) if weights is None else weights / weights.max()
    X = (X.tocsr() if sparse.issparse(X) else X)[rows]
    weights = weights[rows]
    targets = y[rows].T
    starts = [np.zeros(1, np.int64)]
    earlier_members = np.empty(0, np.int32)
    pools = []
    first_row = 0
    if kept is not None:
        starts = [kept["starts"]]
        earlier_members = kept["members"]
        pools = [kept.get("pools", np.arange(len(kept["starts"]) - 1))]
        has_same_rows = np.array_equal(kept["targets"], targets) and np.array_equal(kept["weights"], weights)
        if not has_same_rows:  # After a warm start on other rows, the model keeps both sets.
            first_row = len(kept["weights"])
            targets = np.hstack([kept["targets"], targets])
            weights = np.append(kept["weights"], weights)

    members = np.empty(len(earlier_members) + (len(model.trees) - first_tree) * len(rows), np.int32)
    members[: len(earlier_members)] = earlier_members
    trees_per_batch = max(_ENDS_AT_ONCE // len(rows), 1)
    for start in range(first_tree, len(model.trees), trees_per_batch):
        batch = model.part(slice(start, start + trees_per_batch))
        own_pools = _pools(batch, _POOL_ROWS * _mean_copies(model))
        n_pools_before = sum(map(len, starts)) - 1
        pools.append(own_pools + n_pools_before)
        n_members_before = starts[-1][-1]
        starts.append(_list_by_pool(batch, X, own_pools, first_row, members[n_members_before:]) + n_members_before)
    listed = {
        "starts": np.concatenate(starts),
        "members": members,
        "targets": np.ascontiguousarray(targets),
        "weights": weights,
    }
    all_pools = np.concatenate(pools)
    if len(listed["starts"]) - 1 == len(all_pools):  # No leaves are pooled.
        return listed
    listed["pools"] = all_pools.astype(np.int32)
    return listed | {"widening": np.array([_widening(listed, model, X, rows)])}


def check_rows(kept: LeafRows, model: FittedModel) -> None:
    """Refuse stored arrays that would send the kernel out of bounds."""
    starts = kept["starts"]
    members = kept["members"]
    targets = kept["targets"]
    weights = kept["weights"]
    n_leaves = sum(tree.n_leaves for tree in model.trees)
    pools = kept.get("pools", np.arange(n_leaves, dtype=np.int32))
    widening = kept.get("widening", np.zeros(1))
    if not (
        (starts.dtype, members.dtype, targets.dtype, weights.dtype) == (np.int64, np.int32, np.float64, np.float64)
        and widening.shape == (1,)
        and 0 <= widening[0] < np.inf
        and pools.dtype == np.int32
        and pools.shape == (n_leaves,)
        and pools.min() == 0
        and starts.shape == (int(pools.max()) + 2,)
        and weights.ndim == 1
        and targets.shape == (model.target.n_outputs, len(weights))
        and members.shape == (starts[-1],)
        and starts[0] == 0
        and (starts[1:] >= starts[:-1]).all()
        and 0 <= members.min() <= members.max() < len(weights)
        and np.isfinite(targets).all()
        and not (model.target.is_survival and "pools" in kept)
    ):
        raise ValueError("the rows kept for quantiles or curves do not fit the trees")


def quantiles(model: FittedModel, kept: LeafRows, X: Any, levels: np.ndarray) -> np.ndarray:
    """Return each row's quantiles at these levels, shaped (rows, outputs, levels)."""
    order = np.argsort(levels)  # The kernel needs them ascending.
    n_rows = X.shape[0]
    n_members = len(kept["weights"])
    n_threads = model.n_threads
    mates, rows_per_launch = members_of_leaves(kept["starts"], kept["members"], len(model.trees), n_threads)
    fields = {"mates": mates, "weights": kept["weights"], "levels": levels[order]}
    pools = kept.get("pools")
    fields["widening"] = float(kept["widening"][0]) if "widening" in kept else 0.0
    sizes = {"members": n_members}
    jobs = [Quantiles.with_scratch(sizes, sorter=new_sorter(n_members), **fields) for _ in range(n_threads)]
    answers = np.empty((n_rows, len(kept["targets"]), len(levels)))
    for rows in in_slices(n_rows, rows_per_launch, "quantiles", "row", model.verbose):
        leaves = leaf_numbers(model, X[rows])
        mates.leaves = leaves if pools is None else pools[leaves].astype(np.int64)
        n_tasks = math.ceil(len(leaves) / mates.rows_per_task)
        for output, targets in enumerate(kept["targets"]):
            found = np.full((len(leaves), len(levels)), np.nan)
            for job in jobs:
                job.targets = targets
                job.answers = found
            launch(find_quantiles, jobs, range(n_tasks), n_threads)
            answers[rows, output, order] = found
    return answers
