"""Generated DataFrames of the shapes that decide a booster's cost. Each function gives (X, y) for a number of rows."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification


def classes(n_rows, n_columns, n_informative, n_classes=2, n_clusters=2):
    shape = {"n_informative": n_informative, "n_classes": n_classes, "n_clusters_per_class": n_clusters}
    X, y = make_classification(n_rows, n_columns, n_redundant=0, **shape, random_state=0)
    return pd.DataFrame(X).add_prefix("x"), y


def waves(n_rows):
    """A sum of 60 waves in a few of nine columns each, which takes the largest trees and the most rounds."""
    rng = np.random.default_rng(0)
    frequencies = rng.normal(size=(9, 60)) * (rng.random((9, 60)) < 0.4)
    phases = rng.uniform(0, 2 * np.pi, 60)
    X = rng.normal(size=(n_rows, 9))
    return pd.DataFrame(X).add_prefix("x"), np.cos(X @ frequencies + phases).sum(axis=1) + rng.normal(size=n_rows)


def ids(n_rows):
    """Six columns of 10 to 3,000 ids, some far commoner than others, each with an effect of its own."""
    rng = np.random.default_rng(0)
    columns = {}
    margins = rng.logistic(size=n_rows)
    for n_ids in 10, 30, 100, 300, 1000, 3000:
        codes = (n_ids * rng.random(n_rows) ** 3).astype(int)
        columns[f"of_{n_ids}"] = np.char.add("id", codes.astype(str))
        margins += rng.normal(0, 0.6, n_ids)[codes]
    return pd.DataFrame(columns), (margins > 0).astype(int)


# name: (training rows, generator)
SHAPES = {
    "two classes": (14_000, lambda n_rows: classes(n_rows, 10, 8, n_clusters=8)),
    "waves": (33_000, waves),
    "ids": (55_000, ids),
    "ten classes": (8_200, lambda n_rows: classes(n_rows, 16, 12, n_classes=10)),
    "long": (187_500, lambda n_rows: classes(n_rows, 28, 20, n_clusters=8)),
    "wide": (7_500, lambda n_rows: classes(n_rows, 1000, 40)),
    "50 classes": (9_375, lambda n_rows: classes(n_rows, 30, 20, n_classes=50, n_clusters=1)),
}
