"""The baselines against slow oracles, the protocol's contract, their budgets and their counters' range."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import sketches as sk
from sketches import baselines
from sketches.inputs.containers import BLOCK_SIZE
from sketches.testing import check_sketch
from tests.baselines import oracles
from tests.factories import BASELINES, assert_rejected, fill_sketch

MAX_COUNT = 2**31 - 1
KEYS = [0, -1, 2**63 - 1, -(2**63), *range(1, 37)]
TOP_K = ["misra_gries", "elastic", "heavy_keeper", "waving"]
NARROW = [*TOP_K, "tower", "tower_conservative"]
each_baseline = pytest.mark.parametrize("name", BASELINES)
each_class = pytest.mark.parametrize("kind", [getattr(baselines, name) for name in baselines.__all__])


def generate_stream(size, key_count, seed=0):
    return (key_count * np.random.default_rng(seed).random(size) ** 3).astype(np.int64)


def assert_matches_oracle(sketch, keys, weights):
    oracle, arrivals, batched = getattr(oracles, sketch.kind)(sketch), [], sketch.copy()
    for key, weight in zip(keys, weights, strict=True):
        oracle.add(key, weight)
        arrivals.append(oracle.estimate(key))
    assert sketch.update_and_estimate(keys, weights).tolist() == arrivals
    for start in range(0, len(keys), 37):
        batched = fill_sketch(batched.copy(), keys[start : start + 37], weights[start : start + 37])
    assert batched.to_bytes() == sketch.to_bytes()
    queries = [*{*keys, *KEYS}]
    assert sketch.estimate(queries).tolist() == list(map(oracle.estimate, queries))
    if sketch.tags.lists_keys:
        assert sorted(sketch.list_keys()) == sorted(oracle.list_keys())
    if "unbiased" in sketch.get_estimators():
        assert sketch.estimate(queries, "unbiased").tolist() == list(map(oracle.estimate_without_bias, queries))


def test_shared_tests_cover_every_baseline():
    assert {make().kind for make in BASELINES.values()} == set(baselines.__all__)


@each_baseline
def test_contract_holds(name):
    assert ("listing" in check_sketch(BASELINES[name])) == (name in TOP_K)


@each_baseline
def test_long_stream_matches_the_oracle(name):
    keys = [*generate_stream(2500, 300).tolist(), *(299 - generate_stream(2500, 300, 1)).tolist()]
    assert_matches_oracle(BASELINES[name](), keys, [1] * len(keys))


@pytest.mark.parametrize("name", [name for name in BASELINES if name != "heavy_keeper"])
@settings(max_examples=30, deadline=None)
@given(data=st.data(), seed=st.integers(0, 99))
def test_weighted_stream_matches_the_oracle(name, data, seed):
    edges = [254, 255, 256] + [2**16 - 1, 2**16] * (name not in TOP_K) + [2**32 - 1, 2**55] * (name not in NARROW)
    updates = st.tuples(st.sampled_from(KEYS), st.integers(0, 20) | st.sampled_from(edges))
    keys, weights = zip(*data.draw(st.lists(updates, min_size=30, max_size=90)), strict=True)
    assert_matches_oracle(BASELINES[name](seed=seed), list(keys), list(weights))


def test_heavy_keeper_does_not_list_a_key_whose_tag_collides():
    sketch = baselines.HeavyKeeper(2, 1, seed=0)
    tags = sk.RowHasher(2**16, 1, seed=0, family="pair_multiply_shift", purpose="tags")(
        np.arange(2**20, dtype=np.uint64)
    )[0]
    owner, collider = np.flatnonzero(tags == tags[0])[:2].tolist()
    assert_matches_oracle(sketch, [owner] * 50 + [collider] * 9, [1] * 59)
    assert [row[:2] for row in sketch.top()] == [(owner, 50)]


def test_heavy_keeper_weight_has_the_distribution_of_repeated_updates():
    def draw_estimates(weights, seeds):
        sketches = (baselines.HeavyKeeper(1, 1, 1, seed=seed) for seed in seeds)
        return [
            np.diff(fill_sketch(each, [1] + [2] * len(weights), [20, *weights]).estimate([1, 2]))[0]
            for each in sketches
        ]

    repeated = draw_estimates([1] * 50, range(400))
    assert stats.ks_2samp(draw_estimates([50], range(400, 800)), repeated, method="asymp").pvalue > 1e-3
    assert stats.ks_2samp(draw_estimates([44], range(400, 800)), repeated, method="asymp").pvalue < 1e-3


@each_baseline
def test_blocks_of_a_batch_equal_separate_batches(name):
    keys, split = generate_stream(BLOCK_SIZE + 500, 300), BASELINES[name]()
    for part in np.array_split(keys, 3):
        split.update(part)
    assert fill_sketch(BASELINES[name](), keys).to_bytes() == split.to_bytes()


@pytest.mark.parametrize("name", NARROW)
def test_counter_overflow_is_rejected_and_rolled_back(name):
    sketch = fill_sketch(BASELINES[name](), ["a"], MAX_COUNT)
    assert sketch["a"] == MAX_COUNT
    for call in (sketch.update, sketch.update_and_estimate):
        with assert_rejected(sketch, OverflowError, "32-bit counter"):
            call(["b", "a"])
    with assert_rejected(sketch, OverflowError, "32-bit counter"):
        sketch.add("a")
    with assert_rejected(sketch, OverflowError, "32-bit counter"):
        sketch.add("b", 2**62)
    assert sketch["a"] == MAX_COUNT


def test_overflow_of_the_votes_is_rejected():
    sketch = fill_sketch(baselines.ElasticSketch(1, 8, seed=0), range(8), MAX_COUNT)
    with assert_rejected(sketch, OverflowError, "32-bit counter"):
        sketch.add(8)


@pytest.mark.parametrize("counter_bits", [16, 32])
def test_overflow_of_a_waving_counter_is_rejected(counter_bits):
    codes = sk.RowHasher(2, 1, seed=0, family="pair_multiply_shift")(np.arange(99, dtype=np.uint64))[0]
    keys, limit = np.flatnonzero(codes)[:10], 2 ** (counter_bits - 1) - 1  # They have the same sign.
    sketch = fill_sketch(baselines.WavingSketch(1, 1, counter_bits=counter_bits, seed=0), keys[:8], 1)
    sketch.add(keys[8], limit - 1)  # It evicts a count of 1.
    assert sketch.estimate(keys[8:9], "unbiased") == limit
    with assert_rejected(sketch, OverflowError, "counter_bits"):
        sketch.add(keys[9])


def test_narrow_waving_counters_give_more_buckets_and_the_same_algorithm():
    sketch = baselines.WavingSketch.from_memory(640, counter_bits=16, seed=0)
    assert (sketch.buckets, sketch.nbytes) == (5, 640)
    assert_matches_oracle(sketch, generate_stream(2000, 300).tolist(), [2] * 2000)


@each_class
def test_total_may_exceed_the_range_of_a_counter(kind):
    sketch = fill_sketch(kind.from_memory(2**16, seed=0), range(4), MAX_COUNT)
    assert sk.from_bytes(sketch.to_bytes()).estimate(range(4)).tolist() == [MAX_COUNT] * 4


@each_class
@pytest.mark.parametrize("budget", [1000, 2**14, 100_003])
def test_budget_is_filled_and_never_exceeded(kind, budget):
    sketch = fill_sketch(kind.from_memory(budget, seed=0), generate_stream(20_000, 10_000))
    owners = [sketch, *(value for value in vars(sketch).values() if type(value).__name__ == "KeyTable")]
    allocated = sum(value.nbytes for owner in owners for value in vars(owner).values() if type(value) is np.ndarray)
    assert budget - 160 < sketch.nbytes == allocated <= budget


@each_class
def test_small_budget_names_the_minimum(kind):
    with pytest.raises(ValueError, match="too small") as caught:
        kind.from_memory(1)
    assert kind.from_memory(caught.value.minimum).nbytes == caught.value.minimum


@pytest.mark.parametrize("name", TOP_K)
def test_budget_holds_k_keys_or_is_rejected(name):
    kind = type(BASELINES[name]())
    sketch = kind.from_memory(2200, k=100, seed=0)
    assert sketch.get_state()["keys"].size >= 100 and sketch.nbytes <= 2200
    with pytest.raises(ValueError, match="too small"):
        kind.from_memory(1000, k=100)
    with pytest.raises(ValueError, match="k must be"):
        kind.from_memory(1000, k=0)


@pytest.mark.parametrize("name", TOP_K)
def test_frequent_text_keys_are_listed(name):
    keys = [f"key {key}" for key in generate_stream(20_000, 2000).tolist()]
    sketch = fill_sketch(type(BASELINES[name]()).from_memory(4096, seed=0), keys)
    assert [row.key for row in sk.from_bytes(sketch.to_bytes()).top(3)] == ["key 0", "key 1", "key 2"]


@each_baseline
def test_state_of_another_shape_or_beyond_the_total_is_rejected(name):
    sketch = fill_sketch(BASELINES[name](), generate_stream(200, 30))
    snapshot = sketch.get_snapshot()
    for field, array in snapshot.state.items():
        with pytest.raises(ValueError, match=field):
            sketch.clone_empty().load_snapshot(snapshot._replace(state=snapshot.state | {field: array[:0]}))
    with pytest.raises(ValueError, match="invalid state"):
        sketch.clone_empty().load_snapshot(snapshot._replace(totals=snapshot.totals._replace(added=1)))


def test_invalid_arguments_are_rejected():
    with pytest.raises(ValueError, match="multiple of 8"):
        baselines.SalsaCountMin(12)
    with pytest.raises(ValueError, match="16 or 32"):
        baselines.WavingSketch(1, counter_bits=24)
    with pytest.raises(ValueError, match="norm"):
        baselines.MisraGries(2).guarantee(norm=5)
