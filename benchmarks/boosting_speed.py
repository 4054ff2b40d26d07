"""Boosting 200 trees of 63 leaves beside LightGBM and XGBoost: fitting, memory, and scoring their own models."""

import numpy as np

import jitree
from benchmarks.common import arguments, geometric_mean, in_new_process, in_turn, peak_megabytes, print_table
from benchmarks.workloads import load

TREES, LEAVES, RATE = 200, 63, 0.1
GENERATED, REAL = ["dense", "friedman", "wide"], ["adult", "flights"]


def ours(classifies, n_trees):
    kind = jitree.BoostedTreesClassifier if classifies else jitree.BoostedTreesRegressor
    return kind(n_estimators=n_trees, max_leaf_nodes=LEAVES, learning_rate=RATE, random_state=0)


def lightgbm(classifies, n_trees):
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMClassifier if classifies else LGBMRegressor
    return kind(n_estimators=n_trees, num_leaves=LEAVES, learning_rate=RATE, verbose=-1)


def xgboost(classifies, n_trees):
    from xgboost import XGBClassifier, XGBRegressor

    kind = XGBClassifier if classifies else XGBRegressor
    return kind(n_estimators=n_trees, max_leaves=LEAVES, max_depth=0, grow_policy="lossguide", learning_rate=RATE)


LIBRARIES = {"jitree": ours, "LightGBM": lightgbm, "XGBoost": xgboost}
IMPORTS = {"LightGBM": "from_lightgbm", "XGBoost": "from_xgboost"}


def measure(library, work, n_trees, repeats):
    """Seconds and megabytes of a fit, its error, and how many times as fast jitree scores the model."""
    LIBRARIES[library](work.classifies, 2).fit(work.X[:20_000], work.y[:20_000])  # loads the code
    fits = [peak_megabytes(lambda: LIBRARIES[library](work.classifies, n_trees).fit(work.X, work.y)) for _ in repeats]
    model, X, lead = fits[0][0], work.X_scored, None
    if library in IMPORTS:
        pair, method = (model, getattr(jitree, IMPORTS[library])(model)), "predict" + "_proba" * work.classifies
        scorings = [lambda each=each: getattr(each, method)(X) for each in pair]
        assert np.allclose(scorings[0](), scorings[1](), 1e-4, 1e-3)
        lead = float(np.divide(*in_turn(scorings, 5)))
    return min(fit[1] for fit in fits), fits[0][2], work.error(model.predict(work.X_test)), lead


def compare(work, n_trees, n_repeats):
    found = {name: in_new_process(measure, name, work, n_trees, range(n_repeats)) for name in LIBRARIES}
    (seconds, megabytes, error, _), peers = found["jitree"], [found[name] for name in IMPORTS]
    row = {"workload": work.name, "rows": len(work.y), "fit, s": seconds}
    row |= {f"{name} / ours": found[name][0] / seconds for name in IMPORTS}
    row |= {"error / best peer's": error / min(peer[2] for peer in peers)}
    row |= {"MB": megabytes, "LightGBM's MB": found["LightGBM"][1]}
    return row | {f"{name}'s scoring / ours": found[name][3] for name in IMPORTS}


def main():
    options = arguments(__doc__).parse_args()
    n_trees, scale, rows = *((3, 0.01) if options.quick else (TREES, 1)), []
    for name in GENERATED + REAL * bool(options.data):
        rows.append(compare(load(name, options.data, scale), n_trees, 2))
        print_table(rows[-1:])
    means = {name: geometric_mean(row[name] for row in rows) for name in rows[0] if " / " in name}
    print_table([*rows, {"workload": "geometric mean"} | means])
    print_table([compare(load("dense", scale=10 * scale), n_trees, 1)])


if __name__ == "__main__":
    main()
