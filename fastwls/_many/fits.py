"""The Fits class: one array for each statistic of many fits."""

import datetime
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fastwls._engine.limits import CENTRED, EXACT, EXPLAINED, LOG_WEIGHT, NOBS, SCALE, SSR
from fastwls._errors import require
from fastwls._fit import NO_CONSTANT
from fastwls._many import matrices
from fastwls._many.job import Job, Table
from fastwls._many.ordered import Groups
from fastwls._many.predict import find_members, linear_predictions, new_design, plain
from fastwls._many.stack import Stack
from fastwls._many.status import Status, is_fitted, warn_of
from fastwls._many.windows import Windows
from fastwls._result.model import Model
from fastwls._result.result import Result
from fastwls._result.statistics import FitStatistics, weight_term
from fastwls._result.stored import check_format
from fastwls._types import Data, Floats, Numbers, State, frozen

FORMAT = 1
JOBS: dict[str, type[Job]] = {job.kind: job for job in (Stack, Groups, Windows)}
# A sandwich whose diagonal is further than this from the errors, which are summed from the rows, has cancelled.
CANCELLED = 1e-10


def run_job(job: Job, intercept: bool | None, progress: bool, keys: Numbers | None) -> "Fits":
    """Fit, insist on a constant unless the caller chose, and give the one warning."""
    table = job.run(progress=progress)
    if intercept is None and lacks_constant(table):
        raise ValueError(NO_CONSTANT)
    facts = {"kind": job.kind, "shape": job.shape, "cov_type": job.cov_type, "decays": job.decays}
    labels = job.rows.labels if job.kind == "rolling" else None
    fits = Fits(table, facts | {"columns": job.rows.width, "keys": keys, "index": labels}, Model.of(job.rows), job)
    warn_of(table["status"], fits._label)
    return fits


def lacks_constant(table: Table) -> bool:
    """A member with no degrees of freedom spans any vector, so it has a say only if all are such."""
    status, flags = table["status"], table["flags"]
    if len(status) == 0 or (status.item(-1) == Status.OK and flags.item(-1) & CENTRED):
        return False
    fitted = is_fitted(status)
    telling = fitted & (status != Status.NO_DEGREES.value)
    return bool(fitted.any() and not (flags[telling if telling.any() else fitted] & CENTRED).any())


class Fits(FitStatistics):
    """Many weighted least squares fits: an array for each statistic of `Result`, with the batch axes first.

    It is immutable, refers to the caller's arrays and copies none. Per-row values, `cov_params`,
    `condition_number`, a robust `fvalue`, `at` and `get` read them again, and raise
    `DataChangedError` if they have changed. A member that could not be fitted is NaN; see `status`.
    Per-row values have the shape (..., n) for a batch; else each row has that of its own group or window.

    Examples
    --------
    >>> import fastwls
    >>> fits = fastwls.fit_batch([1, 2, 3, 4], [[2.1, 3.9, 6.2, 7.8], [1.0, 0.4, 0.1, -0.6]], intercept=True)
    >>> fits
    <fastwls.Fits: 2 fits, 2 coefficients, nonrobust covariance>
    >>> fits.rsquared.round(3)
    array([0.996, 0.98 ])
    """

    __module__ = "fastwls"
    __slots__ = ("_facts", "_job", "_known", "_model", "_table")
    _shape_parameters = 0

    def __init__(self, table: Table, facts: State, model: Model, job: Job | None) -> None:
        self._table, self._facts, self._model, self._job = table, facts, model, job
        self._known: dict[str, Floats] = {}
        for array in (*table.values(), facts["keys"]):
            if array is not None:
                frozen(array)

    def _with_model(self, model: Model) -> "Fits":
        return Fits(self._table, self._facts, model, self._job)

    def _attached(self, what: str) -> Job:
        if self._job is None:
            raise ValueError(f"{what} needs the fitted rows, which detached fits do not hold")
        return self._job

    def _shaped(self, array: Numbers) -> Numbers:
        return array.reshape(self.shape + array.shape[1:])

    def _statistic(self, row: int) -> Floats:
        return self._shaped(self._table["statistics"][row])

    def _remembered(self, name: str, compute: Callable[[Job], Floats]) -> Floats:
        if name not in self._known:
            self._known[name] = frozen(compute(self._attached(name)))
        return self._known[name]

    def _per_row(self, output: str) -> Floats:
        return self._remembered(output, lambda job: job.per_row(output))

    def _from_matrices(self, name: str, derive: Callable[[Table], Floats]) -> Floats:
        return self._remembered(name, lambda job: self._shaped(derive(job.run(matrices=True))))

    def _label(self, member: int) -> object:
        if self.keys is not None:
            return plain(self.keys[member])
        return member if len(self.shape) == 1 else tuple(map(int, np.unravel_index(member, self.shape)))

    def __len__(self) -> int:
        return len(self.status)

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch axes."""
        return self._facts["shape"]

    @property
    def keys(self) -> Numbers | None:
        """The sorted keys of groups, or the column names of a frame of responses; else None."""
        return self._facts["keys"]

    @property
    def status(self) -> Numbers:
        """How each fit ended, as the numbers of `Status`."""
        return self._shaped(self._table["status"])

    @property
    def params(self) -> Floats:
        """The coefficients, along the last axis."""
        return self._shaped(self._table["params"])

    @property
    def bse(self) -> Floats:
        """Standard errors under the chosen covariance."""
        return self._shaped(self._table["bse"])

    @property
    def cov_type(self) -> str:
        """The name of the covariance."""
        return self._facts["cov_type"]

    @property
    def nobs(self) -> Floats:
        """Rows with weight, or the sum of frequency weights. Under decay, the rank plus the effective df."""
        return self._statistic(NOBS)

    @property
    def rank(self) -> Numbers:
        """Coefficients that are estimated."""
        return self._shaped(self._table["rank"])

    @property
    def df_inference(self) -> Floats:
        """Degrees of freedom of the t tests."""
        return self.df_resid

    @property
    def scale(self) -> Floats:
        """The variance of a row of weight 1."""
        return self._statistic(SCALE)

    @property
    def ssr(self) -> Floats:
        """The weighted sum of squared residuals."""
        return self._statistic(SSR)

    @property
    def _columns(self) -> int:
        return self._facts["columns"]

    @property
    def _explained(self) -> Floats:
        return self._statistic(EXPLAINED)

    @property
    def _centred(self) -> Numbers:
        return self._shaped(self._table["flags"] & CENTRED != 0)

    @property
    def _exact(self) -> Numbers:
        return self._shaped(self._table["flags"] & EXACT != 0)

    @property
    def _log_offset(self) -> Floats:
        return np.where(self.df_resid > 0, weight_term(self._statistic(LOG_WEIGHT), self._model.weight_type), np.nan)

    @property
    def fvalue(self) -> Floats:
        """The F statistic for all coefficients but the constant, under the chosen covariance."""
        tested = (self.rank - self._centred).astype(np.float64)
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.cov_type == "nonrobust" and not self._facts["decays"]:
                return np.where(self._exact | (tested == 0), np.nan, self._explained / self.scale / tested)
            return self._from_matrices("fvalue", matrices.wald_statistics) / tested

    @property
    def f_pvalue(self) -> Floats:
        """The p-value of `fvalue`."""
        from scipy.special import fdtrc

        return np.asarray(fdtrc(self.rank - self._centred, self.df_inference, self.fvalue), np.float64)

    @property
    def condition_number(self) -> Floats:
        """Largest over smallest singular value of the weighted design; infinite if a column was dropped."""
        return self._from_matrices("condition_number", matrices.condition_numbers)

    @property
    def resid_ahead(self) -> Floats:
        """For rolling fits, each y less its prediction by the window that ends one row earlier in its group."""
        if self._facts["kind"] != "rolling":
            raise AttributeError("only the fits of fit_rolling have one-step-ahead residuals")
        return self._per_row("resid_ahead")

    def cov_params(self) -> Floats:
        """The covariance matrices of the coefficients, along the last two axes. Each call computes them."""
        job = self._attached("cov_params")
        table = job.run(matrices=True)
        result, variances = matrices.covariances(table), table["bse"] ** 2
        cancelled = (np.abs(np.einsum("kjj->kj", result) - variances) > CANCELLED * variances).any(axis=1)
        for member in np.flatnonzero(cancelled & (table["flags"] & EXACT == 0)).tolist():
            result[member] = job.result(member, table, self._model).cov_params()
        return self._shaped(result)

    def at(self, position: int | tuple[int, ...]) -> Result:
        """Fit one member again and return its Result, or raise what `fit` would for it.

        Parameters
        ----------
        position : int or tuple of int
            An index for each batch axis.
        """
        try:
            index = [operator.index(entry) for entry in (position if isinstance(position, tuple) else (position,))]
        except TypeError:
            raise TypeError(
                f"position must be an integer or a tuple of them, not {position!r}; get takes a key"
            ) from None
        if len(index) != len(self.shape) or not all(-n <= i < n for i, n in zip(index, self.shape, strict=True)):
            raise IndexError(f"position {position!r} is not one member of fits of shape {self.shape}")
        member = int(np.ravel_multi_index(index, self.shape, mode="wrap")) if index else 0
        result = self._attached("at").result(member, self._table, self._model)
        result._warn()
        return result

    def get(self, key: object) -> Result:
        """Fit the member with this key again, and return its Result."""
        keys = self._keys("get")
        if keys.dtype.kind in "mM" and type(key) in (str, datetime.date, datetime.datetime, datetime.timedelta):
            key = np.array(key, keys.dtype.kind + "8")
        wanted = np.empty((), object)
        wanted[()] = key
        found = np.flatnonzero(keys == (wanted if isinstance(key, tuple | list) else key))
        if len(found) == 0:
            raise KeyError(key)
        return self.at(int(found[0]))

    def _keys(self, what: str) -> Numbers:
        if self.keys is None:
            raise ValueError(f"{what} needs fits with keys, such as those of fit_groups; these go by position")
        return self.keys

    def predict(self, X: Data, *, groups: Data = None) -> Floats:
        """Predict y for new rows.

        Parameters
        ----------
        X : array_like of shape (..., m, p), or data frame
            Columns as in the fit; a frame's are matched by name. Leading axes broadcast with the batch axes.
        groups : array_like of shape (m,), optional
            The key of the fit that is to predict each row. Without it, every fit predicts every row.
            After a formula, it may be the name of a column.

        Returns
        -------
        ndarray of shape (..., m), or (m,) with `groups`
        """
        design = new_design(X, self._model, self._columns)
        if groups is None:
            return linear_predictions(design, self.params)
        if isinstance(groups, str) and self._model.encoding is not None:
            groups = self._model.encoding.column(groups, X)
        members = find_members(self._keys("groups="), groups, X, design)
        return linear_predictions(design[:, None], self.params[members])[:, 0]

    def to_frame(self) -> Any:
        """A pandas frame with a row for each fit. `frame["params"]` has a column for each coefficient."""
        pandas, names = require("pandas", "pandas"), self.names
        columns: dict[tuple[str, int], Any] = {}
        for statistic in ("params", "bse", "tvalues", "pvalues"):
            by_name = getattr(self, statistic).reshape(-1, len(names)).T
            columns |= {(statistic, j): values for j, values in enumerate(by_name)}
        columns |= {(name, -1): np.ravel(getattr(self, name)) for name in ("nobs", "rank", "scale", "rsquared")}
        columns["status", -1] = pandas.Categorical.from_codes(self._table["status"], [code.name for code in Status])
        frame = pandas.DataFrame(columns)
        frame.columns = pandas.MultiIndex.from_tuples([(statistic, (*names, "")[j]) for statistic, j in columns])
        if len(self.shape) > 1:
            frame.index = pandas.MultiIndex.from_product(map(range, self.shape))
        elif (index := self._facts["index"] if self.keys is None else self.keys) is not None:
            frame.index = index
        return frame

    def detach(self) -> "Fits":
        """The same arrays with no reference to the data. They still predict, and pickle without it."""
        return Fits(self._table, self._facts, self._model.detach(), None)

    def __repr__(self) -> str:
        count = " x ".join(f"{size:,}" for size in self.shape or (1,))
        noun = {"batch": "fits", "groups": "groups", "rolling": "windows"}[self._facts["kind"]]
        troubled = np.count_nonzero(self._table["status"] > Status.WARM_UP.value)
        note = f", {troubled:,} not OK" if troubled else ""
        return f"<fastwls.Fits: {count} {noun}, {len(self.names)} coefficients, {self.cov_type} covariance{note}>"

    def __getstate__(self) -> State:
        return {
            "format": FORMAT,
            "table": dict(self._table),
            "facts": dict(self._facts),
            "model": self._model.state(),
            "job": None if self._job is None else self._job.state(),
            "known": dict(self._known),
        }

    def __setstate__(self, state: State) -> None:
        check_format(state, "set of fits", FORMAT)
        job = state["job"] and JOBS[state["facts"]["kind"]].restore(state["job"])
        Fits.__init__(self, state["table"], state["facts"], Model.restore(state["model"]), job)
        self._known = {name: frozen(values) for name, values in state["known"].items()}
