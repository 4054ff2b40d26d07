"""`Imputation`: what fitting a `ForestImputer` produces."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jitree.data.features import FeatureMap
from jitree.data.schema import Schema
from jitree.model.fitted import FittedModel

Round = dict[int, FittedModel]  # forests by the position of the column that each fills, in the order of filling


def fill(table: np.ndarray, rows: np.ndarray, position: int, forest: FittedModel) -> None:
    """Write the forest's predictions into these rows of one column of an encoded table."""
    if len(rows):
        table[rows, position] = forest.predictions(forest.values(table[rows]))


class Imputation(NamedTuple):
    """A forest predicts one column from the others. If that column has categories, its classes are their codes."""

    features: FeatureMap  # the columns that take part; the forests' tables have only these
    rounds: list[Round]

    @property
    def schema(self) -> Schema:
        return self.features.inputs

    def filled(self, encoded: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """A copy of an encoded table, in which each round has predicted every gap anew."""
        table = np.array(self.features.apply(encoded), np.float64)
        gaps = np.isnan(table)
        for forests in self.rounds:
            for position, forest in forests.items():
                fill(table, np.flatnonzero(gaps[:, position]), position, replace(forest, n_jobs=n_jobs, verbose=0))
        if self.features.is_identity:
            return table
        filled = np.array(encoded, np.float64)
        filled[:, self.features.first_sources] = table
        return filled
