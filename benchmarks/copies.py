"""What the search for copies of rows costs a default forest's fit, and what keeping them together does to its error."""

from functools import partial
from unittest import mock

import numpy as np
from sklearn.model_selection import KFold

import jitree
from benchmarks.common import arguments, in_turn, print_table, real_names, real_table
from jitree.data.copies import find_copies
from jitree.estimators.base import read_training


def error(kind, X, y, n_seeds):
    """One less the accuracy or R², over three folds for each seed."""
    scores = [
        kind(random_state=seed).fit(X.iloc[train], y.iloc[train]).score(X.iloc[test], y.iloc[test])
        for seed in range(n_seeds)
        for train, test in KFold(3, shuffle=True, random_state=seed).split(X)
    ]
    return float(1 - np.mean(scores))


def table_row(folder, name, is_quick):
    X, y = real_table(folder, name)
    if is_quick:
        X, y = X[:3000], y[:3000]
    kind = jitree.RandomForestRegressor if y.dtype.kind in "fi" else jitree.RandomForestClassifier
    training = read_training(kind(), X, y)
    search = partial(find_copies, training.X, training.y)
    search_seconds, fit_seconds = in_turn([search, partial(kind().fit, X, y)], 3)
    n_copies = int(np.sum(training.first_in_group != np.arange(training.n_rows)))
    row = {"table": name, "copies": n_copies, "search, % of fit": float(100 * search_seconds / fit_seconds)}
    if n_copies:
        n_seeds = 1 if is_quick else 5
        row["error"] = error(kind, X, y, n_seeds)
        with mock.patch("jitree.growing.training.find_copies", return_value=None):
            row["error without the search"] = error(kind, X, y, n_seeds)
    return row


if __name__ == "__main__":
    given = arguments(__doc__).parse_args()
    print_table([table_row(given.data, name, given.quick) for name in real_names(given.data)])
