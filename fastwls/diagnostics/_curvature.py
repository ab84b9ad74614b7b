"""A test that the mean is linear in the columns of X."""

import numpy as np

from fastwls._covariance.choice import CovType, choose, estimate
from fastwls._covariance.covariance import Estimator
from fastwls._engine.solution import RULES
from fastwls._errors import check_whole
from fastwls._input.read import columns_of
from fastwls._result.result import Result
from fastwls.diagnostics._outcome import ResidualTest
from fastwls.diagnostics._residuals import Residuals

# Higher powers only chase the few most extreme rows.
HIGHEST_DEGREE = 8


def reset(res: Result, *, degree: int = 3, cov_type: CovType = None) -> ResidualTest:
    """Ramsey's test for a curved mean: do powers of the fitted values improve the fit?

    A curved mean also makes the tests of variance reject, so rule it out first.

    Parameters
    ----------
    res : Result
    degree : int
        The highest power, from 2 to 8.
    cov_type : str or Cluster or HAC or KnownVariance, optional
        The covariance under which the powers are tested. The default is the fit's own if that is
        an HC type, and otherwise "nonrobust". Use "HC3" while the variance is in doubt.

    Returns
    -------
    ResidualTest
        F, with `df` the number of powers that are not already in the span of X.

    References
    ----------
    Ramsey (1969), Journal of the Royal Statistical Society B 31, 350-371.

    Examples
    --------
    >>> import numpy as np, fastwls
    >>> x = np.linspace(1, 10, 50)
    >>> y = x**2 + np.random.default_rng(0).normal(size=50)
    >>> fastwls.diagnostics.reset(fastwls.fit(x, y, intercept=True)).pvalue < 0.001
    True
    """
    check_whole(degree, "degree", 2, HIGHEST_DEGREE)
    residuals = Residuals.for_test(res, "the RESET test")
    rows, model = residuals.rows, res._model
    choice = choose(res.cov_type if cov_type is None and res.cov_type in RULES else cov_type, rows.weight_type)
    if isinstance(choice, Estimator) and model.encoding is not None:
        choice = choice.resolve(model.encoding.column)
    if residuals.reason:
        return ResidualTest("RESET", reason=residuals.reason)
    kept = residuals.kept(residuals.fitted)
    # With a constant in X, centring leaves the span of the powers as it is, and keeps them apart.
    centre = kept.mean() if residuals.solution.centred else 0.0
    base = residuals.fitted - centre
    if residuals.live is not None:
        base[~residuals.live] = 0
    base /= max(kept.max() - centre, centre - kept.min()) or 1
    powers = [base * base]
    while len(powers) < degree - 1:
        powers.append(powers[-1] * base)
    wider, solution = residuals.refit((*columns_of(rows), *powers), rows.y, rows.weights, residuals.has_intercept)
    wider.labels = rows.labels
    added = res.params.size + np.flatnonzero(~np.isnan(solution.params[res.params.size :]))
    if not len(added):
        return ResidualTest("RESET", df=0, reason="X already spans the powers of the fitted values")
    covariance = estimate(choice, wider, solution)
    name = "RESET" if choice == "nonrobust" else f"RESET, {covariance.name}"
    if solution.exact and solution.nobs > solution.rank:
        return ResidualTest(name, np.inf, 0.0, len(added), solution.df_resid)
    test = Result(wider, solution, covariance).wald_test(np.arange(solution.size) == added[:, None])
    return ResidualTest(name, test.statistic, test.pvalue, test.df, test.df_denom, test.reason)
