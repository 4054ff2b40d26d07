"""`calibrate`: fitting a model's probabilities, threshold or intervals to answers that it did not learn from."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Literal, TypeVar

import numpy as np
from scipy import sparse
from scipy.special import expit

from jitree._hints import ArrayLike, TableLike
from jitree._progress import notices
from jitree.data.limits import examples
from jitree.data.suspicions import TRAINED_ON, check_order
from jitree.data.targets import Target, class_weights
from jitree.data.values import is_number
from jitree.estimators.base import with_model
from jitree.estimators.forest_base import forest_settings
from jitree.explain.out_of_bag import OutOfBag, check_training_table
from jitree.growing.intervals import fit_intervals
from jitree.metrics import Sweep
from jitree.model.calibration import Calibration, Intervals
from jitree.model.calibrators import Calibrators, Method
from jitree.model.fitted import Estimator, FittedModel, fitted_forest, fitted_predictor
from jitree.model.out_of_bag import OutOfBagRows
from jitree.model.stages import ARGMAX, Argmax, Decision, Threshold, applied
from jitree.model.units import exact_unit

Calibrated = TypeVar("Calibrated", bound=Estimator)

_FEWEST_OF_A_CLASS = 5
_FEWEST_ROWS = 10
_GOALS = ("f1", "balanced_accuracy")


def _sigmoid(scores: np.ndarray, is_own: np.ndarray) -> np.ndarray:
    """Platt's: a logistic regression, on targets a little inside 0 and 1 so that its slope stays finite."""
    n_own = int(is_own.sum())
    n_others = int((~is_own).sum())
    targets = np.where(is_own, (n_own + 1) / (n_own + 2), 1 / (n_others + 2))
    centre = scores.mean()
    spread = scores.std() if np.ptp(scores) > 1e-12 else np.inf
    terms = np.stack([(scores - centre) / spread, np.ones(len(scores))])
    weights = np.zeros(2)

    def loss(weights: np.ndarray) -> float:
        return float(np.mean(np.logaddexp(0, weights @ terms) - targets * (weights @ terms)))

    for _ in range(100):  # Newton's steps, halved until they help
        chances = expit(weights @ terms)
        step = np.linalg.pinv(terms * chances * (1 - chances) @ terms.T) @ (terms @ (targets - chances))
        while loss(weights + step) > loss(weights) + 1e-13:
            step /= 2
        weights += step
        if np.abs(step).max() < 1e-11:
            break
    slope = -weights[0] / spread
    intercept = weights[0] * centre / spread - weights[1]
    return np.array([float(f"{slope:.9g}"), float(f"{intercept:.9g}")])  # later digits differ between platforms


def _isotonic(scores: np.ndarray, is_own: np.ndarray) -> np.ndarray:
    from sklearn.isotonic import IsotonicRegression

    steps = IsotonicRegression(y_min=0, y_max=1).fit(scores, is_own.astype(np.float64))
    return np.array([steps.X_thresholds_, steps.y_thresholds_])


def _curves(method: Method, scores: np.ndarray, codes: np.ndarray, n_classes: int) -> Calibrators:
    fit = _sigmoid if method == "sigmoid" else _isotonic
    own = range(n_classes == 2, n_classes)
    return Calibrators(method, [fit(scores[:, code - n_classes], codes == code) for code in own])


def _costs(given: Mapping[Any, float] | str, target: Target, codes: np.ndarray) -> np.ndarray:
    if isinstance(given, str):  # for balanced accuracy
        return len(codes) / np.bincount(codes)
    labels = (target.classes or ())[0].tolist()
    if unknown := [label for label in given if label not in labels]:
        raise ValueError(f"threshold has a cost for {examples(unknown)}, but the classes are {examples(labels, 10)}.")
    if not all(is_number(cost) and 0 < cost < np.inf for cost in given.values()):
        raise ValueError(f"threshold's costs must be numbers above 0; got {given!r:.80}.")
    return class_weights(given, target, np.arange(len(labels))[:, None])


def _best_threshold(chances: np.ndarray, codes: np.ndarray, sought: int, costs: np.ndarray | None) -> float:
    """For the lowest cost or, without costs, the highest F1. It lies midway between two probabilities that occur."""
    sign = 1 if sought else -1
    sweep = Sweep.of(sign * chances, codes == sought)
    if costs is None:
        merits = np.append(0.0, sweep.f1)
    else:
        merits = np.append(0.0, costs[sought] * sweep.hits - costs[1 - sought] * (sweep.flagged - sweep.hits))
    edges = np.concatenate([[sought], sign * sweep.scores, [1 - sought]])
    best = int(merits.argmax())
    return float(edges[best] + edges[best + 1]) / 2


def _decision(wish: Any, model: FittedModel, values: np.ndarray, codes: np.ndarray) -> Decision:
    """The output stage that names the class, for the user's `threshold`."""
    n_classes = values.shape[2]
    if n_classes > 2 and (is_number(wish) or wish == "f1"):
        raise ValueError(
            f"threshold={wish!r} needs two classes, but there are {n_classes:,}. Pass 'balanced_accuracy', or a dict "
            "of each class's cost when missed."
        )
    if is_number(wish):
        return Threshold(float(wish))
    costs = None if wish == "f1" else _costs(wish, model.target, codes)
    if n_classes > 2:
        assert costs is not None
        return Argmax(tuple(costs.tolist()))
    if costs is not None and isinstance(wish, Mapping) and model.calibrators:  # the probabilities can be believed
        return Threshold(float(costs[0] / costs.sum()))
    return Threshold(_best_threshold(values[:, 0, 1], codes, model.target.sought(codes), costs))


def _for_classes(model: FittedModel, margins: np.ndarray, y: np.ndarray, method: Any, threshold: Any) -> FittedModel:
    labels = (model.target.classes or ())[0]
    codes = y[:, 0].astype(np.intp)
    if len(labels) < 2:
        raise ValueError(f"calibrate needs two classes or more, but the model knows only {examples(labels.tolist())}.")
    if (codes < 0).any():
        raise ValueError(f"y has a class that the model lacks, first at row {codes.argmin()}.")
    counts = np.bincount(codes, minlength=len(labels))
    if counts.min() < _FEWEST_OF_A_CLASS:
        raise ValueError(
            f"Too few rows of the class {labels.tolist()[counts.argmin()]!r}: calibrate needs {_FEWEST_OF_A_CLASS} of "
            f"each, and has {counts.min()}. Pass more rows."
        )
    output = model.output.with_decision(ARGMAX)
    if method is not None:
        links = model.links_before_calibrators
        scores = applied(links, margins)[:, 0]
        output = output.with_links(*links, _curves(method, scores, codes, len(labels)))
    model = replace(model, output=output, calibration=Calibration(votes=model.ensemble.votes))
    if threshold is None:
        return model
    decision = _decision(threshold, model, model.values_from(margins), codes)
    return replace(model, output=output.with_decision(decision))


def _intervals(model: FittedModel, X: Any, y: np.ndarray, oob: bool) -> Intervals:
    values, counts = OutOfBagRows(model).mean(X) if oob else (model.values(X), np.ones(len(y)))
    if len(rows := np.flatnonzero(counts)) < _FEWEST_ROWS:
        raise ValueError(f"Too few rows: calibrate needs {_FEWEST_ROWS}, and has {len(rows)}.")
    if not oob:
        return fit_intervals(model, X, y[:, 0], values[:, 0, 0])
    unit = exact_unit(y)
    units = getattr(model.sampling.bootstrap, "units", None)
    excesses = OutOfBagRows(model.in_unit(unit)).squared_errors(X, y[:, :, None] / unit, len(model.trees))[1]
    chance = np.sqrt(np.maximum(excesses[rows], 0.0)) * unit
    table = X.tocsr() if sparse.issparse(X) else X
    return fit_intervals(
        model, table[rows], y[rows, 0], values[rows, 0, 0], units if units is None else units[rows], chance
    )


def _check_arguments(model: FittedModel, method: Any, threshold: Any) -> None:
    if not (method is None or (isinstance(method, str) and method in ("sigmoid", "isotonic"))):
        raise ValueError(f"method must be 'sigmoid', 'isotonic' or None; got {method!r}.")
    is_goal = isinstance(threshold, Mapping) or (isinstance(threshold, str) and threshold in _GOALS)
    if not (threshold is None or is_goal or (is_number(threshold) and 0 <= threshold <= 1)):
        raise ValueError(
            "threshold must be a number from 0 to 1, 'f1', 'balanced_accuracy', or a dict of each class's cost when "
            f"missed; got {threshold!r:.60}."
        )
    if model.target.n_outputs > 1:
        raise ValueError(f"calibrate needs one output, but the model has {model.target.n_outputs}.")
    if not model.classifies and (threshold is not None or method == "isotonic"):
        raise ValueError(f"method and threshold are for classifiers. A {model.name} gets intervals, with neither.")


def calibrate(
    model: Calibrated,
    X: TableLike,
    y: ArrayLike,
    *,
    oob: bool = False,
    method: Literal["sigmoid", "isotonic"] | None = "sigmoid",
    threshold: float | Literal["f1", "balanced_accuracy"] | Mapping[Any, float] | None = None,
) -> Calibrated:
    """A copy of a classifier with calibrated probabilities and a threshold, or of a regressor with intervals.

    The copy is an ordinary model: it saves, exports and scores as before, with the new answers. A refit drops them.

    Parameters
    ----------
    model : a fitted jitree model
        With one output. It is left as it is.
    X, y : as in ``fit``
        Rows that the model was not fitted on, like those that it will meet. They count equally.
    oob : bool, default=False
        X and y are a forest's training table, in its order. Each row is answered by the trees that left it out.
    method : {"sigmoid", "isotonic"} or None, default="sigmoid"
        The curve from a classifier's scores to probabilities, as in scikit-learn. "isotonic" takes any rising shape,
        and needs some hundreds of rows of each class. None leaves the probabilities as they are.
    threshold : float, "f1", "balanced_accuracy" or dict, optional
        The probability of the second of two classes from which ``predict`` names it; or the measure to choose that
        by; or each class's cost when it is missed. It sets ``threshold_``. More classes take only the last two.

    Returns
    -------
    estimator
        Of the same class. A regressor's predictions are unchanged, and it has ``predict_interval``.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> jitree.calibrate(forest, X, y, oob=True, threshold={"no": 3, "yes": 1}).threshold_
    0.75
    """
    taken = (fitted_forest if oob else fitted_predictor)(
        model := copy(model), "calibrate with oob=True" if oob else "calibrate"
    )
    _check_arguments(taken, method, threshold)
    check_order(X, y=y)
    table: Any = taken.encode(X)
    truth = taken.target.encode(y, table.shape[0])
    with notices(taken.verbose):
        if oob:
            check_training_table(taken, table, truth, "calibrate with oob=True")
        elif taken.notes.marks and taken.notes.marks.is_table(table, truth):
            TRAINED_ON.check("calibrate", [len(truth)])
        if not taken.classifies:
            calibrated = replace(taken, calibration=Calibration(_intervals(taken, table, truth, oob)))
        elif oob:
            rows, values, _ = OutOfBag(taken, forest_settings(model), table, truth).answered
            calibrated = _for_classes(taken, values, truth[rows], method, threshold)
        else:
            calibrated = _for_classes(taken, taken.margins(table), truth, method, threshold)
    return with_model(model, calibrated)
