"""Per-call overhead: small batches, single keys and process start-up."""

import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np

import sketches as sk

from . import peers
from .timing import Row, compare_jobs, format_lines, format_number, measure_minimum_seconds
from .workloads import SHAPES, create_sketches, generate_integers, generate_strings, split_batches

_CALL_COUNT = 200_000


def small_batches() -> Iterator[Row]:
    """`CountMin` on Zipf int64 arrays, in nanoseconds a key, against the fastest peer at that size."""
    for shape, (width, depth) in SHAPES.items():
        sketch, peer_sketch = sk.CountMin(width, depth), peers.create_zpds_sketch(width, depth)
        for size, count in ((1, 20_000), (10, 20_000), (1000, 1000)):
            arrays = split_batches(generate_integers("Zipf"), size, count)
            key_list = generate_integers("Zipf")[: size * count].tolist()
            for operation, our_method, peer, method_name in (
                ("update", sketch.update, peer_sketch.add_many, "update"),
                ("estimate", sketch.estimate, peer_sketch.estimate_many, "get_estimate"),
            ):
                job = {f"{operation}, batches of {size:,}, {shape}": peers.create_map_job(our_method, arrays)}
                with peers.start_datasketches_job("call", method_name, (depth, width), key_list) as scalar_peers:
                    yield from compare_jobs(
                        job, {"zpds": peers.create_map_job(peer, arrays)} | scalar_peers, size * count
                    )


def _add_keys(add: Callable, keys: list) -> None:
    for key in keys:
        add(key)


def _query_keys(sketch: sk.Sketch, keys: list) -> None:
    for key in keys:
        sketch[key]


def _add_and_query_keys(sketch: sk.Sketch, keys: list) -> None:
    for key in keys:
        sketch.add(key)
        sketch[key]


def _add_and_query_events(window: sk.SlidingWindow, keys: list) -> None:
    for key in keys:
        window.add(key, time=0)
        window[key]


def one_key() -> Iterator[Row]:
    """`CountMin` in a Python loop on Zipf keys, in nanoseconds a key."""
    for shape, (width, depth) in SHAPES.items():
        for key_type, keys in (
            ("int", generate_integers("Zipf")[:_CALL_COUNT].tolist()),
            ("str", generate_strings("Zipf")[:_CALL_COUNT]),
        ):
            sketch = sk.CountMin(width, depth)
            for operation, our_method, peer_arguments in (
                ("add(key)", partial(_add_keys, sketch.add), ("loop", "update")),
                ("sketch[key]", partial(_query_keys, sketch), ("loop", "get_estimate")),
                ("both in turn", partial(_add_and_query_keys, sketch), ("alternate",)),
            ):
                job = {f"{operation}, {key_type}, {shape}": partial(our_method, keys)}
                with peers.start_datasketches_job(*peer_arguments, (depth, width), keys) as peer:
                    yield from compare_jobs(job, peer, _CALL_COUNT)


def one_key_by_sketch() -> str:
    """A Python loop on Zipf int keys, in nanoseconds a key, and as a multiple of `CountMin`'s time.

    The window's events all fall in one bucket. The last two sketches run Python code for every query.
    """
    sketches = create_sketches() | {"CustomSketch": sk.CustomSketch(2048, 4), "SALSA": sk.baselines.SalsaCountMin(8192)}
    jobs, counts = {}, {}
    for name, sketch in sketches.items():
        counts[name] = _CALL_COUNT // (100 if name in ("CustomSketch", "SALSA") else 10)
        keys = generate_integers("Zipf")[: counts[name]].tolist()
        alternate = _add_and_query_events if sketch.tags.timed else _add_and_query_keys
        jobs |= {f"{name} both": partial(alternate, sketch, keys), f"{name} query": partial(_query_keys, sketch, keys)}
    seconds, lines = (
        measure_minimum_seconds(jobs),
        [["Sketch", "`sketch[key]`", "Multiple", "After each `add`", "Multiple"]],
    )
    for name, count in counts.items():
        lines.append([name])
        for operation in ("query", "both"):
            cost, reference = (
                seconds[f"{name} {operation}"] / count,
                seconds[f"CountMin {operation}"] / counts["CountMin"],
            )
            lines[-1] += format_number(cost * 1e9), f"{cost / reference:.1f}"
    return format_lines(lines)


def _move_and_query(window: sk.SlidingWindow, times: Iterator[int], count: int) -> None:
    for time in islice(times, count):
        window.add(time % 100, time=time)
        window[time % 100]


def moving_windows() -> str:
    """One `add` that moves a full window by a bucket, and one query, in microseconds. The mean is over a whole span."""
    bucket_counts, lines = (12, 144, 1440), []
    for template in (sk.CountMin(2048, 4), sk.ConservativeCountMin(2048, 4), sk.SpaceSaving(256)):
        jobs = {}
        for buckets in bucket_counts:
            window = sk.SlidingWindow(template, buckets, buckets)
            window.update(np.arange(buckets) % 100, times=np.arange(buckets))
            jobs[str(buckets)] = partial(_move_and_query, window, itertools.count(buckets), max(bucket_counts))
        costs = (seconds / max(bucket_counts) * 1e6 for seconds in measure_minimum_seconds(jobs).values())
        lines.append([type(template).__name__, *map(format_number, costs)])
    return format_lines([["Sketch", *(f"{buckets:,} buckets" for buckets in bucket_counts)], *lines])


def _run_python(code: str, cache_directory: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as empty_directory:
        subprocess.run(
            [sys.executable, "-c", code],
            check=True,
            env=os.environ | {"NUMBA_CACHE_DIR": cache_directory or empty_directory},
        )


def start_up() -> Iterator[Row]:
    """A new process, in milliseconds."""
    first_update = "import numpy, sketches; sketches.CountMin(2048, 4).update(numpy.arange(100_000))"
    with tempfile.TemporaryDirectory() as cache_directory:
        seconds = measure_minimum_seconds(
            {
                "import numba": partial(_run_python, "import numba"),
                "import and first update": partial(_run_python, first_update, cache_directory),
                "the same, with nothing compiled yet": partial(_run_python, first_update),
            }
        )
    numba_milliseconds = 1000 * seconds.pop("import numba")
    for name, duration in seconds.items():
        yield Row(name, 1000 * duration, "import numba", numba_milliseconds)
