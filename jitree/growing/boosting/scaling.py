"""The losses that boosting lowers, one class for each. Their derivatives are in `kernels/boosting/gradients.py`.

The kernels see targets and weights of about 1, since they keep derivatives in float32. A loss knows the way back.
"""

import math
from typing import Literal

import numpy as np
from scipy.special import xlogy

from jitree.data.limits import examples
from jitree.data.values import native
from jitree.growing.training import Training
from jitree.kernels.boosting import gradients as formulas
from jitree.model.combination import Link

RegressionLossName = Literal["squared_error", "absolute_error", "quantile", "poisson", "tweedie"]


def power_of_two(size: float) -> float:
    """One near that size, so that dividing by it is exact."""
    return 2.0 ** (math.frexp(size)[1] - 1) if size else 1.0


class Loss:
    """Squared error. It is set up for one table, given its targets and weights on the rows that have any."""

    formula = formulas.SQUARED
    shape = 0.0
    link: Link = "identity"
    longest_step = math.inf
    least_hessian = 1.0  # of a row that weighs 1
    hessian_unit = 1.0  # the user's hessians over the kernels'
    step_unit = 1.0  # the same for margins

    def __init__(self, y: np.ndarray, weights: np.ndarray | None) -> None:
        self._size = power_of_two(np.abs(y).max())
        self._centre = self._best_constant(y / self._size, weights)
        self._spread = min(power_of_two(np.abs(y / self._size - self._centre).mean()), 1.0)
        self.step_unit = self._size * self._spread
        self.starts = np.array([self._centre * self._size])

    def _best_constant(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        return float(y[0] + np.average(y - y[0], weights=weights))

    @property
    def first_margins(self) -> np.ndarray:
        """As the kernels have them."""
        return np.zeros(1)

    def scaled(self, y: np.ndarray) -> np.ndarray:
        return (y / self._size - self._centre) / self._spread

    def offsets(self, scaled: np.ndarray) -> np.ndarray | float:
        """The terms of each row's loss that the kernels leave out."""
        return 0.0

    def reported(self, means: np.ndarray) -> np.ndarray:
        """The kernels' mean losses, as scikit-learn's metric has them."""
        return 2 * means * self.step_unit * self.step_unit


class Pinball(Loss):
    formula = formulas.PINBALL

    def __init__(self, y: np.ndarray, weights: np.ndarray | None, quantile: float, factor: float = 1.0) -> None:
        self.shape = quantile
        self._factor = factor
        super().__init__(y, weights)

    def _best_constant(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        return float(np.quantile(y, self.shape, method="inverted_cdf", weights=weights))

    def reported(self, means: np.ndarray) -> np.ndarray:
        return self._factor * means * self.step_unit


class Tweedie(Loss):
    formula = formulas.TWEEDIE
    link = "exp"
    longest_step = 2.0
    least_hessian = 0.0

    def __init__(self, y: np.ndarray, weights: np.ndarray | None, power: float) -> None:
        self.shape, size = power, power_of_two(y.max())
        self._mean = float(np.average(y / size, weights=weights)) * size
        self.starts = np.array([math.log(self._mean)])
        self.hessian_unit = self._mean ** (2 - power)

    def scaled(self, y: np.ndarray) -> np.ndarray:
        return y / self._mean

    def offsets(self, scaled: np.ndarray) -> np.ndarray:
        if self.shape in (1, 2):
            return xlogy(scaled, scaled) - scaled if self.shape == 1 else -np.log(scaled) - 1
        return scaled ** (2 - self.shape) / ((1 - self.shape) * (2 - self.shape))

    def reported(self, means: np.ndarray) -> np.ndarray:
        return 2 * means * self.hessian_unit


class LogLoss(Loss):
    link = "softmax"
    longest_step = 3.0
    least_hessian = 0.0

    def __init__(self, y: np.ndarray, weights: np.ndarray | None, n_classes: int) -> None:
        totals = np.bincount(y.astype(np.intp), weights, n_classes)
        logs = np.array([math.log(max(share, 1e-15)) for share in (totals / totals.sum()).tolist()])
        self.formula = formulas.LOGISTIC if n_classes == 2 else formulas.SOFTMAX
        self.starts = logs[1:] - logs[0] if n_classes == 2 else logs

    @property
    def first_margins(self) -> np.ndarray:
        return self.starts

    def scaled(self, y: np.ndarray) -> np.ndarray:
        return y

    def reported(self, means: np.ndarray) -> np.ndarray:
        return means


def _check_targets(name: str, power: float, y: np.ndarray, source: str = "y") -> None:
    is_gamma = name == "tweedie" and power == 2
    if name in ("poisson", "tweedie") and (bad := y <= 0 if is_gamma else y < 0).any():
        needs = "with power=2 needs targets above 0" if is_gamma else "takes no negative target"
        raise ValueError(
            f"loss={name!r} {needs}, but {source} has {y[bad.argmax()]:g} at row {bad.argmax()}. "
            "Use loss='squared_error', or drop such rows."
        )


def check_validation_targets(name: str, power: float, validation: Training) -> None:
    _check_targets(name, power, y := validation.y[:, 0], "y_val")
    if validation.target.classes and (y < 0).any():
        raise ValueError(
            f"y_val has a class that y lacks, at row {(y < 0).argmax()}, so its loss would be infinite. "
            "Drop such rows, or train on some."
        )


def loss_for(name: str, quantile: float, power: float, training: Training, weights: np.ndarray | None) -> Loss:
    """`weights` are the kernels'."""
    if training.y.shape[1] > 1:
        raise ValueError(
            f"loss={name!r} takes one target, but y has {training.y.shape[1]} columns. "
            "Fit a model for each, or a forest."
        )
    _check_targets(name, power, y := training.y[:, 0])
    if weights is not None:
        y = y[weights > 0]
        weights = weights[weights > 0]
    if classes := training.target.classes:
        if len(classes[0]) < 2:
            raise ValueError(
                f"loss={name!r} needs two classes, but y has one class: {examples(map(native, classes[0]))}."
            )
        return LogLoss(y, weights, len(classes[0]))
    if name in ("poisson", "tweedie"):
        if not y.any():
            raise ValueError(f"loss={name!r} needs a target above 0, but y is 0 in every row that has weight.")
        return Tweedie(y, weights, 1.0 if name == "poisson" else power)
    if name == "absolute_error":
        return Pinball(y, weights, 0.5, 2.0)
    return Pinball(y, weights, quantile) if name == "quantile" else Loss(y, weights)
