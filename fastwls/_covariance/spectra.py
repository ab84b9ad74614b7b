"""Each cluster's share of the hat matrix, in p by p space and in batches of bounded size.

With Q_g the cluster's rows of the orthonormal coordinates, K_g = Q_g'Q_g has the same nonzero
eigenvalues as its block of the hat matrix, and Q_g' f(Q_g Q_g') = f(K_g) Q_g' for any function f.
Whichever of the two matrices is smaller is decomposed.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastwls._algebra import blas_lock
from fastwls._engine.codes import sort_codes
from fastwls._engine.limits import PINNED_GAP, WIDEST_JACOBI
from fastwls._engine.matrices import diagonalise
from fastwls._engine.rows import Rows
from fastwls._engine.solution import Solution
from fastwls._input.labels import Codes
from fastwls._types import Floats

# Numbers in a batch: enough to hide the cost of a NumPy call, few enough to stay in the cache.
BATCH_NUMBERS = 1 << 18
# Spectra of this many numbers, or of one for each row, are kept for a second reading.
KEPT_NUMBERS = 1 << 20
# A sweep adds each of a row's p^2 / 2 products to its cluster. Beyond this p, BLAS on gathered rows is quicker.
WIDEST_SWEPT = 16
# It adds them one by one, which for more rows than this could lose enough digits to hide a pinned direction.
LONGEST_SWEPT = 4096


@dataclass(frozen=True)
class Batch:
    """K_g = F'F for each cluster, where the rows of F are orthogonal and their squared norms are `values`."""

    codes: NDArray[np.intp]
    factors: Floats
    values: Floats

    def __getitem__(self, which: slice | NDArray[np.bool_]) -> Self:
        return type(self)(self.codes[which], self.factors[which], self.values[which])

    @property
    def pinned(self) -> NDArray[np.bool_]:
        """Directions that no other cluster has a share in."""
        return self.values > 1 - PINNED_GAP

    @property
    def gaps(self) -> Floats:
        """Eigenvalues of I - K_g. A pinned one counts as infinite, so that inverses are pseudo-inverses."""
        return np.where(self.pinned, np.inf, 1 - self.values)


class Spectra:
    """Iterates over the clusters, or the `chosen` ones. It does not check that the rows are unchanged."""

    def __init__(self, rows: Rows, solution: Solution, codes: Codes, chosen: NDArray[np.intp] | None = None) -> None:
        self.rows, self.solution, self.width = rows, solution, solution.size
        self.by_row, self.count = codes, int(codes.max()) + 1
        self.order, bounds = sort_codes(codes, self.count, rows.threads)
        sizes = np.diff(bounds)
        chosen = np.flatnonzero(sizes) if chosen is None else chosen
        self.codes = chosen[np.argsort(sizes[chosen], kind="stable")]
        self.starts, self.sizes = bounds[self.codes], sizes[self.codes]
        self.kept: list[Batch] | None = None

    def __iter__(self) -> Iterator[Batch]:
        numbers = int(np.minimum(self.sizes, self.width).sum()) * self.width
        if self.kept is None and numbers <= max(KEPT_NUMBERS, self.rows.count):
            self.kept = list(self.decomposed())
        return self.decomposed() if self.kept is None else iter(self.kept)

    def decomposed(self) -> Iterator[Batch]:
        small = int(np.searchsorted(self.sizes, self.width))
        for part in self.buckets(0, small) if small else ():
            coordinates = self.coordinates(part, 0, self.sizes[part.start])
            if coordinates.shape[1] == 1:
                yield Batch(self.codes[part], coordinates, np.einsum("grp,grp->gr", coordinates, coordinates))
                continue
            with blas_lock:
                values, vectors = eigen(coordinates @ coordinates.mT, self.rows.threads)
                factors = vectors @ coordinates
            yield Batch(self.codes[part], factors, values)
        long = max(small, int(np.searchsorted(self.sizes, LONGEST_SWEPT, "right")))
        yield from self.from_grams(small, long, self.swept_grams(slice(small, long)))
        yield from self.from_grams(long, len(self.codes), None)

    def from_grams(self, first: int, last: int, swept: Floats | None) -> Iterator[Batch]:
        step = max(1, BATCH_NUMBERS // self.width**2)
        for start in range(first, last, step):
            stop = min(start + step, last)
            if swept is None:
                grams = np.concatenate([self.grams(part) for part in self.buckets(start, stop)])
            else:
                grams = swept[self.codes[start:stop]].take(places_in_triangle(self.width), axis=1)
            yield decompose(self.codes[start:stop], grams, self.rows.threads)

    def swept_grams(self, part: slice) -> Floats | None:
        """Every K_g from one sweep, if that beats gathering the rows of this part of the clusters."""
        rows, numbers = self.rows, self.count * self.width**2 // 2
        if self.width > WIDEST_SWEPT or numbers > max(KEPT_NUMBERS, 2 * rows.count):
            return None
        if 2 * self.sizes[part].sum() < rows.count:
            return None
        return self.solution.group_sums(rows, self.by_row, self.count, grams=True)

    def buckets(self, start: int, stop: int) -> Iterator[slice]:
        """Runs of clusters of one size, each run small enough for a batch unless it is a single cluster."""
        edges = np.flatnonzero(np.diff(self.sizes[start:stop], prepend=0, append=0)) + start
        for first, last in pairwise(edges.tolist()):
            step = max(1, BATCH_NUMBERS // (int(self.sizes[first]) * self.width))
            for at in range(first, last, step):
                yield slice(at, min(at + step, last))

    def coordinates(self, part: slice, first: int, last: int) -> Floats:
        """Rows `first` to `last` of each Q_g in a run."""
        index = self.order[(self.starts[part, None] + np.arange(first, last)).ravel()]
        found = self.solution.per_row(self.rows.take(index), "coordinates")
        return np.ascontiguousarray(found[:, :-1]).reshape(-1, last - first, self.width)

    def grams(self, part: slice) -> Floats:
        size, step = int(self.sizes[part.start]), max(self.width, BATCH_NUMBERS // self.width)
        total = np.zeros((part.stop - part.start, self.width, self.width))
        for first in range(0, size, step):
            coordinates = self.coordinates(part, first, min(first + step, size))
            with blas_lock:
                total += coordinates.mT @ coordinates
        return total


def joined(batches: Iterable[Batch]) -> list[Batch]:
    """All of the batches, with neighbours of one shape made into one."""
    return [
        Batch(*map(np.concatenate, zip(*((batch.codes, batch.factors, batch.values) for batch in run), strict=True)))
        for _, run in groupby(batches, lambda batch: batch.values.shape[1])
    ]


@cache
def places_in_triangle(size: int) -> NDArray[np.intp]:
    """Where each entry of a symmetric matrix lies in its upper triangle, by rows."""
    places, upper = np.empty((size, size), np.intp), np.triu_indices(size)
    places[upper] = places.T[upper] = np.arange(len(upper[0]))
    return places


def eigen(stack: Floats, threads: int | None) -> tuple[Floats, Floats]:
    """The eigenvalues of positive semi-definite matrices, which it may overwrite, and their eigenvectors as rows."""
    if stack.shape[1] <= WIDEST_JACOBI:
        return diagonalise(stack := np.ascontiguousarray(stack), threads), stack
    with blas_lock:
        values, vectors = np.linalg.eigh(stack)
    return np.maximum(values, 0), vectors.mT


def decompose(codes: NDArray[np.intp], grams: Floats, threads: int | None = 1) -> Batch:
    """The batch of clusters with these K_g, which it may overwrite."""
    values, vectors = eigen(grams, threads)
    return Batch(codes, np.sqrt(values)[..., None] * vectors, values)
