import contextlib
import pickle
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import sketches as sk
from sketches.heavy.hot_keys import HotKeyCountMin
from sketches.heavy.space_saving import SpaceSaving
from sketches.heavy.top_k import TopK
from sketches.inputs.containers import BLOCK_SIZE, Batches, Updates
from sketches.ranges.range_sketch import RangeSketch
from sketches.temporal.decay import DecayingCountMin
from sketches.temporal.window import SlidingWindow, StrayTimeWarning
from tests.oracles import compute_window_head

KEYS = list(range(8))
TRACED_MODULES = (
    "sketches.base",
    "sketches.tables",
    *(f"sketches.temporal.{name}" for name in ("ring", "sums", "window")),
)
TEMPLATES = {
    "plain": lambda: sk.CountMin(40, 3, seed=1),
    "narrow": lambda: sk.CountMin(40, 3, seed=1, dtype="uint16"),
    "saturating": lambda: sk.CountMin(40, 3, seed=1, dtype="uint8", overflow="saturate"),
    "signed": lambda: sk.CountSketch(40, 3, seed=1),
    "split": lambda: sk.SplitCountMin(40, 3, seed=1),
    "conservative": lambda: sk.ConservativeCountMin(4, 2, seed=1),
    "ranges": lambda: RangeSketch(10, 4, 2, seed=1, model="cash_register"),
}
events = st.lists(st.tuples(st.sampled_from(KEYS), st.integers(0, 99), st.integers(-20, 40)), min_size=1, max_size=30)


def create_window(buckets=4, span=20):
    return SlidingWindow(sk.CountMin(1024, 3, seed=1), buckets, span)


def feed_events(target, some):
    target.update([event[0] for event in some], [event[1] for event in some], [event[2] for event in some])
    return target


def count_window_naively(template, some, buckets, span):
    """The sum of the live buckets, and the number of events that came too late."""
    numbers = [Fraction(time * buckets, span).__floor__() for _, _, time in some]
    heads = [compute_window_head(numbers[: index + 1], buckets) for index in range(len(numbers))]
    dropped = sum(number <= head - buckets for number, head in zip(numbers, heads, strict=True))
    whole = template.empty_like()
    for live in range(heads[-1] - buckets + 1, heads[-1] + 1):
        bucket = template.empty_like()
        for (key, weight, _), number in zip(some, numbers, strict=True):
            if number == live:
                bucket.add(key, weight)
        whole += bucket
    return whole, dropped


@pytest.mark.parametrize("kind", TEMPLATES)
@example([(0, 0, 1), (0, 0, 0)], 1, 1, 0)
@given(events, st.integers(1, 5), st.integers(1, 50), st.integers(0, 30))
def test_any_batching_with_queries_and_a_save_between_gives_the_naive_window(kind, some, buckets, span, cut):
    template = TEMPLATES[kind]()
    batched, piecewise = (SlidingWindow(template, buckets, span) for _ in range(2))
    feed_events(batched, some)
    for index, event in enumerate(some):
        piecewise.add(*event)
        if index % 3:
            piecewise.estimate(KEYS)
        if index == cut:
            piecewise = pickle.loads(pickle.dumps(piecewise))
    whole, dropped = count_window_naively(template, some, buckets, span)
    for result in batched, piecewise:
        start, end = result.interval
        assert result.total == whole.total == sum(weight for _, weight, time in some if start <= time < end)
        assert result.estimate(KEYS).tolist() == whole.estimate(KEYS).tolist()
        assert np.array_equal(result.bounds(KEYS, 0.5), whole.bounds(KEYS, 0.5))
        assert result.dropped == dropped
    assert batched.to_bytes() == piecewise.to_bytes()
    assert template.total == 0


@given(events, events)
def test_a_merge_covers_the_later_interval_and_shares_nothing(first, second):
    left, right, both = (
        feed_events(create_window(), first),
        feed_events(create_window(), second),
        feed_events(create_window(), first + second),
    )
    before = left.to_bytes(), right.to_bytes()
    merged = left + right + create_window()
    assert (merged.interval, merged.dropped) == (both.interval, left.dropped + right.dropped)
    assert np.array_equal(merged.snapshot().table, both.snapshot().table)
    feed_events(merged, first + second)
    assert (left.to_bytes(), right.to_bytes()) == before


def test_windows_of_different_shapes_do_not_merge():
    with pytest.raises(ValueError, match="span"):
        create_window() + create_window(span=40)
    with pytest.raises(ValueError, match="seed"):
        create_window() + SlidingWindow(sk.CountMin(1024, 3, seed=2), 4, 20)


def test_a_long_gap_empties_the_window_and_time_never_runs_back():
    ring = create_window()
    assert (ring.interval, ring["a"], ring.total) == (None, 0, 0)
    ring.add("a", time=0)
    ring.advance(10**18)
    ring.advance(0)
    ring.add("a", time=1)
    assert (ring.interval, ring["a"], ring.total, ring.dropped) == ((10**18 - 15, 10**18 + 5), 0, 0, 1)
    assert ring.describe()["dropped"].startswith("1 ")
    assert f"time < {10**18 + 5}" in repr(ring.guarantee())


def test_a_removal_that_outlives_its_addition_is_in_the_model():
    ring = SlidingWindow(sk.CountMin(64, 3, seed=1, model="strict_turnstile"), 2, 10)
    ring.update(["a", "b", "a"], [1, 0, -1], [0, 5, 12])
    assert (ring["a"], ring.model, ring.guarantee().direction) == (-1, "general_turnstile", "two-sided")


@pytest.mark.parametrize(
    ("template", "error", "match"),
    [
        (RangeSketch(8, 8, 2), sk.ModelViolation, "outlive"),
        (DecayingCountMin(8, 2, 5), TypeError, "merges its buckets"),
        (sk.CustomSketch(8, 2), TypeError, "merges its buckets"),
        (create_window(), TypeError, "empty sketch"),
        (sk.CountMin, TypeError, "empty sketch"),
        (feed_events(create_window(), [(1, 0, 0)]).snapshot(), ValueError, "empty_like"),
    ],
)
def test_a_sketch_that_cannot_be_a_bucket_is_rejected(template, error, match):
    with pytest.raises(error, match=match):
        SlidingWindow(template, 4, 20)


@pytest.mark.parametrize(
    ("batch", "error", "match"),
    [
        (([1, 2, 3], [1, 200, 1], [0, 5, 15]), OverflowError, "uint8"),
        (([None, 2], None, [-99, 5]), ValueError, "position 0"),
        (([1, 2], [1, -1], [0, 5]), sk.ModelViolation, "position 1"),
        (([1, 2], None, [99]), ValueError, "1 times for 2 keys"),
        (([1, 2],), TypeError, "times="),
        ((sk.Stream([1], times=[0]), None, [0]), TypeError, "its own times"),
    ],
)
def test_a_rejected_batch_changes_nothing(batch, error, match):
    ring = SlidingWindow(sk.CountMin(64, 2, seed=1, dtype="uint8"), 4, 20)
    ring.update([1, 2], 200, [0, 5])
    before = ring.to_bytes(), ring[1]
    with pytest.raises(error, match=match):
        ring.update(*batch)
    assert (ring.to_bytes(), ring[1]) == before


def test_narrow_buckets_sum_without_overflow_and_a_single_event_overflows_at_once():
    ring = SlidingWindow(sk.CountMin(64, 2, seed=1, dtype="uint8"), 4, 20)
    ring.update([1, 1], 255, [0, 5])
    with pytest.raises(OverflowError):
        ring.add(1, time=5)
    assert ring[1] == 510


def interrupt_at_each_line(start, action, modules=TRACED_MODULES):
    """Yield queried copies of `start` on which `action` was interrupted at its first, second, ... line."""
    stop, left = 0, 0
    while left <= 0:
        ring, left, stop = start.copy(), stop + 1, stop + 1
        ring[1]

        def trace(frame, event, _):
            nonlocal left
            left -= event == "line"
            if not left:
                raise KeyboardInterrupt
            return trace if frame.f_globals["__name__"].startswith(modules) else None

        previous = sys.gettrace()
        with contextlib.suppress(KeyboardInterrupt):
            sys.settrace(trace)
            action(ring)
        sys.settrace(previous)
        yield ring


@pytest.mark.parametrize("kind", ["plain", "ranges"])
@pytest.mark.parametrize("batch", [[(1, 1, 6), (2, 1, 11), (3, 1, 21), (4, 1, -50)], [(1, 1, 11), (4, 1, -50)]])
def test_an_interrupt_at_any_line_counts_all_or_nothing(kind, batch):
    start = feed_events(SlidingWindow(TEMPLATES[kind](), 4, 20), [(1, 1, 0), (2, 1, 5), (3, 1, 10)])
    outcomes = [(ring.to_bytes(), ring.estimate(KEYS).tolist()) for ring in (start, feed_events(start.copy(), batch))]
    interrupted = interrupt_at_each_line(start, lambda ring: feed_events(ring, batch))
    assert {outcomes.index((ring.to_bytes(), ring.estimate(KEYS).tolist())) for ring in interrupted} == {0, 1}


@pytest.mark.parametrize(("kind", "time"), [("plain", 6), ("plain", 21), ("ranges", 21)])
def test_an_interrupt_in_an_add_or_a_query_counts_all_or_nothing(kind, time):
    def add_and_query(ring):
        ring.add(1, time=time)
        return ring[1], ring.total

    start = feed_events(SlidingWindow(TEMPLATES[kind](), 4, 20), [(1, 10, 0), (1, 20, 5), (1, 40, 10)])
    outcomes = [(70, 70), add_and_query(start.copy())]
    interrupted = interrupt_at_each_line(start, add_and_query, "sketches.temporal")
    assert {outcomes.index((ring[1], ring.total)) for ring in interrupted} == {0, 1}


@pytest.mark.parametrize(
    "container", [list, iter, np.array, pd.Series, pd.Categorical, pl.Series, pa.array, lambda keys: (*keys,)]
)
def test_text_in_any_container_reaches_its_bucket(container):
    ring = create_window()
    ring.update(container(["a", "a", "b", "c", "a"]), [1, 4, 2, 8, 16], [24, 11, 3, 5, 20])
    assert (ring.estimate(["a", "b", "c"]).tolist(), ring.dropped) == ([21, 0, 8], 1)


def test_streams_and_batches_bring_their_own_times():
    batch = Updates()
    batch.keys, batch.weights, batch.times = ["a", "b", "a"], None, [0, 15, 30]
    file = type("File", (Batches,), {"__iter__": lambda _: iter([batch])})()
    for source in batch, file, sk.Stream(batch.keys, times=batch.times):
        ring = create_window()
        ring.update(source)
        assert (ring["a"], ring.interval) == (1, (15, 35))


@pytest.mark.parametrize("container", [iter, np.array])
def test_an_iterator_is_counted_block_by_block(container):
    ring, times = create_window(span=10**6), [*range(BLOCK_SIZE + 9), np.nan]
    with pytest.raises(ValueError, match=f"position {BLOCK_SIZE + 9}") as caught:
        ring.update(iter(range(BLOCK_SIZE + 10)), times=container(times))
    assert ring.total == caught.value.counted == BLOCK_SIZE
    with pytest.raises(ValueError, match="more times"):
        ring.update(iter([1]), times=container([1, 2]))


@pytest.mark.parametrize("kind", ["plain", "ranges"])
def test_queries_between_events_do_not_sum_the_ring_again(kind, monkeypatch):
    ring = SlidingWindow(TEMPLATES[kind](), 50, 50)
    ring.update([1] * 50, times=range(50))
    merges, merge = [ring[1]], sk.Sketch.__iadd__
    monkeypatch.setattr(sk.Sketch, "__iadd__", lambda ours, theirs: merges.append(1) or merge(ours, theirs))
    for count in range(51, 61):
        ring.add(1, time=49)
        assert ring[1] == ring[1] == count
    assert merges == [50]


def test_morris_buckets_toss_their_own_coins_and_a_chosen_seed_repeats_them():
    tables = []
    for _ in range(2):
        ring = SlidingWindow(sk.MorrisCountMin(8, 2, 8, seed=1, coin_seed=2), 2, 2)
        ring.update(np.tile(KEYS, 2000), times=np.repeat([0, 1], 8000))
        tables.append([bucket.table.tolist() for bucket in ring.get_state()["sketches"]])
    assert tables[0] == tables[1]
    assert tables[0][0] != tables[0][1]


@pytest.mark.parametrize(
    "make",
    [
        lambda: SpaceSaving(1000, seed=1),
        lambda: TopK(3, sk.CountMin(4096, 4, seed=1)),
        lambda: HotKeyCountMin(["a", "b"], sk.CountMin(4096, 4, seed=1)),
    ],
)
def test_the_top_keys_of_a_window_survive_saves_from_the_start(make):
    ring = sk.from_bytes(SlidingWindow(make(), 2, 10).to_bytes())
    ring.update(["a", "b"], [100, 2], times=0)
    ring = sk.from_bytes(ring.to_bytes())
    ring.update(["b", "a", "b"], [3, 1, 4], times=[12, 6, 7])
    assert [row[:2] for row in ring.snapshot().top()] == [("b", 7), ("a", 1)]
    assert (ring["b"], ring.bounds(["b"])[1][0]) == (7, 7)
    assert "5 ≤ time < 15" in ring.describe()["guarantee"]


def test_rows_of_a_table_reach_their_buckets():
    ring = create_window()
    ring.update(pd.DataFrame({"user": ["a", "a", "a"], "port": [1, 1, 2]}), times=[0, 30, 20])
    ring.add(("a", 2), time=31)
    assert ring.estimate([("a", 1), ("a", 2)]).tolist() == [1, 2]


@pytest.mark.parametrize("name", TEMPLATES)
def test_short_arrays_between_queries_are_all_counted(name):
    target = SlidingWindow(TEMPLATES[name](), 4, 20)
    for batches in range(1, 4):
        target.update(np.array([1, 1]), times=5)
        assert (target[1], target.total) == (2 * batches, 2 * batches)


STEADY_TIMES = [0, 60, 120, *range(130, 140)]


@pytest.mark.parametrize("stray", [86_400, 135_000])
@pytest.mark.parametrize("index", [0, 1, 3, 13])
@pytest.mark.parametrize("batch_size", [1, 2, 14])
def test_one_stray_time_costs_neither_the_contents_nor_later_events(stray, index, batch_size):
    sketch, times = create_window(10, 600), [*STEADY_TIMES[:index], stray, *STEADY_TIMES[index:]]
    for start in range(0, len(times), batch_size):
        sketch.update(["a"] * len(times[start : start + batch_size]), times=times[start : start + batch_size])
    with pytest.warns(StrayTimeWarning, match="set aside 1 event") as caught:
        assert sketch["a"] == 13
    assert [warning.filename for warning in caught] == [__file__]
    assert (sketch.interval, sketch.dropped, sketch.set_aside) == ((-420, 180), 0, 1)
    assert "set aside" in sketch.describe()


@pytest.mark.parametrize(
    "confirm", [lambda sketch: sketch.add("b", time=86_401), lambda sketch: sketch.advance(86_400)]
)
def test_a_confirmed_gap_moves_the_window_and_counts_its_first_event(confirm):
    sketch = create_window(10, 600)
    sketch.update(["a", "a", "a", "a"], times=[0, 60, 120, 86_400])
    sketch = sk.from_bytes(sketch.to_bytes())
    confirm(sketch)
    assert (sketch["a"], sketch.interval, sketch.set_aside) == (1, (85_860, 86_460), 0)
