"""Spans: how kernels see the flat arrays in a struct.

A span is a pointer and a length. It has indexing, `a[i:j]` and `len`, and none of an array's costs: no reference
count, no negative indices, no second compilation for a read-only buffer. `a[i:j] = b` repeats a number, or copies the
head of another span. Integers of every width are read as int64, so unsigned arithmetic never turns into floats. With
NUMBA_BOUNDSCHECK=1 every access is checked.
"""

import ctypes
import mmap
import operator
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from jitree.kernels.runtime.numba_private import do_boundscheck, for_range

U8 = Annotated[np.ndarray, np.uint8]
U16 = Annotated[np.ndarray, np.uint16]
U32 = Annotated[np.ndarray, np.uint32]
I32 = Annotated[np.ndarray, np.int32]
I64 = Annotated[np.ndarray, np.int64]
F32 = Annotated[np.ndarray, np.float32]
F64 = Annotated[np.ndarray, np.float64]

CACHE_LINE = 64
PADDING = 4 * CACHE_LINE
_MAPPED_BYTES = 1 << 21


def address_of(array: np.ndarray) -> int:
    """`array.ctypes.data`, in a fifth of the time: in NumPy's C interface it is the first field."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def scratch(size: int, dtype: Any) -> np.ndarray:
    """Zeroed room that starts on a cache line and is padded, so that a vector may run past the last item."""
    itemsize = np.dtype(dtype).itemsize
    block = np.zeros(size * itemsize + PADDING + CACHE_LINE, np.uint8)
    return np.ndarray(size + PADDING // itemsize, dtype, block, -address_of(block) % CACHE_LINE)


def reserved(size: int, dtype: Any, huge_pages: bool = False) -> np.ndarray:
    """Scratch whose pages are backed and zeroed only when written, and by the thread that writes them.

    NumPy's could be a recycled block, which the caller's thread clears whole, or huge pages that go mostly unused.
    """
    length = size * np.dtype(dtype).itemsize
    if length < _MAPPED_BYTES:
        return scratch(size, dtype)
    try:
        block = mmap.mmap(-1, length + PADDING, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(f"Unable to reserve {length / 2**20:,.0f} MiB of scratch: {error}") from None
    if huge_pages:
        with suppress(AttributeError, OSError):  # only Linux has them, and not every build
            block.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(block, dtype, len(block) // np.dtype(dtype).itemsize)


class SpanType(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Span[{dtype}]")

    @classmethod
    def of(cls, dtype: Any) -> "SpanType":
        return cls(from_dtype(np.dtype(dtype)))

    @property
    def item(self) -> types.Type:
        return types.int64 if isinstance(self.dtype, types.Integer) else self.dtype


@register_model(SpanType)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, span: SpanType) -> None:
        super().__init__(manager, span, [("data", types.CPointer(span.dtype)), ("size", types.int64)])


def item_pointer(context: Any, builder: Any, span: Any, index: Any, index_type: Any, count: int = 1) -> Any:
    """The address of `count` items from `index` on."""
    index = context.cast(builder, index, index_type, types.int64)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(count - 1))):
            do_boundscheck(context, builder, end, builder.extract_value(span, 1))
    return builder.gep(builder.extract_value(span, 0), [index], inbounds=True)


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call one of LLVM's own intrinsics."""
    prototype = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}", fnty=prototype), args)


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Any:
    def typer(span: Any, index: Any) -> Any:
        if isinstance(span, SpanType) and isinstance(index, types.Integer):
            return span.item
        return span if isinstance(span, SpanType) and index == types.slice2_type else None

    return typer


@lower_builtin(operator.getitem, SpanType, types.Integer)
def _getitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    span, index = signature.args
    value = context.unpack_value(builder, span.dtype, item_pointer(context, builder, args[0], args[1], index))
    return context.cast(builder, value, span.dtype, span.item)


@lower_builtin(operator.getitem, SpanType, types.SliceType)
def _getslice(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    span = context.make_helper(builder, signature.args[0], args[0])
    part = context.make_helper(builder, signature.args[1], args[1])
    stop = builder.select(builder.icmp_signed("<", part.stop, span.size), part.stop, span.size)
    span.data, span.size = builder.gep(span.data, [part.start]), builder.sub(stop, part.start)
    return span._getvalue()


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Any:
    def typer(span: Any, index: Any, value: Any) -> Any:
        is_index = isinstance(index, types.Integer) or index == types.slice2_type
        return types.none if isinstance(span, SpanType) and is_index else None

    return typer


@lower_builtin(operator.setitem, SpanType, types.Integer, types.Any)
def _setitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    span, index, value = signature.args
    pointer = item_pointer(context, builder, args[0], args[1], index)
    context.pack_value(builder, span.dtype, context.cast(builder, args[2], value, span.dtype), pointer)
    return context.get_dummy_value()


@lower_builtin(operator.setitem, SpanType, types.SliceType, types.Any)
def _setslice(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    span, _, source = signature.args
    part = _getslice(context, builder, signature, args)
    with for_range(builder, builder.extract_value(part, 1)) as loop:
        kind = source
        value = args[2]
        if isinstance(source, SpanType):
            kind = source.item
            value = _getitem(context, builder, span(source, types.int64), [value, loop.index])
        _setitem(context, builder, types.none(span, types.int64, kind), [part, loop.index, value])
    return context.get_dummy_value()


@type_callable(len)
def _type_len(context: Any) -> Any:
    return lambda span: types.int64 if isinstance(span, SpanType) else None


@lower_builtin(len, SpanType)
def _len(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.extract_value(args[0], 1)


@intrinsic
def reinterpret(typing: Any, span: Any, dtype: Any) -> Any:
    """The same bytes as a span of another NumPy scalar type."""
    result = SpanType(dtype.instance_type)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        old = context.make_helper(builder, span, args[0])
        new = context.make_helper(builder, result)
        new.data = builder.bitcast(old.data, context.get_data_type(result.dtype).as_pointer())
        bits = builder.mul(old.size, old.size.type(span.dtype.bitwidth))
        new.size = builder.sdiv(bits, bits.type(result.dtype.bitwidth))
        return new._getvalue()

    return result(span, dtype), generate


@intrinsic
def prefetch(typing: Any, span: Any, index: Any) -> Any:
    """Ask for an item to be brought into cache, without waiting. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(builder.gep(builder.extract_value(args[0], 0), [args[1]]), ir.IntType(8).as_pointer())
        how = map(ir.IntType(32), (0, 2, 1))  # for reading, into the second level, data
        call_llvm(builder, "prefetch.p0", ir.VoidType(), pointer, *how)
        return context.get_dummy_value()

    return types.none(span, types.int64), generate
