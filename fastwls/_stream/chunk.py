"""One chunk of rows: reading it, and checking that it belongs with the others."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastwls._engine.rows import Rows
from fastwls._fit import check_intercept
from fastwls._input.arrays import required
from fastwls._input.read import read_rows
from fastwls._types import Data


@dataclass(frozen=True)
class Options:
    """The options of `fit` that every chunk shares. They are checked at once, before any data is read."""

    intercept: bool | None
    weight_type: str
    missing: str
    threads: int | None

    def __post_init__(self) -> None:
        check_intercept(self.intercept, 1)
        Rows(np.empty((0, 1)), None, None, self.missing, self.weight_type, self.threads)

    def read(self, X: Data, y: Data, weights: Data) -> Rows | None:
        """The chunk's rows, or None if it is empty."""
        required(y)
        try:
            rows = read_rows(X, y, weights, self.missing, self.weight_type, self.threads)
        except (TypeError, ValueError):
            # An empty chunk often has no telling dtype or width, so neither is held against it.
            if is_empty(X) and is_empty(y) and (weights is None or is_empty(weights)):
                return None
            raise
        if not rows.width:
            check_intercept(self.intercept, 0)
        return rows


def is_empty(value: Data) -> bool:
    if hasattr(value, "shape"):
        return tuple(value.shape[:1]) == (0,)
    return hasattr(value, "__len__") and len(value) == 0


class Chunk(NamedTuple):
    rows: Rows
    ids: Data
    # The position that the fingerprint gives to the first row.
    origin: int


class Columns(NamedTuple):
    """What the chunks so far have shown of X and the weights."""

    width: int
    names: tuple[str, ...] | None
    weighted: bool

    @classmethod
    def of(cls, rows: Rows) -> "Columns":
        return cls(rows.width, rows.names, rows.weights is not None)

    def join(self, earlier: "Columns | None") -> "Columns":
        """Both descriptions in one, if they agree. Unnamed columns are matched by position."""
        if earlier is None or earlier == self:
            return self
        if self.width != earlier.width:
            raise ValueError(f"X has {self.width} columns, but the rows before had {earlier.width}")
        if self.names and earlier.names:
            for position, (name, expected) in enumerate(zip(self.names, earlier.names, strict=True)):
                if name != expected:
                    raise ValueError(
                        f"the columns of X differ from those of the rows before: column {position} is {name!r}, "
                        f"not {expected!r}. Select the same columns, in the same order, in every chunk."
                    )
        return Columns(self.width, earlier.names or self.names, self.weighted or earlier.weighted)


class Naming:
    """A context that says in which chunk bad input was found. A generator would cost as much as a short chunk."""

    def __init__(self, place: str, number: int) -> None:
        self.place, self.number = place, number

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, (TypeError, ValueError)):
            error.args = (f"{self.place} {self.number}: {error}",)
