"""Checks of compact.md."""

import itertools
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
import z3

import sketches as sk
from proofs.exact import assert_nearly_tight, build_maximum, build_minimum, is_implied
from proofs.slots import compute_absent_key_failure
from sketches.core import compact
from sketches.core.compact_formats import (
    FORMATS,
    SLOTS,
    WHOLE,
    compute_min_cell_count,
    compute_sharing_probability,
    map_slots_to_cells,
)

CELL_COUNTS = sorted({word_format.cells for word_format in FORMATS} | {1}, reverse=True)
ALL_SLOTS = np.arange(SLOTS)
PLACEMENTS = np.array(list(itertools.product(range(SLOTS), repeat=3)), np.uint32)
WEIGHTS = [(1, 1, 1), (3, 40, 200), (5000, 5000, 5000), (1, 2**26, 2**26), (1, 2**61, 2**62)]


def test_adding_within_the_limit_changes_one_field_alone():
    word, start, bits, increment = z3.BitVecs("word start bits rise", 16)
    mask = (1 << bits) - 1
    field, after = z3.LShR(word, start) & mask, word + (increment << start)
    inside = [z3.ULE(start, 15), z3.ULE(bits, 15 - start)]
    only_field_changes = z3.And(
        z3.LShR(after, start) & mask == field + increment, (after ^ word) & ~(mask << start) == 0
    )
    assert is_implied([*inside, z3.ULE(increment, mask - field)], only_field_changes)
    assert not is_implied([*inside, z3.ULE(increment, mask)], only_field_changes)


def is_bounded(count, value, mass):
    return z3.And(count >= 0, count <= value, value <= mass)


count, value, mass, other_count, other_value, other_mass = z3.Ints("f v mass other_f other_v other_mass")


def test_raising_keeps_the_invariant_and_lowering_does_not():
    smallest, weight = z3.Ints("smallest weight")
    before = [
        is_bounded(count, value, mass),
        is_bounded(other_count, value, mass),
        count <= smallest,
        smallest <= value,
    ]
    raised = build_maximum(value, smallest + weight)
    both = z3.And(is_bounded(count + weight, raised, mass + weight), is_bounded(other_count, raised, mass + weight))
    assert is_implied([*before, weight >= 0], both)
    assert not is_implied(
        [*before, weight > 0, weight <= count, count + other_count <= mass], other_count <= value - weight
    )


def test_joining_needs_the_larger_value_and_one_class():
    before = [is_bounded(count, value, mass), is_bounded(other_count, other_value, other_mass)]
    assert is_implied([*before, mass == other_mass], is_bounded(count, build_maximum(value, other_value), mass))
    assert not is_implied([*before, mass == other_mass], is_bounded(count, build_minimum(value, other_value), mass))
    assert not is_implied(before, is_bounded(count, build_maximum(value, other_value), mass))
    assert is_implied(before, is_bounded(count + other_count, value + other_value, mass + other_mass))


def test_each_partition_refines_the_next():
    for finer, coarser in itertools.pairwise(CELL_COUNTS):
        pairs = set(zip(map_slots_to_cells(finer, ALL_SLOTS), map_slots_to_cells(coarser, ALL_SLOTS), strict=True))
        assert len(pairs) == finer and {cell for _, cell in pairs} == set(range(coarser))


def test_the_assured_size_has_a_format_for_the_total():
    assert WHOLE <= 128  # The top bit is left for the single cell.
    for bits in range(64):
        cells = compute_min_cell_count(2**bits - 1)
        assert cells == 1 or any(
            word_format == (cells, word_format.narrow, False, False) and word_format.narrow >= bits
            for word_format in FORMATS
        )
    table = [
        (
            compute_min_cell_count(2**bits - 1),
            Fraction(compute_sharing_probability(compute_min_cell_count(2**bits - 1))),
        )
        for bits in (8, 11, 14, 18, 28, 63)
    ]
    assert [(cells, 32 * probability) for cells, probability in table] == [
        (7, 5),
        (5, 7),
        (4, 8),
        (3, 12),
        (2, 16),
        (1, 32),
    ]


def test_fields_neither_overlap_nor_reach_the_base():
    for index, word_format in enumerate(FORMATS):
        flag_bits = word_format.cells * word_format.flagged
        first_slots = np.unique(map_slots_to_cells(word_format.cells, ALL_SLOTS), return_index=True)[1]
        for set_flags, last in itertools.product(range(flag_bits + 1), (False, True)):
            word = index << 56 | (2**set_flags - 1) << (flag_bits - set_flags) * last
            end = flag_bits
            for slot in first_slots:
                _, max_value, start = compact.decode_slot(word, slot)
                assert start == end
                end += max_value.bit_length()
            above_the_fields = 2**56 - 2**end
            base = compact.decode_slot(word | above_the_fields, slot)[0]
            assert end <= 56 and (base > 0) == word_format.based
            assert compact.decode_slot(word | 2**end - 2**flag_bits, slot)[:2] == (
                max_value,
                max_value,
            )  # No base there.


def build_placement_words(weights):
    words = np.zeros((1, len(PLACEMENTS)), np.int64)
    columns = np.repeat(np.arange(len(PLACEMENTS), dtype=np.uint32), 3)[None]
    compact.add_conservatively(words, columns, PLACEMENTS.reshape(1, -1), np.tile(weights, len(PLACEMENTS)))
    values = compact.expand_words(words).reshape(-1, SLOTS)
    return words[0], values, np.take_along_axis(values, PLACEMENTS, axis=1)


def satisfies_markov(excess, mean):
    """Check Markov's inequality at every value of `excess`, and so at every threshold."""
    return all(Fraction(int((excess >= t).sum()), excess.size) * t <= mean for t in np.unique(excess).tolist())


@pytest.mark.parametrize("weights", WEIGHTS)
def test_the_kernel_keeps_the_invariants_and_the_bound_at_every_placement(weights):
    words, values, key_values = build_placement_words(weights)
    min_cell_count = compute_min_cell_count(sum(weights))
    classes = map_slots_to_cells(min_cell_count, ALL_SLOTS)
    masses = (classes[None, :, None] == classes[PLACEMENTS][:, None, :]) @ np.array(weights)
    assert (key_values >= weights).all() and (values <= masses).all()
    top_byte = int(words.view(np.uint64).max() >> np.uint64(56))
    assert (FORMATS[top_byte].cells if top_byte < WHOLE else 1) >= min_cell_count
    for key, weight in enumerate(weights):
        assert satisfies_markov(
            key_values[:, key] - weight, Fraction(sk.CompactCountMin.compute_error_factor(sum(weights))) * sum(weights)
        )


def test_the_bound_for_the_size_of_an_empty_word_is_refuted():
    weights = WEIGHTS[3]
    excess = build_placement_words(weights)[2][:, 0] - weights[0]
    assert not satisfies_markov(excess, Fraction(compute_sharing_probability(CELL_COUNTS[0])) * sum(weights))


def test_printed_guarantee_is_nearly_tight():
    # Such a count takes a whole word, so Markov's inequality is an equality for an absent key.
    assert_nearly_tight(partial(compute_absent_key_failure, sk.CompactCountMin, 8, {0: 2**62}), 0.26)
