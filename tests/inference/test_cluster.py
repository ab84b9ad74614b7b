import tracemalloc
from functools import partial

import numpy as np
import pytest
from dense import assert_same_covariance, cluster_covariance, hotelling_degrees
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from support import problem, with_constant

import fastwls
from fastwls import Cluster, FitWarning
from fastwls._covariance import adjusted, satterthwaite, spectra

fit = partial(fastwls.fit, intercept=True)
KINDS = ["CR0", "CR1", "CR2", "CR3"]
problems = st.builds(problem, st.integers(25, 90), st.integers(1, 5), st.integers(0, 999))


def uneven(n, count=12, seed=0):
    """Shuffled ids, with sizes from one row to many."""
    rng = np.random.default_rng(seed)
    return rng.permutation(np.r_[np.arange(count), (count * rng.random(n - count) ** 2).astype(int)])


def assert_cr2_degrees(X, y, w, ids, rtol=1e-8):
    res, X = fit(X, y, w, cov_type=Cluster(ids, kind="CR2")), with_constant(X)
    rows = np.eye(X.shape[1])
    assert_allclose(res.df_inference, [hotelling_degrees(X, y, w, ids, row[None]) for row in rows], rtol=rtol)
    count, eta, slopes = len(rows) - 1, hotelling_degrees(X, y, w, ids, rows[1:]), res.params[1:]
    F = slopes @ np.linalg.solve(res.cov_params()[1:, 1:], slopes) * (eta - count + 1) / (eta * count)
    if eta > count - 1:
        test = res.wald_test(rows[1:])
        assert_allclose([res.fvalue, test.statistic, test.df_denom], [F, F, eta - count + 1], rtol=100 * rtol)
        assert_allclose(res.f_pvalue, stats.f.sf(F, count, eta - count + 1), rtol=1000 * rtol)
    else:
        assert np.isnan(res.fvalue)


@pytest.mark.parametrize("kind", KINDS)
@given(problems, st.integers(8, 24))
def test_equals_the_definition(kind, data, count):
    X, y, w = data
    ids = uneven(len(y), count)
    found = fit(X, y, w, cov_type=Cluster(ids, kind=kind)).cov_params()
    assert_same_covariance(found, cluster_covariance(with_constant(X), y, w, ids, kind))


@pytest.mark.parametrize("kind", KINDS)
@given(problems)
def test_singletons_give_the_hc_type(kind, data):
    res = fit(*data, cov_type=Cluster(np.arange(len(data[1])), kind=kind))
    assert_same_covariance(res.cov_params(), res.with_cov(f"HC{kind[2]}").cov_params())


@given(problems)
def test_cr3_equals_explicit_deletion(data):
    X, y, w = data
    ids = uneven(len(y))
    res = fit(X, y, w, cov_type=Cluster(ids, kind="cr3"))
    moves = np.array([fit(X, y, w * (ids != key)).params for key in range(12)]) - res.params
    assert_same_covariance(res.cov_params(), moves.T @ moves)


@given(problems, st.integers(8, 24))
def test_cr2_degrees_equal_the_definition(data, count):
    assert_cr2_degrees(*data, uneven(len(data[1]), count))


def test_small_batches_and_many_passes_change_nothing(monkeypatch):
    monkeypatch.setattr(spectra, "BATCH_NUMBERS", 40)
    for name, value in {"BATCH_NUMBERS": 40, "PASS_NUMBERS": 60, "FEWEST_CLUSTERS": 2, "NARROW_GAP": 0.7}.items():
        monkeypatch.setattr(satterthwaite, name, value)
    assert_cr2_degrees(*problem(120, 4), uneven(120, 30))


def test_cr2_degrees_survive_clusters_that_nearly_own_a_column():
    X, y, w = problem(90, 3)
    ids = np.arange(90) % 15
    X[0, 0] = X[1, 1] = 2e5
    X[:, 1] += X[:, 0]
    assert_cr2_degrees(X, y, w, ids, rtol=1e-4)


def test_cr2_joint_test_of_means_is_hotellings(rng):
    values = rng.normal(0.5, 1, (9, 3)) + rng.normal(size=(9, 1))
    res = fastwls.fit(np.tile(np.eye(3), (9, 1)), values.ravel(), cov_type=Cluster(np.arange(27) // 3, kind="CR2"))
    t2 = 9 * values.mean(0) @ np.linalg.solve(np.cov(values.T), values.mean(0))
    test = res.wald_test(np.eye(3))
    assert_allclose([test.statistic, test.df_denom], [t2 * 6 / (8 * 3), 6])


@pytest.mark.parametrize("new_rows", [3, 40])
@pytest.mark.parametrize("outlier", [3, 1e3])
def test_cr2_intervals_have_their_own_degrees(new_rows, outlier):
    X, y, w = problem(80, 2)
    X[0, 0] = X[1, 1] = outlier
    ids, new = uneven(80, 20), with_constant(X[:new_rows])
    res = fit(X, y, w, cov_type=Cluster(ids, kind="CR2"))
    df = [hotelling_degrees(with_constant(X), y, w, ids, row[None]) for row in new]
    half = stats.t.ppf(0.975, df) * np.sqrt((new @ res.cov_params() * new).sum(1))
    assert_allclose(np.diff(res.mean_interval(X[:new_rows]))[:, 0], 2 * half, rtol=1e-7)


def test_detached_cr2_summarises_but_refuses_new_contrasts():
    X, y, w = problem()
    res = fit(X, y, w, cov_type=Cluster(uneven(80), kind="CR2"))
    detached = res.detach()
    assert np.isfinite(detached.fvalue)
    assert str(detached.summary()) == str(res.summary())
    for use in (lambda: detached.wald_test("x0"), lambda: detached.mean_interval(X[:2])):
        with pytest.raises(ValueError, match="before detach"):
            use()
    X[3, 1] += 1
    with pytest.raises(fastwls.DataChangedError):
        res.wald_test("x0")


def test_a_costly_overall_test_is_left_to_wald_test(monkeypatch):
    X, y, w = problem()
    cov_type = Cluster(uneven(80), kind="CR2")
    expected = fit(X, y, w, cov_type=cov_type).fvalue
    monkeypatch.setattr(adjusted, "CHEAP_RANK", 2)
    monkeypatch.setattr(adjusted, "MOST_WORK", 100)
    res = fit(X, y, w, cov_type=cov_type)
    assert np.isnan(res.fvalue)
    assert "wald_test" in str(res.summary())
    assert_allclose(res.wald_test(res.names[1:]).statistic, expected)


@pytest.mark.parametrize("kind", ["CR2", "CR3"])
def test_a_giant_cluster_needs_less_memory_than_the_data(kind):
    X, y, w = problem(400_000, 8)
    ids = np.maximum(np.arange(400_000) - 399_000, 0) // 50
    tracemalloc.start()
    res = fit(X, y, w, cov_type=Cluster(ids, kind=kind))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
    if kind == "CR3":
        moves = np.array([fit(X, y, w * (ids != key)).params for key in range(20)]) - res.params
        assert_same_covariance(res.cov_params(), moves.T @ moves, 1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_frequency_weights_equal_repeated_rows(kind, rng):
    X, y, _ = problem()
    ids, counts = uneven(80), rng.integers(0, 4, 80)
    res = fit(X, y, counts, weight_type="frequency", cov_type=Cluster(ids, kind=kind))
    long = fit(X.repeat(counts, 0), y.repeat(counts), cov_type=Cluster(ids.repeat(counts), kind=kind))
    for name in ("bse", "df_inference", "fvalue", "f_pvalue"):
        assert_allclose(getattr(res, name), getattr(long, name), rtol=1e-9)


@pytest.mark.parametrize("weight_type", ["precision", "frequency"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_dummy_for_one_cluster_loses_only_its_own_error(kind, weight_type):
    X, y, w = problem()
    ids, counts = np.array(list("abcdefgh"))[np.arange(80) % 8], np.ceil(2 * w).astype(int)
    X = np.c_[X, ids == "c"]
    with pytest.warns(FitWarning, match="dummy: 'c'") as caught:
        res = fit(X, y, counts, weight_type=weight_type, cov_type=Cluster(ids, kind=kind))
    assert len(caught) == 1
    repeats = counts if weight_type == "frequency" else np.ones(80, int)
    data = (array.repeat(repeats, 0) for array in (with_constant(X), y, counts / repeats, ids))
    assert_allclose(res.bse, np.r_[np.sqrt(cluster_covariance(*data, kind).diagonal()[:-1]), np.nan])
    assert np.isfinite(res.pvalues[:-1]).all()
    assert "undefined" in res.wald_test(["x0", "x3"]).reason
    assert res.wald_test(["x0", "x1"]).reason is None
    assert np.isnan(res.mean_interval(X[:8])[:, 0]).tolist() == (ids[:8] == "c").tolist()


def test_fixed_effects_keep_cr2_degrees_for_the_slopes():
    X, y, w = problem(80, 2)
    ids = np.arange(80) % 8
    X = np.c_[X, np.eye(8)[ids]]
    with pytest.warns(FitWarning, match="dummy"):
        res = fastwls.fit(X, y, w, cov_type=Cluster(ids, kind="CR2"))
    assert np.isnan(res.bse[2:]).all()
    assert_allclose(res.df_inference[:2], [hotelling_degrees(X, y, w, ids, row[None]) for row in np.eye(10)[:2]])


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_but_cluster_dummies_leaves_no_errors(kind):
    ids = np.arange(80) % 2
    with pytest.warns(FitWarning, match="dummy"):
        assert np.isnan(fit(ids, problem()[1], cov_type=Cluster(ids, kind=kind)).bse).all()


def test_fewer_clusters_than_coefficients_give_errors_but_no_overall_test():
    X, y, w = problem(80, 5)
    ids = np.arange(80) % 3
    res = fit(X, y, w, cov_type=Cluster(ids))
    assert_same_covariance(res.cov_params(), cluster_covariance(with_constant(X), y, w, ids, "CR1"))
    assert "singular" in res.wald_test(res.names[1:]).reason
    assert np.isnan(res.fvalue)


def two_way_by_definition(X, y, w, first, second, kind="CR1"):
    one, two, both = (cluster_covariance(X, y, w, ids, kind) for ids in (first, second, 1000 * first + second))
    return one + two - both


@pytest.mark.parametrize("kind", ["CR0", "CR1"])
def test_two_way_adds_and_subtracts(kind):
    X, y, w = problem(300, 2)
    first, second = uneven(300, 40, 1), uneven(300, 30, 2)
    found = fit(X, y, w, cov_type=Cluster(first, second, kind=kind)).cov_params()
    assert_same_covariance(found, two_way_by_definition(with_constant(X), y, w, first, second, kind))


def test_nested_two_way_is_the_coarser_way():
    X, y, w = problem(80, 5)
    ids = np.arange(80) // 4
    found = fit(X, y, w, cov_type=Cluster(ids, ids // 7)).cov_params()
    assert_same_covariance(found, fit(X, y, w, cov_type=Cluster(ids // 7)).cov_params())


def test_an_indefinite_two_way_covariance_is_repaired_whatever_the_units():
    X, y, w = problem(80, 5)
    first, second = np.arange(80) % 4, np.arange(80) // 16
    raw = two_way_by_definition(with_constant(X), y, w, first, second)
    assert np.linalg.eigvalsh(raw)[0] < 0
    with pytest.warns(FitWarning, match="positive semi-definite"):
        res, rescaled = (fit(X * unit, y, w, cov_type=Cluster(first, second)) for unit in (1, [1e6, 1, 1, 1, 1e-3]))
    for matrix in (res.cov_params(), res.cov_params() - raw):
        assert np.linalg.eigvalsh(matrix)[0] > -1e-12
    assert_allclose(rescaled.tvalues, res.tvalues)


def test_two_way_fixed_effects_leave_the_slope_as_defined():
    X, y, w = problem(120, 1)
    first, second = np.arange(120) % 10, np.arange(120) // 15
    X = np.c_[X, np.eye(10)[first], np.eye(8)[second][:, 1:]]
    with pytest.warns(FitWarning, match="of ids that.* of ids2 that") as caught:
        res = fastwls.fit(X, y, w, cov_type=Cluster(first, second))
    assert "semi-definite" not in str(caught[0].message)
    assert_allclose(res.bse[0] ** 2, two_way_by_definition(X, y, w, first, second)[0, 0])
    assert np.isnan(res.bse[1:]).all()


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Cluster(np.zeros(80)), ValueError, "one cluster"),
        (lambda: Cluster(np.zeros(80), kind="CR2"), ValueError, "one cluster"),
        (lambda: Cluster(np.arange(80), np.zeros(80)), ValueError, "ids2 puts all"),
        (lambda: Cluster(np.arange(79)), ValueError, "ids has 79 rows"),
        (lambda: Cluster(np.ones((80, 2))), ValueError, "one id for each row"),
        (lambda: Cluster([*range(79), None]), ValueError, "missing id in row 79"),
        (lambda: Cluster("firm"), TypeError, "fit_formula"),
        (lambda: Cluster(None), TypeError, "not None"),
        (lambda: Cluster(np.arange(80), kind="HC1"), ValueError, "kind must be"),
        (lambda: Cluster(np.arange(80), np.arange(80), kind="CR2"), ValueError, "two-way"),
    ],
)
def test_bad_input_is_named(make, error, message):
    with pytest.raises(error, match=message):
        fit(*problem(), cov_type=make())


def test_a_dummy_leaves_the_other_two_way_intervals_as_defined():
    X, y, w = problem(300, 1)
    first, second = np.arange(300) % 20, np.arange(300) // 15
    X = np.c_[np.ones(300), X, first == 0]
    with pytest.warns(FitWarning, match="dummy"):
        res = fastwls.fit(X, y, w, cov_type=Cluster(first, second))
    raw, new = two_way_by_definition(X, y, w, first, second), X[1:5]
    assert np.linalg.eigvalsh(raw)[0] < 0
    half = stats.t.ppf(0.975, 19) * np.sqrt((new @ raw * new).sum(1))
    assert_allclose(np.diff(res.mean_interval(new))[:, 0], 2 * half)


@pytest.mark.parametrize("kind", ["CR2", "CR3"])
@pytest.mark.parametrize("p", [1, 4, 15])
def test_swept_grams_are_the_gathered_ones(isa, kind, p, monkeypatch):
    X, y, w = problem(9000, p)
    w[::13], cov_type = 0, Cluster(uneven(9000, 60), kind=kind)
    swept = fit(X, y, w, cov_type=cov_type)
    monkeypatch.setattr(spectra, "WIDEST_SWEPT", 0)
    monkeypatch.setattr(spectra, "WIDEST_JACOBI", 0)
    gathered = fit(X, y, w, cov_type=cov_type)
    assert_allclose(swept.bse, gathered.bse, rtol=1e-12)
    assert_allclose(swept.df_inference, gathered.df_inference, rtol=1e-11)


@pytest.mark.parametrize("kind", ["CR1", "CR2"])
@pytest.mark.parametrize("n", [1_500_000, 2_300_000])
def test_a_huge_cluster_with_its_own_dummy_is_found(rng, kind, n):
    ids = np.r_[np.zeros(n - 400_000, int), 1 + np.arange(400_000) // 4]
    with pytest.warns(FitWarning, match="as on a dummy: 0"):
        assert np.isnan(fit(ids == 0, rng.normal(size=n), cov_type=Cluster(ids, kind=kind)).bse[1])
