"""Vector operations on memory. LLVM lowers them to whatever vector instructions the processor has."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .lanes import broadcast, call_intrinsic

WORD_COUNT = 8
_I1, _I8, _I64 = ir.IntType(1), ir.IntType(8), ir.IntType(64)
_WORDS = ir.VectorType(_I64, WORD_COUNT)


def _load_words(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, _WORDS.as_pointer()), align=8)


@intrinsic
def find_word(_: Any, address: Any, word: Any) -> Any:
    """The index of the first of eight words at an address that equals `word`, or 8."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        repeated = broadcast(builder, arguments[1], WORD_COUNT)
        mask = builder.bitcast(builder.icmp_unsigned("==", _load_words(builder, arguments[0]), repeated), _I8)
        return builder.zext(call_intrinsic(builder, "cttz.i8", _I8, mask, _I1(0)), _I64)

    return types.int64(types.int64, types.int64), generate


@intrinsic
def load_minimum(_: Any, address: Any) -> Any:
    """The smallest of eight signed words at an address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call_intrinsic(builder, f"vector.reduce.smin.v{WORD_COUNT}i64", _I64, _load_words(builder, arguments[0]))

    return types.int64(types.int64), generate


@intrinsic
def compute_log2(_: Any, word: Any) -> Any:
    """The index of the highest bit that is set, or 0 for 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(
            _I64(63), call_intrinsic(builder, "ctlz.i64", _I64, builder.or_(arguments[0], _I64(1)), _I1(1))
        )

    return types.int64(types.int64), generate
