"""SALSA Count-Min: Ben Basat, Einziger, Mitzenmacher and Vargaftik, "SALSA: Self-Adjusting Lean Streaming Analytics".

Algorithm: Count-Min whose counters start at 8 bits. One that overflows merges with its aligned neighbour into 16, 32
and then 64 bits. This is the max-merge variant, for streams that only add. The value that overflowed exceeds whatever
the neighbour holds, so a merge simply overwrites it.

Layout: eight counters share a word of `words` and a byte of `merges`, 9 bits a counter. Bits 0, 2, 4 and 6 of that byte
mark merged pairs, bits 1 and 5 merged halves, and bit 3 the whole word. A counter's level, the logarithm of its size in
bytes, is the number of set bits among the three that cover it.

Error: an estimate is never too low (proofs/baselines.md). No tail bound is declared.

Departures: the width is any multiple of 8 and not only a power of two, and a weight w acts as w updates.
"""

from functools import partial
from typing import Any, Self

import numpy as np

from ..base import Sketch, SketchTags
from ..core.intrinsics import count_ones
from ..core.jit import Array, Word, inlined, kernel, uint64
from ..inputs.weights import MAX_TOTAL
from ..pipeline.families import MAX_COLUMNS, RowHasher
from ..pipeline.fingerprints import Block
from ..runtime.allocation import allocate_array
from ..runtime.budget import validate_budget
from ..runtime.errors import Argument, InvalidValueError
from ..runtime.transactions import Write
from ..runtime.validation import validate_integer
from .hashing import FAMILY
from .state import check_range, fill_arrays

_MAX_DEPTH = 64
_GROUP_BYTES = 9  # Eight counters and their merge bits.
_ONE, _THREE, _SEVEN, _ALL_BITS = uint64(1), uint64(3), uint64(7), uint64(2**64 - 1)
_COVERING_BITS = np.array([1 << (slot & 6) | 2 << (slot & 4) | 8 for slot in range(8)], np.uint64)
_LEVEL_MASKS = np.array([2**bits - 1 for bits in (8, 16, 32, 64)], np.uint64)


class SalsaCountMin(Sketch):
    """An upper bound on each count from 8-bit counters that merge when they overflow, for streams that only add.

    Args:
        width: The number of 8-bit counters in a row: a multiple of 8.
        depth: The number of rows.
        conservative: Raise a key's counters only as far as its new estimate.
        seed: Selects the fingerprints and hash functions. None draws a secret seed.

    References:
        Ben Basat, Einziger, Mitzenmacher and Vargaftik (2021).

    Examples:
        >>> sketch = SalsaCountMin.from_memory(4096, conservative=True, seed=0)
        >>> sketch.update(["a", "b"], [1_000_000, 3])
        >>> sketch["a"], sketch["b"]
        (1000000, 3)
    """

    tags = SketchTags(direction="upper_bound", safe_gross=MAX_TOTAL)

    def __init__(self, width: int, depth: int = 4, *, conservative: bool = False, seed: int | None = None) -> None:
        super().__init__(seed=seed)
        self.width = validate_integer("width", width, 8, MAX_COLUMNS)
        self.depth, self.conservative = validate_integer("depth", depth, 1, _MAX_DEPTH), bool(conservative)
        if self.width % 8:
            raise InvalidValueError(t"{Argument('width')} must be a multiple of 8, not {width}", value=width)
        shape = self.depth, self.width // 8
        self._words, self._merges = allocate_array(shape, np.uint64), allocate_array(shape, np.uint8)
        self._hasher = RowHasher(self.width, self.depth, seed=self.seed, family=FAMILY)

    @classmethod
    def from_memory(cls, nbytes: int, *, depth: int = 4, **options: Any) -> Self:
        """Return the widest sketch of this `depth` within `nbytes`, merge bits included."""
        minimum = _GROUP_BYTES * validate_integer("depth", depth, 1, _MAX_DEPTH)
        return cls(min(8 * (validate_budget(nbytes, minimum, cls) // minimum), MAX_COLUMNS), depth, **options)

    def get_params(self) -> dict[str, Any]:
        return {"width": self.width, "depth": self.depth, "conservative": self.conservative, "seed": self.seed}

    def get_state(self) -> dict[str, Any]:
        return {"words": self._words, "merges": self._merges}

    def set_state(self, state: dict[str, Any]) -> None:
        fill_arrays(self.get_state(), state)

    def check_state(self) -> None:
        check_range("words", _find_row_maxima(self._words, self._merges), 0, self.total)

    def prepare_update(self, block: Block, weights: Array, has_removals: bool) -> Write:
        return self._bind_kernel(block.fingerprints, weights, None)

    def update_and_estimate_fingerprints(self, fingerprints: Array, weights: Array) -> Array:
        estimates = np.empty_like(weights)
        self._bind_kernel(fingerprints, weights, estimates)()
        return estimates

    def estimate_fingerprints(self, fingerprints: Array) -> Array:
        return _estimate_keys(self._words, self._merges, self._hasher(fingerprints)).view(np.int64)

    def _bind_kernel(self, fingerprints: Array, weights: Array, estimates: Array | None) -> Write:
        columns = self._hasher(fingerprints)
        return partial(_count_keys, self._words, self._merges, self.conservative, columns, weights, estimates)


@inlined
def _get_first_slot(column: Word, level: Word) -> Word:
    return column & _SEVEN & (_ALL_BITS << level)


@inlined
def _read_counter(words: Array, merges: Array, row: int, column: Word) -> tuple[Word, Word]:
    """Return the value and the level of the counter that covers `column`."""
    level = count_ones(merges[row, column >> _THREE] & _COVERING_BITS[column & _SEVEN])
    return words[row, column >> _THREE] >> (_get_first_slot(column, level) << _THREE) & _LEVEL_MASKS[level], level


@inlined
def _write_counter(words: Array, merges: Array, row: int, column: Word, level: Word, value: Word) -> None:
    group = column >> _THREE
    while value > _LEVEL_MASKS[level]:
        level += _ONE
        inner_bits = (_ONE << ((_ONE << level) - _ONE)) - _ONE  # A counter of n slots has n - 1 merge bits.
        merges[row, group] |= inner_bits << _get_first_slot(column, level)
    shift = _get_first_slot(column, level) << _THREE
    words[row, group] = words[row, group] & ~(_LEVEL_MASKS[level] << shift) | value << shift


@inlined
def _read_minimum(words: Array, merges: Array, columns: Array, i: int) -> Word:
    minimum = _ALL_BITS
    for row in range(len(words)):
        minimum = min(minimum, _read_counter(words, merges, row, uint64(columns[row, uint64(i)]))[0])
    return minimum


@kernel
def _count_keys(
    words: Array, merges: Array, conservative: bool, columns: Array, weights: Array, estimates: Array | None
) -> None:
    for i in range(weights.size):
        weight = uint64(weights[i])
        target = _read_minimum(words, merges, columns, i) + weight if conservative else uint64(0)
        for row in range(len(words)):
            column = uint64(columns[row, i])
            value, level = _read_counter(words, merges, row, column)
            _write_counter(words, merges, row, column, level, max(value, target) if conservative else value + weight)
        if estimates is not None:
            estimates[i] = _read_minimum(words, merges, columns, i)


@kernel
def _estimate_keys(words: Array, merges: Array, columns: Array) -> Array:
    estimates = np.empty(columns.shape[1], np.uint64)
    for i in range(estimates.size):
        estimates[i] = _read_minimum(words, merges, columns, i)
    return estimates


@kernel
def _find_row_maxima(words: Array, merges: Array) -> Array:
    maxima = np.zeros(len(words), np.uint64)
    for row in range(len(words)):
        for column in range(8 * words.shape[1]):
            maxima[row] = max(maxima[row], _read_counter(words, merges, row, uint64(column))[0])
    return maxima
