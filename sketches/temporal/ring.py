"""The buckets of a window. An update visits only those that it changes or expires."""

from bisect import bisect_right, insort
from functools import partial
from typing import Any

from ..base import Sketch
from ..runtime.transactions import Checkpoint
from .grid import Frontier
from .sums import BucketUpdate, SumCache, create_sum_cache


class Ring:
    """The unexpired buckets that hold events, by number. At most one, with one event, lies beyond `head`.

    Attributes:
        head: The number of the window's newest bucket, or None before the first time.
        pivot: The bucket number that determines the order of merges; see `TwoStacks`.
    """

    def __init__(self, template: Sketch, size: int, frontier: Frontier, dropped: int = 0) -> None:
        self._template, self._size = template, size
        self.head: Any = None
        self.pivot = 0
        self._set_frontier(frontier, dropped)
        self.set_buckets({})

    def _set_frontier(self, frontier: Frontier, dropped: int) -> None:
        self.frontier, self.dropped = frontier, dropped
        if (head := frontier.get_head(self._size)) != self.head:
            self.head, self.pivot = head, head - head % self._size

    def set_buckets(self, buckets: dict[int, Sketch]) -> None:
        self.buckets, self._numbers = buckets, sorted(buckets)
        self._cache: SumCache | None = None

    def clear_cache(self) -> None:
        self._cache = None

    def _create_bucket(self, number: int) -> Sketch:
        return self._template.spawn(f"bucket {number}")

    def update(
        self,
        frontier: Frontier,
        dropped: int,
        updates: dict[int, BucketUpdate],
        checkpoints: list[Checkpoint],
        is_in_sum: bool = False,
    ) -> None:
        """Move to `frontier` and count the events of each bucket.

        Args:
            frontier: The frontier after these events.
            dropped: The number of events that had expired when they came.
            updates: The other events that are unexpired under `frontier`, by bucket number.
            checkpoints: Receives what undoes this call.
            is_in_sum: The caller has counted `updates` in the result of `get_sum`.
        """
        old_head, head = self.head, frontier.get_head(self._size)
        expired = {n: self.buckets[n] for n in self._numbers[: bisect_right(self._numbers, head - self._size)]}
        created = {number: self._create_bucket(number) for number in updates if number not in self.buckets}
        checkpoints.append(Checkpoint(partial(self._restore, vars(self).copy(), created, expired)))
        self._set_frontier(frontier, self.dropped + dropped)
        del self._numbers[: len(expired)]
        for number in expired:
            del self.buckets[number]
        if self._cache is not None and head != old_head:
            # The second event can lower the head. After a long jump, summing the remaining buckets is cheaper.
            if old_head is None or head < old_head or len(expired) > len(self.buckets):
                self.clear_cache()
            else:
                self._cache.record_move(expired)
        for number, update in updates.items():
            if is_new := number in created:
                self.buckets[number] = created[number]
                insort(self._numbers, number)
            if self._cache is not None and not is_in_sum:
                self._cache.prepare_update(number, update)
            update.apply(self.buckets[number], None if is_new else checkpoints)
            if self._cache is not None:
                replay = None if is_new else checkpoints[-1].replay
                self._cache.record_update(number, None if is_in_sum else update, replay)

    def _restore(self, attributes: dict[str, Any], created: dict[int, Sketch], expired: dict[int, Sketch]) -> None:
        vars(self).update(attributes)
        self.set_buckets({n: bucket for n, bucket in (expired | self.buckets).items() if n not in created})

    def merge(self, other: Ring) -> Ring:
        """Return a new ring, which shares with this one the buckets that `other` lacks."""
        ring = Ring(self._template, self._size, self.frontier.extend(other.frontier), self.dropped + other.dropped)
        ours, theirs = (
            {number: bucket for number, bucket in side.buckets.items() if number > ring.head - self._size}
            for side in (self, other)
        )
        for number, bucket in theirs.items():
            # Never a plain copy: the other's model or estimator may differ from ours.
            ours[number] = (ours[number] if number in ours else self._create_bucket(number)) + bucket
        ring.set_buckets(ours)
        return ring

    def get_sum(self) -> Sketch:
        """Return the sum of the live buckets, valid until the next update. After an exception, clear the cache."""
        if self._cache is None:
            self._cache = create_sum_cache(self._template, self.buckets, self._numbers, self._size)
        total = self._cache.get_sum(self.head or 0, self.pivot)
        total.flush()
        return total
