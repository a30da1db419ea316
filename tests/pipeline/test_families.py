import pickle

import numpy as np
import pytest
from scipy.stats import binomtest

import sketches as sk
from sketches.inputs.containers import BLOCK_SIZE
from tests import oracles
from tests.factories import ROOT, assert_rejected, fill_sketch, get_table_state, parametrize_tables
from tests.saved.write import create_sketches

INDEPENDENT_ROWS = [
    "permuted_multiply_shift",
    "pair_multiply_shift",
    "multiply_shift",
    "tabulation",
    "carter_wegman",
    "polynomial(4)",
]
FAMILIES = [*INDEPENDENT_ROWS, "carter_wegman(2147483647)", "double_hashing"]


@sk.hash_family(parameters=1)
def rotate(parameters, fingerprints, width):
    return (parameters + fingerprints) % np.uint64(width)


def measure_repeat_collision_rate(columns):
    first, second = (np.triu(row[:, None] == row, 1) for row in columns)
    return (first & second).sum(), first.sum()


@pytest.mark.parametrize("keys", [np.arange(1000), np.arange(1000) << 32], ids=["consecutive", "high_bits"])
def test_keys_that_collide_in_one_row_seldom_collide_in_the_next(keys):
    def share(**options):
        draws = [sk.CountMin(256, 2, seed=seed, **options).columns(keys) for seed in range(20)]
        again, first = np.sum([measure_repeat_collision_rate(columns) for columns in draws], axis=0)
        return again / first

    assert share() == pytest.approx(1 / 256, rel=0.33)  # Four standard errors.
    assert share(family=rotate) == 1


@pytest.mark.parametrize("family", INDEPENDENT_ROWS)
def test_depth_24_has_24_different_rows(family):
    assert len(set(map(tuple, sk.CountMin(256, 24, seed=0, family=family).columns(range(100))))) == 24


@parametrize_tables()
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_serves_every_sketch(make, family):
    sketch = fill_sketch(make(width=1001, family=family), [3, "a", 3])
    assert sketch.estimate([3, "a"]) == pytest.approx([2, 1], rel=0.01, abs=1 if "Morris" in repr(sketch) else 0)
    assert sk.from_bytes(sketch.to_bytes()).estimate([3, "a"]).tolist() == sketch.estimate([3, "a"]).tolist()


@pytest.mark.parametrize("prime", [13, 2**31 - 1, 2**61 - 1])
def test_carter_wegman_hashes_the_integer_itself(prime):
    family, keys = sk.families.carter_wegman(prime), [0, 1, prime // 2, prime - 1]
    rows = family.draw(5, 3, 10).parameters.tolist()
    expected = [[((a + 1) * key + b) % prime % 10 for key in keys] for a, b in rows]
    assert sk.CountMin(10, 3, seed=5, family=family).columns(keys).tolist() == expected


@pytest.mark.parametrize("key", [-1, 2**31 - 1, 2**63, 2**64 - 1])
def test_carter_wegman_rejects_keys_outside_its_field(key):
    sketch = sk.CountMin(8, 2, family="carter_wegman(2147483647)")
    keys = np.array([1] * BLOCK_SIZE + [key], np.int64 if key < 0 else np.uint64)
    with assert_rejected(sketch, ValueError, f"{key} at position {BLOCK_SIZE} is outside"):
        sketch.update(keys)
    for call in (sketch.add, sketch.__getitem__):
        with assert_rejected(sketch, ValueError, "outside"):
            call(key)


@pytest.mark.parametrize("family", ["md5", "carter_wegman(15)", "polynomial(1)", "carter_wegman(3, 5)", len, None])
def test_unknown_family_is_rejected(family):
    with pytest.raises((ValueError, TypeError)):
        sk.CountMin(8, 2, family=family)


def test_guarantee_goes_only_as_far_as_the_family():
    def error(family, depth=4):
        return fill_sketch(sk.CountMin(64, depth, seed=0, family=family), [1], [1000]).guarantee().error

    assert error("multiply_shift") == pytest.approx(2 * error("carter_wegman"))
    assert error("double_hashing") == pytest.approx(error("double_hashing", depth=1))
    assert error(rotate) == np.inf
    with pytest.raises(ValueError, match="calibrated"):
        sk.CountMin(64, 4, family="multiply_shift").bounds([1], method="calibrated")
    with pytest.raises(ValueError, match="collision"):
        sk.CountMin.from_error(0.1, 0.1, family=rotate)


@parametrize_tables()
def test_family_that_declares_nothing_gives_wide_but_true_bounds(make):
    lower, upper = fill_sketch(make(family=rotate), ["a", "b"], [500, 7]).bounds(["a", "b"])
    assert all(lower <= [500, 7]) and all(upper >= [500, 7])


def test_family_that_declares_nothing_gives_wide_but_true_bounds_on_products():
    sketch = fill_sketch(sk.CountSketch(64, 3, seed=0, family=rotate), ["a", "b"], [3, 4])
    for lower, upper in (sketch.second_moment_bounds(), sketch.inner_bounds(sketch)):
        assert lower <= 25 <= upper


@pytest.mark.parametrize(
    "columns",
    [
        lambda parameters, prints, width: np.full((2, len(prints)), width),
        lambda parameters, prints, width: np.full((2, len(prints)), -1),
        lambda parameters, prints, width: np.zeros((2, len(prints))),
        lambda parameters, prints, width: np.zeros(len(prints), int),
    ],
)
def test_own_family_is_held_to_its_contract(columns):
    sketch = sk.CountMin(8, 2, family=sk.HashFamily("broken", columns, 1))
    with pytest.raises(ValueError, match="broken"):
        sketch.update([1])
    assert get_table_state(sketch) == get_table_state(sk.CountMin(8, 2))


def test_own_family_must_be_supplied_again_and_be_the_same_function():
    sketch = fill_sketch(sk.CountMin(8, 2, seed=0, family=rotate), [1, 2])
    impostor = sk.HashFamily("rotate", lambda parameters, prints, width: (parameters ^ prints) % np.uint64(width), 1)
    assert get_table_state(sk.from_bytes(sketch.to_bytes(), family=rotate)) == get_table_state(sketch)
    for supplied in ({}, {"family": impostor}):
        with pytest.raises(ValueError, match="rotate"):
            sk.from_bytes(sketch.to_bytes(), **supplied)
    with pytest.raises(ValueError, match="family"):
        sketch + sketch.empty_like(family=impostor)


def test_sketch_with_a_decorated_family_pickles():
    sketch = fill_sketch(sk.CountMin(8, 2, seed=0, family=rotate), [1, 2])
    assert get_table_state(pickle.loads(pickle.dumps(sketch))) == get_table_state(sketch)


def unmix_word(word):
    """Invert the fixed mix of pair_multiply_shift."""
    for shift, multiplier in ((31, 0x94D049BB133111EB), (27, 0xBF58476D1CE4E5B9), (30, 1)):
        word = (word ^ word >> shift ^ word >> 2 * shift) * pow(multiplier, -1, 2**64) % 2**64
    return word


@pytest.mark.parametrize(
    ("family", "invert", "is_covered"),
    [
        ("permuted_multiply_shift", unmix_word, True),
        ("permuted_multiply_shift", oracles.unpermute, True),
        ("pair_multiply_shift", unmix_word, False),
    ],
)
def test_calibrated_bound_survives_a_stream_built_against_the_mix(family, invert, is_covered):
    """After a fixed mix, the keys at multiples of one distance from the absent key collide with it together."""
    center, distances = 2**63 + 2**31, np.random.default_rng(0).choice(2**25, 850, replace=False).tolist()
    words = [center + sign * m * distance for distance in distances for m in (1, 2, 3, 4, 6, 12) for sign in (1, -1)]
    keys, draws, failures = np.array([invert(word) for word in (center, *words)], np.uint64).view(np.int64), 2000, 0
    for seed in range(draws):
        sketch = fill_sketch(sk.CountMin(2048, 2, seed=seed, family=family), keys[1:])
        failures += sketch.bounds(keys[:1], 0.99, method="calibrated")[0].item() > 0
    assert (binomtest(failures, draws, 0.01, "greater").pvalue > 1e-4) == is_covered


def test_flipping_a_bit_of_the_key_flips_each_bit_of_the_permutation_half_the_time():
    def compute_max_bias(permute):
        secrets = oracles.random_words(0, "secrets", 2000)
        differences = [1 << bit for bit in range(0, 64, 9)] + [2**31 * (2**32 + 1) >> shift for shift in (1, 5)]
        flips = np.array([[np.bitwise_xor(permute(0, s), permute(d, s)) for s in secrets] for d in differences])
        return max(np.abs((flips >> bit & 1).mean(axis=1) - 0.5).max() for bit in range(32))

    assert compute_max_bias(oracles.permute) < 5 * 0.5 / 2000**0.5  # Five standard errors.
    assert compute_max_bias(lambda x, secret: divmod((x + secret) * 0x9E3779B97F4A7C15 % 2**64, 2**32)) > 0.4


@pytest.mark.parametrize("name", ["count_min", "compact", "range_integers", "top_k", "window"])
def test_merge_with_an_earlier_default_says_how_to_proceed(name):
    saved = sk.load(ROOT / f"tests/saved/v1/{name}.sketch")
    with assert_rejected(saved, ValueError, r"default of release 0\.1\.0.*empty_like\(\), or pass family="):
        saved += create_sketches()[name]
    assert (saved + saved.empty_like()).total == saved.total
