"""Default forests as users fit them: ours on the DataFrame, beside the peers on its codes, and fastforest."""

import time
import warnings
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pandas as pd

from benchmarks.common import (
    arguments,
    coded,
    geometric_mean,
    in_new_process,
    print_table,
    real_names,
    real_table,
    seconds,
)
from benchmarks.workloads import Workload, real_split

FEWEST_ROWS, ENOUGH_SECONDS = 4000, 4.0
MODULES = {
    "jitree": "jitree",
    "intelex": "sklearnex.ensemble",
    "scikit-learn": "sklearn.ensemble",
    "fastforest": "fastforest",
}


def new_forest(library, classifies):
    module = import_module(MODULES[library])
    if library == "fastforest":
        return (module.FastForestClassifier if classifies else module.FastForest)(seed=0, allow_new_missing=True)
    return (module.RandomForestClassifier if classifies else module.RandomForestRegressor)(n_jobs=-1, random_state=0)


def measure(library, folder, name, most_rows):
    """The seconds of a fit, and the test error."""
    warnings.simplefilter("ignore")
    X, X_test, y, y_test = real_split(folder, name)
    if library in ("intelex", "scikit-learn"):
        X, X_test = np.split(coded(pd.concat([X, X_test])), [len(X)])
    elif library == "jitree":
        import_module("jitree.kernels.runtime.launch").load_driver()
    work = Workload(name, X[:most_rows], y[:most_rows], X_test, y_test, 0, 0)
    forest = new_forest(library, work.classifies)
    fit, start = partial(forest.fit, work.X, work.y), time.perf_counter()
    fit()
    once = time.perf_counter() - start
    repeats = max(min(int(ENOUGH_SECONDS / once), 5), library == "jitree")  # our first may have compiled
    return min(once, seconds(fit, repeats)) if repeats else once, work.error(forest.predict(X_test))


def compare(folder, name, most_rows):
    libraries = [library for library, module in MODULES.items() if find_spec(module.partition(".")[0])]
    found = {library: in_new_process(measure, library, folder, name, most_rows) for library in libraries}
    (took, error), peers = found.pop("jitree"), [found[each] for each in ("intelex", "scikit-learn") if each in found]
    fastest, best = np.min(peers, axis=0).tolist()
    other_took, other_error = found.get("fastforest", (0.0, 0.0))
    pairs = {"faster peer / ours": (fastest, took), "error / better peer's": (error, best)}
    pairs |= {"fastforest / ours": (other_took, took), "its error / ours": (other_error, error)}
    ratios = {title: above / below for title, (above, below) in pairs.items() if above and below}
    return {"table": name, "jitree, s": took, "error": error}, ratios


def main():
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", help="the names of the tables to run")
    options = parser.parse_args()
    if options.data is None:
        parser.error("this benchmark needs the data folder")
    folder, most_rows = options.data, 500 if options.quick else None
    names = options.only or [name for name in real_names(folder) if len(real_table(folder, name)[1]) > FEWEST_ROWS]
    figures, ratios = zip(*(compare(folder, name, most_rows) for name in names), strict=True)
    means = {key: geometric_mean(row[key] for row in ratios if key in row) for key in ratios[0]}
    print_table([*map(dict.__or__, figures, ratios), {"table": "geometric mean"} | means])


if __name__ == "__main__":
    main()
