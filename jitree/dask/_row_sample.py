"""A uniform sample of a Dask table's rows, from which the client learns what each column is and how it is spelt.

It is a bottom-k sample: every row gets a random key, and those with the smallest keys are kept, so the partitions'
samples can be merged. A few *witnesses* are kept whatever their keys: rows that alone can decide a column's spelling.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from jitree.data.cells import Cells, Plain, as_coded, sample_of
from jitree.data.spelt_dates import has_day_and_month, is_plain_iso, proves_day_first
from jitree.data.table import open_table

_CELLS_GLANCED_AT = 200  # to see whether a column of text has dates
_MOST_SAMPLED_ROWS = 50_000
_FEWEST_SAMPLED_ROWS = 1000
_MOST_SAMPLED_CELLS = 1 << 22


def sample_size(n_columns: int) -> int:
    rows_within_cells = _MOST_SAMPLED_CELLS // max(n_columns, 1)
    return min(max(rows_within_cells, _FEWEST_SAMPLED_ROWS), _MOST_SAMPLED_ROWS)


def take_rows(table: Any, rows: np.ndarray) -> Any:
    """Return these rows of a frame, a series, a sparse matrix or an array."""
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    if sparse.issparse(table):
        return table.tocsr()[rows]
    return table[rows]


def _joined_series(pieces: list[pd.Series]) -> pd.Series:
    """Return the pieces end to end. A categorical stays one, although each piece may know only its own categories."""
    joined = pd.concat(pieces, ignore_index=True)
    dtype = pieces[0].dtype
    if not isinstance(dtype, pd.CategoricalDtype) or isinstance(joined.dtype, pd.CategoricalDtype):
        return joined
    if dtype.ordered:
        raise ValueError(
            f"Column {joined.name!r} is an ordered categorical whose levels differ between partitions. "
            "Give them one list, with .cat.set_categories."
        )
    return joined.astype("category")


def _joined(pieces: list[Any]) -> Any:
    """Return the rows of all these frames, series, sparse matrices or arrays."""
    first = pieces[0]
    if isinstance(first, pd.DataFrame):
        columns = [_joined_series([piece.iloc[:, place] for piece in pieces]) for place in range(first.shape[1])]
        return pd.concat(columns, axis=1).set_axis(first.columns, axis=1)
    if isinstance(first, pd.Series):
        return _joined_series(pieces)
    return sparse.vstack(pieces, "csr") if sparse.issparse(first) else np.concatenate(pieces)


def _proves_order(text: str) -> bool:
    return proves_day_first([text]) is not None


def _is_not_iso(text: str) -> bool:
    return not is_plain_iso(text)


# If a column has text that passes the first test, then one text that passes the second decides something: whether the
# day comes first, or that SQL cannot compare the dates as text.
_WITNESS_TESTS: dict[str, tuple[Callable[[str], bool], Callable[[str], bool]]] = {
    "order": (has_day_and_month, _proves_order),
    "not ISO": (is_plain_iso, _is_not_iso),
}


def witness_row(cells: Cells, question: str) -> int | None:
    """Return a row that decides one of the questions in `_WITNESS_TESTS` for this column, or None."""
    if isinstance(cells, Plain):
        return None
    raises_question, decides = _WITNESS_TESTS[question]
    if not any(isinstance(value, str) and raises_question(value) for value in sample_of(cells, _CELLS_GLANCED_AT)):
        return None
    coded = as_coded(cells)
    for code in np.flatnonzero(coded.counts()).tolist():
        value = coded.values[code]
        if isinstance(value, str) and decides(value):
            return int(np.argmax(coded.codes == code))
    return None


def _witnesses(X: Any) -> dict[Hashable, int]:
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind not in "OU"):
        return {}
    return {
        (position, question): row
        for position, cells in enumerate(open_table(X).columns())
        for question in _WITNESS_TESTS
        if (row := witness_row(cells, question)) is not None
    }


class RowSample(NamedTuple):
    """Some rows of consecutive partitions, in their order."""

    X: Any
    y: Any
    keys: np.ndarray
    positions: np.ndarray  # where each row is among all the rows of those partitions
    n_rows: int  # the number of all those rows
    witnesses: dict[Hashable, int]  # a row of this sample for each column and question that has a witness

    @classmethod
    def of_partition(cls, X: Any, y: Any, partition: int, size: int) -> "RowSample":
        n_rows = X.shape[0]
        keys = np.random.default_rng(partition).random(n_rows)
        return cls(X, y, keys, np.arange(n_rows), n_rows, _witnesses(X)).reduced(size)

    @classmethod
    def merged(cls, samples: list["RowSample"], size: int) -> "RowSample":
        positions = []
        witnesses: dict[Hashable, int] = {}
        n_rows = 0
        n_sampled = 0
        for sample in samples:
            positions.append(sample.positions + n_rows)
            witnesses = {question: row + n_sampled for question, row in sample.witnesses.items()} | witnesses
            n_rows += sample.n_rows
            n_sampled += len(sample.keys)
        X = _joined([sample.X for sample in samples])
        y = _joined([sample.y for sample in samples])
        keys = np.concatenate([sample.keys for sample in samples])
        return cls(X, y, keys, np.concatenate(positions), n_rows, witnesses).reduced(size)

    def reduced(self, size: int) -> "RowSample":
        """Return the sample of the `size` rows with the smallest keys, and the witnesses."""
        if len(self.keys) <= size:
            return self
        smallest = np.argpartition(self.keys, size)[:size]
        rows = np.union1d(smallest, np.fromiter(self.witnesses.values(), np.intp))
        witnesses = {question: int(rows.searchsorted(row)) for question, row in self.witnesses.items()}
        X = take_rows(self.X, rows)
        y = take_rows(self.y, rows)
        return RowSample(X, y, self.keys[rows], self.positions[rows], self.n_rows, witnesses)

    @property
    def is_whole(self) -> bool:
        return len(self.keys) == self.n_rows
