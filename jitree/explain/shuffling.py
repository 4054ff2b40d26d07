"""Permutation importance on given rows: how much a model's loss rises when a group of inputs is shuffled among them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jitree._progress import in_slices
from jitree.losses import Loss, SquaredError
from jitree.metrics import Metric, importance_metric
from jitree.model.fitted import FittedModel

# A small table is shuffled several times: as many as fit into this many rows, up to `_MOST_REPEATS`.
ROWS_PER_GROUP = 20_000
_MOST_REPEATS = 5


def loss_of_its_own(model: FittedModel, y: np.ndarray, unit: float) -> Loss | None:
    """Return a boosted regressor's loss in `unit`, unless it is the squared error or is undefined for these targets."""
    loss = model.loss
    if loss is None or model.classifies or isinstance(loss, SquaredError):
        return None
    try:
        loss.check_targets(y[:, 0])
    except ValueError:
        return None
    return loss.in_unit(unit)


class Measure(NamedTuple):
    """What importance is measured by: a metric, or the model's own loss, which is averaged as the metric is."""

    metric: Metric
    loss: Loss | None

    @classmethod
    def named(cls, name: Any, model: FittedModel, values: np.ndarray, y: np.ndarray, unit: float) -> "Measure":
        """Return the measure for the user's `metric`. The `values` and `y` have been divided by `unit`."""
        metric = importance_metric(name, model.target, values, y)
        return cls(metric, None if name else loss_of_its_own(model, y, unit))

    @property
    def title(self) -> str:
        return (self.loss or self.metric).title

    @property
    def unit_power(self) -> float:
        return self.loss.degree if self.loss else self.metric.unit_power

    def row_losses(self, model: FittedModel, values: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self.loss:
            return self.loss.metric_of(y, values[:, :, 0]).mean(axis=1)
        if self.metric.classifies and not self.metric.needs_probabilities:
            # The model may have a threshold or costs, so score its own predicted classes, one-hot encoded.
            values = model.classes_from(values)[:, :, None] == np.arange(values.shape[2])
        return self.metric.losses(values, y, weights)


def _changed_rows(own: Any, donors: np.ndarray) -> np.ndarray:
    """Return the rows that may change if each takes its donor's values of these columns. Only they need scoring."""
    if sparse.issparse(own):
        has_values = np.diff(own.tocsr().indptr) > 0
        return np.flatnonzero(has_values | has_values[donors])
    return np.flatnonzero((own != own[donors]).any(axis=1))


def _with_donated(inputs: Any, rows: np.ndarray, columns: np.ndarray, donated: Any) -> Any:
    """Return a copy of some rows of a table, with the `donated` values in these columns."""
    if not sparse.issparse(inputs):
        table = inputs[rows]
        table[:, columns] = donated
        return table
    n_columns = inputs.shape[1]
    order = np.arange(n_columns)
    order[columns] = n_columns + np.arange(len(columns))
    return sparse.hstack([inputs[rows], donated], "csr")[:, order].sorted_indices()


def shuffled_rises(
    model: FittedModel,
    inputs: Any,
    values: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    measure: Measure,
    groups: Sequence[Sequence[int]],
    random: np.random.Generator,
    most_repeats: int = _MOST_REPEATS,
) -> np.ndarray:
    """Return the rise in the measure when each group of inputs is shuffled, and its standard error: (groups, 2).

    `values` are the model's for the rows as they are.
    """
    quiet = model.quiet()
    by_column = inputs.tocsc() if sparse.issparse(inputs) else inputs
    inputs = inputs.tocsr() if sparse.issparse(inputs) else inputs
    losses = measure.row_losses(quiet, values, y, weights)
    n_repeats = int(np.clip(ROWS_PER_GROUP // len(y), 1, most_repeats))

    def added_losses(columns: np.ndarray) -> np.ndarray:
        own = by_column[:, columns]
        donors = random.permutation(len(y))
        rows = _changed_rows(own, donors)
        shuffled = values.copy()
        if len(rows):
            table = _with_donated(inputs, rows, columns, own[donors[rows]])
            shuffled[rows] = quiet.values(quiet.features.apply(table))
        return measure.row_losses(quiet, shuffled, y, weights) - losses

    used = model.used_inputs()
    used_groups = [index for index, group in enumerate(groups) if used.intersection(group)]
    rises = np.zeros((len(groups), 2))
    for step in in_slices(len(used_groups), 1, "shuffling columns", "column", model.verbose):
        index = used_groups[step.start]
        added = np.mean([added_losses(np.array(groups[index])) for _ in range(n_repeats)], axis=0)
        rises[index] = measure.metric.rise(added, y, weights)
    return rises
