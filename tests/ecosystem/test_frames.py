"""Frames and columns of pandas, polars and Arrow give what plain arrays give."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import problem

import fastwls


def in_chunks(columns):
    table = pa.table(columns)
    return pa.concat_tables([table[:3], table[3:3], table[3:]])


TABLES = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "objects": lambda columns: pd.DataFrame(columns, dtype=object).fillna(pd.NA),
    "arrow-backed": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars chunks": lambda columns: pl.from_arrow(in_chunks(columns), rechunk=False),
    "arrow": pa.table,
    "arrow chunks": in_chunks,
    "record batch": pa.record_batch,
}


def floats(values):
    return np.array([np.nan if value is None else float(value) for value in values])


@pytest.mark.parametrize("table", TABLES)
@given(
    st.lists(st.tuples(st.sampled_from(["real", "count", "flag", "price", "y", "w"]), st.integers(0, 79)), max_size=9)
)
def test_columns_of_any_dtype_with_nulls_anywhere(table, nulls):
    X, y, w = problem(80, 4)
    columns = {
        "real": X[:, 0].tolist(),
        "count": (X[:, 1] * 2**55).astype(int).tolist(),
        "flag": (X[:, 2] > 3).tolist(),
        "price": [Decimal(f"{value:.2f}") for value in X[:, 3]],
        "y": y.tolist(),
        "w": w.tolist(),
    }
    for name, row in nulls:
        columns[name][row] = None
    *design, y, w = map(floats, columns.values())
    expected = fastwls.fit(np.column_stack(design), y, w, intercept=True, missing="drop")
    whole, frame = TABLES[table](columns), TABLES[table](dict(list(columns.items())[:4]))
    res = fastwls.fit(frame, whole["y"], whole["w"], intercept=True, missing="drop")
    assert res.names == ("Intercept", "real", "count", "flag", "price")
    assert_allclose(res.params, expected.params, 1e-12)
    assert_allclose(res.predict(TABLES[table](dict(reversed(columns.items())))), expected.fittedvalues, 1e-12)
    if nulls:
        with pytest.raises(ValueError, match="missing value"):
            fastwls.fit(frame, whole["y"], whole["w"], intercept=True)


@pytest.mark.parametrize("table", ["pandas", "nullable", "arrow-backed", "polars", "arrow", "record batch"])
def test_float64_is_read_in_place(table):
    X, y, _ = problem()
    frame, response = TABLES[table]({"a": X[:, 0].copy(), "b": X[:, 1].copy()}), TABLES[table]({"y": y})["y"]
    rows = fastwls.fit(frame, response, intercept=True)._rows
    for read, held in zip((*rows.X, rows.y), (frame["a"], frame["b"], response), strict=True):
        assert np.shares_memory(read, held.to_numpy())


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([1, 2, 4], dtype=pl.Int128),
        pd.Series([1, 2, 4], dtype="float16"),
        pd.Series([1, 2, 4], dtype="Sparse[float]"),
        pd.Index([1, 2, 4]),
        pd.array([1, 2, 4]),
        pa.array([0, 1, 2, 4], pa.uint8())[1:],
    ],
)
def test_unusual_columns(column):
    assert_array_equal(fastwls.kernels.gram(column), [[21]])


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("1.5", "text: .*fit_formula"),
        (datetime.date(2020, 1, 1), "dates.*seconds"),
        (datetime.datetime(2020, 1, 1), "dates or times"),
        (datetime.timedelta(1), "dates or times"),
        ([1.0], "real numbers"),
    ],
)
def test_a_column_that_is_not_numbers_is_named(table, value, message):
    with pytest.raises(TypeError, match=f"column 'odd' of X .*{message}"):
        fastwls.fit(table({"x": [1.0, 2, 3], "odd": [value] * 3}), [1, 2, 4])


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pd.Series([1.0, 2, 3], dtype="category"), "categories"),
        (pa.array([1.0, 2, 3]).dictionary_encode(), "categories"),
        (pd.Series([1, 2, 3j]), "complex"),
        (pd.Series([1, 2, "3"]), "text"),
    ],
)
def test_nothing_is_coerced_to_a_number(column, message):
    with pytest.raises(TypeError, match=f"y (holds|is) {message}"):
        fastwls.fit([1, 2, 4], column, intercept=True)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(np.eye(2), columns=["a", "a"]),
        pd.DataFrame(np.eye(2), columns=[1, "1"]),
        pa.table([[1, 0], [0, 1]], names=["a", "a"]),
    ],
)
def test_repeated_names_are_refused(frame):
    with pytest.raises(ValueError, match=r"repeats .*column name"):
        fastwls.fit(frame, [1, 2])


@pytest.mark.parametrize("names", [[2, 0, 1], [("a", 1), ("a", 2), ("b", 1)], [0.5, "x", 7]])
@pytest.mark.parametrize("dtype", [float, int])
def test_names_that_are_not_text_match_by_name(names, dtype):
    X, y, _ = problem()
    frame = pd.DataFrame((10 * X).astype(dtype), columns=pd.Index(names))
    res = fastwls.fit(frame, y, intercept=True)
    assert res.names[1:] == tuple(map(str, names))
    assert_allclose(res.params, fastwls.fit(frame.to_numpy(), y, intercept=True).params)
    assert_allclose(res.predict(frame.iloc[:, ::-1]), res.fittedvalues)


def test_prediction_skips_other_columns_and_names_absent_ones():
    X, y, _ = problem()
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    res = fastwls.fit(frame, y, intercept=True)
    assert_allclose(res.predict(frame.assign(note="text")), res.fittedvalues)
    with pytest.raises(ValueError, match="lacks columns that the fit had: 'b'"):
        res.predict(frame.drop(columns="b"))


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y, other: fastwls.fit(X, other, intercept=True),
        lambda X, y, other: fastwls.fit(X.to_numpy(), y, other, intercept=True),
        lambda X, y, other: fastwls.fit(X, y, intercept=True, cov_type=fastwls.Cluster(other.round())),
        lambda X, y, other: fastwls.fit(X, y, intercept=True, cov_type=fastwls.KnownVariance(other)),
        lambda X, y, other: fastwls.fit_groups(X, y, groups=other.round(), intercept=True),
        lambda X, y, other: fastwls.fit_rolling(X, y, other, window=9, intercept=True),
        lambda X, y, other: fastwls.fit_batch(X, y, other, intercept=True),
        lambda X, y, other: fastwls.fit_feasible(X, y, variance=fastwls.variance.Power(other), intercept=True),
        lambda X, y, other: fastwls.boxcox(X, other, intercept=True),
        lambda X, y, other: fastwls.Accumulator(intercept=True).update(X, y, other),
        lambda X, y, other: fastwls.kernels.gram(X, other),
        lambda X, y, other: fastwls.diagnostics.breusch_pagan(fastwls.fit(X, y, intercept=True), other),
        lambda X, y, other: fastwls.sklearn.WLSRegressor().fit(X, other),
        lambda X, y, other: fastwls.sklearn.WLSRegressor().fit(X.to_numpy(), y, other),
    ],
)
def test_every_entry_point_refuses_a_reordered_series(call):
    X, y, w = problem()
    with pytest.raises(ValueError, match="index"):
        call(pd.DataFrame(X), pd.Series(y), pd.Series(w).sort_values())


@pytest.mark.parametrize("lazy", [pl.LazyFrame({"x": [1, 2]}), pa.table({"x": [1, 2]}).to_reader()])
def test_a_lazy_frame_is_refused(lazy):
    with pytest.raises(TypeError, match="collect it"):
        fastwls.fit(lazy, [1, 2])


@pytest.mark.parametrize("library", [pd, pl])
def test_a_named_series_must_be_the_fitted_column(library):
    frame = library.DataFrame({"wind": [1.0, 2, 4], "heat": [3.0, 1, 2]})
    res = fastwls.fit(frame["wind"], [1, 3, 4], intercept=True)
    assert_allclose(res.predict(library.Series([1.0, 2, 4])), res.predict(frame["wind"]))
    with pytest.raises(ValueError, match="column 'heat', but the fit had 'wind'"):
        res.predict(frame["heat"])
    with pytest.raises(TypeError, match="make a data frame"):
        res.predict({"wind": [1.0]})


def wide(**more):
    X = problem(40, 5)[0]
    return pd.DataFrame(X, columns=list("abcde"), copy=False).assign(**more)


PANDAS_LAYOUTS = {
    "one block": wide,
    "some rows": lambda: pd.concat([wide(), wide()], ignore_index=True)[:40],
    "reversed": lambda: wide().iloc[:, ::-1],
    "one replaced": lambda: wide(c=np.arange(40.0) ** 2),
    "a flag in its place": lambda: wide(c=np.arange(40) % 3 == 0),
    "apart": lambda: pd.DataFrame({name: column.to_numpy().copy() for name, column in wide().items()}, copy=False),
}


@pytest.mark.parametrize("make", PANDAS_LAYOUTS.values(), ids=PANDAS_LAYOUTS)
def test_a_short_pandas_frame_is_read_in_place_however_it_is_held(make):
    frame, y = make(), problem(40, 5)[1]
    res = fastwls.fit(frame, y, intercept=True)
    assert_array_equal(res.params, fastwls.fit(frame.to_numpy(float), y, intercept=True).params)
    assert all(np.shares_memory(read, frame[name].to_numpy()) for read, name in zip(res._rows.X, frame, strict=True))


def test_a_category_among_the_columns_of_one_block_is_refused():
    with pytest.raises(TypeError, match="column 'c' of X holds categories"):
        fastwls.fit(wide(c=pd.Categorical(np.arange(40) % 3)), problem(40, 5)[1], intercept=True)


def test_keys_that_pandas_takes_for_one_are_refused():
    X, y, _ = problem()
    fastwls.fit(pd.DataFrame(X), y, intercept=True)
    with pytest.raises(ValueError, match="repeats the column names '1'"):
        fastwls.fit(pd.DataFrame(X, columns=[1, 1.0, "b"]), y, intercept=True)
