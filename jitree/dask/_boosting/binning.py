"""Turning a partition into binned rows, and dealing those into folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitree.dask._boosting.blocks import BinnedBlock
from jitree.dask._samples import Sampler, SampleRows
from jitree.data.copies import find_copies, row_hashes
from jitree.data.findings import Findings
from jitree.growing.boosting.bins import BinMatrix, BinnedFeature
from jitree.growing.boosting.categories import N_ENCODING_FOLDS, CategoricalColumn
from jitree.growing.boosting.scaling import RowTargets, TargetScaling
from jitree.growing.training import Training
from jitree.kernels.boosting.state import HELD_OUT, TRAINING


class PartitionRows(NamedTuple):
    """A partition's rows that have weight, in the kernels' units."""

    X: np.ndarray
    targets: RowTargets
    weights: np.ndarray
    is_held_out: np.ndarray  # by the search
    folds: np.ndarray  # of the target encodings
    order: np.ndarray  # in which they go into a block


def _mixed(hashes: np.ndarray, others: np.ndarray | np.int64) -> np.ndarray:
    """Return new hashes that depend on both."""
    return pd.util.hash_array(pd.util.hash_array(hashes).view(np.int64) + others).view(np.int64)


def natural_repeats(sample: Training) -> np.ndarray | None:
    """Return the hashes of the rows that repeat without being copies, or None if the sample has no copies at all."""
    originals = find_copies(sample.X, sample.y)
    if originals is None:
        return None
    hashes = row_hashes(sample.X, rounds=True)
    is_natural = pd.Series(hashes).duplicated().to_numpy() & (originals == np.arange(len(hashes)))
    return np.unique(hashes[is_natural])


@dataclass(frozen=True, eq=False)
class PartitionReader:
    """All that a worker needs to read a partition."""

    sampler: Sampler
    scaling: TargetScaling
    offset: int | None
    weight_unit: float | None  # None if the rows have no weights
    n_parts: int  # The search holds out one row in so many.
    natural_repeats: np.ndarray | None
    seed: int

    def _order_and_keys(self, table: SampleRows, partition: int) -> tuple[np.ndarray, np.ndarray]:
        """Return an order of the rows, and a random number for each, both of which follow from their values alone.

        After a join or a shuffle, Dask may give a partition's rows in another order each time that it computes them.
        The copies of a row share their number, in whichever partitions they are.
        """
        hashes = _mixed(row_hashes(table.X), row_hashes(np.column_stack([table.y, table.weights])))
        order = hashes.argsort()
        in_order = hashes[order]
        n_equal_before = np.empty(len(order), np.int64)
        n_equal_before[order] = np.arange(len(order)) - in_order.searchsorted(in_order)
        keys = _mixed(hashes, n_equal_before + (partition << 32))
        if self.natural_repeats is not None:
            of_features = row_hashes(table.X, rounds=True)
            keys = np.where(np.isin(of_features, self.natural_repeats), keys, of_features)
        return order, _mixed(keys, np.int64(self.seed))

    def read(self, X: Any, y: Any, weights: Any, partition: int) -> PartitionRows:
        table = self.sampler.weighted_rows(X, y, weights, partition, Findings())
        offsets = None if self.offset is None else table.X[:, self.offset].astype(np.float64)
        targets = self.scaling.scaled(RowTargets(table.y[:, 0].astype(np.float64), offsets, len(table.y)))
        order, keys = self._order_and_keys(table, partition)
        quotients, parts = np.divmod(keys, self.n_parts)
        scaled_weights = table.weights / (self.weight_unit or 1.0)
        return PartitionRows(table.X, targets, scaled_weights, parts == 0, quotients % N_ENCODING_FOLDS, order)


class BinLine(NamedTuple):
    """How one line of a block's bins is filled."""

    feature: BinnedFeature
    # For categories, a training row's bin by its fold and code, since it must not count its own row or its own target.
    # If the fold makes no difference, there is only one.
    training_bins: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Binner:
    """The features of one run. Its method is run as a task."""

    lines: Sequence[BinLine]  # the fixed features, and then each margin's target encodings
    n_fixed: int
    categorical: Mapping[int, CategoricalColumn]
    holds_out: bool

    @property
    def features(self) -> list[BinnedFeature]:
        return [line.feature for line in self.lines]

    def _bins(self, rows: PartitionRows, is_held_out: np.ndarray) -> np.ndarray:
        matrix = BinMatrix(self.features, len(rows.X), 1)
        matrix.bin_numbers(rows.X, 0)
        codes = {position: column.codes_of(rows.X[:, position]) for position, column in self.categorical.items()}
        for index, (feature, training_bins) in enumerate(self.lines):
            if training_bins is None or feature.bin_of is None:
                continue
            own_codes = codes[feature.column]
            bins = training_bins[rows.folds % len(training_bins), own_codes]
            if index >= self.n_fixed:  # A held-out row has no part in the target encodings, but it has in the counts.
                bins[is_held_out] = feature.bin_of[own_codes[is_held_out]]
            matrix.by_feature[index] = bins
        return matrix.by_feature

    def binned(self, reader: PartitionReader, X: Any, y: Any, weights: Any, partition: int) -> BinnedBlock:
        rows = reader.read(X, y, weights, partition)
        is_held_out = rows.is_held_out & self.holds_out
        roles = np.where(is_held_out, HELD_OUT, TRAINING).astype(np.uint8)
        targets, offsets, n_rows = rows.targets
        target = reader.sampler.target
        if target.classes:
            targets = targets.astype(np.min_scalar_type(target.n_classes[0]))
        own_weights = None if reader.weight_unit is None else rows.weights
        starts = None if offsets is None else offsets[None]
        return BinnedBlock(n_rows, self._bins(rows, is_held_out), targets, roles, own_weights, starts).take(rows.order)
