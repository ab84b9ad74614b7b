"""Directions that one cluster has to itself, as its dummy does. The residuals say nothing about their variance."""

from collections.abc import Iterable

import numpy as np

from fastwls._covariance.scores import gram
from fastwls._covariance.spectra import Batch, Spectra
from fastwls._engine.rows import Rows
from fastwls._engine.solution import Solution
from fastwls._errors import listing
from fastwls._input.arrays import as_floats
from fastwls._input.labels import Codes
from fastwls._types import Floats, Numbers

# A cluster whose leverages add up to this is looked into. A running sum of 1e9 of them is off by less than the gap.
NEARLY_ONE = 1 - 1e-6


class Pinned:
    """The Gram of such directions (None if there are none), and the codes of the clusters that hold them."""

    def __init__(self, batches: Iterable[Batch] = ()) -> None:
        self.gram: Floats | None = None
        self.codes: list[int] = []
        for batch in batches:
            self.add(batch)

    def add(self, batch: Batch) -> None:
        if (pinned := batch.pinned).any():
            self.gram = gram(batch.factors[pinned]) + (0 if self.gram is None else self.gram)
            self.codes += batch.codes[pinned.any(1)].tolist()

    def warnings(self, keys: Numbers, what: str = "Clusters") -> tuple[str, ...]:
        if not self.codes:
            return ()
        return (
            f"{what} that a coefficient depends on alone, as on a dummy: {named(keys[sorted(self.codes)])}. "
            "The residuals say nothing of their variance, so the coefficients that depend on them have NaN errors.",
        )


def named(keys: Numbers) -> str:
    """Labels as the caller would write them."""
    return listing((str(key) if isinstance(key, str) else key for key in keys), len(keys))


def find_pinned(rows: Rows, solution: Solution, codes: Codes) -> Pinned:
    """Only a cluster whose leverages add up to 1 can hold one, and at most p clusters do."""
    leverage = solution.per_row(rows, "leverage")
    if rows.weight_type == "frequency" and rows.weights is not None:
        np.multiply(leverage, as_floats(rows.weights), out=leverage, where=leverage > 0)
    chosen = np.flatnonzero(np.bincount(codes, leverage) > NEARLY_ONE)
    return Pinned(Spectra(rows, solution, codes, chosen) if len(chosen) else ())
