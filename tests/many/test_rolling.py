import datetime
from functools import partial

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import problem, twin, with_constant

import fastwls
from fastwls import FitWarning, Status, fit_rolling


def windows(data, window, ends):
    return {k: [a[max(0, k + 1 - window) : k + 1] for a in data] for k in ends}


def assert_last_rows(fits, singles):
    for name in ("fittedvalues", "resid", "wresid", "leverage"):
        expected = [getattr(single, name)[-1] for single in singles.values()]
        assert_allclose(getattr(fits, name)[list(singles)], expected, 1e-9, 1e-9, err_msg=name)


@pytest.mark.parametrize(("window", "p"), [(7, 1), (33, 3), (700, 2), (90, 36)])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_windows_equal_single_fits(isa, assert_members, window, p, cov_type):
    data = problem(2 * window + 50, p)
    fits = fit_rolling(*data, window=window, intercept=True, cov_type=cov_type)
    assert_array_equal(fits.status, np.arange(len(fits)) < window - 1)
    assert np.isnan(fits.params[: window - 1]).all()
    problems = windows(data, window, range(window - 1, len(fits), 1 + window // 10))
    assert_last_rows(fits, assert_members(fits, problems, intercept=True, cov_type=cov_type))


DESIGNS = {
    "constant inside": lambda X, t: np.insert(X, 1, 2.5, axis=1),
    "dummies": lambda X, t: np.c_[X, t % 2, 1 - t % 2],
    "origin": lambda X, t: X,
    "timestamps": lambda X, t: np.c_[np.ones(len(t)), 1.7e9 + t, 1e4 + X.cumsum(0)],
    "polynomial": lambda X, t: (X[:, :1] + 5) ** np.arange(6),
    "quadratic trend": lambda X, t: (t[:, None] + 1e3) ** np.arange(3),
    "beyond the sums": lambda X, t: (X[:, :1] + 150) ** np.arange(7),
    "step": lambda X, t: np.c_[np.ones(len(t)), X, t > 100],
    "step before the constant": lambda X, t: np.c_[t < 100, X, np.ones(len(t))],
    "constant that moves": lambda X, t: np.c_[1.0 + (t > 100), X],
}


@pytest.mark.filterwarnings("ignore::fastwls.FitWarning")
@pytest.mark.parametrize("design", DESIGNS)
def test_hard_and_changing_designs(isa, assert_members, design):
    X, y, w = problem(200, 2)
    data = DESIGNS[design](X, np.arange(200)), y, w
    fits = fit_rolling(*data, window=30, intercept=False)
    assert_last_rows(fits, assert_members(fits, windows(data, 30, range(29, 200, 5)), rtol=1e-8, intercept=False))


@pytest.mark.filterwarnings("ignore::fastwls.FitWarning")
@pytest.mark.parametrize("spoiler", [1e9, 1e100, np.nan, np.inf])
def test_a_row_that_has_left_leaves_no_trace(isa, spoiler):
    X, y, w = problem(300, 2)
    clean = fit_rolling(X, y, w, window=40, intercept=True)
    X[100, 0], y[100] = spoiler, -spoiler
    fits = fit_rolling(X, y, w, window=40, intercept=True)
    apart = np.r_[:100, 140:300]
    assert_allclose(fits.params[apart], clean.params[apart], rtol=1e-11, atol=1e-12)
    assert_allclose(fits.bse[apart], clean.bse[apart], rtol=1e-12)
    assert (fits.status[100:140] == Status.INVALID).all() != np.isfinite(spoiler)
    if spoiler == 1e9:
        expected = [fastwls.fit(*rows, intercept=True).bse for rows in windows((X, y, w), 40, range(100, 140)).values()]
        assert_allclose(fits.bse[100:140], expected, rtol=1e-10)


@pytest.mark.parametrize("weight_type", ["precision", "frequency", "sampling"])
def test_deleted_rows_and_weight_types(isa, assert_members, rng, weight_type):
    X, y, _ = problem(150, 2)
    w = rng.integers(0, 5, 150).astype(float)
    X[w == 0], y[7::20] = np.inf, np.nan
    options = {"intercept": True, "missing": "drop", "weight_type": weight_type}
    assert_members(fit_rolling(X, y, w, window=30, **options), windows((X, y, w), 30, range(29, 150, 3)), **options)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_min_obs_counts_rows_with_weight(cov_type):
    X, y, w = problem(80, 1)
    w[30:48] = 0
    fits = fit_rolling(X, y, w, window=20, min_obs=6, intercept=True, cov_type=cov_type)
    counts = pd.Series(w > 0).rolling(20, min_periods=1).sum()
    assert_array_equal(fits.nobs, counts.where(counts >= 6))
    assert_array_equal(fits.status, counts < 6)
    with pytest.raises(ValueError, match="warming up"):
        fits.at(4)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_expanding_windows(isa, assert_members, cov_type):
    data = problem(20_000 if cov_type == "nonrobust" else 700, 2)
    fits = fit_rolling(*data, window="expanding", intercept=True, cov_type=cov_type)
    assert list(fits.status[:5]) == [1, 1, 1, 0, 0]
    ends = np.geomspace(5, len(fits) - 1, 25).astype(int)
    assert_members(fits, windows(data, len(fits), ends), intercept=True, cov_type=cov_type)


START = np.datetime64("2024-03-09T00", "s")
TIMES = {
    "integers": (lambda t: t, 30),
    "floats": (lambda t: t / 2, 15),
    "a fractional span": (lambda t: t.astype(np.uint16), 29.5),
    "datetime64": (lambda t: START + t.astype("m8[h]"), np.timedelta64(30, "h")),
    "coarser than the span": (lambda t: START.astype("M8[h]") + t.astype("m8[h]"), np.timedelta64(1790, "m")),
    "datetimes": (lambda t: (START + t.astype("m8[h]")).tolist(), datetime.timedelta(hours=30)),
    "pandas with a zone": (
        lambda t: pd.DatetimeIndex(START + t.astype("m8[h]"), tz="UTC").tz_convert("US/Eastern"),
        "30h",
    ),
    "a series with a zone": (
        lambda t: pd.Series(START + t.astype("m8[h]")).dt.tz_localize("UTC"),
        pd.Timedelta(hours=30),
    ),
    "milliseconds": (lambda t: START.astype("M8[ms]") + t.astype("m8[ms]"), "30ms"),
    "polars": (lambda t: pl.Series((START + t.astype("m8[h]")).astype("M8[us]")), "30h"),
}


@pytest.mark.parametrize("kind", TIMES)
def test_time_spans(rng, kind):
    X, y, w = problem(300, 1)
    t = rng.integers(0, 4, 300).cumsum() + 100 * (np.arange(300) > 150)
    convert, window = TIMES[kind]
    fits = fit_rolling(X, y, w, times=convert(t), window=window, intercept=True)
    for k in range(300):
        inside = (t > t[k] - 30) & (np.arange(300) <= k)
        expected = twin(with_constant(X[inside]), y[inside], w[inside])[0] if inside.sum() > 2 else np.nan
        assert_allclose(fits.params[k], expected, rtol=1e-8)


@pytest.mark.parametrize(
    "options", [{"window": 15}, {"window": 15, "cov_type": "HC3"}, {"window": "expanding"}, {"halflife": 6}]
)
@pytest.mark.parametrize("timed", [False, True])
def test_a_panel_equals_its_series(isa, rng, options, timed):
    X, y, w = problem(400, 1)
    ids, times = rng.permutation(np.repeat(list("abcd"), [200, 120, 77, 3])), np.arange(400) / 4
    options = {"intercept": True, "min_obs": 5, **options}
    fits = fit_rolling(X, y, w, groups=ids, times=times if timed else None, **options)
    for key in "abcd":
        rows = ids == key
        alone = fit_rolling(X[rows], y[rows], w[rows], times=times[rows] if timed else None, **options)
        for name in ("params", "bse", "nobs", "status", "resid", "resid_ahead", "fvalue"):
            assert_allclose(getattr(fits, name)[rows], getattr(alone, name), 1e-9, 1e-11, err_msg=name)
    assert_allclose(fits.at(-1).bse, fits.bse[-1])


@pytest.mark.parametrize("options", [{"window": 20}, {"halflife": 8, "cov_type": "HC0"}])
def test_the_residual_ahead_uses_no_later_row(isa, options):
    X, y, w = problem(100, 2)
    fits = fit_rolling(X, y, w, intercept=True, **options)
    expected = np.r_[np.nan, y[1:] - (with_constant(X[1:]) * fits.params[:-1]).sum(1)]
    assert_allclose(fits.resid_ahead, expected, atol=1e-10)


def decayed(X, y, w, fade):
    """Coefficients, their covariance when a row's variance is scale / w, the scale and its degrees of freedom."""
    Q, R = np.linalg.qr(X * np.sqrt(w * fade)[:, None])
    influence = np.linalg.solve(R, Q.T)
    params = influence @ (np.sqrt(w * fade) * y)
    left = fade @ (1 - (Q**2).sum(1))
    scale = w * fade @ (y - X @ params) ** 2 / left
    return params, scale * influence * fade @ influence.T, scale, left * fade.sum() / (fade @ fade)


@pytest.mark.parametrize(("halflife", "offset"), [(2, 0), (25.5, 0), (10, 1.7e9)])
def test_decay_matches_numpy(isa, halflife, offset):
    X, y, w = problem(600, 2)
    X[:, 0] = np.round(X[:, 0] * 64) / 64 + np.arange(600)
    fits = fit_rolling(X + np.array([offset, 0]), y, w, halflife=halflife, intercept=True)
    robust = fit_rolling(X + np.array([offset, 0]), y, w, halflife=halflife, intercept=True, cov_type="HC3")
    covariances = fits.cov_params()
    for k in range(6, 600, 13):
        design, fade = with_constant(X[: k + 1] - X[k]), 0.5 ** (np.arange(k, -1, -1) / halflife)
        params, cov, scale, df = decayed(design, y[: k + 1], w[: k + 1], fade)
        assert_allclose(fits.params[k, 1:], params[1:], rtol=1e-9, atol=1e-12)
        assert_allclose(covariances[k, 1:, 1:], cov[1:, 1:], rtol=1e-8)
        assert_allclose([fits.scale[k], fits.df_resid[k], robust.df_resid[k]], [scale, df, df], rtol=1e-9)
        cov = twin(design, y[: k + 1], w[: k + 1] * fade, "HC3")[1]
        assert_allclose(robust.bse[k, 1:], np.sqrt(cov.diagonal()[1:]), rtol=1e-9)
    for each in (fits, robust):
        for name in ("params", "bse", "pvalues", "scale", "rsquared", "fvalue", "f_pvalue"):
            assert_allclose(getattr(each.at(300), name), getattr(each, name)[300], rtol=1e-8, err_msg=name)


def exactly_decayed(X, y, fade):
    """Coefficients and classical errors, in 120 digits."""
    with mpmath.workdps(120):
        X, y, d = mpmath.matrix(X.tolist()), mpmath.matrix(y.tolist()), [mpmath.mpf(value) for value in fade]
        faded = mpmath.matrix([[d[i] * X[i, j] for i in range(X.rows)] for j in range(X.cols)])
        influence = (faded * X) ** -1 * faded
        params = influence * y
        ssr = sum(share * e**2 for share, e in zip(d, y - X * params, strict=True))
        scale = ssr / sum(d[i] * (1 - (X[i, :] * influence[:, i])[0]) for i in range(X.rows))
        errors = [mpmath.sqrt(scale) * mpmath.norm(influence[j, :]) for j in range(X.cols)]
    return np.array(list(params), float), np.array(errors, float)


@pytest.mark.parametrize("design", ["dummy went off", "dummy came on", "old outlier", "timestamps"])
def test_decay_keeps_its_digits_when_only_old_rows_tell(isa, design):
    X, y, _ = problem(130, 1)
    t = np.arange(130)
    columns = {"dummy went off": t < 30, "dummy came on": t >= 30, "old outlier": np.where(t == 20, 1e9, t % 3)}
    X = np.c_[np.ones(130), columns.get(design, 1.7e9 + t), X]
    fits = fit_rolling(X[:, 1:], y, halflife=1.5, intercept=True, min_obs=40)
    for k in (45, 80, 129):
        params, errors = exactly_decayed(X[: k + 1], y[: k + 1], 0.5 ** (np.arange(k, -1, -1) / 1.5))
        assert_allclose(fits.params[k], params, rtol=1e-10)
        assert_allclose(fits.bse[k], errors, rtol=1e-10)


def test_classical_intervals_cover_under_decay(rng):
    x, w = rng.normal(size=200_000), rng.uniform(0.2, 5, 200_000)
    fits = fit_rolling(x, 2 * x + 3 * rng.normal(size=len(x)) / np.sqrt(w), w, halflife=10, intercept=True)
    lower, upper = fits.conf_int()[100::10, 1].T
    assert np.mean((lower < 2) & (upper > 2)) == pytest.approx(0.95, abs=0.008)
    assert fits.scale[100:].mean() == pytest.approx(9, rel=0.01)


def test_degenerate_windows_have_their_status(isa):
    X, y, w = problem(200, 2)
    y[20:50], X[70:100, 1], w[120:150] = 1 + X[20:50] @ [2, 3], 4, 0
    with pytest.warns(FitWarning) as caught:
        fits = fit_rolling(X, y, w, window=20, intercept=True)
    assert len(caught) == 1
    expected = [Status.EXACT_FIT, Status.RANK_DEFICIENT, Status.NO_DEGREES, Status.EMPTY, Status.OK]
    assert list(fits.status[[45, 95, 136, 145, 190]]) == expected


def test_times_may_span_centuries():
    times = np.array([1700, 1701, 1702, 2100, 2101, 2102], "U4").astype("M8[ns]")
    fits = fit_rolling(*problem(6, 1), times=times, window="1000D", halflife="900D", intercept=True)
    assert list(fits.status) == [1, 1, 0, 1, 1, 0]


def test_threads_change_no_bit():
    data = problem(40_000, 2)
    one, many = (fit_rolling(*data, window=100, intercept=True, threads=threads) for threads in (1, 3))
    assert_array_equal(one.bse, many.bse)


def test_a_window_longer_than_the_data_only_warms_up():
    assert (fit_rolling(*problem(20, 1), window=10**30, intercept=True, cov_type="HC0").status == Status.WARM_UP).all()


DAYS = np.arange(20).astype("M8[D]")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, TypeError, "needs window="),
        ({"window": 0}, ValueError, "window must be"),
        ({"window": 2.5}, ValueError, "whole number"),
        ({"window": "30D"}, ValueError, "together with times="),
        ({"window": 5, "min_obs": 6}, ValueError, "min_obs is 6"),
        ({"halflife": np.nan}, ValueError, "halflife must be"),
        ({"halflife": 3, "weight_type": "sampling"}, ValueError, "precision weights"),
        ({"window": 5, "times": DAYS}, TypeError, "must be a duration"),
        ({"window": "-2D", "times": DAYS}, ValueError, "positive duration"),
        ({"window": np.timedelta64(1, "M"), "times": DAYS}, ValueError, "no fixed length"),
        ({"window": "2MS", "times": DAYS}, ValueError, "window is '2MS'.*no fixed length"),
        ({"halflife": "1 year", "times": DAYS}, ValueError, "halflife is '1 year'.*no fixed length"),
        ({"window": "30", "times": DAYS}, ValueError, "window must be a duration"),
        ({"window": "soon", "times": DAYS}, ValueError, "window must be a duration"),
        ({"window": "5D", "times": DAYS[::-1]}, ValueError, "row 1 goes back"),
        ({"window": 5, "times": np.r_[:19, np.nan]}, ValueError, "missing or infinite value in row 19"),
        ({"window": 5, "times": np.arange(19)}, ValueError, "each of 20 rows"),
        ({"window": 5, "times": ["a"] * 20}, TypeError, "numbers, dates"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        fit_rolling(*problem(20, 1), intercept=True, **options)


@given(st.integers(1, 6), st.integers(3, 900), st.integers(0, 900))
def test_any_window_matches_numpy(p, spare, more):
    window = p + 1 + spare
    X, y, w = problem(window + more, p)
    fits = fit_rolling(X, y, w, window=window, intercept=True)
    for k, rows in windows((with_constant(X), y, w), window, range(window - 1, len(y), 1 + more // 20)).items():
        assert_allclose(fits.bse[k] ** 2, twin(*rows)[1].diagonal(), rtol=1e-8)


@pytest.mark.parametrize("halflives", [25, 45, 60])
def test_errors_under_decay_hold_after_a_base_level_stops_occurring(isa, rng, halflives):
    n = 30 + 3 * halflives
    X, y = np.eye(3)[np.r_[np.arange(30) % 3, 1 + np.arange(n - 30) % 2]][:, 1:], rng.normal(size=n)
    fits = fit_rolling(X, y, halflife=3, intercept=True)
    with mpmath.workdps(90):
        Z, fade = mpmath.matrix(with_constant(X).tolist()), mpmath.diag((0.5 ** (np.arange(n)[::-1] / 3)).tolist())
        moves = (Z.T * fade * Z) ** -1 * Z.T * fade
        errors = np.sqrt(np.diag(np.array((moves * moves.T).tolist(), float)) * fits.scale[-1])
    assert fits.status[-1] == Status.OK
    assert_allclose([fits.bse[-1], fits.at(-1).bse, np.sqrt(np.diag(fits.cov_params()[-1]))], [errors] * 3, rtol=1e-10)
    recent = fit_rolling(X[30:, 0], y[30:], halflife=3, intercept=True)
    for name in ("scale", "df_resid", "fittedvalues", "leverage"):
        assert_allclose(getattr(fits, name)[-1], getattr(recent, name)[-1], rtol=1e-6, err_msg=name)


@pytest.mark.parametrize(("unit", "count"), [(1e100, 1), (1e-100, 1), (1, 1e16)])
def test_a_window_that_fit_refuses_for_its_range_is_invalid(isa, unit, count):
    X, y, _ = problem(12, 1)
    data, options = (X * unit, y / unit, np.full(12, count)), {"intercept": True, "weight_type": "frequency"}
    with pytest.raises(ValueError, match=r"overflow or underflow|too many rows"):
        fastwls.fit(*data, **options)
    for many in (partial(fit_rolling, window=12), fastwls.fit_batch):
        with pytest.warns(FitWarning, match="INVALID"):
            assert many(*data, **options).status.flat[-1] == Status.INVALID


def test_a_constant_y_on_dummies_has_no_r_squared(isa, rng):
    X = np.c_[np.eye(3)[np.arange(30) % 3], rng.normal(size=30)]
    with pytest.warns(FitWarning, match="EXACT_FIT"):
        assert np.isnan(fit_rolling(X, np.full(30, 0.7), window=12).rsquared).all()
