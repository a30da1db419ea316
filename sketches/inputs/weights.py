"""Validation and exact summation of weights, before anything is counted."""

import math
import sys
from collections.abc import Iterator
from itertools import islice
from string.templatelib import Template
from typing import Any
lazy import decimal

import numpy as np

from ..core.jit import Array
from ..core.sums import sum_by_sign
from ..runtime.errors import Argument, CounterOverflowError, InvalidTypeError, InvalidValueError, Position
from ..runtime.totals import Number
from .containers import BLOCK_SIZE, column_to_array, to_list, validate_weight_order
from .keys import (
    create_missing_value_error,
    create_rounded_float_error,
    describe_value,
    find_first_inexact,
    get_exact_float_limit,
    is_missing,
)

MAX_TOTAL = 2**63 - 1
_ONES = (np.ones(BLOCK_SIZE, np.int64), np.ones(BLOCK_SIZE, np.float64))


def normalize_weight(weight: Any, fractional: bool, position: int | None = None) -> Number:
    """Convert a value to the Python number that it represents.

    Args:
        weight: An integer, a float or a Decimal.
        fractional: Whether the sketch has float cells. The result is then a float, and otherwise an int.
        position: The index that an error reports.

    Raises:
        InvalidTypeError: The value is not a number.
        InvalidValueError: It is missing or not finite; or, unless `fractional`, not whole or possibly rounded.
        CounterOverflowError: It is beyond the range of the totals.
    """
    if type(weight) is int and not fractional and abs(weight) <= MAX_TOTAL:
        return weight
    if isinstance(weight, int | np.integer | np.bool_) and not isinstance(weight, np.timedelta64):
        weight = int(weight)
    elif is_missing(weight):
        raise create_missing_value_error("weight", position)
    elif not isinstance(weight, float | np.floating) and not isinstance(weight, decimal.Decimal):
        raise InvalidTypeError(
            t"{describe_value('weight', weight, position)} is a {type(weight).__name__}, not a number", value=weight
        )
    elif weight != weight:
        raise create_missing_value_error("weight (NaN)", position)
    elif weight in (math.inf, -math.inf):
        raise InvalidValueError(t"the weight{Position(position)} is infinite", value=weight)
    elif isinstance(weight, float | np.floating):
        if fractional:
            return float(weight)
        if abs(float(weight)) >= get_exact_float_limit(weight):
            raise create_rounded_float_error("weight", weight, position)
        weight = weight.item() if isinstance(weight, np.floating) else weight
    limit, limit_name = (sys.float_info.max, "the range of float64") if fractional else (MAX_TOTAL, "2^63-1")
    if not -limit <= weight <= limit:
        raise CounterOverflowError(t"{describe_value('weight', weight, position)} is beyond {limit_name}", value=weight)
    if not fractional and weight != int(weight):
        raise InvalidValueError(
            t"{describe_value('weight', weight, position)} is not an integer; fractions need a sketch with "
            t"{Argument('dtype', 'float64')} and {Argument('model', 'general_turnstile')}",
            parameter="weights",
            value=weight,
        )
    return float(weight) if fractional else int(weight)


def omit_unit_weights(weights: Array) -> Array | None:
    """Return None for a block of a batch without weights, so that a kernel need not read them."""
    return None if weights.base is _ONES[0] else weights


def sum_magnitudes(weights: Array) -> Number:
    """Return the sum of the absolute values of a block's weights."""
    return weights.size if omit_unit_weights(weights) is None else np.abs(weights).sum().item()


class Weights:
    """One weight for each of `size` keys, with the sums of the additions and of the removals.

    `values` is a column, one number for all keys, or None for ones. Blocks are converted on demand, so an
    array of any dtype is never copied whole.
    """

    __slots__ = ("_objects", "_offset", "_ones", "added", "removed", "size", "values")

    def __init__(self, values: Any, size: int, fractional: bool = False, offset: int = 0) -> None:
        self.size, self._offset = size, offset
        self._ones = _ONES[fractional]
        self.values: Array | None = None
        self._objects: Any = None  # The caller's own objects, if any, for an error to report.
        self.added: Number = size
        self.removed: Number = 0
        if values is not None:
            self.values = self._convert_to_array(values, fractional)
            self.added = 0
            for start in range(0, size, BLOCK_SIZE):
                _, added, removed = self.get_block(start, min(BLOCK_SIZE, size - start))
                self.added += added
                self.removed += removed

    def _convert_to_array(self, values: Any, fractional: bool) -> Array:
        if np.isscalar(values):
            return np.broadcast_to(normalize_weight(values, fractional), self.size)
        column = validate_weight_order(values)
        if column is None:
            column = self._read_iterator(iter(values), fractional)
        if len(column) != self.size:
            qualifier = "at least " if len(column) > self.size else ""
            raise InvalidValueError(
                f"there are {qualifier}{self._offset + len(column)} weights for {self._offset + self.size} keys",
                parameter="weights",
            )
        if getattr(column, "null_count", 0):
            return self._normalize_each(to_list(column), 0)
        if isinstance(column, list) or (isinstance(column, np.ndarray) and column.dtype == object):
            self._objects = column
        array = column_to_array(column)
        return self._normalize_each(to_list(column), 0) if array is None or array.dtype.kind not in "biuf" else array

    def _read_iterator(self, values: Iterator[Any], fractional: bool) -> Array:
        """Read only far enough to detect a surplus, since an iterator may be infinite."""
        collected, count = np.empty(self.size + 1, self._ones.dtype), 0
        while block := list(islice(values, min(BLOCK_SIZE, collected.size - count))):
            collected[count : count + len(block)] = Weights(
                block, len(block), fractional, self._offset + count
            ).to_array()
            count += len(block)
        return collected[:count]

    def _normalize_each(self, values: list[Any], start: int) -> Array:
        fractional, first = self._ones.dtype.kind == "f", self._offset + start
        return np.array(
            [normalize_weight(value, fractional, i) for i, value in enumerate(values, first)], self._ones.dtype
        )

    def get_block(self, start: int, count: int) -> tuple[Array, Number, Number]:
        """Return up to BLOCK_SIZE weights as int64 or float64, with the sums of their additions and their removals."""
        if self.values is None:
            return self._ones[:count], count, 0
        fractional = self._ones.dtype.kind == "f"
        values = self.values[start : start + count]
        if values.dtype.kind == "f":
            is_valid = np.isfinite(values).all() if fractional else find_first_inexact(values) is None
        else:
            is_valid = fractional or values.dtype.kind != "u" or values.max() <= MAX_TOTAL
        if is_valid:
            values = np.ascontiguousarray(values, self._ones.dtype)
        else:
            source = values if self._objects is None else self._objects[start : start + count]
            values = self._normalize_each(to_list(source), start)
        if fractional:
            with np.errstate(over="ignore"):
                return values, float(values.clip(min=0).sum()), abs(float(values.clip(max=0).sum()))
        added_high, added_low, removed_high, removed_low = sum_by_sign(values)
        return values, (added_high << 32) + added_low, (removed_high << 32) + removed_low

    def to_array(self) -> Array:
        """Return all the weights as a new int64 or float64 array."""
        return np.ones(self.size, self._ones.dtype) if self.values is None else self.values.astype(self._ones.dtype)

    def describe_first_removal(self) -> Template:
        """Describe the first negative weight, for an error message."""
        values = self.to_array()
        index = int((values < 0).argmax())
        return t"{describe_value('weight', values[index], self._offset + index)} is negative"
