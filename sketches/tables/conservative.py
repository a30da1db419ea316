"""Count-Min with conservative update.

An update raises each of its key's cells only as far as that key's new estimate. No cell falls below its keys' counts or
rises above the plain table's, so the same guarantee holds and the error is usually far smaller. The table depends on
the order of the updates, so it cannot be subtracted, and a merged table need not equal the one-pass table.
"""

from typing import Any, Self

from numpy.typing import DTypeLike

from ..core import cells
from ..core.jit import Array
from ..core.table_steps import ConservativeSteps, KeyHasher
from ..models import Model
from ..pipeline import estimators
from ..pipeline.families import DEFAULT_FAMILY, HashFamily
from ..pipeline.fingerprints import Block
from ..runtime.transactions import Write
from ..theory.guarantee import Guarantee, QueryOptions
from .cells import CounterArray
from .table import CellEstimator, TableSketch


class ConservativeCountMin(TableSketch):
    """A tighter upper bound than `CountMin`, for streams that only add. The arguments are those of `CountMin`.

    References:
        Estan and Varghese (2002).
    """

    _cells: CounterArray
    _has_calibration = True

    def __init__(
        self,
        width: int,
        depth: int,
        *,
        seed: int | None = None,
        dtype: DTypeLike = "int64",
        family: HashFamily | str = DEFAULT_FAMILY,
        overflow: str = "raise",
    ) -> None:
        counters = CounterArray(width, depth, dtype, Model.CASH_REGISTER, overflow)
        super().__init__(counters, seed, family, Model.CASH_REGISTER, direction="upper_bound")

    @classmethod
    def _get_budget_defaults(cls, options: dict[str, Any]) -> dict[str, Any]:
        return {"dtype": "uint32"}

    def prepare_update(self, block: Block, weights: Array, has_removals: bool) -> Write:
        arguments = cells.unroll_rows(self.hasher(block.fingerprints)), weights
        return self._cells.prepare_write(cells.add_conservatively, arguments, self._totals, weights)

    def update_and_estimate_fingerprints(self, fingerprints: Array, weights: Array) -> Array:
        arguments = cells.unroll_rows(self.hasher(fingerprints)), weights
        return estimators.minimum(self._cells.update_and_read(cells.raise_and_read, arguments, self._totals, weights))

    def prepare_merge(self, other: Self) -> Write:
        return self._cells.prepare_merge(other._cells, self.gross + other.gross)

    def estimate_fingerprints(self, fingerprints: Array) -> Array:
        return cells.gather_minimum(self._cells.values, self.hasher(fingerprints))

    def _create_table_steps(self, hasher: KeyHasher) -> ConservativeSteps:
        return ConservativeSteps(hasher, self._cells.values, self._cells.saturation_limits)

    def get_cell_estimators(self) -> dict[str, CellEstimator]:
        uncorrected: dict[str, CellEstimator] = {"minimum": estimators.minimum, "median": estimators.median}
        return uncorrected if self._cells.saturation_value else uncorrected | {"thresholded": self._apply_threshold}

    def _get_theorem(self, options: QueryOptions) -> Guarantee:
        return self._create_one_sided_guarantee(options, "proofs/conservative.md")
