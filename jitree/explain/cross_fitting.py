"""Honest margins for boosted trees' own training rows, each from a like model that was fitted on the other rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from jitree._progress import in_slices
from jitree.estimators.base import with_weights_and_copies
from jitree.estimators.boosting_base import BoostedTrees, boosting_learner, given_hyperparameters
from jitree.growing.folds import fold_numbers
from jitree.growing.text.learning import cross_fitted
from jitree.growing.training import Training
from jitree.model.fitted import FittedModel

_N_FOLDS = 10
_MANY_ROWS = 10_000
_N_LARGE_FOLDS = 5  # On a large table, a fifth fewer rows changes a model little.


def _training_of(booster: BoostedTrees, model: FittedModel, inputs: Any, y: np.ndarray) -> Training:
    """Return the table as the fit had it. It is read as the model reads it, so no further column can get in."""
    table = with_weights_and_copies(booster, Training(model.features, model.target, inputs, y, None))
    return replace(table, X=cross_fitted(model.features, table, model.features.apply(inputs)))


def cross_fitted_margins(
    booster: BoostedTrees, model: FittedModel, inputs: Any, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the margins of the training table's rows, and the groups that keep a row's copies together.

    `model` is the booster's, with the table's texts.
    """
    like = type(booster)(**booster.settings_, random_state=0, n_jobs=model.n_jobs, verbose=0)
    n_rounds = like.n_estimators
    if like.kept_columns is not None and booster.kept_columns is None:
        # Screening chose those columns for agreeing with these very rows, so each fold must screen for itself.
        like.set_params(kept_columns=None, n_estimators=None)
    training = _training_of(like, model, inputs, y)
    n_folds = _N_FOLDS if training.n_rows < _MANY_ROWS else _N_LARGE_FOLDS
    folds = fold_numbers(training, seed=0) % n_folds
    if folds.max() < n_folds - 1:
        raise ValueError(f"Too few rows: calibrate needs {n_folds} that are not copies of each other.")

    margins = np.empty((training.n_rows, *model.ensemble.shape))
    for step in in_slices(n_folds, 1, "cross-fitting", "fold", model.verbose):
        is_held_out = folds == step.start
        others = training.take(np.flatnonzero(~is_held_out))
        learner = boosting_learner(like, others, ())
        fit = learner.fit(given_hyperparameters(like, others, learner), n_rounds, 0)
        margins[is_held_out] = fit.model.quiet().margins(training.take(np.flatnonzero(is_held_out)).X)
    return margins, training.groups
