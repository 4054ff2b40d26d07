"""What screening does for the default booster on generated wide tables: its error and time, with and without."""

import time
from unittest.mock import patch

import numpy as np
from sklearn.datasets import make_classification, make_friedman1

import jitree
from benchmarks.common import arguments, print_table
from jitree.growing.boosting import column_tests

TEST_ROWS = 3000


def informative(n_rows, n_columns):
    return make_classification(n_rows, n_columns, n_informative=40, random_state=0)


def friedman(n_rows, n_columns):
    return make_friedman1(n_rows, n_columns, noise=1.0, random_state=0)


def of_normal_columns(target):
    """Return a maker of tables whose target is this function of the columns, last first, and of normal noise."""

    def table(n_rows, n_columns):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n_rows, n_columns))
        return X, target(X.T[::-1], rng.normal(size=n_rows))

    return table


TABLES = {
    "40 informative": (informative, 2000, 300),
    "Friedman 1": (friedman, 2000, 300),
    "XOR": (of_normal_columns(lambda x, noise: (x[0] * x[1] > 0) ^ (noise > 1.3)), 2000, 300),
    "a product beside other effects": (of_normal_columns(lambda x, noise: 4 * x[0] + x[1] * x[2] + noise), 2000, 300),
    "the sum of all": (of_normal_columns(lambda x, noise: x.sum(axis=0) + noise), 1000, 200),
    "five useful": (of_normal_columns(lambda x, noise: x[:5].sum(axis=0) + noise > 0), 200, 2000),
    "noise": (of_normal_columns(lambda x, noise: noise > 0), 200, 2000),
}


def trial(make, n_rows, n_columns, **parameters):
    """Return the Brier score or RMSE on new rows, the seconds of the fit, and the number of columns that it kept."""
    X, y = make(n_rows + TEST_ROWS, n_columns)
    classifies = y.dtype != float
    kind = jitree.BoostedTreesClassifier if classifies else jitree.BoostedTreesRegressor
    start = time.perf_counter()
    model = kind(random_state=0, **parameters).fit(X[:n_rows], y[:n_rows])
    took = time.perf_counter() - start
    if classifies:
        error = np.mean((model.predict_proba(X[n_rows:])[:, 1] - y[n_rows:]) ** 2)
    else:
        error = np.sqrt(np.mean((model.predict(X[n_rows:]) - y[n_rows:]) ** 2))
    kept = model.settings_.get("kept_columns")
    return float(error), took, len(kept) if isinstance(kept, list) else n_columns


def comparison(name, make, n_rows, n_columns):
    error, took, n_kept = trial(make, n_rows, n_columns)
    unscreened_error, unscreened_took, _ = trial(make, n_rows, n_columns, kept_columns="all")
    with patch.object(column_tests, "_MOST_PAIRS", 0):
        unpaired_error, _, _ = trial(make, n_rows, n_columns)
    return {
        "table": name,
        "shape": f"{n_rows:,} × {n_columns:,}",
        "kept": n_kept,
        "fit, s": took,
        "times as fast": unscreened_took / took,
        "error / unscreened": error / unscreened_error,
        "without the test of pairs": unpaired_error / unscreened_error,
    }


def main():
    is_quick = arguments(__doc__).parse_args().quick
    trial(friedman, 100, 50)  # compiles
    print_table([comparison(name, make, *((60, 50) if is_quick else shape)) for name, (make, *shape) in TABLES.items()])


if __name__ == "__main__":
    main()
