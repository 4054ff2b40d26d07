"""How jitree's forests scale: with the kind of input, the threads and the rows; and how near the hardware's limit."""

import os
import sys
import warnings
from contextlib import ExitStack
from functools import partial
from unittest import mock

import numba
import numpy as np

import jitree
from benchmarks import workloads
from benchmarks.common import arguments, in_new_process, in_turn, peak_megabytes, print_table, seconds
from benchmarks.peers import new_forest
from jitree.kernels.runtime.launch import launch


def timed(work, variants):
    """Seconds to fit and to score, a row for each (training rows, scored rows, threads)."""
    forests = [new_forest("jitree", work, n_jobs) for *_, n_jobs in variants]
    fits = in_turn([partial(forest.fit, X, work.y) for forest, (X, *_) in zip(forests, variants, strict=True)], 4)
    scores = in_turn([partial(forest.predict, X) for forest, (_, X, _) in zip(forests, variants, strict=True)], 9)
    return np.column_stack([fits, scores])


def other_inputs(work, folder):
    """The same table as float64 with all its digits, or as the DataFrame that it was read as."""
    if work.name in workloads.GENERATED:
        generate, n_rows = workloads.GENERATED[work.name][0], len(work.y)
        X = generate(n_rows + len(work.y_test))[0]
        return "float64", X[:n_rows], X[n_rows:]
    frame, test, *_ = workloads.real_split(folder, work.name)
    return "DataFrame", frame[: len(work.y)], test.iloc[np.arange(workloads.SCORED_ROWS) % len(test)]


def kinds_of_input(folder, scale):
    for name in ["dense", "friedman", *(workloads.REAL if folder else ())]:
        work = workloads.load(name, folder, scale)
        kind, X, rows = other_inputs(work, folder)
        fit, score = np.divide(*timed(work, [(X, rows, -1), (work.X, work.X_scored, -1)]))
        yield {"workload": name, "input": kind, "fit / float32": fit, "score / float32": score}


def threads(folder, scale):
    counts = [count for count in (2, 4, 8, 16) if count <= os.cpu_count()]
    for name in workloads.names(folder):
        work = workloads.load(name, folder, scale)
        alone, *others = timed(work, [(work.X, work.X_scored, count) for count in (1, *counts)])
        row = {"speed-up over one thread": name}
        for count, times in zip(counts, others, strict=True):
            row[f"fit, {count}"], row[f"score, {count}"] = alone / times
        yield row


def single_trees(folder, scale):
    """The dense workload, with fewer trees than threads."""
    work, counts = workloads.load("dense", scale=scale), [count for count in (2, 4, 8, 16) if count <= os.cpu_count()]
    models = {
        "one tree": jitree.DecisionTreeClassifier,
        "one tree of 64 leaves, best first": partial(jitree.DecisionTreeClassifier, max_leaf_nodes=64),
        "a forest of three trees": partial(jitree.RandomForestClassifier, 3),
    }
    for name, kind in models.items():
        fits = [partial(kind(n_jobs=count, random_state=0).fit, work.X, work.y) for count in (1, *counts)]
        alone, *others = in_turn(fits, 7).tolist()
        yield {"speed-up over one thread": name} | {f"fit, {n}": alone / t for n, t in zip(counts, others, strict=True)}


def share_outside_launches(work):
    """Threads can share only what is launched. This is the rest, as a percentage of `work`'s time."""
    inside = []

    def timed_launch(*arguments):
        inside.append(seconds(partial(launch, *arguments), 1))

    with ExitStack() as patches:
        for name, module in list(sys.modules.items()):
            if name.startswith("jitree.") and vars(module).get("launch") is launch:
                patches.enter_context(mock.patch.object(module, "launch", timed_launch))
        whole = seconds(work, 1)
    return 100 * (1 - sum(inside) / whole)


def serial_shares(folder, scale):
    for name in workloads.names(folder):
        work = workloads.load(name, folder, scale)
        forest, row = new_forest("jitree", work, 1), {"% outside parallel work": name}
        steps = {"fit": partial(forest.fit, work.X, work.y), "score": partial(forest.predict, work.X_scored)}
        for step, run in steps.items():
            run()
            row[step] = float(np.median([share_outside_launches(run) for _ in range(3)]))
        yield row


def count_visits(forest):
    """A visit is one row in one drawn column at one split."""
    trees = (estimator.tree_ for estimator in forest)
    return forest.max_features * sum(int(tree.n_node_samples[tree.feature >= 0].sum()) for tree in trees)


def large_fit(scale, repeats):
    work = workloads.load("dense", scale=scale)
    new_forest("jitree", work).set_params(max_depth=1).fit(work.X[:70_000], work.y[:70_000])  # loads the ranking code
    new_forest("jitree", work).fit(work.X[:5000], work.y[:5000])
    fit = partial(new_forest("jitree", work).fit, work.X, work.y)
    forest, took, memory = peak_megabytes(fit)
    took = min([took, *(seconds(fit, 1) for _ in range(repeats))])
    row = {"rows": f"{len(work.y):,}", "fit, s": took, "peak MB": memory}
    return row | {"million visits": count_visits(forest) / 1e6}


def rows(folder, scale):
    for times, repeats in (1, 8), (10, 2):
        yield in_new_process(large_fit, scale * times, repeats)


@numba.njit
def bare_gather(values, positions, found):
    for i in range(len(positions)):
        found[i] = values[positions[i]]


def limits(folder, scale):
    """On one thread. A step is one row passing one split."""
    positions, found = np.random.default_rng(0).integers(0, 1 << 17, 1 << 16, np.uint32), np.empty(1 << 16, np.float32)
    values = np.ones(1 << 17, np.float32)
    gather = seconds(lambda: bare_gather(values, positions, found), 200) / len(positions)
    for name in workloads.names(folder):
        work = workloads.load(name, folder, scale)
        forest, X = new_forest("jitree", work, 1), work.X_scored
        fit = seconds(lambda forest=forest, work=work: forest.fit(work.X, work.y))
        score = seconds(lambda forest=forest, X=X: getattr(forest, "predict_proba", forest.predict)(X))
        steps = (forest.decision_path(X[:2000])[0].nnz / 2000 - len(forest)) * len(X)
        each = {"visit": fit / count_visits(forest), "step": score / steps, "bare gather": gather}
        yield {"ns": name} | {unit: float(took * 1e9) for unit, took in each.items()}


PARTS = {
    "inputs": kinds_of_input,
    "threads": threads,
    "trees": single_trees,
    "serial": serial_shares,
    "rows": rows,
    "limits": limits,
}


def main():
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Categories unseen")
    for part in options.only:
        print_table(list(PARTS[part](options.data, 0.03 if options.quick else 1.0)))


if __name__ == "__main__":
    main()
