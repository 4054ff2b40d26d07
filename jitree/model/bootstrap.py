"""The rules by which a forest's trees draw their samples of rows.

A model does not store its samples. It stores the rule and each tree's seed, which give the same sample again.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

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
    by_target: "WeightsByTarget | None" = field(default=None, kw_only=True)  # What to store, if weights tell targets.

    @property
    def units(self) -> np.ndarray | None:
        """Each row's *unit*, whose rows are drawn together. None means that each row is a unit."""
        return None

    @cached_property
    def n_units(self) -> int:
        return self.n_rows if self.units is None else int(self.units.max()) + 1

    @property
    def _unit_weights(self) -> np.ndarray | None:
        """The weights in proportion to which the units are drawn. None means that they are drawn evenly."""
        return self.weights

    @cached_property
    def _cumulative(self) -> np.ndarray:
        """The running share of the units' weights, which ends at 1. It is empty if there are no weights."""
        weights = self._unit_weights
        if weights is None:
            return np.empty(0)
        cumulative = np.cumsum(weights / weights.max())
        return cumulative / cumulative[-1]

    def weighted(self, weights: np.ndarray) -> Self:
        """Return this rule for rows of these weights."""
        return replace(self, weights=weights)

    def given(self, y: np.ndarray) -> "Bootstrap":
        """Return this rule, ready to draw from the training table that has these encoded targets."""
        return self

    def to_store(self) -> "Bootstrap | None":
        """Return what a file or a pickle holds of this rule, which tells nothing of any row's target."""
        return self.by_target or self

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
            and np.array_equal(self.units, other.units)  # type: ignore[arg-type]
        )

    def seldom_out_of_bag(self, target: Target, y: np.ndarray, seldom: float) -> list[Any]:
        """Return the classes whose rows weigh so much that they are seldom out of bag.

        That is, their mean probability of being out of bag is below `seldom` times that of some other class.
        """
        if self._unit_weights is None:
            return []
        weights = self._unit_weights / self._unit_weights.max()
        shares = (weights if self.units is None else weights[self.units]) / weights.sum()
        has_weight = shares > 0
        # A row that each draw takes with probability p is out of bag with probability about exp(-n_draws * p).
        probabilities = np.where(has_weight, np.exp(-self.n_draws * shares), 0.0)
        found = []
        for labels, codes in zip(target.classes or (), y.T.astype(np.intp), strict=False):
            with np.errstate(invalid="ignore"):
                class_means = np.bincount(codes, probabilities) / np.bincount(codes, has_weight)
            is_seldom_out = class_means < seldom * np.nanmax(class_means)
            found += labels[np.flatnonzero(is_seldom_out)].tolist()
        return found

    def draw(self, counts: np.ndarray) -> Draw:
        """Make the job with which a kernel draws a sample into `counts`."""
        draw = Draw(n_rows=self.n_rows, n_draws=self.n_draws, cumulative=self._cumulative, counts=counts)
        if self.units is not None:
            draw.units = self.units
            draw.n_units = self.n_units
        return draw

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
class CopyBootstrap(Bootstrap):
    """A row and its copies are one unit, so the trees draw as they would from the table without the copies.

    A unit is drawn in proportion to its rows' mean weight. `n_draws` counts units.
    """

    # Shaped (2, copies): the rows that are copies, ascending, and the earlier row that each is a copy of.
    copies: np.ndarray = field(default_factory=lambda: np.empty((2, 0), np.int32))

    @staticmethod
    def listed(originals: np.ndarray) -> np.ndarray:
        """Return `copies`, given each row's first copy."""
        rows = np.flatnonzero(originals != np.arange(len(originals)))
        return np.array([rows, originals[rows]], np.int32)

    @cached_property
    def units(self) -> np.ndarray:  # type: ignore[override]
        rows, originals = self.copies
        is_original = np.ones(self.n_rows, np.int32)
        is_original[rows] = 0
        units = np.cumsum(is_original, dtype=np.int32) - 1
        units[rows] = units[originals]
        return units

    @cached_property
    def _unit_weights(self) -> np.ndarray | None:  # type: ignore[override]
        if self.weights is None:
            return None
        return np.bincount(self.units, self.weights / self.weights.max()) / np.bincount(self.units)

    @cached_property
    def kept_weights(self) -> np.ndarray | None:  # type: ignore[override]
        """Each row's weight as a multiple of its unit's. None if all copies weigh the same."""
        if self.weights is None or self._unit_weights is None or np.array_equal(*self.weights[self.copies]):
            return None
        means = self._unit_weights[self.units]
        return self.weights / self.weights.max() / np.where(means > 0, means, 1.0)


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

    @property
    def _unit_weights(self) -> None:
        return None

    @property
    def kept_weights(self) -> np.ndarray | None:
        return self.weights

    def weighted(self, weights: np.ndarray) -> Self:
        scaled = weights / weights.max()
        scaled /= scaled[scaled > 0].mean()  # They are then about 1, as in a plain bootstrap.
        return replace(self, weights=scaled, units=self.numbered(self.units, scaled))

    def draws_as(self, other: Any) -> bool:
        return super().draws_as(other) and self.replace == other.replace

    def draw(self, counts: np.ndarray) -> Draw:
        draw = super().draw(counts)
        draw.without_replacement = not self.replace
        return draw


def target_order(y: np.ndarray) -> np.ndarray:
    """Return the rows' positions in the order of their targets. Rows that tie keep their order."""
    return np.lexsort(y.T[::-1])


@dataclass(frozen=True, eq=False, kw_only=True)
class WeightsByTarget(Bootstrap):
    """Stands for a rule whose weights would give away the rows' targets, as class weights do. It draws once `given` y.

    A row weighs its weight in `rule`, if that has any, times its *factor*. The factors are kept in the order of the
    targets and not of the rows, as runs of equal ones: for class weights, there is a run for each class.
    """

    rule: Bootstrap
    factors: np.ndarray
    run_lengths: np.ndarray

    @classmethod
    def of(cls, rule: Bootstrap, factors: np.ndarray, run_lengths: np.ndarray) -> "WeightsByTarget":
        return cls(rule.n_rows, rule.n_draws, rule=rule, factors=factors, run_lengths=run_lengths)

    @classmethod
    def from_rows(cls, rule: Bootstrap, row_factors: np.ndarray, y: np.ndarray) -> "WeightsByTarget":
        in_order = row_factors[target_order(y)]
        starts = np.flatnonzero(np.diff(in_order, prepend=-1.0))
        return cls.of(rule, in_order[starts], np.diff(starts, append=len(y)).astype(np.int32))

    def given(self, y: np.ndarray) -> Bootstrap:
        weights = np.empty(self.n_rows)
        weights[target_order(y)] = np.repeat(self.factors, self.run_lengths)
        if self.rule.weights is not None:
            weights *= self.rule.weights
        if not (np.isfinite(weights).all() and weights.any()):
            raise ValueError("y is not that of the training table: the forest's weights do not fit it.")
        return replace(self.rule.weighted(weights), by_target=self)

    @property
    def needs_targets(self) -> bool:
        """Whether the factors decide which rows are drawn, and not only what the drawn rows weigh."""
        return not (isinstance(self.rule, UnitBootstrap) and self.factors.all())

    def draw(self, counts: np.ndarray) -> Draw:
        if self.needs_targets:
            raise ValueError("The forest's samples follow from the training targets, which it does not keep.")
        rule = self.rule
        return (rule if rule.weights is None else rule.weighted(rule.weights)).draw(counts)


@dataclass(frozen=True, eq=False)
class ImportedBootstrap(Bootstrap):
    """The samples of a forest that scikit-learn grew, which come from NumPy's generator and not from jitree's."""

    has_class_weights: bool = False  # Without y, they cannot be told apart from the sample weights.

    def to_store(self) -> Bootstrap | None:
        return None if self.has_class_weights else self

    def draw(self, counts: np.ndarray) -> Draw:
        raise ValueError("A kernel cannot draw the samples of a forest that scikit-learn grew; fit it with jitree.")

    def counts(self, seed: int) -> np.ndarray:
        generator = np.random.RandomState(seed)
        if self.weights is None:
            rows = generator.randint(0, self.n_rows, self.n_draws)
        else:
            rows = generator.choice(self.n_rows, self.n_draws, p=self.weights / self.weights.sum())
        return np.bincount(rows, minlength=self.n_rows).astype(np.uint32)
