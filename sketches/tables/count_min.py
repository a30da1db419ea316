"""Count-Min in all three stream models.

Every update adds its weight to one cell in each row. While no count is negative, other keys can only raise a cell, so
the minimum of a key's cells is an upper bound. Otherwise the noise has both signs, and the median is used.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ..core import cells
from ..core.jit import Array
from ..core.table_steps import CountMinSteps, KeyHasher
from ..models import Model, ModelViolation, parse_model
from ..pipeline import estimators
from ..pipeline.families import DEFAULT_FAMILY, HashFamily
from ..pipeline.fingerprints import Block
from ..runtime.errors import Argument
from ..runtime.transactions import Write
from ..theory import inner_products, residual, sizing
from ..theory.guarantee import CANCELLATION_NOTE, Guarantee, QueryOptions
from ..theory.tails import scale_norm
from .cells import CounterArray
from .linear import LinearSketch
from .negative_cells import NegativeCellTracker
from .table import CellEstimator, weaken_to_two_sided

_GENERAL = Model.GENERAL_TURNSTILE  # Looking up an enum member takes as long as a query.
_STACKED_CELLS = 400_000  # Cells read at once by `estimate_draws`: enough to amortize Python, and still in cache.


class CountMin(LinearSketch):
    """Estimates the count of any key from a table of fixed size.

    Args:
        width: Cells in a row. The error falls as 1 / width.
        depth: Rows. The probability of a larger error falls exponentially with the depth.
        seed: Selects the hash functions; sketches must share it to merge. None draws a secret seed.
        model: "cash_register" (no negative weight), "strict_turnstile" (no negative count) or "general_turnstile".
        dtype: The type of a cell: any NumPy integer or, in the general model, "float64" for fractional weights.
        family: The hash family, by name or as a `HashFamily`.
        overflow: "raise", or "saturate" to stop narrow cash-register cells at their maximum.

    References:
        Cormode and Muthukrishnan (2005). "count_mean_min" is from Deng and Rafiei (2007), and "debiased_minimum" and
        calibrated bounds follow Ting (2018).

    Examples:
        >>> sketch = CountMin(2048, 4, seed=7)
        >>> sketch.update(["to", "be", "or", "not", "to", "be"])
        >>> sketch["to"], sketch.total
        (2, 6)
    """

    def __init__(
        self,
        width: int,
        depth: int,
        *,
        seed: int | None = None,
        model: str = "cash_register",
        dtype: DTypeLike = "int64",
        family: HashFamily | str = DEFAULT_FAMILY,
        overflow: str = "raise",
    ) -> None:
        model = parse_model(model)
        counters = CounterArray(width, depth, dtype, model, overflow)
        direction = "two_sided" if model is _GENERAL else "upper_bound"
        super().__init__(counters, seed, family, model, direction=direction, linear=True)
        self._negative_cells = NegativeCellTracker(counters.values) if model is Model.STRICT_TURNSTILE else None

    @classmethod
    def _get_budget_defaults(cls, options: dict[str, Any]) -> dict[str, Any]:
        return {"dtype": "uint32" if options.get("model", Model.CASH_REGISTER) == Model.CASH_REGISTER else "int32"}

    @classmethod
    def _compute_shape(cls, epsilon: float, delta: float, family: HashFamily, options: Any) -> tuple[int, int]:
        uses_median = options.get("model") == _GENERAL
        return (sizing.compute_median_shape if uses_median else sizing.compute_minimum_shape)(epsilon, delta, family)

    def get_params(self) -> dict[str, Any]:
        return super().get_params() | {"model": self._model}

    def _get_signed_params(self) -> dict[str, Any]:
        dtype = "int64" if self._cells.dtype.startswith("u") else self._cells.dtype
        return {"model": _GENERAL, "dtype": dtype, "overflow": "raise"}

    def relax_model(self, method: Any) -> tuple[Self, Any] | None:
        self.get_estimator(method)  # Rejects an invalid name.
        if method == "thresholded":  # It needs the hash functions, which a function of the cells and table lacks.
            return None
        estimator = method if callable(method) else getattr(estimators, method or "minimum")
        return self.clone_empty(**self._get_signed_params()), estimator

    def prepare_update(self, block: Block, weights: Array, has_removals: bool) -> Write:
        columns = self.hasher(block.fingerprints)
        if has_removals:
            self._mark_decreased(columns)
        return self._prepare_addition(columns, weights)

    def update_and_estimate_fingerprints(self, fingerprints: Array, weights: Array) -> Array:
        columns = self.hasher(fingerprints)
        self._mark_decreased(columns)
        seen = self._add_and_read(columns, weights)
        if self._model is _GENERAL:
            return estimators.median(seen)
        if seen.min() < 0:
            raise ModelViolation("a key's count is negative just after its update, which the strict turnstile forbids")
        return estimators.minimum(seen)

    def prepare_merge(self, other: Self) -> Write:
        self._mark_decreased(None)
        return super().prepare_merge(other)

    def set_state(self, state: dict[str, Any]) -> None:
        self._reader = None
        self._mark_decreased(None)
        super().set_state(state)

    def _mark_decreased(self, columns: Array | None) -> None:
        if self._negative_cells:
            self._negative_cells.mark_decreased(columns)

    def check_model(self) -> None:
        if self._negative_cells and (index := self._negative_cells.find_negative()) is not None:
            raise ModelViolation(
                t"cell {divmod(index, self.width)} holds {self._cells.values.flat[index]}, so some key's count is "
                t"negative, which the strict turnstile forbids; add the missing updates, or use "
                t"{Argument('model', _GENERAL.value)}"
            )

    def estimate_fingerprints(self, fingerprints: Array) -> Array:
        if self._model is _GENERAL:
            return estimators.median(self.read_cells(fingerprints))
        return cells.gather_minimum(self._cells.values, self.hasher(fingerprints))

    def _create_table_steps(self, hasher: KeyHasher) -> Any:
        if self._model is _GENERAL:
            return self._create_median_steps(hasher)
        return CountMinSteps(hasher, self._cells.values, self._cells.saturation_limits)

    def get_cell_estimators(self) -> dict[str, CellEstimator]:
        if self._model is _GENERAL:
            return {"median": estimators.median}
        uncorrected: dict[str, CellEstimator] = {"minimum": estimators.minimum, "median": estimators.median}
        if self._cells.saturation_value:  # A corrected estimate would not show that its cells are saturated.
            return uncorrected
        return uncorrected | {
            "count_mean_min": lambda cells: estimators.apply_count_mean_min(cells, self.total, self.width),
            "debiased_minimum": lambda cells: estimators.subtract_bias(cells, self._get_bias()),
            "thresholded": self._apply_threshold,
        }

    def _get_bias(self) -> int:
        return self._get_cached("bias", lambda: estimators.estimate_minimum_bias(self._cells.values))

    def estimate_draws(
        self, seeds: Sequence[int], keys: Array, counts: Array, query_keys: Array, method: Any = None
    ) -> Iterator[Array] | None:
        """The rows are independent, so many draws pass through the stages as one deep table."""
        estimator = self.get_cell_estimators().get(method or self._get_default_method(), method)
        is_supported = (
            estimator in (estimators.minimum, estimators.median)
            and self.family.is_built_in
            and self.family.independent_rows
            and self.dtype == keys.dtype == counts.dtype == query_keys.dtype == np.int64
            and not self._overrides_query_steps()
        )
        if not is_supported:
            return None
        for column in (keys, query_keys):
            self.fingerprinter.validate_blocks(column)
        return self._estimate_stacked(seeds, keys, counts, query_keys, estimator)

    def _estimate_stacked(
        self, seeds: Sequence[int], keys: Array, counts: Array, query_keys: Array, estimator: CellEstimator
    ) -> Iterator[Array]:
        family, width, depth = self.family, self.width, self.depth
        stack_size = max(1, _STACKED_CELLS // (depth * max(keys.size, query_keys.size, width)))
        fingerprints, counts = keys.view(np.uint64).copy(), counts.copy()
        for start in range(0, len(seeds), stack_size):
            draws = [family.draw_parameters(seed, depth) for seed in seeds[start : start + stack_size]]
            parameters = np.concatenate(draws)
            table = np.zeros((len(parameters), width), np.int64)
            columns = family.columns(parameters, fingerprints, width)
            cells.add_linearly(table, columns, counts, None, None)
            if query_keys is not keys:
                columns = family.columns(parameters, query_keys.view(np.uint64).copy(), width)
            by_draw = cells.gather_cells(table, columns, None).reshape(len(draws), depth, -1)
            yield np.array(list(map(estimator, by_draw)))

    def get_bound_methods(self) -> list[str]:
        # The tail bound reads the keys' mass from the cells, so they must neither cancel nor saturate.
        has_tail = self._model is not _GENERAL and not self._cells.saturation_value
        return [*super().get_bound_methods(), *(["tail"] if has_tail else [])]

    def _get_tail_theorem(self, options: QueryOptions) -> Guarantee:
        compute_error = partial(residual.bound_minimum, self._cells.values, self.total, self.row_bounds, options.delta)
        error = self._get_cached(("tail", options.delta), compute_error)
        theorem = self._get_theorem(options._replace(method="minimum"))
        return replace(theorem, over=error, norm=residual.NORM, norm_value=error)

    def _get_theorem(self, options: QueryOptions) -> Guarantee:
        if options.method == "tail":
            return self._get_tail_theorem(options)
        if self._model is _GENERAL:
            rows, norm = self.row_bounds, self.get_l1_norm(options)[1]
            error = scale_norm(norm, rows.compute_median_error(options.delta)) + self._totals.rounding_error
            guarantee = self.create_guarantee(options, error, error, proof="proofs/median.md", notes=rows.get_notes())
            is_loose = options.norm is None and self.gross > abs(self.total)
            return guarantee.add_notes(CANCELLATION_NOTE) if is_loose else guarantee
        proof = "proofs/median.md" if options.method == "median" else "proofs/count_min.md"
        guarantee = self._create_one_sided_guarantee(options, proof)
        if options.method in ("minimum", "median", "thresholded"):
            return guarantee
        under = self._get_bias() if options.method == "debiased_minimum" else self.total / max(self.width - 1, 1)
        return weaken_to_two_sided(guarantee, under)

    def _get_inner_theorem(self, other: Self, delta: float) -> Guarantee:
        rows, model = self.row_bounds, self._model if self._model.includes(other.model) else other.model
        norm = math.prod(sketch.gross if sketch.model is _GENERAL else sketch.total for sketch in (self, other))
        fields: Any = {"norm_value": norm, "proof": inner_products.PROOF, "notes": rows.get_notes()}
        if model is _GENERAL:
            error = scale_norm(norm, rows.compute_median_error(delta))
            return Guarantee(model, "inner product", "two-sided", error, error, "gross × gross", **fields)
        error = scale_norm(norm, rows.compute_minimum_error(delta))
        return Guarantee(model, "inner product", "one-sided", error, 0, "total × total", **fields)
