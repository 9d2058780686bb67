"""Scans, sorts, searches and sets."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.shared.dtypes import HostArray

from . import Case, Generator, data
from ._namespaces import like_numpy


def _initial(xp: Any, x: Any) -> list[Any]:
    return [total(x, axis=0, include_initial=True) for total in (xp.cumulative_sum, xp.cumulative_prod)]


def _top(x: HostArray) -> list[Any]:
    order = np.argsort(-x, axis=0, kind="stable")[:3]
    return [np.take_along_axis(x, order, 0), order]


def _uniques(xp: Any, x: Any) -> list[Any]:
    others = xp.sort(xp.unique_values(x)), xp.unique_counts(x).counts, xp.unique_inverse(x).inverse_indices
    return [*xp.unique_all(x), *others]


def cases(rng: Generator) -> Iterator[Case]:
    yield like_numpy("cumsum", lambda xp, x: xp.cumsum(x), data(rng, (3, 91)))
    factors = 1 + data(rng, (19, 3)) / 4
    factors[4, 0] = factors[2:4, 1] = 0
    yield like_numpy("cumprod through zeros", lambda xp, x: xp.cumprod(x, axis=0), factors)
    yield like_numpy("cumulative integers", _initial, rng.integers(-3, 4, (17, 2)).astype(np.int8))
    yield like_numpy("cumulative complex", _initial, data(rng, (5, 2), np.complex64))
    yield like_numpy("diff", lambda xp, x: xp.diff(x, 2, 0, prepend=1, append=x[:1]), data(rng, (4, 3)))
    odd = rng.choice(np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, 1.5, -2], np.float32), (2, 131))
    yield like_numpy("sort", lambda xp, x: xp.sort(x, axis=0), data(rng, (37, 2)))
    yield like_numpy("argsort ties", lambda xp, x: xp.argsort(x, stable=True), odd, differentiable=False)
    yield like_numpy("lexsort", lambda xp, x: xp.lexsort([x, x >> 30]), data(rng, (9,), np.uint32))
    yield Case("top_k", lambda x: list(ts.top_k(x, 3, 0)), _top, (rng.integers(0, 4, (7, 2)),))
    for side in ("left", "right"):
        args = np.sort(odd[0]), odd[1, :15].reshape(3, 5)
        yield like_numpy(
            f"searchsorted {side}", lambda xp, a, v, s=side: xp.searchsorted(a, v, side=s), *args, differentiable=False
        )
    small = rng.integers(0, 4, (3, 5))
    yield like_numpy("nonzero", lambda xp, x: [*xp.nonzero(x), xp.flatnonzero(x), xp.argwhere(x)], small)
    yield like_numpy("unique", _uniques, small)
    yield like_numpy("unique rows", lambda xp, x: list(xp.unique(x, True, axis=0)), rng.integers(0, 2, (7, 2)))
    yield like_numpy("isin", lambda xp, x, y: [xp.isin(x, y), xp.isin(y, x)], small, rng.integers(2, 40, 40))
    yield like_numpy("bincount", lambda xp, x, w: [xp.bincount(x), xp.bincount(x, w, 6)], small[0], data(rng, (5,)))
