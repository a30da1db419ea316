"""What SpaceSaving, TopK and HotKeyCountMin must all do."""

import contextlib
import gc
import itertools
import pickle
import sys
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sketches as sk
from sketches.heavy.hot_keys import HotKeyCountMin
from sketches.heavy.top_k import TopK
from sketches.saving import container
from sketches.temporal.decay import DecayingCountMin
from sketches.temporal.window import SlidingWindow
from tests.factories import assert_rejected, fill_sketch
from tests.heavy.strategies import KEYS, assert_listing_holds, parametrize_factories, zipf

pytestmark = pytest.mark.usefixtures("immediate_reader")
each_listing_sketch = parametrize_factories("space_saving", "filtered", "top_k")
each_wrapper = pytest.mark.parametrize(
    "wrap", [lambda table: TopK(2, table), lambda table: HotKeyCountMin([0], table)], ids=["top_k", "hot_keys"]
)
CONTAINERS = {
    "iterator": iter,
    "numpy": np.array,
    "series": pd.Series,
    "categorical": pd.Categorical,
    "arrow": pa.array,
    "chunks": lambda keys: pa.chunked_array([keys[:5], keys[5:]]),
    "view": lambda keys: pa.array(keys, pa.string_view() if isinstance(keys[0], str) else None),
}


@each_listing_sketch
@pytest.mark.parametrize("repeats", [1, 5])
def test_keys_come_back_as_they_were_passed(make, repeats):
    keys = [*KEYS, b"ascii", (1, "a"), (2, b"b"), date(2020, 1, 2), "x" * 199 + "a", "x" * 199 + "b"]
    sketch = fill_sketch(make(len(keys)), keys * repeats)
    for clone in (sketch, sketch.copy(), pickle.loads(pickle.dumps(sketch)), make(len(keys)) + sketch):
        assert {(type(row.key), row.key) for row in clone.top()} == {(type(key), key) for key in keys}


@each_listing_sketch
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", [int, str])
def test_every_container_gives_plain_keys_from_late_blocks_too(make, container, kind):
    keys = [kind(key) for key in [*zipf(35_000), *[123_456] * 9000]]
    sketch = fill_sketch(make(30), CONTAINERS[container](keys))
    assert sketch.top()[0].key == kind(123_456)
    assert {type(row.key) for row in sketch.top()} == {kind}
    assert_listing_holds(sketch, Counter(keys))


@each_listing_sketch
def test_rows_of_a_frame_come_back_as_tuples(make):
    frame = pd.DataFrame({"port": [1, 2] * 9000 + [3] * 20_000, "host": ["a"] * 38_000})
    assert fill_sketch(make(), frame).top(1) == [((3, "a"), 20_000, 20_000, 20_000)]


@each_listing_sketch
def test_sliding_window_lists_the_recent_keys(make):
    window = SlidingWindow(make(), buckets=3, span=30)
    window.update(["old"] * 3 + ["a", "b", "a", "c", "a", "b"], times=[1, 2, 3, 35, 25, 15, 39, 26, 14])
    rows = sk.from_bytes(window.to_bytes()).snapshot().top()
    assert [(row.key, row.lower) for row in rows] == [("a", 3), ("b", 2), ("c", 1)]


@each_listing_sketch
def test_changing_the_list_afterwards_changes_no_key(make):
    keys = ["a", "b", "a"] * 9
    sketch = fill_sketch(make(), keys)
    keys[:] = ["z"] * len(keys)
    assert [row.key for row in sketch.top()] == ["a", "b"]


@parametrize_factories()
def test_loaded_sketch_goes_on_as_the_original_does(make, tmp_path):
    keys = [f"key {key}" for key in zipf(600)]
    sketch = fill_sketch(fill_sketch(make(20), keys[:300]), range(9))
    sketch.save(tmp_path / "saved")
    clones = [sketch, sk.load(tmp_path / "saved"), sketch.copy()]
    for clone, start in itertools.product(clones, range(300, 600, 10)):
        clone.update(keys[start : start + 10])
    assert len({clone.to_bytes() for clone in clones}) == 1
    assert sketch.empty_like().to_bytes() == make(20).to_bytes()


@parametrize_factories()
@pytest.mark.parametrize("size", [1, 5000])
def test_empty_sketch_loads_shows_and_merges(make, size):
    sketch = sk.from_bytes(make(size).to_bytes()) + make(size)
    assert (sketch[1], sketch.total, sketch.top(0), sketch.estimate([]).size) == (0, 0, [], 0)
    assert "guarantee" in sketch._repr_html_()


@parametrize_factories()
def test_merge_leaves_the_other_alone_and_takes_itself(make):
    a, b = fill_sketch(make(), [1, 1, 2]), fill_sketch(make(), [1])
    before = b.to_bytes()
    a += b
    a += a
    a.update([1])
    assert (a[1], a.total, b.to_bytes()) == (7, 9, before)
    with assert_rejected(a, ValueError, "differ"):
        a += make(5)


@parametrize_factories()
def test_bad_key_in_a_late_block_changes_nothing(make):
    sketch = fill_sketch(make(), [1, 2])
    with assert_rejected(sketch, ValueError, "position 40000"):
        sketch.update([*range(40_000), None])


@parametrize_factories()
def test_iteration_points_to_top(make):
    with pytest.raises(TypeError, match="top"):
        list(make())


@parametrize_factories()
def test_two_threads_lose_nothing(make):
    sketch = make()

    def work(_):
        for start in range(100):
            sketch.update([1] * 50 + list(range(start + 10, start + 20)))
            sketch.add(1)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, range(2)))
    assert (sketch.total, sketch.top(1)[0].lower) == (12_200, 10_200)


@each_listing_sketch
def test_nbytes_is_what_is_held_and_does_not_grow(make):
    def fill_with(distinct):
        return fill_sketch(make(2000), (f"{key:0100}" for key in range(distinct)))

    fill_with(40_000)  # Compiles the kernels.
    for distinct in (10_000, 80_000):
        tracemalloc.start()
        sketch = fill_with(distinct)
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert sketch.nbytes == pytest.approx(held, rel=0.05)
        assert sketch.nbytes < 2 * 2000 * (48 + 150) + 2000


def update_with_interrupt(call, moment):
    """Raise KeyboardInterrupt at one of the points where Python looks for signals. Return whether it was reached."""
    moments = itertools.count()

    def profile(frame, event, argument):
        if getattr(argument, "__name__", "") == "__enter__":  # No signal comes between taking a lock and its block.
            return
        if event in ("call", "c_return") and "sketches" in frame.f_code.co_filename and next(moments) == moment:
            raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@parametrize_factories()
@pytest.mark.parametrize("action", ["small batch", "large batch", "merge"])
def test_interrupt_at_any_moment_leaves_all_or_nothing(make, action):
    keys = ["new", 1] if action == "small batch" else [1, *"abcdefghijklm"]
    start, other = fill_sketch(make(), ["old", 1]), fill_sketch(make(), keys)

    def run_action(sketch):
        return sketch.__iadd__(other) if action == "merge" else sketch.update(keys)

    run_action(done := start.copy())
    outcomes = set()
    for moment in itertools.count():
        sketch = start.copy()
        if not update_with_interrupt(lambda: run_action(sketch), moment):  # noqa: B023
            break
        outcomes.add(sketch.to_bytes())
        sketch.update([2])  # Must not inherit the key of an entry that was never made.
        assert "new" not in [row.key for row in sketch.top()] or sketch.total == done.total + 1
    assert start.to_bytes() in outcomes <= {start.to_bytes(), done.to_bytes()}


@parametrize_factories()
def test_interrupt_while_counted_entries_leave_the_buffer_loses_none(make):
    def create_sketch():
        sketch = fill_sketch(make(), ["old", 1])
        for key in ("old", "new", 2, "new"):
            sketch.add(key)
            sketch[key]
        return sketch

    expected = create_sketch().to_bytes()
    for moment in itertools.count():
        sketch = create_sketch()
        is_interrupted = update_with_interrupt(sketch.flush, moment)
        assert sketch["new"] >= 2 and sketch.to_bytes() == expected
        if not is_interrupted:
            break


def iterate_leaves(value):
    """Every (container, name) at which a header holds a value."""
    for name in value if isinstance(value, dict) else range(len(value)):
        yield value, name
        if isinstance(value[name], dict | list):
            yield from iterate_leaves(value[name])


@parametrize_factories()
@settings(max_examples=250)
@given(st.data())
def test_crafted_file_is_rejected_or_harmless(make, data):
    header, payload = container.unpack_container(
        memoryview(fill_sketch(make(2), ["a", "b", 1, "a", 5, 6, 1]).to_bytes())
    )
    words, extremes = np.frombuffer(payload, np.int64).copy(), st.sampled_from([-1, 0, 1, 3, 2**63 - 1, -(2**63)])
    if data.draw(st.booleans()):
        words[data.draw(st.integers(-min(8, words.size), -1))] = data.draw(extremes)
    else:
        parent, name = data.draw(st.sampled_from(list(iterate_leaves(header["sketch"]))))
        parent[name] = data.draw(extremes | st.sampled_from([None, "key", 0.5, 2**70, [], ["a"] * 2, list(range(9))]))
    with contextlib.suppress(ValueError, OverflowError):
        sketch = sk.from_bytes(b"".join(container.pack_container(header, [memoryview(words.tobytes())])))
        sketch.update([*range(50), "a"])
        rows = (sketch + sketch).top()
        assert len({row.key for row in rows}) == len(rows)
        assert all(row.lower <= row.upper for row in rows)


@parametrize_factories("space_saving", "top_k")
@pytest.mark.parametrize(
    ("change", "message"),
    [({"keys": ["a", "a"]}, "twice"), ({"keys": list(range(9))}, "invalid entries"), ({"floor": 2**62}, "total")],
)
def test_impossible_entries_are_rejected_by_name(make, change, message):
    header, payload = container.unpack_container(memoryview(fill_sketch(make(), ["a", "b"]).to_bytes()))
    header["sketch"]["state"] |= change
    with pytest.raises(ValueError, match=message):
        sk.from_bytes(b"".join(container.pack_container(header, [payload])))


@each_wrapper
def test_template_is_neither_changed_nor_watched(wrap):
    template = sk.CountMin(64, 3, seed=1)
    sketch = fill_sketch(wrap(template), [5])
    assert template.total == 0
    template.add(5, 100)
    sketch.sketch.add(5, 100)
    assert sketch[5] == 1
    with pytest.raises(ValueError, match="empty_like"):
        wrap(template)


@each_wrapper
def test_unsuitable_template_is_rejected(wrap):
    with pytest.raises(TypeError, match="empty sketch"):
        wrap(sk.CountMin)
    with pytest.raises(TypeError, match="decay"):
        wrap(DecayingCountMin(8, 1, 100))
    with pytest.raises(ValueError, match="integer cells"):
        wrap(sk.CountSketch(8, 1, dtype="float64"))
    with pytest.raises(ValueError, match="fingerprints"):
        wrap(sk.CountMin(8, 1, family=sk.families.carter_wegman(2**31 - 1)))


@each_wrapper
@pytest.mark.parametrize("zeros", [0, 40_000])
def test_overflow_of_a_narrow_cell_changes_nothing(wrap, zeros):
    sketch = fill_sketch(wrap(sk.CountMin(4096, 2, seed=1, dtype="uint8")), {1: 200})
    with assert_rejected(sketch, OverflowError, "uint8"):
        sketch.update([0, 2] + [3] * zeros + [1], [1, 1] + [0] * zeros + [56])
    with assert_rejected(sketch, OverflowError, "uint8"):
        sketch.add(1, 56)
    with assert_rejected(sketch, OverflowError, "uint8"):
        sketch += sketch.copy()
    sketch.update([0, 2] + [3] * zeros + [1], [1, 1] + [0] * zeros + [55])
    assert (sketch[1], sketch.total) == (255, 257)


@each_wrapper
def test_merge_names_a_difference_in_the_tables(wrap):
    with pytest.raises(ValueError, match="seed"):
        wrap(sk.CountMin(8, 1, seed=1)) + wrap(sk.CountMin(8, 1, seed=2))
