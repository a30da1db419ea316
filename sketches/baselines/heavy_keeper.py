"""HeavyKeeper, parallel version: Gong et al., "HeavyKeeper: An Accurate Algorithm for Finding Top-k Elephant Flows".

Algorithm: in each row a key has a bucket, which holds a counter and the 16-bit tag of its owner. The owner increments
the counter. Any other key decrements a counter C with probability 1.08^-C, and takes the bucket if it reaches 0. The
largest counter that a key has raised updates its entry among the top k, or replaces the smallest entry. A key without
an entry does not raise a counter that exceeds the smallest entry, since its tag must have collided with the owner's.

Layout: `owners[depth, width]` and `counters[depth, width]`, 6 bytes a bucket, and a `KeyTable` of k entries.

Error: the paper's bounds assume that no two tags collide, so none is declared. Estimates are usually too low.

Departures: counters have 32 bits, not 16. Algorithm 1 of the technical report raises a counter only while it is below
the smallest entry, which would admit no key; like the authors' code, this one also raises it at equality. The paper has
no weights. Here a weight w gives each bucket w trials, and failed ones are skipped by a geometric draw.
"""

import math
from functools import partial
from typing import Any, Self

import numpy as np

from ..base import Sketch, SketchTags
from ..core.arithmetic import generate_word, toss_coin
from ..core.jit import Array, Word, inlined, int64, kernel, uint64
from ..pipeline.families import MAX_COLUMNS, RowHasher
from ..pipeline.fingerprints import Block
from ..runtime.allocation import allocate_array
from ..runtime.budget import validate_budget
from ..runtime.errors import CounterOverflowError
from ..runtime.seeds import generate_words
from ..runtime.transactions import Write
from ..runtime.validation import validate_integer
from .hashing import FAMILY
from .key_table import (
    ENTRY_BYTES,
    MAX_ENTRIES,
    NO_ENTRY,
    KeyTable,
    compute_heads,
    find_entry,
    find_smallest_entry,
    raise_count,
    replace_key,
)
from .state import MAX_COUNT, OVERFLOW_MESSAGE, check_range, fill_arrays

_BUCKET_BYTES = 6
_MAX_DEPTH = 64
_DECAY_PROBABILITIES = 1.08 ** -np.arange(512.0)  # The last is below the resolution of a coin.


class HeavyKeeper(Sketch):
    """The k most frequent keys, from counters that other keys decay at random, for streams that only add.

    Args:
        k: The number of keys that `top` can list.
        width: The number of buckets in a row.
        depth: The number of rows.
        seed: Selects the fingerprints, the hash functions and the coins. None draws a secret seed.

    References:
        Gong et al. (2018).

    Examples:
        >>> sketch = HeavyKeeper.from_memory(4096, k=2, seed=0)
        >>> sketch.update(["to", "be", "or", "not", "to", "be", "to"])
        >>> [(row.key, row.count) for row in sketch.top()]
        [('to', 3), ('be', 2)]
    """

    tags = SketchTags(lists_keys=True, safe_gross=MAX_COUNT)

    def __init__(self, k: int, width: int, depth: int = 2, *, seed: int | None = None) -> None:
        super().__init__(seed=seed)
        self.k, self.width = validate_integer("k", k, 1, MAX_ENTRIES), validate_integer("width", width, 1, MAX_COLUMNS)
        self.depth = validate_integer("depth", depth, 1, _MAX_DEPTH)
        self._entries = KeyTable(self.k)
        self._owners = allocate_array((self.depth, self.width), np.uint16)
        self._counters = allocate_array((self.depth, self.width), np.int32)
        self._hasher = RowHasher(self.width, self.depth, seed=self.seed, family=FAMILY)
        self._tag_hasher = RowHasher(2**16, 1, seed=self.seed, family=FAMILY, purpose="tags")
        self._coin_key = generate_words(self.seed, "coins", 1)[0]

    @classmethod
    def from_memory(cls, nbytes: int, *, k: int | None = None, depth: int = 2, **options: Any) -> Self:
        """Return the widest sketch within `nbytes`. Without `k`, the top keys get a quarter of the budget."""
        column_bytes = _BUCKET_BYTES * validate_integer("depth", depth, 1, _MAX_DEPTH)
        if k is None:
            spare_bytes = validate_budget(nbytes, ENTRY_BYTES + column_bytes, cls) - column_bytes
            k = min(max(1, spare_bytes // 4 // ENTRY_BYTES), MAX_ENTRIES)
        entry_bytes = ENTRY_BYTES * validate_integer("k", k, 1, MAX_ENTRIES)
        width = (validate_budget(nbytes, entry_bytes + column_bytes, cls) - entry_bytes) // column_bytes
        return cls(k, min(width, MAX_COLUMNS), depth, **options)

    @property
    def nbytes(self) -> int:
        """The memory of the buckets, the top keys and their index."""
        return super().nbytes + self._entries.links.nbytes

    def get_params(self) -> dict[str, Any]:
        return {"k": self.k, "width": self.width, "depth": self.depth, "seed": self.seed}

    def get_state(self) -> dict[str, Any]:
        return self._entries.get_state() | {"owners": self._owners, "counters": self._counters}

    def set_state(self, state: dict[str, Any]) -> None:
        self._entries.set_state(state)
        fill_arrays({"owners": self._owners, "counters": self._counters}, state)

    def check_state(self) -> None:
        check_range("counts", self._entries.counts, 0, self.total)
        check_range("counters", self._counters, 0, self.total)

    def prepare_update(self, block: Block, weights: Array, has_removals: bool) -> Write:
        return self._bind_kernel(block.fingerprints, weights, None)

    def update_and_estimate_fingerprints(self, fingerprints: Array, weights: Array) -> Array:
        estimates = np.empty_like(weights)
        self._bind_kernel(fingerprints, weights, estimates)()
        return estimates

    def estimate_fingerprints(self, fingerprints: Array) -> Array:
        return _estimate_keys(*self._get_buckets(fingerprints), self._entries.get_counts(fingerprints))

    def list_fingerprints(self) -> Array:
        return self._entries.keys[self._entries.counts > 0]

    def _get_buckets(self, fingerprints: Array) -> tuple[Array, Array, Array, Array]:
        return self._owners, self._counters, self._hasher(fingerprints), self._tag_hasher(fingerprints)[0]

    def _bind_kernel(self, fingerprints: Array, weights: Array, estimates: Array | None) -> Write:
        coins = self._coin_key, self.totals.updates  # Coins depend on an update's ordinal, and so not on the batches.
        buckets = self._get_buckets(fingerprints)
        return partial(_count_keys, *self._entries.arrays, *buckets, *coins, fingerprints, weights, estimates)


@inlined
def _decay_counter(count: int, trial_count: int, coin_key: Word) -> tuple[int, int]:
    """Return the counter after `trial_count` trials and, if it reaches 0, the trials left with the last success."""
    while count and trial_count:
        probability = _DECAY_PROBABILITIES[uint64(min(count, _DECAY_PROBABILITIES.size - 1))]
        coin = toss_coin(coin_key, count)
        if coin >= probability:
            failures = max(1.0, math.log1p(-coin) / math.log1p(-probability)) if trial_count > 1 else 1.0
            if failures >= trial_count:
                return count, 0
            trial_count -= int64(failures)
        count -= 1
        if count:
            trial_count -= 1
    return count, trial_count


@inlined
def _read_buckets(owners: Array, counters: Array, columns: Array, tags: Array, i: int) -> int:
    largest = 0
    for row in range(len(owners)):
        column = columns[row, uint64(i)]
        largest = max(largest, counters[row, column] * (owners[row, column] == tags[uint64(i)]))
    return largest


@kernel
def _count_keys(
    keys: Array,
    counts: Array,
    links: Array,
    salt: int,
    owners: Array,
    counters: Array,
    columns: Array,
    tags: Array,
    coin_key: Word,
    first_ordinal: int,
    fingerprints: Array,
    weights: Array,
    estimates: Array | None,
) -> None:
    heads, smallest, depth = compute_heads(fingerprints, salt, keys.size), find_smallest_entry(counts), len(owners)
    for i in range(fingerprints.size):
        entry, largest = find_entry(keys, links, heads[i], fingerprints[i]), 0
        for row in range(depth if weights[i] else 0):
            column = columns[row, i]
            count = int64(counters[row, column])
            if owners[row, column] != tags[i]:
                bucket_coin_key = generate_word(coin_key, (int64(first_ordinal) + i) * depth + row)
                count, remainder = _decay_counter(count, weights[i], bucket_coin_key)
                if not count:
                    owners[row, column], count, largest = tags[i], remainder, max(largest, remainder)
            elif entry != NO_ENTRY or count <= counts[smallest]:
                count += weights[i]
                largest = max(largest, count)
            counters[row, column] = count
        if largest > MAX_COUNT:
            raise CounterOverflowError(OVERFLOW_MESSAGE)
        if entry == NO_ENTRY and largest > counts[smallest]:
            entry = smallest
            replace_key(keys, counts, links, salt, entry, heads[i], fingerprints[i])
        if entry != NO_ENTRY and largest > counts[entry]:
            smallest = raise_count(counts, entry, largest, smallest)
        if estimates is not None:
            estimates[i] = _read_buckets(owners, counters, columns, tags, i) if entry == NO_ENTRY else counts[entry]


@kernel
def _estimate_keys(owners: Array, counters: Array, columns: Array, tags: Array, estimates: Array) -> Array:
    """Complete `estimates`, which holds the counts of the top keys and 0 for all others."""
    for i in range(estimates.size):
        estimates[i] += _read_buckets(owners, counters, columns, tags, i) * (estimates[i] == 0)
    return estimates
