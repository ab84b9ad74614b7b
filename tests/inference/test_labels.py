import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import problem

import fastwls
from fastwls._input.labels import NESTING_SAMPLE, cross, encode

TEXT_HOLDERS = {
    "list": list,
    "objects": lambda v: np.array(v, object),
    "NumPy strings": lambda v: np.array(v, np.dtypes.StringDType(na_object=None)),
    "masked": lambda v: np.ma.masked_array([item or "" for item in v], [item is None for item in v]),
    "pandas objects": lambda v: pd.Series(v, dtype=object),
    "pandas strings": lambda v: pd.Series(v, dtype="string"),
    "pandas on Arrow": lambda v: pd.Series(v, dtype=pd.ArrowDtype(pa.string())),
    "pandas categories": lambda v: pd.Series(v, dtype=pd.CategoricalDtype(["zz", "unused", "b", "a", "é", ""])),
    "pandas Categorical": pd.Categorical,
    "pandas Index": lambda v: pd.Index(v, dtype="string"),
    "pandas frame": lambda v: pd.DataFrame({"id": v}),
    "polars strings": lambda v: pl.Series(v, dtype=pl.String),
    "polars categories": lambda v: pl.Series(v, dtype=pl.Categorical),
    "polars Enum": lambda v: pl.Series(v, dtype=pl.Enum(["zz", "unused", "b", "a", "é", ""])),
    "polars frame": lambda v: pl.DataFrame({"id": v}, {"id": pl.String}),
    "Arrow": lambda v: pa.array(v, pa.string()),
    "Arrow chunks": lambda v: pa.chunked_array([v[:2], v[2:]], pa.large_string()),
    "Arrow dictionaries": lambda v: pa.chunked_array(
        [pa.array(part, pa.string()).dictionary_encode() for part in (v[:2], v[2:])]
    ),
    "Arrow with a null entry": lambda v: pa.array(v, pa.string()).dictionary_encode(null_encoding="encode"),
}
INTEGER_HOLDERS = {
    "list": list,
    "masked": lambda v: np.ma.masked_array([item or 0 for item in v], [item is None for item in v]),
    "pandas": lambda v: pd.Series(v, dtype="Int64"),
    "pandas array": lambda v: pd.array(v, dtype="Int64"),
    "pandas Index": lambda v: pd.Index(v, dtype="Int64"),
    "pandas categories": lambda v: pd.Series(v, dtype="Int64").astype("category"),
    "polars": lambda v: pl.Series(v, dtype=pl.Int64),
    "Arrow": lambda v: pa.array(v, pa.int64()),
    "Arrow chunks": lambda v: pa.chunked_array([v[:2], v[2:]], pa.int64()),
}


def assert_decodes(ids, values, ordered):
    labels = encode(ids, "ids", ordered)
    keys, absent = labels.keys.tolist(), [False] * len(values) if labels.absent is None else labels.absent
    assert labels.codes.dtype == np.int32
    assert (keys if ordered else sorted(keys)) == sorted(set(values) - {None})
    assert [None if gone else keys[code] for code, gone in zip(labels.codes, absent, strict=True)] == values


@pytest.mark.parametrize("holder", TEXT_HOLDERS)
@given(st.lists(st.sampled_from(["b", "a", "zz", "é", "", None]), min_size=1), st.booleans())
def test_text_in_any_container(holder, values, ordered):
    assert_decodes(TEXT_HOLDERS[holder](values), values, ordered)


@pytest.mark.parametrize("holder", INTEGER_HOLDERS)
@given(st.lists(st.sampled_from([-2, 0, 1, 2**62, 2**62 + 1, None]), min_size=1), st.booleans())
def test_integers_stay_exact_beside_nulls(holder, values, ordered):
    assert_decodes(INTEGER_HOLDERS[holder](values), values, ordered)


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i4", "u8", "f4", "?", "U3", "S3", "M8[D]"])
def test_numpy_dtypes_agree_with_unique(dtype, rng):
    values = rng.integers(-128, 128, 6000).astype(dtype)[::2]
    labels, (keys, codes) = encode(values, "ids"), np.unique(values, return_inverse=True)
    assert (labels.keys == keys).all()
    assert (labels.codes == codes).all()


def test_floats_and_dates():
    assert_decodes(np.array([0.0, np.nan, -0.0, 1.5]), [0.0, None, 0.0, 1.5], True)
    assert_decodes(["a", float("nan"), pd.NA, pd.NaT, "nan"], ["a", None, None, None, "nan"], True)
    assert_decodes([2**63 + 1, 2**63, -1], [2**63 + 1, 2**63, -1], True)
    days = [datetime.date(2020, 1, 2), None, datetime.date(2019, 1, 1)]
    for ids in (days, pl.Series(days), np.array(days, "M8[D]")):
        assert_decodes(ids, days, True)
    labels = encode(pd.Series(pd.to_datetime(days, utc=True)), "ids")
    assert (labels.codes.tolist(), labels.absent.tolist()) == ([1, 0, 0], [False, True, False])


@pytest.mark.parametrize("ordered", [False, True])
def test_a_number_beside_its_text_is_refused(ordered):
    with pytest.raises(TypeError, match="firm mixes ids"):
        encode([1, "1"], "firm", ordered)


def test_pairs_beyond_32_bits_stay_distinct(rng):
    first, second = (encode(rng.permutation(70_000), "ids") for _ in range(2))
    pairs = cross(first, second)
    assert (pairs.keys[pairs.codes] == first.codes.astype(int) * 70_000 + second.codes).all()


def variance_by(labels):
    X, y, _ = problem()
    return fastwls.fit_feasible(X, y, intercept=True, variance=fastwls.variance.ByGroup(labels)).variance


DAYS = [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)] * 40


@pytest.mark.parametrize("days", [DAYS, np.array(DAYS, "M8[ns]"), pl.Series(DAYS)], ids=["list", "NumPy", "polars"])
def test_a_date_finds_its_group_variance_however_it_is_written(days):
    fitted, day = variance_by(days), np.datetime64("2020-01-02")
    for label in (DAYS[1], datetime.datetime(2020, 1, 2), pd.Timestamp(day), day, np.array(day)):
        assert fitted.weights_at(label) == 1 / fitted.variances[1]
    with pytest.raises(ValueError, match="label 2020-01-09"):
        fitted.weights_at(np.array(["2020-01-09"], "M8[ns]"))
    with pytest.raises(ValueError, match="no variance was fitted"):
        fitted.weights_at(pd.Timestamp(day) + pd.Timedelta(1, "ns"))


def test_a_duration_finds_its_group_variance():
    fitted = variance_by(np.array([1, 2] * 40, "m8[D]").astype("m8[ns]"))
    assert (fitted.weights_at([datetime.timedelta(2), pd.Timedelta(days=1)]) == 1 / fitted.variances[::-1]).all()


@pytest.mark.parametrize("stray", [None, 3, -1])
def test_crossed_ids_are_their_pairs_whether_nested_or_nearly(stray, rng):
    inner = rng.integers(0, 300, 3 * NESTING_SAMPLE)
    outer = inner % 7
    if stray is not None:
        outer[stray] += 1
    first, second = encode(outer, "ids"), encode(inner, "ids")
    pairs = cross(first, second)
    assert np.array_equal(pairs.keys[pairs.codes], first.codes * len(second.keys) + second.codes)
    assert len(pairs.keys) == 300 + (stray is not None)


@given(st.integers(1, 300), st.integers(1, 12), st.integers(1, 12), st.integers(0, 99))
def test_every_pair_that_occurs_has_one_code(n, firsts, seconds, seed):
    rng = np.random.default_rng(seed)
    first, second = encode(rng.integers(0, firsts, n), "ids"), encode(rng.integers(0, seconds, n), "ids")
    pairs, expected = cross(first, second), first.codes * len(second.keys) + second.codes
    assert np.array_equal(pairs.keys[pairs.codes], expected)
    assert np.array_equal(np.sort(pairs.keys), np.unique(expected))
