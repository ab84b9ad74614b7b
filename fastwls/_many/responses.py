"""Many responses on one design and one set of weights: factor once, then project each response."""

import numpy as np

from fastwls._engine.limits import EXPLAINED, LARGEST_SQUARE, LOG_WEIGHT, NOBS, ONE_PASS, SAFE_OFFSET, SCALE, SSR
from fastwls._engine.many import fit_responses
from fastwls._engine.rows import Refusal, Rows
from fastwls._engine.solution import RULES, Solution, solve
from fastwls._input.arrays import as_floats
from fastwls._input.read import live_rows
from fastwls._many.job import Table
from fastwls._many.status import Status
from fastwls._types import Floats, Numbers

# Rows that estimate a response's weighted mean.
SAMPLES = 4


class SharedDesign:
    """A design that one pass has factored, with full rank and no row of leverage 1 under an HC rule."""

    def __init__(self, rows: Rows, solution: Solution, cov_type: str, top_leverage: float) -> None:
        self.rows, self.solution, self.cov_type, self.top_leverage = rows, solution, cov_type, top_leverage
        alive = np.flatnonzero(live_rows(rows))
        self.sample = alive[:: max(1, len(alive) // SAMPLES)]
        shares = np.ones(len(self.sample)) if rows.weights is None else as_floats(rows.weights[self.sample])
        self.shares = shares / shares.sum()
        # Of each coefficient's shifted column. The constant's term is left out, since the others bound it.
        self.squares = (solution.triangle()[:, 1:-1] ** 2).sum(0)
        if solution.start == 0:
            self.squares = np.insert(self.squares, max(solution.constant, 0), 0)

    @classmethod
    def of(cls, rows: Rows, intercept: bool, cov_type: str) -> "SharedDesign | None":
        """None if each response needs the whole of `fit`'s care."""
        try:
            solution = solve(rows, intercept)
        except Refusal:
            return None
        if not solution.size == solution.rank < solution.nobs or solution.refined:
            return None
        _, pinned, top_leverage = (None, 0, 0.0) if cov_type == "nonrobust" else solution.meat(rows, "top")
        return None if pinned else cls(rows, solution, cov_type, top_leverage)

    def fill(self, table: Table, responses: Numbers, part: slice) -> Numbers:
        """Fit a part of the responses. Returns which of them one pass leaves in doubt."""
        design, responses, params = self.solution, responses[part], table["params"][part]
        nobs, degrees, mapping = design.nobs, design.df_resid, design.coefficient_map()
        with np.errstate(all="ignore"):
            shifts = np.einsum("kj,j->k", responses[:, self.sample], self.shares) * (design.start == 0)
            sums, variances, table["fingerprints"][part] = fit_responses(
                design, self.rows, responses, shifts, params=params,
                rule=RULES[self.cov_type], top_leverage=self.top_leverage, fingerprints=True,
            )  # fmt: skip
            effects, total = sums[:, :-1], sums[:, -1]
            ssr = total - np.einsum("kj,kj->k", effects, effects)
            scale = ssr / degrees
            if design.start == 0:
                params[:, max(design.constant, 0)] += shifts / design.arrays()["shift"][-1]
            if variances is None:
                bread = np.einsum("ij,ij->i", mapping, mapping)
                np.einsum("k,j->kj", np.sqrt(scale), np.sqrt(bread), out=table["bse"][part])
                held = in_range(scale * bread.min()) & in_range(scale * bread.max())
            else:
                variances *= nobs / degrees if self.cov_type == "HC1" else 1
                np.sqrt(variances, out=table["bse"][part])
                held = np.asarray(in_range(variances).all(axis=1))
            statistics = table["statistics"][:, part]
            statistics[NOBS], statistics[SSR], statistics[LOG_WEIGHT] = nobs, ssr, design.log_weight
            statistics[SCALE] = scale * (nobs / design.total_weight if self.rows.weight_type == "sampling" else 1)
            statistics[EXPLAINED] = self.explained(effects)
            table["rank"][part], table["flags"][part], table["status"][part] = design.rank, design.centred, Status.OK
            amplified = total + np.einsum("kj,kj,j->k", params, params, self.squares)
            sound = (amplified <= ONE_PASS * ssr) & (shifts**2 * design.total_weight <= SAFE_OFFSET * total)
            return ~(sound & in_range(total) & held)

    def explained(self, effects: Floats) -> Floats:
        if self.solution.start == 0:
            effects = effects[:, 1:]
        elif self.solution.centred:
            ones = self.solution.in_coordinates("ones")
            effects = effects - np.einsum("kj,j->k", effects, ones)[:, None] * (ones / (ones**2).sum())
        return np.einsum("kj,kj->k", effects, effects)


def in_range(squares: Floats) -> Numbers:
    return (squares > 1 / LARGEST_SQUARE) & (squares < LARGEST_SQUARE)
