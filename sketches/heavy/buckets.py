"""The storage of `FilteredSpaceSaving`: packed buckets, and the keys behind their fingerprints."""

import operator
from functools import partial
from typing import Any

import numpy as np

from ..core import filtered as kernels
from ..core.entry_steps import FilteredSteps
from ..core.filtered import BUCKET_WORDS, CELLS, ENTRY_COUNT, FLOOR, MISSED, UPPER
from ..core.fingerprints import INTEGER
from ..core.jit import Array
from ..inputs.weights import omit_unit_weights
from ..pipeline.fingerprints import Block, Fingerprinter
from ..runtime.allocation import allocate_array
from ..runtime.errors import InvalidValueError
from ..runtime.transactions import Write
from ..saving.state import fill_array, measure_state

_LINE_WORDS = 8  # Buckets start at a cache line.
_STATUS_WORDS, SECRET_WORDS = 2, 4
OVERHEAD_BYTES = 8 * (_LINE_WORDS + _STATUS_WORDS + SECRET_WORDS)


class Buckets:
    """`count` buckets, among which `secret` distributes the keys.

    An entry's object is its key, or None for an integer, which is its own fingerprint. The objects are allocated with
    the first key of another type.
    """

    def __init__(self, count: int, secret: Array) -> None:
        padded = allocate_array((count * BUCKET_WORDS + _LINE_WORDS,), np.int64)
        self._words = padded[-padded.ctypes.data // 8 % _LINE_WORDS :][: count * BUCKET_WORDS]
        self._rows, self._status = self._words.reshape(count, BUCKET_WORDS), np.zeros(_STATUS_WORDS, np.int64)
        self.count, self._secret = count, secret
        self._objects: Array | None = None
        self._admissions: tuple[Block, Array] | None = None

    @property
    def fixed_nbytes(self) -> int:
        return self._words.nbytes + OVERHEAD_BYTES

    @property
    def nbytes(self) -> int:
        objects = self._get_objects()
        return self.fixed_nbytes + (0 if objects is None else measure_state([objects, *self._list_objects()]))

    @property
    def max_floor(self) -> int:
        return int(self._rows[:, FLOOR].max())

    def copy(self) -> Buckets:
        clone, objects = Buckets(self.count, self._secret), self._get_objects()
        clone._words[:], clone._status[:] = self._words, self._status
        clone._objects = None if objects is None else objects.copy()
        return clone

    def list_entries(self) -> Array:
        """Return the indices of the entries in use."""
        return np.flatnonzero(self._rows[:, UPPER : UPPER + ENTRY_COUNT])

    def get_fingerprints(self, indices: Array) -> Array:
        return self._rows[np.divmod(indices, ENTRY_COUNT)].view(np.uint64)

    def get_keys(self, indices: Array) -> list[Any]:
        integers = self.get_fingerprints(indices).view(np.int64).tolist()
        if (objects := self._get_objects()) is None:
            return list(integers)
        return [integer if key is None else key for key, integer in zip(objects[indices], integers, strict=True)]

    def find_entries(self, fingerprints: Array) -> Array:
        """Return the index of each key's entry, or -1."""
        return kernels.find_entries(self._words, self._secret, fingerprints.view(np.int64))

    def read_bounds(self, fingerprints: Array, missed: Array | None = None) -> Array:
        """Return the upper bounds, and write their distances from the lower bounds to `missed`."""
        return kernels.read_bounds(self._words, self._status, self._secret, fingerprints.view(np.int64), missed)

    def prepare_counting(
        self, fingerprints: Array, weights: Array | None, ordinal: int, *outputs: Array | None
    ) -> Write:
        arrays = self._words, self._status, self._secret, fingerprints.view(np.int64)
        return partial(kernels.count_keys, *arrays, weights, ordinal % kernels.MAX_ORDINAL, *outputs)

    def prepare_update(self, block: Block, weights: Array, ordinal: int) -> Write:
        """Return the atomic call that counts a block. `store_admitted_keys` should follow, to release the block."""
        if self._get_objects() is None and block.kinds == INTEGER:
            return self.prepare_counting(block.fingerprints, omit_unit_weights(weights), ordinal, None, None)
        admitted = np.full(weights.size, -1)
        count = self.prepare_counting(block.fingerprints, weights, ordinal, admitted, None)
        # Until the keys are fetched this record stands for them, so an interrupt loses none.
        writes: tuple[Write, Write] = count, partial(setattr, self, "_admissions", (block, admitted))
        return partial(tuple, map(operator.call, writes))

    def create_steps(self, admitted: Array) -> FilteredSteps:
        return FilteredSteps(self._words, self._status, self._secret, admitted)

    def store_keys(self, block: Block, admitted: Array | None = None) -> None:
        """Fetch the keys of a block that have an entry, or that took the entries `admitted`."""
        if self._get_objects() is not None or block.kinds != INTEGER:
            self._admissions = block, self.find_entries(block.fingerprints) if admitted is None else admitted
            self.store_admitted_keys()

    def store_admitted_keys(self) -> None:
        """Fetch the keys that took an entry in the last block, and still hold it."""
        if self._admissions is None:
            return
        block, admitted = self._admissions
        updates = np.flatnonzero(admitted >= 0)
        updates = updates[self.get_fingerprints(admitted[updates]) == block.fingerprints[updates]]
        indices, first = np.unique(admitted[updates], return_index=True)
        has_objects = indices.size and block.kinds != INTEGER
        keys = block.keys(updates[first]) if has_objects else []
        objects = [None if type(key) is int and key < 2**63 else key for key in keys]
        self._set_objects(indices, np.fromiter(objects, object, len(keys)) if has_objects else None)
        self._admissions = None

    def _set_objects(self, indices: Array, objects: Array | None) -> None:
        if self._objects is None:
            self._objects = np.empty(ENTRY_COUNT * self.count, object)
        self._objects[indices] = objects

    def _get_objects(self) -> Array | None:
        self.store_admitted_keys()
        return self._objects

    def _list_objects(self) -> list[Any]:
        objects = self._get_objects()
        return [] if objects is None else [key for key in objects.tolist() if key is not None]

    def merge(self, other: Buckets, update_count: int) -> Buckets:
        """Return the buckets of both streams, which have `update_count` updates together."""
        merged: Buckets = Buckets(self.count, self._secret)
        merged._words[:], merged._status[:] = self._words, self._status
        arrays = merged._words, merged._status, other._words, other._status, self._secret
        kernels.merge_buckets(*arrays, update_count % kernels.MAX_ORDINAL)
        other._copy_objects(merged)
        self._copy_objects(merged)
        return merged

    def _copy_objects(self, target: Buckets) -> None:
        if (objects := self._get_objects()) is not None:
            indices = self.list_entries()
            found = target.find_entries(self.get_fingerprints(indices))
            target._set_objects(found[found >= 0], objects[indices[found >= 0]])

    def get_state(self) -> dict[str, Any]:
        return {"buckets": self._words, "status": self._status, "keys": self._list_objects()}

    def set_state(self, state: dict[str, Any], fingerprinter: Fingerprinter) -> None:
        fill_array("buckets", self._words, state["buckets"])
        fill_array("status", self._status, state["status"])
        if type(keys := state["keys"]) is not list:
            raise InvalidValueError(f"invalid state 'keys': expected a list, found a {type(keys).__name__}")
        self._objects = self._admissions = None
        for block in fingerprinter.blocks(keys):
            if self.find_entries(block.fingerprints).min() < 0:
                raise InvalidValueError("invalid state 'keys': a key has no entry")
            self.store_keys(block)

    def is_consistent(self, total: int) -> bool:
        """Whether the invariants hold that keep every later bound ordered, and within the total."""
        upper, floors = self._rows[:, UPPER : UPPER + ENTRY_COUNT], self._rows[:, FLOOR, None]
        (shift, clipped_sum), indices = self._status.tolist(), self.list_entries()
        return bool(
            0 <= shift <= kernels.MAX_SHIFT
            and 0 <= clipped_sum <= total
            and min(upper.min(), floors.min()) >= 0
            and sum(np.maximum(upper, floors).ravel().tolist()) <= total
            and (self._rows[:, CELLS:].view(np.uint8) <= -(-floors >> shift)).all()
            and self._rows[:, MISSED:FLOOR].view(np.uint16).max() <= kernels.MAX_MISSED_CODE
            and ((upper[:, :-1] > 0) >= (upper[:, 1:] > 0)).all()  # Entries fill in order,
            and (upper[floors[:, 0] > 0] > 0).all()  # and all before the floor rises.
            and not self._rows[:, :ENTRY_COUNT][upper == 0].any()
            and np.array_equal(self.find_entries(self.get_fingerprints(indices)), indices)
        )
