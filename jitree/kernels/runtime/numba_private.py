"""Every name that jitree takes from outside Numba's documented interface. Look here when a new Numba breaks something.

Most of them only shorten compilation, and jitree does without any of those that is gone. If an essential one is gone,
the error names the versions of Numba that work.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

from jitree.kernels.runtime.garbage import gc_paused

TESTED = (0, 62), (0, 68)  # The oldest and the newest version of Numba that the tests have passed on.
WHICH_VERSIONS = "jitree works with Numba {}.{} to {}.{}, and this is {}".format(
    *TESTED[0], *TESTED[1], numba.__version__
)

try:
    from numba.core.cgutils import do_boundscheck, for_range
    from numba.core.typing.templates import AttributeTemplate
except ImportError as error:
    raise ImportError(f"{WHICH_VERSIONS} ({error}). Install one of those, or a newer jitree.") from None

__all__ = ["AttributeTemplate", "do_boundscheck", "for_range"]

# The passes of Numba's compiler that kernels do without. Kernels have no closures, comprehensions, `with`, `raise` or
# unrolled tuples, and leave inlining to LLVM. They allocate nothing, so they do not need the `del`s that
# IRLegalization adds.
_NEEDLESS_PASSES = {
    "WithLifting",
    "InlineClosureLikes",
    "RewriteDynamicRaises",
    "MakeFunctionToJitFunction",
    "InlineInlinables",
    "FindLiterallyCalls",
    "LiteralUnroll",
    "LiteralPropagationSubPipelinePass",
    "InlineOverloads",
    "NoPythonSupportedFeatureValidation",
    "IRLegalization",
}


def is_tested() -> bool:
    """Return whether the installed Numba is in the tested range."""
    oldest, newest = TESTED
    return oldest <= numba.version_info.short <= newest


def user_cache_folders() -> list[Path]:
    """Return the user's cache folder for jitree in a list, which is empty if Numba cannot say where that is."""
    with suppress(ImportError, AttributeError):
        from numba.misc.appdirs import AppDirs

        return [Path(AppDirs("jitree", appauthor=False).user_cache_dir)]
    return []


def ignore_literals(dispatcher: Any) -> None:
    """Stop Numba from compiling a function again for each constant that a caller passes."""
    with suppress(AttributeError):
        original = dispatcher.get_call_template
        unliteral = numba.types.unliteral
        dispatcher.get_call_template = lambda args, keywords: original(tuple(map(unliteral, args)), keywords)


def register_c_helpers() -> None:
    """Give LLVM the addresses of Numba's C helpers. Numba's compiler does so too, but takes half a second to import."""
    with suppress(ImportError, AttributeError):
        from llvmlite.binding import add_symbol
        from numba import _helperlib
        from numba.core.runtime import _nrt_python

        for prefix, module in ("numba_", _helperlib), ("NRT_", _nrt_python):
            for name, address in module.c_helpers.items():
                symbol = name if name.startswith("_") else prefix + name
                add_symbol(symbol, address)


def silent_entry(text: str, entry: str) -> tuple[str, str]:
    """Add an entry point that ignores errors to the IR of a `cfunc`. Return the new IR and that entry point's name.

    Numba's own entry point reports errors through Python's C interface. This one needs nothing from Python or Numba.
    It relies on Numba's internal calling convention, so with an untested Numba the arguments are returned as they are.
    """
    if not is_tested():
        return text, entry
    wrapper = f"""
define void @silent(ptr %job, i64 %task) {{
  %result = alloca ptr
  %error = alloca ptr
  %status = call i32 @"{entry.removeprefix("cfunc.")}"(ptr %result, ptr %error, ptr %job, i64 %task)
  ret void
}}
"""
    return text + wrapper, "silent"


@contextmanager
def shortcuts() -> Iterator[None]:
    """Speed up the compilation of a routine, by memoising type resolution and pausing the garbage collector.

    Numba tries every known overload of an operator such as `+` each time that it meets one, so remembering its answers
    saves much. Numba's compiler lock is held meanwhile, so other threads' compilations never see the patch.
    """
    with ExitStack() as undo:
        with suppress(ImportError, AttributeError):
            from numba.core.compiler_lock import global_compiler_lock
            from numba.core.types.functions import BaseFunction

            undo.enter_context(global_compiler_lock)
            resolve = BaseFunction.get_call_type

            @cache
            def resolve_positional(function: Any, context: Any, args: tuple[Any, ...]) -> Any:
                return resolve(function, context, args, {})

            def resolve_memoised(function: Any, context: Any, args: Any, keywords: Any) -> Any:
                if keywords:
                    return resolve(function, context, args, keywords)
                return resolve_positional(function, context, tuple(args))

            if is_tested():
                undo.callback(setattr, BaseFunction, "get_call_type", resolve)
                BaseFunction.get_call_type = resolve_memoised
        undo.enter_context(gc_paused())
        yield


@cache
def lowering_only() -> dict[str, Any]:
    """Return the options under which Numba stops at LLVM IR, or no options if this Numba cannot be made to.

    By default Numba optimises each kernel and makes machine code of it, and then does so again inside every caller.
    """
    if not is_tested():  # If these internals changed their meaning, the process could crash instead of raising.
        return {}
    try:
        return {"pipeline_class": _pipeline_class(_codegen_class())}
    except (ImportError, AttributeError):
        return {}


def _codegen_class() -> type:
    """Return a code generator whose libraries collect IR, and neither optimise it nor make machine code."""
    from numba.core.codegen import JITCodeLibrary, JITCPUCodegen

    # Raise AttributeError now if Numba has dropped a name that the subclasses rely on.
    _ = JITCodeLibrary._optimize_functions, JITCodeLibrary._get_module_for_linking, JITCodeLibrary._ensure_finalized
    _ = JITCPUCodegen._library_class, JITCPUCodegen.set_env

    class Library(JITCodeLibrary):
        def _optimize_functions(self, module: Any) -> None:
            pass

        def finalize(self) -> None:
            self._finalized = True

        def get_pointer_to_function(self, name: str) -> int:
            return 0

        def get_llvm_str(self) -> str:
            """Return the IR of this library, linked with that of every library that it depends on."""
            reached = [self]
            for library in reached:  # This is a breadth-first search: the list grows during the loop.
                reached += [new for new in dict.fromkeys(library._linking_libraries) if new not in reached]
            linked = self._final_module.clone()
            # Linking takes only what is called so far, so Numba's own libraries, which any kernel may call, come last.
            for library in sorted(reached[1:], key=lambda library: not isinstance(library, Library)):
                linked.link_in(library._get_module_for_linking(), preserve=True)
            return str(linked)

    class Codegen(JITCPUCodegen):
        _library_class = Library

        def set_env(self, name: str, environment: Any) -> None:
            pass  # There is no machine code to write the environment's address into.

    return Codegen


def _pipeline_class(codegen_class: type) -> type:
    """Return a compiler pipeline that uses this code generator, and skips the needless passes."""
    from numba.core.compiler import Compiler

    shared_codegen = cache(lambda: codegen_class("jitree"))  # It is made at the first compilation, not at import.

    class Pipeline(Compiler):
        def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
            super().__init__(typing, target, library or shared_codegen().create_library("kernel"), *others)

        def define_pipelines(self) -> list[Any]:
            (manager,) = super().define_pipelines()
            manager.passes[:] = [step for step in manager.passes if step[0].__name__ not in _NEEDLESS_PASSES]
            manager.finalize()
            return [manager]

    return Pipeline
