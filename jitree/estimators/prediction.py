"""`Classifier` and `Regressor`: the prediction methods that trees, forests and boosted trees inherit.

Each method takes the `FittedModel` once, so that a refit on another thread cannot mix two models in one call. A result
that is a list for several outputs is typed `np.ndarray | Any`, so that a caller with one output needs no cast.
"""

from typing import Any

import numpy as np

from jitree._hints import TableLike
from jitree._progress import notices
from jitree.estimators.base import NOT_METADATA, Predictor
from jitree.estimators.sklearn_bases import ClassifierMixin, RegressorMixin
from jitree.losses import QuantileLoss
from jitree.model.fitted import FittedModel


class Classifier(ClassifierMixin, Predictor):
    classes_: np.ndarray | Any
    n_classes_: int | Any
    threshold_: float | Any
    positive_class_: Any

    _classifies = True
    score = Predictor.score  # in place of the mixin's
    __metadata_request__predict = NOT_METADATA
    __metadata_request__predict_proba = NOT_METADATA

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output
        return tags

    def predict(self, X: TableLike, check_input: bool = True) -> np.ndarray:
        """The most probable class of each row, and the first on a tie; or the one that ``threshold_`` chooses.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            With the training table's columns. If both have names, they are matched by name.
        check_input : bool, default=True
            Accepted as in scikit-learn; input is always checked.

        Returns
        -------
        ndarray of shape (rows,) or (rows, outputs)
            The labels, as ``y`` had them.
        """
        model = self._fitted()
        return model.target.labels(model.predicted_classes(model.encode(X)))

    def predict_proba(self, X: TableLike, check_input: bool = True) -> np.ndarray | Any:
        """Each row's class probabilities.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            With the training table's columns. If both have names, they are matched by name.
        check_input : bool, default=True
            Accepted as in scikit-learn; input is always checked.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of ``classes_``; a list of such arrays for several outputs.
        """
        model = self._fitted()
        return model.target.probabilities(model.values(model.encode(X)))

    def predict_log_proba(self, X: TableLike) -> np.ndarray | Any:
        """The natural logarithm of `predict_proba`.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            With the training table's columns. If both have names, they are matched by name.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of ``classes_``; a list of such arrays for several outputs.
        """
        model = self._fitted()
        with np.errstate(divide="ignore"):
            return model.target.probabilities(np.log(model.values(model.encode(X))))

    def predict_one(self, row: TableLike) -> Any:
        """The class of one row, with the least overhead.

        Parameters
        ----------
        row : dict, Series or 1-D array
            By column name, where an absent key is a missing value; or by position.

        Returns
        -------
        label
            An array of them for several outputs.
        """
        model = self._fitted()
        values = model.values_of_row(row)
        classes = model.target.classes or ()
        if len(classes) > 1:  # There are several outputs.
            return model.predictions(values)[0]
        code = model.output.decision.apply_to_row(values)  # type: ignore[union-attr]
        return classes[0][code]

    def predict_proba_one(self, row: TableLike) -> np.ndarray | Any:
        """The class probabilities of one row, with the least overhead.

        Parameters
        ----------
        row : dict, Series or 1-D array
            By column name, where an absent key is a missing value; or by position.

        Returns
        -------
        ndarray of shape (classes,)
            In the order of ``classes_``; a list of such arrays for several outputs.
        """
        model = self._fitted()
        probabilities = model.target.probabilities(model.values_of_row(row))
        if isinstance(probabilities, list):  # There are several outputs.
            return [output[0] for output in probabilities]
        return probabilities[0]


def _band(model: FittedModel, X: TableLike, coverage: float) -> np.ndarray:
    """Return the pair of a model's quantiles that has this coverage."""
    assert isinstance(model.loss, QuantileLoss)
    levels = model.loss.levels
    ends = [(1 - coverage) / 2, (1 + coverage) / 2]
    matches = np.isclose(np.array(ends)[:, None], levels)
    if not matches.any(axis=1).all():
        raise ValueError(
            f"coverage={coverage} needs the levels {ends[0]:g} and {ends[1]:g}, but quantile={list(levels)}."
        )
    return model.values(model.encode(X))[:, matches.argmax(axis=1), 0]


class Regressor(RegressorMixin, Predictor):
    _classifies = False
    score = Predictor.score  # in place of the mixin's
    __metadata_request__predict = NOT_METADATA

    def predict(self, X: TableLike, check_input: bool = True) -> np.ndarray:
        """The predicted value of each row.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            With the training table's columns. If both have names, they are matched by name.
        check_input : bool, default=True
            Accepted as in scikit-learn; input is always checked.

        Returns
        -------
        ndarray of shape (rows,) or (rows, outputs)
            The predictions. Boosted trees with a list of quantiles have an output for each level.
        """
        model = self._fitted()
        return model.predictions(model.values(model.encode(X)))

    def predict_one(self, row: TableLike) -> float | Any:
        """The predicted value of one row, with the least overhead.

        Parameters
        ----------
        row : dict, Series or 1-D array
            By column name, where an absent key is a missing value; or by position.

        Returns
        -------
        float
            An array of them for several outputs.
        """
        model = self._fitted()
        values = model.values_of_row(row)[0, :, 0]
        return values[0] if len(values) == 1 and not model.output.has_levels else values

    def predict_interval(self, X: TableLike, coverage: float = 0.9) -> np.ndarray:
        """A range for each row's target, from a model that has been through `jitree.calibrate`.

        Boosted trees with a list of quantiles give the two levels that leave as many rows below as above.

        Parameters
        ----------
        X : as in `predict`
            The rows.
        coverage : float, default=0.9
            The share of new rows whose targets should fall inside.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and upper ends.
        """
        model = self._fitted()
        if model.has_levels:
            return _band(model, X, coverage)
        intervals = model.intervals
        table = model.encode(X)
        with notices(model.verbose):
            predictions = model.values(table)[:, 0, 0]
            return intervals.around(table, predictions, coverage, model.n_threads)
