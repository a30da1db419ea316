"""Space-Saving behind a conservative filter, packed into buckets. core/filtered.py has the layout.

Space-Saving admits every new key at its floor, so on a long tail its entries fill with light keys that carry the
floor as their count. Here a key must first climb through two small cells, and enters with their bound, which for a
key that came early is nearly exact. The design follows Homem and Carvalho (2010), who have one cell for each key and
one list of entries. The buckets, conservative cells, weights and merges are this project's.
"""

from typing import Any, Self

import numpy as np

from ..base import FingerprintEstimator, Sketch, SketchTags
from ..core.filtered import BUCKET_BYTES, ENTRY_COUNT
from ..core.jit import Array
from ..inputs.weights import MAX_TOTAL
from ..pipeline.fingerprints import Block
from ..runtime.budget import validate_budget
from ..runtime.buffer import MAX_ENTRIES
from ..runtime.errors import Argument, InvalidValueError
from ..runtime.key_store import KeyStore
from ..runtime.listing import Listing
from ..runtime.seeds import generate_words
from ..runtime.totals import Totals
from ..runtime.transactions import Checkpoint, Write
from ..theory.guarantee import Guarantee, QueryOptions
from .buckets import OVERHEAD_BYTES, SECRET_WORDS, Buckets

MIN_BYTES, _MAX_BYTES = OVERHEAD_BYTES + BUCKET_BYTES, 2**32


class FilteredSpaceSaving(Sketch):
    """An accurate list of the most frequent keys, with bounds that always hold, for streams that only add.

    A count is its upper bound, for listed and unlisted keys. Allow about 128 bytes for each key that `top` should
    rank. The state does not depend on how the stream is cut into batches.

    Args:
        nbytes: The memory for integer keys, bookkeeping included: 32 bytes for each entry, with its share of the
            filter. Other keys add a pointer for each entry, and their own size, to the attribute `nbytes`.
        seed: Selects the buckets and the fingerprints of text; sketches must share it to merge. None draws a secret
            seed.

    References:
        Homem and Carvalho (2010); Metwally, Agrawal and El Abbadi (2005).

    Examples:
        >>> sketch = FilteredSpaceSaving(16_384)
        >>> sketch.update(["to", "be", "or", "not", "to", "be", "to"])
        >>> sketch.top(2)
        key   count  lower  upper
        'to'      3      3      3
        'be'      2      2      2
        No other key's count is above 1.
    """

    tags = SketchTags(direction="upper_bound", mergeable=True, lists_keys=True, safe_gross=MAX_TOTAL)

    def __init__(self, nbytes: int, *, seed: int | None = None) -> None:
        if (budget := validate_budget(nbytes, MIN_BYTES, type(self))) > _MAX_BYTES:
            raise InvalidValueError(t"{Argument('nbytes', budget)} is above the limit of 4 GiB")
        super().__init__(seed=seed)
        secret = generate_words(self._seed, "buckets", SECRET_WORDS)
        self._buckets = Buckets((budget - OVERHEAD_BYTES) // BUCKET_BYTES, secret)

    @classmethod
    def from_memory(cls, nbytes: int, **options: Any) -> Self:
        return cls(nbytes, **options)

    @property
    def capacity(self) -> int:
        """The number of keys that `top` can list. On a long tail, about the highest quarter of them are accurate."""
        return ENTRY_COUNT * self._buckets.count

    @property
    def nbytes(self) -> int:
        """The memory of the entries, the filter and any keys that are not integers."""
        with self.lock:
            self.flush()
            return self._buckets.nbytes

    def get_params(self) -> dict[str, Any]:
        return {"nbytes": self._buckets.fixed_nbytes, "seed": self._seed}

    def get_state(self) -> dict[str, Any]:
        return self._buckets.get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        self._buckets.set_state(state, self.fingerprinter)

    def check_state(self) -> None:
        if not self._buckets.is_consistent(int(self.total)):
            raise InvalidValueError(f"invalid state 'buckets': inconsistent with the seed or total={self.total}")

    def create_checkpoint(self, fingerprints: Array | None = None) -> Checkpoint:
        return self._create_checkpoint(self._prepare_assignment(_buckets=self._buckets.copy()))

    def prepare_update(self, block: Block, weights: Array, has_removals: bool) -> Write:
        return self._buckets.prepare_update(block, weights, self._totals.updates)

    def _apply_block(self, block: Block, weights: Array, has_removals: bool, totals: Totals) -> None:
        self._commit(self.prepare_update(block, weights, has_removals), totals)
        self._buckets.store_admitted_keys()

    def update_and_estimate_fingerprints(self, fingerprints: Array, weights: Array) -> Array:
        estimates = np.empty(weights.size, np.int64)
        self._buckets.prepare_counting(fingerprints, weights, self._totals.updates, None, estimates)()
        return estimates

    def _store_new_keys(self, store: KeyStore | None, block: Block) -> None:
        self._buckets.store_keys(block)

    def _create_steps(self) -> Any:
        self._admitted = np.zeros(MAX_ENTRIES, np.int64)
        return self._buckets.create_steps(self._admitted)

    def _store_counted_keys(self, block: Block) -> None:
        self._buckets.store_keys(block, self._admitted[: block.fingerprints.size].copy())

    def prepare_merge(self, other: Self) -> Write:
        update_count = self._totals.updates + other._totals.updates
        return self._prepare_assignment(_buckets=self._buckets.merge(other._buckets, update_count))

    def estimate_fingerprints(self, fingerprints: Array) -> Array:
        return self._buckets.read_bounds(fingerprints)

    def get_estimators(self) -> dict[str, FingerprintEstimator]:
        return {"count": self.estimate_fingerprints}

    def get_certain_bounds(self, fingerprints: Array, estimates: Array) -> tuple[Array, Array]:
        missed = np.empty(fingerprints.size, np.int64)
        upper = self._buckets.read_bounds(fingerprints, missed)
        return upper - missed, upper

    def get_unlisted_bound(self) -> int:
        return self._get_cached("floor", lambda: self._buckets.max_floor)

    def get_listing(self, confidence: float) -> Listing:
        self.flush()
        buckets, indices = self._buckets, self._buckets.list_entries()
        fingerprints = buckets.get_fingerprints(indices)
        lower, upper = self.get_certain_bounds(fingerprints, fingerprints)
        bound = self.get_unlisted_bound()
        return Listing(fingerprints, lambda rows: buckets.get_keys(indices[rows]), upper, lower, upper, bound)

    def get_guarantee(self, options: QueryOptions) -> Guarantee:
        if options.norm is not None:
            raise InvalidValueError(
                t"a FilteredSpaceSaving knows its own error, so {Argument('norm', options.norm)} cannot tighten it"
            )
        notes = ("The bounds of each key are tighter, most of all for the largest.", *self._get_fingerprint_notes())
        proof, error = "proofs/filtered_space_saving.md", self.get_unlisted_bound()
        return self.create_guarantee(options, error, proof=proof, notes=notes, is_deterministic=True)

    def get_summary(self) -> dict[str, str]:
        entries = f"{self._buckets.list_entries().size:,} of {self.capacity:,} in use"
        return {"entries": entries} | super().get_summary()
