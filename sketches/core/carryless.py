"""Products of polynomials over GF(2), by the processor's instruction where it has one."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .arithmetic import HALF, LOW_HALF
from .jit import Word, inlined, uint64
from .lanes import broadcast, call_intrinsic

_EVERY_FOURTH_BIT = uint64(0x1111111111111111)


@inlined
def _multiply_halves(left: Word, right: Word) -> Word:
    """Multiply the lower 32 bits of each. Spacing the bits four apart keeps the carries separate."""
    product = uint64(0)
    for offset in range(4):
        terms = uint64(0)
        for left_offset in range(4):
            left_bits = left & LOW_HALF & _EVERY_FOURTH_BIT << uint64(left_offset)
            terms ^= left_bits * (right & LOW_HALF & _EVERY_FOURTH_BIT << uint64((offset - left_offset) & 3))
        product |= terms & _EVERY_FOURTH_BIT << uint64(offset)
    return product


@inlined
def multiply_portably(left: Word, right: Word) -> tuple[Word, Word]:
    """`multiply_polynomials` by Karatsuba's method, in operations that every processor vectorises."""
    high, low = _multiply_halves(left >> HALF, right >> HALF), _multiply_halves(left, right)
    middle = _multiply_halves(left ^ left >> HALF, right ^ right >> HALF) ^ high ^ low
    return high ^ middle >> HALF, low ^ middle << HALF


@intrinsic
def _multiply_by_instruction(_: Any, left: Any, right: Any) -> Any:
    """Return whether the target has PCLMULQDQ, as a constant, and if so the product's upper and lower words."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_supported, words = "+pclmul" in context.codegen().magic_tuple()[2].split(","), arguments
        if is_supported:
            left, right = (broadcast(builder, argument, 2) for argument in arguments)
            product = call_intrinsic(builder, "x86.pclmulqdq", left.type, left, right, ir.IntType(8)(0))
            words = [builder.extract_element(product, ir.IntType(32)(index)) for index in (1, 0)]
        return context.make_tuple(builder, signature.return_type, [ir.IntType(1)(is_supported), *words])

    return types.Tuple([types.boolean, types.uint64, types.uint64])(types.uint64, types.uint64), generate


@inlined
def multiply_polynomials(left: Word, right: Word) -> tuple[Word, Word]:
    """The upper and the lower 64 coefficients of the product."""
    is_supported, high, low = _multiply_by_instruction(left, right)
    return (high, low) if is_supported else multiply_portably(left, right)
