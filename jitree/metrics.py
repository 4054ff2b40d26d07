"""The table of metrics, by which importance, the out-of-bag curve, tuning, pruning and the report judge a model.

Each metric is a weighted mean of the rows' losses, so lower is better. Throughout, `values` are a model's predictions,
shaped (rows, outputs, most classes). `y` is shaped (rows, outputs), and for a classifier holds class codes, with -1
for a class that the model lacks.
"""

from typing import Any, Literal, NamedTuple

import numpy as np

from jitree.data.suspicions import STUCK
from jitree.data.targets import Target
from jitree.kernels import metrics as kernels

MetricName = Literal["error", "balanced_error", "brier", "log_loss", "auc", "squared_error", "absolute_error"]

_TINY = 1e-300  # stands in for a total weight of zero, in a divisor

# The error rate is "stuck", and says little about a model, if all three of these hold.
_STUCK_MAJORITY = 0.8  # One class has at least this share of the rows, but not all of them.
_STUCK_PREDICTED = 0.9  # The model predicts that class for at least this share of the rows.
_STUCK_ERROR = 0.75  # Its error rate is above this share of the rate that always predicting that class would have.


class Metric(NamedTuple):
    name: str  # as users pass it
    title: str  # as tables and charts show it
    formula: int  # which of the formulas in `kernels/metrics.py` gives a row's loss
    classifies: bool = True
    needs_probabilities: bool = False
    balances_classes: bool = False  # Every class has the same total weight.

    @property
    def is_auc(self) -> bool:
        """Whether this is the AUC, under which a row's loss depends on the other rows' predictions."""
        return self.formula == kernels.AUC

    @property
    def is_quadratic(self) -> bool:
        return self.formula in (kernels.BRIER, kernels.SQUARED)

    @property
    def unit_power(self) -> int:
        """Multiplying a regressor's targets and predictions by c multiplies the metric by c to this power."""
        return 2 if self.formula == kernels.SQUARED else 1

    def truth(self, y: np.ndarray, n_classes: int) -> kernels.Truth:
        """Return the targets and this metric's formula, as kernels take them."""
        y = np.ascontiguousarray(y, np.float64)
        return kernels.Truth(y=y, n_outputs=y.shape[1], n_classes=n_classes, formula=self.formula)

    def check_rows(self, y: np.ndarray, weights: np.ndarray | None, which: str) -> None:
        """Raise if the metric is undefined on these rows. `which` names them in the message."""
        if not self.is_auc:
            return
        weighted_y = y if weights is None else y[weights > 0]
        if len(np.unique(weighted_y)) < 2:
            raise ValueError(f"The AUC compares classes, but {which} has only one: too few rows of the others.")

    def weights(self, y: np.ndarray, given: np.ndarray | None = None) -> np.ndarray:
        """Return each row's weight in the metric's mean. They are at most 1, so their sum cannot overflow."""
        weights = np.ones(len(y)) if given is None else given / (given.max(initial=0.0) or 1.0)
        if not self.balances_classes:
            return weights
        codes = y[:, 0].astype(np.intp) + 1  # An unknown class, coded -1, counts as one more class.
        class_totals = np.maximum(np.bincount(codes, weights), _TINY)
        return weights / class_totals[codes]

    def losses(self, values: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Return each row's loss. Only the AUC uses the weights here."""
        if self.is_auc:
            weights = np.ones(len(y)) if weights is None else weights / weights.max()
            return _auc_losses(values[:, 0], y[:, 0], weights)
        job = kernels.RowLosses(truth=self.truth(y, values.shape[2]), losses=np.empty(len(y)))
        job.values = np.ascontiguousarray(values, np.float64)
        kernels.find_losses(job)
        return job.losses

    def of(self, values: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> float:
        """Return the metric of these predictions, or NaN if there are no rows."""
        if not len(y):
            return np.nan
        return weighted_mean(self.losses(values, y, weights), self.weights(y, weights))

    def rise(self, added: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
        """Return how much the metric rises if each row's loss rises by `added`, and the standard error of that."""
        row_weights = self.weights(y, weights)
        mean = weighted_mean(added, row_weights)
        deviations = row_weights / row_weights.sum() * (added - mean)
        standard_error = float(np.sqrt(np.sum(deviations**2)))
        if self.is_auc:
            # A row also moves the losses of the other classes' rows that it outranks, by about as much again.
            standard_error *= 2
        return mean, standard_error


METRICS = {
    metric.name: metric
    for metric in (
        Metric("error", "error rate", kernels.MISCLASSIFICATION),
        Metric("balanced_error", "balanced error rate", kernels.MISCLASSIFICATION, balances_classes=True),
        Metric("brier", "Brier score", kernels.BRIER, needs_probabilities=True),
        Metric("log_loss", "log loss", kernels.LOG, needs_probabilities=True),
        Metric("auc", "1 − AUC", kernels.AUC, needs_probabilities=True, balances_classes=True),
        Metric("squared_error", "mean squared error", kernels.SQUARED, classifies=False),
        Metric("absolute_error", "mean absolute error", kernels.ABSOLUTE, classifies=False),
    )
}
ERROR = METRICS["error"]


def metric_for(name: Any, classifies: bool, n_outputs: int) -> Metric:
    """Return the metric of this name. None means the squared error, or the Brier score, which sees rare classes."""
    if name is None:
        return METRICS["brier" if classifies else "squared_error"]
    allowed = [metric.name for metric in METRICS.values() if metric.classifies == classifies]
    if not isinstance(name, str) or name not in allowed:
        whose = "a classifier" if classifies else "a regressor"
        raise ValueError(f"The metric of {whose} must be {', '.join(map(repr, allowed))} or None; got {name!r}.")
    if METRICS[name].balances_classes and n_outputs > 1:
        raise ValueError(f"The metric {name!r} needs one output, but y has {n_outputs}.")
    return METRICS[name]


def weighted_mean(losses: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted mean, or NaN if no row has weight. A dot product would round differently on each machine."""
    return float(np.sum(losses * weights) / (weights.sum() or np.nan))


def _auc_losses(probabilities: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return, for each row, the weighted share of the other classes' rows that score higher for this row's class.

    A tie counts half. The mean over one class's rows is 1 minus that class's one-vs-rest AUC.
    """
    losses = np.full(len(codes), 0.5)  # A row of an unknown class keeps this loss, which is that of a guess.
    for code in np.unique(codes[codes >= 0]).astype(np.intp):
        # With two classes, both are ranked by one column, so that rounding cannot give them different ties.
        is_first_of_two = code == 0 and probabilities.shape[1] == 2
        scores = -probabilities[:, 1] if is_first_of_two else probabilities[:, code]
        members = np.flatnonzero(codes == code)
        others = np.flatnonzero(codes != code)
        others = others[np.argsort(scores[others], kind="stable")]
        cumulative = np.append(0.0, np.cumsum(weights[others]))
        weight_below = cumulative[np.searchsorted(scores[others], scores[members], "left")]
        weight_below_or_tied = cumulative[np.searchsorted(scores[others], scores[members], "right")]
        losses[members] = 1 - (weight_below + weight_below_or_tied) / 2 / (cumulative[-1] or np.nan)
    return losses


class ThresholdSweep(NamedTuple):
    """A sweep of a decision threshold, as for a precision-recall curve. It has an entry for each distinct score."""

    scores: np.ndarray  # the thresholds, from the highest
    flagged: np.ndarray  # the number of predicted positives: rows with at least that score
    hits: np.ndarray  # the number of true positives: flagged rows that are of the class sought

    @classmethod
    def of(cls, scores: np.ndarray, is_sought: np.ndarray) -> "ThresholdSweep":
        negated_scores, entry_of_row = np.unique(-scores, return_inverse=True)
        flagged = np.cumsum(np.bincount(entry_of_row))
        hits = np.cumsum(np.bincount(entry_of_row, is_sought))
        return cls(-negated_scores, flagged, hits)

    @property
    def f1(self) -> np.ndarray:
        n_sought = self.hits[-1]
        return 2 * self.hits / (self.flagged + n_sought)


def check_error_rate(
    argument: str, labels: Any, true_shares: np.ndarray, predicted_shares: np.ndarray, error: float
) -> bool:
    """Warn if a model predicts the majority class so often that its error rate says little. Say whether it warned.

    The shares are each class's share of the rows. The warning advises setting `argument` to "brier".
    """
    majority = int(true_shares.argmax())
    is_imbalanced = _STUCK_MAJORITY <= true_shares[majority] < 1 - 1e-9
    baseline_error = 1 - true_shares[majority]
    is_stuck = (
        is_imbalanced and predicted_shares[majority] >= _STUCK_PREDICTED and error > _STUCK_ERROR * baseline_error
    )
    return STUCK.check(argument, [labels.tolist()[majority]] if is_stuck else [])


def warn_if_error_rate_is_stuck(
    metric: Metric, target: Target, values: np.ndarray, y: np.ndarray, weights: Any
) -> bool:
    """Apply `check_error_rate` to a model's predictions for held-out rows, if the metric is the error rate."""
    if metric is not ERROR or target.classes is None or target.n_outputs > 1 or not len(y):
        return False
    weights = metric.weights(y, weights)
    total_weight = weights.sum() or 1.0
    n_classes = values.shape[2]
    true_classes = y[:, 0].astype(np.intp)
    predicted_classes = values[:, 0].argmax(axis=1)
    true_shares = np.bincount(true_classes, weights, n_classes) / total_weight
    predicted_shares = np.bincount(predicted_classes, weights, n_classes) / total_weight
    error = weighted_mean(true_classes != predicted_classes, weights)
    return check_error_rate("metric", target.classes[0], true_shares, predicted_shares, error)
