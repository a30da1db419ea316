import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketches.core import cells, sums
from sketches.pipeline import estimators
from tests import oracles

# The sizes straddle the tiles, and the widest table is large enough to be prefetched.
shapes = st.tuples(
    st.integers(1, 5),
    st.sampled_from([1, 2, 7, 140_000]),
    st.sampled_from([0, 1, 63, 65, 256, 257, 600]),
    st.integers(0),
)


def generate_updates(depth, width, size, seed):
    rng = np.random.default_rng(seed)
    columns = rng.integers(max(0, width - 50), width, (depth, size), np.uint32)
    return columns, rng.integers(0, 2**40, size), rng.choice(np.array([-1, 1], np.int8), (depth, size))


@given(shapes, st.booleans())
def test_adding_and_gathering_match_the_oracle(shape, is_signed):
    columns, weights, signs = generate_updates(*shape)
    table, optional_signs = np.zeros(shape[:2], np.int64), signs if is_signed else None
    assert not cells.add_linearly(table, columns, weights, optional_signs, None)
    sign_lists = signs.tolist() if is_signed else None
    assert table.tolist() == oracles.linear_table(shape[1], columns.tolist(), weights.tolist(), sign_lists)
    gathered = np.take_along_axis(table, columns, axis=1) * (signs if is_signed else 1)
    assert cells.gather_cells(table, columns, optional_signs).tolist() == gathered.tolist()
    assert (
        cells.gather_minimum(table, columns).tolist() == np.take_along_axis(table, columns, axis=1).min(axis=0).tolist()
    )


@given(shapes)
def test_conservative_rule_matches_the_oracle(shape):
    columns, weights, _ = generate_updates(*shape)
    table = np.zeros(shape[:2], np.int64)
    assert not cells.add_conservatively(table, columns, weights, None)
    assert table.tolist() == oracles.conservative_table(shape[1], columns.tolist(), weights.tolist())


@pytest.mark.parametrize(("depth", "width"), [(1, 7), (3, 7), (3, 140_000), (9, 7)])
def test_long_blocks_match_the_oracle_with_unrolled_rows(depth, width):
    columns, weights, _ = generate_updates(depth, width, 2100, 0)
    table = np.zeros((depth, width), np.int64)
    rows = cells.unroll_rows(columns)
    assert isinstance(rows, tuple) == (depth <= 8)
    cells.add_conservatively(table, rows, weights, None)
    assert table.tolist() == oracles.conservative_table(width, columns.tolist(), weights.tolist())
    assert cells.gather_minimum(table, columns).tolist() == np.take_along_axis(table, columns, 1).min(axis=0).tolist()


@given(st.integers(1, 40), st.integers(240, 255))
def test_unit_weights_clip_and_report_it(size, initial):
    columns, table = generate_updates(2, 3, size, initial)[0], np.full((2, 3), initial, np.uint8)
    clipped = cells.add_linearly(table, columns, None, None, (0, 255))
    unclipped = initial + np.array(oracles.linear_table(3, columns.tolist(), [1] * size))
    assert (table.tolist(), clipped) == (unclipped.clip(max=255).tolist(), unclipped.max() > 255)


@pytest.mark.parametrize("rule", ["linear", "conservative"])
@given(st.lists(st.integers(0, 140), min_size=1, max_size=8))
def test_limits_clip_and_report_it(rule, weights):
    columns, table = generate_updates(2, 3, len(weights), sum(weights))[0], np.zeros((2, 3), np.uint8)
    if rule == "linear":
        clipped = cells.add_linearly(table, columns, np.array(weights), None, (0, 255))
    else:
        clipped = cells.add_conservatively(table, columns, np.array(weights), (0, 255))
    unclipped = np.array(getattr(oracles, f"{rule}_table")(3, columns.tolist(), weights))
    assert (table.tolist(), clipped) == (unclipped.clip(max=255).tolist(), unclipped.max() > 255)


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_minimum_and_median_match_sorting_at_every_depth(dtype):
    for depth in range(1, 68):
        row_estimates = np.random.default_rng(depth).integers(-40, 40, (depth, 300)).astype(dtype)
        by_key = row_estimates.T.tolist()
        assert estimators.minimum(row_estimates).tolist() == list(map(min, by_key))
        assert estimators.median(row_estimates).tolist() == list(map(statistics.median, by_key))


@pytest.mark.parametrize("depth", range(1, 17))
def test_sorting_network_finds_the_middle_of_every_pattern_of_zeros_and_ones(depth):
    patterns = np.arange(2**depth) >> np.arange(depth)[:, None] & 1
    assert np.array_equal(
        estimators.compute_medians(patterns), np.sort(patterns, axis=0)[[(depth - 1) // 2, depth // 2]]
    )


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.sampled_from([-(2**63), 2**63 - 1])))
def test_sums_by_sign_are_exact_beyond_64_bits(weights):
    added_high, added_low, removed_high, removed_low = sums.sum_by_sign(np.array(weights, np.int64))
    assert (added_high << 32) + added_low == sum(weight for weight in weights if weight > 0)
    assert (removed_high << 32) + removed_low == -sum(weight for weight in weights if weight < 0)
