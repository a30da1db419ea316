"""A hash index from fingerprints to the positions of entries. No result depends on its layout.

It is `(tags, positions, status)`. Slots come in groups of eight, which fill from the first. A group's word in `tags`
has a byte for each slot: 0 if it is empty, and otherwise a top bit and seven bits of the hash. One subtraction compares
all eight, so a probe is fast at a high load and seldom reads a wrong entry. A full group overflows into the next.

Slots are never deleted. That of a replaced entry stops matching, since a probe compares fingerprints, and the index is
rebuilt when three quarters of the slots are taken.
"""

import numpy as np

from .arithmetic import mix_word
from .intrinsics import count_ones
from .jit import Array, Word, inlined, int64, kernel, uint64

type Index = tuple[Array, Array, Array]
GROUP_SLOTS, ENTRIES_PER_GROUP, _MAX_SLOTS_PER_GROUP = 8, 4, 6
_WIDENING = 4
SALT, _TAKEN_SLOTS = range(2)
_ONE, _HALF, _BYTE_SHIFT, _TAG_BIT = uint64(1), uint64(32), uint64(3), uint64(0x80)
_LOW_BITS, _HIGH_BITS = uint64(0x0101010101010101), uint64(0x8080808080808080)


@inlined
def _compute_hash(index: Index, fingerprint: Word) -> Word:
    """Return the first group to probe, above the eight bits of the tag."""
    word = mix_word(uint64(fingerprint) + uint64(index[2][SALT]))
    group = (word >> _HALF) * uint64(index[0].size) >> _HALF
    return group << uint64(8) | word & uint64(0x7F) | _TAG_BIT


@kernel
def compute_hashes(index: Index, fingerprints: Array) -> Array:
    """A separate loop vectorises, and is not delayed by mispredicted branches."""
    hashes = np.empty(fingerprints.size, np.uint32)
    for i in range(fingerprints.size):
        hashes[i] = _compute_hash(index, fingerprints[i])
    return hashes


@inlined
def _find_first_byte(top_bits: Word) -> Word:
    return count_ones(~top_bits & top_bits - _ONE) >> _BYTE_SHIFT


@inlined
def _get_next_group(tags: Array, group: Word) -> Word:
    return group + _ONE if group + _ONE < uint64(tags.size) else uint64(0)


@inlined
def find_position(index: Index, stored: Array, hashed: Word, fingerprint: Word) -> int:
    """Return the position of `fingerprint` in `stored`, or -1."""
    tags, positions, _ = index
    group, pattern = uint64(hashed) >> uint64(8), (uint64(hashed) & uint64(0xFF)) * _LOW_BITS
    while True:
        word = tags[group]
        matches = (word ^ pattern) - _LOW_BITS & ~(word ^ pattern) & _HIGH_BITS
        while matches:
            position = uint64(positions[(group << _BYTE_SHIFT) + _find_first_byte(matches)])
            if uint64(stored[position]) == fingerprint:
                return int64(position)
            matches &= matches - _ONE
        if int64(word) >= 0:  # The last slot is empty.
            return -1
        group = _get_next_group(tags, group)


@inlined
def find_key(index: Index, stored: Array, fingerprint: Word) -> int:
    return find_position(index, stored, _compute_hash(index, fingerprint), fingerprint)


@inlined
def _fill_slot(index: Index, hashed: Word, position: int) -> None:
    tags, positions, _ = index
    group = uint64(hashed) >> uint64(8)
    while int64(tags[group]) < 0:
        group = _get_next_group(tags, group)
    slot = count_ones(tags[group] & _HIGH_BITS)
    tags[group] |= (uint64(hashed) & uint64(0xFF)) << (slot << _BYTE_SHIFT)
    positions[(group << _BYTE_SHIFT) + slot] = position


@kernel
def rebuild_index(index: Index, stored: Array) -> None:
    hashes = compute_hashes(index, stored)
    index[0][:], index[2][_TAKEN_SLOTS] = 0, stored.size
    for position in range(stored.size):
        _fill_slot(index, hashes[position], position)


@kernel
def widen_index(index: Index, stored: Array, update_count: int) -> Index:
    """Return `index` or, if so many updates repay its cost, a temporary one that is sparser and seldom rebuilt."""
    tags, positions, status = index
    if update_count < _WIDENING * positions.size:
        return index
    wide = (
        np.empty(_WIDENING * tags.size, np.uint64),
        np.empty(_WIDENING * positions.size, positions.dtype),
        status.copy(),
    )
    rebuild_index(wide, stored)
    return wide


@inlined
def insert_position(index: Index, hashed: Word, position: int) -> bool:
    """Index an entry, and return whether the index must now be rebuilt."""
    _fill_slot(index, hashed, position)
    index[2][_TAKEN_SLOTS] += 1
    return index[2][_TAKEN_SLOTS] > _MAX_SLOTS_PER_GROUP * index[0].size


@kernel
def find_positions(index: Index, stored: Array, fingerprints: Array) -> Array:
    hashes, positions = compute_hashes(index, fingerprints), np.empty(fingerprints.size, np.int64)
    for i in range(fingerprints.size):
        positions[i] = find_position(index, stored, hashes[i], fingerprints[i])
    return positions
