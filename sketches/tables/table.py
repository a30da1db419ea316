"""The base class of sketches that are one table with one hash function for each row."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, ClassVar, Self

import numpy as np

from ..base import FingerprintEstimator, Sketch, SketchTags, validate_estimates
from ..core.jit import Array
from ..core.table_steps import KeyHasher
from ..inputs.containers import Column
from ..inputs.weights import Weights
from ..models import Model
from ..pipeline.estimators import Estimator, subtract_bias_up_to
from ..pipeline.families import DEFAULT_FAMILY, HashFamily, as_family
from ..pipeline.fingerprints import Fingerprinter
from ..runtime.budget import validate_budget
from ..runtime.errors import InvalidValueError
from ..runtime.formatting import format_count
from ..runtime.seeds import resolve_seed
from ..runtime.totals import Number, Totals
from ..runtime.transactions import Checkpoint
from ..runtime.user_code import call_user_function
from ..runtime.validation import validate_fraction
from ..saving.state import fill_array
from ..theory import calibrated, sizing
from ..theory.guarantee import Guarantee, QueryOptions
from ..theory.tails import RowBounds, scale_norm
from .cells import CellArray

type CellEstimator = Callable[[Array], Array]
_BUDGET_DEPTH = 3
_PROBE_COUNT = 1001
_THRESHOLD_QUANTILE = 0.98  # Of the estimates of absent keys. An estimate above it is taken to be free of noise.
_OVERLOAD_RATIO = 0.1  # Of the noise floor to the largest count that the table could hold.
_SPARSE_RATIO = 16  # A checkpoint copies single cells if the width is this many times the number of keys.
_create_tags = lru_cache(maxsize=256)(SketchTags)  # A study constructs a sketch for every draw.


def weaken_to_two_sided(guarantee: Guarantee, under: Number) -> Guarantee:
    """Return the guarantee of an estimator that is at most the minimum, and at most `under` below the truth."""
    note, proof = "This estimator gives up the upper bound.", "proofs/corrected_estimators.md"
    return guarantee.add_notes(note, direction="two-sided", under=under, proof=proof)


class TableSketch(Sketch):
    """`depth` rows of `width` cells. A key has one cell in each row.

    Args:
        cells: The storage.
        seed: Selects the hash functions.
        family: The hash family, by name or as a `HashFamily`.
        model: The stream model.
        **tags: The `SketchTags` that do not follow from the cells.

    Attributes:
        hasher: Maps fingerprints to columns.
    """

    _state_key: ClassVar[str] = "table"
    _has_calibration: ClassVar[bool] = False  # A one-sided table that sets this needs no other code for it.

    def __init__(self, cells: CellArray, seed: int | None, family: HashFamily | str, model: Model, **tags: Any) -> None:
        seed, family = resolve_seed(seed), as_family(family)
        self._cells, self.hasher = cells, family.draw(seed, cells.depth, cells.width)
        tags = {"mergeable": True, "safe_gross": cells.safe_gross if family.is_built_in else 0} | tags
        if cells.saturation_value:
            tags |= {"direction": "two_sided", "linear": False}
        super().__init__(
            seed=seed,
            model=model,
            tags=_create_tags(fractional=cells.fractional, **tags),
            fingerprinter=Fingerprinter(seed, family.key_limit),
        )

    @classmethod
    def from_error(cls, epsilon: float, delta: float, **options: Any) -> Self:
        """Return a sketch whose error is at most `epsilon` times its norm, with probability 1 - `delta`.

        `options` are the constructor's other arguments.
        """
        family = as_family(options.get("family", DEFAULT_FAMILY))
        epsilon, delta = validate_fraction("epsilon", epsilon), validate_fraction("delta", delta)
        constructor: Callable[..., Self] = cls
        return constructor(*cls._compute_shape(epsilon, delta, family, options), **options)

    @classmethod
    def from_memory(cls, nbytes: int, **options: Any) -> Self:
        """Return the widest sketch within `nbytes`. `options` are the constructor's other arguments.

        Unless they say otherwise, the depth is 3, and plain counters have 32 bits, as in most papers. Such a counter
        refuses to overflow; pass `dtype="int64"` for counts above 2 billion.
        """
        options = {"depth": _BUDGET_DEPTH} | cls._get_budget_defaults(options) | options
        constructor: Callable[..., Self] = cls
        column_bits = constructor(8, **options).nbytes
        return constructor(8 * validate_budget(nbytes, -(-column_bits // 8), cls) // column_bits, **options)

    @classmethod
    def _get_budget_defaults(cls, options: dict[str, Any]) -> dict[str, Any]:
        return {}

    @classmethod
    def _compute_shape(cls, epsilon: float, delta: float, family: HashFamily, options: Any) -> tuple[int, int]:
        return sizing.compute_minimum_shape(epsilon, delta, family)

    @abstractmethod
    def get_cell_estimators(self) -> dict[str, CellEstimator]:
        """Return the valid functions from `read_cells` to estimates, by name, with the default first."""

    @property
    def width(self) -> int:
        """The number of cells in a row."""
        return self._cells.width

    @property
    def depth(self) -> int:
        """The number of rows."""
        return self._cells.depth

    @property
    def family(self) -> HashFamily:
        """The hash family."""
        return self.hasher.family

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of a cell in `table`."""
        return self.table.dtype

    @property
    def nbytes(self) -> int:
        """The memory of the cells."""
        return self._cells.values.nbytes

    @property
    def table(self) -> Array:
        """The cells, read-only, of shape (depth, width): a view of plain counters, or a copy of packed ones."""
        with self.lock:
            self.flush()
            return self._cells.get_table()

    @property
    def fill_ratio(self) -> Array:
        """The fraction of each row's cells that are not zero."""
        return np.count_nonzero(self.table, axis=-1) / self.width

    @property
    def noise_floor(self) -> Number:
        """The median absolute estimate of a key that was never counted."""
        return self._get_noise_quantile(0.5)

    def _get_noise_quantile(self, fraction: float) -> Number:
        """Return a quantile of the absolute estimates of random keys that were never counted."""

        def sample_noise() -> Array:
            return np.sort(np.abs(self.estimate_fingerprints(self.family.generate_probes(self._seed, _PROBE_COUNT))))

        with self.lock:
            self.flush()
            return self._get_cached("noise", sample_noise)[round(fraction * (_PROBE_COUNT - 1))].item()

    def _apply_threshold(self, cells: Array) -> Array:
        """The "thresholded" estimator of a one-sided table."""
        threshold = self._get_noise_quantile(_THRESHOLD_QUANTILE)
        return subtract_bias_up_to(cells, int(self.noise_floor), int(threshold))

    @property
    def row_bounds(self) -> RowBounds:
        """The tail bounds of this shape and hash family."""
        width = self._cells.width
        return RowBounds(width, self.depth, self.family.collision_factor(width), self.family.independent_rows)

    def columns(self, keys: Any) -> Array:
        """Return columns[depth, n]: the index of each key's cell in every row."""
        return self._map_rows(keys, self.hasher)

    def _map_rows(self, keys: Any, function: Callable[[Array], Array]) -> Array:
        return np.array(self._map_keys(keys, 0, lambda fingerprints: tuple(function(fingerprints))), np.int64)

    def get_params(self) -> dict[str, Any]:
        shape = {"width": self._cells.width, "depth": self.depth, "seed": self._seed, "family": self.family}
        return shape | self._cells.get_params()

    def get_state(self) -> dict[str, Any]:
        return {"hash_signature": self.hasher.signature, self._state_key: self._cells.values}

    def set_state(self, state: dict[str, Any]) -> None:
        if state["hash_signature"] != self.hasher.signature:
            raise InvalidValueError(f"it was made with another function of the name {self.family.name!r}")
        fill_array(self._state_key, self.get_state()[self._state_key], state[self._state_key])

    def list_differences(self, other: Self) -> list[str]:
        differences = super().list_differences(other)
        if not differences and self.hasher.signature != other.hasher.signature:
            return [f"family (two functions named {self.family.name!r})"]
        return differences

    def read_cells(self, fingerprints: Array) -> Array:
        """Return cells[depth, n]: each key's cell in every row, as a count."""
        return self._cells.gather(self.hasher(fingerprints))

    def estimate_fingerprints(self, fingerprints: Array) -> Array:
        return next(iter(self.get_cell_estimators().values()))(self.read_cells(fingerprints))

    def get_estimators(self) -> dict[str, FingerprintEstimator]:
        default, *others = estimators = self.get_cell_estimators()
        composed = {name: partial(self._apply_cell_estimator, estimators[name]) for name in others}
        return {default: self.estimate_fingerprints, **composed}

    def get_estimator(self, method: str | Estimator | None) -> FingerprintEstimator:
        if method is None:
            return self.estimate_fingerprints
        if not callable(method):
            return super().get_estimator(method)
        table = self.table
        estimator = partial(self._apply_cell_estimator, lambda cells: call_user_function(method, cells, table))
        return partial(validate_estimates, estimator)

    def _apply_cell_estimator(self, estimator: CellEstimator, fingerprints: Array) -> Array:
        return estimator(self.read_cells(fingerprints))

    def get_certain_bounds(self, fingerprints: Array, estimates: Array) -> tuple[Any, Any]:
        if self._cells.saturation_value:
            return 0, np.where(estimates >= self.saturation_ceiling, self.total, estimates)
        return super().get_certain_bounds(fingerprints, estimates)

    @property
    def saturation_ceiling(self) -> Number:
        """The value of a saturated cell, or infinity while there is none."""
        ceiling = self._cells.saturation_value
        if ceiling is None or self.total < ceiling or self._get_cached("maximum", self._cells.values.max) < ceiling:
            return math.inf
        return ceiling

    def get_bound_methods(self) -> list[str]:
        return [*super().get_bound_methods(), *(["calibrated"] if self._has_calibration else [])]

    def _get_theorem(self, options: QueryOptions) -> Guarantee:
        """Return the guarantee that `options.method` names, which is never "calibrated"."""
        raise NotImplementedError

    def get_guarantee(self, options: QueryOptions) -> Guarantee:
        if options.method != "calibrated":
            return self._get_theorem(options)
        if not self.family.random_like:
            raise InvalidValueError(
                f"calibrated bounds need hashes that act as random ones, and {self.family} does not"
            )
        theorem = self._get_theorem(options._replace(method=self._get_default_method()))
        if options.delta:
            guarantee = self._get_cached(options, partial(self._calibrate, theorem, options.delta))
            if guarantee.error < math.inf:
                return guarantee
        return theorem.add_notes(
            "The table is too narrow to calibrate at this confidence, so this is the theorem's bound."
        )

    def _calibrate(self, theorem: Guarantee, delta: float) -> Guarantee:
        """Return `theorem` with errors read from the cells. An infinite error must depend on the shape alone.

        This is for the minimum of a table where a key lowers no cell, and raises none by more than its count.
        """
        level = calibrated.compute_minimum_level(self.table, delta, self.family.independent_rows)
        return calibrated.replace_errors(theorem, level, theorem.under)

    def _create_one_sided_guarantee(self, options: QueryOptions, proof: str, error_factor: float = 1) -> Guarantee:
        """Return the guarantee of the minimum or the median, where no cell is below the counts of its keys."""
        rows = self.row_bounds
        compute_error = rows.compute_median_error if options.method == "median" else rows.compute_minimum_error
        error = scale_norm(self.get_l1_norm(options)[1], compute_error(options.delta) * error_factor)
        guarantee = self.create_guarantee(options, error, direction="one-sided", proof=proof, notes=rows.get_notes())
        if options.method == "thresholded":
            return weaken_to_two_sided(guarantee, self.noise_floor).add_notes(estimator="thresholded minimum")
        return self._account_for_saturation(guarantee)

    def _account_for_saturation(self, guarantee: Guarantee) -> Guarantee:
        if (ceiling := self.saturation_ceiling) == math.inf:
            return guarantee
        note = f"Some cells are saturated: an estimate of {ceiling:,} means that much or any more."
        return guarantee.add_notes(note, direction="two-sided", ceiling=ceiling)

    def _parse_weights(self, values: Any, keys: Column, offset: int) -> Weights:
        weights = super()._parse_weights(values, keys, offset)
        if weights.values is not None and np.may_share_memory(weights.values, self._cells.values):
            weights.values = weights.values.copy()  # A row of `table` would change while it is counted.
        return weights

    def widen_cells(self) -> Self:
        if self._cells.safe_gross >= 2**32:
            return self
        snapshot = self.get_snapshot()
        state = snapshot.state | {self._state_key: self._cells.values.astype(np.int64)}
        return self.clone_empty(dtype="int64").load_snapshot(snapshot._replace(state=state))

    def create_checkpoint(self, fingerprints: Array | None = None) -> Checkpoint:
        if fingerprints is None or _SPARSE_RATIO * fingerprints.size >= self._cells.width:
            return super().create_checkpoint()
        index = self._cells.select_cells(self.hasher(fingerprints))
        saved, is_additive = self._cells.values[index], self._cells.is_additive and self.tags.safe_gross
        replay = partial(self._replay_change, index, saved, self._totals) if is_additive else None
        return self._create_checkpoint(partial(self._cells.values.__setitem__, index, saved), replay)

    def _replay_change(self, index: Any, saved: Array, before: Totals, merged: Self) -> None:
        now = self._totals
        if merged._reader:
            merged._reader.suspend()
        merged._cells.values[index] += self._cells.values[index].astype(np.int64, copy=False) - saved
        merged._totals = merged._totals.combine(*now.subtract(before)[:5])

    def _create_steps(self) -> Any:
        hasher = self.hasher.create_key_hasher()
        return hasher and self._create_table_steps(hasher)

    def _create_table_steps(self, hasher: KeyHasher) -> Any:
        """Return one of the classes of core/table_steps.py, or None."""

    def _get_max_count(self) -> float:
        """Approximately, no key's count exceeds the largest cell of any row."""
        return float(np.maximum(self.table.max(axis=-1), -self.table.min(axis=-1).astype(float)).min(axis=-1).max())

    def get_summary(self) -> dict[str, str]:
        floor = self.noise_floor
        if not floor:
            verdict = "Most absent keys have the estimate 0."
        elif floor < _OVERLOAD_RATIO * self._get_max_count():
            verdict = "An absent key has about this estimate, so only counts well above it are meaningful."
        else:
            verdict = "The table is overloaded: even its largest counts are not far above this noise. Make it wider."
        fills = [f"{fill:.0%}" for fill in self.fill_ratio.reshape(-1, self.depth).max(axis=0)]
        return {
            "shape": f"{self.depth} × {self._cells.width:,} (depth × width)",
            **super().get_summary(),
            "fill by row": " ".join(fills if len(fills) <= 16 else [*fills[:16], "…"]),
            "noise floor": f"{format_count(floor)}. {verdict}",
        }
