"""Space-Saving, with a floor that rises in steps.

A key without an entry has a count of at most the *floor*, so its new entry starts there, and stays an upper bound.
The textbook keeps k entries in order and evicts the minimum for every new key. Here there are a few more entries, in no
order, and a new key replaces any that is not above the floor. When there is none, one pass raises the floor to a value
that k + 1 entries reach. That needs no heap or list, takes any weights, and keeps the error within total / (k + 1),
after merges too (proofs/space_saving.md). The result does not depend on how the stream is split into batches.
"""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from ..base import FingerprintEstimator, Sketch, SketchTags
from ..core.entries import MISSED, UPPER, count_keys
from ..core.entry_steps import SpaceSavingSteps
from ..core.jit import Array
from ..inputs.weights import MAX_TOTAL, Weights
from ..pipeline.fingerprints import Block
from ..runtime.budget import find_largest_size
from ..runtime.buffer import MAX_ENTRIES
from ..runtime.errors import Argument, InvalidValueError
from ..runtime.formatting import format_count
from ..runtime.listing import Listing
from ..runtime.transactions import Checkpoint, Write
from ..runtime.validation import validate_integer
from ..theory.guarantee import Guarantee, QueryOptions
from .entries import MAX_KEYS, Entries

_CAPACITY_PER_SPARE_ENTRY = 8  # Fewer spare entries make the passes that raise the floor too frequent under weights.


class SpaceSaving(Sketch):
    """The most frequent keys themselves, with bounds that always hold, for streams that only add.

    `top(n)` lists at most `capacity` keys, and a count is its upper bound. From total / capacity up, `above(threshold)`
    misses no key.

    Args:
        capacity: Every key with more than total / capacity is listed, and no count is too high by more than that.
            Counts are exact up to this many distinct keys. It takes 34 bytes for each (39 from 58,255 up), plus
            any keys that are not integers.
        seed: Selects the fingerprints of text; sketches must share it to merge. None draws a secret seed.

    References:
        Metwally, Agrawal and El Abbadi (2005).

    Examples:
        >>> sketch = SpaceSaving(100)
        >>> sketch.update(["to", "be", "or", "not", "to", "be", "to"])
        >>> sketch.top(2)
        key   count  lower  upper
        'to'      3      3      3
        'be'      2      2      2
        No other key's count is above 1.
    """

    tags = SketchTags(direction="upper_bound", mergeable=True, lists_keys=True, safe_gross=MAX_TOTAL)

    def __init__(self, capacity: int, *, seed: int | None = None) -> None:
        self._capacity = validate_integer("capacity", capacity, 1, MAX_KEYS)
        super().__init__(seed=seed)
        self._entries = Entries(self._capacity + 1 + self._capacity // _CAPACITY_PER_SPARE_ENTRY)

    @classmethod
    def from_memory(cls, nbytes: int, **options: Any) -> Self:
        return cls(find_largest_size(lambda capacity: cls(capacity, seed=0).nbytes, nbytes, MAX_KEYS, cls), **options)

    @property
    def capacity(self) -> int:
        """The number of keys that `top` can list."""
        return self._capacity

    @property
    def nbytes(self) -> int:
        """The memory of the counts, the keys and their index."""
        with self.lock:
            self.flush()
            return self._entries.nbytes

    def get_params(self) -> dict[str, Any]:
        return {"capacity": self._capacity, "seed": self._seed}

    def get_state(self) -> dict[str, Any]:
        return self._entries.get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        self._reader = None
        # Files of earlier releases hold up to twice the capacity, and keep that many entries.
        self._entries = self._entries.load_state(state, self.fingerprinter, 2 * self._capacity)

    def check_state(self) -> None:
        upper, missed, floor = self._entries.rows[UPPER], self._entries.rows[MISSED], self._entries.floor
        is_ordered = ((missed >= 0) & (missed <= floor) & (missed <= upper)).all()
        if not is_ordered or sum((upper[upper > floor] - floor).tolist()) + (self._capacity + 1) * floor > self.total:
            raise InvalidValueError(f"invalid state 'counts': inconsistent with total={self.total}")

    def create_checkpoint(self, fingerprints: Array | None = None) -> Checkpoint:
        return self._create_checkpoint(self._prepare_assignment(_entries=self._entries.copy()))

    def prepare_update(self, block: Block, weights: Array, has_removals: bool) -> Write:
        return self._entries.prepare_update(count_keys, block, weights, self._capacity)

    def _apply_blocks(self, blocks: Iterable[Block], weights: Weights) -> None:
        try:
            super()._apply_blocks(blocks, weights)
        finally:
            self._entries.store_keys()

    def _create_steps(self) -> SpaceSavingSteps:
        self._admissions = np.zeros(MAX_ENTRIES, np.int32)
        return SpaceSavingSteps(self._entries.arrays, self._admissions, self._capacity)

    def _store_counted_keys(self, block: Block) -> None:
        self._entries.store_admitted_keys(block, self._admissions)

    def prepare_merge(self, other: Self) -> Write:
        merged = self._entries.merge(other._entries)
        return self._prepare_assignment(_entries=merged.select_largest(self._entries.size, UPPER))

    def estimate_fingerprints(self, fingerprints: Array) -> Array:
        return self._entries.get_field(UPPER, self._entries.find(fingerprints), self._entries.floor)

    def get_estimators(self) -> dict[str, FingerprintEstimator]:
        return {"count": self.estimate_fingerprints}

    def get_certain_bounds(self, fingerprints: Array, estimates: Array) -> tuple[Array, Array]:
        entries = self._entries
        return estimates - entries.get_field(MISSED, entries.find(fingerprints), entries.floor), estimates

    def get_unlisted_bound(self) -> int:
        self.flush()
        return self._entries.floor

    def get_listing(self, confidence: float) -> Listing:
        self.flush()
        entries, upper = self._entries, self._entries.rows[UPPER]
        return Listing(
            entries.fingerprints, entries.get_keys, upper, entries.counted, upper, entries.floor, self._capacity
        )

    def get_guarantee(self, options: QueryOptions) -> Guarantee:
        if options.norm is not None:
            raise InvalidValueError(
                t"a SpaceSaving knows its own error, so {Argument('norm', options.norm)} cannot tighten it"
            )
        worst_error = format_count(self.total // (self._capacity + 1))
        notes = (f"No stream of this total could make that more than {worst_error}.", *self._get_fingerprint_notes())
        proof = "proofs/space_saving.md"
        return self.create_guarantee(options, self._entries.floor, proof=proof, notes=notes, is_deterministic=True)
