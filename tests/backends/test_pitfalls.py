"""The ways in which GPU array engines are known to break, each with the input that shows it."""

import numpy as np
import pytest
from numpy import inf, nan

import twinshade as ts


def f(values):
    return ts.asarray(values, ts.float32)


def i(values):
    return ts.asarray(values, ts.int32)


ROUNDED = {
    "lost small values": (lambda: ts.expm1(f(2e-8)), 2e-8),
    "large angles": (lambda: ts.sin(f(3e8)), -0.439552),
    "cancellation": (lambda: ts.var(f([30001, 30002, 30003])), 0.6666667),
    "cancellation, far out": (lambda: ts.std(f([1e7 + 1, 1e7 + 3])), 1),
    "half precision": (lambda: ts.mean(f([300, -500]) ** 2), 170000),
    "half precision, stored": (lambda: ts.mean(ts.full(5000, 60000, ts.float16)), 60000),
    "padding lanes": (lambda: ts.sum(1 / f([1, 2, 4])), 1.75),
    "overflow inside softplus": (lambda: ts.nn.softplus(f([95, -200, -20])), [95, 0, 2.0611537e-9]),
}
EXACT = {
    "overflow inside a formula": (lambda: ts.tanh(f([95, -200])), [1, -1]),
    "overflow inside sigmoid": (lambda: ts.nn.sigmoid(f([95, -200])), [1, 0]),
    "overflow inside gelu": (lambda: ts.nn.gelu(f([95, -200])), [95, 0]),
    "pow, base <= 0": (lambda: ts.power(f([-2, 0, 0, -2]), f([3, 0, -1, 0.5])), [-8, 1, inf, nan]),
    "atan2 at the origin": (lambda: ts.arctan2(f(0), f(0)), 0),
    "NaN tests": (lambda: f([nan, 1]) != f([0, 1]), [True, False]),
    "NaN against itself": (lambda: (x := f([nan, 1])) == x, [False, True]),
    "NaN dropped": (lambda: ts.maximum(f([nan, -3]), 0), [nan, 0]),
    "NaN dropped by clip": (lambda: ts.clip(f([nan, -3]), 0, 6), [nan, 0]),
    "NaN dropped by relu": (lambda: ts.nn.relu(f([nan, -3])), [nan, 0]),
    "NaN dropped by max": (lambda: ts.max(f([[1, nan, 3], [1, 2, 3]]), axis=1), [nan, 3]),
    "inf and NaN constants": (lambda: f([inf, 2]) * 0, [nan, 0]),
    "selecting by arithmetic": (lambda: ts.where([False, True], f([inf, 1]), f(5)), [5, 1]),
    "wrong start value": (lambda: ts.max(f([-7, -5, -9])), -5),
    "odd shapes": (lambda: ts.arange(15).reshape(3, 5).reshape(5, 3)[:, 2], [2, 5, 8, 11, 14]),
    "int32 through float": (lambda: i([16777219]) + i(2), [16777221]),
    "integer mod": (lambda: i([-7, 7]) % i([3, -3]), [2, -2]),
    "integer division": (lambda: i([-7, 7, 7]) // i([2, -2, 0]), [-4, -4, 0]),
    "float mod": (lambda: f([-7.5, 1e9]) % f(3), [1.5, 1]),
    "argmax ties, NaN": (lambda: [ts.argmax(f([1, 8, 8])), ts.argmax(f([1, nan, 9, nan]))], [1, 1]),
    "long loops": (lambda: ts.sum(ts.ones(100000)), 100000),
    "long loops, on data": (lambda: ts.sum(np.ones(100000, np.float32)), 100000),
    "zero size": (lambda: ts.pad(ts.zeros((0, 3)), 1), np.zeros((2, 5))),
    "high rank": (lambda: ts.ones((2, 1, 3, 1, 2, 1, 2)).T, np.ones((2, 1, 2, 1, 3, 1, 2))),
    "many inputs": (lambda: ts.concatenate([f([n]) for n in range(70)]), np.arange(70)),
    "grid limit": (lambda: np.asarray(ts.ones(4200000) + 1)[-1], 2),
    "grid limit, in quads": (lambda: np.asarray(ts.ones(4 * 4200000, ts.uint8) + 1)[-1], 2),
    "size limits": (lambda: np.asarray(ts.ones((20001, 3)))[-1], [1, 1, 1]),
    "stale program": (
        lambda: [float(ts.minimum(f(9), f(bound))) for bound in (2.000001, 2.000004)],
        np.float32([2.000001, 2.000004]),
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_exact(backend, name):
    compute, want = EXACT[name]
    got = np.asarray(compute())
    assert got.shape == np.shape(want)
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("name", ROUNDED)
def test_rounded(backend, name):
    compute, want = ROUNDED[name]
    np.testing.assert_allclose(np.asarray(compute()), want, rtol=5e-6)
