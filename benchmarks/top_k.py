"""Top lists at equal real bytes: `FilteredSpaceSaving` against `sketches.baselines`, in accuracy and in speed."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import sketches as sk
from sketches import baselines, lab

from .timing import Row, compare_jobs
from .workloads import KEY_COUNT, STREAMS, generate_integers

_DRAW_COUNT = 3
_CASES = {100: 16 << 10, 1000: 128 << 10}  # The number of keys, and the budget in bytes.


def _create_factories(k: int, counter_bits: int = 16) -> dict:
    return {
        "Filtered": sk.FilteredSpaceSaving.from_memory,
        "SpaceSaving": sk.SpaceSaving.from_memory,
        "TopK": partial(sk.TopK.from_memory, k=k),
        "WavingSketch": partial(baselines.WavingSketch.from_memory, counter_bits=counter_bits),
        "HeavyKeeper": partial(baselines.HeavyKeeper.from_memory, k=k),
        "Elastic": partial(baselines.ElasticSketch.from_memory, k=k),
    }


def _generate_streams() -> Iterator[tuple[str, sk.Stream, int]]:
    """Yield (name, stream, the bits that a waving counter needs for it)."""
    for skew in (0.8, 1.1):
        yield f"Zipf({skew})", lab.zipf(4_000_000, 1_000_000, skew, seed=1, scattered=True), 16
    yield "Flights by aircraft", sk.Stream(lab.departures("aircraft").codes), 16  # Codes, so that no text is charged.
    stream = lab.zipf(1_000_000, 250_000, 1.0, seed=1, scattered=True)
    yield "Zipf(1), sorted by key", sk.Stream(np.sort(stream.keys)), 32
    yield "Zipf(1), heavy keys last", stream[np.lexsort((stream.codes, stream.counts[stream.codes]))], 32
    yield (
        "Zipf(1), weights 40–1,500",
        sk.Stream(stream.keys, np.random.default_rng(1).integers(40, 1501, len(stream))),
        32,
    )


def top_k_accuracy() -> str:
    """F1 / ARE of the reported keys, as the mean of three hash seeds: the top 100 in 16 KiB, and 1,000 in 128 KiB.

    The first two Zipf streams have 4 million updates over a million keys, and the others a quarter of both.
    WavingSketch has its authors' 16-bit counters, or 32 bits on the last three streams, which could overflow those.
    """
    names = list(_create_factories(1))
    lines = [f"| Stream | Top | {' | '.join(names)} |", "|---|--:|" + "--:|" * len(names)]
    measures = ["f1", "reported_relative_error"]
    for stream_name, stream, counter_bits in _generate_streams():
        for k, nbytes in _CASES.items():
            options = {"memory_budget": nbytes, "top_k": k, "measures": measures, "keys": stream.top(k)}
            runs = lab.trials(_create_factories(k, counter_bits), stream, draws=_DRAW_COUNT, seed=0, **options)
            means = runs.groupby("sketch")[measures].mean().loc[names].to_numpy()
            lines.append(f"| {stream_name} | {k:,} | {' | '.join(f'{f1:.3f} / {error:.2g}' for f1, error in means)} |")
    return "\n".join(lines)


def top_k_speed() -> Iterator[Row]:
    """Updates of an int64 array in 128 KiB, in nanoseconds a key, against `baselines.WavingSketch`."""
    factories = _create_factories(1000)
    for stream in STREAMS:
        keys = generate_integers(stream)
        jobs = {
            name: lambda create=create, keys=keys: create(_CASES[1000]).update(keys)
            for name, create in factories.items()
        }
        peer = {"WavingSketch": jobs.pop("WavingSketch")}
        yield from compare_jobs({f"{name}, {stream}": job for name, job in jobs.items()}, peer, KEY_COUNT)
