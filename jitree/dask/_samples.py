"""Drawing each tree's sample from all the partitions of a Dask table.

The sample is stratified by partition, and is made in four steps:

1. The client shares each tree's draws among the partitions, in proportion to their mass (`quotas`).
2. One task for each partition draws rows for all the trees, and keeps only those rows, encoded (`Sampler.pool`).
3. One task for each tree and partition takes that tree's rows out of the pool (`Sampler.piece`).
4. The task that grows a tree joins its pieces (`Sampler.training`).
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jitree.dask._census import Census, labelled_rows
from jitree.dask._encoding import encode_partition
from jitree.dask._row_sample import take_rows
from jitree.data.cells import Coded
from jitree.data.column import Column
from jitree.data.features import FeatureMap
from jitree.data.findings import Findings
from jitree.data.outputs import as_numbers
from jitree.data.schema import Encoded
from jitree.data.targets import Outputs, Target
from jitree.data.weights import class_weights
from jitree.growing.training import Training


class SampleRows(NamedTuple):
    """Some rows of one partition, encoded."""

    X: Any
    y: np.ndarray
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> "SampleRows":
        return SampleRows(self.X[rows], self.y[rows], self.weights[rows])


class Pool(NamedTuple):
    """The rows of one partition that any tree drew."""

    rows: SampleRows
    draws: list[np.ndarray]  # for each tree, positions in `rows`, with repeats
    findings: Findings  # of the whole partition, drawn or not


class HeldOutScores(NamedTuple):
    """The cross-fitted word scores of the rows from which the words were learnt. To the others, the words are new."""

    first_rows: np.ndarray  # each partition's first row, among the table's rows that have a target
    rows: np.ndarray  # likewise numbered, in ascending order
    features: list[int]  # the scores' positions
    values: np.ndarray  # (rows, features)

    def write(self, table: Any, partition: int, rows: np.ndarray) -> None:
        """Put the scores into the features of these rows of a partition."""
        _, places, own = np.intersect1d(self.first_rows[partition] + rows, self.rows, return_indices=True)
        table[places[:, None], self.features] = self.values[own]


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
    for rule, labels, tally in zip(rules, target.classes or (), census.class_weights.values(), strict=True):
        # `class_weights` weighs rows, so it is given one row for each class, with that class's total weight.
        codes = np.arange(len(labels))[:, None]
        one_output = replace(target, classes=(labels,), n_outputs=1, names=None)
        by_output.append(class_weights(rule, one_output, codes, class_totals(one_output, tally)))
    return by_output


def class_totals(one_output: Target, by_label: Counter) -> np.ndarray:
    """Return each class's total, from that of each of its spellings."""
    spellings = Outputs([Coded(list(by_label), np.arange(len(by_label)))], None, None)
    codes = one_output.encode(spellings, len(by_label))[:, 0].astype(np.intp)
    return np.bincount(codes, list(by_label.values()), one_output.n_classes[0])


def quotas(masses: np.ndarray, n_draws: int, seed: int) -> np.ndarray:
    """Return how many of a tree's draws fall in each partition.

    This is systematic sampling: each partition gets its share of `n_draws`, rounded up or down at random.
    """
    cumulative = np.cumsum(masses)
    offset = np.random.default_rng(seed).random()
    ends = np.floor(cumulative / cumulative[-1] * n_draws + offset)
    return np.diff(np.minimum(ends, n_draws), prepend=0).astype(np.int64)


def _require_empty(inputs: Encoded, labelled: np.ndarray, partition: int) -> None:
    """Raise ValueError if a row without a target has any input. A wholly empty row is only skipped."""
    unlabelled = np.delete(np.arange(inputs.shape[0]), labelled)
    if isinstance(inputs, np.ndarray):
        unlabelled = unlabelled[~np.isnan(inputs[unlabelled]).all(axis=1)]
    if len(unlabelled):
        raise ValueError(
            f"Input y contains NaN (a missing target) at row {unlabelled[0]} of partition {partition}. Drop the rows "
            "with no target."
        )


@dataclass(frozen=True, eq=False)
class Sampler:
    """All that a worker needs to draw and encode rows. Its methods are run as tasks."""

    features: FeatureMap
    target: Target
    output_columns: list[Column]  # how a regressor's outputs are spelt
    class_weights: list[np.ndarray]  # from `weights_of_classes`
    # If true, rows are drawn with replacement, in proportion to their weights. Otherwise they are drawn evenly, without
    # replacement, and keep their weights.
    bootstrap: bool = False
    balanced: bool = False  # Each sample is reweighted so that its classes weigh the same, for "balanced_subsample".
    held_out_scores: HeldOutScores | None = None

    def _encode_targets(self, outputs: Outputs, n_rows: int) -> np.ndarray:
        if self.target.classes is not None:
            return self.target.encode(outputs, n_rows)
        return np.column_stack(list(map(as_numbers, outputs.cells, self.output_columns)))

    def _encode_and_weight(self, y: Any, weights: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a partition's rows that have a target, those targets, and their sample weights times class weights."""
        rows, outputs, weights = labelled_rows(y, weights)
        encoded_y = self._encode_targets(outputs, len(rows))
        if self.target.classes is not None and (encoded_y < 0).any():
            raise ValueError("y gave other classes when it was computed again. Persist the table first.")
        for by_class, codes in zip(self.class_weights, encoded_y.T, strict=False):
            weights *= by_class[codes.astype(np.intp)]
        return rows, encoded_y, weights

    def encoded_inputs(self, X: Any, y: Any) -> Training:
        """Return those of some rows that have a target, as a table whose features are its inputs."""
        rows, encoded_y, weights = self._encode_and_weight(y, None)
        features, inputs = encode_partition(self.features, X, "the model", Findings())
        return Training(FeatureMap(features.inputs), self.target, take_rows(inputs, rows), encoded_y, weights)

    def mass(self, y: Any, weights: Any) -> float:
        """Return what a partition's share of the draws is proportional to: its weight, or its rows that have any."""
        _, _, weights = self._encode_and_weight(y, weights)
        return float(weights.sum() if self.bootstrap else np.count_nonzero(weights))

    def _draw(self, weights: np.ndarray, partition: int, seeds: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
        """Return the rows that each tree draws from a partition with these weights, with repeats."""
        if not counts.any():
            return [np.empty(0, np.int32)] * len(seeds)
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

    def _features_of(self, X: Any, labelled: np.ndarray, kept: np.ndarray, partition: int, findings: Findings) -> Any:
        """Return the features of some of a partition's rows. `kept` are their positions among the `labelled` rows."""
        features, inputs = encode_partition(self.features, X, "the model", findings)
        _require_empty(inputs, labelled, partition)
        table = features.apply(inputs if len(kept) == inputs.shape[0] else take_rows(inputs, labelled[kept]))
        if self.held_out_scores:
            self.held_out_scores.write(table, partition, kept)
        return table

    def weighted_rows(self, X: Any, y: Any, weights: Any, partition: int, findings: Findings) -> SampleRows:
        """Return all the rows that have weight, of the partition with this number."""
        labelled, y, weights = self._encode_and_weight(y, weights)
        kept = np.flatnonzero(weights)
        return SampleRows(self._features_of(X, labelled, kept, partition, findings), y[kept], weights[kept])

    def pool(self, X: Any, y: Any, weights: Any, partition: int, seeds: np.ndarray, counts: np.ndarray) -> Pool:
        """Draw from the partition with this number: `counts[i]` rows for the tree whose seed is `seeds[i]`."""
        labelled, y, weights = self._encode_and_weight(y, weights)
        draws = self._draw(weights, partition, seeds, counts)
        is_drawn = np.zeros(len(y), bool)
        for rows in draws:
            is_drawn[rows] = True
        kept = np.flatnonzero(is_drawn)
        position_in_pool = np.cumsum(is_drawn, dtype=np.int32) - 1
        findings = Findings()
        pooled = SampleRows(self._features_of(X, labelled, kept, partition, findings), y[kept], weights[kept])
        return Pool(pooled, [position_in_pool[rows] for rows in draws], findings)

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
