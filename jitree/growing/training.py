"""What a learner is given, and what it does."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from jitree.data.features import FeatureMap
from jitree.data.schema import Encoded
from jitree.data.targets import Target
from jitree.model.flat_tree import FlatTree


@dataclass(frozen=True, eq=False)
class Training:
    features: FeatureMap
    target: Target
    X: Encoded  # the features
    y: np.ndarray  # float64 (rows, outputs); class codes for a classifier, which boosting narrows
    weights: np.ndarray | None  # sample and class weights together; a row with none takes no part
    codes: dict[int | None, Any] | None = None  # if given, keeps the ranked table between fits, by `max_bins`
    groups: np.ndarray | None = None  # a code for each row; those that share one are drawn and held out together

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_classes(self) -> np.ndarray:
        return self.target.n_classes

    @property
    def has_weight(self) -> np.ndarray:
        return np.ones(self.n_rows, bool) if self.weights is None else self.weights > 0

    @property
    def n_weighted(self) -> int:
        return self.n_rows if self.weights is None else int(np.count_nonzero(self.weights))

    def take(self, rows: np.ndarray) -> "Training":
        X = self.X[rows] if isinstance(self.X, np.ndarray) else self.X.tocsr()[rows]
        weights, groups = (None if each is None else each[rows] for each in (self.weights, self.groups))
        return Training(self.features, self.target, X, self.y[rows], weights, groups=groups)


class Learner(Protocol):
    """It is set up once for a table. A tree then depends only on its seed: not on threads, nor on other trees."""

    def grow(self, seeds: np.ndarray) -> list[FlatTree]:
        """A tree for each seed, side by side."""

    def grow_one(self, seed: int) -> FlatTree:
        """One tree with all the threads, numbered depth first."""
