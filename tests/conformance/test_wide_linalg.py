"""Factorizations and Fourier transforms in 64 bits, on hard matrices and awkward lengths, against NumPy."""

import numpy as np
import pytest
from support import sample
from wide_numbers import wide

import twinshade as ts
from twinshade.testing.cases import data

DTYPES = ["float64", "complex128"]


def hard_matrices(rng, n, dtype):
    """Hermitian ones that are random, of low rank, with repeated values, graded, huge and tiny."""
    u, usual = np.linalg.qr(data(rng, (n, n), dtype)).Q, rng.standard_normal(n)
    spectra = [usual, np.arange(n) % 2, np.arange(n) % 3 - 1, np.logspace(0, -20, n), usual * 1e250, usual * 1e-250]
    return np.stack([u * values @ u.conj().T for values in spectra])


def assert_near(got, want, units=100):
    """In epsilons of the largest element of each item."""
    got = np.asarray(got)
    assert got.dtype == want.dtype
    errors, sizes = (abs(x).reshape(len(want), -1).max(1) for x in (got - want, want))
    assert np.all(errors <= units * 2.0**-52 * sizes), errors / sizes * 2**52


def solve(rng, n, dtype):
    a, b = data(rng, (2, n, n), dtype), data(rng, (2, n, 3), dtype)
    x = np.asarray(ts.linalg.solve(wide(a), wide(b)))
    assert abs(a @ x - b).max() <= 100 * 2.0**-52 * abs(x).max()


def det(rng, n, dtype):
    a = np.linalg.qr(data(rng, (2, n, n), dtype)).Q * 1e5
    assert_near(ts.linalg.det(wide(a)), np.linalg.det(a), 2000)  # NumPy's goes through a logarithm


def cholesky(rng, n, dtype):
    a = data(rng, (2, n, n), dtype)
    a = a @ a.conj().mT / n + np.eye(n)
    assert_near(ts.linalg.cholesky(wide(a)), np.linalg.cholesky(a))


def qr(rng, n, dtype):
    a = data(rng, (2, n + 9, n), dtype)
    for got, want in zip(ts.linalg.qr(wide(a)), np.linalg.qr(a), strict=True):
        assert_near(got, want)


def eigvalsh(rng, n, dtype):
    a = hard_matrices(rng, n, dtype)
    assert_near(ts.linalg.eigvalsh(wide(a)), np.linalg.eigvalsh(a))


def svdvals(rng, n, dtype):
    a = hard_matrices(rng, n, dtype)
    assert_near(ts.linalg.svdvals(wide(a)), np.linalg.svdvals(a))


def eigh(rng, n, dtype):
    a = hard_matrices(rng, n, dtype)
    values, v = map(np.asarray, ts.linalg.eigh(wide(a)))
    assert_near(v * values[:, None] @ v.conj().mT, a)
    assert_near(v @ v.conj().mT, np.ones_like(a) * np.eye(n))


def svd(rng, n, dtype):
    a = hard_matrices(rng, n, dtype)
    u, values, vh = map(np.asarray, ts.linalg.svd(wide(a)))
    assert_near(u * values[:, None] @ vh, a)
    assert_near(u @ u.conj().mT, np.ones_like(a) * np.eye(n))


CHECKS = [(check, dtype) for check in (solve, det, cholesky, qr, eigvalsh, svdvals, eigh, svd) for dtype in DTYPES]


@pytest.mark.parametrize(("check", "dtype"), sample(CHECKS))
def test_factorization(check, dtype, way, panels, rng):
    check(rng, 35, dtype)


@pytest.mark.parametrize("n", sample([2, 15, 127, 131, 1000, 4096]))
def test_fourier(n, way, rng):
    z = data(rng, (2, n), "complex128")
    assert_near(ts.fft.fft(wide(z)), np.fft.fft(z), 20)
    assert_near(ts.fft.irfft(wide(z), n), np.fft.irfft(z, n), 20)
