"""Fitting a classifier's calibrators, by Platt scaling or isotonic regression, with each class against the rest."""

import numpy as np
from scipy.special import expit

from jitree.model.calibrators import Calibrators, Method

_MOST_NEWTON_STEPS = 100
_CONVERGED_STEP = 1e-11  # Newton's method stops when no coefficient moves by this much.
_LOSS_ROUNDING = 1e-13  # A step may raise the loss by this much, which is only rounding error.
_TIED_LOSSES = 1e-9  # Smaller differences depend on the platform.
_CONSTANT_RANGE = 1e-12  # Scores that span no more than this count as all the same.
# A probability of 0 or 1 has no log-odds, so it is smoothed first. The last of these makes the log-odds nearly linear.
_SMOOTHINGS = (0.001, 0.01, 0.1, 1.0)


def _logistic_regression(design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the coefficients that minimise the log loss. `design` is shaped (coefficients, rows).

    This is Newton's method, in which a step is halved until it does not raise the loss.
    """

    def log_loss(coefficients: np.ndarray) -> float:
        log_odds = coefficients @ design
        return float(np.mean(np.logaddexp(0, log_odds) - targets * log_odds))

    coefficients = np.zeros(len(design))
    for _ in range(_MOST_NEWTON_STEPS):
        probabilities = expit(coefficients @ design)
        hessian = (design * probabilities * (1 - probabilities)) @ design.T
        negative_gradient = design @ (targets - probabilities)
        step = np.linalg.pinv(hessian) @ negative_gradient
        while log_loss(coefficients + step) > log_loss(coefficients) + _LOSS_ROUNDING:
            step /= 2
        coefficients += step
        if np.abs(step).max() < _CONVERGED_STEP:
            break
    return coefficients


def _platt_targets(is_positive: np.ndarray) -> np.ndarray:
    """Return targets a little inside 0 and 1, so that the slope stays finite if the scores separate the classes."""
    n_positive = int(is_positive.sum())
    n_negative = int((~is_positive).sum())
    return np.where(is_positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))


def _fit_sigmoid(scores: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """Platt scaling: return the (a, b) for which 1 / (1 + exp(a * score + b)) best predicts `is_positive`."""
    # The regression is on standardised scores. For constant scores, an infinite spread gives a slope of zero.
    centre = scores.mean()
    spread = scores.std() if np.ptp(scores) > _CONSTANT_RANGE else np.inf
    design = np.stack([(scores - centre) / spread, np.ones(len(scores))])
    slope, intercept = _logistic_regression(design, _platt_targets(is_positive))

    a = -slope / spread
    b = slope * centre / spread - intercept
    return np.array([float(f"{a:.9g}"), float(f"{b:.9g}")])  # Any later digits differ between platforms.


def _fit_sigmoid_of_log_odds(probabilities: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """Return the (a, b) of Platt scaling on the smoothed log-odds, and then the smoothing that did best.

    A sigmoid of the probabilities themselves could not leave good ones as they are.
    """
    targets = _platt_targets(is_positive)
    fits = []
    losses = []
    for smoothing in _SMOOTHINGS:
        scores = np.log((probabilities + smoothing) / (1 - probabilities + smoothing))
        a, b = _fit_sigmoid(scores, is_positive)
        log_odds = -(a * scores + b)
        fits.append([a, b, smoothing])
        losses.append(np.mean(np.logaddexp(0, log_odds) - targets * log_odds))
    is_best = np.array(losses) <= min(losses) + _TIED_LOSSES
    return np.array(fits[is_best.argmax()])


def _fit_isotonic(scores: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """Return two rows: the knots of the isotonic regression of `is_positive` on the scores, and their heights."""
    from sklearn.isotonic import IsotonicRegression

    regression = IsotonicRegression(y_min=0, y_max=1).fit(scores, is_positive.astype(np.float64))
    return np.array([regression.X_thresholds_, regression.y_thresholds_])


def fit_calibrators(
    method: Method, scores: np.ndarray, codes: np.ndarray, n_classes: int, are_probabilities: bool
) -> Calibrators:
    """Fit a curve for each class or, of two classes, only for the second. `codes` are the rows' true classes."""
    fit_sigmoid = _fit_sigmoid_of_log_odds if are_probabilities else _fit_sigmoid
    fit = fit_sigmoid if method == "sigmoid" else _fit_isotonic
    if n_classes == 2:
        # The second class's score comes last, whether a row has two probabilities or one margin.
        return Calibrators(method, [fit(scores[:, -1], codes == 1)])
    return Calibrators(method, [fit(scores[:, code], codes == code) for code in range(n_classes)])
