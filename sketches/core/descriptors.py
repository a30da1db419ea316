"""Nested tuples of arrays and integers that a kernel receives as one address.

Numba converts every array argument on every call, which costs more than a query for one key. A *descriptor* is the
flattened tuple: an array becomes its address and shape. The kernel rebuilds the tuple from it, with its numba type.
"""

import inspect
from collections.abc import Iterator
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import NativeValue, intrinsic, models, overload_method, register_model, unbox
from numba.np.arrayobj import populate_array

from .jit import Array, digest_sources

_I64 = ir.IntType(64)


class DescriptorType(types.Type):  # type: ignore[misc]
    """The address of a descriptor. Its name has a digest of the methods' sources, so an edit expires cached kernels."""

    def __init__(self, value_type: Any) -> None:
        self.value_type = value_type
        digests = (digest_sources(Path(inspect.getfile(cls))).hex()[:8] for cls in _iterate_classes(value_type))
        super().__init__(f"descriptor({value_type}, {''.join(digests)})")


register_model(DescriptorType)(lambda manager, value_type: models.PrimitiveModel(manager, value_type, _I64))
unbox(DescriptorType)(lambda _, value, c: NativeValue(c.builder.ptrtoint(c.pyapi.long_as_voidptr(value), _I64)))


def _iterate_classes(value_type: Any) -> Iterator[type]:
    if isinstance(value_type, types.BaseNamedTuple):
        yield value_type.instance_class
        for member in value_type:
            yield from _iterate_classes(member)


def _flatten_value(value: Any) -> Iterator[int]:
    if isinstance(value, tuple):
        for member in value:
            yield from _flatten_value(member)
    elif isinstance(value, np.ndarray):
        yield from (value.ctypes.data, *value.shape)
    elif value is not None:
        yield int(value) % 2**64


def create_descriptor(value: tuple[Any, ...]) -> tuple[Array, DescriptorType]:
    """The arrays must be C-contiguous, and the caller keeps them alive."""
    return np.array(list(_flatten_value(value)), np.uint64), _create_type(numba.typeof(value))


_create_type = cache(DescriptorType)


def _load_value(context: Any, builder: Any, value_type: Any, words: Iterator[Any]) -> Any:
    if isinstance(value_type, types.BaseTuple):
        return context.make_tuple(builder, value_type, [_load_value(context, builder, t, words) for t in value_type])
    if value_type is types.none:
        return context.get_dummy_value()
    if not isinstance(value_type, types.Array):
        return context.cast(builder, next(words), types.uint64, value_type)
    if value_type.layout != "C":
        raise TypeError(f"a descriptor holds only C-contiguous arrays, not {value_type}")
    array = context.make_array(value_type)(context, builder)
    data, shape = builder.inttoptr(next(words), array.data.type), [next(words) for _ in range(value_type.ndim)]
    strides = [_I64(value_type.dtype.bitwidth // 8)]
    for size in reversed(shape[1:]):
        strides.insert(0, builder.mul(size, strides[0]))
    return populate_array(array, data, shape, strides, strides[-1], meminfo=None)._getvalue()  # noqa: SLF001


@intrinsic
def load_descriptor(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], _I64.as_pointer())

        def load_words() -> Iterator[Any]:
            for index in range(2**16):
                word = builder.load(builder.gep(pointer, [_I64(index)]))
                word.set_metadata("invariant.load", builder.module.add_metadata([]))  # It can wait until it is used.
                yield word

        return _load_value(context, builder, address.value_type, load_words())

    return address.value_type(address), generate


def expose_method(name: str, argument_count: int) -> None:
    """Let kernels call the method `name`, of one or two arguments, on any named tuple that defines it."""
    get_method = attrgetter(f"instance_class.{name}")
    # Numba binds a call's arguments by the signature of the resolver.
    resolvers = lambda self, first: get_method(self), lambda self, first, second: get_method(self)
    options = {"forceinline": True, "error_model": "numpy"}
    overload_method(types.BaseNamedTuple, name, strict=False, jit_options=options)(resolvers[argument_count - 1])
