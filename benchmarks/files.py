"""The command line on a large file, against pandas."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .timing import Row

_PATH_COUNT, _BATCH_ROW_COUNT, _ROUND_COUNT = 1_000_000, 200_000, 3
_PANDAS_SCRIPT = """
import sys, pandas
print(pandas.read_csv(sys.argv[1], usecols=sys.argv[2:] or None)["path"].value_counts().head(10).to_json())
"""
# A child process inherits its parent's peak RSS, so a small intermediate process starts it.
_MEASURE_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


class Cost(NamedTuple):
    seconds: float
    mebibytes: float
    output: str


def _write_log(path: Path, size: int) -> None:
    """Write a web log of five columns, whose paths follow Zipf's law with skew 1.1."""
    generator = np.random.default_rng(0)
    cumulative_weights = np.cumsum(np.arange(1, _PATH_COUNT + 1) ** -1.1)
    names = pc.binary_join_element_wise(
        "/catalogue/item-", pa.array(generator.permutation(_PATH_COUNT)).cast("string"), ""
    )
    with path.open("wb") as file:
        file.write(b"time,client,path,status,bytes\n")
        while file.tell() < size:
            columns = {
                "time": 1_700_000_000 + file.tell() // 1000 + np.arange(_BATCH_ROW_COUNT) // 100,
                "client": generator.integers(0, 10**6, _BATCH_ROW_COUNT),
                "path": names.take(
                    np.searchsorted(cumulative_weights, generator.random(_BATCH_ROW_COUNT) * cumulative_weights[-1])
                ),
                "status": generator.choice([200, 304, 404], _BATCH_ROW_COUNT),
                "bytes": generator.integers(0, 10**5, _BATCH_ROW_COUNT),
            }
            options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns), file, options)


def _measure_process(*arguments: str) -> Cost:
    command = [sys.executable, "-c", _MEASURE_SCRIPT, sys.executable, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    seconds, peak = map(float, process.stderr.split()[-2:])
    return Cost(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), process.stdout)


def large_csv(size: int = 10**9) -> Iterator[Row]:
    """The ten most frequent of a million paths in a CSV of 1 GB, by `sketches count` with its defaults, and by pandas'
    `read_csv` and `value_counts`. Each is a new process; the fastest of three runs is shown."""
    with tempfile.TemporaryDirectory() as directory:
        large_path, small_path = Path(directory, "large.csv"), Path(directory, "small.csv")
        _write_log(large_path, size)
        _write_log(small_path, size // 10)
        count_command = ("-m", "sketches", "count", "--key", "path", "--json")
        jobs = [
            (*count_command, str(small_path)),
            (*count_command, str(large_path)),
            *(("-c", _PANDAS_SCRIPT, str(large_path), *column_names) for column_names in (["path"], [])),
        ]
        small_file_cost, sketch_cost, one_column_cost, all_columns_cost = map(
            min, zip(*([_measure_process(*job) for job in jobs] for _ in range(_ROUND_COUNT)), strict=True)
        )
    exact, top = json.loads(one_column_cost.output), json.loads(sketch_cost.output)["top"]
    if [row["key"] for row in top] != list(exact) or not all(r["lower"] <= exact[r["key"]] <= r["upper"] for r in top):
        raise AssertionError(f"the top keys differ from those of pandas: {top} and {exact}")
    max_interval_width = max(row["upper"] - row["lower"] for row in top)
    for name, peer in (("pandas, one column", one_column_cost), ("pandas, all columns", all_columns_cost)):
        yield Row(
            "seconds",
            sketch_cost.seconds,
            name,
            peer.seconds,
            f"same keys; widest bounds {max_interval_width:,} apart",
        )
        yield Row("peak MiB", sketch_cost.mebibytes, name, peer.mebibytes)
    yield Row("peak MiB", sketch_cost.mebibytes, "ours, on a tenth of the file", small_file_cost.mebibytes)
