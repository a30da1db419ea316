"""Large batches through the public interface, validation included, on one thread."""

from collections.abc import Iterator
from datetime import UTC
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import sketches as sk
from sketches import lab
from sketches.core import cells
from sketches.inputs.containers import BLOCK_SIZE

from . import peers
from .timing import Job, Row, compare_jobs
from .workloads import KEY_COUNT, SHAPES, STREAMS, generate_integers, generate_strings


def _create_floor_jobs(sketch: sk.CountMin, keys: np.ndarray) -> tuple[Job, Job]:
    """Create jobs that only increment and only read counters, at precomputed columns."""
    table = np.zeros(sketch.table.shape, np.int64)
    blocks = [
        sketch.columns(keys[start : start + BLOCK_SIZE]).astype(np.uint32) for start in range(0, len(keys), BLOCK_SIZE)
    ]
    if table.nbytes <= cells.CACHED_BYTES:  # Otherwise loading the columns would dominate the time.
        blocks = blocks[:1] * (len(blocks) - 1) + blocks[-1:]
    increments = peers.create_map_job(lambda columns: cells.add_linearly(table, columns, None, None, None), blocks)
    return increments, peers.create_map_job(partial(cells.gather_minimum, table), blocks)


def integer_arrays() -> Iterator[Row]:
    """`CountMin` on int64 arrays, in nanoseconds a key. Exact counting is pyarrow's `value_counts`."""
    for shape, (width, depth) in {"4×2000": (2000, 4), **SHAPES}.items():
        for stream in STREAMS:
            keys = generate_integers(stream)
            sketch, peer_sketch = sk.CountMin(width, depth), peers.create_zpds_sketch(width, depth)
            increments, lookups = _create_floor_jobs(sketch, keys)
            exact_counting = pa.array(keys).value_counts
            for operation, our_method, peer, reference_jobs in (
                ("update", sketch.update, peer_sketch.add_many, {"floor": increments, "exact": exact_counting}),
                ("estimate", sketch.estimate, peer_sketch.estimate_many, {"floor": lookups}),
            ):
                job = {f"{operation}, {shape}, {stream}": partial(our_method, keys)}
                yield from compare_jobs(job, {"zpds": partial(peer, keys)}, KEY_COUNT, reference_jobs)
            if stream == "Zipf" and shape in SHAPES:
                aggregating_peers = {"np.unique, then zpds": peers.create_zpds_unique_job(width, depth, keys)}
                job = {f"update, {shape}, {stream}": partial(sketch.update, keys)}
                yield from compare_jobs(job, aggregating_peers, KEY_COUNT)


def text() -> Iterator[Row]:
    """`CountMin` on Zipf keys of 12 bytes, in nanoseconds a key, against the fastest peer given a list."""
    keys = generate_strings("Zipf")[: KEY_COUNT // 4]
    columns = {"list": keys, "Arrow": pa.array(keys), "polars": pl.Series(keys), "pandas": pd.Series(keys)}
    for shape, (width, depth) in SHAPES.items():
        sketch, (updates, queries) = sk.CountMin(width, depth), peers.create_string_jobs(width, depth, keys)
        jobs = {f"update, {name}, {shape}": partial(sketch.update, column) for name, column in columns.items()}
        yield from compare_jobs(jobs, updates, len(keys))
        yield from compare_jobs({f"estimate, list, {shape}": partial(sketch.estimate, keys)}, queries, len(keys))


def other_sketches() -> Iterator[Row]:
    """Zipf integers, in nanoseconds a key, against the Python library that has a similar sketch.

    `CountSketch` has depth 5, `SpaceSaving` 2,048 entries, and `CompactCountMin` 64 KiB. bounter takes a list of str.
    """
    keys = generate_integers("Zipf")[: KEY_COUNT // 4]
    key_list, words = keys.tolist(), generate_strings("Zipf")[: keys.size]
    for width, _ in SHAPES.values():
        sketch, peer_sketch = sk.CountSketch(width, 5), peers.create_oxide_count_sketch(width, 5)
        for operation, our_method, peer in (
            ("update", sketch.update, peer_sketch.update_batch),
            ("estimate", sketch.estimate, peer_sketch.estimate_batch),
        ):
            job = {f"CountSketch, {operation}, width {width:,}": partial(our_method, keys)}
            yield from compare_jobs(job, {"sketch-oxide": partial(peer, key_list)}, keys.size)
    for name, column, peer_keys in (("int64 array", keys, key_list), ("list of str", words, words)):
        job = {f"SpaceSaving, update, {name}": lambda column=column: sk.SpaceSaving(2048).update(column)}
        with peers.start_datasketches_job("frequent", peer_keys) as peer:
            yield from compare_jobs(job, peer, keys.size)
    job = {"CompactCountMin, update": lambda: sk.CompactCountMin(65_536).update(keys)}
    yield from compare_jobs(job, {"bounter": lambda: peers.create_bounter_sketch(4096, 4).update(words)}, keys.size)


def containers() -> Iterator[Row]:
    """`CountMin.update` at 4×2048 from each container, in nanoseconds a key, against the peers' best container."""
    keys = generate_integers("Zipf")[: KEY_COUNT // 4]
    sketch, peer_sketch = sk.CountMin(2048, 4), peers.create_zpds_sketch(2048, 4)
    numeric_columns = {
        **{f"NumPy {dtype}": keys.astype(dtype) for dtype in ("uint64", "int32", "uint16", "int8", "float64")},
        "NumPy int64, strided": np.repeat(keys, 2)[::2],
        "pandas int64": pd.Series(keys),
        "polars Int64": pl.Series(keys),
        "Arrow int64": pa.array(keys),
        "list[int]": (key_list := keys.tolist()),
    }
    jobs = {name: partial(sketch.update, column) for name, column in numeric_columns.items()}
    jobs["generator of int"] = lambda: sketch.update(key for key in key_list)
    jobs["NumPy int64, with weights"] = partial(sketch.update, keys, keys % 7)
    yield from compare_jobs(jobs, {"zpds, int64 array": partial(peer_sketch.add_many, keys)}, keys.size)
    words = generate_strings("Zipf")[: keys.size]
    texts = {
        "NumPy S12": np.array(words, "S12"),
        "NumPy U12": np.array(words),
        "NumPy object": np.array(words, object),
        "pandas categorical": pd.Series(words, dtype="category"),
        "polars Categorical": pl.Series(words, dtype=pl.Categorical),
        "DataFrame of str and int": pd.DataFrame({"name": words, "number": keys}),
    }
    jobs = {name: partial(sketch.update, column) for name, column in texts.items()}
    yield from compare_jobs(jobs, peers.create_string_jobs(2048, 4, words)[0], keys.size)
    streams = {
        "4-byte text": [word[-4:] for word in words],
        "100-byte text": [word.rjust(100, "0") for word in words],
        "flights by aircraft": lab.departures().keys.tolist(),
        "flights by route": lab.departures("route").keys.tolist(),
    }
    for name, texts in streams.items():
        jobs = {
            f"{name}, {label}": partial(sketch.update, column)
            for label, column in (("list", texts), ("Arrow", pa.array(texts)))
        }
        yield from compare_jobs(jobs, peers.create_string_jobs(2048, 4, texts)[0], len(texts))


def lists() -> Iterator[Row]:
    """`CountMin.update` at 4×2048 from a list of each type, in nanoseconds a key."""
    keys, sketch = generate_integers("Zipf")[: KEY_COUNT // 8], sk.CountMin(2048, 4)
    times = keys.astype("M8[s]")
    naive = times.tolist()
    columns = {
        "np.int64": list(keys),
        "np.float64": list(keys.astype(float)),
        "np.str_": list(keys.astype(str)),
        "np.datetime64": list(times),
        "float": keys.astype(float).tolist(),
        "date": keys.astype("M8[D]").tolist(),
        "datetime": naive,
        "datetime in UTC": [time.replace(tzinfo=UTC) for time in naive],
        "datetime in a named zone": [time.replace(tzinfo=ZoneInfo("Europe/Paris")) for time in naive],
        "pd.Timestamp": list(pd.DatetimeIndex(times)),
        "tuple of two int": list(zip(keys.tolist(), keys.tolist(), strict=True)),
    }
    jobs = {name: partial(sketch.update, column) for name, column in columns.items()}
    yield from compare_jobs(jobs, {"list of int": partial(sketch.update, keys.tolist())}, keys.size)


def table_sizes() -> Iterator[Row]:
    """`CountMin` at depth 4 on distinct int64 keys, in nanoseconds a key."""
    keys = generate_integers("distinct")
    for name, width in {"16 KiB": 2**9, "512 KiB": 2**14, "8 MiB": 2**18, "128 MiB": 2**22, "1 GiB": 2**25}.items():
        sketch, peer_sketch = sk.CountMin(width, 4), peers.create_zpds_sketch(width, 4)
        for operation, our_method, peer in (
            ("update", sketch.update, peer_sketch.add_many),
            ("estimate", sketch.estimate, peer_sketch.estimate_many),
        ):
            yield from compare_jobs(
                {f"{operation}, {name}": partial(our_method, keys)}, {"zpds": partial(peer, keys)}, KEY_COUNT
            )
