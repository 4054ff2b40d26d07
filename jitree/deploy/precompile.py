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

Files = dict[str, ObjectCode]


def routines(patterns: Iterable[str] = ("**/*.py",)) -> list[Routine]:
    """The routines that these files of `jitree.kernels` define or import."""
    paths = sorted(path for pattern in patterns for path in cache.KERNELS.glob(pattern) if path.stem != "__init__")
    names = [".".join(["jitree.kernels", *path.relative_to(cache.KERNELS).with_suffix("").parts]) for path in paths]
    values = [value for name in names for value in vars(import_module(name)).values()]
    return list(dict.fromkeys(value for value in values if isinstance(value, Routine)))


def compiled(wanted: list[Routine], cpus: list[Cpu]) -> Iterator[Files]:
    """Each routine's files, as they are finished. A module goes to one process, since its routines share kernels."""
    by_module = defaultdict(list)
    for routine in wanted:
        by_module[routine.module].append(repr(routine))
    pool = Parallel(max(1, min(len(by_module), cpu_count())), "loky", "generator_unordered", batch_size=1)
    for finished in pool(delayed(_compile)(module, names, cpus) for module, names in by_module.items()):
        yield from finished


def _compile(module: str, names: list[str], cpus: list[Cpu]) -> list[Files]:
    return [getattr(import_module(module), name).compile(cpus) for name in names]


def ship(folder: Path, cpus: list[Cpu]) -> None:
    for files in compiled(routines(), cpus):
        for name, code in files.items():
            cache.write(folder, name, code)


if __name__ == "__main__":
    ship(Path(sys.argv[1]), levels(*sys.argv[2:]))
