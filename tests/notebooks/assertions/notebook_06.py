"""Assertions for 06_count_sketch.ipynb."""

import math

import numpy as np
from pytest import approx

MINIMUM, MEDIAN, SIGNED = "Count-Min, minimum", "Count-Min, median", "Count Sketch"


def verify_row_moments(notebook):
    # Four standard errors of the number of collisions with the heaviest key, which dominate both moments.
    tolerance = 4 / math.sqrt(notebook.draws * len(notebook.stream.distinct) / notebook.width)
    predicted, measured = notebook.row_moments["predicted"], notebook.row_moments["measured"]
    bias = predicted["without signs", "mean"]
    assert measured["with signs", "mean"] == approx(0, abs=tolerance * bias)
    assert measured["without signs", "mean"] != approx(0, abs=tolerance * bias)
    predicted, measured = predicted[predicted > 0], measured[predicted > 0]
    assert measured.tolist() == approx(predicted.tolist(), rel=tolerance)
    assert measured.tolist() != approx((predicted / 2).tolist(), rel=tolerance)


def verify_median_tail(notebook):
    assert notebook.required_depths.loc[[0.05, 0.01, 0.001], "binomial tail"].tolist() == [23, 47, 81]
    assert notebook.sized.width * notebook.sized.depth <= notebook.usual_width * notebook.usual_depth
    rates, binomial = notebook.failure_rates, notebook.tail_bounds["Binomial tail"]
    assert binomial[3] == approx(7 / 27)
    assert (binomial < notebook.tail_bounds["Hoeffding's bound"]).all()
    assert (rates[MEDIAN] <= binomial).all()
    assert (rates[SIGNED] < rates[MEDIAN]).all()
    assert rates.loc[7, MEDIAN] > (1 / 3) ** 7  # The median does not obey the minimum's tail.


def verify_tail_bound(notebook):
    table = notebook.by_width
    assert (table["Measured"] <= table["Tail bound"]).all()
    assert (table["Tail bound"] <= table["L2 bound"]).all()
    assert (table["Measured"] <= table["Stated"]).all()
    assert (table["Measured"] > table["Tail bound"] / 10).any()
    assert table["L2 bound"].tolist() == approx((notebook.stream.l2 / np.sqrt(table.index * notebook.q)).tolist())


def verify_estimators(notebook):
    errors = notebook.skew_errors
    assert (errors[MINIMUM] <= errors[MEDIAN]).all()
    assert errors.loc[0, SIGNED] < errors.loc[0, MINIMUM]
    assert errors.loc[2.5, SIGNED] >= errors.loc[2.5, MINIMUM]
    assert notebook.biases.loc["signed rows", "minimum"].is_monotonic_decreasing
    assert (notebook.biases.loc["unsigned rows", "minimum"] <= notebook.biases.loc["unsigned rows", "median"]).all()


def verify_inner_products(notebook):
    errors = notebook.join["error"]
    assert (errors <= notebook.join["guarantee"]).all(axis=None)
    exponents = np.log(errors.iloc[0] / errors.iloc[-1]) / math.log(errors.index[-1] / errors.index[0])
    assert exponents["Count-Min"] == approx(1, abs=0.2)
    assert exponents[SIGNED] == approx(0.5, abs=0.2)


def verify_default_claims(notebook):
    assert notebook.norms.loc[1.1, ["L2/√w", "L1/w"]].tolist() == approx([1460, 938], abs=5)
    errors = notebook.skew_errors
    assert errors.loc[0, MINIMUM] / errors.loc[0, SIGNED] == approx(16, abs=0.5)
    assert errors.index[errors[SIGNED] > errors[MINIMUM]].tolist() == [2, 2.5]
    assert notebook.wins == 5
    assert errors.loc[1.1, SIGNED] < notebook.norms.loc[1.1, "L2/√w"] / 10

    table = notebook.by_width
    assert table.loc[64, "Tail bound"] < table.loc[64, "L2 bound"] / 2
    assert table.loc[2048, "Tail bound"] < table.loc[2048, "L2 bound"] / 10
    assert table.loc[2048, "Stated"] < table.loc[2048, "L2 bound"] / 7
    assert table.loc[64, "Stated"] > table.loc[64, "L2 bound"]
    assert (table["Stated"] / table["Tail bound"]).loc[128:].round(1).between(2, 3).all()
    slack = table["Tail bound"] / table["Measured"]
    assert slack.max() < 1.5 * slack.min()

    join_errors = notebook.join["error"]
    assert join_errors.loc[64, "Count-Min"] > 3000
    assert (join_errors["Count-Min"] > 10 * join_errors[SIGNED]).all()
    assert notebook.lower <= notebook.change.l2**2 <= notebook.upper


def verify_run(notebook, variant):
    assert (notebook.comparison["verdict"] == "inside").all()
    verify_row_moments(notebook)
    verify_median_tail(notebook)
    verify_tail_bound(notebook)
    verify_estimators(notebook)
    verify_inner_products(notebook)
    if variant == "default":
        verify_default_claims(notebook)
