"""Checks of baselines.md."""

from itertools import product

import numpy as np
import pytest

from sketches import RowHasher
from sketches.baselines import ElasticSketch, HeavyKeeper, MisraGries, SalsaCountMin, TowerSketch, WavingSketch


def enumerate_streams(sketch, keys, weights, length, prefix=()):
    """Yield (a clone of `sketch`, the counts of the keys 0..9) after `prefix` and every stream of this length."""
    for stream in product(product(keys, weights), repeat=length):
        updates, clone = np.array([*prefix, *stream]).T, sketch.clone_empty()
        clone.update(*updates)
        yield clone, np.bincount(*updates, minlength=10).astype(np.int64)


@pytest.mark.parametrize("k", [1, 2])
def test_misra_gries_is_low_by_at_most_the_printed_error(k):
    is_tight = False
    for sketch, counts in enumerate_streams(MisraGries(k, seed=0), range(4), [1, 2], 3, [(0, 2)]):
        error, deficits = sketch.guarantee().under, counts - sketch.estimate(range(10))
        lower, upper = sketch.bounds(range(10), method="certain")
        assert 0 <= deficits.min() <= deficits.max() <= error <= sketch.total / (k + 1)
        assert (lower <= counts).all() and (counts <= upper).all()
        assert set(np.flatnonzero(counts > error)) <= set(sketch.list_keys())
        is_tight |= deficits.max() == sketch.total / (k + 1)
    assert is_tight


@pytest.mark.parametrize("conservative", [False, True])
@pytest.mark.parametrize(("kind", "shape"), [(SalsaCountMin, (8, 2)), (TowerSketch, (1,))], ids=["salsa", "tower"])
def test_estimate_is_an_upper_bound(kind, shape, conservative):
    template, is_ever_high = kind(*shape, conservative=conservative, seed=0), False
    for sketch, counts in enumerate_streams(template, range(3), [2, 255, 2**16], 3, [(key, 1) for key in range(10)]):
        excess = sketch.estimate(range(10)) - counts
        assert excess.min() >= 0
        is_ever_high |= excess.max() > 0
    assert is_ever_high


@pytest.mark.parametrize(
    "template", [ElasticSketch(1, 2, seed=0), WavingSketch(1, 1, seed=0)], ids=["elastic", "waving"]
)
def test_cells_bound_the_counts(template):
    is_ever_exact = is_ever_inexact = False
    for sketch, counts in enumerate_streams(template, [0, 8, 9], [1, 9, 300], 3, [(key, 1) for key in range(8)]):
        lower, upper = sketch.bounds(range(10), method="certain")
        assert (lower <= counts).all() and (counts <= upper).all()
        is_ever_exact |= (lower == upper).any()
        is_ever_inexact |= any(row.count != counts[row.key] for row in sketch.top())
    assert is_ever_exact and is_ever_inexact


def test_waving_is_unbiased_only_under_its_unbiased_estimator():
    signs = RowHasher(2, 1, seed=0, family="pair_multiply_shift")(np.arange(100, dtype=np.uint64))[0]
    keys_by_sign = np.array([np.flatnonzero(signs == sign)[:10] for sign in (0, 1)])
    indices = [*range(8), 8, 9, 8, 0, 9, 1, 0, 8, 2]
    weights = [1, 2, 2, 3, 3, 4, 5, 6, 1, 2, 2, 1, 3, 2, 4, 1, 2]
    sums = {"unbiased": 0, "estimate": 0}
    for assignment in product((0, 1), repeat=10):
        keys, sketch = keys_by_sign[assignment, range(10)], WavingSketch(1, 1, seed=0)
        sketch.update(keys[indices], weights)
        sums = {method: total + sketch.estimate(keys, method) for method, total in sums.items()}
    expected = (2**10 * np.bincount(indices, weights)).tolist()
    assert sums["unbiased"].tolist() == expected != sums["estimate"].tolist()


def test_elastic_can_underestimate():
    sketch = ElasticSketch(1, 8, seed=0)
    sketch.update(range(8), [1000] * 7 + [300])
    assert sketch[7] == 255


def test_heavy_keeper_can_overestimate():
    tags = RowHasher(2**16, 1, seed=0, family="pair_multiply_shift", purpose="tags")(np.arange(2**20, dtype=np.uint64))[
        0
    ]
    owner, absent = np.flatnonzero(tags == tags[0])[:2]
    sketch = HeavyKeeper(1, 1, seed=0)
    sketch.add(owner, 50)
    assert sketch[absent] == 50
