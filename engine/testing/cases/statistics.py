"""Reductions over axes."""

from collections.abc import Iterator

import numpy as np

from . import Case, Generator, awkward_shape, data
from ._namespaces import like_numpy
from ._stacked import each


def cases(rng: Generator) -> Iterator[Case]:
    x = data(rng, (3, 2, 5))
    yield each("sum prod mean max min", x, differentiable=True, axis=(0, 2))
    yield each("var std", x, differentiable=True, axis=-1, ddof=1, keepdims=True)
    yield each(
        "prod", np.array([[2, 0, 3], [0, 0, 5], [1, 2, 3]], np.float32), note="with zeros", differentiable=True, axis=1
    )
    yield each("sum prod", data(rng, awkward_shape(rng, 2), np.int32), note="wrapping", axis=0, dtype=np.int32)
    yield each("sum mean", data(rng, (70001,), np.uint8), note="of a long axis")
    yield each("sum prod all any", data(rng, (3, 0)), note="of nothing", axis=1)
    yield each("sum mean var", data(rng, (2, 3), np.complex64), note="of complex", axis=1)
    yield each("prod", data(rng, (2, 3), np.complex64), note="of complex", axis=1)
    yield each("all any count_nonzero", rng.integers(0, 3, awkward_shape(rng, 3), np.int8), axis=1)
    yield from _with_nan(rng)
    yield like_numpy("average", lambda xp, x, w: xp.average(x, 1, w), x, np.array([1, 3], np.float32))
    yield each("median ptp", x, differentiable=True, axis=(0, 1))
    yield like_numpy("quantile", lambda xp, x: xp.quantile(x, [0, 0.3], 2) - xp.percentile(x, 80, 2), x)
    yield each("cov corrcoef", x[:, 0], differentiable=True)


def _with_nan(rng: Generator) -> Iterator[Case]:
    for length in (7, 1030):  # a thread for each result, and a team or several passes
        ties = rng.integers(-3, 4, (3, length)).astype(np.float32)
        ties[1, rng.choice(length, 2)] = np.nan
        yield each("argmax argmin nanargmax nanargmin", ties, note=f"of {length}", axis=1)
    yield each("argmax argmin", data(rng, awkward_shape(rng, 3), np.uint32), note="of all", keepdims=True)
    holes = data(rng, (4, 3))
    holes[1, 2] = np.nan
    yield each("nansum nanprod nanmean nanmax nanmin nanstd nanvar", holes, axis=0)
