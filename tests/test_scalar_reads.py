"""`sketch[key]` through the compiled reader, against the general path."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sketches as sk
from sketches.runtime import scalar_reader
from sketches.runtime.buffer import MAX_ENTRIES
from tests.factories import KINDS

pytestmark = pytest.mark.usefixtures("immediate_reader")
_UNCOMPILED = ("window", "custom", "top_k-morris", "hot_keys-morris", "uint8", "int8")
FACTORIES = {name: make for name, make in KINDS.items() if not any(word in name for word in _UNCOMPILED)} | {
    "uint32": partial(sk.CountMin, 5, 2, seed=7, dtype="uint32"),
    "wide": partial(sk.CountMin, 2**14 + 1, 2, seed=7),
    "earlier_family": partial(sk.CountMin, 5, 2, seed=7, family="pair_multiply_shift"),
    "even_median": partial(sk.CountMin, 4, 4, seed=7, model="general_turnstile"),
    "short_period": partial(sk.DecayingCountMin, 4, 3, 3, seed=7),
    "short_period_packed": partial(sk.DecayingCountMin, 4, 3, 3, bits=4, seed=7),
    "deep_compact": partial(sk.CompactCountMin, 80, 5, seed=7),
    "exact_range": partial(sk.RangeSketch, 5, 16, 2, seed=7),
}
parametrize_factories = pytest.mark.parametrize("name", FACTORIES)
KEYS = [0, 1, 2, 3, 17, 31, "a", "b", b"a", "ключ", -5, 2**64 - 1, (1, "a")]
_operations = st.lists(
    st.tuples(
        st.sampled_from(["add", "add", "add", "add", "remove", "update", "merge", "flush", "reject"]),
        st.integers(0, len(KEYS) - 1),
        st.sampled_from([1, 1, 0, 3, 200]),
    ),
    max_size=40,
)


def get_keys(name):
    return KEYS[:6] if "range" in name else KEYS


def call_or_get_error(function, *arguments):
    try:
        return function(*arguments)
    except (TypeError, ValueError) as error:
        return type(error)


def apply_operation(sketch, operation, key, weight):
    match operation:
        case "add" | "remove":
            sketch.add(key, weight if operation == "add" else -weight)
        case "update" | "reject":
            sketch.update([key, key if operation == "update" else None], weight)
        case "merge":
            sketch += sketch.copy()
        case _:
            sketch.flush()


@parametrize_factories
@settings(max_examples=40)
@given(operations=_operations)
def test_alternating_calls_give_the_answers_and_state_of_the_general_path(name, operations):
    sketch, expected, keys = FACTORIES[name](), FACTORIES[name](), get_keys(name)
    for operation, index, weight in operations:
        key, other_key = keys[index % len(keys)], keys[weight % len(keys)]
        for each in (sketch, expected):
            call_or_get_error(apply_operation, each, operation, key, weight)
        for queried in (key, other_key):
            answer = call_or_get_error(sketch.__getitem__, queried)
            expected_answer = call_or_get_error(lambda queried: expected.estimate([queried]).item(), queried)
            assert (answer, type(answer)) == (expected_answer, type(expected_answer))
    assert sketch.to_bytes() == expected.to_bytes()


@parametrize_factories
def test_alternating_calls_stay_in_compiled_code(name):
    sketch, keys = FACTORIES[name](), get_keys(name)[:10]
    sketch.update(keys)
    sketch[keys[0]]
    with mock.patch.object(sketch, "estimate", side_effect=AssertionError):
        for key in keys:
            sketch.add(key, 2)
            assert sketch[key] is not None
        assert sketch[np.int32(1)] == sketch[1]
    assert sketch.totals.added == 3 * len(keys)


@pytest.mark.parametrize("name", ["cash", "morris", "space_saving", "filtered_space_saving", "top_k-cash"])
def test_alternating_calls_continue_past_a_full_buffer(name):
    sketch, expected = FACTORIES[name](), FACTORIES[name]()
    for number in np.random.default_rng(0).zipf(1.3, MAX_ENTRIES + 50).tolist():
        for each in (sketch, expected):
            each.add(f"key {number}")
        assert sketch["key 1"] == expected.estimate(["key 1"]).item()
    assert sketch.to_bytes() == expected.to_bytes()


def test_float_weights_and_floats_that_need_rounding_take_the_general_path():
    sketch = sk.CountMin(64, 2, seed=0, model="general_turnstile", dtype="float64")
    for weight, expected in ((1, 1), (0.5, 1.5), (2, 3.5)):
        sketch.add(1, weight)
        assert sketch[1] == expected
    sketch = sk.CountMin(64, 2, seed=0, model="general_turnstile")
    sketch.add(1, 2**60 + 1)
    assert sketch[1] == sketch[1] >= 2**60 + 1


def test_few_queries_compile_nothing(monkeypatch):
    monkeypatch.setattr(scalar_reader, "QUERIES_BEFORE_READER", 3)
    sketch = sk.CountMin(64, 2)
    with mock.patch.object(scalar_reader, "compile_reader", side_effect=RuntimeError):
        assert sketch[1] == sketch[1] == 0
        with pytest.raises(RuntimeError):
            sketch[1]


def test_query_waits_for_the_holder_of_the_lock():
    sketch, is_started = sk.CountMin(64, 2), threading.Event()
    sketch.add(1)
    assert sketch[1] == 1
    with ThreadPoolExecutor(1) as pool, sketch.lock:
        answer = pool.submit(lambda: is_started.set() or sketch[1])
        is_started.wait()
        with pytest.raises(TimeoutError):
            answer.result(timeout=0.1)
        sketch.add(1)
    assert answer.result() == 2


def test_subclass_that_overrides_a_step_keeps_its_answers():
    class Doubled(sk.SpaceSaving):
        def estimate_fingerprints(self, fingerprints):
            return 2 * super().estimate_fingerprints(fingerprints)

    sketch = Doubled(4)
    sketch.add(1)
    assert sketch[1] == sketch[1] == 2


def test_override_of_getitem_runs_once_for_a_converted_key():
    class Doubled(sk.CountMin):
        def __getitem__(self, key):
            return 2 * super().__getitem__(key)

    sketch = Doubled(64, 2)
    sketch.add(1)
    assert sketch[np.int64(1)] == sketch[1] == 2


@pytest.mark.parametrize("name", ["cash", "space_saving", "top_k-cash", "hot_keys-conservative", "range"])
def test_set_state_changes_the_answers(name):
    sketch, other = FACTORIES[name](), FACTORIES[name]()
    sketch.update([2, 3], [1, 5])
    other.update([2, 3], [5, 1])
    assert sketch[2] == sketch[2] != other[2]
    sketch.set_state(other.get_state())
    assert sketch[2] == other[2]
