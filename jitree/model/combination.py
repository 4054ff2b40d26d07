"""How the trees' answers become the model's. The scorers, SHAP and the exports all follow this one rule."""

from typing import NamedTuple

import numpy as np

from jitree.model.flat_tree import FlatTree


class Combination(NamedTuple):
    """The trees' answers are added in their order, and the sum is divided: a forest's by its number of trees.

    Multiplying by a reciprocal would change the last bit, and with it the class of a tied row.
    """

    divisor: int
    votes: bool = False  # a tree answers 1 for its likeliest class and 0 for the rest, in place of its shares

    def answers_of(self, tree: FlatTree) -> np.ndarray:
        """What a row that ends at each node adds to the sum, shaped (nodes, outputs, most classes)."""
        value = tree.view().value
        return 1.0 * (np.arange(value.shape[2]) == value.argmax(axis=2, keepdims=True)) if self.votes else value

    def finish(self, sums: np.ndarray) -> np.ndarray:
        """The model's answers, written over the sums."""
        return np.divide(sums, self.divisor, out=sums)
