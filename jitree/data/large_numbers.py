"""Refuses a column whose numbers differ only in digits that float64 drops, since no tree could tell its rows apart."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import sparse

from jitree.data.cells import EXACT_IN_FLOAT64, Cells, Plain, as_coded
from jitree.data.limits import examples

# Among many scattered values, such as times in nanoseconds, a few are close by chance. Merging those loses nothing.
_MOST_MERGED_SHARE = 0.01
_EXACT_DIGITS = 15  # Float64 tells apart any two numbers of so many digits.


def has_large(values: np.ndarray) -> bool:
    """Say whether some number is beyond the range in which float64 holds every integer."""
    if not values.size:
        return False
    highest = float(np.fmax.reduce(values, axis=None))
    lowest = float(np.fmin.reduce(values, axis=None))
    return highest >= EXACT_IN_FLOAT64 or lowest <= -EXACT_IN_FLOAT64


def may_round(values: np.ndarray) -> bool:
    """Say whether an array is of integers, some of which float64 may not hold."""
    return values.dtype.kind in "iu" and values.itemsize == 8 and has_large(values)


def refuse_merged(name: Hashable, cells: Cells, encoded: np.ndarray) -> None:
    """Raise ValueError if `encoded` has one float for different cells, in more than a few of its large numbers."""
    if not (may_round(cells.values) if isinstance(cells, Plain) else has_large(encoded)):
        return
    floats = encoded.astype(np.float64)
    rows = np.flatnonzero(np.isfinite(floats) & (np.abs(floats) >= EXACT_IN_FLOAT64))
    coded = as_coded(cells)
    codes, firsts = np.unique(coded.codes[rows], return_index=True)
    values_of: dict[float, list[Any]] = {}
    for code, number in zip(codes.tolist(), floats[rows[firsts]].tolist(), strict=True):
        value = coded.values[code]
        # Short texts with one float, such as "1e20" and "1E20", are spellings of one number.
        if not isinstance(value, str) or sum(map(str.isdigit, value)) > _EXACT_DIGITS:
            values_of.setdefault(number, []).append(value)
    n_merged = sum(len(values) - 1 for values in values_of.values())
    if n_merged > _MOST_MERGED_SHARE * len(codes):
        merged = max(values_of.values(), key=len)
        raise ValueError(
            f"Column {name!r} has numbers too large for float64 to tell apart "
            f"({examples(merged)}). Subtract an offset, or declare it in column_types: "
            "'category', 'ignore', or 'number' to have them rounded."
        )


def refuse_merged_entries(X: Any) -> None:
    """Do the same for each column of a sparse matrix."""
    matrix = X if X.format in ("csr", "csc", "coo") else X.tocsr()  # These formats keep their values in `data`.
    if not may_round(matrix.data):
        return
    by_column = sparse.csc_array(matrix)
    for column in np.flatnonzero(np.diff(by_column.indptr) > 1).tolist():
        values = by_column.data[by_column.indptr[column] : by_column.indptr[column + 1]]
        refuse_merged(column, Plain(values), values)
