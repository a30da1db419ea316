"""The steps of table sketches for one key (scalar_reads.py). They pass batches of one to the kernels of `update`."""

from typing import Any, NamedTuple

from .cells import add_linearly, raise_conservatively, read_minimum
from .compact import add_conservatively as add_to_words
from .compact import read_minimum as read_word_minimum
from .decay import BITS, add_to_packed, add_to_wide
from .descriptors import expose_method
from .floor import add_conservatively as add_to_blocks
from .floor import read_minimum as read_block_minimum
from .hashes import mix_and_split, pair_multiply_shift_column
from .jit import Array, Word, inlined, int64, uint64
from .levels import add_to_levels
from .morris import add_conservatively as raise_registers
from .morris import add_independently as advance_registers
from .packed import read_register
from .permuted import hash_key
from .scalar_reads import ORDINAL, Update
from .signs import compute_key_signs

expose_method("hash_key", 1)
expose_method("read_cells", 1)


class KeyHasher(NamedTuple):
    """A draw of `permuted_multiply_shift` or `pair_multiply_shift`, and scratch space for columns[depth, 1]."""

    parameters: Array
    width: int
    columns: Array

    def hash_key(self, fingerprint: Word) -> Array:
        _hash_rows(self.parameters, fingerprint, self.width, self.columns)
        return self.columns


@inlined
def _hash_rows(parameters: Array, fingerprint: Word, width: int, columns: Array) -> None:
    if parameters.shape[1] == 4:
        hash_key(parameters, fingerprint, width, columns, 0)
    else:
        high, low = mix_and_split(fingerprint)
        for row in range(len(parameters)):
            words = parameters[row]
            columns[row, 0] = pair_multiply_shift_column(words[0], words[1], words[2], high, low, width)


@inlined
def select_rank(values: Array, rank: int) -> Any:
    """The element of this rank in a short array. Counting has no branch to mispredict."""
    selected = values[0]
    for i in range(values.size):
        below = equal = 0
        for j in range(values.size):
            below, equal = below + (values[j] < values[i]), equal + (values[j] == values[i])
        selected = values[i] if below <= rank < below + equal else selected
    return selected


class CountMinSteps(NamedTuple):
    hasher: KeyHasher
    table: Array
    limits: tuple[int, int] | None

    def add_key(self, update: Update, tally: Array) -> bool:
        columns = self.hasher.hash_key(update.fingerprints[0])
        if update.weights[0] < 0 and read_minimum(self.table, columns, 0) < -update.weights[0]:
            return False  # The general path tracks negative cells.
        add_linearly(self.table, columns, update.weights, None, self.limits)
        return True

    def read_key(self, fingerprint: Word, tally: Array) -> int:
        return read_minimum(self.table, self.hasher.hash_key(fingerprint), 0)


class ConservativeSteps(CountMinSteps):
    def add_key(self, update: Update, tally: Array) -> bool:
        columns = self.hasher.hash_key(update.fingerprints[0])
        raise_conservatively(self.table, columns, 0, update.weights[0], self.limits)
        return True


class SplitSteps(CountMinSteps):
    def add_key(self, update: Update, tally: Array) -> bool:
        columns, weight = self.hasher.hash_key(update.fingerprints[0]), update.weights[0]
        for row in range(len(columns)):
            self.table[row, self.hasher.width * (weight < 0) + columns[row, 0]] += abs(weight)
        return True

    def read_key(self, fingerprint: Word, tally: Array) -> Any:
        columns = self.hasher.hash_key(fingerprint)
        return read_minimum(self.table, columns, 0) - read_minimum(self.table[:, self.hasher.width :], columns, 0)


@inlined
def _update_signs(parameters: Array | None, fingerprint: Word, signs: Array) -> None:
    if parameters is not None:
        compute_key_signs(parameters, fingerprint, signs)


class MedianSteps(NamedTuple):
    """An odd depth. `signs[depth, 1]` stays 1 without `sign_parameters`, and `cells[depth]` is scratch space."""

    hasher: KeyHasher
    table: Array
    sign_parameters: Array | None
    signs: Array
    cells: Array

    def add_key(self, update: Update, tally: Array) -> bool:
        _update_signs(self.sign_parameters, update.fingerprints[0], self.signs)
        add_linearly(self.table, self.hasher.hash_key(update.fingerprints[0]), update.weights, self.signs, None)
        return True

    def read_cells(self, fingerprint: Word) -> Array:
        _update_signs(self.sign_parameters, fingerprint, self.signs)
        columns = self.hasher.hash_key(fingerprint)
        for row in range(len(columns)):
            self.cells[row] = self.table[row, columns[row, 0]] * self.signs[row, 0]
        return self.cells

    def read_key(self, fingerprint: Word, tally: Array) -> Any:
        return select_rank(self.read_cells(fingerprint), self.cells.size // 2)


class EvenMedianSteps(MedianSteps):
    def read_key(self, fingerprint: Word, tally: Array) -> float:
        cells = self.read_cells(fingerprint)
        return select_rank(cells, cells.size // 2 - 1) / 2 + select_rank(cells, cells.size // 2) / 2


@inlined
def _read_min_register(packed: Array, bits: int, width: int, columns: Array) -> int:
    minimum = 1 << bits
    for row in range(len(columns)):
        minimum = min(minimum, read_register(int64(packed.ctypes.data), bits, row * width + columns[row, 0]))
    return minimum


class MorrisSteps(NamedTuple):
    hasher: KeyHasher
    packed: Array
    bits: int
    scale: Array
    coin_key: Word

    def add_key(self, update: Update, tally: Array) -> bool:
        columns, coins = self.hasher.hash_key(update.fingerprints[0]), (self.coin_key, tally[ORDINAL])
        registers = self.packed, self.bits, self.hasher.width, self.scale
        advance_registers(*registers, columns, update.weights, coins, None)
        return True

    def read_key(self, fingerprint: Word, tally: Array) -> float:
        columns = self.hasher.hash_key(fingerprint)
        return self.scale[_read_min_register(self.packed, self.bits, self.hasher.width, columns)]


class ConservativeMorrisSteps(MorrisSteps):
    def add_key(self, update: Update, tally: Array) -> bool:
        columns, coins = self.hasher.hash_key(update.fingerprints[0]), (self.coin_key, tally[ORDINAL])
        registers = self.packed, self.bits, self.hasher.width, self.scale
        raise_registers(*registers, columns, update.weights, coins, None)
        return True


class WideDecaySteps(NamedTuple):
    hasher: KeyHasher
    cells: Array
    clock: Array
    period: int

    def add_key(self, update: Update, tally: Array) -> bool:
        columns, schedule = self.hasher.hash_key(update.fingerprints[0]), _get_schedule(self.period, tally)
        add_to_wide(self.cells, self.hasher.width, self.clock, columns, update.weights, schedule, None)
        return True

    def read_key(self, fingerprint: Word, tally: Array) -> int:
        columns = self.hasher.hash_key(fingerprint)
        return read_minimum(self.cells.reshape(len(columns), self.hasher.width), columns, 0)


class PackedDecaySteps(WideDecaySteps):
    def add_key(self, update: Update, tally: Array) -> bool:
        columns, schedule = self.hasher.hash_key(update.fingerprints[0]), _get_schedule(self.period, tally)
        add_to_packed(self.cells, self.hasher.width, self.clock, columns, update.weights, schedule, None)
        return True

    def read_key(self, fingerprint: Word, tally: Array) -> int:
        return _read_min_register(self.cells, BITS, self.hasher.width, self.hasher.hash_key(fingerprint))


@inlined
def _get_schedule(period: int, tally: Array) -> tuple[int, int]:
    return period - tally[ORDINAL] % period, period


class CompactSteps(NamedTuple):
    hasher: KeyHasher
    slot_hasher: KeyHasher
    storage: Array

    def add_key(self, update: Update, tally: Array) -> bool:
        columns, slots = self.hasher.hash_key(update.fingerprints[0]), self.slot_hasher.hash_key(update.fingerprints[0])
        add_to_words(self.storage, columns, slots, update.weights)
        return True

    def read_key(self, fingerprint: Word, tally: Array) -> int:
        columns, slots = self.hasher.hash_key(fingerprint), self.slot_hasher.hash_key(fingerprint)
        return read_word_minimum(self.storage, columns, slots, uint64(0))


class FloorSteps(CompactSteps):
    def add_key(self, update: Update, tally: Array) -> bool:
        columns, slots = self.hasher.hash_key(update.fingerprints[0]), self.slot_hasher.hash_key(update.fingerprints[0])
        add_to_blocks(self.storage, columns, slots, update.weights)
        return True

    def read_key(self, fingerprint: Word, tally: Array) -> int:
        columns, slots = self.hasher.hash_key(fingerprint), self.slot_hasher.hash_key(fingerprint)
        return read_block_minimum(self.storage, columns, slots, uint64(0))


class LevelSteps(NamedTuple):
    """`hasher` has the rows of all hashed levels, and `leaves` is scratch space for one leaf."""

    hasher: KeyHasher
    depth: int
    tables: Array
    tree: Array
    leaves: Array

    def add_key(self, update: Update, tally: Array) -> bool:
        (parameters, width, columns), node = self.hasher, update.fingerprints[0]
        for row in range(0, len(columns), self.depth):
            _hash_rows(parameters[row : row + self.depth], node, width, columns[row : row + self.depth])
            node >>= uint64(1)
        if update.weights[0] < 0:
            removed = 0 - update.weights[0]
            is_short = len(columns) > 0 and read_minimum(self.tables, columns, 0) < removed
            if is_short or self.tree[self.tree.size // 2 + int64(node)] < removed:
                return False
        self.leaves[0] = node
        add_to_levels(self.tables, columns, self.tree, self.leaves, update.weights)
        return True

    def read_key(self, fingerprint: Word, tally: Array) -> int:
        parameters, width, columns = self.hasher
        if not len(columns):
            return self.tree[self.tree.size // 2 + int64(fingerprint)]
        _hash_rows(parameters[: self.depth], fingerprint, width, columns)
        return read_minimum(self.tables, columns[: self.depth], 0)
