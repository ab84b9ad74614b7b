import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastwls
from fastwls._many import stack

STATISTICS = [
    "params",
    "bse",
    "tvalues",
    "pvalues",
    "nobs",
    "rank",
    "df_resid",
    "df_inference",
    "scale",
    "ssr",
    "rsquared",
    "rsquared_adj",
    "fvalue",
    "f_pvalue",
    "llf",
    "aic",
    "bic",
    "condition_number",
]


@pytest.fixture
def assert_members():
    """Check every statistic of some members against `fit` of their rows. Returns those single fits."""

    def check(fits, problems, rtol=1e-9, **options):
        arrays = {name: getattr(fits, name) for name in STATISTICS}
        covariances, limits, singles = fits.cov_params(), fits.conf_int(0.1), {}
        for k, problem in problems.items():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", fastwls.FitWarning)
                singles[k] = single = fastwls.fit(*problem, **options)
            for name, array in arrays.items():
                slack = 1e-12 * (name.startswith("rsquared") or "pvalue" in name)
                assert_allclose(array[k], getattr(single, name), rtol, slack, err_msg=f"{name} of member {k}")
            units = np.outer(single.bse, single.bse)
            assert_allclose(covariances[k] / units, single.cov_params() / units, atol=rtol, err_msg=f"member {k}")
            assert_allclose(limits[k], single.conf_int(0.1), rtol=100 * rtol)
        return singles

    return check


@pytest.fixture(autouse=True)
def share_small_designs(monkeypatch):
    """So that quick tests reach the path for many responses on one design. Other folders test the default."""
    monkeypatch.setattr(stack, "FEWEST_SHARED_NUMBERS", 0)
