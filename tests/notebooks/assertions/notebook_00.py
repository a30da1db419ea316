"""Assertions on a run of 00_start_here.ipynb."""

import numpy as np
from pytest import approx

import sketches as sk
from sketches import lab


def verify_run(notebook, variant):
    assert notebook.errors.min() >= 0
    error_bound = notebook.error_bound * notebook.sketch.family.collision_factor(notebook.width)
    assert notebook.sketch.guarantee(notebook.confidence).error == approx(error_bound, rel=1e-4)
    assert np.array_equal(notebook.year.table, notebook.sketch.table)
    assert np.array_equal(notebook.loaded.table, notebook.sketch.table)

    coverage = notebook.coverage.summary("failure_rate", "delta", confidence=1 - 1e-6)
    assert coverage["delta"].tolist() == approx([notebook.delta] * 2)
    assert (coverage["failure_low"] <= notebook.delta).all()

    sweep = notebook.sweep.summary("mean_error", "bound")
    expected = [notebook.error_bound * notebook.width * notebook.sketch.family.collision_factor(w) for w in sweep.index]
    assert len(expected) == 6 and (sweep["bound"] * sweep.index).tolist() == approx(expected, rel=1e-4)
    assert (sweep["mean_error"] < sweep["bound"]).all()
    assert notebook.aloft.total == notebook.until_noon.total
    if variant == "default":
        verify_default_claims(notebook)
        verify_solution_claims(notebook)


def verify_default_claims(notebook):
    assert notebook.words.estimate(["to", "question", "answer"]).tolist() == [2, 10, 0]
    lower, calibrated_lower, upper = notebook.lower[:-1], notebook.calibrated_lower[:-1], notebook.upper[:-1]
    assert np.median(lower) == 0
    assert ((upper - calibrated_lower) / (upper - lower)).max() < 0.56

    coverage = notebook.coverage.summary("failure_rate", "interval_width")
    assert coverage["failure_rate"].tolist() == approx([0, 0.01], abs=0.001)
    assert coverage["interval_width"].max() < 1.2 * coverage["interval_width"].min()

    mean_errors = notebook.sweep.summary("mean_error")["mean_error"].to_numpy()
    ratios = mean_errors[:-1] / mean_errors[1:]
    assert ratios[0] > 2 and (np.diff(ratios) > 0).all()


def verify_solution_claims(notebook):
    flights, routes = notebook.flights, lab.departures(by="route")
    narrow = sk.CountMin(256, 4, seed=notebook.seed)
    narrow.update(flights)
    assert (round(notebook.error_bound), round(narrow.guarantee().error)) == (507, 4058)
    assert flights.counts.max() < narrow["NO-SUCH"] == approx(800, rel=0.05)
    assert (len(flights.distinct), len(routes.distinct)) == (4037, 223)

    def measure_worst_share(width):
        keys = routes.top(5)
        errors = lab.measure_errors(sk.CountMin, routes, keys=keys, width=width, depth=4, draws=100, seed=notebook.seed)
        return np.median((errors / routes.count(keys)).max(axis=1))

    assert measure_worst_share(256) == 0
    assert measure_worst_share(128) == approx(0.1, rel=0.1)
    assert measure_worst_share(64) > 0.2
