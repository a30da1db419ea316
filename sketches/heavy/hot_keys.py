"""Exact counts for keys known to be hot, and a sketch for the rest (proofs/hot_keys.md).

A sketch's error is a fraction of the mass that it holds. Hot keys never reach it, so their mass is in no other key's
cells and in no bound. The table's seed is salted with the hot keys, so a table of the template's seed may choose them.

An older file holds a table with the template's own seed. It keeps that seed, and a merge with a salted
sketch keeps both tables and adds their answers.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from typing import Any, Self

import numpy as np

from ..base import FingerprintEstimator, Sketch
from ..core.entries import UPPER, count_keys
from ..core.entry_steps import HotKeySteps
from ..core.jit import Array
from ..inputs.containers import to_column
from ..inputs.normalization import KeyNormalization
from ..models import Model, ModelViolation
from ..pipeline.estimators import round_up_to_float
from ..pipeline.fingerprints import Block
from ..runtime.errors import Argument, InvalidValueError
from ..runtime.formatting import format_count, format_key
from ..runtime.listing import Listing
from ..runtime.ranking import Ranking
from ..runtime.seeds import salt_seed
from ..runtime.totals import Number, Totals
from ..runtime.transactions import Checkpoint, Write
from ..saving.registry import is_sketch
from ..saving.state import fill_array
from ..tables.conservative import ConservativeCountMin
from ..theory.guarantee import Guarantee, QueryOptions
from ..wrapper import WrapperSketch
from .entries import MAX_KEYS, Entries

_TABLE_NAMES = ("sketch", "merged_sketch")


class HotKeyCountMin(WrapperSketch):
    """A sketch whose error is a fraction of only the mass outside some keys. It takes the streams that `sketch` takes.

    `top(n)` lists the hot keys with the largest counts, and never another key.

    Args:
        hot_keys: The keys to count exactly, in any container or as another sketch's `top(n)`. A sketch with the
            seed of `sketch` may have chosen them.
        sketch: An empty sketch for all other keys. It is a template, and stays empty. Its copy gets hash functions
            that are derived from its seed and the hot keys.

    References:
        Roy, Khan and Alonso (2016) select the exactly counted keys adaptively.

    Examples:
        >>> from sketches import CountMin
        >>> sketch = HotKeyCountMin(["the"], CountMin(1, 1))
        >>> sketch.update({"the": 1000, "cat": 2, "sat": 1})
        >>> sketch["the"], sketch["cat"], sketch.cold_total
        (1000, 3, 3)
    """

    merge_ignored_params = ("hot_keys",)  # Compared by fingerprint instead, for which "a" is b"a".

    def __init__(self, hot_keys: Any, sketch: Sketch) -> None:
        super().__init__(sketch, lists_keys=True)
        self._require_exact_counts()
        column = to_column([row.key for row in hot_keys] if isinstance(hot_keys, Ranking) else hot_keys)
        column = list(islice(hot_keys, MAX_KEYS + 1)) if column is None else column
        if len(column) > MAX_KEYS:
            raise InvalidValueError(t"{Argument('hot_keys')} has more than {MAX_KEYS:,} hot keys")
        entries = Entries(len(column))
        for block in self.fingerprinter.blocks(self._normalize_column(column)):
            entries.prepare_update(count_keys, block, np.ones(block.fingerprints.size, np.int64), entries.size)()
        entries.store_keys()
        self._entries = entries.merge(Entries(0)) if entries.free_count else entries  # Frees the space of duplicates.
        self._counts[:] = 0
        self._inner = _replace_seed(self._inner, self._compute_salted_seed())
        self._merged: Sketch | None = None  # A table with the other of the two seeds. Only merges change it.

    def _compute_salted_seed(self) -> int:
        return salt_seed(self._seed, np.sort(self._entries.fingerprints).astype("<u8").tobytes())

    @property
    def _tables(self) -> list[Sketch]:
        return [self._inner] if self._merged is None else [self._inner, self._merged]

    @classmethod
    def from_memory(
        cls, nbytes: int, *, hot_keys: Any = (), sketch: type[Sketch] = ConservativeCountMin, **options: Any
    ) -> Self:
        """Give what `hot_keys` leave of `nbytes` to `sketch.from_memory`, with these `options`."""
        hot_keys = list(islice(hot_keys, MAX_KEYS + 1)) if isinstance(hot_keys, Iterator) else hot_keys
        return cls._wrap_within_budget(nbytes, partial(cls, hot_keys), sketch, options)

    @property
    def _counts(self) -> Array:
        return self._entries.rows[UPPER]

    @property
    def hot_keys(self) -> list[Any]:
        """The keys that are counted exactly."""
        return self._entries.get_keys()

    @property
    def sketch(self) -> Any:
        """A copy of the inner sketch as it is now."""
        if self._merged is not None:
            raise InvalidValueError("this HotKeyCountMin was merged with an older file, so it has two inner sketches")
        return self._copy_query_sketch()

    @property
    def cold_total(self) -> Number:
        """The sum of the weights of all other keys."""
        with self.lock:
            self.flush()
            return sum(table.total for table in self._tables)

    @property
    def nbytes(self) -> int:
        """The memory of the inner sketch, the hot keys, their counts and their index."""
        return sum(table.nbytes for table in self._tables) + self._entries.nbytes

    def get_params(self) -> dict[str, Any]:
        return {"hot_keys": self.hot_keys, "sketch": _replace_seed(self._inner, self._seed)}

    def clone_empty(self, **changes: Any) -> Self:
        clone: Self = super().clone_empty(**changes)
        if self._inner.seed == self._seed and "hot_keys" not in changes:  # So that a merge needs no second table.
            clone._inner = _replace_seed(clone._inner, clone._seed)
        return clone

    def widen_cells(self) -> Self:
        if (inner := self._inner.widen_cells()) is self._inner:
            return self
        snapshot = self.get_snapshot()
        tables = {name: value.widen_cells() for name, value in snapshot.state.items() if is_sketch(value)}
        clone = self.clone_empty(sketch=_replace_seed(inner, self._seed))
        return clone.load_snapshot(snapshot._replace(state=snapshot.state | tables))

    def list_differences(self, other: Self) -> list[str]:
        if differences := super().list_differences(other):
            return differences
        if np.array_equal(np.sort(self._entries.fingerprints), np.sort(other._entries.fingerprints)):
            return []
        return [f"hot_keys ({format_key(self.hot_keys)} and {format_key(other.hot_keys)})"]

    def _set_normalization(self, value: KeyNormalization | None) -> None:
        if value and (changed := [key for key in self.hot_keys if value.apply_to_key(key) != key]):
            raise InvalidValueError(f"{value} would change the hot key {format_key(changed[0])}; pass it normalized")
        super()._set_normalization(value)

    def get_state(self) -> dict[str, Any]:
        return dict(zip(_TABLE_NAMES, self._tables, strict=False)) | {"counts": self._counts}

    def set_state(self, state: dict[str, Any]) -> None:
        self._reader = None
        fill_array("counts", self._counts, state["counts"])
        tables, seeds = [], {self._seed, self._compute_salted_seed()}
        for saved in [state["sketch"], *(state[name] for name in _TABLE_NAMES[1:] if name in state)]:
            if is_sketch(saved) and saved.seed in seeds - {self._inner.seed}:
                self._inner = _replace_seed(self._inner, saved.seed)
            tables.append(self._copy_inner(saved))
        self._inner, self._merged = [*tables, None][:2]  # type: ignore[assignment]

    def check_state(self) -> None:
        if self._merged and (self._merged.seed == self._inner.seed or self._model is Model.STRICT_TURNSTILE):
            raise InvalidValueError("invalid state 'merged_sketch': expected another seed and a non-strict model")
        counts, gross = self._counts.tolist(), sum(table.gross for table in self._tables)
        if sum(map(abs, counts)) + gross > self.gross or sum(counts) + self.cold_total != self.total:
            raise InvalidValueError(f"invalid state 'counts': inconsistent with total={self.total}")

    def create_checkpoint(self, fingerprints: Array | None = None) -> Checkpoint:
        return self._create_inner_checkpoint(
            fingerprints, _entries=self._entries.copy(), _inner=self._inner, _merged=self._merged
        )

    def _apply_block(self, block: Block, weights: Array, has_removals: bool, totals: Totals) -> None:
        indices = self._entries.find(block.fingerprints)
        hot, cold = np.flatnonzero(indices >= 0), np.flatnonzero(indices < 0)
        write = partial(np.add.at, self._counts, indices.take(hot), weights.take(hot))
        cold_keys = block.keys(cold) if self._inner.tags.lists_keys else None
        cold_block = block._replace(fingerprints=block.fingerprints.take(cold), source=cold_keys, start=0)
        self._update_inner(cold_block, weights.take(cold), lambda: write, totals)

    def _create_steps(self) -> HotKeySteps | None:
        inner = self._create_inner_steps() if self._merged is None else None
        return inner and HotKeySteps(inner, self._entries.arrays, self._model is Model.STRICT_TURNSTILE)

    def prepare_merge(self, other: Self) -> Write:
        tables = {table.seed: table for table in self._tables}
        for table in other._tables:
            ours = tables.get(table.seed) or _replace_seed(self._inner, table.seed)
            tables[table.seed] = ours + table
        inner, *others = [table for table in tables.values() if table.totals.updates] or [self._inner]
        if others and self._model is Model.STRICT_TURNSTILE:
            raise InvalidValueError(
                "cannot merge a strict turnstile HotKeyCountMin from an older file with a new one: their tables have "
                "different seeds, and a removal must reach the table of its addition; count in loaded.empty_like()"
            )
        entries = self._entries.merge(other._entries)
        return self._prepare_assignment(_entries=entries, _inner=inner, _merged=others[0] if others else None)

    def check_model(self) -> None:
        super().check_model()
        if (
            self._model is Model.STRICT_TURNSTILE
            and self._get_cached("minimum", lambda: self._counts.min(initial=0)) < 0
        ):
            key = format_key(self._entries.get_keys([self._counts.argmin()])[0])
            raise ModelViolation(
                t"the count of the hot key {key} is {self._counts.min()}, which the strict turnstile forbids; "
                t"add the missing updates, or use {Argument('model', 'general_turnstile')}"
            )

    def _correct_estimates(self, fingerprints: Array, estimates: Array, side: int = 1) -> Array:
        """Substitute the hot keys' exact counts. As floats they are rounded up, or down for a `side` of -1."""
        indices = self._entries.find(fingerprints)
        hot = np.flatnonzero(indices >= 0)
        counts, estimates = self._counts.take(indices.take(hot)), estimates.astype(np.result_type(estimates, np.int64))
        estimates[hot] = side * round_up_to_float(side * counts) if estimates.dtype.kind == "f" else counts
        return estimates

    def get_estimator(self, method: Any) -> FingerprintEstimator:
        if self._merged is None:
            return super().get_estimator(method)
        first, second = (table.get_estimator(method) for table in self._tables)
        return lambda fingerprints: self._correct_estimates(fingerprints, first(fingerprints) + second(fingerprints))

    def _split_delta(self, options: QueryOptions) -> QueryOptions:
        # The caller's norm is that of the sum, and says nothing about either part.
        return options if self._merged is None else options._replace(delta=options.delta / 2, norm=None)

    def bound_fingerprints(self, fingerprints: Array, options: QueryOptions) -> tuple[Array, Array]:
        bounds = [table.bound_fingerprints(fingerprints, self._split_delta(options)) for table in self._tables]
        lower, upper = (reduce(np.add, side) for side in zip(*bounds, strict=True))
        return self._correct_estimates(fingerprints, lower, -1), self._correct_estimates(fingerprints, upper)

    def get_listing(self, confidence: float) -> Listing:
        self._prepare_query()
        entries, counts, bound = self._entries, self._counts, sum(map(Sketch.get_unlisted_bound, self._tables))
        return Listing(entries.fingerprints, entries.get_keys, counts, counts, counts, bound)

    def get_guarantee(self, options: QueryOptions) -> Guarantee:
        guarantee = reduce(_add_guarantees, (table.get_guarantee(self._split_delta(options)) for table in self._tables))
        notes = ["Hot keys are counted exactly (proofs/hot_keys.md).", *self._get_fingerprint_notes()]
        if any(table.seed == self._seed for table in self._tables):
            notes.append("A table is from an older file, so this needs hot keys that were chosen without its seed.")
        return guarantee.add_notes(*notes, norm=f"{guarantee.norm}, outside the hot keys")

    def get_summary(self) -> dict[str, str]:
        hot = f"{len(self._entries):,}, which leave a total of {format_count(self.cold_total)} to the table"
        return super().get_summary() | {"hot keys": hot}


def _replace_seed(sketch: Sketch, seed: int) -> Sketch:
    """Return an empty clone with `seed`, in nested sketches too."""
    params = sketch.get_params()
    changes = {name: _replace_seed(value, seed) for name, value in params.items() if is_sketch(value)}
    return sketch.clone_empty(**changes | ({"seed": seed} if "seed" in params else {}))


def _add_guarantees(first: Guarantee, second: Guarantee) -> Guarantee:
    """Return the guarantee of the sum of two tables' estimates."""
    operations: Any = {"over": sum, "under": sum, "norm_value": sum, "relative_over": max, "relative_under": max}
    fields = {name: combine([getattr(first, name), getattr(second, name)]) for name, combine in operations.items()}
    direction = first.direction if first.direction == second.direction else "two-sided"
    return replace(first, **fields, direction=direction, ceiling=min(first.ceiling, second.ceiling))
