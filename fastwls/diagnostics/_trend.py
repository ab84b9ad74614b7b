"""Which simple variance function the residuals support, and how much it would change the weights."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fastwls._engine.rows import Refusal, Rows
from fastwls._engine.solution import solve
from fastwls._input.arrays import as_floats, design_rows
from fastwls._input.read import columns_of
from fastwls._types import Floats, Numbers
from fastwls.diagnostics._residuals import Residuals

# A sample of this many rows gives a power to about one decimal, which is all that advice needs.
SAMPLE_ROWS = 20_000
# Newton's method, with steps of at most 1 in the standardised slope, needs about five.
MOST_STEPS = 30
SLOPE_TOLERANCE = 1e-3
# No row's log variance may stray further than this from the mean, lest it overflow.
LARGEST_EXPONENT = 100
# Log likelihood by which a later, less usual form must beat an earlier one.
PREFERENCE = 2.0


@dataclass(frozen=True)
class Form:
    """What the log variance may be linear in: the log of the mean (no `column`) or of a column, or a column itself."""

    column: int | None
    exponential: bool
    # That quantity, centred and divided by `size`.
    base: Floats
    size: float


@dataclass(frozen=True)
class Trend:
    """A form with its slope, which is a power unless the form is exponential."""

    column: int | None
    exponential: bool
    slope: float
    # Its gain in log likelihood over the present weights.
    gain: float
    # How many times the modelled standard deviation rises from its 5th to its 95th percentile:
    # that of the weighted residuals, and that of the plain ones.
    spread: float
    bare_spread: float


def best_trend(residuals: Residuals) -> Trend | None:
    """The likeliest form. Wrong weights let noisy rows blur the residuals of precise ones, so it is chosen twice."""
    rows = residuals.rows
    chosen = residuals.positions
    counts = np.ones(len(chosen)) if residuals.counts is None else residuals.counts
    if len(chosen) > SAMPLE_ROWS:
        sample = np.sort(np.random.default_rng(0).choice(len(chosen), SAMPLE_ROWS, replace=False))
        chosen, counts = chosen[sample], counts[sample]
    shares = counts / counts.sum()
    log_weights = np.log(as_floats(rows.weights[chosen])) if residuals.weighted else np.zeros(len(chosen))
    log_weights -= (shares * log_weights).sum()
    errors = residuals.values[chosen] / np.sqrt(residuals.solution.scale) * np.exp(-log_weights / 2)
    present = (shares * errors * errors * np.exp(log_weights)).sum()
    forms = list(candidates(residuals, chosen, shares))
    if not (forms and present):
        return None
    preference = np.exp(-2 * PREFERENCE / counts.sum())

    form, slope, _ = likeliest(forms, shares * errors * errors, preference)
    X = design_rows(rows.X, chosen)
    again = Rows(X, errors, shares * np.exp(-slope * form.base), threads=rows.threads)
    with suppress(Refusal):  # such weights may be too extreme to fit, and the first choice then stands
        if not (solution := solve(again, residuals.has_intercept)).exact:
            errors = solution.per_row(again, "resid")
    form, slope, left = likeliest(forms, shares * errors * errors, preference)
    spreads = (spread(slope * form.base + offset, shares) for offset in (log_weights, 0))
    gain = residuals.nobs / 2 * np.log(present / left)
    return Trend(form.column, form.exponential, slope / form.size, float(gain), *spreads)


def likeliest(forms: list[Form], squares: Floats, preference: float) -> tuple[Form, float, float]:
    """A form, its slope, and its weighted sum of squares. The weights' logs add to 0, so that sum decides."""
    best = forms[0], 0.0, np.inf
    for form in forms:
        slope = fit_slope(squares, form.base)
        left = (squares * np.exp(-slope * form.base)).sum()
        if left < best[2] * preference:
            best = form, slope, left
    return best


def spread(log_variances: Floats, shares: Floats) -> float:
    low, high = np.quantile(log_variances, [0.05, 0.95], weights=shares, method="inverted_cdf")
    return float(np.exp((high - low) / 2))


def candidates(residuals: Residuals, chosen: Numbers, shares: Floats) -> Iterator[Form]:
    """The most usual forms first. A power needs a base that is positive in every row."""
    columns: list[tuple[int | None, Numbers]] = list(enumerate(columns_of(residuals.rows)))
    for exponential, sources in [(False, [(None, residuals.fitted), *columns]), (True, columns)]:
        for column, values in sources:
            base = as_floats(values[chosen])
            if not exponential:
                if base.min() <= 0 or residuals.kept(values).min() <= 0:
                    continue
                base = np.log(base)
            if np.ptp(base) > 0:
                base -= (shares * base).sum()
                size = float(np.sqrt((shares * base * base).sum()))
                yield Form(column, exponential, base / size, size)


def fit_slope(squares: Floats, base: Floats) -> float:
    """The Gaussian maximum likelihood slope of the log variance: it minimises log sum(squares * exp(-slope * base)).

    Advice must come for any data, so this bounds the slope where `fit_feasible`'s gamma regression would diverge.
    """
    slope, steepest = 0.0, LARGEST_EXPONENT / np.abs(base).max()
    for _ in range(MOST_STEPS):
        tilted = squares * np.exp(-slope * base)
        mean = np.average(base, weights=tilted)
        # A floor under the curvature keeps the steps from overshooting where a few rows hold all the tilt.
        step = float(np.clip(mean / max(np.average((base - mean) ** 2, weights=tilted), 0.5), -1, 1))
        slope = min(max(slope + step, -steepest), steepest)
        if abs(step) < SLOPE_TOLERANCE:
            break
    return slope
