"""A sliding window by event time: a ring of sketches, one for each bucket of time.

The window holds exactly the events whose times lie in `interval`, in whatever order they came, so the guarantee of its
sketch holds for those events (proofs/sliding_window.md).
"""

import sys
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from ..base import Sketch
from ..core.jit import Array
from ..inputs.containers import Column, Updates, split_keys_and_weights
from ..inputs.keys import normalize_key
from ..inputs.labels import check_alignment
from ..inputs.normalization import KeyNormalization
from ..inputs.weights import normalize_weight
from ..models import Model, ModelViolation
from ..pipeline.fingerprints import Block
from ..runtime.allocation import MAX_CELLS, limit_allocations
from ..runtime.errors import Argument, InvalidTypeError, InvalidValueError
from ..runtime.formatting import format_bytes
from ..runtime.listing import Listing
from ..runtime.totals import Number, Totals
from ..runtime.transactions import Checkpoint, Write, rollback_on_error
from ..runtime.validation import validate_integer
from ..saving.parameters import format_call
from ..tables.count_min import CountMin
from ..theory.guarantee import Guarantee, QueryOptions
from ..wrapper import WrapperSketch
from .events import TimeSource, create_missing_times_error, create_selector
from .grid import Frontier, Grid
from .ring import Ring
from .sums import BucketUpdate, is_exactly_linear
from .times import Exact, Times, create_times, normalize_time

_MAX_BUCKETS = 2**16
_MAX_BUCKET_NUMBER = 2**1200
_PACKAGE_DIRECTORY = str(Path(__file__).parents[1])


class StrayTimeWarning(UserWarning):
    """A window was queried while its latest event is set aside."""


class _View(NamedTuple):
    """The cached sum, while it includes every buffered event and so answers `window[key]` without a flush.

    `add` also counts in it the events with start <= time < end, which cannot move the window.
    """

    sketch: Sketch
    start: Exact
    end: Exact


class SlidingWindow(WrapperSketch):
    """Counts of the most recent `span` of event time.

    The window ends with the bucket of the latest time, and moves a whole bucket at a time. A late event is counted in
    its own bucket, or in `dropped` if that has expired. One event cannot expire all the others: it is set aside until
    a second event, or `advance`, confirms the gap. `total` and `gross` are those of the window.

    A move followed by a query costs an amortised constant number of merges, whatever the number of buckets.
    Except in a linear table of integers, a query after a late event can cost one merge for each bucket.

    Args:
        sketch: An empty sketch that can merge: the template for every bucket. A strict turnstile sketch gives a general
            turnstile window, since a removal can outlive its addition.
        buckets: The number of parts of the span.
        span: A number, if times are numbers, or a timedelta, if they are datetimes. Naive datetimes are taken as UTC.

    Examples:
        >>> from sketches import CountMin
        >>> window = SlidingWindow(CountMin(2048, 4, seed=7), buckets=12, span=60)
        >>> window.update(["a", "a", "b", "a"], times=[3, 42, 71, 9])
        >>> window["a"], window.interval, window.dropped
        (1, (15, 75), 1)
    """

    def __init__(self, sketch: Sketch, buckets: int, span: Any) -> None:
        self._grid = Grid(validate_integer("buckets", buckets, 1, _MAX_BUCKETS), span)
        with limit_allocations(sys.maxsize):  # A loaded template already counts against the allocation limit.
            # `_totals` covers every event so far, so no bucket and no sum can overflow before it does.
            super().__init__(_relax_strict_model(sketch), timed=True)
        try:
            self._inner.check_mergeable()
        except TypeError as error:
            raise InvalidTypeError(t"a window merges its buckets, but {error}", parameter="sketch") from error
        if self.nbytes > 8 * MAX_CELLS:
            size = format_bytes(self.nbytes)
            raise InvalidValueError(t"{Argument('buckets', buckets)} would take {size}, and the limit is 64 GiB")
        self._ring = Ring(self._inner, self.buckets, Frontier())
        self._view: _View | None = None
        self._reported_bucket: int | None = None

    @classmethod
    def from_memory(
        cls, nbytes: int, *, buckets: int = 12, span: Any = None, sketch: type[Sketch] = CountMin, **options: Any
    ) -> Self:
        """Give each bucket's share of `nbytes` to `sketch.from_memory`, with these `options`. `span` is required."""
        copies = validate_integer("buckets", buckets, 1, _MAX_BUCKETS)
        return cls._wrap_within_budget(nbytes, partial(cls, buckets=buckets, span=span), sketch, options, copies)

    @property
    def buckets(self) -> int:
        """The number of parts of the span."""
        return self._grid.buckets

    @property
    def span(self) -> Any:
        """A number, or a `numpy.timedelta64`."""
        return np.timedelta64(*self._grid.span) if self._grid.uses_datetimes else self._grid.span

    @property
    def interval(self) -> tuple[Any, Any] | None:
        """(start, end): answers cover exactly the events with start <= time < end. None until a time has been seen."""
        with self.lock:
            head = self._get_ring().head
        return None if head is None else self._grid.get_interval(head)

    @property
    def dropped(self) -> int:
        """The number of events that were already older than the window when they came."""
        with self.lock:
            return self._get_ring().dropped

    @property
    def set_aside(self) -> int:
        """1 if the latest event is so far beyond all others that the window has not moved to it, and otherwise 0."""
        with self.lock:
            ring = self._get_ring()
            return int(ring.frontier.latest != ring.head)

    @property
    def total(self) -> Number:
        with self.lock:
            return self._get_query_sketch().total

    @property
    def gross(self) -> Number:
        with self.lock:
            return self._get_query_sketch().gross

    @property
    def nbytes(self) -> int:
        """The memory of a full ring.

        It excludes the sums that queries cache, in which narrow cells have 64 bits: one for a linear table of integers,
        and up to 3 sqrt(buckets) + 2 for any other sketch.
        """
        return self.buckets * self._inner.nbytes

    def snapshot(self) -> Any:
        """Return a new sketch of the window's events, for all that its kind can do, such as `quantile` or `table`."""
        return self._copy_query_sketch()

    def update(self, keys: Any, weights: Any = None, times: Any = None) -> None:
        """Count a batch of events, in any order, as `Sketch.update` does.

        `times` has one time for each key, or is one time for all. A `Stream` or a file may have its own times.
        """
        if not isinstance(keys, Mapping | Updates):  # TimeSource drops the index and the type that these checks read.
            check_alignment(keys, times, "time")
            keys, weights = split_keys_and_weights(keys, weights)
        source = TimeSource(keys, times, self._grid.uses_datetimes)

        def update_column(column: Column, column_weights: Any, offset: int) -> None:
            self._update_events(column, column_weights, source.get_times(len(column), offset), offset)

        self._update_batches(source.keys, weights, update_column)
        source.reject_extra_times()

    def add(self, key: Any, weight: Number = 1, time: Any = None) -> None:
        """Count one event."""
        if time is None:
            raise create_missing_times_error()
        key, weight, time = normalize_key(key), normalize_weight(weight, self.tags.fractional), self._parse_time(time)
        buffer = self._buffer
        is_valid_key = buffer.min_key <= key <= buffer.max_key if type(key) is int else buffer.min_key < 0
        with self.lock:
            if not (is_valid_key and buffer.capacity and buffer.min_weight <= weight <= buffer.max_weight):
                return self._update_events([key], [weight], create_times([time]), 0)
            if (view := self._view) is not None and not view.start <= time < view.end:
                self.flush()
                self._view = view = None
            try:
                if view is not None:
                    view.sketch.add(key, weight)
                buffer.entries.append((key, weight, time))
            except BaseException:
                self._clear_cache()
                raise
            if len(buffer.entries) > buffer.capacity:
                self.flush()

    def advance(self, time: Any) -> None:
        """Move the window up to this time, however far. It never moves back."""
        number = self._grid.get_bucket(self._parse_time(time))
        with self.lock:
            ring = self._get_ring()
            if ring.head is None or number >= ring.head:
                self._update_ring(ring.frontier.extend([number, number]), 0, {}, self._totals)

    def __getitem__(self, key: Any) -> Any:
        with self.lock:
            view = self._view = self._view or self._create_view()
            return super().__getitem__(key) if view is None else view.sketch[key]

    def _create_view(self) -> _View | None:
        """Return None if the sum would normalize or reject a key differently from the window."""
        total, head = self._get_query_sketch(), self._ring.head
        if self._normalization or total.totals.kinds != self._totals.kinds:
            return None
        if head is None or not is_exactly_linear(total):
            return _View(total, 0, 0)
        return _View(total, self._grid.get_start(head), self._grid.get_edge(head + 1))

    def _clear_cache(self) -> None:
        self._view = None
        self._ring.clear_cache()

    def _set_normalization(self, value: KeyNormalization | None) -> None:
        with self.lock:
            self._clear_cache()
            super()._set_normalization(value)

    def _parse_time(self, time: Any) -> Exact:
        exact = normalize_time(time, self._grid.uses_datetimes)
        self._grid.check_time(exact)
        return exact

    def _get_ring(self) -> Ring:
        self.flush()
        return self._ring

    def _get_query_sketch(self) -> Sketch:
        with self.lock:
            ring = self._get_ring()
            if (latest := ring.frontier.latest) != ring.head and latest != self._reported_bucket:
                self._reported_bucket = latest
                message = f"set aside {self._describe_stray_event()}; answers cover {self._describe_interval()}"
                warnings.warn(message, StrayTimeWarning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))
            try:
                return ring.get_sum()
            except BaseException:
                self._clear_cache()
                raise

    def _count_entries(self, entries: list[Any]) -> None:
        keys, weights, times = map(list, zip(*entries, strict=True))
        try:
            self._update_events(keys, weights, create_times(times), 0, is_in_sum=self._view is not None)
        except BaseException:
            self._clear_cache()  # Rejected entries leave the buffer.
            raise

    def _update_events(self, keys: Column, values: Any, times: Times, offset: int, is_in_sum: bool = False) -> None:
        keys, weights = self._normalize_column(keys), self._parse_weights(values, keys, offset)
        if not len(keys):
            return
        self._reserve_gross(weights.added + weights.removed)
        totals = self._totals.combine(weights.added, weights.removed, len(keys), 0, 0)
        for block in self.fingerprinter.blocks(keys, offset):  # An invalid key is rejected even if it has expired.
            totals = totals.combine(0, 0, 0, block.kinds, block.longest)
        frontier, dropped, groups = self._locate_events(times)
        array = None if weights.values is None else weights.to_array()
        has_index_arrays = any(isinstance(indices, np.ndarray) for indices in groups.values())
        select = create_selector(keys) if has_index_arrays else keys.__getitem__
        updates = {
            number: BucketUpdate(select(indices), None if array is None else array[indices])
            for number, indices in groups.items()
        }
        self._update_ring(frontier, dropped, updates, totals, is_in_sum)

    def _locate_events(self, times: Times) -> tuple[Frontier, int, dict[int, Any]]:
        """Return the frontier after these events, the number that are dropped, and the indices in each bucket."""
        grid, ticks, before = self._grid, times.ticks, self._ring.frontier
        if ticks.size == 1:  # Queries between calls of `add` flush one event at a time.
            grid.check_time(time := times.to_exact(ticks[0]))
            frontier = before.extend([number := grid.get_bucket(time)])
            is_expired = number <= frontier.get_head(self.buckets) - self.buckets
            return frontier, int(is_expired), {} if is_expired else {number: slice(None)}
        grid.check_time(times.to_exact(ticks.min()))
        grid.check_time(times.to_exact(ticks[latest := int(ticks.argmax())]))
        others = [part.max() for part in (ticks[:latest], ticks[latest + 1 :]) if part.size]
        frontier = before.extend(grid.get_bucket(times.to_exact(tick)) for tick in (ticks[latest], *others))
        return frontier, grid.count_expired(times, before), grid.group_by_bucket(times, frontier.get_head(self.buckets))

    def _update_ring(
        self,
        frontier: Frontier,
        dropped: int,
        updates: dict[int, BucketUpdate],
        totals: Totals,
        is_in_sum: bool = False,
    ) -> None:
        checkpoints = [self._create_checkpoint(self._clear_cache)]
        with rollback_on_error(checkpoints):
            self._ring.update(frontier, dropped, updates, checkpoints, is_in_sum)
            self._commit(self._prepare_assignment(_view=None), totals)

    def prepare_update(self, block: Block, weights: Array, has_removals: bool) -> NoReturn:
        raise create_missing_times_error()

    def create_checkpoint(self, fingerprints: Array | None = None) -> Checkpoint:
        """Covers a merge, which replaces the ring. An update takes checkpoints of the parts that it changes."""
        return self._create_checkpoint(self._prepare_assignment(_ring=self._ring, _view=None))

    def prepare_merge(self, other: Self) -> Write:
        return self._prepare_assignment(_ring=self._ring.merge(other._ring), _view=None)

    def empty_like(self, **changes: Any) -> Self:
        return self.clone_empty(**changes)  # Each bucket derives its own coins.

    def get_params(self) -> dict[str, Any]:
        return {"sketch": self._inner, "buckets": self.buckets, "span": self._grid.span}

    def get_state(self) -> dict[str, Any]:
        ring, numbers = self._ring, sorted(self._ring.buckets)
        # A file must be about as large as what it allocates, so an empty ring writes its template.
        sketches = [ring.buckets[number] for number in numbers] or [self._inner]
        position = {"frontier": list(ring.frontier), "pivot": ring.pivot, "dropped": ring.dropped}
        return position | {"numbers": numbers, "sketches": sketches}

    def set_state(self, state: dict[str, Any]) -> None:
        frontier = state["frontier"] if "frontier" in state else [state["head"]] * 2  # Format 1 has only the head.
        limits = -_MAX_BUCKET_NUMBER, _MAX_BUCKET_NUMBER
        numbers = [validate_integer("frontier", number, *limits) for number in frontier if number is not None]
        dropped = validate_integer("dropped", state["dropped"], 0, 2**128)
        ring = Ring(self._inner, self.buckets, Frontier().extend(numbers), dropped)
        buckets: dict[int, Sketch] = {}
        for number, bucket in zip(state["numbers"], state["sketches"] if state["numbers"] else [], strict=True):
            is_live = numbers and (ring.head - self.buckets < number <= ring.head or number == ring.frontier.latest)
            if not is_live or type(number) is not int or number in buckets:
                raise InvalidValueError(f"invalid bucket number {number}: it is repeated, or outside the window")
            with limit_allocations(sys.maxsize):  # This bucket already counts against the allocation limit.
                buckets[number] = self._copy_inner(bucket)
        if numbers:
            self._grid.get_interval(max(numbers))  # Rejects a date that NumPy cannot hold.
            # A file without a pivot was read as a left fold, so this default preserves its answers.
            oldest = ring.head - self.buckets + 1
            ring.pivot = validate_integer("pivot", state.get("pivot", oldest), oldest, ring.head)
        ring.set_buckets(buckets)
        self._ring, self._view = ring, None

    def check_state(self) -> None:
        gross = sum(bucket.gross for bucket in self._ring.buckets.values())
        if not self.tags.fractional and gross > self._totals.gross:  # Float totals are summed in another order.
            raise InvalidValueError(f"invalid buckets: they hold {gross}, more than the total {self._totals.gross}")

    def get_listing(self, confidence: float) -> Listing:
        return self._get_query_sketch().get_listing(confidence)

    def get_guarantee(self, options: QueryOptions) -> Guarantee:
        note = f"It covers {self._describe_interval()} (proofs/sliding_window.md)."
        return super().get_guarantee(options).add_notes(note)

    def _describe_interval(self) -> str:
        if (interval := self.interval) is None:
            return "no time yet"
        return f"the events with {interval[0]} ≤ time < {interval[1]}{' UTC' if self._grid.uses_datetimes else ''}"

    def _describe_stray_event(self) -> str:
        end = self._grid.get_interval(self._ring.frontier.latest)[1]  # type: ignore[arg-type]
        return f"1 event just before {end}, which would expire all others; a second one, or advance(time), accepts it"

    def get_summary(self) -> dict[str, str]:
        return {
            "covers": self._describe_interval(),
            "buckets": f"{len(self._ring.buckets) - self.set_aside:,} of {self.buckets:,} hold events",
            "dropped": f"{self.dropped:,} (events that were older than the window when they came)",
            **({"set aside": self._describe_stray_event()} if self.set_aside else {}),
            **self._get_query_sketch().get_summary(),
            "memory": f"{format_bytes(self.nbytes)} when all buckets hold events",
        }

    def __repr__(self) -> str:
        return format_call(type(self), self.get_params() | {"span": self.span})


def _relax_strict_model(sketch: Sketch) -> Sketch:
    """Return a template whose model holds for any time range of its stream."""
    if not isinstance(sketch, Sketch) or sketch.model is not Model.STRICT_TURNSTILE or sketch.totals.updates:
        return sketch
    with suppress(TypeError, ValueError):
        # A direction that was declared for the strict model does not survive negative counts.
        if (relaxed := sketch.clone_empty(model=Model.GENERAL_TURNSTILE)).tags.direction == "two_sided":
            return relaxed
    raise ModelViolation(
        t"a window of a strict turnstile is a general one, since a removal can outlive its addition, and this "
        t"{type(sketch).__name__} has no two-sided general form; give it {Argument('model', 'cash_register')}"
    )
