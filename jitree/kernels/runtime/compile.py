"""The three decorators that turn a Python function into compiled code. Nothing compiles at import.

- `@kernel` makes a function that only other compiled code calls.
- `@inline` makes a kernel that is always merged into its caller.
- `@routine` makes an entry point, which Python or a kernel calls by its address. Only routines become machine code,
  each with its own copy of the kernels that it calls.
"""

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

# Numba's options. Under NumPy's error model, division by zero gives inf or NaN. `fastmath` stays off, because it
# assumes that there is no NaN, and reorders sums.
_ROUTINE_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_rewrites": True, **numba_private.lowering_only()}
_PARALLEL_OPTIONS: dict[str, Any] = {"error_model": "numpy", "parallel": True}
KERNEL_OPTIONS: dict[str, Any] = {**_ROUTINE_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

_C_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)  # void routine(void *job, int64 task)

quiet: ContextVar[bool] = ContextVar("quiet", default=False)  # While this is set, compiling prints no notice.
_has_announced = False  # Whether this process has printed the notice.

_load_lock = threading.RLock()  # Held while a routine is loaded or compiled.
if hasattr(os, "register_at_fork"):
    # A fork waits for the lock, so that the child inherits neither a taken lock nor half of a compilation.
    os.register_at_fork(
        before=_load_lock.acquire, after_in_parent=_load_lock.release, after_in_child=_load_lock.release
    )


def _announce_compilation() -> None:
    """Explain the wait on stderr, once in a process. A quiet compilation leaves the notice for a later one."""
    global _has_announced
    if not _has_announced and not quiet.get():
        _has_announced = True
        print("jitree: compiling kernels on first use; later runs reuse them.", file=sys.stderr, flush=True)


def kernel(function: Function, forceinline: bool = False) -> Function:
    """Make a function that only other kernels and routines can call."""
    dispatcher = njit(forceinline=forceinline, **KERNEL_OPTIONS)(function)
    numba_private.ignore_literals(dispatcher)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Make a small kernel that is always merged into its caller."""
    return kernel(function, forceinline=True)


class Routine:
    """A compiled function `(job: SomeStruct, task: int) -> None`, which is called by its address.

    All routines have the same C signature. So one `prange` driver can launch any of them, and a struct can hold one as
    a function pointer for other kernels to `call`. The grower takes its criterion that way, so that nothing is compiled
    twice and nobody waits for a part that they do not use.

    The machine code comes from the wheel or the cache, or is compiled on first use. It calls only the C library, so it
    serves any version of Python and Numba, unless it runs `prange` or checks bounds.
    """

    def __init__(self, function: Callable[[Any, int], None], parallel: bool = False) -> None:
        self._function = function
        self._parallel = parallel
        self.module = function.__module__
        self.name = f"{self.module.removeprefix('jitree.kernels.')}.{function.__name__}"
        # The sources are read at import, so that the digest describes the loaded code even if the files change later.
        self._sources_digest = cache.sources_digest(Path(function.__code__.co_filename).resolve())
        self._address = 0  # It stays 0 until the machine code is loaded.
        self._c_function: Callable[[int, int], None] | None = None

    def file_name(self, cpu: Cpu) -> str:
        """Return the name of the file for this CPU, as `<variant>-<digest>.o`.

        In the cache, a new file replaces any other of the same variant.
        """
        variant = [self.name, cpu.name]
        if config.BOUNDSCHECK:
            variant.append("checked")
        if self._parallel or config.BOUNDSCHECK:  # Such code calls into Numba and Python.
            variant += [numba.__version__, str(sys.implementation.cache_tag)]
        target = repr((variant, cpu.platform, cpu.features)).encode()
        digest = hashlib.sha256(self._sources_digest + target).hexdigest()
        return f"{'-'.join(variant)}-{digest[:16]}.o"

    @property
    def _symbol(self) -> str:
        """The name of the entry point in the object file."""
        return f"jitree.{self.name}.{self._function.__code__.co_firstlineno}"

    def compile(self, cpus: list[Cpu]) -> dict[str, objects.ObjectCode]:
        """Return machine code for each CPU, keyed by its file name. Numba lowers the function only once for all."""
        job_class = next(iter(get_type_hints(self._function).values()))
        try:
            lowered = self._lower(job_class.numba_type)
            return {self.file_name(cpu): objects.emit(lowered, cpu, self._symbol) for cpu in cpus}
        except Exception as error:
            # With an untested Numba, the advice on versions helps more than a traceback from its internals.
            cause = error if numba_private.is_tested() else None
            raise RuntimeError(f"{self.name} did not compile. {numba_private.WHICH_VERSIONS}.") from cause

    def _lower(self, job_type: types.Type) -> objects.Lowered:
        """Have Numba translate the function, and the kernels that it calls, to LLVM IR."""
        options = _PARALLEL_OPTIONS if self._parallel else _ROUTINE_OPTIONS
        with numba_private.shortcuts():
            compiled = cfunc(types.void(job_type, types.int64), **options)(self._function)
        lowered = objects.Lowered(compiled.inspect_llvm(), compiled.native_name)
        if config.BOUNDSCHECK:  # Numba's own entry point is the one that reports an index out of bounds.
            return lowered
        return objects.Lowered(*numba_private.silent_entry(lowered.text, lowered.entry))

    def load(self) -> bool:
        """Load stored machine code, if there is some that this process can run. Return whether the routine is ready."""
        with _load_lock:
            for cpu in this_level(), this_cpu():
                if self._address:
                    break
                code = cache.find(self.file_name(cpu))
                if code is not None and self._can_link(code):
                    self._address = objects.load(code, self._symbol)
            return bool(self._address)

    def _can_link(self, code: objects.ObjectCode) -> bool:
        """Try to provide every symbol that the code imports, and return whether all are there."""
        if self._parallel:
            numba.get_num_threads()  # This starts the threading layer, which defines some of them.
        if objects.missing_imports(code):
            numba_private.register_c_helpers()
        return not objects.missing_imports(code)

    def _load_or_compile(self) -> int:
        with _load_lock:
            if not self.load():
                _announce_compilation()
                ((name, code),) = self.compile([this_cpu()]).items()
                cache.keep(name, code)
                self._address = objects.load(code, self._symbol)
            return self._address

    @property
    def address(self) -> int:
        """The address of the machine code. The first read loads the code, or compiles it."""
        return self._address or self._load_or_compile()

    def __call__(self, job: Any, task: int = 0) -> None:
        """Run the routine on this thread, without the GIL."""
        if self._c_function is None:
            self._c_function = _C_SIGNATURE(self.address)
        self._c_function(ctypes.addressof(job), task)

    def __repr__(self) -> str:
        return self._function.__name__


routine = Routine  # The spelling for use as a decorator.
