"""The base class of conservative tables whose counters are packed, many to a column, and joined as they grow."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from ..core.cells import Rows, unroll_rows
from ..core.jit import Array
from ..core.table_steps import KeyHasher
from ..inputs.weights import MAX_TOTAL
from ..models import Model
from ..pipeline import estimators
from ..pipeline.families import (
    DEFAULT_FAMILY,
    MAX_COLUMNS,
    HashFamily,
    RowHasher,
    pair_multiply_shift,
    permuted_multiply_shift,
)
from ..pipeline.fingerprints import Block
from ..runtime.allocation import MAX_CELLS, allocate_array, get_read_only_view
from ..runtime.budget import validate_budget
from ..runtime.errors import InvalidValueError
from ..runtime.transactions import Write
from ..runtime.validation import validate_integer
from ..theory import calibrated, sizing
from ..theory.guarantee import Guarantee, QueryOptions
from .cells import CellArray
from .table import CellEstimator, TableSketch


@dataclass(frozen=True)
class Encoding:
    """How a column of int64 words holds its slots, and the kernels that work on `values[depth, width, *shape]`.

    Attributes:
        shape: The shape of one column's words.
        nbytes: The memory of one column.
        steps: The class of the steps for one key.
        takes_unrolled_rows: Whether the two update kernels take the result of `unroll_rows` as their columns.
    """

    shape: tuple[int, ...]
    nbytes: int
    slot_count: int
    proof: str
    steps: Callable[..., Any]
    add: Callable[[Array, Array, Array, Array], None]
    add_and_estimate: Callable[[Array, Array, Array, Array], Array]
    gather: Callable[[Array, Array, Array], Array]
    merge: Callable[[Array, Array], None]
    expand: Callable[[Array], Array]
    compute_row_statistics: Callable[[Array], tuple[Array, Array, Array]]
    takes_unrolled_rows: bool = False


class _EncodedArray(CellArray):
    def __init__(self, width: int, depth: int, encoding: Encoding) -> None:
        super().__init__(width, depth)
        self.values, self._expand = allocate_array((depth, width, *encoding.shape), np.int64), encoding.expand

    def get_table(self) -> Array:
        return get_read_only_view(self._expand(self.values))


class SlottedTable(TableSketch):
    """A key has a column in every row, and a slot in that column. Adjacent slots may share a counter."""

    _encoding: ClassVar[Encoding]
    _budget_depth: ClassVar[int]
    _has_calibration = True

    def __init__(
        self, nbytes: int, depth: int, *, seed: int | None = None, family: HashFamily | str = DEFAULT_FAMILY
    ) -> None:
        depth, column_bytes = validate_integer("depth", depth, 1, sizing.MAX_ROWS), self._encoding.nbytes
        max_bytes = min(column_bytes * depth * MAX_COLUMNS, 8 * MAX_CELLS)
        nbytes = validate_integer("nbytes", nbytes, column_bytes * depth, max_bytes)
        # The base class and the family see only columns, the unit for which the guarantee needs a collision bound.
        cells = _EncodedArray(nbytes // (column_bytes * depth), depth, self._encoding)
        super().__init__(cells, seed, family, Model.CASH_REGISTER, direction="upper_bound")
        # Saved sketches of every other family have their slots from pair_multiply_shift.
        slot_family = self.family if self.family is permuted_multiply_shift else pair_multiply_shift
        self._slot_hasher = RowHasher(
            self._encoding.slot_count, depth, seed=self._seed, family=slot_family, purpose="slots"
        )

    @staticmethod
    @abstractmethod
    def compute_error_factor(total: int) -> float:
        """Return the ratio of the guaranteed error to that of a plain table with one counter for each column."""

    @classmethod
    def from_memory(cls, nbytes: int, **options: Any) -> Self:
        """Return the sketch of at most `nbytes`. `options` are the constructor's other arguments."""
        depth = validate_integer("depth", options.pop("depth", cls._budget_depth), 1, sizing.MAX_ROWS)
        return cls(validate_budget(nbytes, cls._encoding.nbytes * depth, cls), depth, **options)

    @classmethod
    def _compute_shape(cls, epsilon: float, delta: float, family: HashFamily, options: Any) -> tuple[int, int]:
        """Return (nbytes, depth). The total is not known yet, so the shape suffices for the largest."""
        width, depth = sizing.compute_minimum_shape(epsilon / cls.compute_error_factor(MAX_TOTAL), delta, family)
        return cls._encoding.nbytes * width * depth, depth

    @property
    def width(self) -> int:
        """The number of slots in a row. Adjacent slots may share a counter."""
        return self._encoding.slot_count * self._cells.width

    @property
    def counters(self) -> Array:
        """The number of separate counters that each row has now."""
        return get_read_only_view(self._get_row_statistics()[0])

    @property
    def fill_ratio(self) -> Array:
        """The fraction of each row's slots that are not zero."""
        return self._get_row_statistics()[1] / self.width

    def columns(self, keys: Any) -> Array:
        """Return columns[depth, n]: the index of each key's slot in every row of `table`."""
        slot_count = self._encoding.slot_count
        return self._map_rows(
            keys, lambda block: slot_count * self.hasher(block).astype(np.int64) + self._slot_hasher(block)
        )

    def _get_max_count(self) -> float:
        return float(self._get_row_statistics()[2].min())

    def _get_row_statistics(self) -> tuple[Array, Array, Array]:
        with self.lock:
            self.flush()
            compute = partial(self._encoding.compute_row_statistics, self._cells.values)
            return self._get_cached("row statistics", compute)

    def _locate_slots(self, fingerprints: Array) -> tuple[Array, Array, Array]:
        """Return the kernels' first three arguments: the storage, and each key's columns and slots."""
        return self._cells.values, self.hasher(fingerprints), self._slot_hasher(fingerprints)

    def _locate_updates(self, fingerprints: Array) -> tuple[Array, Rows, Array]:
        values, columns, slots = self._locate_slots(fingerprints)
        return values, unroll_rows(columns) if self._encoding.takes_unrolled_rows else columns, slots

    def get_params(self) -> dict[str, Any]:
        return {"nbytes": self.nbytes, "depth": self.depth, "seed": self._seed, "family": self.family}

    def check_state(self) -> None:
        if (maximum := int(self._get_row_statistics()[2].max())) > self.total:  # Such a counter could wrap.
            raise InvalidValueError(
                f"invalid state {self._state_key!r}: a counter holds {maximum}, above the total {self.total}"
            )

    def prepare_update(self, block: Block, weights: Array, has_removals: bool) -> Write:
        return partial(self._encoding.add, *self._locate_updates(block.fingerprints), weights)

    def update_and_estimate_fingerprints(self, fingerprints: Array, weights: Array) -> Array:
        return self._encoding.add_and_estimate(*self._locate_updates(fingerprints), weights)

    def prepare_merge(self, other: Self) -> Write:
        return partial(self._encoding.merge, self._cells.values, other._cells.values)

    def _create_table_steps(self, hasher: KeyHasher) -> Any:
        return self._encoding.steps(hasher, self._slot_hasher.create_key_hasher(), self._cells.values)

    def read_cells(self, fingerprints: Array) -> Array:
        return self._encoding.gather(*self._locate_slots(fingerprints))

    def get_cell_estimators(self) -> dict[str, CellEstimator]:
        return {"minimum": estimators.minimum, "thresholded": self._apply_threshold}

    def _get_theorem(self, options: QueryOptions) -> Guarantee:
        # Uses the counters that the total guarantees, since those that the table has depend on the hashes.
        error_factor = self.compute_error_factor(int(self.total))
        return self._create_one_sided_guarantee(options, self._encoding.proof, error_factor)

    def _calibrate(self, theorem: Guarantee, delta: float) -> Guarantee:
        storage = self._cells.values, self._encoding.slot_count, self._encoding.add, self._encoding.gather
        level = calibrated.compute_level_with_joins(*storage, int(self.total), delta, self.family.independent_rows)
        return calibrated.replace_errors(theorem, level, 0, calibrated.JOIN_NOTE)

    def get_summary(self) -> dict[str, str]:
        counter_count = int(self.counters.sum())
        counters = f"{counter_count:,} counters at {8 * self.nbytes / counter_count:.1f} bits each"
        shape = f"{self.depth} × {self._cells.width:,} {self._state_key}, now {counters}"
        return super().get_summary() | {"shape": shape}
