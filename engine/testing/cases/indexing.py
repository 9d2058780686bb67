"""Square brackets, gathers, scatters and segments."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.shared.dtypes import HostArray

from . import Case, Generator, data
from ._namespaces import like_numpy

_UFUNCS: dict[str, Any] = {"add": np.add, "multiply": np.multiply, "min": np.minimum, "max": np.maximum}


def _slices(xp: Any, x: Any) -> list[Any]:
    return [x[2, None, ::-2, 5:], x[..., 7:1:-3], x[-1, 2:, -2]]


def _arrays(xp: Any, x: Any, i: Any) -> list[Any]:
    return [x[i, :, i[:, :1]], x[1:, i, 2], x[:, x[0] > 0]]


def _assignments(xp: Any, x: Any, v: Any, i: Any) -> Any:
    x = x * 1
    x[2:, ::-2, 4:] = v
    x[i, 1:3, i[:, :1]] += v[:2]
    x[x > 1] = v[0]
    return x


def _masked_update(xp: Any, x: Any) -> Any:
    x = x * 1
    x[:, x[0] < 0] *= 2
    return x


def _takes(xp: Any, x: Any, i: Any) -> list[Any]:
    wrapped, clipped = xp.take(x, i * 9, axis=2, mode="wrap"), xp.take(x, i * 99, mode="clip")
    return [wrapped, clipped, xp.take_along_axis(x, i[None, :, :1], axis=1)]


def _put(xp: Any, x: Any, i: Any) -> Any:
    x = x * 1
    xp.put_along_axis(x, i, 7, axis=1)
    return x


def _scattered(mode: str, x: HostArray, key: Any, updates: HostArray) -> HostArray:
    if mode == "set":
        x[key] = updates
    else:
        _UFUNCS[mode].at(x, key, updates)
    return x


def _scatter_nd(mode: str, x: HostArray, i: HostArray, updates: HostArray) -> HostArray:
    return _scattered(mode, x, tuple(i.T), updates)


def _scatter_columns(mode: str, x: HostArray, i: HostArray, updates: HostArray) -> HostArray:
    return _scattered(mode, x, (i, np.arange(x.shape[1])), updates)


def _segments(x: HostArray, ids: HostArray) -> list[Any]:
    folds = zip(_UFUNCS.values(), (0, 1, np.inf, -np.inf), strict=True)
    return [np.stack([fold.reduce(x[ids == n], initial=start) for n in range(4)]) for fold, start in folds]


def cases(rng: Generator) -> Iterator[Case]:
    x, i = data(rng, (3, 5, 9)), np.array([[0, -1, 1], [2, 1, -3]])
    yield like_numpy("slices", _slices, x)
    yield like_numpy("integer arrays and masks", _arrays, x, i)
    yield like_numpy("assignment", _assignments, x, data(rng, (5,)), np.array([[0, -1], [1, 2]]))
    yield like_numpy("update through a mask", _masked_update, x)
    yield like_numpy("take", _takes, x, i)
    yield like_numpy("put_along_axis", _put, data(rng, (2, 5), np.uint8), i)
    yield Case("gather_nd", partial(ts.gather_nd, batch_dims=1), lambda x, i: x[range(3), *i.T], (x, i.T), (0,))
    for mode in ("set", *_UFUNCS):
        few = data(rng, (3, 2, 3)), rng.integers(-2, 2, (6, 2)), data(rng, (6, 3))
        many = data(rng, (21, 2)), rng.integers(-9, 9, (41, 2)), data(rng, (41, 2))
        few[2][0], many[2][:3] = 0, [[0], [0.1], [-0.1]]
        yield Case(f"scatter_nd {mode}", partial(ts.scatter_nd, mode=mode), partial(_scatter_nd, mode), few, (0, 2))
        ours = partial(ts.scatter_along_axis, axis=0, mode=mode)
        yield Case(f"scatter_along_axis {mode}", ours, partial(_scatter_columns, mode), many, (0, 2))
    folds = ts.segment_sum, ts.segment_prod, ts.segment_min, ts.segment_max
    segmented = data(rng, (7, 2)), np.array([2, 0, -1, 2, 4, 3, 0])
    yield Case("segments", lambda x, ids: [fold(x, ids, 4) for fold in folds], _segments, segmented, (0,))
