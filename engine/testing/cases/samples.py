"""Interpolation, convolution, slopes and histograms, and the makers of indices."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from twinshade.testing.cases import Case, Generator, data
from twinshade.testing.cases._namespaces import like_numpy


def _histograms(xp: Any, x: Any) -> list[Any]:
    return [
        *xp.histogram(x, 3),
        *xp.histogram(x, 4, (-1, 1), density=True),
        *xp.histogram(x, [-1.0, 0.0, 0.5], weights=x),
        *xp.histogram(xp.ones(2), 2),
    ]


def _positions(xp: Any, x: Any) -> list[Any]:
    return [
        xp.indices((2, 3)),
        x[xp.ix_([2, 0], [1, -1])],
        xp.delete(x, [0, -2], axis=1),
        xp.delete(x, slice(1, None, 2)),
    ]


def cases(rng: Generator) -> Iterator[Case]:
    knots = np.array([-1, -0.25, 0.5, 1], np.float32)
    yield like_numpy(
        "interp",
        lambda xp, x, f: [xp.interp(x, knots, f), xp.interp(x, knots, f, -5, 5), xp.interp(knots, knots, f)],
        data(rng, (3, 5)),
        data(rng, (4,)),
    )
    yield like_numpy(
        "convolve",
        lambda xp, a, v: [xp.convolve(a, v, mode) for mode in ("full", "same", "valid")],
        data(rng, (4,)),
        data(rng, (7,)),
    )
    yield like_numpy("gradient", lambda xp, f: [*xp.gradient(f, 0.5, 2), xp.gradient(f, axis=1)], data(rng, (2, 5)))
    yield like_numpy("histogram", _histograms, data(rng, (3, 7)), differentiable=False)
    yield like_numpy("indices ix_ delete", _positions, data(rng, (3, 5)))
    yield like_numpy("cross", lambda xp, a, b: xp.cross(a, b), data(rng, (2, 3)), data(rng, (3,)))
