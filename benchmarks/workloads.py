"""The forest workloads. Every library gets the same float32 matrix, with categories as codes and missing as -1."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1
from sklearn.model_selection import train_test_split

from benchmarks.common import coded, real_table

SCORED_ROWS = 100_000


class Workload(NamedTuple):
    name: str
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    n_trees: int
    max_features: int

    @property
    def classifies(self):
        return self.y.dtype.kind == "i"

    @property
    def X_scored(self):
        """The test rows, repeated or cut to the number that is timed."""
        return np.resize(self.X_test, (SCORED_ROWS, self.X.shape[1]))

    def error(self, predictions):
        """The share of test rows that are wrong, or the root mean squared error."""
        if self.classifies:
            return float(np.mean(predictions != self.y_test))
        return float(np.sqrt(np.mean((predictions - self.y_test) ** 2)))


def dense(n_rows):
    shape = {"n_features": 28, "n_informative": 14, "n_redundant": 6, "n_clusters_per_class": 8}
    return make_classification(n_rows, **shape, flip_y=0.05, random_state=0)


def friedman(n_rows):
    return make_friedman1(n_rows, n_features=20, noise=1, random_state=0)


def many_classes(n_rows):
    shape = {"n_features": 28, "n_informative": 14, "n_redundant": 6, "n_classes": 20, "n_clusters_per_class": 2}
    return make_classification(n_rows, **shape, flip_y=0.05, random_state=0)


def wide(n_rows):
    shape = {"n_features": 1000, "n_informative": 30, "n_redundant": 30, "n_clusters_per_class": 4}
    return make_classification(n_rows, **shape, flip_y=0.05, random_state=0)


# name: (generator, training rows, test rows, trees, max_features)
GENERATED = {
    "dense": (dense, 200_000, SCORED_ROWS, 20, 5),
    "friedman": (friedman, 100_000, SCORED_ROWS, 20, 6),
    "many_classes": (many_classes, 100_000, SCORED_ROWS, 20, 5),
    "wide": (wide, 20_000, 20_000, 50, 31),
}
# name: (trees, max_features)
REAL = {"adult": (100, 3), "letter": (100, 4), "california_housing": (50, 4), "flights": (20, 4)}


def names(folder):
    return [*GENERATED, *(REAL if folder else ())]


def real_split(folder, name):
    """Three quarters of a real table and the rest, as frames: X, X_test, y, y_test, with class labels as numbers."""
    X, y = real_table(folder, name)
    y = y.to_numpy(np.float64) if pd.api.types.is_numeric_dtype(y) else pd.factorize(y, sort=True)[0]
    return train_test_split(X, y, test_size=0.25, random_state=0)


def load(name, folder=None, scale=1.0):
    """`scale` multiplies the number of training rows of a generated workload, and can cut a real one's."""
    if name in GENERATED:
        generate, n_rows, n_test, *forest = GENERATED[name]
        n_rows = int(n_rows * scale)
        X, y = generate(n_rows + n_test)
        X = X.astype(np.float32)
        return Workload(name, X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], *forest)
    frame, frame_test, y, y_test = real_split(folder, name)
    X, n_rows = coded(pd.concat([frame, frame_test])), int(len(y) * min(scale, 1))
    return Workload(name, X[:n_rows], y[:n_rows], X[len(y) :], y_test, *REAL[name])
