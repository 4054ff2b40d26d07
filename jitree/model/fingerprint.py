"""A few hashes of training rows, by which a model can tell later whether it is being judged on them."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

_MOST_ROWS = 128
_MOST_COLUMNS = 64
_ROWS_AT_ONCE = 1 << 16
_FACTORS = np.cumprod(np.full(_MOST_COLUMNS + 1, 0x9E3779B97F4A7C15, np.uint64))


def _hashes(X: Any, y: np.ndarray) -> np.ndarray:
    """Of the rows in float32, so that a trip through a file seldom changes them. Sparse and dense tables hash alike."""
    X = X[:, :: -(-X.shape[1] // _MOST_COLUMNS)]
    with np.errstate(over="ignore"):
        cells = np.concatenate([y[:, :1], X.toarray() if sparse.issparse(X) else X], axis=1, dtype=np.float32) + 0
    words = np.where(cells == cells, cells.view(np.uint32), np.uint32(1))
    return (words @ _FACTORS[: words.shape[1]] >> np.uint64(24)).astype(np.uint32)


class Fingerprint(NamedTuple):
    """Model files store these fields, in this order."""

    n_rows: int
    hashes: np.ndarray  # of evenly spaced rows

    @classmethod
    def of(cls, X: Any, y: np.ndarray) -> "Fingerprint":
        rows = slice(None, None, -(-len(y) // _MOST_ROWS))
        return cls(len(y), _hashes(X[rows], y[rows]))

    def share_in(self, X: Any, y: np.ndarray) -> float:
        """About what share of the training rows this table has."""
        parts = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(y), _ROWS_AT_ONCE))
        return float(np.isin(self.hashes, np.concatenate([_hashes(X[rows], y[rows]) for rows in parts])).mean())

    def is_table(self, X: Any, y: np.ndarray) -> bool:
        """Whether these are the training rows, in any order."""
        return len(y) == self.n_rows and self.share_in(X, y) > 0.95
