import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import HC_TYPES, problem, twin, with_constant

import fastwls
from fastwls import FitWarning, Status, fit_batch

PER_ROW = ["fittedvalues", "resid", "wresid", "leverage"]


def stack(count, n, p):
    return tuple(map(np.stack, zip(*(problem(n, p, seed) for seed in range(count)), strict=True)))


def members(X, y, w):
    count = max(len(a) for a, axes in ((X, 3), (y, 2), (w, 2)) if np.ndim(a) == axes)
    return {k: [a[k] if np.ndim(a) == axes else a for a, axes in ((X, 3), (y, 2), (w, 2))] for k in range(count)}


def assert_rows(fits, singles):
    for name in PER_ROW:
        for k, single in singles.items():
            assert_allclose(getattr(fits, name)[k], getattr(single, name), 1e-9, 1e-11, err_msg=f"{name} {k}")


@pytest.mark.parametrize(("n", "p"), [(7, 1), (21, 3), (150, 6), (600, 2), (90, 40)])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3", "HC5"])
def test_members_equal_single_fits(isa, assert_members, n, p, cov_type):
    data = stack(11, n, p)
    fits = fit_batch(*data, intercept=True, cov_type=cov_type)
    assert_rows(fits, assert_members(fits, members(*data), intercept=True, cov_type=cov_type))


@pytest.mark.parametrize("cov_type", ["nonrobust", *HC_TYPES])
@pytest.mark.parametrize("shared", ["", "X", "Xw", "Xy", "yw"])
def test_shared_arguments_match_numpy(isa, shared, cov_type):
    X, y, w = (a[0] if name in shared else a for name, a in zip("Xyw", stack(70, 45, 3), strict=True))
    fits = fit_batch(X, y, w, intercept=True, cov_type=cov_type)
    for k, (design, response, weights) in members(X, y, w).items():
        params, cov, _ = twin(with_constant(design), response, weights, cov_type)
        assert_allclose(fits.params[k], params, rtol=1e-9, atol=1e-12)
        assert_allclose(fits.bse[k], np.sqrt(cov.diagonal()), rtol=1e-11)


DESIGNS = {
    "constant inside": lambda X: np.insert(X, 1, 2.5, axis=-1),
    "dummies": lambda X: np.concatenate([X, X[..., :1] > 3, X[..., :1] <= 3], axis=-1),
    "origin": lambda X: X,
    "timestamps": lambda X: np.insert(X + np.array([1.7e9, 0]), 0, 1, axis=-1),
    "polynomial": lambda X: (X[..., :1] + 5) ** np.arange(7),
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC2"])
@pytest.mark.parametrize("shared", [False, True])
def test_designs_with_and_without_a_constant(isa, assert_members, design, cov_type, shared):
    X, y, w = stack(10, 60, 2)
    data = (DESIGNS[design](X[0]), y, w[0]) if shared else (DESIGNS[design](X), y, w)
    options = {"intercept": False if design == "origin" else None, "cov_type": cov_type}
    fits = fit_batch(*data, **options)
    assert_rows(fits, assert_members(fits, members(*data), rtol=1e-8, **options))


@pytest.mark.parametrize("weight_type", ["frequency", "sampling"])
@pytest.mark.parametrize("shared", [False, True])
def test_weight_types_and_bootstrap_counts(isa, assert_members, rng, weight_type, shared):
    X, y, _ = stack(12, 50, 2)
    counts = rng.multinomial(50, np.full(50, 0.02), size=12)
    data = (X[0], y, counts[0]) if shared else (X[0], y[0], counts)
    for cov_type in (None, "HC3", "HC4"):
        options = {"intercept": True, "weight_type": weight_type, "cov_type": cov_type}
        fits = fit_batch(*data, **options)
        assert_rows(fits, assert_members(fits, members(*data), **options))


def test_hard_responses_on_a_shared_design_take_the_accurate_path(isa, assert_members, rng):
    X, y, w = stack(12, 64, 3)
    y[1] = 5 + X[0] @ [1, 2, 3] + 1e-7 * rng.normal(size=64)
    y[2] += 1e12
    y[3, 5], y[4], y[5] = np.nan, 7, 1e200 * y[5]
    with pytest.warns(FitWarning, match="3 of 12 fits"):
        fits = fit_batch(X[0], y, w[0], intercept=True, cov_type="HC1")
    assert list(fits.status[2:6]) == [Status.OK, Status.INVALID, Status.EXACT_FIT, Status.INVALID]
    assert_members(fits, {k: (X[0], y[k], w[0]) for k in (0, 1, 2, 6)}, intercept=True, cov_type="HC1")


@pytest.mark.parametrize("shared", [False, True])
def test_padding_and_dropped_rows_may_hold_anything(isa, assert_members, shared):
    X, y, w = stack(10, 40, 2)
    for k in range(10):
        w[k, 30 + k :], X[k, 30 + k :], y[k, 30 + k :] = 0, np.nan, np.inf
    X[0, 3, 1] = y[4, 0] = w[5, 9] = np.nan
    data = (X[0], y, w[0]) if shared else (X, y, w)
    options = {"intercept": True, "missing": "drop", "cov_type": "HC3"}
    fits = fit_batch(*data, **options)
    assert_rows(fits, assert_members(fits, members(*data), **options))


def test_each_failure_has_its_status_and_spoils_no_other(isa, assert_members):
    X, y, w = stack(12, 20, 3)
    y[1] = X[1] @ [1, 2, 3]
    X[2, :, 2] = np.arange(20) == 4
    X[3, :, 2] = X[3, :, 0] - X[3, :, 1]
    w[4, 4:], w[5], y[6, 3], w[7, 2], X[8, 0, 0] = 0, 0, np.nan, -1, np.inf
    with pytest.warns(FitWarning, match=r"8 of 12 fits.*INVALID .*: 6, 7, 8\.") as caught:
        fits = fit_batch(X, y, w, intercept=True, cov_type="HC1")
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert list(fits.status) == [0, 2, 3, 4, 5, 6, 7, 7, 7, 0, 0, 0]
    for name in ("params", "bse", "pvalues", "rsquared", "llf", "fvalue", "resid", "condition_number"):
        assert np.isnan(getattr(fits, name)[5:9]).all()
    assert np.isnan(fits.tvalues[1]).all()
    assert np.isnan(fits.bse[4]).all()
    assert_members(fits, {k: (X[k], y[k], w[k]) for k in (0, 2, 3, 9, 10, 11)}, intercept=True, cov_type="HC1")
    with pytest.raises(ValueError, match=r"y has a missing value.*row 3"):
        fits.at(6)


def test_a_dropped_column_does_not_hide_leverage_one(assert_members):
    X, y, w = stack(2, 20, 3)
    X[0, 5, :2] = 1e9, -2e9
    X[0, :, 2] = 0
    with pytest.warns(FitWarning, match="RANK_DEFICIENT"):
        fits = fit_batch(X, y, w, intercept=True, cov_type="HC3")
    assert_members(fits, members(X, y, w), rtol=1e-6, intercept=True, cov_type="HC3")
    assert np.isnan(fits.fvalue[0])


def test_axes_broadcast_like_a_gufunc(isa):
    X, y, w = stack(6, 15, 2)
    fits = fit_batch(X[:2, None, None], y[:3, None], w[::-1][:4], intercept=True)
    assert fits.params.shape == (2, 3, 4, 3)
    assert fits.resid.shape == (2, 3, 4, 15)
    for i, j, k in np.ndindex(fits.shape):
        expected = fastwls.fit(X[i], y[j], w[5 - k], intercept=True)
        assert_allclose(fits.params[i, j, k], expected.params, rtol=1e-10)
        assert_array_equal(fits.at((i, j, k)).params, expected.params)


def test_no_batch_axes_and_empty_ones():
    X, y, w = problem(20, 2)
    one = fit_batch(X, y, w, intercept=True, cov_type="HC0")
    assert_allclose(one.bse, one.at(()).bse)
    assert_allclose(one.fvalue, one.at(()).fvalue)
    assert one.pvalues.shape == (3,)
    none = fit_batch(X, np.empty((0, 20)), intercept=True, cov_type="HC0")
    assert (none.params.shape, none.cov_params().shape, none.fvalue.shape) == ((0, 3), (0, 3, 3), (0,))
    assert len(none.to_frame()) == 0


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "float32": lambda a: a.astype(np.float32),
    "int16": lambda a: a.astype(np.int16),
    "swapped": lambda a: a.astype(">f8"),
    "lists": lambda a: a.tolist(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_and_dtype_change_nothing(isa, layout):
    X, y, w = (np.ceil(8 * a) for a in stack(19, 37, 5))
    for data in [(X, y, w), (X[0], y, w[0])]:
        expected = fit_batch(*data, intercept=True, cov_type="HC3")
        fits = fit_batch(*map(LAYOUTS[layout], data), intercept=True, cov_type="HC3")
        assert_allclose(fits.bse, expected.bse, rtol=1e-12)
        assert_allclose(fits.resid, expected.resid, atol=1e-11)


def test_masks_are_missing_values():
    X, y, w = stack(4, 20, 2)
    fits = fit_batch(X, np.ma.masked_array(y, np.eye(4, 20)), w, intercept=True, missing="drop")
    assert_allclose(fits.params, fit_batch(X, y, w * (1 - np.eye(4, 20)), intercept=True).params)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_has_one_response_in_each_column(frame):
    X, y, w = stack(40, 40, 2)
    responses = frame({f"gene{k}": y[k] for k in range(40)})
    fits = fit_batch(frame({"dose": X[0, :, 0], "age": X[0, :, 1]}), responses, w[0], intercept=True)
    assert fits.names == fits.get("gene7").names == ("Intercept", "dose", "age")
    assert_allclose(fits.params, fit_batch(X[0], y, w[0], intercept=True).params)
    assert_allclose(fits.get("gene7").params, fits.params[7])


def test_a_shared_argument_is_not_expanded(rng):
    X, y, _ = problem(2000, 10)
    weights = rng.random((300, 2000), np.float32)
    tracemalloc.start()
    fit_batch(X, y, weights, intercept=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weights.nbytes / 4


@pytest.mark.parametrize(("count", "n"), [(3000, 20), (5, 30_000)])
def test_threads_change_no_bit(rng, count, n):
    X, y = rng.normal(size=(count, n, 3)), rng.normal(size=(count, n))
    for design in (X, X[0]):
        one, many = (fit_batch(design, y, intercept=True, cov_type="HC3", threads=threads) for threads in (1, 3))
        assert_array_equal(one.bse, many.bse)


def test_a_constant_is_required_of_some_member():
    X, y, w = stack(3, 20, 2)
    w[0, 2:] = 0
    with pytest.raises(ValueError, match="no constant"):
        fit_batch(X, y, w)
    X[1, :, 0] = 1
    assert fit_batch(X[1:], y[1:], w[1:]).params.shape == (2, 2)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"y": np.zeros((20, 3))}, ValueError, r"pass y\.T"),
        ({"y": None}, TypeError, "y must hold"),
        ({"weights": np.ones((4, 20))}, ValueError, "do not broadcast"),
        ({"weights": 2.0}, ValueError, "last axis of weights"),
        ({"X": np.zeros((3, 0, 2))}, ValueError, "no rows"),
        ({"cov_type": "HC9"}, ValueError, "cov_type"),
        ({"intercept": "yes"}, ValueError, "intercept"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    X, y, _ = stack(3, 20, 2)
    with pytest.raises(error, match=message):
        fit_batch(**{"X": X, "y": y, "intercept": True, **change})


@given(st.integers(1, 20), st.integers(1, 9), st.integers(3, 200), st.sampled_from(["nonrobust", *HC_TYPES]))
def test_any_shape_matches_numpy(count, p, spare, cov_type):
    X, y, w = stack(count, p + 1 + spare, p)
    fits = fit_batch(X, y, w, intercept=True, cov_type=cov_type)
    expected = [twin(with_constant(X[k]), y[k], w[k], cov_type)[1].diagonal() for k in range(count)]
    assert_allclose(fits.bse**2, expected, rtol=1e-7)


def test_responses_whose_coefficients_cancel_keep_their_digits_on_a_shared_design(isa, rng):
    a, d = rng.normal(size=(2, 2000))
    X, Y = np.c_[a, a + 0.05 * d], d + 0.034 * rng.normal(size=(16, 2000))
    assert_allclose(fit_batch(X, Y, intercept=False).ssr, [fastwls.fit(X, y, intercept=False).ssr for y in Y], 1e-12)


def test_kernel_weights_may_underflow(isa, rng):
    x, y = np.arange(300.0), rng.normal(size=300)
    weights = np.exp(-0.5 * (x - x[:, None]) ** 2 / 0.9**2)
    expected = fit_batch(x, y, np.where(weights < 1e-200, 0, weights), intercept=True).params
    assert_allclose(fit_batch(x, y, weights, intercept=True).params, expected, rtol=1e-9)
    assert_allclose([fastwls.fit(x, y, w, intercept=True).params for w in weights], expected, rtol=1e-9)
