"""Caches of the sum of a window's live buckets, at an amortised constant number of merges for each bucket.

A cache never affects an answer (proofs/sliding_window.md), so its owner may discard it at any time.
"""

import math
import operator
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from ..base import Sketch
from ..core.jit import Array
from ..inputs.containers import Column
from ..inputs.weights import Weights
from ..runtime.transactions import Checkpoint
from ..saving.registry import is_built_in
from ..tables.linear import LinearSketch

# A running total counts a batch itself, unless subtracting the bucket and adding it again is cheaper.
_MIN_KEYS_FOR_SUBTRACTION = 4096
_TABLE_BYTES_PER_KEY = 64


class BucketUpdate(NamedTuple):
    """The events of one batch that belong to one bucket."""

    keys: Column
    weights: Array | None

    def apply(self, sketch: Sketch, checkpoints: list[Checkpoint] | None = None) -> None:
        weights = Weights(self.weights, len(self.keys), sketch.tags.fractional)
        sketch.update_blocks(sketch.fingerprinter.blocks(self.keys), weights, checkpoints)


def is_exactly_linear(sketch: Sketch) -> bool:
    """Whether counting an event in a sum equals counting it in one term. A user's subclass may inherit a false tag."""
    return sketch.tags.linear and not sketch.tags.fractional and is_built_in(type(sketch))


class SumCache(ABC):
    """Reads the ring's `buckets` and their sorted `numbers`, and is told of each change to them."""

    def __init__(self, template: Sketch, buckets: dict[int, Sketch], numbers: list[int]) -> None:
        self._template, self._buckets, self._numbers = template, buckets, numbers

    @abstractmethod
    def get_sum(self, head: int, pivot: int) -> Sketch:
        """Return the sum of the buckets up to `head`. It shares no state with them."""

    @abstractmethod
    def record_move(self, expired: dict[int, Sketch]) -> None:
        """The head has risen, and these buckets have left the ring."""

    def prepare_update(self, number: int, update: BucketUpdate) -> None:  # noqa: B027
        """The bucket `number` is about to count `update`, which the sum has not counted."""

    @abstractmethod
    def record_update(self, number: int, update: BucketUpdate | None, replay: Callable[[Any], None] | None) -> None:
        """The bucket `number` has counted `update`, which is None if the sum has counted it too."""

    def _create_empty_sum(self) -> Sketch:
        return self._template.spawn("empty sum").widen_cells()


class RunningTotal(SumCache):
    """One table of 64-bit integers, from which expired buckets are subtracted."""

    def __init__(self, template: Sketch, buckets: dict[int, Sketch], numbers: list[int]) -> None:
        super().__init__(template, buckets, numbers)
        self._total: Any = self._create_empty_sum()
        self._pending = set(numbers)
        # (kinds, longest) of each bucket in the total. These two fields of `Totals` cannot be subtracted.
        self._key_statistics: dict[int, tuple[int, int]] = {}
        self._statistic_counts: Counter[tuple[int, int]] = Counter()

    def get_sum(self, head: int, pivot: int) -> Sketch:
        pending, self._pending = self._pending, set()  # An emptied set would keep its size, and be slow to iterate.
        for number in pending:
            if number <= head:
                self._total += self._buckets[number].widen_cells()
                self._include_bucket(number)
            else:
                self._pending.add(number)
        total: Sketch = self._total
        return total

    def record_move(self, expired: dict[int, Sketch]) -> None:
        for number, bucket in expired.items():
            self._subtract_bucket(number, bucket)
            self._pending.discard(number)

    def prepare_update(self, number: int, update: BucketUpdate) -> None:
        if len(update.keys) > max(_MIN_KEYS_FOR_SUBTRACTION, self._total.nbytes // _TABLE_BYTES_PER_KEY):
            self._subtract_bucket(number, self._buckets[number])

    def record_update(self, number: int, update: BucketUpdate | None, replay: Callable[[Any], None] | None) -> None:
        if update is None:
            self._include_bucket(number)
        elif number in self._key_statistics:
            update.apply(self._total)
            self._include_bucket(number)
        else:
            self._pending.add(number)

    def _include_bucket(self, number: int) -> None:
        self._remove_statistics(number)
        totals = self._buckets[number].totals
        self._key_statistics[number] = statistics = totals.kinds, totals.longest
        self._statistic_counts[statistics] += 1

    def _remove_statistics(self, number: int) -> bool:
        """Return whether the bucket had statistics that no other bucket in the total has."""
        if (statistics := self._key_statistics.pop(number, None)) is None:
            return False
        self._statistic_counts[statistics] -= 1
        if is_last := not self._statistic_counts[statistics]:
            del self._statistic_counts[statistics]
        return is_last

    def _subtract_bucket(self, number: int, bucket: Sketch) -> None:
        if number not in self._key_statistics:
            return
        self._total = total = self._total.since(bucket.widen_cells())
        if self._remove_statistics(number):
            totals = total.totals._replace(
                kinds=reduce(operator.or_, (kinds for kinds, _ in self._statistic_counts), 0),
                longest=max((longest for _, longest in self._statistic_counts), default=0),
            )
            if totals != total.totals:
                total.load_snapshot(total.get_snapshot()._replace(totals=totals))


class _PartialSums:
    """A stack of the sums of the first 1, 2, ... terms of a sequence.

    Below the top block it retains only every `stride`-th sum, and recomputes a block when the sequence shrinks into it.
    """

    def __init__(self, stride: int, combine: Callable[[Sketch, Sketch], Sketch]) -> None:
        self._stride, self._combine = stride, combine
        self._stack: list[tuple[int, Sketch]] = []

    def truncate(self, term_count: int) -> None:
        while self._stack and self._stack[-1][0] > term_count:
            self._stack.pop()

    def get_sum(self, term_count: int, get_term: Callable[[int], Sketch]) -> Sketch | None:
        self.truncate(term_count)
        start, total = self._stack[-1] if self._stack else (0, None)
        for index in range(start, term_count):
            term = get_term(index).widen_cells()
            total = term if total is None else self._combine(total, term)
            if not (index + 1) % self._stride:
                self.truncate(index + 1 - self._stride)
            self._stack.append((index + 1, total))
        return total


class TwoStacks(SumCache):
    """Sums without subtraction, as (front + back) + head, with the older operand of every merge on the left.

    The front is the right fold of the buckets before the pivot, and the back is the left fold of those from the pivot
    up to the head. So a move pops the front and pushes the back, until the pivot changes.
    """

    def __init__(self, template: Sketch, buckets: dict[int, Sketch], numbers: list[int], size: int) -> None:
        super().__init__(template, buckets, numbers)
        self._front = _PartialSums(math.isqrt(size), lambda total, term: term + total)
        self._back = _PartialSums(math.isqrt(size), operator.add)
        self._head = self._pivot = 0  # Those of the last query.
        self._older_sum: Sketch | None = None
        self._sum: Sketch | None = None

    def get_sum(self, head: int, pivot: int) -> Sketch:
        if self._sum is None:
            if pivot != self._pivot:
                self._front.truncate(0)
                self._back.truncate(0)
            self._head, self._pivot = head, pivot
            if self._older_sum is None:
                self._older_sum = self._sum_older_buckets()
            newest = self._buckets.get(head)
            self._sum = self._older_sum.copy() if newest is None else self._older_sum + newest.widen_cells()
        return self._sum

    def _sum_older_buckets(self) -> Sketch:
        buckets, numbers = self._buckets, self._numbers
        split, end = bisect_left(numbers, self._pivot), bisect_left(numbers, self._head)
        front = self._front.get_sum(split, lambda index: buckets[numbers[split - 1 - index]])
        back = self._back.get_sum(end - split, lambda index: buckets[numbers[split + index]])
        sums = [total for total in (front, back) if total is not None]
        return reduce(operator.add, sums) if sums else self._create_empty_sum()

    def record_move(self, expired: dict[int, Sketch]) -> None:
        self._older_sum = self._sum = None

    def record_update(self, number: int, update: BucketUpdate | None, replay: Callable[[Any], None] | None) -> None:
        if number < self._head:
            self._older_sum = None
            offset = bisect_left(self._numbers, number) - bisect_left(self._numbers, self._pivot)
            if offset < 0:
                self._front.truncate(-offset - 1)
            else:
                self._back.truncate(offset)
        if update is not None and self._sum is not None:
            if replay is None:
                self._sum = None
            else:
                replay(self._sum)


def create_sum_cache(template: Sketch, buckets: dict[int, Sketch], numbers: list[int], size: int) -> SumCache:
    """Return a running total where subtraction is exact, and otherwise two stacks."""
    if is_exactly_linear(template) and isinstance(template, LinearSketch):
        return RunningTotal(template, buckets, numbers)
    return TwoStacks(template, buckets, numbers, size)
