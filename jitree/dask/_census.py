"""The census: a first pass over a Dask table, from which all its partitions get one schema and one list of classes.

It is a map-reduce. Each partition counts its rows, categories and classes, and the counts are merged in a tree of
tasks. The client then builds small stand-in columns from the counts, and learns from those as from a table in memory.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import dask
import numpy as np
import pandas as pd
from scipy import sparse

from jitree.data import targets
from jitree.data.cells import Cells, Coded, Plain, as_coded, value_counts
from jitree.data.column import Column
from jitree.data.declared import declared_types
from jitree.data.detectors import may_round
from jitree.data.findings import Findings
from jitree.data.infer import Question, learn_column
from jitree.data.limits import MAX_CATEGORIES, MAX_CLASSES, refuse_above
from jitree.data.schema import Schema, refuse_repeated
from jitree.data.table import Table, open_table
from jitree.data.targets import Target
from jitree.data.values import objects
from jitree.data.weights import row_weights

_MERGED_AT_ONCE = 8  # the number of censuses that one task merges
_DATES_KEPT = 8  # the most values that a partition gives of a column of times, to estimate its median
_STAND_IN_ROWS = 1 << 20  # about the most rows in a stand-in column
_LEAST_STAND_IN_CAP = 3  # However many values a stand-in column has, it keeps each one's count up to this.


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


def _is_frame(table: Any) -> bool:
    return isinstance(table._meta, pd.DataFrame)


def _dtypes(table: Any) -> list[Any]:
    """Return the dtype of each column of a Dask frame, series or array."""
    if _is_frame(table):
        return table.dtypes.tolist()
    n_columns = 1 if table.ndim == 1 else table.shape[1]
    return [table.dtype] * n_columns


@dataclass
class Tally:
    """The distinct values of one column of X or y, with their counts."""

    rows: Counter = field(default_factory=Counter)  # the number of rows that have each value
    weight: Counter = field(default_factory=Counter)  # each class's total sample weight; empty for a column of X
    orders: set[tuple] = field(default_factory=set)  # for an ordered categorical, the partitions' lists of levels
    declared: bool = False  # The column's dtype says that it is categorical.

    def add(self, other: "Tally") -> None:
        self.rows.update(other.rows)
        self.weight.update(other.weight)
        self.orders |= other.orders
        self.declared |= other.declared

    def stand_in(self, values: list[Any]) -> np.ndarray:
        """Return a column of bounded length that stands in for this one, as positions in `values`.

        Large counts are capped. Small ones are kept, because some warnings depend on how rare a value is.
        """
        cap = max(_STAND_IN_ROWS // max(len(values), 1), _LEAST_STAND_IN_CAP)
        counts = [min(self.rows[value], cap) for value in values]
        return np.repeat(np.arange(len(values)), counts).astype(np.intp)


@dataclass
class Census:
    """What has been counted in some consecutive partitions."""

    n_rows: list[int] = field(default_factory=list)  # in each partition
    columns: dict[int, Tally] = field(default_factory=dict)  # by position, for the surveyed columns of X
    outputs: dict[int, Tally] = field(default_factory=dict)  # by position, for the columns of a classifier's y


def checked_weights(weights: Any, n_rows: int) -> np.ndarray:
    """Return a partition's sample weights, checked as by `row_weights`, except that all of them may be zero."""
    if weights is None:
        return np.ones(n_rows)
    if np.shape(weights) != (n_rows,):
        raise ValueError(f"A partition of X has {n_rows} rows, but sample_weight's has shape {np.shape(weights)}.")
    with_one_positive = np.append(weights, 1.0)
    return np.asarray(row_weights(with_one_positive, n_rows + 1))[:-1]


def _representatives(cells: Plain) -> Plain:
    """Return a few values of a column of integers or times, which are enough to learn how to encode it."""
    values = cells.values
    if values.dtype.kind in "mM":  # durations or dates
        known = values[~np.isnat(values)]
        step = len(known) // _DATES_KEPT + 1
        return Plain(known[::step], zone=cells.zone)
    if may_round(values):  # The extremes show that some integers are too large for a float64.
        return Plain(np.array([values.min(), values.max()]))
    return Plain(np.zeros(1))


def _column_tally(cells: Cells, is_quantity: bool) -> Tally:
    """Count one partition's column of X: every value if they may be categories, and only a few of a quantity."""
    if is_quantity and isinstance(cells, Plain):
        cells = _representatives(cells)
    coded = as_coded(cells)
    orders = {tuple(coded.values)} if coded.ordered else set()
    return Tally(Counter(value_counts(coded)), orders=orders, declared=coded.declared)


def _class_tally(cells: Cells, weights: np.ndarray) -> Tally:
    """Count the rows and the weight of each class, in one partition's column of y."""
    coded = as_coded(cells)
    tally = Tally(Counter(value_counts(coded)))
    refuse_above(len(tally.rows), MAX_CLASSES, "classes", "y")
    # A missing label has the code -1, so the codes are shifted by one and the first bin is dropped.
    totals = np.bincount(coded.codes.astype(np.intp) + 1, weights, len(coded.values) + 1)[1:]
    tally.weight.update(dict(zip(coded.values, totals.tolist(), strict=True)))
    return tally


class CensusTaker:
    """Takes the census of a Dask table, and learns the `Schema` and `Target` from it.

    It keeps only the table's column names and dtypes, so it is small enough to send to the workers.
    """

    def __init__(self, X: Any, y: Any, categorical_features: Any, classifies: bool) -> None:
        table = outline(X)
        self.labels = table.labels
        self.n_columns = table.shape[1]
        self.classifies = classifies
        refuse_repeated(self.labels or ())
        self.categorical = declared_types(None, categorical_features, self.labels, self.n_columns)

        # The columns to survey, which are all but those of plain floats. Each maps to whether it is a quantity
        # (integers, durations or dates), whose values need not all be counted.
        self.surveyed: dict[int, bool] = {}
        for position, dtype in enumerate(_dtypes(X)):
            if position in self.categorical:
                self.surveyed[position] = False
            elif dtype.kind != "f":
                self.surveyed[position] = dtype.kind in "iumM"

        self.y_dtypes = _dtypes(y)
        names = y.columns.tolist() if _is_frame(y) else [getattr(y._meta, "name", None)]
        self.y_names = None if names == [None] else tuple(names)

    def census(self, parts: list[tuple[Any, Any, Any]]) -> Any:
        """Return the delayed census of these partitions, each of which is (X, y, sample weights)."""
        count = dask.delayed(CensusTaker.count)
        merge = dask.delayed(_merged)
        taker = dask.delayed(self, traverse=False)
        censuses = [count(taker, *part) for part in parts]
        while len(censuses) > 1:
            starts = range(0, len(censuses), _MERGED_AT_ONCE)
            censuses = [merge(censuses[start : start + _MERGED_AT_ONCE]) for start in starts]
        return censuses[0]

    def count(self, X: Any, y: Any, weights: Any) -> Census:
        """Return the census of one partition. This runs on a worker."""
        n_rows = X.shape[0]
        if y.shape[0] != n_rows:
            raise ValueError(
                f"A partition of X has {n_rows:,} rows, but y's has {y.shape[0]:,}. Take both from one Dask table."
            )
        census = Census([n_rows])
        if not n_rows:
            return census
        if self.surveyed and not sparse.issparse(X):
            for position, cells in enumerate(open_table(X).columns()):
                if position in self.surveyed:
                    census.columns[position] = _column_tally(cells, is_quantity=self.surveyed[position])
        if self.classifies:
            outputs = targets.read_outputs(y, n_rows)[0]
            weights = checked_weights(weights, n_rows)
            census.outputs = {output: _class_tally(cells, weights) for output, cells in enumerate(outputs)}
        return census

    def schema(self, census: Census) -> Schema:
        """Learn the schema of X from the whole table's census. A column that was not surveyed is plain numbers."""
        names = self.labels or range(self.n_columns)
        columns = [Column(name) for name in names]
        for position, tally in census.columns.items():
            if len(tally.orders) > 1:
                raise ValueError(
                    f"Column {names[position]!r} is an ordered categorical whose levels differ between partitions. "
                    "Give them one list, with .cat.set_categories."
                )
            is_ordered = bool(tally.orders)
            values = list(next(iter(tally.orders)) if is_ordered else tally.rows)
            cells = Coded(values, tally.stand_in(values), tally.declared, is_ordered)
            columns[position] = learn_column(
                Question(names[position], cells, self.categorical.get(position)), Findings()
            )[0]
        return Schema.of(columns, named=self.labels is not None)

    def target(self, census: Census) -> Target:
        """Learn the outputs of y, and a classifier's classes, from the whole table's census."""
        classes: list[np.ndarray] = []
        for output, tally in census.outputs.items():
            if not tally.rows:
                raise ValueError("Input y contains NaN (a missing target) in every row.")
            labels = _with_dtype(objects(tally.rows), self.y_dtypes[output])
            codes = tally.stand_in(list(tally.rows))
            one_output, _ = Target.learn(labels[codes], len(codes), True)
            classes += one_output.classes or ()
        return Target(tuple(classes) if self.classifies else None, len(self.y_dtypes), self.y_names)


def _with_dtype(labels: np.ndarray, dtype: Any) -> Any:
    """Convert an array of objects to y's own NumPy or pandas dtype."""
    if isinstance(dtype, np.dtype):
        return labels.astype(dtype)
    if isinstance(dtype, pd.CategoricalDtype):  # Dask may not know its categories, so they are taken from the labels.
        return pd.array(labels, "category")
    return pd.array(labels, dtype)


def _merged(censuses: list[Census]) -> Census:
    whole = Census()
    for census in censuses:
        whole.n_rows += census.n_rows
        for position, tally in census.columns.items():
            whole.columns.setdefault(position, Tally()).add(tally)
        for position, tally in census.outputs.items():
            whole.outputs.setdefault(position, Tally()).add(tally)
    for position, tally in whole.columns.items():
        refuse_above(len(tally.rows), MAX_CATEGORIES, "categories", f"Column number {position} of X")
    return whole
