"""The rule by which each of a forest's trees draws its rows. With a tree's seed, it gives the sample back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jitree._cached import cached_property
from jitree.data.targets import Target, class_weights
from jitree.kernels.sampling import Draw, draw_rows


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

    @property
    def kept_weights(self) -> np.ndarray | None:
        """What the number of times that a row was drawn is multiplied by."""
        return None

    def row_weights(self, target: Target, y: np.ndarray) -> np.ndarray | None:
        """How much each row counts in a tree, on average."""
        if not self.balanced:
            return self.weights
        return class_weights("balanced", target, y, self.weights) * (1.0 if self.weights is None else self.weights)

    def draws_as(self, other: "Bootstrap") -> bool:
        """Whether a seed gives the same sample in both."""
        alike = (type(self), self.n_rows, self.n_draws) == (type(other), other.n_rows, other.n_draws)
        return alike and np.array_equal(self._cumulative, other._cumulative)

    def always_drawn(self, target: Target, y: np.ndarray, seldom: float) -> list[Any]:
        """The classes whose weights put their rows out of bag under that share as often as some other class's."""
        if self.weights is None or self.kept_weights is not None:
            return []
        shares = self.weights / self.weights.max()
        left_out = np.exp(-self.n_draws * shares / shares.sum())
        found = []
        for labels, codes in zip(target.classes or (), y.T.astype(np.intp), strict=False):
            with np.errstate(invalid="ignore"):
                by_class = np.bincount(codes, left_out * (shares > 0)) / np.bincount(codes, shares > 0)
            found += labels[np.flatnonzero(by_class < seldom * np.nanmax(by_class))].tolist()
        return found

    def draw(self, counts: np.ndarray) -> Draw:
        return Draw(n_rows=self.n_rows, n_draws=self.n_draws, cumulative=self._cumulative, counts=counts)

    def counts(self, seed: int) -> np.ndarray:
        """How often the tree with this seed drew each row."""
        counts = np.empty(self.n_rows, np.uint32)
        draw_rows(self.draw(counts), int(seed))
        return counts

    def tree_weights(self, seed: int, y: np.ndarray) -> np.ndarray:
        plain = self.counts(seed) * (1.0 if self.kept_weights is None else self.kept_weights)
        weights = plain.copy()
        for labels in y.T.astype(np.intp) if self.balanced else ():
            drawn = np.bincount(labels, plain)
            weights *= plain.sum() / (np.count_nonzero(drawn) * np.where(drawn > 0, drawn, 1.0))[labels]
        return weights


@dataclass(frozen=True, eq=False)
class UnitBootstrap(Bootstrap):
    """*Units*, which are rows or whole groups, are drawn evenly, and a row keeps its weight. `n_draws` counts units."""

    units: np.ndarray | None = None  # see `Draw`
    replace: bool = True

    @staticmethod
    def numbered(groups: np.ndarray | None, weights: np.ndarray | None) -> np.ndarray | None:
        """The rows' units. A row with no weight has none."""
        if weights is None or weights.all():
            return None if groups is None else pd.factorize(groups)[0].astype(np.int32)
        labels = np.arange(len(weights)) if groups is None else groups
        return pd.factorize(np.where(weights > 0, labels, np.nan))[0].astype(np.int32)

    @cached_property
    def n_units(self) -> int:
        return self.n_rows if self.units is None else int(self.units.max()) + 1

    @property
    def kept_weights(self) -> np.ndarray | None:
        return self.weights

    def draws_as(self, other: Any) -> bool:
        return super().draws_as(other) and self.replace == other.replace and np.array_equal(self.units, other.units)  # type: ignore[arg-type]

    def draw(self, counts: np.ndarray) -> Draw:
        draw = Draw(n_rows=self.n_rows, n_draws=self.n_draws, n_units=self.n_units, counts=counts)
        draw.units = np.empty(0, np.int32) if self.units is None else self.units
        draw.takes_once = not self.replace
        return draw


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
