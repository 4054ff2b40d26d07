"""The table of metrics, by which importance, the out-of-bag curve, tuning, pruning and the report judge a model.

Each metric is a weighted mean of the rows' losses, so lower is better. Throughout, `values` are a model's predictions,
shaped (rows, outputs, most classes). `y` is shaped (rows, outputs), and for a classifier holds class codes, with -1
for a class that the model lacks. For a survival forest it holds signed times, as in data/censoring.py.
"""

from typing import Any, Literal, NamedTuple

import numpy as np

from jitree.data.concordance import comparable_weights, discordant_shares
from jitree.data.targets import Target
from jitree.kernels import metrics as kernels

PruningMetricName = Literal["error", "balanced_error", "brier", "log_loss", "auc", "squared_error", "absolute_error"]
MetricName = Literal[PruningMetricName, "concordance"]

_TINY = 1e-300  # stands in for a total weight of zero, in a divisor

_RARE_RATIO = 0.25  # A class is rare if it has fewer rows than this times the commonest class's.

# With a rare class, importance is measured by the AUC if both of these hold.
_FEWEST_ROWS_FOR_AUC = 10  # Every class has this many rows. With fewer, its AUC is mostly noise.
_SATURATED_AUC = 0.99  # The model's AUC is below this. Above it, shuffling a column that has a near copy moves no rank.


class Metric(NamedTuple):
    name: str  # as users pass it
    title: str  # as tables and charts show it
    formula: int  # which of the formulas in `kernels/metrics.py` gives a row's loss
    classifies: bool = True
    needs_probabilities: bool = False
    balances_classes: bool = False  # Every class has the same total weight.
    is_survival: bool = False

    @property
    def is_auc(self) -> bool:
        return self.compares_rows and self.classifies

    @property
    def compares_rows(self) -> bool:
        """Whether a row's loss depends on the other rows' predictions, as under the AUC and the concordance."""
        return self.formula == kernels.AUC

    @property
    def judges_whole_forest(self) -> bool:
        """Whether importance scores a forest's mean prediction, since one tree's says too little."""
        return self.needs_probabilities or self.compares_rows

    @property
    def is_quadratic(self) -> bool:
        return self.formula in (kernels.BRIER, kernels.SQUARED)

    @property
    def unit_power(self) -> int:
        """Multiplying a regressor's targets and predictions by c multiplies the metric by c to this power."""
        if self.compares_rows:
            return 0
        return 2 if self.formula == kernels.SQUARED else 1

    def truth(self, y: np.ndarray, n_classes: int) -> kernels.Truth:
        """Return the targets and this metric's formula, as kernels take them."""
        y = np.ascontiguousarray(y, np.float64)
        return kernels.Truth(y=y, n_outputs=y.shape[1], n_classes=n_classes, formula=self.formula)

    def check_rows(self, y: np.ndarray, weights: np.ndarray | None, which: str) -> None:
        """Raise if the metric is undefined on these rows. `which` names them in the message."""
        if self.is_survival and not self.weights(y, weights).any():
            raise ValueError(
                f"The concordance compares an event with rows that outlast it, but {which} has no such pair."
            )
        if not self.is_auc:
            return
        weighted_y = y if weights is None else y[weights > 0]
        if len(np.unique(weighted_y)) < 2:
            raise ValueError(f"The AUC compares classes, but {which} has only one: too few rows of the others.")

    def weights(self, y: np.ndarray, given: np.ndarray | None = None) -> np.ndarray:
        """Return each row's weight in the metric's mean. They are at most 1, so their sum cannot overflow."""
        weights = np.ones(len(y)) if given is None else given / (given.max(initial=0.0) or 1.0)
        if self.is_survival:  # The mean is then over the pairs of rows that can be compared.
            return weights * comparable_weights(y[:, 0], weights) / (weights.sum() or 1.0)
        if not self.balances_classes:
            return weights
        codes = y[:, 0].astype(np.intp) + 1  # An unknown class, coded -1, counts as one more class.
        class_totals = np.maximum(np.bincount(codes, weights), _TINY)
        return weights / class_totals[codes]

    def losses(self, values: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Return each row's loss. Only the metrics that compare rows use the weights here."""
        if self.compares_rows:
            weights = np.ones(len(y)) if weights is None else weights / weights.max()
            if self.is_survival:
                return discordant_shares(values[:, 0, 0], y[:, 0], weights)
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
        if self.compares_rows:
            # A row also moves the losses of the rows that it is compared with, by about as much again.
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
        Metric("concordance", "1 − concordance", kernels.AUC, classifies=False, is_survival=True),
    )
}
ERROR = METRICS["error"]
AUC = METRICS["auc"]
CONCORDANCE = METRICS["concordance"]


def metric_for(name: Any, target: Target) -> Metric:
    """Return the metric of this name. None means the squared error, the concordance, or the Brier score.

    Unlike the error rate, the Brier score sees rare classes.
    """
    classifies = target.classes is not None
    if name is None:
        return CONCORDANCE if target.is_survival else METRICS["brier" if classifies else "squared_error"]
    kind = classifies, target.is_survival
    allowed = [metric.name for metric in METRICS.values() if (metric.classifies, metric.is_survival) == kind]
    if not isinstance(name, str) or name not in allowed:
        whose = "a survival forest" if target.is_survival else "a classifier" if classifies else "a regressor"
        raise ValueError(f"The metric of {whose} must be {', '.join(map(repr, allowed))} or None; got {name!r}.")
    if METRICS[name].balances_classes and target.n_outputs > 1:
        raise ValueError(f"The metric {name!r} needs one output, but y has {target.n_outputs}.")
    return METRICS[name]


def _class_counts(codes: np.ndarray) -> np.ndarray:
    """Return the number of rows of each class that one output has. Those that the model lacks are left out."""
    return np.unique(codes[codes >= 0], return_counts=True)[1]


def has_rare_class(y: np.ndarray) -> bool:
    """Return whether some output of a classifier has a rare class, to which the error rate may be blind."""
    return any(len(counts) > 1 and counts.min() < _RARE_RATIO * counts.max() for counts in map(_class_counts, y.T))


def importance_metric(name: Any, target: Target, values: np.ndarray, y: np.ndarray) -> Metric:
    """Do as `metric_for`, for shuffling the columns of these rows. Where a class is rare, None means the AUC.

    Shuffling makes rows unlike any in training, and shifts their probabilities even if the column is useless. The
    Brier score counts that shift, which can dwarf all that a model knows of a rare class. The AUC counts only ranks.
    """
    if name is None and target.classes is not None and y.shape[1] == 1 and has_rare_class(y):
        is_known = y[:, 0] >= 0
        auc = 1 - AUC.of(values[is_known], y[is_known])
        if _class_counts(y).min() >= _FEWEST_ROWS_FOR_AUC and auc < _SATURATED_AUC:
            return AUC
    return metric_for(name, target)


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
    def of(cls, scores: np.ndarray, is_sought: np.ndarray, weights: np.ndarray | None = None) -> "ThresholdSweep":
        """With `weights`, each row counts as that many."""
        negated_scores, entry_of_row = np.unique(-scores, return_inverse=True)
        flagged = np.cumsum(np.bincount(entry_of_row, weights))
        hits = np.cumsum(np.bincount(entry_of_row, is_sought if weights is None else is_sought * weights))
        return cls(-negated_scores, flagged, hits)

    @property
    def f1(self) -> np.ndarray:
        n_sought = self.hits[-1]
        return 2 * self.hits / (self.flagged + n_sought)
