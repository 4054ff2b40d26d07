"""Boosted trees: their margins are sums of trees, which any scorer can take, or the one for shallow trees."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jitree._cached import cached_property
from jitree.kernels.scoring.shallow import ShallowTrees
from jitree.model.calibrators import Calibrators
from jitree.model.combination import Combination
from jitree.model.ensemble import Ensemble
from jitree.model.flat_tree import FlatTree, joined
from jitree.model.scorers import shallow
from jitree.model.scorers.packed import FEW_ROWS

_ENDS_AT_ONCE = 1 << 24  # rows times trees


class BoostedEnsemble(Ensemble):
    """It is its own scorer. Its trees have only cuts and subsets, a `detail` for every node, and one `details`."""

    def __init__(self, trees: Sequence[FlatTree], combination: Combination, rates: np.ndarray | None = None) -> None:
        """`rates` are the rounds' learning rates, in any unit. Only importances read them."""
        super().__init__(trees, combination)
        self.n_margins = len(combination.starts)
        self.shape = (1, combination.n_answers)
        self.n_rounds = len(self.trees) // self.n_margins
        self.rates = np.ones(self.n_rounds) if rates is None else rates

    @cached_property
    def parts(self) -> list[Ensemble]:
        """For each margin, the plain sum of its trees."""
        return [Ensemble(self.trees[margin :: self.n_margins], Combination(1)) for margin in range(self.n_margins)]

    @cached_property
    def _shallow(self) -> ShallowTrees | None:
        return shallow.laid_out(self.trees)

    @property
    def row_scorer(self) -> "BoostedEnsemble":  # cached, it would keep itself alive
        return self

    def scorer(self, X: Any, adds: bool = True) -> "BoostedEnsemble":
        return self

    def margins(self, X: Any, n_threads: int, verbose: int | None) -> np.ndarray:
        sums = np.empty((X.shape[0], self.n_margins))
        if isinstance(X, np.ndarray) and len(X) > FEW_ROWS and self._shallow:
            shallow.fill(self._shallow, self.n_margins, X, n_threads, verbose, sums=sums)
        else:
            for margin, part in enumerate(self.parts):
                sums[:, margin] = part.scorer(X).values(X, n_threads, verbose)[:, 0, 0]
        return self.combination.finish(sums)

    def scores(self, margins: np.ndarray) -> np.ndarray:
        """For calibration. An imported model may have a margin for each of two classes, of which one is enough."""
        return np.diff(margins) if self.n_margins == 2 else margins

    def values(self, X: Any, n_threads: int, verbose: int | None) -> np.ndarray:
        return self.combination.linked(self.margins(X, n_threads, verbose), n_threads)

    def values_of_few(self, X: np.ndarray, curves: Calibrators | None) -> np.ndarray:
        return curves.of_row(self.scores(self.margins(X, 1, 0))) if curves else self.values(X, 1, 0)

    def winners(self, X: Any, n_threads: int, verbose: int | None) -> np.ndarray:
        return self.values(X, n_threads, verbose).argmax(axis=2)

    def ends(self, X: Any, n_threads: int, verbose: int | None) -> np.ndarray:
        ends = np.empty((X.shape[0], len(self.trees)), np.int64)
        if isinstance(X, np.ndarray) and len(X) > FEW_ROWS and self._shallow:
            shallow.fill(self._shallow, self.n_margins, X, n_threads, verbose, ends=ends)
        else:
            for margin, part in enumerate(self.parts):
                ends[:, margin :: self.n_margins] = part.scorer(X, adds=False).ends(X, n_threads, verbose)
        return ends

    def stages(self, X: Any, n_threads: int) -> Iterator[np.ndarray]:
        """The margins after each round."""
        sums = np.zeros((X.shape[0], self.n_margins))
        step = self.n_margins * (1 + _ENDS_AT_ONCE // max(sums.size, 1))
        for start in range(0, len(self.trees), step):
            trees = self.trees[start : start + step]
            for index, ends in enumerate(BoostedEnsemble(trees, self.combination).ends(X, n_threads, 0).T):
                sums[:, index % self.n_margins] += trees[index].leaves.value_amount[~trees[index].splits.link[ends]]
                if (index + 1) % self.n_margins == 0:
                    yield self.combination.finish(sums.copy())

    def gains(self) -> np.ndarray:
        """For each column, its splits' part in the weighted variance of each tree's steps, over that tree's rate.

        A step at rate r takes about r times a whole step's gain off the loss, but has r squared times its variance.
        """
        whole, starts = joined(self.trees)
        rates = np.repeat(np.repeat(self.rates, self.n_margins), np.diff(starts))
        whole = whole.in_unit(whole.unit)
        splits = np.flatnonzero(whole.feature >= 0)
        weight = whole.weighted_n_node_samples
        value = whole.value.ravel()
        left = whole.splits.link[splits]
        gains = weight[left] / weight[splits] * weight[left + 1] * (value[left] - value[left + 1]) ** 2 / rates[splits]
        return np.bincount(whole.feature[splits], np.nan_to_num(gains), whole.n_features).astype(np.float64)

    def in_unit(self, unit: float) -> "BoostedEnsemble":
        starts = np.array(self.combination.starts)
        trees = self.trees
        if self.combination.link == "identity":
            starts = starts / unit
            trees = tuple(tree.in_unit(unit) for tree in trees)
        elif self.combination.link == "exp":
            starts = starts - np.log(unit)
        return BoostedEnsemble(trees, self.combination._replace(starts=tuple(starts.tolist())), self.rates)

    @property
    def landmarks(self) -> np.ndarray:
        starts = np.array(self.combination.starts)
        link = self.combination.link
        if link == "identity":
            return np.append(starts, self.trees[0].leaves.value_amount)
        return self.combination.linked(starts[None]).ravel()
