"""Trees, the rule that combines their answers, and the choice of a scorer for a table."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from jitree._cached import cached_property
from jitree.model.calibrators import Calibrators
from jitree.model.combination import Combination
from jitree.model.flat_tree import FlatTree
from jitree.model.narrowing import risky_values
from jitree.model.scorers.packed import PackedScorer, can_pack
from jitree.model.scorers.partitioned import FEWEST_ROWS, PartitionedScorer, can_partition
from jitree.model.scorers.rowwise import RowwiseScorer

_UNPACKED_ROWS = 512  # one tree has answered this many by the time that it could be packed


class Scorer(Protocol):
    """See `FittedModel`, whose methods these serve."""

    def values(self, X: Any, n_threads: int, verbose: int | None) -> np.ndarray: ...
    def values_of_few(self, X: np.ndarray, curves: Calibrators | None) -> np.ndarray: ...
    def winners(self, X: Any, n_threads: int, verbose: int | None) -> np.ndarray: ...
    def ends(self, X: Any, n_threads: int, verbose: int | None) -> np.ndarray: ...


class Ensemble:
    """It keeps what its scorers prepare, so models that differ only in their threads share it."""

    def __init__(self, trees: Sequence[FlatTree], combination: Combination | None = None) -> None:
        self.trees, self.combination = tuple(trees), combination or Combination(len(trees))
        self.rowwise = RowwiseScorer(self.trees, self.combination)
        self.shape = self.rowwise.shape  # of one row's value: (outputs, most classes)

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), (self.trees, self.combination)

    @cached_property
    def _packed(self) -> PackedScorer | None:
        return PackedScorer(self.trees, self.combination) if can_pack(self.trees) else None

    @cached_property
    def _partitioned(self) -> PartitionedScorer | None:
        return PartitionedScorer(self.trees, self.combination) if all(map(can_partition, self.trees)) else None

    @cached_property
    def risky_values(self) -> dict[int, np.ndarray]:
        return risky_values(self.trees)

    @property
    def landmarks(self) -> np.ndarray:
        """Some numbers of the size of the answers, to choose a unit by."""
        return self.trees[0].leaves.value_amount

    def in_unit(self, unit: float) -> "Ensemble":
        return Ensemble([tree.in_unit(unit) for tree in self.trees], self.combination)

    def gains(self) -> np.ndarray:
        """Each column's importance, on any scale."""
        return np.asarray(sum(tree.view().importances() for tree in self.trees))

    @cached_property
    def row_scorer(self) -> Scorer:
        return self.scorer(np.empty((1, 0)))

    def scorer(self, X: Any, adds: bool = True) -> Scorer:
        """The quickest that can take this encoded table. `adds` is False if only the rows' nodes are wanted."""
        if not isinstance(X, np.ndarray) or not len(X):
            return self.rowwise
        if len(self.trees) == 1 < len(X) <= _UNPACKED_ROWS and "_packed" not in vars(self):
            return self.rowwise
        votes = adds and self.combination.votes
        if self._packed and not (votes and self.shape[0] > 1):
            return self._packed
        return (len(X) >= FEWEST_ROWS and not votes and self._partitioned) or self.rowwise
