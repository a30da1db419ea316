"""Every sketch and operation, working memory, threads and studies."""

import operator
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

import sketches as sk
from sketches import lab

from . import peers
from .timing import Row, compare_jobs, format_lines, format_number, measure_minimum_seconds
from .workloads import KEY_COUNT, SHAPES, create_sketches, generate_integers, generate_strings


def every_sketch() -> str:
    """A million Zipf int64 keys, in nanoseconds a key. A multiple is of `CountMin`'s time.

    Tables have a width of 2,048, or that memory. Medians have depth 5, and other plain tables 4.
    """
    keys, sketches, jobs = generate_integers("Zipf")[: KEY_COUNT // 4], create_sketches(), {}
    weights, times = keys % 7 + 1, {"times": np.arange(keys.size) * 4}
    for name, sketch in sketches.items():
        update = partial(sketch.update, keys, **(times if sketch.tags.timed else {}))
        queries = {"estimate": partial(sketch.estimate, keys), "bounds": partial(sketch.bounds, keys)}
        for operation, job in {"update": update, "weighted": partial(update, weights), **queries}.items():
            jobs[f"{name} {operation}"] = job
    seconds = measure_minimum_seconds(jobs)
    lines = [["Sketch", "`update`", "Multiple", "Weighted", "`estimate`", "Multiple", "`bounds`"]]
    for name in sketches:
        lines.append([name])
        for operation in ("update", "weighted", "estimate", "bounds"):
            lines[-1].append(format_number(seconds[f"{name} {operation}"] / keys.size * 1e9))
            if operation in ("update", "estimate"):
                lines[-1].append(f"{seconds[f'{name} {operation}'] / seconds[f'CountMin {operation}']:.1f}")
    return format_lines(lines)


def whole_sketch_operations() -> str:
    """The same sketches after a million updates, in microseconds."""
    keys, lines = generate_integers("Zipf")[: KEY_COUNT // 4], [["Sketch", "`top(100)`", "`a + b`", "`save`", "`load`"]]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "saved")
        for name, sketch in create_sketches().items():
            sketch.update(keys, **({"times": np.arange(keys.size) * 4} if sketch.tags.timed else {}))
            jobs = {"top": partial(sketch.top, 100)} if sketch.tags.lists_keys else {}
            jobs |= {"merge": partial(operator.add, sketch, sketch)} if sketch.tags.mergeable else {}
            seconds = measure_minimum_seconds(
                jobs | {"save": partial(sketch.save, path), "load": partial(sk.load, path)}
            )
            costs = (seconds.get(operation) for operation in ("top", "merge", "save", "load"))
            lines.append([name, *(format_number(cost and cost * 1e6) for cost in costs)])
    return format_lines(lines)


def on_arrival() -> Iterator[Row]:
    """`update_and_estimate` on Zipf int64 arrays, in nanoseconds a key, against `update` and then `estimate`."""
    keys = generate_integers("Zipf")[: KEY_COUNT // 4]
    for name, sketch in create_sketches().items():
        if type(sketch).update_and_estimate_fingerprints is not sk.Sketch.update_and_estimate_fingerprints:
            separate_calls = {"two calls": lambda sketch=sketch: (sketch.update(keys), sketch.estimate(keys))}
            yield from compare_jobs({name: partial(sketch.update_and_estimate, keys)}, separate_calls, keys.size)


def _measure_peak_megabytes(job: Callable[[], object]) -> float:
    job()  # Exclude compilation from the measurement.
    tracemalloc.start()
    result = job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (peak - getattr(result, "nbytes", 0)) / 1e6


def memory() -> Iterator[Row]:
    """Peak working memory beyond the table, the input and the result, in MB."""
    keys, sketch = np.tile(generate_integers("Zipf"), 10), sk.CountMin(2048, 4)
    int32_keys, words = keys.astype(np.int32), generate_strings("Zipf")
    column = pa.array(words)
    for name, job in (
        ("update, 40 million int64", partial(sketch.update, keys)),
        ("update, 40 million int32 with weights", partial(sketch.update, int32_keys, int32_keys)),
        ("estimate, 40 million int64", partial(sketch.estimate, keys)),
        ("update, iterator of 4 million", lambda: sketch.update(iter(range(KEY_COUNT)))),
        ("update, list of 4 million str", partial(sketch.update, words)),
        ("update, Arrow column of 4 million str", partial(sketch.update, column)),
    ):
        yield Row(name, _measure_peak_megabytes(job))


def threads() -> Iterator[Row]:
    """`update(keys, threads=2)` on 40 million Zipf int64 keys, in nanoseconds a key."""
    keys = np.tile(generate_integers("Zipf"), 10)
    for shape, (width, depth) in SHAPES.items():
        for sketch in (sk.CountMin(width, depth), sk.CountSketch(width, 5)):
            job = {f"{type(sketch).__name__}, {shape}": partial(sketch.update, keys, threads=2)}
            yield from compare_jobs(job, {"one thread": partial(sketch.update, keys)}, keys.size)


def studies() -> Iterator[Row]:
    """`lab.trials` with 4,000 draws at 4×64 on the reference stream, in nanoseconds a draw."""
    stream, draws = lab.reference(), 4000
    keys, counts = stream.distinct.copy(), stream.counts.astype(np.uint64)

    def run_zpds_trials() -> list[tuple[float, ...]]:
        rows = []
        for seed in range(draws):
            sketch = peers.zpds.CountMinSketch.from_shape(64, 4, seed)
            sketch.add_many(keys, counts)
            errors = sketch.estimate_many(keys) - counts
            rows.append((errors.mean(), errors.max(), np.mean(errors > np.e * stream.total / 64)))
        return rows

    study = partial(lab.trials, sk.CountMin, stream, width=64, depth=4, draws=draws, seed=0)
    yield from compare_jobs({"CountMin": study}, {"a loop of weighted zpds batches": run_zpds_trials}, draws)
    long_study = partial(lab.trials, sk.ConservativeCountMin, stream, width=64, depth=4, draws=3 * draws, seed=0)
    yield from compare_jobs(
        {"ConservativeCountMin, 12,000 draws": long_study},
        {"one core": partial(long_study, workers=1)},
        3 * draws,
    )
