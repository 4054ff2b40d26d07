"""Every name that jitree takes from outside Numba's documented interface. Look here when a new Numba breaks something.

Most only save time, and jitree does without one that is gone. For the rest it names the versions that work.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

from jitree.kernels.runtime.garbage import not_collected

TESTED = (0, 62), (0, 68)
WHICH_VERSIONS = "jitree works with Numba {}.{} to {}.{}, and this is {}".format(
    *TESTED[0], *TESTED[1], numba.__version__
)

try:
    from numba.core.cgutils import do_boundscheck, for_range
    from numba.core.typing.templates import AttributeTemplate
except ImportError as error:
    raise ImportError(f"{WHICH_VERSIONS} ({error}). Install one of those, or a newer jitree.") from None

__all__ = ["AttributeTemplate", "do_boundscheck", "for_range"]

# Kernels have no closures, comprehensions, `with`, `raise` or unrolled tuples, and leave inlining to LLVM. They
# allocate nothing, so they do not need the `del`s that the last pass adds.
_NEEDLESS_PASSES = {
    *("WithLifting", "InlineClosureLikes", "RewriteDynamicRaises", "MakeFunctionToJitFunction", "InlineInlinables"),
    *("FindLiterallyCalls", "LiteralUnroll", "LiteralPropagationSubPipelinePass", "InlineOverloads"),
    *("NoPythonSupportedFeatureValidation", "IRLegalization"),
}


def is_tested() -> bool:
    return TESTED[0] <= numba.version_info.short <= TESTED[1]


def user_cache_folders() -> list[Path]:
    with suppress(ImportError, AttributeError):
        from numba.misc.appdirs import AppDirs

        return [Path(AppDirs("jitree", appauthor=False).user_cache_dir)]
    return []


def ignore_literals(dispatcher: Any) -> None:
    """Stop Numba from compiling a function again for each constant that a caller passes."""
    with suppress(AttributeError):
        template = dispatcher.get_call_template
        plain = numba.types.unliteral
        dispatcher.get_call_template = lambda args, keywords: template(tuple(map(plain, args)), keywords)


def offer_helpers() -> None:
    """Tell LLVM where Numba's C helpers are, as its compiler would, without the half second of importing that."""
    with suppress(ImportError, AttributeError):
        from llvmlite.binding import add_symbol
        from numba import _helperlib
        from numba.core.runtime import _nrt_python

        for prefix, module in ("numba_", _helperlib), ("NRT_", _nrt_python):
            for name, address in module.c_helpers.items():
                add_symbol(name if name.startswith("_") else prefix + name, address)


def silent_entry(text: str, entry: str) -> tuple[str, str]:
    """A C function's IR with another entry, which does not report errors, and so needs nothing from Python or Numba."""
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
    """Save time while a routine compiles. Numba's lock keeps other threads' compilations from seeing any of this.

    Numba tries every known meaning of `+` each time that it meets one, so its answers are remembered.
    """
    with ExitStack() as undo:
        with suppress(ImportError, AttributeError):
            from numba.core.compiler_lock import global_compiler_lock
            from numba.core.types.functions import BaseFunction

            undo.enter_context(global_compiler_lock)
            resolve = BaseFunction.get_call_type
            known = cache(lambda function, context, args: resolve(function, context, args, {}))

            def remembered(function: Any, context: Any, args: Any, keywords: Any) -> Any:
                return resolve(function, context, args, keywords) if keywords else known(function, context, (*args,))

            if is_tested():
                undo.callback(setattr, BaseFunction, "get_call_type", resolve)
                BaseFunction.get_call_type = remembered
        undo.enter_context(not_collected())
        yield


@cache
def lowering_only() -> dict[str, Any]:
    """Options under which Numba stops at LLVM's IR.

    Left alone it optimises each kernel and makes machine code of it, and then does so again inside every caller.
    """
    try:
        from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
        from numba.core.compiler import Compiler

        _ = JITCodeLibrary._optimize_functions, JITCodeLibrary._get_module_for_linking, JITCodeLibrary._ensure_finalized
        _ = JITCPUCodegen._library_class, JITCPUCodegen.set_env
    except (ImportError, AttributeError):
        return {}

    class Library(JITCodeLibrary):
        def _optimize_functions(self, module: Any) -> None:
            pass

        def finalize(self) -> None:
            self._finalized = True

        def get_pointer_to_function(self, name: str) -> int:
            return 0

        def get_llvm_str(self) -> str:
            reached = [self]
            for library in reached:
                reached += [new for new in dict.fromkeys(library._linking_libraries) if new not in reached]
            whole = self._final_module.clone()
            # Linking takes only what is called so far, so Numba's own libraries, which all may call, come last.
            for library in sorted(reached[1:], key=lambda library: not isinstance(library, Library)):
                whole.link_in(library._get_module_for_linking(), preserve=True)
            return str(whole)

    class Codegen(JITCPUCodegen):
        _library_class = Library

        def set_env(self, name: str, environment: Any) -> None:
            pass  # there is no machine code to write its address into

    codegen = cache(lambda: Codegen("jitree"))

    class Pipeline(Compiler):
        def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
            super().__init__(typing, target, library or codegen().create_library("kernel"), *rest)

        def define_pipelines(self) -> list[Any]:
            (manager,) = super().define_pipelines()
            manager.passes[:] = [step for step in manager.passes if step[0].__name__ not in _NEEDLESS_PASSES]
            manager.finalize()
            return [manager]

    return {"pipeline_class": Pipeline} if is_tested() else {}  # a changed meaning here could crash, not just raise
