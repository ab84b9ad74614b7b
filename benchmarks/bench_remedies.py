"""Box-Cox, Box-Tidwell, feasible weights, smearing and intervals."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import stdtr, stdtrit

import fastwls

from . import harness

SHAPES = [(100, 3), (10_000, 10), (1_000_000, 10), (100_000, 100)]


def normal_equations(X, y, w):
    weighted = X.T * w
    return np.linalg.solve(weighted @ X, weighted @ y)


class BoxCox(harness.Comparison):
    params = (SHAPES,)
    param_names = ("shape",)

    def calls(self, shape):
        X, y, w = harness.regression(*shape)
        y = (y - y.min() + 2) ** 2.5

        def brent():
            root, logs = np.sqrt(w), np.log(y)
            logs -= logs.mean()
            Z = X * root[:, None]
            inverse = np.linalg.inv(Z.T @ Z)

            def ssr(power):
                z = np.expm1(power * logs) * root / power
                sums = z @ Z
                return z @ z - sums @ inverse @ sums

            return minimize_scalar(ssr, bracket=(0.1, 1), tol=1e-7).x

        return {"fastwls": lambda: fastwls.boxcox(X, y, w).lmbda, "numpy": brent}


class BoxTidwell(harness.Comparison):
    """The power, and the test that it is 1."""

    params = (SHAPES,)
    param_names = ("shape",)

    def calls(self, shape):
        X, y, w = harness.regression(*shape)
        X[:, 1] = np.exp((X[:, 1] - X[:, 1].mean()) / X[:, 1].std())
        y = y + 8 * np.sqrt(X[:, 1])

        def gauss_newton():
            power, step, logs, Z = 1.0, np.inf, np.log(X[:, 1]), np.c_[X, y]
            while abs(step) > 1e-7:
                Z[:, 1] = np.exp(power * logs)
                Z[:, -1] = Z[:, 1] * logs
                weighted = Z.T * w
                gram, sums = weighted @ Z, weighted @ y
                params = np.linalg.solve(gram, sums)
                if step == np.inf:
                    df = len(y) - len(params)
                    error = np.sqrt(np.linalg.inv(gram)[-1, -1] * ((w * y) @ y - sums @ params) / df)
                    pvalue = 2 * stdtr(df, -abs(params[-1]) / error)
                step = params[-1] / np.linalg.solve(gram[:-1, :-1], sums[:-1])[1]
                power += step
            return power, pvalue

        def ours():
            found = fastwls.box_tidwell(X, y, w, columns=1)
            return found.powers[0], found.pvalues[0]

        return {"fastwls": ours, "numpy": gauss_newton}


class Feasible(harness.Comparison):
    """Two steps, with the power of a predictor estimated."""

    params = (SHAPES,)
    param_names = ("shape",)

    def calls(self, shape):
        X, y, w = harness.regression(*shape)
        X[:, 1] = w

        def two_steps():
            inverse = np.linalg.inv(X.T @ X)
            squares, free = (y - X @ (inverse @ (y @ X))) ** 2, 1 - np.einsum("ij,ij->i", X @ inverse, X)
            logs, power, step = np.log(w), 0.0, np.inf
            logs -= free @ logs / free.sum()
            while abs(step) > 1e-4:
                ratios = squares * np.exp(-power * logs)
                total, moment = ratios.sum(), ratios @ logs
                step = moment / ((ratios * logs) @ logs - moment**2 / total)
                power += step
            return normal_equations(X, y, np.exp(-power * logs))

        function = fastwls.variance.Power(1)
        return {"fastwls": lambda: fastwls.fit_feasible(X, y, variance=function).params, "numpy": two_steps}


class Smearing(harness.Comparison):
    """The mean of y at as many weighted new rows as were fitted."""

    params = ([100, 20_000], [0, 0.3])
    param_names = ("n", "power")

    def calls(self, n, power):
        X, y, w = harness.regression(n, 5)
        res = fastwls.fit(X, (y - y.min() + 5) ** 3, w, transform=power)

        def double_sum():
            u, spreads, centres = np.sqrt(w) * (res._rows.y - X @ res.params), w**-0.5, X @ res.params
            blocks = (centres[i : i + 8, None] + spreads[i : i + 8, None] * u for i in range(0, n, 8))
            back = (lambda z: np.maximum(1 + power * z, 0) ** (1 / power)) if power else np.exp
            return np.concatenate([back(z).mean(1) for z in blocks])

        return {"fastwls": lambda: res.predict(X, weights=w), "numpy": double_sum}


class PredictionInterval(harness.Comparison):
    params = (SHAPES,)
    param_names = ("shape",)

    def calls(self, shape):
        X, y, w = harness.regression(*shape)
        res = fastwls.fit(X, y, w)
        V = res.cov_params()

        def limits():
            centres = X @ res.params
            half = stdtrit(res.df_resid, 0.975) * np.sqrt(np.einsum("ij,ij->i", X @ V, X) + res.scale / w)
            return np.stack([centres - half, centres + half], axis=1)

        return {"fastwls": lambda: res.prediction_interval(X, weights=w), "numpy": limits}
