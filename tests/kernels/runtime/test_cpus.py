"""Shipped code runs only where it fits."""

import platform

import pytest
from llvmlite import binding as llvm
from numba import config

from jitree.kernels.runtime import cpus

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has several levels")
AVX512, AVX2, PLAIN = cpus.levels("x86_64-unknown-linux-gnu")


def level_on(monkeypatch, has, allowed=None):
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: {name[1:]: name in has for name in AVX512.features})
    monkeypatch.setattr(config, "CPU_FEATURES", allowed)
    monkeypatch.setattr(config, "ENABLE_AVX", True)
    monkeypatch.setattr(cpus, "this_cpu", cpus.this_cpu.__wrapped__)
    return cpus.this_level.__wrapped__().name


@pytest.mark.parametrize("hidden", [None, *AVX512.features])
def test_a_level_needs_every_one_of_its_features(monkeypatch, hidden):
    wanted = AVX512 if hidden is None else PLAIN if hidden in AVX2.features else AVX2
    assert level_on(monkeypatch, set(AVX512.features) - {hidden}) == wanted.name


@pytest.mark.parametrize(
    ("has", "allowed", "wanted"), [(AVX512, "", PLAIN), (AVX512, "+avx,+avx2", AVX2), (AVX2, "+avx2,+avx512f", AVX2)]
)
def test_numbas_settings_lower_the_level_but_never_raise_it(monkeypatch, has, allowed, wanted):
    assert level_on(monkeypatch, has.features, allowed) == wanted.name
