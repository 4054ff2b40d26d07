"""How the trees' answers become the model's. The scorers, SHAP and the exports all follow this one rule."""

from typing import Literal, NamedTuple

import numpy as np

from jitree.kernels.runtime.launch import launch
from jitree.kernels.scoring import links
from jitree.model.flat_tree import FlatTree

# From margins to answers: as they are; their exponential; or classes' chances in proportion to their exponentials.
Link = Literal["identity", "exp", "softmax"]


class Combination(NamedTuple):
    """The trees' answers are added in their order, and the sum is divided: a forest's by its number of trees.

    Multiplying by a reciprocal would change the last bit, and with it the class of a tied row.

    Boosted trees have `starts`, one for each *margin*, and take turns to add a number to each margin. A margin is its
    start plus that quotient, and the link makes the answers. Of two classes, the first has a margin of 0 and no trees.
    """

    divisor: int
    votes: bool = False  # a tree answers 1 for its likeliest class and 0 for the rest, in place of its shares
    starts: tuple[float, ...] = ()
    link: Link = "identity"

    @property
    def n_answers(self) -> int:
        """Of boosted trees."""
        return max(len(self.starts), 1 + (self.link == "softmax"))

    def answers_of(self, tree: FlatTree) -> np.ndarray:
        """What a row that ends at each node adds to the sum, shaped (nodes, outputs, most classes)."""
        value = tree.view().value
        return 1.0 * (np.arange(value.shape[2]) == value.argmax(axis=2, keepdims=True)) if self.votes else value

    def finish(self, sums: np.ndarray) -> np.ndarray:
        """The model's answers, or its margins, written over the sums."""
        quotients = np.divide(sums, self.divisor, out=sums)
        return np.add(quotients, self.starts, out=sums) if self.starts else quotients

    def linked(self, margins: np.ndarray, n_threads: int = 1) -> np.ndarray:
        """Values from margins, which are shaped (rows, margins)."""
        if self.link == "identity":
            return margins[:, None]
        values = np.empty((len(margins), 1, self.n_answers))
        job = links.Exponentials(margins=margins, n_margins=len(self.starts), width=self.n_answers, values=values)
        launch(links.exponentiate, job, range(-(-len(margins) // links.ROWS_PER_TASK)), n_threads)
        return values
