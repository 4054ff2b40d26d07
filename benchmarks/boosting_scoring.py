"""Scoring boosted trees: LightGBM's models beside oneDAL, and one row of a default model of two and of ten classes."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.datasets import make_classification

import jitree
from benchmarks.common import arguments, in_turn, print_table, seconds
from benchmarks.workloads import dense, friedman

LEAVES = [31, 63, 255, 1023]
TREES = 100  # In all, however many classes there are.
TRAINING_ROWS, SCORED_ROWS, DEFAULT_ROWS, SINGLE_ROWS = 40_000, 100_000, 8_000, 500


def classes(n_rows, n_classes):
    return make_classification(n_rows, 16, n_informative=10, n_classes=n_classes, flip_y=0.05, random_state=0)


# name: (generator, LightGBM's estimator, its trees in each round)
TASKS = {
    "regression": (friedman, LGBMRegressor, 1),
    "two classes": (dense, LGBMClassifier, 1),
    "five classes": (lambda n_rows: classes(n_rows, 5), LGBMClassifier, 5),
}


def beside_onedal(task, n_leaves, scale):
    from daal4py.mb import convert_model

    generate, kind, trees_per_round = TASKS[task]
    n_training = int(TRAINING_ROWS * scale)
    X, y = generate(n_training + int(SCORED_ROWS * scale))
    X = X.astype(np.float32)
    theirs = kind(n_estimators=TREES // trees_per_round, num_leaves=n_leaves, min_child_samples=5, verbose=-1)
    theirs.fit(X[:n_training], y[:n_training])
    X = X[n_training:]

    method = "predict" if kind is LGBMRegressor else "predict_proba"
    ours = getattr(jitree.from_lightgbm(theirs), method)
    onedal = getattr(convert_model(theirs.booster_), method)
    assert np.allclose(ours(X[:1000]), getattr(theirs, method)(X[:1000]))
    our_time, their_time = in_turn([lambda: ours(X), lambda: onedal(X)], 5)
    leaves = theirs.booster_.model_to_string().split("\nnum_leaves=")[1:]
    row = {"task": task, "most leaves": n_leaves, "mean leaves": np.mean([int(text.split()[0]) for text in leaves])}
    return row | {"ours, ms": 1e3 * our_time, "oneDAL, ms": 1e3 * their_time, "oneDAL / ours": their_time / our_time}


def default_model(n_classes, scale):
    """Times for a default model. Single rows all differ, so that their paths are not in cache already."""
    n_training = int(DEFAULT_ROWS * scale)
    X, y = classes(n_training + 2000, n_classes)
    X = pd.DataFrame(X).add_prefix("x")
    model = jitree.BoostedTreesClassifier(random_state=0).fit(X[:n_training], y[:n_training])
    X = X[n_training:]
    dicts = X[:SINGLE_ROWS].to_dict("records")
    frames = [X[row : row + 1] for row in range(SINGLE_ROWS)]
    return {
        "classes": n_classes,
        "trees": len(model.estimators_),
        "2,000 rows, first call, ms": 1e3 * seconds(lambda: model.predict_proba(X), 1),
        "later calls, ms": 1e3 * seconds(lambda: model.predict_proba(X), 10),
        "predict_one, µs": 1e6 * seconds(lambda: list(map(model.predict_one, dicts))) / SINGLE_ROWS,
        "a frame of one row, µs": 1e6 * seconds(lambda: list(map(model.predict_proba, frames))) / SINGLE_ROWS,
    }


def main():
    quick = arguments(__doc__).parse_args().quick
    scale = 0.03 if quick else 1
    if find_spec("daal4py"):  # It is built for x86 alone.
        print_table([beside_onedal(task, n, scale) for task in TASKS for n in LEAVES[: 1 if quick else None]])
    two, ten = default_model(2, scale), default_model(10, scale)
    print_table([two, ten, {"classes": "ten / two"} | {name: ten[name] / two[name] for name in two if "µs" in name}])


if __name__ == "__main__":
    main()
