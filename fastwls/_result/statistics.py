"""Statistics that follow from the estimates by a formula, for one fit or for arrays of fits."""

from abc import abstractmethod
from functools import lru_cache
from typing import Any

import numpy as np
import scipy  # which imports scipy.special on first use

from fastwls._engine.elementwise import both_tails, quotients
from fastwls._input.read import default_names
from fastwls._types import Floats, frozen


def check_alpha(alpha: float) -> None:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, such as 0.05 for 95%, not {alpha!r}")


def critical_value(alpha: float, df: Any) -> Any:
    """The two-sided quantile of t, which infinite degrees of freedom make normal."""
    check_alpha(alpha)
    return quantiles(alpha / 2, df) if isinstance(df, np.ndarray) else quantile(float(alpha) / 2, df)


def quantiles(tail: float, df: Any) -> Floats:
    return -np.where(np.isinf(df), scipy.special.ndtri(tail), scipy.special.stdtrit(df, tail))


@lru_cache
def quantile(tail: float, df: float) -> float:
    """It takes longer than the interval of a few rows, and a model in service asks for the same one each time."""
    return float(quantiles(tail, df))


def two_sided(tvalues: Floats, df: Any) -> Floats:
    if isinstance(df, float) and df == np.inf:
        return frozen(2 * scipy.special.ndtr(-np.abs(tvalues)))
    return frozen(both_tails(scipy.special.stdtr, df, tvalues))


def weight_term(log_weight: Any, weight_type: str) -> Any:
    """What the weights add to the log likelihood. Sampling weights have none."""
    return log_weight / 2 if weight_type == "precision" else 0.0 if weight_type == "frequency" else np.nan


def interval(centre: Floats, half_width: Floats) -> Floats:
    limits = np.empty((*centre.shape, 2))
    np.subtract(centre, half_width, out=limits[..., 0])
    np.add(centre, half_width, out=limits[..., 1])
    return limits


class FitStatistics:
    """What Result and Fits derive alike from the sums that they hold."""

    __slots__ = ()
    params: Any
    bse: Any
    nobs: Any
    rank: Any
    ssr: Any
    df_inference: Any
    _explained: Any
    _centred: Any
    # Residuals are rounding noise, and the covariance is estimated from them.
    _exact: Any
    # All that the likelihood adds to the Gaussian term; NaN where there is no likelihood.
    _log_offset: Any
    _shape_parameters: Any
    _model: Any
    # Of the caller's X.
    _columns: Any

    @abstractmethod
    def _per_row(self, output: str) -> Floats: ...

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each coefficient: a frame's own, else x0, x1, ... by column of X."""
        added = self.params.shape[-1] - self._columns
        return ("Intercept",) * added + (self._model.names or default_names(self._columns))

    @property
    def fittedvalues(self) -> Floats:
        """X times the coefficients, on the scale of the fit."""
        return self._per_row("fittedvalues")

    @property
    def resid(self) -> Floats:
        """y less the fitted values, on the scale of the fit."""
        return self._per_row("resid")

    @property
    def wresid(self) -> Floats:
        """Residuals times the root of their weight; 0 for a deleted row."""
        return self._per_row("wresid")

    @property
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix; 0 for a deleted row."""
        return self._per_row("leverage")

    @property
    def df_resid(self) -> Any:
        """Rows with weight, less the rank."""
        return self.nobs - self.rank

    @property
    def tvalues(self) -> Floats:
        """Coefficients over their standard errors; NaN for an exact fit."""
        ratios = quotients(self.params, self.bse)
        if self._exact is not False:
            ratios[self._exact] = np.nan
        return frozen(ratios)

    def _df_by_coefficient(self) -> Any:
        df = self.df_inference
        return df[..., None] if isinstance(df, np.ndarray) and df.ndim < self.params.ndim else df

    @property
    def pvalues(self) -> Floats:
        """Two-sided p-values on `df_inference` degrees of freedom."""
        return two_sided(self.tvalues, self._df_by_coefficient())

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """Confidence limits of the coefficients at level 1 - alpha, lower and upper along the last axis."""
        return interval(self.params, critical_value(alpha, self._df_by_coefficient()) * self.bse)

    @property
    def rsquared(self) -> Any:
        """Weighted R squared: centred if a constant lies in the span of X, else uncentred."""
        with np.errstate(invalid="ignore"):
            return np.divide(self._explained, self._explained + self.ssr)

    @property
    def rsquared_adj(self) -> Any:
        """R squared, adjusted for the degrees of freedom."""
        with np.errstate(invalid="ignore", divide="ignore"):
            degrees = np.where(self.df_resid > 0, self.df_resid, np.nan)
            return 1 - np.divide(self.ssr, self._explained + self.ssr) * (self.nobs - self._centred) / degrees

    @property
    def llf(self) -> Any:
        """The Gaussian log likelihood, in y's original units."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return self._log_offset - self.nobs / 2 * (np.log(np.divide(2 * np.pi * self.ssr, self.nobs)) + 1)

    @property
    def aic(self) -> Any:
        """Akaike's criterion. It counts the rank and any estimated shape parameter, but not the scale."""
        return 2 * (self.rank + self._shape_parameters) - 2 * self.llf

    @property
    def bic(self) -> Any:
        """Schwarz's criterion, counting as `aic` does."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.log(self.nobs) * (self.rank + self._shape_parameters) - 2 * self.llf
