"""missForest (Stekhoven and Bühlmann): each column in turn is predicted from the others, as filled so far."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from jitree._progress import Advance
from jitree.data.column import Column
from jitree.data.features import FeatureMap
from jitree.data.schema import Schema
from jitree.data.targets import Target
from jitree.growing.forest import ForestSettings, grow_forest
from jitree.growing.seeds import draw_seeds
from jitree.growing.training import Training
from jitree.model.fitted import FittedModel
from jitree.model.imputation import Imputation, Round, fill
from jitree.model.out_of_bag import OutOfBagRows
from jitree.model.units import exact_unit

_MOST_CLASSES = 100  # a forest learns a column's commonest categories; the rows of the others take no part
_LEAST_PROGRESS = 0.02  # the share of the error that a round must take off for another to be tried
# The cells hidden in each column to measure the error: as many as keep their table within _HIDDEN_TABLE_CELLS.
_FEWEST_HIDDEN = 20
_MOST_HIDDEN = 2000
_HIDDEN_TABLE_CELLS = 1 << 22
_PER_SECOND = {"datetime": 1e9, "duration": 1e9}  # times are encoded in nanoseconds, and their errors given in seconds


def _errors(column: Column, truth: np.ndarray, filled: np.ndarray) -> tuple[float, float]:
    """The error of the filled values, and that of the best constant: the error rate, or the root mean square."""
    is_filled = ~np.isnan(filled)
    truth = truth[is_filled]
    filled = filled[is_filled]
    if not len(truth):
        return np.nan, np.nan
    if column.is_coded:
        return float(np.mean(filled != truth)), 1 - np.bincount(truth.astype(np.intp)).max() / len(truth)
    unit = exact_unit(truth)
    error = np.sqrt(np.mean((filled / unit - truth / unit) ** 2))
    scale = unit / _PER_SECOND.get(column.kind, 1.0)
    return error * scale, np.std(truth / unit) * scale


class _HiddenCells(NamedTuple):
    """Copies of some rows, each with one more cell hidden, which go through the rounds beside the table.

    A forest's own out-of-bag error would flatter it, since its rows' other gaps were filled from the very cell.
    """

    table: np.ndarray
    source_rows: np.ndarray  # the row that each copy was made from
    columns: np.ndarray  # the column that is hidden in each copy

    @classmethod
    def of(cls, encoded: np.ndarray, seed: int) -> "_HiddenCells":
        per_column = np.clip(_HIDDEN_TABLE_CELLS // encoded.shape[1] ** 2, _FEWEST_HIDDEN, _MOST_HIDDEN)
        random = np.random.default_rng(seed)
        rows = [random.permutation(np.flatnonzero(np.isfinite(cells)))[:per_column] for cells in encoded.T]
        source_rows = np.concatenate(rows)
        columns = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        table = encoded[source_rows]
        table[np.arange(len(table)), columns] = np.nan
        return cls(table, source_rows, columns)

    def fill_hidden(self, position: int, forest: FittedModel, trained: np.ndarray) -> None:
        """Fill one column's hidden cells by the trees that did not draw their rows. `trained` must be ascending."""
        copies = np.flatnonzero(self.columns == position)
        places = np.minimum(trained.searchsorted(self.source_rows[copies]), len(trained) - 1)
        is_untrained = trained[places] != self.source_rows[copies]
        seeds, bootstrap, _ = forest.sampling
        assert bootstrap
        left_out = [np.flatnonzero(is_untrained | (bootstrap.counts(seed)[places] == 0)) for seed in seeds]
        values, counts = OutOfBagRows(forest, left_out).mean(self.table[copies])
        self.table[copies, position] = np.where(counts > 0, forest.predictions(values), np.nan)

    def errors(self, position: int, column: Column, encoded: np.ndarray) -> tuple[float, float]:
        copies = self.columns == position
        return _errors(column, encoded[self.source_rows[copies], position], self.table[copies, position])


def _forest_for(
    schema: Schema, table: np.ndarray, rows: np.ndarray, position: int, settings: ForestSettings, seeds: np.ndarray
) -> tuple[FittedModel, np.ndarray]:
    """A forest that predicts one column from the others, and those of the rows that it learnt from."""
    y = table[rows, position]
    target = Target(None, 1)
    if schema.columns[position].is_coded:
        codes, counts = np.unique(y, return_counts=True)
        codes = np.sort(codes[np.argsort(-counts, kind="stable")[:_MOST_CLASSES]])
        rows = rows[np.isin(y, codes)]
        y = codes.searchsorted(table[rows, position]).astype(np.float64)
        target = Target((codes,), 1)
        settings = replace(settings, tree=settings.tree._replace(criterion="gini"))
    others = table[rows]
    others[:, position] = np.nan
    return grow_forest(Training(FeatureMap(schema), target, others, y[:, None], None), settings, seeds), rows


def _rounds(
    schema: Schema, encoded: np.ndarray, settings: ForestSettings, n_trees: int, seeds: list[int], advance: Advance
) -> Iterator[tuple[Round, np.ndarray]]:
    """Each round's forests, and every column's two errors after it.

    The first round has a forest for every column, since new rows may have gaps anywhere. Later rounds have only the
    columns with gaps, and are of no use unless there are two of those to learn from each other.
    """
    gaps = np.isnan(encoded)
    table = encoded.copy()
    hidden = _HiddenCells.of(encoded, seeds[0])
    errors = np.full((schema.n_columns, 2), np.nan)
    order = np.argsort(gaps.sum(axis=0), kind="stable")
    order = order[np.isfinite(encoded).any(axis=0)[order]]
    while True:
        forests = {}
        for position in order.tolist():
            known = np.flatnonzero(np.isfinite(encoded[:, position]))
            forest, trained = _forest_for(
                schema, table, known, position, settings, draw_seeds(seeds[position], n_trees)
            )
            fill(table, np.flatnonzero(gaps[:, position]), position, forest)
            fill(hidden.table, np.flatnonzero(gaps[hidden.source_rows, position]), position, forest)
            hidden.fill_hidden(position, forest, trained)
            errors[position] = hidden.errors(position, schema.columns[position], encoded)
            forests[position] = forest
            advance(1)
        yield forests, errors.copy()
        order = order[gaps[:, order].any(axis=0)]
        if len(order) < 2:
            return


def fit_imputation(
    features: FeatureMap,
    encoded: np.ndarray,
    settings: ForestSettings,
    n_trees: int,
    max_rounds: int,
    seeds: list[int],
    advance: Advance,
) -> tuple[Imputation, np.ndarray]:
    """The rounds up to the last that helped; and each column's error after them, beside a constant's.

    `encoded` has the columns that `features` selects, and there is a seed for each.
    """
    n_gaps = np.isnan(encoded).sum(axis=0)
    kept: list[Round] = []
    kept_errors = np.empty(0)
    lowest = np.inf
    for forests, errors in islice(_rounds(features.schema, encoded, settings, n_trees, seeds, advance), max_rounds):
        error, baseline = errors.T
        total = np.nansum(n_gaps * error / np.where(baseline > 0, baseline, np.nan))
        if total < lowest:
            kept.append(forests)
            kept_errors = errors
        if not total < (1 - _LEAST_PROGRESS) * lowest:
            break
        lowest = total
    return Imputation(features, kept), kept_errors
