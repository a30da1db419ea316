from collections import Counter
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sketches as sk
from sketches import lab
from sketches.heavy.top_k import TopK
from tests.factories import TABLE_FACTORIES, assert_rejected, fill_sketch, parametrize_tables
from tests.heavy.strategies import KEYS, assert_listing_holds, merge_shards, shards, zipf


@parametrize_tables("cash", "strict", "conservative", "split")
@given(st.integers(1, 4), shards, st.data())
def test_bounds_hold_after_any_updates_saves_and_merges(make, k, shards, data):
    sketch, truth = merge_shards(lambda: TopK(k, make(width=4)), shards, data)
    assert_listing_holds(sketch, truth)
    assert sketch.total == sketch.sketch.total == truth.total()
    lower, upper = sketch.bounds(KEYS, method="certain")
    assert all(low <= truth[key] <= high for key, low, high in zip(KEYS, lower.tolist(), upper.tolist(), strict=True))


@pytest.mark.parametrize("kind", TABLE_FACTORIES)
@pytest.mark.parametrize("batch", [300, 10**6])
def test_largest_keys_are_found_over_every_table(kind, batch):
    keys = [f"key {key}" for key in zipf(40_000)]
    sketch, truth = TopK(10, TABLE_FACTORIES[kind](width=1024, depth=5)), Counter(keys)
    for start in range(0, len(keys), batch):
        sketch.update(keys[start : start + batch])
    assert {key for key, _ in truth.most_common(4)} <= {row.key for row in sketch.top()}
    assert [row.count for row in sketch.top()] == sketch.estimate([row.key for row in sketch.top()]).tolist()
    assert_listing_holds(sketch, truth, (0, 100, 1000))
    assert sketch.top(1)[0].lower >= truth["key 1"]


def test_table_is_the_one_that_the_template_would_have_made():
    template = sk.ConservativeCountMin(64, 3, seed=1)
    assert (
        fill_sketch(TopK(3, template), zipf(40_000)).sketch.to_bytes() == fill_sketch(template, zipf(40_000)).to_bytes()
    )


def test_rows_chosen_for_colliding_with_a_heavy_key_keep_their_true_lower_bound():
    template = sk.CountMin(64, 1, seed=0)
    (columns,) = template.columns(range(1000))
    keys = np.argsort(columns != columns[0], kind="stable")  # Key 0, then those that collide with it, then the others.
    sketch = fill_sketch(TopK(4, template), keys, [10**6] + [1] * 999)
    light = [row for row in sketch.top(confidence=0.5) if row.key]
    assert len(light) == 3
    assert all(row.count < 100 and row.lower == 1 for row in light)
    colliding = [key for key in sketch.list_keys() if key and sketch.sketch[key] > 10**6]
    assert colliding and (sketch.bounds(colliding, confidence=0.5)[0] == 1).all()
    assert (sketch.sketch.bounds(colliding, confidence=0.5)[0] > 1).all()  # As if they were fixed in advance.


@pytest.mark.parametrize("table", [sk.CountMin, sk.ConservativeCountMin, sk.CountSketch])
@pytest.mark.parametrize("split", ["whole", "batches", "shards by time", "shards by key"])
def test_light_keys_that_collide_with_heavy_ones_do_not_evict_true_ones(table, split):
    stream, template = lab.zipf(100_000, keys=200_000, skew=1.0, seed=0), table(128, 3, seed=0)
    parts = {"whole": [stream.keys], "shards by key": [stream.keys[stream.codes % 8 == shard] for shard in range(8)]}
    parts = parts.get(split) or np.split(stream.keys, 400 if split == "batches" else 8)
    if split.startswith("shards"):
        sketch = sum(fill_sketch(TopK(20, template), keys) for keys in parts)
    else:
        sketch = reduce(fill_sketch, parts, TopK(20, template))
    expected = set(stream.top(20).tolist())
    assert len(expected & {row.key for row in sketch.top()}) >= 18
    by_estimate = stream.distinct[np.argsort(-sketch.sketch.estimate(stream.distinct))[:20]]
    assert len(expected & set(by_estimate.tolist())) < 18  # The broken control.


def test_table_that_cannot_separate_keys_still_finds_a_late_heavy_one():
    sketch = fill_sketch(TopK(5, sk.CountMin(1, 1)), [*range(1000), *[-1] * 500])
    assert sketch.top(1)[0][::2] == (-1, 500)


@pytest.mark.parametrize("table", [sk.CountMin, sk.CountSketch])
@pytest.mark.parametrize("key_type", [int, str])
def test_bounds_are_narrow_after_billions_of_updates(table, key_type):
    keys = [key_type(key) for key in zipf(30_000)]
    sketch, truth = fill_sketch(TopK(10, table(2048, 5, seed=0)), keys), Counter(keys)
    for _ in range(17):
        sketch += sketch
    assert sketch.totals.updates > 3 * 10**9
    assert all(0.9 * row.upper <= row.lower <= truth[row.key] << 17 <= row.upper for row in sketch.top())


def test_late_key_over_a_two_sided_table_keeps_a_useful_upper_bound_after_billions_of_updates():
    batches = [*np.arange(4000).astype(str).reshape(800, 5), ["late"] * 1000]
    sketch = reduce(fill_sketch, batches, TopK(2, sk.CountSketch(4096, 7, seed=0)))
    for _ in range(18):
        sketch += sketch
    (row,) = sketch.top(1)
    assert sketch.totals.updates > 10**9
    assert row.lower == 1000 << 18 <= row.upper < 1200 << 18
    assert sketch.bounds(["late"], method="certain")[1] > 1500 << 18


@pytest.mark.parametrize("table", [sk.CountMin, sk.ConservativeCountMin, sk.CountSketch])
def test_calibrated_bounds_reach_the_table_and_hold_for_candidates(table):
    stream = sk.Stream(zipf(30_000))
    sketch = fill_sketch(TopK(10, table(512, 5, seed=0)), stream)
    lower, upper = sketch.bounds(stream.distinct, method="calibrated")
    is_covered = (lower <= stream.counts) & (stream.counts <= upper)
    is_candidate = np.isin(stream.distinct, sketch.list_keys())
    assert is_covered[is_candidate].all() and is_covered.mean() > 0.98
    expected = np.clip(sketch.sketch.bounds(stream.distinct, method="calibrated"), 0, None)
    assert np.array_equal(np.array([lower, upper])[:, ~is_candidate], expected[:, ~is_candidate])
    assert sketch.guarantee(method="calibrated").error < sketch.guarantee().error


def test_merge_that_loses_the_largest_key_says_so():
    a, b = (fill_sketch(TopK(1, sk.CountMin(4096, 4, seed=0)), {key: 4, key * 2: 4, "c": 3}) for key in "ab")
    for both in (a + b, b + a):
        assert both["c"] == 6
        assert both.top()[0].count == 4
        assert not both.above(5).complete
        assert "up to 6 may not be a candidate" in repr(both.guarantee())
        both.add("c")
        assert both.top()[0][:2] == ("c", 7)


def test_saturated_table_gives_no_false_completeness():
    table = sk.CountMin(4096, 2, seed=0, dtype="uint8", overflow="saturate")
    sketch = fill_sketch(TopK(1, table), {1: 1000, 2: 1000, 3: 1000})
    assert_listing_holds(sketch, Counter({1: 1000, 2: 1000, 3: 1000}), (255, 999))


def test_removals_are_rejected_even_over_a_turnstile_table():
    sketch = fill_sketch(TopK(2, sk.CountSketch(64, 3)), [1])
    with assert_rejected(sketch, sk.ModelViolation, "negative"):
        sketch.add(1, -1)


def test_failing_estimator_is_rejected_before_anything_is_counted():
    with pytest.raises(ValueError, match="one count for each key"):
        TopK(2, sk.CustomSketch(8, 3, estimator=lambda cells, table: np.zeros(9)))


def create_rejecting_top_k(width):
    """Its estimator refuses a count from 1000 up."""

    def estimator(cells, table):
        if cells.max(initial=0) >= 1000:
            raise ValueError("too large")
        return cells.min(axis=0)

    return fill_sketch(TopK(4, sk.CustomSketch(width, 3, estimator=estimator, mergeable=True, seed=1)), ["old", 1])


@pytest.mark.parametrize("width", [8, 4096])
@pytest.mark.parametrize("zeros", [0, 40_000])
def test_estimator_that_fails_on_some_block_changes_nothing(width, zeros):
    sketch, keys = create_rejecting_top_k(width), [1, "new"] + [3] * zeros + [4]
    with assert_rejected(sketch, ValueError, "too large"):
        sketch.update(keys, [1, 1] + [0] * zeros + [1000])
    with assert_rejected(sketch, ValueError, "too large"):
        sketch.add(4, 1000)
    sketch.update(keys, [1, 1] + [0] * zeros + [5])
    assert sketch.total == sketch.sketch.total == 9
    assert {row.key: row.lower for row in sketch.top()} == {4: 5, 1: 2, "old": 1, "new": 1}


def test_estimator_that_fails_in_a_window_changes_nothing():
    window = sk.SlidingWindow(create_rejecting_top_k(64).empty_like(), 2, 10)
    window.update([1], times=0)
    with assert_rejected(window, ValueError, "too large"):
        window.update([1, 2], [1, 1000], times=0)


def test_bounds_of_the_top_key_hold_at_their_confidence():
    stream = sk.Stream(np.arange(300_000), np.where(np.arange(300_000) < 300, 10_000, 1))
    misses = {"candidate": 0, "fixed key": 0}
    for seed in range(20):
        sketch = TopK(20, sk.CountMin(4096, 3, seed=seed))
        sketch.update(stream)
        keys = [sketch.top()[0].key]
        for name, source in zip(misses, (sketch, sketch.sketch), strict=True):
            misses[name] += source.bounds(keys)[0][0] > stream.count(keys)[0]
    assert misses["candidate"] <= 2 < 10 <= misses["fixed key"]  # The table's own bound is the broken control.


@pytest.mark.parametrize("template", [sk.CountSketch(8, 3, seed=1), sk.MorrisCountMin(512, 3, 5, seed=1, coin_seed=1)])
def test_listed_counts_lie_within_their_bounds_and_equal_the_estimates(template):
    sketch = TopK(30, template)
    sketch.update(np.arange(1000) % 40, np.arange(1000) % 7)
    assert all(row.lower <= row.count == sketch[row.key] <= row.upper for row in sketch.top())


def test_merge_with_an_underestimating_sketch_keeps_a_true_bound_on_unlisted_keys():
    options = {"seed": 1, "mergeable": True}
    one_sided = TopK(2, sk.CustomSketch(64, 3, one_sided=True, **options))
    blind = TopK(2, sk.CustomSketch(64, 3, estimator=lambda cells, table: 0 * cells[0], **options))
    one_sided.add("a")
    blind.update(dict.fromkeys("bcdef", 50))
    assert (one_sided + blind).top().note == "No other key's count is above 50."
