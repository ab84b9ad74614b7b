import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from support import problem, with_constant

import fastwls

fit = partial(fastwls.fit, intercept=True)


@pytest.fixture(scope="module")
def res():
    return fit(*problem(), cov_type="HC3")


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", fastwls.Cluster(np.arange(80) % 11)])
@given(st.integers(1, 4), st.integers(0, 999), st.sampled_from(["added", "inside", "absent"]))
def test_equals_the_quadratic_form(cov_type, count, seed, constant):
    X, y, w = problem(80, 3 + (constant == "absent"), seed)
    X = np.insert(X, 2, 2.5, axis=1) if constant == "inside" else X
    res = fastwls.fit(X, y + 50, w, intercept=constant == "added", cov_type=cov_type)
    rng = np.random.default_rng(seed)
    R, q = rng.normal(size=(count, 4)), rng.normal(size=count)
    gap = R @ res.params - q
    F = gap @ np.linalg.solve(R @ res.cov_params() @ R.T, gap) / count
    test = res.wald_test(R, q)
    assert (test.df, test.df_denom, test.reason) == (count, res.df_inference, None)
    assert_allclose(test.statistic, F, rtol=1e-8)
    assert_allclose(test.pvalue, stats.f.sf(F, count, res.df_inference), rtol=1e-6)


def test_one_name_is_the_t_test(res):
    test = res.wald_test("x1")
    assert_allclose([test.statistic, test.pvalue], [res.tvalues[2] ** 2, res.pvalues[2]], rtol=1e-12)


@pytest.mark.parametrize(
    "R",
    [
        ["x2", "x0"],
        ("x2", "x0"),
        np.array(["x2", "x0"]),
        pd.Index(["x2", "x0"]),
        pl.Series(["x2", "x0"]),
        [[0, 0, 0, 1], [0, 1, 0, 0]],
        pd.DataFrame(np.eye(4)[[3, 1]]),
        pd.DataFrame({"x0": [0, 1], "x2": [1, 0]}),
        pl.DataFrame({"x2": [1, 0], "x0": [0, 1]}),
    ],
)
def test_every_spelling_is_the_same_test(res, R):
    assert res.wald_test(R, [1, 0.5]) == res.wald_test(np.eye(4)[[3, 1]], np.array([[1], [0.5]]))


@pytest.mark.parametrize("dtype", [int, float, bool, object, "Int64", "boolean"])
def test_a_series_is_matched_by_its_labels(res, dtype):
    R = pd.Series({"x2": 1, "x0": 1, "x1": 0, "Intercept": 0}).astype(dtype)
    assert res.wald_test(R) == res.wald_test([0, 1, 0, 1])


def test_labelled_values_go_with_their_restrictions(res):
    expected = res.wald_test(["x2", "x0"], [1, 0.5])
    assert res.wald_test(["x2", "x0"], pd.Series({"x0": 0.5, "x2": 1})) == expected
    assert res.wald_test(["x2", "x0"], pd.Series({"x0": 0.5, "x1": 7, "x2": 1})) == expected
    assert res.wald_test(["x2", "x0"], pd.Series([1, 0.5], index=[1, 0])) == expected
    R = pd.DataFrame({"x0": [0, 1], "x2": [1, 0]}, index=["first", "second"])
    assert res.wald_test(R, pd.Series({"second": 0.5, "first": 1})) == expected
    with pytest.raises(ValueError, match="lacks 'x2'"):
        res.wald_test(["x2", "x0"], pd.Series({"x0": 0.5, "x1": 1}))


def test_redundant_restrictions_reduce_the_rank(res):
    R = [[0, 1, -1, 0], [0, 0, 0, 0], [0, 0, 0.1, -0.1], [0, 3, 0, -3]]
    test, expected = res.wald_test(R, [0.1, 0, 0.02, 0.9]), res.wald_test([R[0], R[2]], [0.1, 0.02])
    assert test.df == 2
    assert_allclose(test.statistic, expected.statistic)
    assert res.wald_test(["x0"] * 6) == res.wald_test("x0")


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_units_decide_nothing(unit):
    X, y, w = problem()
    res = fit(X * [unit, 1, 1], y, w, cov_type="HC3")
    expected = fit(X, y, w, cov_type="HC3").wald_test(["x0", "x1"])
    for R in ([[0, 1, 1, 0], [0, 1, -1, 0]], [[0, unit, 1, 0], [0, 0, 1, 0]], [[0, unit, 0, 0], [0, 0, 1 / unit, 0]]):
        assert_allclose(res.wald_test(R).statistic, expected.statistic, rtol=1e-10)


def test_high_powers_are_tested_as_the_drop_in_the_sum_of_squares(rng):
    x = rng.integers(100, 140, 200).astype(float)
    X, y = x[:, None] ** np.arange(1, 7), np.sin(x / 5) + rng.normal(size=200)
    full, small = fit(X, y), fit(X[:, :2], y)
    assert_allclose(full.wald_test(full.names[3:]).statistic, (small.ssr - full.ssr) / 4 / full.scale, rtol=1e-10)


def test_a_dropped_column_cannot_be_tested():
    X, y, w = problem()
    with pytest.warns(fastwls.FitWarning):
        test = fastwls.fit(with_constant(np.c_[X, X[:, 0]]), y, w).wald_test(["x1", "x4"])
    assert np.isnan([test.statistic, test.pvalue]).all()
    assert "dropped" in test.reason


@pytest.mark.parametrize("R", [[], np.zeros((0, 4)), np.zeros((2, 4))])
def test_no_restriction_is_nan(res, R):
    assert "no restriction" in res.wald_test(R).reason


@pytest.mark.parametrize(
    ("R", "q", "message"),
    [
        ("x9", 0, "'x9' must name exactly one"),
        ([1, 2], 0, "one column for each of the 4"),
        (np.ones((1, 1, 4)), 0, "one column for each of the 4"),
        (np.eye(4), [1, 2], "one for each of the 4"),
        ([0, np.nan, 0, 0], 0, "R must be finite"),
        ("x0", np.inf, "q must be finite"),
        (["x0", "x0"], [0, 1e-20], "contradict"),
        ([[0, 1, 0, 0], [0, 0, 0, 0]], [0, 1], "row 1 of R is zero"),
        ([0, 0, 0, 0], 1, "contradict"),
    ],
)
def test_bad_input_is_named(res, R, q, message):
    with pytest.raises(ValueError, match=message):
        res.wald_test(R, q)


def test_all_pairs_of_many_means_take_no_matrix_of_pairs_by_pairs(rng):
    levels = np.eye(70)
    res = fastwls.fit(levels[np.arange(700) % 70], rng.normal(size=700))
    R = np.subtract(*levels[np.array(np.triu_indices(70, 1))])
    tracemalloc.start()
    test, peak = res.wald_test(R), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose([test.statistic, test.df], [res.fvalue, 69])
    assert peak < 10 * R.nbytes
