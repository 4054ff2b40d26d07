"""Threads, forks, Ctrl-C, and installs that are read-only or new. Each case runs in a process of its own."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.everyone import KINDS, NAMES, answers, each, make, problem
from tests.support.processes import finish, posix, start


def fit_and_score(kind):
    X, y = problem(kind, 1500)
    return answers(make(kind, n_jobs=2).fit(X, y), np.tile(X, (12, 1)) + 0.01)


def threads_forks_and_interrupts():
    expected = list(map(fit_and_score, KINDS))
    with ThreadPoolExecutor(3) as threads:
        from_threads = list(threads.map(fit_and_score, KINDS))
        X, y = problem("RandomForestClassifier", 3000)
        shared = make("RandomForestClassifier", n_estimators=40).fit(X, y)
        assert_array_equal(list(threads.map(shared.predict_proba, [X] * 6)), [shared.predict_proba(X)] * 6)
        busy = threads.submit(fit_and_score, "RandomForestRegressor")  # the fork may find the pool taken
        with multiprocessing.get_context("fork").Pool(1) as children:
            from_child = children.map_async(fit_and_score, KINDS).get(timeout=120)
        busy.result()
    for found in (from_threads, from_child):
        for kind, one, other in zip(KINDS, found, expected, strict=True):
            assert_array_equal(one, other, err_msg=kind)
    for kind in ("RandomForestClassifier", "ObliqueForestRegressor", "id3 forest"):
        interrupt(kind)
    print(numba.threading_layer(), numba.get_num_threads())


def interrupt(kind):
    """The second fit would take hours."""
    X, y = problem(kind)
    model = make(kind).fit(X, y)
    before = answers(model, X)
    large = problem(kind, 20_000, 5)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_estimators=10**6).fit(*large)
    assert_array_equal(answers(model, X), before)
    assert_array_equal(answers(model.set_params(n_estimators=4).fit(X, y), X), before)


@pytest.mark.processes
@posix
@pytest.mark.parametrize("layer", ["workqueue", "omp"])
def test_threads_forks_and_interrupts(layer):
    if layer == "omp":
        pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    code = f"import {__name__} as tests; tests.threads_forks_and_interrupts()"
    assert finish(start(code, NUMBA_THREADING_LAYER=layer))[0] == f"{layer} 2"


@pytest.mark.processes
@posix
def test_a_fork_while_another_thread_loads_code_or_fills_a_property():
    code = """
import os, signal, threading, time
from jitree._cached import cached_property
from jitree.kernels.runtime import cache
from jitree.kernels.sampling import draw_rows

inside, find = threading.Barrier(3), cache.find

def slowly(result, seconds=1.0):
    if threading.current_thread() is not threading.main_thread():
        inside.wait()
        time.sleep(seconds)
    return result

class Holder:
    value = cached_property(slowly)

def find_slowly(name):
    cache.find = find
    return slowly(find(name), 0.2)

cache.find = find_slowly
for work in lambda: Holder().value, draw_rows.load:
    threading.Timer(0, work).start()
inside.wait()
if not os.fork():
    signal.alarm(30)
    os._exit(not (Holder().value and draw_rows.address))
print(os.wait()[1])
"""
    assert finish(start(code))[0] == "0"


@each(among=NAMES)
def test_a_failed_fit_leaves_the_estimator_as_it_was(kind):
    X, y = problem(kind)
    fresh = make(kind)
    fitted = make(kind).fit(X, y)
    for model in (fresh, fitted):
        before = dict(vars(model))
        for arguments in [(X[:, :2], y[1:]), (X[:, :2], y + 5, -np.ones(len(y)))]:
            with pytest.raises(ValueError, match=r"rows|sample_weight"):
                model.fit(*arguments)
        assert vars(model).keys() == before.keys() and all(vars(model)[name] is before[name] for name in before)


def test_a_fit_that_fails_at_its_last_step_does_too():
    X, y = problem("RandomForestRegressor")
    model = make("RandomForestRegressor", warm_start=True).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ZeroDivisionError):
        model.set_params(n_estimators=40, oob_score=lambda *_: 1 / 0).fit(X, y)
    assert len(model) == 4 and not hasattr(model, "oob_prediction_")
    assert_array_equal(model.predict(X), before)
