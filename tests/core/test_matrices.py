"""The p by p kernels, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastwls._engine import matrices
from fastwls._engine.limits import WIDEST_JACOBI

seeds = st.integers(0, 999)


def grams(count, size, rank, seed):
    roots = np.random.default_rng(seed).normal(size=(count, rank, size))
    return roots.mT @ roots


@given(st.integers(0, 5), st.integers(1, 70), seeds)
def test_sandwich_is_the_product_and_symmetric(count, size, seed):
    outer, meat = np.random.default_rng(seed).normal(size=(size, count)).T, grams(1, size, size, seed)[0]
    result = matrices.sandwich(outer, meat)
    assert_allclose(result, outer @ meat @ outer.T, atol=1e-10)
    assert_array_equal(result, result.T)


@given(st.integers(1, 70), seeds)
def test_exceeds_brackets_the_least_eigenvalue(size, seed):
    meat = grams(1, size, size + 3, seed)[0]
    least = np.linalg.eigvalsh(meat)[0]
    assert matrices.exceeds(meat, 0.999 * least)
    assert not matrices.exceeds(meat, 1.001 * least)


@given(
    st.integers(1, 20), st.integers(1, WIDEST_JACOBI), st.integers(0, 20), st.sampled_from([1e-200, 1, 1e200]), seeds
)
def test_eigenvectors_rebuild_their_matrices(isa, count, size, rank, scale, seed):
    stack = grams(count, size, rank, seed)
    values = matrices.diagonalise(vectors := stack * scale, 2) / scale
    tolerance = 1e-14 * max(np.trace(stack, axis1=1, axis2=2).max(), 1)
    assert_allclose(np.sort(values), np.linalg.eigvalsh(stack), rtol=0, atol=tolerance)
    assert_allclose(vectors.mT * values[:, None] @ vectors, stack, rtol=0, atol=tolerance)
    assert_allclose(vectors @ vectors.mT, np.broadcast_to(np.eye(size), stack.shape), atol=1e-14)


def test_a_matrix_does_not_depend_on_its_neighbours_or_the_threads(isa):
    stack = grams(3000, 5, 7, 0)
    stack[1::3] = np.eye(5)
    values = matrices.diagonalise(vectors := stack.copy(), 3)
    for k in (0, 1, 2999):
        assert_array_equal(matrices.diagonalise(alone := stack[k : k + 1].copy(), 1)[0], values[k])
        assert_array_equal(alone[0], vectors[k])


@given(st.integers(1, 3), st.booleans(), seeds)
def test_chi_squared_is_the_quadratic_form(count, mapped, seed):
    rng, meat = np.random.default_rng(seed), grams(1, 9, 40, seed)[0]
    R, point, q = rng.normal(size=(count, 9)), rng.normal(size=9), rng.normal(50, 1, count)
    A = np.eye(9) + 0.1 * mapped * rng.normal(size=(9, 9))
    distance = R @ point - q
    expected = distance @ np.linalg.solve(R @ A @ meat @ A.T @ R.T, distance)
    assert_allclose(matrices.chi_squared(R, point, q, A if mapped else None, meat), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("R", "point", "q"),
    [
        ([[1, 0], [1, 1e-5]], [1, 1], [0, 0]),
        ([[1, 0], [2, 0]], [1, 1], [0, 0]),
        ([[1, -1]], [1e9 + 1, 1e9], [0]),
        ([[1e-200, 0]], [1, 1], [0]),
        ([[0, 0]], [1, 1], [0]),
    ],
    ids=["nearly redundant", "redundant", "cancelling distance", "underflow", "zero"],
)
def test_chi_squared_declines_what_would_lose_digits(R, point, q):
    assert np.isnan(matrices.chi_squared(R, point, q, None, np.eye(2)))
