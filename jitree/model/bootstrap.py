"""The rule by which each of a forest's trees draws its rows. With a tree's seed, it gives the sample back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jitree._cached import cached_property
from jitree.data.targets import Target
from jitree.kernels.sampling import Draw, draw_rows

_SELDOM = 0.05  # as often as the class that is out of bag most


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Rows are drawn in proportion to their weights, and a row then weighs the number of times it was drawn."""

    n_rows: int
    n_draws: int
    weights: np.ndarray | None = None
    balanced: bool = False  # reweigh each sample so that its classes weigh the same

    @cached_property
    def _cumulative(self) -> np.ndarray:
        if self.weights is None:
            return np.empty(0)
        cumulative = np.cumsum(self.weights / self.weights.max())
        return cumulative / cumulative[-1]

    def draws_as(self, other: "Bootstrap") -> bool:
        """Whether a seed gives the same sample in both."""
        alike = (type(self), self.n_rows, self.n_draws) == (type(other), other.n_rows, other.n_draws)
        return alike and np.array_equal(self._cumulative, other._cumulative)

    def always_drawn(self, target: Target, y: np.ndarray) -> list[Any]:
        """The classes whose weights put their rows out of bag far more seldom than the other rows."""
        if self.weights is None:
            return []
        shares = self.weights / self.weights.max()
        left_out, found = np.exp(-self.n_draws * shares / shares.sum()), []
        for labels, codes in zip(target.classes or (), y.T.astype(np.intp), strict=False):
            with np.errstate(invalid="ignore"):
                by_class = np.bincount(codes, left_out * (shares > 0)) / np.bincount(codes, shares > 0)
            found += labels[np.flatnonzero(by_class < _SELDOM * np.nanmax(by_class))].tolist()
        return found

    def draw(self, counts: np.ndarray) -> Draw:
        return Draw(n_rows=self.n_rows, n_draws=self.n_draws, cumulative=self._cumulative, counts=counts)

    def counts(self, seed: int) -> np.ndarray:
        """How often the tree with this seed drew each row."""
        counts = np.empty(self.n_rows, np.uint32)
        draw_rows(self.draw(counts), int(seed))
        return counts

    def tree_weights(self, seed: int, y: np.ndarray) -> np.ndarray:
        counts = self.counts(seed)
        weights = counts.astype(np.float64)
        for labels in y.T.astype(np.intp) if self.balanced else ():
            drawn = np.bincount(labels, counts)
            weights *= self.n_draws / (np.count_nonzero(drawn) * np.maximum(drawn, 1))[labels]
        return weights


class ImportedBootstrap(Bootstrap):
    """The samples of a forest that scikit-learn grew, which come from NumPy's generator and not from ours."""

    def draw(self, counts: np.ndarray) -> Draw:
        raise ValueError("A kernel cannot draw the samples of a forest that scikit-learn grew; fit it with jitree.")

    def counts(self, seed: int) -> np.ndarray:
        generator = np.random.RandomState(seed)
        if self.weights is None:
            rows = generator.randint(0, self.n_rows, self.n_draws)
        else:
            rows = generator.choice(self.n_rows, self.n_draws, p=self.weights / self.weights.sum())
        return np.bincount(rows, minlength=self.n_rows).astype(np.uint32)
