"""How a formula makes X from a frame: learnt from the fitted rows, and applied again to new ones."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np

from fastwls._engine.limits import MOST_COLUMNS
from fastwls._input.arrays import as_floats
from fastwls._input.categories import Categories
from fastwls._input.factors import Evaluator, Mask, Numeric, Table, union
from fastwls._input.frames import NamedColumns, as_frame, row_as_frame
from fastwls._input.series import Series
from fastwls._input.terms import Block, Factor, blocks_of, names_in, parse
from fastwls._types import Data, Numbers, State

STORED = ("formula", "factors", "blocks", "levels", "learnt", "context", "named")


@dataclass(frozen=True)
class Encoding:
    formula: str
    factors: tuple[Factor, ...]
    blocks: tuple[Block, ...]
    # Of each categorical factor.
    levels: dict[str, list[Any]]
    # By transforms such as center() and bs().
    learnt: State
    # The caller's functions and constants that the formula uses.
    context: dict[str, Any]
    # The columns that the fit was given by name. They are stored with it; the rest of the frame is not.
    named: dict[str, Data] = field(default_factory=dict)
    table: Table | None = None

    @property
    def intercept(self) -> bool:
        return any(not parts for _, parts in self.blocks)

    def new_table(self, data: Data) -> Table:
        """One new row may come as a dict of single values, or as a row of a pandas frame."""
        if isinstance(data, Mapping) and all(value is None or np.isscalar(value) for value in data.values()):
            data = {name: [value] for name, value in data.items()}
        return Table(row_as_frame(data, (name for factor in self.factors for name in names_in(factor)[0])))

    def design(self, data: Data) -> NamedColumns:
        """X for new rows, without the intercept."""
        table = self.new_table(data)
        evaluator = Evaluator(table, self.context, deepcopy(self.learnt), lambda: None)
        values = {factor[0]: evaluator.evaluate(factor, factor[0] in self.levels) for factor in self.factors}
        return self.assemble(table, values, None)

    def assemble(self, table: Table, values: dict[str, Numeric | Categories], alive: Mask) -> NamedColumns:
        for text, value in values.items():
            if isinstance(value, Categories):
                value.adopt(self.levels[text], alive)
        blocks = [block for block in self.blocks if block[1]]
        width = sum(prod(values[text].width(reduced) for text, reduced in parts) for _, parts in blocks)
        if width > MOST_COLUMNS:
            counts = ", ".join(f"{text} has {len(levels):,} levels" for text, levels in self.levels.items())
            raise ValueError(f"the formula makes {width:,} columns, and the limit is {MOST_COLUMNS:,}: {counts}")
        made = {part: values[part[0]].columns(part[1]) for part in {part for _, parts in blocks for part in parts}}
        names, columns = [], []
        for scale, parts in blocks:
            # The first factor varies fastest, as in R.
            for backwards in product(*map(made.__getitem__, reversed(parts))):
                labels, factors = zip(*reversed(backwards), strict=True)
                names.append(":".join(labels))
                columns.append(reduce(times, factors if scale == 1 else (*factors, np.array(scale))))
        return NamedColumns(tuple(columns), tuple(names), table.count, table.index)

    def column(self, name: str, data: Data = None) -> Data:
        """A column of new data or, if there is none, of the fitted data."""
        if data is not None:
            return self.new_table(data).series(name).native
        if self.table is not None:
            return self.table.series(name).native
        if name not in self.named:
            raise ValueError(f"a stored result keeps only the columns that its fit used: pass {name!r} as an array")
        return self.named[name]

    def detach(self) -> Self:
        return replace(self, named={}, table=None)

    def state(self) -> State:
        named = {name: as_stored(column) for name, column in self.named.items()}
        return {name: getattr(self, name) for name in STORED} | {"named": named}


def restore(state: State) -> Encoding:
    return Encoding(**{name: state[name] for name in STORED})


def as_stored(column: Data) -> Numbers:
    """A plain array. Integer ids with nulls among them would lose digits as floats."""
    if (
        isinstance(found := as_frame(column), Series)
        and found.wrapped.dtype.is_integer()
        and found.wrapped.null_count()
    ):
        return np.array(found.wrapped.to_list(), object)
    return np.asarray(column)


def times(a: Numbers, b: Numbers) -> Numbers:
    if a.dtype == b.dtype == bool:
        return a & b
    with np.errstate(all="ignore"):
        return np.multiply(a, b, dtype=np.float64)


def learn(
    formula: str, table: Table, weights: Numbers | None, context: Mapping[str, Any], drop: bool
) -> tuple[Encoding, NamedColumns, NamedColumns]:
    """The encoding, X without the intercept, and y. Levels, centres and knots come from the live rows alone.

    Unless missing values `drop` their rows, one leaves the rest of its row as it is, so that the error names it.
    """
    response, terms, factors = parse(formula, tuple(table.keys) if "." in formula else ())

    def weightless() -> Mask:
        return None if weights is None else ~(as_floats(weights) > 0)

    def unusable() -> Mask:
        inputs = frozenset().union(*(names_in(factor)[0] for factor in (response, *factors)))
        return union([weightless(), table.nulls(inputs) if drop else None])

    evaluator = Evaluator(table, context, {}, unusable)
    y = evaluator.evaluate(response, False)
    if not isinstance(y, Numeric) or len(y.named) != 1:
        raise ValueError(f"the response {response[0]} must be one column of numbers")
    values = {factor[0]: evaluator.evaluate(factor, None) for factor in factors}
    categorical = {text: value for text, value in values.items() if isinstance(value, Categories)}
    incomplete = (value.absent for value in (y, *values.values()) if drop)
    deleted = union([weightless(), *incomplete]) if categorical else None
    alive = None if deleted is None else ~deleted
    if alive is not None and not alive.any():
        raise ValueError("no rows are left to fit: each lacks a positive weight or has a missing value")
    encoding = Encoding(
        formula,
        factors,
        blocks_of(terms, frozenset(text for text, value in values.items() if value.spans_constant)),
        {text: value.learn(alive) for text, value in categorical.items()},
        evaluator.learnt,
        used_context(context, factors, table) if context else {},
        table=table,
    )
    X = encoding.assemble(table, values, alive)
    return encoding, X, NamedColumns(tuple(y.named.values()), (response[0],), table.count, table.index)


def used_context(context: Mapping[str, Any], factors: tuple[Factor, ...], table: Table) -> dict[str, Any]:
    used = {name for inputs, calls in map(names_in, factors) for name in calls | (inputs - table.keys.keys())}
    kept = {name: value for name, value in context.items() if name in used}
    for name, value in kept.items():
        if getattr(value, "shape", None) == (table.count,):
            raise ValueError(f"{name!r} in context has a value for each row, which new rows would lack: put it in data")
    return kept
