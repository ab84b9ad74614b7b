"""boxcox and box_tidwell."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from support import problem, with_constant

import fastwls
from fastwls._workflow import power_search
from fastwls._workflow.curve import Curve, nodes

boxcox = partial(fastwls.boxcox, intercept=True)
box_tidwell = partial(fastwls.box_tidwell, intercept=True)


def powered(power, n=80, noise=1.0, seed=0):
    X, _, w = problem(n, seed=seed)
    z = X.sum(1) + noise * np.random.default_rng(seed).normal(size=n) / np.sqrt(w)
    z = z - z.mean()
    return X, special.inv_boxcox(0.8 * z / np.abs(z).max() / max(abs(power), 0.5), power), w


def by_qr(X, y, w):
    """The estimate, as the root of the profile's slope, and its limits."""
    Q, logs = np.linalg.qr(with_constant(X) * np.sqrt(w)[:, None])[0], np.log(y) - np.log(y).mean()

    def residuals(z):
        return np.sqrt(w) * z - Q @ ((np.sqrt(w) * z) @ Q)

    def slope(k):
        z = np.expm1(k * logs) / k
        return residuals(z) @ residuals((logs * np.exp(k * logs) - z) / k)

    def deviance(k):
        return len(y) * np.log((residuals(np.expm1(k * logs) / k) ** 2).sum())

    best = optimize.brentq(slope, -4.9, 5)
    cutoff = deviance(best) + stats.chi2.ppf(0.95, 1)
    return [best, *(optimize.brentq(lambda k: deviance(k) - cutoff, best, end) for end in (-20, 20))]


def answers(found):
    return [found.lmbda, *found.conf_int()]


@given(st.floats(-2, 2), st.sampled_from([30, 200]), st.sampled_from([1e-5, 1e-2, 0.5]), st.integers(0, 99))
def test_the_estimate_and_limits_equal_those_by_qr(power, n, noise, seed):
    X, y, w = powered(power, n, noise, seed)
    assert_allclose(answers(boxcox(X, y, w)), by_qr(X, y, w), atol=1e-7)


@pytest.mark.parametrize("case", ["plain", "frame", "tight", "outlier", "periodic"])
def test_a_sample_saves_sweeps_and_never_changes_the_answer(case, monkeypatch):
    X, y, w = powered(0.4, 40_000, 1e-4 if case == "tight" else 1)
    y[1] *= 1e6 if case == "outlier" else 1
    w[:: 40_000 // power_search.SAMPLE_ROWS | 1] *= case != "periodic"
    sizes, at = [], power_search.PowerSums.at
    monkeypatch.setattr(power_search.PowerSums, "at", lambda self, k: sizes.append(self.rows.count) or at(self, k))
    found = answers(boxcox(pd.DataFrame(X) if case == "frame" else X, y, w))
    assert_allclose(found, by_qr(X[w > 0], y[w > 0], w[w > 0]), atol=1e-7)
    assert case not in ("plain", "frame") or sizes.count(40_000) == 1


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_and_origins_do_not_matter(unit):
    X, y, w = powered(0.4)
    assert_allclose(answers(boxcox(X + 1e6, y * unit, w * 1e9)), answers(boxcox(X, y, w)), atol=1e-7)


def test_a_response_that_spans_many_magnitudes():
    X, y, w = problem()
    assert_allclose(
        100 * np.array(answers(boxcox(X, np.exp(20 * y), w))), 5 * np.array(by_qr(X, np.exp(y), w)), atol=1e-6
    )


def test_an_exact_power_is_found():
    x = np.linspace(1, 9, 30)
    for power in (0, 0.5, -1):
        found = boxcox(x, np.exp(x) if power == 0 else (1 + x) ** (1 / power))
        assert_allclose(answers(found), power, atol=1e-8)


def test_the_profile_is_the_likelihood_of_the_transformed_fit():
    X, y, w = powered(0.5)
    found, powers = boxcox(X, y, w), [[-3, 0], [0.5, 8]]
    fit = partial(fastwls.fit, X, y, w, intercept=True)
    assert_allclose(found.profile(powers), [[fit(transform=k).llf for k in row] for row in powers])
    assert_allclose(fit(transform=found).aic, fit(transform=found.lmbda).aic + 2)
    assert_allclose([found.test(limit).pvalue for limit in found.conf_int(0.01)], 0.01)
    assert found.profile(1e6) == -np.inf


@pytest.mark.parametrize(("power", "simple"), [(-1, -1), (0, 0), (0.5, 0.5), (1, 1), (0.25, None)])
def test_the_simple_power(power, simple):
    assert boxcox(*powered(power, 300, 0.1)).simple == simple


def test_a_maximum_on_the_boundary_is_flagged():
    X, y, w = powered(0.5, noise=0.1)
    assert not boxcox(X, y, w).at_boundary
    with pytest.warns(fastwls.FitWarning, match="bound 1"):
        found = boxcox(X, y, w, bounds=(1, 3))
    assert found.at_boundary
    assert found.lmbda == found.conf_int()[0] == 1 < found.conf_int()[1]


def tidwell_answers(found):
    return [*found.powers, *found.tvalues]


@pytest.mark.parametrize(("search", "read"), [(boxcox, answers), (partial(box_tidwell, columns=0), tidwell_answers)])
def test_deleted_and_repeated_rows(search, read, rng):
    X, y, w = problem()
    X, y, counts = np.abs(X) + 1, y + 5, rng.integers(0, 4, 80)
    repeated = search(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(read(search(X, y, counts, weight_type="frequency")), read(repeated), atol=1e-6)
    clean = search(X[4:], y[4:], w[4:])
    y[:3], w[:2], X[0, 0], X[3, 1] = [-1, np.inf, np.nan], 0, -1, np.nan
    assert_allclose(read(search(X, y, w, missing="drop")), read(clean), atol=1e-6)


def test_boxcox_takes_dummies_as_its_constant_and_ignores_dependent_columns():
    X, y, w = powered(0.3)
    dummies = np.eye(2)[np.arange(80) % 2]
    expected = by_qr(np.c_[X, dummies[:, 0]], y, w)
    assert_allclose(answers(fastwls.boxcox(np.c_[X, dummies, X[:, 0]], y, w)), expected, atol=1e-7)


def test_a_profile_is_stored_and_notices_changed_data():
    X, y, w = powered(0.5)
    found = boxcox(X, y, w)
    stored = pickle.loads(pickle.dumps(found))
    assert_array_equal([*answers(stored), stored.profile(7)], [*answers(found), found.profile(7)])
    w[3] *= 2
    with pytest.raises(fastwls.DataChangedError):
        found.profile(7)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"intercept": False}, "needs a constant"),
        ({"weight_type": "sampling"}, "sampling"),
        ({"bounds": (2, 1)}, "bounds"),
        ({"y": np.arange(80)}, "row 0.*positive"),
        ({"y": np.full(80, 3.0)}, "exactly"),
        ({"weights": np.zeros(80)}, "no rows"),
        ({"weights": np.r_[np.ones(79), np.nan], "weight_type": "frequency"}, "weights.*row 79"),
    ],
)
def test_boxcox_refuses(change, words):
    with pytest.raises(ValueError, match=words):
        boxcox(**dict(zip(("X", "y", "weights"), powered(0.5), strict=True)) | change)


@given(st.sampled_from([-2, -1, 0, 0.5, 1, 3]), st.sampled_from([1e-9, 1, 1e9]), st.integers(0, 99))
def test_box_tidwell_recovers_a_power(power, unit, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(1, 6, (100, 2)), columns=["dose", "age"])
    y = np.exp(special.boxcox(frame.dose, power) + frame.age + 1e-5 * rng.normal(size=100))
    found = box_tidwell(frame * unit, y, columns="dose", transform="log")
    assert found.names == ("dose",)
    assert_allclose(found.powers, power, atol=1e-3)


def test_box_tidwell_tests_under_the_chosen_covariance():
    X, y, w = problem()
    X = np.abs(X) + 1
    scores = fastwls.fit(np.c_[X, X[:, 1] * np.log(X[:, 1])], y, w, intercept=True, cov_type="HC3")
    found = fastwls.box_tidwell(with_constant(X), y, w, columns=[2], cov_type="HC3")
    assert_allclose([*found.tvalues, *found.pvalues], [scores.tvalues[-1], scores.pvalues[-1]])
    with pytest.warns(fastwls.FitWarning, match="not settled"):
        assert not box_tidwell(X, y, columns=1, max_iter=1).converged


@pytest.mark.parametrize(
    ("columns", "words"),
    [(0, "row 0.*positive"), (1, "distinct"), ([2, 2], "twice"), ([], "at least one"), (7, "position"), ("a", "name")],
)
def test_box_tidwell_refuses(columns, words, rng):
    X = np.c_[np.arange(20), np.arange(20) % 2 + 1, rng.uniform(1, 2, 20)]
    with pytest.raises(ValueError, match=words):
        box_tidwell(X, rng.normal(size=20), columns=columns)


@given(st.integers(4, 20), st.floats(-5, 5), st.floats(1e-3, 5), st.integers(0, 99))
def test_a_curve_is_the_chebyshev_interpolant(count, low, width, seed):
    points, values = nodes(low, low + width, count), np.random.default_rng(seed).normal(size=count)
    curve = Curve.through(values, low, low + width)
    twin, between = np.polynomial.Chebyshev(curve.coefficients, curve.domain), np.linspace(low, low + width, 7)
    assert_allclose(curve(points), values, atol=1e-8)
    assert_allclose(curve.slope()(between), twin.deriv()(between), atol=1e-8 / width, rtol=1e-8)
