"""Dates, times and durations as exact integers, independent of their library and unit.

A date is its midnight, a time zone is converted to UTC, and a time without one is taken as UTC.
"""

import datetime
from typing import Any

import numpy as np

from ..core.jit import Array
from ..runtime.errors import InvalidValueError

INSTANT, DURATION, TIME_OF_DAY = range(3)
TemporalValue = datetime.date | datetime.time | datetime.timedelta | np.datetime64 | np.timedelta64
NANOSECONDS_PER_SECOND = 10**9
_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
EPOCH = datetime.datetime(1970, 1, 1)


def normalize_temporal(value: Any) -> TemporalValue:
    """Convert a pandas Timestamp or Timedelta to the Python type, or to the NumPy type where that is needed."""
    if hasattr(value, "to_pydatetime"):
        fits_datetime = not value.nanosecond and datetime.MINYEAR <= value.year <= datetime.MAXYEAR
        return value.to_pydatetime() if fits_datetime else value.to_datetime64()
    if hasattr(value, "to_pytimedelta"):
        return value.to_timedelta64() if value.nanoseconds else value.to_pytimedelta()
    if isinstance(value, np.datetime64 | np.timedelta64):
        decompose_temporal(value)  # Refuses an unsupported unit.
    return value


def decompose_temporal_array(values: Array) -> Array:
    """Return parts[n, 3] of NumPy times without NaT: the category, the seconds and the nanoseconds."""
    kind, unit = values.dtype.kind, np.datetime_data(values.dtype)[0]
    if unit in ("ps", "fs", "as") or (kind == "m" and unit in ("Y", "M", "generic")):
        raise InvalidValueError(f"times of type {values.dtype} are not whole nanoseconds; convert them to another unit")
    ticks_per_second = _TICKS_PER_SECOND.get(unit, 1)
    ticks = values.astype(f"{kind}8[{unit if unit in _TICKS_PER_SECOND else 's'}]").view(np.int64)
    seconds, remainder = np.divmod(ticks, ticks_per_second)
    category = np.full(len(values), INSTANT if kind == "M" else DURATION)
    return np.stack([category, seconds, remainder * (NANOSECONDS_PER_SECOND // ticks_per_second)], axis=1)


def decompose_temporal(value: TemporalValue) -> tuple[int, ...]:
    """Return the category (INSTANT, DURATION or TIME_OF_DAY), the seconds and the nanoseconds."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return tuple(decompose_temporal_array(np.array([value]))[0].tolist())
    if isinstance(value, datetime.timedelta):
        category, elapsed = DURATION, value
    else:
        category = TIME_OF_DAY if isinstance(value, datetime.time) else INSTANT
        if isinstance(value, datetime.time):
            value = datetime.datetime.combine(EPOCH, value)
        elif not isinstance(value, datetime.datetime):
            value = datetime.datetime.combine(value, datetime.time())
        elapsed = value.replace(tzinfo=None) - EPOCH - (value.utcoffset() or datetime.timedelta())
    return category, elapsed.days * 86_400 + elapsed.seconds, elapsed.microseconds * 1000
