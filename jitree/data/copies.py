"""Finds the rows that are *copies* of each other, as after a join, an oversampling or a file that was appended twice.

A model that is judged on a copy of a row that it has learnt looks better than it is, so copies must be drawn and held
out together. But equal rows may also be *natural repeats*, which new rows will repeat too. They are taken for such if

- their values are so common that chance explains them, as in a table of a few categories; or
- the targets of equal rows often differ, as for the sales of one product. A copy would have the same target.

Only the inputs say which rows are equal, so the result tells nothing of any row's target.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import bdtrc

from jitree.kernels.runtime.launch import launch
from jitree.kernels.table.chances import FEW_VALUES, Chances, count_column, count_kept_columns
from jitree.kernels.table.hashing import ROWS_PER_TASK, RowHashes, hash_rows
from jitree.kernels.table.matrix import as_matrix

_FEWEST_ROWS = 2 * FEW_VALUES  # A smaller table cannot have many values and repeat them all.
_MOST_COLUMNS = 64  # The chance of a row of a wider table is found from at most this many blocks of its columns.
# Chance is reckoned for independent columns. Real ones are not, so it explains this many times more repeats.
_ALLOWANCE = 30.0
_TABLE_ALLOWANCE = 3.0  # The same, for the typical row of a table in which most rows are repeated.
_MANY_REPEATS = 10  # Columns of few values may be so bound together that each row occurs this often, or more.
_MOST_MIXED = 0.1  # The targets of copies differ at most this share as often as those of any rows would.
# These are for the rows that match those of another table.
_MATCH_ALLOWANCE = 2.0  # They may naturally be this many times as common as the repeats within the table suggest.
_CLEAR_ERRORS = 4.0
_NEARLY_ALL = 0.9
_TELLING_SHARE = 0.25
_UNLIKELY = 1e-6
_CELLS_PER_THREAD = 1 << 18  # Fewer are not worth waking a thread for.


def row_hashes(X: Any, skipped: Sequence[int] = (), rounds: bool = False, n_threads: int = 1) -> np.ndarray:
    """Return 64 bits for each row of an encoded table, from its columns but the `skipped` ones.

    With `rounds`, the values are taken as float32, so that a trip through a file seldom changes them.
    """
    table = X if isinstance(X, np.ndarray) else X.tocsr()
    is_skipped = np.zeros(table.shape[1], np.uint8)
    if skipped:
        is_skipped[list(skipped)] = True
    hashes = np.zeros(table.shape[0], np.int64)
    job = RowHashes(table=as_matrix(table), is_skipped=is_skipped, rounds=rounds, hashes=hashes)
    n_tasks = math.ceil(len(hashes) / ROWS_PER_TASK)
    launch(hash_rows, job, range(n_tasks), min(n_threads, 1 + table.size // _CELLS_PER_THREAD))
    return hashes


def first_of_each(numbers: np.ndarray) -> np.ndarray:
    """Return the position at which each number first appears, given that they appear in order from 0."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))


class _EqualRows(NamedTuple):
    """A table's rows, in sets of equal ones."""

    set_of_row: np.ndarray
    sizes: np.ndarray  # of each set
    first_rows: np.ndarray  # of each set

    @classmethod
    def by(cls, hashes: np.ndarray) -> "_EqualRows":
        set_of_row = pd.factorize(hashes)[0]
        return cls(set_of_row, np.bincount(set_of_row), first_of_each(set_of_row))

    def has_rows(self, sets: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that are in these sets."""
        is_chosen = np.zeros(len(self.sizes), bool)
        is_chosen[sets] = True
        return is_chosen[self.set_of_row]


def _columns(X: Any, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each column's values in these rows or, for a wide table, the codes of each block of columns."""
    n_columns = X.shape[1]
    is_dense = isinstance(X, np.ndarray)
    table = X if is_dense else X.tocsr()[rows].tocsc()
    step = math.ceil(n_columns / _MOST_COLUMNS)
    for start in range(0, n_columns, step):
        if step == 1:
            yield table[:, start][rows] if is_dense else table[:, [start]].toarray()[:, 0]
        else:
            hashes = row_hashes(table[:, start : start + step])
            hashes = hashes[rows] if is_dense else hashes
            yield np.where(hashes == 0, 0, pd.factorize(hashes)[0] + 1)  # A block of zeros has the code 0.


def _repeats_by_chance(X: Any, equal: _EqualRows, sets: np.ndarray, n_rows: int) -> np.ndarray:
    """Return the share of each of these sets' repeats that chance would give it among `n_rows` rows.

    A set of one row counts as having one repeat. If all the shares are under 1 / `_ALLOWANCE`, they may be too high.
    """
    n_sets = len(equal.sizes)
    n_columns = min(X.shape[1], _MOST_COLUMNS)
    n_slots = 2 << n_sets.bit_length()
    explained_shares = np.zeros(n_sets)  # of each set's repeats, once the kernel has multiplied them by its chance
    explained_shares[sets] = _ALLOWANCE * n_rows / np.maximum(equal.sizes[sets] - 1, 1)
    values = np.empty(n_sets)
    n_values = np.zeros(n_columns, np.int64)
    job = Chances.with_scratch(
        {"distinct": n_sets, "cells": n_sets * n_columns, "slots": n_slots},
        n_rows=len(equal.set_of_row),
        n_occurrences=equal.sizes.astype(np.int64, copy=False),
        values=values,
        chances=explained_shares,
        highest=np.inf,
        n_values=n_values,
        n_slots=n_slots,
    )
    for column, own_values in enumerate(_columns(X, equal.first_rows)):
        values[:] = own_values
        count_column(job, column)
        if job.highest < 1:
            break
    has_only_few_values = n_values[: column + 1].all()
    if has_only_few_values and len(equal.set_of_row) >= _MANY_REPEATS * n_sets:
        return np.full(len(sets), np.inf)
    count_kept_columns(job, 0)
    return explained_shares[sets] / _ALLOWANCE


def _unexplained_sets(equal: _EqualRows, repeated: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return those of the repeated sets that chance does not explain: all of them, if it cannot explain the table."""
    is_mostly_repeated = len(repeated) > len(equal.sizes) / 2
    if is_mostly_repeated and np.median(shares) * _TABLE_ALLOWANCE < 1:
        return repeated
    return repeated[shares * _ALLOWANCE < 1]


def _is_written_repeatedly(equal: _EqualRows, y: np.ndarray) -> bool:
    """Return whether the table is a smaller one, with its targets, written some whole number of times."""
    if len(equal.sizes) <= FEW_VALUES or np.gcd.reduce(equal.sizes) == 1:
        return False
    with_targets = _EqualRows.by(row_hashes(np.column_stack([equal.set_of_row, y]).astype(np.float64)))
    return bool(np.gcd.reduce(with_targets.sizes) > 1)


def _have_own_targets(y: np.ndarray, equal: _EqualRows, sets: np.ndarray) -> bool:
    """Return whether the targets within these sets differ too often for copies, both by sets and by rows."""
    targets = _EqualRows.by(row_hashes(np.asarray(y, np.float64)))
    target_of_set = targets.set_of_row[equal.first_rows]
    differs = targets.set_of_row != target_of_set[equal.set_of_row]
    is_mixed = np.bincount(equal.set_of_row, differs)[sets] > 0
    sizes = equal.sizes[sets]
    shares = targets.sizes[target_of_set[sets]] / len(y)
    excess = is_mixed - _MOST_MIXED * (1 - shares ** (sizes - 1))
    return bool(excess.sum() > 0 and (excess * sizes).sum() > 0)


def find_copies(X: Any, y: np.ndarray, weights: np.ndarray | None = None, n_threads: int = 1) -> np.ndarray | None:
    """Return each row's *original*: the first row that it is a copy of, or else itself. None if there are no copies.

    A row with no weight takes no part.
    """
    if len(y) < _FEWEST_ROWS:
        return None
    if weights is not None and not weights.all():
        return _copies_among(np.flatnonzero(weights), X, y, n_threads)
    hashes = row_hashes(X, n_threads=n_threads)
    in_order = np.sort(hashes)  # This is the quickest way to see that all differ, as they usually do.
    if (in_order[1:] != in_order[:-1]).all():
        return None
    equal = _EqualRows.by(hashes)
    repeated = np.flatnonzero(equal.sizes > 1)
    shares = _repeats_by_chance(X, equal, repeated, len(y))
    # A table that has every row that there could be, as a balanced experiment does, explains all its repeats.
    if np.median(shares) < 1 and _is_written_repeatedly(equal, y):
        return equal.first_rows[equal.set_of_row]
    unexplained = _unexplained_sets(equal, repeated, shares)
    if not len(unexplained) or _have_own_targets(y, equal, unexplained):
        return None
    return np.where(equal.has_rows(unexplained), equal.first_rows[equal.set_of_row], np.arange(len(y)))


def _copies_among(rows: np.ndarray, X: Any, y: np.ndarray, n_threads: int) -> np.ndarray | None:
    """Do as `find_copies`, but look only at these rows."""
    table = X if isinstance(X, np.ndarray) else X.tocsr()
    found = find_copies(table[rows], y[rows], None, n_threads)
    if found is None:
        return None
    originals = np.arange(len(y))
    originals[rows] = rows[found]
    return originals


def _natural_match_rate(equal: _EqualRows, sets: np.ndarray, n_other_rows: int) -> float:
    """Return the most of these sets' rows, as a share, that another table would match if their repeats are natural."""
    sizes = equal.sizes[sets]
    repeat_rate = sizes[sizes > 1].sum() / sizes.sum()
    return min(_MATCH_ALLOWANCE * repeat_rate * max(n_other_rows / len(equal.set_of_row), 1), 1.0)


def _match_too_often(
    equal: _EqualRows, shares: np.ndarray, is_matched: np.ndarray, n_other_rows: int, false_match_rate: float
) -> bool:
    """Return whether far more rows match than either chance or the table's own repeats would make.

    This tells even if the columns have so few values that any one row might match by chance.
    """
    n_sets = len(equal.sizes)
    expected_matches = _TABLE_ALLOWANCE * shares * np.maximum(equal.sizes - 1, 1)
    chance_rate = 1 - np.exp(-expected_matches).mean()  # A Poisson count is 0 with the chance exp(-its mean).
    natural_rate = max(chance_rate, _natural_match_rate(equal, np.arange(n_sets), n_other_rows))
    usual_rate = 1 - (1 - false_match_rate) * (1 - natural_rate)
    n_matched = np.count_nonzero(is_matched[equal.first_rows])
    is_most = n_matched > n_sets / 2
    return bool(is_most and bdtrc(n_matched - 1, n_sets, usual_rate) < _UNLIKELY)  # The binomial's upper tail.


def are_copied_from(
    n_other_rows: int,
    X: Any,
    y: np.ndarray,
    is_matched: np.ndarray,
    false_match_rate: float = 0.0,
    lacks_columns: bool = False,
) -> np.ndarray:
    """Return which rows are copies from another table, given which of them match one of its rows.

    None are, if natural repeats and false matches account for the number of matches. If X `lacks_columns`, its equal
    rows may differ in those, and so count as natural repeats.
    """
    no_rows = np.zeros(len(y), bool)
    if not is_matched.any():
        return no_rows
    equal = _EqualRows.by(row_hashes(X, rounds=True))
    shares = _repeats_by_chance(X, equal, np.arange(len(equal.sizes)), n_other_rows)
    if not lacks_columns and _match_too_often(equal, shares, is_matched, n_other_rows, false_match_rate):
        return ~no_rows if is_matched.mean() > _NEARLY_ALL else is_matched
    rare_sets = np.flatnonzero(shares * _ALLOWANCE < 1)
    is_rare = equal.has_rows(rare_sets)
    is_copied = is_rare & is_matched
    if not is_copied.any():
        return no_rows
    repeats_naturally = lacks_columns or _have_own_targets(y, equal, rare_sets)
    natural_rate = _natural_match_rate(equal, rare_sets, n_other_rows) if repeats_naturally else 0.0
    usual_rate = 1 - (1 - false_match_rate) * (1 - natural_rate)
    standard_error = math.sqrt(usual_rate * (1 - usual_rate) / len(rare_sets))
    rate = is_copied.sum() / is_rare.sum()
    if rate <= usual_rate + _CLEAR_ERRORS * standard_error:
        return no_rows
    if is_rare.mean() <= _TELLING_SHARE:
        return is_copied
    # Many rows can tell, so the common ones that match are likely to be copies too.
    return ~no_rows if rate > _NEARLY_ALL else is_matched


def joined_groups(groups: np.ndarray | None, originals: np.ndarray | None) -> np.ndarray | None:
    """Return a code for each row, which the rows of one of the user's groups share, and so do copies.

    Copies may chain most of the table into one group, which could not be held out. The user's groups then stand alone.
    """
    if groups is None or originals is None:
        return originals if groups is None else groups
    from scipy.sparse.csgraph import connected_components

    n_groups = groups.max() + 1
    links = sparse.coo_array((np.ones(len(groups), bool), (groups, groups[originals])), shape=(n_groups, n_groups))
    joined = connected_components(links, directed=False)[1][groups]
    return joined if np.bincount(joined).max() <= len(groups) / 2 else groups
