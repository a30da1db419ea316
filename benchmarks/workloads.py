"""The keys and table shapes that every benchmark shares."""

from functools import cache

import numpy as np

import sketches as sk

KEY_COUNT = 4_000_000
DISTINCT_KEY_COUNT = 1_000_000
STREAMS = ("Zipf", "distinct")
SHAPES = {"4×2048": (2048, 4), "5×2^20": (2**20, 5)}


@cache
def generate_integers(stream: str) -> np.ndarray:
    """Generate Zipf(1.1) keys over a million shuffled ids, or keys that are all distinct."""
    generator = np.random.default_rng(0)
    if stream == "distinct":
        return generator.permutation(KEY_COUNT)
    weights = np.arange(1, DISTINCT_KEY_COUNT + 1) ** -1.1
    return generator.permutation(DISTINCT_KEY_COUNT)[
        generator.choice(DISTINCT_KEY_COUNT, KEY_COUNT, p=weights / weights.sum())
    ]


@cache
def generate_strings(stream: str) -> list[str]:
    """Generate the same keys as text. Each is a separate object, as when read from a file."""
    return [f"id{key:010d}" for key in generate_integers(stream).tolist()]


def split_batches(keys, batch_size: int, batch_count: int) -> list:
    return [keys[start : start + batch_size] for start in range(0, batch_size * batch_count, batch_size)]


def create_sketches() -> dict[str, sk.Sketch]:
    """Create every kind with a width of 2,048, or about that memory. Medians have depth 5, and other tables 4."""
    plain = sk.CountMin(2048, 4)
    return {
        "CountMin": plain.empty_like(),
        "CountMin, uint32": sk.CountMin(2048, 4, dtype="uint32"),
        "CountMin, saturating uint8": sk.CountMin(2048, 4, dtype="uint8", overflow="saturate"),
        "CountMin, strict": sk.CountMin(2048, 4, model="strict_turnstile"),
        "CountMin, general": sk.CountMin(2048, 5, model="general_turnstile"),
        "ConservativeCountMin": sk.ConservativeCountMin(2048, 4),
        "MorrisCountMin": sk.MorrisCountMin(2048, 4),
        "MorrisCountMin, 12 bits": sk.MorrisCountMin(2048, 4, 12),
        "CompactCountMin": sk.CompactCountMin(65_536),
        "FloorCountMin": sk.FloorCountMin(65_536),
        "CountSketch": sk.CountSketch(2048, 5),
        "SplitCountMin": sk.SplitCountMin(2048, 4),
        "SpaceSaving": sk.SpaceSaving(2048),
        "FilteredSpaceSaving": sk.FilteredSpaceSaving(65_536),
        "TopK": sk.TopK(100, plain),
        "HotKeyCountMin": sk.HotKeyCountMin(sk.Stream(generate_integers("Zipf")[:100_000]).top(100), plain),
        "SlidingWindow": sk.SlidingWindow(plain, 12, KEY_COUNT),
        "DecayingCountMin": sk.DecayingCountMin(2048, 4, 100_000),
        "RangeSketch": sk.RangeSketch(DISTINCT_KEY_COUNT.bit_length(), 2048, 4),
    }
