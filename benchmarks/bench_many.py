"""Batches, groups and rolling windows, beside vectorised NumPy. Every call returns the standard errors."""

import numpy as np

import fastwls
from benchmarks.harness import Calls, Comparison, regression


def classical_errors(gram: np.ndarray, moment: np.ndarray, total: np.ndarray, n: int) -> np.ndarray:
    """From stacks of X'WX, X'Wy and y'Wy."""
    bread = np.linalg.inv(gram)
    ssr = total - np.einsum("ki,ki->k", moment, np.einsum("kij,kj->ki", bread, moment))
    return np.sqrt(np.einsum("kii->ki", bread) * (ssr / (n - gram.shape[-1]))[:, None])


def stacked_errors(X: np.ndarray, y: np.ndarray, w: np.ndarray, cov_type: str) -> np.ndarray:
    """Normal equations for a stack of problems: "nonrobust" or "HC3"."""
    weighted = X * w[..., None]
    gram, moment = weighted.mT @ X, (y[:, None] @ weighted)[:, 0]
    if cov_type == "nonrobust":
        return classical_errors(gram, moment, np.einsum("kn,kn,kn->k", w, y, y), X.shape[1])
    bread = np.linalg.inv(gram)
    influence = weighted @ bread
    score = (y - (X @ (bread @ moment[..., None]))[..., 0]) / (1 - np.einsum("knj,knj->kn", influence, X))
    return np.sqrt((np.square(score)[:, None] @ np.square(influence, out=influence))[:, 0])


class Stacked(Comparison):
    params = ([(20, 100, 4), (100_000, 20, 3), (10_000, 100, 5), (500, 1000, 20)], ["nonrobust", "HC3"])
    param_names = ("fits, rows, columns", "cov_type")

    def calls(self, shape: tuple[int, int, int], cov_type: str) -> Calls:
        count, n, p = shape
        X, y, w = (array.reshape(count, n, *array.shape[1:]) for array in regression(count * n, p))
        return {
            "fastwls": lambda: fastwls.fit_batch(X, y, w, cov_type=cov_type).bse,
            "numpy": lambda: stacked_errors(X, y, w, cov_type),
        }


class SharedDesign(Comparison):
    params = ([(20, 100, 4), (20_000, 200, 6)], ["shared", "own"])
    param_names = ("fits, rows, columns", "weights")

    def calls(self, shape: tuple[int, int, int], weights: str) -> Calls:
        count, n, p = shape
        X, _, w = regression(n, p)
        rng = np.random.default_rng(1)
        Y, W = rng.standard_normal((count, n)), w if weights == "shared" else rng.gamma(4, 0.5, (count, n)) + 0.1

        def factor_once() -> np.ndarray:
            weighted = X * w[:, None]
            bread, moment = np.linalg.inv(weighted.T @ X), Y @ weighted
            ssr = np.square(Y) @ w - np.einsum("kj,kj->k", moment @ bread, moment)
            return np.sqrt(np.outer(ssr / (n - p), bread.diagonal()))

        def pairwise_products() -> np.ndarray:
            weighted, grams = W * Y, W @ np.einsum("ni,nj->nij", X, X).reshape(n, p * p)
            return classical_errors(grams.reshape(count, p, p), weighted @ X, np.einsum("kn,kn->k", weighted, Y), n)

        return {
            "fastwls": lambda: fastwls.fit_batch(X, Y, W).bse,
            "numpy": factor_once if weights == "shared" else pairwise_products,
        }


class Groups(Comparison):
    """The groups are of one size, which lets NumPy stack them."""

    params = ([(20, 100, 4), (10_000, 100, 5)], ["shuffled", "sorted"])
    param_names = ("groups, rows, columns", "keys")

    def calls(self, shape: tuple[int, int, int], keys: str) -> Calls:
        count, n, p = shape
        X, y, w = regression(count * n, p)
        ids = np.arange(count * n) // n
        if keys == "shuffled":
            np.random.default_rng(1).shuffle(ids)

        def gather() -> np.ndarray:
            order = np.argsort(ids).reshape(count, n)
            return stacked_errors(*(array.take(order, axis=0) for array in (X, y, w)), "HC3")

        return {"fastwls": lambda: fastwls.fit_groups(X, y, w, groups=ids, cov_type="HC3").bse, "numpy": gather}


class Rolling(Comparison):
    params = ([(500_000, 5)], [50, 250, 10_000])
    param_names = ("rows, columns", "window")

    def calls(self, shape: tuple[int, int], window: int) -> Calls:
        X, y, w = regression(*shape)

        def differences_of_totals() -> np.ndarray:
            panel = np.column_stack([X, y])
            totals = np.einsum("ni,nj->nij", panel * w[:, None], panel)
            np.cumsum(totals, axis=0, out=totals)
            sums = totals[window:] - totals[:-window]
            return classical_errors(sums[:, :-1, :-1], sums[:, :-1, -1], sums[:, -1, -1], window)

        return {
            "fastwls": lambda: fastwls.fit_rolling(X, y, w, window=window).bse[window:],
            "numpy": differences_of_totals,
        }
