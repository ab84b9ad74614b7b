"""CR0 and CR1 over chunks. A cluster may span any of them, so sums travel with their ids."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastwls._algebra import blas_lock
from fastwls._covariance.cluster import from_sums
from fastwls._covariance.covariance import Covariance
from fastwls._covariance.pinned import NEARLY_ONE, Pinned
from fastwls._covariance.spectra import Spectra, decompose
from fastwls._engine.rows import Rows
from fastwls._engine.solution import Solution
from fastwls._input.labels import Codes, Labels, encode, read_labels
from fastwls._stream.chunk import Chunk
from fastwls._stream.steps import AddUp
from fastwls._types import Floats, Numbers

# Numbers in the p by p matrices that one pass gathers for clusters with a direction to themselves: 64 MB.
GRAM_NUMBERS = 1 << 23


class Run(NamedTuple):
    """Distinct ids, and a sum for each along the first axis."""

    keys: Numbers
    sums: Floats


class ByCluster(NamedTuple):
    """Sums by cluster, in runs that each are over twice as long as the next.

    A cluster may be in several runs. Joining only runs of like length keeps the work near linear in the rows,
    and the memory linear in the clusters.
    """

    runs: tuple[Run, ...] = ()

    def merge(self, later: "ByCluster") -> "ByCluster":
        runs = list(self.runs)
        for run in later.runs:
            while runs and len(runs[-1].keys) <= 2 * len(run.keys):
                run = join([runs.pop(), run])
            runs.append(run)
        return ByCluster(tuple(runs))


def code_together(keys: Sequence[Numbers]) -> tuple[list[Codes], Numbers]:
    """For each array of ids its codes, which are the same for equal ids; and the id of each code."""
    if len({part.dtype.kind for part in keys}) > 1:
        # NumPy's common dtype would round large integers, and turn 1 into "1".
        keys = [np.array([*part], object) if part.dtype.kind in "mM" else part.astype(object) for part in keys]
    labels = encode(np.concatenate(keys), "ids", ordered=False)
    return np.split(labels.codes, np.cumsum([len(part) for part in keys[:-1]], dtype=np.intp)), labels.keys


def join(runs: Sequence[Run]) -> Run:
    if len(runs) == 1:
        return runs[0]
    if all(run.keys.dtype == runs[0].keys.dtype and np.array_equal(run.keys, runs[0].keys) for run in runs[1:]):
        return Run(runs[0].keys, sum((run.sums for run in runs[1:]), runs[0].sums))
    codes, keys = code_together([run.keys for run in runs])
    sums = np.zeros((len(keys), *runs[0].sums.shape[1:]))
    for places, run in zip(codes, runs, strict=True):
        sums[places] += run.sums
    return Run(keys, sums)


def labels_of(chunk: Chunk) -> Labels:
    return read_labels(chunk.rows, chunk.ids, "ids", ordered=False)


def scores(solution: Solution, chunk: Chunk) -> ByCluster:
    labels = labels_of(chunk)
    if not len(labels.keys):
        return ByCluster()
    return ByCluster((Run(labels.keys, solution.group_sums(chunk.rows, labels.codes, len(labels.keys))),))


def leverages(solution: Solution, chunk: Chunk) -> ByCluster:
    labels, rows = labels_of(chunk), chunk.rows
    if not len(labels.keys):
        return ByCluster()
    # As precision weights, frequencies give a row the leverage of all its repeats.
    leverage = solution.per_row(Rows(rows.X, rows.y, rows.weights, rows.missing, "precision", rows.threads), "leverage")
    return ByCluster((Run(labels.keys, np.bincount(labels.codes, leverage).astype(float)),))


def hat_blocks(solution: Solution, wanted: Numbers, chunk: Chunk) -> ByCluster:
    """Q_g'Q_g for the wanted clusters, with their positions in `wanted` for ids."""
    labels = labels_of(chunk)
    (theirs, ours), keys = code_together([wanted, labels.keys])
    position = np.full(len(keys), -1)
    position[theirs] = np.arange(len(wanted))
    position = position[ours]
    if not (position >= 0).any():
        return ByCluster()
    batches = list(Spectra(chunk.rows, solution, labels.codes, np.flatnonzero(position >= 0)))
    with blas_lock:
        grams = np.concatenate([batch.factors.mT @ batch.factors for batch in batches])
    return ByCluster((Run(np.concatenate([position[batch.codes] for batch in batches]), grams),))


def clustered(kind: str, solution: Solution, add_up: AddUp) -> Covariance:
    keys, sums = join(add_up(partial(scores, solution)).runs)
    return from_sums(solution, sums, kind, keys, partial(search_pinned, solution, keys, add_up))


def search_pinned(solution: Solution, keys: Numbers, add_up: AddUp) -> Pinned:
    """The steps of `find_pinned`, each as a pass."""
    found = join(add_up(partial(leverages, solution)).runs)
    chosen = found.keys[found.sums > NEARLY_ONE]
    (known, codes), every = code_together([keys, chosen])
    position = np.zeros(len(every), np.intp)
    position[known] = np.arange(len(keys))
    pinned, step = Pinned(), max(1, GRAM_NUMBERS // solution.size**2)
    for start in range(0, len(chosen), step):
        blocks = join(add_up(partial(hat_blocks, solution, chosen[start : start + step])).runs)
        pinned.add(decompose(position[codes[start + blocks.keys]], blocks.sums))
    return pinned
