"""Single instructions on 64-bit words that Numba does not expose."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_WORD = ir.IntType(64)
_HALF = ir.IntType(32)
_DEFINED_AT_ZERO = ir.IntType(1)(0)


@intrinsic
def count_ones(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest one; 64 for zero."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(args[0], _DEFINED_AT_ZERO)


@intrinsic
def bit_length(typing: Any, word: Any) -> Any:
    """The position after the highest one, reading the word as unsigned."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(_WORD(64), builder.ctlz(args[0], _DEFINED_AT_ZERO))

    return types.int64(types.int64), generate


@intrinsic
def float_bits(typing: Any, value: Any) -> Any:
    return types.int64(types.float64), lambda context, builder, _, args: builder.bitcast(args[0], _WORD)


@intrinsic
def float_with_bits(typing: Any, word: Any) -> Any:
    return types.float64(types.int64), lambda context, builder, _, args: builder.bitcast(args[0], ir.DoubleType())


@intrinsic
def choose(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b` for integers, marked as unpredictable so that it never becomes a branch."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = builder.select(*args)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    return types.int64(types.boolean, types.int64, types.int64), generate


@intrinsic
def single_bits(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sext(builder.bitcast(args[0], _HALF), _WORD)

    return types.int64(types.float32), generate
