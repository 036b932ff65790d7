"""Raw pointers for kernels, and many arrays and numbers passed as one.

A pointer is one word with no reference count and no negative indices, which makes calls cheap and
compiling several times as quick. In annotations a pointer is still an `Array`.
"""

import functools
import operator
import zlib
from typing import Any, Generic, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils  # noqa: TID251  # numba's guide to extending it reads structs so

from milliner_models.jit.compiling import I8, I32, I64, call, intrinsic

T = TypeVar("T", bound=tuple[Any, ...])

LINE = 64
_INTEGER, _FLOAT = range(2)


class Pointer(types.CPointer):  # type: ignore[misc]
    """Unlike numba's own, it can be added to, and can point at records."""


extending.register_model(Pointer)(extending.models.PointerModel)


def start_of(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Within an intrinsic, where an array, `bytes` or pointer has its first element."""
    if isinstance(kind, Pointer):
        return value
    return cgutils.create_struct_proxy(kind)(context, builder, value=value).data


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """The start of a contiguous array."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return start_of(context, builder, array, arguments[0])

    return Pointer(array.dtype)(array), build


@intrinsic
def allocate(_: Any, count: Any) -> Any:
    """Room for this many int32, to be freed, and whether there was any."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        room = call(builder, "malloc", I32.as_pointer(), builder.mul(arguments[0], I64(4)))
        parts = [room, builder.icmp_unsigned("!=", room, room.type(None))]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.Tuple([Pointer(types.int32), types.boolean])(types.int64), build


@intrinsic
def aligned(_: Any, start: Any) -> Any:
    """The first cache line that begins at or after a pointer."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        skip = builder.and_(builder.neg(builder.ptrtoint(arguments[0], I64)), I64(LINE - 1))
        first_byte = builder.bitcast(arguments[0], I8.as_pointer())
        return builder.bitcast(builder.gep(first_byte, [skip]), arguments[0].type)

    return start(start), build


@intrinsic
def free(_: Any, room: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        call(builder, "free", ir.VoidType(), arguments[0])

    return types.void(room), build


@extending.type_callable(operator.add)  # type: ignore[untyped-decorator]
def _type_add(_: Any) -> Any:
    return lambda start, _: start(start, types.intp) if isinstance(start, Pointer) else None


@extending.lower_builtin(operator.add, Pointer, types.intp)  # type: ignore[untyped-decorator]
def _add(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(arguments[0], [arguments[1]])


@extending.lower_builtin(operator.getitem, Pointer, types.Integer)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = builder.gep(arguments[0], [arguments[1]])
    # numba holds a record by its address.
    return address if isinstance(signature.return_type, types.Record) else builder.load(address)


class Pinned(Generic[T]):
    """A named tuple of numbers, contiguous arrays and other such tuples, for a kernel to take.

    The kernel reads the fields by name, and gets a pointer for each array. numba would unpack
    every field at each call from Python, and copy them all at each call between routines.
    """

    def __init__(self, fields: T) -> None:
        self.fields = fields
        words: list[int] = []
        self.numba_type = _type_of(_flatten(fields, words))
        self._words = np.array(words, np.int64)
        self.address = self._words.ctypes.data


class _Fields(types.Record):  # type: ignore[misc]
    """A record of words that never change. `places` has each field's first word and its type."""

    def __init__(self, name: str, places: dict[str, tuple[int, Any]]) -> None:
        fields = [(key, {"type": kind, "offset": 8 * at}) for key, (at, kind) in places.items()]
        super().__init__(fields, size=8 * len(fields), aligned=True)
        # numba tells types apart by name, and writes the name into every symbol.
        self.name = f"{name}{zlib.crc32(str(places).encode()):x}"

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy has no type for a pointer."""
        return np.dtype((np.void, self.size))

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        """A plain record's symbols have a serial number, which differs between processes."""
        return self.name, ()


def _flatten(fields: Any, words: list[int]) -> tuple[Any, ...]:
    """Add the fields to `words`, and return their class, then each one's offset and kind."""
    first = len(words)
    form: list[Any] = [type(fields)]
    for value in fields:
        offset = len(words) - first
        kind: Any
        if isinstance(value, np.ndarray):
            assert value.flags.c_contiguous
            words.append(value.ctypes.data)
            kind = value.dtype
        elif isinstance(value, tuple):
            kind = _flatten(value, words)
        elif isinstance(value, float):
            words.append(int(np.float64(value).view(np.int64)))
            kind = _FLOAT
        else:
            words.append(operator.index(value))
            kind = _INTEGER
        form.append((offset, kind))
    return tuple(form)


@functools.cache
def _type_of(kind: Any) -> Any:
    if isinstance(kind, tuple):
        named, *fields = kind
        places = [(offset, _type_of(inner)) for offset, inner in fields]
        return _Fields(named.__name__, dict(zip(named._fields, places, strict=True)))
    if isinstance(kind, np.dtype):
        return Pointer(numba.from_dtype(kind))
    return types.float64 if kind == _FLOAT else types.int64


extending.register_model(_Fields)(extending.models.OpaqueModel)
extending.typeof_impl.register(Pinned)(lambda pinned, _: pinned.numba_type)


@extending.unbox(_Fields)  # type: ignore[untyped-decorator]
def _unbox(_: Any, pinned: Any, context: Any) -> Any:
    number = context.pyapi.object_getattr_string(pinned, "address")
    address = context.pyapi.long_as_voidptr(number)
    context.pyapi.decref(number)
    return extending.NativeValue(address)


@extending.lower_getattr_generic(_Fields)  # type: ignore[untyped-decorator]
def _field(context: Any, builder: Any, fields: _Fields, start: Any, name: str) -> Any:
    address, kind = builder.gep(start, [I64(fields.offset(name))]), fields.typeof(name)
    if isinstance(kind, _Fields):
        return address
    value = builder.load(builder.bitcast(address, context.get_value_type(kind).as_pointer()))
    # No store can change it, so a loop reads it once.
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value
