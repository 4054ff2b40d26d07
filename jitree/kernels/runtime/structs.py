"""Structs: named, typed, mutable records that Python fills and kernels reach through a single pointer.

    class Job(Struct):
        values: F64                    # a span; assign a contiguous array of exactly that dtype
        pairs: F64 = room(2, "rows")   # a span that `Job.with_room({"rows": 100})` allocates: see `rooms`
        total: float                   # also int and bool; Python sees what a kernel stores here
        table: Matrix                  # a pointer to another struct
        trees: list[Nodes]             # a span of such pointers
        search: Routine                # for `call(job.search, job, task)`

A field left out is zero or empty, and a name that is no field is refused. A struct keeps alive whatever it was given.
"""

import ctypes
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, get_args, get_origin, get_type_hints

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import intrinsic, models, register_model

from jitree.kernels.runtime.compile import Routine
from jitree.kernels.runtime.numba_private import AttributeTemplate
from jitree.kernels.runtime.rooms import Sizes, furnish
from jitree.kernels.runtime.spans import CACHE_LINE, SpanType, address_of

_SCALARS = {int: (types.int64, ctypes.c_int64), float: (types.float64, ctypes.c_double)}
_SCALARS[bool] = (types.boolean, ctypes.c_bool)
_BYTES = ir.IntType(8).as_pointer()


class StructType(types.Type):
    def __init__(self, name: str, members: dict[str, tuple[types.Type, int]]) -> None:
        self.members = members  # each field's type and byte offset
        super().__init__(name)


register_model(StructType)(models.OpaqueModel)


def _found(hint: Any, blocks: Sequence[np.ndarray], address: int, count: int) -> Any:
    """Python's view of a room, which is made only when it is first read."""
    block = next(block for block in blocks if 0 <= address - address_of(block) < len(block))
    start = address - address_of(block)
    inner = get_args(hint)
    if not inner:
        return _struct_at(hint, blocks, start)
    if get_origin(hint) is list:
        starts = np.ndarray(count, np.int64, block, start) - (address - start)
        return [_struct_at(inner[0], blocks, each) for each in starts.tolist()]
    return np.ndarray(count, inner[1], block, start)


def _struct_at(kind: Any, blocks: Sequence[np.ndarray], start: int) -> Any:
    struct = kind.from_buffer(blocks[0], start)
    struct.kept = {}
    struct.blocks = blocks
    return struct


def _reference(name: str, hint: Any) -> tuple[types.Type, property]:
    """The Numba type of a field that points elsewhere, and the property that keeps its target alive."""
    address = f"_{name}"
    size = f"_{name}_size"

    def assign_one(struct: Any, value: Any) -> None:
        setattr(struct, address, value.address)
        struct.kept[name] = value

    def assign_span(struct: Any, array: np.ndarray, key: str = name) -> None:
        if (array.dtype is not dtype and array.dtype != dtype) or not array.flags.c_contiguous:
            raise TypeError(f"a span needs a contiguous {dtype} array, not this {array.dtype} one")
        setattr(struct, address, address_of(array))
        setattr(struct, size, array.size)
        struct.kept[key] = array

    def assign_list(struct: Any, items: list[Any]) -> None:
        assign_span(struct, np.array([item.address for item in items], dtype), address)
        struct.kept[name] = items

    def read(struct: Any) -> Any:
        if name not in struct.kept and struct.blocks and name in struct.rooms and getattr(struct, address):
            struct.kept[name] = _found(hint, struct.blocks, getattr(struct, address), getattr(struct, size))
        return struct.kept.get(name)

    if not get_args(hint):
        return types.int64 if hint is Routine else hint.numba_type, property(read, assign_one)
    is_list = get_origin(hint) is list
    dtype = np.dtype(np.int64 if is_list else get_args(hint)[1])
    kind = SpanType(get_args(hint)[0].numba_type) if is_list else SpanType.of(dtype)
    return kind, property(read, assign_list if is_list else assign_span)


if TYPE_CHECKING:
    from _ctypes import _PyCStructType as _StructureClass
else:
    _StructureClass = type(ctypes.Structure)


class _StructClass(_StructureClass):
    """Turns a class's annotations into its memory layout."""

    @classmethod
    def __prepare__(cls, *definition: Any, **keywords: Any) -> dict[str, Any]:
        return {"__slots__": ()}  # with no `__dict__`, Python itself refuses a misspelt field, at no cost

    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        super().__init__(name, bases, namespace)
        if bases == (ctypes.Structure,):
            cls.numba_type = StructType(name, {})
            return
        if taken := cls.__annotations__.keys() & {"address", "blocks", "kept", "numba_type", "rooms", "with_room"}:
            raise TypeError(f"{name} cannot have a field named {taken}")
        layout: list[tuple[str, Any]] = []
        kinds = {}
        cls.rooms = {}
        for field, hint in get_type_hints(cls, include_extras=True).items():
            if hint in _SCALARS:
                kinds[field], storage = _SCALARS[hint]
                layout.append((field, storage))
            elif get_origin(hint) is not ClassVar:
                kinds[field], accessor = _reference(field, hint)
                setattr(cls, field, accessor)
                layout += [(f"_{field}", ctypes.c_int64), (f"_{field}_size", ctypes.c_int64)]
                if field in namespace:
                    cls.rooms[field] = namespace[field], hint
        cls._fields_ = [*layout, ("_gap", ctypes.c_char * CACHE_LINE)]  # two threads' structs never share a line
        members = {name: (kind, getattr(cls, f"_{name}", getattr(cls, name)).offset) for name, kind in kinds.items()}
        cls.numba_type = StructType(f"{cls.__module__}.{name}", members)


class Struct(ctypes.Structure, metaclass=_StructClass):
    __slots__ = ("blocks", "kept")
    numba_type: ClassVar[StructType]
    rooms: ClassVar[dict[str, tuple[tuple[int | str, ...], Any]]]

    def __init__(self, **fields: Any) -> None:
        self.kept: dict[str, Any] = {}
        self.blocks: Sequence[np.ndarray] = ()  # that hold its rooms
        for name, value in fields.items():
            setattr(self, name, value)

    @classmethod
    def with_room(cls, sizes: Sizes, **fields: Any) -> Self:
        """A struct with its `room`s, and theirs. Spans are zeroed and padded."""
        struct: Self = _struct_at(cls, furnish(cls, sizes), 0)
        for name, value in fields.items():
            setattr(struct, name, value)
        return struct

    @property
    def address(self) -> int:
        return ctypes.addressof(self)


def view_as(kind: type[Struct]) -> Any:
    """A kernel function that gives a field declared as a plain `Struct` the type that it really has."""
    return intrinsic(lambda typing, struct: (kind.numba_type(struct), lambda *call: call[-1][0]))


@extending.infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.members[name][0] if name in struct.members else None


def _field(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> tuple[types.Type, Any]:
    kind, offset = struct.members[name]
    pointer = builder.gep(value, [ir.IntType(64)(offset)], inbounds=True)
    return kind, builder.bitcast(pointer, context.get_data_type(kind).as_pointer())


@extending.lower_getattr_generic(StructType)
def _getattr(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> Any:
    return context.unpack_value(builder, *_field(context, builder, struct, value, name))


@extending.lower_setattr_generic(StructType)
def _setattr(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    kind, pointer = _field(context, builder, signature.args[0], args[0], name)
    context.pack_value(builder, kind, context.cast(builder, args[1], signature.args[1], kind), pointer)


@intrinsic
def call(typing: Any, routine: Any, job: Any, task: Any) -> Any:
    """Run the routine at an address on a struct."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        prototype = ir.FunctionType(ir.VoidType(), [_BYTES, ir.IntType(64)])
        builder.call(builder.inttoptr(args[0], prototype.as_pointer()), args[1:])
        return context.get_dummy_value()

    return types.none(types.int64, job, types.int64), generate
