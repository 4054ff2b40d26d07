"""Numba's type for a SIMD vector, and Python's operators on it. Kernels import the functions in `simd` instead.

Importing this module teaches Numba the arithmetic, bitwise and comparison operators, and `min` and `max`. Each works
lane by lane, on two vectors of one type, or on a vector and a scalar, which is broadcast to every lane.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

INT32 = ir.IntType(32)


class VectorType(types.Type):
    """A vector of `count` lanes of one scalar type. A vector of booleans is a *mask*."""

    def __init__(self, dtype: types.Type, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"Vector[{dtype} x {count}]")

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)

    @property
    def is_signed(self) -> bool:
        """Whether the lanes are signed integers. A mask counts as unsigned."""
        return getattr(self.dtype, "signed", False)

    @property
    def llvm_suffix(self) -> str:
        """The type as the names of LLVM's intrinsics spell it, such as "v8f64"."""
        letter = "f" if self.is_float else "i"
        return f"v{self.count}{letter}{self.dtype.bitwidth}"

    @property
    def scalar_type(self) -> types.Type:
        """The type that a lane has once it leaves the vector. As with spans, every integer becomes an int64."""
        return self.dtype if self.is_float else types.int64


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        lane_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(lane_type, vector_type.count))


def common_vector_type(*operand_types: Any) -> VectorType | None:
    """Return the type of the operands that are vectors, or None if there are none or their types differ."""
    found = {operand_type for operand_type in operand_types if isinstance(operand_type, VectorType)}
    return found.pop() if len(found) == 1 else None


def emit_shuffle(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    """Lay two vectors end to end, and return a vector of the listed lanes."""
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(lanes)), lanes))


def emit_broadcast(builder: Any, scalar: Any, count: int) -> Any:
    """Return a vector with the scalar in each of `count` lanes."""
    empty = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    in_lane_zero = builder.insert_element(empty, scalar, INT32(0))
    return emit_shuffle(builder, in_lane_zero, empty, [0] * count)


def emit_as_vector(context: Any, builder: Any, value: Any, value_type: Any, vector_type: VectorType) -> Any:
    """Return a vector operand as it is, and a scalar one cast and broadcast to `vector_type`."""
    if isinstance(value_type, VectorType):
        return value
    scalar = context.cast(builder, value, value_type, vector_type.dtype)
    return emit_broadcast(builder, scalar, vector_type.count)


def emit_compare(builder: Any, vector_type: VectorType, symbol: str, a: Any, b: Any) -> Any:
    """Return the mask of `a <symbol> b`. Every comparison with a NaN is false, even `!=`."""
    if vector_type.is_float:
        return builder.fcmp_ordered(symbol, a, b)
    if vector_type.is_signed:
        return builder.icmp_signed(symbol, a, b)
    return builder.icmp_unsigned(symbol, a, b)


def _define_binary(function: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    """Define `function(a, b)` for vectors. `emit(builder, vector_type, a, b)` generates its code for two vectors."""

    def result_type(a: Any, b: Any) -> Any:
        vector_type = common_vector_type(a, b)
        if vector_type is not None and gives_mask:
            return VectorType(types.boolean, vector_type.count)
        return vector_type

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector_type = common_vector_type(*signature.args)
        assert vector_type is not None
        a = emit_as_vector(context, builder, args[0], signature.args[0], vector_type)
        b = emit_as_vector(context, builder, args[1], signature.args[1], vector_type)
        return emit(builder, vector_type, a, b)

    type_callable(function)(lambda context: result_type)
    for operands in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *operands)(generate)


def _define_arithmetic(function: Any, in_place: Any, floats: str = "", signed: str = "", unsigned: str = "") -> None:
    """Define an operator and its in-place form, given the builder's method for each kind of lane that has one."""

    def emit(builder: Any, vector_type: VectorType, a: Any, b: Any) -> Any:
        integers = signed if vector_type.is_signed else unsigned
        method = floats if vector_type.is_float else integers
        return getattr(builder, method)(a, b)

    _define_binary(function, emit)
    _define_binary(in_place, emit)


def _define_comparison(function: Any, symbol: str) -> None:
    def emit(builder: Any, vector_type: VectorType, a: Any, b: Any) -> Any:
        return emit_compare(builder, vector_type, symbol, a, b)

    _define_binary(function, emit, gives_mask=True)


def _define_extreme(function: Any, symbol: str) -> None:
    """Define `min` or `max` as Python does: the result is `a` unless `b <symbol> a`, which a NaN makes false."""

    def emit(builder: Any, vector_type: VectorType, a: Any, b: Any) -> Any:
        return builder.select(emit_compare(builder, vector_type, symbol, b, a), b, a)

    _define_binary(function, emit)


_define_arithmetic(operator.add, operator.iadd, floats="fadd", signed="add", unsigned="add")
_define_arithmetic(operator.sub, operator.isub, floats="fsub", signed="sub", unsigned="sub")
_define_arithmetic(operator.mul, operator.imul, floats="fmul", signed="mul", unsigned="mul")
_define_arithmetic(operator.truediv, operator.itruediv, floats="fdiv")
_define_arithmetic(operator.and_, operator.iand, signed="and_", unsigned="and_")
_define_arithmetic(operator.or_, operator.ior, signed="or_", unsigned="or_")
_define_arithmetic(operator.xor, operator.ixor, signed="xor", unsigned="xor")
_define_arithmetic(operator.lshift, operator.ilshift, signed="shl", unsigned="shl")
_define_arithmetic(operator.rshift, operator.irshift, signed="ashr", unsigned="lshr")

_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ge, ">=")
_define_comparison(operator.eq, "==")
_define_comparison(operator.ne, "!=")

_define_extreme(max, ">")
_define_extreme(min, "<")
