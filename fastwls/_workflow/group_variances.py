"""A variance for each group, and the correction for estimating it from few rows.

A group of m rows whose residuals happen to be small gets too much weight. In the final fit's
coordinates let P = Q'Q over a group, so that the covariance would be sum(P) = I for known weights,
and let D = sum((2/m) (P - P^2)). To first order in the number of groups, the covariance is I + 2D + DSD
after one step from a fit with covariance S, and (I - D)^-2 after iterating. The term in P^2 is there
because a group's weight cannot move what that group alone determines.

A unit contrast c draws the share c'Pc of its variance from each group. Satterthwaite's 1/df is the
sum of (c'Pc)^2 / (the group's df), which is at most c'Kc for the one matrix K = sum(P^2 / df).
"""

from typing import Any

import numpy as np

from fastwls._algebra import blas_lock
from fastwls._engine.matrices import sandwich
from fastwls._engine.rows import Rows
from fastwls._errors import listing
from fastwls._input.arrays import as_floats
from fastwls._input.domain import as_live
from fastwls._input.labels import encode, read_labels
from fastwls._input.read import common_index, live_rows
from fastwls._result.variance import FittedGroups, FittedVariance
from fastwls._types import Floats, frozen
from fastwls._workflow.variance_models import Stage, VarianceModel, find_variable
from fastwls.variance import ByGroup

# The fewest rows in a group, and residual degrees of freedom, at which simulated intervals hold their level.
FEWEST_ROWS = {"two-step": 3, "iterated": 8, "ml": 8}
FEWEST_DEGREES = 1.5
# A group whose residuals are below this share of the fitted values holds only rounding noise.
NOISE = 1e-14
# For a group of less leverage than this, trace(P) P stands in for P^2. It is exact for replicates,
# otherwise moves a standard error by under 1%, and bounds the number of groups taken one by one.
LIGHT_LEVERAGE = 0.01


class Grouped(VarianceModel):
    def __init__(self, function: ByGroup, rows: Rows, method: str) -> None:
        super().__init__(rows, method)
        variable = find_variable(function, function.groups, rows, "groups")
        labels = encode(variable.values, variable.name) if rows.missing == "drop" else None
        if labels is None or len(labels.codes) != rows.count:
            labels = read_labels(rows, variable.values, variable.name)
        common_index(rows.labels, variable.values, variable.name)
        self.variables = [variable]
        self.live = as_live(live_rows(rows) if labels.absent is None else live_rows(rows) & ~labels.absent)
        sizes = np.bincount(labels.codes[self.live], minlength=len(labels.keys))
        self.codes = (np.cumsum(sizes > 0) - 1)[labels.codes[self.live]]
        self.keys, self.sizes = labels.keys[sizes > 0], sizes[sizes > 0]
        fewest = FEWEST_ROWS[method]
        self.refuse(self.sizes < fewest, f"have fewer than {fewest} rows, too few for {method} weights")

    def refuse(self, bad: Any, reason: str) -> None:
        if bad.any():
            raise ValueError(
                f"groups {listing(self.keys[bad].tolist(), bad.sum())} {reason}: merge groups, use a smooth "
                "variance function such as Power, or fit without weights and with robust errors"
            )

    def totals(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.codes, values), float)

    def update(self, stage: Stage | None) -> Floats:
        assert stage is not None
        squares, degrees = self.residuals(stage)
        self.variances = self.totals(squares)
        noise = NOISE**2 * self.totals(as_floats(stage.rows.y)[self.live] ** 2)
        self.refuse(self.variances <= noise, "are fitted exactly, so their weight would be infinite")
        self.variances /= self.totals(degrees)
        return (1 / self.variances)[self.codes]

    def fitted(self, previous: Stage | None, final: Stage, common: dict[str, Any]) -> FittedVariance:
        assert previous is not None
        leverage = self.totals(final.solution.per_row(final.rows, "leverage")[self.live])
        degrees = self.sizes - leverage
        self.refuse(degrees < FEWEST_DEGREES, "have too few rows beyond those that the coefficients use up")
        D, unsteadiness = self.overlaps(final, leverage, degrees)
        return FittedGroups(
            **common,
            parameters=len(self.keys) - 1,
            groups=frozen(self.keys),
            variances=frozen(self.variances),
            degrees=frozen(degrees),
            widening=frozen(self.widening(previous, final, D)),
            unsteadiness=frozen(unsteadiness),
        )

    def gram(self, stage: Stage, by_group: Floats) -> Floats:
        """The sum over groups of by_group * weight * P."""
        return stage.solution.meat(stage.rows, "known", multiplier=self.in_full(by_group[self.codes]))[0]

    def overlaps(self, final: Stage, leverage: Floats, degrees: Floats) -> tuple[Floats, Floats]:
        """D and K."""
        heavy = leverage > LIGHT_LEVERAGE
        light = np.where(heavy, 0, leverage)
        D = self.gram(final, 2 * (1 - light) / self.sizes * self.variances)
        K = self.gram(final, light / degrees * self.variances)
        chosen = np.flatnonzero(heavy[self.codes])
        positions = np.arange(self.rows.count)[self.live][chosen[np.argsort(self.codes[chosen], kind="stable")]]
        for group, stop in zip(np.flatnonzero(heavy), np.cumsum(self.sizes[heavy]), strict=True):
            members = final.rows.take(positions[stop - self.sizes[group] : stop])
            if members.count > len(D):
                factors = [final.solution.meat(members, "known")[0] * self.variances[group]] * 2
            else:
                Q = final.solution.per_row(members, "coordinates")[:, :-1]
                factors = [Q.T, Q] * 2
            with blas_lock:
                square = np.linalg.multi_dot(factors)
            D -= 2 / self.sizes[group] * square
            K += square / degrees[group]
        return D, K

    def widening(self, previous: Stage, final: Stage, D: Floats) -> Floats:
        """The symmetric root of the corrected covariance."""
        identity = np.eye(len(D))
        if self.method != "two-step":
            with blas_lock:
                return np.asarray(np.linalg.inv(identity - D), float)
        slots, kept = final.solution.in_coordinates("kept") != 0, ~np.isnan(final.solution.params)
        final_map = final.solution.coefficient_map()[np.ix_(kept, slots)]
        with blas_lock:
            carry = D[:, slots] @ np.linalg.solve(final_map, previous.solution.coefficient_map()[kept])
        covariance = identity + 2 * D + sandwich(carry, self.gram(previous, self.variances))
        with blas_lock:
            values, vectors = np.linalg.eigh(covariance)
        return sandwich(vectors, np.diag(np.sqrt(values)))
