"""NumPy's conveniences that are composed from other families: fits, windows, grids, bins and sets."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from twinshade.testing.cases import Case, Generator, data
from twinshade.testing.cases._namespaces import like_numpy

_UNEVEN = np.array([-1, -0.25, 0.5, 1, 3], np.float32)


def _diagonals(xp: Any, x: Any) -> list[Any]:
    wide, tall = x * 1, x.T * 1
    xp.fill_diagonal(wide, x[:, -1])
    xp.fill_diagonal(tall, [7, 8])
    return [wide, tall, x[xp.triu_indices(3, 1, 5)], x[xp.tril_indices(3, -1)], x[xp.diag_indices(3)]]


def _insertions(xp: Any, x: Any) -> list[Any]:
    return [
        xp.insert(x, 0, 1, axis=1),
        xp.insert(x, -1, x[:, 0], axis=1),
        xp.insert(x, [1], x[:, :2], axis=1),
        xp.insert(x, [3, 0, 0], x, axis=0),
        xp.insert(x, slice(2, 9, 3), 5),
    ]


def _coordinates(xp: Any, i: Any) -> list[Any]:
    return [*xp.unravel_index(i, (2, 3, 4)), xp.ravel_multi_index((i % 2, 1, i // 6), (2, 3, 4))]


def _brackets(xp: Any, x: Any) -> list[Any]:
    grids = [xp.mgrid[:2, -1:1:3j], *xp.ogrid[1:7:2, :2], xp.mgrid[0:1:0.25]]
    return [*grids, xp.r_[0, x[0], 2:4], xp.r_[x, x], xp.c_[x, x[:, 0]]]


def _correlations(xp: Any, a: Any, v: Any) -> list[Any]:
    return [xp.correlate(*pair, mode) for mode in ("full", "same", "valid") for pair in ((a, v), (v, a))]


def _calculus(xp: Any, f: Any) -> list[Any]:
    return [*xp.gradient(f, 2, _UNEVEN), xp.trapezoid(f, _UNEVEN), xp.trapezoid(f, dx=0.5, axis=0), xp.trapezoid(f, f)]


def _timestamps(xp: Any, f: Any, times: Any) -> list[Any]:
    return [xp.trapezoid(f, times), xp.gradient(f, times[::-1]), xp.polyfit(times, f, 1)[0]]


def _tapers(xp: Any) -> list[Any]:
    return [window(size) for window in (xp.hanning, xp.hamming, xp.blackman) for size in (0, 1, 6)]


def _fits(xp: Any, y: Any) -> list[Any]:
    return [xp.polyfit(_UNEVEN, y, 2), xp.polyfit(np.arange(1990, 2015, 5), y[:, 0], 2, w=_UNEVEN + 2)]


def _bins(xp: Any, x: Any) -> list[Any]:
    return [
        *xp.histogram2d(*x, 3),
        *xp.histogram2d(*x, (2, _UNEVEN), [(-1, 1), None], density=True),
        *(xp.digitize(xp.round(x), edges, right) for edges in (_UNEVEN, _UNEVEN[::-1]) for right in (False, True)),
    ]


def _medians(xp: Any, x: Any) -> list[Any]:
    holed = xp.where(np.tri(3, 5, dtype=bool), np.nan, x)
    return [xp.nanmedian(holed), xp.nanmedian(holed, axis=1, keepdims=True)]


def _sets(xp: Any, a: Any, b: Any) -> list[Any]:
    return [xp.union1d(a, b), xp.intersect1d(a, b), xp.setdiff1d(a, b), xp.setdiff1d([20, 11, 15], b, True)]


def cases(rng: Generator) -> Iterator[Case]:
    x = data(rng, (3, 5))
    yield like_numpy("fill_diagonal and index makers", _diagonals, x)
    yield like_numpy("insert", _insertions, x)
    yield like_numpy("unravel_index ravel_multi_index", _coordinates, rng.integers(0, 24, 5))
    yield like_numpy("mgrid ogrid r_ c_", _brackets, x)
    yield like_numpy("correlate", _correlations, data(rng, (4,), np.complex64), data(rng, (7,), np.complex64))
    yield like_numpy("gradient trapezoid", _calculus, x)
    yield like_numpy(
        "integer coordinates", _timestamps, x[0], np.cumsum([1_700_000_000, 1, 9, 2, 5]), differentiable=False
    )
    yield like_numpy("tapers", _tapers)
    yield like_numpy("polyval vander", lambda xp, x: [xp.polyval(x[0], x), xp.vander(x[0], 3)], x)
    yield like_numpy("polyfit", _fits, data(rng, (5, 2)), differentiable=False)
    yield like_numpy("histogram2d digitize", _bins, data(rng, (2, 21)), differentiable=False)
    yield like_numpy("select", lambda xp, x: xp.select([x > 1, x > 0], [-x, 2], x[0]), x)
    yield like_numpy("partition", lambda xp, x: [xp.partition(x, 2)[:, 2], xp.argpartition(x, -1, axis=0)[-1]], x)
    yield like_numpy("nanmedian", _medians, x)
    yield like_numpy("sets of unique values", _sets, rng.integers(0, 9, (2, 4)), rng.integers(0, 9, 5))
