"""Element-wise functions, real and complex."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import twinshade as ts

from . import Case, Generator, awkward_shape, data
from ._namespaces import like_numpy
from ._stacked import each


def cases(rng: Generator) -> Iterator[Case]:
    for group in (_floats, _others, _complexes, _sizes):
        yield from (replace(case, elementwise=True) for case in group(rng))
    x, y = data(rng, (3, 1, 5), np.float16), data(rng, (2, 5), np.float16)
    yield like_numpy("float16", lambda xp, x, y: xp.tanh(x * y + 0.1) / 3, x, y)  # a chain, whose sum may cancel


def _floats(rng: Generator) -> Iterator[Case]:
    x, y = data(rng, (3, 1, 5)), data(rng, (2, 5))
    unit, large = (rng.uniform(lo, hi, awkward_shape(rng, 1)).astype(np.float32) for lo, hi in ((0.1, 0.9), (1.2, 3)))
    yield each("add subtract multiply divide atan2 hypot logaddexp", x, y, differentiable=True)
    yield each("maximum minimum fmax fmin copysign", x, y, differentiable=True)
    yield each(
        "remainder fmod floor_divide",
        np.array([-7.3, 5.2, 0.4], np.float32),
        np.array([[2], [-1.5]], np.float32),
        differentiable=True,
    )
    yield each("pow", large[:, None], y[0], differentiable=True)
    yield each("negative positive abs sign square deg2rad rad2deg", x, differentiable=True)
    yield each("floor ceil trunc round", np.array([-1.7, -0.2, 0.3, 2.6, 7.4], np.float32), differentiable=True)
    yield each("exp exp2 expm1 sinh cosh tanh asinh", x, differentiable=True)
    yield each("sin cos tan sinc", unit, differentiable=True)
    yield each("asin acos atan atanh", unit, differentiable=True)
    yield each("log log1p log2 log10 acosh", large, differentiable=True)
    yield each("sqrt cbrt reciprocal", large, differentiable=True)
    yield Case("rsqrt", ts.rsqrt, lambda x: x**-0.5, (large,), (0,))
    yield Case("erf", ts.erf, np.vectorize(math.erf), (x,), (0,))
    yield each("nextafter", x, y)
    yield like_numpy("constant powers", lambda xp, x: xp.stack([x**n for n in (0, 2, 3, -2, 0.5, 1.5)]), large)
    yield like_numpy("clip", lambda xp, x, lo: xp.clip(x, lo, lo + 0.7), x, y)
    yield like_numpy("where", lambda xp, *args: xp.where(*args), data(rng, (2, 1), bool), x, y)
    yield like_numpy(
        "round to decimals", lambda xp, x: xp.stack([xp.round(x, 2), xp.round(x * 100, -1)]), x, differentiable=False
    )


def _sizes(rng: Generator) -> Iterator[Case]:
    """Results that are many orders of magnitude apart."""
    x = (rng.uniform(1, 8, 10) * [1e-30, -1e-12, 1e-7, -1e-4, 1e-2, -0.1, 1, -10, 1e6, -1e30]).astype(np.float32)
    note = "of every size"
    yield each("exp exp2 expm1 sinh cosh tanh asinh cbrt reciprocal", x, note=note)
    yield each("sin cos tan asin acos atan atanh", x, note=note)
    yield each("log log1p log2 log10 acosh sqrt", abs(x), note=note)
    yield each("multiply divide hypot atan2 logaddexp", x[:, None], x, note=note)
    yield each("expm1 log1p sin tanh sqrt square", x[2:8].astype(np.float16), note="of float16")
    away = np.array([1e-20, -1e-4, 0.49, 0.51, -0.99999, 3.00001, 1000.25, -3000000.5], np.float32)
    yield Case("sinc of every size", ts.sinc, lambda x: np.sinc(x.astype(np.float64)), (away,))


def _others(rng: Generator) -> Iterator[Case]:
    shape = awkward_shape(rng, 2)
    a, b = data(rng, shape, np.int16), data(rng, shape[1:], np.uint8)
    special = rng.choice(np.array([np.nan, np.inf, -np.inf, -0.0, 1, 1.000001], np.float32), (2, 15))
    yield each("add subtract multiply floor_divide remainder minimum", a, b, note="of int16 and uint8")
    yield each("bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift", a, b % 20)
    yield each("bitwise_invert negative abs sign square", data(rng, shape, np.int8))
    yield each("add multiply maximum logical_and logical_or logical_xor", a > 0, b > 127, note="of bools")
    yield each("equal not_equal less less_equal greater greater_equal isclose", *special)
    yield each("isnan isinf isfinite isposinf isneginf signbit logical_not", special)
    yield each("allclose array_equal", special, special, equal_nan=True)
    yield like_numpy(
        "nan_to_num", lambda xp, x: xp.nan_to_num(x, nan=2, posinf=9, neginf=-9), special, differentiable=False
    )
    yield like_numpy("divmod and round", lambda xp, x: xp.stack([*xp.divmod(x, 7), xp.round(x // 2, -1)]), a)
    yield like_numpy(
        "astype",
        lambda xp, x: [xp.astype(x, t) for t in (xp.int8, xp.bool, xp.float16)],
        data(rng, shape) * 9,
        differentiable=False,
    )


def _complexes(rng: Generator) -> Iterator[Case]:
    z, w = data(rng, (2, 5), np.complex64), data(rng, (5,), np.complex64)
    yield each("add subtract multiply divide pow", z, w, note="of complex")
    yield each("conj sign square reciprocal sqrt exp log", z, note="of complex")
    yield each("real imag abs angle", z)
    yield Case(
        "complex",
        lambda x, y: abs(ts.complex(x, y) ** 3 + 1),
        lambda x, y: abs((x + 1j * y) ** 3 + 1),
        (data(rng, (2, 3)), data(rng, (3,))),
        (0, 1),
    )
