import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from streaming_support import DESIGNS, assert_same_fit, design, pieces, polynomial
from support import HC_TYPES, problem, twin, with_constant

import fastwls
from fastwls import fit_chunks
from fastwls._engine.raw import copy_rows, fingerprint
from fastwls._input.read import read_rows


def assert_like_fit(cuts, X, y, w, rtol=1e-10, **options):
    return assert_same_fit(
        lambda: fit_chunks(lambda: pieces(cuts, X, y, w), **options), lambda: fastwls.fit(X, y, w, **options), rtol
    )


def assert_like_cluster(chunks, X, y, w, ids, kind="CR1", **options):
    return assert_same_fit(
        lambda: fit_chunks(lambda: chunks, cov_type=kind, **options),
        lambda: fastwls.fit(X, y, w, cov_type=fastwls.Cluster(ids, kind=kind), **options),
    )


def in_turn(*passes):
    """A source that gives each of these in turn."""
    return iter(passes).__next__


@pytest.mark.parametrize("cov_type", HC_TYPES)
def test_matches_numpy(cov_type):
    X, y, w = problem(900)
    X[700] *= 6  # so that HC5 depends on the largest leverage, which is in another chunk than most rows
    res = fit_chunks(lambda: pieces([0, 1, 400], X, y, w), intercept=True, cov_type=cov_type.lower())
    assert_allclose(res.cov_params(), twin(with_constant(X), y, w, cov_type)[1], rtol=1e-9)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
@pytest.mark.parametrize("rows", [50, 700])
@pytest.mark.parametrize("name", DESIGNS)
def test_matches_fit(name, rows, cov_type):
    X, y, w, intercept = design(name)
    assert_like_fit(rows, X, y, w, intercept=intercept, cov_type=cov_type)


@pytest.mark.parametrize("rows", [10, 700])
def test_refinement_reaches_fit_on_a_sorted_polynomial(rows, isa):
    assert_like_fit(rows, *polynomial(), rtol=1e-12, cov_type="HC3")


@pytest.mark.parametrize("weight_type", ["precision", "frequency", "sampling"])
@pytest.mark.parametrize("cov_type", [None, "HC1", "HC5"])
def test_weight_types_with_deleted_rows(weight_type, cov_type, rng):
    X, y, _ = problem(1000)
    w = rng.integers(0, 4, len(y))
    w[:300], X[:350, 1], y[900] = 0, np.nan, np.nan
    assert_like_fit(300, X, y, w, intercept=True, weight_type=weight_type, cov_type=cov_type, missing="drop")


def test_rows_of_leverage_one_are_named_by_their_place_in_the_whole():
    X, y, w = problem(1000)
    X = np.column_stack([X, np.eye(1000)[:, 95::100]])
    res = assert_like_fit(300, X, y, w, intercept=True, cov_type="HC3")
    assert np.isnan(res.bse).sum() == 10


def test_a_sandwich_that_would_cancel_is_summed_from_the_rows(rng):
    group = np.arange(1000) % 2
    y = 1 + group + rng.normal(size=1000) * np.where(group, 1, 1e-7)
    res = assert_like_fit(300, group, y, None, rtol=1e-8, intercept=True, cov_type="HC1")
    assert_allclose(res.bse[0], y[::2].std(ddof=1) / np.sqrt(500), rtol=1e-7)


def test_no_degrees_of_freedom():
    X, y, w = problem(4)
    with pytest.warns(fastwls.FitWarning, match="No residual degrees of freedom"):
        res = fit_chunks(lambda: pieces(1, X, y, w), intercept=True, cov_type="HC1")
    assert_allclose(res.predict(X), y)
    assert np.isnan(res.bse).all()


@given(st.lists(st.integers(0, 900), max_size=12), st.integers(5, 900), st.sampled_from(["CR0", "CR1"]))
def test_clusters_may_span_chunks(cuts, groups, kind):
    X, y, w = problem(900)
    ids = np.random.default_rng(groups).integers(0, groups, 900) * 1000
    assert_like_cluster(pieces(sorted(cuts), X, y, w, ids), X, y, w, ids, kind, intercept=True)


@pytest.mark.parametrize("name", ["timestamps", "dummy trap"])
@pytest.mark.parametrize("weight_type", ["frequency", "sampling"])
def test_clusters_on_hard_designs_and_without_weight(name, weight_type):
    X, y, w, intercept = design(name)
    w, ids = np.floor(w), np.arange(len(y)) % 41.0
    w[ids == 3] = w[:700] = 0
    ids[:700] = np.nan
    assert_like_cluster(pieces(700, X, y, w, ids), X, y, w, ids, intercept=intercept, weight_type=weight_type)


@pytest.mark.parametrize("weight_type", ["precision", "frequency"])
@pytest.mark.parametrize("numbers", [1, 1 << 20])
def test_cluster_dummies_get_nan_errors_as_in_fit(weight_type, numbers, monkeypatch):
    monkeypatch.setattr("fastwls._stream.clusters.GRAM_NUMBERS", numbers)
    X, y, w = problem(900)
    ids = np.arange(900) // 3 % 12
    ids[-5:] = 12
    X, w = np.column_stack([X, np.eye(13)[ids][:, [2, 7, 12]]]), np.ceil(w)
    options = {"intercept": True, "weight_type": weight_type}
    res = assert_like_cluster(pieces(200, X, y, w, ids), X, y, w, ids, **options)
    assert np.isnan(res.bse).tolist() == [False] * 4 + [True] * 3


def test_ids_that_turn_from_numbers_into_text_are_refused():
    X, y, w = problem()
    ids = np.arange(80) % 9
    with pytest.raises(TypeError, match="mixes ids"):
        fit_chunks(lambda: [(X, y, w, ids), (X, y, w, ids.astype(str))], intercept=True, cov_type="CR1")


def test_ids_are_matched_by_value_whatever_each_chunk_holds_them_in():
    X, y, w = problem(300)
    numbers = np.arange(300) % 30
    text = np.array([f"site {number}" for number in numbers])
    for ids, forms in [
        (numbers, [np.int8, np.float64, np.uint64]),
        (text, [list, pd.Categorical, lambda part: pd.Series(part, dtype="string")]),
        (numbers + 2**60, [np.int64, np.uint64, np.ndarray.tolist]),
        (numbers.astype("M8[D]"), [np.asarray, lambda part: part.astype("M8[ns]"), pd.Series]),
    ]:
        chunks = [(*chunk[:3], form(chunk[3])) for form, chunk in zip(forms, pieces(100, X, y, w, ids), strict=True)]
        assert_like_cluster(chunks, X, y, w, ids, intercept=True)


@pytest.mark.parametrize(("cov_type", "passes"), [("nonrobust", 1), ("HC3", 2), ("CR1", 2), ("HC5", 3)])
def test_an_easy_fit_makes_no_needless_pass(cov_type, passes):
    chunks, calls = pieces(300, *problem(900), np.arange(900) % 50), []
    fit_chunks(lambda: calls.append(1) or chunks, intercept=True, cov_type=cov_type)
    assert len(calls) == passes


def test_passes_may_cut_the_rows_differently_and_reuse_a_buffer():
    X, y, w = problem(1200)

    def refilled(rows):
        buffers = [array[:rows].copy() for array in (X, y, w)]
        for chunk in pieces(rows, X, y, w):
            for buffer, values in zip(buffers, chunk, strict=True):
                buffer[:] = values
            yield buffers

    res = fit_chunks(in_turn(refilled(4), refilled(600)), intercept=True, cov_type="HC2")
    assert_allclose(pickle.loads(pickle.dumps(res)).bse, fastwls.fit(X, y, w, intercept=True, cov_type="HC2").bse)


@pytest.mark.parametrize("cov_type", ["HC0", "HC5", "CR1"])
@pytest.mark.parametrize("rows", [10, 400])
def test_other_rows_in_a_later_pass_are_noticed(cov_type, rows):
    arrays = [*problem(800), np.arange(800) % 20]
    first = pieces(rows, *arrays)
    others = [[], first[:-1], first + first[:1], first[::-1]]
    for argument in range(3):
        for value in (np.nan, np.nextafter(arrays[argument][555], 0)):
            changed = [array.copy() for array in arrays]
            changed[argument][555] = value
            others.append(pieces(rows, *changed))
    for second in others:
        with pytest.raises(fastwls.DataChangedError, match="later pass"):
            fit_chunks(in_turn(first, second), intercept=True, cov_type=cov_type)


def test_a_spent_iterator_is_noticed_in_refinement():
    once = iter(pieces(700, *polynomial()))
    with pytest.raises(fastwls.DataChangedError, match="0 rows, after 3,000"):
        fit_chunks(lambda: once)


def test_an_error_of_the_source_passes_through_refinement():
    def failing():
        yield from pieces(700, *polynomial())[:2]
        raise OSError("the disk is gone")

    with pytest.raises(OSError, match=r"^the disk is gone$"):
        fit_chunks(in_turn(pieces(700, *polynomial()), failing()))


def test_bad_input_names_its_chunk():
    X, y, w = problem(90)
    ids, holed = np.arange(90.0) % 9, np.where(np.arange(90) == 64, np.nan, 1)
    for chunks, cov_type, error, message in [
        (pieces(30, X, y * holed, w), None, ValueError, "chunk 2: y has a missing value.* in row 4"),
        (pieces(30, X, y, w, ids * holed), "CR1", ValueError, "chunk 2: ids has a missing id in row 4"),
        ([(X, y, w, ids[:5])], "CR1", ValueError, "chunk 0: ids has 5 rows"),
        ([(X, y), (X[:, :2], y)], None, ValueError, "chunk 1: X has 2 columns"),
        ([(X[:0], y)], None, ValueError, "chunk 0: "),
        ([(X, y, w)], "CR1", ValueError, "needs cluster ids"),
        ([(X, y, w, ids)], None, ValueError, "cov_type is not set"),
        ([(X, y, w, 0 * ids)], "CR0", ValueError, "cluster"),
        ([X], None, TypeError, "chunk 0: a chunk must be a tuple"),
        ([], None, ValueError, "no rows"),
        ([], "CR2", ValueError, "need all the rows at once"),
        ([], fastwls.Cluster(ids), ValueError, r"not a Cluster.*\(X, y, weights, ids\)"),
    ]:
        with pytest.raises(error, match=message):
            fit_chunks(in_turn(chunks, chunks), intercept=True, cov_type=cov_type)
    with pytest.raises(TypeError, match="must be a function"):
        fit_chunks(iter([(X, y)]))


def test_progress_shows_a_bar_for_each_pass_only_if_asked(capsys):
    chunks = pieces(100, *problem(500))
    fit_chunks(lambda: chunks, intercept=True, cov_type="HC1")
    assert capsys.readouterr().err == ""
    fit_chunks(lambda: chunks, intercept=True, cov_type="HC1", progress=True)
    shown = capsys.readouterr().err
    assert "pass 1: 500 rows" in shown
    assert "pass 2: 100%" in shown


@given(st.integers(1, 300), st.sampled_from(["f8", "f4", "i2"]), st.booleans(), st.integers(0, 10**6))
def test_a_copied_chunk_has_the_values_and_fingerprint_of_its_rows(isa, n, dtype, weighted, origin):
    X, y, w = problem(n)
    rows, buffer = read_rows(X := X.astype(dtype), y, w if weighted else None), np.zeros((5, n + 9))
    assert copy_rows(rows, buffer, 4, origin) == fingerprint(rows, origin=origin)
    assert np.array_equal(buffer, np.pad(np.vstack([X.T, y, w**weighted]), [(0, 0), (4, 5)]))
    y[-1] = 1e60
    assert copy_rows(rows, buffer, 4, origin) is None
