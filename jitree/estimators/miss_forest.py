"""missForest's rounds: each column in turn is predicted from the others, as they have been filled so far."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jitree.data.column import Column
from jitree.data.schema import Schema
from jitree.data.targets import Target
from jitree.estimators.forest_base import Forest
from jitree.estimators.forests import RandomForestClassifier, RandomForestRegressor
from jitree.growing.training import Training
from jitree.model.out_of_bag import OutOfBagRows
from jitree.model.units import exact_unit

_MOST_CLASSES = 100  # the commonest; the rows of other categories take no part
_MOST_HIDDEN, _FEWEST_HIDDEN, _PROBE_CELLS = 2000, 20, 1 << 22  # the first two are rows, for each column
_NANOSECONDS = {"datetime": 1e9, "duration": 1e9}

Round = dict[int, Forest]  # by the position of the column that it fills, in the order of filling


def fill(table: np.ndarray, rows: np.ndarray, position: int, forest: Forest) -> None:
    if len(rows):
        model = forest._fitted().quiet()
        table[rows, position] = model.predictions(model.values(table[rows]))


def _errors(column: Column, truth: np.ndarray, filled: np.ndarray) -> tuple[float, float]:
    """Of the filled values, and of the best constant."""
    truth = truth[filled == filled]
    filled = filled[filled == filled]
    if not len(truth):
        return np.nan, np.nan
    if column.is_coded:
        return float(np.mean(filled != truth)), 1 - np.bincount(truth.astype(np.intp)).max() / len(truth)
    unit = exact_unit(truth)
    error = np.sqrt(np.mean((filled / unit - truth / unit) ** 2))
    scale = unit / _NANOSECONDS.get(column.kind, 1.0)
    return error * scale, np.std(truth / unit) * scale


class _CheckCells(NamedTuple):
    """Copies of some rows, each with one more cell hidden, which go through the rounds beside the table.

    A forest's own out-of-bag error would flatter it, since its rows' other gaps were filled from the very cell.
    """

    table: np.ndarray
    sources: np.ndarray  # each one's row
    hidden: np.ndarray  # and column

    @classmethod
    def of(cls, encoded: np.ndarray, seed: int) -> "_CheckCells":
        most = np.clip(_PROBE_CELLS // encoded.shape[1] ** 2, _FEWEST_HIDDEN, _MOST_HIDDEN)
        random = np.random.default_rng(seed)
        rows = [random.permutation(np.flatnonzero(np.isfinite(cells)))[:most] for cells in encoded.T]
        sources = np.concatenate(rows)
        hidden = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        table = encoded[sources]
        table[np.arange(len(table)), hidden] = np.nan
        return cls(table, sources, hidden)

    def fill_hidden(self, position: int, forest: Forest, trained: np.ndarray) -> None:
        """By the trees that did not draw the row. `trained` are the forest's rows, ascending."""
        model = forest._fitted().quiet()
        own = np.flatnonzero(self.hidden == position)
        places = np.minimum(trained.searchsorted(self.sources[own]), len(trained) - 1)
        is_new = trained[places] != self.sources[own]
        seeds, bootstrap, _ = model.sampling
        assert bootstrap
        left_out = [np.flatnonzero(is_new | (bootstrap.counts(seed)[places] == 0)) for seed in seeds]
        values, counts = OutOfBagRows(model, left_out).mean(self.table[own])
        self.table[own, position] = np.where(counts > 0, model.predictions(values), np.nan)


def _forest_for(
    schema: Schema, table: np.ndarray, rows: np.ndarray, position: int, given: dict[str, Any]
) -> tuple[Forest, np.ndarray]:
    """One that predicts a column from the others, and the rows that it took. Its classes are the column's codes."""
    y = table[rows, position]
    target = Target(None, 1)
    kind = RandomForestRegressor
    if schema.columns[position].is_coded:
        codes, counts = np.unique(y, return_counts=True)
        codes = np.sort(codes[np.argsort(-counts, kind="stable")[:_MOST_CLASSES]])
        rows, target, kind = rows[np.isin(y, codes)], Target((codes,), 1), RandomForestClassifier  # type: ignore[assignment]
        y = codes.searchsorted(table[rows, position]).astype(np.float64)
    others = table[rows]
    forest = kind(**given, verbose=0)
    others[:, position] = np.nan
    forest._grow_and_adopt(Training(schema, target, others, y[:, None], None), forest._grow_pruned, None)
    return forest, rows


def rounds(
    schema: Schema, encoded: np.ndarray, given: dict[str, Any], seeds: list[int], advance: Callable[[int], None]
) -> Iterator[tuple[Round, np.ndarray]]:
    """Each round's forests, and every column's two errors. The first round has all the columns, with their gaps."""
    gaps = np.isnan(encoded)
    table = encoded.copy()
    probe = _CheckCells.of(encoded, seeds[0])
    order = np.argsort(gaps.sum(axis=0), kind="stable")
    errors = np.full((schema.n_columns, 2), np.nan)
    order = order[np.isfinite(encoded).any(axis=0)[order]]
    while True:
        forests = {}
        for position in order.tolist():
            known = np.flatnonzero(np.isfinite(encoded[:, position]))
            options = given | {"random_state": seeds[position]}
            forests[position], trained = _forest_for(schema, table, known, position, options)
            fill(table, np.flatnonzero(gaps[:, position]), position, forests[position])
            fill(probe.table, np.flatnonzero(gaps[probe.sources, position]), position, forests[position])
            probe.fill_hidden(position, forests[position], trained)
            own = probe.hidden == position
            errors[position] = _errors(
                schema.columns[position], encoded[probe.sources[own], position], probe.table[own, position]
            )
            advance(1)
        yield forests, errors.copy()
        if len(order := order[gaps[:, order].any(axis=0)]) < 2:
            return
