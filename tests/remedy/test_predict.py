"""Predictions and intervals for new rows."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import problem, twin, with_constant

import fastwls
from fastwls import variance

fit = partial(fastwls.fit, intercept=True)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_intervals_follow_their_formulas(cov_type, isa):
    (X, y, w), (new, _, w0) = problem(), problem(9)
    res, (params, V, _), Z = fit(X, y, w, cov_type=cov_type), twin(with_constant(X), y, w, cov_type), with_constant(new)
    t, spread = stats.t.ppf(0.95, res.df_resid) * np.array([-1, 1]), (Z @ V * Z).sum(1)
    for limits, total in [
        (res.mean_interval(new, alpha=0.1), spread),
        (res.detach().prediction_interval(new, weights=w0, alpha=0.1), spread + res.scale / w0),
    ]:
        assert_allclose(limits, (Z @ params)[:, None] + np.sqrt(total)[:, None] * t)


def test_a_constant_column_may_take_other_values_in_new_rows():
    X, y, w = problem()
    X = np.insert(X, 1, 2.0, axis=1)
    res, new = fastwls.fit(X, y, w), np.eye(4)
    assert_allclose(res.predict(new), res.params)
    assert_allclose(res.mean_interval(new), res.conf_int())


def test_a_vector_is_a_column_or_else_one_row():
    X, y, _ = problem()
    several, one = fit(X, y), fit(X[:, 0], y)
    assert_allclose(several.predict(tuple(X[2])), several.fittedvalues[2:3])
    assert_allclose(one.predict(X[:3, 0]), one.fittedvalues[:3])
    assert_allclose(one.predict(X[0, 0]), one.fittedvalues[:1])
    with pytest.raises(ValueError, match="1 columns, but the fit had 3"):
        several.predict(X[:, 0])
    with pytest.raises(ValueError, match="leave out the constant"):
        several.predict(with_constant(X))


@pytest.mark.parametrize("empty", [[], np.empty((0, 3)), pd.DataFrame(np.empty((0, 3)))])
def test_no_rows_give_empty_answers(empty):
    X, y, _ = problem()
    X[:, 0] = np.arange(80) % 4 + 1
    functions = variance.Power(0), variance.PowerOfMean(), variance.ByGroup(0)
    feasible = [fastwls.fit_feasible(X, y, intercept=True, variance=function) for function in functions]
    for res in (fit(X, y, cov_type="HC1"), fit(X, y, transform="log"), *feasible):
        assert res.predict(empty).shape == (0,)
        assert res.mean_interval(empty, kind="median").shape == res.prediction_interval(empty).shape == (0, 2)


@pytest.mark.parametrize("method", ["predict", "mean_interval", "prediction_interval"])
@pytest.mark.parametrize("column", [1, 3])
@pytest.mark.parametrize(("value", "words"), [(np.nan, "missing"), (np.inf, "inf")])
def test_a_bad_value_in_new_rows_is_named(method, column, value, words):
    X, y, _ = problem()
    X = np.c_[X, X[:, 0]]
    with pytest.warns(fastwls.FitWarning, match="dropped"):
        res = fit(X, y).detach()
    X[5, column] = value
    with pytest.raises(ValueError, match=f"column {column}.*{words}.*row 5"):
        getattr(res, method)(X)


def test_after_dropping_missing_values_new_ones_give_nan():
    X, y, w = problem()
    X[2, 1] = w[4] = np.nan
    res, absent = fit(X, y, w, missing="drop", transform="log"), np.isin(np.arange(80), [2, 4])
    assert_array_equal(np.isnan(res.predict(X, weights=w)), absent)
    assert_array_equal(np.isnan(res.detach().prediction_interval(X, weights=w)).T, [absent, absent])
    assert np.isnan(res.predict(np.ma.masked_all((1, 3)), kind="median")).all()
    X[9, 0] = np.inf
    with pytest.raises(ValueError, match="inf in row 9"):
        res.predict(X, weights=w)


@pytest.mark.parametrize("value", [0, -1, np.inf, np.nan])
def test_a_bad_new_weight_is_named(value):
    X, y, w = problem()
    with pytest.raises(ValueError, match=r"weights has .* row 1"):
        fit(X, y, w).prediction_interval(X[:3], weights=[1, value, 1])


def test_weights_are_required_only_where_they_are_precisions():
    X, y, w = problem()
    with pytest.raises(ValueError, match="needs the new rows' weights"):
        fit(X, y, w).prediction_interval(X)
    with pytest.raises(ValueError, match="2 rows, but X has 80"):
        fit(X, y, w).predict(X, weights=[1, 2])
    survey = fit(X, y, w, weight_type="sampling")
    assert_allclose(survey.prediction_interval(X), fit(X, y, 1000 * w, weight_type="sampling").prediction_interval(X))
    with pytest.raises(ValueError, match="say nothing"):
        survey.prediction_interval(X, weights=w)


def test_frames_match_by_name_and_weights_by_index():
    X, y, w = problem()
    frame, w = pd.DataFrame(X, columns=list("abc")), pd.Series(w)
    res = fit(frame, y, w)
    shuffled = frame[list("cab")].assign(note="text")
    assert_array_equal(res.prediction_interval(shuffled, weights=w), res.prediction_interval(X, weights=w.to_numpy()))
    with pytest.raises(ValueError, match="index of weights"):
        res.prediction_interval(frame, weights=w[::-1])


def test_a_row_that_a_dropped_column_would_affect_warns():
    X, y, _ = problem()
    X = np.c_[X, X[:, 0] + 2 * X[:, 1] + 1]
    with pytest.warns(fastwls.FitWarning):
        res = fit(X, y)
    assert_allclose(res.predict(X), res.fittedvalues)
    with pytest.warns(fastwls.FitWarning, match="rows 1 depend"):
        res.predict(X[:2] + np.array([[0, 0, 0, 0], [0, 0, 0, 1e-6]]))


def test_bad_options_are_refused():
    X, y, _ = problem()
    with pytest.raises(ValueError, match="kind must be"):
        fit(X, y).predict(X, kind="mode")
    with pytest.raises(ValueError, match="alpha"):
        fit(X, y).prediction_interval(X, alpha=95)


@pytest.mark.parametrize("row", [0, 20_000, 39_998])
@pytest.mark.parametrize("method", ["predict", "mean_interval"])
def test_one_bad_value_among_many_new_rows_is_found(isa, row, method):
    new = problem(39_999)[0]
    new[row, 1] = np.inf
    with pytest.raises(ValueError, match=f"column 1, has the value inf in row {row}"):
        getattr(fit(*problem()), method)(new)


def test_a_plain_matrix_predicts_as_its_columns_do(isa):
    res, new = fit(*problem()), problem(5003)[0]
    assert_array_equal(res.predict(new), res.predict(pd.DataFrame(new)))
    assert_allclose(res.mean_interval(new).mean(1), res.predict(new), rtol=1e-14)


def test_an_infinite_new_value_is_refused_before_its_degrees_of_freedom_are_sought():
    res = fit(*problem(80, 1), cov_type=fastwls.Cluster(np.arange(80) % 9, kind="CR2"))
    with pytest.raises(ValueError, match="has the value inf"):
        res.mean_interval([[np.inf]])
