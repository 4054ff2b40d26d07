"""Words that threads share. Whoever reads one sees all that its last writer did before."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from jitree.kernels.runtime.objects import PAUSE
from jitree.kernels.runtime.spans import item_pointer

APART = 16  # words in two cache lines, which CPUs fetch in pairs


def _word(context: Any, builder: Any, args: Any) -> Any:
    return item_pointer(context, builder, args[0], args[1], types.int64)


@intrinsic
def look(typing: Any, span: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_word(context, builder, args), "acquire", 8)

    return types.int64(span, types.int64), generate


@intrinsic
def tell(typing: Any, span: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store_atomic(args[2], _word(context, builder, args), "release", 8)
        return context.get_dummy_value()

    return types.none(span, types.int64, types.int64), generate


@intrinsic
def change(typing: Any, span: Any, index: Any, old: Any, new: Any) -> Any:
    """Whether this thread was the one to turn `old` into `new`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(_word(context, builder, args), *args[2:], "acq_rel", "acquire"), 1)

    return types.boolean(span, types.int64, types.int64, types.int64), generate


@intrinsic
def fetch_add(typing: Any, span: Any, index: Any, amount: Any) -> Any:
    """Add to a word, and return what it held before."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", _word(context, builder, args), args[2], "acq_rel")

    return types.int64(span, types.int64, types.int64), generate


@intrinsic
def rest(typing: Any) -> Any:
    """Leave the core to its other hardware thread for a moment."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if PAUSE not in builder.module.globals:
            function = ir.Function(builder.module, ir.FunctionType(ir.VoidType(), []), PAUSE)
            function.linkage = "weak"
            ir.IRBuilder(function.append_basic_block()).ret_void()
        builder.call(builder.module.globals[PAUSE], [])
        return context.get_dummy_value()

    return types.none(), generate
