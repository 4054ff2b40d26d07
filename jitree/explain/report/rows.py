"""Predicting the rows that a report was given, and telling the reader whether the model was fitted on them."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jitree.estimators.forest_base import forest_settings
from jitree.explain.leaf_counts import fills_leaves_as_trained
from jitree.explain.oob_evaluation import OutOfBagEvaluation
from jitree.explain.training_table import as_trained
from jitree.export.describe import counted
from jitree.model.bootstrap import UnitBootstrap
from jitree.model.fitted import Estimator, FittedModel
from jitree.model.out_of_bag import OutOfBagRows
from jitree.model.units import decimal_unit

_NEGLIGIBLE_OVERLAP = 0.05  # A table is a test table if less than this share of its rows equal training rows.


class PredictedRows(NamedTuple):
    """The rows of a report, with the model's predictions. `model`, `y` and `values` are divided by `unit`."""

    model: FittedModel
    inputs: Any  # The encoded table of inputs.
    y: np.ndarray  # The encoded targets. Out of bag, `y` and `values` lack the rows that every tree drew.
    values: np.ndarray
    weights: np.ndarray  # For the rows of `y`. They average 1, and rows with no weight have been left out.
    unit: float  # This is 1, unless a regressor's targets are extremely large or small.
    title: str  # The title of the section on quality.
    remarks: list[str]  # The first says which table this is, and any others are cautions.
    out_of_bag: OutOfBagEvaluation | None = None  # This is set if the predictions are out of bag.
    table_rows: np.ndarray | None = None  # So is this, which has the position in the table of each row of `y`.

    @property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.weights))

    @property
    def unit_suffix(self) -> str:
        """The words to add to a caption whose figures are divided by `unit`."""
        return "" if self.unit == 1 else f", for the targets divided by {self.unit:g}"


def _describe_table(model: FittedModel, features: Any, y: np.ndarray) -> str:
    """Say whether rows that are not predicted out of bag are the training table, a test table or some of each."""
    fingerprint = model.notes.fingerprint
    if fingerprint is None and fills_leaves_as_trained(model, features):
        return "Training rows: they fill the leaves as those did, so the figures flatter the model. Pass a test table."
    if fingerprint is None:
        return "The model has no record of its training rows. If these were among them, the figures flatter it."
    if fingerprint.is_table(features, y):
        if model.sampling.bootstrap:
            reason = "These rows cannot be judged out of bag, which needs their order at fit"
        else:
            reason = "This model has no out-of-bag rows"
        return f"Training table. {reason}, so these figures flatter it: pass a test table."
    n_training_rows_here = fingerprint.share_in(features, y) * fingerprint.n_rows  # This is an estimate.
    overlap = min(n_training_rows_here / len(y), 1.0)
    if overlap < _NEGLIGIBLE_OVERLAP:
        return f"Test table: not the {counted(fingerprint.n_rows, 'row', 'rows')} that the model was fitted on."
    rounded_overlap = round(overlap, 1) or overlap
    return (
        f"Not the training table, but about {rounded_overlap:.0%} of these rows equal training rows. Unless "
        "that is chance, the figures flatter the model."
    )


def _as_trained_if_possible(model: FittedModel, inputs: Any, y: np.ndarray) -> tuple[FittedModel, Any] | None:
    """Do as `as_trained`, if this is a bagged forest's training table and some tree left out two rows or more."""
    try:
        forest, features = as_trained(model, inputs, y, "report")
    except ValueError:
        return None
    oob_rows = OutOfBagRows(forest)
    if all(len(oob_rows.left_out(index)) < 2 for index in range(len(model.trees))):
        return None
    fingerprint = model.notes.fingerprint
    return (forest, features) if fingerprint is None or fingerprint.is_table(model.features.apply(inputs), y) else None


def _out_of_bag_remarks(model: FittedModel, evaluation: OutOfBagEvaluation) -> list[str]:
    bootstrap = model.sampling.bootstrap
    n_rows = len(evaluation.predictions.rows)
    remarks = [f"Training table: each of {n_rows:,} rows is answered only by the trees that did not see it."]
    if evaluation.oob_rows.folds:
        remarks.append("Weights put a class in nearly every tree, so those are like trees, grown on three folds.")
    if model.calibration:
        remarks.append("If the model was calibrated on these same answers, only a test table can check that.")
    elif not isinstance(bootstrap, UnitBootstrap) or bootstrap.units is None:  # The user gave no groups.
        remarks.append("That flatters it if rows share a customer, or if it will be used on later ones.")
    return remarks


def _normalised(weights: np.ndarray) -> np.ndarray:
    if not len(weights):
        raise ValueError("sample_weight is 0 for every row that has an out-of-bag prediction.")
    weights = weights / weights.max()  # This keeps the sum from overflowing.
    return weights / weights.mean()


def predict_rows(
    estimator: Estimator, model: FittedModel, inputs: Any, y: np.ndarray, weights: np.ndarray
) -> PredictedRows:
    """Predict an encoded table of inputs: out of bag if it is a bagged forest's own, and otherwise as usual."""
    # A survival forest's risks are not in the units of its times.
    unit = 1.0 if model.target.is_survival else decimal_unit(np.concatenate([y.ravel(), model.typical_values]))
    scaled_model = model.in_unit(unit)
    trained = _as_trained_if_possible(model, inputs, y)
    if trained is None:
        features = model.features.apply(inputs)
        values = scaled_model.values(features)
        title = f"Quality on the {counted(len(y), 'row', 'rows')} given"
        remarks = [_describe_table(model, features, y)]
        rows = np.flatnonzero(weights)
        if len(rows) < len(y):
            inputs = (inputs.tocsr() if sparse.issparse(inputs) else inputs)[rows]
        return PredictedRows(
            scaled_model, inputs, y[rows] / unit, values[rows], _normalised(weights[rows]), unit, title, remarks
        )

    forest, features = trained
    evaluation = OutOfBagEvaluation(forest, forest_settings(estimator), features, y, unit)
    rows, margins, _ = evaluation.predictions
    has_weight = weights[rows] > 0
    rows = rows[has_weight]
    values = scaled_model.values_from(margins[has_weight])  # This applies any calibrators.
    remarks = _out_of_bag_remarks(forest, evaluation)
    return PredictedRows(
        scaled_model,
        inputs,
        y[rows] / unit,
        values,
        _normalised(weights[rows]),
        unit,
        "Out-of-bag quality",
        remarks,
        evaluation,
        rows,
    )
