"""Conversion between a sketch and the header and payload of a file.

Parameters and state may hold arrays and other sketches. Code is never stored: a user's functions are recorded by name,
and must be supplied again.
"""

import math
import operator
import os
import sys
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from ..inputs.keys import KIND_BITS, MAX_PARTS
from ..inputs.normalization import KeyNormalization
from ..pipeline.families import HashFamily
from ..pipeline.fingerprints import ENCODING
from ..runtime.allocation import limit_allocations
from ..runtime.errors import Hint, InvalidTypeError, InvalidValueError
from ..runtime.totals import Totals
from . import container
from .parameters import get_component_name, is_component
from .registry import get_kind, is_built_in, is_sketch
from .state import Snapshot
from .value_codec import decode_value, encode_value

_MAX_EXPANSION = 8  # A loaded sketch may allocate this many times its file's size,
_HASH_PARAMETER_BYTES = 20 << 20  # and this much for what is derived from its seed.
_INTEGER_TOTAL_LIMITS = {"updates": 2**128, "longest": 2**128, "kinds": 1 << KIND_BITS * (MAX_PARTS + 1)}


class Encoder:
    """Encodes one sketch.

    Attributes:
        chunks: The bytes of the file, in order. Arrays are not copied.
        supplied: The user's functions, by parameter name.
        nested_classes: The user's sketch classes inside the sketch, which a pickle must import.
    """

    def __init__(self, sketch: Any) -> None:
        self._payload: list[memoryview] = []
        self._offset = 0
        self.supplied: dict[str, Any] = {}
        self.nested_classes: dict[type, None] = {}
        header = {"key_encoding": ENCODING, **self._encode(sketch, "")}
        self.nested_classes.pop(type(sketch), None)
        self.chunks = container.pack_container(header, self._payload)

    def _encode(self, value: Any, name: str, is_parameter: bool = False) -> Any:
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                raise InvalidTypeError(f"cannot save {name!r}, an array of objects; return it as a list")
            array = {"dtype": dtype_to_descr(value.dtype), "shape": value.shape, "offset": self._offset}
            self._payload.append(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
            self._offset += value.nbytes
            return {"array": array}
        if is_sketch(value):
            return {"sketch": self._encode_sketch(value, is_parameter)}
        if isinstance(value, HashFamily) and value.is_built_in:
            return value.name
        if is_component(value):
            self.supplied[name] = value
            return {"supplied": get_component_name(value)}
        return encode_value(value, lambda item: self._encode(item, name))

    def _encode_sketch(self, sketch: Any, is_template: bool) -> dict[str, Any]:
        if not is_built_in(type(sketch)):
            sketch.copy()  # Raises now, not at loading, if get_params or get_state cannot restore the sketch.
            self.nested_classes[type(sketch)] = None
        settings = {name: self._encode(value, name, True) for name, value in sketch.get_params().items()}
        encoded = {"kind": sketch.kind, "settings": settings}
        if is_template:
            return encoded
        totals, state, normalization, keys = sketch.get_snapshot()
        # `restore_state` gives a Counter or defaultdict its type back.
        state = {name: dict(value) if isinstance(value, dict) else value for name, value in state.items()}
        return encoded | {
            "totals": totals._asdict(),
            "state": {name: self._encode(value, name) for name, value in state.items()},
            "normalization": None if normalization is None else asdict(normalization),
            "keys": self._encode(keys, "keys"),
        }


class _Decoder:
    def __init__(self, payload: memoryview, supplied: dict[str, Any], classes: dict[str, Any]) -> None:
        self._payload, self._supplied, self._classes = payload, supplied, classes

    def decode(self, value: Any, name: str, is_parameter: bool = False) -> Any:
        match value:
            case {"array": {"dtype": dtype, "shape": shape, "offset": offset}}:
                size = math.prod(map(operator.index, shape))
                return np.frombuffer(self._payload, descr_to_dtype(dtype), size, offset).reshape(shape)
            case {"supplied": expected}:
                if name not in self._supplied or get_component_name(self._supplied[name]) != expected:
                    advice = Hint(f"pass that as {name}=", "only sketches.load in Python can supply that")
                    raise InvalidValueError(t"it was made with your own {name}, {expected!r}; {advice}", parameter=name)
                return self._supplied[name]
            case {"sketch": encoded}:
                return self._decode_sketch(encoded, is_parameter)
        return decode_value(value, lambda item: self.decode(item, name))

    def _decode_sketch(self, encoded: dict[str, Any], is_template: bool) -> Any:
        cls = self._classes.get(encoded["kind"]) or get_kind(encoded["kind"])
        settings = {name: self.decode(value, name, True) for name, value in encoded["settings"].items()}
        sketch = cls(**{**cls.implied_params, **settings})
        if is_template:
            return sketch
        totals = _decode_totals(encoded["totals"])
        state = {name: self.decode(value, name) for name, value in encoded["state"].items()}
        flags = encoded.get("normalization", None if totals.has_text else {})  # Format 1 did not record it.
        normalization = None if flags is None else KeyNormalization(**{name: bool(flags[name]) for name in flags})
        return sketch.load_snapshot(Snapshot(totals, state, normalization, self.decode(encoded.get("keys", []), "")))


def _decode_totals(fields: dict[str, Any]) -> Totals:
    for name, value in fields.items():
        limit = _INTEGER_TOTAL_LIMITS.get(name)
        if not 0 <= value <= (limit - 1 if limit else sys.float_info.max) or (limit and type(value) is not int):
            expected = "a non-negative integer" if limit else "a finite, non-negative number"
            raise InvalidValueError(f"invalid header field totals.{name}={value}: expected {expected}")
    return Totals(**fields)


def _decode_bytes(data: bytes, supplied: dict[str, Any], classes: dict[str, Any]) -> Any:
    view = memoryview(data).cast("B")
    header, payload = container.unpack_container(view)
    try:
        if header["key_encoding"] != ENCODING:
            raise InvalidValueError(f"its key encoding is {header['key_encoding']}, and this release has {ENCODING}")
        with limit_allocations(_MAX_EXPANSION * len(view) + _HASH_PARAMETER_BYTES):
            return _Decoder(payload, supplied, classes).decode({"sketch": header["sketch"]}, "")
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError, SyntaxError) as error:
        cause = error if isinstance(error, ValueError) else f"its header is malformed ({error!r})"
        raise InvalidValueError(t"cannot open the saved sketch: {cause}") from error


def from_bytes(data: bytes, **supplied: Any) -> Any:
    """Return the sketch that `to_bytes` encoded. `supplied` and the errors are those of `load`."""
    return _decode_bytes(data, supplied, {})


def load(path: str | os.PathLike[str], **supplied: Any) -> Any:
    """Return the sketch that `save` wrote.

    Args:
        path: The file.
        **supplied: Your own `family=`, `rule=` and so on, if the sketch was made with them.

    Raises:
        ValueError: If the file is damaged, is not a sketch, or needs a function that was not supplied.
    """
    with open(path, "rb") as file:
        try:
            container.check_magic(file.peek(len(container.MAGIC)))  # Before reading what may be a huge data file.
            return from_bytes(file.read(), **supplied)
        except ValueError as error:
            raise InvalidValueError(t"{path}: {error}") from error


def unpickle(cls: Any, data: bytes, supplied: dict[str, Any], *nested_classes: Any) -> Any:
    """The classes come with the pickle, since one that is pickled by value is not registered under its kind."""
    return _decode_bytes(data, supplied, {each.kind: each for each in (cls, *nested_classes)})
