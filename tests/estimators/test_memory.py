"""Running out of memory is a `MemoryError`, and a model keeps no more than it needs."""

import ast
import gc
import tracemalloc

import numpy as np
import pytest

from jitree.kernels.runtime.cache import KERNELS
from jitree.kernels.runtime.launch import launch
from jitree.model.scorers import rowwise
from tests.support.everyone import each, inside, make, problem
from tests.support.processes import finish, posix, start

CRAMPED = """
import resource, numpy as np, jitree
X = np.random.default_rng(0).normal(size=(1_000_000, 2))
model = jitree.RandomForestRegressor(2, max_depth=3, n_jobs=1).fit(X[:500], X[:500, 0])
before, used = model.predict(X[:9]), int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
outcomes = set()
for spare in range(10, 300, 20):
    resource.setrlimit(resource.RLIMIT_AS, (used + spare * 2**20, -1))
    try:
        model.fit(X, X[:, 0])
    except MemoryError:
        outcomes.add(bool((model.predict(X[:9]) == before).all()))
    else:
        break
print(outcomes)
"""


def test_no_kernel_allocates():
    """A routine cannot raise, so an allocation that failed inside one would leave zeros in its answer."""
    makers = {"empty", "zeros", "ones", "full", "array", "arange", "argsort", "sort", "copy", "cumsum", "append"}
    for path in KERNELS.rglob("*.py"):
        for function in ast.walk(ast.parse(path.read_bytes())):
            if {"kernel", "inline", "routine"} & set(map(ast.unparse, getattr(function, "decorator_list", ()))):
                used = {
                    node.attr
                    for node in ast.walk(function)
                    if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "np"
                }
                assert not {name.removesuffix("_like") for name in used} & makers, (path, function.name)


@pytest.mark.processes
@posix
def test_a_fit_without_room_raises_memory_error_and_keeps_the_old_model():
    assert finish(start(CRAMPED))[0] == "{True}"


@each(among=["RandomForestClassifier", "ExtraTreesClassifier", "ObliqueForestClassifier", "DecisionTreeClassifier"])
def test_a_small_model_does_not_keep_its_workspace(kind):
    X = np.arange(5000.0)[:, None] % 2
    make(kind).fit(X, X[:, 0])
    tracemalloc.start()
    try:
        model = make(kind, n_estimators=10).fit(X, X[:, 0])
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 60_000 and model.score(X, X[:, 0]) == 1
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_rows_that_visit_every_node_are_scored_in_short_launches(voting, monkeypatch):
    """Ctrl-C gets through only between launches."""
    X, y = problem("id3 forest", 4000)
    forest = make("id3 forest", n_estimators=10, voting=voting).fit(X, y)
    visits = []
    n_nodes = sum(tree.node_count for tree in inside(forest).trees)

    def counted(work, jobs, tasks, n_threads):
        visits.append(jobs[0].rows_per_task * len(tasks) * n_nodes / n_threads)
        launch(work, jobs, tasks, n_threads)

    monkeypatch.setattr(rowwise, "launch", counted)
    assert np.allclose(forest.predict_proba(np.full((15_000, 4), np.nan)).sum(axis=1), 1)
    assert len(visits) > 1 and max(visits) < 3e7
