"""Count Sketch.

Each key has a random sign in every row, so other keys cancel on average and the error follows the L2 norm of all but
the heaviest keys. A table does not know that norm, so the guarantee bounds it through the cells, and spends a part of
its failure probability on that. A table too small for it uses its second moment, or else the gross traffic.
"""

import math
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ..core import cells
from ..core.jit import Array
from ..core.signs import compute_signs
from ..core.table_steps import KeyHasher
from ..models import Model
from ..pipeline import estimators
from ..pipeline.families import DEFAULT_FAMILY, HashFamily
from ..pipeline.fingerprints import Block
from ..runtime.errors import Argument, InvalidValueError
from ..runtime.seeds import generate_words
from ..runtime.totals import Number
from ..runtime.transactions import Write
from ..runtime.validation import validate_fraction
from ..theory import calibrated, inner_products, residual, sizing
from ..theory.guarantee import CANCELLATION_NOTE, Guarantee, QueryOptions
from ..theory.tails import scale_norm
from .cells import CounterArray
from .linear import LinearSketch
from .table import CellEstimator

_PROOF = "proofs/count_sketch.md"


class CountSketch(LinearSketch):
    """The median of unbiased rows, in any stream model. For `from_error` and `norm=`, the norm is L2.

    The arguments are those of `CountMin`, and the depth must be odd.

    References:
        Charikar, Chen and Farach-Colton (2002). The second moment follows Alon, Matias and Szegedy (1996).
    """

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
        super().__init__(CounterArray(width, depth, dtype, model), seed, family, model, linear=True, norm="L2")
        if self.depth % 2 == 0:
            message = t"{Argument('depth')} must be odd, so that the median is one of the rows, not {depth}"
            raise InvalidValueError(message, value=depth)
        self._sign_parameters = generate_words(self._seed, "signs", 3 * self.depth).reshape(-1, 3)
        self._compute_signs = partial(compute_signs, self._sign_parameters)

    @classmethod
    def _get_budget_defaults(cls, options: dict[str, Any]) -> dict[str, Any]:
        return {"dtype": "int32"}

    @classmethod
    def _compute_shape(cls, epsilon: float, delta: float, family: HashFamily, options: Any) -> tuple[int, int]:
        return sizing.compute_median_shape(epsilon**2, delta, family)

    def signs(self, keys: Any) -> Array:
        """Return signs[depth, n]: each key's +1 or -1 in every row."""
        return self._map_rows(keys, self._compute_signs)

    def prepare_update(self, block: Block, weights: Array, has_removals: bool) -> Write:
        return self._prepare_addition(self.hasher(block.fingerprints), weights, self._compute_signs(block.fingerprints))

    def update_and_estimate_fingerprints(self, fingerprints: Array, weights: Array) -> Array:
        signs = self._compute_signs(fingerprints)
        return estimators.median(self._add_and_read(self.hasher(fingerprints), weights, signs))

    def read_cells(self, fingerprints: Array) -> Array:
        return cells.gather_cells(self._cells.values, self.hasher(fingerprints), self._compute_signs(fingerprints))

    def _create_table_steps(self, hasher: KeyHasher) -> Any:
        return self._create_median_steps(hasher, self._sign_parameters)

    def get_cell_estimators(self) -> dict[str, CellEstimator]:
        return {"median": estimators.median}

    def get_bound_methods(self) -> list[str]:
        return [*super().get_bound_methods(), "tail"]

    def _get_theorem(self, options: QueryOptions) -> Guarantee:
        options = options._replace(method="median", norm=None if options.method == "tail" else options.norm)
        arguments = self._cells.values, self.gross, self.row_bounds, options.delta
        rounding_error = self._totals.rounding_error
        compute_error = partial(residual.bound_median, *arguments, rounding_error)
        if options.norm is not None or (error := self._get_cached(("tail", options.delta), compute_error)) is None:
            return self._get_norm_theorem(options)
        fields = {"norm": residual.NORM, "norm_value": error, "proof": _PROOF, "notes": self.row_bounds.get_notes()}
        return self.create_guarantee(options, error + rounding_error, error + rounding_error, **fields)

    def _get_norm_theorem(self, options: QueryOptions) -> Guarantee:
        rows, delta = self.row_bounds, options.delta
        if options.norm is not None:
            delta, slack = self._reserve_for_collisions(self, delta)
            name, l2 = "L2, as given", math.hypot(options.norm, math.sqrt(slack))
        elif self._compute_relative_error(delta / 2) < 1:
            delta /= 2
            name, l2 = "L2, bounded from the table", self._bound_l2(delta)
        else:
            name, l2 = "gross", self.gross
        factor = rows.compute_median_error(delta)
        error, name, norm = min(
            (scale_norm(l2, math.sqrt(factor)), name, l2), (scale_norm(self.gross, factor), "gross", self.gross)
        )
        error += self._totals.rounding_error
        guarantee = self.create_guarantee(
            options, error, error, norm=name, norm_value=norm, proof=_PROOF, notes=rows.get_notes()
        )
        return guarantee.add_notes(CANCELLATION_NOTE) if name == "gross" and norm > abs(self.total) else guarantee

    def _compute_noise_levels(self, delta: float) -> tuple[Number, Number]:
        noise = np.abs(self._cells.get_wide_values())
        level = calibrated.compute_median_level(noise, delta / 2, self.family.independent_rows, True)
        return level, level

    def _compute_relative_error(self, delta: float) -> float:
        """Of the second moment; and of an inner product, relative to the product of the L2 norms."""
        return math.sqrt(2 * self.row_bounds.compute_median_error(delta))

    def _bound_l2(self, delta: float) -> float:
        relative = self._compute_relative_error(delta)
        if relative >= 1 or not 1e-130 < self.gross < 1e150:  # Outside, squares of floats underflow or overflow.
            return self.gross
        estimate = math.sqrt(self.second_moment()) + self._totals.rounding_error
        return min(self.gross, estimate / math.sqrt(1 - relative))

    def _create_product_guarantee(self, estimator: str, error: float, *norm: Any, **fields: Any) -> Guarantee:
        fields |= {"proof": inner_products.PROOF, "notes": self.row_bounds.get_notes()}
        return Guarantee(self._model, estimator, "two-sided", error, error, *norm, **fields)

    def _get_inner_theorem(self, other: Self, delta: float) -> Guarantee:
        norm = self._bound_l2(delta / 3) * other._bound_l2(delta / 3)
        error = scale_norm(norm, self._compute_relative_error(delta / 3))
        return self._create_product_guarantee("inner product", error, "L2 × L2, bounded from the tables", norm)

    def second_moment(self) -> Number:
        """Estimate the sum of the squared counts."""
        with self.lock:
            self.flush()
            return self._get_cached("second moment", lambda: self.inner(self))

    def second_moment_guarantee(self, confidence: float = 0.99) -> Guarantee:
        """Return what holds for `second_moment()` with this confidence. Its error is relative."""
        with self.lock:
            estimate = self.second_moment()
            delta, slack = self._reserve_for_collisions(self, 1 - validate_fraction("confidence", confidence))
            relative = self._compute_relative_error(delta)
            slack = scale_norm(slack + inner_products.compute_rounding_error(self._totals, self._totals), 1 + relative)
            fields = {"confidence": confidence, "relative_over": relative, "relative_under": relative}
            return self._create_product_guarantee("second moment", slack, "L2², estimated", estimate, **fields)

    def second_moment_bounds(self, confidence: float = 0.99) -> tuple[float, float]:
        """Return (lower, upper) for the true second moment, with this confidence."""
        with self.lock:
            estimate = np.array([float(self.second_moment())])
            maximum = float(inner_products.compute_max_product(self._totals, self._totals))
            lower, upper = self.second_moment_guarantee(confidence).interval(estimate, 0.0, maximum)
            return lower.item(), upper.item()
