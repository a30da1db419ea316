"""Stage 1: a column of keys to blocks of 64-bit fingerprints.

An integer below 2^63 is its own fingerprint. Text and larger integers get seeded ones, because there are more keys than
words.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..core import fingerprints as core
from ..core.arithmetic import MERSENNE_61
from ..core.fingerprints import INTEGER, LARGE_INTEGER, TEXT
from ..core.jit import Array
from ..core.objects import KEY_TYPES, fingerprint_list
from ..inputs.containers import (
    BLOCK_SIZE,
    Column,
    MultiColumn,
    iterate_blocks,
    range_to_array,
    take_values,
    to_column,
    to_list,
)
from ..inputs.keys import (
    MAX_PARTS,
    check_key_kinds,
    create_missing_value_error,
    describe_value,
    find_first_inexact,
    normalize_key,
)
from ..inputs.lists import get_common_type, list_to_array
from ..runtime.errors import Argument, InvalidValueError
from ..runtime.seeds import generate_words, remove_salt
from . import compound
from .compound import Fingerprinted
lazy from ..inputs import arrow
lazy from ..inputs.arrow import has_only_valid_keys

ENCODING = 1  # Changes whenever any key's fingerprint does; sketches with different encodings cannot merge.
_MAX_GROWTH = 1 << 21  # Spare capacity while the results for an iterator are collected.
_new_tuple = tuple.__new__  # A third of the time of a NamedTuple's constructor.
_SLICEABLE_TYPES = (np.ndarray, list, range)
_WORD, _SIGNED_WORD = np.dtype(np.uint64), np.dtype(np.int64)


class Block(NamedTuple):
    """Up to BLOCK_SIZE consecutive keys, which are those of `source` from `start` on."""

    fingerprints: Array
    kinds: int
    longest: int
    source: Column
    start: int

    def keys(self, indices: Array | Sequence[int]) -> list[Any]:
        """Return the normalized keys at these indices of the block."""
        keys = take_values(self.source, self.start + np.asarray(indices, np.int64))
        return keys if set(map(type, keys)) <= {str, int, bytes} else list(map(normalize_key, keys))


def fingerprint_signed(keys: Array) -> Array:
    return np.ascontiguousarray(keys, _SIGNED_WORD).view(_WORD)


class Fingerprinter:
    """The fingerprints of one seed. With a `limit`, integers outside 0..limit-1 are rejected, and text maps inside."""

    def __init__(self, seed: int, limit: int | None = None) -> None:
        self._seed = remove_salt(seed)
        self.limit = limit
        self._text_bits = 64 if limit is None else limit.bit_length() - 1

    @cached_property
    def secret(self) -> Array:
        return self.derive_secret("fingerprints")

    @cached_property
    def unlimited(self) -> Fingerprinter:
        """The same fingerprints without the limit, for the parts of a key, which no hash family receives."""
        return Fingerprinter(self._seed)

    def derive_secret(self, purpose: str) -> Array:
        words = generate_words(self._seed, purpose, 6)
        for index in (core.POINT, core.LENGTH_FACTOR):
            words[index] = (int(words[index]) >> 3) % MERSENNE_61
        words[core.MULTIPLIER] |= np.uint64(1)
        words[core.SHIFT] = 64 - self._text_bits
        if self.limit is not None:
            words[core.LARGE_OFFSET] = 0  # Large integers then stay above the limit, and are rejected.
        return words

    def get_collision_probability(self, kinds: int, longest: int) -> float:
        """Bound the probability that a counted key has the fingerprint of a given other (proofs/fingerprints.md)."""
        if not kinds & ~(INTEGER | LARGE_INTEGER):
            return 2.0**-64
        pieces = -(-longest // core.PIECE_BYTES)
        return (pieces + 2) / 2**61 + 2.0 ** (1 - self._text_bits)

    def blocks(self, keys: Column, offset: int = 0) -> Iterable[Block]:
        """Fingerprint lazily, rejecting a bad key when its block is reached. Reported positions start at `offset`."""
        if not isinstance(keys, _SLICEABLE_TYPES):
            if isinstance(keys, MultiColumn):
                return (Block(*result, keys, start) for result, start in compound.fingerprint_rows(self, keys, offset))
            return self._fingerprint_arrow(keys, offset)
        if 0 < len(keys) <= BLOCK_SIZE:
            return [self._fingerprint_block(keys, 0, offset)]
        return (self._fingerprint_block(keys, start, offset) for start in range(0, len(keys), BLOCK_SIZE))

    def validate_blocks(self, keys: Column, offset: int = 0) -> Iterable[Block]:
        """Like `blocks`, but every key is accepted before the first block is returned."""
        if len(keys) <= BLOCK_SIZE or isinstance(keys, list | MultiColumn):
            return list(self.blocks(keys, offset))
        if isinstance(keys, np.ndarray):
            if keys.dtype.kind not in "biufS":
                return list(self.blocks(keys, offset))
            all_valid = keys.dtype.kind != "f"
        elif isinstance(keys, range):
            all_valid = all(abs(end) < 2**63 for end in (keys[0], keys[-1]))
        else:
            all_valid = has_only_valid_keys(keys)
        if self.limit is not None or not all_valid:
            for _ in self.blocks(keys, offset):  # Reading twice is cheap here, and needs no memory.
                pass
        return self.blocks(keys, offset)

    def _fingerprint_block(self, keys: Column, start: int, offset: int) -> Block:
        if type(keys) is list:
            result = self.fingerprint_list(keys, start, offset + start)
        elif type(keys) is range:
            result = self._fingerprint_array(range_to_array(keys[start : start + BLOCK_SIZE]), offset + start)
        else:
            result = self._fingerprint_array(
                keys if len(keys) <= BLOCK_SIZE else keys[start : start + BLOCK_SIZE], offset + start
            )
        block = _new_tuple(Block, (*result, keys, start))
        return block if self.limit is None else self._check_limit(block, offset + start)

    def _check_limit(self, block: Block, position: int) -> Block:
        if self.limit is not None and block.fingerprints.max() >= self.limit:
            index = int((block.fingerprints >= self.limit).argmax())
            key = block.keys([index])[0]
            raise InvalidValueError(
                t"{describe_value('key', key, position + index)} is outside 0..{self.limit - 1}, the integers that "
                t"this hash family takes; the default {Argument('family')} takes any",
                value=key,
            )
        return block

    def fingerprint_list(self, keys: list[Any], start: int, position: int) -> Fingerprinted:
        out = np.empty(min(BLOCK_SIZE, len(keys) - start), _WORD)
        kinds, longest = fingerprint_list(id(keys), start, KEY_TYPES, self.secret, out)
        if not kinds:
            return self._fingerprint_objects(keys[start : start + out.size], position, out)
        return out, kinds, longest

    def _fingerprint_objects(self, keys: list[Any], position: int, out: Array) -> Fingerprinted:
        array = list_to_array(keys)
        # An invalid key is reported by `normalize_key`, as the object that the caller passed.
        if array is not None and (array.dtype.kind != "f" or find_first_inexact(array) is None):
            with suppress(InvalidValueError):
                return self._fingerprint_array(array, position)
        if get_common_type(keys) is tuple and len(set(map(len, keys))) == 1 and 1 < len(keys[0]) <= MAX_PARTS:
            return compound.fingerprint_tuples(self, keys, position)
        normalized = [normalize_key(key, i) for i, key in enumerate(keys, position)]
        kinds, longest = fingerprint_list(id(normalized), 0, KEY_TYPES, self.secret, out)
        return (out, kinds, longest) if kinds else compound.fingerprint_mixed(self, normalized)

    def _fingerprint_array(self, keys: Array, position: int) -> Fingerprinted:
        kind = keys.dtype.kind
        if kind == "u" and keys.itemsize == 8:
            out = np.empty(keys.size, _WORD)
            return out, core.fingerprint_unsigned_array(np.ascontiguousarray(keys, _WORD), self.secret, out), 0
        if kind in "iub" or (kind == "f" and find_first_inexact(keys) is None):
            return fingerprint_signed(keys), INTEGER, 0
        if kind in "mM":
            return compound.fingerprint_times(self, keys, position)
        if kind == "U" and keys.dtype.isnative and keys.itemsize:
            code_points = np.ascontiguousarray(keys).view(np.uint32)
            if code_points.max(initial=0) < 128:  # Then each code point is its own UTF-8.
                keys, kind = code_points.astype(np.uint8).view(f"S{keys.itemsize // 4}"), "S"
        if kind == "S":
            keys, out = np.ascontiguousarray(keys), np.empty(keys.size, _WORD)
            return out, TEXT, core.fingerprint_padded_text(keys.ctypes.data, keys.itemsize, self.secret, out)
        if kind == "V" and keys.dtype.names is None:  # Raw bytes, whose trailing zeros are part of the key.
            keys, out = np.ascontiguousarray(keys), np.empty(keys.size, _WORD)
            offsets = np.arange(keys.size + 1) * keys.itemsize
            return out, TEXT, core.fingerprint_offset_text(keys.ctypes.data, offsets, self.secret, out)
        return self.fingerprint_list(to_list(keys), 0, position)

    def _fingerprint_arrow(self, keys: Column, offset: int) -> Iterator[Block]:
        for chunk in keys.chunks:
            if (index := arrow.find_first_null(chunk)) is not None:
                raise create_missing_value_error("key", offset + index)
            read_text = arrow.create_text_reader(chunk, self.secret)
            for start in range(0, len(chunk), BLOCK_SIZE):
                if read_text:
                    out = np.empty(min(BLOCK_SIZE, len(chunk) - start), _WORD)
                    result = out, TEXT, read_text(start, out)
                else:
                    result = self._fingerprint_array(arrow.to_numpy(chunk.slice(start, BLOCK_SIZE)), offset + start)
                yield self._check_limit(Block(*result, chunk, start), offset + start)
            offset += len(chunk)


def _fingerprint_iterator(keys: Iterable[Any], fingerprinter: Fingerprinter) -> Iterator[Block]:
    offset = 0
    for block_keys, _ in iterate_blocks(keys):
        yield from fingerprinter.blocks(block_keys, offset)
        offset += len(block_keys)


def map_keys(
    keys: Any, fingerprinter: Fingerprinter, counted_kinds: int, function: Callable[[Array], tuple[Array, ...]]
) -> tuple[Array, ...]:
    """Apply a function from fingerprints to arrays, and concatenate each of its results across the blocks."""
    is_one_block = type(keys) is np.ndarray and keys.ndim == 1 and 0 < keys.size <= BLOCK_SIZE
    if is_one_block and keys.dtype.kind == "i" and counted_kinds & INTEGER and fingerprinter.limit is None:
        # Nothing here can be rejected, and the steps below cost as much as 500 keys.
        return function(fingerprint_signed(keys))
    column = to_column(keys)
    blocks = _fingerprint_iterator(keys, fingerprinter) if column is None else fingerprinter.blocks(column)
    size = 0 if column is None else len(column)
    results: list[Array] = []
    start = 0
    for block in blocks:
        if block.kinds & ~counted_kinds:
            check_key_kinds(block.kinds, counted_kinds)
        parts = function(block.fingerprints)
        end = start + len(block.fingerprints)
        if not start:
            if end == size:
                return parts
            results = [np.empty(size, part.dtype) for part in parts]
        for index, (result, part) in enumerate(zip(results, parts, strict=True)):
            # A user's estimator may give integers for one block and fractions for the next.
            if result.dtype != part.dtype:
                results[index] = result = result.astype(np.result_type(result, part), copy=False)
            if end > len(result):
                result.resize(end + min(end, _MAX_GROWTH), refcheck=False)
            result[start:end] = part
        start = end
    for result in results:
        result.resize(start, refcheck=False)
    return tuple(results) or function(np.empty(0, np.uint64))
