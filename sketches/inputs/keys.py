"""The supported key types, and the conversion of one value to its canonical key."""

import datetime
import sys
from string.templatelib import Template
from typing import Any
lazy import decimal
lazy import ipaddress
lazy import uuid

import numpy as np

from ..core.fingerprints import INTEGER, LARGE_INTEGER, TEXT
from ..core.jit import Array
from ..runtime.errors import Hint, InvalidTypeError, InvalidValueError, Position
from ..runtime.formatting import format_value
from . import datetimes

type Key = int | str | bytes | datetimes.TemporalValue | tuple[Any, ...]
TIME, TUPLE = 8, 16  # More kinds of key. Those of a tuple's parts follow in further groups of KIND_BITS.
KIND_BITS = 5
MAX_PARTS = 64
MIN_KEY, MAX_KEY = -(2**63), 2**64 - 1
EXACT_FLOAT_LIMIT = 2**53  # From here up, a float64 may be a rounded integer.
_NARROW_FLOAT_LIMITS = {2: 2**11, 4: 2**24}  # By size in bytes.
PASS_AS_TEXT = Hint("pass the keys as text", "pass --key-type text")


def is_missing(value: Any) -> bool:
    """Whether the value is None, or a missing-value marker of pandas or of masked arrays."""
    pandas = sys.modules.get("pandas")
    return (
        value is None or value is np.ma.masked or (pandas is not None and (value is pandas.NA or value is pandas.NaT))
    )


def describe_value(role: str, value: Any, position: int | None) -> Template:
    """Return the subject of an error message, such as "the key 1.5 at position 3"."""
    return t"the {role} {format_value(value)}{Position(position)}"


def create_missing_value_error(role: str, position: int | None) -> InvalidValueError:
    return InvalidValueError(t"the {role}{Position(position)} is missing; drop or fill missing values first")


def get_exact_float_limit(floats: Any) -> int:
    """Return the magnitude from which a float may be a rounded integer, for a float, an array or a dtype."""
    return _NARROW_FLOAT_LIMITS.get(getattr(floats, "itemsize", 8), EXACT_FLOAT_LIMIT)


def create_rounded_float_error(role: str, value: Any, position: int | None) -> InvalidValueError:
    """Return the error for a float at or above its limit. Converting it would not restore the lost digits."""
    exponent = get_exact_float_limit(value).bit_length() - 1
    return InvalidValueError(
        t"{describe_value(role, value, position)} is a float{8 * getattr(value, 'itemsize', 8)} from 2^{exponent} up, "
        t"so it may have been rounded; store the {role}s as integers at their source",
        value=value,
    )


def find_first_inexact(floats: Array) -> int | None:
    """Return the index of the first float that is not certainly an integer."""
    exact = (np.abs(floats) < get_exact_float_limit(floats)) & (floats == np.trunc(floats))
    return None if exact.all() else int(exact.argmin())


def normalize_key(key: Any, position: int | None = None) -> Key:
    """Convert a value to the int, str, bytes, time or tuple that it represents.

    Args:
        key: The value. UUIDs and IP addresses become their canonical text, and whole numbers become int.
        position: The index that an error reports.

    Raises:
        InvalidTypeError: The type is not supported.
        InvalidValueError: The value is missing, fractional, possibly rounded or out of range.
    """
    if MIN_KEY <= key <= MAX_KEY if type(key) is int else type(key) is str and key.isascii():
        return key  # The checks below take as long as several updates.
    if isinstance(key, str):
        try:
            str.encode(key)
        except UnicodeEncodeError:
            raise _create_value_error(key, position, t"has a lone surrogate, so no UTF-8 form") from None
        return str.__str__(key)
    if isinstance(key, bytes | bytearray) or (isinstance(key, np.void) and key.dtype.names is None):
        return bytes(key)
    if isinstance(key, float | np.floating):
        if key != key:
            raise create_missing_value_error("key (NaN)", position)
        if abs(float(key)) >= get_exact_float_limit(key):
            raise create_rounded_float_error("key", key, position)
        return _normalize_number(key, position)
    if isinstance(key, int | np.integer | np.bool_) and not isinstance(key, np.timedelta64):
        return _normalize_number(int(key), position)
    if is_missing(key) or (isinstance(key, np.datetime64 | np.timedelta64) and np.isnat(key)):
        raise create_missing_value_error("key", position)
    if isinstance(key, datetime.time) and key.tzinfo is not None and key.utcoffset() is None:
        raise InvalidValueError(
            t"the key {key}{Position(position)} is a time of day in {key.tzinfo}, whose offset from UTC depends on "
            t"the date; pass a datetime, or give it a fixed datetime.timezone or no zone"
        )
    if isinstance(key, datetimes.TemporalValue):
        return datetimes.normalize_temporal(key)
    if isinstance(key, tuple) and 0 < len(key) <= MAX_PARTS and not any(isinstance(part, tuple) for part in key):
        parts = tuple(normalize_key(part, position) for part in key)
        return parts if len(parts) > 1 else parts[0]
    if isinstance(key, decimal.Decimal):
        if key.is_nan():
            raise create_missing_value_error("key (NaN)", position)
        return _normalize_number(key, position)
    if has_canonical_text(key):
        return str(key)
    raise InvalidTypeError(
        t"{describe_value('key', key, position)} has the unsupported type {type(key).__name__}; keys are integers, "
        t"str, bytes, UUIDs, IP addresses, dates and times, or flat tuples of 1 to {MAX_PARTS} of these"
    )


def has_canonical_text(key: Any) -> bool:
    """Whether the key is a UUID, or an IP address, interface or network. Such a key equals `str(key)`."""
    return isinstance(
        key, uuid.UUID | ipaddress.IPv4Address | ipaddress.IPv6Address | ipaddress.IPv4Network | ipaddress.IPv6Network
    )


def _normalize_number(key: Any, position: int | None) -> int:
    if not MIN_KEY <= (float(key) if isinstance(key, np.floating) else key) <= MAX_KEY:
        raise _create_value_error(key, position, t"is outside -2^63..2^64-1; {PASS_AS_TEXT}")
    if key != int(key):
        raise _create_value_error(key, position, t"is not a whole number; round it, or {PASS_AS_TEXT}")
    return int(key)


def _create_value_error(key: Any, position: int | None, problem: Template) -> InvalidValueError:
    return InvalidValueError(t"{describe_value('key', key, position)} {problem}", value=key)


def get_key_identity(key: Key) -> Any:
    """Return a hashable value that is equal for two normalized keys exactly when sketches count them as one."""
    if isinstance(key, tuple):
        return tuple(map(get_key_identity, key))
    if isinstance(key, datetimes.TemporalValue):
        return frozenset([datetimes.decompose_temporal(key)])  # Unequal to any tuple of integers.
    return key.encode() if isinstance(key, str) else key


def check_key_kinds(queried: int, counted: int) -> None:
    """Refuse a query for a kind of key that was never counted, such as 731 for "731", whose estimate is only noise."""
    if not counted or not (uncounted := queried & ~counted):
        return
    mask = (1 << KIND_BITS) - 1
    for part in range(-(-uncounted.bit_length() // KIND_BITS)):
        uncounted_kinds, counted_kinds = (kinds >> KIND_BITS * part & mask for kinds in (uncounted, counted))
        if uncounted_kinds & ~LARGE_INTEGER:
            raise InvalidTypeError(_describe_kind_mismatch(uncounted_kinds, counted_kinds, part))


def _describe_kind_mismatch(uncounted_kinds: int, counted_kinds: int, part: int) -> str:
    names = {INTEGER: "integers", TEXT: "text", TIME: "dates or times"}
    conversions = {INTEGER: "int(key)", TEXT: "str(key)", TIME: "a date or datetime"}
    counted = [kind for kind in names if counted_kinds & kind]
    if uncounted_kinds & TUPLE and part and (not counted or not uncounted_kinds & ~TUPLE & ~LARGE_INTEGER):
        return f"this sketch has counted no tuple of {part} parts; ask with as many parts as were counted"
    if not counted:
        return "this sketch has counted no such key: ask with as many parts as were counted, in a tuple if several"
    prefix = f"in part {part} of its keys, " if part else ""
    return (
        f"{prefix}this sketch has counted only {' and '.join(names[kind] for kind in counted)}, and 1 is not '1'; "
        f"ask for {conversions[counted[0]]}"
    )
