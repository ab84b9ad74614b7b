"""Plots of the weighted residuals. Under the right model they show no pattern."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastwls._engine.limits import PINNED_GAP
from fastwls._errors import check_whole
from fastwls._result.result import Result
from fastwls._result.statistics import check_alpha
from fastwls._result.table import printable
from fastwls._types import Data, Floats
from fastwls.diagnostics._residuals import Residuals, order_statistics, standardised
from fastwls.plot._drawing import DATA, GUIDE, MODEL, cloud, labelled, legend, legend_above, running_means, subplots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Evenly spaced normal quantiles at which a long Q-Q plot is drawn. In the tails they take in every row.
QQ_POINTS = 1500
MOST_BARS = 80
# In standard deviations. A normal sample of a billion barely reaches it, and a wider axis would squeeze the bars.
WIDEST_HISTOGRAM = 6
# The usual marks for a row that moves the fit.
COOK_LEVELS = ((0.5, "--"), (1.0, ":"))
NAMED_ROWS = 3


def read(res: Result, scaled: bool = True) -> Residuals:
    found = Residuals(res, "a plot")
    if scaled and found.reason:
        raise ValueError(f"the residuals cannot be standardised, since {found.reason}")
    return found


def noun(found: Residuals) -> str:
    return "Weighted residual" if found.weighted else "Residual"


def over_own_deviation(found: Residuals) -> tuple[Floats, Floats]:
    """Each kept row's residual over its own standard deviation (0 at leverage 1), and its leverage."""
    leverages = found.kept(found.solution.per_row(found.rows, "leverage"))
    gap = np.where(leverages < 1 - PINNED_GAP, 1 - leverages, np.inf)
    return found.kept(found.values) / np.sqrt(found.solution.scale) / np.sqrt(gap), leverages


def residuals(res: Result, against: Data = None, *, ax: "Axes | None" = None) -> "Axes":
    """Weighted residuals, with their local mean and spread. A funnel shows wrong weights, a bend a wrong mean.

    Parameters
    ----------
    res : Result
    against : int or str or array_like of shape (n,), optional
        A column of X, or a value for each row. By default, the fitted values.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import fastwls
    >>> res = fastwls.fit([1, 2, 3, 4, 5], [1.1, 1.8, 3.4, 3.3, 6.0], intercept=True)
    >>> fastwls.plot.residuals(res, against=0).get_xlabel()
    'x0'
    """
    found = read(res, scaled=False)
    along, label = found.along(against, "against")
    x, u = found.kept(along), found.kept(found.values)
    ax = labelled(ax, "Residuals", label, noun(found))
    cloud(ax, x, u, found.counts)
    centres, mean, square = running_means(x, found.counts, u, u * u)
    reach = 2 * np.sqrt(np.maximum(square - mean * mean, 0))
    ax.axhline(0, color=GUIDE, linewidth=0.8)
    ax.plot(centres, mean, color=MODEL, label="local mean")
    ax.plot(centres, mean + reach, "--", color=MODEL, linewidth=1, label="± 2 local SD")
    ax.plot(centres, mean - reach, "--", color=MODEL, linewidth=1)
    legend_above(ax)
    return ax


def scale_location(res: Result, against: Data = None, *, ax: "Axes | None" = None) -> "Axes":
    """The root of each standardised residual's size. Under the right weights its local mean is level.

    Parameters
    ----------
    res : Result
    against : int or str or array_like of shape (n,), optional
        A column of X, or a value for each row. By default, the fitted values.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import fastwls
    >>> res = fastwls.fit([1, 2, 3, 4, 5], [1.1, 1.8, 3.4, 3.3, 6.0], intercept=True)
    >>> fastwls.plot.scale_location(res).get_xlabel()
    'Fitted value'
    """
    found = read(res)
    along, label = found.along(against, "against")
    x, size = found.kept(along), np.sqrt(np.abs(over_own_deviation(found)[0]))
    ax = labelled(ax, "Scale and location", label, "√|Standardised residual|")
    cloud(ax, x, size, found.counts)
    ax.axhline(np.average(size, weights=found.counts), color=GUIDE, linewidth=0.8)
    ax.plot(*running_means(x, found.counts, size), color=MODEL, label="local mean")
    legend_above(ax)
    return ax


def qq(res: Result, *, alpha: float = 0.05, ax: "Axes | None" = None) -> "Axes":
    """Standardised weighted residuals against normal quantiles, with a pointwise band.

    Parameters
    ----------
    res : Result
        Under sampling weights there is no band.
    alpha : float
        Each point of a normal sample leaves the band with at most about this probability.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import fastwls
    >>> res = fastwls.fit([1, 2, 3, 4, 5], [1.1, 1.8, 3.4, 3.3, 6.0], intercept=True)
    >>> fastwls.plot.qq(res).get_xlabel()
    'Normal quantile'
    """
    from scipy.special import betaincinv, ndtr, ndtri

    check_alpha(alpha)
    found = read(res)
    n = found.nobs
    if n <= QQ_POINTS:
        ranks = np.arange(n)
    else:
        ranks = np.unique(np.rint(ndtr(np.linspace(1, -1, QQ_POINTS) * ndtri(0.5 / n)) * n - 0.5).astype(np.int64))
    expected = ndtri((ranks + 0.625) / (n + 0.25))
    observed = order_statistics(standardised(found.kept(found.values), found.counts), found.counts, ranks)
    ax = labelled(ax, "Normal Q-Q", "Normal quantile", f"Standardised {noun(found).lower()}")
    if found.rows.weight_type != "sampling":
        # The k-th smallest of n uniform numbers has a beta distribution.
        lower, upper = (ndtri(betaincinv(ranks + 1.0, n - ranks, tail)) for tail in (alpha / 2, 1 - alpha / 2))
        label = f"{100 * (1 - alpha):g}% pointwise band"
        ax.fill_between(expected, lower, upper, color=MODEL, alpha=0.2, linewidth=0, label=label)
        legend(ax)
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=MODEL, linewidth=1)
    cloud(ax, expected, observed, None)
    return ax


def histogram(res: Result, *, bins: int | None = None, ax: "Axes | None" = None) -> "Axes":
    """The distribution of the standardised weighted residuals, with the normal density.

    Parameters
    ----------
    res : Result
    bins : int, optional
        The number of bars; by default it grows with the rows. Rows far beyond the rest are counted in a note.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import fastwls
    >>> res = fastwls.fit([1, 2, 3, 4, 5], [1.1, 1.8, 3.4, 3.3, 6.0], intercept=True)
    >>> fastwls.plot.histogram(res).get_ylabel()
    'Density'
    """
    found = read(res)
    if bins is None:
        bins = min(int(np.ceil(2.5 * found.nobs ** (1 / 3))), MOST_BARS)
    check_whole(bins, "bins", 1)
    values = standardised(found.kept(found.values), found.counts)
    limits = max(values.min(), -WIDEST_HISTOGRAM), min(values.max(), WIDEST_HISTOGRAM)
    totals, edges = np.histogram(values, bins, limits, weights=found.counts)
    ax = labelled(ax, "Histogram", f"Standardised {noun(found).lower()}", "Density")
    beyond = round(found.nobs - totals.sum())
    label = f"{beyond:,} beyond ±{WIDEST_HISTOGRAM} not shown" if beyond else None
    ax.stairs(totals / found.nobs / np.diff(edges), edges, fill=True, color=DATA, alpha=0.6, label=label)
    grid = np.linspace(min(edges[0], -3), max(edges[-1], 3), 200)
    ax.plot(grid, np.exp(-grid * grid / 2) / np.sqrt(2 * np.pi), color=MODEL, label="normal")
    legend_above(ax)
    return ax


def leverage(res: Result, *, ax: "Axes | None" = None) -> "Axes":
    """Standardised residuals against leverage, with contours of Cook's distance. The three largest are named.

    Parameters
    ----------
    res : Result
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import fastwls
    >>> res = fastwls.fit([1, 2, 3, 4, 9], [1.1, 1.8, 3.4, 3.3, 6.0], intercept=True)
    >>> fastwls.plot.leverage(res).texts[0].get_text()
    '4'
    """
    found = read(res)
    values, leverages = over_own_deviation(found)
    ax = labelled(ax, "Influence", "Leverage", "Standardised residual")
    cloud(ax, leverages, values, found.counts)
    ax.axhline(0, color=GUIDE, linewidth=0.8)
    ax.margins(0.08)
    ax.set_xlim(0, 1.12 * leverages.max() or 1)
    ax.set_ylim(ax.get_ylim())
    grid = np.linspace(0, min(ax.get_xlim()[1], 1), 200)[1:]
    for level, style in COOK_LEVELS:
        contour = np.sqrt(level * res.rank * (1 - grid) / grid)
        if contour[-1] < np.abs(ax.get_ylim()).max():
            ax.plot(grid, contour, style, color=MODEL, linewidth=1, label=f"Cook's distance {level:g}")
            ax.plot(grid, -contour, style, color=MODEL, linewidth=1)
            legend(ax, "lower left")
    free = leverages < 1 - PINNED_GAP
    distances = np.divide(values * values * leverages, 1 - leverages, out=np.full(len(values), np.inf), where=free)
    worst = np.argpartition(-distances, min(NAMED_ROWS, len(values) - 1))[:NAMED_ROWS]
    positions = found.positions
    for k in worst[np.argsort(-distances[worst])]:
        name = printable(str(positions[k] if found.rows.labels is None else found.rows.labels[positions[k]]))
        place: dict[str, Any] = {"xytext": (3, 3), "textcoords": "offset points", "fontsize": "small"}
        ax.annotate(name, (leverages[k], values[k]), parse_math=False, usetex=False, **place)
    return ax


def panel(res: Result, *, ax: Any = None) -> Any:
    """The main four: `residuals`, `qq`, `scale_location` and `leverage`.

    Parameters
    ----------
    res : Result
    ax : array_like of four matplotlib.axes.Axes, optional

    Returns
    -------
    array_like of matplotlib.axes.Axes
        Those given, or a new 2 by 2 array.

    Examples
    --------
    >>> import fastwls
    >>> res = fastwls.fit([1, 2, 3, 4, 5], [1.1, 1.8, 3.4, 3.3, 6.0], intercept=True)
    >>> fastwls.plot.panel(res).shape
    (2, 2)
    """
    read(res)  # so that a refusal leaves no half-drawn figure
    if ax is None:
        ax = subplots(2, 2, (9, 6.5))
    if np.size(ax) != 4:
        raise ValueError(f"ax must hold four axes, such as those of plt.subplots(2, 2), not {np.size(ax)}")
    plots: tuple[Callable[..., Axes], ...] = (residuals, qq, scale_location, leverage)
    for draw, axes in zip(plots, np.ravel(ax), strict=True):
        draw(res, ax=axes)
    return ax
