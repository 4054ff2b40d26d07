"""Fitting conformal intervals, whose width follows what a small forest learns about the model's errors."""

from typing import Any

import numpy as np

from jitree.data.schema import Schema
from jitree.data.targets import Target
from jitree.estimators.forests import RandomForestRegressor
from jitree.growing.training import Training
from jitree.model.calibration import Intervals, with_predictions
from jitree.model.fitted import FittedModel
from jitree.model.out_of_bag import OutOfBagRows

_TREES = 60
_FEWEST_IN_A_LEAF = 15
_MOST_LEAVES = 200
_MOST_DRAWS = 50_000
_FLOOR = 0.05  # of the mean error, so that no interval is empty
_MOST_RATIOS = 10_000
_LEAST_KEPT = 0.5  # of the squared error; a forest of so few trees that chance is more is too noisy to correct


def fit_intervals(
    model: FittedModel, X: Any, y: np.ndarray, predictions: np.ndarray, groups: Any = None, chance: Any = None
) -> Intervals:
    """The ratios are taken out of bag, so the same rows can serve for the forest and for them.

    Predictions that are themselves out of bag come from few trees. `chance` is the size of the error that this adds.
    """
    errors = np.abs(y - predictions)
    schema = model.schema
    n_draws = min(len(y), _MOST_DRAWS)
    table = with_predictions(X, predictions)
    wider = Schema(schema.n_columns + 1, None, schema.special)
    training = Training(wider, Target(None, 1), table, errors[:, None], None, groups=groups)
    leaf = max(_FEWEST_IN_A_LEAF, n_draws // _MOST_LEAVES)
    forest = RandomForestRegressor(_TREES, min_samples_leaf=leaf, max_features=0.5, max_samples=n_draws, random_state=0)
    forest.set_params(n_jobs=model.n_jobs, verbose=model.verbose)._grow_and_adopt(training, forest._grow_pruned, None)
    spreads, counts = OutOfBagRows(forest._fitted()).mean(table)
    floor = float(_FLOOR * np.sum(errors / len(y)))
    spreads = spreads[rows := np.flatnonzero(counts), 0, 0] + floor
    spreads[spreads == 0] = 1.0
    ratios = np.sort(errors[rows] / spreads)
    if chance is not None and ratios.any():
        ratios *= np.sqrt(max(1 - np.sum((chance[rows] / spreads) ** 2) / np.sum(ratios**2), _LEAST_KEPT))
    ratios = ratios[:: len(ratios) // -_MOST_RATIOS][::-1].copy()  # thinned from the top, which can only widen them
    is_positive = model.margin_scale == "log" or model.trees[0].criterion.positive
    return Intervals(forest._fitted().ensemble, floor, ratios, 0.0 if is_positive else -np.inf)
