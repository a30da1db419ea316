import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sketches as sk
from sketches import lab
from tests.factories import TABLE_FACTORIES, fill_sketch, parametrize_tables

pytestmark = pytest.mark.usefixtures("immediate_reader")
STREAM = lab.zipf(5000, keys=300, seed=0)


def get_cells_by_key(sketch, keys):
    return np.take_along_axis(sketch.table, sketch.columns(keys), axis=1).T.tolist()


@pytest.mark.parametrize("depth", [1, 4, 5])
def test_named_estimators_follow_their_definitions(depth):
    sketch, keys = fill_sketch(TABLE_FACTORIES["cash"](depth=depth), STREAM), range(400)
    by_key = get_cells_by_key(sketch, keys)
    corrected = [statistics.median(cell - (5000 - cell) / 63 for cell in cells) for cells in by_key]
    assert sketch.estimate(keys).tolist() == sketch.estimate(keys, "minimum").tolist() == list(map(min, by_key))
    assert sketch.estimate(keys, "median").tolist() == list(map(statistics.median, by_key))
    assert sketch.estimate(keys, "count_mean_min") == pytest.approx(np.clip(corrected, 0, list(map(min, by_key))))
    assert fill_sketch(TABLE_FACTORIES["general"](depth=depth), STREAM).estimate(keys).tolist() == list(
        map(statistics.median, by_key)
    )
    for name in ("minimum", "median", "count_mean_min", "debiased_minimum"):
        assert sketch.estimate(keys, getattr(sk.estimators, name)).tolist() == sketch.estimate(keys, name).tolist()


@pytest.mark.parametrize("method", ["count_mean_min", "debiased_minimum"])
def test_corrected_estimators_err_less_and_say_what_they_give_up(method):
    sketch = fill_sketch(TABLE_FACTORIES["cash"](), STREAM)
    plain, corrected = (sketch.estimate(STREAM.distinct, name) - STREAM.counts for name in ("minimum", method))
    assert np.abs(corrected).mean() < plain.mean() and corrected.min() < 0 <= plain.min()
    guarantee = sketch.guarantee(method=method)
    assert guarantee.direction == "two-sided" and "upper bound" in repr(guarantee)
    assert -corrected.min() <= guarantee.under


@parametrize_tables("general", "count_sketch", "split", "conservative")
@pytest.mark.parametrize("method", ["minimum", "count_mean_min", "debiased_minimum", "calibrated"])
def test_method_that_is_invalid_here_is_rejected(make, method):
    sketch = make()
    is_valid = {"minimum": sketch.model == "cash_register", "calibrated": not isinstance(sketch, sk.MorrisCountMin)}
    if is_valid.get(method):
        assert sketch.guarantee(method=method).error == 0
        return
    for call in (sketch.estimate, sketch.bounds):
        with pytest.raises(ValueError, match=f"'{method}' is not valid"):
            call([1], method=method)


def test_correction_may_come_before_its_event():
    sketch = TABLE_FACTORIES["strict"]()
    sketch.add("a", -2)
    queries = (
        lambda: sketch["b"],
        lambda: sketch.bounds(["b"]),
        sketch.guarantee,
        lambda: sketch.inner(sketch),
        lambda: sketch.copy()["b"],
        lambda: (sketch.empty_like() + sketch)["b"],
        lambda: sk.from_bytes(sketch.to_bytes())["b"],
    )
    for query in queries:
        with pytest.raises(sk.ModelViolation, match="negative"):
            query()
    sketch.add("a", 3)
    assert sketch["a"] == 1


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-2, 3)), max_size=25), st.sampled_from([2, 16, 4096]))
def test_strict_query_raises_exactly_while_a_cell_is_negative(updates, width):
    sketch, truth = TABLE_FACTORIES["strict"](width=width), np.zeros(4, int)
    for key, weight in updates:
        sketch.add(key, weight)
        truth[key] += weight
        if sketch.table.min() < 0:
            with pytest.raises(sk.ModelViolation):
                sketch[0]
        else:
            assert all(sketch.estimate(range(4)) >= truth) or truth.min() < 0


def test_strict_query_does_not_search_the_whole_table():
    sketch = fill_sketch(TABLE_FACTORIES["strict"](width=4096), [1, 1], [2, -1])
    sketch._cells.values[0, sketch.columns([2])[0]] = -1  # Only a pass over the table could find this.
    assert sketch[1] == 1


@parametrize_tables("cash", "strict", "conservative")
def test_lower_bound_allows_for_a_heavy_neighbour(make):
    sketch = fill_sketch(make(width=1), {"light": 1, "heavy": 1000})
    lower, upper = sketch.bounds(["light"])
    assert lower <= 1 < sketch["light"] == upper
