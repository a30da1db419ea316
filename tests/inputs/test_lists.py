"""A list that is converted as a whole gives the results and errors of the conversion of each value."""

import datetime
import enum
import sys
from unittest import mock
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sketches as sk
from sketches.inputs.containers import BLOCK_SIZE, to_column
from sketches.inputs.keys import normalize_key
from sketches.inputs.weights import Weights, normalize_weight
from sketches.pipeline.compound import fingerprint_mixed
from sketches.pipeline.fingerprints import Fingerprinter
from sketches.temporal.times import normalize_time, parse_times

FINGERPRINTER = Fingerprinter(1)
NEW_YORK = ZoneInfo("America/New_York")
START = datetime.datetime(2021, 11, 7)  # New York repeats the hour from 01:00.


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2**40


class OverriddenInteger(np.int64):
    def __int__(self):
        return 7


class OverriddenDatetime(datetime.datetime):
    def utcoffset(self):
        return datetime.timedelta(hours=3)


class NaiveZone(datetime.tzinfo):
    def utcoffset(self, _):
        return None


def generate_numpy_times(scalar_type, units):
    ticks = st.integers(-2, 2) | st.integers(-(10**9), 10**9) | st.just("NaT")
    return st.builds(scalar_type, ticks, units)


def generate_timestamps(zones):
    near_fold = st.integers(0, 8 * 3600).map(lambda second: (1_636_243_200 + second) * 10**9)
    return st.builds(pd.Timestamp, st.integers(-9 * 10**18, 9 * 10**18) | near_fold, tz=zones)


DAY = datetime.timedelta(hours=23, minutes=59)
FIXED_ZONES = st.builds(datetime.timezone, st.timedeltas(-DAY, DAY))
ZONES = FIXED_ZONES | st.sampled_from([datetime.UTC, NEW_YORK, ZoneInfo("Europe/Dublin")])
UNITS = ["Y", "M", "W", "D", "25h", "s", "us", "ns", "ps"]
NAIVE = (
    st.datetimes()
    | st.datetimes(START, START + datetime.timedelta(hours=3))
    | st.sampled_from([datetime.datetime.min, datetime.datetime.max])
)


def generate_datetimes(zones):
    return st.builds(datetime.datetime.replace, NAIVE, tzinfo=zones, fold=st.integers(0, 1))


VALUES = {
    "int": st.integers(-(2**63) - 1, 2**64) | st.sampled_from([-1, 2**53 + 1, 2**63, 2**64]),
    "bool": st.booleans(),
    "float": st.floats(),
    "whole_float": st.integers(-(2**53), 2**53).map(float),
    **{dtype: st.from_type(np.dtype(dtype).type) for dtype in ("bool_", "int8", "int32", "int64", "uint64")},
    **{f"float{bits}": st.floats(width=bits).map(np.dtype(f"float{bits}").type) for bits in (16, 32, 64)},
    **{f"whole_{dtype}": st.integers(-2049, 2049).map(np.dtype(dtype).type) for dtype in ("float16", "float64")},
    "str_": (st.text() | st.sampled_from(["a\0", "\ud800"])).map(np.str_),
    "bytes_": (st.binary() | st.just(b"a\0")).map(np.bytes_),
    **{f"datetime64[{unit}]": generate_numpy_times(np.datetime64, st.just(unit)) for unit in UNITS},
    "datetime64": generate_numpy_times(np.datetime64, st.sampled_from(UNITS)),
    "timedelta64[ms]": generate_numpy_times(np.timedelta64, st.just("ms")),
    "timedelta64": generate_numpy_times(np.timedelta64, st.sampled_from(UNITS)),
    "date": st.dates(),
    "timedelta": st.timedeltas() | st.timedeltas(-DAY, DAY),
    "naive": generate_datetimes(st.none()),
    "utc": generate_datetimes(st.just(datetime.UTC)),
    "one_offset": generate_datetimes(st.just(datetime.timezone(-DAY))),
    "one_zone": generate_datetimes(st.just(NEW_YORK)),
    "aware": generate_datetimes(ZONES),
    "naive_and_aware": generate_datetimes(ZONES | st.sampled_from([None, NaiveZone()])),
    "timestamp": generate_timestamps(st.sampled_from([None, datetime.UTC, NEW_YORK, "dateutil/Europe/London"])),
    "timestamp[us]": generate_datetimes(st.none()).map(pd.Timestamp),
    "timestamp[s]": st.integers(-(10**12), 10**12).map(lambda second: pd.Timestamp(np.datetime64(second, "s"))),
    "int_subclass": st.sampled_from(Level),
    "numpy_subclass": st.integers(0, 9).map(OverriddenInteger),
    "datetime_subclass": st.builds(OverriddenDatetime, st.integers(1, 9999), st.just(1), st.just(1)),
}
ANY_VALUE = st.one_of(*VALUES.values(), st.sampled_from([None, pd.NaT, "1", b"1"]))
LISTS = {name: st.lists(values, min_size=1, max_size=5) for name, values in VALUES.items()}
LISTS["mixed"] = st.lists(ANY_VALUE, min_size=1, max_size=3)
LISTS["mixed_numbers"] = st.lists(st.sampled_from([2**53 + 1, 1.0, True, np.uint64(2**63), np.int8(-1)]), min_size=1)
LISTS["tuples"] = st.lists(st.tuples(VALUES["int32"], VALUES["aware"], st.text()), min_size=1, max_size=3)
parametrize_lists = pytest.mark.parametrize("name", LISTS)


def get_outcome(function):
    try:
        return function()
    except (TypeError, ValueError, OverflowError) as error:
        return type(error), str(error), repr(getattr(error, "value", None))


def convert_each(function, values, *arguments):
    return [function(value, *arguments, position) for position, value in enumerate(values)]


def draw_container(data, values):
    return data.draw(st.sampled_from([list, tuple, lambda items: np.fromiter(items, object)]))(values)


@parametrize_lists
@given(data=st.data())
def test_keys_match_the_conversion_of_each_key(name, data):
    keys = data.draw(LISTS[name])
    container = draw_container(data, keys)

    def fingerprint_together():
        (block,) = FINGERPRINTER.blocks(to_column(container))
        return block.fingerprints.tolist(), block.kinds, block.longest, repr(block.keys(range(len(keys))))

    def fingerprint_each():
        normalized = convert_each(normalize_key, keys)
        with mock.patch("sketches.pipeline.fingerprints.list_to_array", return_value=None):
            fingerprints, kinds, longest = fingerprint_mixed(FINGERPRINTER, normalized)
        return fingerprints.tolist(), kinds, longest, repr(normalized)

    assert get_outcome(fingerprint_together) == get_outcome(fingerprint_each)


@parametrize_lists
@given(data=st.data(), fractional=st.booleans())
def test_weights_match_the_conversion_of_each_weight(name, data, fractional):
    weights = data.draw(LISTS[name])
    container = draw_container(data, weights)
    actual = get_outcome(lambda: Weights(container, len(weights), fractional).to_array().tolist())
    assert actual == get_outcome(lambda: convert_each(normalize_weight, weights, fractional))


@parametrize_lists
@given(data=st.data(), dated=st.booleans())
def test_times_match_the_conversion_of_each_time(name, data, dated):
    values = data.draw(LISTS[name])
    container = draw_container(data, values)

    def parse_together():
        times = parse_times(container, len(values), dated)
        return list(map(times.to_exact, times.ticks))

    assert get_outcome(parse_together) == get_outcome(lambda: convert_each(normalize_time, values, dated))


def test_an_error_in_a_later_block_has_its_position_and_counts_nothing():
    sketch = sk.CountMin(64, 2, seed=1)
    with pytest.raises(ValueError, match=f"position {BLOCK_SIZE + 1}"):
        sketch.update([np.float64(1)] * (BLOCK_SIZE + 1) + [np.float64("nan")])
    assert sketch[1] == 0


def count_python_calls(function):
    function()  # Compiles the kernels.
    events, previous = [], sys.getprofile()
    sys.setprofile(lambda _frame, event, _argument: events.append(event))
    try:
        function()
    finally:
        sys.setprofile(previous)
    return events.count("call")


NUMBERS = [np.int64(1), np.int32(1), np.uint64(1), np.float64(1), np.True_, 1.0, True]
DATETIMES = [
    START,
    START.date(),
    START.replace(tzinfo=datetime.UTC),
    START.replace(tzinfo=NEW_YORK),
    np.datetime64(START),
    pd.Timestamp(START) + pd.Timedelta(1),
    pd.Timestamp(START, tz=NEW_YORK),
]
SIZE = 10_000


@pytest.mark.parametrize("container", [list, iter, lambda items: np.fromiter(items, object)])
@pytest.mark.parametrize(
    "key", [*NUMBERS, *DATETIMES, DAY, np.str_("a"), np.bytes_(b"a"), (np.int8(1), START)], ids=repr
)
def test_no_python_function_is_called_per_key(key, container):
    sketch = sk.CountMin(64, 2, seed=1)
    assert count_python_calls(lambda: sketch.update(container([key] * SIZE))) < SIZE / 10
    assert count_python_calls(lambda: sketch.estimate(container([key] * SIZE))) < SIZE / 10
    assert sketch[key] == 2 * SIZE


@pytest.mark.parametrize("weight", NUMBERS, ids=repr)
def test_no_python_function_is_called_per_weight(weight):
    assert count_python_calls(lambda: Weights([weight] * SIZE, SIZE)) < SIZE / 10


@pytest.mark.parametrize("time", DATETIMES, ids=repr)
def test_no_python_function_is_called_per_time(time):
    assert count_python_calls(lambda: parse_times([time] * SIZE, SIZE, True)) < SIZE / 10
