"""Checks of hash_families.md."""

import itertools
from collections import Counter
from fractions import Fraction
from functools import partial, reduce
from operator import xor

import numpy as np
import pytest
import sympy

import sketches as sk
from proofs.exact import (
    SMALL_FAMILY,
    add_counts,
    assert_nearly_tight,
    compute_failure,
    compute_mean,
    create_fixed_family,
    enumerate_columns,
)
from sketches.core.arithmetic import mix_word
from sketches.runtime.seeds import generate_words
from tests import oracles

WORD = 2**64


def compute_max_collision_probability(columns):
    return max(compute_mean(x == y) for x, y in itertools.combinations(columns.T, 2))


def are_uniform(columns, count, values):
    """Return whether every `count` keys take every combination of values equally often."""
    place_values = values ** np.arange(count)
    return all(
        np.ptp(np.bincount(columns[:, keys] @ place_values, minlength=values**count)) == 0
        for keys in itertools.combinations(range(columns.shape[1]), count)
    )


def pair_multiply_shift(a, b, c, x, half):
    return ((a + (x >> half)) * (b + x % 2**half) + c) % 4**half >> half


def enumerate_small_pair_values():
    a, b, c, x = np.meshgrid(*[range(16)] * 4, indexing="ij")
    return pair_multiply_shift(a, b, c, x, 2).reshape(-1, 16)


def test_identities_of_the_proof():
    n, t, w, a, b, x1, x0, y1, y0 = sympy.symbols("n t w a b x1 x0 y1 y0")
    assert sympy.expand(w * (t * (n + 1) ** 2 + (w - t) * n**2) - (n * w + t) ** 2 - t * (w - t)) == 0
    difference = (a + x1) * (b + x0) - (a + y1) * (b + y0)
    assert sympy.expand(difference - a * (x0 - y0) - b * (x1 - y1) - x1 * x0 + y1 * y0) == 0


@pytest.mark.parametrize("width", range(1, 15))
def test_prime_families_keep_their_declared_factor(width):
    assert compute_max_collision_probability(enumerate_columns(range(13), width)) <= Fraction(1, width)
    family = sk.families.polynomial(2, 13)
    factor = width * compute_max_collision_probability(enumerate_columns(range(13), width, family))
    assert family.collision_factor(width) == pytest.approx(float(factor), rel=1e-12)


@pytest.mark.parametrize("k", [2, 3])
def test_polynomials_are_k_wise_independent_and_no_more(k):
    columns = enumerate_columns(range(13), 13, sk.families.polynomial(k, 13))
    assert are_uniform(columns, k, 13) and not are_uniform(columns, k + 1, 13)


def test_carter_wegman_is_not_exactly_pairwise_independent():
    joint = Counter(map(tuple, enumerate_columns([1, 2], 4).tolist()))
    assert (min(joint.values()), max(joint.values()), joint.total()) == (6, 12, 156)
    assert compute_max_collision_probability(enumerate_columns([1, 14], 4)) == 1
    with pytest.raises(ValueError, match="outside"):
        sk.CountMin(4, 1, family=SMALL_FAMILY).update([14])


def test_pair_multiply_shift_is_pairwise_independent():
    values = enumerate_small_pair_values()
    assert are_uniform(values, 2, 4) and not are_uniform(values, 4, 4)
    assert compute_max_collision_probability(values * 3 >> 2) == (1 + Fraction(1 * 2, 4**2)) / 3


def enumerate_small_narrow_values(has_tops=True):
    """Return values[parameters, key] of step 9 on 4-bit words. The keys are (u, 0), (0, v) and (u, u)."""
    a0, a1, b0, b1 = (axis.reshape(-1, 1).astype(np.uint8) for axis in np.meshgrid(*[range(16)] * 4))
    u, v = np.array(sorted({pair for x in range(16) for pair in ((x, 0), (0, x), (x, x))}), np.uint8).T
    return ((a0 + u) * (a1 + v) + has_tops * (b0 + (u >> 2)) * (b1 + (v >> 2))) % 16


def compute_max_narrow_collision_probability(values, width):
    """The addend c is enumerated apart: it makes the first key's value uniform, and leaves the difference."""
    columns = np.arange(16) * width >> 4
    collision_counts = np.array([(columns == np.roll(columns, difference)).sum() for difference in range(16)])
    largest = max(collision_counts[(x - y) % 16].sum() for x, y in itertools.combinations(values.T.copy(), 2))
    return Fraction(int(largest), 16 * len(values))


def test_narrow_form_keeps_its_factor_and_needs_the_upper_quarters():
    values = enumerate_small_narrow_values()
    for width in range(1, 9):  # Pieces of 2 bits leave 3 independent bits.
        factor = 1 + Fraction(8 % width * (width - 8 % width), 8**2)
        assert 1 <= width * compute_max_narrow_collision_probability(values, width) <= factor
    assert compute_max_narrow_collision_probability(enumerate_small_narrow_values(has_tops=False), 8) == Fraction(1, 2)


def test_real_narrow_kernel_attains_its_factor_and_separates_keys_that_differ_in_a_top_bit():
    """For these halves the difference is 2^15 a0 or 2^15 b0, plus a constant, so 2^17 values of one word decide it."""
    family, width = sk.families.permuted_multiply_shift, 12_000
    columns = np.arange(2**32, step=2**12) * width >> 32
    for low, index in ((2**15, 1), (2**31, 2)):
        keys = np.array([oracles.unpermute(0), oracles.unpermute(low)], np.uint64)
        parameters = np.zeros((2**17, 4), np.uint64)
        parameters[:, index] = np.arange(2**17)
        first, second = family.columns(parameters, keys, 2**14).T
        assert not first.any() and np.ptp(np.bincount(second, minlength=2**14)) == 0
    probability = sum(np.mean(columns == np.roll(columns, 8 * step)) for step in range(-12, 13)) / 2**17
    assert 1 < width * probability <= family.collision_factor(width) * (1 + 1e-12)
    assert width * probability - 1 == pytest.approx(family.collision_factor(width) - 1, rel=0.1)


def test_tabulation_is_three_wise_independent_and_no_more():
    words = np.array(list(itertools.product(range(4), repeat=4)))
    values = words[:, [0, 0, 1, 1]] ^ words[:, [2, 3, 2, 3]]
    assert are_uniform(values, 3, 4) and not are_uniform(values, 4, 4)


@pytest.mark.parametrize("width", range(2, 17))
def test_multiply_shift_keeps_its_factor_and_needs_more_than_one(width):
    columns = ((np.arange(1, 1024, 2)[:, None] * np.arange(1024) % 1024 >> 5) * width >> 5).astype(np.float32)
    collision_counts = sum(
        (indicators := (columns == column).astype(np.float32)).T @ indicators for column in range(width)
    )
    np.fill_diagonal(collision_counts, 0)
    factor = width * collision_counts.max() / len(columns)
    assert 1 < factor <= (2 if width.bit_count() == 1 else 4 * (1 + width / 2**5))
    declared = sk.families.multiply_shift.collision_factor(width)
    assert declared == (2 if width.bit_count() == 1 else 4 * (1 + width / 2**32))


@pytest.mark.parametrize("width", [3, 4])
def test_double_hashing_bounds_each_row_and_depth_does_not_help(width):
    first = np.array(list(itertools.product(range(4), repeat=2))) * width >> 2  # Two keys' pairwise independent values.
    rows = [(first[:, None] + row * first[None]).reshape(-1, 2) % width for row in range(8)]
    assert max(map(compute_max_collision_probability, rows)) <= compute_max_collision_probability(first)
    all_rows_probability = compute_mean(np.all([row[:, 0] == row[:, 1] for row in rows], axis=0))
    assert all_rows_probability >= Fraction(1, width**2) > compute_max_collision_probability(first) ** 8
    assert not sk.families.double_hashing.independent_rows


def compute_expected_column(name, words, first_words, row, x, width):
    def hash_pair(a, b, c):
        return pair_multiply_shift(a, b, c, int(mix_word(np.uint64(x))), 32) * width >> 32

    if name == "permuted_multiply_shift":
        return oracles.permuted_multiply_shift(words, x, width)
    if name == "pair_multiply_shift":
        return hash_pair(*words)
    if name == "double_hashing":
        return (hash_pair(*first_words[:3]) + row * hash_pair(*first_words[3:])) % width
    if name == "multiply_shift":
        return ((words[0] | 1) * x % WORD >> 32) * width >> 32
    if name == "tabulation":
        return (
            reduce(xor, (words[256 * i + byte] for i, byte in enumerate(x.to_bytes(8, "little")))) >> 32
        ) * width >> 32
    coefficients = [words[0] + 1, words[1]] if name == "carter_wegman" else words
    return reduce(lambda value, coefficient: value * x + coefficient, coefficients) % (2**61 - 1) % width


@pytest.mark.parametrize(
    "name",
    [
        "permuted_multiply_shift",
        "pair_multiply_shift",
        "double_hashing",
        "multiply_shift",
        "tabulation",
        "carter_wegman",
        "polynomial",
    ],
)
@pytest.mark.parametrize("width", [1000, 2**31])
def test_kernels_compute_the_formulas(name, width):
    family = sk.families.as_family(name)
    limit = family.key_limit or WORD
    keys = [0, 1, limit - 1, *(word % limit for word in generate_words(0, "keys", 40).tolist())]
    hashes = family.draw(0, 3, width)
    words = hashes.parameters.tolist()
    expected = [[compute_expected_column(name, words[row], words[0], row, x, width) for x in keys] for row in range(3)]
    assert hashes(np.array(keys, np.uint64)).tolist() == expected


def enumerate_top_bits(word_count, bits=2):
    """Return every choice of the top `bits` bits of `word_count` words."""
    return np.array(list(itertools.product(range(2**bits), repeat=word_count)), np.uint64) << np.uint64(64 - bits)


def enumerate_real_draws(name, depth):
    """Return the family, its width, and columns[draw, row, key] of two keys from its own kernel.

    For these keys and widths, the enumerated bits of the parameters have the same law of collisions as all 64.
    """
    family, width, keys = sk.families.as_family(name), 4, [0, 1]
    if name == "multiply_shift":
        keys, parameters = [2**60, 3 * 2**60], np.arange(16, dtype=np.uint64)[:, None]
    elif name == "tabulation":
        parameters = np.pad(enumerate_top_bits(2), [(0, 0), (0, family.parameters - 2)])
    elif family.key_limit:
        width, parameters = 9, np.array(list(itertools.product(*map(range, family.parameters))), np.uint64)
    else:
        parameters = enumerate_top_bits(family.parameters)  # The mixed keys differ in their last bit.
    draws = [family.columns(np.tile(words, (depth, 1)), np.array(keys, np.uint64), width) for words in parameters]
    return family, width, np.array(draws)


def enumerate_count_min(family, width, columns):
    """Return (probability, sketch) for each pattern of collisions in `columns`, under the declarations of `family`."""
    declarations = {"collision": family.collision, "independent_rows": family.independent_rows}
    sketches = []
    for pattern, count in Counter(map(tuple, columns[..., 0] != columns[..., 1])).items():
        fixed_family = create_fixed_family([[0, int(differs)] for differs in pattern], **declarations)
        sketch = add_counts(sk.CountMin(width, len(pattern), seed=0, family=fixed_family), [0, 1000])
        sketches.append((Fraction(count, len(columns)), sketch))
    return sketches


@pytest.mark.parametrize(
    ("name", "tightness"),
    [
        ("pair_multiply_shift", 0.95),
        ("double_hashing", 0.95),
        ("multiply_shift", 0.95),
        ("tabulation", 0.95),
        ("polynomial(2, 13)", 0.95),
        ("carter_wegman(13)", 0.4),
    ],
)
def test_printed_guarantee_is_nearly_tight_under_the_real_kernels(name, tightness):
    family, width, columns = enumerate_real_draws(name, 1)
    sketches, delta = enumerate_count_min(family, width, columns), 1.05 * family.collision_factor(width) / width
    assert_nearly_tight(partial(compute_failure, sketches, 0, 0), delta, tightness)


def test_printed_guarantee_takes_no_confidence_from_the_depth_of_double_hashing():
    sketches = enumerate_count_min(*enumerate_real_draws("double_hashing", 8))
    assert_nearly_tight(partial(compute_failure, sketches, 0, 0), 1.05 / 4, tightness=1 / 4 / 1.05 - 1e-9)


def test_seeds_draw_every_combination_of_the_parameters_of_two_rows():
    family = sk.families.polynomial(2, 3)
    assert len({sk.CountMin(3, 2, seed=seed, family=family).columns([0, 1]).tobytes() for seed in range(1000)}) == 3**4
    assert len({sk.CountMin(3, 2, seed=seed).columns([0, 1]).tobytes() for seed in range(1000)}) == 3**4
