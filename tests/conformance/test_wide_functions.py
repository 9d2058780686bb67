"""Every elementary function of float64, against NumPy's extended precision."""

import pytest
from wide_numbers import check, check_elementary, float_pairs

NAMES = """exp2 expm1 log log2 log10 log1p power cbrt hypot sin cos tan arctan arctan2 arcsin arccos
sinh cosh tanh arcsinh arccosh arctanh"""


@pytest.mark.parametrize("name", NAMES.split())
def test_within_four_units(name, way, rng):
    check_elementary(name, rng)


@pytest.mark.parametrize("name", ["fmod", "remainder"])
def test_remainders_are_exact(name, way, rng):
    check(name, float_pairs(rng), 0)
