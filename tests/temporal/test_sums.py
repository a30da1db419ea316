"""A window's cached sums: their answers, and their cost in merges, calls and memory."""

import gc
import math
import operator
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sketches as sk
from sketches.tables.linear import LinearSketch

pytestmark = [
    pytest.mark.filterwarnings("ignore::sketches.temporal.window.StrayTimeWarning"),
    pytest.mark.usefixtures("immediate_reader"),
]

RUNNING_TOTAL_TEMPLATES = {
    "plain": lambda: sk.CountMin(40, 3, seed=1),
    "narrow": lambda: sk.CountMin(40, 3, seed=1, dtype="uint16"),
    "unsigned": lambda: sk.CountMin(4, 2, seed=1, dtype="uint64"),
    "general": lambda: sk.CountMin(4, 3, seed=1, model="general_turnstile"),
    "signed": lambda: sk.CountSketch(4, 3, seed=1),
    "split": lambda: sk.SplitCountMin(4, 3, seed=1),
}
ORDER_DEPENDENT_TEMPLATES = {
    "float": lambda: sk.CountSketch(4, 3, seed=1, dtype="float64"),
    "morris": lambda: sk.MorrisCountMin(4, 2, 6, seed=1, coin_seed=2),
    "space_saving": lambda: sk.SpaceSaving(2, seed=1),
    "top_k": lambda: sk.TopK(2, sk.CountMin(4, 2, seed=1, dtype="uint16")),
    "compact": lambda: sk.CompactCountMin(16, 2, seed=1),
}
TEMPLATES = RUNNING_TOTAL_TEMPLATES | ORDER_DEPENDENT_TEMPLATES
TEMPLATES["conservative"] = lambda: sk.ConservativeCountMin(40, 2, seed=1)
KEYS = [0, 1, 2, "a", "a longer key"]
# (key, weight, time relative to the latest so far, the call that follows)
steps = st.tuples(
    st.sampled_from(KEYS),
    st.integers(0, 99),
    st.integers(-1, 2) | st.integers(-10, 12),
    st.sampled_from(["none", "item", "item", "total", "advance", "batch"]),
)


def get_buckets(window):
    state = window.get_state()
    return dict(zip(state["numbers"], state["sketches"], strict=False))


def fold_left(sketches):
    return reduce(operator.add, [sketch.widen_cells() for sketch in sketches])


def create_full_window(kind, bucket_count):
    window = sk.SlidingWindow(TEMPLATES[kind](), bucket_count, bucket_count)
    window.update([1] * bucket_count, times=range(bucket_count))
    assert window.total == bucket_count
    return window


@pytest.fixture
def call_counts(monkeypatch, kind):
    """Counts calls on sketches of the template's type, and so not those that a wrapper makes on its table."""
    counts, sketch_type = Counter(), type(TEMPLATES[kind]())

    def patch_method(owner, name):
        method = getattr(owner, name)

        def count_call(sketch, *arguments):
            counts[name] += type(sketch) is sketch_type
            return method(sketch, *arguments)

        monkeypatch.setattr(owner, name, count_call)

    for owner, name in (sk.Sketch, "__iadd__"), (sk.Sketch, "copy"), (LinearSketch, "since"):
        patch_method(owner, name)
    return counts


@pytest.mark.parametrize("kind", TEMPLATES)
@settings(max_examples=25)
@given(st.lists(steps, min_size=15, max_size=40), st.integers(1, 10))
def test_a_cached_sum_equals_that_of_a_window_that_was_never_queried(kind, steps, bucket_count):
    queried, unqueried = (sk.SlidingWindow(TEMPLATES[kind](), bucket_count, bucket_count) for _ in range(2))
    latest = 0
    for key, weight, offset, call in steps:
        time = latest + offset
        latest = max(latest, time)
        for window in queried, unqueried:
            window.add(key, weight / 7 if kind == "float" else weight, time)
            if call == "advance":
                window.advance(time + 1)
            elif call == "batch":
                window.update([key, 1], times=[time - 2, time])
        unqueried.flush()
        if call == "item":
            assert queried[key] == unqueried.copy().estimate([key])[0]
        elif call == "total":
            assert queried.snapshot().to_bytes() == unqueried.copy().snapshot().to_bytes()
        elif kind in ORDER_DEPENDENT_TEMPLATES:  # Their buckets can depend on the batching.
            queried.flush()
    assert queried.to_bytes() == unqueried.to_bytes()
    assert queried.snapshot().to_bytes() == sk.from_bytes(queried.to_bytes()).snapshot().to_bytes()


@pytest.mark.parametrize("kind", RUNNING_TOTAL_TEMPLATES)
def test_a_running_total_equals_the_left_fold_after_large_batches_and_expired_key_types(kind):
    window = sk.SlidingWindow(TEMPLATES[kind](), 3, 3)
    sign = -1 if window.model == "general_turnstile" else 1
    for time, key in enumerate(["a longer key", "a", 1, 2, 3, 4]):
        for size, weight, lateness in (1, 1, 0), (5000, sign, 0), (5000, 1, 1), (2, sign, 2):
            window.update([key] * size, weight, time - lateness)
            assert window.snapshot().to_bytes() == fold_left(get_buckets(window).values()).to_bytes()
    assert window["a"] == window.estimate(["a"])[0]  # The window has counted text, although the sum has none.


def test_an_expired_float_leaves_no_rounding_error():
    window = sk.SlidingWindow(TEMPLATES["float"](), 3, 3)
    for time, weight in enumerate([1e30, 0.25, 0.5, 1.0]):
        window.add(1, weight, time)
        estimate = window[1]
    assert (estimate, window.total) == (1.75, 1.75)


@pytest.mark.parametrize("kind", ORDER_DEPENDENT_TEMPLATES)
def test_a_state_without_a_pivot_is_a_left_fold_also_after_a_save(kind):
    window, generator = sk.SlidingWindow(TEMPLATES[kind](), 8, 8), np.random.default_rng(0)
    weights = generator.integers(1, 99, 200)
    window.update(generator.integers(0, 9, 200), weights / 7 if kind == "float" else weights, np.arange(200) // 16)
    state = window.get_state()
    del state["pivot"]
    window.set_state(state)
    expected = fold_left(get_buckets(window).values()).to_bytes()
    assert window.snapshot().to_bytes() == sk.from_bytes(window.to_bytes()).snapshot().to_bytes() == expected
    with pytest.raises(ValueError, match="pivot"):
        window.set_state(state | {"pivot": 13})


@pytest.mark.parametrize("bucket_count", [12, 64])
@pytest.mark.parametrize("kind", TEMPLATES)
def test_a_move_and_a_query_take_an_amortised_constant_number_of_merges(kind, bucket_count, call_counts):
    window = create_full_window(kind, bucket_count)
    call_counts.clear()
    for time in range(bucket_count, 3 * bucket_count):
        window.add(1, time=time)
        assert window.total == bucket_count
    max_merges = 1 if kind in RUNNING_TOTAL_TEMPLATES else 5
    assert max(call_counts["__iadd__"], call_counts["copy"]) <= max_merges * 2 * bucket_count
    assert call_counts["since"] == (2 * bucket_count if kind in RUNNING_TOTAL_TEMPLATES else 0)


def test_a_running_total_runs_the_same_number_of_lines_for_any_bucket_count():
    def count_lines(bucket_count):
        window, events, previous = create_full_window("plain", bucket_count), Counter(), sys.gettrace()

        def trace(frame, event, _):
            events[event] += 1
            return trace if frame.f_globals["__name__"].startswith("sketches.temporal") else None

        sys.settrace(trace)
        try:
            for time in bucket_count, 5, bucket_count + 3:
                window.add(1, time=time)
                answers = window[1], window.total, window.bounds([1])[1][0]
        finally:
            sys.settrace(previous)
        assert answers == (bucket_count - 1,) * 3
        return events["line"]

    assert count_lines(12) == count_lines(1440)


@pytest.mark.parametrize("kind", ["plain", "signed"])
def test_adds_and_reads_within_the_interval_neither_merge_nor_copy(kind, call_counts):
    window = create_full_window(kind, 12)
    call_counts.clear()
    for count in range(1, 5000):  # More than the buffer holds.
        window.add(1, time=count % 12)
        assert window[1] == 12 + count
    assert not call_counts
    assert window.copy()[1] == window.total == 5011


def test_two_stacks_cache_a_square_root_of_the_buckets():
    def count_sketches():
        gc.collect()
        return sum(type(value) is sk.ConservativeCountMin for value in gc.get_objects())

    before, window = count_sketches() + 1 + 100, create_full_window("conservative", 100)  # The template and buckets.
    for time in range(100, 210):
        window.add(1, time=time)
        assert window[1] == 100
        if time % 20 == 9:
            assert count_sketches() - before <= 3 * math.sqrt(100) + 2


def test_a_normalization_that_is_set_after_a_query_is_applied():
    window = create_full_window("plain", 4)
    assert window[1] == 4
    window.normalization = sk.KeyNormalization(lower=True)
    window.add("Tea", time=3)
    assert (window["TEA"], window.total) == (1, 5)


@pytest.mark.parametrize("kind", ["plain", "conservative"])
def test_threads_that_add_and_query_lose_no_event(kind):
    window = sk.SlidingWindow(TEMPLATES[kind](), 50, 50)

    def add_and_query(key):
        for index in range(200):
            window.add(key, time=index // 4)
            assert window[key] > index

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add_and_query, range(3)))
    assert window.total == window.copy().total == 600
