"""Files read by the words of docs/storage.md alone. The package only writes them, and gives the answers to match."""

import datetime
import hashlib
import json
import re
import struct
import zlib

import numpy as np
import pytest

import sketches as sk
from tests.factories import KINDS, PUBLIC_KINDS, ROOT, feed_sketch, fill_sketch, parametrize_kinds

PAGE = (ROOT / "docs" / "storage.md").read_text(encoding="utf-8")
WORD, PRIME = 2**64, 2**61 - 1
KEYS = [*range(40), -1, 2**64 - 1, "", "seven b", "日本語 and more", b"\xff\0", (1, "a"), datetime.date(1969, 7, 20)]


def parse_file(data):
    magic, version, header_bytes, payload_bytes = struct.unpack_from("<8sIIQ", data)
    assert (magic, version, len(data)) == (b"FSKETCH\n", 2, 28 + header_bytes + payload_bytes)
    assert int.from_bytes(data[-4:], "little") == zlib.crc32(data[:-4])
    return json.loads(data[24 : 24 + header_bytes].decode("ascii")), data[24 + header_bytes : -4]


def read_settings_and_array(sketch, name):
    header, payload = parse_file(sketch.to_bytes())
    array = header["sketch"]["state"][name]["array"]
    return header["sketch"]["settings"], np.ndarray(array["shape"], array["dtype"], payload, array["offset"]).tolist()


def generate_words(purpose, seed, count):
    return struct.unpack(f"<{count}Q", hashlib.shake_256(f"{purpose}:{seed}".encode()).digest(8 * count))


def fingerprint_bytes(data, purpose, seed):
    u, v = generate_words(purpose, seed, 6), 0
    for start in range(0, len(data), 7):
        v = (v * (u[0] >> 3) + int.from_bytes(data[start : start + 7], "little")) % PRIME
    v = (v + len(data) * (u[1] >> 3)) % PRIME
    return (v * (u[2] | 1) + u[3]) % WORD


def compute_fingerprint(key, seed):
    if isinstance(key, int):
        return (key if key < 2**63 else key + generate_words("fingerprints", seed, 6)[5]) % WORD
    if isinstance(key, datetime.date):
        return fingerprint_bytes(
            struct.pack("<3q", 0, (key - datetime.date(1970, 1, 1)).days * 86_400, 0), "times", seed
        )
    if isinstance(key, tuple):
        return fingerprint_bytes(
            b"".join(struct.pack("<Q", compute_fingerprint(part, seed)) for part in key), "tuples", seed
        )
    return fingerprint_bytes(key.encode() if isinstance(key, str) else key, "fingerprints", seed)


def compute_column(key, row, width, seed, purpose="columns"):
    x, (s, *words) = compute_fingerprint(key, seed), generate_words(purpose, seed, 4 * row + 4)
    (a, b, c), u, v = words[-3:], ((x >> 32) + (s >> 32)) % 2**32, (x + s) % 2**32
    for m in (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F, 0x165667B1):
        p = (u ^ v) * m % 2**32
        u, v = v, p ^ (p >> 16)
    if width <= 2**14:
        value = ((a + u) * ((a >> 32) + v) + (b + (u >> 16)) * ((b >> 32) + (v >> 16)) + c) % 2**32
    else:
        value = ((a + u) * (b + v) + c) % WORD >> 32
    return (value * width) >> 32


def compute_earlier_column(key, row, width, seed, purpose="columns"):
    x, (a, b, c) = compute_fingerprint(key, seed), generate_words(purpose, seed, 3 * row + 3)[-3:]
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9 % WORD
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB % WORD
    x ^= x >> 31
    return ((((a + (x >> 32)) * (b + (x & 0xFFFFFFFF)) + c) % WORD >> 32) * width) >> 32


def read_minimum_cell(table, key, seed, first_row=0):
    return min(cells[compute_column(key, row, len(cells), seed)] for row, cells in enumerate(table, first_row))


@pytest.mark.parametrize("seed", [7, -3, 2**128 + 5])
@pytest.mark.parametrize("dtype", ["int64", "uint16"])
def test_count_min_is_read_by_the_page(seed, dtype):
    sketch = fill_sketch(sk.CountMin(37, 3, seed=seed, dtype=dtype), KEYS, range(1, len(KEYS) + 1))
    settings, table = read_settings_and_array(sketch, "table")
    assert [read_minimum_cell(table, key, settings["seed"]) for key in KEYS] == sketch.estimate(KEYS).tolist()
    assert [read_minimum_cell(table, key, settings["seed"] + 1) for key in KEYS] != sketch.estimate(KEYS).tolist()


@pytest.mark.parametrize("width", [37, 2**14, 2**14 + 1])
@pytest.mark.parametrize(
    ("family", "compute"),
    [("permuted_multiply_shift", compute_column), ("pair_multiply_shift", compute_earlier_column)],
)
def test_columns_are_computed_by_the_page(family, compute, width):
    expected = [[compute(key, row, width, 7) for key in KEYS] for row in range(3)]
    assert sk.CountMin(width, 3, seed=7, family=family).columns(KEYS).tolist() == expected


def test_packed_registers_are_read_by_the_page():
    sketch = fill_sketch(sk.MorrisCountMin(7, 3, 11, seed=7, coin_seed=1), KEYS, 1000)
    number = int.from_bytes(bytes(read_settings_and_array(sketch, "registers")[1]), "little")
    assert [number >> 11 * index & 2047 for index in range(21)] == sketch.table.ravel().tolist()


def test_range_levels_are_read_by_the_page():
    sketch = fill_sketch(sk.RangeSketch(6, 5, 2, seed=7), range(64), range(64))
    cells, hashed = read_settings_and_array(sketch, "cells")[1], 6 - 3
    rows, heap = np.reshape(cells[: hashed * 10], (-1, 5)).tolist(), cells[hashed * 10 :]
    for level in range(7):
        for node in range(64 >> level):
            table = rows[2 * level : 2 * level + 2]
            count = read_minimum_cell(table, node, 7, 2 * level) if level < hashed else heap[2 ** (6 - level) + node]
            assert count == sketch.range(node << level, node + 1 << level)


def list_compact_formats():
    for c in (28, 24, 20, 16, 14, *range(12, 1, -1)):
        e = 56 // c
        yield c, e, 0, 0, 56 - c * e
        for f, b in (1, 0), (0, 1), (1, 1):
            for n in sorted({e - 1, e - 2, e - 3, e // 2, e // 4}, reverse=True):
                s = 56 - c * f - (c + b) * n
                if n >= 3 * b and s // (f + b) >= 2 + b:
                    yield c, n, f, b, s


def decode_slot(word, slot, formats):
    if word >> 56 >= len(formats):
        return word % 2**63
    c, n, f, b, s = formats[word >> 56]
    flags = [word >> cell & f for cell in range(c)]
    wide = n + s // max(1, sum(flags) + b)
    widths, m = [wide if flag else n for flag in flags], 1 << (c - 1).bit_length()
    p = slot * m // 32
    cell = p // 2 if p < 2 * (m - c) else p - (m - c)
    return (word >> c * f + sum(widths[:cell])) % 2 ** widths[cell] + b * (word % 2**56 >> 56 - wide)


@pytest.mark.parametrize("weights", [1, range(3000), [2**60] + [1] * 2999], ids=["flat", "rising", "one huge"])
def test_compact_words_are_read_by_the_page(weights):
    sketch, formats = (
        fill_sketch(sk.CompactCountMin(512, 2, seed=7), range(3000), weights),
        list(list_compact_formats()),
    )
    table = read_settings_and_array(sketch, "words")[1]
    found = [
        min(
            decode_slot(
                table[row][compute_column(key, row, 32, 7)] % WORD, compute_column(key, row, 32, 7, "slots"), formats
            )
            for row in (0, 1)
        )
        for key in range(300)
    ]
    assert found == sketch.estimate(range(300)).tolist() and f"list of {len(formats)} formats" in PAGE


def decode_floor_slot(words, slot):
    block = sum(word % WORD << 64 * index for index, word in enumerate(words))
    level, k, floor_bits = block % 8, block >> 3 & 63, block >> 9 & 63
    widths = [k + len(ones) for ones in format(block >> 23, "0489b")[::-1].split("0")[: (slot >> level) + 1]]
    field = (block >> 512 - floor_bits - sum(widths)) % 2 ** widths[-1]
    return (block >> 512 - floor_bits) + field + 2 ** widths[-1] - 2**k


@pytest.mark.parametrize("weights", [1, range(3000), [2**60] + [1] * 2999], ids=["flat", "rising", "one huge"])
def test_floor_blocks_are_read_by_the_page(weights):
    sketch = fill_sketch(sk.FloorCountMin(256, seed=7), range(3000), weights)
    table = read_settings_and_array(sketch, "blocks")[1]
    for key in range(300):
        blocks = [table[row][compute_column(key, row, 2, 7)] for row in (0, 1)]
        slots = [compute_column(key, row, 224, 7, "slots") for row in (0, 1)]
        assert min(map(decode_floor_slot, blocks, slots, strict=True)) == sketch[key]


def test_example_header_is_what_is_written():
    example = json.loads(re.search(r"```json(.*?)```", PAGE, re.DOTALL)[1])
    assert example == parse_file(fill_sketch(sk.CountMin(4, 2, seed=7), ["a"]).to_bytes())[0]


@parametrize_kinds()
def test_page_names_every_field(make):
    sketch = parse_file(feed_sketch(make(), [1]).to_bytes())[0]["sketch"]
    for name in (sketch["kind"], *sketch["settings"], *sketch["totals"], *sketch["state"]):
        assert re.search(rf"`{name}[`\[]", PAGE), name


def test_shared_tests_cover_every_kind():
    assert {type(make()) for make in KINDS.values()} == PUBLIC_KINDS
