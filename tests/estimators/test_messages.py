"""What every estimator says: progress, and errors that come before any kernel runs."""

import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from jitree import _progress
from jitree.kernels.runtime import cache
from jitree.kernels.runtime.compile import Routine
from jitree.kernels.sampling import draw_rows
from tests.support.everyone import NAMES, each, make, problem


@each(among=NAMES)
def test_verbose_and_the_terminal_decide_on_the_bar(kind, capsys, monkeypatch):
    def shown(verbose):
        make(kind, verbose=verbose).fit(*problem(kind))
        out, err = capsys.readouterr()
        assert out == ""
        return err

    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    assert "100%" in shown(1) and "100%" in shown(True)
    monkeypatch.setattr(_progress, "LONG_WORK_SECONDS", 0.0)
    assert shown(None) == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "%|" in shown(None)
    assert shown(0) == ""
    monkeypatch.setattr(_progress, "LONG_WORK_SECONDS", 3600.0)
    assert shown(None) == ""


def test_compilation_is_announced_once_unless_verbose_is_zero(capsys, monkeypatch):
    monkeypatch.setattr(cache, "find", lambda name: None)
    monkeypatch.setattr(cache, "keep", lambda name, code: None)
    monkeypatch.setattr("jitree.kernels.runtime.compile._has_announced", False)
    for verbose, lines in [(0, 0), (None, 1), (None, 0), (1, 0)]:
        with _progress.notices(verbose):
            assert Routine(draw_rows._function).address
        out, err = capsys.readouterr()
        assert out == ""
        assert err.count("\n") == err.count("jitree: compiling") == lines


@each(among=NAMES)
def test_bad_input_is_refused_before_any_kernel_runs(kind, monkeypatch):
    X, y = problem(kind, 20)
    X = pd.DataFrame(X, columns=["age", "height", "weight", "income"])
    fitted = make(kind).fit(X, y)
    for entrance in ("__call__", "address"):
        monkeypatch.setattr(Routine, entrance, property(lambda _: pytest.fail("a kernel ran")))
    for message, arguments in {
        "empty: found 0 sample": (X[:0], y[:0]),
        "empty: found 0 feature": (X[[]], y),
        "y is None": (X, None),
        "X has 20 rows and y has 19": (X, y[1:]),
        "missing target.*row 2": (X, np.where(np.arange(20) == 2, np.nan, y)),
        "one weight for each row": (X, y, [1, 2]),
        "more than one column named 'age'": (X[["age", "age"]], y),
    }.items():
        with pytest.raises(ValueError, match=message):
            make(kind).fit(*arguments)
    for name in fitted.get_params():
        with pytest.raises((TypeError, ValueError), match=name):
            make(kind, **{name: "nonsense"}).fit(X, y)
    with pytest.raises(ValueError, match=r"income.*nearest match is 'incomes'"):
        fitted.predict(X.rename(columns={"income": "incomes"}))
    with pytest.raises(ValueError, match=f"3 features, but {kind} is expecting 4"):
        fitted.predict(np.zeros((1, 3)))
    with pytest.raises(NotFittedError):
        make(kind).predict(X)
