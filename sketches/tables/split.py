"""Two Count-Min tables with the same hash functions: one for additions, and one for removals.

Each is a cash register, so each gives an upper bound, and a net count lies between minus the one and the other for
every seed. The cost is an error that follows gross traffic. The tables lie side by side in one array.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.cells import gather_minimum
from ..core.jit import Array
from ..core.table_steps import KeyHasher, SplitSteps
from ..models import Model
from ..pipeline.estimators import minimum
from ..pipeline.families import DEFAULT_FAMILY, HashFamily
from ..pipeline.fingerprints import Block
from ..runtime.errors import Argument, InvalidValueError
from ..runtime.totals import Number
from ..runtime.transactions import Write
from ..theory import calibrated, sizing
from ..theory.guarantee import Guarantee, QueryOptions
from ..theory.tails import scale_norm
from .cells import CounterArray
from .linear import LinearSketch
from .table import CellEstimator


class SplitCountMin(LinearSketch):
    """Net counts in any model, with useful `bounds(keys, method="certain")`. The arguments are those of `CountMin`.

    Your own estimator receives cells[2, depth, n]: the additions, then the removals.
    """

    _has_net_cells = False

    def __init__(
        self,
        width: int,
        depth: int,
        *,
        seed: int | None = None,
        dtype: DTypeLike = "int64",
        family: HashFamily | str = DEFAULT_FAMILY,
    ) -> None:
        model = Model.GENERAL_TURNSTILE
        super().__init__(CounterArray(width, depth, dtype, model, table_count=2), seed, family, model, linear=True)

    @classmethod
    def _get_budget_defaults(cls, options: dict[str, Any]) -> dict[str, Any]:
        return {"dtype": "uint32"}

    @classmethod
    def _compute_shape(cls, epsilon: float, delta: float, family: HashFamily, options: Any) -> tuple[int, int]:
        return sizing.compute_minimum_shape(epsilon, delta / 2, family)

    @property
    def table(self) -> Array:
        """The additions and the removals as a read-only view, of shape (2, depth, width)."""
        return super().table.reshape(self.depth, 2, self.width).swapaxes(0, 1)

    def added(self, keys: Any) -> Array:
        """Return a certain upper bound on each key's additions, and so on the highest count that it has had."""
        return self.estimate(keys, lambda cells, _: self._bound_additions_and_removals(cells)[0])

    def removed(self, keys: Any) -> Array:
        """Return a certain upper bound on each key's removals."""
        return self.estimate(keys, lambda cells, _: self._bound_additions_and_removals(cells)[1])

    def prepare_update(self, block: Block, weights: Array, has_removals: bool) -> Write:
        columns = self.hasher(block.fingerprints)
        if has_removals:
            columns += (weights < 0) * np.uint32(self.width)
            weights = np.abs(weights)
        return self._prepare_addition(columns, weights)

    def update_and_estimate_fingerprints(self, fingerprints: Array, weights: Array) -> Array:
        both_weights = np.concatenate([weights.clip(min=0), -weights.clip(max=0)])
        seen = self._add_and_read(self._hash_to_both_tables(fingerprints), both_weights)
        added, removed = minimum(seen).reshape(2, -1)
        difference: Array = added - removed
        return difference

    def _hash_to_both_tables(self, fingerprints: Array) -> Array:
        columns = self.hasher(fingerprints)
        return np.concatenate([columns, columns + np.uint32(self.width)], axis=1)

    def _get_negated_values(self) -> Array:
        return np.roll(self._cells.get_wide_values(), self.width, axis=1)

    def read_cells(self, fingerprints: Array) -> Array:
        both = self._hash_to_both_tables(fingerprints)
        return self._cells.gather(both).reshape(self.depth, 2, len(fingerprints)).swapaxes(0, 1)

    def _create_table_steps(self, hasher: KeyHasher) -> SplitSteps:
        return SplitSteps(hasher, self._cells.values, None)

    def estimate_fingerprints(self, fingerprints: Array) -> Array:
        if self.tags.fractional:
            return super().estimate_fingerprints(fingerprints)
        columns, values = self.hasher(fingerprints), self._cells.values
        added = gather_minimum(values, columns)
        columns += np.uint32(self.width)
        return np.subtract(added, gather_minimum(values, columns), out=added)

    def get_cell_estimators(self) -> dict[str, CellEstimator]:
        return {"difference_of_minima": lambda cells: np.subtract(*self._compute_minima(cells))}

    def _compute_minima(self, cells: Array) -> Array:
        return minimum(cells.swapaxes(0, 1).reshape(self.depth, -1)).reshape(2, -1)

    def _bound_additions_and_removals(self, cells: Array) -> Array:
        return self._compute_minima(cells) + self._totals.rounding_error

    def get_certain_bounds(self, fingerprints: Array, estimates: Array) -> tuple[Array, Array]:
        added, removed = self._bound_additions_and_removals(self.read_cells(fingerprints))
        return -removed, added

    def _needs_probes(self) -> bool:
        return bool(self._totals.added and self._totals.removed)

    def _compute_noise_levels(self, delta: float) -> tuple[Number, Number]:
        delta /= 1 + self._needs_probes()  # An empty table cannot fail.
        over, under = (
            calibrated.compute_minimum_level(side, delta, self.family.independent_rows) for side in self.table
        )
        return over, under

    def _get_theorem(self, options: QueryOptions) -> Guarantee:
        if options.norm is not None:
            raise InvalidValueError(
                t"this error follows gross traffic, so {Argument('norm', options.norm)} cannot tighten it"
            )
        rows, totals = self.row_bounds, self._totals
        factor = rows.compute_minimum_error(options.delta / 2)
        over, under = (scale_norm(mass, factor) + 2 * totals.rounding_error for mass in (totals.added, totals.removed))
        guarantee = self.create_guarantee(
            options,
            over,
            under,
            estimator="difference of minima",
            direction="two-sided" if under else "one-sided",
            proof="proofs/split.md",
            notes=rows.get_notes(),
        )
        note = "This rests on gross traffic, so it is loose where updates cancel; CountSketch's bound does not."
        return guarantee.add_notes(note) if totals.added and totals.removed else guarantee
