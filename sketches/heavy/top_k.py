"""A sketch, and beside it the candidates for its largest keys (proofs/top_k.md).

The inner sketch counts every update, and filters the keys that may enter a Space-Saving summary of 2k entries. An
estimate cannot tell a heavy key from a light one that collides with it, so it can lower a key's rank, but not raise it.
A new entry's *score* starts at the admission threshold at most, and then grows by the key's own weights alone. The
lowest scores are replaced, and the k highest are listed.

Apart from its score, each entry has certain bounds: what it has counted, and that plus the *floor* at its admission.
The floor bounds every key without an entry. If the estimates are upper bounds, they cap both.
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import numpy as np

from ..base import Sketch
from ..core.candidates import compute_noise, count_candidates, gather_entry_bounds
from ..core.entries import MISSED, SCORE, UPPER
from ..core.entry_steps import TopKSteps
from ..core.jit import Array
from ..inputs.weights import MAX_TOTAL, Weights
from ..models import Model
from ..pipeline.estimators import round_up_to_float
from ..pipeline.fingerprints import Block
from ..runtime.buffer import MAX_ENTRIES
from ..runtime.errors import InvalidValueError
from ..runtime.formatting import format_count
from ..runtime.listing import Listing
from ..runtime.seeds import generate_words
from ..runtime.totals import Totals
from ..runtime.transactions import Checkpoint, Write
from ..runtime.validation import validate_integer
from ..tables.compact import CompactCountMin
from ..theory.guarantee import Guarantee, QueryOptions
from ..wrapper import WrapperSketch
from .entries import MAX_KEYS, Entries

_PROBES = generate_words(0, "noise probes", 31) >> np.uint64(4)  # Absent keys, within every usable family's limit.
_HEAVY_KEYS_PER_ROW = 100


class TopK(WrapperSketch):
    """Estimates for any key, and the `k` keys with the largest counts, for streams that only add.

    A candidate is counted exactly from its admission on, so a light key that collides with a heavy one does not
    displace a true one. The bounds of a candidate hold although the estimates chose it, and its estimate lies within
    what is certain. Every other key gets the inner sketch's answers.

    Args:
        k: The number of keys that `top` can list. It takes 76 bytes for each, plus any keys that are not integers.
        sketch: An empty sketch, such as `ConservativeCountMin(2048, 4)`. It is a template, and stays empty.

    References:
        Charikar, Chen and Farach-Colton (2002), and Cormode and Muthukrishnan (2005), keep the candidates in a heap.

    Examples:
        >>> from sketches import CountMin
        >>> sketch = TopK(2, CountMin(2048, 4, seed=7))
        >>> sketch.update(["to", "be", "or", "not", "to", "be", "to"])
        >>> [(row.key, row.count) for row in sketch.top()], sketch["or"]
        ([('to', 3), ('be', 2)], 1)
    """

    def __init__(self, k: int, sketch: Sketch) -> None:
        self._k = validate_integer("k", k, 1, MAX_KEYS)
        super().__init__(sketch, Model.CASH_REGISTER, lists_keys=True)
        self._require_exact_counts()
        self._entries = Entries(2 * self._k, SCORE + 1)
        _estimate(self._inner, _PROBES)  # Rejects a broken estimator now, not at an update.
        self._starts_one_sided = _is_one_sided(self._inner)

    @classmethod
    def from_memory(cls, nbytes: int, *, k: int = 100, sketch: type[Sketch] = CompactCountMin, **options: Any) -> Self:
        """Give what `k` candidates leave of `nbytes` to `sketch.from_memory`, with these `options`."""
        return cls._wrap_within_budget(nbytes, partial(cls, k), sketch, options)

    @property
    def k(self) -> int:
        """The number of keys that `top` can list."""
        return self._k

    @property
    def sketch(self) -> Any:
        """A copy of the inner sketch as it is now."""
        return self._copy_query_sketch()

    @property
    def nbytes(self) -> int:
        """The memory of the inner sketch, the candidates, their counts and their index."""
        with self.lock:
            self.flush()
            return self._inner.nbytes + self._entries.nbytes

    def get_params(self) -> dict[str, Any]:
        return {"k": self._k} | super().get_params()

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | self._entries.get_state() | {"threshold": self._entries.threshold}

    def set_state(self, state: dict[str, Any]) -> None:
        self._reader = None
        self._inner = self._copy_inner(state["sketch"])
        if "bar" in state:
            self._entries = self._load_unscored_entries(state)
        else:
            self._entries = self._entries.load_state(state, self.fingerprinter, self._entries.size)

    def _load_unscored_entries(self, state: dict[str, Any]) -> Entries:
        """Earlier releases saved only what each entry had counted, and ranked by the estimates."""
        size, total = self._entries.size, int(self._inner.total)
        saved = Entries(size).load_state(state, self.fingerprinter, size)
        counted = saved.rows[UPPER]
        uncounted = total - sum(counted.tolist())
        if saved.floor or uncounted < 0 or not 0 <= state["bar"] <= state["unlisted"] < math.inf:
            raise InvalidValueError(f"invalid candidates: inconsistent with total={total}")
        upper, floor = counted + uncounted, uncounted
        scores = np.clip(_estimate(self._inner, saved.fingerprints), counted, total)
        if self._has_upper_bounds(self._inner):
            upper, floor = scores, min(floor, math.ceil(state["unlisted"]))
        rows = np.vstack([saved.rows[:UPPER], upper, upper - counted, np.minimum(scores, upper)])
        return Entries.from_rows(size, rows, saved.objects, floor, min(math.ceil(state["bar"]), floor))

    def check_state(self) -> None:
        entries, rows = self._entries, self._entries.rows
        is_valid = (
            (rows[UPPER:] >= 0).all()
            and ((entries.counted > 0) & (entries.counted <= rows[SCORE]) & (rows[SCORE] <= rows[UPPER])).all()
            and max(sum(entries.counted.tolist()), rows[UPPER].max(initial=entries.floor), entries.threshold)
            <= self.total
        )
        if not is_valid:
            raise InvalidValueError(f"invalid candidates: inconsistent with total={self.total}")
        if self._inner.totals[:2] != (self.total, 0):
            raise InvalidValueError(f"invalid state 'sketch': its total is {self._inner.total}, not {self.total}")

    def create_checkpoint(self, fingerprints: Array | None = None) -> Checkpoint:
        return self._create_inner_checkpoint(fingerprints, _entries=self._entries.copy())

    def _apply_blocks(self, blocks: Iterable[Block], weights: Weights) -> None:
        try:
            super()._apply_blocks(blocks, weights)
        finally:
            self._entries.store_keys()

    def _apply_block(self, block: Block, weights: Array, has_removals: bool, totals: Totals) -> None:
        self._update_inner(block, weights, partial(self._prepare_admission, block, weights), totals)

    def _prepare_admission(self, block: Block, weights: Array) -> Write:
        filter_arguments = *_estimate_with_probes(self._inner, block.fingerprints), self._has_upper_bounds(self._inner)
        return self._entries.prepare_update(count_candidates, block, weights, *filter_arguments)

    def _create_steps(self) -> TopKSteps | None:
        can_lose_upper_bounds = self._starts_one_sided and self._inner.tags.direction != "upper_bound"
        if can_lose_upper_bounds or (inner := self._create_inner_steps()) is None:
            return None
        self._admissions, scratch = np.zeros(MAX_ENTRIES, np.int32), np.zeros(_PROBES.size, np.int64)
        return TopKSteps(inner, self._entries.arrays, self._admissions, _PROBES, scratch, self._starts_one_sided)

    def _store_counted_keys(self, block: Block) -> None:
        self._entries.store_admitted_keys(block, self._admissions)

    def prepare_merge(self, other: Self) -> Write:
        merged, inner = self._entries.merge(other._entries), self._inner + other._inner
        rows, counted = merged.rows, merged.counted
        estimates, probe_median = _estimate_with_probes(inner, merged.fingerprints)
        noise = compute_noise(probe_median)
        if self._has_upper_bounds(inner):
            rows[UPPER] = np.clip(estimates, counted, rows[UPPER])
            rows[MISSED] = rows[UPPER] - counted
        # What scores exceed their thresholds by is added. The thresholds are not, or many shards would inflate them.
        surplus = min(self._entries.threshold, other._entries.threshold)
        rows[SCORE] = np.clip(np.minimum(rows[SCORE] - surplus, estimates - noise), counted, rows[UPPER])
        return self._prepare_assignment(_entries=merged.select_largest(self._entries.size, SCORE), _inner=inner)

    def _has_upper_bounds(self, inner: Sketch) -> bool:
        """A table can lose them, as when it saturates, and never gains them."""
        return self._starts_one_sided and _is_one_sided(inner)

    def get_unlisted_bound(self) -> int:
        self.flush()
        return self._entries.floor

    def _clip_to_entries(self, indices: Array, values: Array) -> Array:
        """Move the values of candidates into their certain bounds, which are rounded outwards for floats."""
        lower, upper = gather_entry_bounds(self._entries.arrays[0], indices, int(self._totals.net))
        if values.dtype.kind == "f":
            lower, upper = -round_up_to_float(-lower), round_up_to_float(upper)
        return np.minimum(np.maximum(values, lower), upper)

    def _correct_estimates(self, fingerprints: Array, estimates: Array) -> Array:
        return self._clip_to_entries(self._entries.find(fingerprints), estimates)

    def bound_fingerprints(self, fingerprints: Array, options: QueryOptions) -> tuple[Array, Array]:
        indices = self._entries.find(fingerprints)
        lower, upper = self._inner.bound_fingerprints(fingerprints, options)
        is_candidate, min_lower = indices >= 0, 0.0
        if options.method != "certain" and is_candidate.any():
            # The caller may have taken a candidate from `top`, so it is not fixed in advance.
            alpha, min_lower = self._reserve_collision_probability(1 - options.confidence)
            selected_lower, selected_upper = self._bound_selected(fingerprints, options, alpha)
            lower = np.where(is_candidate, np.minimum(lower, selected_lower), lower)
            upper = np.where(is_candidate, np.maximum(upper, selected_upper), upper)
        lower, upper = self._clip_to_entries(indices, lower), self._clip_to_entries(indices, upper)
        return np.where(is_candidate & (lower < min_lower), 0, lower), upper

    def _reserve_collision_probability(self, alpha: float) -> tuple[float, float]:
        """Return what is left of `alpha`, and the count from which no fingerprint is shared (part 4 of the proof)."""
        if (probability := self._get_any_collision_probability()) <= alpha / 2:
            return alpha - probability, 0
        return alpha / 2, 8 * self._get_collision_probability() * self._totals.net / alpha

    def _bound_selected(self, fingerprints: Array, options: QueryOptions, alpha: float) -> tuple[Array, Array]:
        """Return bounds that hold for all keys of the stream together, with probability 1 - `alpha`."""
        key_count, heavy_count = max(1, self._totals.updates), _HEAVY_KEYS_PER_ROW * self._k

        def bound_together(count: int) -> tuple[Array, Array]:
            return self._inner.bound_fingerprints(fingerprints, options._replace(delta=alpha / count))

        if key_count <= heavy_count:
            return bound_together(key_count)
        # At most `heavy_count` keys exceed total / heavy_count, and only for those can a higher upper end be false.
        lower, upper = bound_together(2 * key_count)
        heavy_upper = np.maximum(bound_together(2 * heavy_count)[1], -(-self._totals.net // heavy_count))
        return lower, np.minimum(upper, heavy_upper)

    def get_listing(self, confidence: float) -> Listing:
        self._prepare_query()
        entries, fingerprints = self._entries, self._entries.fingerprints
        lower, upper = self.bound_fingerprints(fingerprints, self._create_options(confidence, 1, None, None))
        counts = np.clip(self.estimate_fingerprints(fingerprints), lower, upper)
        return Listing(
            fingerprints, entries.get_keys, counts, lower, upper, entries.floor, self._k, entries.rows[SCORE]
        )

    def get_guarantee(self, options: QueryOptions) -> Guarantee:
        note = (
            f"A key with a count of up to {format_count(self.get_unlisted_bound())} may not be a candidate. "
            "Candidates are not fixed in advance, so their bounds are wider (proofs/top_k.md)."
        )
        return super().get_guarantee(options).add_notes(note, *self._get_fingerprint_notes(), model=self._model)


def _is_one_sided(sketch: Sketch) -> bool:
    return sketch.tags.direction == "upper_bound" or (
        sketch.has_guarantee and sketch.guarantee().direction == "one-sided"
    )


def _estimate_with_probes(sketch: Sketch, fingerprints: Array) -> tuple[Array, int]:
    """Also return the median estimate of absent keys."""
    estimates = _estimate(sketch, np.concatenate([_PROBES, fingerprints]))
    return estimates[_PROBES.size :], int(np.sort(estimates[: _PROBES.size])[_PROBES.size // 2])


def _estimate(sketch: Sketch, fingerprints: Array) -> Array:
    """Return the estimates as non-negative int64, rounded up."""
    estimates = sketch.get_estimator(None)(fingerprints)
    if estimates.dtype.kind == "f":
        fits = estimates < 2.0**63  # False for NaN too.
        return np.where(fits, np.ceil(np.where(fits, estimates, 0).clip(0)).astype(np.int64), MAX_TOTAL)
    return np.maximum(estimates, 0)
