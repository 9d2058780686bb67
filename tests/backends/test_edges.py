"""Element-wise functions on the values where shaders go wrong, compared with NumPy value by value."""

import math

import numpy as np
import pytest

import twinshade as ts

f = np.float32
SIZES = [0, 1e-30, 2e-8, 0.1, 0.5, 0.99999, 1, 1.00001, 2, 2.5, 3, 20, 33, 89, 95, 200, 3e8, 1e20, 3e38, np.inf]
EDGES = f([*SIZES, *(-f(SIZES)), np.nan])
UNARY = [
    "exp exp2 expm1 log log1p log2 log10 erf sqrt cbrt",
    "sin cos tan asin acos atan",
    "sinh cosh tanh asinh acosh atanh",
    "abs sign floor ceil trunc round square isnan isinf isfinite signbit logical_not",
]
BINARY = [
    "add subtract multiply maximum minimum fmax fmin copysign nextafter",
    "equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor",
    "pow atan2 hypot logaddexp",
    "remainder fmod floor_divide",
]
ON_INTEGERS = "add subtract multiply floor_divide remainder fmod maximum less left_shift right_shift bitwise_xor"
KEEP_THE_SIGN_OF_ZERO = {"expm1", "log1p", "sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh", "erf"}
KEEP_THE_SIGN_OF_ZERO |= {"atan2", "copysign", "remainder", "fmod"}


def results(names, *args):
    """Each function's name, result and expected result. They are stacked, so that they share one program."""
    got = np.asarray(ts.stack([getattr(ts, name)(*args) for name in names.split()]))
    for name, values in zip(names.split(), got, strict=True):
        with np.errstate(all="ignore"):
            yield name, values, (np.vectorize(math.erf, "f") if name == "erf" else getattr(np, name))(*args)


def check_floats(names, *args):
    for name, got, want in results(names, *args):
        np.testing.assert_allclose(got, want, rtol=2e-5, atol=2e-38, err_msg=name)  # denormals may be flushed
        if name in KEEP_THE_SIGN_OF_ZERO:
            np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]), name)


@pytest.mark.parametrize("names", UNARY)
def test_unary(backend, names):
    check_floats(names, EDGES)


@pytest.mark.parametrize("names", BINARY)
def test_binary(backend, names):
    check_floats(names, *(grid.ravel() for grid in np.meshgrid(EDGES, EDGES)))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32])
def test_integers(backend, dtype):
    limits = np.iinfo(dtype)
    values = np.array([0, 1, 2, 7, 31, 32, -1, -2, -7, limits.min, limits.min + 1, limits.max]).astype(dtype)
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    for name, got, want in (*results(ON_INTEGERS, a, b), *results("pow", a, np.maximum(b, 0))):
        np.testing.assert_array_equal(got, want, name)


def test_whole_results_are_exact(backend):
    tens = f([10.0**n for n in range(-30, 31)])
    assert ts.log10(tens).tolist() == list(range(-30, 31))
    assert ts.log2(f(2.0 ** np.arange(-126, 128))).tolist() == list(range(-126, 128))
    assert ts.pow(f([10, -3, 7, 2]), f([7, 15, 0, 31])).tolist() == [1e7, -14348907, 1, 2**31]


def test_short_quotients_are_exact(backend, rng):
    divisors, quotients = rng.integers(1, 4000, (2, 5000)).astype(f)
    np.testing.assert_array_equal(ts.divide(quotients * divisors / 8, divisors), quotients / 8)
    np.testing.assert_array_equal(
        ts.divide(f([0, np.inf, 1, -1]), f([0, np.inf, 0, np.inf])), [np.nan, np.nan, np.inf, 0]
    )
    assert [float(ts.mean(np.ones(n, f))) for n in (41, 300)] == [1, 1]


def test_the_next_float16(backend):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    towards = np.float16([[np.inf], [-np.inf]])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(ts.nextafter(x, towards), np.nextafter(x, towards))


def test_integers_compare_by_value(backend):
    signed, unsigned = np.int32([-1, 5, 2**31 - 1]), np.uint32([2**32 - 1, 5, 2**31])
    assert ts.less(signed, unsigned).tolist() == [True, False, True]
    assert ts.equal(unsigned, signed).tolist() == [False, True, False]
    assert (ts.asarray(signed) < 2**31).tolist() == [True] * 3
    assert (ts.asarray(unsigned) == -1).tolist() == [False] * 3


def test_floats_saturate_to_integers(backend):
    x = f([np.nan, np.inf, -np.inf, 3e9, -3e9, -1.9])
    assert ts.astype(x, ts.int32).tolist() == [0, 2**31 - 1, -(2**31), 2**31 - 1, -(2**31), -1]
    assert ts.astype(x, ts.uint32).tolist() == [0, 2**32 - 1, 0, 3 * 10**9, 0, 0]


def test_comparisons_side_by_side_are_not_a_template_list(backend):
    x = np.arange(8)
    got = ts.jit(lambda x: ts.where(x == 6, ~(x < 5), x < 3))(x)
    assert np.asarray(got).tolist() == np.where(x == 6, x >= 5, x < 3).tolist()
