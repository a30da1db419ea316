"""The steps of sketches that hold keys, for one key (scalar_reads.py).

`admissions` has an element for each buffered entry, from which the sketch later learns which keys to store.
"""

from typing import NamedTuple

from .candidates import count_candidates, get_entry_bounds
from .entries import FINGERPRINT, FLOOR, UPPER, count_keys
from .entry_index import Index, find_key
from .filtered import count_keys as count_in_buckets
from .filtered import read_key_bound
from .jit import Array, Word, int64
from .scalar_reads import COUNTED, NET, ORDINAL, Tallied, Update
from .table_steps import select_rank

type EntryArrays = tuple[Array, Array, Index]  # The rows, the status and the index.


class SpaceSavingSteps(NamedTuple):
    entries: EntryArrays
    admissions: Array
    capacity: int

    def add_key(self, update: Update, tally: Array) -> bool:
        admissions = self.admissions[tally[COUNTED] :]
        if admissions.size:
            admissions[0] = 0
            count_keys(*self.entries, update.fingerprints, update.weights, admissions, self.capacity)
        return admissions.size > 0

    def read_key(self, fingerprint: Word, tally: Array) -> int:
        rows, status, index = self.entries
        position = find_key(index, rows[FINGERPRINT], fingerprint)
        return status[FLOOR] if position < 0 else rows[UPPER, position]


class FilteredSteps(NamedTuple):
    words: Array
    status: Array
    secret: Array
    admissions: Array

    def add_key(self, update: Update, tally: Array) -> bool:
        admissions, keys = self.admissions[tally[COUNTED] :], update.fingerprints.view(int64)
        if admissions.size:
            admissions[0] = -1
            count_in_buckets(
                self.words, self.status, self.secret, keys, update.weights, tally[ORDINAL], admissions, None
            )
        return admissions.size > 0

    def read_key(self, fingerprint: Word, tally: Array) -> int:
        return read_key_bound(self.words, self.status, self.secret, int64(fingerprint))


class TopKSteps(NamedTuple):
    """`estimates` is scratch space for those of the `probes`, which are absent keys."""

    inner: Tallied
    entries: EntryArrays
    admissions: Array
    probes: Array
    estimates: Array
    are_upper_bounds: bool

    def add_key(self, update: Update, tally: Array) -> bool:
        admissions, estimates, fingerprint = self.admissions[tally[COUNTED] :], self.estimates, update.fingerprints[0]
        if not admissions.size or not self.inner.count_update(update):
            return False
        admissions[0] = probe_median = 0
        rows, _, index = self.entries
        if find_key(index, rows[FINGERPRINT], fingerprint) < 0:  # A candidate ignores the noise.
            for i in range(self.probes.size):
                estimates[i] = max(0, self.inner.estimate_key(self.probes[i]))
            probe_median = select_rank(estimates, estimates.size // 2)
        estimates[0] = max(0, self.inner.estimate_key(fingerprint))
        filter_arguments = estimates[:1], probe_median, self.are_upper_bounds
        count_candidates(*self.entries, update.fingerprints, update.weights, admissions, *filter_arguments)
        return True

    def read_key(self, fingerprint: Word, tally: Array) -> int:
        rows, _, index = self.entries
        lower, upper = get_entry_bounds(rows, find_key(index, rows[FINGERPRINT], fingerprint), tally[NET])
        return min(max(self.inner.estimate_key(fingerprint), lower), upper)


class HotKeySteps(NamedTuple):
    inner: Tallied
    entries: EntryArrays
    is_strict: bool

    def add_key(self, update: Update, tally: Array) -> bool:
        rows, _, index = self.entries
        position = find_key(index, rows[FINGERPRINT], update.fingerprints[0])
        if position < 0:
            return self.inner.count_update(update)
        if self.is_strict and rows[UPPER, position] + update.weights[0] < 0:
            return False
        rows[UPPER, position] += update.weights[0]
        return True

    def read_key(self, fingerprint: Word, tally: Array) -> int:
        rows, _, index = self.entries
        position = find_key(index, rows[FINGERPRINT], fingerprint)
        return self.inner.estimate_key(fingerprint) if position < 0 else rows[UPPER, position]
