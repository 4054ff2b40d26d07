"""Each metric from scikit-learn's, given class codes or numbers, answers with a row for each, and weights."""

import numpy as np
from sklearn import metrics


def _brier(y, chances, weights=None):
    squares = ((chances - np.eye(chances.shape[1])[y]) ** 2).sum(axis=1)
    return np.average(squares, weights=weights) / (2 if chances.shape[1] == 2 else 1)


def _auc(y, chances, weights=None):
    codes = [1] if chances.shape[1] == 2 else np.unique(y)
    return 1 - np.mean([metrics.roc_auc_score(y == code, chances[:, code], sample_weight=weights) for code in codes])


REFERENCES = {
    "error": lambda y, p, w=None: 1 - metrics.accuracy_score(y, p.argmax(axis=1), sample_weight=w),
    "balanced_error": lambda y, p, w=None: 1 - metrics.balanced_accuracy_score(y, p.argmax(axis=1), sample_weight=w),
    "brier": _brier,
    "log_loss": lambda y, p, w=None: metrics.log_loss(y, p, sample_weight=w, labels=range(p.shape[1])),
    "auc": _auc,
    "squared_error": lambda y, p, w=None: metrics.mean_squared_error(y, p, sample_weight=w),
    "absolute_error": lambda y, p, w=None: metrics.mean_absolute_error(y, p, sample_weight=w),
}
