"""Conservative update on 64-bit words that each hold as many counters as their values leave room for.

A key has a word in every row, and one of 32 slots in that word. A word distributes its slots among 1 to 28 cells, and a
slot reads its cell's value. The top byte names a format (compact_formats.py). The other 56 bits are, from the lowest:

    | a flag for each cell | the cells: narrow or, where flagged, wide | unused | a base: wide |

A format fixes the number of cells, the narrow width, and whether there are flags and a base. The wide fields share the
bits that are left, so a cell is found without a loop. Its value is its field plus the base.
Flags serve skewed streams, where a few cells are far above their neighbours. The base serves long flat ones, where
conservative update keeps all cells near one floor. A word whose top bit is set is a single cell of 63 bits.

When a value outgrows its field, the word is written again in the first format that holds its values exactly. Only if
there is none are neighbouring cells joined, at the larger of their values. So no slot ever falls, and none is above
what a plain 64-bit counter in the word's place would hold (proofs/compact.md). Writing a word again costs several
ordinary updates, and is most frequent while a table first fills.

Joining cells on overflow is from SALSA (Ben Basat et al., 2021, arXiv 2102.12531). Sublime (Eslami et al., 2026, arXiv
2603.14190) lengthens short cells within their cache line. Here the unit is a word, so that a change is one aligned
store, and the worst case is that of a plain table of the same size.

Any 64 bits are a valid word. A word's content indexes only the format tables, by its top byte, and they have 256 rows.
"""

import numpy as np

from .cells import Rows, compute_shortfall, prefetch_key_cells
from .cells import gather_cells as gather_words
from .compact_formats import (
    BASE_SHIFT,
    BASED,
    CELL,
    CELLS,
    EXTRA,
    FIRST_OF_SIZE,
    FLAGS,
    FORM,
    LAYOUTS,
    MIN_CELL,
    NARROW,
    PAYLOAD_BITS,
    SLOTS,
    SPARE,
    START,
    WHOLE,
)
from .floor_bits import expect_false
from .intrinsics import count_ones
from .jit import Array, Word, inlined, int64, kernel, uint64

_TOP_BIT = -(2**63)
_PAYLOAD = 2**PAYLOAD_BITS - 1


@inlined
def _get_format(word: int) -> Word:
    return uint64(word) >> uint64(PAYLOAD_BITS)


@inlined
def _get_layout(form: Word, row: int, index: int) -> int:
    return int64(LAYOUTS[uint64(form), uint64(row), uint64(index)])


@inlined
def _make_mask(bits: int) -> int:
    return ~(-1 << bits)


@inlined
def _get_extra_bits(form: Word, flags: int) -> int:
    return _get_layout(form, EXTRA, count_ones(flags))


@inlined
def _compute_start_bit(form: Word, flags: int, extra: int, slot: int) -> int:
    return _get_layout(form, START, slot) + int64(count_ones(flags & _make_mask(_get_layout(form, CELL, slot)))) * extra


@inlined
def decode_slot(word: int, slot: int) -> tuple[int, int, int]:
    """A slot's value, the maximum value that its field can represent, and the field's first bit."""
    form = _get_format(word)
    flags = word & _make_mask(_get_layout(form, FORM, FLAGS))
    extra, base = _get_extra_bits(form, flags), (word & _PAYLOAD) >> _get_layout(form, BASE_SHIFT, count_ones(flags))
    start = _compute_start_bit(form, flags, extra, slot)
    mask = _make_mask(_get_layout(form, FORM, NARROW) + (flags >> _get_layout(form, CELL, slot) & 1) * extra)
    return base + (word >> start & mask), base + mask, start


@inlined
def _decode_value(word: int, slot: int) -> int:
    return decode_slot(word, slot)[0]


@inlined
def _join_cells(values: Array, coarser: Word) -> None:
    """Give each pair of cells that the format before this one kept separate the larger of their values."""
    partner_offset = uint64(_get_layout(coarser - uint64(1), FORM, MIN_CELL))
    for slot in range(uint64(SLOTS)):
        joined = _get_layout(coarser, CELL, slot) == _get_layout(coarser, CELL, slot ^ partner_offset)
        values[slot] = max(values[slot], values[slot ^ partner_offset] * joined)


@inlined
def _assemble_word(values: Array, form: Word, flags: int, base: int) -> int:
    word = int64(form) << PAYLOAD_BITS | base << _get_layout(form, BASE_SHIFT, count_ones(flags)) | flags
    extra = _get_extra_bits(form, flags)
    for slot in range(values.size):  # With a constant length, such loops are unrolled instead of vectorised.
        word |= (values[slot] - base) << _compute_start_bit(form, flags, extra, slot)
    return word


@inlined
def _pack_word(values: Array, form: Word) -> int:
    """The first word that holds these slots, from the cells of this format on, after the fewest joins."""
    form = uint64(FIRST_OF_SIZE[form])
    while form < WHOLE:
        cells, minimum, maximum = _get_layout(form, FORM, CELLS), values[0], values[0]
        for slot in range(values.size):
            minimum, maximum = min(minimum, values[slot]), max(maximum, values[slot])
        while _get_layout(form, FORM, CELLS) == cells:
            narrow, base = _get_layout(form, FORM, NARROW), minimum * _get_layout(form, FORM, BASED)
            needed = max(maximum - base, base)
            if needed >> (narrow + _get_layout(form, FORM, SPARE)) == 0:  # Rejects most without reading each slot.
                flags = 0
                for slot in range(values.size):
                    flags |= int64(values[slot] > base + _make_mask(narrow)) << _get_layout(form, CELL, slot)
                has_flag_bits = flags >> _get_layout(form, FORM, FLAGS) == 0
                if has_flag_bits and needed >> (narrow + _get_extra_bits(form, flags)) == 0:
                    return _assemble_word(values, form, flags, base)
            form += uint64(1)
        _join_cells(values, form)
    return _TOP_BIT | values[0]


@kernel
def _repack_on_overflow(word: int, raised: int, target: int, values: Array) -> int:
    """The word with one slot raised beyond the range of its field."""
    form = _get_format(word)
    cell = _get_layout(form, CELL, raised)
    for slot in range(values.size):
        values[slot] = max(_decode_value(word, slot), target * (_get_layout(form, CELL, slot) == cell))
    return _pack_word(values, form)


@inlined
def read_minimum(words: Array, columns: Rows, slots: Array, key: Word) -> int:
    minimum = 2**63 - 1
    for row in range(len(columns)):
        minimum = min(minimum, _decode_value(words[row, columns[row][key]], slots[row, key]))
    return minimum


@inlined
def _add_key(words: Array, columns: Rows, slots: Array, key: Word, weight: int, decoded: Array, values: Array) -> None:
    minimum = 2**63 - 1
    for row in range(len(columns)):
        value, limit, start = decode_slot(words[row, columns[row][key]], slots[row, key])
        decoded[3 * row], decoded[3 * row + 1], decoded[3 * row + 2], minimum = value, limit, start, min(minimum, value)
    target = minimum + weight
    for row in range(len(columns)):
        column = columns[row][key]
        value, limit, start = decoded[3 * row], decoded[3 * row + 1], decoded[3 * row + 2]
        if expect_false(target > limit):
            words[row, column] = _repack_on_overflow(words[row, column], slots[row, key], target, values)
        else:
            words[row, column] += compute_shortfall(value, target) << start


@kernel
def add_conservatively(words: Array, columns: Rows, slots: Array, weights: Array) -> None:
    """Raise each of a key's slots to its minimum plus the weight, so no slot falls below the key's count."""
    values, decoded = np.empty(SLOTS, np.int64), np.empty(3 * len(columns), np.int64)
    for key in range(uint64(weights.size)):
        prefetch_key_cells(words, columns, key)
        _add_key(words, columns, slots, key, weights[key], decoded, values)


@kernel
def add_and_estimate(words: Array, columns: Rows, slots: Array, weights: Array) -> Array:
    """`add_conservatively`, which also returns each key's minimum just after its update. A join can raise that."""
    values, decoded = np.empty(SLOTS, np.int64), np.empty(3 * len(columns), np.int64)
    estimates = np.empty(weights.size, np.int64)
    for key in range(uint64(weights.size)):
        _add_key(words, columns, slots, key, weights[key], decoded, values)
        estimates[key] = read_minimum(words, columns, slots, key)
    return estimates


@kernel
def gather_cells(words: Array, columns: Array, slots: Array) -> Array:
    """cells[depth, n]: the value of each key's slot in every row."""
    cells = gather_words(words, columns, None)
    for row in range(len(words)):
        for key in range(uint64(columns.shape[1])):
            cells[row, key] = _decode_value(cells[row, key], slots[row, key])
    return cells


@kernel
def merge_words(words: Array, others: Array) -> None:
    """Raise each slot to at least its sum with the same slot of the others."""
    values = np.empty(SLOTS, np.int64)
    for row in range(len(words)):
        for column in range(words.shape[1]):
            word, other_word = words[row, column], others[row, column]
            for slot in range(values.size):
                values[slot] = _decode_value(word, slot) + _decode_value(other_word, slot)
            words[row, column] = _pack_word(values, min(_get_format(word), _get_format(other_word)))


@kernel
def expand_words(words: Array) -> Array:
    """table[depth, 32 * words]: the value of every slot."""
    table = np.empty((len(words), words.shape[1] * SLOTS), np.int64)
    for row in range(len(words)):
        for column in range(words.shape[1]):
            for slot in range(SLOTS):
                table[row, column * SLOTS + slot] = _decode_value(words[row, column], slot)
    return table


@kernel
def compute_row_statistics(words: Array) -> tuple[Array, Array, Array]:
    """For each row: how many cells it has, how many of its slots are not zero, and its maximum value."""
    cells, filled, maximum = np.zeros((3, len(words)), np.int64)
    for row in range(len(words)):
        nonzero = row_maximum = 0
        for word in words[row]:
            cells[row] += _get_layout(_get_format(word), FORM, CELLS)
            for slot in range(SLOTS):
                value = _decode_value(word, slot)
                nonzero, row_maximum = nonzero + (value > 0), max(row_maximum, value)
        filled[row], maximum[row] = nonzero, row_maximum
    return cells, filled, maximum
