"""Scaling a table's targets to about 1 for the kernels, which keep gradients in float32, and the way back.

How the targets can be scaled depends only on the loss's link, so there is one class for each link. An *offset* is
a number for each row that is added to its margin, in the user's units.
"""

import math
from abc import ABC
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, expit

from jitree.data.limits import examples
from jitree.data.values import native
from jitree.growing.training import Training
from jitree.losses import Link, Loss, zero_of

_LEAST_SHARE = 1e-15  # stands in for the share of a class that has no weight, whose logarithm would be infinite
_TYPICAL_DISTANCES_PER_STEP = 5.0  # a longer step than this many is taken only if many rows ask for it
_CHANCE_OF_SUPPORT = 1e-15  # This is so low because the trees search very many leaves for such rows.
_LARGEST_LISTED_LEAF = 1024


def power_of_two(size: float) -> float:
    """A power of two near that size, so that dividing by it is exact."""
    return 2.0 ** (math.frexp(size)[1] - 1) if size else 1.0


def typical_distance(centred: np.ndarray) -> float:
    """Return the median distance from 0 of the targets that are not 0, which outliers do not move."""
    distances = np.abs(centred[centred != 0])
    return float(np.median(distances)) if len(distances) else 0.0


def supporting_rows(far_share: float) -> np.ndarray:
    """Return, for a leaf of 0, 1, 2... rows, a number of far rows that scattered outliers would never put into it.

    That is the least k for which P(Binomial(rows, far_share) >= k) is negligible. It is found by bisection.
    """
    sizes = np.arange(_LARGEST_LISTED_LEAF + 1)
    too_few = np.zeros_like(sizes)
    enough = sizes + 1
    for _ in range(_LARGEST_LISTED_LEAF.bit_length()):
        middle = (too_few + enough + 1) // 2
        is_enough = bdtrc(middle - 1, sizes, far_share) < _CHANCE_OF_SUPPORT
        too_few = np.where(is_enough, too_few, middle)
        enough = np.where(is_enough, middle, enough)
    return enough.astype(np.int32)


class RowTargets(NamedTuple):
    """The targets and any offsets of a fit's rows: the training table's, and then any validation table's."""

    y: np.ndarray
    offsets: np.ndarray | None
    n_training: int


class TargetScaling(ABC):
    """A loss, set up for the targets, weights and offsets of one table."""

    loss: Loss
    base_scores: np.ndarray  # where each margin starts, in the user's units
    first_margins = np.zeros(1)  # the same in the kernels' units
    step_unit = 1.0  # a margin in the user's units, over the same margin in the kernels'
    hessian_unit = 1.0  # likewise for a hessian
    max_unsupported_step = math.inf  # in the kernels' units: see `kernels/boosting/quantiles.py`
    supporting_rows = np.ones(1, np.int32)  # likewise

    @property
    def n_margins(self) -> int:
        return len(self.base_scores)

    @property
    def kernel_loss(self) -> Loss:
        """The loss of the scaled targets."""
        return self.loss.in_unit(self.step_unit)

    @property
    def max_step(self) -> float:
        """The most that one leaf may move a margin, in the kernels' units."""
        return self.loss.max_step

    def scaled(self, rows: RowTargets) -> RowTargets:
        """Return the rows as the kernels see them. The other methods take rows in this form."""
        return rows

    def omitted_terms(self, rows: RowTargets) -> np.ndarray | float:
        """Return the part of each row's loss that the kernels leave out."""
        return self.kernel_loss.omitted_terms(rows.y)

    def encoding_targets(self, rows: RowTargets) -> tuple[np.ndarray, np.ndarray | None]:
        """Return what a target encoding averages, without the offsets' part; and any factors of the weights."""
        return rows.y, None

    def reported(self, mean_losses: np.ndarray) -> np.ndarray:
        """The kernels' mean losses, as scikit-learn's metric would give them for the user's targets."""
        return self.loss.metric_factor * mean_losses


class _Standardised(TargetScaling):
    """Under the identity link, the targets less their offsets are centred on the base score, and then scaled."""

    def __init__(self, loss: Loss, rows: RowTargets, weights: np.ndarray | None, n_classes: int) -> None:
        self.loss = loss
        y = self._less_offsets(rows)
        self._size = power_of_two(np.abs(y).max())  # dividing by it first keeps sums from overflowing
        self._centre = loss.in_unit(self._size).best_constant(y / self._size, weights)
        centred = y / self._size - self._centre
        # A parameter in the target's units must not vanish beside a spread that comes from outliers.
        spread = typical_distance(centred) if loss.in_target_units else np.abs(centred).mean()
        self._spread = min(power_of_two(spread), 1.0)
        self.step_unit = self._size * self._spread
        self.base_scores = np.array([self._centre * self._size])
        if loss.refits_leaves:
            self.max_unsupported_step = _TYPICAL_DISTANCES_PER_STEP * typical_distance(centred / self._spread)
            n_far = int(np.count_nonzero(np.abs(centred) / self._spread > self.max_unsupported_step))
            self.supporting_rows = supporting_rows(max(n_far, 1) / len(y))

    @staticmethod
    def _less_offsets(rows: RowTargets) -> np.ndarray:
        return rows.y if rows.offsets is None else rows.y - rows.offsets

    def scaled(self, rows: RowTargets) -> RowTargets:
        return rows._replace(y=(self._less_offsets(rows) / self._size - self._centre) / self._spread, offsets=None)

    def reported(self, mean_losses: np.ndarray) -> np.ndarray:
        losses = self.loss.metric_factor * mean_losses
        for _ in range(int(self.loss.degree)):  # the unit's square alone might overflow
            with np.errstate(over="ignore"):
                losses = losses * self.step_unit
        return losses


class _Relative(TargetScaling):
    """Under the log link, the targets are divided by their mean, which only shifts the margin."""

    def __init__(self, loss: Loss, rows: RowTargets, weights: np.ndarray | None, n_classes: int) -> None:
        y = rows.y
        if not y.any():
            raise ValueError(f"loss={loss.name!r} needs a target above 0, but y is 0 in every row that has weight.")
        self.loss = loss
        size = power_of_two(y.max())
        self._mean = loss.best_constant(y / size, weights) * size
        self._log_mean_exposure = 0.0
        if rows.offsets is not None:
            largest = rows.offsets.max()
            self._log_mean_exposure = largest + math.log(np.average(np.exp(rows.offsets - largest), weights=weights))
        self.base_scores = np.array([math.log(self._mean) - self._log_mean_exposure])
        self.hessian_unit = self._mean**loss.degree

    def scaled(self, rows: RowTargets) -> RowTargets:
        offsets = None if rows.offsets is None else rows.offsets - self._log_mean_exposure
        return rows._replace(y=rows.y / self._mean, offsets=offsets)

    def encoding_targets(self, rows: RowTargets) -> tuple[np.ndarray, np.ndarray | None]:
        if rows.offsets is None:
            return rows.y, None
        exposures = np.exp(rows.offsets)
        return rows.y / exposures, exposures**self.loss.degree

    def reported(self, mean_losses: np.ndarray) -> np.ndarray:
        return self.loss.metric_factor * mean_losses * self.hessian_unit


class _Probabilities(TargetScaling):
    """Classes and shares need no scaling. More than two classes have a margin each; else there is one, the log-odds."""

    def __init__(self, loss: Loss, rows: RowTargets, weights: np.ndarray | None, n_classes: int) -> None:
        self.loss = loss
        best = loss.best_constant(rows.y, weights)
        shares = best.tolist() if n_classes > 1 else [1 - best, best]
        shares += [0.0] * (n_classes - len(shares))  # the last classes may have no row with weight
        logs = np.array([math.log(max(share, _LEAST_SHARE)) for share in shares])
        self.base_scores = logs[1:] - logs[0] if len(logs) == 2 else logs
        if rows.offsets is not None:
            self.base_scores = np.array([self._base_score_beside(rows.offsets, weights)])
        self.first_margins = self.base_scores

    def _base_score_beside(self, offsets: np.ndarray, weights: np.ndarray | None) -> float:
        """Return the base score that gives the same mean probability with these offsets as the present one without."""
        share = expit(self.base_scores[0])
        start = self.base_scores[0] - np.median(offsets)
        return zero_of(lambda score: np.average(expit(score + offsets), weights=weights) - share, start)

    def encoding_targets(self, rows: RowTargets) -> tuple[np.ndarray, np.ndarray | None]:
        return rows.y if rows.offsets is None else rows.y - expit(self.base_scores + rows.offsets), None


_SCALINGS: dict[Link, type[_Standardised | _Relative | _Probabilities]] = {
    "identity": _Standardised,
    "exp": _Relative,
    "logistic": _Probabilities,
    "softmax": _Probabilities,
}


def check_training_targets(loss: Loss, training: Training) -> None:
    if training.y.shape[1] > 1:
        raise ValueError(
            f"loss={loss.name!r} takes one target, but y has {training.y.shape[1]} columns. "
            "Fit a model for each, or a forest."
        )
    classes = training.target.classes
    if classes and len(classes[0]) < 2:
        raise ValueError(
            f"loss={loss.name!r} needs two classes, but y has one class: {examples(map(native, classes[0]))}."
        )
    loss.check_targets(training.y[:, 0])


def scaling_for(loss: Loss, rows: RowTargets, weights: np.ndarray | None, n_classes: int) -> TargetScaling:
    """Set the loss up for the training rows that have weight. `weights` are theirs, in the kernels' units."""
    kept: slice | np.ndarray = slice(rows.n_training)
    if weights is not None:
        kept = np.flatnonzero(weights)
        weights = weights[kept]
    y = rows.y[kept]
    offsets = None if rows.offsets is None else rows.offsets[kept]
    return _SCALINGS[loss.link](loss, RowTargets(y, offsets, len(y)), weights, n_classes)
