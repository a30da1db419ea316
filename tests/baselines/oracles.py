"""The baselines as their papers state them, one update of weight 1 at a time, in dicts and lists.

Each oracle draws the same hash functions as the sketch that it is given, and shares no other code with it.
"""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np

import sketches as sk
from sketches.runtime.seeds import generate_words


def create_hash(sketch, width, depth=1, purpose="columns"):
    hasher = sk.RowHasher(width, depth, seed=sketch.seed, family="pair_multiply_shift", purpose=purpose)
    return cache(lambda key: hasher(np.array([key]).view(np.uint64))[:, 0].tolist())


class Oracle:
    def add(self, key, weight):
        for _ in range(weight):
            self.increment(key)


class MisraGries(Oracle):
    def __init__(self, sketch):
        self.capacity, self.counts = sketch.capacity, Counter()

    def increment(self, key):
        self.counts[key] += 1
        if len(self.counts) > self.capacity:
            self.counts -= Counter(list(self.counts))

    def estimate(self, key):
        return self.counts[key]

    def list_keys(self):
        return list(self.counts)


class SalsaCountMin(Oracle):
    """Each column holds the (value, size in bytes) of the counter that covers it."""

    def __init__(self, sketch):
        self.hash, self.conservative = create_hash(sketch, sketch.width, sketch.depth), sketch.conservative
        self.rows = [[(0, 1)] * sketch.width for _ in range(sketch.depth)]

    def add(self, key, weight):
        target = self.estimate(key) + weight
        for row, column in zip(self.rows, self.hash(key), strict=True):
            value, size = row[column]
            value = max(value, target) if self.conservative else value + weight
            while value >= 256**size:
                size *= 2
            start = column - column % size
            value = max(value, *(other for other, _ in row[start : start + size]))
            row[start : start + size] = [(value, size)] * size

    def estimate(self, key):
        return min(row[column][0] for row, column in zip(self.rows, self.hash(key), strict=True))


class TowerSketch(Oracle):
    def __init__(self, sketch):
        self.hash, self.conservative = create_hash(sketch, 16 * sketch.width, 5), sketch.conservative
        self.counters = Counter()

    def locate_counters(self, key):
        return [(bits, column // (bits // 2)) for bits, column in zip((2, 4, 8, 16, 32), self.hash(key), strict=True)]

    def add(self, key, weight):
        target = self.estimate(key) + weight
        for cell in self.locate_counters(key):
            self.counters[cell] = (
                max(self.counters[cell], target) if self.conservative else self.counters[cell] + weight
            )

    def estimate(self, key):
        return min(self.counters[cell] for cell in self.locate_counters(key) if self.counters[cell] < 2 ** cell[0] - 1)


@dataclass
class Cell:
    key: int
    count: int
    is_exact: bool


class BucketOracle(Oracle):
    def __init__(self, sketch):
        self.bucket_hash = create_hash(sketch, sketch.buckets, purpose="buckets")
        self.buckets = [[] for _ in range(sketch.buckets)]

    def find_cell(self, key):
        (index,) = self.bucket_hash(key)
        return index, next((cell for cell in self.buckets[index] if cell.key == key), None)

    def list_keys(self):
        return [cell.key for bucket in self.buckets for cell in bucket]


class ElasticSketch(BucketOracle):
    def __init__(self, sketch):
        super().__init__(sketch)
        self.hash, self.light, self.votes = create_hash(sketch, sketch.width), Counter(), Counter()

    def increment(self, key):
        index, cell = self.find_cell(key)
        if cell:
            cell.count += 1
        elif len(self.buckets[index]) < 7:
            self.buckets[index].append(Cell(key, 1, True))
        else:
            self.votes[index] += 1
            smallest = min(self.buckets[index], key=lambda cell: cell.count)
            if self.votes[index] >= 8 * smallest.count:
                self.light[self.hash(smallest.key)[0]] += smallest.count
                smallest.key, smallest.count, smallest.is_exact, self.votes[index] = key, 1, False, 0
            else:
                self.light[self.hash(key)[0]] += 1

    def estimate(self, key):
        cell, light = self.find_cell(key)[1] or Cell(key, 0, False), min(self.light[self.hash(key)[0]], 255)
        return cell.count if cell.is_exact else cell.count + light


class WavingSketch(BucketOracle):
    def __init__(self, sketch):
        super().__init__(sketch)
        self.hash, self.counters = create_hash(sketch, 2 * sketch.width), Counter()

    def add_to_counter(self, key, weight):
        """Return the key's estimate from its counter before the addition."""
        column, is_negative = divmod(self.hash(key)[0], 2)
        counter, sign = (*self.bucket_hash(key), column), (-1) ** is_negative
        self.counters[counter] += sign * weight
        return sign * self.counters[counter] - weight

    def increment(self, key):
        index, cell = self.find_cell(key)
        if cell:
            cell.count += 1
            self.add_to_counter(key, int(not cell.is_exact))
        elif len(self.buckets[index]) < 8:
            self.buckets[index].append(Cell(key, 1, True))
        else:
            smallest = min(self.buckets[index], key=lambda cell: cell.count)
            if self.add_to_counter(key, 1) >= smallest.count:
                self.add_to_counter(smallest.key, smallest.count if smallest.is_exact else 0)
                smallest.key, smallest.count, smallest.is_exact = key, smallest.count + 1, False

    def estimate(self, key):
        cell = self.find_cell(key)[1]
        return cell.count if cell else max(0, self.add_to_counter(key, 0))

    def estimate_without_bias(self, key):
        cell = self.find_cell(key)[1]
        return cell.count if cell and cell.is_exact else self.add_to_counter(key, 0)


def generate_splitmix(state, ordinal):
    word = (state + ordinal * 0x9E3779B97F4A7C15) % 2**64
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        word = (word ^ word >> shift) * multiplier % 2**64
    return word ^ word >> 31


class HeavyKeeper(Oracle):
    """It tosses the same coins as the sketch only while every weight is 1."""

    def __init__(self, sketch):
        self.hash = create_hash(sketch, sketch.width, sketch.depth)
        self.tag_hash = create_hash(sketch, 2**16, purpose="tags")
        self.buckets, self.top = {}, [Cell(None, 0, False) for _ in range(sketch.k)]
        self.coin_key, self.ordinal = int(generate_words(sketch.seed, "coins", 1)[0]), 0

    def toss_coin(self, count):
        return math.ldexp(generate_splitmix(generate_splitmix(self.coin_key, self.ordinal), count) >> 11, -53)

    def increment(self, key):
        entry = next((entry for entry in self.top if entry.key == key), None)
        smallest, tag, largest = min(self.top, key=lambda entry: entry.count), self.tag_hash(key), 0
        for bucket in enumerate(self.hash(key)):
            owner, count = self.buckets.get(bucket, (tag, 0))
            if owner != tag and self.toss_coin(count) < 1.08**-count:
                owner, count = (owner, count - 1) if count > 1 else (tag, 0)
            if owner == tag and (entry or count <= smallest.count):
                count += 1
                largest = max(largest, count)
            self.buckets[bucket] = owner, count
            self.ordinal += 1
        if entry:
            entry.count = max(entry.count, largest)
        elif largest == smallest.count + 1:
            smallest.key, smallest.count = key, largest

    def estimate(self, key):
        buckets = (self.buckets.get(bucket, (None, 0)) for bucket in enumerate(self.hash(key)))
        largest = max((count for owner, count in buckets if owner == self.tag_hash(key)), default=0)
        return next((entry.count for entry in self.top if entry.key == key), largest)

    def list_keys(self):
        return [entry.key for entry in self.top if entry.count]
