"""The one table of metrics. Importance, the out-of-bag curve, tuning, pruning and the report all judge by it.

Each is a weighted mean of what the rows lose, so lower is better. `values` are shaped (rows, outputs, most classes),
and `y` is (rows, outputs), with codes for classes.
"""

from typing import Any, Literal, NamedTuple

import numpy as np

from jitree.data.suspicions import STUCK
from jitree.data.targets import Target
from jitree.kernels import metrics as kernels

MetricName = Literal["error", "balanced_error", "brier", "log_loss", "auc", "squared_error", "absolute_error"]


class Metric(NamedTuple):
    name: str
    title: str
    formula: int
    classifies: bool = True
    needs_probabilities: bool = False
    balances: bool = False  # every class weighs the same

    @property
    def ranks(self) -> bool:
        return self.formula == kernels.RANKS

    @property
    def is_quadratic(self) -> bool:
        return self.formula in (kernels.BRIER, kernels.SQUARED)

    @property
    def unit_power(self) -> int:
        """It grows as this power of the targets' size."""
        return 1 + (self.formula == kernels.SQUARED)

    def truth(self, y: np.ndarray, n_classes: int) -> kernels.Truth:
        y = np.ascontiguousarray(y, np.float64)
        return kernels.Truth(y=y, n_outputs=y.shape[1], n_classes=n_classes, formula=self.formula)

    def check_rows(self, y: np.ndarray, weights: np.ndarray | None, which: str) -> None:
        if self.ranks and len(np.unique(y if weights is None else y[weights > 0])) < 2:
            raise ValueError(f"The AUC compares classes, but {which} has only one: too few rows of the others.")

    def weights(self, y: np.ndarray, given: np.ndarray | None = None) -> np.ndarray:
        """Each row's part in the mean, on any scale that cannot overflow."""
        weights = np.ones(len(y)) if given is None else given / (given.max(initial=0.0) or 1.0)
        if not self.balances:
            return weights
        codes = y[:, 0].astype(np.intp) + 1
        return weights / np.maximum(np.bincount(codes, weights), 1e-300)[codes]

    def losses(self, values: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        if self.ranks:
            return _outranked(values[:, 0], y[:, 0], np.ones(len(y)) if weights is None else weights / weights.max())
        job = kernels.RowLosses(truth=self.truth(y, values.shape[2]), losses=np.empty(len(y)))
        job.values = np.ascontiguousarray(values, np.float64)
        kernels.find_losses(job)
        return job.losses

    def of(self, values: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> float:
        return weighted_mean(self.losses(values, y, weights), self.weights(y, weights)) if len(y) else np.nan

    def rise(self, added: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
        """From what each row loses more: how much the metric rises, and the standard error of that."""
        shares = self.weights(y, weights)
        mean = weighted_mean(added, shares)
        # A row also moves the losses of the other classes' rows that it outranks, by about as much again.
        return mean, float(np.sqrt(np.sum((shares / shares.sum() * (added - mean)) ** 2))) * (1 + self.ranks)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("error", "error rate", kernels.WRONG),
        Metric("balanced_error", "balanced error rate", kernels.WRONG, balances=True),
        Metric("brier", "Brier score", kernels.BRIER, needs_probabilities=True),
        Metric("log_loss", "log loss", kernels.LOG, needs_probabilities=True),
        Metric("auc", "1 − AUC", kernels.RANKS, needs_probabilities=True, balances=True),
        Metric("squared_error", "mean squared error", kernels.SQUARED, classifies=False),
        Metric("absolute_error", "mean absolute error", kernels.ABSOLUTE, classifies=False),
    )
}
ERROR = METRICS["error"]


def metric_for(name: Any, classifies: bool, n_outputs: int) -> Metric:
    """None is the Brier score, which sees a rare class, or the squared error."""
    if name is None:
        return METRICS["brier" if classifies else "squared_error"]
    allowed = [own for own, metric in METRICS.items() if metric.classifies == classifies]
    if not isinstance(name, str) or name not in allowed:
        whose = "a classifier" if classifies else "a regressor"
        raise ValueError(f"The metric of {whose} must be {', '.join(map(repr, allowed))} or None; got {name!r}.")
    if METRICS[name].balances and n_outputs > 1:
        raise ValueError(f"The metric {name!r} needs one output, but y has {n_outputs}.")
    return METRICS[name]


def weighted_mean(losses: np.ndarray, weights: np.ndarray) -> float:
    """NaN if nothing has weight. Unlike a dot product, it has the same bits on every machine."""
    return float(np.sum(losses * weights) / (weights.sum() or np.nan))


def _outranked(chances: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the share of the other classes' rows that seem more likely to be its class. A tie counts half."""
    losses = np.full(len(codes), 0.5)
    for code in np.unique(codes[codes >= 0]).astype(np.intp):
        scores = -chances[:, 1] if code == 0 and chances.shape[1] == 2 else chances[:, code]
        own = np.flatnonzero(codes == code)
        others = np.flatnonzero(codes != code)
        others = others[np.argsort(scores[others], kind="stable")]
        reached = np.append(0.0, np.cumsum(weights[others]))
        below, level = (reached[np.searchsorted(scores[others], scores[own], side)] for side in ("left", "right"))
        losses[own] = 1 - (below + level) / 2 / (reached[-1] or np.nan)
    return losses


class Sweep(NamedTuple):
    """What happens if every row with at least some score is flagged: one entry for each score, from the highest."""

    scores: np.ndarray
    flagged: np.ndarray
    hits: np.ndarray  # flagged rows that are of the class sought

    @classmethod
    def of(cls, scores: np.ndarray, is_sought: np.ndarray) -> "Sweep":
        distinct, places = np.unique(-scores, return_inverse=True)
        return cls(-distinct, np.cumsum(np.bincount(places)), np.cumsum(np.bincount(places, is_sought)))

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.hits / (self.flagged + self.hits[-1])


def check_error_rate(argument: str, labels: Any, truth: np.ndarray, answers: np.ndarray, error: float) -> bool:
    """Warn if one class is named so often that the error says nothing. The arrays have each class's share of rows."""
    common = int(truth.argmax())
    is_stuck = 0.8 <= truth[common] < 1 - 1e-9 and answers[common] >= 0.9 and error > 0.75 * (1 - truth[common])
    return STUCK.check(argument, [labels.tolist()[common]] * bool(is_stuck))


def check_movable(metric: Metric, target: Target, values: np.ndarray, y: np.ndarray, weights: Any) -> bool:
    """The same, from a model's values for rows that it did not see."""
    if metric is not ERROR or target.classes is None or target.n_outputs > 1 or not len(y):
        return False
    weights = metric.weights(y, weights)
    codes = (y[:, 0].astype(np.intp), values[:, 0].argmax(axis=1))
    truth, answers = (np.bincount(each, weights, values.shape[2]) / (weights.sum() or 1.0) for each in codes)
    return check_error_rate("metric", target.classes[0], truth, answers, weighted_mean(codes[0] != codes[1], weights))
