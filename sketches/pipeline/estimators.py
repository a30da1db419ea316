"""Stage 4: estimators, which turn each key's cells into one estimate.

An estimator is `estimator(cells, table)`, in NumPy or numba. cells[depth, n] holds each key's cell in every row as a
count, with its sign applied or its register decoded; `table` is the sketch's table. Pass one as `method=`.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..core import estimators as core
from ..core.jit import Array
from ..runtime.errors import InvalidValueError

Estimator = Callable[[Array, Array], Array]
_MAX_NETWORK_DEPTH = 64  # Beyond this, partitioning each key's cells takes fewer steps.


def _validate_cells(cells: Array) -> Array:
    if cells.ndim != 2 or not len(cells):
        raise InvalidValueError(f"this estimator takes cells[depth, n], not shape {cells.shape}")
    return cells


def minimum(cells: Array, table: Array | None = None) -> Array:
    """Return each key's minimum cell (Cormode and Muthukrishnan, 2005)."""
    return core.compute_minimum(_validate_cells(cells))


def median(cells: Array, table: Array | None = None) -> Array:
    """Return each key's median cell: at an even depth, the mean of the middle two, as a float."""
    if len(_validate_cells(cells)) in (3, 5):
        return core.compute_short_median(cells)
    lower, upper = compute_medians(cells)
    return lower if len(cells) % 2 else round_up_to_float(lower / 2 + upper / 2)


def count_mean_min(cells: Array, table: Array) -> Array:
    """Return the median of the cells less the mean of the rest of their rows, clipped (Deng and Rafiei, 2007)."""
    return apply_count_mean_min(cells, table[0].sum(), table.shape[1])


def debiased_minimum(cells: Array, table: Array) -> Array:
    """Return the minimum less its median value for an absent key, and at least 0 (Ting, 2018)."""
    return subtract_bias(cells, estimate_minimum_bias(table))


def apply_count_mean_min(cells: Array, total: float, width: int) -> Array:
    # The correction rises with the cell, so it can be applied after the median.
    middle = median(cells).astype(np.float64)
    return np.clip(middle - (total - middle) / max(width - 1, 1), 0, minimum(cells))


def subtract_bias(cells: Array, bias: int) -> Array:
    return np.maximum(minimum(cells) - bias, 0)


def subtract_bias_up_to(cells: Array, bias: int, threshold: int) -> Array:
    """Return the minimum where it is above `threshold`, and elsewhere the minimum less `bias`, and at least 0."""
    minima = minimum(cells)
    return np.where(minima > threshold, minima, np.maximum(minima - bias, 0))


def estimate_minimum_bias(table: Array) -> int:
    """Return the median of the minimum of `depth` cells, each picked at random from the whole table."""
    return int(np.quantile(table, 1 - 0.5 ** (1 / len(table)), method="lower"))


def round_up_to_float(counts: Any) -> Array:
    """Return floats that are not below `counts`. From 2^52 on, a conversion may have rounded down."""
    floats = np.asarray(counts, np.float64)
    if not floats.size or -(2.0**52) < floats.min() <= floats.max() < 2.0**52:
        return floats
    return np.where(np.abs(floats) < 2.0**52, floats, floats * (1 + np.sign(floats) * 2.0**-51))


def compute_medians(cells: Array) -> Array:
    """Return each key's lower and upper median, as two rows."""
    depth = len(_validate_cells(cells))
    if depth <= _MAX_NETWORK_DEPTH:
        return core.compute_medians(cells, _build_sorting_network(depth))
    ranks = [(depth - 1) // 2, depth // 2]
    return np.partition(cells, ranks, axis=0)[ranks]


@cache
def _build_sorting_network(size: int) -> Array:
    """Return the comparators of Batcher's odd-even merge sort."""
    powers = [1 << exponent for exponent in range((size - 1).bit_length())]
    pairs = [
        (low, low + gap)
        for run in powers
        for gap in reversed(powers[: run.bit_length()])
        for first in range(gap % run, size - gap, 2 * gap)
        for low in range(first, min(first + gap, size - gap))
        if low // (2 * run) == (low + gap) // (2 * run)
    ]
    return np.array(pairs, np.int64).reshape(-1, 2)
