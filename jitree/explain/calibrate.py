"""`calibrate`: fitting a model's probabilities, threshold or intervals to rows that it did not learn from.

This module checks the arguments, and `honest_answers.py` gets the model's margins. The fitting itself is in
`calibration_curves.py`, `thresholds.py` and `growing/intervals.py`.
"""

from collections.abc import Hashable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Literal, TypeVar

import numpy as np

from jitree._hints import ArrayLike, TableLike
from jitree._progress import notices
from jitree.data.limits import examples
from jitree.data.suspicions import check_order
from jitree.estimators.base import with_model
from jitree.explain.calibration_curves import fit_calibrators
from jitree.explain.honest_answers import HonestAnswers, honest_answers, is_own_table
from jitree.explain.thresholds import check_threshold, choose_decision, with_positive_class
from jitree.growing.intervals import fit_intervals
from jitree.losses import QuantileLoss
from jitree.model.calibration import Calibration
from jitree.model.fitted import Estimator, FittedModel, ModelLike, fitted_forest, fitted_predictor
from jitree.model.pipelines import table_inside
from jitree.model.stages import ARGMAX, applied
from jitree.model.wrappers import opened, with_estimator

Calibrated = TypeVar("Calibrated", bound=ModelLike)

_FEWEST_ROWS_OF_A_CLASS = 5
_FEWEST_ROWS_FOR_INTERVALS = 10


def _check_arguments(model: FittedModel, method: Any, threshold: Any, positive_class: Any) -> None:
    if model.target.is_survival:
        raise TypeError(f"calibrate does not apply to a {model.name}. jitree.report checks its curves.")
    if not (method is None or (isinstance(method, str) and method in ("sigmoid", "isotonic"))):
        raise ValueError(f"method must be 'sigmoid', 'isotonic' or None; got {method!r}.")
    check_threshold(threshold)
    if model.target.n_outputs > 1 and not model.has_levels:
        raise ValueError(f"calibrate needs one output, but the model has {model.target.n_outputs}.")
    if not model.classifies and (threshold is not None or positive_class is not None or method == "isotonic"):
        raise ValueError(f"positive_class, method and threshold are for classifiers. A {model.name} gets intervals.")


def _check_classes(model: FittedModel, y: np.ndarray) -> None:
    """Require that the rows have only the model's classes, and enough of each."""
    labels = (model.target.classes or ())[0].tolist()
    codes = y[:, 0].astype(np.intp)
    if len(labels) < 2:
        raise ValueError(f"calibrate needs two classes or more, but the model knows only {examples(labels)}.")
    if (codes < 0).any():
        raise ValueError(f"y has a class that the model lacks, first at row {codes.argmin()}.")
    counts = np.bincount(codes, minlength=len(labels))
    if counts.min() < _FEWEST_ROWS_OF_A_CLASS:
        raise ValueError(
            f"Too few rows of the class {labels[counts.argmin()]!r}: calibrate needs {_FEWEST_ROWS_OF_A_CLASS} of "
            f"each, and has {counts.min()}. Pass more rows."
        )


def _calibrated_classifier(
    model: FittedModel, margins: np.ndarray, y: np.ndarray, method: Any, threshold: Any, positive_class: Any
) -> FittedModel:
    """Return the model with calibrators and a decision rule, given its margins for rows that it did not learn from."""
    _check_classes(model, y)
    n_classes = int(model.target.n_classes[0])
    codes = y[:, 0].astype(np.intp)
    model = with_positive_class(model, positive_class, threshold, codes)

    output = model.output.with_decision(ARGMAX)  # This drops the threshold of any earlier calibration.
    if method is not None:
        links = model.links_before_calibrators
        scores = applied(links, margins)[:, 0]
        calibrators = fit_calibrators(method, scores, codes, n_classes, are_probabilities=not model.has_margins)
        output = output.with_links(*links, calibrators)
    model = replace(model, output=output, calibration=Calibration(votes=model.ensemble.votes))
    if threshold is None:
        return model
    decision = choose_decision(threshold, model, model.values_from(margins), codes)
    return replace(model, output=output.with_decision(decision))


def _check_enough_rows(n_rows: int) -> None:
    if n_rows < _FEWEST_ROWS_FOR_INTERVALS:
        raise ValueError(f"Too few rows: calibrate needs {_FEWEST_ROWS_FOR_INTERVALS}, and has {n_rows}.")


def _with_calibrated_levels(model: FittedModel, margins: np.ndarray, y: np.ndarray) -> FittedModel:
    """Return the model with each of its quantiles moved so that it covers its share of these rows."""
    assert isinstance(model.loss, QuantileLoss)
    _check_enough_rows(len(y))
    residuals = y - margins[:, 0]
    # The rank is that of conformal prediction, in which a new row is one more among these.
    shifts = [
        np.quantile(own, level, method="weibull") for own, level in zip(residuals.T, model.loss.levels, strict=True)
    ]
    return replace(model, output=model.output.shifted(shifts))


def _with_intervals(model: FittedModel, answers: HonestAnswers) -> FittedModel:
    X, y, margins, groups, noise = answers
    _check_enough_rows(len(y))
    intervals = fit_intervals(model, X, y[:, 0], model.values_from(margins)[:, 0, 0], groups, noise)
    return replace(model, calibration=Calibration(intervals))


def _calibrated(
    estimator: Estimator, model: FittedModel, X: Any, y: Any, oob: bool, caller: str, choices: tuple[Any, ...]
) -> FittedModel:
    """Return the calibrated model. The `choices` are the user's method, threshold and positive class."""
    reader, X = model.with_texts_of(X)
    inputs, targets, _ = reader.encode_labelled(X, y)
    if model.classifies:
        _check_classes(model, targets)  # This comes before any cross-fitting, which can be long.
    if model.has_levels and is_own_table(model, reader.features.apply(inputs), targets):
        return model  # The fit has set its levels by cross-fitted answers to these very rows.

    answers = honest_answers(estimator, reader, inputs, targets, oob, caller)
    if model.classifies:
        return _calibrated_classifier(model, answers.margins, answers.y, *choices)
    if model.has_levels:
        return _with_calibrated_levels(model, answers.margins, answers.y)
    return _with_intervals(model, answers)


def calibrate(
    model: Calibrated,
    X: TableLike,
    y: ArrayLike,
    *,
    oob: bool = False,
    method: Literal["sigmoid", "isotonic"] | None = "sigmoid",
    threshold: float | Literal["f1", "balanced_accuracy"] | Mapping[Any, float] | None = None,
    positive_class: Hashable = None,
) -> Calibrated:
    """A copy of a classifier with calibrated probabilities and a threshold, or of a regressor with intervals.

    The copy is an ordinary model: it saves, exports and scores as before, with the new answers. A refit drops them.

    Parameters
    ----------
    model : a fitted jitree model
        With one output, or a list of quantiles. It is left as it is.
    X, y : as in ``fit``
        Rows like those that the model will meet. They count equally. Any that it was fitted on are left out, unless
        they are the whole training table in its order. A forest then answers each row by the trees that left it out,
        and boosted trees by like models that are fitted on the other rows.
    oob : bool, default=False
        Require X and y to be a forest's training table. Without this, it is recognised.
    method : {"sigmoid", "isotonic"} or None, default="sigmoid"
        The curve from a classifier's scores to probabilities. "sigmoid" is Platt scaling of the log-odds.
        "isotonic" takes any rising shape, and needs some hundreds of rows of each class. None leaves the probabilities
        as they are.
    threshold : float, "f1", "balanced_accuracy" or dict, optional
        The probability of the positive class from which ``predict`` names it; or the measure to choose that by; or each
        class's cost when it is missed. It sets ``threshold_``. More than two classes take only the last two.
    positive_class : label, optional
        The one of two classes that thresholds, reports and charts are about. By default it is True, 1 or "yes", unless
        the other had under a fifth of the training rows; and of other text labels, the rarer.

    Returns
    -------
    estimator
        Of the same class. A regressor's predictions are unchanged, and it has ``predict_interval``; but each of a
        list of quantiles moves, so as to cover its share of these rows.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> model = jitree.calibrate(forest, X, y, threshold={"no": 3, "yes": 1})
    >>> model.positive_class_, model.threshold_
    ('yes', 0.75)
    """
    check_order(X, y=y)
    X = table_inside(model, X, y)
    estimator = copy(opened(model).estimator)  # A refit on another thread cannot change the copy.
    caller = "calibrate with oob=True" if oob else "calibrate"
    original = fitted_forest(estimator, caller) if oob else fitted_predictor(estimator, caller)
    _check_arguments(original, method, threshold, positive_class)
    with notices(original.verbose):
        calibrated = _calibrated(estimator, original, X, y, oob, caller, (method, threshold, positive_class))
    return with_estimator(model, with_model(estimator, calibrated))
