"""The compile policy: the three ways in which a Python function becomes a kernel. Nothing compiles at import."""

import ctypes
import hashlib
import os
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar, cast, get_type_hints

import numba
from numba import cfunc, config, njit, types

from jitree.kernels.runtime import cache, numba_private, objects
from jitree.kernels.runtime.cpus import Cpu, this_cpu, this_level

if config.DISABLE_JIT:
    raise ImportError(
        "jitree cannot run with NUMBA_DISABLE_JIT set: its kernels exist only as compiled code. Unset it."
    )

Function = TypeVar("Function", bound=Callable[..., Any])

# Division by zero gives inf or NaN, as in NumPy. No fastmath: it assumes that there is no NaN, and reorders sums.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_rewrites": True, **numba_private.lowering_only()}
_PARALLEL: dict[str, Any] = {"error_model": "numpy", "parallel": True}
INNER: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_PROTOTYPE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)

quiet: ContextVar[bool] = ContextVar("quiet", default=False)
_has_announced = False  # whether this process has printed the compilation notice
_loading = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit the lock, or half a compilation, from another thread
    os.register_at_fork(before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release)


def _announce_compilation() -> None:
    """Explain the wait on stderr, once in a process. A quiet compilation leaves the notice for a later one."""
    global _has_announced
    if not _has_announced and not quiet.get():
        _has_announced = True
        print("jitree: compiling kernels on first use; later runs reuse them.", file=sys.stderr, flush=True)


def kernel(function: Function, forceinline: bool = False) -> Function:
    """A function that only other kernels call."""
    dispatcher = njit(forceinline=forceinline, **INNER)(function)
    numba_private.ignore_literals(dispatcher)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """A small kernel that is always merged into its caller."""
    return kernel(function, forceinline=True)


class Routine:
    """A kernel `(job: SomeStruct, task: int) -> None`, which is called by its address.

    One `prange` driver can then launch any routine, and a struct can hold a routine for other kernels to `call`. The
    grower takes its criterion that way, so that nothing is compiled twice and nobody waits for a part they do not use.

    Its machine code comes from the wheel or the cache, or is compiled on first use. That code calls only the C library,
    so it serves any Python and Numba, unless it runs `prange` or checks bounds.
    """

    def __init__(self, function: Callable[[Any, int], None], parallel: bool = False) -> None:
        self._function = function
        self._parallel = parallel
        self.module = function.__module__
        self.name = f"{self.module.removeprefix('jitree.kernels.')}.{function.__name__}"
        # Read at import, so that the digest describes the code that was loaded even if the files change later.
        self._sources = cache.sources_digest(Path(function.__code__.co_filename).resolve())
        self._address = 0
        self._native: Callable[[int, int], None] | None = None

    def file_name(self, cpu: Cpu) -> str:
        """What comes before the last dash is the file's place: a newer one in the same place replaces it."""
        place = [self.name, cpu.name, *["checked"] * bool(config.BOUNDSCHECK)]
        if self._parallel or config.BOUNDSCHECK:
            place += [numba.__version__, str(sys.implementation.cache_tag)]
        digest = hashlib.sha256(self._sources + repr((place, cpu.platform, cpu.features)).encode()).hexdigest()
        return f"{'-'.join(place)}-{digest[:16]}.o"

    @property
    def _symbol(self) -> str:
        return f"jitree.{self.name}.{self._function.__code__.co_firstlineno}"

    def compile(self, cpus: list[Cpu]) -> dict[str, objects.ObjectCode]:
        """Machine code for each CPU, by its file's name. Numba's share of the work is done once."""
        job = next(iter(get_type_hints(self._function).values()))
        try:
            options = _PARALLEL if self._parallel else _OPTIONS
            with numba_private.shortcuts():
                compiled = cfunc(types.void(job.numba_type, types.int64), **options)(self._function)
            lowered = objects.Lowered(compiled.inspect_llvm(), compiled.native_name)
            if not config.BOUNDSCHECK:
                lowered = objects.Lowered(*numba_private.silent_entry(*lowered))
            return {self.file_name(cpu): objects.emit(lowered, cpu, self._symbol) for cpu in cpus}
        except Exception as error:
            cause = error if numba_private.is_tested() else None
            raise RuntimeError(f"{self.name} did not compile. {numba_private.WHICH_VERSIONS}.") from cause

    def load(self) -> bool:
        """Take stored code, if there is some that this process can run. Say whether the routine is ready."""
        with _loading:
            for cpu in this_level(), this_cpu():
                if not self._address and (code := cache.find(self.file_name(cpu))):
                    self._address = objects.load(code, self._symbol) if self._can_link(code) else 0
            return bool(self._address)

    def _can_link(self, code: objects.ObjectCode) -> bool:
        if self._parallel:
            numba.get_num_threads()  # starts the threading layer
        if objects.missing(code):
            numba_private.offer_helpers()
        return not objects.missing(code)

    def _load_or_compile(self) -> int:
        with _loading:
            if not self.load():
                _announce_compilation()
                ((name, code),) = self.compile([this_cpu()]).items()
                cache.keep(name, code)
                self._address = objects.load(code, self._symbol)
            return self._address

    @property
    def address(self) -> int:
        return self._address or self._load_or_compile()

    def __call__(self, job: Any, task: int = 0) -> None:
        """Run on this thread, without the GIL."""
        if self._native is None:
            self._native = _PROTOTYPE(self.address)
        self._native(ctypes.addressof(job), task)

    def __repr__(self) -> str:
        return self._function.__name__


routine = Routine  # as a decorator
