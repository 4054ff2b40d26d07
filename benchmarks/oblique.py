"""Oblique forests beside YDF's sparse oblique ones, and beside our own axis-aligned forests.

Both libraries grow full-depth trees on bootstrap samples, try the same number of candidates at a node, and average the
trees' probabilities. YDF tries projections of two columns on average; we try columns and projections of two or three.
"""

import math

import numpy as np
import ydf

import jitree
from benchmarks import workloads
from benchmarks.common import arguments, geometric_mean, print_table, seconds

SCALES = {"dense": 0.25, "friedman": 0.5, "adult": 1.0, "letter": 1.0, "california_housing": 1.0}
N_TREES = 20


def ours(family, work, **parameters):
    kind = getattr(jitree, family + ("Classifier" if work.classifies else "Regressor"))
    model = kind(N_TREES, max_features=work.max_features, random_state=0, **parameters)
    return lambda: model.fit(work.X, work.y).predict


def as_columns(X):
    return {f"x{index}": np.ascontiguousarray(column) for index, column in enumerate(X.T)}


def theirs(work, n_candidates):
    learner = ydf.RandomForestLearner(
        label="y",
        task=ydf.Task.CLASSIFICATION if work.classifies else ydf.Task.REGRESSION,
        num_trees=N_TREES,
        max_depth=-1,
        min_examples=1,
        winner_take_all=False,
        compute_oob_performances=False,
        split_axis="SPARSE_OBLIQUE",
        sparse_oblique_normalization="STANDARD_DEVIATION",
        sparse_oblique_num_projections_exponent=math.log(n_candidates) / math.log(work.X.shape[1]),
        sparse_oblique_max_num_projections=n_candidates,
    )
    columns = as_columns(work.X) | {"y": work.y}

    def predict(model, X):
        if not work.classifies:
            return model.predict(as_columns(X))
        shares, classes = model.predict(as_columns(X)), np.array(model.label_classes(), int)
        return classes[shares.argmax(1) if shares.ndim == 2 else (shares > 0.5) * 1]

    def fit():
        model = learner.train(columns, verbose=0)
        return lambda X: predict(model, X)

    return fit


def measure(fit, work, scored):
    """Seconds to fit, seconds to score, and the test error."""
    predict = fit()
    error = work.error(predict(work.X_test))
    return seconds(fit, 1), seconds(lambda: predict(scored), 2), error


def compare(work, scored):
    fit, score, error = measure(ours("ObliqueForest", work, n_projections=2 * work.max_features), work, scored)
    ydf_fit, ydf_score, ydf_error = measure(theirs(work, 3 * work.max_features), work, scored)
    return {
        "workload": work.name,
        "fit, s": fit,
        "YDF fit / ours": ydf_fit / fit,
        "score, s": score,
        "YDF score / ours": ydf_score / score,
        "error": error,
        "YDF error / ours": ydf_error / error,
        "axis-aligned error / ours": work.error(ours("RandomForest", work)()(work.X_test)) / error,
    }


def main():
    options, rows = arguments(__doc__).parse_args(), []
    ydf.verbose(0)
    for name in filter(SCALES.get, workloads.names(options.data)):
        work = workloads.load(name, options.data, SCALES[name] * (0.05 if options.quick else 1))
        rows.append(compare(work, work.X_scored[: 5000 if options.quick else None]))
    means = {name: geometric_mean(row[name] for row in rows) for name in rows[0] if name.endswith("ours")}
    print_table([*rows, {"workload": "geometric mean", **means}])


if __name__ == "__main__":
    main()
