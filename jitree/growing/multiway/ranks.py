"""Replacing each number in a table by its rank in its column, once for all the ID3 or C4.5 trees of a fit."""

from typing import Any

import numpy as np
from scipy import sparse

from jitree.growing.training import Training
from jitree.kernels.multiway.runs import Ranks


def rank_training_rows(training: Training, has_weight: np.ndarray) -> Ranks:
    """Rank the rows in the mask. The others take no part, so that their values cannot become thresholds."""
    X = training.X
    n_categories = training.features.n_categories
    if (training.features.schema.n_codes > n_categories).any():  # A multiway test has no branch for the unseen code.
        raise ValueError("warm_start cannot add multiway trees to binary ones, if a column of categories had gaps.")
    ranks = _sparse_ranks(X, has_weight) if sparse.issparse(X) else _dense_ranks(X, has_weight, n_categories)
    ranks.n_rows = training.n_rows
    ranks.n_categories = n_categories
    return ranks


def _dense_ranks(X: np.ndarray, has_weight: np.ndarray, n_categories: np.ndarray) -> Ranks:
    n_rows, n_columns = X.shape
    rank = np.full((n_columns, n_rows), -1, np.int32)
    values = []
    for column, x in enumerate(X.T):
        known = has_weight & ~np.isnan(x)
        if n_categories[column]:
            distinct = x[:0]
            known_ranks = x[known]
        else:
            distinct, known_ranks = np.unique(x[known], return_inverse=True)
        rank[column, known] = known_ranks
        values.append(distinct)
    value_start = np.cumsum([0, *map(len, values)], dtype=np.int64)
    return Ranks(rank=rank, values=np.concatenate(values, dtype=np.float64), value_start=value_start)


def _sparse_ranks(X: Any, has_weight: np.ndarray) -> Ranks:
    X = X.tocsr()
    n_columns = X.shape[1]
    is_kept = np.repeat(has_weight, np.diff(X.indptr))  # for each stored value
    stored_columns = X.indices[is_kept]
    n_stored = len(stored_columns)

    # The cells to rank are the stored values, and then one zero for each column that has unstored zeros.
    columns_with_zeros = np.flatnonzero(np.bincount(stored_columns, minlength=n_columns) < has_weight.sum())
    cell_columns = np.append(stored_columns, columns_with_zeros)
    cell_values = np.append(X.data[is_kept], np.zeros(len(columns_with_zeros)))

    # To rank all the columns in one sort, each (column, value) pair becomes one integer that orders as the pair does.
    distinct, value_codes = np.unique(cell_values, return_inverse=True)
    pairs, pair_of_cell = np.unique(cell_columns * len(distinct) + value_codes, return_inverse=True)
    value_start = np.searchsorted(pairs, np.arange(n_columns + 1) * len(distinct))
    rank = (pair_of_cell - value_start[cell_columns]).astype(np.int32)

    zero_rank = np.zeros(n_columns, np.int32)
    zero_rank[columns_with_zeros] = rank[n_stored:]
    n_kept_before = np.append(0, np.cumsum(is_kept))
    return Ranks(
        values=distinct[pairs % len(distinct)],
        value_start=value_start,
        rank=rank[:n_stored],
        row_start=n_kept_before[X.indptr].astype(np.int32),
        column=stored_columns,
        zero_rank=zero_rank,
    )
