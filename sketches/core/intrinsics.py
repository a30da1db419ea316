"""Machine instructions that numba does not expose. LLVM lowers each one on every processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_I32, _I64, _I128 = ir.IntType(32), ir.IntType(64), ir.IntType(128)
OBJECT = types.Object(object)  # Any Python object, passed to a kernel untouched.


@intrinsic
def multiply_high(_: Any, left: Any, right: Any) -> Any:
    """The upper 64 bits of a 128-bit product."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.mul(*(builder.zext(argument, _I128) for argument in arguments))
        return builder.trunc(builder.lshr(product, _I128(64)), _I64)

    return types.uint64(types.uint64, types.uint64), generate


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.uint64(types.uint64), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start loading a cache line. Any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
        read_access, l2_locality, data_cache = _I32(0), _I32(2), _I32(1)
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [pointer, read_access, l2_locality, data_cache])

    return types.void(types.int64), generate


def _define_unaligned_load(bits: int) -> Any:
    def load(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = builder.load(builder.inttoptr(arguments[0], ir.IntType(bits).as_pointer()), align=1)
            return builder.zext(value, _I64)

        return types.uint64(types.int64), generate

    return intrinsic(load)


load8, load32, load64 = _define_unaligned_load(8), _define_unaligned_load(32), _define_unaligned_load(64)


@intrinsic
def store32(_: Any, address: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(builder.trunc(arguments[1], _I32), builder.inttoptr(arguments[0], _I32.as_pointer()), align=1)

    return types.void(types.int64, types.uint64), generate


@intrinsic
def allocate_stack_word(_: Any) -> Any:
    """The address of a zeroed word, as an output parameter of a C function."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, _I64(0)), _I64)

    return types.int64(), generate


@intrinsic
def get_object_address(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], _I64)

    return types.int64(OBJECT), generate


@intrinsic
def as_uint64_pointer(_: Any, address: Any) -> Any:
    """A pointer that a kernel can index."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], _I64.as_pointer())

    return types.CPointer(types.uint64)(types.uint64), generate
