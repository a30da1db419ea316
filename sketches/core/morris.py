"""Packed Morris registers. Register x stands for values[x]; the last register is full and stays so.

Every step rounds a sum at random to one of the two values around it, without bias. For a weight of 1 that is Morris's
step. For larger weights and for merges it has the mean of as many single steps and no more variance (proofs/morris.md).
A rule that is given out[depth, n] writes the values of each key's registers there, just after its update.
"""

import numpy as np

from .arithmetic import generate_word, to_fraction, toss_coin
from .cells import Rows
from .jit import Array, Word, inlined, int64, kernel, uint64
from .packed import TILE, add_to_register, prefetch_registers, read_register


@inlined
def advance_register(values: Array, register: int, amount: float, toss: float) -> int:
    full = values.size - 1
    if register == full:
        return full
    below, start = register, values[uint64(register)]
    gap = values[uint64(register + 1)] - start
    if amount <= gap:
        return register + (toss * gap < amount)
    if amount >= values[full] - start:
        return full
    # Gaps grow, so the first overestimates the number of steps, and the gap at that distance underestimates it.
    above = register + int(min(amount / gap + 2, full - register))
    above = above if values[above] - start > amount else full
    guess = register + int(min(amount / (values[above] - values[above - 1]), above - register))
    below = guess if values[guess] - start <= amount else register
    while above - below > 1:
        middle = (below + above) >> 1
        below, above = (middle, above) if values[middle] - start <= amount else (below, middle)
    gap = values[uint64(below + 1)] - values[uint64(below)]
    return below + (toss * gap < amount - (values[uint64(below)] - start))


@kernel
def compute_thresholds(values: Array) -> Array:
    """For each register, the number of coins, of 53 bits, on which `advance_register` advances it for a weight of 1."""
    thresholds = np.zeros(values.size, np.int64)
    for register in range(values.size - 1):
        threshold = min(int(2.0**53 / (values[register + 1] - values[register])) + 2, 2**53)
        while threshold and advance_register(values, register, 1.0, (threshold - 1) * 2.0**-53) == register:
            threshold -= 1
        thresholds[register] = threshold
    return thresholds


@inlined
def _increment_aligned(registers: Array, first_index: int, columns: Array, tosses: Array, thresholds: Array) -> None:
    for i in range(columns.size):
        index = uint64(first_index) + columns[i]
        registers[index] += tosses[i] < thresholds[registers[index]]


@kernel
def increment_independently(
    packed: Array, bits: int, width: int, thresholds: Array, columns: Array, coins: tuple[Word, int]
) -> None:
    """`add_independently` for weights of 1, in integer arithmetic."""
    address, depth, tosses = int64(packed.ctypes.data), len(columns), np.empty(TILE, np.int64)
    pairs = packed[: packed.size & -2].view(np.uint16)
    for row in range(depth):
        for start in range(0, columns.shape[1], TILE):
            prefetch_registers(packed, bits, row * width, columns[row, start + TILE : start + 2 * TILE])
            tile_columns = columns[row, start : start + TILE]
            for i in range(tile_columns.size):
                tosses[i] = generate_word(uint64(coins[0]), (coins[1] + start + i) * depth + row) >> uint64(11)
            if bits == 16:
                _increment_aligned(pairs, row * width, tile_columns, tosses, thresholds)
            elif bits == 8:
                _increment_aligned(packed, row * width, tile_columns, tosses, thresholds)
            else:
                for i in range(tile_columns.size):
                    index = row * width + tile_columns[i]
                    threshold = thresholds[uint64(read_register(address, bits, index))]
                    add_to_register(address, bits, index, int64(tosses[i] < threshold))


@kernel
def add_independently(
    packed: Array,
    bits: int,
    width: int,
    values: Array,
    columns: Array,
    weights: Array,
    coins: tuple[Word, int],
    out: Array | None,
) -> None:
    """Advance each of a key's registers on a coin of its own. `coins` is their key and the first update's ordinal."""
    address, depth = int64(packed.ctypes.data), len(columns)
    tosses, amounts = np.empty(TILE, np.uint64), weights.astype(np.float64)
    for row in range(depth):
        for start in range(0, weights.size, TILE):
            prefetch_registers(packed, bits, row * width, columns[row, start + TILE : start + 2 * TILE])
            tile_columns, tile_amounts = columns[row, start : start + TILE], amounts[start : start + TILE]
            for i in range(tile_columns.size):  # In a loop of their own, the coins vectorise.
                tosses[i] = generate_word(uint64(coins[0]), (coins[1] + start + i) * depth + row)
            for i in range(tile_columns.size):
                index = row * width + tile_columns[i]
                register = read_register(address, bits, index)
                advanced = advance_register(values, register, tile_amounts[i], to_fraction(tosses[i]))
                add_to_register(address, bits, index, advanced - register)
                if out is not None:
                    out[row, start + i] = values[uint64(advanced)]


@kernel
def add_conservatively(
    packed: Array,
    bits: int,
    width: int,
    values: Array,
    columns: Rows,
    weights: Array,
    coins: tuple[Word, int],
    out: Array | None,
) -> None:
    """Advance a key's smallest register on one coin, and raise its other registers to that."""
    address, depth = int64(packed.ctypes.data), len(columns)
    for start in range(0, weights.size, TILE):
        for row in range(depth):
            prefetch_registers(packed, bits, row * width, columns[row][start + TILE : start + 2 * TILE])
        for i in range(uint64(start), uint64(min(start + TILE, weights.size))):
            minimum = values.size
            for row in range(depth):
                minimum = min(minimum, read_register(address, bits, row * width + columns[row][i]))
            target = advance_register(
                values, minimum, float(weights[i]), toss_coin(uint64(coins[0]), coins[1] + int64(i))
            )
            if target > minimum:
                for row in range(depth):
                    index = row * width + columns[row][i]
                    add_to_register(address, bits, index, max(0, target - read_register(address, bits, index)))
            if out is not None:
                for row in range(depth):
                    out[row, i] = values[uint64(read_register(address, bits, row * width + columns[row][i]))]


@kernel
def merge_registers(
    packed: Array, other: Array, bits: int, count: int, values: Array, coin_key: Word, one_coin: bool
) -> None:
    """Conservative tables need `one_coin`: later updates would absorb the rounding up of a key's higher registers."""
    address = int64(packed.ctypes.data)
    for index in range(count):
        register, other_register = (
            read_register(address, bits, index),
            read_register(int64(other.ctypes.data), bits, index),
        )
        toss = toss_coin(uint64(coin_key), 0 if one_coin else index)
        merged = advance_register(values, max(register, other_register), values[min(register, other_register)], toss)
        add_to_register(address, bits, index, merged - register)
