"""The targets that machine code is compiled for.

A wheel carries code for a few instruction-set *levels*, such as x86-64-v3, each of which many CPUs can run. Code that
is compiled on first use targets the host CPU exactly.
"""

import sys
from functools import cache
from typing import NamedTuple

from llvmlite import binding as llvm
from numba import config

TRIPLE = llvm.get_process_triple()  # LLVM's name for this platform, such as "x86_64-unknown-linux-gnu".

# The features that each level needs. The first is the one that defines the level: see `this_level`.
_AVX2 = "avx2 avx bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sahf sse3 sse4.1 sse4.2 ssse3 xsave"
_AVX512 = f"avx512f avx512bw avx512cd avx512dq avx512vl {_AVX2}"
# Each architecture's levels, with the widest SIMD first. An architecture that is not listed has one generic level.
_LEVELS = {"x86_64": {"x86-64-v4": _AVX512, "x86-64-v3": _AVX2, "x86-64": ""}}


class Cpu(NamedTuple):
    """A compilation target: one model of CPU, or a level."""

    name: str  # As LLVM spells it.
    features: tuple[str, ...]  # Each has a sign, as in "+avx2" or "-avx512f".
    triple: str = TRIPLE

    @property
    def platform(self) -> str:
        """The system and architecture. The triple's vendor and version differ between builds of one llvmlite."""
        return f"{sys.platform}-{_architecture(self.triple)}"


def _architecture(triple: str) -> str:
    return triple.partition("-")[0]


def levels(triple: str = TRIPLE) -> list[Cpu]:
    """Return the levels that a wheel for this platform carries, with the widest first."""
    cpus = []
    for name, needed in _LEVELS.get(_architecture(triple), {"generic": ""}).items():
        features = tuple(f"+{feature}" for feature in needed.split())
        cpus.append(Cpu(name, features, triple))
    return cpus


def _host_features() -> list[str]:
    """Return the signed features that the CPU and its operating system report, less AVX if Numba has it disabled.

    The model name is not enough, because a virtual machine may lack features that its model has.
    """
    try:
        reported = llvm.get_host_cpu_features()
    except RuntimeError:
        return []
    features = []
    for name, is_present in sorted(reported.items()):
        is_allowed = config.ENABLE_AVX or not name.startswith("avx")
        sign = "+" if is_present and is_allowed else "-"
        features.append(sign + name)
    return features


@cache
def this_cpu() -> Cpu:
    """Return the target that Numba would compile for, which respects NUMBA_CPU_NAME and NUMBA_CPU_FEATURES."""
    name = config.CPU_NAME or llvm.get_host_cpu_name()
    if config.CPU_FEATURES is None:
        return Cpu(name, tuple(_host_features()))
    return Cpu(name, tuple(feature for feature in config.CPU_FEATURES.split(",") if feature))


@cache
def this_level() -> Cpu:
    """Return the widest level all of whose features the host has.

    Numba's settings can lower the level but never raise it. They rule a level out by leaving out its first feature.
    """
    present = set(_host_features())
    allowed = set(this_cpu().features)

    def is_usable(level: Cpu) -> bool:
        return present.issuperset(level.features) and allowed.issuperset(level.features[:1])

    return next(filter(is_usable, levels()))
