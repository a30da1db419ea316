"""Fingerprints of Python objects, read in place through CPython's stable C API, or directly for ASCII strings.

Converting a list to an array first would cost more than all the rest of an update.
"""

import ctypes
import sysconfig

import numpy as np
from numba import types

from .fingerprints import INTEGER, LARGE_INTEGER, TEXT, fingerprint_text, fingerprint_unsigned
from .intrinsics import allocate_stack_word, load32, load64, prefetch
from .jit import Array, Word, inlined, int64, kernel_holding_gil, uint64

_pointer = types.int64
get_list_item = types.ExternalFunction("PyList_GetItem", _pointer(_pointer, types.int64))
get_list_size = types.ExternalFunction("PyList_Size", types.int64(_pointer))
_get_tuple_item = types.ExternalFunction("PyTuple_GetItem", _pointer(_pointer, types.int64))
_encode_utf8 = types.ExternalFunction("PyUnicode_AsUTF8String", _pointer(_pointer))
_release = types.ExternalFunction("Py_DecRef", types.void(_pointer))
_get_bytes_data = types.ExternalFunction("PyBytes_AsString", _pointer(_pointer))
_get_bytes_size = types.ExternalFunction("PyBytes_Size", types.int64(_pointer))
_to_signed = types.ExternalFunction("PyLong_AsLongLongAndOverflow", types.int64(_pointer, _pointer))
_to_unsigned = types.ExternalFunction("PyLong_AsUnsignedLongLong", types.uint64(_pointer))
_get_error = types.ExternalFunction("PyErr_Occurred", _pointer())
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())

_TYPE_FIELD = object.__basicsize__ - 8  # The type pointer ends the header of every object.
_LENGTH_FIELD, _STATE_FIELD = object.__basicsize__, object.__basicsize__ + 16  # Of a str.
_ASCII_DATA_FIELD = "".__sizeof__() - 1
_PREFETCH_DISTANCE = 64
KEY_TYPES = np.array(list(map(id, (str, int, bytes, tuple, np.str_, np.bytes_))), np.uint64)


def _find_ascii_flags() -> int:
    """Return the bits of a str's state that mean "ASCII, stored inline", or 0 if the layout is not as expected."""
    flag = 1 << 12 if sysconfig.get_config_var("Py_GIL_DISABLED") else 1 << 6
    for text in ("ascii", "", "é", "ключ", "😀"):
        state = ctypes.c_uint32.from_address(id(text) + _STATE_FIELD).value
        length = ctypes.c_int64.from_address(id(text) + _LENGTH_FIELD).value
        if (bool(state & flag), length) != (text.isascii(), len(text)):
            return 0
        if text.isascii() and ctypes.string_at(id(text) + _ASCII_DATA_FIELD, length) != text.encode():
            return 0
    return flag | flag >> 1  # The bit below is `compact`.


_ASCII_FLAGS = uint64(_find_ascii_flags())


@inlined
def get_object_type(address: int) -> Word:
    """The id of the type of the object whose id is `address`, or 0 for a null pointer."""
    return load64(address + _TYPE_FIELD) if address else uint64(0)


@inlined
def fingerprint_object(key: int, key_types: Array, secret: Array) -> tuple[Word, int, int]:
    """The fingerprint, kinds and length of the object whose id is `key`.

    The kinds are 0 if its exact type is not str, int, bytes, np.str_ or np.bytes_, or if it is no valid key.
    """
    key_type, out_word = get_object_type(key), allocate_stack_word()
    address = length = encoded = 0
    if key_type == key_types[1]:
        signed = _to_signed(key, out_word)
        if not load64(out_word):
            return uint64(signed), INTEGER, 0
        unsigned = _to_unsigned(key)
        if not _get_error():
            return fingerprint_unsigned(unsigned, secret), INTEGER | LARGE_INTEGER, 0
    elif key_type == key_types[0] or key_type == key_types[4]:
        if _ASCII_FLAGS and load32(key + _STATE_FIELD) & _ASCII_FLAGS == _ASCII_FLAGS:
            address, length = key + _ASCII_DATA_FIELD, int64(load64(key + _LENGTH_FIELD))
        else:  # PyUnicode_AsUTF8AndSize would attach a copy to the caller's string, for the string's lifetime.
            encoded = _encode_utf8(key)
            if encoded:
                address, length = _get_bytes_data(encoded), _get_bytes_size(encoded)
    elif key_type == key_types[2] or key_type == key_types[5]:
        address, length = _get_bytes_data(key), _get_bytes_size(key)
    if address:
        fingerprint = fingerprint_text(address, length, secret)
        if encoded:
            _release(encoded)
        return fingerprint, TEXT, length
    _clear_error()
    return uint64(0), 0, 0


@inlined
def unpack_entry(entry: int, key_types: Array) -> tuple[int, int, bool]:
    """The key's id and the weight of a buffered key or (key, weight) pair, and whether that weight is an int."""
    if load64(entry + _TYPE_FIELD) != key_types[3]:
        return entry, 1, True
    weight = _get_tuple_item(entry, 1)
    is_integer = load64(weight + _TYPE_FIELD) == key_types[1]
    return _get_tuple_item(entry, 0), _to_signed(weight, allocate_stack_word()) if is_integer else 0, is_integer


@kernel_holding_gil
def fingerprint_list(keys: int, start: int, key_types: Array, secret: Array, out: Array) -> tuple[int, int]:
    """Fingerprint the list whose id is `keys`, from `start` on. Return the kinds, or 0, and the maximum length."""
    kinds = max_length = 0
    for i in range(out.size):
        if i + _PREFETCH_DISTANCE < out.size:
            next_key = get_list_item(keys, start + i + _PREFETCH_DISTANCE)
            prefetch(next_key)
            prefetch(next_key + 63)
        out[i], kind, length = fingerprint_object(get_list_item(keys, start + i), key_types, secret)
        if not kind:
            return 0, 0
        kinds, max_length = kinds | kind, max(max_length, length)
    return kinds, max_length
