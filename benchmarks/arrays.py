"""Array programs with their data on the device: the same source on hardware WebGPU and on CuPy."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import twinshade as ts

from .measuring import Row, check, chosen, each, median_ms, need, normal, use

M = 1 << 20


class Program(NamedTuple):
    title: str
    run: Callable[..., Any]  # takes the library, then its arrays
    inputs: Callable[[], list[np.ndarray]]
    target: float | None = None
    can_jit: bool = True  # not where the data decides a shape


def _integers(high: int, count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, high, count, dtype=np.int32)


def _positive_definite(n: int) -> np.ndarray:
    a = normal(n, n)
    return a @ a.T / n + np.eye(n, dtype=np.float32)


def _scatter_add(xp: Any, x: Any, places: Any) -> Any:
    if xp is ts:
        return ts.segment_sum(x, places, len(x) // 10)
    sums = xp.zeros(len(x) // 10, x.dtype)
    xp.add.at(sums, places, x)  # by atomics, so unlike ours it differs from run to run
    return sums


PROGRAMS = {
    "sort": Program("sort, 16M", lambda xp, x: xp.sort(x), lambda: [normal(16 * M)], 0.4),
    "argsort": Program("argsort, 16M", lambda xp, x: xp.argsort(x), lambda: [normal(16 * M)], 0.5),
    "median": Program("median, 16M", lambda xp, x: xp.median(x), lambda: [normal(16 * M)], 0.7),
    "cumsum": Program("cumsum, 64M", lambda xp, x: xp.cumsum(x), lambda: [abs(normal(64 * M))], 0.6),
    "mask": Program("x[x > 0], 16M", lambda _, x: x[x > 0], lambda: [normal(16 * M)], 0.6, can_jit=False),
    "bincount": Program(
        "bincount, 16M in 256 bins", lambda xp, x: xp.bincount(x), lambda: [_integers(256, 16 * M)], 0.6, can_jit=False
    ),
    "scatter": Program("float scatter-add, 10M", _scatter_add, lambda: [normal(10**7), _integers(10**6, 10**7)], 0.1),
    "fft2": Program("fft2, 4096²", lambda xp, x: xp.fft.fft2(x), lambda: [normal(4096, 4096).astype("c8")], 0.5),
    "solve": Program(
        "solve, 2,048",
        lambda xp, a, b: xp.linalg.solve(a, b),
        lambda: [_positive_definite(2048), normal(2048, 16)],
        0.25,
    ),
    "cholesky": Program(
        "cholesky, 2,048", lambda xp, a: xp.linalg.cholesky(a), lambda: [_positive_definite(2048)], 0.25
    ),
    "eigvalsh": Program("eigvalsh, 512", lambda xp, a: xp.linalg.eigvalsh(a), lambda: [_positive_definite(512)], 0.1),
    "svdvals": Program(
        "singular values, 512", lambda xp, a: xp.linalg.svd(a, compute_uv=False), lambda: [normal(512, 512)], 0.5
    ),
}


def _beside_cupy(program: Program) -> Iterator[Row]:
    cupy, inputs = need("cupy"), program.inputs()
    run = ts.jit(partial(program.run, ts)) if program.can_jit else partial(program.run, ts)
    ours, theirs = partial(run, *map(ts.asarray, inputs)), partial(program.run, cupy, *map(cupy.asarray, inputs))
    check(ours(), theirs().get(), program.title)
    our_ms = median_ms(lambda: ts.compute(ours(), wait=True))
    their_ms = median_ms(lambda: (theirs(), cupy.cuda.Device().synchronize()))
    yield Row(program.title, our_ms, "CuPy", their_ms, program.target)


def beside_cupy(*names: str) -> Iterator[Row]:
    """Each call is waited for, on both sides."""
    need("cupy")
    with use("webgpu", hardware=True):
        yield from each(_beside_cupy, chosen(PROGRAMS, names))
