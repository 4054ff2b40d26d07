"""`Imputation`: what fitting a `ForestImputer` produces."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jitree.data.features import FeatureMap
from jitree.data.schema import Schema
from jitree.model.fitted import FittedModel
from jitree.model.units import exact_unit

Round = dict[int, FittedModel]  # forests by the position of the column that each fills, in the order of filling
MOST_PASSES = 100


def unit_of(forest: FittedModel) -> float:
    """Return the unit in which sums of the forest's leaves do not overflow. It is 1 for all but extreme numbers."""
    return exact_unit(np.concatenate([tree.leaves.value_amount for tree in forest.trees]))


def fill(table: np.ndarray, rows: np.ndarray, position: int, forest: FittedModel) -> None:
    """Write the forest's predictions into these rows of one column of an encoded table."""
    if not len(rows):
        return
    values = forest.values(table[rows])
    if not np.isfinite(values).all():
        unit = unit_of(forest)
        values = forest.in_unit(unit).values(table[rows]) * unit
    table[rows, position] = forest.predictions(values)


def snapped(numbers: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the nearest of the ascending levels to each number. No levels stand for all the whole numbers."""
    if not len(levels):
        return np.rint(numbers) + 0.0  # The sum turns -0.0 into 0.0.
    places = levels.searchsorted(numbers)
    below = levels[np.maximum(places - 1, 0)]
    above = levels[np.minimum(places, len(levels) - 1)]
    with np.errstate(over="ignore"):
        nearest = np.where(numbers - below <= above - numbers, below, above)
    return np.where(np.isnan(numbers), np.nan, nearest)


class Imputation(NamedTuple):
    """A forest predicts one column from the others. If that column has categories, its classes are their codes."""

    features: FeatureMap  # the columns that take part; the forests' tables have only these
    rounds: list[Round]
    n_passes: int  # how often the last round is gone through
    levels: dict[int, np.ndarray]  # by the position of each discrete column of numbers, what `snapped` takes

    @property
    def schema(self) -> Schema:
        return self.features.inputs

    def filled(self, encoded: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Return a copy of an encoded table, in which each round has predicted its columns' gaps anew."""
        table = np.array(self.features.apply(encoded), np.float64)
        gaps = np.isnan(table)
        for forests in self.rounds[:-1] + self.rounds[-1:] * self.n_passes:
            for position, forest in forests.items():
                fill(table, np.flatnonzero(gaps[:, position]), position, replace(forest, n_jobs=n_jobs, verbose=0))
        for position, levels in self.levels.items():
            rows = gaps[:, position]
            table[rows, position] = snapped(table[rows, position], levels)
        if self.features.is_identity:
            return table
        filled = np.array(encoded, np.float64)
        filled[:, self.features.first_sources] = table
        return filled
