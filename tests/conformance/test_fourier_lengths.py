"""Transforms of many lengths against NumPy in float64: on each backend, and under each of hardware's schedules."""

import itertools

import numpy as np
import pytest
from support import assert_close, assert_transformed, pretending, sample

import twinshade as ts
from twinshade.backends.common import target
from twinshade.backends.webgpu.schedules import choices
from twinshade.testing.cases import data

LENGTHS = [2, 3, 5, 11, 13, 16, 17, 18, 32, 49, 81, 100, 128, 169, 240, 256, 343, 400, 509, 512, 1000, 2048, 3000, 3375]
LENGTHS += [4095, 4096, 4097, 8192, 13**4, 44100, 2**18]
SHAPES = [(rows, n, beside) for n in LENGTHS for rows, beside in ((3, 1), (1, 2), (2, 37)) if n * beside < 2**19]


def check(rng, shape):
    x = data(rng, shape, "complex64")
    assert_transformed(ts.fft.fft(x, axis=1), np.fft.fft(x.astype(complex), axis=1))
    assert_transformed(ts.fft.ifft(x.real, axis=1), np.fft.ifft(x.real.astype(float), axis=1))


@pytest.mark.parametrize("shape", sample(SHAPES[::2]), ids=str)
def test_on_each_backend(backend, rng, shape):
    check(rng, shape)


@pytest.mark.parametrize("shape", sample(SHAPES), ids=str)
def test_as_hardware_would_schedule_them(rng, shape):
    with pretending("webgpu"):
        check(rng, shape)


@pytest.mark.parametrize(("number", "shape"), sample(itertools.product((1, 2), SHAPES[1::7])), ids=str)
def test_the_schedules_that_a_tuner_may_choose(rng, monkeypatch, number, shape):
    suitable = choices.suitable

    def later(kernel, device):
        found = list(suitable(kernel, device))
        return iter(found[min(number, len(found) - 1) :] if kernel.composite else found)

    monkeypatch.setenv("TWINSHADE_CACHE", "off")
    monkeypatch.setattr(choices, "suitable", later)
    monkeypatch.setattr(target, "_generate", target._generate.__wrapped__)
    with pretending("webgpu"):
        check(rng, shape)


def test_a_signal_that_is_not_finite_spoils_only_its_own_spectrum(rng):
    x = data(rng, (4, 60))
    x[1, 7], x[2, 0] = np.nan, np.inf
    with pretending("webgpu"):
        got = np.asarray(ts.fft.fft(x))
    assert not np.isfinite(got[1:3]).any()
    assert_close(got[::3], np.fft.fft(x[::3]))


def test_gradient_of_a_spectrums_energy(rng):
    """By Parseval's theorem it is the signal's, times its size."""
    x = data(rng, (24, 50))
    with pretending("webgpu"):
        assert_close(ts.grad(lambda x: ts.sum(ts.abs(ts.fft.fft2(x)) ** 2))(x), 2 * x.size * x)
