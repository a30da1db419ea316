"""Tables that are a linear function of the frequency vector (proofs/linearity.md)."""

import math
import operator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial, reduce
from typing import Any, ClassVar, Self

import numpy as np

from ..core import cells
from ..core.fingerprints import INTEGER
from ..core.jit import Array
from ..core.table_steps import EvenMedianSteps, KeyHasher, MedianSteps
from ..inputs.containers import BLOCK_SIZE, Column
from ..inputs.weights import Weights, omit_unit_weights
from ..models import Model
from ..runtime.errors import InvalidTypeError, InvalidValueError
from ..runtime.totals import Number, Totals
from ..runtime.transactions import Write
from ..runtime.validation import validate_fraction, validate_integer
from ..theory import calibrated, inner_products
from ..theory.guarantee import ROUNDING_FACTOR, Guarantee
from .cells import CounterArray
from .table import TableSketch

_MIN_KEYS_PER_THREAD = 8 * BLOCK_SIZE
_MAX_SCALAR_MEDIAN_DEPTH = 64  # The median of one key takes quadratic time.


class LinearSketch(TableSketch):
    """Adds subtraction, threads and, where a cell sums its keys' net counts, inner products."""

    _cells: CounterArray
    _has_calibration = True
    _has_net_cells: ClassVar[bool] = True

    def _get_inner_theorem(self, other: Self, delta: float) -> Guarantee:
        """Return the guarantee of `inner`, if no two keys share a fingerprint."""
        raise NotImplementedError

    def _prepare_addition(self, columns: Array, weights: Array, signs: Array | None = None) -> Write:
        arguments = columns, omit_unit_weights(weights), signs
        return self._cells.prepare_write(cells.add_linearly, arguments, self._totals, weights)

    def _add_and_read(self, columns: Array, weights: Array, signs: Array | None = None) -> Array:
        return self._cells.update_and_read(cells.add_and_read, (columns, weights, signs), self._totals, weights)

    def _create_median_steps(self, hasher: KeyHasher, sign_parameters: Array | None = None) -> MedianSteps | None:
        if self.depth > _MAX_SCALAR_MEDIAN_DEPTH:
            return None
        scratch = np.ones((self.depth, 1), np.int8), np.zeros(self.depth, float if self.tags.fractional else np.int64)
        return (MedianSteps if self.depth % 2 else EvenMedianSteps)(
            hasher, self._cells.values, sign_parameters, *scratch
        )

    def prepare_merge(self, other: Self) -> Write:
        return self._cells.prepare_merge(other._cells, self.gross + other.gross)

    def update(self, keys: Any, weights: Any = None, *, threads: int = 1) -> None:
        """Count a batch, as `Sketch.update` does.

        With `threads`, each thread counts a slice of a large array or column in its own table, and the tables are
        added. Fewer threads are used where a slice would be too small to pay for its table.
        """
        if threads == 1:
            TableSketch.update(self, keys, weights)
        else:
            threads = validate_integer("threads", threads, 1, 1024)
            self._update_batches(keys, weights, partial(self._update_in_threads, threads))

    def _update_in_threads(self, threads: int, keys: Column, weights: Any, offset: int) -> None:
        threads = min(threads, len(keys) // max(_MIN_KEYS_PER_THREAD, self._cells.values.shape[1]))
        if threads < 2 or isinstance(keys, list):  # Reading a list holds the GIL.
            return self._update_column(keys, weights, offset)
        weights = Weights(weights, len(keys), self.tags.fractional, offset).values
        size = -(-len(keys) // threads)

        def count_slice(shard: Self, start: int) -> Self:
            shard._update_column(
                keys[start : start + size], None if weights is None else weights[start:][:size], offset + start
            )
            return shard

        starts = range(0, len(keys), size)
        try:
            with ThreadPoolExecutor(threads) as pool:
                self += reduce(operator.iadd, pool.map(count_slice, [self.clone_empty() for _ in starts], starts))
        except OverflowError:  # A slice can overflow narrow cells where the whole batch, in order, does not.
            self._update_column(keys, weights, offset)

    def __sub__(self, other: Self) -> Self:
        """Return the sketch of this stream minus the other, in the general turnstile model."""
        with self._lock_pair(other, "subtract"):
            self._reject_saturation(other, "subtract")
            table = self._cells.get_wide_values() + other._get_negated_values()
            return self._create_difference(other, table, self._totals.combine(*other._totals.negate()), True)

    def since(self, earlier: Self) -> Self:
        """Return the sketch of the updates that arrived after `earlier` was copied from this one.

        A cash-register sketch gives a cash-register sketch, and so still an upper bound. A turnstile sketch gives a
        general one, since a part of a strict stream can remove more than it adds.

        Raises:
            ValueError: If `earlier` cannot be an earlier copy, or a cell is saturated.
        """
        with self._lock_pair(earlier, "subtract"):
            self._reject_saturation(earlier, "subtract")
            table = self._cells.get_wide_values() - earlier._cells.values
            totals = self._totals.subtract(earlier._totals)
            tolerance = 2 * self._totals.rounding_error
            if self._model is Model.CASH_REGISTER or not self._has_net_cells:
                is_consistent = table.min() >= -tolerance
            else:
                mass = np.abs(table).sum(axis=1, dtype=np.float64).max()
                is_consistent = mass <= totals.gross * ROUNDING_FACTOR + tolerance
            if min(totals[:3]) < 0 or not is_consistent:
                raise InvalidValueError(
                    "the difference is negative, so the argument is not an earlier copy of this sketch; a - b allows it"
                )
            return self._create_difference(earlier, table, totals, self._model is not Model.CASH_REGISTER)

    def _create_difference(self, other: Self, table: Array, totals: Totals, is_signed: bool) -> Self:
        difference: Self = self.clone_empty(**self._get_signed_params() if is_signed else {})
        totals.check_gross(0, self.tags.fractional)
        state = self.get_state() | {"table": difference._cells.narrow_values(table)}
        normalization = self._combine_normalizations(other)
        return difference.load_snapshot(
            self.get_snapshot()._replace(totals=totals, state=state, normalization=normalization)
        )

    def _reject_saturation(self, other: Self, verb: str) -> None:
        if min(self.saturation_ceiling, other.saturation_ceiling) < math.inf:
            raise InvalidValueError(f"cannot {verb} where a cell is saturated: its true value is unknown")

    def _get_signed_params(self) -> dict[str, Any]:
        """Return the changes to the parameters that allow negative counts."""
        return {}

    def _get_negated_values(self) -> Array:
        return -self._cells.get_wide_values()

    def _calibrate(self, theorem: Guarantee, delta: float) -> Guarantee:
        if self._model is not Model.GENERAL_TURNSTILE:
            return super()._calibrate(theorem, delta)
        rank = 0 if self.family.key_limit else calibrated.compute_probe_rank(self.width, self.depth, delta)
        if rank and self._needs_probes():
            probes = self.family.generate_probes(self._seed, calibrated.PROBE_COUNT)
            over = under = np.sort(np.abs(self.estimate_fingerprints(probes)))[-rank].item()
        else:
            over, under = self._compute_noise_levels(delta)
        rounding = 4 * self._totals.rounding_error
        return calibrated.replace_errors(replace(theorem, notes=()), over + rounding, under + rounding)

    def _needs_probes(self) -> bool:
        """Whether an estimate combines two cells, so that `_compute_noise_levels` is loose."""
        return self.depth % 2 == 0

    def _compute_noise_levels(self, delta: float) -> tuple[Number, Number]:
        """Return the calibrated (over, under) of the general model."""
        table, independent = self._cells.get_wide_values(), self.family.independent_rows
        over, under = (calibrated.compute_median_level(side, delta / 2, independent, False) for side in (table, -table))
        return over, under

    def inner(self, other: Self) -> Number:
        """Estimate the inner product of two frequency vectors, which is the size of a join.

        Raises:
            ValueError: If the sketches differ in their parameters, or a cell is saturated.
        """
        with self._lock_pair(other, "multiply"):
            if not self._has_net_cells:
                raise InvalidTypeError(f"a {type(self).__name__} has no inner product; use CountMin or CountSketch")
            self._reject_saturation(other, "multiply")
            self.check_model()
            other.check_model()
            tables = self._cells.get_wide_values(), other._cells.get_wide_values()
            is_signed = Model.GENERAL_TURNSTILE in (self._model, other.model)
            return inner_products.estimate_product(*tables, self.gross * other.gross, is_signed)

    def inner_guarantee(self, other: Self, confidence: float = 0.99) -> Guarantee:
        """Return what holds for `inner(other)` with this confidence."""
        with self._lock_pair(other, "multiply"):
            self.inner(other)  # Rejects the cases that have no guarantee.
            delta, slack = self._reserve_for_collisions(other, 1 - validate_fraction("confidence", confidence))
            theorem = self._get_inner_theorem(other, delta)
            slack += inner_products.compute_rounding_error(self._totals, other.totals)
            under = theorem.under + slack if theorem.direction == "two-sided" else 0
            return replace(theorem, over=theorem.over + slack, under=under, confidence=confidence)

    def inner_bounds(self, other: Self, confidence: float = 0.99) -> tuple[Number, Number]:
        """Return (lower, upper) for the true inner product, with this confidence."""
        with self._lock_pair(other, "multiply"):
            maximum = inner_products.compute_max_product(self._totals, other.totals)
            return inner_products.bound_product(self.inner(other), self.inner_guarantee(other, confidence), maximum)

    def _reserve_for_collisions(self, other: Self, delta: float) -> tuple[float, float]:
        totals = self._totals.combine(*other.totals)
        if not totals.kinds & ~INTEGER:
            return delta, 0.0
        probability = self.fingerprinter.get_collision_probability(totals.kinds, totals.longest)
        return inner_products.reserve_for_collisions(delta, probability * self.gross * other.gross)
