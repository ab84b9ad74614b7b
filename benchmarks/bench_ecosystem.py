"""Data frames, formulas, scikit-learn and the Cython API, each on small and large input."""

import importlib
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import fastwls

from . import baselines
from .harness import Calls, Comparison, regression

SHAPES = [(100, 5), (1_000_000, 10)]
LEVELS = 6


def named(X: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{j}": column.copy() for j, column in enumerate(X.T)}


class Frames(Comparison):
    """HC3 errors from a table of float64 columns."""

    params = (SHAPES, ["pandas", "polars", "pyarrow"])
    param_names = ("shape", "library")

    def calls(self, shape: tuple[int, int], library: str) -> Calls:
        X, y, w = regression(*shape)
        module = importlib.import_module(library)
        frame = (module.table if library == "pyarrow" else module.DataFrame)(named(X))
        return {
            "fastwls": lambda: fastwls.fit(frame, y, w, cov_type="HC3").bse,
            "numpy": lambda: baselines.errors(np.asarray(frame), y, w, "HC3"),
        }


class Formula(Comparison):
    """HC3 errors from a pandas frame: plain columns, or those with a log, a product and a categorical."""

    params = (SHAPES, ["plain", "encoded"])
    param_names = ("shape", "terms")

    def calls(self, shape: tuple[int, int], terms: str) -> Calls:
        import pandas as pd

        X, y, w = regression(*shape)
        columns = named(X[:, 1:])
        kind = pd.Categorical(np.random.default_rng(1).choice(list("abcdefgh")[:LEVELS], len(y)))
        frame = pd.DataFrame(columns | {"y": y, "w": w, "kind": kind})
        formula = "y ~ " + " + ".join(columns) + (" + log(w) + kind + x0:x1" if terms == "encoded" else "")

        def by_hand() -> np.ndarray:
            response, weights, *design = (frame[name].to_numpy() for name in ("y", "w", *columns))
            if terms == "encoded":
                codes = frame["kind"].array.codes
                design += [np.log(weights), *(codes == code for code in range(1, LEVELS)), design[0] * design[1]]
            return baselines.errors(np.array([np.ones(len(y)), *design]).T, response, weights, "HC3")

        def statsmodels() -> np.ndarray:
            import statsmodels.formula.api as smf

            bse = smf.wls(formula.replace("log", "np.log"), frame, weights=w).fit(cov_type="HC3").bse
            # It may put the categorical first.
            order = np.argsort([2 if ":" in name else "kind" in name for name in bse.index], stable=True)
            return bse.to_numpy()[order]

        return {
            "fastwls": lambda: fastwls.fit_formula(formula, frame, "w", cov_type="HC3").bse,
            "numpy": by_hand,
            "statsmodels": statsmodels,
        }


class Regressor(Comparison):
    """The slopes of WLSRegressor, beside LinearRegression."""

    params = ([(100, 5), (1_000_000, 20)],)
    param_names = ("shape",)

    def calls(self, shape: tuple[int, int]) -> Calls:
        from sklearn.linear_model import LinearRegression

        from fastwls.sklearn import WLSRegressor

        with_constant, y, w = regression(shape[0], shape[1] + 1)
        X = with_constant[:, 1:].copy()
        return {
            "fastwls": lambda: WLSRegressor().fit(X, y, w).coef_,
            "numpy": lambda: baselines.solve(with_constant, y, w)[0][1:],
            "scikit-learn": lambda: LinearRegression().fit(X, y, w).coef_,
        }

    def time_linear_regression(self, shape: tuple[int, int]) -> None:
        self.job["scikit-learn"]()


@cache
def logistic() -> Any:
    """The example package, built against the fastwls that is being timed."""
    source = Path(__file__).parents[1] / "examples/logistic"
    with tempfile.TemporaryDirectory() as target:
        options = ["--quiet", "--no-build-isolation", "--no-deps", "--target", target]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
        sys.path.append(target)
        return importlib.import_module("logistic")


class CythonApi(Comparison):
    """Logistic regression by IRLS with HC0 errors, on one thread of the Cython API."""

    params = (SHAPES,)
    param_names = ("shape",)

    def calls(self, shape: tuple[int, int]) -> Calls:
        X, y, _ = regression(*shape)
        y, fit = (y > np.median(y)).astype(float), logistic().fit

        def irls() -> np.ndarray:
            link = np.zeros(len(y))
            while True:
                chance = 1 / (1 + np.exp(-link))
                w = chance * (1 - chance)
                resid = (y - chance) / w
                step = X @ baselines.solve(X, resid, w)[0]
                if np.abs(step).max() < 1e-9:
                    return baselines.errors(X, resid, w, "HC0")
                link += step

        return {"fastwls": lambda: fit(X, y).robust_bse, "numpy": irls}


def timeraw_import() -> tuple[str, str]:
    """What `import fastwls` adds to NumPy and scipy.linalg."""
    return "import fastwls", "import numpy, scipy.linalg"
