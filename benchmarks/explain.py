"""Shapley values beside the shap package, intervals beside quantile-forest, and the cost of out-of-bag analysis."""

from functools import partial

import numpy as np
import pandas as pd
import shap
from quantile_forest import RandomForestQuantileRegressor
from sklearn import ensemble
from sklearn.inspection import permutation_importance
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import KFold

import jitree
from benchmarks import workloads
from benchmarks.common import arguments, coded, print_table, real_table, seconds

LEVELS = [0.05, 0.95]


def forests(workload, n_trees):
    """A full-depth scikit-learn forest, and the same trees in jitree."""
    kind = ensemble.RandomForestClassifier if workload.classifies else ensemble.RandomForestRegressor
    original = kind(n_trees, max_features=workload.max_features, random_state=0, n_jobs=-1).fit(workload.X, workload.y)
    return original, jitree.from_sklearn(original)


def shapley_rows(workload, original, ours, sizes):
    """shap uses one thread. Neither side's preparation of the model is timed."""
    explainer = shap.TreeExplainer(original)
    for n_rows in sizes:
        X = workload.X_test[:n_rows]
        theirs, mine = partial(explainer.shap_values, X, check_additivity=False), partial(jitree.shap_values, ours, X)
        expected = []
        peer = seconds(lambda theirs=theirs, expected=expected: expected.append(theirs()), 3 if n_rows == 1 else 1)
        difference = np.abs(mine().values - expected[0]).max() / np.abs(expected[0]).max()
        times = {}
        for n_jobs in 1, None:
            ours.set_params(n_jobs=n_jobs)
            times[n_jobs] = seconds(mine, 5)
        yield {
            "table": workload.name,
            "trees": len(ours),
            "rows": n_rows,
            "shap ms/row": 1000 * peer / n_rows,
            "jitree ms/row": 1000 * times[None] / n_rows,
            "times as fast": peer / times[None],
            "on one thread": peer / times[1],
            "relative difference": float(difference),
        }


def analysis_row(workload, original, ours):
    """The peer shuffles as many rows as a tree leaves out, once, so both sides walk the trees equally often."""
    X, y, n_left_out = workload.X, workload.y, int(len(workload.y) / np.e)
    row = {"table": workload.name, "trees": len(ours), "rows": len(y)}
    for analyse, given in (jitree.oob_importance, (X, y)), (jitree.oob_curve, (X, y)), (jitree.proximity, (X,)):
        row[f"{analyse.__name__} s"] = seconds(partial(analyse, ours, *given))
    peer = seconds(partial(permutation_importance, original, X[:n_left_out], y[:n_left_out], n_repeats=1), 1)
    return row | {"permutation_importance s": peer, "times as fast": peer / row["oob_importance s"]}


def interval_rows(name, frame, y, n_trees, leaf_size):
    """Five-fold 90% intervals. jitree reads the frame as it is, and quantile-forest gets codes."""
    shared = {"n_estimators": n_trees, "min_samples_leaf": leaf_size, "random_state": 0, "n_jobs": -1}
    ours, codes = jitree.RandomForestRegressor(quantiles=True, **shared), pd.DataFrame(coded(frame))
    entrants = {
        "jitree": (ours, frame, "predict_quantiles"),
        "jitree, on codes": (ours, codes, "predict_quantiles"),
        "quantile-forest": (RandomForestQuantileRegressor(**shared), codes, "predict"),
    }
    for library, (forest, X, method) in entrants.items():
        ends, spent = np.empty((len(y), 2)), 0.0
        for train, test in KFold(5, shuffle=True, random_state=0).split(X):
            predict = partial(getattr(forest.fit(X.iloc[train], y[train]), method), X.iloc[test], LEVELS)
            ends[test] = predict()
            spent += seconds(predict, 1)
        losses = [mean_pinball_loss(y, end, alpha=level) for end, level in zip(ends.T, LEVELS, strict=True)]
        yield {
            "table": name,
            "min_samples_leaf": leaf_size,
            "library": library,
            "coverage %": 100 * float(np.mean((ends[:, 0] <= y) & (y <= ends[:, 1]))),
            "mean width": float(np.diff(ends).mean()),
            "pinball loss": float(np.mean(losses)),
            "predict s": spent,
        }


def regression_tables(folder):
    if folder is None:
        X, y = workloads.friedman(4000)
        return {"friedman": (pd.DataFrame(X), y)}
    return {name: real_table(folder, name) for name in ("ames", "california_housing")}


def main():
    options = arguments(__doc__).parse_args()
    n_trees, sizes, scale = (5, (1, 10), 0.1) if options.quick else (100, (1, 10, 100), 1.0)
    shapley, analysis = [], []
    for name in ("adult", "california_housing") if options.data else ("friedman",):
        workload = workloads.load(name, options.data, scale if options.data else scale / 10)
        original, ours = forests(workload, n_trees)
        shapley += shapley_rows(workload, original, ours, sizes)
        analysis.append(analysis_row(workload, original, ours))
    print_table(shapley)
    print_table(analysis)
    intervals = []
    for name, (X, y) in regression_tables(options.data).items():
        n_rows = int(len(y) * scale)
        for leaf_size in 1, 5:
            intervals += interval_rows(name, X[:n_rows], np.array(y[:n_rows], float), n_trees, leaf_size)
    print_table(intervals)


if __name__ == "__main__":
    main()
