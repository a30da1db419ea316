"""Buckets of a few cells, each a key and its count, as Elastic Sketch and WavingSketch hold them.

The arrays are `keys[buckets, cells]` and `counts[buckets, cells]`. A count's sign is the papers' flag: positive if the
count is exact, negative if the cell was taken from another key, and 0 if the cell is empty. Cells fill in order and
never empty again, so the key 0 may match the first empty cell, which is the cell that it would be given.

The searches have no branches, and unroll when `cell_count` is a constant.
"""

import numpy as np

from ..core.jit import Array, Word, inlined, int64, kernel, uint64

MAX_BUCKETS = 2**30
_CELL_BITS = 3


@inlined
def find_cell(keys: Array, bucket: Word, key: Word, cell_count: int) -> Word:
    """Return the first cell of the bucket that holds `key`, or else `cell_count`."""
    found = cell_count
    for cell in range(cell_count - 1, -1, -1):
        found = cell if keys[bucket, uint64(cell)] == key else found
    return uint64(found)


@inlined
def find_smallest_cell(counts: Array, bucket: Word, cell_count: int) -> tuple[Word, int]:
    """Return the first cell of the bucket with the smallest count, and that count."""
    smallest = 2**62
    for cell in range(cell_count):
        smallest = min(smallest, abs(int64(counts[bucket, uint64(cell)])) << _CELL_BITS | cell)
    return uint64(smallest & (2**_CELL_BITS - 1)), smallest >> _CELL_BITS


@inlined
def read_signed_count(keys: Array, counts: Array, bucket: Word, key: Word, cell_count: int) -> int:
    """Return the signed count of `key`, or 0 if it has no cell."""
    cell = find_cell(keys, bucket, key, cell_count)
    return int64(counts[bucket, min(cell, uint64(cell_count - 1))]) * (cell < uint64(cell_count))


@kernel
def gather_signed_counts(keys: Array, counts: Array, buckets: Array, fingerprints: Array) -> Array:
    signed = np.empty(fingerprints.size, np.int64)
    for i in range(fingerprints.size):
        signed[i] = read_signed_count(keys, counts, buckets[i], fingerprints[i], keys.shape[1])
    return signed
