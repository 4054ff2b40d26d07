"""Drawing each tree's sample from all the partitions of a Dask table.

The sample is stratified by partition, and is made in four steps:

1. The client shares each tree's draws among the partitions, in proportion to their mass (`quotas`).
2. One task for each partition draws rows for all the trees, and encodes only those rows (`Sampler.pool`).
3. One task for each tree and partition takes that tree's rows out of the pool (`Sampler.piece`).
4. The task that grows a tree joins its pieces (`Sampler.training`).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jitree.dask._census import Census, checked_weights
from jitree.data.features import FeatureMap
from jitree.data.targets import Target
from jitree.data.values import native
from jitree.data.weights import class_weights
from jitree.growing.training import Training


class SampleRows(NamedTuple):
    """Some rows of one partition, encoded."""

    X: Any
    y: np.ndarray
    weights: np.ndarray


class Pool(NamedTuple):
    """The rows of one partition that any tree drew."""

    rows: SampleRows
    draws: list[np.ndarray]  # for each tree, positions in `rows`, with repeats


def weights_of_classes(class_weight: Any, target: Target, census: Census) -> list[np.ndarray]:
    """Return the weight of each class, for each output. "balanced" balances the whole table, not a partition."""
    if class_weight is None:
        return []
    rules: list[Any]  # one for each output
    if isinstance(class_weight, str):
        rules = [class_weight] * target.n_outputs
    elif isinstance(class_weight, Mapping):
        rules = [class_weight]
    else:
        rules = class_weight
    if len(rules) != target.n_outputs:
        raise ValueError(f"class_weight should be a list with a dict for each of the {target.n_outputs} outputs.")
    by_output = []
    for rule, labels, tally in zip(rules, target.classes or (), census.outputs.values(), strict=True):
        # `class_weights` weighs rows, so it is given one row for each class, with that class's total weight.
        codes = np.arange(len(labels))[:, None]
        totals = np.array([tally.weight[native(label)] for label in labels], np.float64)
        by_output.append(class_weights(rule, Target((labels,), 1), codes, totals))
    return by_output


def quotas(masses: np.ndarray, n_draws: int, seed: int) -> np.ndarray:
    """Return how many of a tree's draws fall in each partition.

    This is systematic sampling: each partition gets its share of `n_draws`, rounded up or down at random.
    """
    cumulative = np.cumsum(masses)
    offset = np.random.default_rng(seed).random()
    ends = np.floor(cumulative / cumulative[-1] * n_draws + offset)
    return np.diff(np.minimum(ends, n_draws), prepend=0).astype(np.int64)


def _take_rows(X: Any, rows: np.ndarray) -> Any:
    """Return these rows of a frame, a sparse matrix or an array."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if sparse.issparse(X):
        return X.tocsr()[rows]
    return X[rows]


@dataclass(frozen=True, eq=False)
class Sampler:
    """All that a worker needs to draw and encode rows. Its methods are run as tasks."""

    features: FeatureMap
    target: Target
    class_weights: list[np.ndarray]  # from `weights_of_classes`
    # If true, rows are drawn with replacement, in proportion to their weights. Otherwise they are drawn evenly, without
    # replacement, and keep their weights.
    bootstrap: bool
    balanced: bool  # Each sample is reweighted so that its classes weigh the same, for "balanced_subsample".

    def _encode_and_weight(self, y: Any, weights: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return a partition's encoded targets, and its sample weights times class weights."""
        encoded_y = self.target.encode(y, y.shape[0])
        weights = checked_weights(weights, y.shape[0])
        if self.target.classes is not None and (encoded_y < 0).any():
            raise ValueError("y gave other classes when it was computed again. Persist the table first.")
        for by_class, codes in zip(self.class_weights, encoded_y.T, strict=False):
            weights *= by_class[codes.astype(np.intp)]
        return encoded_y, weights

    def mass(self, y: Any, weights: Any) -> float:
        """Return what a partition's share of the draws is proportional to: its weight, or its rows that have any."""
        _, weights = self._encode_and_weight(y, weights)
        return float(weights.sum() if self.bootstrap else np.count_nonzero(weights))

    def _draw(self, weights: np.ndarray, partition: int, seeds: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
        """Return the rows that each tree draws from a partition with these weights, with repeats."""
        candidates = np.flatnonzero(weights)
        is_even = not self.bootstrap or weights[candidates].min() == weights.max()
        cumulative = np.cumsum(weights[candidates])
        draws = []
        for seed, count in zip(seeds.tolist(), counts.tolist(), strict=True):
            rng = np.random.default_rng([seed, partition])
            if is_even:
                # A quota that was rounded up can exceed the partition's rows.
                with_replacement = self.bootstrap or count > len(candidates)
                picks = rng.choice(len(candidates), count, replace=with_replacement)
            else:
                picks = np.searchsorted(cumulative, np.sort(rng.random(count)) * cumulative[-1])
            draws.append(candidates[picks].astype(np.int32))
        return draws

    def pool(self, X: Any, y: Any, weights: Any, partition: int, seeds: np.ndarray, counts: np.ndarray) -> Pool:
        """Draw from the partition with this number: `counts[i]` rows for the tree whose seed is `seeds[i]`."""
        y, weights = self._encode_and_weight(y, weights)
        draws = self._draw(weights, partition, seeds, counts)
        is_drawn = np.zeros(len(y), bool)
        for rows in draws:
            is_drawn[rows] = True
        kept = np.flatnonzero(is_drawn)
        position_in_pool = np.cumsum(is_drawn, dtype=np.int32) - 1
        inputs = self.features.inputs.encode(_take_rows(X, kept))
        pooled = SampleRows(self.features.apply(inputs), y[kept], weights[kept])
        return Pool(pooled, [position_in_pool[rows] for rows in draws])

    def piece(self, pool: Pool, tree: int) -> SampleRows:
        """Return one tree's distinct rows of a pool. In a bootstrap, a row weighs the number of times it was drawn."""
        rows, counts = np.unique(pool.draws[tree], return_counts=True)
        weights = counts.astype(np.float64) if self.bootstrap else pool.rows.weights[rows]
        return SampleRows(pool.rows.X[rows], pool.rows.y[rows], weights)

    def training(self, pieces: list[SampleRows]) -> Training:
        """Join one tree's pieces into its training table."""
        tables = [piece.X for piece in pieces]
        X = sparse.vstack(tables, "csr") if sparse.issparse(tables[0]) else np.concatenate(tables)
        y = np.concatenate([piece.y for piece in pieces])
        weights = np.concatenate([piece.weights for piece in pieces])
        if self.balanced:
            weights *= class_weights("balanced", self.target, y, weights)
        return Training(self.features, self.target, X, y, weights)
