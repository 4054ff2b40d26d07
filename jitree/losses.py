"""The losses of boosted trees: one record for each, which every layer reads in place of testing a name.

A fitted model stores its record. The gradients and hessians are in `kernels/boosting/gradients.py`, under the record's
`formula`. docs/internals.md says how to add a loss.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal

import numpy as np
from scipy.special import xlogy

from jitree.kernels.boosting import gradients

# How a margin becomes a prediction: as it is, by its exponential, or by the softmax of the classes' margins.
Link = Literal["identity", "exp", "softmax"]

# What a regressor's `loss` accepts. A test holds this equal to the records' names.
RegressionLossName = Literal["squared_error", "absolute_error", "quantile", "poisson", "tweedie"]


@dataclass(frozen=True)
class Loss(ABC):
    """A loss function. Its dataclass fields are its parameters, under the names that the estimators give them."""

    name: ClassVar[str]
    link: ClassVar[Link]
    formula: ClassVar[int]  # its branch in the kernels
    refits_leaves: ClassVar[bool] = False  # a leaf takes the `shape` quantile of its residuals, not a Newton step
    max_step: ClassVar[float] = math.inf  # the most that one leaf may move a margin, after the learning rate
    min_hessian: ClassVar[float] = 0.0  # a lower bound on the hessian of a row that weighs 1
    metric_factor: ClassVar[float] = 1.0  # scikit-learn's metric is this multiple of the kernels' loss

    @property
    def shape(self) -> float:
        """The one parameter that the kernels' formula takes, if any."""
        return 0.0

    @property
    @abstractmethod
    def degree(self) -> float:
        """Multiplying the targets and predictions by c multiplies the loss by c to this power."""

    @abstractmethod
    def best_constant(self, y: np.ndarray, weights: np.ndarray | None) -> Any:
        """The one prediction with the lowest loss, from which boosting starts."""

    def omitted_terms(self, y: np.ndarray) -> np.ndarray | float:
        """The part of each row's loss that depends only on its target, and that the kernels leave out."""
        return 0.0

    def check_targets(self, y: np.ndarray, source: str = "y") -> None:  # noqa: B027 (most losses take any number)
        """Refuse targets for which the loss is not defined."""


@dataclass(frozen=True)
class SquaredError(Loss):
    name = "squared_error"
    link = "identity"
    formula = gradients.SQUARED
    min_hessian = 1.0
    metric_factor = 2.0
    degree = 2

    def best_constant(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        # Averaging differences keeps a constant target exact.
        return float(y[0] + np.average(y - y[0], weights=weights))


class _Pinball(Loss):
    """max(q e, (q - 1) e) for the error e and the level q. It has no curvature, so the kernels use a hessian of 1."""

    link = "identity"
    formula = gradients.PINBALL
    refits_leaves = True
    min_hessian = 1.0
    degree = 1

    def best_constant(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        return float(np.quantile(y, self.shape, method="inverted_cdf", weights=weights))

    def omitted_terms(self, y: np.ndarray) -> np.ndarray:
        # This is the loss of predicting 0, where the kernels start. Theirs then stays small beside a huge target.
        return np.maximum(self.shape * y, (self.shape - 1) * y)


@dataclass(frozen=True)
class AbsoluteError(_Pinball):
    name = "absolute_error"
    metric_factor = 2.0
    shape = 0.5


@dataclass(frozen=True)
class QuantileLoss(_Pinball):
    name = "quantile"
    quantile: float = 0.5

    @property
    def shape(self) -> float:
        return self.quantile


class _Deviance(Loss):
    """Half the Tweedie deviance, whose power is the `shape`: 1 is Poisson's, and 2 is gamma's."""

    link = "exp"
    formula = gradients.TWEEDIE
    max_step = 2.0
    metric_factor = 2.0

    @property
    def degree(self) -> float:
        return 2 - self.shape

    def best_constant(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        return float(np.average(y, weights=weights))

    def omitted_terms(self, y: np.ndarray) -> np.ndarray:
        power = self.shape
        if power == 1:
            return xlogy(y, y) - y
        if power == 2:
            return -np.log(y) - 1
        return y ** (2 - power) / ((1 - power) * (2 - power))

    def check_targets(self, y: np.ndarray, source: str = "y") -> None:
        is_gamma = self.shape == 2
        is_invalid = y <= 0 if is_gamma else y < 0
        if is_invalid.any():
            row = is_invalid.argmax()
            rule = "with power=2 needs targets above 0" if is_gamma else "takes no negative target"
            raise ValueError(
                f"loss={self.name!r} {rule}, but {source} has {y[row]:g} at row {row}. "
                "Use loss='squared_error', or drop such rows."
            )


@dataclass(frozen=True)
class PoissonLoss(_Deviance):
    name = "poisson"
    shape = 1.0


@dataclass(frozen=True)
class TweedieLoss(_Deviance):
    name = "tweedie"
    power: float = 1.5

    @property
    def shape(self) -> float:
        return self.power


@dataclass(frozen=True)
class LogLoss(Loss):
    """Cross-entropy, on the codes of the classes."""

    name = "log_loss"
    link = "softmax"
    formula = gradients.LOG_LOSS
    max_step = 3.0
    degree = 0

    def best_constant(self, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        totals = np.bincount(y.astype(np.intp), weights)
        return totals / totals.sum()

    def check_targets(self, y: np.ndarray, source: str = "y") -> None:
        is_unseen = y < 0
        if is_unseen.any():
            raise ValueError(
                f"{source} has a class that y lacks, at row {is_unseen.argmax()}, so its loss would be infinite. "
                "Drop such rows, or train on some."
            )


_RECORDS: tuple[type[Loss], ...] = (SquaredError, AbsoluteError, QuantileLoss, PoissonLoss, TweedieLoss, LogLoss)
LOSSES = {record.name: record for record in _RECORDS}
LOSS_PARAMETERS = tuple(field.name for record in _RECORDS for field in fields(record))


def loss_named(name: object, parameters: Mapping[str, Any]) -> Loss:
    """The record of that name. It takes those of the `parameters` that are its own, and defaults for the rest."""
    if not isinstance(name, str) or name not in LOSSES:
        raise ValueError(f"loss must be one of {', '.join(map(repr, LOSSES))}; got {name!r}.")
    record = LOSSES[name]
    return record(**{field.name: float(parameters[field.name]) for field in fields(record) if field.name in parameters})
