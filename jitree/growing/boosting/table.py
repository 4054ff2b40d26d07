"""The rows of a fit as every run reads them, and one way of parting them into those that train and those held out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitree.growing.boosting.bins import Lane, Panels, number_lanes
from jitree.growing.boosting.categories import N_FOLDS, Categories
from jitree.growing.boosting.scaling import TargetScaling
from jitree.growing.training import Training
from jitree.kernels.boosting.state import ABSENT, GROUP, HELD, TRAINS, BinGroup
from jitree.kernels.runtime.spans import scratch

_SHARD_ROWS = 4096
_MOST_SHARDS = 64


class Fold(NamedTuple):
    roles: np.ndarray
    groups: list[BinGroup]  # for each margin in turn
    lanes: list[Lane | None]  # for each place in those
    n_trained: int
    n_held: int
    weights: np.ndarray  # in all, of the rows that train and of those held out
    offsets: np.ndarray  # of those two mean losses


class BoostingTable:
    """Any validation rows come after the training rows. `weights` are both tables', at about 1 for a row."""

    def __init__(
        self,
        parts: list[Training],
        weights: np.ndarray | None,
        scaling: TargetScaling,
        max_bins: int,
        directions: np.ndarray,
        n_threads: int,
    ) -> None:
        training = parts[0]
        self.n_rows = sum(part.n_rows for part in parts)
        self.scaling = scaling
        self.directions = directions
        self.n_threads = n_threads
        self.n_training = training.n_rows
        self.n_shards = min(max(self.n_rows // _SHARD_ROWS, 1), _MOST_SHARDS)
        self.shard_size = 8 * -(-self.n_rows // (8 * self.n_shards))
        self.y = self._padded(scaling.scaled(np.concatenate([part.y[:, 0] for part in parts], dtype=np.float64)))
        self.weights = np.empty(0) if weights is None else self._padded(weights)
        self._has_weight = np.ones(self.n_rows, bool) if weights is None else weights > 0
        trains = self._has_weight[: training.n_rows]
        self._categories = [
            Categories(column, count, np.concatenate([part.X[:, column] for part in parts]), trains)
            for column, count in enumerate(training.features.n_categories.tolist())
            if count
        ]
        self._lanes, self._groups = self._fixed_lanes(parts, max_bins)
        self._categories = [each for each in self._categories if each.has_means]
        self.n_lanes = sum(group.width for group in self._groups) + len(self._categories)

    @property
    def n_padded(self) -> int:
        return self.n_shards * self.shard_size

    def _padded(self, values: np.ndarray) -> np.ndarray:
        padded = scratch(self.n_padded, values.dtype)
        padded[: len(values)] = values
        return padded

    def _fixed_lanes(self, parts: list[Training], max_bins: int) -> tuple[list[Lane | None], list[BinGroup]]:
        """Features of like size go together, since a group is scanned as far as its longest."""
        numbers = np.flatnonzero(parts[0].features.n_categories == 0)
        rows = np.flatnonzero(self._has_weight[: self.n_training])
        found: list[tuple[Lane, np.ndarray | None]] = [each for own in self._categories for each in own.fixed_lanes()]
        found += [(lane, None) for lane in number_lanes(parts[0].X, numbers, rows, max_bins, self.n_threads)]
        found = [pair for pair in found if not pair[0].is_constant] or found[:1]
        found.sort(key=lambda pair: (-pair[0].n_bins, pair[0].column))
        return self._laid_out(found, parts, 0)

    def _laid_out(
        self, binned: list[tuple[Lane, np.ndarray | None]], parts: list[Training], offset: int
    ) -> tuple[list[Lane | None], list[BinGroup]]:
        panels = Panels([lane for lane, _ in binned], self.n_padded, self.n_threads)
        for part, first_row in zip(parts, (0, self.n_training), strict=False):
            panels.bin_numbers(part.X, first_row)
        for place, (_, bins) in enumerate(binned):
            if bins is not None:
                panels.by_column[place, : self.n_rows] = bins
        return [*panels.lanes, *[None] * (-len(binned) % GROUP)], panels.groups(self.directions, offset)

    def fold(self, numbers: Callable[[], np.ndarray], kept: Any = slice(None), held: Any = slice(0)) -> Fold:
        """Of the training rows, some train and some are held out, as are any validation rows.

        `numbers` gives `deal`'s, if needed.
        """
        roles = np.full(self.n_rows, HELD, np.uint8)
        given = roles[: self.n_training]
        given[:] = ABSENT
        given[kept] = TRAINS
        given[held] = HELD
        roles *= self._has_weight
        weights = self.weights[: self.n_rows] if len(self.weights) else np.broadcast_to(1.0, self.n_rows)
        offsets = weights * self.scaling.loss.omitted_terms(self.y[: self.n_rows])
        masks = (roles == TRAINS, roles == HELD)
        totals = np.array([max(np.sum(weights, where=mask), 1e-300) for mask in masks])
        offsets = np.array([np.sum(offsets, where=mask) for mask in masks]) / totals
        fold = Fold(self._padded(roles), [], [], int(masks[0].sum()), int(masks[1].sum()), totals, offsets)
        n_margins = self.scaling.n_margins
        for margin in range(n_margins):
            code = margin if n_margins > 1 else None
            means = self._means(code, masks[0], numbers(), weights) if self._categories else []
            own = self._laid_out(means, [], sum(GROUP * group.n_bins for group in self._groups))
            fold.lanes.extend(self._lanes + own[0])
            fold.groups.extend(self._groups + own[1])
        return fold

    def _means(self, code: int | None, trains: np.ndarray, numbers: np.ndarray, weights: np.ndarray) -> list:
        """Of the target, or of whether it is that class. Held-out rows' targets must have no part in them."""
        rows = np.flatnonzero(trains)
        targets = self.y[rows] if code is None else 1.0 * (self.y[rows] == code)
        weights = weights[rows]
        targets = targets - np.average(targets, weights=weights)
        folds = (numbers[rows] + numbers[rows] // N_FOLDS) % N_FOLDS
        return [each.mean_lane(rows, folds, weights, targets) for each in self._categories]
