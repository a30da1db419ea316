"""Fingerprints of keys with several parts: tuples, rows of a table, and times.

The parts become 64-bit words, and the words are fingerprinted as text under a secret of their own.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from ..core import fingerprints as core
from ..core.jit import Array
from ..inputs import datetimes
from ..inputs.containers import BLOCK_SIZE, Column, MultiColumn
from ..inputs.keys import KIND_BITS, TIME, TUPLE, create_missing_value_error
from ..runtime.errors import InvalidTypeError
lazy from .fingerprints import Fingerprinter

Fingerprinted = tuple[Array, int, int]  # Fingerprints, kinds of key, and the maximum length in bytes.
_ROWS_PER_BATCH = 32 * BLOCK_SIZE
_LENGTH_MARGIN = 4 * core.PIECE_BYTES  # Makes one text's collision bound cover both a part and the whole tuple.


def _fingerprint_words(words: Array, secret: Array) -> Array:
    words, out = np.ascontiguousarray(words), np.empty(len(words), np.uint64)
    core.fingerprint_offset_text(words.ctypes.data, np.arange(len(words) + 1) * (8 * words.shape[1]), secret, out)
    return out


def fingerprint_times(fingerprinter: Fingerprinter, times: Array | Sequence[Any], position: int) -> Fingerprinted:
    if isinstance(times, np.ndarray):
        if np.isnat(times).any():
            raise create_missing_value_error("key (NaT)", position + int(np.isnat(times).argmax()))
        words = datetimes.decompose_temporal_array(times)
    else:
        words = np.array([datetimes.decompose_temporal(time) for time in times], np.int64)
    return _fingerprint_words(words, fingerprinter.derive_secret("times")), TIME, 24


def fingerprint_columns(fingerprinter: Fingerprinter, columns: Sequence[Column], position: int) -> Fingerprinted:
    """Record each part's kinds separately, so that a query for ("7", "a") instead of (7, "a") is detected."""
    words = np.empty((len(columns[0]), len(columns)), np.uint64)
    kinds, max_length = TUPLE << KIND_BITS * len(columns), 0
    for part_index, column in enumerate(columns):
        blocks = list(fingerprinter.unlimited.blocks(column, position))
        words[:, part_index] = np.concatenate([block.fingerprints for block in blocks])
        for block in blocks:
            if block.kinds >> KIND_BITS:
                raise InvalidTypeError("the parts of a key must not be tuples themselves; flatten them")
            kinds |= block.kinds << KIND_BITS * (part_index + 1)
            max_length = max(max_length, block.longest)
    return (
        _fingerprint_words(words, fingerprinter.derive_secret("tuples")),
        kinds,
        max_length + 8 * len(columns) + _LENGTH_MARGIN,
    )


def fingerprint_tuples(fingerprinter: Fingerprinter, keys: list[Any], position: int) -> Fingerprinted:
    """Fingerprint tuples of one length. Transposing them with `zip` would create an iterator for each."""
    columns = [list(map(itemgetter(index), keys)) for index in range(len(keys[0]))]
    return fingerprint_columns(fingerprinter, columns, position)


def fingerprint_rows(
    fingerprinter: Fingerprinter, rows: MultiColumn, offset: int
) -> Iterator[tuple[Fingerprinted, int]]:
    """Yield the fingerprints of each block of rows, with the index of its first row."""
    for first in range(0, len(rows), _ROWS_PER_BATCH):
        fingerprints, kinds, max_length = fingerprint_columns(
            fingerprinter, rows[first : first + _ROWS_PER_BATCH].columns, offset + first
        )
        for start in range(0, len(fingerprints), BLOCK_SIZE):
            yield (fingerprints[start : start + BLOCK_SIZE], kinds, max_length), first + start


def fingerprint_mixed(fingerprinter: Fingerprinter, keys: list[Any]) -> Fingerprinted:
    """Fingerprint normalized keys in groups: times (0), integers and text (1), and tuples of each length."""
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        groups[len(key) if type(key) is tuple else 0 if isinstance(key, datetimes.TemporalValue) else 1].append(index)
    out, kinds, max_length = np.empty(len(keys), np.uint64), 0, 0
    for parts, indices in groups.items():
        group = [keys[index] for index in indices]
        if parts == 0:
            result = fingerprint_times(fingerprinter, group, 0)
        elif parts == 1:
            result = fingerprinter.fingerprint_list(group, 0, 0)
        else:
            result = fingerprint_tuples(fingerprinter, group, 0)
        out[indices], kinds, max_length = result[0], kinds | result[1], max(max_length, result[2])
    return out, kinds, max_length
