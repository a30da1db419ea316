"""Notebook 08: linearity, the window's two errors, decay and load in every variant, and the default run's prose."""

import math

import numpy as np
import pytest


def verify_run(notebook, variant):
    verify_linearity(notebook)
    verify_window(notebook)
    verify_decay_and_load(notebook)
    if variant == "default":
        verify_default_time_claims(notebook)
        verify_default_cache_and_load_claims(notebook)


def verify_linearity(notebook):
    assert np.array_equal((notebook.left + notebook.right).table, notebook.together.table)
    assert notebook.differing_cells == notebook.cluster_differences == 0
    errors = notebook.measure_rate_errors(notebook.width, notebook.seed)
    assert (errors["minimum of differences"] >= 0).all()
    assert (errors["minimum of differences"] <= errors["difference of minima"]).all()
    assert (errors["difference of minima"] <= errors["recorded row"]).all()
    assert notebook.later.since(notebook.earlier).total == notebook.week.total


def verify_window(notebook):
    assert (notebook.window.interval, notebook.window["a"], notebook.window.dropped) == ((15, 75), 3, 1)
    assert notebook.recent.total == notebook.covered.total
    numbers = notebook.window_figure.numbers
    assert (numbers["typical"] >= numbers["covered interval"]).all()
    assert (numbers["covered interval"] <= numbers["last span"]).all()

    # The 41 query times sample the phase with a bias of 1/41, and counts are integers.
    by_buckets = notebook.by_buckets
    assert by_buckets["edge"].tolist() == pytest.approx(by_buckets["f/(2K)"].tolist(), rel=0.03, abs=0.5)
    assert (by_buckets["net error"] <= by_buckets["sum of sizes"]).all()
    # The edge is the same in every draw, so the medians add.
    assert by_buckets["sum of sizes"].tolist() == pytest.approx(
        (by_buckets["edge"] + by_buckets["collisions"]).tolist()
    )
    assert notebook.predicted_buckets / 2 <= notebook.best_buckets <= 2 * notebook.predicted_buckets


def verify_decay_and_load(notebook):
    assert notebook.least_error > -1
    assert notebook.by_hand["hits"].tolist() == [2, 3, 4]
    load = notebook.load_by_day
    assert load["fill"].tolist() == pytest.approx(load["predicted_fill"].tolist(), abs=0.02)
    assert load["bound"].tolist() == pytest.approx((math.e * load["total"] / notebook.width).tolist(), rel=1e-3)
    assert (load["mean_error"] < load["bound"]).all()
    assert ((load["bound"] > notebook.tolerance) == (load["total"] > notebook.max_total)).all()


def verify_default_time_claims(notebook):
    rates = notebook.rate_errors.pivot_table("mean_error", "width", "estimator")
    assert (rates["difference of minima"] / rates["recorded row"]).min() > 0.9
    assert (rates["minimum of differences"] / rates["recorded row"]).idxmin() == 4096
    assert round(notebook.predicted_buckets) == 12
    assert (notebook.by_buckets["collisions"] / notebook.by_buckets.index).is_monotonic_increasing

    assert notebook.window_figure.numbers.set_index("minute").loc[180, "covered interval"] == 550
    steady_count = 600 * (1 - 2**-6)  # After six periods of 300 events.
    assert notebook.decayed_counts[180] - steady_count == 250


def verify_default_cache_and_load_claims(notebook):
    tiny_lfu = notebook.hit_rates.query("policy == 'TinyLFU'")
    assert np.allclose(tiny_lfu["sketch_bytes"] / tiny_lfu["size"], 8, atol=0.5)
    gains = notebook.admission_gains
    assert gains.loc["Zipf(1.1)"].min() > 0.02
    assert gains.loc["Short-lived keys", 100:].max() < -0.2
    windowed_gains = notebook.windowed_gains
    assert windowed_gains.loc["Zipf with repeats"].min() > 0.01
    assert (windowed_gains - gains).loc["Zipf with repeats"].min() > 0.01
    assert windowed_gains.loc["Short-lived keys", 100:].max() < -0.1
    assert notebook.by_policy.loc[("LRU", "Aircraft"), 100] < 0.01

    load = notebook.load_by_day
    assert load.loc[8, "fill"] == pytest.approx(0.9, abs=0.03)
    assert 60 < load.loc[366, "mean_error"] / load.loc[8, "mean_error"] < 80
    assert load.loc[16, "total"] < notebook.max_total < load.loc[32, "total"] * 0.9
    assert load.loc[128, "mean_error"] < notebook.tolerance < load.loc[256, "mean_error"]
    assert (load["noise_floor"] / load["mean_error"]).loc[16:].between(2 / 3, 1).all()
