"""The rules by which a forest's trees draw their samples of rows.

A model does not store its samples. It stores the rule and each tree's seed, which give the same sample again.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jitree._cached import cached_property
from jitree.data.targets import Target
from jitree.data.weights import class_weights
from jitree.kernels.sampling import Draw, draw_rows


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Rows are drawn with replacement, in proportion to their weights. A row then weighs its number of draws."""

    n_rows: int
    n_draws: int
    weights: np.ndarray | None = None
    balanced: bool = False  # Whether each sample is reweighted so that its classes weigh the same.

    @cached_property
    def _cumulative(self) -> np.ndarray:
        """The running share of the rows' weights, which ends at 1. It is empty if there are no weights."""
        if self.weights is None:
            return np.empty(0)
        cumulative = np.cumsum(self.weights / self.weights.max())
        return cumulative / cumulative[-1]

    @property
    def kept_weights(self) -> np.ndarray | None:
        """The weights that multiply the rows' numbers of draws. There are none here, since they decided the draws."""
        return None

    def row_weights(self, target: Target, y: np.ndarray) -> np.ndarray | None:
        """Return how much each row counts in a tree, on average. None means that all count the same."""
        if not self.balanced:
            return self.weights
        balancing = class_weights("balanced", target, y, self.weights)
        return balancing if self.weights is None else balancing * self.weights

    def draws_as(self, other: "Bootstrap") -> bool:
        """Return whether a seed gives the same sample under both rules."""
        return (
            type(self) is type(other)
            and self.n_rows == other.n_rows
            and self.n_draws == other.n_draws
            and np.array_equal(self._cumulative, other._cumulative)
        )

    def seldom_out_of_bag(self, target: Target, y: np.ndarray, seldom: float) -> list[Any]:
        """Return the classes whose rows weigh so much that they are seldom out of bag.

        That is, their mean probability of being out of bag is below `seldom` times that of some other class.
        """
        if self.weights is None or self.kept_weights is not None:
            return []
        weights = self.weights / self.weights.max()
        has_weight = weights > 0
        # A row that each draw takes with probability p is out of bag with probability about exp(-n_draws * p).
        probabilities = np.where(has_weight, np.exp(-self.n_draws * weights / weights.sum()), 0.0)
        found = []
        for labels, codes in zip(target.classes or (), y.T.astype(np.intp), strict=False):
            with np.errstate(invalid="ignore"):
                class_means = np.bincount(codes, probabilities) / np.bincount(codes, has_weight)
            is_seldom_out = class_means < seldom * np.nanmax(class_means)
            found += labels[np.flatnonzero(is_seldom_out)].tolist()
        return found

    def draw(self, counts: np.ndarray) -> Draw:
        """Make the job with which a kernel draws a sample into `counts`."""
        return Draw(n_rows=self.n_rows, n_draws=self.n_draws, cumulative=self._cumulative, counts=counts)

    def counts(self, seed: int) -> np.ndarray:
        """Return how often the tree with this seed drew each row."""
        counts = np.empty(self.n_rows, np.uint32)
        draw_rows(self.draw(counts), int(seed))
        return counts

    def tree_weights(self, seed: int, y: np.ndarray) -> np.ndarray:
        """Return each row's weight in the tree with this seed."""
        unbalanced = self.counts(seed) * (1.0 if self.kept_weights is None else self.kept_weights)
        if not self.balanced:
            return unbalanced
        weights = unbalanced.copy()
        for codes in y.T.astype(np.intp):
            class_totals = np.bincount(codes, unbalanced)
            divisors = np.count_nonzero(class_totals) * np.where(class_totals > 0, class_totals, 1.0)
            weights *= unbalanced.sum() / divisors[codes]
        return weights


@dataclass(frozen=True, eq=False)
class UnitBootstrap(Bootstrap):
    """*Units*, which are rows or whole groups, are drawn with equal probability, and a row keeps its own weight.

    `n_draws` counts units.
    """

    units: np.ndarray | None = None  # Each row's unit, from `numbered`. None means that each row is a unit.
    replace: bool = True  # Whether to draw with replacement.

    @staticmethod
    def numbered(groups: np.ndarray | None, weights: np.ndarray | None) -> np.ndarray | None:
        """Return each row's unit, numbered in order of appearance. A row with no weight gets -1, and is never drawn."""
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
        if not super().draws_as(other) or self.replace != other.replace:
            return False
        return np.array_equal(self.units, other.units)  # type: ignore[arg-type]

    def draw(self, counts: np.ndarray) -> Draw:
        draw = Draw(n_rows=self.n_rows, n_draws=self.n_draws, n_units=self.n_units, counts=counts)
        draw.units = np.empty(0, np.int32) if self.units is None else self.units
        draw.without_replacement = not self.replace
        return draw


class ImportedBootstrap(Bootstrap):
    """The samples of a forest that scikit-learn grew, which come from NumPy's generator and not from jitree's."""

    def draw(self, counts: np.ndarray) -> Draw:
        raise ValueError("A kernel cannot draw the samples of a forest that scikit-learn grew; fit it with jitree.")

    def counts(self, seed: int) -> np.ndarray:
        generator = np.random.RandomState(seed)
        if self.weights is None:
            rows = generator.randint(0, self.n_rows, self.n_draws)
        else:
            rows = generator.choice(self.n_rows, self.n_draws, p=self.weights / self.weights.sum())
        return np.bincount(rows, minlength=self.n_rows).astype(np.uint32)
