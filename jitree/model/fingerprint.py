"""Hashes of the training rows, by which a model can tell later whether it is being evaluated on them.

Every model keeps the hashes of a few rows, which recognise the whole table. One that is large enough to have learnt
single rows also keeps a Bloom filter of them all, which takes at most two bytes for each row, and eight for each node.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jitree.data.copies import are_copied_from, row_hashes

_MAX_ROWS = 128  # The most rows whose hashes are kept.
_MIN_SHARE_FOUND = 0.95  # A table must have more than this share of the hashes to count as the training table.
_BITS_PER_ROW = 16  # The filter has at most so many bits for each row, and for each node.
_BITS_PER_NODE = 64
# Without a filter, a table is all training rows if it has so many of the hashes, and they stand for this share of it.
_FEWEST_FOUND = 5
_MOSTLY = 0.7
_MOST_BITS = 1 << 31

# These are for the hashes of formats 1 and 2.
_MAX_COLUMNS = 64  # The most columns that a hash reads.
_ROWS_AT_ONCE = 1 << 16
# A hash is a polynomial in a row's values. Its factors are the powers of 2**64 / the golden ratio, modulo 2**64.
_FACTORS = np.cumprod(np.full(_MAX_COLUMNS + 1, 0x9E3779B97F4A7C15, np.uint64))


def _hashes_with_targets(X: Any, y: np.ndarray) -> np.ndarray:
    """Return the rows' hashes as formats 1 and 2 have them."""
    column_step = math.ceil(X.shape[1] / _MAX_COLUMNS)
    X = X[:, ::column_step]
    X = X.toarray() if sparse.issparse(X) else X
    with np.errstate(over="ignore"):
        cells = np.concatenate([y[:, :1], X], axis=1, dtype=np.float32)
    cells += 0  # This turns -0.0 into 0.0.
    words = np.where(np.isnan(cells), np.uint32(1), cells.view(np.uint32))  # All NaNs hash alike.
    sums = words @ _FACTORS[: words.shape[1]]
    return (sums >> np.uint64(24)).astype(np.uint32)


def _hashes(X: Any, skipped: Sequence[int]) -> np.ndarray:
    return row_hashes(X, skipped, rounds=True).astype(np.uint32)


def _evenly_spaced(n_rows: int) -> slice:
    return slice(None, None, math.ceil(n_rows / _MAX_ROWS))


def _bloom_filter(hashes: np.ndarray, most_bits: int) -> np.ndarray:
    """Return a bitset, whose size is a power of two, with the bit set that each hash's last bits point to."""
    n_bits = 1 << (min(most_bits, _MOST_BITS).bit_length() - 1)
    bits = np.zeros(n_bits, bool)
    bits[hashes & np.uint32(n_bits - 1)] = True
    return np.packbits(bits, bitorder="little")


class Fingerprint(NamedTuple):
    """Model files store these fields, in this order."""

    n_rows: int
    hashes: np.ndarray  # Of evenly spaced rows.
    # Whether the hashes include the rows' first target, as those of formats 1 and 2 do. New ones never do, since trying
    # each class on a known row would reveal its label.
    has_targets: bool = True
    skipped: tuple[int, ...] = ()  # The features that are not hashed, since a later table will not have the same.
    bloom_filter: np.ndarray | None = None

    @classmethod
    def of(cls, X: Any, n_nodes: int, skipped: Sequence[int] = ()) -> "Fingerprint":
        """Return the fingerprint of a table of features, for a model that has so many nodes."""
        n_rows = X.shape[0]
        most_bits = min(_BITS_PER_ROW * n_rows, _BITS_PER_NODE * n_nodes)
        if n_rows <= _MAX_ROWS or most_bits < 2 * n_rows:
            return cls(n_rows, _hashes(X[_evenly_spaced(n_rows)], skipped), False, tuple(skipped))
        hashes = _hashes(X, skipped)
        kept = hashes[_evenly_spaced(n_rows)].copy()
        return cls(n_rows, kept, False, tuple(skipped), _bloom_filter(hashes, most_bits))

    def extended(self, X: Any, n_nodes: int) -> "Fingerprint":
        """Return the fingerprint of a warm start's table, whose filter also has the rows that this one knows."""
        later = Fingerprint.of(X, n_nodes, self.skipped)
        if self.has_targets or (self.bloom_filter is None and np.array_equal(self.hashes, later.hashes)):
            return later
        filters = [
            _bloom_filter(each.hashes, _BITS_PER_ROW * _MAX_ROWS) if each.bloom_filter is None else each.bloom_filter
            for each in (self, later)
        ]
        size = max(map(len, filters))
        old, new = (np.tile(each, size // len(each)) for each in filters)  # Each hash's last bits still find it.
        return later._replace(bloom_filter=old | new)

    def _hashes_of(self, X: Any, y: np.ndarray) -> np.ndarray:
        if not self.has_targets:
            return _hashes(X, self.skipped)
        batches = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(y), _ROWS_AT_ONCE))
        return np.concatenate([_hashes_with_targets(X[rows], y[rows]) for rows in batches])

    def share_in(self, X: Any, y: np.ndarray) -> float:
        """Estimate what share of the training rows are in this table."""
        return float(np.isin(self.hashes, self._hashes_of(X, y)).mean())

    def is_table(self, X: Any, y: np.ndarray) -> bool:
        """Return whether these are the training rows, in any order."""
        return len(y) == self.n_rows and self.share_in(X, y) > _MIN_SHARE_FOUND

    def is_table_in_order(self, X: Any, y: np.ndarray) -> bool:
        """Return whether these are the training rows, each in its place."""
        if len(y) != self.n_rows:
            return False
        rows = _evenly_spaced(self.n_rows)
        hashes = self._hashes_of(X[rows], y[rows])
        return hashes.shape == self.hashes.shape and bool((hashes == self.hashes).mean() > _MIN_SHARE_FOUND)

    def seen_rows(self, X: Any, y: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that the model has learnt from, or copies of them, but not of natural repeats.

        If there are any, the filter's false matches mark some other rows too, at random.
        """
        if self.is_table_in_order(X, y):
            return np.ones(len(y), bool)
        hashes = self._hashes_of(X, y)
        if self.bloom_filter is None:
            n_found = np.isin(self.hashes, hashes).sum()
            n_training_rows_here = n_found / len(self.hashes) * self.n_rows  # This is an estimate.
            is_mostly_seen = n_found >= _FEWEST_FOUND and n_training_rows_here >= _MOSTLY * len(y)
            is_matched = np.isin(hashes, self.hashes) | (is_mostly_seen and self.n_rows > _MAX_ROWS)
            false_match_rate = 0.0
        else:
            bits = np.unpackbits(self.bloom_filter, bitorder="little").view(bool)
            is_matched = bits[hashes & np.uint32(len(bits) - 1)]
            false_match_rate = float(bits.mean())
        return are_copied_from(self.n_rows, X, y, is_matched, false_match_rate, lacks_columns=bool(self.skipped))
