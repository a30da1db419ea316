"""Stage 3: cell rules, which write a block of updates into the table.

A rule is `rule(table, columns, weights)`, in NumPy or numba. It changes table[depth, width] in place, taking the keys
in order; key i has weights[i] and, in row r, the cell table[r, columns[r, i]]. Pass one to `CustomSketch`. The two here
are the kernels of the built-in sketches, for use as parts of your own.
"""

from collections.abc import Callable

import numpy as np

from ..core import cells
from ..core.jit import Array
from ..runtime.errors import InvalidValueError

Rule = Callable[[Array, Array, Array], object]


def _validate_columns(table: Array, columns: Array, weights: Array) -> Array:
    """Kernels do not check indices."""
    if table.ndim != 2 or weights.ndim != 1 or columns.shape != (len(table), weights.size):
        raise InvalidValueError(
            f"shapes {table.shape}, {columns.shape} and {weights.shape} are not (d, w), (d, n) and (n,)"
        )
    if columns.size and not 0 <= columns.min() <= columns.max() < table.shape[1]:
        raise InvalidValueError(f"columns must lie in 0..{table.shape[1] - 1}")
    return np.ascontiguousarray(columns, np.uint32)


def linear(table: Array, columns: Array, weights: Array) -> None:
    """Add each weight to the key's cell in every row."""
    cells.add_linearly(table, _validate_columns(table, columns, weights), weights, None, None)


def conservative(table: Array, columns: Array, weights: Array) -> None:
    """Raise each of a key's cells to its minimum plus the weight. For integer tables."""
    cells.add_conservatively(table, cells.unroll_rows(_validate_columns(table, columns, weights)), weights, None)
