"""Atomic operations on the items of an int64 span that several threads share.

Loads have acquire ordering and stores have release ordering. So a thread that reads a value also sees everything that
the writer of that value did before writing it.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from jitree.kernels.runtime.objects import PAUSE
from jitree.kernels.runtime.spans import item_pointer

# The distance, in int64 items, that keeps two threads' flags from false sharing. It is two cache lines, because CPUs
# fetch lines in pairs.
FLAG_STRIDE = 16


def _word_pointer(context: Any, builder: Any, args: Any) -> Any:
    """Return the address of `span[index]`, given arguments that start with the span and the index."""
    return item_pointer(context, builder, args[0], args[1], types.int64)


@intrinsic
def atomic_load(typing: Any, span: Any, index: Any) -> Any:
    """Load `span[index]` atomically."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_word_pointer(context, builder, args), "acquire", align=8)

    return types.int64(span, types.int64), generate


@intrinsic
def atomic_store(typing: Any, span: Any, index: Any, value: Any) -> Any:
    """Store `value` in `span[index]` atomically."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store_atomic(args[2], _word_pointer(context, builder, args), "release", align=8)
        return context.get_dummy_value()

    return types.none(span, types.int64, types.int64), generate


@intrinsic
def compare_and_swap(typing: Any, span: Any, index: Any, old: Any, new: Any) -> Any:
    """Compare and swap: if `span[index]` holds `old`, replace it with `new`. Return whether this call replaced it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _word_pointer(context, builder, args)
        value_and_success = builder.cmpxchg(pointer, args[2], args[3], "acq_rel", "acquire")
        return builder.extract_value(value_and_success, 1)

    return types.boolean(span, types.int64, types.int64, types.int64), generate


@intrinsic
def fetch_add(typing: Any, span: Any, index: Any, amount: Any) -> Any:
    """Add `amount` to `span[index]` atomically, and return the value that it held before."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", _word_pointer(context, builder, args), args[2], "acq_rel")

    return types.int64(span, types.int64, types.int64), generate


@intrinsic
def spin_pause(typing: Any) -> Any:
    """Hint that this thread is spin-waiting, so that the core favours its other hardware thread for a moment."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # This weak definition does nothing. On x86-64, `objects.emit` replaces it with the PAUSE instruction.
        if PAUSE not in builder.module.globals:
            function = ir.Function(builder.module, ir.FunctionType(ir.VoidType(), []), PAUSE)
            function.linkage = "weak"
            ir.IRBuilder(function.append_basic_block()).ret_void()
        builder.call(builder.module.globals[PAUSE], [])
        return context.get_dummy_value()

    return types.none(), generate
