"""The features of the columns of categories, from sums over all the partitions.

They are those of `growing/boosting/categories.py`. A sample would not do, since it has too few rows of each rare id.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jitree.dask._boosting.binning import BinLine, PartitionReader
from jitree.growing.boosting.categories import N_ENCODING_FOLDS, CategoricalColumn

_COUNT, _WEIGHT, _FIRST_MARGIN = range(3)  # The columns of `CategorySums.by_cell`.
_STAND_IN_ROWS = 1 << 15  # So many cells, in proportion to their rows, decide where an encoding is cut.


class CategorySums(NamedTuple):
    """One column's sums. The first axis of both is whether the search holds the rows out."""

    # It has a row for each of those two, fold and code. Its columns are the count, the weight, and for each margin the
    # sum of the weighted targets. Most are 0 if there are many categories.
    by_cell: sparse.csc_array
    squares: np.ndarray  # For each margin, the sum of the weighted squared targets of the rows that have a category.


def merged_sums(parts: list[list[CategorySums]]) -> list[CategorySums]:
    return [
        CategorySums(*(sum(own[1:], own[0]) for own in zip(*of_column, strict=True)))
        for of_column in zip(*parts, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class CategoryCounter:
    """Its method is run as a task."""

    columns: Sequence[CategoricalColumn]
    ranked_targets: np.ndarray | None  # Under a robust loss, some targets in order, among which the others are ranked.

    def sums(self, reader: PartitionReader, X: Any, y: Any, weights: Any, partition: int) -> list[CategorySums]:
        rows = reader.read(X, y, weights, partition)
        n_margins = reader.scaling.n_margins
        targets, factors = reader.scaling.encoding_targets(rows.targets)
        row_weights = rows.weights if factors is None else rows.weights * factors
        margins = np.zeros(len(targets), np.intp)
        if n_margins > 1:  # A margin's target is 1 in the rows of its class, and the other rows add nothing.
            margins = targets.astype(np.intp)
            targets = np.ones(len(targets))
        elif self.ranked_targets is not None:
            lowest_ranks = self.ranked_targets.searchsorted(targets, "left")
            targets = (lowest_ranks + self.ranked_targets.searchsorted(targets, "right")) / len(self.ranked_targets)

        terms = np.concatenate([np.ones(len(targets)), row_weights, row_weights * targets])
        places = np.concatenate([np.repeat([_COUNT, _WEIGHT], len(targets)), _FIRST_MARGIN + margins])
        found = []
        for column in self.columns:
            codes = column.codes_of(rows.X[:, column.column])
            cells = (rows.is_held_out * N_ENCODING_FOLDS + rows.folds) * column.n_codes + codes
            shape = (2 * N_ENCODING_FOLDS * column.n_codes, _FIRST_MARGIN + n_margins)
            by_cell = sparse.csc_array((terms, (np.tile(cells, 3), places)), shape)
            squares = row_weights * targets * targets * (codes < column.n_codes - 1)
            by_margin = np.bincount(rows.is_held_out * n_margins + margins, squares, 2 * n_margins)
            found.append(CategorySums(by_cell, by_margin.reshape(2, n_margins)))
        return found


def _of_training_rows(by_role: np.ndarray, holds_out: bool) -> np.ndarray:
    return by_role[0] if holds_out else by_role.sum(axis=0)


def _by_fold_and_code(sums: CategorySums, place: int, holds_out: bool) -> np.ndarray:
    return _of_training_rows(sums.by_cell[:, [place]].toarray().reshape(2, N_ENCODING_FOLDS, -1), holds_out)


def counted(column: CategoricalColumn, sums: CategorySums) -> CategoricalColumn:
    """Return the pilot's column with the counts of the whole table."""
    return column.with_counts(_by_fold_and_code(sums, _COUNT, holds_out=False).sum(axis=0).astype(np.int64))


def fixed_lines(column: CategoricalColumn) -> list[BinLine]:
    """Return the features of a `counted` column that do not depend on the target."""
    return [BinLine(feature, bins[None]) for feature, bins in column.fixed_features()]


def target_encodings(column: CategoricalColumn, sums: CategorySums, holds_out: bool) -> Iterator[BinLine]:
    """Yield each margin's target encoding of a `counted` column."""
    weights = _by_fold_and_code(sums, _WEIGHT, holds_out)
    known_weight = weights[:, :-1].sum()  # The last code is that of a missing value.
    rows_up_to = _by_fold_and_code(sums, _COUNT, holds_out).cumsum()
    cells = rows_up_to.searchsorted((np.arange(_STAND_IN_ROWS) + 0.5) / _STAND_IN_ROWS * rows_up_to[-1])
    for margin, squares in enumerate(_of_training_rows(sums.squares, holds_out).tolist()):
        totals = _by_fold_and_code(sums, _FIRST_MARGIN + margin, holds_out)
        mean = totals[:, :-1].sum() / (known_weight or 1.0)
        centred_squares = squares - mean * mean * known_weight
        feature, bins = column.encoding_of_sums(totals - mean * weights, weights, centred_squares, cells)
        yield BinLine(feature, bins.reshape(N_ENCODING_FOLDS, -1))
