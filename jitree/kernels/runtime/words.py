"""Bit operations on 64-bit words that a CPU does in an instruction or two, but that Numba does not expose."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_INT64 = ir.IntType(64)
_INT32 = ir.IntType(32)
_DEFINED_AT_ZERO = ir.IntType(1)(0)  # The flag that has LLVM count 64 zeros in the word 0, not leave that undefined.


@intrinsic
def count_ones(typing: Any, word: Any) -> Any:
    """Return the number of set bits: the population count."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """Return the position of the lowest set bit, which is the number of trailing zeros; 64 for zero."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(args[0], _DEFINED_AT_ZERO)


@intrinsic
def bit_length(typing: Any, word: Any) -> Any:
    """Return the position after the highest set bit, reading the word as unsigned; 0 for zero."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(_INT64(64), builder.ctlz(args[0], _DEFINED_AT_ZERO))

    return types.int64(types.int64), generate


@intrinsic
def float_bits(typing: Any, value: Any) -> Any:
    """Return the bits of a float64 as an int64."""
    return types.int64(types.float64), lambda context, builder, _, args: builder.bitcast(args[0], _INT64)


@intrinsic
def float_with_bits(typing: Any, word: Any) -> Any:
    """Return the float64 that has the bits of an int64."""
    return types.float64(types.int64), lambda context, builder, _, args: builder.bitcast(args[0], ir.DoubleType())


@intrinsic
def choose(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    """Return `a if condition else b` for integers. It is marked as unpredictable, so LLVM keeps it branch-free."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = builder.select(*args)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    return types.int64(types.boolean, types.int64, types.int64), generate


@intrinsic
def float32_bits(typing: Any, value: Any) -> Any:
    """Return the bits of a float32, sign-extended to an int64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sext(builder.bitcast(args[0], _INT32), _INT64)

    return types.int64(types.float32), generate
