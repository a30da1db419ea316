"""Lossless conversion of a list of one scalar type to an array, with no Python bytecode per item.

The type must match exactly, since a subclass may override what is read. Values are not validated here.
"""

import datetime
import sys
from contextlib import suppress
from itertools import repeat
from operator import attrgetter, countOf, sub
from typing import Any
lazy import zoneinfo

import numpy as np

from ..core.jit import Array
from ..core.lists import find_timedelta_offsets, has_only_type, read_microseconds, read_scalar_words
from .datetimes import EPOCH

_NUMBER_TYPES = {bool, int, float, *(np.dtype(code).type for code in "?efd" + np.typecodes["AllInteger"])}
_UTC_EPOCH = EPOCH.replace(tzinfo=datetime.UTC)


def get_common_type(values: list[Any]) -> type | None:
    """Return the exact type of all the values, or None if there is not exactly one."""
    return type(values[0]) if values and has_only_type(id(values), id(type(values[0]))) else None


def list_to_array(values: list[Any]) -> Array | None:
    """Return the values as an array of numbers or times, or None if they must be converted one at a time."""
    value_type = get_common_type(values)
    pandas = sys.modules.get("pandas")
    with suppress(OverflowError, TypeError):  # A value beyond int64, or a mix of naive and aware datetimes.
        if value_type in (np.int64, np.uint64, np.float64, np.datetime64, np.timedelta64):
            return _read_scalar_words(values, value_type)
        if value_type in _NUMBER_TYPES:
            return np.fromiter(values, value_type, len(values))
        if pandas and value_type is pandas.Timestamp:
            return np.fromiter(map(attrgetter("value"), values), np.int64, len(values)).view("M8[ns]")
        if value_type is datetime.timedelta:
            return _to_microseconds(values).view("m8[us]")
        if value_type is datetime.date:
            return _subtract_origin(values, EPOCH.date()).view("M8[us]")
        if value_type is datetime.datetime:
            return _subtract_epoch(values).view("M8[us]")
    return None


def _read_scalar_words(values: list[Any], value_type: type) -> Array | None:
    words, dtype = np.empty(len(values), np.uint64), values[0].dtype
    return words.view(dtype) if read_scalar_words(id(values), id(value_type), dtype.kind in "mM", words) else None


def _subtract_epoch(values: list[datetime.datetime]) -> Array:
    """Subtraction within one tzinfo object compares wall clocks, and skips two slow `utcoffset` lookups."""
    zone = values[0].tzinfo
    if zone is None:
        return _subtract_origin(values, EPOCH)
    if type(zone) is datetime.timezone:
        return _subtract_origin(values, _UTC_EPOCH.astimezone(zone))
    if type(zone) is zoneinfo.ZoneInfo and countOf(map(attrgetter("tzinfo"), values), zone) == len(values):
        utc_offsets = _to_microseconds(list(map(zone.utcoffset, values)))
        return _subtract_origin(values, EPOCH.replace(tzinfo=zone)) - utc_offsets
    return _subtract_origin(values, _UTC_EPOCH)


def _subtract_origin(values: list[Any], origin: datetime.date) -> Array:
    return _to_microseconds(list(map(sub, values, repeat(origin))))


def _to_microseconds(timedeltas: list[Any]) -> Array:
    out = np.empty(len(timedeltas), np.int64)
    offsets = find_timedelta_offsets()
    if offsets is None or not read_microseconds(id(timedeltas), id(datetime.timedelta), offsets, out):
        raise OverflowError("the timedeltas cannot be read as int64 microseconds")
    return out
