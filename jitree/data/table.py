"""One interface to any two-dimensional input: an array, a sparse matrix, or any library's frame."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from jitree.data.arrow_types import typed_columns
from jitree.data.cells import Cells, fits_float32, from_arrow, from_numpy, from_pandas, from_polars
from jitree.data.large_numbers import has_large
from jitree.data.limits import MAX_COLUMNS, MAX_ROWS, MAX_STORED_VALUES, refuse_above

_KERNEL_DTYPES = (np.dtype(np.float32), np.dtype(np.float64))


class Table(NamedTuple):
    """A user's table, none of whose columns has been read yet."""

    data: Any  # A 2-D array, a sparse matrix, a pandas frame, or a list of Arrow or Polars columns.
    shape: tuple[int, int]
    labels: list[Any] | None = None  # The column labels of a frame. Arrays and sparse matrices have none.
    read_column: Callable[[Any, object], Cells] = from_numpy  # It takes one of the frame's columns, and its label.

    def select(self, positions: list[int]) -> "Table":
        """Return a frame with only these columns, so that the others are never read."""
        assert self.labels is not None
        labels = [self.labels[position] for position in positions]
        if isinstance(self.data, pd.DataFrame):
            data = self.data.iloc[:, positions]
        else:
            data = [self.data[position] for position in positions]
        return Table(data, (self.shape[0], len(labels)), labels, self.read_column)

    def with_cells(self, by_label: Mapping[Any, Cells]) -> "Table":
        """Return this table with some columns already read. An array's labels are its columns' positions."""
        read = self.read_column
        return self._replace(read_column=lambda column, label: by_label.get(label) or read(column, label))

    def columns(self, positions: Sequence[int] | None = None) -> Iterator[Cells]:
        """Read the columns of a dense table, one at a time: all of them, or those at these ascending positions."""
        if self.labels is None:
            columns = self.data.T
        else:
            columns = (series for _, series in self.data.items()) if isinstance(self.data, pd.DataFrame) else self.data
        labelled = zip(columns, self.labels or range(self.shape[1]), strict=True)
        if positions is not None:
            wanted = set(positions)
            labelled = (pair for position, pair in enumerate(labelled) if position in wanted)  # type: ignore[assignment]
        return starmap(self.read_column, labelled)

    def numbers(self) -> np.ndarray | None:
        """Return the whole table as one array of numbers, or None if its columns must be read one by one."""
        if isinstance(self.data, np.ndarray):
            return self.data if self.data.dtype.kind in "iuf" else None
        if isinstance(self.data, pd.DataFrame):
            dtypes = set(self.data.dtypes.tolist())
            kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in dtypes}
            if kinds in ({"f"}, {"i"}, {"u"}):  # With mixed kinds, `to_numpy` could round large integers.
                return self.data.to_numpy()
        return None


def as_array(data: Any) -> np.ndarray:
    """Do what `np.asarray` does, except that masked cells become missing, and numbers beside text stay numbers."""
    if isinstance(data, np.ma.MaskedArray):
        has_missing_value = data.dtype.kind in "fmM"  # These dtypes store None as NaN or NaT.
        filled = np.array(data.data, dtype=data.dtype if has_missing_value else object)
        filled[np.ma.getmaskarray(data)] = None
        return filled
    array = np.asarray(data)
    if array.dtype.kind in "US" and isinstance(data, Sequence):
        as_objects = np.array(data, dtype=object)
        if not all(isinstance(value, str | bytes) for value in as_objects.flat):
            return as_objects
    if isinstance(data, Sequence) and _may_be_rounded(array):
        return np.array(data, dtype=object)
    return array


def _may_be_rounded(array: np.ndarray) -> bool:
    """Say whether an array that was made of Python's values may have lost the last digits of large integers."""
    return array.dtype == np.float64 and has_large(array[np.isfinite(array)])


def _frame_of(data: Any) -> pd.DataFrame:
    """Make a frame of a dict of columns or a list of dicts, in which large integers beside gaps stay integers."""
    frame = pd.DataFrame(data)
    for place, (label, column) in enumerate(frame.items()):
        is_typed = isinstance(data, Mapping) and not isinstance(data[label], Sequence)
        if not is_typed and column.dtype == np.float64 and _may_be_rounded(column.to_numpy()):
            values = data[label] if isinstance(data, Mapping) else [row.get(label) for row in data]
            frame.isetitem(place, pd.Series(values, frame.index, dtype=object))
    return frame


def _labels_of(frame: pd.DataFrame) -> list[Any]:
    """Do as `frame.columns.tolist()`, which is slow enough on Arrow's strings to show in the time of a small fit."""
    labels: Any = frame.columns.array if isinstance(frame.columns.dtype, pd.StringDtype) else None
    if isinstance(labels, pd.arrays.ArrowExtensionArray):
        strings = labels.__arrow_array__()
        if not strings.null_count:
            return list(strings.to_pylist())
    return frame.columns.tolist()


def open_frame(data: Any) -> Table | None:
    """Wrap a frame as a table with labels, or return None if `data` is not a frame.

    A structured array, a dict of columns and a list of dicts all count as frames.
    """
    if isinstance(data, np.ndarray):
        return open_frame(pd.DataFrame(data)) if data.dtype.names else None
    if isinstance(data, pd.DataFrame):
        return Table(data, data.shape, _labels_of(data), from_pandas)
    if sparse.issparse(data) or isinstance(data, pd.Series):
        return None
    if isinstance(data, Mapping):
        return open_frame(_frame_of(data))
    if isinstance(data, list | tuple):
        return open_frame(_frame_of(data)) if data and isinstance(data[0], Mapping) else None
    arrow = sys.modules.get("pyarrow")  # If it has not been imported, `data` cannot be one of its tables.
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
    """Wrap `X` as a table. Refuse it unless it is two-dimensional, not empty, and within the limits on size."""
    if isinstance(X, Table):
        return X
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
    for count, noun in zip(table.shape, ("sample", "feature"), strict=True):
        if count == 0:
            raise ValueError(f"X is empty: found 0 {noun}(s) (shape={table.shape}) while a minimum of 1 is required.")
    refuse_above(table.shape[0], MAX_ROWS, "rows")
    refuse_above(table.shape[1], MAX_COLUMNS, "columns")
    return table


def float_array(numbers: np.ndarray) -> np.ndarray:
    """Return the array itself if the kernels can read it, or else a copy in float32 or float64."""
    if numbers.dtype in _KERNEL_DTYPES and numbers.flags.aligned:
        return numbers
    return numbers.astype(np.float32 if fits_float32(numbers) else np.float64)


def canonical_sparse(X: Any) -> Any:
    """Return a validated CSR or CSC array of floats, with 32-bit indices that are sorted and never repeat.

    The result may share memory with `X`, which is not modified.
    """
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: X holds complex numbers.")
    refuse_above(X.nnz, MAX_STORED_VALUES, "stored values")
    if X.format not in ("csr", "csc"):
        X = X.tocsr()
    array_class = sparse.csr_array if X.format == "csr" else sparse.csc_array
    values = np.ascontiguousarray(float_array(X.data))
    matrix = array_class((values, X.indices, X.indptr), shape=X.shape)
    matrix.check_format(full_check=True)  # The kernels check no bounds, so every index must be checked here.
    matrix.indices = np.ascontiguousarray(matrix.indices, np.int32)
    matrix.indptr = np.ascontiguousarray(matrix.indptr, np.int32)
    if not matrix.has_canonical_format:
        # `sum_duplicates` works in place, so it gets a copy. Integers are widened, since float32 may round their sums.
        matrix = matrix.astype(matrix.dtype if X.dtype.kind == "f" else np.float64, copy=True)
        matrix.sum_duplicates()
    if np.isnan(matrix.data).any():
        raise ValueError(
            "Input X contains NaN, which a sparse matrix may not hold; pass missing values in a dense one."
        )
    return matrix
