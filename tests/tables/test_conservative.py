import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sketches as sk
from tests.factories import TABLE_FACTORIES, fill_sketch

pytestmark = pytest.mark.usefixtures("immediate_reader")
make = TABLE_FACTORIES["conservative"]


def test_weighted_update_raises_every_cell_below_the_new_estimate():
    sketch = make(width=4, depth=2)
    columns = sketch.columns(range(100))
    neighbour = int(np.argmax((columns[0] != columns[0, 0]) & (columns[1] == columns[1, 0])))
    assert fill_sketch(sketch, [neighbour], 3).table[[0, 1], columns[:, 0]].tolist() == [0, 3]
    assert fill_sketch(sketch, [0], 10).table[[0, 1], columns[:, 0]].tolist() == [10, 10]


def test_merged_counts_add_up():
    assert (fill_sketch(make(), {"a": 5}) + fill_sketch(make(), {"a": 7}))["a"] == 12


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 50)), min_size=1), st.integers(0, 10))
def test_estimate_lies_between_the_truth_and_the_plain_one_merged_or_not(updates, cut):
    stream = sk.Stream(*zip(*updates, strict=True))
    sketch, plain = fill_sketch(make(width=4), stream[:cut]), fill_sketch(TABLE_FACTORIES["cash"](width=4), stream)
    sketch += fill_sketch(make(width=4), stream[cut:])
    assert all(sketch.estimate(stream.distinct) >= stream.counts) and (sketch.table <= plain.table).all()
