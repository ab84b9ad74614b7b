"""fit_feasible and its variance functions."""

import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import twin, with_constant

import fastwls
from fastwls._workflow.variance_models import gamma_regression
from fastwls.variance import ByGroup, Exponential, Power, PowerOfMean

fit = partial(fastwls.fit, intercept=True)
feasible = partial(fastwls.fit_feasible, intercept=True)
FUNCTIONS = [Power(0), Power(0, 1.5), PowerOfMean(), PowerOfMean(2), Exponential([0, 1]), ByGroup(2)]
METHODS = ["two-step", "iterated", "ml"]


def funnel(n=90, seed=0):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.uniform(1, 9, (n, 2)), np.arange(n) % 3]
    return X, 20 + X @ [4, 1, 2] + X[:, 0] * rng.normal(size=n)


@pytest.mark.parametrize("function", FUNCTIONS[:-1])
@pytest.mark.parametrize("method", METHODS)
def test_the_result_is_the_fit_with_the_functions_weights(function, method):
    X, y = funnel()
    res = feasible(X, y, variance=function, method=method, cov_type="HC3")
    w = res.variance.weights(X)
    plain = fit(X, y, w, cov_type="HC3")
    assert_allclose([*res.params, *res.bse, res.llf], [*plain.params, *plain.bse, plain.llf], rtol=1e-10)
    assert_allclose(res.aic, plain.aic + 2 * res.variance.parameters)
    assert_allclose(res.prediction_interval(X), plain.prediction_interval(X, weights=w))
    assert_allclose(res.prediction_interval(X, weights=2), plain.prediction_interval(X, weights=2))
    assert res.variance.describe() in str(res.summary())


def test_two_steps_are_a_gamma_regression_of_leverage_corrected_squares():
    X, y = funnel()
    ols, family = fit(X, y), sm.families.Gamma(sm.families.links.Log())
    free = 1 - ols.leverage
    gamma = sm.GLM(ols.resid**2 / free, with_constant(X), family, var_weights=free).fit(tol=1e-13).params
    assert_allclose(feasible(X, y, variance=Exponential(range(3))).variance.coefficients, gamma[1:], atol=1e-6)


@given(st.sampled_from(FUNCTIONS), st.sampled_from(METHODS), st.sampled_from([1e-40, -1, 1e40]), st.integers(0, 99))
def test_units_do_not_matter(function, method, unit, seed):
    X, y = funnel(seed=seed)
    res, other = (feasible(X * k, y * k, variance=function, method=method) for k in (1, unit))
    assert_allclose([other.params[1:], other.bse[1:]], [res.params[1:], res.bse[1:]], rtol=1e-6)
    assert_allclose(np.sort(other.prediction_interval(X * unit) / unit), res.prediction_interval(X), rtol=1e-6)


def test_a_far_origin_does_not_overflow_the_weights():
    X, y = funnel()
    res, moved = (feasible(X + k, y, variance=Exponential(0)) for k in (0, 1e6))
    assert_allclose(moved.prediction_interval(X + 1e6), res.prediction_interval(X), rtol=1e-8)


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("method", ["two-step", "ml"])
def test_missing_values_dependent_columns_and_transforms(function, method):
    X, y = funnel()
    clean = feasible(X[3:], np.log(y[3:]), variance=function, method=method)
    X = np.c_[X, X[:, 1]]
    X[0, 0] = X[1, 2] = y[2] = np.nan
    with pytest.raises(ValueError, match="missing"):
        feasible(X, y, variance=function)
    with pytest.warns(fastwls.FitWarning, match="dropped") as caught:
        res = feasible(X, y, variance=function, method=method, missing="drop", transform="log")
    assert len(caught) == 1
    assert_allclose([res.params[:-1], res.bse[:-1]], [clean.params, clean.bse], rtol=1e-6)
    limits = res.prediction_interval(X)
    assert np.isnan(limits[:2]).all()
    assert_allclose(limits[3:], np.exp(clean.prediction_interval(X[3:, :3])), rtol=1e-6)
    assert (res.predict(X[3:]) > res.predict(X[3:], kind="median") * 0.99).all()


@pytest.mark.parametrize(("kind", "column"), [(Power, 0), (Exponential, 0), (Exponential, [0, 1]), (ByGroup, 2)])
def test_variables_by_position_name_or_array(kind, column):
    X, y = funnel()
    frame, names = pd.DataFrame(X, columns=list("abc")), np.array(list("abc"))[column].tolist()
    res, outside = feasible(X, y, variance=kind(column)), X[:, column].copy()
    named, by_array = feasible(frame, y, variance=kind(names)), feasible(X, y, variance=kind(outside))
    expected = res.prediction_interval(X)
    assert_allclose(named.prediction_interval(frame[list("cba")]), expected)
    assert_allclose(by_array.prediction_interval(X, weights=by_array.variance.weights_at(outside)), expected)
    with pytest.raises(ValueError, match="weights_at"):
        by_array.prediction_interval(X)
    with pytest.raises(ValueError, match="index"):
        feasible(frame, y, variance=kind(frame[names][::-1]))
    outside[0] = np.nan
    with pytest.raises(ValueError, match=r"missing.*row 0"):
        feasible(X, y, variance=kind(outside))
    dropped = feasible(X, y, variance=kind(outside), missing="drop")
    assert_allclose(dropped.bse, feasible(X[1:], y[1:], variance=kind(column)).bse)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_stored_and_detached_results_keep_their_function(function):
    X, y = funnel(3000)
    res = feasible(X, y, variance=function)
    stored, slim = pickle.loads(pickle.dumps(res)), pickle.dumps(res.detach())
    assert len(slim) < 8000
    assert_array_equal(stored.with_cov("HC2").bse, feasible(X, y, variance=function, cov_type="HC2").bse)
    assert_array_equal(pickle.loads(slim).prediction_interval(X), res.prediction_interval(X))
    X[0, 1] += 1
    with pytest.raises(fastwls.DataChangedError):
        res.with_cov("HC1")


def test_results_stored_in_format_1_still_load():
    X, y = funnel(30)
    *results, profile = pickle.loads(Path(__file__).with_name("format_1.pickle").read_bytes())
    for function, stored in zip(FUNCTIONS, results, strict=True):
        expected = feasible(X, y, variance=function, transform=0.5).prediction_interval(X)
        assert_allclose(stored.prediction_interval(X), expected, rtol=1e-6)
    assert_allclose(profile.profile([0, 7]), fastwls.boxcox(X, y, intercept=True).profile([0, 7]))


@pytest.mark.parametrize(("groups", "size"), [(3, 30), (20, 3), (600, 4)])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_the_group_correction_follows_its_formula(groups, size, cov_type, rng):
    codes = rng.permutation(np.arange(groups * size) % groups)
    X = with_constant(rng.normal(size=(groups, 2))[codes] if groups > 3 else rng.normal(size=(len(codes), 2)))
    y = rng.normal(size=len(codes)) * (1 + codes / groups)
    ols, res = fastwls.fit(X, y), fastwls.fit_feasible(X, y, variance=ByGroup(codes), cov_type=cov_type)
    v = (np.bincount(codes, ols.resid**2) / np.bincount(codes, 1 - ols.leverage))[codes]
    Q, R = np.linalg.qr(X / np.sqrt(v)[:, None])
    D = sum(2 / size * (P - P @ P) for P in (Q[codes == g].T @ Q[codes == g] for g in range(groups)))
    influence = R @ np.linalg.pinv(X)
    values, vectors = np.linalg.eigh(np.eye(3) + 2 * D + D @ (influence * v) @ influence.T @ D)
    widen = np.linalg.solve(R, vectors * np.sqrt(values) @ vectors.T @ R)
    assert_allclose(res.cov_params(), widen @ twin(X, y, 1 / v, cov_type)[1] @ widen.T, rtol=1e-8)
    assert_allclose(res.mean_interval(np.eye(3)), res.conf_int())


def test_a_groups_own_mean_gets_the_one_sample_t_intervals(rng):
    sizes, labels = [3, 5, 9], np.array(["a", "b", "c"])
    codes = np.repeat(range(3), sizes)
    y = rng.normal(size=17) * (1 + codes)
    res = fastwls.fit_feasible(np.eye(3)[codes], y, variance=ByGroup(labels[codes]))
    new = res.prediction_interval(np.eye(3), weights=res.variance.weights_at(labels))
    for g, m in enumerate(sizes):
        own = y[codes == g]
        assert_allclose(res.conf_int()[g], stats.t.interval(0.95, m - 1, own.mean(), stats.sem(own)))
        assert_allclose(new[g], stats.t.interval(0.95, m - 1, own.mean(), stats.sem(own) * np.sqrt(m + 1)))
    with pytest.raises(ValueError, match="label 'd' in row 1"):
        res.variance.weights_at(["a", "d"])


@pytest.mark.parametrize("kind", ["CR1", "CR2"])
def test_cluster_errors_are_widened_too(kind):
    X, y = funnel()
    cluster = fastwls.Cluster(np.arange(90) // 6, kind=kind)
    res = feasible(X, y, variance=ByGroup(2), cov_type=cluster)
    plain = fit(X, y, res.variance.weights(X), cov_type=cluster)
    assert_allclose(res.df_inference, plain.df_inference)
    for ratio in (res.bse / plain.bse, np.diff(res.mean_interval(X)) / np.diff(plain.mean_interval(X))):
        assert 1 < ratio.mean() < 1.1


def test_weights_that_have_not_settled_are_flagged():
    with pytest.warns(fastwls.FitWarning, match="not settled after 2"):
        res = feasible(*funnel(), variance=Power(0), method="ml", max_iter=2)
    assert not res.variance.converged
    assert "not converged" in str(res.summary())


def test_new_rows_must_keep_the_bases_sign():
    X, y = funnel()
    for function in (Power(0), PowerOfMean(2)):
        with pytest.raises(ValueError, match=r"row 1.*change sign"):
            feasible(X, y, variance=function).prediction_interval([[1, 1, 1], [-50, 1, 1]])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"variance": Power(2, 1)}, "x2 has the value 0 in row 0"),
        ({"variance": Power(np.arange(90) - 2.5)}, "row 0.*change sign"),
        ({"variance": Power(np.full(90, 2))}, "constant"),
        ({"variance": Power(np.full(90, np.inf))}, "inf in row 0"),
        ({"variance": Power(0, 500)}, "too far apart"),
        ({"variance": Power(3)}, "position below 3"),
        ({"variance": Power(np.ones(5))}, "5 rows"),
        ({"variance": Exponential([])}, "at least one"),
        ({"variance": ByGroup(np.arange(90) // 2)}, "fewer than 3"),
        ({"variance": ByGroup(np.arange(90) // 5), "method": "ml"}, "fewer than 8"),
        ({"variance": ByGroup([1, 2])}, "2 rows"),
        ({"X": np.eye(90)[:, :1], "variance": Exponential(0), "method": "ml"}, "diverges"),
        ({"method": "reml"}, "method must be"),
        ({"max_iter": 0}, "max_iter"),
        ({"y": funnel()[0][:, 1]}, "exact"),
        ({"y": np.full(90, np.nan), "missing": "drop"}, "no rows"),
        ({"y": np.full(90, np.nan), "missing": "drop", "variance": Power(0, 1)}, "no rows"),
        ({"y": np.full(90, np.nan), "missing": "drop", "variance": ByGroup(2)}, "no rows"),
    ],
)
def test_bad_input_is_refused(options, words):
    X, y = funnel()
    with pytest.raises(ValueError, match=words):
        feasible(**{"X": X, "y": y, "variance": Power(0)} | options)


def test_a_group_without_scatter_and_a_bad_function_are_refused():
    with pytest.raises(ValueError, match="groups 0 are fitted exactly"):
        feasible([0, 0, 0, 1, 1, 1], [2, 2, 2, 1, 3, 4], variance=ByGroup(0))
    with pytest.raises(ValueError, match="power must be"):
        PowerOfMean("2")
    with pytest.raises(TypeError, match="variance must be"):
        feasible(*funnel(), variance=PowerOfMean)


@pytest.mark.parametrize(
    ("named", "plain"),
    [
        (Power("b"), Power(funnel()[0][:, 1])),
        (PowerOfMean(), PowerOfMean()),
        (ByGroup("site"), ByGroup(funnel()[0][:, 2])),
    ],
)
def test_a_formula_reads_the_variables_from_old_and_new_data(named, plain):
    X, y = funnel()
    data = pd.DataFrame({"y": y, "a": X[:, 0], "b": X[:, 1], "site": np.array(list("uvw"))[X[:, 2].astype(int)]})
    res = pickle.loads(pickle.dumps(fastwls.fit_formula("y ~ log(a)", data, variance=named).detach()))
    expected = feasible(np.log(X[:, 0]), y, variance=plain)
    data["w"] = res.variance.weights(data)
    limits = expected.prediction_interval(np.log(X[:, 0]), weights=expected._rows.weights)
    assert_allclose(res.prediction_interval(data), limits, rtol=1e-4)
    assert_array_equal(res.prediction_interval(data, weights="w"), res.prediction_interval(data))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_hard_design_gives_the_same_fit(function):
    X, y = funnel()
    t = np.round(X[:, 1] * 8)
    easy, hard = (np.c_[X, (t + origin) ** 2] for origin in (0, 1e5))
    easy[:, 1] = hard[:, 1] = t
    res, other = (feasible(design, y, variance=function) for design in (easy, hard))
    assert_allclose(other.prediction_interval(hard), res.prediction_interval(easy), rtol=1e-6)


@given(st.sampled_from([40, 20_000]), st.sampled_from([1, 2, 30]), st.sampled_from([0, 3]), st.integers(0, 99))
def test_the_gamma_regression_solves_its_score_equations(isa, n, rare, start, seed):
    rng = np.random.default_rng(seed)
    Z = np.c_[rng.lognormal(size=n), 1e6 + rng.normal(size=n), np.arange(n) < rare]
    squares, degrees = rng.standard_t(3, n) ** 2 * np.exp(np.log(Z[:, 0]) - 6 * Z[:, 2]), rng.uniform(0.3, 1, n)
    slopes = gamma_regression(tuple(Z.T), squares, degrees, np.array([0.0, start, start]), 2)
    Z -= np.average(Z, axis=0, weights=degrees)
    ratios = squares * np.exp(-Z @ slopes)
    assert_allclose(ratios @ Z / (ratios @ np.abs(Z)), 0, atol=1e-6)


def test_a_variable_that_only_a_row_of_leverage_one_has_gets_no_coefficient():
    X, y = funnel()
    X[:, 2] = np.arange(len(y)) == 5
    found, rest = (feasible(*data, variance=Exponential(range(k))) for data, k in (((X, y), 3), ((X, y), 2)))
    assert np.isnan(found.variance.coefficients[2])
    assert_allclose(found.params, rest.params)
