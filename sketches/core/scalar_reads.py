"""A query for one Python object in one call, which first counts the entries in the sketch's buffer.

A sketch describes itself by its *steps*: a named tuple of its arrays, with the methods `add_key(update, tally)`, which
may return False to change nothing, and `read_key(fingerprint, tally)`. Counted entries stay in the buffer, and in the
tally, until the sketch adds the tally to its totals and deletes them. So an interrupt loses none.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from numba import types

from .descriptors import DescriptorType, expose_method, load_descriptor
from .intrinsics import OBJECT, get_object_address
from .jit import Array, Word, inlined, kernel_holding_gil, uint64
from .objects import fingerprint_object, get_list_item, get_list_size, unpack_entry

# The fields of a tally. The last two are of the whole stream, and KINDS includes the earlier plain kinds.
ADDED, REMOVED, COUNTED, KINDS, LONGEST, ORDINAL, NET = range(7)
IS_ACTIVE, CAN_COUNT = range(2)
MAX_PENDING = 128  # More buffered entries are counted faster as a batch.
_MAX_EXACT_FLOAT = 2.0**52
_call_object = types.ExternalFunction("PyObject_CallNoArgs", types.int64(types.int64))

expose_method("add_key", 2)
expose_method("read_key", 2)
expose_method("count_update", 1)
expose_method("estimate_key", 1)


class Update(NamedTuple):
    """`fingerprints` and `weights` have one element, so that a step can pass them to a batch kernel."""

    fingerprints: Array
    weights: Array
    kinds: int
    length: int


class Tallied(NamedTuple):
    """A sketch's steps, and the tally of the updates that they have counted."""

    steps: Any
    tally: Array

    def count_update(self, update: Update) -> bool:
        if not self.steps.add_key(update, self.tally):
            return False
        tally, weight = self.tally, update.weights[0]
        tally[ADDED if weight > 0 else REMOVED] += abs(weight)
        tally[COUNTED] += 1
        tally[KINDS] |= update.kinds
        tally[LONGEST] = max(tally[LONGEST], update.length)
        tally[ORDINAL] += 1
        tally[NET] += weight
        return True

    def estimate_key(self, fingerprint: Word) -> Any:
        return self.steps.read_key(fingerprint, self.tally)


class Reader(NamedTuple):
    """What `read_estimate` needs. Python objects are given by their ids.

    Attributes:
        is_locked: The method `locked` of the sketch's lock. Its holder may be writing without the GIL.
        entries: The buffer's list.
        fingerprints, weights: Scratch arrays of one element.
    """

    sketch: Tallied
    status: Array
    is_locked: int
    false: int
    entries: int
    key_types: Array
    secret: Array
    max_fingerprint: Word
    fingerprints: Array
    weights: Array


@inlined
def _is_exact(estimate: Any) -> bool:
    return isinstance(estimate, int) or abs(estimate) < _MAX_EXACT_FLOAT


@kernel_holding_gil
def read_estimate(descriptor: Any, key: Any) -> Any:
    """Return None, for the general path to answer, if a key is not plain or the sketch is in use."""
    reader = load_descriptor(descriptor)
    if not reader.status[IS_ACTIVE] or _call_object(reader.is_locked) != reader.false:
        return None
    tally, entry_count = reader.sketch.tally, get_list_size(reader.entries)
    if entry_count > tally[COUNTED] + MAX_PENDING * reader.status[CAN_COUNT]:
        return None
    for index in range(tally[COUNTED], entry_count):
        entry, reader.weights[0], is_plain = unpack_entry(get_list_item(reader.entries, index), reader.key_types)
        reader.fingerprints[0], kinds, length = fingerprint_object(entry, reader.key_types, reader.secret)
        update = Update(reader.fingerprints, reader.weights, kinds, length)
        if not (is_plain and kinds and reader.sketch.count_update(update)):
            return None
    fingerprint, kinds, _ = fingerprint_object(get_object_address(key), reader.key_types, reader.secret)
    if not kinds or kinds & ~tally[KINDS] or fingerprint > uint64(reader.max_fingerprint):
        return None
    estimate = reader.sketch.estimate_key(fingerprint)
    return estimate if _is_exact(estimate) else None


@cache
def compile_reader(descriptor_type: DescriptorType) -> Callable[[int, Any], Any]:
    """`read_estimate`, without numba's dispatch on types."""
    return read_estimate.compile((descriptor_type, OBJECT))  # type: ignore[attr-defined]
