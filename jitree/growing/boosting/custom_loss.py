"""Boosting under the user's own loss, a function that gives each row's gradient and hessian.

A run then grows one tree in each launch, and Python calls the function in between. The loss itself is not given, but
early stopping needs only its changes, which are the integrals of the gradients along the rows' steps.
"""

import math

import numpy as np

from jitree.growing.boosting.scaling import RowTargets, TargetScaling, power_of_two
from jitree.growing.boosting.table import Fold
from jitree.kernels.boosting.state import HELD_OUT, TRAINING, UNUSED, RowData
from jitree.losses import CustomLoss, LossFunction, zero_of

_MAX_STEP = 3.0  # In typical Newton steps. Only a loss whose hessian changes with the margin needs a bound.
_ROUNDING = 1e-10  # Gradients whose mean is below this share of their size cancel out.


def _called(function: LossFunction, y: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """Return the function's gradients and hessians for one table, shaped (2, rows)."""
    returned = function(y.copy(), margins.copy())  # It may write over its arguments.
    derivatives = np.empty((2, len(y)))
    try:
        gradients, hessians = returned
        np.copyto(derivatives[0], np.reshape(gradients, len(y)))  # One number may stand only for the hessians.
        np.copyto(derivatives[1], hessians)
    except (TypeError, ValueError):
        raise ValueError(
            f"The function given as loss must return a gradient and a hessian for each of the {len(y)} rows, as two "
            f"arrays; got {returned!r:.60}."
        ) from None
    return derivatives


class CustomScaling(TargetScaling):
    """The function sees the user's own targets and margins. Its derivatives are scaled to about 1 at the base score."""

    def __init__(self, function: LossFunction, rows: RowTargets, weights: np.ndarray | None) -> None:
        self.loss = CustomLoss()
        self._function = function
        y = rows.y[: rows.n_training]
        offsets = np.zeros(len(y)) if rows.offsets is None else rows.offsets[: len(y)]

        def mean_gradient(constant: float) -> float:
            with np.errstate(all="ignore"):  # The search for the base score may try a constant that overflows.
                gradients = _called(function, y, offsets + constant)[0]
                mean = float(np.average(gradients, weights=weights))
                # Under a loss of the margins' differences alone, such as Cox's, every constant is as good as 0.
                is_rounding = abs(mean) < _ROUNDING * np.average(np.abs(gradients), weights=weights)
            return 0.0 if is_rounding else mean

        base_score = zero_of(mean_gradient)
        self.base_scores = np.array([base_score])
        margins = offsets + self.base_scores
        gradients, hessians = self._checked(y, margins)
        self.hessian_unit = float(np.average(hessians, weights=weights))
        if not self.hessian_unit > 0:
            raise ValueError("The function given as loss has no hessian above 0. If it has no curvature, return ones.")
        self.step_unit = power_of_two(np.average(np.abs(gradients), weights=weights) / self.hessian_unit)
        if mean_gradient(base_score + self.step_unit) < mean_gradient(base_score - self.step_unit):
            raise ValueError(
                "The function given as loss has a gradient that falls as the margin rises, so the loss has no minimum. "
                "Check its sign and its arguments: the squared error is lambda y, margin: (margin - y, 1)."
            )
        _, later_hessians = self._checked(y, margins + self.step_unit)
        self._has_constant_hessians = np.array_equal(hessians, later_hessians)

    def _checked(self, y: np.ndarray, margins: np.ndarray) -> np.ndarray:
        derivatives = _called(self._function, y, margins)
        is_finite = np.isfinite(derivatives).all(axis=0)
        if not is_finite.all():
            row = is_finite.argmin()
            raise ValueError(
                f"The function given as loss has the gradient {derivatives[0, row]:g} and the hessian "
                f"{derivatives[1, row]:g} at row {row}, for y={y[row]:g} and margin={margins[row]:g}. "
                "Both must be finite."
            )
        derivatives[1] = np.maximum(derivatives[1], 0.0)  # A negative hessian would send a Newton step uphill.
        return derivatives

    @property
    def max_step(self) -> float:
        return math.inf if self._has_constant_hessians else _MAX_STEP

    def scaled(self, rows: RowTargets) -> RowTargets:
        return rows if rows.offsets is None else rows._replace(offsets=rows.offsets / self.step_unit)

    def derivatives(self, rows: RowTargets, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradients and hessians at these margins, all in the kernels' units.

        The function gets each table whole and in its order, so that it can match the rows with arrays of its own.
        """
        margins = margins * self.step_unit + self.base_scores
        tables = [slice(rows.n_training), slice(rows.n_training, None)]
        parts = [self._checked(rows.y[table], margins[table]) for table in tables if len(margins[table])]
        gradients, hessians = np.concatenate(parts, axis=1) / self.hessian_unit
        return gradients / self.step_unit, hessians

    def _first_gradients(self, rows: RowTargets) -> np.ndarray:
        return self.derivatives(rows, np.zeros(len(rows.y)) if rows.offsets is None else rows.offsets)[0]

    def omitted_terms(self, rows: RowTargets) -> np.ndarray:
        """Return Newton's estimate of each row's loss at the base score, which is exact for a squared error."""
        return self._first_gradients(rows) ** 2 / 2

    def encoding_targets(self, rows: RowTargets) -> tuple[np.ndarray, None]:
        return -self._first_gradients(rows), None

    def reported(self, mean_losses: np.ndarray) -> np.ndarray:
        return mean_losses * self.hessian_unit * self.step_unit * self.step_unit


class CustomGradients:
    """Does for one run what the kernel `compute_gradients` does under any other loss."""

    def __init__(self, scaling: CustomScaling, rows: RowTargets, fold: Fold, data: RowData) -> None:
        self._scaling = scaling
        self._rows = rows
        self._data = data
        n_rows = len(rows.y)
        roles = fold.roles[:n_rows]
        weights = fold.weights[:n_rows] if len(fold.weights) else 1.0
        self._is_used = roles != UNUSED
        self._weights = np.array([(roles == role) * weights for role in (TRAINING, HELD_OUT)])
        self._margins = data.margins[:n_rows].copy()
        self._gradients = self._stored_derivatives()
        self._loss_changes = np.zeros(2)

    def _stored_derivatives(self) -> np.ndarray:
        """Give the kernels the weighted derivatives at the present margins, and return the plain gradients."""
        data = self._data
        gradients, hessians = self._scaling.derivatives(self._rows, self._margins)
        training_weights = self._weights[0]
        data.gradients[: len(gradients)] = gradients * training_weights
        data.hessians[: len(gradients)] = hessians * training_weights
        by_shard = data.gradients[: data.n_shards * data.shard_size].reshape(data.n_shards, -1)
        data.abs_gradient_sums[: data.n_shards] = np.abs(by_shard).sum(axis=1)
        return gradients

    def after_tree(self) -> np.ndarray:
        """Prepare the next tree. Return the change so far in the total loss of training and of held-out rows."""
        earlier_margins = self._margins
        earlier_gradients = self._gradients
        self._margins = np.where(self._is_used, self._data.margins[: len(earlier_margins)], earlier_margins)
        self._gradients = self._stored_derivatives()
        trapezoids = (earlier_gradients + self._gradients) / 2 * (self._margins - earlier_margins)
        self._loss_changes = self._loss_changes + (self._weights * trapezoids).sum(axis=1)
        return self._loss_changes
