"""The Result class: a thin view of a solution, its covariance and its rows."""

from typing import Any, Literal

import numpy as np

from fastwls._algebra import blas_lock
from fastwls._covariance.choice import CovType, choose, estimate
from fastwls._covariance.covariance import Covariance, Estimator, classical
from fastwls._covariance.wald import WaldTest, overall_test, wald_test
from fastwls._engine.rows import Rows
from fastwls._engine.solution import Solution, restore_solution
from fastwls._errors import require, warn
from fastwls._result.model import Model
from fastwls._result.notes import degeneracies, uses_residuals
from fastwls._result.predict import Predictor
from fastwls._result.statistics import FitStatistics, weight_term
from fastwls._result.stored import FORMAT, check_format, restore_model, restore_rows, rows_state
from fastwls._result.summary import summarise
from fastwls._result.table import Table
from fastwls._types import Data, Floats, State, frozen

Kind = Literal["mean", "median", "transformed"]


class Result(FitStatistics):
    """One weighted least squares fit. It is immutable, and its arrays are read-only float64.

    A result refers to the caller's arrays and copies none. Per-row values and `with_cov` read them
    again, and raise `DataChangedError` if they have changed. A dropped column has NaN in its slots.
    """

    __module__ = "fastwls"
    __slots__ = ("_known", "_predicts", "_robust", "_rows", "_solution", "_special")
    _known: dict[str, Floats] | None
    _predicts: Predictor | None

    def __init__(
        self, rows: Rows | None, solution: Solution, covariance: Covariance | None = None, model: Model | None = None
    ) -> None:
        # None stands for the classical covariance, and for the model that the rows imply: a small fit
        # has no time to build either.
        self._rows, self._solution, self._robust, self._special = rows, solution, covariance, model
        self._known = self._predicts = None

    @property
    def _covariance(self) -> Covariance:
        return self._robust or classical(self._solution)

    @property
    def _model(self) -> Model:
        if self._special is None:
            self._special = Model.of(self._attached("the model"))
        return self._special

    def _attached(self, what: str) -> Rows:
        """The fitted rows. Every sweep over them checks that they are unchanged."""
        if self._rows is None:
            raise ValueError(f"{what} needs the fitted rows, which a detached or streamed result does not hold")
        return self._rows

    def _per_row(self, output: str) -> Floats:
        known = self._known = self._known or {}
        if output not in known:
            known[output] = frozen(self._solution.per_row(self._attached(output), output))
        return known[output]

    def _warn(self) -> None:
        if notes := degeneracies(self._solution, self.names, self._covariance):
            warn(" ".join(notes))

    @property
    def params(self) -> Floats:
        """The coefficients."""
        return self._solution.params

    @property
    def bse(self) -> Floats:
        """Standard errors under the chosen covariance."""
        return self._solution.errors if self._robust is None else self._robust.errors

    @property
    def cov_type(self) -> str:
        """The name of the covariance."""
        return self._covariance.name

    @property
    def nobs(self) -> int:
        """Rows with weight; under frequency weights, their sum."""
        return self._solution.nobs

    @property
    def rank(self) -> int:
        """Coefficients that are estimated."""
        return self._solution.rank

    @property
    def df_inference(self) -> float | Floats:
        """Degrees of freedom of the t tests: infinite for normal ones, and one for each coefficient under CR2."""
        return self._solution.df_resid if self._robust is None else self._robust.degrees(self._solution)

    @property
    def scale(self) -> float:
        """The variance of a row of weight 1."""
        return self._solution.scale

    @property
    def ssr(self) -> float:
        """The weighted sum of squared residuals."""
        return self._solution.ssr

    @property
    def variance(self) -> Any:
        """The fitted variance function of `fit_feasible`, else None."""
        return self._model.variance

    @property
    def _columns(self) -> int:
        return self._solution.columns

    @property
    def _explained(self) -> float:
        return self._solution.explained

    @property
    def _centred(self) -> bool:
        return self._solution.centred

    @property
    def _exact(self) -> bool:
        return self._solution.exact and uses_residuals(self._covariance)

    @property
    def _shape_parameters(self) -> int:
        return self._model.shape_parameters

    @property
    def _log_offset(self) -> float:
        model = self._model
        if self.df_resid <= 0:
            return np.nan
        weights = weight_term(self._solution.log_weight, model.weight_type)
        return weights + (model.transform.log_jacobian if model.transform else 0)

    @property
    def fvalue(self) -> float:
        """The F statistic for all coefficients but the constant, under the chosen covariance."""
        return overall_test(self._solution, self._covariance).statistic

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        return overall_test(self._solution, self._covariance).pvalue

    @property
    def condition_number(self) -> float:
        """Largest over smallest singular value of the weighted design; infinite if a column was dropped."""
        return condition_number(self._solution)

    def cov_params(self) -> Floats:
        """The covariance matrix of the coefficients."""
        return self._covariance.matrix(self._solution)

    def with_cov(self, cov_type: CovType) -> "Result":
        """The same fit under another covariance, without solving again.

        Parameters
        ----------
        cov_type : str or Cluster or HAC or Survey or KnownVariance
            As for `fit`.
        """
        rows, model = self._attached("with_cov"), self._model
        choice = choose(cov_type, model.weight_type)
        if isinstance(choice, Estimator) and model.encoding is not None:
            choice = choice.resolve(model.encoding.column)
        covariance = (model.variance.estimate if model.variance else estimate)(choice, rows, self._solution)
        if covariance.warnings:
            warn(" ".join(covariance.warnings))
        return Result(rows, self._solution, covariance, model)

    def wald_test(self, R: Data, q: Data = 0) -> WaldTest:
        """Test R @ params = q under the chosen covariance.

        Parameters
        ----------
        R : array_like or str or list of str
            One row for each restriction, or the names of coefficients.
        q : float or array_like
            The value of each restriction.

        Returns
        -------
        WaldTest
            With `statistic` (F), `pvalue`, `df`, `df_denom` and, if it is NaN, the `reason`.
        """
        return wald_test(self._solution, self._covariance, self._rows, self.names, R, q)

    @property
    def _predictor(self) -> Predictor:
        if self._predicts is None:
            self._predicts = Predictor(self._solution, self._covariance, self._model, self._rows)
        return self._predicts

    def predict(self, X: Data, *, kind: Kind = "mean", weights: Data = None) -> Floats:
        """Predict y for new rows, in its original units.

        Parameters
        ----------
        X : array_like or data frame
            Columns as in the fit. A frame's are matched by name.
        kind : {"mean", "median", "transformed"}
            These differ only after a transform of y. The mean is then found by smearing.
        weights : array_like, optional
            Of the new rows. Smearing needs them after a fit with precision weights.
        """
        predictor = self._predicts or self._predictor
        if predictor.linear and weights is None and kind == "mean":
            centres = self._solution.predict_plain(X, predictor.threads)
            if centres is not None:
                return centres
        return predictor.predict(X, kind, weights)

    def mean_interval(self, X: Data, *, kind: Kind = "mean", alpha: float = 0.05) -> Floats:
        """Confidence limits for the regression function at new rows, as two columns.

        After a transform of y they bracket the median, so `kind` must be "median" or "transformed".
        """
        return self._predictor.mean_interval(X, kind, alpha)

    def prediction_interval(self, X: Data, *, weights: Data = None, alpha: float = 0.05) -> Floats:
        """Limits for a new observation at each row, in y's original units, as two columns.

        After a fit with precision weights, `weights` is required unless a variance function supplies it.
        """
        return self._predictor.prediction_interval(X, weights, alpha)

    def summary(self, alpha: float = 0.05) -> Table:
        """The fit as a table, which prints as text and shows as HTML in a notebook."""
        return summarise(self, self._solution, self._covariance, alpha)

    def to_frame(self, alpha: float = 0.05) -> Any:
        """The coefficient table as a pandas frame, indexed by name."""
        lower, upper = self.conf_int(alpha).T
        columns = {name: getattr(self, name) for name in ("params", "bse", "tvalues", "pvalues")}
        return require("pandas", "pandas").DataFrame(columns | {"lower": lower, "upper": upper}, index=list(self.names))

    def detach(self) -> "Result":
        """A result of a size independent of the rows. It still predicts, tests and summarises."""
        return Result(None, self._solution, self._robust and self._robust.detach(), self._model.detach())

    def __repr__(self) -> str:
        return f"<fastwls.Result: {self.nobs:,} rows, {self._solution.size} coefficients, {self.cov_type} covariance>"

    def __getstate__(self) -> State:
        return {
            "format": FORMAT,
            "solution": self._solution.state(),
            "covariance": self._covariance.state(),
            "model": self._model.state(),
            "rows": None if self._rows is None else rows_state(self._rows),
            "per_row": dict(self._known or {}),
        }

    def __setstate__(self, state: State) -> None:
        check_format(state, "result", FORMAT)
        self._rows = state["rows"] and restore_rows(state["rows"])
        self._solution = restore_solution(state["solution"])
        self._robust, self._special = Covariance.restore(state["covariance"]), restore_model(state["model"])
        self._known = {name: frozen(np.array(values)) for name, values in state["per_row"].items()}
        self._predicts = None


def check_result(res: object, what: str) -> None:
    if not isinstance(res, Result):
        raise TypeError(f"{what} takes the Result of a fit, such as fastwls.fit(X, y), not {type(res).__name__}")


def condition_number(solution: Solution) -> float:
    """The product of the largest singular values of the factor and of its inverse, both well determined."""
    if solution.rank < solution.size:
        return np.inf
    factor, shift = solution.triangle()[:-1, :-1], solution.arrays()["shift"]
    if solution.start == 0:
        factor[0] += factor[0, 0] * np.r_[shift[-1] - 1, shift[1:-2]]
    with blas_lock:
        return float(np.linalg.norm(factor, 2) * np.linalg.norm(solution.coefficient_map(), 2))
