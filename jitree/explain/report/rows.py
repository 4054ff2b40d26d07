"""The rows that a report was given: what they are to the model, and its answers for them."""

from typing import Any, NamedTuple

import numpy as np

from jitree.estimators.forest_base import forest_settings
from jitree.explain.out_of_bag import OutOfBag, check_training_table
from jitree.export.describe import counted
from jitree.model.fitted import Estimator, FittedModel
from jitree.model.out_of_bag import OutOfBagRows
from jitree.model.units import decimal_unit

_FLATTERED = "so these figures flatter it"


class Judged(NamedTuple):
    """The model and the targets are in `unit`. Out of bag, `y` and `values` lack the rows that every tree drew."""

    model: FittedModel
    inputs: Any
    y: np.ndarray
    values: np.ndarray
    unit: float
    title: str
    remarks: list[str]
    bags: OutOfBag | None = None

    @property
    def in_units(self) -> str:
        """The end of a caption."""
        return f", for the targets divided by {self.unit:g}" * (self.unit != 1)


def _origin(model: FittedModel, X: Any, y: np.ndarray) -> str:
    if (marks := model.notes.marks) is None:
        return "The model has no record of its training rows. If these were among them, the figures flatter it."
    if marks.is_table(X, y):
        why = (
            "These rows cannot be judged out of bag, which needs their order at fit"
            if model.sampling.bootstrap
            else "This model has no out-of-bag rows"
        )
        return f"Training table. {why}, {_FLATTERED}: pass a test table."
    share = min(marks.share_in(X, y) * marks.n_rows / len(y), 1.0)
    if share < 0.05:
        return f"Test table: not the {counted(marks.n_rows, 'row', 'rows')} that the model was fitted on."
    return (
        f"Not the training table, but about {round(share, 1) or share:.0%} of these rows equal training rows. Unless "
        "that is chance, the figures flatter the model."
    )


def _has_bags(model: FittedModel, X: Any, y: np.ndarray) -> bool:
    try:
        check_training_table(model, X, y, "report")
    except ValueError:
        return False
    if all(len(OutOfBagRows(model).left_out(index)) < 2 for index in range(len(model.trees))):
        return False
    return model.notes.marks is None or model.notes.marks.is_table(X, y)


def judge(estimator: Estimator, model: FittedModel, inputs: Any, y: np.ndarray) -> Judged:
    X = model.features.apply(inputs)
    unit = decimal_unit(np.concatenate([y.ravel(), model.typical_values]))
    scaled = model.in_unit(unit)
    if _has_bags(model, X, y):
        bags = OutOfBag(model, forest_settings(estimator), X, y, unit)
        rows, values, _ = bags.answered
        remarks = [f"Training table: each of {len(rows):,} rows is answered only by the trees that did not see it."]
        if bags.bags.folds:
            remarks.append("Weights put a class in nearly every tree, so those are like trees, grown on three folds.")
        if model.calibration:
            remarks.append("If the model was calibrated on these same answers, only a test table can check that.")
        elif getattr(model.sampling.bootstrap, "units", None) is None:
            remarks.append("That flatters it if rows share a customer, or if it will be used on later ones.")
        return Judged(
            scaled, inputs, y[rows] / unit, scaled.values_from(values), unit, "Out-of-bag quality", remarks, bags
        )
    title = f"Quality on the {counted(len(y), 'row', 'rows')} given"
    return Judged(scaled, inputs, y / unit, scaled.values(X), unit, title, [_origin(model, X, y)])
