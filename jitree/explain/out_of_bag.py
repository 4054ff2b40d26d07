"""What a forest's trees say together: permutation importance and the error curve out of bag, and proximity."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jitree._progress import notices, progress
from jitree.estimators.base import draw_seeds
from jitree.estimators.forest_base import Forest
from jitree.export.describe import check_count, fitted
from jitree.kernels.explain.leafmates import Neighbours, find_neighbours
from jitree.kernels.explain.out_of_bag import (
    UNREAD,
    ErrorCurve,
    Shuffle,
    Shuffles,
    Truth,
    extend_curve,
    shuffle_columns,
)
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.spans import scratch
from jitree.kernels.scoring.rowwise import Walk
from jitree.kernels.table.matrix import as_matrix
from jitree.model.bootstrap import Bootstrap
from jitree.model.ensemble import Ensemble
from jitree.model.flat_tree import FlatTree
from jitree.model.leafmates import grouped, leaf_numbers, mates_of

_ROWS_PER_TASK = 1024  # fixes the order of the curve's sums, so it must not follow the number of threads
_WALKS_PER_LAUNCH = 1 << 20  # rows times trees, for each thread
_STRAY_SHARE = 0.002  # of a tree's rows, which may have crossed a threshold on a trip through a file


def _forest(model: Any, caller: str) -> Forest:
    if not isinstance(fitted(model, caller), Forest):
        raise TypeError(f"{caller} needs a forest, and {type(model).__name__} is a single tree.")
    return model


def _training_table(forest: Forest, X: Any, y: Any, caller: str) -> tuple[Any, Truth, Bootstrap]:
    """The encoded table and targets, and the rule by which the trees drew from them."""
    bootstrap = forest._bootstrap
    if bootstrap is None:
        cause = "does not know which rows its trees drew" if forest.bootstrap else "was fitted with bootstrap=False"
        raise ValueError(
            f"{caller} needs out-of-bag rows, but this forest {cause}. Fit it on a table in memory with "
            "bootstrap=True, or judge it on held-out rows, as with sklearn.inspection.permutation_importance."
        )
    wanted = f"{caller} needs the training table, with its rows in their order at fit"
    X = forest._encode(X)
    X = X.tocsr() if sparse.issparse(X) else X
    if X.shape[0] != bootstrap.n_rows:
        raise ValueError(f"{wanted}: that had {bootstrap.n_rows:,} rows, and X has {X.shape[0]:,}.")
    y = forest._target.encode(y, X.shape[0])
    if forest._classifies and (y < 0).any():
        raise ValueError(f"{wanted}, but y has classes that training did not.")
    with notices(forest.verbose):
        for index in {0, len(forest) - 1}:  # a warm start may have changed the table
            if _stray_share(forest._ensemble.trees[index], X, bootstrap.counts(forest._seeds[index])) > _STRAY_SHARE:
                raise ValueError(f"{wanted}, but the rows of X do not fill the leaves as the training rows did.")
    n_outputs, most = forest._ensemble.shape
    return X, Truth(y=np.ascontiguousarray(y), n_outputs=n_outputs, n_classes=most * forest._classifies), bootstrap


def _stray_share(tree: FlatTree, X: Any, counts: np.ndarray) -> float:
    """The share of the tree's sample that its leaves have no room for, given how many rows each had in training."""
    drawn = X[np.flatnonzero(counts)]
    if tree.shares_rows and not sparse.issparse(X):
        drawn = drawn[~np.isnan(drawn).any(axis=1)]
    if not drawn.shape[0]:
        return 0.0
    arrivals = np.bincount(leaf_numbers(Ensemble([tree]), drawn, 1)[:, 0], minlength=tree.n_leaves)
    return np.maximum(arrivals - tree.leaves.n_rows, 0).sum() / drawn.shape[0]


def _walk(forest: Forest, table: np.ndarray) -> Walk:
    n_outputs, most = forest._ensemble.shape
    walk = Walk(table=as_matrix(table), width=n_outputs * most, voting_classes=most * forest._votes)
    walk.most_pending, walk.totals = forest._ensemble.most_pending, scratch(table.shape[0] * walk.width, np.float64)
    return walk


def _shuffle(forest: Forest, tree: FlatTree, counts: np.ndarray, seed: int) -> Shuffle:
    n_columns = tree.n_features
    shuffle = Shuffle(
        nodes=tree.nodes, seed=seed, probe=_walk(forest, scratch(n_columns, np.float64)[None, :n_columns])
    )
    shuffle.rows = np.random.default_rng(seed).permutation(np.flatnonzero(counts == 0)).astype(np.int64)
    shuffle.start, shuffle.read = scratch(n_columns, np.int32) + UNREAD, scratch(n_columns, np.int32)
    shuffle.increase = scratch(n_columns, np.float64)[:n_columns]
    return shuffle


def oob_importance(model: Any, X: Any, y: Any, *, random_state: Any = 0) -> pd.DataFrame:
    """Breiman's permutation importance, from the table that the forest was fitted on.

    For each tree and column: how much the tree's error on its out-of-bag rows grows when that column is shuffled among
    them. The error is the share of wrong classes, or the mean squared error. The result is indexed by column, in the
    table's order, with the `mean` and the standard deviation `std` over the trees.
    """
    forest = _forest(model, "oob_importance")
    X, truth, bootstrap = _training_table(forest, X, y, "oob_importance")
    trees, seeds = forest._ensemble.trees, draw_seeds(random_state, len(forest)).tolist()
    job, increases = Shuffles(table=as_matrix(X), truth=truth), []
    step = forest._n_threads * min(max(_WALKS_PER_LAUNCH // 4 // X.shape[0], 1), 8)
    with progress(len(trees), "shuffling columns", "tree", forest.verbose) as advance:
        for start in range(0, len(trees), step):
            batch = range(len(trees))[start : start + step]
            job.trees = [_shuffle(forest, trees[i], bootstrap.counts(forest._seeds[i]), seeds[i]) for i in batch]
            launch(shuffle_columns, job, range(len(batch)), forest._n_threads)
            increases += [tree.increase / len(tree.rows) for tree in job.trees if len(tree.rows) > 1]
            advance(len(batch))
    if not increases:
        raise ValueError("oob_importance needs out-of-bag rows, but no tree left out two rows or more.")
    schema = forest._schema
    labels = [column.name for column in schema.columns] if schema.named else schema.names
    columns = pd.Index(labels, name="column", tupleize_cols=False)
    return pd.DataFrame({"mean": np.mean(increases, axis=0), "std": np.std(increases, axis=0)}, columns)


def oob_curve(model: Any, X: Any, y: Any) -> pd.Series:
    """The out-of-bag error of the first 1, 2, ... trees, from the table that the forest was fitted on.

    The error is the share of wrong classes, or the mean squared error, over the rows that those trees can answer for.
    """
    forest = _forest(model, "oob_curve")
    X, truth, bootstrap = _training_table(forest, X, y, "oob_curve")
    n_rows, trees, walk = X.shape[0], forest._ensemble.trees, _walk(forest, X)
    walk.rows_per_task, n_tasks = _ROWS_PER_TASK, -(-n_rows // _ROWS_PER_TASK)
    job = ErrorCurve(walk=walk, truth=truth, n_answers=np.zeros(n_rows, np.int32), loss=np.zeros(n_rows))
    errors, step = np.empty(len(trees)), max(_WALKS_PER_LAUNCH * forest._n_threads // n_rows, 1)
    with progress(len(trees), "out-of-bag curve", "tree", forest.verbose) as advance, np.errstate(invalid="ignore"):
        for start in range(0, len(trees), step):
            batch = slice(start, start + step)
            walk.trees = [tree.nodes for tree in trees[batch]]
            job.left_out = np.array([bootstrap.counts(seed) == 0 for seed in forest._seeds[batch]], np.uint8)
            job.loss_sums = np.empty((n_tasks, len(walk.trees)))
            job.row_counts = np.empty(job.loss_sums.shape, np.int64)
            launch(extend_curve, job, range(n_tasks), forest._n_threads)
            errors[batch] = sum(job.loss_sums) / sum(job.row_counts)
            advance(len(walk.trees))
    return pd.Series(errors, pd.RangeIndex(1, len(trees) + 1, name="n_trees"), name="error")


def proximity(model: Any, X: Any, n_neighbors: int | None = 10) -> sparse.csr_matrix:
    """The share of the trees in which two rows of X end in the same leaf, as a sparse square matrix.

    Each row keeps its `n_neighbors` nearest other rows, or fewer if fewer ever share a leaf with it. `None` keeps
    every pair, with ones on the diagonal.
    """
    forest = _forest(model, "proximity")
    check_count("n_neighbors", n_neighbors, least=1)
    ensemble, n_threads = forest._ensemble, forest._n_threads
    with notices(forest.verbose):
        leaves = leaf_numbers(ensemble, forest._encode(X), n_threads)
    (n_rows, n_trees), groups = leaves.shape, grouped(leaves, sum(tree.n_leaves for tree in ensemble.trees))
    if n_neighbors is None:
        groups = groups.astype(np.int32)
        return _shares(groups @ groups.T, n_trees)
    mates, step = mates_of(groups.indptr.astype(np.int64), groups.indices.astype(np.int32), n_rows, n_trees, n_threads)
    mates.leaves = leaves
    job = Neighbours(mates=mates, most=min(int(n_neighbors), n_rows))
    job.found, job.shared = np.zeros((2, n_rows * job.most), np.int32)
    with progress(n_rows, "finding neighbours", "row", forest.verbose) as advance:
        for start in range(0, n_rows, step):
            end = min(start + step, n_rows)
            launch(find_neighbours, job, range(start // mates.rows_per_task, -(-end // mates.rows_per_task)), n_threads)
            advance(end - start)
    starts = np.arange(n_rows + 1) * job.most
    return _shares(sparse.csr_matrix((job.shared, job.found, starts), shape=(n_rows, n_rows)), n_trees)


def _shares(counts: Any, n_trees: int) -> sparse.csr_matrix:
    shares = sparse.csr_matrix(counts, dtype=np.float64)
    shares.eliminate_zeros()
    shares.sort_indices()
    shares.data /= n_trees
    return shares
