"""The rows in each leaf of a forest, and Meinshausen's quantiles from the training rows that share a row's leaves."""

from typing import Any

import numpy as np
from scipy import sparse

from jitree._progress import in_slices
from jitree.kernels.explain.leafmates import LeafMembers, Quantiles, find_quantiles
from jitree.kernels.runtime.launch import launch
from jitree.kernels.table.sorting import new_sorter
from jitree.model.fitted import FittedModel

# What a quantile forest keeps: `starts` and `members` (`LeafMembers.rows`), and their `targets` (outputs, rows)
# and `weights`. These names and layouts are stored in model files.
LeafRows = dict[str, np.ndarray]

_MOST_ROWS_PER_TASK = 256
_MEETINGS_PER_TASK = 1 << 21  # of one row with another, in one tree
_TASKS_PER_LAUNCH = 8  # for each thread
_ENDS_AT_ONCE = 1 << 22  # rows times trees


def leaf_numbers(model: FittedModel, X: Any) -> np.ndarray:
    """Each row's leaf in each tree, with leaves numbered through the whole forest."""
    leaves = model.quiet().ends(X)
    first = 0
    for index, tree in enumerate(model.trees):
        leaves[:, index] = first + (~tree.splits.link[leaves[:, index]]).astype(np.int64)
        first += tree.n_leaves
    return leaves


def grouped(leaves: np.ndarray, n_leaves: int) -> Any:
    """A CSC matrix, rows by leaves, whose `indptr` and `indices` list the rows in each leaf."""
    marks = np.ones(leaves.size, np.int8)
    starts = np.arange(0, leaves.size + 1, leaves.shape[1])
    return sparse.csr_array((marks, leaves.ravel(), starts), shape=(len(leaves), n_leaves)).tocsc()


def mates_of(starts: np.ndarray, members: np.ndarray, n_trees: int, n_threads: int) -> tuple[LeafMembers, int]:
    """The leaves' rows as kernels read them, and how many rows to ask about in a launch: fewer if leaves are large."""
    mates = LeafMembers(starts=starts, rows=members, n_trees=n_trees)
    meetings = n_trees * -(-len(members) // (len(starts) - 1))
    mates.rows_per_task = min(max(_MEETINGS_PER_TASK // meetings, 1), _MOST_ROWS_PER_TASK)
    return mates, mates.rows_per_task * _TASKS_PER_LAUNCH * n_threads


def record_rows(
    kept: LeafRows | None, model: FittedModel, first: int, X: Any, y: np.ndarray, weights: np.ndarray | None
) -> LeafRows:
    """`kept`, followed by the trees from `first` on with the rows of this table. Rows without weight are left out."""
    if kept is not None and first == len(model.trees):
        return kept
    weights = np.ones(len(y)) if weights is None else weights / weights.max()
    if not weights.all():
        rows = np.flatnonzero(weights)
        X = X[rows]
        y = y[rows]
        weights = weights[rows]
    starts = [np.zeros(1, np.int64)]
    members = []
    targets = y.T
    first_row = 0
    if kept is not None:
        starts = [kept["starts"]]
        members = [kept["members"]]
        if not (np.array_equal(kept["targets"], targets) and np.array_equal(kept["weights"], weights)):
            first_row = len(kept["weights"])
            targets = np.hstack([kept["targets"], targets])
            weights = np.append(kept["weights"], weights)
    step = max(_ENDS_AT_ONCE // len(y), 1)
    for batch in (model.part(slice(start, start + step)) for start in range(first, len(model.trees), step)):
        groups = grouped(leaf_numbers(batch, X), sum(tree.n_leaves for tree in batch.trees))
        starts.append(groups.indptr[1:].astype(np.int64) + starts[-1][-1])
        members.append(groups.indices.astype(np.int32) + first_row)
    kept = {"starts": np.concatenate(starts), "members": np.concatenate(members)}
    return kept | {"targets": np.ascontiguousarray(targets), "weights": weights}


def check_rows(kept: LeafRows, model: FittedModel) -> None:
    """Refuse stored arrays that would send the kernel out of bounds."""
    starts, members, targets, weights = (kept[name] for name in ("starts", "members", "targets", "weights"))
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
    """Shaped (rows, outputs, levels)."""
    order = np.argsort(levels)
    n_rows = X.shape[0]
    n_threads = model.n_threads
    mates, step = mates_of(kept["starts"], kept["members"], len(model.trees), n_threads)
    given = {"mates": mates, "weights": kept["weights"], "levels": levels[order]}
    size = len(kept["weights"])
    jobs = [Quantiles.with_room({"members": size}, sorter=new_sorter(size), **given) for _ in range(n_threads)]
    answers = np.empty((n_rows, len(kept["targets"]), len(levels)))
    for rows in in_slices(n_rows, step, "quantiles", "row", model.verbose):
        mates.leaves = leaves = leaf_numbers(model, X[rows])
        for output, targets in enumerate(kept["targets"]):
            found = np.full((len(leaves), len(levels)), np.nan)
            for job in jobs:
                job.targets = targets
                job.answers = found
            launch(find_quantiles, jobs, range(-(-len(leaves) // mates.rows_per_task)), n_threads)
            answers[rows, output, order] = found
    return answers
