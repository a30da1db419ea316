"""Count-Min on Morris counters: a few bits for each cell, at the cost of the upper bound.

A register x stands for ((1 + a)^x - 1) / a, and is incremented at random so that this stays unbiased. Its noise is
relative, and the minimum selects the rows where that noise is low, so heavy keys are usually underestimated.
`method="trimmed_mean"` averages that noise instead.
"""

from functools import lru_cache, partial
from typing import Any, NamedTuple, Self

import numpy as np

from ..core import morris as kernels
from ..core import packed
from ..core.cells import unroll_rows
from ..core.jit import Array, uint64
from ..core.table_steps import ConservativeMorrisSteps, KeyHasher, MorrisSteps
from ..inputs.weights import omit_unit_weights
from ..models import Model
from ..pipeline import estimators
from ..pipeline.families import DEFAULT_FAMILY, HashFamily
from ..pipeline.fingerprints import Block
from ..runtime.allocation import get_read_only_view
from ..runtime.errors import Argument, InvalidTypeError
from ..runtime.seeds import derive_seed, resolve_seed
from ..runtime.transactions import Write
from ..runtime.validation import validate_integer, validate_non_negative
from ..theory import calibrated, sizing
from ..theory import morris as theory
from ..theory.guarantee import ROUNDING_FACTOR, Guarantee, QueryOptions
from ..theory.morris_tails import Limits, RegisterTails
from ..theory.tails import RowBounds, scale_norm
from .cells import PackedArray
from .table import CellEstimator, TableSketch


class _ErrorTerms(NamedTuple):
    """The limits on the count behind a register, and for each row a bound on the mass of the other keys in a cell."""

    lower: Limits
    upper: Limits
    collision_mass: Array


@lru_cache(maxsize=32)
def _compute_thresholds(bits: int, max_count: int) -> Array:
    return kernels.compute_thresholds(theory.compute_scale(bits, max_count)[1])


class MorrisCountMin(TableSketch):
    """Approximate counts in registers of 4 to 16 bits, for streams that only add.

    The arguments that are not listed are those of `CountMin`. `table` is a copy of the registers.

    `estimate(keys, method="trimmed_mean")` averages the cells that are within the coins' noise of the minimum. On heavy
    keys it has no downward bias and about half the error. A conservative sketch has no such bias, and there the two
    estimators are equal. `bounds` reads a key's registers, so it returns the same interval for both.

    Args:
        bits: The size of a register, in memory too.
        max_count: What a full register stands for. A smaller range gives less noise; a full register stays full.
        conservative: Advance only a key's minimum register, and raise its others to that.
        coin_seed: Selects the coin tosses; set it, as well as `seed`, to repeat a run exactly. It is fresh by default,
            also in `empty_like`, so that shards toss independent coins. A merge of sketches that tossed the same
            coins has wider bounds.

    References:
        Morris (1978); Flajolet (1985).
    """

    _cells: PackedArray
    _state_key = "registers"
    _has_calibration = True

    def __init__(
        self,
        width: int,
        depth: int,
        bits: int = 16,
        max_count: int = 2**32,
        conservative: bool = False,
        coin_seed: int | None = None,
        *,
        seed: int | None = None,
        family: HashFamily | str = DEFAULT_FAMILY,
    ) -> None:
        bits, self._max_count = (
            validate_integer("bits", bits, 4, 16),
            validate_integer("max_count", max_count, 1, 2**64),
        )
        if conservative not in (True, False):
            message = t"{Argument('conservative')} must be True or False, not {conservative!r}"
            raise InvalidTypeError(message, value=conservative)
        self._conservative, self._coin_seed = bool(conservative), resolve_seed(coin_seed, "coin_seed")
        self._growth, scale = theory.compute_scale(bits, self._max_count)
        super().__init__(PackedArray(width, depth, bits, scale), seed, family, Model.CASH_REGISTER)
        self._coin_key = derive_seed(self._coin_seed, "coins")
        self._merged_coin_keys = frozenset([self._coin_key])  # The coin keys of every sketch that was merged in.
        self._variance_factor = self._growth  # A register's variance is at most spread n^2 / 2.

    @classmethod
    def _compute_shape(cls, epsilon: float, delta: float, family: HashFamily, options: Any) -> tuple[int, int]:
        """Sizes the additive error. The relative error depends on the bits."""
        sketch, depth = cls(1, 1, **options), sizing.compute_minimum_shape(1, delta / 2, family)[1]
        tails = RegisterTails(sketch.bits, sketch.growth, sketch.growth)
        rows = RowBounds(1, depth, independent=family.independent_rows)
        budget = theory.divide_failure(tails, rows, delta, options.get("conservative", False))
        error = (1 + tails.get_lower_limits(budget.high_register).relative) * rows.apply_markov(budget.collision)
        return sizing.compute_min_width(family, error / epsilon), depth

    @property
    def bits(self) -> int:
        """The size of a register."""
        return self._cells.bits

    @property
    def growth(self) -> float:
        """The a of base 1 + a. After n increments a register's value has variance a n (n - 1) / 2."""
        return self._growth

    @property
    def values(self) -> Array:
        """The count that each register value stands for; `values[table]` is the table in counts."""
        return get_read_only_view(self._cells.scale)

    def get_params(self) -> dict[str, Any]:
        registers = {"bits": self.bits, "max_count": self._max_count, "conservative": self._conservative}
        return super().get_params() | registers | {"coin_seed": self._coin_seed}

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"lineage": sorted(self._merged_coin_keys), "spread": self._variance_factor}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._merged_coin_keys = frozenset(map(int, state["lineage"]))
        self._variance_factor = max(self._growth, validate_non_negative("spread", state["spread"]))

    def prepare_update(self, block: Block, weights: Array, has_removals: bool) -> Write:
        return self._prepare_rule(block.fingerprints, weights, None)

    def update_and_estimate_fingerprints(self, fingerprints: Array, weights: Array) -> Array:
        seen = np.empty((self.depth, weights.size))
        self._prepare_rule(fingerprints, weights, seen)()
        return next(iter(self.get_cell_estimators().values()))(seen)

    def _prepare_rule(self, fingerprints: Array, weights: Array, out: Array | None) -> Write:
        rule = kernels.add_conservatively if self._conservative else kernels.add_independently
        cells, columns = self._cells, self.hasher(fingerprints)
        coins = uint64(self._coin_key), self._totals.updates % 2**63
        if not self._conservative and out is None and omit_unit_weights(weights) is None:
            thresholds = _compute_thresholds(cells.bits, self._max_count)
            return partial(
                kernels.increment_independently, cells.padded, cells.bits, cells.width, thresholds, columns, coins
            )
        columns = unroll_rows(columns) if self._conservative else columns
        return partial(rule, cells.padded, cells.bits, cells.width, cells.scale, columns, weights, coins, out)

    def _create_table_steps(self, hasher: KeyHasher) -> MorrisSteps:
        steps = ConservativeMorrisSteps if self._conservative else MorrisSteps
        return steps(hasher, self._cells.padded, self.bits, self._cells.scale, uint64(self._coin_key))

    def prepare_merge(self, other: Self) -> Write:
        self._variance_factor = max(self._variance_factor, other._variance_factor)
        if self.total and other.total and self._merged_coin_keys & other._merged_coin_keys:
            self._variance_factor = theory.compute_shared_coin_spread(self._growth, self._variance_factor)
        self._merged_coin_keys |= other._merged_coin_keys
        coin_key = uint64(derive_seed(self._coin_seed, f"merge to {self._totals.updates + other.totals.updates}"))
        registers = self._cells.padded, other._cells.padded, self.bits, self.depth * self.width
        return partial(kernels.merge_registers, *registers, self._cells.scale, coin_key, self._conservative)

    def get_cell_estimators(self) -> dict[str, CellEstimator]:
        return {"minimum": estimators.minimum, "trimmed_mean": self._estimate_trimmed_mean}

    def _get_trimming_ratio(self) -> float:
        return 1.0 if self._conservative else theory.compute_trimming_ratio(self._variance_factor, self.depth)

    def _estimate_trimmed_mean(self, cells: Array) -> Array:
        register = self._get_cached("median", lambda: np.quantile(self.table, 0.5, method="lower"))
        return theory.compute_trimmed_mean(cells, self._get_trimming_ratio(), self._cells.scale[register])

    def _get_max_count(self) -> float:
        return float(self._cells.scale[int(super()._get_max_count())])

    def get_certain_bounds(self, fingerprints: Array, estimates: Array) -> tuple[Any, Any]:
        return 0.0, estimators.round_up_to_float(self.total)

    def _get_error_terms(self, delta: float, norm: float | None) -> _ErrorTerms:
        """Bound the collisions by Markov's inequality on `norm` or, if it is None, by the registers of each row."""
        rows, tails = self.row_bounds, RegisterTails(self.bits, self._growth, self._variance_factor)
        budget = theory.divide_failure(tails, rows, delta, self._conservative)
        upper = tails.get_upper_limits(budget.low_register)
        if norm is not None:
            mass = scale_norm(norm, rows.apply_markov(budget.collision))
            return _ErrorTerms(tails.get_lower_limits(budget.high_register), upper, np.full(self.depth, mass))
        # A union bound over three events: a large collision, a high register of the key, and a low one as the level.
        index = self.width - 1 - int(self.width * budget.collision * (1 - budget.high_register))
        registers = self._get_cached(("level", index), lambda: np.partition(self.table, index)[:, index].copy())
        levels = tails.get_upper_limits(budget.high_register / 2).counts[registers].clip(max=float(self.total))
        return _ErrorTerms(tails.get_lower_limits(budget.high_register / 2), upper, levels)

    def bound_fingerprints(self, fingerprints: Array, options: QueryOptions) -> tuple[Array, Array]:
        if options.method == "certain" or not options.delta:
            return super().bound_fingerprints(fingerprints, options)
        if options.method == "calibrated":
            self.get_guarantee(options)  # Rejects a hash family that cannot be calibrated.
        is_calibrated = options.method == "calibrated" and not self._conservative
        terms = self._get_error_terms(options.delta, None if is_calibrated else self.get_l1_norm(options)[1])
        gather = partial(packed.gather_values, self._cells.padded, self.bits, self.width, self.hasher(fingerprints))
        upper = np.minimum(estimators.minimum(gather(terms.upper.counts)), estimators.round_up_to_float(self.total))
        lower = gather(terms.lower.counts) - np.floor(terms.collision_mass * ROUNDING_FACTOR)[:, None]
        return np.clip(estimators.minimum(lower), 0, upper), upper

    def _get_theorem(self, options: QueryOptions) -> Guarantee:
        terms = self._get_error_terms(options.delta, self.get_l1_norm(options)[1])
        factor, scale, notes = 1 + terms.lower.relative, self._cells.scale, self.row_bounds.get_notes()
        if options.method == "trimmed_mean":
            factor *= 1 + (self._get_trimming_ratio() - 1) * (1 - 1 / self.depth)
        if self._variance_factor > self._growth:
            notes += ("Merged sketches tossed the same coins, which widens this; give each its own coin_seed.",)
        if terms.upper.relative == 1:
            notes += ("With this much noise in the registers, only the total bounds a count from above.",)
        if self._get_cached("maximum", lambda: self.table.max()) == len(scale) - 1:
            notes += (f"Some registers are full: an estimate of {scale[-1]:,.0f} means that much or any more.",)
        return self.create_guarantee(
            options,
            scale_norm(terms.collision_mass.max(), factor),
            min(terms.upper.additive, self.total),
            proof="proofs/morris.md",
            relative_over=factor - 1,
            relative_under=terms.upper.relative,
            ceiling=scale[-1].item(),
            notes=notes,
        )

    def _calibrate(self, theorem: Guarantee, delta: float) -> Guarantee:
        if self._conservative:
            return theorem.add_notes(
                "A conservative Morris table cannot be calibrated, so this is the theorem's bound."
            )
        terms = self._get_error_terms(delta, None)
        over = (1 + terms.lower.relative) * terms.collision_mass.max().item()
        guarantee = calibrated.replace_errors(theorem, over, theorem.under)
        return guarantee.add_notes(proof=theorem.proof, relative_over=terms.lower.relative)
