"""The losses of boosted trees: one record for each, which every layer reads in place of testing a name.

A fitted model stores its record. The gradients and hessians are in `kernels/boosting/gradients.py`, under the record's
`formula`. docs/internals.md says how to add a loss.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from scipy.special import xlogy

from jitree.kernels.boosting import gradients

# How a margin becomes a prediction: as it is, by its exponential or logistic function, or by the softmax of the
# classes' margins.
Link = Literal["identity", "exp", "logistic", "softmax"]

# The names that a regressor's `loss` accepts. A test holds this equal to the records' names.
RegressionLossName = Literal[
    "squared_error", "absolute_error", "huber", "quantile", "poisson", "tweedie", "gamma", "log_loss"
]
LossFunction = Callable[[np.ndarray, np.ndarray], tuple[Any, Any]]  # (y, margin) -> (gradient, hessian)

_MOST_DOUBLINGS = 200
_N_BISECTIONS = 50


def zero_of(rising: Callable[[float], float], start: float = 0.0, step: float = 1.0) -> float:
    """Return where a rising function crosses 0, or `start` if it never does. `step` is a guess at the distance."""
    first = rising(start)
    if first == 0:
        return start
    near = start
    step = math.copysign(step, -first)
    for _ in range(_MOST_DOUBLINGS):
        far = start + step
        if math.copysign(1, first) * rising(far) <= 0:
            break
        near = far
        step *= 2
    else:
        return start
    for _ in range(_N_BISECTIONS):
        middle = (near + far) / 2
        if math.copysign(1, first) * rising(middle) <= 0:
            far = middle
        else:
            near = middle
    return far


@dataclass(frozen=True)
class Loss(ABC):
    """A loss function. Its dataclass fields are its parameters, under the names that the estimators give them."""

    name: ClassVar[str]
    title: ClassVar[str]  # what the report calls the mean of `metric_of`
    link: ClassVar[Link]
    formula: ClassVar[int]  # its branch in the kernels
    refits_leaves: ClassVar[bool] = False  # a leaf takes the `shape` quantile of its residuals, not a Newton step
    is_robust: ClassVar[bool] = False  # its gradient is bounded, so an outlier counts no more than any far row
    in_target_units: ClassVar[tuple[str, ...]] = ()  # the parameters that must be scaled with the targets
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

    def metric_of(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return a regressor's loss for each row, as `history_` reports their mean."""
        raise NotImplementedError

    def in_unit(self, unit: float) -> Self:
        """Return the same loss for targets that have been divided by `unit`."""
        return replace(self, **{name: getattr(self, name) / unit for name in self.in_target_units})

    def omitted_terms(self, y: np.ndarray) -> np.ndarray | float:
        """The part of each row's loss that depends only on its target, and that the kernels leave out."""
        return 0.0

    def check_targets(self, y: np.ndarray, source: str = "y") -> None:  # noqa: B027 (most losses take any number)
        """Refuse targets for which the loss is not defined."""

    def _refuse(self, is_invalid: np.ndarray, rule: str, y: np.ndarray, source: str) -> None:
        if is_invalid.any():
            row = is_invalid.argmax()
            raise ValueError(
                f"loss={self.name!r} {rule}, but {source} has {y[row]:g} at row {row}. "
                "Use loss='squared_error', or drop such rows."
            )


@dataclass(frozen=True)
class SquaredError(Loss):
    name = "squared_error"
    title = "mean squared error"
    link = "identity"
    formula = gradients.SQUARED
    min_hessian = 1.0
    metric_factor = 2.0
    degree = 2

    def best_constant(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        # Averaging differences keeps a constant target exact.
        return float(y[0] + np.average(y - y[0], weights=weights))

    def metric_of(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return (y - predictions) ** 2


@dataclass(frozen=True)
class HuberLoss(Loss):
    """Half the squared error up to delta, and a straight line from there. The learner chooses a delta that is None."""

    name = "huber"
    title = "mean Huber loss"
    link = "identity"
    formula = gradients.HUBER
    is_robust = True
    in_target_units = ("delta",)
    degree = 2
    delta: float | None = None

    @property
    def shape(self) -> float:
        assert self.delta is not None
        return self.delta

    def best_constant(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        def gradient(constant: float) -> float:
            return float(np.average(np.clip(constant - y, -self.shape, self.shape), weights=weights))

        median = AbsoluteError().best_constant(y, weights)
        return zero_of(gradient, median, step=abs(gradient(median)))

    def metric_of(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        errors = np.abs(y - predictions)
        slopes = np.minimum(errors, self.shape)
        return slopes * (errors - slopes / 2)

    def omitted_terms(self, y: np.ndarray) -> np.ndarray:
        return self.metric_of(y, np.zeros(1))  # As under quantile loss.


class _Pinball(Loss):
    """max(q e, (q - 1) e) for the error e and the level q. It has no curvature, so the kernels use a hessian of 1."""

    link = "identity"
    formula = gradients.PINBALL
    refits_leaves = True
    is_robust = True
    min_hessian = 1.0
    degree = 1

    def best_constant(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        return float(np.quantile(y, self.shape, method="inverted_cdf", weights=weights))

    def metric_of(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return self.metric_factor * self.omitted_terms(y - predictions)

    def omitted_terms(self, y: np.ndarray) -> np.ndarray:
        # This is the loss of predicting 0, where the kernels start. Theirs then stays small beside a huge target.
        return np.maximum(self.shape * y, (self.shape - 1) * y)


@dataclass(frozen=True)
class AbsoluteError(_Pinball):
    name = "absolute_error"
    title = "mean absolute error"
    metric_factor = 2.0
    shape = 0.5


@dataclass(frozen=True)
class QuantileLoss(_Pinball):
    """It has one level or, for a model with an output for each, several. The kernels see them one at a time."""

    name = "quantile"
    title = "mean pinball loss"
    quantile: float | tuple[float, ...] = 0.5

    def __post_init__(self) -> None:
        levels = np.array(self.levels)
        if not (len(levels) and levels[0] > 0 and levels[-1] < 1 and (np.diff(levels) > 0).all()):
            raise ValueError(f"quantile must list levels between 0 and 1, in rising order; got {list(self.levels)}.")

    @property
    def levels(self) -> tuple[float, ...]:
        return self.quantile if isinstance(self.quantile, tuple) else (self.quantile,)

    @property
    def shape(self) -> float:
        (level,) = self.levels
        return level

    def metric_of(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """With several levels, the predictions and the losses have a column for each."""
        levels = np.array(self.levels)
        errors = y - predictions
        return np.maximum(levels * errors, (levels - 1) * errors)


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

    def metric_of(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        power = self.shape
        ratios = y / predictions  # In these, no term is much larger than the sum.
        mean_term = 0.0 if power == 2 else 1 / (2 - power)
        target_term = 0.0 if power == 1 else ratios / (1 - power)
        return 2 * predictions**self.degree * (mean_term - target_term + self.omitted_terms(ratios))

    def omitted_terms(self, y: np.ndarray) -> np.ndarray:
        power = self.shape
        if power == 1:
            return xlogy(y, y) - y
        if power == 2:
            return -np.log(y) - 1
        return y ** (2 - power) / ((1 - power) * (2 - power))

    def check_targets(self, y: np.ndarray, source: str = "y") -> None:
        if self.shape == 2:
            self._refuse(y <= 0, "with power=2 needs targets above 0", y, source)
        self._refuse(y < 0, "takes no negative target", y, source)


@dataclass(frozen=True)
class PoissonLoss(_Deviance):
    name = "poisson"
    title = "mean Poisson deviance"
    shape = 1.0


@dataclass(frozen=True)
class GammaLoss(_Deviance):
    name = "gamma"
    title = "mean gamma deviance"
    shape = 2.0

    def check_targets(self, y: np.ndarray, source: str = "y") -> None:
        self._refuse(y <= 0, "needs targets above 0", y, source)


@dataclass(frozen=True)
class TweedieLoss(_Deviance):
    name = "tweedie"
    title = "mean Tweedie deviance"
    power: float = 1.5

    @property
    def shape(self) -> float:
        return self.power


@dataclass(frozen=True)
class LogLoss(Loss):
    """Cross-entropy, on the codes of the classes."""

    name = "log_loss"
    title = "log loss"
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


@dataclass(frozen=True)
class FractionalLogLoss(Loss):
    """Cross-entropy, for a regressor whose targets are shares or probabilities."""

    name = "log_loss"
    title = "log loss"
    link = "logistic"
    formula = gradients.FRACTIONAL_LOG_LOSS
    max_step = 3.0
    degree = 0

    def best_constant(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        return float(np.average(y, weights=weights))

    def metric_of(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        below_one = np.minimum(predictions, np.nextafter(1.0, 0.0))  # A large margin gives exactly 1.
        return -xlogy(y, predictions) - xlogy(1 - y, 1 - below_one)

    def check_targets(self, y: np.ndarray, source: str = "y") -> None:
        self._refuse((y < 0) | (y > 1), "needs a regressor's targets to be from 0 to 1", y, source)


@dataclass(frozen=True)
class CustomLoss(SquaredError):
    """The user's own function, which gives only derivatives. A fitted model has this record without the function.

    The report has no way to the loss itself, and shows the squared error. See growing/boosting/custom_loss.py.
    """

    name = "custom"
    formula = gradients.GIVEN
    min_hessian = 0.0


REGRESSION_LOSSES: dict[str, type[Loss]] = {
    record.name: record
    for record in (
        *(SquaredError, AbsoluteError, HuberLoss, QuantileLoss),
        *(PoissonLoss, TweedieLoss, GammaLoss, FractionalLogLoss, CustomLoss),
    )
}
LOSS_PARAMETERS = tuple(field.name for record in REGRESSION_LOSSES.values() for field in fields(record))


def losses_for(classifies: bool) -> Mapping[str, type[Loss]]:
    """Return a classifier's or a regressor's records, by name."""
    return {LogLoss.name: LogLoss} if classifies else REGRESSION_LOSSES


def _as_floats(name: str, value: Any) -> float | tuple[float, ...] | None:
    if value is None or isinstance(value, Real):
        return None if value is None else float(value)
    items = np.asarray(value, object)
    if items.ndim != 1 or not all(isinstance(item, Real) for item in items):
        raise ValueError(f"{name} must be a number or a list of numbers; got {value!r:.60}.")
    return tuple(map(float, items))


def loss_named(name: object, parameters: Mapping[str, Any], classifies: bool) -> Loss:
    """Return the record of that name. It takes those of the `parameters` that are its own, and defaults for others."""
    records = losses_for(classifies)
    if not isinstance(name, str) or name not in records:
        raise ValueError(f"loss must be one of {', '.join(map(repr, records))}; got {name!r}.")
    own = [field.name for field in fields(records[name]) if field.name in parameters]
    return records[name](**{key: _as_floats(key, parameters[key]) for key in own})
