"""Weighted least squares on Dask arrays and data frames.

Each pass is one graph: a task for each partition, and a tree that adds up their O(p^2) results.
Whichever scheduler Dask is set to use runs it, and runs again what a lost worker held.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any
from uuid import uuid4

from fastwls._input.arrays import required
from fastwls._result.result import Result
from fastwls._stream.chunk import Chunk, Naming, Options
from fastwls._stream.partitions import line_up, unpack
from fastwls._stream.passes import CLUSTERED, choose_streamed, fit_source
from fastwls._stream.steps import P, Seen, Step
from fastwls._stream.total import Moments, Total
from fastwls._types import Data, Missing, WeightType

__all__ = ["fit"]

# Results that one task of the tree adds up: a task costs the scheduler far more than an addition does.
FAN_IN = 16
# A partition cannot know how many rows come before it, so its fingerprint counts from its number times this.
ORIGIN_STEP = 1 << 36
WAY_OF_IDS = "pass the ids as clusters="


def fit(
    X: Data,
    y: Data,
    weights: Data = None,
    *,
    intercept: bool | None = None,
    cov_type: str | None = None,
    clusters: Data = None,
    weight_type: WeightType = "precision",
    missing: Missing = "raise",
) -> Result:
    """Fit partitioned rows as `fastwls.fit` would all of them, with one thread for each task.

    A robust covariance or a hard design reads the partitions more than once: `persist` those that are
    costly to compute.

    Parameters
    ----------
    X : Dask array or data frame of shape (n, p)
        The design matrix. Partitions may be uneven or empty.
    y : Dask array or series, or ndarray, of shape (n,)
        The response. An array is cut to match X.
    weights : Dask array or series, or ndarray, of shape (n,), optional
        Without weights the fit is ordinary least squares. A zero deletes its row.
    intercept : bool, optional
        True puts a constant first, and False takes X as it is. If it is left out, a constant must
        lie in the span of all the rows of X.
    cov_type : str, optional
        "nonrobust", "HC0" to "HC5", "HC4m", or "CR0" or "CR1" with `clusters`. The default is "nonrobust";
        "HC1" for sampling weights; or "CR1" with `clusters`.
    clusters : Dask array or series, or ndarray, of shape (n,), optional
        The id of each row's cluster. A cluster may span partitions.
    weight_type : {"precision", "frequency", "sampling"}
        Inverse variances, counts of repeated rows, or inverse probabilities of selection.
    missing : {"raise", "drop"}
        What a NaN, null or masked value does. "drop" gives its row zero weight.

    Returns
    -------
    Result
        Detached: it holds no rows.

    Raises
    ------
    DataChangedError
        If a later pass finds other rows than the first.

    Examples
    --------
    >>> import dask.array as da
    >>> import fastwls.dask
    >>> x, y, w = (da.from_array(v, chunks=2) for v in ([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8], [1, 2, 2, 1]))
    >>> fastwls.dask.fit(x, y, w, intercept=True, cov_type="HC3").params.round(3)
    array([0.085, 1.973])
    """
    options = Options(intercept, weight_type, missing, 1)
    choice = choose_streamed("CR1" if cov_type is None and clusters is not None else cov_type, weight_type, WAY_OF_IDS)
    if clusters is None and choice in CLUSTERED:
        raise ValueError(f"cov_type={choice!r} needs cluster ids: {WAY_OF_IDS}")
    if clusters is not None and choice not in CLUSTERED:
        raise ValueError(f"cov_type={choice!r} makes no use of clusters: pass 'CR0' or 'CR1', or leave clusters out")
    required(y)
    given = {"X": X, "y": y, "weights": weights, "clusters": clusters}
    given = {name: value for name, value in given.items() if value is not None}
    return fit_source(Partitions(*line_up(given), options), choice)


@dataclass
class Partitions:
    collections: list[Any]
    arguments: tuple[str, ...]
    options: Options
    advice = "Each partition must hold the same rows in the same order whenever it is computed: persist the data."

    def first_pass(self) -> Seen[Moments]:
        return self.compute(partial(first_look, self.options))

    def next_pass(self, step: Step[P]) -> Seen[P]:
        return self.compute(partial(Seen.of, step))

    def compute(self, look: Callable[[Chunk], Seen[P]]) -> Seen[P]:
        from dask.core import flatten
        from dask.delayed import Delayed
        from dask.highlevelgraph import HighLevelGraph

        name, layer = f"fastwls-{uuid4().hex}", dict[Any, Any]()
        task = partial(read_partition, look, self.options, self.arguments)
        for number, keys in enumerate(zip(*(flatten(part.__dask_keys__()) for part in self.collections), strict=True)):
            layer[name, 0, number] = (partial(task, number), *keys)
        level, depth = list(layer), 0
        while len(level) > 1:
            depth += 1
            groups = [level[start : start + FAN_IN] for start in range(0, len(level), FAN_IN)]
            level = [(name, depth, number) for number in range(len(groups))]
            layer.update({key: (add_in_order, *group) for key, group in zip(level, groups, strict=True)})
        graph = HighLevelGraph.from_collections(name, layer, dependencies=self.collections)
        return Delayed(level[0], graph, layer=name).compute()


def read_partition(
    look: Callable[[Chunk], Seen[P]], options: Options, arguments: tuple[str, ...], number: int, *values: Any
) -> Seen[P]:
    given = dict(zip(arguments, unpack(values), strict=True))
    with Naming("partition", number):
        rows = options.read(given["X"], given["y"], given.get("weights"))
        return Seen() if rows is None else look(Chunk(rows, given.get("clusters"), number * ORIGIN_STEP))


def first_look(options: Options, chunk: Chunk) -> Seen[Moments]:
    total = Total(options)
    mark = total.add(chunk.rows, chunk.origin)
    return Seen(total.moments(), chunk.rows.count, mark)


def add_in_order(*parts: Seen[P]) -> Seen[P]:
    return reduce(Seen.merge, parts)
