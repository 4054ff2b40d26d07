"""Structs: named, typed, mutable records that Python fills and kernels reach through a single pointer.

A struct is a `ctypes.Structure` whose layout follows from its annotations:

    class Job(Struct):
        values: F64                    # a span; assign a contiguous array of exactly that dtype
        pairs: F64 = scratch_field(2, "rows")   # a scratch span, which `Job.with_scratch({"rows": 100})` allocates
        total: float                   # also int and bool; Python sees what a kernel stores here
        table: Matrix                  # a pointer to another struct
        trees: list[Nodes]             # a span of such pointers
        search: Routine                # a function pointer, for `call(job.search, job, task)`

A field that is not given is zero or empty, and assigning to a name that is not a field raises an error. A struct keeps
alive whatever it was given.

A field `x` that points elsewhere is stored as two int64s, the address `_x` and the length `_x_size`. Python reaches it
through a property, which sets those two and keeps the object itself in the struct's `kept`.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, get_args, get_origin, get_type_hints

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import intrinsic, models, register_model

from jitree.kernels.runtime.compile import Routine
from jitree.kernels.runtime.numba_private import AttributeTemplate
from jitree.kernels.runtime.scratch_layout import Sizes, allocate_blocks
from jitree.kernels.runtime.spans import CACHE_LINE, SpanType, address_of

# The Numba type and the C type of each scalar annotation.
_SCALARS: dict[type, tuple[types.Type, Any]] = {
    int: (types.int64, ctypes.c_int64),
    float: (types.float64, ctypes.c_double),
    bool: (types.boolean, ctypes.c_bool),
}
_RESERVED_NAMES = {
    "address",
    "blocks",
    "kept",
    "numba_type",
    "scratch_fields",
    "with_scratch",
}  # Every struct has these.
_BYTE_POINTER = ir.IntType(8).as_pointer()

_Setter = Callable[[Any, Any], None]


class StructType(types.Type):
    """Numba's type for a pointer to a struct."""

    def __init__(self, name: str, members: dict[str, tuple[types.Type, int]]) -> None:
        self.members = members  # Each field's type and byte offset.
        super().__init__(name)


register_model(StructType)(models.OpaqueModel)


# How Python reads and writes the fields.


def _struct_at(struct_class: Any, blocks: Sequence[np.ndarray], offset: int) -> Any:
    """Return a struct that views the memory at this offset of block 0, and keeps all the blocks alive."""
    struct = struct_class.from_buffer(blocks[0], offset)
    struct.kept = {}
    struct.blocks = blocks
    return struct


def _view_of_scratch(hint: Any, blocks: Sequence[np.ndarray], address: int, length: int) -> Any:
    """Return the struct, list of structs or array that views the scratch at an address in one of the blocks."""
    block = next(block for block in blocks if 0 <= address - address_of(block) < len(block))
    block_address = address_of(block)
    offset = address - block_address
    parameters = get_args(hint)
    if not parameters:
        return _struct_at(hint, blocks, offset)
    if get_origin(hint) is list:
        item_offsets = np.ndarray(length, np.int64, block, offset) - block_address
        return [_struct_at(parameters[0], blocks, item_offset) for item_offset in item_offsets.tolist()]
    return np.ndarray(length, parameters[1], block, offset)


def _getter(name: str, hint: Any) -> Callable[[Any], Any]:
    """Return the getter of a field that points elsewhere. A view of scratch is made only when it is first read."""
    address_field = f"_{name}"
    size_field = f"_{name}_size"

    def get(struct: Any) -> Any:
        if name not in struct.kept and struct.blocks and name in struct.scratch_fields:
            address = getattr(struct, address_field)
            if address:
                struct.kept[name] = _view_of_scratch(hint, struct.blocks, address, getattr(struct, size_field))
        return struct.kept.get(name)

    return get


def _pointer_setter(name: str) -> _Setter:
    """Return the setter of a field that points to one struct or routine."""
    address_field = f"_{name}"

    def set_pointer(struct: Any, target: Any) -> None:
        setattr(struct, address_field, target.address)
        struct.kept[name] = target

    return set_pointer


def _span_setter(name: str, dtype: np.dtype, kept_as: str) -> _Setter:
    address_field = f"_{name}"
    size_field = f"_{name}_size"

    def set_span(struct: Any, array: np.ndarray) -> None:
        # Comparing identities first is quicker, and usually enough.
        if (array.dtype is not dtype and array.dtype != dtype) or not array.flags.c_contiguous:
            raise TypeError(f"a span needs a contiguous {dtype} array, not this {array.dtype} one")
        setattr(struct, address_field, address_of(array))
        setattr(struct, size_field, array.size)
        struct.kept[kept_as] = array

    return set_span


def _list_setter(name: str) -> _Setter:
    """Return the setter of a list of structs, which keeps alive both the structs and the array of their addresses."""
    dtype = np.dtype(np.int64)
    set_addresses = _span_setter(name, dtype, kept_as=f"_{name}")

    def set_list(struct: Any, items: list[Any]) -> None:
        set_addresses(struct, np.array([item.address for item in items], dtype))
        struct.kept[name] = items

    return set_list


def _type_and_setter(name: str, hint: Any) -> tuple[types.Type, _Setter]:
    """Return the Numba type and the setter of a field that points elsewhere."""
    if hint is Routine:
        return types.int64, _pointer_setter(name)
    parameters = get_args(hint)
    if not parameters:  # Another struct.
        return hint.numba_type, _pointer_setter(name)
    if get_origin(hint) is list:
        return SpanType(parameters[0].numba_type), _list_setter(name)
    dtype = np.dtype(parameters[1])  # A span is Annotated[np.ndarray, dtype].
    return SpanType.of(dtype), _span_setter(name, dtype, kept_as=name)


if TYPE_CHECKING:
    from _ctypes import _PyCStructType as _StructureClass
else:
    _StructureClass = type(ctypes.Structure)


class _StructClass(_StructureClass):
    """The metaclass of structs, which turns a class's annotations into its memory layout and its Numba type."""

    @classmethod
    def __prepare__(cls, *definition: Any, **keywords: Any) -> dict[str, Any]:
        return {"__slots__": ()}  # With no `__dict__`, Python itself refuses a misspelt field, at no cost.

    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        super().__init__(name, bases, namespace)
        if bases == (ctypes.Structure,):  # This is `Struct` itself, which has no fields.
            cls.numba_type = StructType(name, {})
            return
        clashes = cls.__annotations__.keys() & _RESERVED_NAMES
        # The length of a field `x` is stored as `_x_size`, which is also where a field `x_size` would be looked for.
        clashes |= cls.__annotations__.keys() & {
            f"{field}_size" for field, hint in cls.__annotations__.items() if hint not in _SCALARS
        }
        if clashes:
            raise TypeError(f"{name} cannot have a field named {clashes}")

        c_fields: list[tuple[str, Any]] = []
        numba_types = {}
        cls.scratch_fields = {}
        for field, hint in get_type_hints(cls, include_extras=True).items():
            if hint in _SCALARS:
                numba_types[field], c_type = _SCALARS[hint]
                c_fields.append((field, c_type))
            elif get_origin(hint) is not ClassVar:
                numba_types[field], setter = _type_and_setter(field, hint)
                setattr(cls, field, property(_getter(field, hint), setter))
                c_fields += [(f"_{field}", ctypes.c_int64), (f"_{field}_size", ctypes.c_int64)]
                if field in namespace:  # The class body gave it a value, which is a scratch field's factors.
                    cls.scratch_fields[field] = namespace[field], hint
        # The gap at the end keeps two threads' structs from sharing a cache line.
        cls._fields_ = [*c_fields, ("_gap", ctypes.c_char * CACHE_LINE)]

        members = {}
        for field, numba_type in numba_types.items():
            c_field = getattr(cls, f"_{field}", getattr(cls, field))
            members[field] = numba_type, c_field.offset
        cls.numba_type = StructType(f"{cls.__module__}.{name}", members)


class Struct(ctypes.Structure, metaclass=_StructClass):
    """The base class of structs. As an annotation, it stands for a pointer to any struct."""

    __slots__ = ("blocks", "kept")
    numba_type: ClassVar[StructType]
    scratch_fields: ClassVar[dict[str, tuple[tuple[int | str, ...], Any]]]  # Each one's factors and annotation.

    def __init__(self, **fields: Any) -> None:
        self.kept: dict[str, Any] = {}  # The objects that the fields point to.
        self.blocks: Sequence[np.ndarray] = ()  # The memory that holds the scratch.
        for name, value in fields.items():
            setattr(self, name, value)

    @classmethod
    def with_scratch(cls, sizes: Sizes, **fields: Any) -> Self:
        """Make a struct and allocate its scratch fields, and theirs in turn. The spans are zeroed and padded."""
        struct: Self = _struct_at(cls, allocate_blocks(cls, sizes), 0)
        for name, value in fields.items():
            setattr(struct, name, value)
        return struct

    @property
    def address(self) -> int:
        return ctypes.addressof(self)


# How kernels read and write the fields.


def view_as(struct_class: type[Struct]) -> Any:
    """Return a kernel function that casts a pointer to this class, for a field that is declared as a plain `Struct`."""

    def cast_pointer(typing: Any, struct: Any) -> Any:
        return struct_class.numba_type(struct), lambda context, builder, signature, args: args[0]

    return intrinsic(cast_pointer)


@extending.infer_getattr
class _Fields(AttributeTemplate):
    """Gives Numba's type inference the type of `struct.name`."""

    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.members[name][0] if name in struct.members else None


def _locate_field(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> tuple[types.Type, Any]:
    """Return a field's type, and a pointer to it within the struct that `value` points to."""
    field_type, offset = struct.members[name]
    pointer = builder.gep(value, [ir.IntType(64)(offset)], inbounds=True)
    return field_type, builder.bitcast(pointer, context.get_data_type(field_type).as_pointer())


@extending.lower_getattr_generic(StructType)
def _getattr(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> Any:
    field_type, pointer = _locate_field(context, builder, struct, value, name)
    return context.unpack_value(builder, field_type, pointer)


@extending.lower_setattr_generic(StructType)
def _setattr(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    struct, value_type = signature.args
    field_type, pointer = _locate_field(context, builder, struct, args[0], name)
    value = context.cast(builder, args[1], value_type, field_type)
    context.pack_value(builder, field_type, value, pointer)


@intrinsic
def call(typing: Any, routine: Any, job: Any, task: Any) -> Any:
    """Call `routine(job, task)` from a kernel, given the routine's address. The job's type is not checked."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        prototype = ir.FunctionType(ir.VoidType(), [_BYTE_POINTER, ir.IntType(64)])
        function = builder.inttoptr(args[0], prototype.as_pointer())
        builder.call(function, args[1:])
        return context.get_dummy_value()

    return types.none(types.int64, job, types.int64), generate
