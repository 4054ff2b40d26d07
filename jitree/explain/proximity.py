"""`proximity`: how often two rows share a leaf."""

from typing import Any

import numpy as np
from scipy import sparse

from jitree._arguments import check_count
from jitree._hints import TableLike
from jitree._progress import in_slices
from jitree.kernels.explain.leafmates import Neighbours, find_neighbours
from jitree.kernels.runtime.launch import launch
from jitree.model.fitted import Estimator, fitted_forest
from jitree.model.flat_tree import as_csr
from jitree.model.leafmates import grouped, leaf_numbers, mates_of


def proximity(
    model: Estimator, X: TableLike, n_neighbors: int | None = 10, *, reference: TableLike | None = None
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
    forest = fitted_forest(model, "proximity")
    check_count("n_neighbors", n_neighbors, least=1)
    leaves = leaf_numbers(forest, forest.encode(X))
    n_threads = forest.n_threads
    n_rows, n_trees = leaves.shape
    n_leaves = sum(tree.n_leaves for tree in forest.trees)
    groups = grouped(leaves if reference is None else leaf_numbers(forest, forest.encode(reference)), n_leaves)
    if n_neighbors is None:
        return _shares(grouped(leaves, n_leaves).astype(np.int32) @ groups.T.astype(np.int32), n_trees)
    mates, step = mates_of(groups.indptr.astype(np.int64), groups.indices.astype(np.int32), n_trees, n_threads)
    mates.leaves = leaves
    n_members = groups.shape[0]
    most = min(int(n_neighbors), n_members)
    sizes = {"members": n_members, "trees": n_trees + 1}
    found, shared = np.zeros((2, n_rows * most), np.int32)
    given = {"mates": mates, "are_members": reference is None, "most": most, "found": found, "shared": shared}
    jobs = [Neighbours.with_room(sizes, **given) for _ in range(n_threads)]
    size = mates.rows_per_task
    for rows in in_slices(n_rows, step, "finding neighbours", "row", forest.verbose):
        launch(find_neighbours, jobs, range(rows.start // size, -(-rows.stop // size)), n_threads)
    starts = np.arange(n_rows + 1) * most
    return _shares(sparse.csr_matrix((shared, found, starts), shape=(n_rows, n_members)), n_trees)


def _shares(counts: Any, n_trees: int) -> sparse.csr_matrix:
    shares = as_csr(counts, dtype=np.float64)
    shares.eliminate_zeros()
    shares.sort_indices()
    shares.data /= n_trees
    return shares
