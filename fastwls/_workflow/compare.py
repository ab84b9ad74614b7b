"""Several fits side by side."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fastwls._result.result import Result, check_result
from fastwls._result.table import Table
from fastwls._types import Floats, frozen

# What to say when the fits differ in a line of the table.
CAUTIONS = {
    "Scale": "The coefficients are on different scales, and do not compare. AIC is for y itself in every fit.",
    "Rows": "The fits use different rows, so their AIC do not compare.",
}


@dataclass(frozen=True, repr=False, kw_only=True, eq=False)
class Comparison(Table):
    """A table of fits, with its numbers.

    Attributes
    ----------
    labels, names : tuple of str
        Of the fits, and of all their coefficients.
    params, bse, widths : ndarray of shape (len(names), len(labels))
        Coefficients, standard errors and the widths of the confidence intervals; NaN where a fit has none.
    aic : ndarray of shape (len(labels),)
    """

    labels: tuple[str, ...]
    names: tuple[str, ...]
    params: Floats
    bse: Floats
    widths: Floats
    aic: Floats


def compare(*results: Result, labels: Sequence[str] | None = None, alpha: float = 0.05) -> Comparison:
    """Set the coefficients, errors, interval widths and AIC of several fits side by side.

    Coefficients are matched by name. AIC includes the weights and the Jacobian of any `transform`,
    so it compares all fits to the same y on the same rows.

    Parameters
    ----------
    *results : Result
    labels : sequence of str, optional
        A heading for each fit. By default they are numbered and called OLS or WLS.
    alpha : float
        The intervals are at level 1 - alpha.

    Returns
    -------
    Comparison
        It prints as a table, and holds `params`, `bse`, `widths` and `aic` with one column for each fit.

    Examples
    --------
    >>> import numpy as np, fastwls
    >>> x = np.linspace(1, 10, 100)
    >>> y = x + x * np.random.default_rng(0).normal(size=100)
    >>> table = fastwls.compare(fastwls.fit(x, y, intercept=True), fastwls.fit(x, y, 1 / x**2, intercept=True))
    >>> table.labels[table.aic.argmin()]
    '(2) WLS'
    """
    if not results:
        raise ValueError("compare needs at least one result")
    for res in results:
        check_result(res, "compare")
    if labels is None:
        labels = [f"({k}) {'WLS' if res._model.weighted else 'OLS'}" for k, res in enumerate(results, 1)]
    if isinstance(labels, str) or len(labels) != len(results):
        raise ValueError(f"labels must hold one heading for each of the {len(results)} results, not {labels!r}")
    labels = tuple(map(str, labels))

    places: dict[tuple[str, int], int] = {}
    slots = [[places.setdefault(key, len(places)) for key in numbered(res.names)] for res in results]
    numbers = np.full((3, len(places), len(results)), np.nan)
    present = np.zeros(numbers.shape[1:], bool)
    for k, (res, slot) in enumerate(zip(results, slots, strict=True)):
        numbers[:, slot, k] = res.params, res.bse, np.diff(res.conf_int(alpha))[:, 0]
        present[slot, k] = True
    names = tuple(name for name, _ in places)
    lines = [
        [heading, *(f"{value:.5g}" if shown else "" for value, shown in zip(values, present[j], strict=True))]
        for j, name in enumerate(names)
        for heading, values in zip((name, "  std err", f"  {100 * (1 - alpha):g}% width"), numbers[:, j], strict=True)
    ]
    facts = [describe(res) for res in results]
    lines += [[heading, *(fact[heading] for fact in facts)] for heading in facts[0]]
    notes = [note for heading, note in CAUTIONS.items() if len({fact[heading] for fact in facts}) > 1]
    params, bse, widths = frozen(numbers)
    aic = frozen(np.array([res.aic for res in results]))
    table = ("Comparison of fits", (), ["", *labels], lines, notes)
    return Comparison(*table, labels=labels, names=names, params=params, bse=bse, widths=widths, aic=aic)


def numbered(names: Sequence[str]) -> Iterable[tuple[str, int]]:
    """Each name with the number of times it has come so far, since a fit may repeat one."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name, seen[name]


def describe(res: Result) -> dict[str, str]:
    model = res._model
    return {
        "Scale": model.transform.describe() if model.transform else "y",
        "Weights": "modelled" if model.variance else model.weight_type if model.weighted else "none",
        "Covariance": res.cov_type,
        "Rows": f"{res.nobs:,}",
        "AIC": f"{res.aic:.2f}",
    }
