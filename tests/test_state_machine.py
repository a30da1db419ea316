"""Any mix of operations, on every kind of sketch, against a list of the events that each sketch stands for."""

import copy
import datetime
import math
import pickle
import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

import sketches as sk
from tests.factories import BUCKETS, KINDS, SPAN, assert_rejected, feed_sketch, get_time_argument
from tests.oracles import compute_window_head

pytestmark = pytest.mark.usefixtures("immediate_reader")
KEYS = [1, 0, 2, -1, 2**64 - 1, "a", "1", "", b"\xff", (1, "a"), datetime.date(2024, 2, 29)]
SMALL_INTEGERS = [1, 0, 2, 3, 7, 8, 15, 16, 24, 30, 31]
PERIOD = 5
# Their cells depend on neither the order of updates nor the way that they came together.
ORDER_INDEPENDENT = {"cash", "strict", "general", "count_sketch", "split", "custom", "uint8", "int8", "float", "range"}

weights = st.integers(-3, 9) | st.sampled_from([1, 100, -100, 2**53 + 1, 2**61])
events = st.tuples(st.integers(0, len(KEYS) - 1), weights, st.integers(-20, 70))
indices = st.integers(0, 3)


class Event(NamedTuple):
    key: Any
    weight: Any
    time: int


HALVING = Event(None, 0, 0)


@dataclass
class Subject:
    """A sketch and its history. `earlier` is a copy of it from when it had `earlier_events` events."""

    sketch: Any
    history: list = field(default_factory=list)
    bucket_numbers: tuple = ()
    dropped: int = 0
    earlier: Any = None
    earlier_events: int = 0

    def get_interval(self):
        if not self.sketch.tags.timed or not self.bucket_numbers:
            return -math.inf, math.inf
        end = (compute_window_head(self.bucket_numbers, BUCKETS) + 1) * (SPAN // BUCKETS)
        return end - SPAN, end

    def is_live(self, event):
        start, end = self.get_interval()
        return event is not HALVING and start <= event.time < end

    def record(self, event):
        self.bucket_numbers += (event.time // (SPAN // BUCKETS),)
        self.dropped += event.time < self.get_interval()[0]
        self.history = [*self.history, event]
        if isinstance(self.sketch, sk.DecayingCountMin) and len(self.get_live_events()) % self.sketch.period == 0:
            self.history.append(HALVING)

    def get_live_events(self):
        return list(filter(self.is_live, self.history))

    def compute_counts(self):
        counts = Counter({event.key: 0 for event in self.history if event is not HALVING})
        for event in self.history:
            if event is HALVING:
                counts = Counter({key: Fraction(count, 2) for key, count in counts.items()})
            elif self.is_live(event):
                counts[event.key] += event.weight
        return counts

    def combine(self, sketch, other, sign=1):
        history = self.history + [event._replace(weight=sign * event.weight) for event in other.history]
        return Subject(sketch, history, self.bucket_numbers + other.bucket_numbers, self.dropped + other.dropped)


def compute_gross(events):
    return sum(abs(event.weight) for event in events)


def round_trip_file(sketch):
    with tempfile.TemporaryDirectory() as directory:
        sketch.save(Path(directory) / "saved")
        return sk.load(Path(directory) / "saved")


def round_trip_pickle(sketch):
    return pickle.loads(pickle.dumps(sketch))


class Machine(RuleBasedStateMachine):
    """Checking is a rule and no invariant, since a query would empty the buffer of `add` after every step."""

    def __init__(self, name, make):
        super().__init__()
        self.name = name
        self.make = (lambda seed=7: make(seed=seed).empty_like(period=PERIOD)) if "decay" in name else make
        self.subjects = [Subject(self.make()) for _ in range(4)]
        self.keys = SMALL_INTEGERS if "range" in name else KEYS
        self.max_gross = 127 if "int8" in name else 2**63 - 1

    def adapt_events(self, subject, samples):
        """The sampled events, adjusted to the sketch's model."""
        counts, model, batch = subject.compute_counts(), subject.sketch.model, []
        for index, weight, time in samples:
            key = self.keys[index]
            if "float" in self.name:
                weight = math.fmod(weight, 128) / 4
            if model == "cash_register" or (model == "strict_turnstile" and counts[key] + weight < 0):
                weight = abs(weight)
            counts[key] += weight
            batch.append(Event(key, weight, time))
        return batch

    def call_unless_overflow(self, call, events):
        """The call's result, or None after an overflow, which is valid only above max_gross."""
        try:
            return call() or True
        except OverflowError:
            assert compute_gross(events) > self.max_gross
            return None

    @initialize(batches=st.lists(st.lists(events, max_size=6), min_size=3, max_size=3))
    def start(self, batches):
        for slot, samples in enumerate(batches):
            self.update(slot, samples, list)

    @rule(slot=indices, samples=st.lists(events, max_size=8), container=st.sampled_from([list, iter]))
    def update(self, slot, samples, container):
        subject = self.subjects[slot]
        batch = self.adapt_events(subject, samples)
        keys, weights, times = ([event[part] for event in batch] for part in range(3))
        if self.call_unless_overflow(
            lambda: feed_sketch(subject.sketch, container(keys), weights, times), subject.history + batch
        ):
            for event in batch:
                subject.record(event)

    @rule(slot=indices, keys=st.lists(st.integers(0, 2), min_size=1, max_size=4), time=st.integers(-20, 70))
    def update_with_a_short_array(self, slot, keys, time):
        subject, batch = self.subjects[slot], [Event(key, 1, time) for key in keys]
        if self.call_unless_overflow(
            lambda: feed_sketch(subject.sketch, np.array(keys), None, time), subject.history + batch
        ):
            for event in batch:
                subject.record(event)

    @rule(slot=indices)
    def query_one_key(self, slot):
        subject = self.subjects[slot]
        for key in list(subject.compute_counts())[:1]:
            assert subject.sketch[key] == subject.sketch.copy().estimate([key])[0]

    @rule(slot=indices, samples=st.lists(events, min_size=1, max_size=4))
    def add(self, slot, samples):
        subject = self.subjects[slot]
        for one in samples:
            (event,) = self.adapt_events(subject, [one])
            call = partial(
                subject.sketch.add, event.key, event.weight, **get_time_argument(subject.sketch, "time", event.time)
            )
            if self.call_unless_overflow(call, [*subject.history, event]):
                subject.record(event)

    @rule(slot=indices, other=indices, into=indices | st.none())
    def merge(self, slot, other, into):
        ours, theirs = self.subjects[slot], self.subjects[other]
        call = partial(ours.sketch.__iadd__ if into is None else ours.sketch.__add__, theirs.sketch)
        if "decay" in self.name:
            with pytest.raises((TypeError, OverflowError), match=r"does not merge"):
                call()
        elif getattr(ours.sketch, "dtype", None) is not getattr(theirs.sketch, "dtype", None):
            with pytest.raises(ValueError, match="dtype"):
                call()
        elif into is None and not ours.sketch.model.includes(theirs.sketch.model):
            with pytest.raises(sk.ModelViolation):
                call()
        elif merged := self.call_unless_overflow(call, ours.history + theirs.history):
            result = ours.combine(merged, theirs)
            if into is None:
                result = replace(result, earlier=ours.earlier, earlier_events=ours.earlier_events)
            self.subjects[slot if into is None else into] = result

    @precondition(lambda self: hasattr(self.subjects[0].sketch, "since"))
    @rule(slot=indices, other=indices, into=indices)
    def subtract(self, slot, other, into):
        ours, theirs = self.subjects[slot], self.subjects[other]
        call = partial(ours.sketch.__sub__, theirs.sketch)
        if ours.sketch.dtype != theirs.sketch.dtype:
            with pytest.raises(ValueError, match="dtype"):
                call()
        elif difference := self.call_unless_overflow(call, ours.history + theirs.history):
            self.subjects[into] = ours.combine(difference, theirs, -1)

    @precondition(lambda self: hasattr(self.subjects[0].sketch, "since"))
    @rule(slot=indices, into=indices)
    def since(self, slot, into):
        subject = self.subjects[slot]
        call = partial(subject.sketch.since, subject.earlier or subject.sketch.empty_like())
        recent = subject.history[subject.earlier_events :]
        subject.earlier, subject.earlier_events = subject.sketch.copy(), len(subject.history)
        if difference := self.call_unless_overflow(call, recent):
            self.subjects[into] = Subject(difference, recent)

    @precondition(lambda self: "window" in self.name or "decay" in self.name)
    @rule(slot=indices, time=st.integers(-20, 120))
    def expire(self, slot, time):
        subject = self.subjects[slot]
        if "decay" in self.name:
            subject.sketch.halve()
            subject.history = [*subject.history, HALVING]
        else:
            subject.sketch.advance(**get_time_argument(subject.sketch, "time", time))
            if time >= subject.get_interval()[1] - SPAN // BUCKETS or not subject.bucket_numbers:
                subject.bucket_numbers += (time // (SPAN // BUCKETS),) * 2

    @rule(
        slot=indices,
        into=indices,
        round_trip=st.sampled_from([copy.copy, round_trip_file, round_trip_pickle]),
        then=events,
    )
    def duplicate(self, slot, into, round_trip, then):
        subject = self.subjects[slot]
        clone = round_trip(subject.sketch)
        assert clone.to_bytes() == subject.sketch.to_bytes()
        self.subjects[into] = replace(subject, sketch=clone)
        self.add(into, [then])

    @rule(slot=indices, call_index=st.integers(0, 7), queries_first=st.booleans())
    def reject(self, slot, call_index, queries_first):
        sketch = self.subjects[slot].sketch
        add, errors = (
            partial(sketch.add, **get_time_argument(sketch, "time", 500)),
            (ValueError, TypeError, OverflowError),
        )
        excessive_weight = 1e308 if "float" in self.name else 2**62
        calls = [
            lambda: feed_sketch(sketch, [1, None], None, 500),
            lambda: feed_sketch(sketch, [1, 2], [1], 500),
            lambda: feed_sketch(sketch, [1, 2], [1, math.nan], 500),
            lambda: feed_sketch(sketch, [1, 2], excessive_weight, 500),
            lambda: add([1]),
            lambda: add(1, -1 if sketch.model == "cash_register" else "1"),
            lambda: sketch.__iadd__(feed_sketch(self.make(seed=8), [1], None, 500)),
            lambda: sketch.bounds([1], confidence=1),
        ]
        with assert_rejected(sketch, errors) if queries_first else pytest.raises(errors):
            calls[call_index]()

    @rule(slot=indices)
    def check(self, slot):
        subject = self.subjects[slot]
        sketch, counts = subject.sketch, subject.compute_counts()
        self.check_totals(subject)
        keys, truth = list(counts), list(counts.values())
        estimates = sketch.estimate(keys).tolist()
        lower, upper = (ends.tolist() for ends in sketch.bounds(keys, method="certain"))
        assert all(low <= count <= high for low, count, high in zip(lower, truth, upper, strict=True))
        is_upper_bound = sketch.guarantee().direction == "one-sided"
        if is_upper_bound:
            assert all(estimate >= count for estimate, count in zip(estimates, truth, strict=True))
        if self.name.split("-")[-1] in ORDER_INDEPENDENT and "top_k" not in self.name:
            self.check_against_one_batch(subject)
        inner = sketch.snapshot() if isinstance(sketch, sk.SlidingWindow) else sketch
        if inner.tags.lists_keys and "hot_keys" not in self.name and is_upper_bound:
            certain, possible, complete = inner.above(4)
            assert all(counts[row.key] <= row.upper for row in certain + possible)
            assert not complete or {key for key in keys if counts[key] > 4} <= {row.key for row in certain + possible}
        if isinstance(inner, sk.RangeSketch):
            assert inner.range(2, 25) >= sum(counts[key] for key in range(2, 25))

    def check_totals(self, subject):
        sketch, total = subject.sketch, sum(subject.compute_counts().values())
        if isinstance(sketch, sk.DecayingCountMin):
            assert sketch.total == math.floor(total)
        else:
            assert (sketch.total, sketch.gross) == (total, compute_gross(subject.get_live_events()))
        assert getattr(sketch, "dropped", 0) == subject.dropped

    def check_against_one_batch(self, subject):
        keys, weights, times = ([event[part] for event in subject.get_live_events()] for part in range(3))
        if fresh := self.call_unless_overflow(
            lambda: feed_sketch(subject.sketch.empty_like(), keys, weights, times), subject.history
        ):
            assert subject.sketch.estimate(keys).tolist() == fresh.estimate(keys).tolist()

    def teardown(self):
        """Also shows that no step has reached a sketch through its copy."""
        for slot in range(len(self.subjects)):
            self.check(slot)


def run_machine(name, make, **options):
    run_state_machine_as_test(
        lambda: Machine(name, make), settings=settings(max_examples=20, stateful_step_count=25, **options)
    )


@pytest.mark.parametrize("name", KINDS)
def test_any_mix_of_operations_keeps_totals_and_certain_bounds(name):
    run_machine(name, KINDS[name])


class SharesItsCopies(sk.CountMin):
    def __copy__(self):
        return self


class MergesNoCells(sk.ConservativeCountMin):
    def prepare_merge(self, other):
        return lambda: None


@pytest.mark.parametrize("broken", [SharesItsCopies, MergesNoCells])
def test_a_broken_sketch_is_caught(broken):
    with pytest.raises(AssertionError):
        run_machine("broken", partial(broken, 4, 3, seed=7), phases=[Phase.generate], report_multiple_bugs=False)
