"""`python -m benchmarks [SECTION...]` prints each section as Markdown."""

import argparse
import inspect

from . import accuracy, batches, calls, files, operations, top_k
from .timing import format_table

# A section's function name is its command-line name and its heading.
SECTIONS = {
    section.__name__: section
    for section in (
        batches.integer_arrays,
        batches.table_sizes,
        operations.every_sketch,
        batches.other_sketches,
        top_k.top_k_speed,
        operations.on_arrival,
        batches.text,
        batches.containers,
        batches.lists,
        calls.small_batches,
        calls.one_key,
        calls.one_key_by_sketch,
        calls.moving_windows,
        operations.whole_sketch_operations,
        calls.start_up,
        operations.memory,
        operations.threads,
        operations.studies,
        files.large_csv,
        accuracy.accuracy_per_bit,
        top_k.top_k_accuracy,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"default: all of {', '.join(SECTIONS)}")
    names = parser.parse_args().sections or SECTIONS
    if unknown := [name for name in names if name not in SECTIONS]:
        parser.error(f"unknown section {unknown[0]!r}")
    for name in names:
        result = SECTIONS[name]()
        table = result if isinstance(result, str) else format_table(list(result))
        print(f"### {name.replace('_', ' ').capitalize()}\n\n{inspect.getdoc(SECTIONS[name])}\n\n{table}\n", flush=True)


if __name__ == "__main__":
    main()
