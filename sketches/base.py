"""The public protocol: `Sketch`, which every sketch extends, and `SketchTags`, which declares its capabilities."""

import copy
import os
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, NoReturn, Self

import numpy as np

from . import saving
from .core.fingerprints import INTEGER
from .core.jit import Array
from .core.scalar_reads import Tallied
from .inputs.containers import (
    BLOCK_SIZE,
    Batches,
    Column,
    Updates,
    iterate_blocks,
    split_keys_and_weights,
    take_values,
    to_column,
)
from .inputs.keys import MAX_KEY, MIN_KEY, normalize_key
from .inputs.normalization import KeyNormalization
from .inputs.weights import Weights, normalize_weight
from .models import Model, ModelViolation, parse_model
from .pipeline.fingerprints import Block, Fingerprinter, map_keys
from .runtime import formatting, scalar_reader
from .runtime.buffer import UpdateBuffer, split_entries
from .runtime.errors import Argument, Hint, InvalidTypeError, InvalidValueError, attach_progress
from .runtime.key_store import KeyStore, to_fingerprint_array
from .runtime.listing import Above, Listing
from .runtime.locks import create_lock
from .runtime.ranking import Ranking
from .runtime.scalar_reader import ScalarReader
from .runtime.seeds import derive_seed, is_secret_seed, resolve_seed
from .runtime.totals import Number, Totals
from .runtime.transactions import Checkpoint, Write, commit_writes, rollback_on_error
from .runtime.validation import validate_choice, validate_fraction, validate_integer, validate_non_negative
from .saving import parameters
from .saving.registry import is_built_in, is_sketch
from .saving.state import Snapshot, measure_state, restore_state
from .theory.guarantee import GUARANTEE_DIRECTIONS, Guarantee, QueryOptions

type FingerprintEstimator = Callable[[Array], Array]
_UNIT_WEIGHT = 1
_NO_NORMALIZATION = KeyNormalization()
_STEPS_OF_UPDATE_AND_ESTIMATE = {
    "update_fingerprints",
    "prepare_update",
    "estimate_fingerprints",
    "read_cells",
    "get_cell_estimators",
}
_STEPS_OF_QUERIES = ("estimate", "get_estimator", "check_model", *_STEPS_OF_UPDATE_AND_ESTIMATE)
_MAX_RETAINED_KEYS = 32 * BLOCK_SIZE  # Up to this batch size, a checkpoint is told which keys will be updated.


@dataclass(frozen=True, slots=True)
class SketchTags:
    """The capabilities that a sketch declares. `sketches.testing.check_sketch` tests them.

    Attributes:
        direction: "upper_bound" if an estimate is never below the true count, "lower_bound" if it is never above,
            and otherwise "two_sided".
        mergeable: The sketch defines `merge_state`, so `a + b`, windows and Dask work.
        linear: The state depends only on each key's summed additions and removals, not on their order.
        lists_keys: The sketch defines `list_fingerprints`, so `top` and `above` work.
        fractional: Weights may be any finite number, and arrive as float64.
        timed: Updates need event times.
        decays: Counts shrink as the stream goes on, so estimates are not of the plain counts.
        norm: The norm that `norm=` stands for in `bounds` and `guarantee`: "L1" or "L2".
        safe_gross: No update is rejected until the sum of absolute weights exceeds this. Below it, single keys are
            buffered and no checkpoint is taken, so a value above 0 needs an atomic `prepare_update`.
    """

    direction: Literal["upper_bound", "lower_bound", "two_sided"] = "two_sided"
    mergeable: bool = False
    linear: bool = False
    lists_keys: bool = False
    fractional: bool = False
    timed: bool = False
    decays: bool = False
    norm: Literal["L1", "L2"] = "L1"
    safe_gross: int = 0

    def __post_init__(self) -> None:
        validate_choice("direction", self.direction, GUARANTEE_DIRECTIONS)
        validate_choice("norm", self.norm, ("L1", "L2"))


class Sketch(metaclass=ABCMeta):
    """The base class of every sketch.

    A subclass defines `get_params`, `get_state`, `update_fingerprints` and `estimate_fingerprints`. It then takes
    every key type and container, and can be copied, saved, displayed, studied and wrapped. docs/extending.md lists
    the optional methods. The class argument `kind=` names it in saved files, by default after its module and name.

    Args:
        seed: Selects the fingerprints and hash functions. None draws a secret seed.
        model: The stream model: "cash_register", "strict_turnstile" or "general_turnstile".
        tags: Replaces the class's `tags`, where they depend on the arguments.
        fingerprinter: Replaces the fingerprints of `seed`, to restrict the keys.

    Attributes:
        tags: The declared capabilities.
        implied_params: The values of newer parameters in saved files that lack them.
        lock: A reentrant lock, held during every update and query.
    """

    kind: ClassVar[str]
    tags = SketchTags()
    merge_ignored_params: ClassVar[tuple[str, ...]] = ("model", "coin_seed")
    implied_params: ClassVar[Mapping[str, Any]] = frozendict()
    _general_query_count = 0

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if "update_fingerprints" in vars(cls) and cls.prepare_update not in (
            Sketch.prepare_update,
            vars(cls).get("prepare_update"),
        ):
            raise InvalidTypeError(
                f"{cls.__name__} inherits prepare_update, which never calls its update_fingerprints; "
                "override prepare_update, or subclass Sketch"
            )
        if cls.tags.safe_gross and cls.prepare_update is Sketch.prepare_update:
            raise InvalidTypeError(f"{cls.__name__} declares safe_gross, which needs the method prepare_update")
        if vars(cls).keys() & _STEPS_OF_UPDATE_AND_ESTIMATE and "update_and_estimate_fingerprints" not in vars(cls):
            # An inherited shortcut would skip the overridden step.
            cls.update_and_estimate_fingerprints = Sketch.update_and_estimate_fingerprints  # type: ignore[method-assign]
        cls.kind = saving.register_kind(cls, kind)

    def __init__(
        self,
        *,
        seed: int | None = None,
        model: str = "cash_register",
        tags: SketchTags | None = None,
        fingerprinter: Fingerprinter | None = None,
    ) -> None:
        self._seed, self._model = resolve_seed(seed), parse_model(model)
        self.tags = tags or self.tags
        self.fingerprinter = fingerprinter or Fingerprinter(self._seed)
        self.lock = create_lock()
        self._totals = Totals(0.0, 0.0) if self.tags.fractional else Totals()
        self._normalization: KeyNormalization | None = _NO_NORMALIZATION
        limit = self.fingerprinter.limit
        key_range = (MIN_KEY, MAX_KEY) if limit is None else (0, limit - 1)
        self._buffer = UpdateBuffer(self.tags.safe_gross, key_range, self._model is not Model.CASH_REGISTER, BLOCK_SIZE)
        self._cache: tuple[Totals | None, dict[Any, Any]] = (None, {})
        self._key_store = KeyStore({})
        self._reader: ScalarReader | None = None
        self._stores_keys = type(self).list_fingerprints is not Sketch.list_fingerprints

    # Methods that a subclass must define.

    @abstractmethod
    def get_params(self) -> dict[str, Any]:
        """Return the constructor's arguments by name, with `self.seed` for the seed."""

    @abstractmethod
    def get_state(self) -> dict[str, Any]:
        """Return everything that updates change, by attribute name: the arrays themselves, not copies.

        Values may also be numbers, sketches, and lists or dicts of these.
        """

    def update_fingerprints(self, fingerprints: Array, weights: Array) -> None:
        """Count a block of updates in order. If this raises, the whole batch is rolled back.

        Args:
            fingerprints: One uint64 for each key.
            weights: One int64 for each key, or float64 under `tags.fractional`.
        """
        if type(self).prepare_update is Sketch.prepare_update:
            self._raise_missing("count keys", "update_fingerprints(fingerprints, weights)")
        self.update(fingerprints.view(np.int64), weights)  # An int64 key is its own fingerprint.
        self.flush()

    @abstractmethod
    def estimate_fingerprints(self, fingerprints: Array) -> Array:
        """Return one estimate for each uint64 fingerprint."""

    # Optional methods that add a capability.

    @classmethod
    def from_memory(cls, nbytes: int, **options: Any) -> Self:
        """Return the best empty sketch of this kind whose `nbytes` is within a budget.

        A sketch that lists keys is sized for integer keys. The text of any other key that it holds adds to `nbytes`.

        Args:
            nbytes: The budget in bytes, keys and bookkeeping included.
            **options: The constructor's other arguments, such as `seed`.

        Raises:
            ValueError: If the budget is below the smallest such sketch.
        """
        raise InvalidTypeError(
            f"a {cls.__name__} cannot be sized by memory; that needs the classmethod from_memory(nbytes, **options)"
        )

    def get_guarantee(self, options: QueryOptions) -> Guarantee:
        """Return the error that one query exceeds with probability at most `options.delta`; see `create_guarantee`."""
        self._raise_missing("state an error bound", "get_guarantee(options)")

    def merge_state(self, other: Self) -> None:
        """Add the state of `other`, which has the same parameters, in place. Needs `tags.mergeable`."""
        self.__iadd__(other)  # Raises unless a subclass defines `prepare_merge`.

    def get_estimators(self) -> dict[str, FingerprintEstimator]:
        """Return the estimators that `method=` may name, with the default first."""
        return {"estimate": self.estimate_fingerprints}

    def list_fingerprints(self) -> Array:
        """Return the fingerprints that the sketch holds now. Needs `tags.lists_keys`.

        A key is stored if its fingerprint is listed after a block that contains it, and for as long as it stays listed.
        """
        if type(self).get_listing is Sketch.get_listing:
            self._raise_missing("list its keys", "list_fingerprints()", "lists_keys")
        return self.get_listing(0.99).fingerprints.copy()

    def get_unlisted_bound(self) -> Number:
        """Return a certain upper bound on the count of every key outside `list_fingerprints`."""
        return self._get_count_range()[1]

    def get_certain_bounds(self, fingerprints: Array, estimates: Array) -> tuple[Any, Any]:
        """Return (lower, upper), numbers or arrays, that hold for every seed, given the default estimates."""
        lower, upper = self._get_count_range()
        if self.tags.direction == "upper_bound":
            return lower, np.minimum(estimates, upper)
        return np.maximum(estimates, lower) if self.tags.direction == "lower_bound" else lower, upper

    def set_state(self, state: dict[str, Any]) -> None:
        """Copy in a result of `get_state`. By default, arrays are filled in place and other values assigned."""
        restore_state(self, state)

    def check_state(self) -> None:  # noqa: B027
        """Raise ValueError if a loaded state is inconsistent with `totals`."""

    def check_model(self) -> None:
        """Raise `ModelViolation` if the state shows a stream outside the model. Called before each query."""
        if self._totals.removed > self._totals.added and self._model is Model.STRICT_TURNSTILE:
            raise ModelViolation(
                f"the total is {self.total}, so a count is negative, which the strict turnstile forbids"
            )

    def get_summary(self) -> dict[str, str]:
        """Return the labelled lines of the display, apart from the guarantee."""
        mass = f"total {formatting.format_count(self.total)}"
        if self._totals.removed:
            mass += f", gross {formatting.format_count(self.gross)}"
        return {"model": self._model.words, "mass": mass, "memory": formatting.format_bytes(self.nbytes)}

    # Optional methods that replace a default with something faster or tighter.

    def prepare_update(self, block: Block, weights: Array, has_removals: bool) -> Write:
        """Do the work for a block that changes nothing, and return the call that counts it.

        The call is atomic if it runs no Python bytecode, as a `functools.partial` of a compiled kernel does.
        """
        return partial(self.update_fingerprints, block.fingerprints.copy(), weights.copy())

    def update_and_estimate_fingerprints(self, fingerprints: Array, weights: Array) -> Array | None:
        """Count a block, and return each key's estimate just after its update. The caller holds a checkpoint.

        Return None, having counted nothing, to have the keys counted and estimated one at a time.
        """
        return None

    def prepare_merge(self, other: Self) -> Write:
        """Return the call that adds the state of `other`, as `prepare_update` does for a block."""
        return partial(self.merge_state, other)

    def create_checkpoint(self, fingerprints: Array | None = None) -> Checkpoint:
        """Return what undoes the coming updates, which are of `fingerprints` if those are given."""
        return self._create_checkpoint(partial(self.set_state, copy.deepcopy(self.get_state())))

    def get_bound_methods(self) -> list[str]:
        """Return the values that `bounds` accepts as `method`."""
        return ["theorem", *self.get_estimators(), "certain"]

    def bound_fingerprints(self, fingerprints: Array, options: QueryOptions) -> tuple[Array, Array]:
        """Return the (lower, upper) arrays of `bounds`: the guarantee's interval, within the certain bounds."""
        estimates = self.get_estimator(None)(fingerprints)
        lower, upper = self.get_certain_bounds(fingerprints, estimates)
        if options.method == "certain" or not (self.has_guarantee and options.delta):
            return np.full(fingerprints.size, lower), np.full(fingerprints.size, upper)
        if options.method in list(self.get_estimators())[1:]:  # Any other method bounds the default estimator.
            estimates = self.get_estimator(options.method)(fingerprints)
        return self.get_guarantee(options).interval(estimates, lower, upper)

    def estimate_draws(
        self, seeds: Sequence[int], keys: Array, counts: Array, query_keys: Array, method: Any = None
    ) -> Iterator[Array] | None:
        """Yield estimates[draws, n] for clones with these seeds that count `keys`, or return None if unsupported."""
        return None

    def relax_model(self, method: Any) -> tuple[Self, Any] | None:
        """Return an empty general turnstile clone and the `method` that reads it as this sketch would, or None."""
        return None

    def widen_cells(self) -> Self:
        """Return this sketch or, if a sum of such sketches could overflow its cells, a copy with int64 cells."""
        return self

    # Properties.

    @property
    def seed(self) -> int:
        """The seed, also if it was drawn in secret."""
        try:
            return self._seed
        except AttributeError:
            raise InvalidTypeError(
                f"{type(self).__name__}.__init__ must first call super().__init__(seed=seed)"
            ) from None

    @property
    def model(self) -> Model:
        """The stream model that guarantees assume."""
        return self._model

    @property
    def models(self) -> tuple[Model, ...]:
        """Every model in which this sketch is valid."""
        return tuple(model for model in Model if self._model.includes(model))

    @property
    def totals(self) -> Totals:
        """The exact statistics of all updates so far."""
        self.flush()
        return self._totals

    @property
    def total(self) -> Number:
        """The sum of all weights."""
        return self.totals.net

    @property
    def gross(self) -> Number:
        """The sum of the absolute values of all weights."""
        return self.totals.gross

    @property
    def nbytes(self) -> int:
        """The memory of the state, including any keys."""
        with self.lock:
            self.flush()
            return measure_state([*self.get_state().values(), *self._key_store.keys.values()])

    @property
    def has_guarantee(self) -> bool:
        """Whether `guarantee` is available."""
        return type(self).get_guarantee is not Sketch.get_guarantee

    @property
    def normalization(self) -> KeyNormalization | None:
        """What is applied to text keys in updates and queries. It can be set until the first text key is counted.

        None means unknown: the sketch comes from a file of format 1, and adopts the first normalization that it meets.
        """
        return self._normalization

    @normalization.setter
    def normalization(self, value: KeyNormalization | None) -> None:
        if not isinstance(value, KeyNormalization | None):
            raise InvalidTypeError(t"{Argument('normalization')} must be a KeyNormalization, not {value!r}")
        with self.lock:
            if value != self._normalization:
                if self._normalization is not None and self.totals.has_text:
                    self._raise_normalization_mismatch(value)
                self._set_normalization(value)

    def _set_normalization(self, value: KeyNormalization | None) -> None:
        self.flush()
        self._reader = None
        self._normalization = _NO_NORMALIZATION if value == _NO_NORMALIZATION else value

    def _raise_normalization_mismatch(self, other: KeyNormalization | None) -> NoReturn:
        ours, theirs = (value or _NO_NORMALIZATION for value in (self._normalization, other))
        name = "lower" if ours.lower != theirs.lower else "trim"
        first, second = (Argument(name, getattr(value, name)) for value in (ours, theirs))
        advice = Hint(
            "read every file with the same lower= and trim=, or set sketch.normalization before the first update",
            "count every file with the same --lower and --trim, which --like copies",
        )
        raise InvalidValueError(t"keys counted with {first} cannot be combined with keys with {second}; {advice}")

    # Updates.

    def update(self, keys: Any, weights: Any = None) -> None:
        """Count a batch of keys.

        A rejected batch changes nothing. An iterator or file is counted block by block. If that fails, or any update
        is interrupted, the exception's attribute `counted` is the number of leading keys that were counted.

        Args:
            keys: An array, list, column or iterator of keys, a mapping of key to weight, a `Stream`, or the result of
                `read_stream`. The rows of a DataFrame, or tuples in a list, are keys of several parts.
            weights: One number for each key, or one number for all. Defaults to 1.

        Raises:
            ValueError, TypeError: If a key or weight is invalid.
            ModelViolation: If a weight is negative in the cash register model.
            OverflowError: If a cell or the gross traffic would overflow.
        """
        buffer = self._buffer
        is_short_array = type(keys) is np.ndarray and keys.ndim == 1 and 0 < keys.size <= buffer.max_array_size
        if is_short_array and weights is None and keys.dtype.kind == "i" and buffer.capacity:
            with self.lock:
                if not buffer.has_space(keys.size):
                    self.flush()
                if buffer.capacity:
                    return buffer.append_array(keys)
        self._update_batches(keys, weights, self._update_column)

    def add(self, key: Any, weight: Number = 1) -> None:
        """Count one key with a weight. Raises what `update` raises."""
        buffer = self._buffer
        if not (not key >> buffer.safe_key_bits if type(key) is int else type(key) is str and key.isascii()):
            key = normalize_key(key)
            if type(key) is int and not buffer.min_key <= key <= buffer.max_key:
                return self.update([key], weight)
        elif weight is _UNIT_WEIGHT and len(buffer.entries) < buffer.capacity:
            return buffer.entries.append(key)
        if not buffer.capacity:
            return self.update(
                [key], None if weight is _UNIT_WEIGHT else normalize_weight(weight, self.tags.fractional)
            )
        if weight is not _UNIT_WEIGHT or type(key) is tuple:  # In the buffer, a tuple is a key with its weight.
            if type(weight) is not int:
                weight = normalize_weight(weight, self.tags.fractional)
            if not buffer.min_weight <= weight <= buffer.max_weight:
                return self.update([key], weight)
            buffer.has_only_keys = False
            key = (key, weight)
        entries = buffer.entries
        entries.append(key)
        if len(entries) > buffer.capacity:
            self.flush()

    def update_and_estimate(self, keys: Any, weights: Any = None) -> Array:
        """Count a batch as `update` does, and return each key's estimate just after its own update.

        These are the on-arrival estimates. Table sketches compute them in compiled code.
        """
        if self.tags.timed:
            raise InvalidTypeError(f"a {type(self).__name__} needs event times; call add and then sketch[key] for each")
        estimates = [np.empty(0, np.int64)]
        self._update_batches(keys, weights, partial(self._update_and_estimate_column, estimates))
        return np.concatenate(estimates)

    def _update_and_estimate_column(self, estimates: list[Array], keys: Column, values: Any, offset: int) -> None:
        keys = self._normalize_column(keys)
        blocks = self.fingerprinter.validate_blocks(keys, offset)
        weights = self._parse_weights(values, keys, offset)
        self._reserve_gross(weights.added + weights.removed)
        self._call_with_rollback(partial(self._update_and_estimate_blocks, estimates), blocks, weights)

    def _update_and_estimate_blocks(self, estimates: list[Array], blocks: Iterable[Block], weights: Weights) -> None:
        start = 0
        for block in blocks:
            values, added, removed = weights.get_block(start, block.fingerprints.size)
            totals = self._totals.combine(added, removed, values.size, block.kinds, block.longest)
            start += values.size
            store = self._get_key_store() if self._stores_keys and totals.kinds != INTEGER else None
            result = self.update_and_estimate_fingerprints(block.fingerprints.copy(), values.copy())
            if result is None:
                result = np.concatenate([self._update_and_estimate_key(block, values, i) for i in range(values.size)])
            else:
                self._totals = totals
                self._store_new_keys(store, block)
                self.check_model()
            estimates.append(result.astype(np.float64 if result.dtype.kind == "f" else np.int64, copy=False))

    def _update_and_estimate_key(self, block: Block, weights: Array, index: int) -> Array:
        single = block._replace(fingerprints=block.fingerprints[index : index + 1], start=block.start + index)
        self._apply_blocks([single], Weights(weights[index : index + 1], 1, self.tags.fractional))
        self.check_model()
        return self.get_estimator(None)(single.fingerprints)

    def flush(self) -> None:
        """Count the buffered updates. Every query does this first."""
        if self._buffer.entries:
            with self.lock:
                self._drain_buffer()

    def _drain_buffer(self) -> None:
        """Other threads may append meanwhile, without the lock."""
        buffer = self._buffer
        if buffer.is_suspended:
            return
        if self._reader and (counted := self._reader.list_counted()):
            self._collect_counted(self._reader, counted)
        if not (entries := buffer.entries[:]):
            return
        before, is_rejected, drained = self._totals, False, slice(len(entries))
        try:
            buffer.call_suspended(self._count_entries, entries)
        except Exception:
            is_rejected = True
            raise
        finally:
            if is_rejected or self._totals is not before:  # After an interrupt, uncounted entries stay buffered.
                del buffer.entries[drained]
                buffer.array_key_count = 0

    def _collect_counted(self, reader: ScalarReader, entries: list[Any]) -> None:
        """Move the entries that `reader` has counted from the buffer to the totals."""
        reader.suspend()
        if self.tags.lists_keys:
            for block in self.fingerprinter.blocks(split_entries(entries)[0]):
                self._store_counted_keys(block)
        commit_writes(reader.prepare_discard(), *self.prepare_tally_reset())
        self._buffer.set_capacity(self._totals.gross)

    def _store_counted_keys(self, block: Block) -> None:  # noqa: B027
        """Store the keys that the steps have admitted. It may be repeated after an interrupt."""

    def _count_entries(self, entries: list[Any]) -> None:
        keys, weights = (entries, None) if self._buffer.has_only_keys else split_entries(entries)
        self._update_column(keys, weights, 0)

    def _update_batches(self, keys: Any, weights: Any, update_column: Callable[[Column, Any, int], None]) -> None:
        column, normalization = keys, self._normalization
        stream = keys if isinstance(keys, Updates) else None
        if type(keys) is not np.ndarray or keys.ndim != 1 or (weights is not None and type(weights) is not np.ndarray):
            keys, weights = split_keys_and_weights(keys, weights)
            column = None if isinstance(keys, Batches) else to_column(keys)
        if column is not None:
            batches: Iterable[tuple[Column, Any]] = ((column, weights),)
        elif isinstance(keys, Batches):
            batches = self._iterate_source(keys, weights)
        else:
            batches = iterate_blocks(keys, weights)
        counted = 0
        try:
            if stream is not None:
                self._adopt_normalization(stream.normalization)
            for batch, batch_weights in batches:
                with self.lock:
                    before = self.totals.updates
                    try:
                        update_column(batch, batch_weights, counted)
                    finally:
                        counted += self._totals.updates - before
        except BaseException as error:
            if not counted and normalization is not self._normalization:
                self._set_normalization(normalization)
            if column is None or counted or not isinstance(error, Exception):
                attach_progress(error, counted)
            raise

    def _iterate_source(self, source: Batches, weights: Any) -> Iterator[tuple[Column, Any]]:
        if weights is not None:
            raise InvalidTypeError("batches have their own weights; name the column as read_stream(weight=...)")
        self._adopt_normalization(source.normalization)
        for batch in source:
            yield to_column(batch.keys), batch.weights

    def _adopt_normalization(self, theirs: KeyNormalization | None) -> None:
        if theirs and not (ours := self._normalization):
            self.normalization = theirs
        elif theirs and ours and (theirs.lower > ours.lower or theirs.trim > ours.trim):
            self._raise_normalization_mismatch(theirs)

    def _update_column(self, keys: Column, weights: Any, offset: int) -> None:
        if self._normalization is not _NO_NORMALIZATION:
            keys = self._normalize_column(keys)
        self.update_blocks(self.fingerprinter.validate_blocks(keys, offset), self._parse_weights(weights, keys, offset))

    def _normalize_column(self, keys: Column) -> Column:
        return self._normalization.apply_to_column(keys) if self._normalization else keys

    def _parse_weights(self, values: Any, keys: Column, offset: int) -> Weights:
        weights = Weights(values, len(keys), self.tags.fractional, offset)
        if weights.removed and self._model is Model.CASH_REGISTER:
            strict, general = (Argument("model", model.value) for model in tuple(Model)[1:])
            raise ModelViolation(
                t"{weights.describe_first_removal()}, and a cash register only adds; "
                t"{Hint('CountMin with ', '')}{strict} or {general} takes removals"
            )
        return weights

    def update_blocks(
        self, blocks: Iterable[Block], weights: Weights, checkpoints: list[Checkpoint] | None = None
    ) -> None:
        """Count fingerprinted blocks with their validated weights. Wrappers feed an inner sketch this way.

        If `checkpoints` is given, one that undoes this update is appended to it.
        """
        if self._reserve_gross(weights.added + weights.removed) and checkpoints is None:
            return self._buffer.call_suspended(self._apply_blocks, blocks, weights)
        self._call_with_rollback(self._apply_blocks, blocks, weights, checkpoints)

    def _call_with_rollback(
        self,
        apply: Callable[[Iterable[Block], Weights], None],
        blocks: Iterable[Block],
        weights: Weights,
        checkpoints: list[Checkpoint] | None = None,
    ) -> None:
        fingerprints = None
        if 0 < weights.size <= _MAX_RETAINED_KEYS:
            blocks = list(blocks)
            fingerprints = np.concatenate([block.fingerprints for block in blocks])
        checkpoint = self.create_checkpoint(fingerprints)
        if checkpoints is not None:
            checkpoints.append(checkpoint)
        with rollback_on_error([checkpoint]):
            self._buffer.call_suspended(apply, blocks, weights)

    def _reserve_gross(self, incoming: Number) -> bool:
        """Check that the totals can take `incoming`, and return whether the sketch is certain to accept it."""
        buffer = self._buffer
        if self._reader:
            self._reader.suspend()
        buffer.set_capacity(self._totals.gross + incoming)
        if buffer.entries:
            self.flush()
            buffer.set_capacity(self._totals.gross + incoming)
        if buffer.capacity:
            return True
        self._totals.check_gross(incoming, self.tags.fractional)
        return 0 < self.tags.safe_gross >= self._totals.gross + incoming

    def _apply_blocks(self, blocks: Iterable[Block], weights: Weights) -> None:
        start = 0
        for block in blocks:
            size = len(block.fingerprints)
            values, added, removed = weights.get_block(start, size)
            totals = self._totals.combine(added, removed, size, block.kinds, block.longest)
            self._apply_block(block, values, removed > 0, totals)
            start += size

    def _apply_block(self, block: Block, weights: Array, has_removals: bool, totals: Totals) -> None:
        if not self._stores_keys or totals.kinds == INTEGER:
            return self._commit(self.prepare_update(block, weights, has_removals), totals)
        store = self._get_key_store()
        try:
            self._commit(self.prepare_update(block, weights, has_removals), totals)
        finally:
            self._store_new_keys(store, block)

    def _store_new_keys(self, store: KeyStore | None, block: Block) -> None:
        if store is not None:
            listed = to_fingerprint_array(self.list_fingerprints())
            self._key_store = store.add_block(listed, block.fingerprints, block.keys)

    def _get_key_store(self) -> KeyStore:
        """While every key is an integer, which is its own fingerprint, none is stored."""
        if self._stores_keys and self._totals.kinds == INTEGER:
            return KeyStore.from_integers(to_fingerprint_array(self.list_fingerprints()))
        return self._key_store

    def _commit(self, write: Write, totals: Totals) -> None:
        commit_writes(write, partial(setattr, self, "_totals", totals))

    def _prepare_assignment(self, **attributes: Any) -> Write:
        """Return an atomic write that sets several attributes, and drops the reader of the old ones."""
        return partial(vars(self).update, attributes, _reader=None)

    def _create_checkpoint(self, restore: Write, replay: Callable[[Any], None] | None = None) -> Checkpoint:
        restore_bookkeeping = self._prepare_assignment(_totals=self._totals, _key_store=self._key_store)
        return Checkpoint(partial(commit_writes, restore, restore_bookkeeping), replay)

    # Queries.

    def estimate(self, keys: Any, method: Any = None) -> Array:
        """Answer a point query for each key.

        Args:
            keys: Keys in any container that `update` takes.
            method: The name of another estimator or, for a table sketch, your own `function(cells, table)`.

        Returns:
            An array with one estimate for each key.

        Raises:
            TypeError: If a key is of a type that was never counted, such as 7 where "7" was.
        """
        with self.lock:
            self._prepare_query()
            estimator = self.get_estimator(method)
            return self._map_keys(keys, self._totals.kinds, lambda fingerprints: (estimator(fingerprints),))[0]

    def __getitem__(self, key: Any) -> Any:
        if (reader := self._reader) is not None and (estimate := reader.read(reader.address, key)) is not None:
            return estimate
        return self._estimate_key(key)

    def _estimate_key(self, key: Any) -> Any:
        if (normalized := normalize_key(key)) is not key and type(normalized) is not type(key):
            return Sketch.__getitem__(self, normalized)  # A subclass's override has already run.
        with self.lock:
            estimate = self.estimate([normalized]).item()
            if not self._buffer.is_suspended:
                self._resume_reader()
            return estimate

    def _resume_reader(self) -> None:
        """The caller has just flushed the buffer and checked the model."""
        if self._reader is None:
            self._general_query_count += 1
            if self._general_query_count < scalar_reader.QUERIES_BEFORE_READER:
                return
            self._general_query_count = 0
            if (tallied := self.create_tallied_steps()) is None:
                return
            key_format = self.fingerprinter.secret, self.fingerprinter.limit
            self._reader = ScalarReader(tallied, self.lock, self._buffer.entries, *key_format)
        if not self._reader.is_active:
            commit_writes(*self.prepare_tally_reset())
            self._reader.resume(self._buffer.capacity > 0)

    def create_tallied_steps(self) -> Tallied | None:
        """Return the compiled form of `add` and `sketch[key]` with a new tally, or None. It is for built-in kinds."""
        if not scalar_reader.IS_SUPPORTED or self._normalization or self._overrides_query_steps():
            return None
        self._tally = scalar_reader.create_tally()
        return None if (steps := self._create_steps()) is None else Tallied(steps, self._tally)

    def _create_steps(self) -> Any:
        """Return the steps that core/scalar_reads.py describes, or None."""
        return None

    def _overrides_query_steps(self) -> bool:
        """Whether a subclass outside the package replaces a method that the compiled shortcuts skip."""
        return not all(is_built_in(getattr(type(self), name, Sketch)) for name in _STEPS_OF_QUERIES)

    def prepare_tally_reset(self) -> list[Write]:
        """Return the writes that move the tally of `create_tallied_steps` to the totals, in nested sketches too."""
        reset, totals = scalar_reader.prepare_tally_reset(self._tally, self._totals)
        return [reset, partial(setattr, self, "_totals", totals)]

    def bounds(
        self,
        keys: Any,
        confidence: float = 0.99,
        *,
        queries: int = 1,
        norm: float | None = None,
        method: str | None = None,
    ) -> tuple[Array, Array]:
        """Bound the true count of each key.

        Args:
            keys: Keys in any container that `update` takes.
            confidence: The probability, over the seed, that a key's interval holds.
            queries: Make the bounds hold for this many keys at once.
            norm: The stream's true norm, if you know it; `tags.norm` says which.
            method: None or "theorem" for the default estimator's theorem, or the name of another estimator;
                "tail" for the theorem without the heaviest keys; "calibrated" to measure the noise in the table, which
                is far tighter; "certain" for what always holds.

        Returns:
            The arrays (lower, upper). A sketch without a guarantee returns its certain bounds.
        """
        with self.lock:
            self._prepare_query()
            options = self._create_options(confidence, queries, norm, method)
            lower, upper = self._map_keys(keys, self._totals.kinds, partial(self.bound_fingerprints, options=options))
            return lower, upper

    def guarantee(
        self, confidence: float = 0.99, *, queries: int = 1, norm: float | None = None, method: str | None = None
    ) -> Guarantee:
        """Return what holds for the estimates now. The arguments are those of `bounds`.

        Raises:
            TypeError: If the sketch states no guarantee.
        """
        with self.lock:
            self._prepare_query()
            options = self._create_options(confidence, queries, norm, method)
            if options.method == "certain":
                raise InvalidValueError("certain bounds differ from key to key; call bounds(keys, method='certain')")
            guarantee = self.get_guarantee(options)
            confidence = 1.0 if guarantee.is_deterministic else confidence
            return copy.replace(guarantee, confidence=confidence, queries=queries)

    def create_guarantee(self, options: QueryOptions, over: float = 0, under: float = 0, **fields: Any) -> Guarantee:
        """Build the result of `get_guarantee`.

        Args:
            options: The argument of `get_guarantee`.
            over: The most by which an estimate exceeds the true count.
            under: The most by which it falls below.
            **fields: Other fields of `Guarantee`, such as `proof`. The model, direction and norm have defaults.
        """
        norm, norm_value = self.get_l1_norm(options)
        defaults: Any = {"model": self._model, "estimator": options.method, "proof": "none"}
        defaults |= {"direction": GUARANTEE_DIRECTIONS[self.tags.direction], "norm": norm, "norm_value": norm_value}
        return Guarantee(over=over, under=under, **defaults | fields)

    def get_l1_norm(self, options: QueryOptions) -> tuple[str, Number]:
        """Return the name and value of the caller's `norm=`, or else of the best known bound on the L1 norm."""
        if options.norm is not None:
            return "L1, as given", options.norm
        return ("gross", self.gross) if self._model is Model.GENERAL_TURNSTILE else ("total", self.total)

    def top(self, n: int | None = None, confidence: float = 0.99) -> Ranking:
        """List the keys with the largest estimates.

        Args:
            n: The maximum number of keys. Defaults to all that the sketch can list.
            confidence: The probability that all the bounds hold together, although the estimates chose the keys.

        Raises:
            TypeError: If the sketch holds no keys.
        """
        with self.lock:
            return self.get_listing(confidence).select_top(n)

    def above(self, threshold: float, confidence: float = 0.99) -> Above:
        """List the keys whose counts certainly or possibly exceed `threshold`, by the bounds of `top`."""
        with self.lock:
            return self.get_listing(confidence).select_above(threshold)

    def list_keys(self) -> list[Any]:
        """Return every key that the sketch holds, in no particular order."""
        with self.lock:
            listing = self.get_listing(0.99)
            return listing.get_keys(np.arange(listing.fingerprints.size))

    def get_listing(self, confidence: float) -> Listing:
        """Return the estimates and simultaneous bounds of the keys that the sketch holds."""
        self._prepare_query()
        fingerprints = to_fingerprint_array(self.list_fingerprints())
        lower, upper = self.bound_fingerprints(fingerprints, self._create_selection_options(confidence))
        counts, store = np.clip(self.get_estimator(None)(fingerprints), lower, upper), self._get_key_store()
        has_key = np.isin(fingerprints, to_fingerprint_array(store.keys))  # False for an unused slot or an unknown key.
        unlisted_bound = max([self.get_unlisted_bound(), *upper[~has_key].tolist()])
        get_keys = partial(take_values, [store.keys[fingerprint] for fingerprint in fingerprints[has_key].tolist()])
        return Listing(fingerprints[has_key], get_keys, counts[has_key], lower[has_key], upper[has_key], unlisted_bound)

    def get_estimator(self, method: Any) -> FingerprintEstimator:
        """Return the function of fingerprints that `method` names, or the default one for None."""
        if method is None:
            return partial(validate_estimates, self.estimate_fingerprints)
        estimators = self.get_estimators()
        if not isinstance(method, str) or method not in estimators:
            self._raise_invalid_method(method, estimators)
        return partial(validate_estimates, estimators[method])

    def _get_default_method(self) -> str:
        return next(iter(self.get_estimators()))

    def _get_count_range(self) -> tuple[Number, Number]:
        totals = self._totals
        lower, upper = (-totals.removed, totals.added) if self._model is Model.GENERAL_TURNSTILE else (0, totals.net)
        return lower - totals.rounding_error, upper + totals.rounding_error

    def _prepare_query(self) -> None:
        if self._buffer.entries:
            self.flush()
        self.check_model()

    def _map_keys(self, keys: Any, kinds: int, function: Callable[[Array], tuple[Array, ...]]) -> tuple[Array, ...]:
        if self._normalization is not _NO_NORMALIZATION and self._normalization:
            column = to_column(keys)
            keys = map(self._normalization.apply_to_key, keys) if column is None else self._normalize_column(column)
        return map_keys(keys, self.fingerprinter, kinds, function)

    def _create_options(self, confidence: float, queries: int, norm: float | None, method: str | None) -> QueryOptions:
        delta = (1 - validate_fraction("confidence", confidence)) / validate_integer("queries", queries, 1, 2**64)
        if method is None or method == "theorem":
            method = self._get_default_method()
        elif method not in (methods := self.get_bound_methods()):
            self._raise_invalid_method(method, methods)
        norm = None if norm is None else validate_non_negative("norm", norm)
        return QueryOptions(method, max(delta - self._get_collision_probability(), 0.0), norm, confidence)

    def _create_selection_options(self, confidence: float) -> QueryOptions:
        """The estimates could have selected any key of the stream, so the union bound covers them all."""
        options = self._create_options(confidence, 1, None, None)
        alpha = max(1 - confidence - self._get_any_collision_probability(), 0.0)
        return options._replace(delta=alpha / max(1, self._totals.updates))

    def _get_any_collision_probability(self) -> float:
        """Bound the probability that some two counted keys share a fingerprint, which plain integers never do."""
        return 0.0 if self._totals.kinds == INTEGER else self._totals.updates * self._get_collision_probability() / 2

    def _get_collision_probability(self) -> float:
        """Bound the probability that a given key shares its fingerprint with any counted key."""
        totals = self._totals
        return totals.updates * self.fingerprinter.get_collision_probability(totals.kinds, totals.longest)

    def _get_fingerprint_notes(self) -> tuple[str, ...]:
        if not self._totals.kinds & ~INTEGER:
            return ()
        probability = self._get_collision_probability()
        return (
            f"Keys are identified by fingerprints; a given key shares one with probability below {probability:.2g}.",
        )

    def _get_cached[Result](self, name: Any, compute: Callable[[], Result]) -> Result:
        """Return `compute()`, which is cached until the next write."""
        if self._cache[0] is not self._totals or len(self._cache[1]) > 64:
            self._cache = (self._totals, {})
        values: dict[Any, Result] = self._cache[1]
        if name not in values:
            values[name] = compute()
        return values[name]

    def _raise_invalid_method(self, method: Any, valid: Iterable[str]) -> NoReturn:
        raise InvalidValueError(
            t"{Argument('method', method)} is not valid for this {type(self).__name__} in the {self._model.words} "
            t"model; use {' or '.join(map(repr, valid))}"
        )

    def _raise_missing(self, action: str, method: str, tag: str | None = None) -> NoReturn:
        requirement = f"the method {method}" + (f" and SketchTags({tag}=True)" if tag else "")
        raise InvalidTypeError(f"a {type(self).__name__} cannot {action}; that needs {requirement}")

    def __iter__(self) -> NoReturn:
        advice = "sketch.top(n)" if self.tags.lists_keys else "sketch[key]"
        raise InvalidTypeError(f"a {type(self).__name__} cannot list all the keys it has counted; use {advice}")

    def __contains__(self, key: Any) -> NoReturn:
        raise InvalidTypeError(f"a {type(self).__name__} cannot test membership for certain; use sketch[key]")

    # Copying and merging.

    def clone_empty(self, **changes: Any) -> Self:
        """Return an empty sketch with the same parameters, `coin_seed` included, apart from `changes`."""
        params = self.get_params()
        parameters.check_complete(type(self), tuple(params))
        clone = type(self)(**params | changes)
        if not changes and clone.seed != self._seed:
            raise InvalidValueError(
                f"a clone of this {type(self).__name__} has another seed, so it would hash keys differently; "
                "get_params must return 'seed': self.seed, and the constructor must pass it to super().__init__"
            )
        if self._normalization is not _NO_NORMALIZATION:
            clone.normalization = self._normalization
        return clone

    def empty_like(self, **changes: Any) -> Self:
        """Return an empty sketch with fresh coins that merges with this one, unless `changes` prevent that."""
        return self.replace_coin_seeds(lambda coin_seed: None, **changes)

    def spawn(self, label: str) -> Self:
        """Return an empty shard whose coins are independent for each `label`, and repeatable under a `coin_seed`."""
        return self.replace_coin_seeds(lambda seed: None if is_secret_seed(seed) else derive_seed(seed, label))

    def seed_coins(self, coin_seed: int) -> Self:
        """Return an empty clone that uses `coin_seed` wherever none was chosen, so that a study can be repeated."""
        return self.replace_coin_seeds(lambda seed: coin_seed if is_secret_seed(seed) else seed)

    def replace_coin_seeds(self, function: Callable[[int], int | None], **changes: Any) -> Self:
        """Return an empty clone with `function` applied to each parameter `coin_seed`, in nested sketches too."""
        params = self.get_params()
        replaced = {name: value.replace_coin_seeds(function) for name, value in params.items() if is_sketch(value)}
        if params.get("coin_seed") is not None:
            replaced["coin_seed"] = function(params["coin_seed"])
        return self.clone_empty(**replaced | changes)

    def copy(self) -> Self:
        """Return an independent copy."""
        with self.lock:
            return self.clone_empty().load_snapshot(self.get_snapshot())

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy()

    def get_snapshot(self) -> Snapshot:
        """Return all that a copy or a file needs besides the parameters. It shares this sketch's arrays."""
        totals, state = self.totals, self._buffer.call_suspended(self.get_state)
        return Snapshot(totals, state, self._normalization, list(self._key_store.keys.values()))

    def load_snapshot(self, snapshot: Snapshot) -> Self:
        """Replace the contents with a copy of `snapshot`, and return this sketch."""
        totals = snapshot.totals
        totals.check_gross(0, self.tags.fractional)
        if not self.tags.fractional and {type(totals.added), type(totals.removed)} != {int}:
            raise InvalidValueError(f"invalid totals added={totals.added}, removed={totals.removed}: expected integers")
        if totals.removed and self._model is Model.CASH_REGISTER:
            raise InvalidValueError(f"invalid totals.removed={totals.removed}: expected 0 in a cash register")
        if snapshot.normalization != self._normalization:
            self._set_normalization(snapshot.normalization)
        self.flush()
        self._reader = None
        self.set_state(snapshot.state)
        blocks = self.fingerprinter.blocks(snapshot.keys) if snapshot.keys else ()
        fingerprints = (fingerprint for block in blocks for fingerprint in block.fingerprints.tolist())
        self._totals, self._key_store = totals, KeyStore(dict(zip(fingerprints, snapshot.keys, strict=True)))
        self._buffer.set_capacity(totals.gross)
        self.check_state()
        return self

    def list_differences(self, other: Self) -> list[str]:
        """Describe each parameter that prevents a merge with `other`, which has the same type."""
        differences = parameters.list_differences(self.get_params(), other.get_params(), self.merge_ignored_params)
        return differences or ([] if self._seed == other.seed else ["seed"])

    @contextmanager
    def _lock_pair(self, other: Any, verb: str) -> Iterator[None]:
        """Check that `other` has the same type and parameters, then lock and flush both sketches."""
        if type(other) is not type(self):
            names = type(self).__name__, type(other).__name__
            raise InvalidTypeError(f"cannot {verb} a {names[0]} and a {names[1]}: their kinds differ")
        if differences := self.list_differences(other):
            advice = parameters.get_merge_advice(differences)
            raise InvalidValueError(t"cannot {verb} sketches that differ in {', '.join(differences)}; {advice}")
        with ExitStack() as stack:
            for sketch in sorted((self, other), key=id):  # A fixed order, or a + b and b + a could deadlock.
                stack.enter_context(sketch.lock)
                sketch.flush()
            self._combine_normalizations(other)
            yield

    def _combine_normalizations(self, other: Self) -> KeyNormalization | None:
        """A sketch with no normalization and no text keys, or with an unknown normalization, takes the other's."""
        fixed = [
            sketch.normalization
            for sketch in (self, other)
            if sketch.normalization or (sketch.normalization is not None and sketch.totals.has_text)
        ]
        if len(set(fixed)) > 1:
            self._raise_normalization_mismatch(other.normalization)
        return fixed[0] if fixed else None if other.normalization is None else self._normalization

    def check_mergeable(self) -> None:
        """Raise TypeError, with the reason, unless sketches of this kind can be merged."""
        cls = type(self)
        has_method = cls.merge_state is not Sketch.merge_state or cls.prepare_merge is not Sketch.prepare_merge
        if not (self.tags.mergeable and has_method):
            self._raise_missing("merge", "merge_state(other)", "mergeable")

    def __iadd__(self, other: Self) -> Self:
        with self._lock_pair(other, "merge"):
            self.check_mergeable()
            if not self._model.includes(other.model):
                raise ModelViolation(
                    f"a {self._model.words} sketch cannot absorb a {other.model.words} one; a + b returns a new sketch "
                    "in the wider model"
                )
            other = other.copy() if other is self else other
            checkpoints = [] if self._reserve_gross(other.totals.gross) else [self.create_checkpoint()]
            other._buffer.call_suspended(self._buffer.call_suspended, self._apply_merge, other, checkpoints)
        return self

    def _apply_merge(self, other: Self, checkpoints: list[Checkpoint]) -> None:
        normalization, totals = self._combine_normalizations(other), self._totals.combine(*other.totals)
        with rollback_on_error(checkpoints):
            if stores_keys := self._stores_keys and totals.kinds != INTEGER:
                self._key_store = KeyStore(other._get_key_store().keys | self._get_key_store().keys)
            self._commit(self.prepare_merge(other), totals)
        if stores_keys:
            self._key_store = self._key_store.retain(to_fingerprint_array(self.list_fingerprints()))
        if normalization != self._normalization:
            self._set_normalization(normalization)

    def __add__(self, other: Self) -> Self:
        with self._lock_pair(other, "merge"):
            wider, narrower = (self, other) if self._model.includes(other.model) else (other, self)
            return wider.copy().__iadd__(narrower)

    def __radd__(self, zero: Any) -> Self:
        """Let `sum` merge sketches."""
        return self.copy() if type(zero) is int and zero == 0 else NotImplemented

    # Saving and display.

    def to_bytes(self) -> bytes:
        """Return the content of a saved file, seed included."""
        with self.lock:
            return b"".join(saving.Encoder(self).chunks)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `sketches.load`, seed included. A failure leaves any earlier file unchanged."""
        with self.lock:
            saving.write_atomically(path, saving.Encoder(self).chunks)

    def __reduce__(self) -> tuple[Any, ...]:
        with self.lock:
            encoder = saving.Encoder(self)
            return saving.unpickle, (type(self), b"".join(encoder.chunks), encoder.supplied, *encoder.nested_classes)

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self.nbytes

    def describe(self) -> dict[str, str]:
        """Return the labelled lines that a notebook displays: shape, mass, memory and guarantee."""
        with self.lock:
            summary = self.get_summary()
            if self._normalization:
                summary["normalization"] = ", ".join(name for name, on in vars(self._normalization).items() if on)
            try:
                if self.tags.lists_keys:
                    summary["largest"] = self.get_listing(0.99).summarize()
                if not self.has_guarantee:
                    return summary | {"guarantee": f"None is stated. The direction is {self.tags.direction!r}."}
                return summary | {"guarantee": repr(self.guarantee())}
            except ModelViolation as violation:
                return summary | {"guarantee": f"None: {violation}."}

    def __repr__(self) -> str:
        return parameters.format_call(type(self), self.get_params())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(formatting.format_text_summary(repr(self), self.describe()))

    def _repr_html_(self) -> str:
        return formatting.format_html_summary(repr(self), self.describe())


def validate_estimates(estimator: FingerprintEstimator, fingerprints: Array) -> Array:
    """Return `estimator(fingerprints)` as int64 or float64, after checking that it has one number for each key."""
    estimates = np.asarray(estimator(fingerprints.copy()))  # They may be a view of the caller's keys.
    if estimates.shape != fingerprints.shape or estimates.dtype.kind not in "biuf":
        name = getattr(estimator, "__qualname__", "an estimator")
        raise InvalidValueError(
            f"{name} must return one count for each key, shape {fingerprints.shape}, "
            f"not {estimates.dtype} of shape {estimates.shape}"
        )
    return estimates.astype(np.float64 if estimates.dtype.kind == "f" and estimates.size else np.int64)
