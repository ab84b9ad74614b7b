"""Each cluster's share of the hat matrix, in p by p space and in batches of bounded size.

With Q_g the cluster's rows of the orthonormal coordinates, K_g = Q_g'Q_g has the same nonzero
eigenvalues as its block of the hat matrix, and Q_g' f(Q_g Q_g') = f(K_g) Q_g' for any function f.
Whichever of the two matrices is smaller is decomposed.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastwls._algebra import blas_lock
from fastwls._engine.codes import sort_codes
from fastwls._engine.limits import PINNED_GAP
from fastwls._engine.rows import Rows
from fastwls._engine.solution import Solution
from fastwls._input.labels import Codes
from fastwls._types import Floats

# Numbers in a batch: enough to hide the cost of a NumPy call, few enough to stay in the cache.
BATCH_NUMBERS = 1 << 18
# Spectra of this many numbers, or of one for each row, are kept for a second reading.
KEPT_NUMBERS = 1 << 20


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
        self.order, bounds = sort_codes(codes, int(codes.max()) + 1)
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
        for part in self.buckets(0, small):
            coordinates = self.coordinates(part, 0, self.sizes[part.start])
            if coordinates.shape[1] == 1:
                yield Batch(self.codes[part], coordinates, np.einsum("grp,grp->gr", coordinates, coordinates))
                continue
            with blas_lock:
                values, vectors = np.linalg.eigh(coordinates @ coordinates.mT)
                factors = vectors.mT @ coordinates
            yield Batch(self.codes[part], factors, np.maximum(values, 0))
        step = max(1, BATCH_NUMBERS // self.width**2)
        for start in range(small, len(self.codes), step):
            stop = min(start + step, len(self.codes))
            grams = np.concatenate([self.grams(part) for part in self.buckets(start, stop)])
            yield decompose(self.codes[start:stop], grams)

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


def decompose(codes: NDArray[np.intp], grams: Floats) -> Batch:
    """The batch of clusters with these K_g."""
    with blas_lock:
        values, vectors = np.linalg.eigh(grams)
    values = np.maximum(values, 0)
    return Batch(codes, np.sqrt(values)[..., None] * vectors.mT, values)
