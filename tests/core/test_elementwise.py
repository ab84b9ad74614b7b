import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.special import stdtr

from fastwls._engine.elementwise import are_positive, both_tails, quotients

EDGES = [
    0.0,
    -0.0,
    5e-324,
    -5e-324,
    1.0,
    -1.0,
    np.finfo(float).max,
    np.finfo(float).min,
    np.inf,
    -np.inf,
    np.nan,
    -np.nan,
]


@pytest.mark.parametrize("value", EDGES)
@pytest.mark.parametrize("place", [0, 7, 10])
def test_are_positive_sees_one_value_among_others(value, place):
    assert are_positive(np.insert(np.full(10, 2.5), place, value)) == (0 < value < np.inf)


@given(st.lists(st.tuples(st.floats(), st.floats())))
def test_quotients_and_tails_are_numpys(pairs):
    above, below = np.reshape(pairs, (-1, 2)).T
    with np.errstate(all="ignore"):
        assert_array_equal(quotients(above, below), above / below)
    assert_array_equal(both_tails(stdtr, 7, above), 2 * stdtr(7, -np.abs(above)))
