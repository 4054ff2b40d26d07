"""Choosing the rows whose values decide where numeric columns are cut."""

import math

import numpy as np

from jitree.kernels.boosting import rare_values
from jitree.kernels.runtime.launch import launch
from jitree.kernels.table.matrix import as_matrix

MAX_SAMPLE_ROWS = 1 << 17  # A larger table is sampled, to save sorting it.
_CELLS_PER_LAUNCH = 1 << 25  # For each thread. It keeps a launch short, so that Ctrl-C works.


def _repeats_for_weight(weights: np.ndarray, rate: float) -> np.ndarray:
    """Return how many more times each row counts: `rate` for each mean weight by which it exceeds the mean.

    The fractions are carried from row to row, as in systematic sampling.
    """
    excess = np.maximum(weights / weights.mean() - 1, 0)
    return np.diff(np.cumsum(excess * rate).astype(np.int64), prepend=0)


def sample_for_cuts(rows: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return some of the rows, or all. The heavier ones are repeated, so that the bins are finer where the weight is.

    `weights` has a number for each row of the table.
    """
    sample = rows
    if len(rows) > MAX_SAMPLE_ROWS:
        chosen = np.random.default_rng(0).choice(len(rows), MAX_SAMPLE_ROWS, replace=False)
        sample = rows[np.sort(chosen)]
    if weights is None:
        return sample
    repeats = _repeats_for_weight(weights[rows], len(sample) / len(rows))
    return np.append(sample, np.repeat(rows, repeats))


def extra_rows_for_cuts(X: np.ndarray, columns: np.ndarray, rows: np.ndarray, n_threads: int) -> np.ndarray:
    """Return, for each column, rows that hold the rare values that the sample may have missed. -1 stands for none."""
    if len(rows) <= MAX_SAMPLE_ROWS or not len(columns):
        return np.empty((len(columns), 0), np.int32)
    return rows_with_rare_values(X, columns, rows, n_threads)


def rows_with_rare_values(X: np.ndarray, columns: np.ndarray, rows: np.ndarray, n_threads: int) -> np.ndarray:
    """Return, for each column, those of the rows that hold its extremes and its first distinct values, or else -1."""
    n_columns = len(columns)
    extra_rows = np.full((n_columns, rare_values.N_EXTRA_ROWS), -1, np.int32)
    job = rare_values.RareValueSearch(
        table=as_matrix(X),
        columns=columns.astype(np.int32),
        slots=np.full(n_columns * rare_values.N_SLOTS, rare_values.NO_KEY, np.int64),
        n_distinct=np.zeros(n_columns, np.int32),
        extremes=np.tile([np.inf, -np.inf], n_columns),
        extra_rows=extra_rows,
    )
    tasks = range(math.ceil(n_columns / rare_values.COLUMNS_PER_TASK))
    rows_per_launch = math.ceil(_CELLS_PER_LAUNCH / n_columns)
    for start in range(0, len(rows), rows_per_launch):
        job.rows = rows[start : start + rows_per_launch].astype(np.int32)
        launch(rare_values.find_extra_rows, job, tasks, min(n_threads, len(tasks)))
    return extra_rows
