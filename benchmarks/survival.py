"""The survival forest beside scikit-survival's, and on a million rows beside a regression forest."""

import time
from functools import partial

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.model_selection import KFold

import jitree
from benchmarks.common import arguments, in_new_process, peak_megabytes, print_table, seconds

TABLES = {"gbsg": 10, "flchain": 2, "support": 2}  # each one's number of folds
TREES_AT_ONCE = 20  # scikit-survival keeps a curve in every node, so its forest is grown and scored in parts.
PEER_LEAVES = (3, 15)  # its default, and a size at which it is quicker and mostly more accurate


def crossing(n_rows, n_columns):
    """Weibull times. The first column sets their shape, so that curves cross, and the second their scale."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(n_rows, n_columns))).add_prefix("x")
    shapes = np.where(X["x0"] > 0, 3.0, 0.7)
    ends = np.exp(-0.3 * X["x1"]) * (random.exponential(size=n_rows) / 1.3) ** (1 / shapes)
    followed = random.uniform(0, 5, n_rows)
    return X, np.rec.fromarrays([ends <= followed, np.minimum(ends, followed).round(3)], names="event,time")


def real(folder, name):
    frame = pd.read_csv(folder / "survival" / f"{name}.csv.gz")
    return frame.iloc[:, :-2], np.rec.fromarrays([frame.iloc[:, -1] == 1, frame.iloc[:, -2]], names="event,time")


def ours(X, y, train, test, times, n_trees):
    """Return the test rows' risks and curves, and the seconds of the fit."""
    forest = jitree.RandomSurvivalForest(n_trees, random_state=0, n_jobs=1)
    took = seconds(partial(forest.fit, X.iloc[train], y[train]))
    return forest.predict(X.iloc[test]), forest.predict_survival(X.iloc[test], times).to_numpy(), took


def theirs(X, y, train, test, times, n_trees, leaf):
    """Do as `ours`. Their forest's answers are means over its trees, so the parts' means are a whole forest's."""
    from sksurv.ensemble import RandomSurvivalForest

    X = pd.get_dummies(X).to_numpy(np.float32)
    risks = []
    curves = []
    took = 0.0
    for seed in range(n_trees // TREES_AT_ONCE):
        start = time.perf_counter()
        forest = RandomSurvivalForest(TREES_AT_ONCE, min_samples_leaf=leaf, random_state=seed).fit(X[train], y[train])
        took += time.perf_counter() - start
        risks.append(forest.predict(X[test]))
        steps = forest.unique_times_.searchsorted(times, "right") - 1
        curves.append(forest.predict_survival_function(X[test], return_array=True)[:, steps])
    return np.mean(risks, axis=0), np.mean(curves, axis=0), took


def judged(library, X, y, n_folds, n_trees):
    """Return the folds' mean concordance, the integrated Brier score of all their rows, and a fit's mean seconds."""
    from sksurv.metrics import concordance_index_censored, integrated_brier_score

    times = np.linspace(*np.quantile(y["time"], [0.05, 0.9]), 30)
    curves = np.empty((len(y), len(times)))
    by_fold = []
    for train, test in KFold(n_folds).split(X):
        risks, curves[test], took = library(X, y, train, test, times, n_trees)
        by_fold.append((concordance_index_censored(y["event"][test], y["time"][test], risks)[0], took))
    concordance, took = np.mean(by_fold, axis=0)
    return concordance, integrated_brier_score(y, y, curves, times), took


def comparison(name, X, y, n_folds, n_trees, peer):
    figures = [judged(ours, X, y, n_folds, n_trees)]
    figures += [judged(partial(peer, leaf=leaf), X, y, n_folds, n_trees) for leaf in PEER_LEAVES]
    concordances, briers, took = np.transpose(figures)
    return {
        "table": name,
        "concordance: ours; theirs": "{:.3f}; {:.3f}, {:.3f}".format(*concordances),
        "Brier score: ours; theirs": "{:.4f}; {:.4f}, {:.4f}".format(*briers),
        "our fit, s": float(took[0]),
        "their fit / ours": "{:.0f}, {:.0f}".format(*took[1:] / took[0]),
    }


def large_fit(is_survival, n_rows):
    """Return the seconds of a fit, and its process's peak megabytes, with the table."""
    X, y = crossing(n_rows, 20)
    forest = jitree.RandomSurvivalForest(random_state=0)
    if not is_survival:
        forest = jitree.RandomForestRegressor(**forest.get_params())
        y = y["time"]
    forest.fit(X[:20_000], y[:20_000])
    return peak_megabytes(partial(forest.fit, X, y), whole=True)[1:]


def main():
    parser = arguments(__doc__)
    parser.add_argument("--only", choices=["peer", "large"], help="run one of the two parts")
    parser.add_argument("--cache", help="a folder that keeps scikit-survival's answers and times between runs")
    options = parser.parse_args()
    if options.only != "large":
        tables = {name: (*real(options.data, name), n_folds) for name, n_folds in TABLES.items() if options.data}
        tables["crossing"] = (*crossing(4000, 10), 2)
        peer = Memory(options.cache, verbose=0).cache(theirs)
        rows, n_trees = (slice(400), TREES_AT_ONCE) if options.quick else (slice(None), 100)
        print_table([comparison(name, X[rows], y[rows], k, n_trees, peer) for name, (X, y, k) in tables.items()])
    if options.only != "peer":
        n_rows = 20_000 if options.quick else 1_000_000
        kinds = {"survival": True, "regression": False}
        figures = {name: in_new_process(large_fit, is_survival, n_rows) for name, is_survival in kinds.items()}
        print_table([{"forest": name, "fit, s": took, "peak, MB": peak} for name, (took, peak) in figures.items()])


if __name__ == "__main__":
    main()
