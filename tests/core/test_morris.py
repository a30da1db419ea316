import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketches.core import morris, packed
from sketches.theory.morris import compute_scale
from tests import oracles

each_bit_width = pytest.mark.parametrize("bits", range(4, 17))
KEY = np.uint64(2**63 + 12345)


def get_register_values(bits):
    """Triangular numbers, which floats hold exactly, so that the oracle's fractions and the kernel must agree."""
    return np.arange(2.0**bits).cumsum()


def pack_registers(registers, bits):
    return np.frombuffer(oracles.pack(registers, bits) + bytes(packed.PADDING_BYTES), np.uint8).copy()


@each_bit_width
def test_registers_are_read_and_changed_without_touching_their_neighbours(bits):
    rng = np.random.default_rng(bits)
    registers = rng.integers(0, 2**bits, 18).tolist()
    array = pack_registers(registers, bits)
    for index in rng.permutation(18).tolist():
        for value in (2**bits - 1, 0, int(rng.integers(2**bits))):
            packed.add_to_register(array.ctypes.data, bits, index, value - registers[index])
            registers[index] = value
            assert array.tolist() == pack_registers(registers, bits).tolist()
    assert packed.unpack_registers(array, bits, 18).tolist() == registers
    columns = rng.integers(0, 9, (2, 300), np.uint32)
    expected = get_register_values(bits)[np.take_along_axis(np.reshape(registers, (2, 9)), columns, axis=1)]
    assert np.array_equal(packed.gather_values(array, bits, 9, columns, get_register_values(bits)), expected)


@pytest.mark.parametrize("register", range(16))
def test_rounding_matches_the_oracle_and_has_no_bias(register):
    values, tosses = get_register_values(4), np.arange(0.5, 16) / 16
    for amount in range(125):
        for toss in (0.0, 0.375, 1 - 2**-40):
            expected = oracles.morris_advance(values.tolist(), register, amount, toss)
            assert morris.advance_register(values, register, float(amount), toss) == expected
        mean = np.mean([values[morris.advance_register(values, register, float(amount), toss)] for toss in tosses])
        assert mean == pytest.approx(min(values[register] + amount, values[-1]), abs=15 / 32)


@pytest.mark.parametrize("bits", [4, 5, 7, 8])
def test_both_rules_match_the_oracle(bits):
    rng, values, first = np.random.default_rng(bits), get_register_values(bits).tolist(), 1000
    columns, weights = rng.integers(0, 37, (3, 300), np.uint32), rng.choice([0, 1, 1, 2, 40], 300)

    def advance(register, weight, ordinal):
        return oracles.morris_advance(values, register, int(weight), oracles.coin(int(KEY), ordinal))

    independent = [[0] * 37 for _ in range(3)]
    for (row, i), column in np.ndenumerate(columns):
        independent[row][column] = advance(independent[row][column], weights[i], (first + i) * 3 + row)
    conservative = oracles.conservative_table(37, columns, weights, lambda x, weight, i: advance(x, weight, first + i))
    for rule, expected in ((morris.add_independently, independent), (morris.add_conservatively, conservative)):
        array = pack_registers([0] * 111, bits)
        rule(array, bits, 37, get_register_values(bits), columns, weights, (KEY, first), None)
        assert packed.unpack_registers(array, bits, 111).reshape(3, 37).tolist() == expected


@pytest.mark.parametrize(("bits", "max_count"), [(4, 100), (8, 2**32), (8, 200), (11, 2**32), (16, 2**32), (16, 2**64)])
def test_unit_weights_give_the_registers_of_the_general_rule(bits, max_count):
    values, columns = (
        compute_scale(bits, max_count)[1],
        np.random.default_rng(bits).integers(0, 5, (3, 2000), np.uint32),
    )
    actual, expected = (pack_registers([0, 1, 2 ** (bits - 1), 2**bits - 2, 2**bits - 1] * 3, bits) for _ in range(2))
    morris.increment_independently(actual, bits, 5, morris.compute_thresholds(values), columns, (KEY, 9))
    morris.add_independently(expected, bits, 5, values, columns, np.ones(2000, np.int64), (KEY, 9), None)
    assert actual.tolist() == expected.tolist()


def test_thresholds_are_the_first_coins_that_do_not_advance():
    values = compute_scale(8, 2**32)[1]
    for register, threshold in enumerate(morris.compute_thresholds(values)[1:-1].tolist(), 1):
        advanced = [
            morris.advance_register(values, register, 1.0, coin * 2.0**-53) for coin in (threshold - 1, threshold)
        ]
        assert advanced == [register + 1, register]


@given(st.lists(st.tuples(st.integers(0, 31), st.integers(0, 31)), min_size=1), st.booleans())
def test_merge_adds_the_smaller_value_to_the_larger_register(pairs, one_coin):
    left, right = (pack_registers(registers, 5) for registers in zip(*pairs, strict=True))
    morris.merge_registers(left, right, 5, len(pairs), get_register_values(5), KEY, one_coin)
    values = get_register_values(5).tolist()
    assert packed.unpack_registers(left, 5, len(pairs)).tolist() == [
        oracles.morris_advance(values, max(pair), values[min(pair)], oracles.coin(int(KEY), 0 if one_coin else index))
        for index, pair in enumerate(pairs)
    ]
