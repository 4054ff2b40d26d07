"""Predictors made from the estimators that predict no label, so that the predictors' tests apply to those too.

Each gives back its training targets only if the estimator inside it can tell the training rows apart.
"""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

COPIES = 16  # of each training row, so that a bootstrap almost never misses all of them


class ImputerAsPredictor(BaseEstimator):
    """Learns the target as one more column, and predicts by filling it. Only a float target is a numeric column."""

    def __init__(self, imputer):
        self.imputer = imputer

    def fit(self, X, y):
        y = np.asarray(y)
        self.dtype_ = y.dtype
        table = _frame(X).assign(target=y if y.dtype.kind == "f" else pd.Categorical(y))
        self.imputer.fit(pd.concat([table] * COPIES, ignore_index=True))
        return self

    def predict(self, X):
        return self.imputer.transform(_frame(X).assign(target=np.nan))["target"].to_numpy(self.dtype_)


class IsolationAsPredictor(BaseEstimator):
    """Predicts the target of the training row that shares a leaf in the most trees, and of the first on a tie."""

    def __init__(self, forest):
        self.forest = forest

    def fit(self, X, y):
        self.leaves_ = self.forest.fit(X).apply(X)
        self.y_ = np.asarray(y)
        return self

    def predict(self, X):
        n_shared = (self.forest.apply(X)[:, None] == self.leaves_).sum(axis=2)
        return self.y_[n_shared.argmax(axis=1)]


class SurvivalAsPredictor(BaseEstimator):
    """Takes each label's rank for the time of an event, and predicts the label at a row's median time."""

    def __init__(self, forest):
        self.forest = forest

    def fit(self, X, y):
        self.labels_, times = np.unique(y, return_inverse=True)
        self.forest.fit(X, pd.DataFrame({"event": True, "time": times}))
        return self

    def predict(self, X):
        curves = self.forest.predict_survival(X, np.arange(len(self.labels_))).to_numpy()
        return self.labels_[(curves <= 0.5).argmax(axis=1)]


def _frame(X):
    return pd.DataFrame(X).rename(columns=str)
