"""Buckets of eight entries, each with a conservative filter for its other keys (proofs/filtered_space_saving.md).

A bucket is 32 words, or four cache lines:

    | 8 fingerprints | 8 upper bounds | 8 missed bounds, of 16 bits | the floor | 104 cells, of 8 bits |

No key without an entry has a count above the floor, or above either of its two cells. A cell holds its distance below
the floor, in units of 2^shift, so 8 bits serve any count, and most updates read neither the floor nor the entries'
bounds. The shift follows the mean weight. Every rounding is upward.

A *location* is a key's bucket, times 2^16, plus the byte offsets of its two cells. Indices come only from hashes and
from searches of eight words, so no content of a bucket can make a kernel leave the array.
"""

import numpy as np

from .cells import CACHED_BYTES
from .hashes import mix_and_split, pair_multiply_shift_column
from .intrinsics import prefetch
from .jit import Array, Word, inlined, int64, kernel, uint64
from .vectors import WORD_COUNT, compute_log2, find_word, load_minimum

type Views = tuple[Array, Array, Array]  # All buckets as int64, as uint16 and as uint8.
ENTRY_COUNT, BUCKET_WORDS, BUCKET_BYTES = WORD_COUNT, 32, 256
UPPER, MISSED, FLOOR, CELLS = 8, 16, 18, 19  # The first word of each field.
SHIFT, CLIPPED_SUM = range(2)  # The fields of `status`.
CELL_COUNT, MAX_DISTANCE = BUCKET_BYTES - 8 * CELLS, 255
MAX_SHIFT, MAX_ORDINAL = 60, 2**61
_CLIP_BITS = 12  # A weight adds at most 4,096 units to CLIPPED_SUM, so that a few huge ones do not coarsen the cells.
_UNIT_BITS = 2  # The mean weight is 4 to 8 units, so rounding it up adds about a tenth.
_MANTISSA_BITS = 10
MAX_MISSED_CODE = 51 << _MANTISSA_BITS  # 2^60, since a floor is at most an eighth of the total.
_PREFETCH_DISTANCE = 16


@inlined
def _encode_missed(bound: int) -> int:
    """Round up to a float with 11 significant bits, which is exact below 2,048."""
    exponent = max(0, compute_log2(bound) - _MANTISSA_BITS)
    return (exponent << _MANTISSA_BITS) + _divide_up(bound, exponent)


@inlined
def _decode_missed(code: Word) -> int:
    exponent = max(0, (int64(code) >> _MANTISSA_BITS) - 1)
    return int64(code) - (exponent << _MANTISSA_BITS) << exponent


@inlined
def _divide_up(value: int, shift: int) -> int:
    return -(-value >> shift)


@inlined
def _locate_key(fingerprint: Word, secret: Array, bucket_count: int) -> Word:
    high, low = mix_and_split(uint64(fingerprint) ^ secret[3])
    bucket = pair_multiply_shift_column(secret[0], secret[1], secret[2], high, low, bucket_count)
    cell_count, first_cell = uint64(CELL_COUNT), uint64(8 * CELLS)
    first = first_cell + (high * cell_count >> uint64(32))
    second = first_cell + (low * cell_count >> uint64(32))
    return bucket << uint64(16) | second << uint64(8) | first


@kernel
def locate_keys(fingerprints: Array, secret: Array, bucket_count: int) -> Array:
    """A loop of its own vectorises."""
    locations, words = np.empty(fingerprints.size, np.uint64), secret.copy()
    for i in range(fingerprints.size):
        locations[i] = _locate_key(fingerprints[i], words, bucket_count)
    return locations


@inlined
def _split_location(location: Word) -> tuple[Word, Word, Word]:
    """The index of the bucket's first word, and the indices of the two cells among all bytes."""
    first_byte = location >> uint64(16) << uint64(8)
    return (
        first_byte >> uint64(3),
        first_byte | location & uint64(255),
        first_byte | location >> uint64(8) & uint64(255),
    )


@inlined
def _get_address(words: Array, index: Word) -> int:
    return int64(words.ctypes.data) + 8 * int64(index)


@inlined
def _get_missed_index(start: Word, entry: int) -> Word:
    return uint64(4 * (int64(start) + MISSED) + entry)


@inlined
def _decode_cell(distance: Word, floor: int, shift: int) -> int:
    return min(floor, _divide_up(floor, shift) - int64(distance) << shift)


@inlined
def _encode_cell(value: int, floor: int, shift: int) -> int:
    return min(MAX_DISTANCE, _divide_up(floor, shift) - _divide_up(value, shift))


@inlined
def _raise_cells(cells: Array, location: Word, distance: int) -> None:
    _, first, second = _split_location(location)
    cells[first] = min(int64(cells[first]), distance)
    cells[second] = min(int64(cells[second]), distance)


@inlined
def _read_bounds(views: Views, shift: int, key: int, location: Word) -> tuple[int, int]:
    """A key's upper bound, and the part of it that the key may not have."""
    (words, halves, cells), (start, first, second) = views, _split_location(location)
    entry, floor = find_word(_get_address(words, start), key), words[start + uint64(FLOOR)]
    if entry == ENTRY_COUNT:
        upper = _decode_cell(max(cells[first], cells[second]), floor, shift)
        return upper, upper
    upper = words[start + uint64(UPPER + entry)]
    return upper, min(upper, floor, _decode_missed(halves[_get_missed_index(start, entry)]))


@inlined
def _offer_key(views: Views, secret: Array, shift: int, key: int, location: Word, weight: int) -> int:
    """Count a key without an entry whose bound may pass the floor. Return the entry that it takes, or -1."""
    (words, halves, cells), (start, first, second) = views, _split_location(location)
    floor, minimum = words[start + uint64(FLOOR)], load_minimum(_get_address(words, start + uint64(UPPER)))
    missed = _decode_cell(max(cells[first], cells[second]), floor, shift)
    if minimum > floor:
        step = np.uint8(min(MAX_DISTANCE, _divide_up(minimum, shift) - _divide_up(floor, shift)))
        for cell in range(CELL_COUNT):
            index = uint64(8 * (int64(start) + CELLS) + cell)
            cells[index] = min(cells[index], np.uint8(MAX_DISTANCE - step)) + step
        words[start + uint64(FLOOR)] = floor = minimum
    if missed + weight <= floor:
        _raise_cells(cells, location, _encode_cell(missed + weight, floor, shift))
        return -1
    entry = find_word(_get_address(words, start + uint64(UPPER)), minimum)
    if minimum:
        evicted = _locate_key(words[start + uint64(entry)], secret, words.size // BUCKET_WORDS)
        _raise_cells(cells, evicted, _encode_cell(minimum, floor, shift))
    words[start + uint64(entry)], words[start + uint64(UPPER + entry)] = key, missed + weight
    halves[_get_missed_index(start, entry)] = _encode_missed(missed)
    return int64(start >> uint64(2)) + entry


@inlined
def _choose_shift(clipped_sum: int, update_count: int) -> int:
    return max(0, compute_log2(clipped_sum // max(1, update_count)) - _UNIT_BITS)


@inlined
def _rescale_cells(words: Array, cells: Array, old_shift: int, shift: int) -> None:
    for start in range(0, words.size, BUCKET_WORDS):
        floor = words[start + FLOOR]
        for index in range(8 * (start + CELLS), 8 * (start + BUCKET_WORDS)):
            cells[index] = _encode_cell(_decode_cell(cells[index], floor, old_shift), floor, shift)


@kernel
def _create_views(words: Array) -> Views:
    return words, words.view(np.uint16), words.view(np.uint8)


@inlined
def _prefetch_bucket(words: Array, location: Word) -> None:
    for offset in range(0, BUCKET_BYTES, 64):
        prefetch(_get_address(words, _split_location(location)[0]) + offset)


@kernel
def count_keys(
    words: Array,
    status: Array,
    secret: Array,
    keys: Array,
    weights: Array | None,
    ordinal: int,
    admitted: Array | None,
    estimates: Array | None,
) -> None:
    """Count int64 fingerprints with their weights, or else 1. `ordinal` updates came before them.

    An update that takes an entry writes that entry's index to `admitted`. Each writes its key's new upper bound to
    `estimates`. The shift is chosen again whenever the number of updates reaches a power of two.
    """
    locations = locate_keys(keys, secret, words.size // BUCKET_WORDS)
    views = _, _, cells = _create_views(words)
    begin, is_large = 0, words.nbytes > CACHED_BYTES
    while begin < keys.size:
        next_choice = 2 << compute_log2(ordinal + begin) if ordinal + begin else 1
        end, shift, clipped_sum = min(keys.size, next_choice - ordinal), status[SHIFT], 0
        is_rounded = int64(shift > 0)  # Then the distance 0 may stand for more than the floor.
        clip = 1 << min(62, shift + _CLIP_BITS)
        for i in range(uint64(begin), uint64(end)):
            if is_large:
                _prefetch_bucket(words, locations[min(i + uint64(_PREFETCH_DISTANCE), uint64(keys.size - 1))])
            weight = 1 if weights is None else weights[i]
            clipped_sum += 1 if weights is None else min(weight, clip)
            start, first, second = _split_location(locations[i])
            entry = find_word(_get_address(words, start), keys[i])
            if entry < ENTRY_COUNT:
                words[start + uint64(UPPER + entry)] += weight
            else:
                distance = int64(max(cells[first], cells[second])) - (
                    1 if weights is None else _divide_up(weight, shift)
                )
                if distance >= is_rounded:
                    _raise_cells(cells, locations[i], distance)
                elif weight:
                    taken = _offer_key(views, secret, shift, keys[i], locations[i], weight)
                    if admitted is not None:
                        admitted[i] = taken
            if estimates is not None:
                estimates[i] = _read_bounds(views, shift, keys[i], locations[i])[0]
        status[CLIPPED_SUM] += clipped_sum
        if ordinal + end == next_choice:
            status[SHIFT] = _choose_shift(status[CLIPPED_SUM], next_choice)
            if status[SHIFT] != shift:
                _rescale_cells(words, cells, shift, status[SHIFT])
                if estimates is not None:
                    estimates[end - 1] = _read_bounds(views, status[SHIFT], keys[end - 1], locations[end - 1])[0]
        begin = end


@kernel
def read_bounds(words: Array, status: Array, secret: Array, keys: Array, missed: Array | None) -> Array:
    """Each key's upper bound. Its lower bound is less by what is written to `missed`."""
    locations, upper = locate_keys(keys, secret, words.size // BUCKET_WORDS), np.empty(keys.size, np.int64)
    views, shift = _create_views(words), status[SHIFT]
    for i in range(uint64(keys.size)):
        upper[i], key_missed = _read_bounds(views, shift, keys[i], locations[i])
        if missed is not None:
            missed[i] = key_missed
    return upper


@kernel
def read_key_bound(words: Array, status: Array, secret: Array, key: int) -> int:
    location = _locate_key(key, secret, words.size // BUCKET_WORDS)
    return _read_bounds(_create_views(words), status[SHIFT], key, location)[0]


@kernel
def find_entries(words: Array, secret: Array, keys: Array) -> Array:
    """The index of each key's entry, or -1."""
    locations, indices = locate_keys(keys, secret, words.size // BUCKET_WORDS), np.full(keys.size, -1)
    for i in range(keys.size):
        start = _split_location(locations[i])[0]
        entry = find_word(_get_address(words, start), keys[i])
        if entry < ENTRY_COUNT and words[start + uint64(UPPER + entry)]:
            indices[i] = int64(start >> uint64(2)) + entry
    return indices


@kernel
def merge_buckets(
    words: Array, status: Array, other: Array, other_status: Array, secret: Array, update_count: int
) -> None:
    """Add floors, cells and the bounds of every key that has an entry in either; the eight highest keep theirs."""
    ours, theirs = _create_views(words), _create_views(other)
    shifts, clipped_sum = (status[SHIFT], other_status[SHIFT]), status[CLIPPED_SUM] + other_status[CLIPPED_SUM]
    shift, bucket_count = _choose_shift(clipped_sum, update_count), words.size // BUCKET_WORDS
    candidates = np.empty((2 * ENTRY_COUNT, 3), np.int64)  # Rows of (upper, missed, key), the highest first.
    for start in range(0, words.size, BUCKET_WORDS):
        count = 0
        for side, source in enumerate((words, other)):
            for entry in range(ENTRY_COUNT):
                key = source[start + entry]
                if not source[start + UPPER + entry] or (side and _has_entry(words, start, key)):
                    continue
                location = _locate_key(key, secret, bucket_count)
                first, second = (
                    _read_bounds(ours, shifts[0], key, location),
                    _read_bounds(theirs, shifts[1], key, location),
                )
                _insert_candidate(candidates, count, first[0] + second[0], first[1] + second[1], key)
                count += 1
        floors = words[start + FLOOR], other[start + FLOOR]
        floor = max(floors[0] + floors[1], candidates[ENTRY_COUNT, 0] if count > ENTRY_COUNT else 0)
        words[start + FLOOR] = floor
        for index in range(8 * (start + CELLS), 8 * (start + BUCKET_WORDS)):
            value = _decode_cell(ours[2][index], floors[0], shifts[0]) + _decode_cell(
                theirs[2][index], floors[1], shifts[1]
            )
            ours[2][index] = _encode_cell(value, floor, shift)
        for rank in range(count):
            upper, missed, key = candidates[rank, 0], candidates[rank, 1], candidates[rank, 2]
            if rank < ENTRY_COUNT:
                words[start + rank], words[start + UPPER + rank] = key, upper
                ours[1][_get_missed_index(uint64(start), rank)] = _encode_missed(missed)
            else:
                _raise_cells(ours[2], _locate_key(key, secret, bucket_count), _encode_cell(upper, floor, shift))
    status[SHIFT], status[CLIPPED_SUM] = shift, clipped_sum


@inlined
def _has_entry(words: Array, start: int, key: int) -> bool:
    entry = find_word(_get_address(words, uint64(start)), key)
    return entry < ENTRY_COUNT and words[start + UPPER + entry] > 0


@inlined
def _insert_candidate(rows: Array, count: int, upper: int, missed: int, key: int) -> None:
    """Ties go to the higher lower bound, and then to the key, so that the order of the operands has no effect."""
    while count and (-upper, missed, key) < (-rows[count - 1, 0], rows[count - 1, 1], rows[count - 1, 2]):
        for field in range(3):
            rows[count, field] = rows[count - 1, field]
        count -= 1
    rows[count, 0], rows[count, 1], rows[count, 2] = upper, missed, key
