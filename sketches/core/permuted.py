"""The default hash family: a seeded permutation of the fingerprint, then pair-multiply-shift (proofs/hash_families.md).

Row r of `parameters` is the permutation's word and three words of its own. Up to MAX_NARROW_WIDTH columns, everything
is 32-bit arithmetic, in which a vector has twice the lanes. AVX2 and NEON also have no 64-bit product.
"""

import numpy as np

from .arithmetic import HALF
from .intrinsics import count_ones, prefetch
from .jit import Array, Word, inlined, int64, kernel, uint64
from .lanes import (
    BATCH,
    Lanes,
    add32,
    add64,
    load_halves,
    load_lanes,
    multiply32,
    multiply64,
    multiply_high32,
    shift_right32,
    shift_right64,
    store_lanes,
    xor32,
)

MAX_NARROW_WIDTH = 2**14  # Narrow rows have 17 independent bits, so collisions exceed 1 / width by under 0.4%.
MULTIPLIERS = 0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F, 0x165667B1  # Odd, from MurmurHash3 and xxHash.
_TILE_SIZE = 512  # Stays in the first-level cache while every row reads it.


@inlined
def _permute_halves(high: Lanes, low: Lanes, secret: Word) -> tuple[Lanes, Lanes]:
    """Each round replaces one half, invertibly given the other."""
    low, high = add32(low, secret), add32(high, secret >> HALF)
    for multiplier in MULTIPLIERS:
        product = multiply32(xor32(high, low), multiplier)
        high, low = low, xor32(product, shift_right32(product, 16))
    return high, low


@inlined
def _compute_value(a: Word, b: Word, c: Word, high: Lanes, low: Lanes, is_wide: bool) -> Lanes:
    if is_wide:  # The shift by 0 converts the lanes to 32 bits.
        return shift_right32(shift_right64(add64(multiply64(add64(a, high), add64(b, low)), c), HALF), 0)
    tops = multiply32(add32(b, shift_right32(high, 16)), add32(b >> HALF, shift_right32(low, 16)))
    return add32(add32(multiply32(add32(a, high), add32(a >> HALF, low)), tops), c)


@inlined
def hash_key(parameters: Array, fingerprint: Word, width: int, columns: Array, index: int) -> None:
    """Write a key's column in every row to `columns[:, index]`."""
    high, low = _permute_halves(fingerprint >> HALF, fingerprint, parameters[0, 0])
    for row in range(len(parameters)):
        if row and parameters[row, 0] != parameters[row - 1, 0]:
            high, low = _permute_halves(fingerprint >> HALF, fingerprint, parameters[row, 0])
        a, b, c = parameters[row, 1], parameters[row, 2], parameters[row, 3]
        columns[row, index] = multiply_high32(_compute_value(a, b, c, high, low, width > MAX_NARROW_WIDTH), width)


@inlined
def _permute_tile(address: int, size: int, secret: Word, halves: Array) -> None:
    for i in range(0, size, BATCH):
        prefetch(address + 8 * (i + _TILE_SIZE))
        prefetch(address + 8 * (i + _TILE_SIZE) + 64)
        high, low = load_halves(address + 8 * i)
        high, low = _permute_halves(high, low, secret)
        store_lanes(halves, i, high)
        store_lanes(halves, _TILE_SIZE + i, low)


@inlined
def _hash_tile(words: Array, halves: Array, size: int, width: int, is_wide: bool, columns: Array, start: int) -> None:
    a, b, c, shift = words[1], words[2], words[3], HALF - count_ones(uint64(width - 1))
    for i in range(0, size, BATCH):
        value = _compute_value(a, b, c, load_lanes(halves, i), load_lanes(halves, _TILE_SIZE + i), is_wide)
        if width > 1 and width & (width - 1) == 0:  # The same result, without a multiplication.
            store_lanes(columns, start + i, shift_right32(value, shift))
        else:
            store_lanes(columns, start + i, multiply_high32(value, width))


@kernel
def permuted_multiply_shift(parameters: Array, fingerprints: Array, width: int) -> Array:
    count, fingerprints = fingerprints.size, np.ascontiguousarray(fingerprints)
    columns, halves = np.empty((len(parameters), count), np.uint32), np.empty(2 * _TILE_SIZE, np.uint32)
    end = count - count % BATCH
    for start in range(0, end, _TILE_SIZE):
        size = min(_TILE_SIZE, end - start)
        for row in range(len(parameters)):
            if row == 0 or parameters[row, 0] != parameters[row - 1, 0]:  # The rows of one draw share the permutation.
                _permute_tile(int64(fingerprints.ctypes.data) + 8 * start, size, parameters[row, 0], halves)
            if width > MAX_NARROW_WIDTH:  # A constant argument leaves the other branch out of the loop.
                _hash_tile(parameters[row], halves, size, width, True, columns, row * count + start)
            else:
                _hash_tile(parameters[row], halves, size, width, False, columns, row * count + start)
    for index in range(end, count):
        hash_key(parameters, fingerprints[index], width, columns, index)
    return columns
