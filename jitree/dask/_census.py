"""The census: a first pass over a Dask table, which counts its rows and classes and draws a sample of its rows.

It is a map-reduce. Rows without a target take no part, and `Sampler.pool` later checks that they are wholly empty.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd

from jitree.dask._cluster import Partition, tree_reduction
from jitree.dask._row_sample import RowSample, sample_size, take_rows
from jitree.dask._tallies import Tallies, merged_tallies
from jitree.data.cells import Cells, as_coded, value_counts
from jitree.data.limits import MAX_CLASSES, refuse_above
from jitree.data.table import Table
from jitree.data.targets import Outputs, read_outputs
from jitree.data.weights import row_weights


def outline(X: Any) -> Table:
    """Return a table with no rows that has the Dask table's columns. Nothing is computed."""
    if X.ndim != 2:
        raise ValueError(f"X must be a Dask frame or a 2D Dask array; got {X.ndim}D. Use to_frame() or X[:, None].")
    meta = X._meta
    if isinstance(meta, pd.DataFrame):
        return Table(meta, meta.shape, X.columns.tolist())
    if np.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns; call X.compute_chunk_sizes().")
    return Table(None, (0, X.shape[1]))


@dataclass
class Census:
    """What has been counted in some consecutive partitions."""

    n_rows: list[int]  # in each partition
    n_labelled: list[int]  # those of them that have a target
    sample: RowSample | None = None  # None if no row has a target
    class_rows: Tallies = field(default_factory=dict)  # by output, for a classifier
    class_weights: Tallies = field(default_factory=dict)  # likewise, but each label's total sample weight


def labelled_rows(y: Any, weights: Any) -> tuple[np.ndarray, Outputs, np.ndarray]:
    """Return the positions, targets and sample weights of a partition's rows that have a target.

    The weights are checked as by `row_weights`, except that all of them may be zero.
    """
    n_rows = y.shape[0]
    outputs = read_outputs(y, n_rows)
    rows = np.flatnonzero(~outputs.missing_rows())
    if weights is None:
        return rows, outputs.take(rows), np.ones(len(rows))
    if np.shape(weights) != (n_rows,):
        raise ValueError(f"A partition of X has {n_rows} rows, but sample_weight's has shape {np.shape(weights)}.")
    with_one_positive = np.append(take_rows(weights, rows), 1.0)
    return rows, outputs.take(rows), np.asarray(row_weights(with_one_positive, len(rows) + 1))[:-1]


def take_census(parts: list[Partition], n_columns: int, classifies: bool) -> Any:
    """Return the delayed census of these partitions."""
    size = sample_size(n_columns)
    count = dask.delayed(_census_of_partition)
    censuses = [count(*part, number, size, classifies) for number, part in enumerate(parts)]
    return tree_reduction(partial(_merged, size=size), censuses)


def _census_of_partition(X: Any, y: Any, weights: Any, partition: int, size: int, classifies: bool) -> Census:
    n_rows = X.shape[0]
    if y.shape[0] != n_rows:
        raise ValueError(
            f"A partition of X has {n_rows:,} rows, but y's has {y.shape[0]:,}. Take both from one Dask table."
        )
    if not n_rows:
        return Census([0], [0])
    rows, outputs, weights = labelled_rows(y, weights)
    census = Census([n_rows], [len(rows)])
    if not len(rows):
        return census
    if len(rows) < n_rows:
        X = take_rows(X, rows)
        y = take_rows(y, rows)
    census.sample = RowSample.of_partition(X, y, partition, size)
    for output, cells in enumerate(outputs.cells if classifies else ()):
        census.class_rows[output], census.class_weights[output] = _class_tallies(cells, weights)
    return census


def _class_tallies(cells: Cells, weights: np.ndarray) -> tuple[Counter, Counter]:
    """Return the rows and the weight of each label, in one partition's column of y."""
    coded = as_coded(cells)
    rows = Counter(value_counts(coded))
    refuse_above(len(rows), MAX_CLASSES, "classes", "y")
    # A missing label has the code -1, so the codes are shifted by one and the first bin is dropped.
    totals = np.bincount(coded.codes.astype(np.intp) + 1, weights, len(coded.values) + 1)[1:]
    pairs = zip(coded.values, totals.tolist(), strict=True)
    return rows, Counter({label: total for label, total in pairs if label in rows})


def _merged(censuses: list[Census], size: int) -> Census:
    samples = [census.sample for census in censuses if census.sample is not None]
    return Census(
        [count for census in censuses for count in census.n_rows],
        [count for census in censuses for count in census.n_labelled],
        RowSample.merged(samples, size) if samples else None,
        merged_tallies([census.class_rows for census in censuses]),
        merged_tallies([census.class_weights for census in censuses]),
    )
