"""A first pass over a Dask table, from which all its partitions get one schema and one list of classes."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import dask
import numpy as np
import pandas as pd
from scipy import sparse

from jitree.data import targets
from jitree.data.cells import Cells, Coded, Plain, as_coded, present
from jitree.data.column import Column
from jitree.data.disguises import may_round
from jitree.data.infer import chosen_categorical, learn_column
from jitree.data.limits import MAX_CATEGORIES, MAX_CLASSES, refuse_above
from jitree.data.schema import Schema, refuse_repeated
from jitree.data.table import Table, open_table
from jitree.data.targets import Target
from jitree.data.values import objects

_MERGED_AT_ONCE = 8
_TIMES_KEPT = 8  # from each partition, to find the middle of a column of dates
_STAND_IN_ROWS = 1 << 20


def outline(X: Any) -> Table:
    """What is known of a Dask table without computing it: its columns."""
    if X.ndim != 2:
        raise ValueError(f"X must be a Dask frame or a 2D Dask array; got {X.ndim}D. Use to_frame() or X[:, None].")
    if isinstance(meta := X._meta, pd.DataFrame):
        return Table(meta, meta.shape, X.columns.tolist())
    if np.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns; call X.compute_chunk_sizes().")
    return Table(None, (0, X.shape[1]))


def _is_frame(table: Any) -> bool:
    return isinstance(table._meta, pd.DataFrame)


def _dtypes(table: Any) -> list[Any]:
    if _is_frame(table):
        return table.dtypes.tolist()
    return [table.dtype] * (1 if table.ndim == 1 else table.shape[1])


@dataclass
class Tally:
    """The values of one column, with the rows and the weight that each has."""

    rows: Counter = field(default_factory=Counter)
    weight: Counter = field(default_factory=Counter)  # of classes only
    orders: set[tuple] = field(default_factory=set)  # of an ordered categorical: the levels of each partition
    declared: bool = False  # its dtype says that these are categories

    def add(self, other: "Tally") -> None:
        self.rows.update(other.rows)
        self.weight.update(other.weight)
        self.orders |= other.orders
        self.declared |= other.declared

    def stand_in(self, values: list[Any]) -> np.ndarray:
        """Codes of a bounded column in which rare values are as rare as here, for the warnings that look at counts."""
        most = max(_STAND_IN_ROWS // max(len(values), 1), 3)
        return np.repeat(np.arange(len(values)), [min(self.rows[value], most) for value in values]).astype(np.intp)


@dataclass
class Census:
    n_rows: list[int] = field(default_factory=list)  # of each partition
    columns: dict[int, Tally] = field(default_factory=dict)
    outputs: dict[int, Tally] = field(default_factory=dict)


def checked_weights(weights: Any, n_rows: int) -> np.ndarray:
    """As `row_weights`, but a partition may well have no weight at all."""
    if weights is None:
        return np.ones(n_rows)
    if np.shape(weights) != (n_rows,):
        raise ValueError(f"A partition of X has {n_rows} rows, but sample_weight's has shape {np.shape(weights)}.")
    return np.asarray(targets.row_weights(np.append(weights, 1.0), n_rows + 1))[:-1]


def _column_tally(cells: Cells, is_quantity: bool) -> Tally:
    """Every value of a column of categories; of numbers and dates, just enough to describe the column."""
    if is_quantity and isinstance(cells, Plain):
        values = cells.values
        if values.dtype.kind in "mM":
            known = values[~np.isnat(values)]
            cells = Plain(known[:: len(known) // _TIMES_KEPT + 1], zone=cells.zone)
        else:
            cells = Plain(np.array([values.min(), values.max()]) if may_round(values) else np.zeros(1))
    coded = as_coded(cells)
    orders = {tuple(coded.values)} if coded.ordered else set()
    return Tally(Counter(present(coded)), orders=orders, declared=coded.declared)


def _class_tally(cells: Cells, weights: np.ndarray) -> Tally:
    coded = as_coded(cells)
    tally = Tally(Counter(present(coded)))
    refuse_above(len(tally.rows), MAX_CLASSES, "classes", "y")
    totals = np.bincount(coded.codes.astype(np.intp) + 1, weights, len(coded.values) + 1)[1:]
    tally.weight.update(dict(zip(coded.values, totals.tolist(), strict=True)))
    return tally


class CensusTaker:
    """Takes the census of a table with these columns and dtypes, and draws the conclusions."""

    def __init__(self, X: Any, y: Any, categorical_features: Any, classifies: bool) -> None:
        table = outline(X)
        dtypes = _dtypes(X)
        self.labels = table.labels
        self.n_columns = table.shape[1]
        self.classifies = classifies
        refuse_repeated(self.labels or ())
        self.chosen = chosen_categorical(categorical_features, self.labels, self.n_columns)
        # For each column that may be more than plain floats, whether it is a quantity.
        self.surveyed = {
            position: dtype.kind in "iumM" and position not in self.chosen
            for position, dtype in enumerate(dtypes)
            if dtype.kind != "f" or position in self.chosen
        }
        self.y_dtypes = _dtypes(y)
        names = y.columns.tolist() if _is_frame(y) else [getattr(y._meta, "name", None)]
        self.y_names = None if names == [None] else tuple(names)

    def census(self, parts: list[tuple[Any, Any, Any]]) -> Any:
        """The delayed census of these partitions of X, y and the weights."""
        count = dask.delayed(CensusTaker.count)
        merge = dask.delayed(_merged)
        taker = dask.delayed(self, traverse=False)
        found = [count(taker, *part) for part in parts]
        while len(found) > 1:
            found = [merge(found[start : start + _MERGED_AT_ONCE]) for start in range(0, len(found), _MERGED_AT_ONCE)]
        return found[0]

    def count(self, X: Any, y: Any, weights: Any) -> Census:
        census = Census([X.shape[0]])
        if y.shape[0] != X.shape[0]:
            raise ValueError(
                f"A partition of X has {X.shape[0]:,} rows, but y's has {y.shape[0]:,}. Take both from one Dask table."
            )
        if not X.shape[0]:
            return census
        if self.surveyed and not sparse.issparse(X):
            census.columns = {
                position: _column_tally(cells, self.surveyed[position])
                for position, cells in enumerate(open_table(X).columns())
                if position in self.surveyed
            }
        if self.classifies:
            outputs = targets.read_outputs(y, X.shape[0])[0]
            weights = checked_weights(weights, X.shape[0])
            census.outputs = {output: _class_tally(cells, weights) for output, cells in enumerate(outputs)}
        return census

    def schema(self, census: Census) -> Schema:
        names = self.labels or range(self.n_columns)
        columns = [Column(name) for name in names]
        for position, tally in census.columns.items():
            if len(tally.orders) > 1:
                raise ValueError(
                    f"Column {names[position]!r} is an ordered categorical whose levels differ between partitions. "
                    "Give them one list, with .cat.set_categories."
                )
            values = list(next(iter(tally.orders), tally.rows))
            cells = Coded(values, tally.stand_in(values), tally.declared, bool(tally.orders))
            columns[position] = learn_column(names[position], cells, position in self.chosen)[0]
        return Schema.of(columns, named=self.labels is not None)

    def target(self, census: Census) -> Target:
        classes: list[np.ndarray] = []
        for output, tally in census.outputs.items():
            dtype = self.y_dtypes[output]
            codes = tally.stand_in(list(tally.rows))
            if not tally.rows:
                raise ValueError("Input y contains NaN (a missing target) in every row.")
            dtype = "category" if isinstance(dtype, pd.CategoricalDtype) else dtype
            labels = objects(tally.rows)
            labels = labels.astype(dtype) if isinstance(dtype, np.dtype) else pd.array(labels, dtype)
            classes += Target.learn(labels[codes], len(codes), True)[0].classes or ()
        return Target(tuple(classes) if self.classifies else None, len(self.y_dtypes), self.y_names)


def _merged(parts: list[Census]) -> Census:
    whole = Census()
    for part in parts:
        whole.n_rows += part.n_rows
        for tallies, more in (whole.columns, part.columns), (whole.outputs, part.outputs):
            for position, tally in more.items():
                tallies.setdefault(position, Tally()).add(tally)
    for position, tally in whole.columns.items():
        refuse_above(len(tally.rows), MAX_CATEGORIES, "categories", f"Column number {position} of X")
    return whole
