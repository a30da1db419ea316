"""Slow, obvious versions of what the kernels compute, in Python's own integers. Nothing here imports `sketches`."""

import hashlib
import math
from collections import Counter
from fractions import Fraction

WORD = 2**64
MERSENNE_61 = 2**61 - 1


def random_words(seed, purpose, count):
    digest = hashlib.shake_256(f"{purpose}:{seed}".encode()).digest(8 * count)
    return [int.from_bytes(digest[start : start + 8], "little") for start in range(0, 8 * count, 8)]


def mix(word):
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % WORD
    word = (word ^ word >> 27) * 0x94D049BB133111EB % WORD
    return word ^ word >> 31


def coin(key, ordinal):
    return (mix((key + ordinal * 0x9E3779B97F4A7C15) % WORD) >> 11) / 2**53


def secret(seed):
    """The words that fingerprints use, for a family that takes any key."""
    point, length_factor, multiplier, text_offset, _, large_offset = random_words(seed, "fingerprints", 6)
    return [
        (point >> 3) % MERSENNE_61,
        (length_factor >> 3) % MERSENNE_61,
        multiplier | 1,
        text_offset,
        0,
        large_offset,
    ]


def fingerprint(key, secret):
    point, length_factor, multiplier, text_offset, shift, large_offset = secret
    if isinstance(key, int):
        return (key + large_offset if key >= 2**63 else key) % WORD
    data = key.encode() if isinstance(key, str) else key
    value = 0
    for start in range(0, len(data), 7):
        value = value * point + int.from_bytes(data[start : start + 7], "little")
    value = (value + len(data) * length_factor) % MERSENNE_61
    return (value * multiplier + text_offset) % WORD >> shift


def _scale(word, width):
    return (word % WORD >> 32) * width >> 32


def pair_multiply_shift(words, x, width):
    high, low = divmod(mix(x), 2**32)
    return _scale((words[0] + high) * (words[1] + low) + words[2], width)


_ROUND_MULTIPLIERS = 0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F, 0x165667B1


def permute(x, secret):
    high, low = ((x >> 32) + (secret >> 32)) % 2**32, (x + secret) % 2**32
    for multiplier in _ROUND_MULTIPLIERS:
        product = (high ^ low) * multiplier % 2**32
        high, low = low, product ^ product >> 16
    return high, low


def unpermute(word):
    """The key that `permute` maps to `word` under the secret 0."""
    high, low = divmod(word, 2**32)
    for multiplier in reversed(_ROUND_MULTIPLIERS):
        high, low = (low ^ low >> 16) * pow(multiplier, -1, 2**32) % 2**32 ^ high, high
    return high << 32 | low


def permuted_multiply_shift(words, x, width):
    (high, low), (a, b, c) = permute(x, words[0]), words[1:4]
    if width > 2**14:
        return _scale((a + high) * (b + low) + c, width)
    value = (a + high) * ((a >> 32) + low) + (b + (high >> 16)) * ((b >> 32) + (low >> 16)) + c
    return value % 2**32 * width >> 32


def multiply_shift(words, x, width):
    return _scale((words[0] | 1) * x, width)


def tabulation(words, x, width):
    value = 0
    for place, byte in enumerate(x.to_bytes(8, "little")):
        value ^= words[256 * place + byte]
    return _scale(value, width)


def polynomial(coefficients, x, width, prime):
    return sum(term * x**power for power, term in enumerate(reversed(coefficients))) % prime % width


def double_hashing(words, x, width, row):
    return (pair_multiply_shift(words[:3], x, width) + row * pair_multiply_shift(words[3:], x, width)) % width


def field_product(left, right):
    """In GF(2^64), modulo t^64 + t^4 + t^3 + t + 1."""
    product = 0
    for bit in reversed(range(64)):
        product <<= 1
        if product >= WORD:
            product ^= WORD | 0b11011
        if right >> bit & 1:
            product ^= left
    return product


def cube(x):
    return field_product(x, field_product(x, x))


def sign(words, x):
    x = mix(x)
    return (-1) ** (words[0].bit_count() + (words[1] & x).bit_count() + (words[2] & cube(x)).bit_count())


def default_columns(keys, width, depth, seed):
    words, prints = random_words(seed, "columns", 4 * depth), [fingerprint(key, secret(seed)) for key in keys]
    rows = ([words[0], *words[4 * row + 1 : 4 * row + 4]] for row in range(depth))
    return [[permuted_multiply_shift(row, x, width) for x in prints] for row in rows]


def default_signs(keys, depth, seed):
    words, prints = random_words(seed, "signs", 3 * depth), [fingerprint(key, secret(seed)) for key in keys]
    return [[sign(words[3 * row :], x) for x in prints] for row in range(depth)]


def linear_table(width, columns, weights, signs=None):
    table = [[0] * width for _ in columns]
    for row, its_columns in enumerate(columns):
        for i, column in enumerate(its_columns):
            table[row][column] += weights[i] * (signs[row][i] if signs else 1)
    return table


def conservative_table(width, columns, weights, raised=lambda least, weight, i: least + weight):
    table = [[0] * width for _ in columns]
    for i, weight in enumerate(weights):
        places = [(cells, its_columns[i]) for cells, its_columns in zip(table, columns, strict=True)]
        target = raised(min(cells[column] for cells, column in places), weight, i)
        for cells, column in places:
            cells[column] = max(cells[column], target)
    return table


def pack(registers, bits):
    number = sum(register << index * bits for index, register in enumerate(registers))
    return number.to_bytes(math.ceil(len(registers) * bits / 8), "little")


def morris_advance(values, register, amount, toss):
    """Round the register's value plus the amount to a neighbouring value, up with the chance that leaves no bias."""
    target = Fraction(values[register]) + Fraction(amount)
    if target >= values[-1]:
        return len(values) - 1
    below = max(index for index, value in enumerate(values) if value <= target)
    low, high = Fraction(values[below]), Fraction(values[below + 1])
    return below + (toss < (target - low) / (high - low))


def binomial_tail(trials, chance, least):
    return sum(math.comb(trials, k) * chance**k * (1 - chance) ** (trials - k) for k in range(least, trials + 1))


def counts(keys, weights):
    exact = Counter()
    for key, weight in zip(keys, weights, strict=True):
        exact[key.encode() if isinstance(key, str) else key] += weight
    return exact


def narrowest_model(keys, weights):
    if all(weight >= 0 for weight in weights):
        return "cash_register"
    lowest = min(min(counts(keys[:end], weights[:end]).values()) for end in range(1, len(keys) + 1))
    return "strict_turnstile" if lowest >= 0 else "general_turnstile"


def compute_window_head(bucket_numbers, bucket_count):
    """The latest bucket, unless moving to its one event would expire all the others."""
    latest, *others = sorted(bucket_numbers, reverse=True)
    return others[0] if others and latest - others[0] >= max(bucket_count, 2) else latest
