import json
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from support import problem, with_constant

import fastwls
from fastwls import diagnostics

from .sizes import TESTS, rejections

fit = partial(fastwls.fit, intercept=True)
every_test = pytest.mark.parametrize("test", TESTS.values(), ids=TESTS)
REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())
MODELS = {"cars": (["speed"], "dist", -1), "cats": (["Bwt"], "Hwt", 0), "trees": (["Girth", "Height"], "Volume", -2)}


def assert_same(first, second, rtol=1e-8):
    assert np.isfinite(first.statistic)
    assert_allclose([first.statistic, first.pvalue], [second.statistic, second.pvalue], rtol=rtol)
    assert (first.df, first.df_denom) == (second.df, second.df_denom)


@pytest.mark.parametrize("name", MODELS)
def test_match_r(name):
    data = pd.read_csv(Path(__file__).parents[2] / "examples" / "data" / f"{name}.csv")
    columns, response, power = MODELS[name]
    res, expected = fit(data[columns], data[response], data[columns[0]] ** float(power)), REFERENCE[name]
    found = {
        "pagan": diagnostics.breusch_pagan(res),
        "pagan_original": diagnostics.breusch_pagan(res, studentize=False),
        "pagan_fitted": diagnostics.breusch_pagan(res, "fitted"),
        "white": diagnostics.white(res),
        "white_fitted": diagnostics.white(res, "fitted"),
        "quandt": diagnostics.goldfeld_quandt(res, np.arange(len(data)), drop=0.2),
        "reset": diagnostics.reset(res),
        "reset_hc3": diagnostics.reset(res.with_cov("HC3")),
        "shapiro": diagnostics.shapiro_wilk(res),
    }
    for key, test in found.items():
        assert_allclose([test.statistic, test.pvalue], expected[key], rtol=1e-5, err_msg=key)
    gap = diagnostics.kolmogorov_smirnov(res)
    assert_allclose(gap.statistic, expected["lilliefors"][0], rtol=1e-9)
    assert_allclose(gap.pvalue, expected["lilliefors"][1], rtol=0.1)


@pytest.mark.parametrize(("n", "p"), [(40, 1), (3001, 4), (20_000, 7), (900, 13), (1500, 40)])
def test_white_matches_its_twin(isa, n, p):
    X, y, w = problem(n, p)
    res = fit(X, y, w)
    first, second = np.triu_indices(p + 1)
    centred, squares = with_constant(X - 3), res.wresid**2
    terms = centred[:, first] * centred[:, second]
    explained = terms @ np.linalg.solve(terms.T @ terms, squares @ terms)
    test = diagnostics.white(res)
    assert_allclose(test.statistic, n * explained.var() / squares.var(), rtol=1e-8)
    assert test.df == len(first) - 1


@pytest.mark.parametrize("n", [300, 200_000])
def test_white_counts_only_independent_terms(rng, n):
    x, group = rng.normal(size=n), rng.integers(3, size=n)
    group[:3] = 3
    dummies, y = np.eye(4)[group], x + rng.normal(size=n)
    # Three dummies, x, x squared, and x within three groups.
    contrasts = diagnostics.white(fit(np.column_stack([x, dummies[:, 1:]]), y))
    assert contrasts.df == 8
    assert_same(contrasts, diagnostics.white(fastwls.fit(np.column_stack([dummies, x]), y)))
    assert diagnostics.white(fit(np.column_stack([x, x * x]), y)).df == 4


def test_white_states_its_limit():
    res = fit(*problem(200, 61))
    with pytest.raises(ValueError, match=r"at most 60.*'fitted'"):
        diagnostics.white(res)
    assert diagnostics.white(res, "fitted").df == 2
    assert "as many terms as rows" in diagnostics.white(fit(*problem(20, 6))).reason


def test_a_fit_through_the_origin_still_gets_a_constant_in_the_variance():
    X, y, w = problem()
    res = fastwls.fit(X, y, w, intercept=False)
    assert_allclose(diagnostics.breusch_pagan(res).statistic, len(y) * fit(X, res.wresid**2).rsquared)
    powers = np.column_stack([X, res.fittedvalues**2, res.fittedvalues**3])
    wider = fastwls.fit(powers, y, w, intercept=False)
    assert_allclose(diagnostics.reset(res).statistic, (res.ssr - wider.ssr) / 2 / wider.scale)


@pytest.mark.parametrize("n", [60, 5001, 12_000])
@pytest.mark.filterwarnings("ignore:scipy.stats.shapiro")
def test_normality_statistics_match_scipy(n):
    res = fit(*problem(n))
    test = diagnostics.jarque_bera(res)
    assert_allclose([test.statistic, test.pvalue], stats.jarque_bera(res.wresid))
    assert_allclose([test.skewness, test.kurtosis - 3], [stats.skew(res.wresid), stats.kurtosis(res.wresid)])
    assert_allclose(1 - diagnostics.shapiro_wilk(res).statistic, 1 - stats.shapiro(res.wresid).statistic, rtol=1e-4)


@every_test
@given(seed=st.integers(0, 99), power=st.integers(-40, 40))
def test_units_origins_and_row_order_change_nothing(test, seed, power):
    X, y, w = problem(seed=seed)
    order = np.random.default_rng(seed).permutation(len(y))
    moved = fit((X[order] + 1e5) * [1e-6, 1, 1e6], (y[order] + 1e3) * 10.0**power, w[order] * 1e9)
    assert_same(test(moved), test(fit(X, y, w)), rtol=1e-5)


@every_test
def test_frequency_weights_equal_repeated_rows(test, rng):
    X, y, _ = problem()
    counts = rng.integers(0, 5, len(y))
    repeated = fit(X.repeat(counts, 0), y.repeat(counts))
    X[counts == 0] = np.nan
    assert_same(test(fit(X, y, counts, weight_type="frequency")), test(repeated))


@every_test
def test_deleted_rows_count_for_nothing(test):
    X, y, w = problem()
    expected = test(fit(X[4:], y[4:], w[4:]))
    X[0, 1], y[1], w[2], X[3], w[3] = np.nan, np.nan, np.nan, np.inf, 0
    assert_same(test(fit(X, y, w, missing="drop")), expected)
    assert_same(test(fit(np.ma.masked_invalid(X), y, w, missing="drop")), expected)
    w[:4] = 0
    assert_same(test(fit(X, y, w)), expected)


@every_test
def test_every_way_to_the_same_model_agrees(test):
    X, y, w = problem()
    X = X.astype(np.float32)
    res, frame = fit(X.astype(float), y, w), pd.DataFrame(X, columns=list("abc"))
    with pytest.warns(fastwls.FitWarning):
        repeated = fit(X[:, [0, 0, 1, 2]], y, w)
    others = [fit(frame, y, w), fastwls.fit(with_constant(X)[:, ::-1], y, w), fit(X, np.exp(y), w, transform="log")]
    others += [repeated, pickle.loads(pickle.dumps(res)), fastwls.fit_formula("y ~ a + b + c", frame.assign(y=y), w)]
    for other in others:
        assert_same(test(other), test(res))


@every_test
def test_refusals_give_the_reason(test):
    X, y, w = problem()
    with pytest.raises(ValueError, match="sampling weights"):
        test(fit(X, y, w, weight_type="sampling"))
    with pytest.raises(ValueError, match="detached"):
        test(fit(X, y, w).detach())
    with pytest.raises(TypeError, match="Result"):
        test(y)
    res = fit(X, y, w)
    assert res.wresid.any()
    X[5, 1] += 1
    with pytest.raises(fastwls.DataChangedError):
        test(res)


@every_test
@pytest.mark.parametrize(("n", "reason"), [(30, "exact"), (4, "degrees of freedom")])
def test_an_exact_fit_gives_nan_with_the_reason(test, n, reason):
    X = problem(n)[0]
    with pytest.warns(fastwls.FitWarning):
        found = test(fit(X, X.sum(1)))
    assert np.isnan([found.statistic, found.pvalue]).all()
    assert reason in found.reason
    assert reason in repr(found)


def test_nothing_to_test_gives_nan_with_the_reason(rng):
    mean = fastwls.fit(np.ones(30), rng.normal(size=30))
    assert "constant" in diagnostics.breusch_pagan(mean).reason
    assert "constant" in diagnostics.white(mean, "fitted").reason
    assert "all equal" in diagnostics.goldfeld_quandt(mean).reason
    assert "already spans" in diagnostics.reset(mean).reason
    assert "already spans" in diagnostics.reset(fit(np.arange(30) % 2, rng.normal(size=30))).reason
    assert "same size" in diagnostics.breusch_pagan(fit([1, 1, 2, 2, 3, 3], [0, 2, 1, 3, 2, 4])).reason
    assert "exact" in diagnostics.goldfeld_quandt(fit(*problem(7))).reason


def test_given_columns_are_checked():
    X, y, w = problem()
    w[0] = 0
    res, Z = fit(X, y, w), X.copy()
    Z[0] = np.nan
    assert_same(diagnostics.white(res, pd.DataFrame(Z)), diagnostics.white(res))
    assert_same(diagnostics.goldfeld_quandt(res, Z[:, 1]), diagnostics.goldfeld_quandt(res, "x1"))
    Z[7, 2] = np.nan
    for bad, message in [(Z, "column 2 of Z.*row 7"), (X[1:], "Z has 79 rows"), ("fit", "'fitted'")]:
        with pytest.raises(ValueError, match=message):
            diagnostics.breusch_pagan(res, bad)
    for options in [{"by": 3}, {"by": Z[:, 2]}, {"drop": 1}, {"alternative": "greater"}]:
        with pytest.raises(ValueError, match=next(iter(options))):
            diagnostics.goldfeld_quandt(res, **options)
    with pytest.raises(ValueError, match="degree"):
        diagnostics.reset(res, degree=1)


def test_reset_takes_any_covariance():
    X, y, w = problem()
    res, clusters = fit(X, y, w), fastwls.Cluster(np.arange(80) % 16)
    wider = fit(np.column_stack([X, res.fittedvalues**2, res.fittedvalues**3]), y, w, cov_type=clusters)
    assert_same(diagnostics.reset(res, cov_type=clusters), wider.wald_test(["x3", "x4"]))


@every_test
def test_an_ill_conditioned_basis_gives_the_answer_of_a_good_one(test, rng):
    # Powers of small integers are exact, so both designs span the same space.
    x = rng.integers(1000, 1040, 300)
    y = x + rng.normal(size=300)
    raw, orthogonal = np.vander(x, 5), np.polynomial.legendre.legvander((x - 1020) / 20, 4)
    assert_same(test(fastwls.fit(raw, y)), test(fastwls.fit(orthogonal, y)), rtol=1e-4)


def test_goldfeld_quandt_keeps_ties_together(rng):
    group = np.arange(100) < 30
    y = rng.normal(size=100) * np.where(group, 3, 1)
    test = diagnostics.goldfeld_quandt(fit(group, y), 0, alternative="increasing")
    assert_allclose(test.statistic, y[group].var(ddof=1) / y[~group].var(ddof=1))
    assert_allclose(test.pvalue, stats.f.sf(test.statistic, 29, 69))


def test_huge_frequency_weights_are_not_expanded():
    X, y, _ = problem()
    res = fit(X, y, np.full(len(y), 10**9), weight_type="frequency")
    with pytest.raises(ValueError, match="at most 10,000,000"):
        diagnostics.shapiro_wilk(res)
    assert fastwls.diagnose(res).tests["kolmogorov_smirnov"].pvalue == 0


def test_correct_weights_are_rejected_one_time_in_twenty():
    # Three standard errors of a share of 800 draws.
    assert rejections(150, 800) == pytest.approx(dict.fromkeys(TESTS, 0.05), abs=0.023)


def test_missing_weights_are_found():
    assert min(rejections(200, 30, ["breusch_pagan", "white", "goldfeld_quandt"], weighted=False).values()) > 0.9


@pytest.mark.parametrize(
    ("name", "n"), [("kolmogorov_smirnov", 7), ("kolmogorov_smirnov", 6000), ("shapiro_wilk", 6000)]
)
def test_approximate_pvalues_are_uniform(rng, name, n):
    pvalues = [TESTS[name](fastwls.fit(np.ones(n), rng.normal(size=n))).pvalue for _ in range(600)]
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


@pytest.mark.parametrize("test", [diagnostics.breusch_pagan, diagnostics.white])
def test_regressors_may_be_named(test):
    X, y, w = problem()
    data = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y, w=w)
    res = fastwls.fit_formula("y ~ a + I(b**2)", data, weights="w")
    assert test(res, "a") == test(res, X[:, 0])
    assert test(res, ["I(b ** 2)", "c"]) == test(res, np.c_[X[:, 1] ** 2, X[:, 2]])
    with pytest.raises(ValueError, match="data has no column 'd'"):
        test(res, "d")
    with pytest.raises(ValueError, match="Z 'd' must name exactly one of 'x0', 'x1', 'x2'"):
        test(fit(X, y), ["d"])
