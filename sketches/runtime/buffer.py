"""The buffer that collects single keys and short arrays, so that they are counted as one batch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.jit import Array
from .totals import Number

MAX_ENTRIES = 4096
_INT64 = np.dtype(np.int64)


class UpdateBuffer:
    """Pending updates of one sketch. They are buffered only while a full buffer is certain to be accepted, so an
    error is always raised by the call that causes it.

    Attributes:
        entries: Keys, (key, weight) pairs and int64 arrays, or a window's events. `ScalarReader` holds its address.
        capacity: More entries than this are flushed. It is 0 where an update could be rejected.
        has_only_keys: Whether `entries` has never held a pair or an array.
        is_suspended: Whether a flush must leave the entries buffered.
        safe_key_bits: Every integer from 0 to 2^safe_key_bits - 1 is a valid key.
        array_key_count: The number of keys in buffered arrays.
    """

    __slots__ = (
        "_gross_limit",
        "_max_array_keys",
        "array_key_count",
        "capacity",
        "entries",
        "has_only_keys",
        "is_suspended",
        "max_array_size",
        "max_key",
        "max_weight",
        "min_key",
        "min_weight",
        "safe_key_bits",
    )

    def __init__(self, safe_gross: int, key_range: tuple[int, int], allows_removals: bool, block_size: int) -> None:
        self.entries: list[Any] = []
        self.has_only_keys, self.is_suspended, self.array_key_count = True, False, 0
        self.min_key, self.max_key = key_range
        self.safe_key_bits = (self.max_key + 1).bit_length() - 1
        self.max_weight = max(1, safe_gross >> 20)
        self.min_weight = -self.max_weight if allows_removals else 0
        self.max_array_size = min(self.max_weight, MAX_ENTRIES // 2) if self.min_key < 0 else 0
        self._max_array_keys = block_size - 2 * MAX_ENTRIES  # A flush is one block, and so atomic.
        self._gross_limit = safe_gross - 2 * MAX_ENTRIES * self.max_weight
        self.set_capacity(0)

    def set_capacity(self, gross: Number) -> None:
        """Stop or resume buffering for a sketch whose sum of absolute weights is `gross`."""
        self.capacity = MAX_ENTRIES if gross < self._gross_limit else 0

    def call_suspended[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Call `function` under the sketch's lock with flushing disabled.

        Other threads append without the lock, so reading `total` midway would otherwise change the state.
        """
        was_suspended = self.is_suspended
        try:
            self.is_suspended = True
            return function(*arguments)
        finally:
            self.is_suspended = was_suspended

    def has_space(self, key_count: int) -> bool:
        return self.array_key_count + key_count <= self._max_array_keys and len(self.entries) < self.capacity

    def append_array(self, keys: Array) -> None:
        self.array_key_count += keys.size
        self.has_only_keys = False
        self.entries.append(keys.astype(_INT64))


def split_entries(entries: list[Any]) -> tuple[Any, list[Number] | None]:
    """Return the keys of buffered entries, and their weights unless all are 1."""
    entry_types = set(map(type, entries))
    if entry_types == {np.ndarray}:
        return np.concatenate(entries), None
    if np.ndarray in entry_types:
        entries = [item for entry in entries for item in (entry.tolist() if type(entry) is np.ndarray else (entry,))]
    if tuple not in entry_types:
        return entries, None
    keys = [entry[0] if type(entry) is tuple else entry for entry in entries]
    return keys, [entry[1] if type(entry) is tuple else 1 for entry in entries]
