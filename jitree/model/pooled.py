"""Ensembles of many small trees whose leaves add to margins: boosted trees, and isolation forests."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jitree._cached import cached_property
from jitree.model.ensemble import Ensemble, Scorer
from jitree.model.flat_tree import FlatTree, joined
from jitree.model.scorers.packed import FEW_ROWS
from jitree.model.scorers.shallow import TOO_FEW_ROWS, ShallowTreeScorer, shallow_scorer
from jitree.model.scorers.tested_columns import TestedColumnsScorer
from jitree.model.statistics import weights_and_values

_ENDS_AT_ONCE = 1 << 24  # rows times trees


class PooledEnsemble(Ensemble):
    """Trees in *rounds*, each of which adds to every margin. `trees_per_round` says in which of two ways.

    - A round has a tree for each margin, and tree i adds to margin i modulo `n_margins`.
    - A round is one tree with *vector leaves*: a regression tree with an output for each margin.

    The trees come from `pooled_trees`: they have only cuts and subsets, and share one pool of records. `rates` are the
    rounds' learning rates, in any unit; only importances read them.
    """

    def __init__(self, trees: Sequence[FlatTree], n_margins: int = 1, rates: np.ndarray | None = None) -> None:
        super().__init__(trees, shape=(1, n_margins))
        self.n_margins = n_margins
        self.margins_per_tree = self.trees[0].n_outputs
        self.trees_per_round = n_margins // self.margins_per_tree
        self.n_rounds = len(self.trees) // self.trees_per_round
        self.rates = np.ones(self.n_rounds) if rates is None else rates

    def __reduce__(self) -> tuple[type, tuple]:
        return PooledEnsemble, (self.trees, self.n_margins, self.rates)

    @cached_property
    def parts(self) -> list[Ensemble]:  # type: ignore[override]
        return [Ensemble(self.trees[first :: self.trees_per_round]) for first in range(self.trees_per_round)]

    def margins_of(self, index: int) -> slice:
        """The margins that the tree at this position adds to."""
        first = index % self.trees_per_round * self.margins_per_tree
        return slice(first, first + self.margins_per_tree)

    @cached_property
    def _shallow(self) -> ShallowTreeScorer | None:
        return shallow_scorer(self.trees, self.trees_per_round)

    @cached_property
    def _tested_columns(self) -> TestedColumnsScorer:
        return TestedColumnsScorer(self.trees, lambda trees: PooledEnsemble(trees, self.n_margins))

    def scorer(self, X: Any, adds: bool = True) -> Scorer:
        if not isinstance(X, np.ndarray):
            return self._tested_columns if X.shape[0] > FEW_ROWS else self.rowwise
        if len(X) > TOO_FEW_ROWS and self._shallow and self._shallow.is_quickest_for(len(X)):
            return self._shallow
        return self._packed if len(X) and self._packed else self.rowwise

    def staged_sums(self, X: Any, n_threads: int) -> Iterator[np.ndarray]:
        """The sums after each round."""
        sums = np.zeros((X.shape[0], 1, self.n_margins))
        n_trees_at_once = self.trees_per_round * (1 + _ENDS_AT_ONCE // max(len(sums) * self.trees_per_round, 1))
        for start in range(0, len(self.trees), n_trees_at_once):
            batch = PooledEnsemble(self.trees[start : start + n_trees_at_once], self.n_margins)
            ends = batch.scorer(X).ends(X, n_threads, 0)
            for index, tree in enumerate(batch.trees):
                steps = tree.leaves.value_amount.reshape(tree.n_leaves, -1)
                sums[:, 0, self.margins_of(index)] += steps[~tree.splits.link[ends[:, index]]]
                if (index + 1) % self.trees_per_round == 0:
                    yield sums.copy()

    def gains(self) -> np.ndarray:
        """For each feature, its splits' part in the weighted variance of each tree's steps, over that tree's rate.

        A step at rate r takes about r times a whole step's gain off the loss, but has r² times its variance.
        The variance of vector leaves is the sum of their margins'.
        """
        whole, starts = joined(self.trees)
        whole = whole.in_unit(whole.unit)
        rate_at_node = np.repeat(np.repeat(self.rates, self.trees_per_round), np.diff(starts))
        weight, value = weights_and_values(whole.splits, whole.leaves, (self.margins_per_tree,))
        splits = np.flatnonzero(whole.feature >= 0)
        left = whole.splits.link[splits]
        right = left + 1
        differences = value[left]
        differences -= value[right]
        squared_distances = np.square(differences, out=differences).sum(axis=1)
        variances = weight[left] / weight[splits] * weight[right] * squared_distances
        gains = np.nan_to_num(variances / rate_at_node[splits])
        return np.bincount(whole.feature[splits], gains, whole.n_features).astype(np.float64)

    def in_unit(self, unit: float) -> "PooledEnsemble":
        return PooledEnsemble([tree.in_unit(unit) for tree in self.trees], self.n_margins, self.rates)
