"""Fourier transforms."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import twinshade as ts

from . import Case, Generator, data
from .products import in_both


def cases(rng: Generator) -> Iterator[Case]:
    def of_real(xp: Any, x: Any) -> list[Any]:
        fft = xp.fft
        return [fft.rfft(x, 6), fft.ihfft(x, axis=0), fft.rfft2(x), fft.rfftn(x, (2, 7), (1, 0), "ortho")]

    def to_real(xp: Any, x: Any) -> list[Any]:
        fft = xp.fft
        return [fft.irfft(x), fft.hfft(x, 5, norm="forward"), fft.irfft2(x), fft.irfftn(x, (3, 9), (0, 1))]

    def of_complex(xp: Any, x: Any) -> list[Any]:
        return [xp.fft.fft2(x), xp.fft.ifft2(x), xp.fft.fftn(x, axes=(0,)), xp.fft.ifftn(x, norm="ortho")]

    def frequencies(xp: Any, x: Any) -> list[Any]:
        return [xp.fft.fftshift(x), xp.fft.ifftshift(x, 1), xp.fft.fftfreq(5, 0.1), xp.fft.rfftfreq(6)]

    def filtered(xp: Any, x: Any) -> Any:
        return xp.fft.irfft(xp.fft.rfft(x, 150) ** 2, norm="forward") / 150

    yield in_both("of real", of_real, data(rng, (3, 5)))
    yield in_both("to real", to_real, data(rng, (3, 5), "complex64"))
    yield in_both("of complex", of_complex, data(rng, (3, 5), "complex64"))
    yield in_both("frequencies", frequencies, data(rng, (4, 5)))
    yield in_both("filter in two stages", filtered, data(rng, (7,)), differentiable=(0,))
    yield Case("three stages", ts.fft.fft, np.fft.fft, (data(rng, (2, 7 * 11 * 64), "complex64"),))
    yield Case("prime", ts.fft.ifft, np.fft.ifft, (data(rng, (2, 251), "complex64"),))
    yield Case("no rows", ts.fft.fft, np.fft.fft, (data(rng, (0, 4)),))
