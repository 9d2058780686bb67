"""Gradients at zeros, ties, constants and extreme sizes. The values are worked out from the derivatives' formulas."""

import math
from functools import partial

import numpy as np
import pytest
from support import assert_close

import twinshade as ts

norm, det = ts.linalg.vector_norm, ts.linalg.det


def slope(fn, *at):
    """One element of the gradient, as a function to differentiate again."""
    return lambda x: ts.grad(fn)(x)[at]


def of_pair(fn):
    return lambda x: fn(x[0], x[1])


def summed(fn):
    return lambda x: ts.sum(fn(x).real)


def each_slope(fn):
    return summed(ts.grad(summed(fn)))


GRADIENTS = {
    "logaddexp of a huge tie": (of_pair(ts.logaddexp), [-1e9, -1e9], [0.5, 0.5]),
    "logaddexp of large neighbours": (of_pair(ts.logaddexp), [1e7, 1e7 + 1], [1 / (1 + math.e), 1 / (1 + 1 / math.e)]),
    "logaddexp of infinities": (of_pair(ts.logaddexp), [-np.inf, -np.inf], [0.5, 0.5]),
    "logaddexp of one infinity": (of_pair(ts.logaddexp), [np.inf, 1], [1, 0]),
    "logaddexp twice": (slope(of_pair(ts.logaddexp), 0), [1e9, 1e9], [0.25, -0.25]),
    "softplus twice": (each_slope(ts.nn.softplus), [30], [math.exp(-30)]),
    "softsign": (summed(ts.nn.softsign), [1e8, 0], [1e-16, 1]),
    "gelu": (summed(ts.nn.gelu), [-6, 1e30], [9.865876e-10 - 6 * 6.075883e-9, 1]),
    "tanh gelu": (summed(partial(ts.nn.gelu, approximate=True)), [-1e30, 1e30], [0, 1]),
    "sinc": (summed(ts.sinc), [0, 1e-4, 1e-20, 1e6], [0, -3.289868e-4, -3.289868e-20, 1e-6]),
    "sinc twice": (each_slope(ts.sinc), [0, 1e-4], [-3.289868, -3.289868]),
    "asin twice": (each_slope(ts.asin), [1e-9], [1e-9]),
    "atanh twice": (each_slope(ts.atanh), [1e-9], [2e-9]),
    "atan2 at the origin": (of_pair(ts.atan2), [0, 0], [0, 0]),
    "atan2 far out": (of_pair(ts.atan2), [3e25, 4e25], [1.6e-26, -1.2e-26]),
    "atan2 close in": (of_pair(ts.atan2), [3e-25, 4e-25], [1.6e24, -1.2e24]),
    "complex sqrt on the imaginary axis": (summed(ts.sqrt), [2j], [0.25 - 0.25j]),
    "complex asin at 0": (summed(ts.asin), [0j], [1]),
    "complex atanh at 0": (summed(ts.atanh), [0j], [1]),
    "complex pow at 0": (summed(lambda z: z**2.5 + z), [0j], [1]),
    "std of a constant": (ts.std, [3, 3, 3, 3], [0, 0, 0, 0]),
    "std of a constant whose mean rounds": (slope(ts.std, 0), [1000.1] * 7, [0] * 7),
    "nanstd of a constant": (ts.nanstd, [0.1, np.nan, 0.1, 0.1], [0, 0, 0, 0]),
    "std of tiny values": (ts.std, [-1e-30, 1e-30], [-0.5, 0.5]),
    "std of huge values": (ts.std, [-1e30, 1e30], [-0.5, 0.5]),
    "var far from 0": (ts.var, [1e9, 1e9, 1e9 + 64], [-128 / 9, -128 / 9, 256 / 9]),
    "layer_norm of a constant": (lambda x: ts.nn.layer_norm(x, epsilon=1e-4)[0], [1e6 / 7] * 5, [80] + [-20] * 4),
    "norm of order 1/2": (partial(norm, ord=0.5), [0, 2, -2], [0, 2, -2]),
    "norm of order -1": (partial(norm, ord=-1), [0, 2, -2], [0, 0, 0]),
    "norm twice at an element of 0": (slope(norm, 0), [0, 3, 4], [0.2, 0, 0]),
    "prod that underflows": (ts.prod, [1e-25, 1e-25, 2], [2e-25, 2e-25, 0]),
    "prod twice near 0": (slope(ts.prod, 0), [1e-20, 3, 7], [0, 7, 3]),
    "prod thrice at zeros": (slope(slope(ts.prod, 0), 1), [0, 0, 0], [0, 0, 1]),
    "median of a tie": (ts.median, [1, 2, 2, 3], [0, 0.5, 0.5, 0]),
    "det twice at a singular matrix": (slope(det, 0, 0), [[1, 2], [2, 4]], [[0, 0], [0, 1]]),
    "det twice at rank 1 of 3": (slope(det, 0, 0), np.ones((3, 3)), [[0, 0, 0], [0, 1, -1], [0, -1, 1]]),
    "det thrice at zeros": (slope(slope(det, 0, 0), 1, 1), np.zeros((3, 3)), np.diag([0, 0, 1])),
    "det of a graded singular matrix": (det, np.diag([1e10, 0, 1]), np.diag([0, 1e10, 0])),
    "det that underflows": (det, np.diag([1e-25, 2e-25]), np.diag([2e-25, 1e-25])),
    "boxes that touch": (lambda x: ts.image.box_iou(x, [[0, 2, 2, 4]])[0, 0], [[0, 0, 2, 2]], [[0, 0, 0, 1 / 8]]),
}


@pytest.mark.parametrize(("fn", "x", "want"), GRADIENTS.values(), ids=GRADIENTS)
def test_gradient(fn, x, want, backend):
    dtype = np.complex64 if np.iscomplexobj(x) else np.float32
    assert_close(ts.grad(fn)(np.array(x, dtype)), np.array(want, dtype), elementwise=True)


def test_a_constant_has_no_spread(backend):
    x = np.float32([[0.1], [1000.1], [1e9 / 7]]).repeat(7, axis=1)
    for result in (ts.var(x, axis=1), ts.std(x, axis=1), ts.nanvar(x, axis=1), ts.cov(x), ts.nn.layer_norm(x)):
        assert not np.asarray(result).any()


@pytest.mark.parametrize("count", [5, 70001])
def test_lengths_of_every_size(count, backend, rng):
    x = (rng.normal(size=(5, count)) * [[1e-30], [1e-12], [1], [1e12], [1e30]]).astype(np.float32)
    assert_close(ts.std(x, axis=1), x.astype(float).std(axis=1), elementwise=True)
    assert_close(norm(x, axis=1), np.linalg.norm(x.astype(float), axis=1), elementwise=True)
    assert_close(norm([[np.inf, 1], [np.inf, np.nan], [0, 0]], axis=1), [np.inf, np.nan, 0])


def test_a_scattered_product_has_slopes_at_zeros_and_at_tiny_factors(backend):
    slopes = ts.grad(lambda x: ts.segment_prod(x, np.array([1, 0, 1, 1]), 2).sum())
    assert_close(slopes(np.array([1e-25, 5, 1e-25, 2])), [2e-25, 1, 2e-25, 0], elementwise=True)
    assert_close(ts.grad(lambda x: slopes(x)[0])(np.array([0.0, 5, 0, 7])), [0.0, 0, 7, 0])
