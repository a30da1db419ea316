"""A fixed number of entries, each a key with its counts, as the sketches of this package hold them.

Kernels see only fingerprints. The keys themselves cost far more to fetch, so they are fetched only for entries that
survive their batch, and never for plain integers, which are their own fingerprints.
"""

import secrets
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..core import entries as core
from ..core import entry_index
from ..core.entries import FINGERPRINT, FLOOR, MISSED, SCORE, THRESHOLD, UPPER, USED
from ..core.entry_steps import EntryArrays
from ..core.fingerprints import INTEGER
from ..core.jit import Array
from ..pipeline.fingerprints import Block, Fingerprinter
from ..runtime.allocation import allocate_array
from ..runtime.errors import InvalidValueError
from ..runtime.transactions import Write
from ..saving.state import measure_state

MAX_KEYS = 2**24
_MAX_PENDING_BLOCKS = 32  # Each holds 12 bytes for each update.
_SALT = secrets.randbits(63)  # Not from the seed, so that no stream or file can be made to overload the index.


def _get_key_objects(block: Block, updates: Array) -> Array | None:
    return None if block.kinds == INTEGER else np.fromiter(block.keys(updates), object, updates.size)


class Entries:
    """Up to `size` entries of `row_count` int64 fields, and their index."""

    def __init__(self, size: int, row_count: int = MISSED + 1) -> None:
        self.size = size
        self._rows, self._status = allocate_array((row_count, size), np.int64), np.zeros(4, np.int64)
        group_count = size // entry_index.ENTRIES_PER_GROUP + 1
        positions = allocate_array((group_count * entry_index.GROUP_SLOTS,), np.uint16 if size <= 2**16 else np.uint32)
        self._index = allocate_array((group_count,), np.uint64), positions, np.array([_SALT, 0], np.int64)
        # Empty while all keys are plain integers. An object of None stands for the integer that equals the fingerprint.
        self._objects = np.empty(0, object)
        self._pending: list[tuple[Block, Array]] = []  # Blocks whose admitted keys are not yet in `_objects`.

    @classmethod
    def from_rows(cls, size: int, rows: Array, objects: Array, floor: int, threshold: int = 0) -> Entries:
        entries, used = cls(size, len(rows)), len(objects)
        entries._rows[:, :used] = rows
        entries._status[[USED, FLOOR, THRESHOLD]] = used, floor, threshold
        if set(map(type, objects)) - {type(None)}:
            entries._objects = np.concatenate([objects, np.empty(size - used, object)])
        entry_index.rebuild_index(entries._index, entries.rows[FINGERPRINT])
        return entries

    def copy(self) -> Entries:
        return Entries.from_rows(self.size, self.rows, self.objects, self.floor, self.threshold)

    def __len__(self) -> int:
        return int(self._status[USED])

    @property
    def free_count(self) -> int:
        return self.size - len(self)

    @property
    def floor(self) -> int:
        """An upper bound on the count of every key without an entry."""
        return int(self._status[FLOOR])

    @property
    def threshold(self) -> int:
        return int(self._status[THRESHOLD])

    @property
    def rows(self) -> Array:
        return self._rows[:, : len(self)]

    @property
    def arrays(self) -> EntryArrays:
        """The kernels' first arguments."""
        return self._rows, self._status, self._index

    @property
    def objects(self) -> Array:
        self.store_keys()
        return self._objects[: len(self)] if self._objects.size else np.broadcast_to(np.array(None), len(self))

    @property
    def fingerprints(self) -> Array:
        return self.rows[FINGERPRINT].view(np.uint64)

    @property
    def counted(self) -> Array:
        """The weight that each entry has counted since it was made."""
        return self.rows[UPPER] - self.rows[MISSED]

    @property
    def nbytes(self) -> int:
        self.store_keys()
        keys = (key for key in self._objects if key is not None)
        return measure_state([self._rows, self._status, *self._index, self._objects, *keys])

    def get_keys(self, indices: Any = slice(None)) -> list[Any]:
        integers = self.rows[FINGERPRINT, indices].tolist()
        return [integer if key is None else key for key, integer in zip(self.objects[indices], integers, strict=True)]

    def find(self, fingerprints: Array) -> Array:
        """Return the index of each key's entry, or -1."""
        return entry_index.find_positions(self._index, self._rows[FINGERPRINT], fingerprints)

    def get_field(self, row: int, indices: Array, absent: int) -> Array:
        return np.where(indices < 0, absent, self._rows[row].take(indices))

    def prepare_update(self, kernel: Callable[..., None], block: Block, weights: Array, *arguments: Any) -> Write:
        """Return the call of `count_keys` or `count_candidates` on a block.

        Call `store_keys` before the block's source can change.
        """
        return partial(kernel, *self.arrays, block.fingerprints, weights, self._track_admissions(block), *arguments)

    def _track_admissions(self, block: Block) -> Array | None:
        """Return the array for the entries that a block's updates create, or None if no key needs to be stored."""
        if block.kinds == INTEGER and not self._objects.size:
            return None
        if len(self._pending) >= _MAX_PENDING_BLOCKS:
            self.store_keys()
        if not self._objects.size:
            self._objects = np.empty(self.size, object)
        self._pending.append((block, admissions := np.zeros(block.fingerprints.size, np.int32)))
        return admissions

    def store_admitted_keys(self, block: Block, admissions: Array) -> None:
        """Fetch the keys of a block that was counted with these `admissions`."""
        if (tracked := self._track_admissions(block)) is not None:
            tracked[:] = admissions[: tracked.size]
            self.store_keys()

    def store_keys(self) -> None:
        """Fetch the keys of new entries. It may be repeated after an interrupt."""
        for block, admissions in self._pending:
            updates = core.find_surviving_admissions(self._rows[FINGERPRINT], block.fingerprints, admissions)
            if updates.size:
                self._objects[admissions[updates] - 1] = _get_key_objects(block, updates)
        self._pending.clear()

    def merge(self, other: Entries) -> Entries:
        """Return the entries of both streams. A key that one side lacks has that side's floor and threshold there."""
        indices = self.find(other.fingerprints)
        shared = indices >= 0
        our_absent, their_absent = (
            np.array([[side.floor], [side.floor], [side.threshold]])[: len(self._rows) - 1] for side in (self, other)
        )
        ours, theirs = self.rows.copy(), other.rows[:, ~shared]
        ours[UPPER:] += their_absent
        ours[UPPER:, indices[shared]] += other.rows[UPPER:, shared] - their_absent
        theirs[UPPER:] += our_absent
        rows, objects = np.hstack([ours, theirs]), np.concatenate([self.objects, other.objects[~shared]])
        threshold = max(self.threshold, other.threshold)
        return Entries.from_rows(len(objects), rows, objects, self.floor + other.floor, threshold)

    def select_largest(self, size: int, row: int) -> Entries:
        """Return the `size` entries that are largest in `row`. The floor and the threshold rise to cover the others."""
        order = np.argsort(-self.rows[row], kind="stable")
        kept, evicted = np.sort(order[:size]), self.rows[:, order[size:]]
        floor, threshold = evicted[UPPER].max(initial=self.floor), evicted[SCORE:].max(initial=self.threshold)
        return Entries.from_rows(size, self.rows[:, kept], self.objects[kept], floor, threshold)

    def get_state(self) -> dict[str, Any]:
        return {"keys": self.get_keys(), "counts": self._rows[UPPER:], "floor": self.floor}

    def load_state(self, state: dict[str, Any], fingerprinter: Fingerprinter, max_size: int) -> Entries:
        """Return the entries of a saved state. Fingerprints and index are recomputed, so no file corrupts a kernel."""
        keys, counts, floor, threshold = state["keys"], state["counts"], state["floor"], state.get("threshold", 0)
        are_levels_valid = all(type(level) is int and 0 <= level < 2**63 for level in (floor, threshold))
        if type(keys) is not list or len(keys) > max_size or not are_levels_valid:
            raise InvalidValueError(f"invalid entries: expected up to {max_size} keys and levels in 0..2^63-1")
        shape = len(self._rows) - 1, len(keys)
        if counts.dtype != np.int64 or counts[:, : len(keys)].shape != shape:
            raise InvalidValueError(
                f"invalid state 'counts': expected int64{shape}, found {counts.dtype}{counts.shape}"
            )
        rows, objects = np.empty((len(self._rows), len(keys)), np.int64), np.empty(len(keys), object)
        rows[UPPER:] = counts[:, : len(keys)]
        for block in fingerprinter.blocks(keys):
            span = slice(block.start, block.start + block.fingerprints.size)
            rows[FINGERPRINT, span] = block.fingerprints.view(np.int64)
            objects[span] = _get_key_objects(block, np.arange(block.fingerprints.size))
        entries = Entries.from_rows(max(self.size, len(keys)), rows, objects, floor, threshold)
        if (entries.find(entries.fingerprints) != np.arange(len(keys))).any():
            raise InvalidValueError("invalid state 'keys': a key is listed twice")
        return entries
