"""One fit, what follows it, and the bare kernels."""

import numpy as np

import fastwls

from . import baselines, harness, peers

SHAPES = [(50, 3), (1000, 10), (100_000, 10), (1_000_000, 5), (1_000_000, 20), (200_000, 100), (20_000, 500)]
SMALL_AND_LARGE = [(50, 3), (5000, 13), (1_000_000, 13)]
MEMBERS = ["pvalues", "wald_test", "cov_params", "resid", "leverage", "predict", "mean_interval"]


def fit_calls(X, y, w, cov_type):
    return {
        "fastwls": lambda: fastwls.fit(X, y, w, cov_type=cov_type).bse,
        "numpy": lambda: baselines.errors(X, y, w, cov_type),
    }


class Fit(harness.Comparison):
    params = (SHAPES, ["nonrobust", "HC3"])
    param_names = ("shape", "cov_type")

    def calls(self, shape, cov_type):
        X, y, w = harness.regression(*shape)
        return fit_calls(X, y, w, cov_type) | {"statsmodels": lambda: peers.statsmodels_errors(X, y, w, cov_type)}


class Widths(harness.Comparison):
    """About eight million numbers, from one column to two thousand, across every crossover."""

    params = ([1, 2, 7, 16, 31, 64, 73, 128, 257, 770, 2000], ["nonrobust", "HC3"])
    param_names = ("p", "cov_type")

    def calls(self, p, cov_type):
        return fit_calls(*harness.regression(max(8_000_000 // (p + 2), 4 * p), p), cov_type)


class Layouts(harness.Comparison):
    params = (SMALL_AND_LARGE, ["fortran", "strided", "float32", "int32"])
    param_names = ("shape", "layout")

    def calls(self, shape, layout):
        X, y, w = harness.regression(*shape)
        if layout == "fortran":
            X = np.asfortranarray(X)
        elif layout == "strided":
            X = X.repeat(2, axis=1)[:, ::2]
        else:
            X = (100 * X).astype(layout)
        return fit_calls(X, y, w, "HC3")


class Covariances(harness.Comparison):
    params = (SMALL_AND_LARGE, ["HC0", "HC1", "HC2", "HC4", "HC4m", "HC5"])
    param_names = ("shape", "cov_type")

    def calls(self, shape, cov_type):
        return fit_calls(*harness.regression(*shape), cov_type)


class Hard(harness.Comparison):
    """Normal equations cannot fit a raw polynomial, so the baseline is Householder QR. The others take fewer passes."""

    params = ([200, 500_000], ["ordinary", "tight", "polynomial"])
    param_names = ("n", "data")

    def calls(self, n, data):
        X, y, w = harness.regression(n, 9)
        if data == "tight":
            y = X @ (1 / X[0]) + 1e-6 * y
        elif data == "polynomial":
            X = np.linspace(2, 7, n)[:, None] ** np.arange(9)
        return {"fastwls": lambda: fastwls.fit(X, y, w).params, "numpy": lambda: baselines.householder(X, y, w)}


class AfterFit(harness.Comparison):
    """Each call gets a fresh result, since a result remembers its per-row values."""

    params = (SMALL_AND_LARGE, MEMBERS)
    param_names = ("shape", "member")

    def calls(self, shape, member):
        from scipy.special import fdtrc, stdtr, stdtrit

        X, y, w = harness.regression(*shape)
        res = fastwls.fit(X, y, w)
        params, bse, covariance, df = res.params, res.bse, res.cov_params(), res.df_resid
        bread, R = covariance / res.scale, np.eye(len(params))[-2:]
        root = np.linalg.cholesky(bread)

        def band():
            centre, half = X @ params, stdtrit(df, 0.975) * np.sqrt(baselines.quadratic_forms(X, covariance))
            return np.column_stack([centre - half, centre + half])

        def wald():
            distance = R @ params
            return fdtrc(2, df, distance @ np.linalg.solve(R @ covariance @ R.T, distance) / 2)

        def unread():
            return fastwls.Result(res._rows, res._solution)

        ours, theirs = {
            "pvalues": (lambda: res.pvalues, lambda: 2 * stdtr(df, -np.abs(params / bse))),
            "wald_test": (lambda: res.wald_test(R).pvalue, wald),
            "cov_params": (res.cov_params, lambda: root @ root.T * res.scale),
            "resid": (lambda: unread().resid, lambda: y - X @ params),
            "leverage": (lambda: unread().leverage, lambda: w * baselines.quadratic_forms(X, bread)),
            "predict": (lambda: res.predict(X), lambda: X @ params),
            "mean_interval": (lambda: res.mean_interval(X), band),
        }[member]
        return {"fastwls": ours, "numpy": theirs}


class Solve(harness.Comparison):
    params = (SHAPES,)
    param_names = ("shape",)

    def calls(self, shape):
        X, y, w = harness.regression(*shape)
        return {
            "fastwls": lambda: fastwls.kernels.solve(X, y, w),
            "numpy": lambda: baselines.solve(X, y, w)[0],
            "scikit-learn": lambda: peers.sklearn_params(X, y, w),
            "polars-ds": peers.polars_ds_params(X, y, w),
        }


class Gram(harness.Comparison):
    params = (SHAPES,)
    param_names = ("shape",)

    def calls(self, shape):
        X, _, w = harness.regression(*shape)
        return {
            "fastwls": lambda: fastwls.kernels.gram(X, w),
            "numpy": lambda: baselines.gram(X, w),
            "tabmat": lambda: peers.tabmat_gram(X, w),
        }
