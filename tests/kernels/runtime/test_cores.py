"""The default number of threads, on a machine of sixteen cores."""

import joblib
import numba
import pytest

from jitree.kernels.runtime import launch
from jitree.kernels.runtime.cores import usable_cores


@pytest.fixture(autouse=True)
def sixteen_cores(monkeypatch):
    monkeypatch.setattr(launch, "_pool_started", lambda: False)
    monkeypatch.setattr(launch, "_pool_is_inherited", False)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 16)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    usable_cores.cache_clear()
    yield
    usable_cores.cache_clear()


@pytest.mark.parametrize(
    ("quota", "environment", "expected"),
    [
        (16, {}, 16),
        (3, {}, 3),
        (16, {"OMP_NUM_THREADS": "1"}, 1),
        (16, {"OMP_NUM_THREADS": " 4,2"}, 4),
        (3, {"OMP_NUM_THREADS": "8"}, 3),
        *((16, {"OMP_NUM_THREADS": nonsense}, 16) for nonsense in ("", "0", "-1", "many")),
        (3, {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "16"}, 16),
    ],
    ids=str,
)
def test_the_default_keeps_within_the_limits_and_a_number_overrules_them(quota, environment, expected, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: quota)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert launch.thread_count(None) == launch.thread_count(-1) == expected
    assert launch.thread_count(-2) == max(expected - 1, 1)
    assert launch.thread_count(6) == 6
    assert launch.thread_count(99) == 16


def test_the_quota_is_read_once(monkeypatch):
    quotas = iter([3, 5])
    monkeypatch.setattr(joblib, "cpu_count", lambda: next(quotas))
    assert [launch.thread_count(None), launch.thread_count(None)] == [3, 3]
