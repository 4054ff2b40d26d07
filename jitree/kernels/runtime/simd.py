"""Explicit SIMD for the hot loops: short vectors of numbers, whose elements are called *lanes*.

These are LLVM's portable vectors. An operation takes one instruction where the CPU's registers are wide enough and
several where they are not, and gives the same result everywhere. Arithmetic, comparisons, `min` and `max` work lane by
lane, and a scalar operand is broadcast to every lane, so one formula can serve both floats and vectors. A comparison
gives a *mask*, which is a vector of booleans. `simd_operators` defines those operators.

An argument that decides a vector's type, which is a dtype or a number of lanes, must be a compile-time constant.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.objects import PERMUTE
from jitree.kernels.runtime.simd_operators import (
    INT32,
    VectorType,
    common_vector_type,
    emit_as_vector,
    emit_broadcast,
    emit_compare,
    emit_shuffle,
)
from jitree.kernels.runtime.spans import F64, call_llvm, item_pointer

Vector = Any  # What kernels write in their annotations for a SIMD vector.


def _emit_slice(builder: Any, vector: Any, start: int, count: int) -> Any:
    """Return `count` consecutive lanes of a vector, from lane `start` on."""
    return emit_shuffle(builder, vector, vector, range(start, start + count))


# Loads and stores. None of them needs aligned memory.


@intrinsic(prefer_literal=True)
def load(typing: Any, span: Any, index: Any, count: Any) -> Any:
    """Return `span[index : index + count]` as a vector."""
    result = VectorType(span.dtype, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = item_pointer(context, builder, args[0], args[1], types.int64, result.count)
        return builder.load(builder.bitcast(pointer, context.get_value_type(result).as_pointer()), align=1)

    return result(span, types.int64, count), generate


@inline
def load_pairs(pairs: F64, first: int) -> tuple[Vector, Vector]:
    """Load eight interleaved pairs, from pair number `first` on. Return their first items and their second items."""
    low = load(pairs, 2 * first, 8)
    high = load(pairs, 2 * first + 8, 8)
    return evens(low, high), odds(low, high)


@intrinsic
def store(typing: Any, span: Any, index: Any, vector: Any) -> Any:
    """Write a vector to a span of the same dtype, from `index` on."""
    if span.dtype != vector.dtype:
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = item_pointer(context, builder, args[0], args[1], types.int64, vector.count)
        builder.store(args[2], builder.bitcast(pointer, args[2].type.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(span, types.int64, vector), generate


@intrinsic
def store_first(typing: Any, span: Any, index: Any, vector: Any, count: Any) -> Any:
    """A masked store: write at most the first `count` lanes, and leave the items after them untouched."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = item_pointer(context, builder, args[0], args[1], types.int64, vector.count)
        lane_numbers = ir.Constant(ir.VectorType(INT32, vector.count), list(range(vector.count)))
        limit = emit_broadcast(builder, builder.trunc(args[3], INT32), vector.count)
        mask = builder.icmp_signed("<", lane_numbers, limit)
        alignment = INT32(1)
        call_llvm(builder, f"masked.store.{vector.llvm_suffix}.p0", ir.VoidType(), args[2], pointer, alignment, mask)
        return context.get_dummy_value()

    return types.none(span, types.int64, vector, types.int64), generate


def _emit_permute(builder: Any, vector: Any, order: Any) -> Any:
    """Return `vector[order]` for eight lanes, where the order is known only at run time."""
    result = vector
    for lane in map(INT32, range(8)):
        picked = builder.extract_element(vector, builder.extract_element(order, lane))
        result = builder.insert_element(result, picked, lane)
    return result


def _permute_function(module: Any, words_type: Any) -> Any:
    """Return `_emit_permute` for 32-bit lanes as a weak function, which `objects.emit` may replace with AVX2's."""
    if PERMUTE not in module.globals:
        function = ir.Function(module, ir.FunctionType(words_type, [words_type, words_type]), PERMUTE)
        function.linkage = "weak"
        function.attributes.add("alwaysinline")
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(_emit_permute(builder, *function.args))
    return module.globals[PERMUTE]


def _compress_orders() -> bytes:
    """Return, for each of the 256 bytes, the positions of its set bits and then those of its clear bits."""
    orders = []
    for byte in range(256):
        orders += [lane for lane in range(8) if (byte >> lane) & 1]
        orders += [lane for lane in range(8) if not (byte >> lane) & 1]
    return bytes(orders)


def _emit_compress(context: Any, builder: Any, vector: Any, byte: Any) -> Any:
    """Return eight lanes, with those whose bits are set in `byte` moved to the front. A table gives the permutation."""
    table = context.insert_const_bytes(builder.module, _compress_orders(), "chosen_first")
    orders = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
    order = builder.load(builder.gep(orders, [byte]), align=1)
    order = builder.zext(order, ir.VectorType(INT32, 8))
    if vector.type == order.type:
        return builder.call(_permute_function(builder.module, order.type), [vector, order])
    return _emit_permute(builder, vector, order)


@intrinsic
def compress_store(typing: Any, span: Any, index: Any, vector: Any, chosen: Any) -> Any:
    """A compress-store: write side by side the lanes whose bits are set in the integer `chosen`.

    The items after them may be overwritten, up to a whole vector's length from `index`.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target, position, values, word = args
        for start in range(0, vector.count, 8):
            byte = builder.and_(builder.lshr(word, word.type(start)), word.type(255))
            compressed = _emit_compress(context, builder, _emit_slice(builder, values, start, 8), byte)
            pointer = item_pointer(context, builder, target, position, types.int64, 8)
            builder.store(compressed, builder.bitcast(pointer, compressed.type.as_pointer()), align=1)
            position = builder.add(position, builder.ctpop(byte))
        return context.get_dummy_value()

    return types.none(span, types.int64, vector, types.int64), generate


@intrinsic
def gather(typing: Any, span: Any, indices: Any) -> Any:
    """Return `span[indices]`. The items are read one by one, because many CPUs' gather instructions are slower."""
    result = VectorType(span.dtype, indices.count)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = ir.Constant(context.get_value_type(result), None)
        for lane in map(INT32, range(result.count)):
            pointer = item_pointer(context, builder, args[0], builder.extract_element(args[1], lane), indices.dtype)
            values = builder.insert_element(values, builder.load(pointer), lane)
        return values

    return result(span, indices), generate


@intrinsic
def scatter(typing: Any, span: Any, indices: Any, vector: Any) -> Any:
    """Do `span[indices] = vector`, one lane after another. The span and the vector have the same dtype."""
    if span.dtype != vector.dtype:
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for lane in map(INT32, range(vector.count)):
            pointer = item_pointer(context, builder, args[0], builder.extract_element(args[1], lane), indices.dtype)
            builder.store(builder.extract_element(args[2], lane), pointer)
        return context.get_dummy_value()

    return types.none(span, indices, vector), generate


# Making vectors, and converting them.


@intrinsic(prefer_literal=True)
def broadcast(typing: Any, value: Any, dtype: Any, count: Any) -> Any:
    """Broadcast a scalar: return a vector with `value` in each of `count` lanes."""
    result = VectorType(dtype.instance_type, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_as_vector(context, builder, args[0], value, result)

    return result(value, dtype, count), generate


@intrinsic(prefer_literal=True)
def lane_indices(typing: Any, dtype: Any, count: Any) -> Any:
    """Return the vector 0, 1, ..., count - 1."""
    result = VectorType(dtype.instance_type, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(context.get_value_type(result), list(range(result.count)))

    return result(dtype, count), generate


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """Return `a` in the lanes where the mask is true, and `b` in the others. One of the two may be a scalar."""
    result = common_vector_type(a, b)
    assert result is not None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if_true = emit_as_vector(context, builder, args[1], a, result)
        if_false = emit_as_vector(context, builder, args[2], b, result)
        return builder.select(args[0], if_true, if_false)

    return result(mask, a, b), generate


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """Convert each lane's value to another dtype. A mask converts to the integers 0 and 1.

    A float that becomes an integer is truncated, and must fit. An integer that becomes a float is read as signed.
    """
    result = VectorType(dtype.instance_type, vector.count)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        target = context.get_value_type(result)
        if vector.is_float and result.is_float:
            resize = builder.fpext if result.dtype.bitwidth > vector.dtype.bitwidth else builder.fptrunc
            return resize(value, target)
        if result.is_float:
            return builder.sitofp(value, target)
        if vector.is_float:
            return builder.fptosi(value, target)
        extra_bits = target.element.width - value.type.element.width
        if extra_bits == 0:
            return value
        if extra_bits < 0:
            return builder.trunc(value, target)
        return builder.sext(value, target) if vector.is_signed else builder.zext(value, target)

    return result(vector, dtype), generate


@intrinsic
def view(typing: Any, vector: Any, dtype: Any) -> Any:
    """Return the same bits as lanes of another dtype. A lane that becomes several gives its lowest bits first."""
    n_bits = vector.count * vector.dtype.bitwidth
    result = VectorType(dtype.instance_type, n_bits // dtype.instance_type.bitwidth)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(vector, dtype), generate


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """Return a mask as an integer, with lane 0 in the lowest bit, as x86's movemask does."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.count)), ir.IntType(64))

    return types.int64(mask), generate


# Horizontal operations, which combine the lanes of one vector.


def _reduction(combine: Callable[..., Any]) -> Any:
    """Return an intrinsic that reduces a vector to a scalar, by combining its two halves until one lane is left.

    That order is fixed, so a sum has the same bits on every CPU.
    """

    def reduce_lanes(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = args[0]
            half = vector.count // 2
            while half:
                low = _emit_slice(builder, value, 0, half)
                high = _emit_slice(builder, value, half, half)
                value = combine(builder, vector, low, high)
                half //= 2
            scalar = builder.extract_element(value, INT32(0))
            return context.cast(builder, scalar, vector.dtype, vector.scalar_type)

        return vector.scalar_type(vector), generate

    return intrinsic(reduce_lanes)


total = _reduction(lambda builder, vector, a, b: builder.fadd(a, b) if vector.is_float else builder.add(a, b))
largest = _reduction(lambda builder, vector, a, b: builder.select(emit_compare(builder, vector, ">", a, b), a, b))
smallest = _reduction(lambda builder, vector, a, b: builder.select(emit_compare(builder, vector, "<", a, b), a, b))


@intrinsic
def running_total(typing: Any, before: Any, vector: Any) -> Any:
    """Return the prefix sums of a float vector, each plus the last lane of `before`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[1]
        count = vector.count
        zeros = ir.Constant(sums.type, None)
        distance = 1
        while distance < count:  # Add the vector to itself, shifted up by 1, 2, 4, ... lanes.
            shifted = emit_shuffle(builder, zeros, sums, range(count - distance, 2 * count - distance))
            sums = builder.fadd(sums, shifted)
            distance *= 2
        carry = emit_shuffle(builder, args[0], zeros, [count - 1] * count)
        return builder.fadd(sums, carry)

    return vector(before, vector), generate


# Shuffles.


def _shuffle(pick_lanes: Callable[[int], Sequence[int]]) -> Any:
    """Return an intrinsic that lays vectors a and b end to end, and keeps the lanes that `pick_lanes(count)` lists."""

    def shuffle_lanes(typing: Any, a: Any, b: Any) -> Any:
        lanes = pick_lanes(a.count)
        result = VectorType(a.dtype, len(lanes))
        return result(a, b), lambda context, builder, _, args: emit_shuffle(builder, args[0], args[1], lanes)

    return intrinsic(shuffle_lanes)


# Each comment shows the result for vectors of four lanes.
evens = _shuffle(lambda count: range(0, 2 * count, 2))  # a0 a2 b0 b2
odds = _shuffle(lambda count: range(1, 2 * count, 2))  # a1 a3 b1 b3
preceding = _shuffle(lambda count: range(count - 1, 2 * count - 1))  # a3 b0 b1 b2
joined = _shuffle(lambda count: range(2 * count))  # a0 a1 a2 a3 b0 b1 b2 b3
interleaved = _shuffle(lambda count: [lane // 2 + lane % 2 * count for lane in range(2 * count)])  # a0 b0 a1 b1 ...


@intrinsic
def halves(typing: Any, vector: Any) -> Any:
    """Return the low half and the high half of a vector's lanes."""
    half = vector.count // 2
    result = types.UniTuple(VectorType(vector.dtype, half), 2)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        low = _emit_slice(builder, args[0], 0, half)
        high = _emit_slice(builder, args[0], half, half)
        return context.make_tuple(builder, result, [low, high])

    return result(vector), generate


@intrinsic
def quarter(typing: Any, vector: Any, number: Any) -> Any:
    """Return quarter 0, 1, 2 or 3 of a vector's lanes. Choosing it costs nothing if the compiler knows `number`."""
    result = VectorType(vector.dtype, vector.count // 4)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, wanted = args
        quarters = [_emit_slice(builder, values, i * result.count, result.count) for i in range(4)]
        chosen = quarters[0]
        for i in range(1, 4):
            chosen = builder.select(builder.icmp_signed("==", wanted, wanted.type(i)), quarters[i], chosen)
        return chosen

    return result(vector, types.int64), generate
