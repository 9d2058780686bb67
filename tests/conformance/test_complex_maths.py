"""The complex functions against NumPy in double precision, on and around their branch cuts and far from 0."""

import numpy as np
import pytest

import twinshade as ts

NAMES = "sqrt exp exp2 expm1 log log1p log2 log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh sign"
UNBOUNDED = "sqrt log asin acos atan asinh acosh atanh reciprocal"


def check(name, sizes):
    parts = np.float32([*sizes, *(-np.float32(sizes))])
    z = np.empty((len(parts), len(parts)), np.complex64)
    z.real, z.imag = parts[:, None], parts
    with np.errstate(all="ignore"):
        want = getattr(np, name)(z.astype(np.complex128))
    known = np.isfinite(want)
    np.testing.assert_allclose(np.asarray(getattr(ts, name)(z))[known], want[known], rtol=1e-5, atol=1e-30)


@pytest.mark.parametrize("name", NAMES.split())
def test_near(backend, name):
    check(name, [0, 1e-6, 0.3, 1, 1.5, 7, 30])


@pytest.mark.parametrize("name", UNBOUNDED.split())
def test_far(backend, name):
    check(name, [0, 2, 1e5, 1e12, 1e25, 1e36])
