"""Checks of sliding_window.md."""

import itertools
from functools import partial

import pytest
import z3

import sketches as sk
from proofs.exact import (
    assert_nearly_tight,
    build_maximum,
    build_minimum,
    compute_failure,
    create_fixed_family,
    enumerate_sketches,
    is_implied,
)
from sketches.temporal.window import SlidingWindow

bucket, head, other, bucket_count = z3.Ints("bucket head other size")
held = z3.Bool("held")


def is_live(head_bucket):
    return bucket > head_bucket - bucket_count


def test_an_event_is_held_exactly_while_it_is_live_if_the_head_never_falls():
    premises = [bucket_count >= 1, bucket <= head, held == is_live(head)]
    for new_head, holds in (build_maximum(head, other), True), (other, False):  # Another event, or a merge.
        assert is_implied(premises, z3.And(held, is_live(new_head)) == is_live(new_head)) == holds


def test_what_is_live_after_a_batch_was_live_on_arrival():
    assert is_implied(
        [bucket_count >= 1, other >= build_maximum(head, bucket), is_live(other)], is_live(build_maximum(head, bucket))
    )
    assert not is_implied(
        [bucket_count >= 1, other >= build_maximum(head, bucket), is_live(build_maximum(head, bucket))], is_live(other)
    )


def compute_head(latest, second):
    return z3.If(latest - second < build_maximum(bucket_count, 2), latest, second)


def test_the_head_never_falls_once_there_are_two_events():
    latest, second = z3.Ints("latest second")
    after = compute_head(build_maximum(latest, bucket), build_maximum(second, build_minimum(latest, bucket)))
    assert is_implied([bucket_count >= 1, second <= latest], after >= compute_head(latest, second))
    assert not is_implied(
        [bucket_count >= 1], compute_head(build_maximum(latest, bucket), build_minimum(latest, bucket)) >= latest
    )


def test_the_window_holds_its_interval_and_not_the_last_span():
    empty, is_last_span = SlidingWindow(sk.CountMin(1, 1, seed=0), 2, 3), []
    weights = [1, 2, 4, 8]  # A cell's bits say which events it holds.
    for times in itertools.product(range(5), repeat=4):
        single_pass, first, second = (empty.copy() for _ in range(3))
        for window, part in (single_pass, slice(4)), (first, slice(2)), (second, slice(2, 4)):
            window.update([0] * len(times[part]), weights[part], times[part])
        start, end = single_pass.interval
        events = list(zip(weights, times, strict=True))
        assert single_pass[0] == (first + second)[0] == sum(weight for weight, time in events if start <= time < end)
        is_last_span.append(single_pass[0] == sum(weight for weight, time in events if time > max(times) - 3))
    assert not all(is_last_span)


@pytest.mark.parametrize("dtype", ["int64", "float64"])  # A running total, and two stacks.
def test_a_cached_sum_holds_each_event_in_the_interval_once(dtype):
    empty = SlidingWindow(sk.CountMin(1, 1, seed=0, model="general_turnstile", dtype=dtype), 3, 3)
    for times in itertools.product(range(2, 7), repeat=3):
        window, events = empty.copy(), []
        for index, time in enumerate((1, 2, 3, *times)):
            window.add(0, 2**index, time)
            events.append((2**index, time))
            start, end = window.interval
            assert window[0] == sum(weight for weight, time in events if start <= time < end)


def test_a_window_of_a_strict_stream_is_not_strict():
    stream = sk.Stream([0, 1, 0], [1, 5, -1], times=[0, 9, 9])
    window = SlidingWindow(sk.CountMin(1, 1, model=stream.model, family=create_fixed_family([[0, 0]])), 2, 4)
    window.update(stream)
    assert (stream.model, window.model) == ("strict_turnstile", "general_turnstile")
    assert 0 <= window.snapshot().table.min() < 5  # No negative cell reveals the violation.
    assert window.bounds([1], 0.5)[1][0] >= 5


@pytest.mark.parametrize("is_merged", [False, True])
@pytest.mark.parametrize(("model", "failure"), [("cash_register", 1 / 64), ("strict_turnstile", 10 / 64)])
def test_printed_guarantee_is_nearly_tight_for_the_events_in_the_interval(is_merged, model, failure):
    # Both keys have expired events. Key 1 also has one in each of the three live buckets.
    keys, weights, times = [0, 1, 1, 1, 1], [10**6, 10**6, 400, 400, 400], [0, 1, 2, 4, 6]

    def build_window(family):
        first, second = (SlidingWindow(sk.CountMin(4, 3, seed=0, model=model, family=family), 3, 6) for _ in range(2))
        first.update(keys[:3], weights[:3], times[:3])
        first.guarantee()  # Caches a sum of buckets that the next events invalidate.
        (second if is_merged else first).update(keys[3:], weights[3:], times[3:])
        return second + first if is_merged else first

    windows = enumerate_sketches(build_window, 2, 4, 3)
    assert {(window.interval, window.total) for _, window in windows} == {((2, 8), 1200)}
    assert_nearly_tight(partial(compute_failure, windows, 0, 0), 1.05 * failure)
