"""A covariance, held as its meat M in the solution's orthonormal coordinates: V = A M A'."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastwls._algebra import root_of
from fastwls._engine.limits import PINNED_GAP, PINNED_SHARE
from fastwls._engine.matrices import exceeds, sandwich
from fastwls._engine.raw import check_unchanged
from fastwls._engine.rows import Rows
from fastwls._engine.solution import Solution
from fastwls._types import Data, Floats, State, frozen


@dataclass(slots=True)
class Covariance:
    name: str
    errors: Floats
    # None stands for the classical scale times the identity.
    meat: Floats | None = None
    # The Gram of the directions about which the residuals say nothing.
    undefined: Floats | None = None
    # V itself, summed from the rows, where the sandwich would cancel.
    direct: Floats | None = None
    # For t tests: None for the residual degrees of freedom, else one number or one for each coefficient.
    df: float | Floats | None = None
    # What the summary adds to the name, and what the caller is warned of.
    detail: str = ""
    warnings: tuple[str, ...] = ()
    # CR2 only, where each contrast has degrees of freedom of its own: Hotelling's for the overall
    # test and, until the result is detached, each row's cluster.
    overall_df: float | None = None
    clusters: NDArray[np.int32] | None = None

    def full_meat(self, solution: Solution) -> Floats:
        return solution.classical_meat() if self.meat is None else self.meat

    def matrix(self, solution: Solution) -> Floats:
        """V, with NaN in the rows and columns of coefficients that have no error."""
        if self.direct is None:
            result = sandwich(solution.coefficient_map(), self.full_meat(solution))
        else:
            result = self.direct.copy()
        if np.count_nonzero(unknown := np.isnan(self.errors)):
            result[unknown] = result[:, unknown] = np.nan
        return result

    def degrees(self, solution: Solution) -> float | Floats:
        return solution.df_resid if self.df is None else self.df

    def root(self, solution: Solution) -> tuple[float, Floats | None]:
        """c and F such that x'Vx is c |Fq|^2 for a row with coordinates q. None stands for the identity."""
        if self.meat is None:
            return solution.scale, None
        return (1.0, root_of(self.meat)) if np.isfinite(self.meat).all() else (np.nan, None)

    def mean_variances(self, solution: Solution, new: Rows) -> Floats:
        """x'Vx for each new row."""
        scale, after = self.root(solution)
        return scale * solution.per_row(new, "spread", after=after)

    def undefined_rows(self, solution: Solution, new: Rows) -> NDArray[np.bool_]:
        """The new rows whose x'Vx rests on a direction about which the residuals say nothing."""
        if self.undefined is None:
            return np.zeros(new.count, bool)
        share = solution.per_row(new, "spread", after=root_of(self.undefined))
        return share > PINNED_SHARE * solution.per_row(new, "spread")

    def mean_degrees(self, solution: Solution, rows: Rows | None, new: Rows) -> float | Floats:
        """The degrees of freedom of each new row's x'Vx. `rows` are the fitted ones, unless detached."""
        if self.overall_df is None:
            return self.degrees(solution)
        # Where the variance is 0, infinite or undefined, the degrees of freedom change nothing.
        variances = self.mean_variances(solution, new)
        wanted = (variances > 0) & (variances < np.inf) & ~self.undefined_rows(solution, new)
        df, contrasts = np.full(new.count, np.inf), solution.per_row(new, "coordinates")[wanted, :-1]
        df[wanted] = self.contrast_degrees(solution, rows, contrasts[:, None])
        return df

    def contrast_degrees(self, solution: Solution, rows: Rows | None, contrasts: Floats) -> Floats:
        """Under CR2, the degrees of freedom of each stack of orthogonal contrasts in coordinates."""
        # Imported late, to keep `import fastwls` quick.
        from fastwls._covariance.satterthwaite import degrees_of
        from fastwls._covariance.spectra import Spectra

        if rows is None or self.clusters is None:
            raise ValueError(
                "under CR2 a new test or interval needs the fitted rows for its degrees of freedom, and a detached "
                "result does not hold them: compute it before detach(), or use CR1 or CR3"
            )
        check_unchanged(rows)  # Spectra reads the rows out of order, which cannot tell whether they changed
        return degrees_of(Spectra(rows, solution, self.clusters), contrasts)[0]

    def detach(self) -> Self:
        """This covariance with nothing that grows with the rows."""
        return self if self.clusters is None else replace(self, clusters=None)

    def state(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def restore(cls, state: State) -> Self:
        shown: State = {name: frozen(np.array(state[name])) for name in ("errors", "df") if np.ndim(state[name])}
        return cls(**state | shown)


class Estimator(ABC):
    """A `cov_type` that carries data or options of its own."""

    @abstractmethod
    def estimate(self, rows: Rows, solution: Solution) -> Covariance: ...

    def resolve(self, column: Callable[[str], Data]) -> Self:
        """This estimator with each column name replaced by that column of a formula's data."""
        return self


def classical(solution: Solution) -> Covariance:
    return Covariance("nonrobust", solution.errors)


def unknowable(name: str, solution: Solution) -> Covariance:
    """NaN throughout, for a fit that has no residuals to estimate from."""
    return Covariance(name, frozen(np.full(solution.size, np.nan)), np.full((solution.size, solution.size), np.nan))


def lacks_residuals(solution: Solution) -> bool:
    return not 0 < solution.rank < solution.nobs


def from_meat(
    name: str, solution: Solution, meat: Floats, undefined: Floats | None, mapped: Callable[[Floats], Floats]
) -> Covariance:
    """The covariance with this meat. If the sandwich cancels, `mapped(A)` sums V from scores multiplied by A."""
    errors, cancels = solution.errors_from(meat, undefined)
    if not cancels:
        return Covariance(name, errors, meat, undefined)
    direct = mapped(solution.coefficient_map())
    errors = np.where(np.isnan(errors), np.nan, np.sqrt(np.maximum(direct.diagonal(), 0)))
    return Covariance(name, frozen(errors), meat, undefined, direct)


def may_be_pinned(solution: Solution, meat: Floats) -> bool:
    """Whether a meat of summed scores leaves room for a direction that one row or cluster has to itself.

    Residuals are orthogonal to such a direction, so its meat is at most 2 * PINNED_GAP * ssr, and
    twice that with a small-sample factor.
    """
    if solution.rank < solution.size:
        kept = solution.in_coordinates("kept") != 0
        meat = meat[kept][:, kept]
    return solution.exact or not exceeds(meat, 4 * PINNED_GAP * solution.ssr)


def given(value: Data, argument: str) -> Data:
    """An estimator's data, which by now must not be a column's name."""
    if isinstance(value, str):
        raise TypeError(
            f"{argument} is the name {value!r}, which only fit_formula can look up: "
            f"pass the column itself, such as data[{value!r}]"
        )
    return value


def looked_up(value: Data, column: Callable[[str], Data]) -> Data:
    return column(value) if isinstance(value, str) else value
