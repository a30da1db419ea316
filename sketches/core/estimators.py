"""cells[depth, n] to one count a key. Loops run along the keys, so they vectorise."""

from typing import Any

import numpy as np

from .jit import Array, inlined, kernel

_TILE_SIZE = 256


@kernel
def compute_minimum(cells: Array) -> Array:
    minimum = np.empty(cells.shape[1], cells.dtype)
    for row in range(min(1, len(cells) - 1), len(cells)):
        for i in range(minimum.size):
            minimum[i] = min(cells[0, i] if row <= 1 else minimum[i], cells[row, i])
    return minimum


@inlined
def _select_middle(first: Any, second: Any, third: Any) -> Any:
    return max(min(first, second), min(max(first, second), third))


@kernel
def compute_short_median(cells: Array) -> Array:
    """Each key's median at depth 3 or 5, which needs no sorted copy. Of four cells, neither extreme is the median."""
    median = np.empty(cells.shape[1], cells.dtype)
    for i in range(median.size):
        a, b, c = cells[0, i], cells[1, i], cells[2, i]
        if len(cells) == 5:
            d, e = cells[3, i], cells[4, i]
            a, b = max(min(a, b), min(d, e)), min(max(a, b), max(d, e))
        median[i] = _select_middle(a, b, c)
    return median


@kernel
def compute_medians(cells: Array, network: Array) -> Array:
    """Each key's lower and upper median, after sorting its cells through the comparators in network[k, 2]."""
    depth, count = cells.shape
    middle = np.empty((2, count), cells.dtype)
    tile = np.empty((depth, min(count, _TILE_SIZE)), cells.dtype)
    for start in range(0, count, _TILE_SIZE):
        size = min(_TILE_SIZE, count - start)
        for row in range(depth):
            source = cells[row, start:]
            for i in range(size):
                tile[row, i] = source[i]
        for step in range(len(network)):
            low, high = tile[network[step, 0]], tile[network[step, 1]]
            for i in range(size):
                low[i], high[i] = min(low[i], high[i]), max(low[i], high[i])
        lower, upper = middle[0, start:], middle[1, start:]
        for i in range(size):
            lower[i], upper[i] = tile[(depth - 1) // 2, i], tile[depth // 2, i]
    return middle
