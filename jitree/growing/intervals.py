"""Fitting conformal prediction intervals, whose width follows what a small forest learns about the model's errors."""

from typing import Any

import numpy as np

from jitree.data.features import FeatureMap
from jitree.data.schema import Schema
from jitree.data.targets import Target
from jitree.growing.forest import ForestSettings, grow_forest
from jitree.growing.seeds import draw_seeds
from jitree.growing.training import Training
from jitree.growing.tree_parameters import TreeParameters
from jitree.model.calibration import Intervals, with_predictions
from jitree.model.fitted import FittedModel
from jitree.model.out_of_bag import OutOfBagRows

# The forest that predicts the absolute error.
_N_TREES = 60
_FEWEST_IN_A_LEAF = 15
_MOST_LEAVES = 200
_MOST_DRAWS = 50_000

_FLOOR = 0.05  # the share of the mean error that is added to every spread, so that no interval is empty
_MOST_RATIOS = 10_000  # that a model keeps
_LEAST_KEPT = 0.5  # the share of the squared error left after taking out noise; a noisier forest cannot be corrected


def _error_forest(model: FittedModel, table: Any, errors: np.ndarray, groups: Any) -> FittedModel:
    """A forest that predicts the errors from the model's features and, in a last column, its prediction."""
    schema = model.features.schema
    wider = Schema(schema.n_columns + 1, None, schema.special)
    training = Training(FeatureMap(wider), Target(None, 1), table, errors[:, None], None, groups=groups)
    n_draws = min(len(errors), _MOST_DRAWS)
    tree = TreeParameters(min_samples_leaf=max(_FEWEST_IN_A_LEAF, n_draws // _MOST_LEAVES), max_features=0.5)
    settings = ForestSettings(tree, max_samples=n_draws, n_jobs=model.n_jobs, verbose=model.verbose)
    return grow_forest(training, settings, draw_seeds(0, _N_TREES))


def _is_never_negative(model: FittedModel, y: np.ndarray) -> bool:
    """Whether the loss rules out a negative target, or else neither these rows nor the model's leaves show one."""
    if model.margin_scale in ("log", "log-odds") or model.trees[0].criterion.positive:
        return True
    return y.min() >= 0 and (model.has_margins or all(tree.leaves.value_amount.min() >= 0 for tree in model.trees))


def fit_intervals(
    model: FittedModel, X: Any, y: np.ndarray, predictions: np.ndarray, groups: Any = None, noise: Any = None
) -> Intervals:
    """Normalised conformal intervals: each row's score is its absolute error over its predicted spread.

    The spreads are predicted out of bag, so the same rows can serve for the forest and for the scores. Predictions that
    are themselves out of bag come from few trees; `noise` is the size of the error that this adds to each.
    """
    errors = np.abs(y - predictions)
    table = with_predictions(X, predictions)
    forest = _error_forest(model, table, errors, groups)
    predicted_errors, n_trees = OutOfBagRows(forest).mean(table)
    rows = np.flatnonzero(n_trees)
    floor = float(_FLOOR * np.sum(errors / len(y)))
    spreads = predicted_errors[rows, 0, 0] + floor
    spreads[spreads == 0] = 1.0

    ratios = np.sort(errors[rows] / spreads)
    if noise is not None and ratios.any():
        noise_share = np.sum((noise[rows] / spreads) ** 2) / np.sum(ratios**2)
        ratios *= np.sqrt(max(1 - noise_share, _LEAST_KEPT))
    step = -(-len(ratios) // _MOST_RATIOS)
    ratios = ratios[::-step][::-1].copy()  # thinned from the top, which can only widen the intervals
    return Intervals(forest.ensemble, floor, ratios, 0.0 if _is_never_negative(model, y) else -np.inf)
