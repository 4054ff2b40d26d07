"""A learner is set up once, and a tree then depends only on its seed."""

import weakref

import numpy as np
import pytest
from scipy import sparse

import jitree
from jitree.growing.binary import arena, codes, learner, slices, workspace
from jitree.growing.binary.learner import BinaryLearner
from jitree.kernels.binary.categorical import by_shares
from tests.growing.binary.arguments import learner_arguments
from tests.support.random_tables import categories, numbers, target

SEEDS = np.arange(5) * 7919
FORESTS = {
    "classes": ("RandomForestClassifier", "five classes", {"class_weight": "balanced_subsample"}),
    "columns by tree": ("RandomForestRegressor", "squared error", {"feature_sampling": "tree", "max_features": 3}),
    "best first": ("RandomForestRegressor", "squared error", {"max_leaf_nodes": 9, "min_weight_fraction_leaf": 0.02}),
    "medians": ("RandomForestRegressor", "absolute error", {"criterion": "absolute_error", "max_depth": 4}),
    "surrogates": ("RandomForestClassifier", "two classes", {"missing": "surrogate", "max_depth": 4}),
    "oblique": ("ObliqueForestClassifier", "two classes", {}),
    "extra": ("ExtraTreesRegressor", "squared error", {}),
    "sparse": ("RandomForestClassifier", "five classes", {}),
}


@pytest.fixture(autouse=True)
def threads_for_small_tables(monkeypatch):
    monkeypatch.setattr(learner, "_VISITS_PER_THREAD", 16)
    monkeypatch.setattr(workspace, "_CACHED_WORKER_ROWS", 0)


def arguments(rng, kind):
    name, task, parameters = FORESTS[kind]
    X = numbers(rng, 300) if kind == "sparse" else categories(rng, 300, missing=0.1).assign(z=rng.normal(size=300))
    y = target(rng, X, task)
    return learner_arguments(getattr(jitree, name)(**parameters), sparse.csr_array(X) if kind == "sparse" else X, y)


def assert_same(trees, others):
    for tree, other in zip(trees, others, strict=True):
        tree, other = tree.pruned()[0], other.pruned()[0]
        for found, wanted in zip((*tree.splits, *tree.leaves), (*other.splits, *other.leaves), strict=True):
            np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("n_threads", [1, 3])
def test_growing_twice_and_in_pieces_gives_the_same_trees(rng, kind, n_threads):
    given = arguments(rng, kind)
    wanted = BinaryLearner(*given, 1, 0).grow(SEEDS)
    reused = BinaryLearner(*given, n_threads, 0)
    pieces = [*reused.grow(SEEDS[:1]), reused.grow_one(int(SEEDS[1])), *reused.grow(SEEDS[:0]), *reused.grow(SEEDS[2:])]
    again = reused.grow(SEEDS[::-1])[::-1]
    assert_same(pieces, wanted)  # only now, to show that later calls leave earlier trees alone
    assert_same(again, wanted)


@pytest.mark.parametrize("kind", ["classes", "best first"])
def test_an_interrupted_call_leaves_nothing_behind(rng, kind, monkeypatch):
    given = arguments(rng, kind)
    wanted = BinaryLearner(*given, 1, 0).grow(SEEDS)
    reused = BinaryLearner(*given, 1, 0)
    launch = slices.launch

    def interrupted(work, pool, *others):
        pool.rows_per_slice = 700
        launch(work, pool, *others)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(slices, "launch", interrupted)
        reused.grow(SEEDS)
    assert_same(reused.grow(SEEDS), wanted)


def test_the_table_is_ranked_and_scratch_is_made_once(rng, monkeypatch):
    made = []
    for module, name in (codes, "rank_table"), (workspace, "choose_routines"), (workspace, "new_sorter"):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, name=name, real=real: made.append(name) or real(*given))
    reused = BinaryLearner(*arguments(rng, "classes"), 2, 0)
    reused.grow(SEEDS), reused.grow_one(3), reused.grow(SEEDS)
    assert made == ["choose_routines", "rank_table", "new_sorter", "new_sorter"]


def test_a_large_forest_frees_its_scratch_before_restoring_trees_and_can_grow_again(rng, monkeypatch):
    given = arguments(rng, "classes")
    wanted = BinaryLearner(*given, 1, 0).grow(SEEDS)
    monkeypatch.setattr(arena, "_ARENA_NODES", 0)
    large = BinaryLearner(*given, 1, 0)
    alive = []
    restored = learner.CompactTree.restored
    worker = large._workspace.workers(1, 1)[0]
    arrays = [weakref.ref(array) for array in (worker.node.table.codes, worker.sample.pairs, worker.split_keys[0].keys)]
    del worker
    monkeypatch.setattr(
        learner.CompactTree,
        "restored",
        lambda tree: alive.extend(ref() is not None for ref in arrays) or restored(tree),
    )
    assert_same(large.grow(SEEDS), wanted)
    assert alive and not any(alive)
    assert_same(large.grow(SEEDS), wanted)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_a_table_of_shares_orders_categories_as_the_rows_do(rng, criterion, monkeypatch):
    X = categories(rng, 3000, (4, 9, 30), 0.1)
    model = jitree.RandomForestClassifier(criterion=criterion, max_depth=3, max_features=None)
    given = learner_arguments(model, X, target(rng, X, "five classes"))
    by_table = BinaryLearner(*given, 1, 0).grow(SEEDS)
    monkeypatch.setattr(by_shares, "scan_category_shares", False)
    assert_same(BinaryLearner(*given, 1, 0).grow(SEEDS), by_table)
