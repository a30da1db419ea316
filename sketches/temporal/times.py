"""Event times from users' containers, as exact numbers."""

import datetime
import math
from collections.abc import Mapping, Set
from fractions import Fraction
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..core.jit import Array
from ..inputs.containers import Column, column_to_array, to_column, to_list
from ..inputs.datetimes import decompose_temporal, normalize_temporal
from ..inputs.keys import (
    EXACT_FLOAT_LIMIT,
    create_missing_value_error,
    create_rounded_float_error,
    get_exact_float_limit,
    is_missing,
)
from ..runtime.errors import InvalidTypeError, InvalidValueError, Position
from ..runtime.formatting import format_value
lazy from ..inputs.arrow import find_first_null

Exact = int | float | Fraction
_DAY = 86_400 * 10**9
NANOSECONDS: dict[str, int | Fraction] = {
    "W": 7 * _DAY,
    "D": _DAY,
    "h": _DAY // 24,
    "m": 60 * 10**9,
    "s": 10**9,
    "ms": 10**6,
    "us": 1000,
    "ns": 1,
    "ps": Fraction(1, 10**3),
    "fs": Fraction(1, 10**6),
    "as": Fraction(1, 10**9),
}


class Times(NamedTuple):
    """Time i is ticks[i] × unit; for datetimes, in nanoseconds since 1970. Ticks are int64, float64 or objects."""

    ticks: Array
    unit: int | Fraction = 1

    @property
    def is_sorted(self) -> bool:
        return bool((self.ticks[:-1] <= self.ticks[1:]).all())

    def to_exact(self, tick: Any) -> Exact:
        number: Exact = tick.item() if isinstance(tick, np.generic) else tick
        return number * self.unit

    def ceil_to_tick(self, time: int | float) -> Any:
        """The smallest tick from this time on. Comparing with it is exact, where NumPy would round one side."""
        if self.ticks.dtype.kind == "i":
            return math.ceil(time) if self.unit == 1 else -(-int(time) // self.unit)
        if self.ticks.dtype.kind == "f":
            return float(time)  # It rounds only beyond 2^53, where no tick is.
        return time


def _get_tick_length(dtype: np.dtype[Any]) -> int | Fraction:
    unit, count = np.datetime_data(dtype)
    return NANOSECONDS[unit] * count


def _to_fixed_units(values: Any) -> Any:
    return values.astype("M8[D]") if np.datetime_data(values.dtype)[0] in ("Y", "M", "generic") else values


def to_nanoseconds(value: Any) -> int | Fraction:
    """The length of a timedelta, or the time from 1970 to a datetime."""
    if not isinstance(value, np.generic) and not isinstance(value := normalize_temporal(value), np.generic):
        _, seconds, rest = decompose_temporal(value)
        return seconds * 10**9 + rest
    value = _to_fixed_units(value) if isinstance(value, np.datetime64) else value
    if np.isnat(value) or np.datetime_data(value.dtype)[0] not in NANOSECONDS:
        raise InvalidValueError(f"{value!r} has no fixed length; give it in weeks or a smaller unit")
    return int(value.astype(np.int64)) * _get_tick_length(value.dtype)


def _create_time_error(error_type: Any, time: Any, position: int | None, fault: str) -> Any:
    return error_type(t"the time {format_value(time)}{Position(position)} is {fault}", parameter="times", value=time)


def normalize_time(time: Any, dated: bool, position: int | None = None) -> Exact:
    """The exact number that a time stands for, or an error that says why it is no time for this window."""
    if type(time) in (int, float) and not dated and abs(time) < EXACT_FLOAT_LIMIT:
        return time
    is_datetime = isinstance(time, datetime.date | np.datetime64)
    is_float = isinstance(time, float | np.float32 | np.float16)
    if is_missing(time) or ((is_float or is_datetime) and time != time):
        raise create_missing_value_error("time", position)
    if is_datetime and dated:
        return to_nanoseconds(time)
    is_number = is_float or (isinstance(time, int | np.integer) and not isinstance(time, bool | np.timedelta64))
    if dated or not is_number:
        expected = "timedelta, so times must be datetimes" if dated else "number, so times must be integers or floats"
        advice = "; datetimes go with a span that is a timedelta" if is_datetime else ""
        raise _create_time_error(
            InvalidTypeError, time, position, f"a {type(time).__name__}, but the span is a {expected}{advice}"
        )
    if is_float and abs(float(time)) >= get_exact_float_limit(time):
        raise create_rounded_float_error("time", time, position)
    if not is_float and not -(2**63) <= int(time) < 2**64:
        raise _create_time_error(InvalidValueError, time, position, "outside -2^63..2^64-1")
    return float(time) if is_float else int(time)


def create_times(times: list[Exact]) -> Times:
    """Python compares integers with floats exactly, so what no one dtype can hold stays as objects."""
    types = set(map(type, times))
    if types <= {int} and min(times, default=0) >= -(2**63) and max(times, default=0) < 2**63:
        return Times(np.array(times, np.int64))
    fits_floats = types <= {int, float} and all(-EXACT_FLOAT_LIMIT < time < EXACT_FLOAT_LIMIT for time in times)
    return Times(np.array(times, np.float64 if fits_floats else object))


def is_scalar_time(times: Any) -> bool:
    return isinstance(times, str | bytes) or not hasattr(times, "__iter__")


def to_time_column(times: Any) -> Column | None:
    if isinstance(times, Mapping | Set):
        raise InvalidTypeError(f"times must be in the order of the keys, not a {type(times).__name__}")
    return to_column(times, "time")


def parse_times(values: Any, size: int, dated: bool, offset: int = 0) -> Times:
    """One time for each of `size` keys, from a column or from one time for all."""
    if is_scalar_time(values):
        return Times(np.broadcast_to(create_times([normalize_time(values, dated)]).ticks, size))
    if (column := to_time_column(values)) is None:
        column = list(islice(values, size + 1))  # Only far enough to show a surplus: an iterator may be endless.
    if len(column) != size:
        found = f"{'at least ' if len(column) > size else ''}{offset + len(column)} times"
        raise InvalidValueError(f"there are {found} for {offset + size} keys")
    if size and (array := _to_array(column, offset)) is not None:
        kind = array.dtype.kind
        if dated and kind == "M" and not np.isnat(array).any():
            array = _to_fixed_units(array)
            return Times(array.astype(np.int64), _get_tick_length(array.dtype))
        if not dated and kind in "iu" and int(array.max()) < 2**63:
            return Times(array.astype(np.int64, copy=False))
        if not dated and kind == "f" and array.itemsize <= 8 and np.abs(array).max() < get_exact_float_limit(array):
            return Times(array.astype(np.float64, copy=False))
    return create_times([normalize_time(time, dated, index) for index, time in enumerate(to_list(column), offset)])


def _to_array(column: Column, offset: int) -> Array | None:
    """The column in NumPy, where that loses nothing. Arrow keeps zoned timestamps in UTC."""
    if getattr(column, "null_count", 0) and (index := find_first_null(column.combine_chunks())) is not None:
        raise create_missing_value_error("time", offset + index)
    return column_to_array(column)
