"""64-bit arithmetic against NumPy: in pairs of words on both backends, and in native types."""

import numpy as np
import pytest
from wide_numbers import check, check_elementary, float_pairs, flushes_subnormals, is_subnormal, wide

import twinshade as ts
from twinshade.shared.dtypes import exact


@pytest.mark.parametrize(
    "names",
    ["add subtract multiply", "divide sqrt", "less less_equal equal", "floor ceil trunc rint", "nextafter"],
)
def test_float_arithmetic_is_exact(names, way, rng):
    x = float_pairs(rng)
    for name in names.split():
        is_rough = way == "webgpu natively" and name in ("divide", "sqrt")
        operands = x[: getattr(np, name).nin]
        if flushes_subnormals():
            with np.errstate(all="ignore"):
                operands = operands[:, ~is_subnormal(np.array([*operands, getattr(np, name)(*operands)])).any(0)]
        check(name, operands, 2 * is_rough)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_integers_are_exact(dtype, way, rng):
    a, b = (rng.integers(-(2**63), 2**63, (2, 3000)) >> rng.integers(0, 64, (2, 3000))).astype(dtype)
    a[:3], b[:3] = np.iinfo(dtype).min, np.int64([0, -1, 1]).astype(dtype)
    for function in (
        lambda a, b: (a * b + a - b) ^ (a < b),
        lambda a, b: a // b,
        lambda a, b: (a << b) | (a >> (b & 63)),
    ):
        check(function, (a, b), 0, function)


def test_casts_round_once(way, rng):
    floats, whole = float_pairs(rng)[0], rng.integers(-(2**63), 2**63, 3000) >> rng.integers(0, 64, 3000)
    floats[:2], whole[0] = [1 + 2**-11 + 2**-40, 1 + 2**-24 + 2**-50], 2**60 + 2**36 + 1
    singles = rng.integers(0, 2**32, 3000, np.uint32).view(np.float32)
    if way == "webgpu natively":  # a device may flush subnormal float32
        floats, singles = (x[~(abs(x) < 2e-38)] for x in (floats, singles))
    casts = [(floats, "f4"), (floats, "f2"), (singles, "f8"), (whole, "f8"), (whole, "f4"), (whole, "i4")]
    for x, name in [
        *casts,
        (floats[abs(floats) < 2**63], "i8"),
        (whole.astype("u8"), "f8"),
        (whole.astype("i4"), "u8"),
        (whole.astype("u4"), "i8"),
    ]:
        check(lambda x, name=name: x.astype(exact(np.dtype(name))), [x], 0, lambda x, name=name: x.astype(name))


@pytest.mark.parametrize("name", ["exp", "log"])
def test_an_elementary_function_is_within_four_units(name, way, rng):
    check_elementary(name, rng)


def test_each_form_keeps_64_bits(way, rng):
    a, b, whole = rng.standard_normal((37, 70)), rng.standard_normal((70, 21)), rng.integers(-(2**60), 2**60, 5001)
    np.testing.assert_allclose(wide(a) @ wide(b) * 0.1, a @ b * 0.1, rtol=0, atol=1e-13)
    np.testing.assert_array_equal(ts.cumsum(wide(whole)), np.cumsum(whole))
    assert ts.max(wide(whole)).item() == whole.max() and ts.argmin(wide(a)).item() == a.argmin()
    x = wide(a) + 0
    ts.compute(x)
    x[5, 3:9] = a[5, 3:9] = 0.1
    np.testing.assert_array_equal(x.T, a.T)


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, x: xp.all(abs(x[:4]) >= 0),
        lambda xp, x: xp.where(x < -1, 0.7, xp.where(x > 0.1, 0.3, x)),
        lambda xp, x: xp.where(x >= 0.5, 0.5, xp.maximum(x, 0)),
        lambda xp, x: (x != 0.1) & (x >= 0),
    ],
)
def test_comparisons_nest(function, way, rng):
    """NVIDIA's OpenGL compiler gets each of these wrong where it is spelled with `||`."""
    x = rng.standard_normal(12)
    np.testing.assert_array_equal(function(ts, wide(x)), function(np, x), strict=True)


def test_a_packed_product_stays_short_enough_to_compile():
    matrix = ts.packed(np.zeros(42 * 512, np.uint8), "uint4", (42, 1024))
    launches = ts.explain(lambda v: matrix @ v, wide(np.ones(1024)), backend="webgpu").launches
    assert 0 < max(launch.source.count("f64_mul(") for launch in launches) < 50
