import array
import itertools
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tqdm import tqdm

import sketches as sk
from sketches.inputs.containers import BLOCK_SIZE
from tests.factories import (
    TABLE_FACTORIES,
    any_keys,
    assert_rejected,
    fill_sketch,
    get_table_state,
    measure_peak_bytes,
    parametrize_tables,
)

pytestmark = pytest.mark.usefixtures("immediate_reader")


@parametrize_tables()
@settings(max_examples=12)
@given(st.lists(st.tuples(any_keys, st.integers(-1000, 1000), st.sampled_from("aacu")), max_size=20))
def test_table_depends_on_neither_batches_nor_add_nor_saving(make, updates):
    sketch = make(width=5)
    keys = [key for key, _, _ in updates]
    weights = [abs(weight) if sketch.model == "cash_register" else weight for _, weight, _ in updates]
    for key, weight, (_, _, way) in zip(keys, weights, updates, strict=True):
        if way == "a":
            sketch.add(key, weight)
        else:
            sketch = fill_sketch(sk.from_bytes(sketch.to_bytes()) if way == "c" else sketch, [key], [weight])
    assert sketch.to_bytes() == fill_sketch(make(width=5), keys, weights).to_bytes()


@parametrize_tables()
@settings(max_examples=12)
@given(st.lists(st.one_of(any_keys, st.lists(st.integers(-128, 127), max_size=4)), max_size=12), st.data())
def test_short_arrays_keep_their_place_among_single_keys(make, steps, data):
    sketch, keys = make(width=5), []
    for step in steps:
        if isinstance(step, list):
            array = np.array(step, data.draw(st.sampled_from(["i1", "i4", "i8"])))
            sketch.update(array)
            array[:] = 0  # The caller may use its array again.
            keys += step
        else:
            sketch.add(step)
            keys.append(step)
    assert sketch.to_bytes() == fill_sketch(make(width=5), keys).to_bytes()


@parametrize_tables()
@settings(max_examples=12)
@given(st.lists(any_keys | st.sampled_from([1, "a", (1, "a")]), min_size=1, max_size=20))
def test_adding_and_asking_in_turn_matches_batches(make, keys):
    singly, batched = make(width=5), make(width=5)
    for key in keys:
        singly.add(key)
        batched.update([key])
        assert singly[key] == singly[key] == batched.estimate([key])[0] == singly.copy()[key]
    assert singly.to_bytes() == batched.to_bytes()


@parametrize_tables()
def test_long_stream_gives_one_table_however_it_is_cut(make):
    keys = np.random.default_rng(0).integers(0, 500, 2 * BLOCK_SIZE + 5)
    whole, pieces, singly = fill_sketch(make(), keys), make(), make()
    for piece in np.split(keys, [1, 1, 4097, BLOCK_SIZE + 4098]):
        pieces.update(piece)
    for key in keys.tolist():
        singly.add(key)
    assert (
        get_table_state(whole)
        == get_table_state(pieces)
        == get_table_state(singly)
        == get_table_state(fill_sketch(make(), iter(keys.tolist())))
    )


@parametrize_tables()
@pytest.mark.parametrize(
    "read",
    [
        lambda sketch: sketch.table.any(),
        lambda sketch: sketch.total,
        lambda sketch: sketch.gross,
        lambda sketch: sketch[1],
        lambda sketch: sketch.bounds([1])[1].all(),
        lambda sketch: sketch.fill_ratio.any(),
        lambda sketch: sketch.copy().total,
        lambda sketch: (sketch.empty_like() + sketch).total,
        lambda sketch: sk.from_bytes(sketch.to_bytes()).total,
        lambda sketch: "total 1" in sketch._repr_html_(),
    ],
)
def test_every_read_sees_a_single_add(make, read):
    sketch = make()
    sketch.add(1)
    assert read(sketch)


@parametrize_tables()
def test_batch_rejected_in_a_late_block_changes_nothing(make):
    sketch, keys = make(), np.arange(2.0 * BLOCK_SIZE)
    sketch.add(1)
    corrupted = np.append(keys[1:], 0.5)
    for batch in ((corrupted,), (corrupted.tolist(),), (keys, corrupted), (keys, 2**49)):
        with assert_rejected(sketch, (ValueError, OverflowError)):
            sketch.update(*batch)


@parametrize_tables()
@pytest.mark.parametrize("error", [RuntimeError, ValueError, KeyboardInterrupt])
def test_failing_iterator_keeps_what_it_gave_and_says_how_much(make, error):
    def keys():
        yield from range(BLOCK_SIZE + 10)
        raise error("gone")

    sketch = make()
    with pytest.raises(error, match=f"{BLOCK_SIZE + 10:,} keys were counted") as caught:
        sketch.update(keys(), itertools.repeat(2))
    assert caught.value.counted == BLOCK_SIZE + 10
    assert get_table_state(sketch) == get_table_state(fill_sketch(make(), range(BLOCK_SIZE + 10), 2))


@pytest.mark.parametrize(("key", "weight"), [(None, 1), (1, -1), (1, 0.5)])
def test_bad_item_of_an_iterator_is_placed_and_the_count_is_true(key, weight):
    sketch, size = TABLE_FACTORIES["cash"](), BLOCK_SIZE + 10
    with pytest.raises(ValueError, match=rf"position {size}\b") as caught:
        sketch.update(iter([1] * size + [key]), iter([1] * size + [weight]))
    assert caught.value.counted == sketch.total == sketch[1] == BLOCK_SIZE


def test_surplus_weight_after_a_whole_block_is_noticed():
    with pytest.raises(ValueError, match="weights"):
        TABLE_FACTORIES["cash"]().update(iter(range(BLOCK_SIZE)), [1] * (BLOCK_SIZE + 1))


def test_iterator_inside_a_progress_bar_is_still_taken_block_by_block():
    sketch = TABLE_FACTORIES["cash"]()

    def keys():
        yield from range(2 * BLOCK_SIZE)
        assert sketch.total >= BLOCK_SIZE

    assert fill_sketch(sketch, tqdm(keys(), disable=True)).total == 2 * BLOCK_SIZE


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@parametrize_tables("cash", "strict", "split", "custom")
def test_table_and_total_agree_after_an_interrupt_at_any_moment(make):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for delay in np.linspace(0.0005, 0.01, 25):
            sketch, keys = fill_sketch(make(), [1]), itertools.count()
            with pytest.raises(KeyboardInterrupt) as caught:
                signal.setitimer(
                    signal.ITIMER_REAL, delay, 2
                )  # Again, since Python drops one that lands in a finaliser.
                sketch.update(keys)
            signal.setitimer(signal.ITIMER_REAL, 0)
            assert sketch.table.sum() == 3 * sketch.total
            assert getattr(caught.value, "counted", 0) == sketch.total - 1
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@parametrize_tables()
def test_two_threads_lose_no_update(make):
    sketch, keys = make(), np.full(50_000, 5)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(sketch.update, [keys] * 200))
    assert sketch.total == 10_000_000
    assert get_table_state(sketch) == get_table_state(fill_sketch(make(), np.broadcast_to(5, 10_000_000)))


@parametrize_tables("cash", "conservative", "count_sketch")
def test_threads_that_add_read_and_merge_lose_nothing(make):
    sketch, one = make(), fill_sketch(make(), [5])

    def work(weight):
        for step in range(10_000):
            sketch.add(5, weight)
            if step % 100 == 0:
                assert sketch.__iadd__(one)[5] <= (one + sketch)[5]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(work, [1, 1, 2]))
    finally:
        sys.setswitchinterval(interval)
    assert sketch[5] == sketch.total == 40_300


@pytest.mark.parametrize("method", ["prepare_update", "prepare_merge", "get_state"])
def test_keys_buffered_during_an_operation_are_counted_in_cells_and_total(monkeypatch, method):
    sketch, other = (fill_sketch(sk.CountMin(width=8, depth=2, seed=1), [5]) for _ in range(2))
    assert sketch.total == other.total == 1
    original = getattr(sk.CountMin, method)

    def add_then_call(self, *arguments):
        """Append to both buffers, as another thread can at any time, then read a property that flushes."""
        monkeypatch.undo()
        for operand in (sketch, other):
            operand.add(5)
            assert operand.total >= 1
        return original(self, *arguments)

    monkeypatch.setattr(sk.CountMin, method, add_then_call)
    sketch.update([5], [2])
    sketch += other
    for result in (sketch.copy(), sketch, other):
        assert result[5] == result.total
    assert other.total == 2


LONG = 9_000_000  # One word a key would be 72 MB.
LONG_BATCHES = {
    **{
        dtype: lambda size, dtype=dtype: (np.ones(size, dtype),) for dtype in ("i1", "u2", "i4", "i8", "u8", ">i8", "?")
    },
    **{f"{w} weights": lambda size, w=w: (np.ones(size, "i4"), np.ones(size, w)) for w in ("u1", "i8", "f4")},
    "one weight": lambda size: (np.ones(size, "i4"), 3),
    "strided": lambda size: (np.ones(2 * size, "i1")[::2],),
    "range": lambda size: (range(size),),
    "pandas": lambda size: (pd.Series(np.ones(size, "i2")), pd.Series(np.ones(size, "i2"))),
    "arrow": lambda size: (pa.array(np.ones(size, "i2")),),
    "iterator": lambda size: (itertools.repeat(1, size),),
    "iterator of weights": lambda size: (itertools.repeat(1, size), itertools.repeat(2, size)),
}


@pytest.mark.parametrize("name", LONG_BATCHES)
def test_working_memory_does_not_grow_with_the_batch(name):
    sketch, build = TABLE_FACTORIES["cash"](), LONG_BATCHES[name]
    sketch.update(*build(BLOCK_SIZE + 1))  # Compiles.
    batch = build(LONG)
    assert measure_peak_bytes(lambda: sketch.update(*batch)) < 64e6


@parametrize_tables("strict", "conservative", "count_sketch", "split", "morris")
def test_working_memory_is_small_in_every_sketch(make):
    sketch, keys = fill_sketch(make(), [1]), np.ones(2_000_000, "i1")
    weights = 1 if sketch.model == "cash_register" else np.resize(np.array([1, -1], "i1"), keys.size)
    sketch.update(keys[:2], weights if np.isscalar(weights) else weights[:2])
    sketch.estimate([1])
    assert measure_peak_bytes(lambda: sketch.update(keys, weights)) < 4 * keys.size
    assert measure_peak_bytes(lambda: sketch.estimate(keys)) < (8 + 4) * keys.size


@pytest.mark.parametrize(
    "build",
    [
        lambda size: (array.array("q", range(size)),),
        lambda size: (list(range(size)),),
        lambda size: (np.arange(size).astype("U"),),
        lambda size: (pa.array(np.arange(size).astype("U")),),
        lambda size: (np.ones(size, "i1"), range(size)),
        lambda size: (np.ones(size, "i1"), iter(range(size))),
    ],
    ids=["array", "list", "numpy text", "arrow text", "range of weights", "iterator of weights"],
)
def test_other_batches_take_about_a_word_a_key(build):
    sketch, size = fill_sketch(TABLE_FACTORIES["cash"](), *build(BLOCK_SIZE + 1)), 400_000
    batch = build(size)
    assert measure_peak_bytes(lambda: sketch.update(*batch)) < 8 * size + 6e6


def test_weights_may_be_a_row_of_the_table_itself():
    sketch = fill_sketch(TABLE_FACTORIES["cash"](), range(100))
    expected = fill_sketch(sketch.copy(), range(64), sketch.table[0].copy())
    assert get_table_state(fill_sketch(sketch, range(64), sketch.table[0])) == get_table_state(expected)


class InterruptedCountMin(sk.CountMin):
    """Raises KeyboardInterrupt before its third block."""

    def prepare_update(self, block, weights, has_removals):
        if self._totals.updates == 2 * BLOCK_SIZE:
            raise KeyboardInterrupt
        return super().prepare_update(block, weights, has_removals)


@pytest.mark.parametrize("wrap", [lambda sketch: sketch, lambda sketch: sk.TopK(2, sketch)])
@pytest.mark.parametrize(("dtype", "expected"), [("int64", 2 * BLOCK_SIZE), ("uint16", 0)])
def test_interrupted_array_is_undone_or_reports_its_progress(wrap, dtype, expected):
    sketch = wrap(InterruptedCountMin(64, 3, dtype=dtype))
    with pytest.raises(KeyboardInterrupt) as caught:
        sketch.update(np.arange(3 * BLOCK_SIZE))
    assert caught.value.counted == sketch.total == expected == getattr(sketch, "sketch", sketch).table[0].sum()
    assert f"first {expected:,} keys" in caught.value.__notes__[0]
