"""Cluster-robust covariances: the meat is the Gram of each cluster's summed scores."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Literal, Self

import numpy as np

from fastwls._algebra import blas_lock
from fastwls._covariance.adjusted import adjusted_covariance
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
from fastwls._covariance.pinned import Pinned, find_pinned
from fastwls._covariance.scores import gram
from fastwls._engine.limits import PINNED_SHARE
from fastwls._engine.matrices import sandwich
from fastwls._engine.rows import Rows
from fastwls._engine.solution import Solution
from fastwls._input.labels import Labels, cross, read_labels
from fastwls._types import Data, Floats, Numbers

KINDS = ("CR0", "CR1", "CR2", "CR3")
# A negative eigenvalue of a two-way meat is rounding noise below this share of the terms that were added.
NEGATIVE_NOISE = 1e-12


@dataclass(frozen=True, eq=False)
class Cluster(Estimator):
    """A covariance that allows any dependence between the rows of a cluster.

    Parameters
    ----------
    ids : array_like of shape (n,) or str
        Each row's cluster: integers, text, dates or a categorical, in any order. With `fit_formula`,
        it may be the name of a column.
    ids2 : array_like of shape (n,) or str, optional
        A second way of clustering, for CR0 and CR1.
    kind : {"CR1", "CR0", "CR2", "CR3"}
        CR0 is the plain sandwich, and CR1 scales it by G/(G-1) (n-1)/(n-p). CR2 removes the bias of few
        or unequal clusters and has Satterthwaite degrees of freedom. CR3 is the cluster jackknife.

    References
    ----------
    Bell and McCaffrey (2002), Survey Methodology 28, 169-181. Pustejovsky and Tipton (2018), Journal of
    Business and Economic Statistics 36, 672-683. Cameron, Gelbach and Miller (2011), ibid. 29, 238-249.

    Examples
    --------
    >>> import fastwls
    >>> firms = fastwls.Cluster(["a", "a", "b", "b", "c", "c"])
    >>> fastwls.fit([1, 2, 3, 4, 5, 6], [1, 3, 2, 3, 7, 6], intercept=True, cov_type=firms).df_inference
    2
    """

    __module__ = "fastwls"

    ids: Data
    ids2: Data = None
    _: KW_ONLY
    kind: Literal["CR0", "CR1", "CR2", "CR3"] = "CR1"

    def __post_init__(self) -> None:
        if not isinstance(self.kind, str) or self.kind.upper() not in KINDS:
            raise ValueError(f"kind must be one of {', '.join(map(repr, KINDS))}, not {self.kind!r}")
        object.__setattr__(self, "kind", self.kind.upper())
        if self.ids is None:
            raise TypeError("ids must hold a cluster id for each row, not None")
        if self.ids2 is not None and self.kind not in ("CR0", "CR1"):
            raise ValueError(f"{self.kind} needs each row in one cluster only: two-way clustering takes CR0 or CR1")

    def resolve(self, column: Callable[[str], Data]) -> Self:
        return replace(self, ids=looked_up(self.ids, column), ids2=looked_up(self.ids2, column))

    def estimate(self, rows: Rows, solution: Solution) -> Covariance:
        labels = read_labels(rows, given(self.ids, "ids"), "ids", ordered=False)
        if self.ids2 is not None:
            second = read_labels(rows, given(self.ids2, "ids2"), "ids2", ordered=False)
            return two_way(rows, solution, labels, second, self.kind)
        sums = solution.group_sums(rows, labels.codes, len(labels.keys))
        if self.kind in ("CR0", "CR1"):
            return from_sums(solution, sums, self.kind, labels.keys, partial(find_pinned, rows, solution, labels.codes))
        count_clusters(sums, "ids")
        if lacks_residuals(solution):
            return unknowable(self.kind, solution)
        return adjusted_covariance(rows, solution, labels, sums, self.kind)


def count_clusters(sums: Floats, argument: str) -> int:
    count = int(np.count_nonzero(sums[:, -1]))
    if count < 2:
        raise ValueError(
            f"{argument} puts all rows with weight in one cluster, and a cluster covariance needs two or more"
        )
    return count


def small_sample_factor(solution: Solution, clusters: int, kind: str) -> float:
    return clusters / (clusters - 1) * (solution.nobs - 1) / solution.df_resid if kind == "CR1" else 1.0


def from_sums(solution: Solution, sums: Floats, kind: str, keys: Numbers, search: Callable[[], Pinned]) -> Covariance:
    """CR0 or CR1 from `Solution.group_sums`, whose rows belong to `keys`.

    `search` is called only if the meat is so near singular that a cluster may have a direction to itself.
    """
    count, scores = count_clusters(sums, "ids"), sums[:, :-1]
    if lacks_residuals(solution):
        return unknowable(kind, solution)
    meat, factor = gram(scores), small_sample_factor(solution, count, kind)
    pinned = search() if may_be_pinned(solution, meat) else Pinned()
    covariance = from_meat(kind, solution, factor * meat, pinned.gram, lambda after: factor * gram(scores, after))
    covariance.df, covariance.detail, covariance.warnings = count - 1, f"{count:,} clusters", pinned.warnings(keys)
    return covariance


def two_way(rows: Rows, solution: Solution, first: Labels, second: Labels, kind: str) -> Covariance:
    """The two one-way covariances, less that of their intersections."""
    ways = (first, second, cross(first, second))
    sums = [solution.group_sums(rows, way.codes, len(way.keys)) for way in ways]
    counts = [count_clusters(part, argument) for part, argument in zip(sums, ("ids", "ids2", "ids"), strict=True)]
    if lacks_residuals(solution):
        return unknowable(kind, solution)
    factors = np.array([small_sample_factor(solution, count, kind) for count in counts]) * [1, 1, -1]
    meats = [gram(part[:, :-1]) for part in sums]
    found = [
        find_pinned(rows, solution, way.codes) if may_be_pinned(solution, meat) else Pinned()
        for way, meat in zip(ways[:2], meats[:2], strict=True)
    ]
    warnings = (*found[0].warnings(first.keys, "Clusters of ids"), *found[1].warnings(second.keys, "Clusters of ids2"))
    grams = [pinned.gram for pinned in found if pinned.gram is not None]
    undefined = np.sum(grams, axis=0) if grams else None
    meat = defined_part(np.einsum("t,tij->ij", factors, meats), undefined)
    root = positive_root(meat, NEGATIVE_NOISE * np.einsum("t,tii->", np.abs(factors), meats))
    if root is None:
        covariance = from_meat(
            kind,
            solution,
            meat,
            undefined,
            lambda after: np.einsum("t,tij->ij", factors, [gram(part[:, :-1], after) for part in sums]),
        )
    else:
        covariance = from_meat(kind, solution, gram(root), undefined, partial(gram, root))
        warnings += (
            "The two-way covariance is not positive semi-definite, so its negative eigenvalues were set to 0.",
        )
    covariance.df, covariance.warnings = min(counts[:2]) - 1, warnings
    covariance.detail = f"{counts[0]:,} by {counts[1]:,} clusters"
    return covariance


def defined_part(meat: Floats, undefined: Floats | None) -> Floats:
    """The meat without its undefined directions, whose negative variances must not disturb the others."""
    if undefined is None:
        return meat
    with blas_lock:
        shares, directions = np.linalg.eigh(undefined)
    return sandwich(gram(directions.T[shares <= PINNED_SHARE]), meat)


def positive_root(meat: Floats, noise: float) -> Floats | None:
    """A root of the meat's positive part, or None if it has no negative part."""
    with blas_lock:
        values, vectors = np.linalg.eigh(meat)
    return np.sqrt(np.maximum(values, 0))[:, None] * vectors.T if values[0] < -noise else None
