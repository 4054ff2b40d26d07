"""Short vectors for the hot loops.

These are LLVM's portable vectors: one instruction where the CPU is wide enough, several where it is not, and the same
result everywhere. Arithmetic, comparisons, `min` and `max` work lane by lane, and a scalar operand is repeated across
the lanes. So one formula can serve both floats and lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.objects import PERMUTE
from jitree.kernels.runtime.spans import F64, call_llvm, item_pointer

Vector = Any  # what kernels write in their annotations
_INT32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: types.Type, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"Vector[{dtype} x {count}]")

    @property
    def flavour(self) -> str:
        """The letter by which LLVM tells float, signed and unsigned operations apart."""
        return "f" if isinstance(self.dtype, types.Float) else "s" if getattr(self.dtype, "signed", False) else "u"

    @property
    def suffix(self) -> str:
        return f"v{self.count}{'f' if self.flavour == 'f' else 'i'}{self.dtype.bitwidth}"

    @property
    def item(self) -> types.Type:
        return self.dtype if self.flavour == "f" else types.int64


@register_model(VectorType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: VectorType) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count))


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(picks)), picks))


def _repeat(builder: Any, scalar: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, scalar, _INT32(0)), empty, [0] * count)


def _operand(context: Any, builder: Any, value: Any, kind: Any, lanes: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    return _repeat(builder, context.cast(builder, value, kind, lanes.dtype), lanes.count)


def _common(*kinds: Any) -> VectorType | None:
    found = {kind for kind in kinds if isinstance(kind, VectorType)}
    return found.pop() if len(found) == 1 else None


def _compare(builder: Any, lanes: VectorType, symbol: str, a: Any, b: Any) -> Any:
    method = {"f": builder.fcmp_ordered, "s": builder.icmp_signed, "u": builder.icmp_unsigned}[lanes.flavour]
    return method(symbol, a, b)


def _define(functions: tuple[Any, ...], emit: Callable[..., Any], gives_mask: bool = False) -> None:
    def typer(a: Any, b: Any) -> Any:
        lanes = _common(a, b)
        return VectorType(types.boolean, lanes.count) if lanes and gives_mask else lanes

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _common(*signature.args)
        assert lanes is not None
        a, b = (_operand(context, builder, *given, lanes) for given in zip(args, signature.args, strict=True))
        return emit(builder, lanes, a, b)

    for function in functions:
        type_callable(function)(lambda context: typer)
        for pattern in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
            lower_builtin(function, *pattern)(lower)


def _arithmetic(name: str, for_float: str, for_signed: str, for_unsigned: str) -> None:
    methods = {"f": for_float, "s": for_signed, "u": for_unsigned}
    functions = getattr(operator, name), getattr(operator, "i" + name.rstrip("_"))
    _define(functions, lambda builder, lanes, a, b: getattr(builder, methods[lanes.flavour])(a, b))


def _comparison(function: Any, symbol: str) -> None:
    _define((function,), lambda builder, lanes, a, b: _compare(builder, lanes, symbol, a, b), gives_mask=True)


for _row in (
    ("add", "fadd", "add", "add"),
    ("sub", "fsub", "sub", "sub"),
    ("mul", "fmul", "mul", "mul"),
    ("truediv", "fdiv", "", ""),
    ("and_", "", "and_", "and_"),
    ("or_", "", "or_", "or_"),
    ("xor", "", "xor", "xor"),
    ("lshift", "", "shl", "shl"),
    ("rshift", "", "ashr", "lshr"),
):
    _arithmetic(*_row)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _comparison(getattr(operator, _name), _symbol)


# As for Python's own numbers, the first argument wins unless the second beats it, which a NaN never does.
_define((max,), lambda builder, lanes, a, b: builder.select(_compare(builder, lanes, ">", b, a), b, a))
_define((min,), lambda builder, lanes, a, b: builder.select(_compare(builder, lanes, "<", b, a), b, a))


@intrinsic(prefer_literal=True)
def load(typing: Any, span: Any, index: Any, count: Any) -> Any:
    """`count` items of a span, from `index` on. The count is a constant."""
    lanes = VectorType(span.dtype, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = item_pointer(context, builder, args[0], args[1], types.int64, lanes.count)
        return builder.load(builder.bitcast(pointer, context.get_value_type(lanes).as_pointer()), align=1)

    return lanes(span, types.int64, count), generate


@intrinsic
def store(typing: Any, span: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = item_pointer(context, builder, args[0], args[1], types.int64, lanes.count)
        builder.store(args[2], builder.bitcast(pointer, args[2].type.as_pointer()), align=1)
        return context.get_dummy_value()

    return (types.none(span, types.int64, lanes), generate) if span.dtype == lanes.dtype else None


@intrinsic
def store_first(typing: Any, span: Any, index: Any, lanes: Any, count: Any) -> Any:
    """Store at most the first `count` lanes, and leave the items after them untouched."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = item_pointer(context, builder, args[0], args[1], types.int64, lanes.count)
        positions = ir.Constant(ir.VectorType(_INT32, lanes.count), list(range(lanes.count)))
        mask = builder.icmp_signed("<", positions, _repeat(builder, builder.trunc(args[3], _INT32), lanes.count))
        call_llvm(builder, f"masked.store.{lanes.suffix}.p0", ir.VoidType(), args[2], pointer, _INT32(1), mask)
        return context.get_dummy_value()

    return types.none(span, types.int64, lanes, types.int64), generate


def _picked(builder: Any, eight: Any, order: Any) -> Any:
    result = eight
    for lane in map(_INT32, range(8)):
        picked = builder.extract_element(eight, builder.extract_element(order, lane))
        result = builder.insert_element(result, picked, lane)
    return result


def _permute(module: Any, words: Any) -> Any:
    """`_picked` for eight 32-bit words, as a weak function, which gives way to a CPU's own instruction."""
    if PERMUTE not in module.globals:
        function = ir.Function(module, ir.FunctionType(words, [words, words]), PERMUTE)
        function.linkage = "weak"
        function.attributes.add("alwaysinline")
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(_picked(builder, *function.args))
    return module.globals[PERMUTE]


def _chosen_first(context: Any, builder: Any, eight: Any, mask: Any) -> Any:
    """Eight lanes with those of a byte's set bits moved to the front, by a table of orders."""
    orders = bytes(lane for byte in range(256) for lane in sorted(range(8), key=lambda bit: ~byte >> bit & 1))
    table = context.insert_const_bytes(builder.module, orders, "chosen_first")
    rows = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
    order = builder.zext(builder.load(builder.gep(rows, [mask]), align=1), ir.VectorType(_INT32, 8))
    if eight.type == order.type:
        return builder.call(_permute(builder.module, order.type), [eight, order])
    return _picked(builder, eight, order)


@intrinsic
def store_chosen(typing: Any, span: Any, index: Any, lanes: Any, chosen: Any) -> Any:
    """Store side by side the lanes whose bits are set. The items after them, up to a vector's length, may change."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = args[1]
        word = args[3]
        for start in range(0, lanes.count, 8):
            byte = builder.and_(builder.lshr(word, word.type(start)), word.type(255))
            part = _shuffle(builder, args[2], args[2], range(start, start + 8))
            eight = _chosen_first(context, builder, part, byte)
            pointer = item_pointer(context, builder, args[0], place, types.int64, 8)
            builder.store(eight, builder.bitcast(pointer, eight.type.as_pointer()), align=1)
            place = builder.add(place, builder.ctpop(byte))
        return context.get_dummy_value()

    return types.none(span, types.int64, lanes, types.int64), generate


@intrinsic
def gather(typing: Any, span: Any, indices: Any) -> Any:
    """The span's items at `indices`, read one by one: many CPUs' own gather instructions are slower than that."""
    lanes = VectorType(span.dtype, indices.count)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = ir.Constant(context.get_value_type(lanes), None)
        for lane in map(_INT32, range(lanes.count)):
            pointer = item_pointer(context, builder, args[0], builder.extract_element(args[1], lane), indices.dtype)
            result = builder.insert_element(result, builder.load(pointer), lane)
        return result

    return lanes(span, indices), generate


@intrinsic
def scatter(typing: Any, span: Any, indices: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for lane in map(_INT32, range(lanes.count)):
            pointer = item_pointer(context, builder, args[0], builder.extract_element(args[1], lane), indices.dtype)
            builder.store(builder.extract_element(args[2], lane), pointer)
        return context.get_dummy_value()

    return (types.none(span, indices, lanes), generate) if span.dtype == lanes.dtype else None


@intrinsic(prefer_literal=True)
def repeated(typing: Any, value: Any, dtype: Any, count: Any) -> Any:
    lanes = VectorType(dtype.instance_type, count.literal_value)
    signature = lanes(value, dtype, count)
    return signature, lambda context, builder, _, args: _operand(context, builder, args[0], value, lanes)


@intrinsic(prefer_literal=True)
def counting(typing: Any, dtype: Any, count: Any) -> Any:
    """0, 1, 2, ..."""
    lanes = VectorType(dtype.instance_type, count.literal_value)
    return lanes(dtype, count), lambda context, *_: ir.Constant(context.get_value_type(lanes), list(range(lanes.count)))


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    lanes = _common(a, b)
    assert lanes is not None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], *(_operand(context, builder, args[i], (mask, a, b)[i], lanes) for i in (1, 2)))

    return lanes(mask, a, b), generate


@intrinsic
def convert(typing: Any, lanes: Any, dtype: Any) -> Any:
    """The lanes' values as another type: a mask counts as 0 and 1, and a float must fit."""
    result = VectorType(dtype.instance_type, lanes.count)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target = context.get_value_type(result)
        if lanes.flavour == result.flavour == "f":
            return (builder.fpext if result.dtype.bitwidth > lanes.dtype.bitwidth else builder.fptrunc)(args[0], target)
        if result.flavour == "f":
            return builder.sitofp(args[0], target)
        if lanes.flavour == "f":
            return builder.fptosi(args[0], target)
        growth = target.element.width - args[0].type.element.width
        widen = builder.sext if lanes.flavour == "s" else builder.zext
        return args[0] if growth == 0 else (widen if growth > 0 else builder.trunc)(args[0], target)

    return result(lanes, dtype), generate


@intrinsic
def view(typing: Any, lanes: Any, dtype: Any) -> Any:
    """The same bits as lanes of another type. A lane that becomes several gives its lowest bits first."""
    result = VectorType(dtype.instance_type, lanes.count * lanes.dtype.bitwidth // dtype.instance_type.bitwidth)
    signature = result(lanes, dtype)
    return signature, lambda context, builder, _, args: builder.bitcast(args[0], context.get_value_type(result))


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 in the lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.count)), ir.IntType(64))

    return types.int64(mask), generate


def _reduction(combine: Callable[..., Any]) -> Any:
    """Fold halves together until one lane is left: a fixed order, so sums have the same bits on every CPU."""

    def typer(typing: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = args[0]
            half = lanes.count // 2
            while half:
                low, high = (_shuffle(builder, value, value, range(start, start + half)) for start in (0, half))
                value = combine(builder, lanes, low, high)
                half = half // 2
            return context.cast(builder, builder.extract_element(value, _INT32(0)), lanes.dtype, lanes.item)

        return lanes.item(lanes), generate

    return intrinsic(typer)


total = _reduction(lambda builder, lanes, a, b: (builder.fadd if lanes.flavour == "f" else builder.add)(a, b))
largest = _reduction(lambda builder, lanes, a, b: builder.select(_compare(builder, lanes, ">", a, b), a, b))
smallest = _reduction(lambda builder, lanes, a, b: builder.select(_compare(builder, lanes, "<", a, b), a, b))


def _rearrangement(picks: Callable[[int], Any]) -> Any:
    """An operation on two vectors laid end to end, which keeps the lanes that `picks(count)` lists."""

    def typer(typing: Any, a: Any, b: Any) -> Any:
        result = VectorType(a.dtype, len(picks(a.count)))
        return result(a, b), lambda context, builder, _, args: _shuffle(builder, args[0], args[1], picks(a.count))

    return intrinsic(typer)


evens = _rearrangement(lambda count: range(0, 2 * count, 2))
odds = _rearrangement(lambda count: range(1, 2 * count, 2))
joined = _rearrangement(lambda count: range(2 * count))
interleaved = _rearrangement(lambda count: [lane // 2 + lane % 2 * count for lane in range(2 * count)])
preceding = _rearrangement(lambda count: range(count - 1, 2 * count - 1))  # b, moved up a lane behind a's last


@intrinsic
def halves(typing: Any, lanes: Any) -> Any:
    half = lanes.count // 2
    result = types.UniTuple(VectorType(lanes.dtype, half), 2)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        runs = [_shuffle(builder, args[0], args[0], range(start, start + half)) for start in (0, half)]
        return context.make_tuple(builder, result, runs)

    return result(lanes), generate


@intrinsic
def quarter(typing: Any, lanes: Any, number: Any) -> Any:
    """One of four runs of the lanes. It costs nothing where the compiler can tell which."""
    result = VectorType(lanes.dtype, lanes.count // 4)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        runs = [_shuffle(builder, args[0], args[0], range(i * result.count, (i + 1) * result.count)) for i in range(4)]
        for i in range(1, 4):
            runs[0] = builder.select(builder.icmp_signed("==", args[1], args[1].type(i)), runs[i], runs[0])
        return runs[0]

    return result(lanes, types.int64), generate


@inline
def load_pairs(pairs: F64, first: int) -> tuple[Vector, Vector]:
    """The first items and the second items of eight pairs."""
    low, high = load(pairs, 2 * first, 8), load(pairs, 2 * first + 8, 8)
    return evens(low, high), odds(low, high)


@intrinsic
def running_total(typing: Any, before: Any, lanes: Any) -> Any:
    """The cumulative sums of float `lanes`, continuing from the last lane of `before`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[1]
        count = lanes.count
        distance = 1
        zero = ir.Constant(value.type, None)
        while distance < count:
            value = builder.fadd(value, _shuffle(builder, zero, value, range(count - distance, 2 * count - distance)))
            distance *= 2
        return builder.fadd(value, _shuffle(builder, args[0], zero, [count - 1] * count))

    return lanes(before, lanes), generate
