"""Counts of the nodes of a binary tree over the keys. Node n of level l stands for the keys whose `key >> l` is n."""

from functools import partial

import numpy as np

from ..core import cells
from ..core.jit import Array
from ..core.levels import add_to_levels
from ..core.table_steps import LevelSteps
from ..pipeline.estimators import minimum
from ..pipeline.families import HashFamily, RowHasher
from ..runtime.allocation import allocate_array
from ..runtime.transactions import Write
from ..tables.negative_cells import NegativeCellTracker
from ..theory.tails import RowBounds

_ONE = np.uint64(1)


class Levels:
    """The lowest `hashed` levels are Count-Min tables with independent hashes. Every level that fits a table is exact.

    Attributes:
        cells: The tables, and then the exact levels as a binary heap.
        leaves: The lowest exact level.
    """

    def __init__(self, key_bits: int, width: int, depth: int, seed: int, family: HashFamily) -> None:
        self.key_bits, self._depth = key_bits, depth
        self.hashed = max(0, key_bits - ((width * depth).bit_length() - 1))
        self.rows = RowBounds(width, depth, family.collision_factor(width))
        rows, leaves = self.hashed * depth, 1 << key_bits - self.hashed
        self.cells = allocate_array((rows * width + 2 * leaves,), np.int64)
        self._tables, self._tree = self.cells[: rows * width].reshape(rows, width), self.cells[rows * width :]
        self.leaves = self._tree[leaves:]
        self.family, self._parameters = family, family.draw_parameters(seed, max(rows, 1))[:rows]
        self._hashers = [
            RowHasher.from_parameters(family, self._parameters[row : row + depth], width)
            for row in range(0, rows, depth)
        ]
        self._trackers = NegativeCellTracker(self._tables), NegativeCellTracker(self.leaves[None])

    def prepare_update(self, keys: Array, weights: Array, has_removals: bool) -> Write:
        columns = np.empty((self.hashed, self._depth, keys.size), np.uint32)
        for level, hasher in enumerate(self._hashers):
            columns[level] = hasher(keys >> np.uint64(level))
        by_row, leaves = columns.reshape(-1, keys.size), keys >> np.uint64(self.hashed)
        if has_removals:
            self._trackers[0].mark_decreased(by_row)
            self._trackers[1].mark_decreased(leaves.view(np.int64)[None])
        return partial(add_to_levels, self._tables, by_row, self._tree, leaves, weights)

    def create_steps(self) -> LevelSteps | None:
        hasher = RowHasher.from_parameters(self.family, self._parameters, self.rows.width).create_key_hasher()
        return hasher and LevelSteps(hasher, self._depth, self._tables, self._tree, np.zeros(1, np.uint64))

    @property
    def tables(self) -> Array:
        """The hashed levels, as tables[level, depth, width]."""
        return self._tables.reshape(self.hashed, self._depth, self.rows.width)

    def mark_all_decreased(self) -> None:
        for tracker in self._trackers:
            tracker.mark_decreased(None)

    def has_negative_cell(self) -> bool:
        """A negative cell above the leaves has a negative leaf under it."""
        return any(tracker.find_negative() is not None for tracker in self._trackers)

    def estimate_nodes(self, level: int, nodes: Array) -> Array:
        """An upper bound on each node's count, while no key's count is negative."""
        if level >= self.hashed:
            return self._tree[1 << self.key_bits - level :][nodes]
        table = self._tables[level * self._depth : (level + 1) * self._depth]
        return minimum(cells.gather_cells(table, self._hashers[level](nodes), None))

    def sum_ranges(self, lows: Array, highs: Array, total: int) -> Array:
        """Sum the nodes that tile each range, at most two a level. Stopping at the total keeps a sum from wrapping."""
        sums = np.zeros(lows.size, np.int64)
        for level in range(self.key_bits + 1):
            if not (unfinished := lows < highs).any():
                break
            for ends, nodes in (lows, lows), (highs, highs - _ONE):
                if (odd := np.flatnonzero(unfinished & (ends & _ONE == _ONE))).size:
                    sums[odd] += np.minimum(self.estimate_nodes(level, nodes[odd]), total - sums[odd])
            lows, highs = (lows + _ONE) >> _ONE, highs >> _ONE
        return sums

    def bound_ranges(self, lows: Array, highs: Array, total: int) -> tuple[Array, Array]:
        """Return (lower, upper) for the count of each range. They hold for every seed."""
        (low_minimum, low_maximum), (high_minimum, high_maximum) = (
            self._bound_prefixes(ends, total) for ends in (lows, highs)
        )
        return np.maximum(high_minimum - low_maximum, 0), high_maximum - low_minimum

    def bound_keys_below(self, keys: Array) -> Array:
        """The lower end of `bound_ranges` for single keys: the exact node above each, less its siblings on the way."""
        lower = self.leaves[keys >> np.uint64(self.hashed)]
        for level in reversed(range(self.hashed)):
            siblings = (keys[positive := np.flatnonzero(lower)] >> np.uint64(level)) ^ _ONE
            lower[positive] = np.maximum(lower[positive] - self.estimate_nodes(level, siblings), 0)
        return lower

    def _bound_prefixes(self, ends: Array, total: int) -> tuple[Array, Array]:
        """An end splits one exact node in two, and an upper bound on either part is a lower bound on the other."""
        mask = np.uint64((1 << self.hashed) - 1)
        starts, stops = ends & ~mask, (ends + mask) & ~mask
        before, node = self.sum_ranges(np.zeros_like(ends), starts, total), self.sum_ranges(starts, stops, total)
        left, right = (np.minimum(self.sum_ranges(a, b, total), node) for a, b in ((starts, ends), (ends, stops)))
        return before + node - right, before + left

    def find_ranks(self, ranks: Array) -> Array:
        """Descend from the root, turning right while the left child leaves the rank unreached."""
        nodes, remaining = np.zeros(ranks.size, np.uint64), ranks
        for level in reversed(range(self.key_bits)):
            left = self.estimate_nodes(level, nodes << _ONE)
            turns_right = left < remaining
            nodes, remaining = nodes << _ONE | turns_right, remaining - left * turns_right
        return nodes.view(np.int64)

    def find_candidates(self, threshold: int, max_nodes: int) -> Array | None:
        """Return the keys whose ancestors all reach the threshold, or None if a level has over `max_nodes` such.

        The keys' own table is not read, so its hashes are independent of the result.
        """
        nodes = np.flatnonzero(self.leaves >= threshold).view(np.uint64)
        for level in reversed(range(self.hashed)):
            if 2 * nodes.size > max_nodes:
                return None
            nodes = (nodes[:, None] << _ONE | np.arange(2, dtype=np.uint64)).reshape(-1)
            if level:
                nodes = nodes[self.estimate_nodes(level, nodes) >= threshold]
        return nodes
