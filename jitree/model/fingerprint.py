"""A few hashes of training rows, by which a model can tell later whether it is being evaluated on them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

_MAX_ROWS = 128  # The most rows whose hashes are kept.
_MAX_COLUMNS = 64  # The most columns that a hash reads.
_ROWS_AT_ONCE = 1 << 16
_MIN_SHARE_FOUND = 0.95  # A table must have more than this share of the hashes to count as the training table.
# A hash is a polynomial in a row's values. Its factors are the powers of 2**64 / the golden ratio, modulo 2**64.
_FACTORS = np.cumprod(np.full(_MAX_COLUMNS + 1, 0x9E3779B97F4A7C15, np.uint64))


def _hashes(X: Any, y: np.ndarray | None = None) -> np.ndarray:
    """Hash each row as float32, so that a trip through a file seldom changes it. Sparse and dense rows hash alike."""
    column_step = math.ceil(X.shape[1] / _MAX_COLUMNS)
    X = X[:, ::column_step]
    X = X.toarray() if sparse.issparse(X) else X
    with np.errstate(over="ignore"):
        cells = np.concatenate([X] if y is None else [y[:, :1], X], axis=1, dtype=np.float32)
    cells += 0  # This turns -0.0 into 0.0.
    words = np.where(np.isnan(cells), np.uint32(1), cells.view(np.uint32))  # All NaNs hash alike.
    sums = words @ _FACTORS[: words.shape[1]]
    return (sums >> np.uint64(24)).astype(np.uint32)


class Fingerprint(NamedTuple):
    """Model files store these fields, in this order."""

    n_rows: int
    hashes: np.ndarray  # Of evenly spaced rows.
    # Whether the hashes include the rows' first target, as those of formats 1 and 2 do. New ones never do, since trying
    # each class on a known row would reveal its label.
    has_targets: bool = True

    @classmethod
    def of(cls, X: Any, missing: Sequence[int] = ()) -> "Fingerprint":
        """The features in `missing` are hashed as if they were missing."""
        rows = X[:: math.ceil(X.shape[0] / _MAX_ROWS)]
        if missing:
            rows = np.array(rows)
            rows[:, missing] = np.nan
        return cls(X.shape[0], _hashes(rows), has_targets=False)

    def share_in(self, X: Any, y: np.ndarray) -> float:
        """Estimate what share of the training rows are in this table."""
        batches = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(y), _ROWS_AT_ONCE))
        table_hashes = np.concatenate([_hashes(X[rows], y[rows] if self.has_targets else None) for rows in batches])
        return float(np.isin(self.hashes, table_hashes).mean())

    def is_table(self, X: Any, y: np.ndarray) -> bool:
        """Return whether these are the training rows, in any order."""
        return len(y) == self.n_rows and self.share_in(X, y) > _MIN_SHARE_FOUND
