import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sketches.core import compact
from sketches.core.compact_formats import FORMATS, WHOLE


def partition_slots(cells):
    """Lists of slots. The first of the smallest groups joins the next, until `cells` are left."""
    groups = [[slot] for slot in range(32)]
    while len(groups) > cells:
        first = min(range(len(groups)), key=lambda index: len(groups[index]))
        groups[first : first + 2] = [groups[first] + groups[first + 1]]
    return groups


class ReferenceWord:
    """A word as lists, and its bits as a string. Only the list of formats comes from the code under test."""

    def __init__(self):
        self.groups = partition_slots(28)
        self.store([0] * 32)

    def store(self, slots):
        for index, (cells, narrow, flagged, based) in enumerate(FORMATS):
            if cells > len(self.groups):
                continue
            if cells < len(self.groups):
                self.groups = partition_slots(cells)
            self.values = [max(slots[slot] for slot in group) for group in self.groups]
            self.base = min(self.values) if based else 0
            self.flags = [flagged and value - self.base >= 2**narrow for value in self.values][: cells * flagged]
            shares = sum(self.flags) + based
            wide = (56 - len(self.flags) - narrow * self.count_narrow(cells)) // shares if shares else 0
            self.widths = [wide if flag else narrow for flag in self.flags] or [narrow] * cells
            self.format, self.base_bits = index, wide * based
            if self.base < 2**self.base_bits and all(map(self.can_store, range(cells), self.values, strict=False)):
                return
        self.groups, self.values, self.widths, self.base, self.format = partition_slots(1), [max(slots)], [63], 0, WHOLE

    def count_narrow(self, cells):
        return cells - sum(self.flags)

    def can_store(self, cell, value):
        return value - self.base < 2 ** self.widths[cell]

    def get_slots(self):
        return [value for value, group in zip(self.values, self.groups, strict=True) for _ in group]

    def raise_to(self, slot, target):
        cell = next(index for index, group in enumerate(self.groups) if slot in group)
        self.values[cell] = max(self.values[cell], target)
        if not self.can_store(cell, target):
            self.store(self.get_slots())

    def merge(self, other):
        sums = [left + right for left, right in zip(self.get_slots(), other.get_slots(), strict=True)]
        self.groups = max(self.groups, other.groups, key=len)
        self.store(sums)

    def to_bits(self):
        def format_lsb_first(value, width):
            return "".join(str(value >> bit & 1) for bit in range(width))

        if self.format == WHOLE:
            return 2**63 + self.values[0]
        fields = [
            format_lsb_first(value - self.base, width) for value, width in zip(self.values, self.widths, strict=True)
        ]
        low = "".join([*(str(int(flag)) for flag in self.flags), *fields]).ljust(56 - self.base_bits, "0")
        return int((low + format_lsb_first(self.base, self.base_bits) + format_lsb_first(self.format, 8))[::-1], 2)


def count_with_kernel_and_reference(columns, slots, weights, width):
    words = np.zeros((len(columns), width), np.int64)
    compact.add_conservatively(words, columns, slots, weights)
    reference = [[ReferenceWord() for _ in range(width)] for _ in columns]
    for key, weight in enumerate(weights.tolist()):
        targets = [(row[columns[r, key]], slots[r, key]) for r, row in enumerate(reference)]
        target = min(word.get_slots()[slot] for word, slot in targets) + weight
        for word, slot in targets:
            word.raise_to(slot, target)
    return words, reference


def generate_updates(seed, depth, width, largest_bits, size=200):
    random = np.random.default_rng(seed)
    keys = random.zipf(random.choice([1.01, 1.3, 2]), size) % size
    columns, slots = (random.integers(0, limit, (depth, size), np.uint32)[:, keys].copy() for limit in (width, 32))
    weights = random.integers(0, 2, size) << random.integers(0, largest_bits + 1, size)
    # One heavy weight in every slot makes the formats with a base useful.
    if random.random() < 0.5:
        columns[:, :32], slots[:, :32], weights[:32] = 0, np.arange(32), 2**largest_bits
    return columns, slots, weights


def assert_same(words, reference):
    assert words.view(np.uint64).tolist() == [[word.to_bits() for word in row] for row in reference]
    assert compact.expand_words(words).tolist() == [
        [value for word in row for value in word.get_slots()] for row in reference
    ]


shapes = st.integers(0, 2**32), st.integers(1, 9), st.integers(1, 3), st.integers(0, 12) | st.integers(0, 53)


@settings(max_examples=60)
@given(*shapes)
def test_updates_and_reads_match_the_reference_word_bit_for_bit(seed, depth, width, largest_bits):
    columns, slots, weights = generate_updates(seed, depth, width, largest_bits)
    words, reference = count_with_kernel_and_reference(columns, slots, weights, width)
    assert_same(words, reference)
    table = compact.expand_words(words)
    assert np.array_equal(
        compact.gather_cells(words, columns, slots), np.take_along_axis(table, 32 * columns + slots, 1)
    )
    cells, filled, largest = compact.compute_row_statistics(words)
    assert cells.tolist() == [sum(len(word.groups) for word in row) for row in reference]
    assert np.array_equal(filled, np.count_nonzero(table, axis=1)) and np.array_equal(largest, table.max(axis=1))


@given(*shapes, st.integers(0, 12))
def test_merging_matches_the_reference_word_bit_for_bit(seed, depth, width, largest_bits, other_bits):
    words, reference = count_with_kernel_and_reference(*generate_updates(seed, depth, width, largest_bits), width)
    others, other_reference = count_with_kernel_and_reference(
        *generate_updates(seed + 1, depth, width, other_bits, 40), width
    )
    compact.merge_words(words, others)
    for left, right in zip(itertools.chain(*reference), itertools.chain(*other_reference), strict=True):
        left.merge(right)
    assert_same(words, reference)


@pytest.mark.parametrize("top_byte", [range(WHOLE), range(WHOLE, 256)], ids=["formats", "single cells"])
def test_arbitrary_bits_are_a_word_whose_slots_only_rise(top_byte):
    random = np.random.default_rng(0)
    tops = np.repeat(np.array(top_byte, np.uint64), 200)
    words = (tops << np.uint64(56) | random.integers(0, 2**56 - 2**20, tops.size, np.uint64)).view(np.int64)[None]
    columns, slots = np.arange(tops.size, dtype=np.uint32)[None], random.integers(0, 32, words.shape, np.uint32)
    weights = 1 << random.integers(0, 20, tops.size)
    before, own = compact.expand_words(words), compact.gather_cells(words, columns, slots)
    compact.add_conservatively(words, columns, slots, weights)
    assert before.min() >= 0 and (compact.expand_words(words) >= before).all()
    assert (compact.gather_cells(words, columns, slots) >= own + weights).all()
