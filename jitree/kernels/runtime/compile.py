"""The compile policy: the four ways in which a Python function becomes a kernel. Nothing compiles at import."""

import ctypes
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast, get_type_hints

from numba import config, njit, types
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock

from jitree.kernels.runtime.cache import SourceKeyedCache

if config.DISABLE_JIT:
    raise ImportError(
        "jitree cannot run with NUMBA_DISABLE_JIT set: its kernels exist only as compiled code. Unset it."
    )

Function = TypeVar("Function", bound=Callable[..., Any])

# Division by zero gives inf or NaN, as in NumPy. No fastmath: it assumes that there is no NaN, and reorders sums.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_rewrites": True}
INNER: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_PROTOTYPE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)


def kernel(function: Function, forceinline: bool = False) -> Function:
    """A function that only other kernels call. Leaving out the Python wrapper halves its compile time."""
    dispatcher = njit(forceinline=forceinline, **INNER)(function)
    # Numba would compile the function again for each constant that a caller passes.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, keywords: template(tuple(map(types.unliteral, args)), keywords)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """A small kernel that is always merged into its caller."""
    return kernel(function, forceinline=True)


def entry(function: Function, parallel: bool = False) -> Function:
    """A cached kernel that Python calls with plain arrays. It compiles again for each dtype and layout."""
    dispatcher = njit(nogil=True, parallel=parallel, no_cfunc_wrapper=True, error_model="numpy")(function)
    dispatcher._cache = SourceKeyedCache(function)
    return cast(Function, dispatcher)


class Routine:
    """A kernel `(job: SomeStruct, task: int) -> None`, compiled once, on first use, and called by its address.

    One `prange` driver can then launch any routine, and a struct can hold a routine for other kernels to `call`. The
    grower takes its criterion that way, so that nothing is compiled twice and nobody waits for a part they do not use.
    """

    def __init__(self, function: Callable[[Any, int], None]) -> None:
        self._function = function
        self._cache = SourceKeyedCache(function)

    @cached_property
    def address(self) -> int:
        with global_compiler_lock:
            if not hasattr(self, "_compiled"):
                job = next(iter(get_type_hints(self._function).values()))
                compiled = CFunc(self._function, ((job.numba_type, types.int64), types.void), {}, dict(_OPTIONS))
                compiled._cache = self._cache
                compiled.compile()
                self._compiled = compiled
        return int(self._compiled.address)

    @cached_property
    def _native(self) -> Callable[[int, int], None]:
        return _PROTOTYPE(self.address)

    def __call__(self, job: Any, task: int = 0) -> None:
        """Run on this thread, without the GIL."""
        self._native(job.address, task)

    def __repr__(self) -> str:
        return self._function.__name__


routine = Routine  # as a decorator
