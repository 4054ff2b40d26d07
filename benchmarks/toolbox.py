"""Imputation and isolation beside scikit-learn's, and Shapley interactions beside the shap package's."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import shap
from sklearn import ensemble, impute
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.metrics import roc_auc_score

import jitree
from benchmarks import workloads
from benchmarks.accuracy import load
from benchmarks.common import arguments, coded, in_turn, print_table, seconds

IMPUTED, IMPUTED_ROWS, GAPS = ["california_housing", "diamonds", "dry_bean"], 2000, 0.2
ODD_CLASSES = {"satellite": 2, "dry_bean": 1, "letter": 1}  # so many of the rarest are the outliers, thinned to 2%


def timed(work):
    results = []
    return seconds(lambda: results.append(work()), 1), results[0]


def imputation(name, frame, n_trees):
    """A fifth of the numbers are hidden. The error is their root mean square, each in its column's deviations."""
    truth = frame.select_dtypes("number").dropna().astype(float)
    X = truth.mask(np.random.default_rng(0).random(truth.shape) < GAPS)
    forest = ensemble.RandomForestRegressor(n_trees, n_jobs=-1, random_state=0)
    jitree.ForestImputer(2).fit_transform(X)  # loads the code
    imputers = jitree.ForestImputer(n_trees, random_state=0), impute.IterativeImputer(forest, random_state=0)
    (ours, our_error), (theirs, their_error) = (
        (spent, float(np.sqrt((((filled - truth) / truth.std()).to_numpy()[X.isna()] ** 2).mean())))
        for spent, filled in (timed(partial(each.fit_transform, X)) for each in imputers)
    )
    return {
        "table": name,
        "jitree, s": ours,
        "times as fast": theirs / ours,
        "error": our_error,
        "its error": their_error,
    }


def isolation(name, frame, y, n_odd):
    is_odd = np.isin(y, np.argsort(np.bincount(y))[:n_odd])
    rows = ~is_odd | (np.cumsum(is_odd) <= 0.02 * len(y))
    X, is_odd = coded(frame)[rows], is_odd[rows]
    many = np.tile(X, (100_000 // len(X) + 1, 1))[:100_000]
    kinds = jitree.IsolationForest, partial(ensemble.IsolationForest, n_jobs=-1)
    fits = in_turn([partial(kind().fit, X) for kind in kinds], 5)
    forests = [[kind(random_state=seed).fit(X) for seed in range(10)] for kind in kinds]
    scorings = in_turn([partial(own[0].score_samples, many) for own in forests], 3)
    aucs = [float(np.mean([roc_auc_score(is_odd, -each.score_samples(X)) for each in own])) for own in forests]
    row = {"table": name, "fit, times as fast": float(fits[1] / fits[0]), "scoring": float(scorings[1] / scorings[0])}
    return row | {"AUC": aucs[0], "its AUC": aucs[1]}


def interactions(work, original, n_rows):
    ours, explainer, X = (
        jitree.from_sklearn(original.fit(work.X, work.y)),
        shap.TreeExplainer(original),
        work.X_test[:n_rows],
    )
    theirs, expected = timed(partial(explainer.shap_interaction_values, X))
    assert np.allclose(jitree.shap_interactions(ours, X).values, expected, atol=1e-9 * np.abs(expected).max())
    spent = seconds(partial(jitree.shap_interactions, ours, X))
    row = {"table": work.name, "model": type(original).__name__, "rows": n_rows}
    return row | {"jitree, ms a row": 1000 * spent / n_rows, "times as fast": theirs / spent}


def main():
    parser = arguments(__doc__)
    if (options := parser.parse_args()).data is None:
        parser.error("this benchmark needs the data folder")
    warnings.simplefilter("ignore")  # IterativeImputer never finds that forests have converged
    n_trees, n_rows = (3, 100) if options.quick else (100, IMPUTED_ROWS)
    print_table([isolation(name, *load(options.data, name, None)[:2], count) for name, count in ODD_CLASSES.items()])
    adult, houses = (
        workloads.load(name, options.data, 0.1 if options.quick else 1) for name in ("adult", "california_housing")
    )
    cases = [(adult, ensemble.RandomForestClassifier(10, random_state=0), 10)]
    cases += [(houses, ensemble.RandomForestRegressor(10, random_state=0), 10)]
    cases += [(houses, ensemble.GradientBoostingRegressor(n_estimators=n_trees, max_depth=6, max_features=4), 200)]
    print_table([interactions(*case) for case in cases])
    print_table([imputation(name, pd.DataFrame(load(options.data, name, n_rows)[0]), n_trees) for name in IMPUTED])


if __name__ == "__main__":
    main()
