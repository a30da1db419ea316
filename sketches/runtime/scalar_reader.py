"""The owner of the raw addresses through which `core/scalar_reads.py` answers a query for one key."""

import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..core.descriptors import create_descriptor
from ..core.fingerprints import INTEGER, LARGE_INTEGER, TEXT
from ..core.jit import Array, uint64
from ..core.objects import KEY_TYPES
from ..core.scalar_reads import CAN_COUNT, COUNTED, IS_ACTIVE, LONGEST, NET, Reader, Tallied, compile_reader
from .totals import Totals
from .transactions import Write

# The reader relies on the GIL to keep other threads out, once it has seen that the sketch's lock is free.
IS_SUPPORTED = sys._is_gil_enabled()  # noqa: SLF001
QUERIES_BEFORE_READER = 100  # Fewer queries take less time than creating a reader, and far less than compiling one.


class ScalarReader:
    """Answers `sketch[key]` in one compiled call. It references every object whose address it holds.

    Attributes:
        read: `read(address, key)` returns the estimate, or None if the general path must answer.
    """

    __slots__ = ("_descriptor", "_entries", "_referents", "_status", "_tally", "address", "read")

    def __init__(
        self, sketch: Tallied, lock: threading.RLock, entries: list[Any], secret: Array, key_limit: int | None
    ) -> None:
        self._entries, self._tally, self._status = entries, sketch.tally, np.zeros(2, np.int64)
        is_locked = lock.locked
        ids = id(is_locked), id(False), id(entries)
        scratch = np.zeros(1, np.uint64), np.zeros(1, np.int64)
        max_fingerprint = uint64((key_limit or 2**64) - 1)
        reader = Reader(sketch, self._status, *ids, KEY_TYPES, secret, max_fingerprint, *scratch)
        self._referents = reader, is_locked
        self._descriptor, descriptor_type = create_descriptor(reader)
        self.address = self._descriptor.ctypes.data
        self.read: Callable[[int, Any], Any] = compile_reader(descriptor_type)

    @property
    def is_active(self) -> bool:
        return bool(self._status[IS_ACTIVE])

    def suspend(self) -> None:
        """Decline every query, until the tallies have been reset and the model checked."""
        self._status[IS_ACTIVE] = 0

    def resume(self, can_count: bool) -> None:
        """`can_count` says whether buffered entries are certain to be accepted."""
        self._status[CAN_COUNT], self._status[IS_ACTIVE] = can_count, 1

    def list_counted(self) -> list[Any]:
        """Return the buffered entries that `read` has counted."""
        return self._entries[: self._tally[COUNTED]]

    def prepare_discard(self) -> Write:
        """Return the write that takes those entries out of the buffer."""
        return partial(self._entries.__delitem__, slice(int(self._tally[COUNTED])))


def create_tally() -> Array:
    return np.zeros(NET + 1, np.int64)


def prepare_tally_reset(tally: Array, totals: Totals) -> tuple[Write, Totals]:
    """Return the write that empties `tally`, and `totals` with it added."""
    totals = totals.combine(*tally[: LONGEST + 1].tolist())
    net = totals.net if type(totals.net) is int else 0  # No step of a fractional sketch reads it.
    fields = 0, 0, 0, totals.kinds & (INTEGER | LARGE_INTEGER | TEXT), 0, totals.updates % 2**61, net
    return partial(tally.__setitem__, ..., np.array(fields)), totals
