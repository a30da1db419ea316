"""TopK's update of its entries (proofs/top_k.md). An entry is replaceable if its SCORE is at most THRESHOLD."""

import numpy as np

from .entries import CURSOR, FINGERPRINT, FLOOR, MAX_COUNT, MISSED, SCORE, THRESHOLD, UPPER, USED, raise_threshold
from .entry_index import (
    ENTRIES_PER_GROUP,
    GROUP_SLOTS,
    Index,
    compute_hashes,
    find_position,
    insert_position,
    rebuild_index,
)
from .jit import Array, inlined, kernel, uint64


@inlined
def _find_replaceable(scores: Array, threshold: int, cursor: int) -> int:
    while cursor < scores.size and scores[cursor] > threshold:
        cursor += 1
    return cursor


@kernel
def compute_noise(probe_median: int) -> int:
    """7/8 of absent keys' median estimate, rounded down, so a table that cannot separate keys still admits them."""
    return probe_median + (-probe_median >> 3)


@inlined
def get_entry_bounds(rows: Array, position: int, total: int) -> tuple[int, int]:
    """The certain bounds of the key at `position`, or for -1 of any key."""
    return (0, total) if position < 0 else (rows[UPPER, position] - rows[MISSED, position], rows[UPPER, position])


@kernel
def gather_entry_bounds(rows: Array, positions: Array, total: int) -> Array:
    bounds = np.empty((2, positions.size), np.int64)
    for i in range(positions.size):
        bounds[0, i], bounds[1, i] = get_entry_bounds(rows, positions[i], total)
    return bounds


@kernel
def _sum_by_key(fingerprints: Array, weights: Array, index_status: Array) -> tuple[Array, Array]:
    """Return the first update of each distinct key, and the sum of its weights."""
    size, group_count = fingerprints.size, fingerprints.size // ENTRIES_PER_GROUP + 1
    index = np.zeros(group_count, np.uint64), np.empty(group_count * GROUP_SLOTS, np.uint32), index_status.copy()
    hashes, distinct = compute_hashes(index, fingerprints), np.empty(size, np.uint64)
    updates, sums, count = np.empty(size, np.int64), np.zeros(size, np.int64), 0
    for i in range(size):
        position = find_position(index, distinct, hashes[i], fingerprints[i])
        if position < 0:
            position, count = count, count + 1
            distinct[position], updates[position] = fingerprints[i], i
            insert_position(index, hashes[i], position)
        sums[position] += weights[i]
    return updates[:count], sums[:count]


@kernel
def count_candidates(
    rows: Array,
    status: Array,
    index: Index,
    fingerprints: Array,
    weights: Array,
    admissions: Array | None,
    estimates: Array,
    probe_median: int,
    are_upper_bounds: bool,
) -> None:
    """Count a block's held keys, and then offer each other key an entry, with its whole weight in the block.

    `estimates` are those after the block. A new key's score is at most its estimate less the noise.
    """
    stored, upper, missed, scores = rows[FINGERPRINT], rows[UPPER], rows[MISSED], rows[SCORE]
    used, old_floor, old_threshold, cursor = status[USED], status[FLOOR], status[THRESHOLD], status[CURSOR]
    floor, threshold, hashes = old_floor, old_threshold, compute_hashes(index, fingerprints)
    noise = compute_noise(probe_median)
    caps = estimates if are_upper_bounds else np.full(estimates.size, MAX_COUNT)
    offered, offered_count = np.empty(fingerprints.size, np.int64), 0
    for i in range(uint64(fingerprints.size)):
        position = find_position(index, stored, hashes[i], fingerprints[i])
        if position >= 0:
            entry = uint64(position)
            counted = upper[entry] - missed[entry] + weights[i]
            upper[entry] = max(counted, min(upper[entry] + weights[i], caps[i]))
            missed[entry], scores[entry] = upper[entry] - counted, min(scores[entry] + weights[i], upper[entry])
            if scores[entry] <= threshold:
                cursor = min(cursor, position)
        elif are_upper_bounds and used == stored.size and estimates[i] - noise <= threshold:
            floor = max(floor, min(floor + weights[i], caps[i]))
        elif weights[i]:
            offered[offered_count] = i
            offered_count += 1
    firsts, sums = offered[:0], offered[:0]
    if offered_count:
        offered = offered[:offered_count]
        firsts, sums = _sum_by_key(fingerprints[offered], weights[offered], index[2])
    for j in range(firsts.size):
        update, weight = offered[firsts[j]], sums[j]
        bound = max(weight, min(old_floor + weight, caps[update]))
        score = max(weight, min(old_threshold + weight, estimates[update] - noise, bound))
        if used == stored.size and score > threshold:
            cursor = _find_replaceable(scores, threshold, cursor)
            if cursor == used:
                threshold = raise_threshold(scores, threshold, used - (used + 7) // 8, score - threshold)
                cursor = _find_replaceable(scores, threshold, 0)
        if used < stored.size:
            position, used = used, used + 1
        elif score > threshold:
            position, floor = cursor, max(floor, upper[cursor])
        else:
            floor = max(floor, bound)
            continue
        stored[position], scores[position] = fingerprints[update], score
        upper[position], missed[position] = bound, bound - weight
        if admissions is not None:
            admissions[update] = position + 1
        if insert_position(index, hashes[update], position):
            rebuild_index(index, stored[:used])
    status[USED], status[FLOOR], status[THRESHOLD], status[CURSOR] = used, floor, threshold, cursor
