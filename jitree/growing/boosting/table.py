"""The binned table that all the runs of a fit share, and its folds.

Most features are *fixed*: they are binned once. A target encoding must not see held-out rows' targets, so each fold has
its own, and one for each class if there are more than two.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitree.data.calendar import Weekday
from jitree.growing.boosting.bins import BinMatrix, BinnedFeature, histogram_size, in_layout_order, numeric_features
from jitree.growing.boosting.categories import N_ENCODING_FOLDS, CategoricalColumn, FeatureBins
from jitree.growing.boosting.interactions import PathRule, path_rule
from jitree.growing.boosting.options import LearnerOptions
from jitree.growing.boosting.row_weights import winsorised
from jitree.growing.boosting.scaling import RowTargets, TargetScaling
from jitree.growing.boosting.sparse_bins import SparseFeatures
from jitree.growing.training import Training
from jitree.kernels.boosting.sparse_state import SparseBins
from jitree.kernels.boosting.state import GROUP_SIZE, HELD_OUT, TRAINING, UNUSED, FeatureGroup
from jitree.kernels.runtime.spans import scratch

# Threads share out the rows by shards.
_MIN_SHARD_ROWS = 4096  # A smaller table is one shard.
_MAX_SHARDS = 64

_Layout = tuple[Sequence[BinnedFeature | None], list[FeatureGroup]]  # As the first two fields of a `Fold`.


class Fold(NamedTuple):
    """One division of the table's rows into training rows and held-out rows, with the features for it."""

    # Eight for each group, with None where a group is not full. If the margins' differ, each has its own in turn.
    features: Sequence[BinnedFeature | None]
    groups: list[FeatureGroup]  # For each margin in turn. A sparse table has `BoostingTable.sparse` instead.
    roles: np.ndarray  # UNUSED, TRAINING or HELD_OUT, for each row.
    weights: np.ndarray  # For each row, or empty if all are 1. The held-out rows' are winsorised.
    n_training: int
    # These two have a number for the training rows, and one for the held-out rows.
    total_weights: np.ndarray
    omitted_sums: np.ndarray  # The weighted sum of the loss's terms that the kernels leave out.
    is_feature: np.ndarray  # These two are the table's, without any features that this fold must not test.
    path_rule: PathRule | None


def in_whole_groups(columns: np.ndarray) -> np.ndarray:
    return np.pad(columns, (0, -len(columns) % GROUP_SIZE), constant_values=-1)


class BoostingTable:
    """The rows of a fit, in the kernels' units.

    `parts` are the training table and any validation table, whose rows follow each other here. `rows` and `weights`
    cover both; the weights are about 1 for a row, or None if all are 1. The offset's column is not binned, nor is one
    that screening has dropped, so no tree can test them.
    """

    def __init__(
        self,
        parts: list[Training],
        rows: RowTargets,
        weights: np.ndarray | None,
        scaling: TargetScaling,
        options: LearnerOptions,
    ) -> None:
        self.scaling = scaling
        self._options = options
        self.n_threads = options.n_threads
        self.head_start = options.head_start
        self.n_rows = sum(part.n_rows for part in parts)
        self._first_validation_row = parts[0].n_rows
        self._classifies = bool(parts[0].target.classes)
        self._groups = parts[0].groups if len(parts) == 1 else None  # Validation rows have none.
        self.n_shards = min(max(self.n_rows // _MIN_SHARD_ROWS, 1), _MAX_SHARDS)
        self.shard_size = 8 * math.ceil(self.n_rows / (8 * self.n_shards))  # A whole number of SIMD vectors.
        self.n_padded_rows = self.n_shards * self.shard_size

        rows = scaling.scaled(rows)
        self.y = self._padded(rows.y)
        self.rows = rows._replace(y=self.y[: self.n_rows])
        self.weights = np.empty(0) if weights is None else self._padded(weights)
        self._has_weight = np.ones(self.n_rows, bool) if weights is None else weights > 0

        self._features = parts[0].features
        self._is_kept: np.ndarray = np.ones(self._features.n_features, bool)
        if options.kept_features is not None:
            self._is_kept = np.any(options.kept_features, axis=0)
        self.sparse: SparseBins | None = None
        self._target_encoded: list[CategoricalColumn] = []
        columns = self._bin_dense(parts) if isinstance(parts[0].X, np.ndarray) else self._bin_sparse(parts)
        self._columns = columns
        self.n_groups = len(columns) // GROUP_SIZE  # For one margin.
        # These two have an item for each lane of each of those groups.
        self.is_feature = (columns >= 0).view(np.uint8)
        self.directions = (options.directions[columns] * self.is_feature).astype(np.float32)
        self.is_constrained = bool(options.directions.any())
        self.path_rule = self._path_rule(columns)

    def _path_rule(self, columns: np.ndarray) -> PathRule | None:
        constraint = self._options.interactions
        return None if constraint is None else path_rule(constraint, self._features, columns)

    @property
    def fixed_features(self) -> list[BinnedFeature]:
        return [feature for feature in self._fixed[0] if feature]

    def _padded(self, values: np.ndarray) -> np.ndarray:
        padded = scratch(self.n_padded_rows, values.dtype)
        padded[: len(values)] = values
        return padded

    def _categorical_columns(self, parts: list[Training]) -> list[CategoricalColumn]:
        has_weight = self._has_weight[: self._first_validation_row]
        columns = []
        features = parts[0].features
        for column, n_categories in enumerate(features.n_categories.tolist()):
            if n_categories and self._is_kept[column]:
                values = np.concatenate([part.X[:, column] for part in parts])
                n_codes = int(features.schema.n_codes[column])
                # Neighbouring weekdays are alike, and a search of their subsets overfits a table of a few weeks.
                have_order = isinstance(features[column].transform, Weekday)
                columns.append(CategoricalColumn(column, n_categories, n_codes, values, has_weight, have_order))
        return columns

    def _to_bin(self, training: Training) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, int]:
        """Return the numeric columns, the rows that decide their cuts, any weights, and the most bins."""
        columns = np.flatnonzero((training.features.n_categories == 0) & self._is_kept)
        rows = np.flatnonzero(self._has_weight[: self._first_validation_row])
        weights = self.weights if len(self.weights) else None
        return columns[columns != self._options.offset], rows, weights, self._options.max_bins

    def _bin_sparse(self, parts: list[Training]) -> np.ndarray:
        """Bin the rows, and return the column of each of one margin's features, with -1 where a group is not full."""
        tables = [part.X for part in parts]
        features = SparseFeatures(tables, *self._to_bin(parts[0]), self.n_padded_rows, self.n_threads)
        self._fixed: _Layout = features, []
        self.sparse = features.bins
        return in_whole_groups(features.columns)

    def _bin_dense(self, parts: list[Training]) -> np.ndarray:
        """Do the same for a dense training table, whose target encodings come last."""
        parts = [part if isinstance(part.X, np.ndarray) else replace(part, X=part.X.toarray()) for part in parts]
        self.categorical = categorical = self._categorical_columns(parts)
        self._fixed = self._bin_fixed_features(parts, categorical)
        self._target_encoded = [column for column in categorical if column.has_target_encoding]
        fixed = [feature.column if feature else -1 for feature in self._fixed[0]]
        return in_whole_groups(np.array(fixed + [encoded.column for encoded in self._target_encoded]))

    def _numeric_features(self, training: Training) -> list[BinnedFeature]:
        """Bin the numeric columns.

        A date gets no finer bins at its ends. Every later date falls in its last bin, which must not be a few rows.
        """
        columns, rows, weights, max_bins = self._to_bin(training)
        features = training.features
        dates = [position for position, column in features.inputs.special.items() if column.kind == "datetime"]
        of_date = np.isin(features.first_sources[columns], dates)
        binned = numeric_features(training.X, columns[~of_date], rows, weights, max_bins, self.n_threads)
        if of_date.any():
            binned += numeric_features(
                training.X, columns[of_date], rows, weights, max_bins, self.n_threads, has_tails=False
            )
        return binned

    def _bin_fixed_features(self, parts: list[Training], categorical: list[CategoricalColumn]) -> _Layout:
        binned: list[tuple[BinnedFeature, np.ndarray | None]] = []
        for column in categorical:
            binned += column.fixed_features()
        for feature in self._numeric_features(parts[0]):
            binned.append((feature, None))
        return self._lay_out(in_layout_order(binned), parts, histogram_offset=0)

    def _lay_out(
        self, binned: Sequence[tuple[BinnedFeature, np.ndarray | None]], parts: list[Training], histogram_offset: int
    ) -> _Layout:
        """Store features in groups. Each comes with its rows' bins, or with None if it is to be binned from `parts`."""
        features = [feature for feature, _ in binned]
        matrix = BinMatrix(features, self.n_padded_rows, self.n_threads)
        first_row = 0
        for part in parts:
            matrix.bin_numbers(part.X, first_row)
            first_row += part.n_rows
        for index, (_, bins) in enumerate(binned):
            if bins is not None:
                matrix.by_feature[index, : self.n_rows] = bins
        padding = [None] * (-len(features) % GROUP_SIZE)
        return [*features, *padding], matrix.groups(self._options.directions, histogram_offset)

    def folds(self, get_fold_keys: Callable[[], np.ndarray], pairs: Sequence[tuple[Any, Any]]) -> list[Fold]:
        """Return a fold for each pair, which selects rows of the training table to train on, and rows to hold out.

        A row that is in both selections is held out, as are any validation rows. `get_fold_keys` returns the rows'
        `folds.fold_numbers`, and is called only if there is a target encoding to cross-fit.
        """
        all_roles = [self._roles(*pair) for pair in pairs]
        held_out_weights = self._held_out_weights(np.any([roles == HELD_OUT for roles in all_roles], axis=0))
        folds = [self._fold(roles, held_out_weights, get_fold_keys) for roles in all_roles]
        return [self._with_own_features(fold, index) for index, fold in enumerate(folds)]

    def _with_own_features(self, fold: Fold, index: int) -> Fold:
        """Return the fold without the features that were kept only on the evidence of the rows that it holds out."""
        kept = self._options.kept_features
        if kept is None or index >= len(kept) or HELD_OUT not in fold.roles[: self._first_validation_row]:
            return fold
        is_own = kept[index, self._columns] & (self._columns >= 0)
        if not is_own.any():  # The kernels need a feature.
            return fold
        own_columns = np.where(is_own, self._columns, -1)
        return fold._replace(is_feature=is_own.view(np.uint8), path_rule=self._path_rule(own_columns))

    def _roles(self, training_rows: Any, held_out_rows: Any) -> np.ndarray:
        roles = np.full(self.n_rows, HELD_OUT, np.uint8)
        training_table_roles = roles[: self._first_validation_row]
        training_table_roles[:] = UNUSED
        training_table_roles[training_rows] = TRAINING
        training_table_roles[held_out_rows] = HELD_OUT
        roles[~self._has_weight] = UNUSED
        return roles

    def _row_weights(self, padded: np.ndarray) -> np.ndarray:
        return padded[: self.n_rows] if len(padded) else np.broadcast_to(1.0, self.n_rows)

    def _held_out_weights(self, is_held_out: np.ndarray) -> np.ndarray | None:
        """Return the winsorised weights of the rows that some fold holds out, or None if those are their own.

        A few heavy rows would otherwise end the search as soon as chance made their own loss rise.
        """
        all_are_alike = not len(self.weights) and self._groups is None
        if all_are_alike or not is_held_out.any():
            return None
        weights = self._row_weights(self.weights) * is_held_out
        y = self.y[: self.n_rows] if self._classifies else None
        limited = winsorised(weights, y, self._groups)
        return None if limited is weights else limited

    def _fold(
        self, roles: np.ndarray, held_out_weights: np.ndarray | None, get_fold_keys: Callable[[], np.ndarray]
    ) -> Fold:
        is_training = roles == TRAINING
        is_held_out = roles == HELD_OUT
        padded_weights = self.weights
        if held_out_weights is not None:
            padded_weights = self._padded(np.where(is_held_out, held_out_weights, self._row_weights(self.weights)))
        weights = self._row_weights(padded_weights)

        omitted = weights * self.scaling.omitted_terms(self.rows)
        masks = (is_training, is_held_out)
        total_weights = np.array([max(np.sum(weights, where=mask), 1e-300) for mask in masks])
        omitted_sums = np.array([np.sum(omitted, where=mask) for mask in masks])

        features, groups = self._features_of_fold(is_training, get_fold_keys, weights)
        n_training = int(is_training.sum())
        of_rows = self._padded(roles), padded_weights, n_training, total_weights, omitted_sums
        return Fold(features, groups, *of_rows, self.is_feature, self.path_rule)

    def _features_of_fold(
        self, is_training: np.ndarray, get_fold_keys: Callable[[], np.ndarray], weights: np.ndarray
    ) -> _Layout:
        """For each margin in turn, the fixed features and then that margin's target encodings."""
        fixed_features, fixed_groups = self._fixed
        if not self._target_encoded:
            return fixed_features, fixed_groups * self.scaling.n_margins
        features: list[BinnedFeature | None] = []
        groups: list[FeatureGroup] = []
        for margin in range(self.scaling.n_margins):
            encodings = self._target_encodings(margin, np.flatnonzero(is_training), get_fold_keys(), weights)
            encoded_features, encoded_groups = self._lay_out(encodings, [], histogram_size(fixed_groups))
            features += [*fixed_features, *encoded_features]
            groups += fixed_groups + encoded_groups
        return features, groups

    def _target_encodings(
        self, margin: int, rows: np.ndarray, fold_keys: np.ndarray, weights: np.ndarray
    ) -> list[FeatureBins]:
        """Encode by these rows' targets or, if each class has a margin, by whether they are that margin's class."""
        all_targets, factors = self.scaling.encoding_targets(self.rows)
        targets = all_targets[rows]
        if self.scaling.n_margins > 1:
            targets = (targets == margin).astype(np.float64)
        elif self.scaling.loss.is_robust:  # An outlier would move the means, though it hardly moves the predictions.
            targets = pd.Series(targets).rank().to_numpy()
        weights = weights[rows] if factors is None else weights[rows] * factors[rows]
        centred_targets = targets - np.average(targets, weights=weights)
        # The rows held out are chosen by a remainder of their keys too, so a plain remainder would leave some of
        # these folds empty. Adding the quotient shifts the folds along for each ten keys.
        fold_keys = fold_keys[rows]
        folds = (fold_keys + fold_keys // N_ENCODING_FOLDS) % N_ENCODING_FOLDS
        return [column.target_encoding(rows, folds, weights, centred_targets) for column in self._target_encoded]
