"""Loops over Python lists that create no objects. Each list is passed as its id."""

import ctypes
import datetime
from functools import cache
from itertools import count, takewhile

from .intrinsics import load32, load64
from .jit import Array, inlined, int64, kernel_holding_gil, uint64
from .objects import get_list_item, get_list_size, get_object_type

_MEMBERS_SLOT, _INT_MEMBER = 72, 1  # Py_tp_members and Py_T_INT in the stable ABI.
_VALUE_FIELD = object.__basicsize__  # Of a NumPy scalar, in numpy/arrayscalars.h. A time's unit follows its value.
_MAX_DAYS = 10**8  # Up to here, the microseconds fit int64.


class _MemberDefinition(ctypes.Structure):
    """PyMemberDef in the stable ABI."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int),
        ("offset", ctypes.c_ssize_t),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@cache
def find_timedelta_offsets() -> tuple[int, ...] | None:
    """Return the offsets that timedelta declares for its days, seconds and microseconds, or None if it does not."""
    prototype = ctypes.PYFUNCTYPE(ctypes.POINTER(_MemberDefinition), ctypes.py_object, ctypes.c_int)
    table = prototype(("PyType_GetSlot", ctypes.pythonapi))(datetime.timedelta, _MEMBERS_SLOT)
    members = takewhile(lambda member: member.name, map(table.__getitem__, count())) if table else ()
    offsets = {member.name: member.offset for member in members if member.type == _INT_MEMBER}
    names = b"days", b"seconds", b"microseconds"
    return tuple(offsets[name] for name in names) if offsets.keys() >= set(names) else None


@inlined
def _load_int_member(address: int) -> int:
    value: int = int64(load32(address)) << 32 >> 32
    return value


@kernel_holding_gil
def has_only_type(items: int, item_type: int) -> bool:
    """Whether `item_type` is the id of every item's exact type."""
    for i in range(get_list_size(items)):  # noqa: SIM110  Numba does not compile generator expressions.
        if get_object_type(get_list_item(items, i)) != uint64(item_type):
            return False
    return True


@kernel_holding_gil
def read_scalar_words(items: int, scalar_type: int, has_units: bool, out: Array) -> bool:
    """Write the bits of NumPy scalars of one 8-byte type to `out`. Return False at another type or unit."""
    for i in range(out.size):
        item = get_list_item(items, i)
        if get_object_type(item) != uint64(scalar_type):
            return False
        if has_units and load64(item + _VALUE_FIELD + 8) != load64(get_list_item(items, 0) + _VALUE_FIELD + 8):
            return False
        out[i] = load64(item + _VALUE_FIELD)
    return True


@kernel_holding_gil
def read_microseconds(items: int, timedelta_type: int, offsets: tuple[int, ...], out: Array) -> bool:
    """Write the length of each timedelta to `out`. Return False at another type, or at a length beyond int64."""
    for i in range(out.size):
        item = get_list_item(items, i)
        if get_object_type(item) != uint64(timedelta_type):
            return False
        days = _load_int_member(item + offsets[0])
        if abs(days) > _MAX_DAYS:
            return False
        out[i] = (days * 86_400 + _load_int_member(item + offsets[1])) * 10**6 + _load_int_member(item + offsets[2])
    return True
