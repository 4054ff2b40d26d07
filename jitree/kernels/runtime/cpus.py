"""What machine code is made for: this very CPU, or an instruction-set level that many share."""

import sys
from functools import cache
from typing import NamedTuple

from llvmlite import binding as llvm
from numba import config

TRIPLE = llvm.get_process_triple()
_AVX2 = "avx2 avx bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sahf sse3 sse4.1 sse4.2 ssse3 xsave"
_AVX512 = f"avx512f avx512bw avx512cd avx512dq avx512vl {_AVX2}"
# Widest first, each with all that it needs. Another architecture has one level.
_LEVELS = {"x86_64": {"x86-64-v4": _AVX512, "x86-64-v3": _AVX2, "x86-64": ""}}


class Cpu(NamedTuple):
    name: str  # LLVM's
    features: tuple[str, ...]  # each signed, as in "+avx2"
    triple: str = TRIPLE

    @property
    def platform(self) -> str:
        """The triple without its vendor and version, which differ between builds of one llvmlite."""
        return f"{sys.platform}-{self.triple.partition('-')[0]}"


def levels(triple: str = TRIPLE) -> list[Cpu]:
    """The levels that a wheel carries."""
    named = _LEVELS.get(triple.partition("-")[0], {"generic": ""})
    return [Cpu(name, tuple(f"+{feature}" for feature in needs.split()), triple) for name, needs in named.items()]


def _real_features() -> list[str]:
    """Asked of the CPU and its operating system: a virtual machine's model name may promise more than it gives."""
    try:
        found = llvm.get_host_cpu_features()
    except RuntimeError:
        return []
    allowed = {name: has and (config.ENABLE_AVX or not name.startswith("avx")) for name, has in found.items()}
    return ["-+"[bool(has)] + name for name, has in sorted(allowed.items())]


@cache
def this_cpu() -> Cpu:
    """As Numba would compile, so NUMBA_CPU_NAME and NUMBA_CPU_FEATURES hold."""
    features = _real_features() if config.CPU_FEATURES is None else filter(None, config.CPU_FEATURES.split(","))
    return Cpu(config.CPU_NAME or llvm.get_host_cpu_name(), tuple(features))


@cache
def this_level() -> Cpu:
    """The widest level that this CPU really has. Numba's settings can lower it, by leaving out its first feature."""
    real = set(_real_features())
    allowed = set(this_cpu().features)
    return next(level for level in levels() if real >= set(level.features) and allowed >= set(level.features[:1]))
