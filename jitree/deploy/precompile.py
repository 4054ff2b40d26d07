"""Compiling routines ahead of their use, for every instruction-set level and on all cores.

A wheel's build runs this file, with only NumPy, Numba and joblib installed:

    python -m jitree.deploy.precompile FOLDER [LLVM's triple, for another architecture]
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path

from joblib import Parallel, cpu_count, delayed

from jitree.kernels.runtime import cache
from jitree.kernels.runtime.compile import Routine
from jitree.kernels.runtime.cpus import Cpu, levels
from jitree.kernels.runtime.objects import ObjectCode

Files = dict[str, ObjectCode]  # One routine's machine code for several CPUs, by file name.


def routines(patterns: Iterable[str] = ("**/*.py",)) -> list[Routine]:
    """Return, once each, the routines that are defined or imported in the kernel files that match the glob patterns."""
    paths = sorted(path for pattern in patterns for path in cache.KERNELS.glob(pattern))
    found = []
    for path in paths:
        if path.stem != "__init__":
            module = import_module(_module_name(path))
            found += [value for value in vars(module).values() if isinstance(value, Routine)]
    return list(dict.fromkeys(found))


def _module_name(path: Path) -> str:
    parts = path.relative_to(cache.KERNELS).with_suffix("").parts
    return ".".join(["jitree.kernels", *parts])


def compiled(wanted: list[Routine], cpus: list[Cpu]) -> Iterator[Files]:
    """Compile routines in worker processes, and yield each routine's files as they are finished.

    All the routines of a module go to one process, so that the kernels that they share are lowered only once.
    """
    names_by_module = defaultdict(list)
    for routine in wanted:
        names_by_module[routine.module].append(repr(routine))  # A routine's repr is its function's name.
    n_processes = max(1, min(len(names_by_module), cpu_count()))
    pool = Parallel(n_processes, backend="loky", return_as="generator_unordered", batch_size=1)
    calls = (delayed(_compile)(module, names, cpus) for module, names in names_by_module.items())
    for finished in pool(calls):
        yield from finished


def _compile(module: str, names: list[str], cpus: list[Cpu]) -> list[Files]:
    return [getattr(import_module(module), name).compile(cpus) for name in names]


def ship(folder: Path, cpus: list[Cpu]) -> None:
    """Compile every routine for these CPUs, and write the files into a folder."""
    for files in compiled(routines(), cpus):
        for name, code in files.items():
            cache.write(folder, name, code)


if __name__ == "__main__":
    ship(Path(sys.argv[1]), levels(*sys.argv[2:]))
