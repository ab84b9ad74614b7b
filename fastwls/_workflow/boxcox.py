"""The Box-Cox power of y that a regression's profile likelihood prefers."""

from dataclasses import dataclass

import numpy as np

from fastwls._engine.raw import fingerprint
from fastwls._engine.rows import Rows
from fastwls._engine.solution import restore_solution
from fastwls._errors import DataChangedError, warn
from fastwls._fit import solve_rows
from fastwls._input.arrays import as_floats, as_numbers, required
from fastwls._input.domain import live_mean, live_part, positive_logs
from fastwls._input.read import read_rows, with_columns
from fastwls._result.statistics import critical_value, weight_term
from fastwls._result.stored import check_format, restore_rows, rows_state
from fastwls._types import Data, Floats, Missing, State, WeightType
from fastwls._workflow.curve import Curve
from fastwls._workflow.power_search import NARROWEST, Minimum, PowerSums, minimise

FORMAT = 1
BOUNDS = (-5.0, 5.0)
SIMPLE_POWERS = (-1.0, 0.0, 0.5, 1.0)
# A profile that has not dropped enough this far from the estimate leaves the interval open.
FARTHEST_LIMIT = 1e12


@dataclass(frozen=True)
class LikelihoodRatio:
    """A likelihood-ratio test, referred to chi-squared on `df` degrees of freedom."""

    statistic: float
    pvalue: float
    df: int = 1


class BoxCox:
    """The profile likelihood of a Box-Cox power. Pass it to `fit` as `transform=` to use its maximum.

    It refers to the caller's X and weights. A method that must read them again raises
    `DataChangedError` if they have changed.
    """

    def __init__(self, sums: PowerSums, best: Minimum, bounds: tuple[float, float], mean_log: float) -> None:
        self._sums, self._best, self._bounds, self._mean_log = sums, best, bounds, mean_log

    @property
    def lmbda(self) -> float:
        """The power with the highest likelihood."""
        return self._best.power

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of powers that was searched."""
        return self._bounds

    @property
    def at_boundary(self) -> bool:
        """Whether the likelihood is still rising at one of the bounds."""
        return self.lmbda in self._bounds

    @property
    def simple(self) -> float | None:
        """Of -1, 0, 1/2 and 1, the nearest that lies in the 95% interval; None if none does."""
        low, high = self.conf_int()
        inside = [power for power in SIMPLE_POWERS if low <= power <= high]
        return min(inside, key=lambda power: abs(power - self.lmbda), default=None)

    def _ssr(self, powers: Floats) -> Floats:
        curve = self._best.curve
        if curve is not None and ((curve.domain[0] <= powers) & (powers <= curve.domain[1])).all():
            return np.asarray(curve(powers))
        if fingerprint(self._sums.rows) != self._sums.design.fingerprint:
            raise DataChangedError
        return self._sums.at(powers)

    def profile(self, lambdas: Data) -> Floats:
        """The log likelihood at each power: the `llf` of the fit with that transform."""
        powers, design = as_floats(as_numbers(lambdas, "lambdas")), self._sums.design
        if not np.isfinite(powers).all():
            raise ValueError("a Box-Cox power must be finite")
        weights = weight_term(design.log_weight, self._sums.rows.weight_type)
        with np.errstate(divide="ignore"):
            log_variance = np.log(self._ssr(powers.ravel()).reshape(powers.shape) / design.nobs)
        return weights - design.nobs * (self._mean_log + (log_variance + np.log(2 * np.pi) + 1) / 2)

    def _deviance(self, power: float) -> float:
        """Twice the drop of the log likelihood from its maximum."""
        ssr = self._ssr(np.array([power]))[0]
        with np.errstate(divide="ignore", over="ignore"):
            return float(self._sums.design.nobs * np.log(ssr / self._best.ssr)) if ssr > self._best.ssr else 0.0

    def test(self, lmbda: float) -> LikelihoodRatio:
        """Test that the power is `lmbda`: 1 for no transform, 0 for the log."""
        from scipy.special import chdtrc

        if not np.isfinite(lmbda):
            raise ValueError(f"lmbda must be finite, not {lmbda!r}")
        statistic = self._deviance(float(lmbda))
        return LikelihoodRatio(statistic, float(chdtrc(1, statistic)))

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """The lowest and highest power that `test` accepts at level alpha. An estimate on a bound is its own limit."""
        cutoff = float(critical_value(alpha, np.inf)) ** 2
        return np.array([self._limit(cutoff, side) for side in (0, 1)])

    def _limit(self, cutoff: float, side: int) -> float:
        from scipy.optimize import brentq

        if self.lmbda == self._bounds[side]:
            return self.lmbda
        sign, curve = 2 * side - 1, self._best.curve
        inner, outer = self.lmbda, self.lmbda + sign * NARROWEST if curve is None else float(curve.domain[side])
        while self._deviance(outer) < cutoff:
            if abs(outer) > FARTHEST_LIMIT:
                return sign * np.inf
            inner, outer = outer, outer + sign * max(2 * abs(outer - self.lmbda), NARROWEST)

        def excess(power: float) -> float:
            # Finite even where ssr overflows, and nearly linear in the power.
            return -1.0 if power == self.lmbda else np.sqrt(min(self._deviance(power) / cutoff, 1e6)) - 1

        return float(brentq(excess, inner, outer, xtol=NARROWEST))

    def __repr__(self) -> str:
        return f"<fastwls BoxCox: lmbda {self.lmbda:.4g}{', on a bound of the search' * self.at_boundary}>"

    def __getstate__(self) -> State:
        curve = self._best.curve
        return {
            "format": FORMAT,
            "rows": rows_state(self._sums.rows),
            "design": self._sums.design.state(),
            "lmbda": self.lmbda,
            "ssr": self._best.ssr,
            "curve": None if curve is None else (np.array(curve.coefficients), np.array(curve.domain)),
            "bounds": self._bounds,
            "mean_log": self._mean_log,
        }

    def __setstate__(self, state: State) -> None:
        check_format(state, "Box-Cox profile", FORMAT)
        self._sums = PowerSums.of(restore_rows(state["rows"]), restore_solution(state["design"]))
        curve = state["curve"] and Curve(state["curve"][0].tolist(), tuple(state["curve"][1].tolist()))
        self._best = Minimum(state["lmbda"], state["ssr"], curve)
        self._bounds, self._mean_log = state["bounds"], state["mean_log"]


def boxcox(
    X: Data,
    y: Data,
    weights: Data = None,
    *,
    intercept: bool | None = None,
    bounds: tuple[float, float] = BOUNDS,
    weight_type: WeightType = "precision",
    missing: Missing = "raise",
    threads: int | None = None,
) -> BoxCox:
    """Find the power for which (y^power - 1)/power best follows the weighted linear model.

    Parameters
    ----------
    X, y, weights, intercept, weight_type, missing, threads
        As for `fit`. y must be positive and the model must have a constant. Precision weights are
        those of the transformed y. Sampling weights have no likelihood and are refused.
    bounds : (float, float)
        The range of powers to search.

    Returns
    -------
    BoxCox
        With `lmbda`, `simple`, `at_boundary`, `conf_int()`, `test(lmbda)` and `profile(lambdas)`.

    Warns
    -----
    FitWarning
        If the maximum lies on a bound.

    References
    ----------
    Box and Cox (1964), Journal of the Royal Statistical Society B 26, 211-252.

    Examples
    --------
    >>> import fastwls
    >>> x, y = [1, 2, 3, 4, 5, 6, 7, 8], [1.5, 2.9, 4.2, 7.9, 11.6, 21.0, 31.9, 56.3]
    >>> found = fastwls.boxcox(x, y, intercept=True)
    >>> found.simple
    0.0
    >>> res = fastwls.fit(x, y, intercept=True, transform=found)
    """
    found = search_powers(read_rows(X, required(y), weights, missing, weight_type, threads), intercept, bounds)
    if found.at_boundary:
        warn(
            f"The Box-Cox likelihood is still rising at the bound {found.lmbda:g}. Widen `bounds`, though so "
            "extreme a power suggests outliers, a wrong model, or a y that varies too little for a power to matter."
        )
    return found


def search_powers(rows: Rows, intercept: bool | None, bounds: tuple[float, float] = BOUNDS) -> BoxCox:
    if rows.weight_type == "sampling":
        raise ValueError("boxcox maximises a likelihood, and sampling weights have none")
    if np.shape(bounds) != (2,) or not -np.inf < bounds[0] < bounds[1] < np.inf:
        raise ValueError(f"bounds must be two finite powers, the lower one first, not {bounds!r}")
    bounds, live = (float(bounds[0]), float(bounds[1])), live_part(rows)
    logs = positive_logs(as_floats(rows.y), live, rows.labels, "y", "boxcox")
    mean_log = live_mean(logs, live, rows)[0]
    # The mean is NaN only for rows that the solver goes on to refuse, with the reason.
    logs -= mean_log if np.isfinite(mean_log) else 0
    if not isinstance(live, slice):
        logs[~live] = np.nan
    rows = with_columns(rows, rows.X, logs, rows.weights)
    design = solve_rows(rows, intercept)
    if not design.centred:
        raise ValueError("boxcox needs a constant in the model, or the power would depend on y's units")
    sums = PowerSums.of(rows, design)
    if design.exact and sums.full_fit(1 / max(1, *np.abs(sums.extent))).exact:
        raise ValueError("every power of y is fitted exactly, so none is best: y needs to vary about the model")
    best = minimise(sums, bounds)
    if best.ssr == np.inf:
        raise ValueError(f"the powers of y overflow everywhere within bounds={bounds}")
    return BoxCox(sums, best, bounds, float(mean_log))
