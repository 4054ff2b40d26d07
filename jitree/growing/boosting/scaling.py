"""Scaling a table's targets to about 1 for the kernels, which keep gradients in float32, and the way back.

How the targets can be scaled depends only on the loss's link, so there is one class for each link.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from jitree.data.limits import examples
from jitree.data.values import native
from jitree.growing.training import Training
from jitree.losses import Link, Loss

_LEAST_SHARE = 1e-15  # stands in for the share of a class that has no weight, whose logarithm would be infinite
_TYPICAL_DISTANCES_PER_STEP = 5.0  # a longer step than this many is taken only if many rows ask for it


def power_of_two(size: float) -> float:
    """A power of two near that size, so that dividing by it is exact."""
    return 2.0 ** (math.frexp(size)[1] - 1) if size else 1.0


def _typical_distance(centred: np.ndarray) -> float:
    """Return the median distance from 0 of the targets that are not 0, which outliers do not move."""
    distances = np.abs(centred[centred != 0])
    return float(np.median(distances)) if len(distances) else 0.0


class TargetScaling(ABC):
    """A loss, set up for the targets and weights of one table."""

    loss: Loss
    base_scores: np.ndarray  # where each margin starts, in the user's units
    first_margins = np.zeros(1)  # the same in the kernels' units
    step_unit = 1.0  # a margin in the user's units, over the same margin in the kernels'
    hessian_unit = 1.0  # likewise for a hessian
    max_unsupported_step = math.inf  # in the kernels' units: see `kernels/boosting/quantiles.py`

    @abstractmethod
    def __init__(self, loss: Loss, y: np.ndarray, weights: np.ndarray | None, n_classes: int) -> None: ...

    @property
    def n_margins(self) -> int:
        return len(self.base_scores)

    @abstractmethod
    def scaled(self, y: np.ndarray) -> np.ndarray:
        """The targets as the kernels see them."""

    @abstractmethod
    def reported(self, mean_losses: np.ndarray) -> np.ndarray:
        """The kernels' mean losses, as scikit-learn's metric would give them for the user's targets."""


class _Standardised(TargetScaling):
    """Under the identity link, the targets are centred on the base score and divided by their spread."""

    def __init__(self, loss: Loss, y: np.ndarray, weights: np.ndarray | None, n_classes: int) -> None:
        self.loss = loss
        self._size = power_of_two(np.abs(y).max())  # dividing by it first keeps sums from overflowing
        self._centre = loss.best_constant(y / self._size, weights)
        self._spread = min(power_of_two(np.abs(y / self._size - self._centre).mean()), 1.0)
        self.step_unit = self._size * self._spread
        self.base_scores = np.array([self._centre * self._size])
        if loss.refits_leaves:
            self.max_unsupported_step = _TYPICAL_DISTANCES_PER_STEP * _typical_distance(self.scaled(y))

    def scaled(self, y: np.ndarray) -> np.ndarray:
        return (y / self._size - self._centre) / self._spread

    def reported(self, mean_losses: np.ndarray) -> np.ndarray:
        losses = self.loss.metric_factor * mean_losses
        for _ in range(int(self.loss.degree)):  # the unit's square alone might overflow
            with np.errstate(over="ignore"):
                losses = losses * self.step_unit
        return losses


class _Relative(TargetScaling):
    """Under the log link, the targets are divided by their mean, which only shifts the margin."""

    def __init__(self, loss: Loss, y: np.ndarray, weights: np.ndarray | None, n_classes: int) -> None:
        if not y.any():
            raise ValueError(f"loss={loss.name!r} needs a target above 0, but y is 0 in every row that has weight.")
        self.loss = loss
        size = power_of_two(y.max())
        self._mean = loss.best_constant(y / size, weights) * size
        self.base_scores = np.array([math.log(self._mean)])
        self.hessian_unit = self._mean**loss.degree

    def scaled(self, y: np.ndarray) -> np.ndarray:
        return y / self._mean

    def reported(self, mean_losses: np.ndarray) -> np.ndarray:
        return self.loss.metric_factor * mean_losses * self.hessian_unit


class _ClassCodes(TargetScaling):
    """Classes need no scaling. Two have one margin, the log-odds of the second; more have a margin each."""

    def __init__(self, loss: Loss, y: np.ndarray, weights: np.ndarray | None, n_classes: int) -> None:
        self.loss = loss
        shares = loss.best_constant(y, weights).tolist()
        shares += [0.0] * (n_classes - len(shares))  # the last classes may have no row with weight
        logs = np.array([math.log(max(share, _LEAST_SHARE)) for share in shares])
        self.base_scores = logs[1:] - logs[0] if n_classes == 2 else logs
        self.first_margins = self.base_scores

    def scaled(self, y: np.ndarray) -> np.ndarray:
        return y

    def reported(self, mean_losses: np.ndarray) -> np.ndarray:
        return self.loss.metric_factor * mean_losses


_SCALINGS: dict[Link, type[TargetScaling]] = {"identity": _Standardised, "exp": _Relative, "softmax": _ClassCodes}


def scaling_for(loss: Loss, training: Training, weights: np.ndarray | None) -> TargetScaling:
    """Check the training targets, and set the loss up for those with weight. `weights` are in the kernels' units."""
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
    y = training.y[:, 0]
    loss.check_targets(y)
    if weights is not None:
        y = y[weights > 0]
        weights = weights[weights > 0]
    return _SCALINGS[loss.link](loss, y, weights, int(training.n_classes[0]))
