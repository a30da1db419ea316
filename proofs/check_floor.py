"""Checks of floor.md."""

import itertools
from functools import partial, reduce

import numpy as np
import pytest
import z3

import sketches as sk
from proofs.exact import assert_nearly_tight, build_maximum, is_implied
from proofs.slots import compute_absent_key_failure
from sketches.core.floor import SLOTS, compute_min_cell_count

CELLS, OTHER_CELLS = z3.IntVector("v", 6), z3.IntVector("u", 6)  # The queried key has cell 0.
NON_NEGATIVE = [cell >= 0 for cell in CELLS + OTHER_CELLS]


def build_top_sum(cells):
    """T of the page, with 2 in place of 31."""
    return reduce(build_maximum, map(sum, itertools.combinations(cells[1:], 2)))


def test_updates_joins_and_merges_keep_the_top_sum_within_the_mass():
    weight, top_sum = z3.Int("m"), build_top_sum(CELLS)
    assert is_implied([weight >= 0], build_top_sum([*CELLS[:5], CELLS[5] + weight]) <= top_sum + weight)
    joined = list(map(build_maximum, CELLS[::2], CELLS[1::2], strict=True))
    assert is_implied(NON_NEGATIVE, build_top_sum(joined) <= top_sum)
    sums = list(map(sum, zip(CELLS, OTHER_CELLS, strict=True)))
    assert is_implied([], build_top_sum(sums) <= top_sum + build_top_sum(OTHER_CELLS))


@pytest.mark.parametrize(("min_support", "is_valid"), [(3, True), (2, False)])
def test_a_lift_needs_one_more_supporting_cell_than_the_top_sum_has(min_support, is_valid):
    floor, top_sum = z3.Int("floor"), build_top_sum(CELLS)
    is_supported = z3.AtLeast(*(cell >= floor for cell in CELLS), min_support)
    lifted_top_sum = build_top_sum([build_maximum(cell, floor) for cell in CELLS])
    claim = z3.And(lifted_top_sum == top_sum, 2 * floor <= top_sum)
    assert is_implied([*NON_NEGATIVE, is_supported], claim) == is_valid


def test_the_table_of_sizes_and_factors():
    totals = [2**bits - 1 for bits in (3, 7, 16, 33, 63)]
    assert list(map(compute_min_cell_count, totals)) == [112, 56, 28, 14, 7]
    assert [compute_min_cell_count(total + 1) for total in totals[:-1]] == [56, 28, 14, 7]
    assert [int(10 / sk.FloorCountMin.compute_error_factor(total)) for total in totals] == [242, 199, 147, 96, 57]
    assert all(sk.families.permuted_multiply_shift.collision_factor(SLOTS >> level) < 1 + 1e-6 for level in range(6))


@pytest.mark.parametrize("weight_bits", [1, 3, 6, 20, 52])
@pytest.mark.parametrize("part_count", [1, 3])
def test_the_sketch_keeps_the_invariants(weight_bits, part_count):
    generator, keys = np.random.default_rng(weight_bits), np.arange(400)
    stream = generator.zipf(1.1, 1800) % keys.size, generator.integers(1, 2**weight_bits, 1800)
    parts = [sk.FloorCountMin(64, 1, seed=0) for _ in range(part_count)]
    for index, part in enumerate(parts):
        part.update(*(column[index::part_count] for column in stream))
    sketch, counts = sum(parts), np.zeros(keys.size, np.int64)
    np.add.at(counts, *stream)
    values, slots, cell_count = sketch.table[0], sketch.columns(keys)[0], sketch.counters[0]
    assert (counts <= values[slots]).all() and values.max() <= sketch.total
    assert cell_count >= compute_min_cell_count(sketch.total)
    cell_slots, class_slots = SLOTS // cell_count, SLOTS // compute_min_cell_count(sketch.total)
    for count, slot in zip(counts.tolist(), slots.tolist(), strict=True):
        others = np.delete(values[::cell_slots], slot // cell_slots)
        assert sum(sorted(others.tolist())[-31:]) <= sketch.total - count
        class_mass = counts[slots // class_slots == slot // class_slots].sum()
        assert values[slot] <= class_mass + (sketch.total - count) // 31


def test_printed_guarantee_is_nearly_tight():
    # Four such counts leave a block 7 cells, so an absent key reads one of them with probability 1/4 * 4/7.
    counts_by_slot = dict.fromkeys(range(0, 128, 32), 2**60)
    assert_nearly_tight(partial(compute_absent_key_failure, sk.FloorCountMin, 64, counts_by_slot), 0.176, 0.8)
