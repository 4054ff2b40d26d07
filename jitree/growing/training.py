"""What a learner is given, and what it does."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from jitree.data.schema import Encoded, Schema
from jitree.data.targets import Target
from jitree.model.flat_tree import FlatTree


class Training(NamedTuple):
    schema: Schema
    target: Target
    X: Encoded
    y: np.ndarray  # float64 (rows, outputs); class codes for a classifier
    weights: np.ndarray | None  # sample and class weights together; a row with none takes no part
    codes: dict[int | None, Any] | None = None  # if given, keeps the ranked table between fits, by `max_bins`

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_classes(self) -> np.ndarray:
        """For each output; ones for regression."""
        classes = self.target.classes
        return np.array([len(labels) for labels in classes] if classes else [1] * self.y.shape[1], np.intp)


class Learner(Protocol):
    """It is set up once for a table. A tree then depends only on its seed: not on threads, nor on other trees."""

    def grow(self, seeds: np.ndarray) -> list[FlatTree]:
        """A tree for each seed, side by side."""

    def grow_one(self, seed: int) -> FlatTree:
        """One tree with all the threads, numbered depth first."""
