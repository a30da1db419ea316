"""The storage of a table sketch: plain counters that never wrap, or bit-packed registers."""

from abc import ABC, abstractmethod
from functools import cache, partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ..core import cells, packed
from ..core.jit import Array
from ..inputs.weights import MAX_TOTAL, sum_magnitudes
from ..models import Model
from ..pipeline.families import MAX_COLUMNS
from ..runtime.allocation import allocate_array, get_read_only_view
from ..runtime.errors import Argument, CounterOverflowError, InvalidValueError
from ..runtime.totals import Number, Totals
from ..runtime.transactions import Write
from ..runtime.validation import validate_choice, validate_integer
from ..theory.sizing import MAX_ROWS

CELL_TYPES = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float64")


class CellArray(ABC):
    """`depth` rows of `width` cells.

    Attributes:
        values: The array that kernels write to, and that files hold.
        safe_gross: No cell can overflow until the sum of absolute weights exceeds this.
        is_additive: Whether a merge is exactly the sum of the two arrays.
        saturation_value: The value at which cells stop, or None.
    """

    values: Array
    safe_gross, fractional, is_additive = MAX_TOTAL, False, False
    saturation_value: int | None = None

    def __init__(self, width: int, depth: int) -> None:
        self.width = validate_integer("width", width, 1, MAX_COLUMNS)
        self.depth = validate_integer("depth", depth, 1, MAX_ROWS)

    @abstractmethod
    def get_table(self) -> Array:
        """Return the cells, read-only, with one row for each hash function."""

    def gather(self, columns: Array) -> Array:
        """Return cells[depth, n] as counts."""
        return cells.gather_cells(self.values, columns, None)

    def select_cells(self, columns: Array) -> Any:
        """Return an index into `values` that covers what updates of these columns can change."""
        return np.arange(self.depth)[:, None], columns

    def get_params(self) -> dict[str, Any]:
        return {}


@cache
def _parse_cell_type(dtype: np.dtype[Any]) -> tuple[str, tuple[int, int] | None]:
    """Return the name, and the range of a narrow type. A 64-bit cell cannot overflow before the totals do."""
    name = validate_choice("dtype", dtype.name, CELL_TYPES)
    return name, None if name.endswith("64") else (int(np.iinfo(name).min), int(np.iinfo(name).max))


class CounterArray(CellArray):
    """Cells that are NumPy numbers and merge by addition.

    Args:
        model: The model of the stream that reaches the cells.
        overflow: "raise" or "saturate". Omitted for a sketch without that parameter.
        table_count: The number of tables that lie side by side in each row of `values`.
    """

    def __init__(
        self, width: int, depth: int, dtype: DTypeLike, model: Model, overflow: Any = ..., table_count: int = 1
    ) -> None:
        super().__init__(width, depth)
        self.dtype, self.limits = _parse_cell_type(np.dtype(dtype))
        self._overflow, self._table_count, self.fractional = overflow, table_count, self.dtype == "float64"
        self._can_saturate = model is Model.CASH_REGISTER and overflow is not ...
        if self.fractional and model is not Model.GENERAL_TURNSTILE:
            required = Argument("model", Model.GENERAL_TURNSTILE.value)
            raise InvalidValueError(t"{Argument('dtype', self.dtype)} needs {required}: rounding breaks an upper bound")
        if self.dtype.startswith("u") and model is not Model.CASH_REGISTER and table_count == 1:
            raise InvalidValueError(
                t"{Argument('dtype', self.dtype)} cannot hold the negative cells of the {model.words} model"
            )
        if overflow is not ... and validate_choice("overflow", overflow, ("raise", "saturate")) == "saturate":
            if not self._can_saturate or self.limits is None:
                raise InvalidValueError(
                    t"{Argument('overflow', overflow)} needs the cash register model and cells of 32 bits or fewer"
                )
            self.saturation_value = self.limits[1]
        elif self.limits is not None:
            self.safe_gross = self.limits[1]
        self.is_additive = not self.fractional and not self.saturation_value
        # No count reaches 2^63, so uint64 cells are stored as int64, which kernels can mix with signed weights.
        self.values = allocate_array((self.depth, table_count * self.width), self.dtype.replace("uint64", "int64"))

    def get_table(self) -> Array:
        return get_read_only_view(self.values.view(self.dtype))

    def select_cells(self, columns: Array) -> Any:
        return np.arange(self.depth)[:, None], columns + self.width * np.arange(self._table_count)[:, None, None]

    def get_params(self) -> dict[str, Any]:
        return {"dtype": self.dtype} | ({} if self._overflow is ... else {"overflow": self._overflow})

    @property
    def saturation_limits(self) -> tuple[int, int] | None:
        """The limits of updates that are certain to be accepted."""
        return self.limits if self.saturation_value else None

    def get_wide_values(self) -> Array:
        """Return `values`, or an int64 copy of narrow ones."""
        return self.values if self.limits is None else self.values.astype(np.int64)

    def prepare_write(self, kernel: Any, arguments: tuple[Any, ...], totals: Totals, weights: Array) -> Write:
        """Return the call `kernel(values, *arguments, limits)`, which raises if it must clip and cannot saturate.

        While the totals so far show that `weights` fit, the kernel omits the limits.
        """
        if self.limits is None or totals.gross + sum_magnitudes(weights) <= self.limits[1]:
            return partial(kernel, self.values, *arguments, None)
        write = partial(kernel, self.values, *arguments, self.limits)
        return write if self.saturation_value else partial(self._raise_if_clipped, write)

    def update_and_read(self, kernel: Any, arguments: tuple[Any, ...], totals: Totals, weights: Array) -> Array:
        """Call `kernel(values, *arguments, out, limits)` as `prepare_write` would, and return out[depth, n]."""
        out = np.empty((self.depth, weights.size), weights.dtype)
        self.prepare_write(kernel, (*arguments, out), totals, weights)()
        return out

    def _raise_if_clipped(self, write: Write) -> None:
        if write():
            raise self._create_overflow_error()

    def _create_overflow_error(self) -> CounterOverflowError:
        alternative = t", or {Argument('overflow', 'saturate')}" if self._can_saturate else ""
        message = t"a cell would overflow {self.dtype}, whose range is {self.limits}; use wider cells{alternative}"
        return CounterOverflowError(message, parameter="dtype", value=self.dtype)

    def narrow_values(self, wide: Array) -> Array:
        """Return an int64 or float64 table in the type of `values`, saturated or else checked to fit."""
        if self.limits is None:
            return wide
        if not self.saturation_value and not self.limits[0] <= wide.min() <= wide.max() <= self.limits[1]:
            raise self._create_overflow_error()
        return wide.clip(*self.limits, out=wide).astype(self.values.dtype)

    def prepare_merge(self, other: Self, gross: Number) -> Write:
        """Return the call that adds the cells of `other`. `gross` is that of both streams together."""
        if self.limits is None or gross <= self.limits[1]:
            return partial(np.add, self.values, other.values, out=self.values)
        merged = self.narrow_values(np.add(self.values, other.values, dtype=np.int64))
        return partial(self.values.__setitem__, ..., merged)


class PackedArray(CellArray):
    """Registers of `bits` bits, in which the value x stands for the count `scale[x]`.

    Attributes:
        padded: `values` and the padding that kernels may read.
    """

    def __init__(self, width: int, depth: int, bits: int, scale: Array) -> None:
        super().__init__(width, depth)
        self.bits, self.scale = bits, scale
        nbytes = -(-self.depth * self.width * bits // 8)
        self.padded = allocate_array((nbytes + packed.PADDING_BYTES,), np.uint8)
        self.values = self.padded[:nbytes]

    def get_table(self) -> Array:
        registers = packed.unpack_registers(self.padded, self.bits, self.depth * self.width)
        return get_read_only_view(registers.reshape(self.depth, self.width))

    def gather(self, columns: Array) -> Array:
        return packed.gather_values(self.padded, self.bits, self.width, columns, self.scale)

    def select_cells(self, columns: Array) -> Any:
        first_bytes = (self.width * np.arange(self.depth)[:, None] + columns) * self.bits // 8
        return np.minimum(first_bytes[..., None] + np.arange(3), self.values.size - 1)  # A register spans up to 3.
