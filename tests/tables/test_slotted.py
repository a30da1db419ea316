import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sketches as sk
from sketches import lab
from tests.factories import any_keys, assert_rejected, fill_sketch

STREAM = lab.reference()
COLUMN_BYTES = {sk.CompactCountMin: 8, sk.FloorCountMin: 64}
pytestmark = pytest.mark.parametrize("kind", COLUMN_BYTES)


def count_keys(kind, stream, nbytes=1024, depth=4, **options):
    return fill_sketch(kind(nbytes, depth, seed=7, **options), stream)


@pytest.mark.parametrize("parts", [[2**63 - 1], [2**62, 2**62 - 1], [2**bit for bit in range(63)]])
def test_the_smallest_table_counts_to_the_greatest_total_and_rejects_more(kind, parts):
    one_key, many_keys = kind(COLUMN_BYTES[kind], 1, seed=0), kind(COLUMN_BYTES[kind], 1, seed=0)
    for index, weight in enumerate(parts):
        one_key.add("a", weight)
        many_keys.add(index, weight)
    assert one_key["a"] == 2**63 - 1
    assert (many_keys.estimate(range(len(parts))) >= parts).all()
    with assert_rejected(one_key, OverflowError):
        one_key.add("b")
    with assert_rejected(one_key, OverflowError):
        one_key += many_keys


@given(depth=st.integers(1, 9), nbytes=st.integers(576, 5000))
def test_nbytes_is_what_is_held_and_never_more_than_was_asked(kind, depth, nbytes):
    sketch = count_keys(kind, STREAM[:500], nbytes, depth)
    held = sum(value.nbytes for value in sketch.get_state().values() if isinstance(value, np.ndarray))
    assert nbytes - COLUMN_BYTES[kind] * depth < held == sketch.nbytes <= nbytes


@pytest.mark.parametrize("depth", [1, 2, 4, 7])
def test_any_batching_gives_the_same_table(kind, depth):
    whole, pieces = count_keys(kind, STREAM, depth=depth), kind(1024, depth, seed=7)
    for key in STREAM.keys[:5000].tolist():
        pieces.add(key)
    for batch in np.split(STREAM.keys[5000:], [1, 64, 129, 20_000]):
        pieces.update(batch)
    assert pieces.to_bytes() == whole.to_bytes()


@given(key=any_keys, weight=st.integers(0, 9) | st.integers(0, 2**63 - 1))
def test_a_lone_key_of_any_kind_is_exact(kind, key, weight):
    assert fill_sketch(kind(256, seed=1), [key], [weight])[key] == weight


def test_removals_are_rejected(kind):
    with assert_rejected(sketch := count_keys(kind, STREAM), sk.ModelViolation):
        sketch.update([1, 2], [1, -1])


def test_merging_with_an_empty_sketch_changes_no_slot_and_with_itself_doubles_at_least(kind):
    sketch = count_keys(kind, STREAM)
    table = sketch.table
    assert np.array_equal((sketch + sketch.empty_like()).table, table)
    assert np.array_equal((sketch.empty_like() + sketch).table, table)
    sketch += sketch
    assert (sketch.table >= 2 * table).all()


@pytest.mark.parametrize("change", [{"nbytes": 2048}, {"seed": 8}, {"depth": 2}, {"family": "tabulation"}])
def test_merging_names_the_setting_that_differs(kind, change):
    with assert_rejected(sketch := count_keys(kind, STREAM), ValueError, match=next(iter(change))):
        sketch += sketch.empty_like(**change)


@pytest.mark.parametrize("reopen", [lambda s: sk.from_bytes(s.to_bytes()), lambda s: pickle.loads(pickle.dumps(s))])
def test_a_reopened_sketch_counts_on_as_the_original(kind, reopen):
    sketch = count_keys(kind, STREAM[:9000], 1000)
    assert fill_sketch(reopen(sketch), STREAM[9000:]).to_bytes() == count_keys(kind, STREAM, 1000).to_bytes()


@pytest.mark.parametrize(
    "family", ["permuted_multiply_shift", "pair_multiply_shift", "multiply_shift", "carter_wegman", "double_hashing"]
)
def test_table_and_columns_give_the_estimates(kind, family):
    sketch = count_keys(kind, STREAM, family=family)
    cells = np.take_along_axis(sketch.table, sketch.columns(STREAM.distinct), axis=1)
    assert sketch.table.shape == (sketch.depth, sketch.width)
    assert np.array_equal(cells.min(axis=0), sketch.estimate(STREAM.distinct))
    assert np.array_equal(sketch.bounds(STREAM.distinct, method="certain")[1], cells.min(axis=0))
    assert np.array_equal(sketch.fill_ratio, (sketch.table > 0).mean(axis=1))
