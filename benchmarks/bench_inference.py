"""Covariances for dependent rows, and influence. Each runs up to 10 million rows, to show that time is linear."""

import numpy as np

import fastwls
from benchmarks import baselines
from benchmarks.harness import Calls, Comparison, regression

ROWS = [2000, 1_000_000, 3_000_000, 10_000_000]
COLUMNS = 8


def shuffled_ids(n: int, size: int, seed: int = 1) -> np.ndarray:
    return np.random.default_rng(seed).permutation(n) // size


def scored(X: np.ndarray, y: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bread, and each row's weight times its residual."""
    params, bread, _ = baselines.solve(X, y, w)
    return bread, w * (y - X @ params)


def summed(X: np.ndarray, score: np.ndarray, ids: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(ids, column * score) for column in X.T]).T


def errors(bread: np.ndarray, meat: np.ndarray) -> np.ndarray:
    return np.sqrt(np.diagonal(bread @ meat @ bread))


def cr1_meat(X: np.ndarray, score: np.ndarray, ids: np.ndarray) -> np.ndarray:
    (n, p), sums = X.shape, summed(X, score, ids)
    return sums.T @ sums * len(sums) / (len(sums) - 1) * (n - 1) / (n - p)


class Clusters(Comparison):
    params = (ROWS, [2, 200])
    param_names = ("rows", "rows in a cluster")

    def calls(self, n: int, size: int) -> Calls:
        (X, y, w), ids = regression(n, COLUMNS), shuffled_ids(n, size)

        def numpy() -> np.ndarray:
            bread, score = scored(X, y, w)
            return errors(bread, cr1_meat(X, score, ids))

        def statsmodels() -> np.ndarray:
            import statsmodels.api as sm

            return sm.WLS(y, X, w).fit(cov_type="cluster", cov_kwds={"groups": ids}).bse

        return {
            "fastwls": lambda: fastwls.fit(X, y, w, cov_type=fastwls.Cluster(ids)).bse,
            "numpy": numpy,
            "statsmodels": statsmodels,
        }


class TwoWayClusters(Comparison):
    params = (ROWS,)
    param_names = ("rows",)

    def calls(self, n: int) -> Calls:
        (X, y, w), firms, days = (
            regression(n, COLUMNS),
            shuffled_ids(n, min(200, n // 80)),
            shuffled_ids(n, max(n // 500, 50), 2),
        )

        def numpy() -> np.ndarray:
            bread, score = scored(X, y, w)
            pairs = firms * (days.max() + 1) + days
            pairs = (np.cumsum(np.bincount(pairs) > 0) - 1)[pairs]
            return errors(bread, cr1_meat(X, score, firms) + cr1_meat(X, score, days) - cr1_meat(X, score, pairs))

        return {"fastwls": lambda: fastwls.fit(X, y, w, cov_type=fastwls.Cluster(firms, days)).bse, "numpy": numpy}


class AdjustedClusters(Comparison):
    """The baseline relies on clusters of one size, and leaves out CR2's degrees of freedom."""

    params = (ROWS, ["CR2", "CR3"])
    param_names = ("rows", "kind")

    def calls(self, n: int, kind: str) -> Calls:
        size = 200
        (X, y, w), ids = regression(n, COLUMNS), shuffled_ids(n, size)

        def numpy() -> np.ndarray:
            (bread, score), order = scored(X, y, w), np.argsort(ids)
            root, scale = np.linalg.cholesky(bread), np.sqrt(w)[order]
            Q = (X[order] @ root * scale[:, None]).reshape(-1, size, COLUMNS)
            sums, rest = Q.mT @ (score[order] / scale).reshape(-1, size, 1), np.eye(COLUMNS) - Q.mT @ Q
            if kind == "CR3":
                sums = np.linalg.solve(rest, sums)
            else:
                values, vectors = np.linalg.eigh(rest)
                sums = vectors @ (vectors.mT @ sums / np.sqrt(values)[..., None])
            return np.linalg.norm(sums[..., 0] @ root.T, axis=0)

        return {"fastwls": lambda: fastwls.fit(X, y, w, cov_type=fastwls.Cluster(ids, kind=kind)).bse, "numpy": numpy}


class NeweyWest(Comparison):
    """The baseline uses moving sums too, which is quicker than a product for each lag."""

    params = (ROWS, [10, 1000])
    param_names = ("rows", "lags")

    def calls(self, n: int, lags: int) -> Calls:
        X, y, w = regression(n, COLUMNS)

        def numpy() -> np.ndarray:
            bread, score = scored(X, y, w)
            totals = np.zeros((COLUMNS, n + 2 * lags + 1))
            np.multiply(X.T, score, out=totals[:, lags + 1 : lags + 1 + n])
            np.cumsum(totals, axis=1, out=totals)
            moving = totals[:, lags + 1 :] - totals[:, : -lags - 1]
            return errors(bread, moving @ moving.T / (lags + 1) * n / (n - COLUMNS))

        return {"fastwls": lambda: fastwls.fit(X, y, w, cov_type=fastwls.HAC(lags)).bse, "numpy": numpy}


class StratifiedSample(Comparison):
    params = (ROWS, ["rows", "clusters"])
    param_names = ("rows", "units")

    def calls(self, n: int, units: str) -> Calls:
        (X, y, w), ids, count = regression(n, COLUMNS), shuffled_ids(n, 25), min(60, n // 200)
        strata = ids % count
        design = fastwls.Survey(strata=strata, clusters=ids if units == "clusters" else None)

        def numpy() -> np.ndarray:
            bread, score = scored(X, y, w)
            totals = summed(X, score, ids) if units == "clusters" else X * score[:, None]
            stratum = np.arange(len(totals)) % count if units == "clusters" else strata
            sizes = np.bincount(stratum)
            means = np.array([np.bincount(stratum, column) for column in totals.T]) / np.sqrt(sizes - 1)
            totals *= np.sqrt(sizes / (sizes - 1))[stratum, None]
            return errors(bread, totals.T @ totals - means @ means.T)

        return {"fastwls": lambda: fastwls.fit(X, y, w, weight_type="sampling", cov_type=design).bse, "numpy": numpy}


class KnownVariances(Comparison):
    params = (ROWS,)
    param_names = ("rows",)

    def calls(self, n: int) -> Calls:
        X, y, w = regression(n, COLUMNS)
        variances = w**-0.5

        def numpy() -> np.ndarray:
            scaled = (X[part] * (w[part] * np.sqrt(variances[part]))[:, None] for part in baselines.blocks(X))
            return errors(baselines.solve(X, y, w)[1], sum(block.T @ block for block in scaled))

        return {"fastwls": lambda: fastwls.fit(X, y, w, cov_type=fastwls.KnownVariance(variances)).bse, "numpy": numpy}


class Influence(Comparison):
    params = (ROWS, ["cooks_distance", "dfbetas"])
    param_names = ("rows", "measure")

    def calls(self, n: int, measure: str) -> Calls:
        X, y, w = regression(n, COLUMNS)

        def numpy() -> np.ndarray:
            params, bread, ssr = baselines.solve(X, y, w)
            out = np.empty(X.shape if measure == "dfbetas" else n)
            for part in baselines.blocks(X):
                moves, e = X[part] @ bread, y[part] - X[part] @ params
                h = w[part] * np.einsum("ij,ij->i", moves, X[part])
                score = w[part] * e / (1 - h)
                if measure == "dfbetas":
                    moves *= (score / np.sqrt((ssr - score * e) / (n - COLUMNS - 1)))[:, None]
                    np.divide(moves, np.sqrt(bread.diagonal()), out=out[part])
                else:
                    out[part] = score * e * h / (1 - h) * ((n - COLUMNS) / (ssr * COLUMNS))
            return out

        return {"fastwls": lambda: getattr(fastwls.influence(fastwls.fit(X, y, w)), measure), "numpy": numpy}
