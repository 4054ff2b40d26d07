"""Threads, forks, Ctrl-C, and installs that are read-only or new. Each case runs in a process of its own."""

import ast
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jitree.kernels.runtime.cache import KERNELS
from tests.support.everyone import KINDS, NAMES, answers, each, make, problem

ROOT = Path(__file__).resolve().parents[2]
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and POSIX signals")


def start(code, cwd=ROOT, **environment):
    environment = {**os.environ, "PYTHONPATH": str(cwd), "NUMBA_NUM_THREADS": "2", **environment}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", code], cwd=cwd, env=environment, text=True, **pipes)


def finish(process):
    try:
        out, err = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == 0, err
    return out.strip(), err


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
    before, large = answers(model, X), problem(kind, 20_000, 5)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_estimators=10**6).fit(*large)
    assert_array_equal(answers(model, X), before)
    assert_array_equal(answers(model.set_params(n_estimators=4).fit(X, y), X), before)


@posix
@pytest.mark.parametrize("layer", ["workqueue", "omp"])
def test_threads_forks_and_interrupts(layer):
    if layer == "omp":
        pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    code = f"import {__name__} as tests; tests.threads_forks_and_interrupts()"
    assert finish(start(code, NUMBA_THREADING_LAYER=layer))[0] == f"{layer} 2"


@each(among=NAMES)
def test_a_failed_fit_leaves_the_estimator_as_it_was(kind):
    X, y = problem(kind)
    fresh, fitted = make(kind), make(kind).fit(X, y)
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


ONE_KERNEL = """
import numpy as np
from jitree.kernels.sampling import Draw, draw_rows
counts = np.zeros(5, np.uint32)
draw_rows(Draw(n_rows=5, n_draws=9, cumulative=np.empty(0), counts=counts), 1)
print(counts.sum(), counts[0] == 9)
"""


def test_several_processes_fill_an_empty_cache(tmp_path):
    processes = [start(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(3)]
    assert [finish(process)[0] for process in processes] == ["9 False"] * 3
    assert finish(start(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path))) == ("9 False", "")


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(ROOT / "jitree", tmp_path / "jitree", ignore=shutil.ignore_patterns("__pycache__"))


def test_editing_a_callee_compiles_its_caller_again(package, tmp_path):
    before, _ = finish(start(ONE_KERNEL, tmp_path, NUMBA_CACHE_DIR=""))
    callee = package / "kernels" / "random.py"
    callee.write_text(callee.read_text().replace("return int(uniform(state) * limit)", "return 0"))
    after, err = finish(start(ONE_KERNEL, tmp_path, NUMBA_CACHE_DIR=""))
    assert (before, after) == ("9 False", "9 True")
    assert err.count("\n") == 1 and "compiling" in err


def test_the_cache_sees_every_import_of_a_kernel_file():
    for path in KERNELS.rglob("*.py"):
        for statement in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(statement, ast.Import):
                assert not any(alias.name.startswith("jitree") for alias in statement.names), path
            elif isinstance(statement, ast.ImportFrom) and (statement.level or statement.module.startswith("jitree")):
                assert (statement.col_offset, statement.level) == (0, 0), path
                assert statement.module.startswith("jitree.kernels"), path


@posix
def test_an_install_with_nowhere_to_write(package, tmp_path):
    # A file in a folder's place stops root too, which permissions do not.
    for source in list(package.rglob("__init__.py")):
        source.with_name("__pycache__").touch()
    blocked = str(package / "__pycache__")
    out, err = finish(start(ONE_KERNEL, tmp_path, HOME=blocked, XDG_CACHE_HOME=blocked, NUMBA_CACHE_DIR=""))
    assert out == "9 False" and "compiling" in err
