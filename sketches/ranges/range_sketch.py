"""Range counts, quantiles and heavy hitters from Count-Min on dyadic intervals.

No node is underestimated, so neither is a range, and a search from the root never loses a heavy key.
proofs/ranges.md shows why the searches keep their bounds although the hashes steer them.
"""

import math
import numbers
from collections.abc import Callable, Iterable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any, Self

import numpy as np

from ..base import FingerprintEstimator, Sketch, SketchTags
from ..core.jit import Array
from ..inputs.containers import BLOCK_SIZE
from ..inputs.weights import MAX_TOTAL
from ..models import Model, ModelViolation, parse_model
from ..pipeline.families import (
    DEFAULT_FAMILY,
    MAX_COLUMNS,
    HashFamily,
    as_family,
    pair_multiply_shift,
    permuted_multiply_shift,
)
from ..pipeline.fingerprints import Block
from ..runtime.budget import find_largest_size
from ..runtime.errors import Argument, InvalidTypeError, InvalidValueError
from ..runtime.formatting import format_number, format_value
from ..runtime.ranking import Ranked, Ranking
from ..runtime.seeds import resolve_seed
from ..runtime.totals import Number
from ..runtime.transactions import Write
from ..runtime.validation import validate_integer
from ..theory import calibrated
from ..theory.guarantee import Guarantee, QueryOptions
from ..theory.tails import scale_norm
from .levels import Levels
from .universe import Universe

_MAX_ROWS = 64
_MIN_SEARCH_NODES = 1 << 16  # Nodes that a search may visit in one level, however narrow the table.


class RangeSketch(Sketch):
    """Counts of the integers 0..2^key_bits-1 and of their ranges, under deletions too.

    Args:
        key_bits: From 1 to 63.
        width: The width of each level's table. A level with at most width × depth nodes is exact.
        depth: The depth of each level's table.
        seed: As for `CountMin`.
        model: "strict_turnstile" or "cash_register".
        family: The default, or "pair_multiply_shift" to merge with a sketch from release 0.1.0.

    References:
        Cormode and Muthukrishnan (2005).

    Examples:
        >>> sketch = RangeSketch(32, 1024, 4, seed=7)
        >>> sketch.update([10, 20, 20, 30, 4_000_000_000])
        >>> sketch.add(30, -1)
        >>> sketch.range(10, 21), sketch.quantile(0.5), sketch.heavy_hitters(0.5)[0].key
        (3, 20, 20)
    """

    tags = SketchTags(direction="upper_bound", mergeable=True, linear=True, safe_gross=MAX_TOTAL)
    implied_params = frozendict(family=pair_multiply_shift.name)

    def __init__(
        self,
        key_bits: int,
        width: int,
        depth: int,
        *,
        seed: int | None = None,
        model: str = "strict_turnstile",
        family: HashFamily | str = DEFAULT_FAMILY,
    ) -> None:
        key_bits = validate_integer("key_bits", key_bits, 1, 63)
        width, depth = (
            validate_integer("width", width, 1, MAX_COLUMNS),
            validate_integer("depth", depth, 1, _MAX_ROWS),
        )
        if parse_model(model) is Model.GENERAL_TURNSTILE:
            raise InvalidValueError(
                t"a RangeSketch does not support {Argument('model', model)}: a negative count can hide a heavy key"
            )
        if (family := as_family(family)) not in (permuted_multiply_shift, pair_multiply_shift):
            raise InvalidValueError(
                t"a RangeSketch does not support {Argument('family', family.name)}; use {DEFAULT_FAMILY!r} or "
                t"{pair_multiply_shift.name!r}"
            )
        self._seed = resolve_seed(seed)
        self._universe = Universe(self._seed, key_bits)
        self._levels = Levels(key_bits, width, depth, self._seed, family)
        super().__init__(seed=self._seed, model=model, fingerprinter=self._universe)

    @classmethod
    def from_memory(cls, nbytes: int, *, key_bits: int = 32, depth: int = 3, **options: Any) -> Self:
        """Return the widest sketch within `nbytes`. `options` are the constructor's other arguments."""
        create: Callable[[int], Self] = partial(cls, key_bits, depth=depth, **options)
        max_width = min(MAX_COLUMNS, 2 ** validate_integer("key_bits", key_bits, 1, 63))
        return create(find_largest_size(lambda width: create(width).nbytes, nbytes, max_width, cls))

    @property
    def key_bits(self) -> int:
        """Keys lie in 0..2^key_bits-1."""
        return self._levels.key_bits

    @property
    def width(self) -> int:
        """The width of each level's table."""
        return self._levels.rows.width

    @property
    def depth(self) -> int:
        """The depth of each level's table."""
        return self._levels.rows.depth

    @property
    def hashed_levels(self) -> int:
        """How many levels are too large to be exact. Errors of ranges and ranks grow with this."""
        return self._levels.hashed

    def add(self, key: Any, weight: Number = 1) -> None:
        """Count one key."""
        is_valid = type(key) is int and 0 <= key <= self._buffer.max_key
        Sketch.add(self, key if is_valid else self._universe.validate_value("key", key), weight)

    def range(self, lo: Any, hi: Any) -> Any:
        """Estimate the total count of the keys with lo <= key < hi: as in Python's `range`, hi is left out.

        Either end may be an array, and then so is the answer.
        """
        return _unwrap_scalar(self._map_ranges(self._levels.sum_ranges, *self._universe.validate_ranges(lo, hi)))

    def range_bounds(
        self, lo: Any, hi: Any, confidence: float = 0.99, *, queries: int = 1, method: str | None = None
    ) -> tuple[Any, Any]:
        """Return (lower, upper) for the true count of each range. The options are those of `bounds`.

        The upper bound is certain, and may be below the estimate. With `method="certain"` so is the lower bound, which
        then also holds for ends that the sketch chose, such as quantiles.
        """
        lows, highs = self._universe.validate_ranges(lo, hi)
        with self.lock:
            estimates = self._map_ranges(self._levels.sum_ranges, lows, highs)
            lower, upper = self._map_ranges(self._levels.bound_ranges, lows, highs)
            upper = np.minimum(upper, estimates)
            if self._create_options(confidence, queries, None, method).method != "certain":
                guarantee = self.range_guarantee(confidence, queries=queries, method=method)
                lower = np.clip(guarantee.interval(estimates, 0, estimates)[0], lower, upper)
        return _unwrap_scalar(lower), _unwrap_scalar(upper)

    def range_guarantee(self, confidence: float = 0.99, *, queries: int = 1, method: str | None = None) -> Guarantee:
        """What holds for `range`, whatever the range. `range_bounds` is usually far tighter."""
        return self._get_sum_guarantee(2, "estimate of a range", confidence, queries, method)

    def quantile(self, q: Any) -> Any:
        """A key near rank r = ceil(q × total), for q from 0 to 1 or an array of them. The minimum rank is 1.

        The keys below the answer always count less than r. With it, they count at least r less the error of
        `quantile_guarantee`. The answer need not be a key that was counted.
        """
        is_batch = isinstance(q, Iterable) and not isinstance(q, str | bytes)
        shares = [_parse_fraction("q", one) for one in (q if is_batch else [q])]
        with self.lock:
            self._prepare_query()
            if not (total := self.total):
                raise InvalidValueError("the total is 0, so there is no quantile")
            keys = self._levels.find_ranks(np.array([_compute_rank(share, total) for share in shares], np.int64))
        return keys if is_batch else keys.item()

    def quantile_guarantee(self, confidence: float = 0.99, *, queries: int = 1, method: str | None = None) -> Guarantee:
        """What holds for `quantile`. Its error is in ranks, not in keys."""
        guarantee = self._get_sum_guarantee(1, "rank asked for", confidence, queries, method)
        note = "So the keys below a quantile count less than that rank, and with it at least the rank less the error."
        return guarantee.add_notes(note)

    def heavy_hitters(self, share: float, confidence: float = 0.99, *, method: str | None = None) -> Ranking:
        """Every key whose count is at least `share` of the total, and perhaps some lighter ones, largest first.

        Upper bounds are certain. The lower bounds hold all at once with this confidence; `method` is as in `bounds`.
        """
        if not (exact_share := _parse_fraction("share", share)):
            raise InvalidValueError("share must be above 0")
        with self.lock:
            self._prepare_query()
            threshold, max_nodes = _compute_rank(exact_share, self.total), max(_MIN_SEARCH_NODES, 8 * self.width)
            if (keys := self._levels.find_candidates(threshold, max_nodes)) is None:
                raise InvalidValueError(
                    f"share={share} is below the noise at width {self.width:,}: over {max_nodes:,} ranges of one level "
                    f"may hold such a key; ask for a larger share, or use a width of {math.ceil(8 / exact_share):,}"
                )
            counts = self._levels.estimate_nodes(0, keys)
            heavy = np.flatnonzero(counts >= threshold)
            heavy = heavy[np.argsort(-counts[heavy], kind="stable")]
            options = self._create_options(confidence, max(keys.size, 1), None, method)
            columns = keys[heavy], counts[heavy], *self.bound_fingerprints(keys[heavy], options)
        note = (
            f"No key with a count of {threshold:,} or more is missing. "
            f"The lower bounds all hold with probability at least {100 * confidence:.10g}%."
        )
        return Ranking(map(Ranked, *(column.tolist() for column in columns), strict=True), note)

    def _map_ranges(self, function: Callable[[Array, Array, int], Any], lows: Array, highs: Array) -> Array:
        """Apply a method of `Levels` block by block. The last axes of the result have the shape of `lows`."""
        with self.lock:
            self._prepare_query()
            blocks = [slice(start, start + BLOCK_SIZE) for start in range(0, max(lows.size, 1), BLOCK_SIZE)]
            results = np.hstack([function(lows.flat[block], highs.flat[block], int(self.total)) for block in blocks])
        return results.reshape(results.shape[:-1] + lows.shape)

    def _get_sum_guarantee(
        self, end_count: int, name: str, confidence: float, queries: int, method: str | None
    ) -> Guarantee:
        """The guarantee of a sum with one node of every hashed level for each end."""
        with self.lock:
            point = self.guarantee(confidence, queries=queries, method=method)
            delta = self._create_options(confidence, queries, None, method).delta
            if method != "calibrated":
                factor = self._levels.rows.compute_sum_error(self.hashed_levels, delta)
                return replace(point, estimator=name, over=scale_norm(end_count * self.total, factor))
            compute_level = partial(calibrated.compute_sum_level, self._levels.tables, delta / end_count)
            error = end_count * self._get_cached(("sum", delta / end_count), compute_level)
            return replace(point, estimator=name, over=error, norm_value=error)

    def get_bound_methods(self) -> list[str]:
        return [*super().get_bound_methods(), "calibrated"]

    def get_certain_bounds(self, fingerprints: Array, estimates: Array) -> tuple[Array, Array]:
        return self._levels.bound_keys_below(fingerprints), estimates

    def get_guarantee(self, options: QueryOptions) -> Guarantee:
        factor = self._levels.rows.compute_minimum_error(options.delta) if self.hashed_levels else 0
        error = scale_norm(self.get_l1_norm(options)[1], factor)
        theorem = self.create_guarantee(options, error, estimator=self._get_default_method(), proof="proofs/ranges.md")
        if options.method != "calibrated":
            return theorem
        compute_level = partial(calibrated.compute_sum_level, self._levels.tables[:1], options.delta)
        return calibrated.replace_errors(theorem, self._get_cached(("key", options.delta), compute_level), 0)

    def get_params(self) -> dict[str, Any]:
        shape = {"key_bits": self.key_bits, "width": self.width, "depth": self.depth}
        return shape | {"seed": self._seed, "model": self._model, "family": self._levels.family}

    def get_state(self) -> dict[str, Any]:
        return {"cells": self._levels.cells}

    def set_state(self, state: dict[str, Any]) -> None:
        self._reader = None
        self._levels.mark_all_decreased()
        super().set_state(state)

    def prepare_update(self, block: Block, weights: Array, has_removals: bool) -> Write:
        return self._levels.prepare_update(block.fingerprints, weights, has_removals)

    def prepare_merge(self, other: Self) -> Write:
        self._levels.mark_all_decreased()
        return partial(np.add, self._levels.cells, other._levels.cells, out=self._levels.cells)

    def check_model(self) -> None:
        if self._totals.removed and self._levels.has_negative_cell():
            raise ModelViolation(
                "a cell is negative, so some key's count is too, which the strict turnstile forbids; "
                "add the missing updates"
            )

    def estimate_fingerprints(self, fingerprints: Array) -> Array:
        return self._levels.estimate_nodes(0, fingerprints)

    def _create_steps(self) -> Any:
        return self._levels.create_steps()

    def get_estimators(self) -> dict[str, FingerprintEstimator]:
        return {"minimum": self.estimate_fingerprints}

    def get_summary(self) -> dict[str, str]:
        hashed = self.hashed_levels
        levels = f"{hashed} hashed, each {self.depth} × {self.width:,}, and {self.key_bits + 1 - hashed} exact"
        summary = {"keys": f"0..2^{self.key_bits}-1", "levels": levels, **super().get_summary()}
        if not self._levels.has_negative_cell():
            error = self.range_guarantee().error
            summary["ranges"] = f"A range is overestimated by at most {format_number(error)}, with probability 99%."
            if error >= self.total > 0:
                summary["ranges"] += " That is no less than the total: make the tables wider."
        return summary


def _parse_fraction(name: str, value: Any) -> Fraction:
    """A float is read as the decimal that it prints as, so that a tenth of 10 is 1."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InvalidTypeError(t"{Argument(name)} must be a number, not {format_value(value)}")
    if not 0 <= float(value) <= 1:
        raise InvalidValueError(t"{Argument(name)} must be from 0 to 1, not {value}")
    return Fraction(str(value))


def _compute_rank(share: Fraction, total: Number) -> int:
    return max(1, math.ceil(share * total))


def _unwrap_scalar(values: Array) -> Any:
    return values if values.ndim else values.item()
