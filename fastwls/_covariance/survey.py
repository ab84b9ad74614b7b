"""Stratified samples. With t the summed scores of a unit, and n_h units in stratum h, the meat is

sum over h of n_h / (n_h - 1) * sum over its units of (t - mean t)(t - mean t)'.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from fastwls._covariance.covariance import (
    Covariance,
    Estimator,
    from_meat,
    given,
    lacks_residuals,
    looked_up,
    may_be_pinned,
    unknowable,
)
from fastwls._covariance.pinned import Pinned, find_pinned, named
from fastwls._covariance.scores import gram
from fastwls._engine.rows import Rows
from fastwls._engine.solution import Solution
from fastwls._input.labels import Labels, cross, read_labels
from fastwls._types import Data, Floats, Numbers

NAME = "Survey"
# Taking the strata's means out of a sum of squares may shrink it this much, which leaves 12 digits.
MOST_SHRINKAGE = 1e3


@dataclass(frozen=True, eq=False, kw_only=True)
class Survey(Estimator):
    """The design-based covariance of a stratified sample, as R's `survey::svyglm` gives it.

    Units are taken as drawn with replacement. The degrees of freedom are units - strata - (p - 1).
    With `fit_formula`, either argument may be the name of a column.

    Parameters
    ----------
    strata : array_like of shape (n,) or str, optional
        Each row's stratum. Every stratum needs two units or more. By default there is one stratum.
    clusters : array_like of shape (n,) or str, optional
        Each row's primary sampling unit. The same id in two strata names two units. By default
        each row is a unit.

    References
    ----------
    Binder (1983), International Statistical Review 51, 279-292.

    Examples
    --------
    >>> import fastwls
    >>> x, y, w = [1, 2, 3, 4, 5, 6], [1, 3, 2, 3, 7, 6], [10, 10, 10, 40, 40, 40]
    >>> design = fastwls.Survey(strata=["north"] * 3 + ["south"] * 3)
    >>> fastwls.fit(x, y, w, intercept=True, weight_type="sampling", cov_type=design).df_inference
    3
    """

    __module__ = "fastwls"

    strata: Data = None
    clusters: Data = None

    def resolve(self, column: Callable[[str], Data]) -> Self:
        return replace(self, strata=looked_up(self.strata, column), clusters=looked_up(self.clusters, column))

    def estimate(self, rows: Rows, solution: Solution) -> Covariance:
        if rows.weight_type == "frequency" and rows.weights is not None:
            raise ValueError(
                "a Survey design has no meaning under frequency weights, which count rows that were observed: "
                "pass weight_type='sampling' for weights that count the population"
            )
        if self.strata is None:
            strata = Labels(np.zeros(rows.count, np.int32), np.array(["the whole sample"]), None)
        else:
            strata = read_labels(rows, given(self.strata, "strata"), "strata", ordered=False)
        if self.clusters is not None:
            clusters = read_labels(rows, given(self.clusters, "clusters"), "clusters", ordered=False)
            return by_units(rows, solution, strata, clusters, "Clusters")
        if (covariance := by_rows(rows, solution, strata)) is not None:
            return covariance
        positions = np.arange(rows.count, dtype=np.int32)
        return by_units(rows, solution, strata, Labels(positions, positions, None), "Rows")


def by_rows(rows: Rows, solution: Solution, strata: Labels) -> Covariance | None:
    """With rows as units, in two sweeps and no array of scores. None if that would lose digits."""
    sums = solution.group_sums(rows, strata.codes, len(strata.keys))
    sizes = sums[:, -1]
    factors = stratum_factors(sizes, strata.keys)
    if lacks_residuals(solution):
        return unknowable(NAME, solution)
    whole, pinned, _ = solution.meat(rows, "HC0", multiplier=factors[strata.codes])
    meat = whole - gram(sums[:, :-1] * np.sqrt(factors / np.maximum(sizes, 1))[:, None])
    errors, cancels = solution.errors_from(meat, None)
    if pinned or cancels or (solution.errors_from(whole, None)[0] > np.sqrt(MOST_SHRINKAGE) * errors).any():
        return None
    return with_design(Covariance(NAME, errors, meat), solution, sizes)


def by_units(rows: Rows, solution: Solution, strata: Labels, clusters: Labels, what: str) -> Covariance:
    units = cross(strata, clusters)
    stratum, cluster = np.divmod(units.keys, len(clusters.keys))
    sums = solution.group_sums(rows, units.codes, len(units.keys))
    scores, live = sums[:, :-1], sums[:, -1] > 0
    sizes = np.bincount(stratum, live, len(strata.keys))
    factors = stratum_factors(sizes, strata.keys)
    if lacks_residuals(solution):
        return unknowable(NAME, solution)
    for column in scores.T:
        column -= (np.bincount(stratum, column, len(sizes)) / np.maximum(sizes, 1))[stratum]
    scores *= (np.sqrt(factors)[stratum] * live)[:, None]
    meat = gram(scores)
    pinned = find_pinned(rows, solution, units.codes) if may_be_pinned(solution, meat) else Pinned()
    covariance = from_meat(NAME, solution, meat, pinned.gram, partial(gram, scores))
    if pinned.codes:
        pinned.codes = cluster[pinned.codes].tolist()
    covariance.warnings = pinned.warnings(clusters.keys, what)
    return with_design(covariance, solution, sizes)


def stratum_factors(sizes: Numbers, keys: Numbers) -> Floats:
    if (lonely := sizes == 1).any():
        raise ValueError(
            f"a stratum needs two or more sampling units with weight to show its variance, but these have one: "
            f"{named(keys[lonely])}. Merge each with a similar stratum."
        )
    return sizes / np.maximum(sizes - 1, 1)


def with_design(covariance: Covariance, solution: Solution, sizes: Numbers) -> Covariance:
    units, strata = int(sizes.sum()), int(np.count_nonzero(sizes))
    covariance.df = df = units - strata - (solution.rank - 1)
    covariance.detail = f"{units:,} units in {strata:,} {'stratum' if strata == 1 else 'strata'}"
    if df <= 0:
        covariance.df = np.nan
        covariance.warnings += (
            f"With {covariance.detail}, {solution.rank:,} coefficients leave no design degrees of freedom, "
            "so p-values and intervals are NaN.",
        )
    return covariance
