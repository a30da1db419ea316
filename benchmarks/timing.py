"""Interleaved timing of competing jobs, and the table of their ratios."""

import gc
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

Job = Callable[[], object]
_MAX_ROUNDS, _TIME_BUDGET_SECONDS = 7, 1.0  # A job is repeated until either limit is reached.


class Row(NamedTuple):
    """One measurement. `cost` and `peer_cost` share a unit, so `peer_cost / cost` above 1 favours this package."""

    workload: str
    cost: float
    peer: str = ""
    peer_cost: float | None = None
    note: str = ""
    reference_costs: Mapping[str, float] = frozendict()  # Printed, but not compared.


def measure_minimum_seconds(jobs: Mapping[str, Job]) -> dict[str, float]:
    """Return each job's minimum time in seconds. Jobs are interleaved, so that machine load affects all equally."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    gc.collect()
    for _ in range(_MAX_ROUNDS):
        for name, job in jobs.items():
            # The first run may include compilation, so it has a separate limit.
            if sum(times[name][1:]) < _TIME_BUDGET_SECONDS and sum(times[name][:1]) < 10:
                start = time.perf_counter()
                job()
                times[name].append(time.perf_counter() - start)
    return {name: min(seconds) for name, seconds in times.items()}


def compare_jobs(
    jobs: Mapping[str, Job],
    peers: Mapping[str, Job],
    item_count: int,
    reference_jobs: Mapping[str, Job] = frozendict(),
) -> list[Row]:
    """Time `jobs` against the fastest of `peers`, in nanoseconds per item."""
    seconds = measure_minimum_seconds({**jobs, **peers, **reference_jobs})
    costs = {name: value / item_count * 1e9 for name, value in seconds.items()}
    fastest_peer = min(peers, key=costs.__getitem__, default="")
    reference_costs = {name: costs[name] for name in reference_jobs}
    return [
        Row(name, costs[name], fastest_peer, costs.get(fastest_peer), reference_costs=reference_costs) for name in jobs
    ]


def format_number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_table(rows: list[Row]) -> str:
    """Format `rows` as a Markdown table, omitting empty columns."""
    lines = [["Workload", "Ours", "Against", "Theirs", "Ratio", "Also"]]
    for row in rows:
        ratio = row.peer_cost / row.cost if row.peer_cost else None
        ratio_text = f"{format_number(ratio)}×" if ratio else ""
        remarks = row.note or ", ".join(f"{name} {format_number(cost)}" for name, cost in row.reference_costs.items())
        cost, peer_cost = format_number(row.cost), format_number(row.peer_cost)
        lines.append([row.workload, cost, row.peer, peer_cost, ratio_text, remarks])
    columns = [column for column in zip(*lines, strict=True) if any(column[1:])]
    return format_lines(list(zip(*columns, strict=True)))


def format_lines(lines: Sequence[Sequence[str]]) -> str:
    """Format a header and its rows as a Markdown table."""
    header, *body = ("| " + " | ".join(line) + " |" for line in lines)
    return "\n".join([header, "|---" * len(lines[0]) + "|", *body])
