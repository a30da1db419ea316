from functools import partial, reduce
from operator import xor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketches.core import carryless, hashes, permuted, signs
from tests import oracles
from tests.factories import words

widths = st.integers(1, 2**31) | st.sampled_from([1, 2, 64, 2**31])
word_lists = st.lists(words, max_size=20)
as_words = partial(np.array, dtype=np.uint64)


def parameter_rows(count, elements=words):
    return st.lists(st.lists(elements, min_size=count, max_size=count), min_size=1, max_size=4)


@pytest.mark.parametrize(("name", "count"), [("pair_multiply_shift", 3), ("multiply_shift", 1)])
@given(st.data(), word_lists, widths)
def test_multiplying_families_match_the_oracle(name, count, data, keys, width):
    rows = data.draw(parameter_rows(count))
    actual = getattr(hashes, name)(as_words(rows), as_words(keys), width)
    assert actual.tolist() == [[getattr(oracles, name)(row, key, width) for key in keys] for row in rows]


@pytest.mark.parametrize("size", [1023, 1024, 1025, 2500])
def test_pair_multiply_shift_matches_the_oracle_across_tiles(size):
    rows, keys = [oracles.random_words(row, "row", 3) for row in range(2)], oracles.random_words(0, "keys", size)
    actual = hashes.pair_multiply_shift(as_words(rows), as_words(keys), 1000)
    assert actual.tolist() == [[oracles.pair_multiply_shift(row, key, 1000) for key in keys] for row in rows]


@given(parameter_rows(4), st.lists(words, max_size=40), widths | st.integers(1, 2**14 + 1))
def test_default_family_matches_the_oracle(rows, keys, width):
    actual = permuted.permuted_multiply_shift(as_words(rows), as_words(keys), width)
    assert actual.tolist() == [[oracles.permuted_multiply_shift(row, key, width) for key in keys] for row in rows]


@pytest.mark.parametrize("width", [1, 64, 1000, 2**14, 2**14 + 1, 2**31])
@pytest.mark.parametrize("size", [511, 512, 513, 1100])
def test_default_family_matches_the_oracle_across_tiles(size, width):
    secrets, keys = (1, 1, 2), oracles.random_words(0, "keys", 2 * size)
    rows = [[secret, *oracles.random_words(row, "row", 3)] for row, secret in enumerate(secrets)]
    actual = permuted.permuted_multiply_shift(as_words(rows), as_words(keys)[::2], width)
    assert actual.tolist() == [[oracles.permuted_multiply_shift(row, key, width) for key in keys[::2]] for row in rows]


@given(word_lists, widths)
def test_tabulation_matches_the_oracle(keys, width):
    rows = [oracles.random_words(row, "row", 2048) for row in range(2)]
    actual = hashes.tabulation(as_words(rows), as_words(keys), width)
    assert actual.tolist() == [[oracles.tabulation(row, key, width) for key in keys] for row in rows]


@given(parameter_rows(6), word_lists, widths)
def test_double_hashing_matches_the_oracle(rows, keys, width):
    actual = hashes.double_hashing(as_words(rows), as_words(keys), width)
    assert actual.tolist() == [[oracles.double_hashing(rows[0], x, width, r) for x in keys] for r in range(len(rows))]


@pytest.mark.parametrize("prime", [13, 2**31 - 1, 2**32 - 5, 2**61 - 1])
@given(st.data(), st.integers(2, 5), widths)
def test_polynomial_is_exact(prime, data, terms, width):
    residues = st.integers(0, prime - 1) | st.just(prime - 1)
    rows, keys = data.draw(parameter_rows(terms, residues)), data.draw(st.lists(residues, max_size=10))
    actual = hashes.polynomial(as_words(rows), as_words(keys), width, prime)
    assert actual.tolist() == [[oracles.polynomial(row, key, width, prime) for key in keys] for row in rows]


def test_cube_matches_schoolbook_field_arithmetic():
    sparse = [1 << high | 1 << low for high in range(64) for low in range(0, 64, 9)]
    dense = [word ^ 2**64 - 1 for word in [0, *sparse]]  # The most carries.
    keys = [0, *sparse, *dense, *oracles.random_words(0, "cubes", 300)]
    assert [signs.compute_cube(np.uint64(key)) for key in keys] == [oracles.cube(key) for key in keys]


@given(words, words)
def test_both_polynomial_products_match_the_schoolbook_one(left, right):
    expected = divmod(reduce(xor, (left << bit for bit in range(64) if right >> bit & 1), 0), 2**64)
    for multiply in (carryless.multiply_polynomials, carryless.multiply_portably):
        assert multiply(np.uint64(left), np.uint64(right)) == expected


@pytest.mark.parametrize("size", [255, 256, 257, 600])
def test_signs_match_the_oracle_across_tiles(size):
    rows, keys = [oracles.random_words(row, "row", 3) for row in range(2)], oracles.random_words(0, "keys", size)
    actual = signs.compute_signs(as_words(rows), as_words(keys))
    assert actual.tolist() == [[oracles.sign(row, key) for key in keys] for row in rows]


@given(parameter_rows(3), word_lists)
def test_signs_match_the_oracle(rows, keys):
    actual = signs.compute_signs(as_words(rows), as_words(keys))
    assert actual.tolist() == [[oracles.sign(row, key) for key in keys] for row in rows]
