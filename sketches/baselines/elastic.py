"""Elastic Sketch, software version: Yang et al., "Elastic Sketch: Adaptive and Fast Network-wide Measurements" (2018).

Algorithm: a key that has a cell in its bucket of the heavy part, or finds an empty one, is counted there. Any other key
adds a negative vote to the bucket and is counted in the light part, one Count-Min row. When the votes reach 8 times the
bucket's smallest count, that cell's count moves to the light part and the new key takes the cell, flagged as inexact.

Layout: the paper's evaluation settings. A bucket has seven cells (see `buckets`) and its votes, 88 bytes. The light
part has 8-bit counters.

Error: an unflagged cell is exact, and a flagged one is a lower bound (proofs/baselines.md). The paper's Count-Min bound
assumes unbounded counters, and is not declared: the light counters saturate at 255, so an estimate can be too low.

Departures: keys have 8 bytes, and a weight w acts as w updates. Compression and resizing are omitted.
"""

from functools import partial
from typing import Any, Self

import numpy as np

from ..base import Sketch, SketchTags
from ..core.jit import Array, Word, inlined, int64, kernel, uint64
from ..pipeline.families import MAX_COLUMNS, RowHasher
from ..pipeline.fingerprints import Block
from ..runtime.allocation import allocate_array
from ..runtime.budget import validate_budget
from ..runtime.errors import CounterOverflowError
from ..runtime.transactions import Write
from ..runtime.validation import validate_integer
from .buckets import MAX_BUCKETS, find_cell, find_smallest_cell, gather_signed_counts, read_signed_count
from .hashing import FAMILY, hash_key
from .state import MAX_COUNT, OVERFLOW_MESSAGE, check_range, fill_arrays

_CELLS = 7
_BUCKET_BYTES = 12 * _CELLS + 4
_EVICTION_RATIO = 8  # The paper's lambda.
_MAX_LIGHT_COUNT = 255


class ElasticSketch(Sketch):
    """The most frequent keys in a hash table, and all others in one row of 8-bit counters, for streams that only add.

    Args:
        buckets: The number of buckets in the heavy part, each of seven keys.
        width: The number of counters in the light part.
        seed: Selects the fingerprints and hash functions. None draws a secret seed.

    References:
        Yang et al. (2018).

    Examples:
        >>> sketch = ElasticSketch.from_memory(4096, seed=0)
        >>> sketch.update(["to", "be", "or", "not", "to", "be", "to"])
        >>> sketch.top(1)[0]
        Ranked(key='to', count=3, lower=3, upper=3)
    """

    tags = SketchTags(lists_keys=True, safe_gross=MAX_COUNT)

    def __init__(self, buckets: int, width: int, *, seed: int | None = None) -> None:
        super().__init__(seed=seed)
        self.buckets = validate_integer("buckets", buckets, 1, MAX_BUCKETS)
        self.width = validate_integer("width", width, 1, MAX_COLUMNS)
        self._keys = allocate_array((self.buckets, _CELLS), np.uint64)
        self._counts = allocate_array((self.buckets, _CELLS), np.int32)
        self._votes, self._light = allocate_array((self.buckets,), np.int32), allocate_array((self.width,), np.uint8)
        self._bucket_hasher = RowHasher(self.buckets, 1, seed=self.seed, family=FAMILY, purpose="buckets")
        self._light_hasher = RowHasher(self.width, 1, seed=self.seed, family=FAMILY)

    @classmethod
    def from_memory(cls, nbytes: int, *, k: int = 1, **options: Any) -> Self:
        """Give the heavy part a quarter of `nbytes`, as the paper does, or more if it needs that for `k` cells."""
        min_buckets = -(-validate_integer("k", k, 1, MAX_BUCKETS) // _CELLS)
        budget = validate_budget(nbytes, min_buckets * _BUCKET_BYTES + 1, cls)
        buckets = max(min_buckets, budget // 4 // _BUCKET_BYTES)
        return cls(buckets, min(budget - buckets * _BUCKET_BYTES, MAX_COLUMNS), **options)

    def get_params(self) -> dict[str, Any]:
        return {"buckets": self.buckets, "width": self.width, "seed": self.seed}

    def get_state(self) -> dict[str, Any]:
        return {"keys": self._keys, "counts": self._counts, "votes": self._votes, "light": self._light}

    def set_state(self, state: dict[str, Any]) -> None:
        fill_arrays(self.get_state(), state)

    def check_state(self) -> None:
        check_range("counts", self._counts, -self.total, self.total)
        check_range("votes", self._votes, 0, self.total)

    def prepare_update(self, block: Block, weights: Array, has_removals: bool) -> Write:
        return self._bind_kernel(block.fingerprints, weights, None)

    def update_and_estimate_fingerprints(self, fingerprints: Array, weights: Array) -> Array:
        estimates = np.empty_like(weights)
        self._bind_kernel(fingerprints, weights, estimates)()
        return estimates

    def estimate_fingerprints(self, fingerprints: Array) -> Array:
        return _estimate_keys(self._keys, self._counts, self._light, *self._hash_keys(fingerprints))

    def list_fingerprints(self) -> Array:
        return self._keys[self._counts != 0]

    def get_certain_bounds(self, fingerprints: Array, estimates: Array) -> tuple[Array, Array]:
        signed = gather_signed_counts(self._keys, self._counts, self._bucket_hasher(fingerprints)[0], fingerprints)
        return np.abs(signed), np.where(signed > 0, signed, self.total)

    def _hash_keys(self, fingerprints: Array) -> tuple[Array, Array, Array]:
        return fingerprints, self._bucket_hasher(fingerprints)[0], self._light_hasher(fingerprints)[0]

    def _bind_kernel(self, fingerprints: Array, weights: Array, estimates: Array | None) -> Write:
        state = self._keys, self._counts, self._votes, self._light, self._light_hasher.parameters
        return partial(_count_keys, *state, *self._hash_keys(fingerprints), weights, estimates)


@inlined
def _add_light(light: Array, column: Word, weight: int) -> None:
    light[column] = min(light[column] + weight, _MAX_LIGHT_COUNT)


@inlined
def _estimate_key(keys: Array, counts: Array, light: Array, key: Word, bucket: Word, column: Word) -> int:
    signed = read_signed_count(keys, counts, bucket, key, _CELLS)
    return abs(signed) + light[column] * (signed <= 0)


@kernel
def _count_keys(
    keys: Array,
    counts: Array,
    votes: Array,
    light: Array,
    light_parameters: Array,
    fingerprints: Array,
    buckets: Array,
    columns: Array,
    weights: Array,
    estimates: Array | None,
) -> None:
    for i in range(fingerprints.size):
        key, bucket, weight = fingerprints[i], buckets[i], weights[i]
        cell, written = find_cell(keys, bucket, key, _CELLS), 0
        if cell < uint64(_CELLS):
            written = abs(int64(counts[bucket, cell])) + weight
            counts[bucket, cell] = written if counts[bucket, cell] >= 0 else -written
        elif weight:
            cell, smallest = find_smallest_cell(counts, bucket, _CELLS)
            rejected = min(weight, max(0, _EVICTION_RATIO * smallest - votes[bucket] - 1))
            _add_light(light, columns[i], rejected)
            if rejected == weight:
                written = votes[bucket] + weight
                votes[bucket] = written
            else:
                _add_light(light, hash_key(light_parameters, keys[bucket, cell], light.size), smallest)
                written = weight - rejected
                keys[bucket, cell], counts[bucket, cell], votes[bucket] = key, -written if smallest else written, 0
        if written > MAX_COUNT:
            raise CounterOverflowError(OVERFLOW_MESSAGE)
        if estimates is not None:
            estimates[i] = _estimate_key(keys, counts, light, key, bucket, columns[i])


@kernel
def _estimate_keys(
    keys: Array, counts: Array, light: Array, fingerprints: Array, buckets: Array, columns: Array
) -> Array:
    estimates = np.empty(fingerprints.size, np.int64)
    for i in range(fingerprints.size):
        estimates[i] = _estimate_key(keys, counts, light, fingerprints[i], buckets[i], columns[i])
    return estimates
