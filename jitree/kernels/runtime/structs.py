"""Structs: named, typed, mutable records that Python fills and kernels reach through a single pointer.

    class Job(Struct):
        values: F64          # a span; assign a contiguous array of exactly that dtype
        total: float         # also int and bool; Python sees what a kernel stores here
        table: Matrix        # another struct
        trees: list[Nodes]   # a span of structs
        search: Routine      # for `call(job.search, job, task)`

A field left out is zero or empty. A struct keeps alive whatever it was given.
"""

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, get_args, get_origin, get_type_hints

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from jitree.kernels.runtime.compile import Routine
from jitree.kernels.runtime.spans import SpanType

_SCALARS = {int: (types.int64, ctypes.c_int64), float: (types.float64, ctypes.c_double)}
_SCALARS[bool] = (types.boolean, ctypes.c_bool)
_BYTES = ir.IntType(8).as_pointer()


class StructType(types.Type):
    def __init__(self, name: str, members: dict[str, tuple[types.Type, int]]) -> None:
        self.members = members  # each field's type and byte offset
        super().__init__(name)


register_model(StructType)(models.OpaqueModel)


def _span_words(array: np.ndarray, dtype: np.dtype) -> tuple[int, int]:
    if array.dtype != dtype or not array.flags.c_contiguous:
        raise TypeError(f"a span needs a contiguous {dtype} array, not this {array.dtype} one")
    return array.ctypes.data, array.size


def _reference(name: str, hint: Any) -> tuple[types.Type, property]:
    """The Numba type of a field that points elsewhere, and the property that keeps its target alive."""
    words: Callable[[Any], tuple[Any, int, int]]
    if get_origin(hint) is list:
        kind = SpanType(get_args(hint)[0].numba_type)

        def words(structs: Any) -> tuple[Any, int, int]:
            addresses = np.array([struct.address for struct in structs], np.int64)
            return addresses, addresses.ctypes.data, len(structs)

    elif get_args(hint):
        dtype = np.dtype(get_args(hint)[1])
        kind = SpanType.of(dtype)

        def words(array: Any) -> tuple[Any, int, int]:
            return None, *_span_words(array, dtype)

    else:
        kind = types.int64 if hint is Routine else hint.numba_type

        def words(target: Any) -> tuple[Any, int, int]:
            return None, target.address, 0

    def assign(struct: Any, value: Any) -> None:
        extra, address, size = words(value)
        struct.__dict__[name] = value, extra
        setattr(struct, f"_{name}", (address, size))

    return kind, property(lambda struct: struct.__dict__.get(name, (None,))[0], assign)


if TYPE_CHECKING:
    from _ctypes import _PyCStructType as _StructureClass
else:
    _StructureClass = type(ctypes.Structure)


class _StructClass(_StructureClass):
    """Turns a class's annotations into its memory layout."""

    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        super().__init__(name, bases, namespace)
        if bases == (ctypes.Structure,):
            return
        hints = get_type_hints(cls, include_extras=True)
        layout: list[tuple[str, Any]] = []
        kinds = {}
        if taken := cls.__annotations__.keys() & {"address", "members", "numba_type"}:
            raise TypeError(f"{name} cannot have a field named {taken}")
        for field, hint in hints.items():
            if hint in _SCALARS:
                kinds[field], storage = _SCALARS[hint]
                layout.append((field, storage))
            elif get_origin(hint) is not ClassVar:
                kinds[field], accessor = _reference(field, hint)
                setattr(cls, field, accessor)
                layout.append((f"_{field}", ctypes.c_int64 * 2))
        cls._fields_ = layout
        offsets = [getattr(cls, stored).offset for stored, _ in layout]
        cls.members = dict(zip(kinds, zip(kinds.values(), offsets, strict=True), strict=True))
        cls.numba_type = StructType(f"{cls.__module__}.{name}", cls.members)


class Struct(ctypes.Structure, metaclass=_StructClass):
    numba_type: ClassVar[StructType]
    members: ClassVar[dict[str, tuple[types.Type, int]]]

    def __init__(self, **fields: Any) -> None:
        if unknown := fields.keys() - self.members.keys():
            raise TypeError(f"{type(self).__name__} has no field {unknown}")
        for name, value in fields.items():
            setattr(self, name, value)

    @property
    def address(self) -> int:
        return ctypes.addressof(self)


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.members[name][0] if name in struct.members else None


def _field(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> tuple[types.Type, Any]:
    kind, offset = struct.members[name]
    pointer = builder.gep(value, [ir.IntType(64)(offset)], inbounds=True)
    return kind, builder.bitcast(pointer, context.get_data_type(kind).as_pointer())


@lower_getattr_generic(StructType)
def _getattr(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> Any:
    return context.unpack_value(builder, *_field(context, builder, struct, value, name))


@lower_setattr_generic(StructType)
def _setattr(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    kind, pointer = _field(context, builder, signature.args[0], args[0], name)
    context.pack_value(builder, kind, context.cast(builder, args[1], signature.args[1], kind), pointer)


@intrinsic
def call(typing: Any, routine: Any, job: Any, task: Any) -> Any:
    """Run the routine at an address on a struct, or on a struct's address."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        prototype = ir.FunctionType(ir.VoidType(), [_BYTES, ir.IntType(64)])
        pointer = args[1] if isinstance(job, StructType) else builder.inttoptr(args[1], _BYTES)
        builder.call(builder.inttoptr(args[0], prototype.as_pointer()), [pointer, args[2]])
        return context.get_dummy_value()

    return types.none(types.int64, job, types.int64), generate
