"""Any two-dimensional input behind one face: a shape, labels if it has them, and its columns."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from jitree.data.arrow_types import typed_columns
from jitree.data.cells import Cells, fits_float32, from_arrow, from_numpy, from_pandas, from_polars
from jitree.data.limits import MAX_COLUMNS, MAX_ROWS, MAX_STORED_VALUES, refuse_above

KERNEL_DTYPES = (np.dtype(np.float32), np.dtype(np.float64))


class Table(NamedTuple):
    data: Any
    shape: tuple[int, int]
    labels: list[Any] | None = None
    read: Callable[[Any, object], Cells] = from_numpy

    def select(self, positions: list[int]) -> "Table":
        """These columns of a frame; the others are never read."""
        assert self.labels is not None
        labels = [self.labels[position] for position in positions]
        is_pandas = isinstance(self.data, pd.DataFrame)
        data = self.data.iloc[:, positions] if is_pandas else [self.data[position] for position in positions]
        return Table(data, (self.shape[0], len(labels)), labels, self.read)

    def columns(self) -> Iterator[Cells]:
        if self.labels is None:
            return map(from_numpy, self.data.T, range(self.shape[1]))
        is_pandas = isinstance(self.data, pd.DataFrame)
        return map(self.read, (column for _, column in self.data.items()) if is_pandas else self.data, self.labels)

    def numbers(self) -> np.ndarray | None:
        """The whole table as one array of numbers, if that takes no work for each column."""
        if isinstance(self.data, np.ndarray):
            return self.data if self.data.dtype.kind in "iuf" else None
        if isinstance(self.data, pd.DataFrame):
            dtypes = set(self.data.dtypes.tolist())
            kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in dtypes}
            if kinds in ({"f"}, {"i"}, {"u"}):
                return self.data.to_numpy()
        return None


def as_array(data: Any) -> np.ndarray:
    """`np.asarray`, except that masked cells are missing and numbers beside text stay numbers."""
    if isinstance(data, np.ma.MaskedArray):
        filled = np.array(data.data, dtype=data.dtype if data.dtype.kind in "fmM" else object)
        filled[np.ma.getmaskarray(data)] = None
        return filled
    array = np.asarray(data)
    if array.dtype.kind in "US" and isinstance(data, Sequence):
        mixed = np.array(data, dtype=object)
        return array if all(isinstance(value, str | bytes) for value in mixed.flat) else mixed
    return array


def open_frame(data: Any) -> Table | None:
    """`data` as a table with labels, or None if it is not a frame."""
    if isinstance(data, np.ndarray):
        return open_frame(pd.DataFrame(data)) if data.dtype.names else None
    if isinstance(data, pd.DataFrame):
        return Table(data, data.shape, data.columns.tolist(), from_pandas)
    if sparse.issparse(data) or isinstance(data, pd.Series):
        return None
    if isinstance(data, Mapping):
        return open_frame(pd.DataFrame(data))
    if isinstance(data, list | tuple):
        return open_frame(pd.DataFrame(data)) if data and isinstance(data[0], Mapping) else None
    arrow = sys.modules.get("pyarrow")
    if arrow is not None and isinstance(data, arrow.Table | arrow.RecordBatch):
        return Table(typed_columns(data), data.shape, data.schema.names, from_arrow)
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"A lazy {type(data).__name__} cannot be read; collect or compute it first.")
    if not isinstance(frame, nw.DataFrame):
        return None
    if frame.implementation.is_polars():
        return Table(list(frame.iter_columns()), frame.shape, frame.columns, from_polars)
    return open_frame(frame.to_pandas())


def open_table(X: Any) -> Table:
    """`X` as a table, refused unless it has two dimensions, something in it, and a size within the limits."""
    table = open_frame(X)
    if table is None:
        data = X if sparse.issparse(X) else as_array(X)
        if data.ndim == 0:
            raise ValueError(f"Expected a table or a 2D array, got {type(X).__name__} instead.")
        if data.ndim != 2:
            raise ValueError(
                f"Expected 2D array, got {data.ndim}D array of shape {data.shape} instead. Reshape your data: "
                "X.reshape(-1, 1) is one column, and X.reshape(1, -1) is one row."
            )
        table = Table(data, data.shape)
    for count, what in zip(table.shape, ("sample", "feature"), strict=True):
        if count == 0:
            raise ValueError(f"X is empty: found 0 {what}(s) (shape={table.shape}) while a minimum of 1 is required.")
    refuse_above(table.shape[0], MAX_ROWS, "rows")
    refuse_above(table.shape[1], MAX_COLUMNS, "columns")
    return table


def float_array(numbers: np.ndarray) -> np.ndarray:
    """The array itself if kernels can read it, else a copy that they can."""
    if numbers.dtype in KERNEL_DTYPES and numbers.flags.aligned:
        return numbers
    return numbers.astype(np.float32 if fits_float32(numbers) else np.float64)


def canonical_sparse(X: Any) -> Any:
    """A checked CSR or CSC array of floats with sorted 32-bit indices. It may share memory with `X`, left as it was."""
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: X holds complex numbers.")
    refuse_above(X.nnz, MAX_STORED_VALUES, "stored values")
    if X.format not in ("csr", "csc"):
        X = X.tocsr()
    build = sparse.csr_array if X.format == "csr" else sparse.csc_array
    matrix = build((np.ascontiguousarray(float_array(X.data)), X.indices, X.indptr), shape=X.shape)
    matrix.check_format(full_check=True)  # kernels check no bounds
    matrix.indices = np.ascontiguousarray(matrix.indices, np.int32)
    matrix.indptr = np.ascontiguousarray(matrix.indptr, np.int32)
    if not matrix.has_canonical_format:
        matrix = matrix.astype(matrix.dtype if X.dtype.kind == "f" else np.float64, copy=True)
        matrix.sum_duplicates()
    if np.isnan(matrix.data).any():
        raise ValueError(
            "Input X contains NaN, which a sparse matrix may not hold; pass missing values in a dense one."
        )
    return matrix
