"""Windows that taper a signal before its Fourier transform."""

import math

from twinshade.core.arrays import Array
from twinshade.functions import creation, transcendental
from twinshade.shared import shapes

__all__ = ["blackman", "hamming", "hanning"]


def _cosine_sum(op: str, size: int, *weights: float) -> Array:
    size = max(shapes.integer(op, "M", size), 0)
    angles = creation.linspace(-math.pi, math.pi, size) if size > 1 else creation.zeros(size)
    return sum((weight * transcendental.cos(k * angles) for k, weight in enumerate(weights)), creation.zeros(size))


def hanning(M: int) -> Array:
    """The Hann window of `M` points: a raised cosine that ends at 0.

    >>> ts.hanning(3).round(3)
    Array([0., 1., 0.], dtype=float32)
    """
    return _cosine_sum("hanning", M, 0.5, 0.5)


def hamming(M: int) -> Array:
    """The Hamming window of `M` points: a raised cosine that ends at 0.08.

    >>> ts.hamming(3).round(3)
    Array([0.08, 1.  , 0.08], dtype=float32)
    """
    return _cosine_sum("hamming", M, 0.54, 0.46)


def blackman(M: int) -> Array:
    """The Blackman window of `M` points.

    >>> ts.blackman(5)[1:4].round(3)
    Array([0.34, 1.  , 0.34], dtype=float32)
    """
    return _cosine_sum("blackman", M, 0.42, 0.5, 0.08)
