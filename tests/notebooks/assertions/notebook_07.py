"""Assertions for 07_sharper_answers.ipynb."""

import math

import numpy as np
from pytest import approx

from sketches import lab


def verify_conservative_update(notebook):
    errors = notebook.rule_runs.pivot(index="draw", columns="sketch", values="mean_error")
    assert (errors["conservative"] <= errors["plain"]).all()
    assert (notebook.rule_runs["share_under"] == 0).all()
    shares_under = notebook.weighted_runs.summary("share_under")["share_under"]
    assert shares_under["rule (1)"] == 0 < shares_under["only the smallest"]
    assert np.all(notebook.merged.table <= notebook.plain.table)
    assert notebook.merge_errors["merged"].between(0, notebook.merge_errors["plain"]).all()


def verify_corrected_estimators(notebook):
    errors = notebook.clamp_errors["absolute_error"]
    assert errors["clamped both ways"] <= errors["clamped above"] <= errors["raw"]
    assert not notebook.false_audit.passed
    assert notebook.audit.passed
    estimates = notebook.estimates
    assert (estimates["debiased_minimum"] == np.maximum(estimates["minimum"] - notebook.beta, 0)).all()


def verify_calibrated_intervals(notebook):
    rates = notebook.coverage_runs.groupby("stream")["failure_rate"].agg(["mean", "sem"])
    assert (rates["mean"] <= notebook.delta + 4 * rates["sem"]).all()
    # Departures by aircraft fill every cell and give few ties, so the bound is nearly an equality.
    assert rates.loc["by aircraft", "mean"] > 0.7 * notebook.delta
    conservative = notebook.rule_bounds.loc["conservative", "calibrated"]
    assert conservative["failure_rate"] <= notebook.delta
    assert conservative["bound"] < notebook.rule_bounds.loc[("plain", "calibrated"), "bound"]
    assert (notebook.stated["ratio"] > 1).all()
    assert (notebook.signed_results["failure_rate"] <= 1 - notebook.confidence).all()


def verify_many_queries(notebook):
    uncorrected_rate, corrected_rate = (
        lab.binomial_interval(count, len(notebook.draw_seeds), confidence=0.9999)[0]
        for count in notebook.wrong_counts.values()
    )
    assert corrected_rate <= 1 - notebook.confidence < uncorrected_rate
    bounds = notebook.bound_by_queries.loc["theorem"]
    assert bounds[10_000] / bounds[1] == approx(10_000 ** (1 / notebook.depth), rel=0.01)


def verify_default_contest(notebook):
    zipf, aircraft = notebook.contest.loc["Zipf"], notebook.contest.loc["aircraft"]
    assert zipf.idxmin().tolist() == ["Count-Mean-Min", "conservative", "conservative"]
    assert zipf.loc["Count-Mean-Min", "top_error"] > zipf.loc["minimum", "top_error"]
    assert (zipf.loc["debiased"] < zipf.loc["minimum"]).all()
    for correction in ("Count-Mean-Min", "debiased"):
        assert (aircraft.loc["minimum"] / aircraft.loc[correction]).min().round(1) >= 4
        assert aircraft.loc[correction, "weighted_error"] == approx(aircraft.loc["always 0", "weighted_error"], rel=0.1)


def verify_default_claims(notebook):
    assert 1 - notebook.after / notebook.before == approx(0.4, abs=0.03)
    assert notebook.rule_errors.loc["conservative", "top_error"] == approx(1, abs=0.5)
    wrong_rule = notebook.weighted_runs.summary("share_under", "heaviest_error").loc["only the smallest"]
    assert wrong_rule["share_under"] < 0.05
    assert wrong_rule["heaviest_error"] < -0.95 * notebook.stream.counts.max()
    errors = notebook.clamp_errors["absolute_error"]
    assert errors["clamped both ways"] < errors["minimum"] < errors["clamped above"]

    rates = notebook.coverage["failure_rate"].filter(regex="^(Zipf|by) ")
    assert rates.tolist() == approx([0.0183] * 6, abs=0.0015)
    assert notebook.stated.loc["Zipf 0", "ratio"] == approx(math.e, abs=0.2)
    bounds = notebook.bound_by_width.swaplevel()
    ratios = bounds.loc["theorem"] / bounds.loc["calibrated"]
    assert ratios.loc["Zipf"].is_monotonic_increasing
    assert ratios.loc["aircraft"].between(2.3, 2.6).all()
    assert {*notebook.rule_comparison["verdict"], *notebook.clamp_comparison["verdict"]} == {"inside"}


def verify_run(notebook, variant):
    verify_conservative_update(notebook)
    verify_corrected_estimators(notebook)
    verify_calibrated_intervals(notebook)
    verify_many_queries(notebook)
    if variant == "default":
        verify_default_contest(notebook)
        verify_default_claims(notebook)
