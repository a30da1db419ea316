import math

import pytest

import sketches as sk
from sketches.theory.tails import RowBounds
from tests import oracles
from tests.factories import fill_sketch, parametrize_tables


@pytest.mark.parametrize(
    ("epsilon", "delta", "shape"), [(0.01, 0.001, (7, 272)), (0.005, 0.02, (4, 544)), (0.9, 0.9, (1, 4))]
)
def test_minimum_takes_the_textbook_shape(epsilon, delta, shape):
    for kind in (sk.CountMin, sk.ConservativeCountMin):
        assert kind.from_error(epsilon, delta).table.shape == shape


def test_rounding_adds_no_row_or_column():
    assert sk.CountMin.from_error(math.e / 64, math.exp(-4)).table.shape == (4, 64)


@parametrize_tables("cash", "general", "conservative", "count_sketch", "split", "morris", "morris_conservative")
@pytest.mark.parametrize(
    "family", ["permuted_multiply_shift", "pair_multiply_shift", "multiply_shift", "double_hashing"]
)
@pytest.mark.parametrize(("epsilon", "delta"), [(0.3, 0.4), (0.1, 0.01), (0.07, 0.002)])
def test_sized_sketch_guarantees_the_error_asked_for(make, family, epsilon, delta):
    options = {name: value for name, value in make.keywords.items() if name not in ("width", "depth")}
    sketch = fill_sketch(make.func.from_error(epsilon, delta, family=family, **options), [1], 1000)
    norm = None if make.func is sk.SplitCountMin else 1000
    assert sketch.guarantee(1 - delta, norm=norm).error <= 1000 * epsilon * (1 + 1e-9)


@pytest.mark.parametrize("delta", [0.2, 0.01, 1e-4])
def test_median_takes_the_fewest_cells_at_an_odd_depth(delta):
    def is_sufficient(width, depth):
        collision_probability = sk.families.permuted_multiply_shift.collision_factor(width) / width
        return oracles.binomial_tail(depth, min(1, collision_probability / 0.1), depth // 2 + 1) <= delta * (1 + 1e-9)

    sketch = sk.CountMin.from_error(0.1, delta, model="general_turnstile")
    assert sketch.depth % 2 and is_sufficient(sketch.width, sketch.depth)
    assert not any(is_sufficient(max(1, (sketch.table.size - 1) // depth), depth) for depth in range(1, 61, 2))


@pytest.mark.parametrize("depth", [1, 2, 3, 4, 9, 75])
def test_median_inverts_the_binomial_tail_counting_ties_as_failures(depth):
    failure = RowBounds(64, depth).compute_row_failure_for_median(0.01)
    assert oracles.binomial_tail(depth, failure, math.ceil(depth / 2)) == pytest.approx(0.01)


@parametrize_tables("cash", "general", "count_sketch", "split", "morris")
@pytest.mark.parametrize(
    ("epsilon", "delta", "cause"),
    [
        (0, 0.1, "epsilon.*not 0"),
        (0.1, 1, "delta.*not 1"),
        (math.nan, 0.1, "epsilon"),
        (1e-12, 0.1, "width"),
        (5e-324, 0.1, "width"),
    ],
)
def test_impossible_error_is_rejected_by_name(make, epsilon, delta, cause):
    options = {"model": make.keywords["model"]} if "model" in make.keywords else {}
    with pytest.raises(ValueError, match=cause):
        make.func.from_error(epsilon, delta, **options)
