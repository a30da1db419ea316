"""Writing and reading a table of exact counters.

Where an argument may be None, numba then compiles its branches away. A rule that is given `limits`, a cell's
minimum and maximum value, clips to them and returns whether any cell was clipped.
"""

from typing import Any

import numpy as np

from .intrinsics import prefetch
from .jit import Array, inlined, int64, kernel, uint64

_PREFETCH_DISTANCE = 128
CACHED_BYTES = 1 << 20  # A smaller table stays in cache without prefetching.
_MAX_UNROLLED_DEPTH, _MIN_UNROLLED_KEYS = 8, 2048
type Rows = Any  # columns[depth, n], or the result of `unroll_rows`.


def unroll_rows(columns: Array) -> Rows:
    """Return a long block's rows as a tuple, whose length is then a constant of the kernel.

    Loops over a key's rows unroll, which makes them up to three times as fast. Each depth is compiled separately.
    """
    return tuple(columns) if len(columns) <= _MAX_UNROLLED_DEPTH and columns.shape[1] >= _MIN_UNROLLED_KEYS else columns


@inlined
def _is_large(table: Array) -> bool:
    return table.size * table.itemsize > CACHED_BYTES


@inlined
def _prefetch_cell(table: Array, row: int, column: int) -> None:
    prefetch(int64(table.ctypes.data) + row * table.strides[0] + column * table.itemsize)


@inlined
def prefetch_cells(table: Array, row: int, next_columns: Array) -> None:
    if _is_large(table):
        for i in range(next_columns.size):
            _prefetch_cell(table, row, next_columns[i])


@inlined
def prefetch_key_cells(table: Array, columns: Rows, key: int) -> None:
    """For a loop over keys. All rows of a later key are fetched at once, so it is fewer keys ahead."""
    if _is_large(table):
        later_key = uint64(min(int64(key) + _PREFETCH_DISTANCE // 4, columns[0].size - 1))
        for row in range(len(columns)):
            _prefetch_cell(table, row, columns[row][later_key])


@inlined
def _get_column_and_prefetch(table: Array, columns: Array, row: int, i: int) -> int:
    """columns[row, i], for a loop along one row. The cell of a later key starts to load meanwhile."""
    if _is_large(table):
        _prefetch_cell(table, row, columns[row, uint64(min(i + _PREFETCH_DISTANCE, columns.shape[1] - 1))])
    return columns[row, i]


@kernel
def add_linearly(
    table: Array, columns: Array, weights: Array | None, signs: Array | None, limits: tuple[int, int] | None
) -> bool:
    """Add each weight, or else 1, times its sign, to the key's cell in every row."""
    if limits is not None and weights is None and signs is None and table.shape[1] <= columns.shape[1]:
        return _add_histograms(table, columns, limits[1])
    return add_and_read(table, columns, weights, signs, None, limits)


@kernel
def _add_histograms(table: Array, columns: Array, maximum: int) -> bool:
    """Cells only rise, so each can be clipped once, in a loop that vectorises, and not after every increment."""
    counts, largest = np.empty(table.shape[1], np.uint32), 0
    for row in range(len(columns)):
        counts[:] = 0
        for i in range(columns.shape[1]):
            counts[columns[row, i]] += 1
        for column in range(counts.size):
            value = int64(table[row, column]) + int64(counts[column])
            table[row, column], largest = min(value, maximum), max(largest, value)
    return largest > maximum


@kernel
def add_and_read(
    table: Array,
    columns: Array,
    weights: Array | None,
    signs: Array | None,
    out: Array | None,
    limits: tuple[int, int] | None,
) -> bool:
    """`add_linearly`, which also writes what `gather_cells` gives just after each update to out[depth, n]."""
    clipped = False
    for row in range(len(columns)):
        cells = table[row]
        prefetch_cells(table, row, columns[row, :_PREFETCH_DISTANCE])
        for i in range(columns.shape[1]):
            column, weight = _get_column_and_prefetch(table, columns, row, i), 1 if weights is None else weights[i]
            value = cells[column] + (weight if signs is None else weight * signs[row, i])
            if limits is not None:
                clipped |= not limits[0] <= value <= limits[1]
                value = min(max(value, limits[0]), limits[1])
            cells[column] = value
            if out is not None:
                out[row, i] = value if signs is None else value * signs[row, i]
    return clipped


@inlined
def read_minimum(table: Array, columns: Rows, key: int) -> Any:
    minimum = table[0, columns[0][key]]
    for row in range(1, len(columns)):
        minimum = min(minimum, table[row, columns[row][key]])
    return minimum * int64(1)


@inlined
def compute_shortfall(value: int, target: int) -> int:
    """max(target - value, 0). LLVM would compile that form to a branch, which is mispredicted half the time."""
    return max(int64(uint64(target) - uint64(value)), 0)


@inlined
def raise_conservatively(table: Array, columns: Rows, key: int, weight: int, limits: tuple[int, int] | None) -> bool:
    """Raise each of a key's cells to its minimum plus the weight, so no cell falls below the key's count."""
    minimum = int64(read_minimum(table, columns, key))
    target = minimum + weight if limits is None else min(minimum + weight, limits[1])
    for row in range(len(columns)):
        cell = int64(table[row, columns[row][key]])
        table[row, columns[row][key]] = cell + compute_shortfall(cell, target)
    return limits is not None and target < minimum + weight


@kernel
def add_conservatively(table: Array, columns: Rows, weights: Array, limits: tuple[int, int] | None) -> bool:
    clipped, count = False, uint64(weights.size)
    if not _is_large(table):
        for i in range(count):
            clipped |= raise_conservatively(table, columns, i, weights[i], limits)
        return clipped
    for i in range(count):
        prefetch_key_cells(table, columns, i)
        clipped |= raise_conservatively(table, columns, i, weights[i], limits)
    return clipped


@kernel
def raise_and_read(table: Array, columns: Rows, weights: Array, out: Array, limits: tuple[int, int] | None) -> bool:
    """`add_conservatively`, which also writes each key's cells just after its update to out[depth, n]."""
    clipped = False
    for i in range(uint64(weights.size)):
        clipped |= raise_conservatively(table, columns, i, weights[i], limits)
        for row in range(len(columns)):
            out[row, i] = table[row, columns[row][i]]
    return clipped


@kernel
def gather_cells(table: Array, columns: Array, signs: Array | None) -> Array:
    """cells[depth, n]: each key's cell in every row, times its sign, as int64 or float64."""
    cells = np.empty(columns.shape, type(table[0, 0] * int64(1)))
    for row in range(len(columns)):
        source, out = table[row], cells[row]
        prefetch_cells(table, row, columns[row, :_PREFETCH_DISTANCE])
        for i in range(out.size):
            cell = source[_get_column_and_prefetch(table, columns, row, i)]
            out[i] = cell if signs is None else cell * signs[row, i]
    return cells


@kernel
def _gather_minimum_by_key(table: Array, columns: Rows) -> Array:
    out = np.empty(columns[0].size, np.int64)
    for i in range(uint64(out.size)):
        out[i] = read_minimum(table, columns, i)
    return out


@kernel
def _gather_minimum_by_row(table: Array, columns: Array) -> Array:
    out = np.empty(columns.shape[1], np.int64)
    for row in range(len(columns)):
        prefetch_cells(table, row, columns[row, :_PREFETCH_DISTANCE])
        for i in range(out.size):
            cell = table[row, _get_column_and_prefetch(table, columns, row, i)]
            out[i] = min(cell, out[i]) if row else cell
    return out


def gather_minimum(table: Array, columns: Array) -> Array:
    """The minimum over the rows of `gather_cells`, without allocating its result."""
    if table.nbytes <= CACHED_BYTES and (rows := unroll_rows(columns)) is not columns:
        return _gather_minimum_by_key(table, rows)
    return _gather_minimum_by_row(table, columns)
