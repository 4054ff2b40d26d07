"""missForest (Stekhoven and Bühlmann): each column in turn is predicted from the others, as filled so far.

A forest that learnt from full rows is lost on a row with many gaps. So the gaps start from the first guesses of small
forests that learnt from rows with cells masked at random.
"""

from dataclasses import replace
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
from jitree.growing.tree_parameters import TreeParameters
from jitree.model.fitted import FittedModel
from jitree.model.imputation import MOST_PASSES, Imputation, Round, fill, snapped, unit_of
from jitree.model.out_of_bag import OutOfBagRows
from jitree.model.units import exact_unit

_MOST_CLASSES = 100  # a forest learns a column's commonest categories; the rows of the others take no part
_LEAST_PROGRESS = 0.02  # the share of the error that a round must take off for another to be tried
# The cells hidden in each column to measure the error: as many as keep their table within _HIDDEN_TABLE_CELLS.
_FEWEST_HIDDEN = 20
_MOST_HIDDEN = 2000
_HIDDEN_TABLE_CELLS = 1 << 22
_PER_SECOND = {"datetime": 1e9, "duration": 1e9}  # times are encoded in nanoseconds, and their errors given in seconds

# These bound the memory. A leaf takes about 100 bytes, and more for each class that it holds.
_MOST_LEAVES = 4_000_000  # in all the forests that a fit holds at once
_FEWEST_LEAVES = 32  # A tree may have this many, however many trees there are.
_MOST_DRAWS_PER_LEAF = 16

# The forests of the first guesses.
_MOST_GUESSING_TREES = 20
_MASKED_ROWS = 4096  # They learn from this many rows, which are copies if the table has fewer.
_MOST_MASKED_COPIES = 16  # of one row
_MASKED_ROWS_PER_LEAF = 8

_MOST_LEVELS = 1000
_MOST_UNIQUE_SHARE = 0.05  # If fewer of a column's cells have a value of their own, a gap hardly holds a new one.


def _levels_of(values: np.ndarray) -> np.ndarray | None:
    """Return what `snapped` takes for a discrete column with these known values, or None for a continuous one."""
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) <= _MOST_LEVELS and np.count_nonzero(counts == 1) <= _MOST_UNIQUE_SHARE * len(values):
        return levels
    return np.empty(0) if (levels == np.rint(levels)).all() else None


def _discrete_levels(schema: Schema, encoded: np.ndarray) -> dict[int, np.ndarray]:
    """Return the levels of the columns of numbers that hold flags, counts or grades, by position."""
    found = {}
    for position, column in enumerate(schema.columns):
        values = encoded[np.isfinite(encoded[:, position]), position]
        if column.kind == "number" and len(values) and (levels := _levels_of(values)) is not None:
            found[position] = levels
    return found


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
    with np.errstate(over="ignore"):  # The difference of two numbers near 1e308 may be beyond it.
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
        unit = unit_of(forest)
        copies = np.flatnonzero(self.columns == position)
        places = np.minimum(trained.searchsorted(self.source_rows[copies]), len(trained) - 1)
        is_untrained = trained[places] != self.source_rows[copies]
        seeds, bootstrap, _ = forest.sampling
        assert bootstrap
        left_out = [np.flatnonzero(is_untrained | (bootstrap.counts(seed)[places] == 0)) for seed in seeds]
        values, counts = OutOfBagRows(forest.in_unit(unit), left_out).mean(self.table[copies])
        self.table[copies, position] = np.where(counts > 0, forest.predictions(values) * unit, np.nan)

    def errors(
        self, position: int, column: Column, encoded: np.ndarray, levels: np.ndarray | None
    ) -> tuple[float, float]:
        copies = self.columns == position
        filled = self.table[copies, position]
        truth = encoded[self.source_rows[copies], position]
        return _errors(column, truth, filled if levels is None else snapped(filled, levels))


def _training_for(schema: Schema, table: np.ndarray, rows: np.ndarray, position: int) -> tuple[Training, np.ndarray]:
    """Return a table for predicting one column from the others, and those of the rows that it holds."""
    y = table[rows, position]
    target = Target(None, 1)
    if schema.columns[position].is_coded:
        codes, counts = np.unique(y, return_counts=True)
        codes = np.sort(codes[np.argsort(-counts, kind="stable")[:_MOST_CLASSES]])
        rows = rows[np.isin(y, codes)]
        y = codes.searchsorted(table[rows, position]).astype(np.float64)
        target = Target((codes,), 1)
    others = table[rows]
    others[:, position] = np.nan
    return Training(FeatureMap(schema), target, others, y[:, None], None).with_copies_grouped(n_threads=1), rows


def _masked(training: Training, rows: np.ndarray, seed: int) -> tuple[Training, np.ndarray]:
    """Return a sample or copies of the rows, each with a random share of its cells masked; and the `rows` of those."""
    random = np.random.default_rng(seed)
    n_copies = int(np.clip(_MASKED_ROWS // len(rows), 1, _MOST_MASKED_COPIES))
    chosen = np.sort(random.permutation(len(rows))[:_MASKED_ROWS]).repeat(n_copies)
    masked = training.take(chosen)
    shares = random.random((len(chosen), 1))
    masked.X[random.random(masked.X.shape) < shares] = np.nan
    # A row's copies are drawn together, so that the trees that left it out know nothing of it.
    groups = training.first_in_group[chosen] if len(rows) > 1 else None
    return replace(masked, groups=groups), rows[chosen]


def _max_leaves(n_gaps: np.ndarray, n_trees: int) -> int:
    """Return the most leaves for a tree. While a later round grows, the forests that it may replace are kept."""
    n_with_gaps = np.count_nonzero(n_gaps)
    n_forests = len(n_gaps) + (n_with_gaps if n_with_gaps > 1 else 0)
    n_guessing_trees = len(n_gaps) * min(n_trees, _MOST_GUESSING_TREES)
    return max(int(_MOST_LEAVES // (n_forests * n_trees + n_guessing_trees)), _FEWEST_LEAVES)


def _forest_for(training: Training, settings: ForestSettings, max_leaves: int, seeds: np.ndarray) -> FittedModel:
    """Return a forest whose trees have at most so many leaves."""
    tree = settings.tree._replace(
        criterion="gini" if training.target.classes else "squared_error",
        max_leaf_nodes=max_leaves if training.n_rows > max_leaves else None,  # Trees grow quicker with no limit.
    )
    max_samples = settings.max_samples or min(training.n_rows, _MOST_DRAWS_PER_LEAF * max_leaves)
    return grow_forest(training, replace(settings, tree=tree, max_samples=max_samples), seeds)


class _Filling:
    """A table whose gaps are being filled, and the hidden cells that measure how well."""

    def __init__(
        self, schema: Schema, encoded: np.ndarray, settings: ForestSettings, n_trees: int, seeds: list[int]
    ) -> None:
        self._schema = schema
        self._encoded = encoded
        self._settings = settings
        self._n_trees = n_trees
        self._seeds = seeds
        self._table = encoded.copy()
        self._gaps = np.isnan(encoded)
        self._hidden = _HiddenCells.of(encoded, seeds[0])
        self.n_gaps = self._gaps.sum(axis=0)
        self.levels = _discrete_levels(schema, encoded)
        self._max_leaves = settings.tree.max_leaf_nodes or _max_leaves(self.n_gaps, n_trees)
        order = np.argsort(self.n_gaps, kind="stable")
        order = order[np.isfinite(encoded).any(axis=0)[order]]
        self.full_columns: list[int] = order[self.n_gaps[order] == 0].tolist()
        self.columns_with_gaps: list[int] = order[self.n_gaps[order] > 0].tolist()
        self.errors = np.full((schema.n_columns, 2), np.nan)  # each column's, and the best constant's

    def _known_rows(self, position: int) -> np.ndarray:
        return np.flatnonzero(np.isfinite(self._encoded[:, position]))

    def _fill(self, position: int, forest: FittedModel, trained: np.ndarray) -> None:
        hidden = self._hidden
        fill(self._table, np.flatnonzero(self._gaps[:, position]), position, forest)
        fill(hidden.table, np.flatnonzero(self._gaps[hidden.source_rows, position]), position, forest)
        hidden.fill_hidden(position, forest, trained)

    def guess(self, positions: list[int], advance: Advance) -> Round:
        """Fill these columns' gaps with first guesses, and return the forests that made them."""
        settings = replace(
            self._settings, tree=TreeParameters(min_samples_leaf=_MASKED_ROWS_PER_LEAF), max_samples=None
        )
        n_trees = min(self._n_trees, _MOST_GUESSING_TREES)
        forests = {}
        for position in positions:
            seed = self._seeds[position]
            training, trained = _training_for(self._schema, self._encoded, self._known_rows(position), position)
            training, trained = _masked(training, trained, seed)
            forests[position] = _forest_for(training, settings, self._max_leaves, draw_seeds(seed, n_trees))
            self._fill(position, forests[position], trained)
            advance(1)
        return forests

    def predict(self, positions: list[int], advance: Advance) -> Round:
        """Fill these columns' gaps from the table as it stands, note their errors, and return the forests."""
        forests = {}
        for position in positions:
            training, trained = _training_for(self._schema, self._table, self._known_rows(position), position)
            seeds = draw_seeds(self._seeds[position], self._n_trees)
            forests[position] = _forest_for(training, self._settings, self._max_leaves, seeds)
            self._fill(position, forests[position], trained)
            column = self._schema.columns[position]
            self.errors[position] = self._hidden.errors(position, column, self._encoded, self.levels.get(position))
            advance(1)
        return forests


def _total_error(errors: np.ndarray, n_gaps: np.ndarray) -> float:
    """Return the sum over the gaps of their column's error, as a share of the best constant's."""
    error, baseline = errors.T
    is_measured = (baseline > 0) & np.isfinite(error)
    return float(np.sum(n_gaps[is_measured] * (error[is_measured] / baseline[is_measured])))


def fit_imputation(
    features: FeatureMap,
    encoded: np.ndarray,
    settings: ForestSettings,
    n_trees: int,
    max_rounds: int,
    seeds: list[int],
    advance: Advance,
) -> tuple[Imputation, np.ndarray]:
    """Return the fitted imputation; and each column's error under it, beside a constant's.

    `encoded` has the columns that `features` selects, and there is a seed for each. To save memory, only the forests of
    the last round that helped are kept, to be gone through once for each round.
    """
    filling = _Filling(features.schema, encoded, settings, n_trees, seeds)
    # New rows may have gaps anywhere, so full columns need forests too. Those come first, and so can learn from where
    # the other columns' gaps are.
    first_rounds = [
        filling.guess(filling.full_columns, advance),
        filling.predict(filling.full_columns, advance),
        filling.guess(filling.columns_with_gaps, advance),
    ]
    # Further rounds are of no use unless two columns with gaps can learn from each other.
    n_rounds = min(max_rounds, MOST_PASSES) if len(filling.columns_with_gaps) > 1 else 1
    n_passes = 0
    lowest = np.inf
    for _ in range(n_rounds):
        forests = filling.predict(filling.columns_with_gaps, advance)
        total = _total_error(filling.errors, filling.n_gaps)
        if total < lowest or not n_passes:
            last_round = forests
            errors = filling.errors.copy()
            n_passes += 1
        if not total < (1 - _LEAST_PROGRESS) * lowest:
            break
        lowest = total
    rounds = [forests for forests in (*first_rounds, last_round) if forests]
    return Imputation(features, rounds, n_passes, filling.levels), errors
