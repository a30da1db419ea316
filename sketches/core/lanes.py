"""Vectors of integers that a kernel computes on at once. LLVM lowers them to the processor's vector instructions.

The elementwise functions also take plain integers, so a formula is written once for one value or many.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

type Lanes = Any  # An integer, or a vector of them.
BATCH = 16  # The lanes of `load_halves`. Two AVX2 registers hide each other's latency.
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, bits: int, count: int) -> None:
        self.bits, self.count = bits, count
        super().__init__(f"lanes({bits}, {count})")

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.IntType(self.bits), self.count)


register_model(LanesType)(lambda manager, lanes: models.PrimitiveModel(manager, lanes, lanes.vector))


def _match_shape(value: Any, element: Any) -> Any:
    """Return the LLVM type with the lanes of `value`, if it has any, and this element type."""
    return ir.VectorType(element, value.type.count) if isinstance(value.type, ir.VectorType) else element


def call_intrinsic(builder: Any, name: str, return_type: Any, *arguments: Any) -> Any:
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}"), arguments)


def _shuffle(builder: Any, vector: Any, indices: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, len(indices))(indices))


def broadcast(builder: Any, value: Any, count: int) -> Any:
    return _shuffle(builder, builder.insert_element(ir.VectorType(value.type, 1)(None), value, _I32(0)), [0] * count)


def _resize(builder: Any, value: Any, bits: int) -> Any:
    old_bits, new_type = getattr(value.type, "element", value.type).width, _match_shape(value, ir.IntType(bits))
    return value if bits == old_bits else (builder.zext if bits > old_bits else builder.trunc)(value, new_type)


def _define_elementwise(emit: Callable[[Any, Any, Any], Any], scalar_type: Any) -> Any:
    """Return a function of two arguments, which are converted to `scalar_type`, from `emit(builder, left, right)`."""

    def function(_: Any, left: Any, right: Any) -> Any:
        operand_types = [operand if isinstance(operand, LanesType) else scalar_type for operand in (left, right)]
        count = max(getattr(operand, "count", 0) for operand in operand_types)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = [
                broadcast(builder, operand, count) if count and operand_type is scalar_type else operand
                for operand, operand_type in zip(arguments, operand_types, strict=True)
            ]
            return emit(builder, *(_resize(builder, operand, scalar_type.bitwidth) for operand in operands))

        return (LanesType(scalar_type.bitwidth, count) if count else scalar_type)(*operand_types), generate

    return intrinsic(function)


def _define_instruction(name: str, scalar_type: Any) -> Any:
    return _define_elementwise(lambda builder, left, right: getattr(builder, name)(left, right), scalar_type)


# Numba's own operators widen to 64 bits.
add32, multiply32, shift_right32, and32, xor32 = (
    _define_instruction(name, types.uint32) for name in ("add", "mul", "lshr", "and_", "xor")
)
add64, multiply64, shift_right64 = (_define_instruction(name, types.uint64) for name in ("add", "mul", "lshr"))


@partial(_define_elementwise, scalar_type=types.uint32)
def multiply_high32(builder: Any, left: Any, right: Any) -> Any:
    """The upper 32 bits of the product. Even and odd lanes are multiplied apart, which needs no shuffle."""
    if left.type == _I32:
        product = builder.mul(builder.zext(left, _I64), builder.zext(right, _I64))
        return builder.trunc(builder.lshr(product, _I64(32)), _I32)
    count, pairs = left.type.count, ir.VectorType(_I64, left.type.count // 2)
    mask, shift = pairs([2**32 - 1] * pairs.count), pairs([32] * pairs.count)
    operands = [builder.bitcast(operand, pairs) for operand in (left, right)]
    even = builder.mul(*(builder.and_(operand, mask) for operand in operands))
    odd = builder.mul(*(builder.lshr(operand, shift) for operand in operands))
    indices = ir.VectorType(_I32, count)([index | 1 | count * (index % 2) for index in range(count)])
    return builder.shuffle_vector(builder.bitcast(even, left.type), builder.bitcast(odd, left.type), indices)


@intrinsic
def load_halves(_: Any, address: Any) -> Any:
    """The upper and the lower halves of BATCH words."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves = builder.load(builder.inttoptr(arguments[0], ir.VectorType(_I32, 2 * BATCH).as_pointer()), align=8)
        vectors = [_shuffle(builder, halves, list(range(first, 2 * BATCH, 2))) for first in (1, 0)]
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(LanesType(32, BATCH), 2)(types.int64), generate


def _get_pointer(context: Any, builder: Any, array: Any, arguments: Any, value_type: Any) -> Any:
    data = context.make_array(array)(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), value_type.as_pointer())


@intrinsic
def load_lanes(_: Any, array: Any, index: Any) -> Any:
    """BATCH integers from a flat index of a contiguous array on."""
    lanes = LanesType(array.dtype.bitwidth, BATCH)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, array, arguments, lanes.vector), align=1)

    return lanes(array, types.int64), generate


@intrinsic
def store_lanes(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Store an integer, or lanes of them, from a flat index of a contiguous array on, in the array's type."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = _resize(builder, arguments[2], array.dtype.bitwidth)
        builder.store(value, _get_pointer(context, builder, array, arguments, value.type), align=1)

    return types.void(array, types.int64, lanes), generate
