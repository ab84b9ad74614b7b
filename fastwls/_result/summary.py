"""The summary table of a result."""

import numpy as np

from fastwls._covariance.covariance import Covariance
from fastwls._covariance.wald import overall_test
from fastwls._engine.solution import Solution
from fastwls._result.notes import degeneracies, uses_residuals
from fastwls._result.statistics import FitStatistics
from fastwls._result.table import Table


def summarise(res: FitStatistics, solution: Solution, covariance: Covariance, alpha: float) -> Table:
    model, df = res._model, res.df_inference
    test, normal = overall_test(solution, covariance), not uses_residuals(covariance)
    reference = "normal tests" if normal else "t tests, df by coefficient" if np.ndim(df) else f"t tests, {df:,.10g} df"
    weights = f"from the variance function {model.variance.describe()}" if model.variance else model.weight_type
    facts = [
        ("Rows", f"{res.nobs:,} ({res.df_resid:,} residual df)"),
        ("Weights", weights if model.weighted else "none"),
        ("Covariance", ", ".join(filter(None, (covariance.name, covariance.detail, reference)))),
        (
            "R-squared",
            f"{res.rsquared:.4f}, adjusted {res.rsquared_adj:.4f}" + ("" if res._centred else " (uncentred)"),
        ),
        ("F", f"{test.statistic:.5g} on {test.df} and {test.df_denom:,.6g} df, p = {test.pvalue:.3g}"),
        ("Residual SD", f"{np.sqrt(solution.scale):.5g}"),
        ("Log likelihood", f"{res.llf:.2f}, AIC {res.aic:.2f}, BIC {res.bic:.2f}"),
    ]
    if model.transform:
        facts.insert(0, ("Scale", f"coefficients are for {model.transform.describe()}; the likelihood is for y"))
    if model.encoding:
        facts.insert(0, ("Formula", model.encoding.formula))
    lower, upper = res.conf_int(alpha).T
    letter = "z" if normal else "t"
    columns = [("coef", res.params, ".6g"), ("std err", res.bse, ".5g"), (letter, res.tvalues, ".4g")]
    columns += [("df", np.asarray(df), ".1f")] if np.ndim(df) else []
    columns += [("p", res.pvalues, ".3g"), (f"{50 * alpha:g}%", lower, ".5g"), (f"{100 - 50 * alpha:g}%", upper, ".5g")]
    cells = ([format(value, spec) for value in values.tolist()] for _, values, spec in columns)
    notes = degeneracies(solution, res.names, covariance)
    if test.reason and test.df and not notes:
        notes.append(f"F is NaN: {test.reason}.")
    title = "Weighted least squares" if model.weighted else "Ordinary least squares"
    return Table(
        title, facts, ["", *(label for label, _, _ in columns)], list(zip(res.names, *cells, strict=True)), notes
    )
