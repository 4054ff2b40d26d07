"""A model's margins for rows that it did not learn from, given a table that may be new, its own, or some of each."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jitree.data.copies import find_copies
from jitree.estimators.boosting_base import BoostedTrees
from jitree.estimators.forest_base import forest_settings
from jitree.explain.cross_fitting import cross_fitted_margins
from jitree.explain.leaf_counts import fills_leaves_as_trained
from jitree.explain.oob_evaluation import OutOfBagEvaluation
from jitree.explain.training_table import as_trained
from jitree.model.fitted import Estimator, FittedModel
from jitree.model.out_of_bag import OutOfBagRows
from jitree.model.units import exact_unit


class HonestAnswers(NamedTuple):
    """Some rows' features and targets, with margins from trees that did not see them."""

    X: Any
    y: np.ndarray
    margins: np.ndarray
    # Only a regressor's intervals need these two.
    groups: np.ndarray | None = None  # Rows of one group are not independent.
    noise: np.ndarray | None = None  # The size of the error that comes from asking only some of a forest's trees.


def is_own_table(model: FittedModel, X: Any, y: np.ndarray) -> bool:
    """Return whether these features are the model's training table, in its order."""
    fingerprint = model.notes.fingerprint
    if fingerprint is not None:
        return fingerprint.is_table_in_order(X, y)
    # The counts do not show the order, but `as_trained` checks that.
    is_possible = model.sampling.bootstrap is not None and len(y) == model.sampling.n_rows
    return is_possible and fills_leaves_as_trained(model, X)


def _out_of_bag_numbers(forest: FittedModel, X: Any, y: np.ndarray) -> HonestAnswers:
    """Answer those of a regression forest's training rows that some tree left out."""
    values, n_trees = OutOfBagRows(forest).mean(X)
    rows = np.flatnonzero(n_trees)

    unit = exact_unit(y)
    scaled = OutOfBagRows(forest.in_unit(unit))
    _, excess_squared_errors, _ = scaled.squared_errors(X, y[:, :, None] / unit, len(forest.trees))
    noise = np.sqrt(np.maximum(excess_squared_errors[rows], 0.0)) * unit

    bootstrap = forest.sampling.bootstrap
    groups = None if bootstrap is None or bootstrap.units is None else bootstrap.units[rows]
    return HonestAnswers(X[rows], y[rows], values[rows], groups, noise)


def _out_of_bag(estimator: Estimator, model: FittedModel, inputs: Any, y: np.ndarray, caller: str) -> HonestAnswers:
    forest, X = as_trained(model, inputs, y, caller)
    if not model.classifies:
        return _out_of_bag_numbers(forest, X, y)
    rows, margins, _ = OutOfBagEvaluation(forest, forest_settings(estimator), X, y).predictions
    return HonestAnswers(X[rows], y[rows], margins)


def _advice(model: FittedModel) -> str:
    if model.sampling.bootstrap or model.notes.is_repeatable:
        return "Pass rows that it has not seen, or its whole training table in its order."
    if model.is_boosted and model.notes.fingerprint:
        return (
            "Pass rows that it has not seen. Its own table would do, had the fit needed nothing but X and y: no "
            "groups, sample_weight or warm start."
        )
    return "Pass rows that it has not seen."


def _held_out(model: FittedModel, X: Any, y: np.ndarray, caller: str) -> HonestAnswers:
    """Answer the rows that the model has not learnt from, and that are not copies of those that it has."""
    fingerprint = model.notes.fingerprint
    is_seen = fingerprint.seen_rows(X, y) if fingerprint else np.full(len(y), fills_leaves_as_trained(model, X))
    if is_seen.any():
        rows = np.flatnonzero(~is_seen)
        if not len(rows):
            raise ValueError(
                f"{caller} was given rows that the {model.name} was fitted on, whose answers are too good to "
                f"calibrate by. {_advice(model)}"
            )
        X = (X.tocsr() if sparse.issparse(X) else X)[rows]
        y = y[rows]
    return HonestAnswers(X, y, model.margins(X), None if model.classifies else find_copies(X, y))


def honest_answers(
    estimator: Estimator, model: FittedModel, inputs: Any, y: np.ndarray, oob: bool, caller: str
) -> HonestAnswers:
    """Answer an encoded table of inputs, whose texts the model has. `oob` says that it is a forest's own."""
    X = model.features.apply(inputs)
    is_own = is_own_table(model, X, y)
    if oob or (is_own and model.sampling.bootstrap is not None):
        return _out_of_bag(estimator, model, inputs, y, caller)
    if is_own and model.notes.is_repeatable and isinstance(estimator, BoostedTrees):
        return HonestAnswers(X, y, *cross_fitted_margins(estimator, model, inputs, y))
    return _held_out(model, X, y, caller)
