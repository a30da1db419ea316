"""WavingSketch: Li et al., "WavingSketch: An Unbiased and Generic Sketch for Finding Top-k Items in Data Streams".

Algorithm: a key that has an exact cell in its bucket, or finds an empty one, is counted only there. Any other key adds
its random sign to one of the bucket's waving counters, as in Count Sketch. If its estimate from that counter was
at least the bucket's smallest count, it takes that cell with the count plus 1, flagged as inexact. An exact count that
is evicted moves to its key's waving counter.

Layout: the multi-counter version. A bucket has eight cells (see `buckets`) and `width` waving counters. One hash in
0..2 width - 1 gives a key its counter and, in the lowest bit, its sign.

Error: an unflagged cell is exact, and `method="unbiased"` is unbiased under independent signs (proofs/baselines.md).
The default estimate is the one that ranks keys: a key's cell if it has one, and never negative.

Departures: keys have 8 bytes, and a weight w acts as w updates. The waving counters have 32 bits by default, since a
frequent key that arrives late overflows the authors' 16. Resizing is omitted.
"""

import copy
from functools import partial
from typing import Any, Self

import numpy as np

from ..base import FingerprintEstimator, Sketch, SketchTags
from ..core.jit import Array, Word, inlined, int64, kernel, uint64
from ..pipeline.families import RowHasher
from ..pipeline.fingerprints import Block
from ..runtime.allocation import allocate_array
from ..runtime.budget import validate_budget
from ..runtime.errors import Argument, CounterOverflowError, InvalidValueError
from ..runtime.transactions import Write
from ..runtime.validation import validate_integer
from .buckets import MAX_BUCKETS, find_cell, find_smallest_cell, gather_signed_counts, read_signed_count
from .hashing import FAMILY, hash_key
from .state import MAX_COUNT, OVERFLOW_MESSAGE, check_range, fill_arrays

_CELLS = 8
_DEFAULT_WIDTH, _MAX_WIDTH = 16, 2**16


class WavingSketch(Sketch):
    """The most frequent keys in a hash table, admitted by signed counters, for streams that only add.

    Args:
        buckets: The number of buckets, each of eight keys.
        width: The number of waving counters in a bucket. 1 gives the paper's basic version.
        counter_bits: Their size: 32, or the authors' 16, which leaves room for more buckets but raises OverflowError
            beyond 32,767.
        seed: Selects the fingerprints and hash functions. None draws a secret seed.

    References:
        Li et al. (2020).

    Examples:
        >>> sketch = WavingSketch.from_memory(4096, seed=0)
        >>> sketch.update(["to", "be", "or", "not", "to", "be", "to"])
        >>> sketch.top(1)[0]
        Ranked(key='to', count=3, lower=3, upper=3)
    """

    tags = SketchTags(lists_keys=True, safe_gross=MAX_COUNT)

    def __init__(
        self, buckets: int, width: int = _DEFAULT_WIDTH, *, counter_bits: int = 32, seed: int | None = None
    ) -> None:
        self.counter_bits = _validate_counter_bits(counter_bits)
        self._counter_limit = 2 ** (self.counter_bits - 1) - 1
        super().__init__(seed=seed, tags=copy.replace(self.tags, safe_gross=self._counter_limit))
        self.buckets = validate_integer("buckets", buckets, 1, MAX_BUCKETS)
        self.width = validate_integer("width", width, 1, _MAX_WIDTH)
        self._keys = allocate_array((self.buckets, _CELLS), np.uint64)
        self._counts = allocate_array((self.buckets, _CELLS), np.int32)
        self._counters = allocate_array((self.buckets, self.width), f"int{self.counter_bits}")
        self._bucket_hasher = RowHasher(self.buckets, 1, seed=self.seed, family=FAMILY, purpose="buckets")
        self._counter_hasher = RowHasher(2 * self.width, 1, seed=self.seed, family=FAMILY)

    @classmethod
    def from_memory(
        cls, nbytes: int, *, k: int = 1, width: int = _DEFAULT_WIDTH, counter_bits: int = 32, **options: Any
    ) -> Self:
        """Return the sketch with the most buckets within `nbytes`. A budget that cannot hold `k` keys is rejected."""
        counter_bytes = _validate_counter_bits(counter_bits) // 8
        bucket_bytes = 12 * _CELLS + counter_bytes * validate_integer("width", width, 1, _MAX_WIDTH)
        min_buckets = -(-validate_integer("k", k, 1, MAX_BUCKETS) // _CELLS)
        buckets = validate_budget(nbytes, min_buckets * bucket_bytes, cls) // bucket_bytes
        return cls(buckets, width, counter_bits=counter_bits, **options)

    def get_params(self) -> dict[str, Any]:
        return {"buckets": self.buckets, "width": self.width, "counter_bits": self.counter_bits, "seed": self.seed}

    def get_state(self) -> dict[str, Any]:
        return {"keys": self._keys, "counts": self._counts, "counters": self._counters}

    def set_state(self, state: dict[str, Any]) -> None:
        fill_arrays(self.get_state(), state)

    def check_state(self) -> None:
        check_range("counts", self._counts, -self.total, self.total)
        check_range("counters", self._counters, -self.total, self.total)

    def prepare_update(self, block: Block, weights: Array, has_removals: bool) -> Write:
        return self._bind_kernel(block.fingerprints, weights, None)

    def update_and_estimate_fingerprints(self, fingerprints: Array, weights: Array) -> Array:
        estimates = np.empty_like(weights)
        self._bind_kernel(fingerprints, weights, estimates)()
        return estimates

    def estimate_fingerprints(self, fingerprints: Array) -> Array:
        return _estimate_keys(self._keys, self._counts, self._counters, *self._hash_keys(fingerprints), False)

    def get_estimators(self) -> dict[str, FingerprintEstimator]:
        return {"estimate": self.estimate_fingerprints, "unbiased": self._estimate_without_bias}

    def list_fingerprints(self) -> Array:
        return self._keys[self._counts != 0]

    def get_certain_bounds(self, fingerprints: Array, estimates: Array) -> tuple[Array, Array]:
        signed = gather_signed_counts(self._keys, self._counts, self._bucket_hasher(fingerprints)[0], fingerprints)
        return np.maximum(signed, 0), np.where(signed > 0, signed, self.total)

    def _estimate_without_bias(self, fingerprints: Array) -> Array:
        return _estimate_keys(self._keys, self._counts, self._counters, *self._hash_keys(fingerprints), True)

    def _hash_keys(self, fingerprints: Array) -> tuple[Array, Array, Array]:
        return fingerprints, self._bucket_hasher(fingerprints)[0], self._counter_hasher(fingerprints)[0]

    def _bind_kernel(self, fingerprints: Array, weights: Array, estimates: Array | None) -> Write:
        state = self._keys, self._counts, self._counters, self._counter_limit, self._counter_hasher.parameters
        return partial(_count_keys, *state, *self._hash_keys(fingerprints), weights, estimates)


def _validate_counter_bits(counter_bits: Any) -> int:
    if validate_integer("counter_bits", counter_bits, 16, 32) not in (16, 32):
        raise InvalidValueError(t"{Argument('counter_bits')} must be 16 or 32, not {counter_bits}", value=counter_bits)
    return int(counter_bits)


@inlined
def _split_code(code: Word) -> tuple[Word, int]:
    """Return the column and the sign that a hash stands for."""
    return uint64(code) >> uint64(1), 1 - 2 * (int64(code) & 1)


@inlined
def _add_to_counter(counters: Array, bucket: Word, code: Word, weight: int) -> int:
    """Add a signed weight to a waving counter, and return the magnitude of the sum before it is stored."""
    column, sign = _split_code(code)
    value = int64(counters[bucket, column]) + sign * weight
    counters[bucket, column] = value
    return abs(value)


@inlined
def _read_counter(counters: Array, bucket: Word, code: Word) -> int:
    column, sign = _split_code(code)
    return sign * int64(counters[bucket, column])


@inlined
def _estimate_key(
    keys: Array, counts: Array, counters: Array, key: Word, bucket: Word, code: Word, is_unbiased: bool
) -> int:
    signed, waving = read_signed_count(keys, counts, bucket, key, _CELLS), _read_counter(counters, bucket, code)
    if is_unbiased:
        return signed if signed > 0 else waving
    return abs(signed) + max(waving, 0) * (signed == 0)


@kernel
def _count_keys(
    keys: Array,
    counts: Array,
    counters: Array,
    counter_limit: int,
    counter_parameters: Array,
    fingerprints: Array,
    buckets: Array,
    codes: Array,
    weights: Array,
    estimates: Array | None,
) -> None:
    for i in range(fingerprints.size):
        key, bucket, code, weight = fingerprints[i], buckets[i], codes[i], weights[i]
        cell, count, magnitude = find_cell(keys, bucket, key, _CELLS), 0, 0
        if cell < uint64(_CELLS):
            count, is_inexact = abs(int64(counts[bucket, cell])) + weight, counts[bucket, cell] < 0
            counts[bucket, cell] = -count if is_inexact else count
            magnitude = _add_to_counter(counters, bucket, code, weight * is_inexact)
        elif weight:
            cell, smallest = find_smallest_cell(counts, bucket, _CELLS)
            if smallest:
                admitted = weight - max(0, smallest - _read_counter(counters, bucket, code))
                magnitude = _add_to_counter(counters, bucket, code, weight)
                if admitted > 0:
                    if counts[bucket, cell] > 0:
                        evicted_code = hash_key(counter_parameters, keys[bucket, cell], 2 * counters.shape[1])
                        magnitude = max(magnitude, _add_to_counter(counters, bucket, evicted_code, smallest))
                    count = smallest + admitted
                    keys[bucket, cell], counts[bucket, cell] = key, -count
            else:
                count = weight
                keys[bucket, cell], counts[bucket, cell] = key, count
        if count > MAX_COUNT:
            raise CounterOverflowError(OVERFLOW_MESSAGE)
        if magnitude > counter_limit:
            raise CounterOverflowError("a waving counter would exceed the range of counter_bits")
        if estimates is not None:
            estimates[i] = _estimate_key(keys, counts, counters, key, bucket, code, False)


@kernel
def _estimate_keys(
    keys: Array, counts: Array, counters: Array, fingerprints: Array, buckets: Array, codes: Array, is_unbiased: bool
) -> Array:
    estimates = np.empty(fingerprints.size, np.int64)
    for i in range(fingerprints.size):
        estimates[i] = _estimate_key(keys, counts, counters, fingerprints[i], buckets[i], codes[i], is_unbiased)
    return estimates
