"""From a `cov_type` argument to a covariance."""

from typing import TypeAlias

import numpy as np

from fastwls._covariance.covariance import Covariance, Estimator, classical, lacks_residuals, unknowable
from fastwls._engine.limits import PINNED_GAP
from fastwls._engine.rows import Rows
from fastwls._engine.solution import RULES, Solution
from fastwls._errors import listing

CovType: TypeAlias = str | Estimator | None

SPELLINGS = {name.lower(): name for name in RULES}


def choose(cov_type: CovType, weight_type: str) -> str | Estimator:
    """The canonical name of a rule, or the estimator itself."""
    if cov_type is None:
        return "HC1" if weight_type == "sampling" else "nonrobust"
    if not isinstance(cov_type, str):
        if isinstance(cov_type, Estimator):
            return cov_type
    elif name := SPELLINGS.get(cov_type.lower()):
        if name == "nonrobust" and weight_type == "sampling":
            raise ValueError(
                "sampling weights say nothing about variance, so cov_type='nonrobust' has no meaning: "
                "use 'HC1' (the default) or a Survey design"
            )
        return name
    raise ValueError(
        f"cov_type must be one of {', '.join(map(repr, RULES))}, or a Cluster, HAC, Survey or KnownVariance, "
        f"not {cov_type!r}"
    )


def estimate(choice: str | Estimator, rows: Rows, solution: Solution) -> Covariance:
    if not isinstance(choice, str):
        return choice.estimate(rows, solution)
    if choice == "nonrobust":
        return classical(solution)
    if not solution.regular and lacks_residuals(solution):
        return unknowable(choice, solution)
    covariance = Covariance(choice, *solution.robust(rows, RULES[choice]))
    if covariance.undefined is not None:
        covariance.warnings = (pinned_rows_warning(rows, solution),)
    return covariance


def pinned_rows_warning(rows: Rows, solution: Solution) -> str:
    pinned = np.flatnonzero(solution.per_row(rows, "leverage") > 1 - PINNED_GAP)
    return leverage_warning(pinned.tolist(), len(pinned))


def leverage_warning(positions: list[int], count: int) -> str:
    return (
        f"Rows with leverage 1: {listing(positions, count)}. The fit passes through them whatever y is, "
        "so the coefficients that depend on them have NaN robust errors."
    )
