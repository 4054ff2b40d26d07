"""Drawing each tree's rows from all the partitions of a table. This runs on the workers, apart from `quotas`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jitree.dask._census import Census, checked_weights
from jitree.data.features import FeatureMap
from jitree.data.targets import Target, class_weights
from jitree.data.values import native
from jitree.growing.training import Training


class SampleRows(NamedTuple):
    X: Any  # encoded
    y: np.ndarray
    weights: np.ndarray


class Pool(NamedTuple):
    """The rows of one partition that any tree drew."""

    rows: SampleRows
    draws: list[np.ndarray]  # for each tree, positions in `rows`, with repeats


def weights_of_classes(class_weight: Any, target: Target, census: Census) -> list[np.ndarray]:
    """For each output, the weight of each class. "balanced" balances the whole table, not a partition."""
    if class_weight is None:
        return []
    if isinstance(class_weight, str):
        class_weight = [class_weight] * target.n_outputs
    given = [class_weight] if isinstance(class_weight, Mapping) else class_weight
    if len(given) != target.n_outputs:
        raise ValueError(f"class_weight should be a list with a dict for each of the {target.n_outputs} outputs.")
    found = []
    for rule, labels, tally in zip(given, target.classes or (), census.outputs.values(), strict=True):
        totals = np.array([tally.weight[native(label)] for label in labels], np.float64)
        found.append(class_weights(rule, Target((labels,), 1), np.arange(len(labels))[:, None], totals))
    return found


def quotas(masses: np.ndarray, n_draws: int, seed: int) -> np.ndarray:
    """How many of a tree's draws fall in each partition: its share, rounded up or down at random."""
    reached = np.cumsum(masses)
    ends = np.floor(reached / reached[-1] * n_draws + np.random.default_rng(seed).random())
    return np.diff(np.minimum(ends, n_draws), prepend=0).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Sampler:
    features: FeatureMap
    target: Target
    class_weights: list[np.ndarray]
    bootstrap: bool  # draw with replacement and by weight; or else each row at most once, keeping its weight
    balanced: bool  # reweigh each sample so that its classes weigh the same

    def _weighed(self, y: Any, weights: Any) -> tuple[np.ndarray, np.ndarray]:
        codes = self.target.encode(y, y.shape[0])
        weights = checked_weights(weights, y.shape[0])
        if self.target.classes is not None and (codes < 0).any():
            raise ValueError("y gave other classes when it was computed again. Persist the table first.")
        for by_class, labels in zip(self.class_weights, codes.T, strict=False):
            weights *= by_class[labels.astype(np.intp)]
        return codes, weights

    def mass(self, y: Any, weights: Any) -> float:
        """A partition's claim on the draws."""
        weights = self._weighed(y, weights)[1]
        return float(weights.sum() if self.bootstrap else np.count_nonzero(weights))

    def pool(self, X: Any, y: Any, weights: Any, number: int, seeds: np.ndarray, counts: np.ndarray) -> Pool:
        """Draw `counts` rows for the trees with `seeds`, from the partition with this number."""
        y, weights = self._weighed(y, weights)
        candidates = np.flatnonzero(weights)
        is_even = not self.bootstrap or weights[candidates].min() == weights.max()
        reached = np.cumsum(weights[candidates])
        draws = []
        drawn = np.zeros(len(y), bool)
        for seed, count in zip(seeds.tolist(), counts.tolist(), strict=True):
            rng = np.random.default_rng([seed, number])
            if is_even:
                picks = rng.choice(len(candidates), count, replace=self.bootstrap or count > len(candidates))
            else:
                picks = np.searchsorted(reached, np.sort(rng.random(count)) * reached[-1])
            draws.append(candidates[picks].astype(np.int32))
            drawn[draws[-1]] = True
        kept = np.flatnonzero(drawn)
        position = np.cumsum(drawn, dtype=np.int32) - 1
        inputs = self.features.inputs.encode(
            X.iloc[kept] if hasattr(X, "iloc") else X.tocsr()[kept] if sparse.issparse(X) else X[kept]
        )
        return Pool(SampleRows(self.features.apply(inputs), y[kept], weights[kept]), [position[rows] for rows in draws])

    def piece(self, pool: Pool, tree: int) -> SampleRows:
        """One tree's distinct rows. In a bootstrap, a row weighs the number of times that it was drawn."""
        rows, counts = np.unique(pool.draws[tree], return_counts=True)
        weights = counts.astype(np.float64) if self.bootstrap else pool.rows.weights[rows]
        return SampleRows(pool.rows.X[rows], pool.rows.y[rows], weights)

    def training(self, pieces: list[SampleRows]) -> Training:
        tables, ys, weights = zip(*pieces, strict=True)
        X = sparse.vstack(tables, "csr") if sparse.issparse(tables[0]) else np.concatenate(tables)
        y = np.concatenate(ys)
        weight = np.concatenate(weights)
        if self.balanced:
            weight *= class_weights("balanced", self.target, y, weight)
        return Training(self.features, self.target, X, y, weight)
