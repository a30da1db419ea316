"""Shapes that meet an error and a confidence."""

import math
from bisect import bisect_left

from ..pipeline.families import MAX_COLUMNS, HashFamily
from ..runtime.errors import InvalidValueError
from .tails import RowBounds

MAX_ROWS = 1024


def _round_up(value: float) -> int:
    """The ceiling, with a tolerance for floating-point error: ln(1 / e^-4) is 4."""
    return max(1, math.ceil(value * (1 - 1e-14)))


def compute_min_width(family: HashFamily, inverse_probability: float) -> int:
    """The minimum width at which two keys collide with probability at most 1 / inverse_probability."""

    def is_sufficient(width: int) -> bool:
        return width >= _round_up(inverse_probability * family.collision_factor(width))

    previous = width = 1
    while (required := inverse_probability * family.collision_factor(width)) <= MAX_COLUMNS:
        if is_sufficient(width):  # The last step may have overshot, since the factor is not monotone.
            return bisect_left(range(width), True, previous, key=is_sufficient)
        # The factor can drop at a power of two.
        previous, width = width, min(_round_up(required), 1 << width.bit_length())
    if family.collision_factor(width) == math.inf:
        raise InvalidValueError(f"{family} declares no collision bound, so no shape can be derived from an error")
    raise InvalidValueError(f"that error needs a width of {required:.3g}, and the limit is 2^31")


def compute_minimum_shape(epsilon: float, delta: float, family: HashFamily) -> tuple[int, int]:
    """(width, depth) = (e / epsilon, ln 1/delta), rounded up. Rows that are not independent add no confidence."""
    if not family.independent_rows:
        return compute_min_width(family, 1 / epsilon / delta), 1
    return compute_min_width(family, math.e / epsilon), _round_up(-math.log(delta))


def compute_median_shape(share: float, delta: float, family: HashFamily) -> tuple[int, int]:
    """The (width, odd depth) with the fewest cells at which the median's error factor is at most `share`."""

    def compute_width(depth: int) -> float:
        return (
            RowBounds(1, depth, independent=family.independent_rows).compute_median_error(delta) / share
            if share
            else math.inf
        )

    def count_cells(depth: int) -> float:
        return depth * _round_up(min(compute_width(depth), 1e30))

    depth = min(range(1, MAX_ROWS, 2), key=count_cells)
    return compute_min_width(family, compute_width(depth)), depth
