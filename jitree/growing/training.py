"""`Training`, the encoded table that a learner is given, and `Learner`, the interface that grows trees from it."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from jitree._cached import cached_property
from jitree.data.censoring import LifeTable
from jitree.data.copies import find_copies, first_of_each, joined_groups
from jitree.data.features import FeatureMap
from jitree.data.rows import ALL_ROWS, KeptRows
from jitree.data.schema import Encoded
from jitree.data.targets import Target
from jitree.model.flat_tree import FlatTree


@dataclass(frozen=True, eq=False)
class Training:
    """A table that is encoded and ready to grow trees on."""

    features: FeatureMap  # how the user's columns became the columns of X
    target: Target  # how the user's labels became y
    X: Encoded  # (rows, features), dense or sparse
    y: np.ndarray  # (rows, outputs), as float64; class codes for a classifier, which boosting narrows to uint16
    weights: np.ndarray | None  # sample weights times class weights; a row of weight 0 takes no part
    codes: dict[int | None, Any] | None = None  # if given, a cache of the ranked table between fits, by `max_bins`
    # Each row's group code. The rows of a group are drawn and held out together. They are copies of each other (see
    # data/copies.py), or are in one of the user's `given_groups`.
    groups: np.ndarray | None = None
    kept: KeptRows = ALL_ROWS  # which of the user's rows these are
    given_groups: np.ndarray | None = None
    sample_weights: np.ndarray | None = None  # without the class weights; only `fit_forest` reads them
    uncrossed: Encoded | None = None  # X with the model's own word scores, if X has cross-fitted ones

    @property
    def as_scored(self) -> Encoded:
        """The features that the fitted model will give these rows, by which it can recognise them."""
        return self.X if self.uncrossed is None else self.uncrossed

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_classes(self) -> np.ndarray:
        return self.target.n_classes

    @property
    def has_weight(self) -> np.ndarray:
        """A mask of the rows whose weight is above 0."""
        return np.ones(self.n_rows, bool) if self.weights is None else self.weights > 0

    @property
    def n_weighted(self) -> int:
        """The number of rows whose weight is above 0."""
        return self.n_rows if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def first_in_group(self) -> np.ndarray:
        """For each row, the position of the first row of its group."""
        if self.groups is None:
            return np.arange(self.n_rows)
        codes = pd.factorize(self.groups)[0]
        return first_of_each(codes)[codes]

    def with_copies_grouped(self, n_threads: int) -> "Training":
        """Return this table with the copies of each row in one group."""
        X: Any = self.X
        if self.features.is_identity and self.features.text_columns:
            # Like measurements, and unlike categories, texts are a few of all that there could be. Fractions say so.
            X = X.astype(np.float64)
            X[:, list(self.features.text_columns)] += 0.5
        originals = find_copies(X, self.y, self.weights, n_threads)
        return self if originals is None else replace(self, groups=joined_groups(self.groups, originals))

    def weightless_copies(self) -> np.ndarray:
        """Return a mask of the rows that have no weight, and so no group, but whose copies a model has learnt."""
        has_weight = self.has_weight
        originals = None if has_weight.all() else find_copies(self.X, self.y)
        return ~has_weight & (originals is not None and np.isin(originals, originals[has_weight]))

    @cached_property
    def life_table(self) -> LifeTable:
        """The hazards of a survival target."""
        return LifeTable.of(self.y[:, 0], self.weights)

    def with_labels(self, labels: np.ndarray) -> "Training":
        """Return a table for regression on these numbers, one for each row, in place of survival times."""
        return replace(self, target=self.target.as_regression, y=labels[:, None])

    def without_censoring(self) -> "Training":
        """Return this table with any survival times replaced by their log-rank scores, for code that averages y."""
        if not self.target.is_survival:
            return self
        return self.with_labels(self.life_table.log_rank_scores())

    def take(self, rows: np.ndarray) -> "Training":
        """Return a table of only these rows, without the cache in `codes`."""
        X = self.X[rows] if isinstance(self.X, np.ndarray) else self.X.tocsr()[rows]
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        given_groups = None if self.given_groups is None else self.given_groups[rows]
        return Training(self.features, self.target, X, self.y[rows], weights, groups=groups, given_groups=given_groups)


class Learner(Protocol):
    """A learner is set up once for a table. Each tree then depends only on its seed, not on threads or other trees."""

    def grow(self, seeds: np.ndarray) -> list[FlatTree]:
        """Grow a tree for each seed, several at a time."""

    def grow_one(self, seed: int) -> FlatTree:
        """Grow one tree with all the threads, and number its nodes depth first."""
