"""TowerSketch: Yang et al., "SketchINT: Empowering INT with TowerSketch for Per-flow Per-switch Measurement".

Algorithm: Count-Min whose rows have equal memory and counters of 2, 4, 8, 16 and 32 bits, so the rows with the smallest
counters are the widest. A counter at its maximum is saturated: it stays there, and reads as infinity.

Layout: `words[5, width]` of 32 bits. A key's column in 0..16 width - 1 names a pair of bits in the row, and its counter
is the one that contains them.

Error: an estimate is never too low (proofs/baselines.md). No tail bound is declared.

Departures: the 32-bit row raises OverflowError instead of saturating, so every estimate is finite.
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
from .hashing import FAMILY
from .state import MAX_COUNT, OVERFLOW_MESSAGE, check_range, fill_arrays

_DEPTH = 5
_COLUMNS_PER_WORD = 16
_MAX_WIDTH = MAX_COLUMNS // _COLUMNS_PER_WORD


class TowerSketch(Sketch):
    """An upper bound on each count from five rows of 2-bit to 32-bit counters, for streams that only add.

    Args:
        width: The number of 32-bit words in each row.
        conservative: Raise a key's counters only as far as its new estimate: the paper's CU insertion.
        seed: Selects the fingerprints and hash functions. None draws a secret seed.

    References:
        Yang et al. (2023).

    Examples:
        >>> sketch = TowerSketch.from_memory(4096, seed=0)
        >>> sketch.update(["a", "b"], [1_000_000, 3])
        >>> sketch["a"], sketch["b"]
        (1000000, 3)
    """

    tags = SketchTags(direction="upper_bound", safe_gross=MAX_COUNT)

    def __init__(self, width: int, *, conservative: bool = False, seed: int | None = None) -> None:
        super().__init__(seed=seed)
        self.width, self.conservative = validate_integer("width", width, 1, _MAX_WIDTH), bool(conservative)
        self._words = allocate_array((_DEPTH, self.width), np.uint32)
        self._hasher = RowHasher(_COLUMNS_PER_WORD * self.width, _DEPTH, seed=self.seed, family=FAMILY)

    @classmethod
    def from_memory(cls, nbytes: int, **options: Any) -> Self:
        """Return the widest sketch within `nbytes`."""
        minimum = 4 * _DEPTH
        return cls(min(validate_budget(nbytes, minimum, cls) // minimum, _MAX_WIDTH), **options)

    def get_params(self) -> dict[str, Any]:
        return {"width": self.width, "conservative": self.conservative, "seed": self.seed}

    def get_state(self) -> dict[str, Any]:
        return {"words": self._words}

    def set_state(self, state: dict[str, Any]) -> None:
        fill_arrays(self.get_state(), state)

    def check_state(self) -> None:
        check_range("words", self._words[-1], 0, min(self.total, MAX_COUNT))

    def prepare_update(self, block: Block, weights: Array, has_removals: bool) -> Write:
        return self._bind_kernel(block.fingerprints, weights, None)

    def update_and_estimate_fingerprints(self, fingerprints: Array, weights: Array) -> Array:
        estimates = np.empty_like(weights)
        self._bind_kernel(fingerprints, weights, estimates)()
        return estimates

    def estimate_fingerprints(self, fingerprints: Array) -> Array:
        return _estimate_keys(self._words, self._hasher(fingerprints))

    def _bind_kernel(self, fingerprints: Array, weights: Array, estimates: Array | None) -> Write:
        columns = self._hasher(fingerprints)
        return partial(_count_keys, self._words, self.conservative, columns, weights, estimates)


@inlined
def _locate_counter(row: int, column: Word) -> tuple[Word, int, int]:
    """Return the index of the counter's word, its shift in that word, and its saturated value."""
    bits = 2 << row
    return uint64(column) >> uint64(4), 2 * int64(column) & (32 - bits), (1 << bits) - 1


@inlined
def _read_minimum(words: Array, columns: Array, i: int) -> int:
    minimum = MAX_COUNT
    for row in range(_DEPTH):
        index, shift, saturated = _locate_counter(row, columns[row, uint64(i)])
        value = int64(words[row, index]) >> shift & saturated
        minimum = min(minimum, MAX_COUNT if value == saturated else value)
    return minimum


@kernel
def _count_keys(words: Array, conservative: bool, columns: Array, weights: Array, estimates: Array | None) -> None:
    for i in range(weights.size):
        weight, raised = weights[i], 0
        target = _read_minimum(words, columns, i) + weight if conservative else 0
        for row in range(_DEPTH):
            index, shift, saturated = _locate_counter(row, columns[row, i])
            value = int64(words[row, index]) >> shift & saturated
            raised = min(max(value, target) if conservative else value + weight, saturated)
            words[row, index] += (raised - value) << shift
        if raised > MAX_COUNT:
            raise CounterOverflowError(OVERFLOW_MESSAGE)
        if estimates is not None:
            estimates[i] = _read_minimum(words, columns, i)


@kernel
def _estimate_keys(words: Array, columns: Array) -> Array:
    estimates = np.empty(columns.shape[1], np.int64)
    for i in range(estimates.size):
        estimates[i] = _read_minimum(words, columns, i)
    return estimates
