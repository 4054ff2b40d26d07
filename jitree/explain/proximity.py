"""`proximity`: Breiman's measure of how alike two rows are, which is how often they share a leaf."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from jitree._arguments import check_count
from jitree._hints import TableLike
from jitree._progress import in_slices
from jitree.kernels.explain.leafmates import Neighbours, find_neighbours
from jitree.kernels.runtime.launch import launch
from jitree.model.fitted import FittedModel, ModelLike, fitted_forest
from jitree.model.flat_tree import as_csr
from jitree.model.leafmates import leaf_numbers, members_of_leaves, rows_by_leaf
from jitree.model.pipelines import unwrap


def proximity(
    model: ModelLike, X: TableLike, n_neighbors: int | None = 10, *, reference: TableLike | None = None
) -> sparse.csr_matrix:
    """The share of a forest's trees in which two rows end in the same leaf.

    Parameters
    ----------
    model : a fitted jitree forest
        Of any kind.
    X : DataFrame, array or sparse matrix
        Rows with the model's columns.
    n_neighbors : int or None, default=10
        Each row keeps this many nearest other rows, or fewer if fewer ever share a leaf with it. None keeps every pair,
        with ones on the diagonal.
    reference : DataFrame, array or sparse matrix, optional
        Find each row's neighbours in this table, such as the training one, and not among X's own.

    Returns
    -------
    sparse matrix of shape (rows, rows) or (rows, reference rows)
        Each row's proximity to its neighbours. A sparse array, if scikit-learn's ``sparse_interface`` setting says so.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> jitree.proximity(forest, X, n_neighbors=3)[0].nnz
    3
    """
    reference = unwrap(model, reference)[1]
    model, X = unwrap(model, X)
    forest = fitted_forest(model, "proximity")
    check_count("n_neighbors", n_neighbors, least=1)
    leaves = leaf_numbers(forest, forest.encode(X))
    reference_leaves = leaves if reference is None else leaf_numbers(forest, forest.encode(reference))
    n_leaves = sum(tree.n_leaves for tree in forest.trees)
    membership = rows_by_leaf(reference_leaves, n_leaves)  # A 0/1 matrix, shaped (reference rows, leaves).
    if n_neighbors is None:
        counts = rows_by_leaf(leaves, n_leaves).astype(np.int32) @ membership.T.astype(np.int32)
    else:
        counts = _nearest_counts(forest, leaves, membership, int(n_neighbors), skip_self=reference is None)
    return _as_shares(counts, len(forest.trees))


def _nearest_counts(
    forest: FittedModel, leaves: np.ndarray, membership: Any, n_neighbors: int, skip_self: bool
) -> sparse.csr_matrix:
    """Count the leaves that each row shares with each of its nearest reference rows. The result may store zeros.

    `leaves` has each row's leaf in each tree. `skip_self` says that the reference rows are those same rows.
    """
    n_threads = forest.n_threads
    n_rows, n_trees = leaves.shape
    n_reference_rows = membership.shape[0]
    n_neighbors = min(n_neighbors, n_reference_rows)
    leaf_starts = membership.indptr.astype(np.int64)
    leaf_members, rows_per_launch = members_of_leaves(
        leaf_starts, membership.indices.astype(np.int32), n_trees, n_threads
    )
    leaf_members.leaves = leaves

    neighbours = np.zeros(n_rows * n_neighbors, np.int32)
    counts = np.zeros(n_rows * n_neighbors, np.int32)
    sizes = {"members": n_reference_rows, "trees": n_trees + 1}
    jobs = [
        Neighbours.with_scratch(
            sizes, mates=leaf_members, are_members=skip_self, most=n_neighbors, found=neighbours, shared=counts
        )
        for _ in range(n_threads)
    ]
    rows_per_task = leaf_members.rows_per_task
    for rows in in_slices(n_rows, rows_per_launch, "finding neighbours", "row", forest.verbose):
        tasks = range(rows.start // rows_per_task, math.ceil(rows.stop / rows_per_task))
        launch(find_neighbours, jobs, tasks, n_threads)
    row_starts = np.arange(n_rows + 1) * n_neighbors
    return sparse.csr_matrix((counts, neighbours, row_starts), shape=(n_rows, n_reference_rows))


def _as_shares(counts: Any, n_trees: int) -> sparse.csr_matrix:
    """Divide sparse counts of trees by the number of trees, and return them in canonical CSR form."""
    shares = as_csr(counts, dtype=np.float64)
    shares.eliminate_zeros()
    shares.sort_indices()
    shares.data /= n_trees
    return shares
