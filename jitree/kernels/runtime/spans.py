"""Spans, which are how kernels see the flat arrays in a struct, and the allocation of scratch for them.

A span is a pointer and a length, like C++'s `std::span`. It has none of the costs of a Numba array: no reference count,
no check for negative indices, and no second compilation for a read-only buffer. It supports:

    a[i], a[i] = x   integers of every width are read as int64, so unsigned arithmetic never turns into floats
    a[i:j]           a span of the same memory; j is clipped to the length
    a[i:j] = b       fills the slice with a number, or copies the first items of another span into it
    len(a)

With NUMBA_BOUNDSCHECK=1 every access is checked.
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

# The annotations for spans. Python sees a NumPy array of that dtype.
U8 = Annotated[np.ndarray, np.uint8]
U16 = Annotated[np.ndarray, np.uint16]
U32 = Annotated[np.ndarray, np.uint32]
I32 = Annotated[np.ndarray, np.int32]
I64 = Annotated[np.ndarray, np.int64]
F32 = Annotated[np.ndarray, np.float32]
F64 = Annotated[np.ndarray, np.float64]

CACHE_LINE = 64  # In bytes.
PADDING = 4 * CACHE_LINE  # The spare bytes after scratch, so that a SIMD load or store may run past the last item.
_MAPPED_BYTES = 1 << 21  # From this size on, `lazy_scratch` maps memory from the operating system.


# Allocation, in Python.


def address_of(array: np.ndarray) -> int:
    """Return `array.ctypes.data`, in a fifth of the time."""
    # In NumPy's C interface, the data pointer is the first field after the object's header.
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def scratch(size: int, dtype: Any) -> np.ndarray:
    """Return a zeroed array that starts on a cache line. It has `size` items, and then PADDING bytes of spare ones."""
    itemsize = np.dtype(dtype).itemsize
    block = np.zeros(size * itemsize + PADDING + CACHE_LINE, np.uint8)
    bytes_to_next_line = -address_of(block) % CACHE_LINE
    return np.ndarray(size + PADDING // itemsize, dtype, block, bytes_to_next_line)


def lazy_scratch(size: int, dtype: Any, huge_pages: bool = False) -> np.ndarray:
    """Return scratch whose pages, if it is large, take memory and are zeroed only when a thread first writes them.

    `np.zeros` does not promise that. It may recycle a block, all of which the calling thread must then clear, or take
    huge pages that go mostly unused.
    """
    n_bytes = size * np.dtype(dtype).itemsize
    if n_bytes < _MAPPED_BYTES:
        return scratch(size, dtype)
    try:
        block = mmap.mmap(-1, n_bytes + PADDING, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(f"Unable to reserve {n_bytes / 2**20:,.0f} MiB of scratch: {error}") from None
    if huge_pages:
        with suppress(AttributeError, OSError):  # Only Linux has huge pages, and not every build of it.
            block.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(block, dtype, len(block) // np.dtype(dtype).itemsize)


# The span type and its operations, in kernels.


class SpanType(types.Type):
    """Numba's type for a span."""

    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Span[{dtype}]")

    @classmethod
    def of(cls, dtype: Any) -> "SpanType":
        """Return the type of a span of this NumPy dtype."""
        return cls(from_dtype(np.dtype(dtype)))

    @property
    def item(self) -> types.Type:
        """The type that reading an item gives."""
        return types.int64 if isinstance(self.dtype, types.Integer) else self.dtype


@register_model(SpanType)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, span: SpanType) -> None:
        super().__init__(manager, span, [("data", types.CPointer(span.dtype)), ("size", types.int64)])


def _data_of(builder: Any, span: Any) -> Any:
    return builder.extract_value(span, 0)


def _size_of(builder: Any, span: Any) -> Any:
    return builder.extract_value(span, 1)


def item_pointer(context: Any, builder: Any, span: Any, index: Any, index_type: Any, count: int = 1) -> Any:
    """Return a pointer to `span[index]`. If bounds are checked, the check covers `count` items from there on."""
    index = context.cast(builder, index, index_type, types.int64)
    if context.enable_boundscheck:
        last = builder.add(index, index.type(count - 1))
        do_boundscheck(context, builder, index, _size_of(builder, span))
        do_boundscheck(context, builder, last, _size_of(builder, span))
    return builder.gep(_data_of(builder, span), [index], inbounds=True)


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call LLVM's intrinsic `llvm.<name>`, whose return type is `result`."""
    prototype = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}", fnty=prototype), args)


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Any:
    def typer(span: Any, index: Any) -> Any:
        if not isinstance(span, SpanType):
            return None
        if isinstance(index, types.Integer):
            return span.item
        return span if index == types.slice2_type else None  # A slice with a step is not supported.

    return typer


@lower_builtin(operator.getitem, SpanType, types.Integer)
def _getitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    span_type, index_type = signature.args
    pointer = item_pointer(context, builder, args[0], args[1], index_type)
    value = context.unpack_value(builder, span_type.dtype, pointer)
    return context.cast(builder, value, span_type.dtype, span_type.item)


@lower_builtin(operator.getitem, SpanType, types.SliceType)
def _getslice(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    span = context.make_helper(builder, signature.args[0], args[0])
    bounds = context.make_helper(builder, signature.args[1], args[1])
    stops_early = builder.icmp_signed("<", bounds.stop, span.size)
    stop = builder.select(stops_early, bounds.stop, span.size)
    span.data = builder.gep(span.data, [bounds.start])
    span.size = builder.sub(stop, bounds.start)
    return span._getvalue()


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Any:
    def typer(span: Any, index: Any, value: Any) -> Any:
        is_index = isinstance(index, types.Integer) or index == types.slice2_type
        return types.none if isinstance(span, SpanType) and is_index else None

    return typer


@lower_builtin(operator.setitem, SpanType, types.Integer, types.Any)
def _setitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    span_type, index_type, value_type = signature.args
    pointer = item_pointer(context, builder, args[0], args[1], index_type)
    value = context.cast(builder, args[2], value_type, span_type.dtype)
    context.pack_value(builder, span_type.dtype, value, pointer)
    return context.get_dummy_value()


@lower_builtin(operator.setitem, SpanType, types.SliceType, types.Any)
def _setslice(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    span_type, _, source_type = signature.args
    source = args[2]
    target = _getslice(context, builder, signature, args)
    with for_range(builder, _size_of(builder, target)) as loop:
        if isinstance(source_type, SpanType):
            value_type = source_type.item
            value = _getitem(context, builder, value_type(source_type, types.int64), [source, loop.index])
        else:
            value_type = source_type
            value = source
        _setitem(context, builder, types.none(span_type, types.int64, value_type), [target, loop.index, value])
    return context.get_dummy_value()


@type_callable(len)
def _type_len(context: Any) -> Any:
    return lambda span: types.int64 if isinstance(span, SpanType) else None


@lower_builtin(len, SpanType)
def _len(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _size_of(builder, args[0])


@intrinsic
def reinterpret(typing: Any, span: Any, dtype: Any) -> Any:
    """Return the same bytes as a span of another NumPy scalar type."""
    result = SpanType(dtype.instance_type)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        old = context.make_helper(builder, span, args[0])
        new = context.make_helper(builder, result)
        new.data = builder.bitcast(old.data, context.get_data_type(result.dtype).as_pointer())
        n_bits = builder.mul(old.size, old.size.type(span.dtype.bitwidth))
        new.size = builder.sdiv(n_bits, n_bits.type(result.dtype.bitwidth))
        return new._getvalue()

    return result(span, dtype), generate


@intrinsic
def prefetch(typing: Any, span: Any, index: Any) -> Any:
    """Ask for an item to be brought into cache, without waiting. An index out of bounds is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item = builder.gep(_data_of(builder, args[0]), [args[1]])
        pointer = builder.bitcast(item, ir.IntType(8).as_pointer())
        flag = ir.IntType(32)
        for_reading = flag(0)
        into_level_2 = flag(2)
        data_cache = flag(1)
        call_llvm(builder, "prefetch.p0", ir.VoidType(), pointer, for_reading, into_level_2, data_cache)
        return context.get_dummy_value()

    return types.none(span, types.int64), generate
