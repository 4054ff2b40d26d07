"""Seeded tables whose columns take each of the grower's paths, and targets that depend on them."""

import numpy as np
import pandas as pd

from jitree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor

# Each task's criterion, number of classes (0 for regression) and number of outputs.
TASKS = {
    "two classes": ("gini", 2, 1),
    "five classes": ("gini", 5, 1),
    "entropy": ("entropy", 2, 1),
    "entropy of six": ("entropy", 6, 1),
    "squared error": ("squared_error", 0, 1),
    "poisson": ("poisson", 0, 1),
    "two labels": ("gini", 3, 2),
    "entropy of two labels": ("entropy", 3, 2),
    "three outputs": ("squared_error", 0, 3),
    "two counts": ("poisson", 0, 2),
    "absolute error": ("absolute_error", 0, 1),
    "two medians": ("absolute_error", 0, 2),
}
ORDERABLE = ["two classes", "entropy", "squared error", "poisson", "absolute error"]  # the best subset cuts an order


def numbers(rng, n_rows, missing=0.0, dtype=np.float64):
    """Continuous, few-valued, binary, rounded, constant and repeated columns."""
    normal = rng.normal(size=(3, n_rows))
    few, binary = rng.integers(0, 7, n_rows), rng.random(n_rows) < 0.3
    X = np.column_stack([normal[0], few, binary, np.exp(normal[1]).round(1), np.full(n_rows, 4), normal[2], -few])
    X[rng.random(X.shape) < missing] = np.nan
    return X.astype(dtype)


def categories(rng, n_rows, sizes=(2, 3, 5, 9), missing=0.0):
    """A numeric column, then one of categories for each size."""
    columns = {"x": rng.integers(0, 20, n_rows)}
    for place, size in enumerate(sizes):
        codes = np.where(rng.random(n_rows) < missing, -1, rng.integers(0, size, n_rows))
        columns[f"c{place}"] = pd.Categorical.from_codes(codes, [f"v{code:06}" for code in range(size)])
    return pd.DataFrame(columns)


def target(rng, X, task, noise=0.5):
    criterion, n_classes, n_outputs = TASKS[task] if isinstance(task, str) else task
    ranks = np.column_stack([np.unique(x, return_inverse=True)[1] for x in _values(X).T])
    shares = ranks / np.maximum(ranks.max(axis=0), 1)
    outputs = []
    for _ in range(n_outputs):
        signal = np.sin(shares * rng.uniform(2, 9, X.shape[1])) @ rng.normal(size=X.shape[1])
        signal = (signal - signal.mean()) / (signal.std() or 1) + noise * rng.normal(size=len(signal))
        if n_classes:
            outputs.append(rng.permutation(n_classes)[signal.argsort().argsort() * n_classes // len(signal)])
        else:
            outputs.append(rng.poisson(np.exp(signal)) if criterion == "poisson" else signal)
    return outputs[0] if n_outputs == 1 else np.column_stack(outputs)


def _values(X):
    if isinstance(X, pd.DataFrame):
        return np.column_stack([x.cat.codes if x.dtype == "category" else x for _, x in X.items()])
    return X


def uneven(rng, n_rows):
    """Weights across two orders of magnitude, a tenth of them zero."""
    return 10 ** rng.uniform(-1, 1, n_rows) * (rng.random(n_rows) > 0.1)


def tree(task, **parameters):
    criterion, n_classes, _ = TASKS[task] if isinstance(task, str) else task
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    return kind(criterion=criterion, **{"random_state": 0} | parameters)


def forest(task, **parameters):
    criterion, n_classes, _ = TASKS[task] if isinstance(task, str) else task
    kind = RandomForestClassifier if n_classes else RandomForestRegressor
    return kind(criterion=criterion, **{"n_estimators": 2, "random_state": 0, "max_features": None} | parameters)
