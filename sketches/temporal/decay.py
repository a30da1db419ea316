"""Count-Min that halves its cells periodically, and its 4-bit form from TinyLFU.

What is bounded is the decayed count: each weight times 2^-h, for the h halvings since it came. That is a fraction, and
cells round down, so an estimate may be below it, by less than 1 plus what 4-bit cells have clipped (proofs/decay.md).
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..core import decay as kernels
from ..core.decay import BITS, CLIPPED, HALVINGS, MAX_PACKED_VALUE, ROUNDED, TOTAL
from ..core.jit import Array
from ..core.table_steps import KeyHasher, PackedDecaySteps, WideDecaySteps
from ..inputs.weights import MAX_TOTAL
from ..models import Model
from ..pipeline.estimators import minimum
from ..pipeline.families import DEFAULT_FAMILY, HashFamily
from ..pipeline.fingerprints import Block
from ..runtime.errors import Argument, InvalidTypeError, InvalidValueError
from ..runtime.formatting import format_count
from ..runtime.transactions import Checkpoint, Write
from ..runtime.validation import validate_integer
from ..saving.state import fill_array
from ..tables.cells import CounterArray, PackedArray
from ..tables.table import CellEstimator, TableSketch
from ..theory.guarantee import ROUNDING_FACTOR, Guarantee, QueryOptions
from ..theory.tails import scale_norm

_PACKED_SCALE = np.arange(MAX_PACKED_VALUE + 1)


class DecayingCountMin(TableSketch):
    """Recent counts, for streams that only add: every cell is halved after each `period` updates.

    The arguments that are not listed are those of `CountMin`.

    Args:
        period: The number of updates between halvings, whatever their weights. None halves only on `halve()`.
        bits: 64, or 4 for the TinyLFU form: two cells in a byte, updated conservatively. There a cell stops at 15, so
            a key that came 100 times has the estimate 7 after a halving; its upper bound allows for the clipped weight.

    References:
        Einziger, Friedman and Manes (2017).

    Examples:
        >>> sketch = DecayingCountMin(2048, 4, period=1000, seed=7)
        >>> sketch.update({"a": 8, "b": 4})
        >>> sketch.halve()
        >>> sketch["a"], sketch["b"], sketch.total
        (4, 2, 6)
    """

    _state_key = "cells"
    _has_calibration = True

    def __init__(
        self,
        width: int,
        depth: int,
        period: int | None,
        *,
        bits: int = 64,
        seed: int | None = None,
        family: HashFamily | str = DEFAULT_FAMILY,
    ) -> None:
        self._period = None if period is None else validate_integer("period", period, 1, 2**62)
        cells: PackedArray | CounterArray
        if bits == BITS:
            cells = PackedArray(width, depth, BITS, _PACKED_SCALE)
            self._flat_cells, self._rule = cells.padded, kernels.add_to_packed
        elif bits == 64:
            cells = CounterArray(width, depth, "int64", Model.CASH_REGISTER)
            self._flat_cells, self._rule = cells.values.reshape(-1), kernels.add_to_wide
        else:
            raise InvalidValueError(t"{Argument('bits')} must be 4 or 64, not {bits!r}", value=bits)
        super().__init__(cells, seed, family, Model.CASH_REGISTER, mergeable=False, decays=True)
        self._bits, self._clock = int(bits), np.zeros(4, np.int64)  # `_totals` does not decay.

    @property
    def period(self) -> int | None:
        """The number of updates between halvings."""
        return self._period

    @property
    def bits(self) -> int:
        """The size of a cell."""
        return self._bits

    @property
    def halvings(self) -> int:
        """The number of halvings so far."""
        return self._read_clock(HALVINGS)

    @property
    def total(self) -> int:
        """The decayed sum of all weights, rounded down."""
        return self._read_clock(TOTAL)

    @property
    def gross(self) -> int:
        """The same as `total`."""
        return self.total

    def _read_clock(self, field: int) -> int:
        self.flush()
        return int(self._clock[field])

    def halve(self) -> None:
        """Halve every count now. The schedule of `period` does not change."""
        with self.lock:
            self.flush()
            self._commit(partial(kernels.halve_cells, self._flat_cells, self._clock), self._totals._replace())

    def get_params(self) -> dict[str, Any]:
        shape = {"width": self.width, "depth": self.depth, "seed": self._seed, "family": self.family}
        return shape | {"period": self._period, "bits": self._bits}

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"cells": self._cells.values.reshape(-1), "clock": self._clock}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        clock = state["clock"]
        if clock.shape == (CLIPPED,):  # Format 1 did not record the clipped weight, which is at most the total.
            may_have_clipped = self._bits == BITS and (clock[HALVINGS] or self.table.max() == MAX_PACKED_VALUE)
            clock = np.append(clock, clock[TOTAL] + clock[ROUNDED] if may_have_clipped else 0)
        fill_array("clock", self._clock, clock)

    def check_state(self) -> None:
        total, halvings, rounded, clipped = self._clock.tolist()
        if not (
            0 <= total <= self._totals.added and 0 <= rounded <= min(1, halvings) and 0 <= clipped <= total + rounded
        ):
            raise InvalidValueError(f"invalid state 'clock': {self._clock.tolist()} does not agree with the totals")

    def create_checkpoint(self, fingerprints: Array | None = None) -> Checkpoint:
        return super().create_checkpoint()  # A halving changes every cell.

    def _count_until_halving(self) -> int:
        return MAX_TOTAL if self._period is None else self._period - self._totals.updates % self._period

    def prepare_update(self, block: Block, weights: Array, has_removals: bool) -> Write:
        return self._prepare_rule(block.fingerprints, weights, None)

    def update_and_estimate_fingerprints(self, fingerprints: Array, weights: Array) -> Array:
        seen = np.empty((self.depth, weights.size), np.int64)
        self._prepare_rule(fingerprints, weights, seen)()
        return minimum(seen)

    def _prepare_rule(self, fingerprints: Array, weights: Array, out: Array | None) -> Write:
        columns, schedule = self.hasher(fingerprints), (self._count_until_halving(), self._period or MAX_TOTAL)
        return partial(self._rule, self._flat_cells, self.width, self._clock, columns, weights, schedule, out)

    def _create_table_steps(self, hasher: KeyHasher) -> WideDecaySteps:
        steps = PackedDecaySteps if self._bits == BITS else WideDecaySteps
        return steps(hasher, self._flat_cells, self._clock, self._period or MAX_TOTAL)

    def check_mergeable(self) -> None:
        raise InvalidTypeError(
            "a DecayingCountMin does not merge: each halves on its own schedule, so a sum would be the decayed "
            "count of no stream; SlidingWindow expires by event time, and merges"
        )

    def get_cell_estimators(self) -> dict[str, CellEstimator]:
        return {"minimum": minimum}

    def get_certain_bounds(self, fingerprints: Array, estimates: Array) -> tuple[Any, Any]:
        total, _, rounded, clipped = self._clock.tolist()
        return 0, np.minimum(estimates, total - clipped) + clipped + rounded

    def bound_fingerprints(self, fingerprints: Array, options: QueryOptions) -> tuple[Array, Array]:
        if options.method in ("certain", "calibrated") or not self.halvings:
            return super().bound_fingerprints(fingerprints, options)
        # `interval` rounds inward, which is valid only for integer counts.
        guarantee, estimates = self.get_guarantee(options), self.estimate_fingerprints(fingerprints)
        outward = replace(guarantee, over=math.ceil(min(guarantee.over * ROUNDING_FACTOR, MAX_TOTAL)))
        return outward.interval(estimates, *self.get_certain_bounds(fingerprints, estimates))

    def _get_theorem(self, options: QueryOptions) -> Guarantee:
        (total, _, rounded, clipped), rows = self._clock.tolist(), self.row_bounds
        norm: float
        name, norm = "decayed total, plus 1 for rounding" if rounded else "decayed total", total + rounded
        if options.norm is not None:
            name, norm = self.get_l1_norm(options)
        notes = ["The true count is the decayed one: each weight is halved at every halving since it came."]
        if clipped:
            notes.append(f"Cells stop at 15, and have clipped a decayed weight of {clipped:,}.")
        elif rounded:
            notes.append("The minimum is never below that count rounded down.")
        return self.create_guarantee(
            options,
            scale_norm(norm, rows.compute_minimum_error(options.delta)),
            rounded + clipped,
            direction="two-sided" if rounded or clipped else "one-sided",
            norm=name,
            norm_value=norm,
            proof="proofs/decay.md",
            notes=(*notes, *rows.get_notes()),
        )

    def _calibrate(self, theorem: Guarantee, delta: float) -> Guarantee:
        guarantee = super()._calibrate(theorem, delta)
        return replace(
            guarantee, over=guarantee.over + min(self.halvings, 1)
        )  # A halving can round a key's own part up.

    def get_summary(self) -> dict[str, str]:
        halvings = f"{format_count(self.halvings)} so far"
        if self._period is not None:
            halvings += f"; updates until the next: {format_count(self._count_until_halving())}"
        return super().get_summary() | {"halvings": halvings}
