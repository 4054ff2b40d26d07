"""A model's trees, and the choice of the scorer that sums their leaves for a table."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from jitree._cached import cached_property
from jitree.model.flat_tree import FlatTree
from jitree.model.scorers.packed import PackedScorer, can_pack
from jitree.model.scorers.partitioned import FEWEST_ROWS, PartitionedScorer, can_partition
from jitree.model.scorers.rowwise import RowwiseScorer
from jitree.model.stages import OutputStages

_UNPACKED_ROWS = 512  # one tree has answered this many rows by the time that it could have been packed


class Scorer(Protocol):
    """Takes rows down the trees. All scorers add the leaves in the trees' order, and so agree to the bit."""

    def sums(self, X: Any, divisor: int, n_threads: int, verbose: int | None) -> np.ndarray:
        """The sum of each row's leaves over `divisor`, shaped (rows, *`Ensemble.shape`)."""

    def argmax(self, X: Any, divisor: int, n_threads: int, verbose: int | None) -> np.ndarray:
        """Which of those is the largest, for each row and output."""

    def values_of_row(self, X: np.ndarray, output: OutputStages) -> np.ndarray:
        """The model's values for a table of one row, with the least overhead."""

    def ends(self, X: Any, n_threads: int, verbose: int | None) -> np.ndarray:
        """The node at which each row ends, shaped (rows, trees)."""


class Ensemble:
    """Trees whose answers are added. It keeps what its scorers prepare, so models with the same trees share that work.

    With `votes`, a tree answers 1 for its most probable class and 0 for the rest, in place of the classes' shares.
    """

    def __init__(self, trees: Sequence[FlatTree], votes: bool = False, shape: tuple[int, int] | None = None) -> None:
        self.trees = tuple(trees)
        self.votes = votes
        self.shape = shape or (self.trees[0].n_outputs, self.trees[0].max_n_classes)  # of one row's sums
        self.rowwise = RowwiseScorer(self.trees, votes, self.shape)

    def __reduce__(self) -> tuple[type, tuple]:
        return Ensemble, (self.trees, self.votes)

    @cached_property
    def _packed(self) -> PackedScorer | None:
        return PackedScorer(self.trees, self.votes, self.shape) if can_pack(self.trees) else None

    @cached_property
    def _partitioned(self) -> PartitionedScorer | None:
        return PartitionedScorer(self.trees, self.votes, self.shape) if all(map(can_partition, self.trees)) else None

    @property
    def parts(self) -> list["Ensemble"]:
        """Ensembles in which every tree adds to every sum. Their sums, side by side, are this one's."""
        return [self]

    def answers_of(self, tree: FlatTree) -> np.ndarray:
        """What a row that ends at each node of the tree adds to the sums, shaped (nodes, outputs, most classes)."""
        value = tree.view().value
        if not self.votes:
            return value
        is_vote = np.arange(value.shape[2]) == value.argmax(axis=2, keepdims=True)
        return is_vote.astype(np.float64)

    def in_unit(self, unit: float) -> "Ensemble":
        """The same trees, with the values of their leaves divided by `unit`."""
        return Ensemble([tree.in_unit(unit) for tree in self.trees], self.votes)

    def gains(self) -> np.ndarray:
        """Each feature's impurity importance, on any scale."""
        return np.asarray(sum(tree.view().importances() for tree in self.trees))

    @cached_property
    def row_scorer(self) -> Scorer:
        return self.scorer(np.empty((1, 0)))

    def scorer(self, X: Any, adds: bool = True) -> Scorer:
        """The quickest scorer that can take this table. `adds` is False if only the rows' end nodes are wanted."""
        if not isinstance(X, np.ndarray) or not len(X):
            return self.rowwise
        if len(self.trees) == 1 and 1 < len(X) <= _UNPACKED_ROWS and "_packed" not in vars(self):
            return self.rowwise
        votes = adds and self.votes
        if self._packed and not (votes and self.shape[0] > 1):
            return self._packed
        if len(X) >= FEWEST_ROWS and not votes and self._partitioned:
            return self._partitioned
        return self.rowwise
