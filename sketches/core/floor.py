"""Conservative update on blocks of 512 bits, whose cells are variable-length codes of their excess over a floor.

Conservative update keeps most cells of a crowded table near one level. A block stores that level once, as its floor,
and a cell at the floor takes one bit. A key has a block in every row, and one of 224 slots in that block. At `level`
0 to 5 the block has 224 >> level cells, and a slot reads cell `slot >> level`. From the lowest bit, a block is:

    | header | the cells' prefixes, ascending | zeros | the cells' fields, descending | floor |

A cell is the exponential Golomb code of order k of its excess e. If e + 2^k has k + c + 1 bits, the prefix is c ones
and a zero, and the field is the lower k + c bits. Prefixes and fields are stored apart, so one select operation finds
both: the ones before a cell's zero are also the extra bits of the fields up to it.

An update has three paths. Most change a field in place. If the code lengthens, one vector operation makes room. If the
block is full, `_store_values` encodes it again: it raises the floor, and with it the lowest cells, or else joins
adjacent cells at their maximum. No slot ever falls (proofs/floor.md).

A block of zeros is empty. Other kernels assume that `find_invalid_block` accepts the blocks.
"""

import numpy as np

from .cells import CACHED_BYTES
from .floor_bits import (
    BLOCK_BITS,
    BLOCK_WORDS,
    Pointer,
    compute_bit_length,
    count_trailing_zeros,
    expect_false,
    make_mask,
    read_bits,
    select_zero,
    spread_bits,
    toggle_bits,
)
from .intrinsics import as_uint64_pointer, count_ones, prefetch
from .jit import Array, Word, inlined, int64, kernel, uint64

SLOTS = 224
MAX_LEVEL = 5
HEADER_BITS = 23  # The level (3), the order (6), the floor's bit length (6), and the ones in all prefixes (8).
MIN_KEPT_CELLS = 32  # A floor rises above a cell only if this many cells are at or above the new floor.
_ONES_SHIFT = 15
_RESERVE_BITS = 8  # Left free when an update encodes a block again, so that the next update does not.
_TILE = 32  # Keys whose blocks are prefetched together.

type Cell = tuple[int, int, int, int]  # The value, the code e + 2^k, the field's position, and the prefix's zero.


def compute_min_cell_count(total: int) -> int:
    """No block has fewer cells, while no count is above `total`."""
    cell_counts = (SLOTS >> level for level in range(MAX_LEVEL + 1))
    return next(count for count in cell_counts if HEADER_BITS + count * (total.bit_length() + 1) <= BLOCK_BITS)


@inlined
def _get_address(blocks: Array, row: int, column: int) -> int:
    return int64(blocks.ctypes.data) + 8 * BLOCK_WORDS * (int64(row) * blocks.shape[1] + int64(column))


@inlined
def _get_block(blocks: Array, row: int, column: int) -> Pointer:
    return as_uint64_pointer(_get_address(blocks, row, column))


@inlined
def _prefetch_tile(blocks: Array, columns: Array, row: int, first_key: int) -> None:
    if blocks.nbytes >= CACHED_BYTES:
        for column in columns[row, first_key : first_key + _TILE]:
            prefetch(_get_address(blocks, row, column))
            prefetch(_get_address(blocks, row, column) + 8 * BLOCK_WORDS - 1)  # It may span two cache lines.


@inlined
def _read_header(block: Pointer) -> tuple[int, int, int, int]:
    """The level, the order, the floor's bit length, and the number of ones in all prefixes."""
    header = int64(block[0])
    return header & 7, header >> 3 & 63, header >> 9 & 63, header >> _ONES_SHIFT & 255


@inlined
def _read_floor(block: Pointer) -> int:
    return int64(block[BLOCK_WORDS - 1] >> uint64(1) >> uint64(63 - _read_header(block)[2]))


@inlined
def _count_used_bits(cell_count: int, order: int, floor_bits: int, one_count: int) -> int:
    return HEADER_BITS + cell_count * (order + 1) + 2 * one_count + floor_bits


@inlined
def _read_code(block: Pointer, position: int, field_bits: int) -> Word:
    return (read_bits(block, position) & make_mask(field_bits)) | uint64(1) << uint64(field_bits & 63)


@inlined
def _read_cell(block: Pointer, slot: int) -> Cell:
    level, order, floor_bits, _ = _read_header(block)
    cell = int64(slot) >> level
    zero, run_length = select_zero(block, cell + int64(count_ones(~block[0] & make_mask(HEADER_BITS))))
    one_count = zero - HEADER_BITS - cell
    prefix_ones = min(run_length, one_count)  # The header may end with ones.
    position = BLOCK_BITS - floor_bits - (cell + 1) * order - one_count
    code = int64(_read_code(block, position, order + prefix_ones))
    return _read_floor(block) - (1 << order) + code, code, position, zero


@inlined
def _decode_block(block: Pointer, values: Array) -> int:
    """Write the value of every cell into `values`, and return their number."""
    level, order, floor_bits, _ = _read_header(block)
    cell_count, cell = SLOTS >> level, 0
    for index in range(BLOCK_WORDS):  # First the positions of the zeros, which is a loop with a short dependency chain.
        zeros = ~block[index] & ~make_mask(HEADER_BITS if index == 0 else 0)
        for _ in range(min(int64(count_ones(zeros)), cell_count - cell)):
            values[uint64(cell)] = 64 * index + count_trailing_zeros(zeros)
            zeros, cell = zeros & (zeros - uint64(1)), cell + 1
    offset, position, previous_zero = _read_floor(block) - (1 << order), BLOCK_BITS - floor_bits, HEADER_BITS - 1
    for index in range(uint64(cell_count)):
        field_bits, previous_zero = order + values[index] - previous_zero - 1, values[index]
        position -= field_bits
        values[index] = offset + int64(_read_code(block, position, field_bits))
    return cell_count


@inlined
def _compute_code(value: int, floor: int, order: int) -> Word:
    return uint64(max(value - floor, 0)) + (uint64(1) << uint64(order))


@inlined
def _encode_block(block: Pointer, values: Array, level: int, floor: int, order: int) -> None:
    """Overwrite a block with values that fit in it. Those below the floor become the floor."""
    floor_bits, cell_count = compute_bit_length(floor), SLOTS >> level
    for index in range(BLOCK_WORDS):
        block[index] = 0
    zero, position = HEADER_BITS - 1, BLOCK_BITS - floor_bits
    toggle_bits(block, position, uint64(floor))
    for cell in range(uint64(cell_count)):
        code = _compute_code(values[cell], floor, order)
        field_bits = compute_bit_length(code) - 1
        position -= field_bits
        toggle_bits(block, position, code & make_mask(field_bits))
        zero += field_bits - order + 1
        block[zero >> 6 & 7] |= uint64(1) << uint64(zero & 63)
    for start in range(HEADER_BITS, zero + 1, 63):  # The loop above set the prefixes' zeros, so invert them.
        toggle_bits(block, start, make_mask(min(zero + 1 - start, 63)))
    one_count = zero + 1 - HEADER_BITS - cell_count
    block[0] |= uint64(level | order << 3 | floor_bits << 9 | one_count << _ONES_SHIFT)


@inlined
def _measure_encoding(values: Array, cell_count: int, floor: int, order: int) -> int:
    code_bits = 0
    for cell in range(uint64(cell_count)):
        code_bits += compute_bit_length(_compute_code(values[cell], floor, order))
    return _count_used_bits(cell_count, order, compute_bit_length(floor), code_bits - cell_count * (order + 1))


@inlined
def _choose_order(values: Array, cell_count: int, floor: int, order: int) -> tuple[int, int]:
    """Descend from `order` to a local minimum of the size. Return that order, the higher in a tie, and the size."""
    first_order, size = order, _measure_encoding(values, cell_count, floor, order)
    for step in (-1, 1):
        while 0 <= order + step <= 63:
            next_size = _measure_encoding(values, cell_count, floor, order + step)
            if next_size > size - (step < 0):
                break
            order, size = order + step, next_size
        if order != first_order:
            break
    return order, size


@inlined
def _count_at_least(values: Array, cell_count: int, threshold: Word) -> int:
    count = 0
    for cell in range(uint64(cell_count)):
        count += uint64(values[cell]) >= threshold
    return count


@inlined
def _join_cells(values: Array, level: int) -> None:
    """Turn the values of this level into those of the next."""
    for cell in range(uint64(SLOTS >> (level + 1))):
        values[cell] = max(values[cell + cell], values[cell + cell + uint64(1)])


@kernel
def _store_values(address: int, values: Array, level: int, order: int, max_bits: int) -> None:
    """Encode the cells of this level, or upper bounds on them, into the block at `address`."""
    while True:
        cell_count, minimum, maximum = SLOTS >> level, values[0], values[0]
        for cell in range(uint64(cell_count)):
            minimum, maximum = min(minimum, values[cell]), max(maximum, values[cell])
        floor, step = minimum, uint64(1) << uint64(max(order - 2, 0))
        while True:
            order, size = _choose_order(values, cell_count, floor, order)
            # At level 0 the cells take so many bits that joining them costs less accuracy than a higher floor.
            if size <= max_bits or level == 0:
                break
            if _count_at_least(values, cell_count, uint64(minimum) + step) < MIN_KEPT_CELLS:
                break
            floor, step = minimum + int64(step), step + step
        if size > max_bits:  # Fixed-width cells, on which the guarantee relies. They always fit at the last level.
            if _count_used_bits(cell_count, compute_bit_length(maximum), 0, 0) > BLOCK_BITS:
                _join_cells(values, level)
                level += 1
                continue
            floor, order = 0, compute_bit_length(maximum)
        _encode_block(as_uint64_pointer(address), values, level, floor, order)
        return


@inlined
def _raise_cell(block: Pointer, cell: Cell, target: int) -> bool:
    """Raise a cell to at least `target`. If the block has no room for that, change nothing and return False."""
    value, code, position, zero = cell
    new_code = uint64(code + max(target - value, 0))
    changed_bits = new_code ^ uint64(code)
    if expect_false(changed_bits > uint64(code)):  # The leading one has moved.
        growth = compute_bit_length(new_code) - compute_bit_length(code)
        level, order, floor_bits, one_count = _read_header(block)
        if _count_used_bits(SLOTS >> level, order, floor_bits, one_count + growth) > BLOCK_BITS:
            return False
        spread_bits(block, zero, HEADER_BITS + (SLOTS >> level) + one_count, position, growth)
        toggle_bits(block, zero, make_mask(growth))
        block[0] += uint64(growth << _ONES_SHIFT)
        changed_bits, position = new_code ^ uint64(code << growth), position - growth
    toggle_bits(block, position, changed_bits)
    return True


@inlined
def _read_slot(blocks: Array, columns: Array, slots: Array, row: int, key: Word) -> Cell:
    return _read_cell(_get_block(blocks, row, columns[row, key]), slots[row, key])


@inlined
def read_minimum(blocks: Array, columns: Array, slots: Array, key: Word) -> int:
    minimum = 2**63 - 1
    for row in range(len(blocks)):
        minimum = min(minimum, _read_slot(blocks, columns, slots, row, key)[0])
    return minimum


@kernel
def _raise_rows(blocks: Array, columns: Array, slots: Array, key: Word, target: int, values: Array) -> None:
    """Raise each of a key's slots to at least `target`, and encode a block again if it is full."""
    for row in range(len(blocks)):
        address = _get_address(blocks, row, columns[row, key])
        block = as_uint64_pointer(address)
        if expect_false(not _raise_cell(block, _read_cell(block, slots[row, key]), target)):
            level, order, _, _ = _read_header(block)
            _decode_block(block, values)
            values[int64(slots[row, key]) >> level] = target
            _store_values(address, values, level, order, BLOCK_BITS - _RESERVE_BITS)


@inlined
def _add_key_to_two_rows(blocks: Array, columns: Array, slots: Array, key: Word, weight: int) -> tuple[int, bool]:
    """The fast path, which reads each cell once. Return the target, and whether both blocks had room for it."""
    first, second = _get_block(blocks, 0, columns[0, key]), _get_block(blocks, 1, columns[1, key])
    first_cell, second_cell = _read_cell(first, slots[0, key]), _read_cell(second, slots[1, key])
    target = min(first_cell[0], second_cell[0]) + weight
    return target, _raise_cell(first, first_cell, target) and _raise_cell(second, second_cell, target)


@kernel
def add_conservatively(blocks: Array, columns: Array, slots: Array, weights: Array) -> None:
    """Raise each of a key's slots to its minimum plus the weight, so no slot falls below the key's count."""
    values = np.empty(SLOTS, np.int64)
    for first in range(0, weights.size, _TILE):
        for row in range(len(blocks)):
            _prefetch_tile(blocks, columns, row, first + _TILE)
        for key in range(uint64(first), uint64(min(first + _TILE, weights.size))):
            if len(blocks) == 2:
                target, is_raised = _add_key_to_two_rows(blocks, columns, slots, key, weights[key])
            else:
                target, is_raised = read_minimum(blocks, columns, slots, key) + weights[key], False
            if expect_false(not is_raised):
                _raise_rows(blocks, columns, slots, key, target, values)


@kernel
def add_and_estimate(blocks: Array, columns: Array, slots: Array, weights: Array) -> Array:
    """`add_conservatively`, which also returns each key's minimum just after its update. A join can raise that."""
    values, estimates = np.empty(SLOTS, np.int64), np.empty(weights.size, np.int64)
    for key in range(uint64(weights.size)):
        _raise_rows(blocks, columns, slots, key, read_minimum(blocks, columns, slots, key) + weights[key], values)
        estimates[key] = read_minimum(blocks, columns, slots, key)
    return estimates


@kernel
def gather_cells(blocks: Array, columns: Array, slots: Array) -> Array:
    """cells[depth, n]: the value of each key's slot in every row."""
    cells = np.empty(columns.shape, np.int64)
    for row in range(len(blocks)):
        for first in range(0, columns.shape[1], _TILE):
            _prefetch_tile(blocks, columns, row, first + _TILE)
            for key in range(uint64(first), uint64(min(first + _TILE, columns.shape[1]))):
                cells[row, key] = _read_slot(blocks, columns, slots, row, key)[0]
    return cells


@inlined
def _is_empty(block: Pointer) -> bool:
    bits = uint64(0)
    for index in range(BLOCK_WORDS):
        bits |= block[index]
    return bits == 0


@kernel
def merge_blocks(blocks: Array, others: Array) -> None:
    """Raise each slot to at least its sum with the same slot of the others."""
    values = np.empty((2, SLOTS), np.int64)
    for row in range(len(blocks)):
        for column in range(blocks.shape[1]):
            pair = _get_block(blocks, row, column), _get_block(others, row, column)
            if _is_empty(pair[0]) or _is_empty(pair[1]):  # Encoding a full block again could raise its floor.
                blocks[row, column] |= others[row, column]
                continue
            headers = _read_header(pair[0]), _read_header(pair[1])
            level, order = max(headers[0][0], headers[1][0]), max(headers[0][1], headers[1][1])
            for side in range(2):
                _decode_block(pair[side], values[side])
                for finer_level in range(headers[side][0], level):
                    _join_cells(values[side], finer_level)
            for cell in range(SLOTS >> level):
                values[0, cell] += values[1, cell]
            _store_values(_get_address(blocks, row, column), values[0], level, order, BLOCK_BITS)


@kernel
def expand_blocks(blocks: Array) -> Array:
    """table[depth, 224 * blocks]: the value of every slot."""
    table, values = np.empty((len(blocks), blocks.shape[1] * SLOTS), np.int64), np.empty(SLOTS, np.int64)
    for row in range(len(blocks)):
        for column in range(blocks.shape[1]):
            block = _get_block(blocks, row, column)
            _decode_block(block, values)
            level = _read_header(block)[0]
            for slot in range(SLOTS):
                table[row, column * SLOTS + slot] = values[slot >> level]
    return table


@kernel
def compute_row_statistics(blocks: Array) -> tuple[Array, Array, Array]:
    """For each row: how many cells it has, how many of its slots are not zero, and its maximum value."""
    cells, filled, maximum = np.zeros((3, len(blocks)), np.int64)
    values = np.empty(SLOTS, np.int64)
    for row in range(len(blocks)):
        for column in range(blocks.shape[1]):
            cell_count = _decode_block(_get_block(blocks, row, column), values)
            cells[row] += cell_count
            filled[row] += _count_at_least(values, cell_count, uint64(1)) * (SLOTS // cell_count)
            maximum[row] = max(maximum[row], values[:cell_count].max())
    return cells, filled, maximum


@kernel
def find_invalid_block(blocks: Array) -> int:
    """The flat index of the first block that is not the encoding of its own values, or -1."""
    values, encoded = np.zeros(SLOTS, np.int64), np.empty((1, 1, BLOCK_WORDS), np.uint64)
    for row in range(len(blocks)):
        for column in range(blocks.shape[1]):
            block = _get_block(blocks, row, column)
            (level, order, _, _), floor = _read_header(block), _read_floor(block)
            cell_count = _decode_block(block, values)
            _encode_block(_get_block(encoded, 0, 0), values, level, floor, order)
            is_valid = level <= MAX_LEVEL and _measure_encoding(values, cell_count, floor, order) <= BLOCK_BITS
            for cell in range(cell_count):
                is_valid &= values[cell] >= floor
            for index in range(BLOCK_WORDS):
                is_valid &= encoded[0, 0, index] == block[index]
            if not is_valid:
                return row * blocks.shape[1] + column
    return -1
