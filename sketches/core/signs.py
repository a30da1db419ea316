"""Signs that are exactly 4-wise independent over all 64-bit fingerprints (proofs/signs.md).

The sign of x is the parity of s0 + <s1, x> + <s2, x^3>, with the cube taken in GF(2^64). One cube serves every row, so
a row costs a few bit operations, where a cubic polynomial would cost it three modular products.
"""

import numpy as np

from .arithmetic import HALF, mix_word
from .carryless import multiply_polynomials
from .jit import Array, Word, inlined, int64, kernel, uint64
from .lanes import BATCH, Lanes, add32, and32, load_halves, load_lanes, multiply32, shift_right32, store_lanes, xor32

_TILE_SIZE = 256


@inlined
def _reduce(high: Word, low: Word) -> Word:
    """Reduce a 128-bit polynomial modulo the irreducible t^64 + t^4 + t^3 + t + 1."""
    high ^= high >> uint64(60) ^ high >> uint64(61) ^ high >> uint64(63)
    high ^= high << uint64(1)
    return low ^ high ^ high << uint64(3)


@inlined
def compute_cube(x: Word) -> Word:
    """x^3 in GF(2^64)."""
    return _reduce(*multiply_polynomials(x, _reduce(*multiply_polynomials(x, x))))


@inlined
def _multiply_arrays(left: Array, right: Array, out: Array, size: int, products: Array) -> None:
    """The products of `compute_cube`. The reduction vectorises only in a loop without the instruction."""
    for i in range(size):
        products[2 * i + 1], products[2 * i] = multiply_polynomials(left[i], right[i])
    for i in range(size):
        out[i] = _reduce(products[2 * i + 1], products[2 * i])


@inlined
def _select_bits(mask: Word, high: Lanes, low: Lanes) -> Lanes:
    return xor32(and32(high, mask >> HALF), and32(low, mask))


@inlined
def _compute_sign(words: tuple[Word, Word, Word], halves: tuple[Lanes, Lanes, Lanes, Lanes]) -> Lanes:
    """+1 or -1, from a row's words and the halves of x and of its cube. AVX2 cannot count bits, so they are folded."""
    bits = xor32(_select_bits(words[1], halves[0], halves[1]), _select_bits(words[2], halves[2], halves[3]))
    bits = xor32(bits, words[0] ^ words[0] >> HALF)
    bits = xor32(bits, shift_right32(bits, 1))
    nibble_parities = and32(xor32(bits, shift_right32(bits, 2)), 0x11111111)
    return add32(multiply32(shift_right32(multiply32(nibble_parities, 0x88888888), 31), -2), 1)


@inlined
def compute_key_signs(parameters: Array, fingerprint: Word, signs: Array) -> None:
    """`compute_signs` for one key, into signs[depth, 1]."""
    mixed = mix_word(fingerprint)
    cube = compute_cube(mixed)
    for row in range(len(parameters)):
        words = parameters[row, 0], parameters[row, 1], parameters[row, 2]
        signs[row, 0] = _compute_sign(words, (mixed >> HALF, mixed, cube >> HALF, cube))


@inlined
def _split_words(words: Array, size: int, halves: Array, start: int) -> None:
    for i in range(0, size, BATCH):
        high, low = load_halves(int64(words.ctypes.data) + 8 * i)
        store_lanes(halves, start + i, high)
        store_lanes(halves, start + _TILE_SIZE + i, low)


@kernel
def compute_signs(parameters: Array, fingerprints: Array) -> Array:
    """signs[depth, n] of +1 and -1, from three random words a row."""
    count, signs = fingerprints.size, np.empty((len(parameters), fingerprints.size), np.int8)
    mixed, cubes = np.zeros(_TILE_SIZE, np.uint64), np.zeros(_TILE_SIZE, np.uint64)
    products, halves = np.empty(2 * _TILE_SIZE, np.uint64), np.empty(4 * _TILE_SIZE, np.uint32)
    tile_signs = np.empty(_TILE_SIZE, np.int8)  # The last lanes may lie beyond the end of a row.
    for start in range(0, count, _TILE_SIZE):
        size = min(_TILE_SIZE, count - start)
        for i in range(size):
            mixed[i] = mix_word(fingerprints[uint64(start + i)])
        _multiply_arrays(mixed, mixed, cubes, size, products)
        _multiply_arrays(mixed, cubes, cubes, size, products)
        _split_words(mixed, size, halves, 0)
        _split_words(cubes, size, halves, 2 * _TILE_SIZE)
        for row in range(len(parameters)):
            words = parameters[row, 0], parameters[row, 1], parameters[row, 2]
            for i in range(0, size, BATCH):
                high, low = load_lanes(halves, i), load_lanes(halves, _TILE_SIZE + i)
                cube_high, cube_low = load_lanes(halves, 2 * _TILE_SIZE + i), load_lanes(halves, 3 * _TILE_SIZE + i)
                store_lanes(tile_signs, i, _compute_sign(words, (high, low, cube_high, cube_low)))
            for i in range(size):
                signs[row, uint64(start + i)] = tile_signs[i]
    return signs
