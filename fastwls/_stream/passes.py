"""The passes after the first, wherever the rows are: refinement if the engine asks, then the covariance."""

from functools import partial
from typing import Protocol

import numpy as np

from fastwls._covariance.choice import choose, leverage_warning
from fastwls._covariance.covariance import Covariance, from_meat, lacks_residuals, unknowable
from fastwls._engine.solution import RULES, Solution
from fastwls._errors import DataChangedError
from fastwls._result.result import Result
from fastwls._stream.chunk import Options
from fastwls._stream.clusters import clustered
from fastwls._stream.solve import conclude, solve_total
from fastwls._stream.steps import AddUp, Meat, P, Refinement, Seen, Step
from fastwls._stream.total import Moments
from fastwls._types import Floats

CLUSTERED = ("CR0", "CR1")


class Source(Protocol):
    """Rows in chunks, which can be read any number of times."""

    options: Options
    # How to make the rows the same in every pass.
    advice: str

    def first_pass(self) -> Seen[Moments]: ...

    def next_pass(self, step: Step[P]) -> Seen[P]: ...


def choose_streamed(cov_type: str | None, weight_type: str, way_of_ids: str) -> str:
    """The canonical name of a covariance that adds up over chunks."""
    names = {name.lower(): name for name in (*RULES, *CLUSTERED)}
    if cov_type is not None and not (isinstance(cov_type, str) and cov_type.lower() in names):
        shown = repr(cov_type) if isinstance(cov_type, str) else f"a {type(cov_type).__name__}"
        raise ValueError(
            f"for rows in chunks, cov_type must be one of {', '.join(map(repr, names.values()))}, not {shown}. "
            f"For 'CR0' and 'CR1', {way_of_ids}. Other covariances need all the rows at once, in fit."
        )
    return cov_type.upper() if cov_type and cov_type.upper() in CLUSTERED else str(choose(cov_type, weight_type))


def fit_source(source: Source, choice: str) -> Result:
    first = source.first_pass()
    moments = first.part or Moments()

    def add_up(step: Step[P]) -> P:
        seen = source.next_pass(step)
        if seen.part is None or (seen.rows, seen.fingerprint) != (first.rows, first.fingerprint):
            how = f"{seen.rows:,} rows, after {first.rows:,}" if seen.rows != first.rows else "other values than"
            raise DataChangedError(f"a later pass over the data gave {how} in the first. {source.advice}")
        return seen.part

    def measure(solution: Solution, response_only: bool, unit: bool) -> Floats:
        return np.concatenate(add_up(partial(Refinement.of, solution, response_only, unit)))

    solution = solve_total(moments, source.options, measure)
    if choice == "nonrobust":
        covariance = None
    elif choice in CLUSTERED:
        covariance = clustered(choice, solution, add_up)
    else:
        covariance = robust(choice, solution, add_up)
    return conclude(solution, covariance, moments.columns, source.options)


def robust(rule: str, solution: Solution, add_up: AddUp) -> Covariance:
    """The sweeps of Solution.robust, each as a pass."""
    if lacks_residuals(solution):
        return unknowable(rule, solution)
    top = add_up(partial(Meat.of, solution, "top", None, 0)).top_leverage if rule == "HC5" else 0
    scale = solution.nobs / solution.df_resid if rule == "HC1" else 1
    total = add_up(partial(Meat.of, solution, rule, None, top))

    def mapped(after: Floats) -> Floats:
        return scale * add_up(partial(Meat.of, solution, rule, after, top)).gram

    covariance = from_meat(rule, solution, scale * total.gram, total.pinned_gram, mapped)
    if total.pinned:
        covariance.warnings = (leverage_warning(list(total.positions), total.pinned),)
    return covariance
