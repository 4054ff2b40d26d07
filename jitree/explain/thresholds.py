"""Choosing a classifier's decision rule: a probability threshold for two classes, or a cost for each of more."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jitree.data.limits import examples
from jitree.data.targets import Target
from jitree.data.values import is_number
from jitree.data.weights import class_weights
from jitree.metrics import ThresholdSweep
from jitree.model.fitted import FittedModel
from jitree.model.stages import Argmax, Decision, Threshold

_METRICS = ("f1", "balanced_accuracy")  # A threshold can be tuned for one of these.
_CLEAR_MINORITY = 0.4  # A class with less than this share of the rows would be the rarer in another sample too.


def check_threshold(threshold: Any) -> None:
    """Refuse a `threshold` argument that is of none of the forms that `calibrate` takes."""
    is_probability = is_number(threshold) and 0 <= threshold <= 1
    is_metric = isinstance(threshold, str) and threshold in _METRICS
    if not (threshold is None or is_probability or is_metric or isinstance(threshold, Mapping)):
        raise ValueError(
            "threshold must be a number from 0 to 1, 'f1', 'balanced_accuracy', or a dict of each class's cost when "
            f"missed; got {threshold!r:.60}."
        )


def with_positive_class(model: FittedModel, label: Any, threshold: Any, codes: np.ndarray) -> FittedModel:
    """Return the classifier with the positive class that the user's `label` names or, for None, with its own."""
    target = model.target
    labels = (target.classes or ())[0].tolist()
    if label is not None and (len(labels) != 2 or label not in labels):
        raise ValueError(f"positive_class must be one of two classes; got {label!r:.60} for {examples(labels, 10)}.")
    if len(labels) != 2:
        return model
    positive = target.positive_class(codes) if label is None else labels.index(label)

    # By custom a threshold is the second class's. It is taken to be the first's only where that is plain.
    is_doubtful = target.has_conventional_order() or np.mean(codes == 0) >= _CLEAR_MINORITY
    if is_number(threshold) and label is None and positive == 0 and is_doubtful:
        raise ValueError(
            f"threshold={threshold!r} could be the probability of {labels[0]!r}, which is the model's positive class, "
            f"or of {labels[1]!r}, which is its second. Say which with positive_class."
        )
    return replace(model, target=replace(target, positives=(positive,)))


def _miss_costs(threshold: Mapping[Any, float] | str, target: Target, codes: np.ndarray) -> np.ndarray:
    """Return the cost of missing a row of each class, for the user's dict of costs or for "balanced_accuracy"."""
    if isinstance(threshold, str):
        return len(codes) / np.bincount(codes)  # Every class then has the same total cost.
    labels = (target.classes or ())[0].tolist()
    unknown = [label for label in threshold if label not in labels]
    if unknown:
        raise ValueError(f"threshold has a cost for {examples(unknown)}, but the classes are {examples(labels, 10)}.")
    if not all(is_number(cost) and 0 < cost < np.inf for cost in threshold.values()):
        raise ValueError(f"threshold's costs must be numbers above 0; got {threshold!r:.80}.")
    one_row_of_each_class = np.arange(len(labels))[:, None]
    return class_weights(threshold, target, one_row_of_each_class)


def _tuned_threshold(probabilities: np.ndarray, codes: np.ndarray, positive: int, costs: np.ndarray | None) -> float:
    """Return the threshold with the lowest cost on these rows or, without costs, the highest F1 of the positive class.

    The probabilities and the threshold are the positive class's. The threshold lies midway between two neighbours
    among 0, 1 and the probabilities that occur.
    """
    sweep = ThresholdSweep.of(probabilities, codes == positive)
    if costs is None:
        merits = sweep.f1
    else:
        false_positives = sweep.flagged - sweep.hits
        merits = costs[positive] * sweep.hits - costs[1 - positive] * false_positives
    # Candidate k flags the rows with the first k distinct scores. Candidate 0 flags none, and has a merit of zero.
    best = int(np.append(0.0, merits).argmax())
    edges = np.concatenate([[1.0], sweep.scores, [0.0]])
    return float(edges[best] + edges[best + 1]) / 2


def choose_decision(threshold: Any, model: FittedModel, values: np.ndarray, codes: np.ndarray) -> Decision:
    """Return the output stage that predicts the class as the user's `threshold` asks.

    `values` are the model's probabilities for some held-out rows, and `codes` are those rows' true classes.
    """
    n_classes = values.shape[2]
    if n_classes > 2:
        if is_number(threshold) or threshold == "f1":
            raise ValueError(
                f"threshold={threshold!r} needs two classes, but there are {n_classes:,}. Pass 'balanced_accuracy', or "
                "a dict of each class's cost when missed."
            )
        return Argmax(tuple(_miss_costs(threshold, model.target, codes).tolist()))

    positive = model.target.positive_class(codes)
    if is_number(threshold):
        return Threshold(float(threshold), positive)
    costs = None if threshold == "f1" else _miss_costs(threshold, model.target, codes)
    if costs is not None and isinstance(threshold, Mapping) and model.calibrators:
        # With calibrated probabilities, the Bayes threshold has the lowest expected cost, and needs no tuning.
        return Threshold(float(costs[1 - positive] / costs.sum()), positive)
    return Threshold(_tuned_threshold(values[:, 0, positive], codes, positive, costs), positive)
