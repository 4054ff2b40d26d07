"""Threads that share a tree, by its large nodes or its subtrees, write the very arrays that one thread would."""

import gc
import threading
import weakref

import numpy as np
import pytest
from scipy import sparse

import jitree
from jitree.growing.binary import arena, learner, slices, workspace
from jitree.growing.binary.learner import BinaryLearner
from jitree.kernels.binary import large_nodes
from tests.growing.binary.arguments import learner_arguments
from tests.support.random_tables import categories, numbers, target

SEEDS = np.array([11, 5])
FORESTS = {
    "classes": ("RandomForestClassifier", "five classes", {}),
    "every row": ("RandomForestRegressor", "squared error", {"bootstrap": False, "max_features": None}),
    "limits": ("RandomForestClassifier", "five classes", {"max_depth": 7, "min_samples_leaf": 3}),
    "columns by tree": ("RandomForestRegressor", "squared error", {"feature_sampling": "tree", "max_features": 3}),
    "best first": ("RandomForestRegressor", "squared error", {"max_leaf_nodes": 40}),
    "medians": ("RandomForestRegressor", "absolute error", {"criterion": "absolute_error", "max_depth": 6}),
    "one against the rest": ("RandomForestClassifier", "five classes", {"categorical_split": "one_vs_rest"}),
    "monotonic": ("RandomForestRegressor", "squared error", {"monotonic_cst": {"z": 1}}),
    "surrogates": ("RandomForestClassifier", "two classes", {"missing": "surrogate", "max_depth": 6}),
    "oblique": ("ObliqueForestClassifier", "two classes", {}),
    "extra": ("ExtraTreesRegressor", "squared error", {}),
    "sparse": ("RandomForestClassifier", "five classes", {}),
}


def arguments(rng, kind, n_rows):
    name, task, parameters = FORESTS[kind]
    X = numbers(rng, n_rows) if kind == "sparse" else categories(rng, n_rows, missing=0.1)
    if kind != "sparse":
        X = X.assign(z=rng.normal(size=n_rows), gaps=np.where(rng.random(n_rows) < 0.2, np.nan, rng.random(n_rows)))
    y = target(rng, X, task)
    return learner_arguments(getattr(jitree, name)(**parameters), sparse.csr_array(X) if kind == "sparse" else X, y)


def assert_identical(trees, others):
    for tree, other in zip(trees, others, strict=True):
        for found, wanted in zip((*tree.splits, *tree.leaves), (*other.splits, *other.leaves), strict=True):
            np.testing.assert_array_equal(found, wanted)


@pytest.fixture
def pools(monkeypatch):
    """Each worker gets a thread, however few the cores; and even the smallest subtrees are stolen."""
    seen = []

    def launch(work, pool, tasks, n_threads):
        threads = [threading.Thread(target=work, args=(pool, task)) for task in reversed(tasks)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        seen.append(pool)

    monkeypatch.setattr(slices, "launch", launch)
    monkeypatch.setattr(learner, "_VISITS_PER_THREAD", 16)
    monkeypatch.setattr(learner, "_VISITS_PER_STOLEN_SUBTREE", 0)
    return seen


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("pauses", [False, True])
def test_helpers_change_no_bit(rng, kind, pauses, pools, monkeypatch):
    given = arguments(rng, kind, 12_000)
    monkeypatch.setattr(large_nodes, "FEWEST_ROWS", 1500)
    wanted = BinaryLearner(*given, 1, 0).grow(SEEDS)
    if pauses:  # and each tree is packed away as it is finished
        monkeypatch.setattr(learner, "_VISITS_PER_SLICE", 1 << 17)
        monkeypatch.setattr(arena, "_ARENA_NODES", 0)
        wanted = BinaryLearner(*given, 1, 0).grow(SEEDS)
    for _ in range(50):  # on a busy machine the helpers may never get a turn
        assert_identical(BinaryLearner(*given, 4, 0).grow(SEEDS), wanted)
        if (n_stolen := pools[-1].log.count[0] - len(SEEDS)) or kind == "best first":
            break
    assert (n_stolen > 0) == (kind != "best first")


@pytest.mark.parametrize("kind", [kind for kind in FORESTS if kind != "sparse"])
def test_a_large_node_has_the_split_that_the_usual_search_finds(rng, kind, monkeypatch):
    given = arguments(rng, kind, 5000)
    (wanted,) = BinaryLearner(*given, 1, 0).grow(SEEDS[:1])
    monkeypatch.setattr(large_nodes, "FEWEST_ROWS", 40)
    assert_identical([BinaryLearner(*given, 1, 0).grow(SEEDS[:1])[0].pruned()[0]], [wanted.pruned()[0]])


def test_workers_that_run_one_after_another_finish(rng, monkeypatch):
    given = arguments(rng, "classes", 12_000)
    wanted = BinaryLearner(*given, 1, 0).grow(SEEDS)
    monkeypatch.setattr(learner, "_VISITS_PER_SLICE", 1 << 16)
    monkeypatch.setattr(slices, "launch", lambda work, pool, tasks, _: [work(pool, task) for task in reversed(tasks)])
    assert_identical(BinaryLearner(*given, 3, 0).grow(SEEDS), wanted)


@pytest.mark.parametrize("kind", FORESTS)
def test_a_cached_worker_grows_the_same_trees_and_keeps_no_data(rng, kind):
    given = arguments(rng, kind, 300)
    other = arguments(rng, kind, 290)
    workspace._worker_cache.cache_clear()
    wanted = BinaryLearner(*given, 1, 0).grow(SEEDS)
    between = BinaryLearner(*other, 1, 0)
    between.grow(SEEDS + 1)
    targets = weakref.ref(between._workspace._targets.y)
    del between, other
    gc.collect()
    assert targets() is None
    assert_identical(BinaryLearner(*given, 1, 0).grow(SEEDS), wanted)
