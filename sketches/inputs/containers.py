"""Conversion of containers to columns: a list, a range, a 1-D ndarray, an Arrow ChunkedArray, or a MultiColumn.

No library is imported to recognize its types: a caller that passes one of its objects has imported it already.
"""

import array
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from itertools import count, islice
from typing import Any, cast

import numpy as np
lazy import pyarrow as pa

from ..core.jit import Array
from ..runtime.errors import Argument, InvalidTypeError, InvalidValueError
from ..runtime.formatting import format_value
from .keys import MAX_PARTS, create_missing_value_error
from .labels import check_alignment, check_not_aggregated, check_not_value_counts, is_pandas, is_unordered
from .lists import list_to_array
lazy from . import arrow
lazy from .logical_types import normalize_arrow_column

type Column = Any
BLOCK_SIZE = 32_768  # Keys per pass through the stages: amortizes Python's overhead and still fits in cache.


class Updates:
    """Keys together with their weights."""

    keys: Column
    weights: Column | None
    normalization: Any = None  # As in `Batches`.


class Batches:
    """A source that yields whole batches, as a file does. `update` counts one after another."""

    normalization: Any = None  # The KeyNormalization that was applied to the keys, which the sketch then stores.

    def __iter__(self) -> Iterator[Updates]:
        raise NotImplementedError


class MultiColumn:
    """Several columns of one length, whose rows are the keys."""

    def __init__(self, columns: list[Column]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, rows: slice) -> MultiColumn:
        return MultiColumn([column[rows] for column in self.columns])


def to_column(values: Any, role: str = "key") -> Column | None:
    """Convert a container to a column, without a copy where possible.

    Args:
        values: The container. A table of keys becomes a `MultiColumn`.
        role: The role of the values, such as "key", "weight" or "time".

    Returns:
        The column, or None for an iterable of unknown length.

    Raises:
        InvalidTypeError: `values` is one value, an open file or aggregated counts, or has an unsupported type.
        InvalidValueError: `values` has the wrong shape.
    """
    if type(values) in (list, range, MultiColumn) or (type(values) is np.ndarray and values.ndim == 1):
        return values
    if isinstance(values, np.ndarray):
        return _convert_numpy(values, role)
    if role == "key":
        if is_pandas(values, "Series", "DataFrame"):
            check_not_aggregated(values)
        if (named_columns := _get_named_columns(values)) is not None:
            return _convert_table(named_columns)
    if isinstance(values, str | bytes | bytearray) or not isinstance(values, Iterable):
        raise InvalidTypeError(
            f"expected a batch of {role}s, not the single value {format_value(values)}; "
            "for one key use sketch.add(key, weight) or sketch[key]"
        )
    if getattr(values, "ndim", 1) != 1 or hasattr(type(values), "columns"):
        raise InvalidTypeError(
            f"expected one column of {role}s, not a {type(values).__name__}; select the column first"
        )
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(values, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray):
        return _convert_pandas(values, role, pandas)
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        return _convert_arrow(values, role)
    if hasattr(values, "__array__") or isinstance(values, array.array | memoryview):
        return _convert_numpy(np.asarray(values), role)
    if hasattr(values, "readline"):
        raise InvalidTypeError(
            f"expected {role}s, not an open file, whose lines end in line breaks; "
            "use read_stream(path) or file.read().splitlines()"
        )
    return list(values) if isinstance(values, Sequence | Set | Mapping | ValuesView) else None


def _get_named_columns(table: Any) -> list[tuple[Any, Any]] | None:
    """Return the names and columns of a pandas, polars or Arrow table, or None for anything else."""
    library = type(table).__module__.partition(".")[0]
    if library == "pyarrow" and hasattr(table, "column_names"):
        fields_and_columns = zip(table.schema, table.columns, strict=True)
        return [(field.name, normalize_arrow_column(column, field=field)) for field, column in fields_and_columns]
    if library == "polars" and hasattr(table, "get_columns"):
        return [(column.name, column) for column in table.get_columns()]
    if is_pandas(table, "MultiIndex"):
        return [(None, table.get_level_values(level)) for level in range(table.nlevels)]
    return [(name, column.array) for name, column in table.items()] if is_pandas(table, "DataFrame") else None


def _convert_table(named_columns: list[tuple[Any, Any]]) -> Column:
    if not 0 < len(named_columns) <= MAX_PARTS:
        raise InvalidValueError(f"a table of keys needs 1 to {MAX_PARTS} columns, not {len(named_columns)}")
    check_not_value_counts([name for name, _ in named_columns])
    columns = [to_column(column) for _, column in named_columns]
    return columns[0] if len(columns) == 1 else MultiColumn(columns)


def _convert_numpy(values: Any, role: str) -> Column:
    if values.ndim != 1:
        raise InvalidValueError(
            f"{role}s must have one dimension, not shape {values.shape}; flatten them with .ravel()"
        )
    if type(values) is not np.ndarray and np.ma.is_masked(values):
        raise create_missing_value_error(role, int(values.mask.argmax()))
    return np.asarray(values)


def _convert_pandas(values: Any, role: str, pandas: Any) -> Column:
    dtype = values.dtype
    if isinstance(values, pandas.arrays.NumpyExtensionArray) or isinstance(dtype, np.dtype | pandas.SparseDtype):
        return np.asarray(values)
    if isinstance(dtype, pandas.CategoricalDtype):
        has_arrow_form = dtype.categories.dtype != object  # Arrow cannot hold categories of mixed types.
    else:
        has_arrow_form = isinstance(dtype, pandas.DatetimeTZDtype) or hasattr(
            getattr(values, "array", values), "__arrow_array__"
        )
    if has_arrow_form:
        with suppress(UnicodeEncodeError):  # A lone surrogate, which is refused later, with its position.
            return _convert_arrow(pa.array(values), role)
    return list(values)


def _convert_arrow(values: Any, role: str) -> Column:
    if isinstance(values, pa.ChunkedArray):
        return normalize_arrow_column(values, role)
    polars_type = type(getattr(values, "dtype", None)).__name__
    if polars_type in ("Object", "Int128", "UInt128"):
        return list(values)  # polars exports these as bare pointers, or not at all.
    if polars_type == "Extension":  # Only a table's schema carries the name of a type that Arrow does not know.
        table = pa.table(values.to_frame())
        return normalize_arrow_column(table.column(0), role, field=table.field(0))
    chunks = values if hasattr(values, "__arrow_c_stream__") else [pa.array(values)]
    return normalize_arrow_column(pa.chunked_array(chunks), role)


def range_to_array(numbers: range) -> Any:
    """Convert a range to int64, or to objects if int64 arithmetic could overflow."""
    if max(abs(numbers.start), abs(numbers.stop), abs(numbers.step)) < 2**62:
        return np.arange(len(numbers)) * numbers.step + numbers.start
    return np.array(numbers, object)


def column_to_array(column: Column) -> Array | None:
    """Convert a column without nulls to NumPy, or return None if its objects have no lossless common dtype."""
    if isinstance(column, list):
        return list_to_array(column)
    array: Array = range_to_array(column) if isinstance(column, range) else np.asarray(column)
    return list_to_array(array.tolist()) if array.dtype == object else array


def take_values(column: Column, positions: Any) -> list[Any]:
    """Return the values at an array of integer positions."""
    if isinstance(column, list | range):
        return list(map(column.__getitem__, positions.tolist()))
    if isinstance(column, MultiColumn):
        return list(zip(*(take_values(part, positions) for part in column.columns), strict=True))
    if isinstance(column, np.ndarray):
        return to_list(column[positions])
    return arrow.take_values(column, positions)


def to_list(column: Column) -> list[Any]:
    """Return a column's values as objects. Times stay times, and narrow floats keep their width."""
    if isinstance(column, MultiColumn):
        return list(zip(*map(to_list, column.columns), strict=True))
    if isinstance(column, np.ndarray):
        if column.dtype.names:
            return to_list(MultiColumn([column[name] for name in column.dtype.names]))
        return list(column) if column.dtype.char in "mMef" else column.tolist()
    return arrow.to_list(column) if hasattr(column, "to_pylist") else list(column)


def split_keys_and_weights(keys: Any, weights: Any) -> tuple[Any, Any]:
    """Separate the keys and weights of a mapping or of `Updates`, and check that any others are aligned."""
    if type(keys) is list or not isinstance(keys, Mapping | Updates):
        if weights is None:
            return keys, weights
        check_alignment(keys, weights, "weight")
        # If `weights` is a separate Series, numeric `keys` are not aggregated counts, so their index is dropped.
        has_weight_column = (
            is_pandas(weights, "Series") and weights is not keys and is_pandas(keys, "Series", "DataFrame")
        )
        return cast(Any, keys).reset_index(drop=True) if has_weight_column else keys, weights
    if weights is not None:
        raise InvalidTypeError(
            t"a {type(keys).__name__} has its own weights; do not pass {Argument('weights')} as well"
        )
    return (keys.keys, keys.weights) if isinstance(keys, Updates) else (list(keys), list(keys.values()))


def to_weight_column(weights: Any, size: int) -> Column:
    """Convert weights to a column. At most `size + 1` values of an iterator are read, to detect a surplus."""
    column = validate_weight_order(weights)
    return list(islice(weights, size + 1)) if column is None else column


def validate_weight_order(weights: Any) -> Column | None:
    """Like `to_column`, but refuse a container whose order is not that of the keys."""
    if type(weights) not in (list, np.ndarray) and (isinstance(weights, Mapping) or is_unordered(weights)):
        raise InvalidTypeError(
            t"{Argument('weights')} must be in the order of the keys, not a {type(weights).__name__}"
        )
    return to_column(weights, "weight")


def iterate_blocks(keys: Iterable[Any], weights: Any = None) -> Iterator[tuple[list[Any], Any]]:
    """Split an iterator into lists. If it raises, the keys read so far are yielded before the error propagates."""
    keys = iter(keys)
    is_scalar = weights is None or np.isscalar(weights)
    column = None if is_scalar else validate_weight_order(weights)
    weight_iterator = iter(weights if column is None and not is_scalar else ())
    for start in count(0, BLOCK_SIZE):
        block: list[Any] = []
        failure = None
        try:
            block.extend(islice(keys, BLOCK_SIZE))
        except BaseException as error:
            failure = error
        is_last = len(block) < BLOCK_SIZE
        # One extra weight is read at the end, so that a surplus is detected.
        weight_count = len(block) + (is_last and failure is None)
        if is_scalar:
            yield block, weights
        elif column is None:
            yield block, list(islice(weight_iterator, weight_count))
        else:
            yield block, column[start : start + weight_count]
        if failure is not None:
            raise failure
        if is_last:
            return
