"""What follows from each member's p by p matrices, for all members at once.

The table holds the map A from orthonormal coordinates to coefficients, and the meat M: V = A M A'.
"""

import numpy as np

from fastwls._algebra import blas_lock
from fastwls._covariance.wald import SINGULAR
from fastwls._engine.limits import CENTRED, EXACT, PINNED
from fastwls._many.job import Table
from fastwls._many.status import is_fitted
from fastwls._types import Floats


def covariances(table: Table) -> Floats:
    """V, with NaN in the rows and columns of coefficients that have no error."""
    with blas_lock, np.errstate(all="ignore"):
        product = table["maps"] @ table["meats"] @ table["maps"].mT
        product += product.mT
    unknown = np.isnan(table["bse"])
    product[unknown[:, :, None] | unknown[:, None, :]] = np.nan
    product /= 2
    return product


def condition_numbers(table: Table) -> Floats:
    """The largest singular value of A times that of its inverse: a smallest one would lack digits."""
    fitted = is_fitted(table["status"])
    result = np.where(fitted, np.inf, np.nan)
    whole = fitted & (table["rank"] == table["params"].shape[1])
    maps = table["maps"][whole]
    with blas_lock:
        result[whole] = np.linalg.matrix_norm(maps, ord=2) * np.linalg.matrix_norm(np.linalg.inv(maps), ord=2)
    return result


def wald_statistics(table: Table) -> Floats:
    """Chi-squared for all directions but the constant's; NaN where `Result.fvalue` is."""
    status, size = table["status"], table["params"].shape[1]
    result = np.full(len(status), np.nan)
    usable = is_fitted(status) & (table["flags"] & (EXACT | PINNED) == 0)
    usable &= np.isfinite(table["meats"]).all(axis=(1, 2))
    usable &= table["rank"] > table["flags"] & CENTRED
    ones, centred = table["ones"][usable], (table["flags"][usable] & CENTRED != 0)[:, None]
    kept = (table["maps"][usable] != 0).any(axis=1)
    with blas_lock, np.errstate(all="ignore"):
        ones = np.where(centred, ones / np.linalg.norm(ones, axis=1, keepdims=True), 0)
        tested = np.eye(size) * kept[:, None, :] - ones[:, :, None] * ones[:, None, :]
        block = tested @ table["meats"][usable] @ tested
        # Filling the untested directions with a typical variance makes the block invertible, and changes no test.
        block += (np.eye(size) - tested) * (np.einsum("kjj->k", block) / size)[:, None, None]
        spread = np.sqrt(np.einsum("kjj->kj", block))
        values, vectors = np.linalg.eigh(np.nan_to_num(block / spread[:, :, None] / spread[:, None, :], posinf=0))
        distance = np.einsum("kij,kj->ki", tested, table["effects"][usable]) / spread
        chi2 = (np.einsum("ki,kij->kj", distance, vectors) ** 2 / values).sum(axis=1)
    result[usable] = np.where(values[:, 0] > SINGULAR * values[:, -1], chi2, np.nan)
    return result
