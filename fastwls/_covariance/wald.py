"""Joint tests of linear restrictions, worked in the solution's orthonormal coordinates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # which imports scipy.special on first use

from fastwls._algebra import blas_lock
from fastwls._covariance.covariance import Covariance
from fastwls._covariance.restrictions import independent, read_restrictions
from fastwls._engine.blas import pivoted_triangle
from fastwls._engine.limits import PINNED_SHARE
from fastwls._engine.matrices import chi_squared, sandwich
from fastwls._engine.rows import Rows
from fastwls._engine.solution import Solution
from fastwls._types import Data, Floats

# A variance below this share of the terms that were added to find it is rounding noise.
SINGULAR = 1e-13


@dataclass(frozen=True)
class WaldTest:
    """An F test with `df` restrictions and `df_denom` degrees of freedom. If it is NaN, `reason` says why.

    Where `df_denom` is infinite, `df` times the statistic is chi-squared.
    """

    statistic: float
    pvalue: float
    df: int
    df_denom: float
    reason: str | None = None


def quadratic_form(contrasts: Floats, matrix: Floats, distance: Floats) -> tuple[float, float]:
    """How far the contrasts' covariance is from singular, and the squared distance in its metric."""
    terms = (np.abs(contrasts) * np.sqrt(np.maximum(matrix.diagonal(), 0))).sum(1)
    if not terms.all():
        return 0.0, np.nan
    with blas_lock:
        values, vectors = np.linalg.eigh(sandwich(contrasts / terms[:, None], matrix))
        along = (distance / terms) @ vectors
    return (values[0], float((along**2 / values).sum())) if values[0] > SINGULAR else (0.0, np.nan)


def obstacle(solution: Solution, covariance: Covariance, directions: Floats) -> str | None:
    """Why these directions cannot be tested, if they cannot."""
    if len(directions) == 0:
        return "there is no restriction to test"
    if not np.isfinite(covariance.full_meat(solution)).all():
        return "no residual degrees of freedom are left"
    if solution.exact and common_degrees(solution, covariance) != np.inf:
        return "the fit is exact, so there is no error to compare with"
    if covariance.undefined is not None and sandwich(directions, covariance.undefined).trace() > PINNED_SHARE:
        return "the restrictions involve coefficients whose errors are undefined"
    return None


def common_degrees(solution: Solution, covariance: Covariance) -> float:
    """The denominator's degrees of freedom. CR2 has none that hold for every test."""
    df = covariance.degrees(solution) if covariance.overall_df is None else np.nan
    return float(np.fmin.reduce(df) if isinstance(df, np.ndarray) else df)


def verdict(chi2: float, count: int, df: float) -> WaldTest:
    special = scipy.special
    pvalue = special.chdtrc(float(count), chi2) if df == np.inf else special.fdtrc(float(count), df, chi2 / count)
    return WaldTest(chi2 / count, float(pvalue), count, df)


def plain_test(
    solution: Solution, covariance: Covariance, R: Floats, point: Floats, q: Floats, A: Floats | None = None
) -> WaldTest | None:
    """The test of R point = q by its textbook formula, unless that loses digits or the fit has a flaw."""
    df = common_degrees(solution, covariance)
    if not (solution.regular and df > 0 and covariance.undefined is None and covariance.direct is None):
        return None
    chi2 = chi_squared(R, point, q, A, covariance.full_meat(solution))
    return verdict(chi2, len(R), df) if chi2 >= 0 else None


def judge(
    solution: Solution,
    covariance: Covariance,
    directions: Floats,
    distance: Floats,
    hotelling: Callable[[], float] | None = None,
    rival: tuple[float, float] = (0.0, np.nan),
) -> WaldTest:
    """Test that the coordinates along these orthonormal rows, found at `distance`, are zero.

    Under CR2, `hotelling` finds the degrees of freedom. `rival` is the quadratic form by another route.
    """
    count, df = len(directions), common_degrees(solution, covariance)
    if reason := obstacle(solution, covariance, directions):
        return WaldTest(np.nan, np.nan, count, df, reason)
    margin, chi2 = max(quadratic_form(directions, covariance.full_meat(solution), distance), rival)
    if not margin:
        return WaldTest(np.nan, np.nan, count, df, "the covariance of the restrictions is singular")
    if hotelling is not None and covariance.overall_df is not None:
        if np.isnan(wishart := hotelling()):
            return WaldTest(np.nan, np.nan, count, df, "under CR2 it is slow for a fit this large, so ask wald_test")
        df = wishart - count + 1
        chi2 *= df / wishart
    if not df > 0:
        return WaldTest(np.nan, np.nan, count, np.nan, "too few clusters are left for so many coefficients")
    return verdict(chi2, count, df)


def slope_directions(solution: Solution) -> Floats:
    """Orthonormal rows that span the model apart from its constant."""
    kept = solution.in_coordinates("kept") != 0
    directions = np.eye(solution.size)[kept]
    if not solution.centred:
        return directions
    if solution.start == 0:
        return directions[1:]
    with blas_lock:
        return np.linalg.qr(solution.in_coordinates("ones")[kept, None], mode="complete")[0].T[1:] @ directions


def overall_test(solution: Solution, covariance: Covariance) -> WaldTest:
    """The test that nothing but a constant is needed."""
    return zero_test(solution, covariance, slope_directions(solution), lambda: covariance.overall_df or np.nan)


def zero_test(
    solution: Solution, covariance: Covariance, directions: Floats, hotelling: Callable[[], float]
) -> WaldTest:
    """The test that the effects along these orthonormal rows are zero."""
    effects = solution.in_coordinates("effects")
    return plain_test(solution, covariance, directions, effects, np.zeros(len(directions))) or judge(
        solution, covariance, directions, (directions * effects).sum(1), hotelling
    )


def wald_test(
    solution: Solution, covariance: Covariance, rows: Rows | None, names: Sequence[str], R: Data, q: Data
) -> WaldTest:
    """The test of R b = q. `rows` are the fitted ones, unless the result is detached."""
    (R, q), A = read_restrictions(R, q, names), solution.coefficient_map()
    if test := plain_test(solution, covariance, R, solution.params, q, A):
        return test
    R, q = independent(R, q)
    if test := plain_test(solution, covariance, R, solution.params, q, A):
        return test
    dropped = np.isnan(solution.params)
    if len(R) == 0 or R[:, dropped].any():
        reason = "the restrictions involve columns that were dropped" if len(R) else "there is no restriction to test"
        return WaldTest(np.nan, np.nan, len(R), common_degrees(solution, covariance), reason)
    params, rival = np.where(dropped, 0, solution.params), (0.0, np.nan)
    directions, distance = in_coordinates(solution, A, params, R, q)
    if covariance.direct is not None:
        rival = quadratic_form(R, covariance.direct, (R * params).sum(1) - q)

    return judge(
        solution, covariance, directions, distance, hotelling_of(solution, covariance, rows, directions), rival
    )


def trailing_test(solution: Solution, covariance: Covariance, rows: Rows, count: int) -> WaldTest:
    """The test that the last coefficients are 0. If none of them is a constant's or dropped, so are their effects."""
    directions = np.eye(count, solution.size, solution.size - count)
    return zero_test(solution, covariance, directions, hotelling_of(solution, covariance, rows, directions))


def hotelling_of(
    solution: Solution, covariance: Covariance, rows: Rows | None, directions: Floats
) -> Callable[[], float]:
    return lambda: float(covariance.contrast_degrees(solution, rows, directions[None])[0])


def in_coordinates(solution: Solution, A: Floats, params: Floats, R: Floats, q: Floats) -> tuple[Floats, Floats]:
    """Orthonormal rows that span the restrictions, and the distance from the hypothesis along each."""
    effects, offset = solution.in_coordinates("effects"), np.zeros(solution.size)
    if solution.start == 0:
        shift = solution.arrays()["shift"]
        offset[max(solution.constant, 0)] = shift[-2] / shift[-1]
    with blas_lock:
        # Eliminate the coefficients with the largest errors first, lest they swamp the others in every row of R A.
        exponents = np.frexp(np.abs(A).max(1))[1]
        pivots = pivoted_triangle(scaled := np.ldexp(R, exponents))[1]
        rotation, reduced = np.linalg.qr(scaled[:, pivots])
        R, q = np.ldexp(reduced[:, np.argsort(pivots)], -exponents), q @ rotation
        # A is triangular. Working from its last row and column keeps its zeros exact, so that
        # restrictions on nearly collinear columns lose nothing.
        contrasts = (R @ A)[:, ::-1]
        order = np.argsort(-(contrasts[:, ::-1] != 0).argmax(1), kind="stable")
        basis, triangle = np.linalg.qr(contrasts[order].T)
        directions, R, q = basis.T[:, ::-1], R[order], q[order]
        inverse = np.linalg.inv(triangle).T
        # The distance follows from the coefficients or from the effects: take the sum with the smaller terms.
        rest = q - R @ offset
        by_effects = np.abs(directions) @ np.abs(effects) + np.abs(inverse) @ np.abs(rest)
        by_params = np.abs(inverse) @ (np.abs(R) @ np.abs(params))
        distance = np.where(by_effects < by_params, directions @ effects - inverse @ rest, inverse @ (R @ params - q))
    return directions, distance
