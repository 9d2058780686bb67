"""float64 on hardware WebGPU beside CuPy, with the device's own types and in pairs of words."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import twinshade as ts
from twinshade.core.arrays import as_exact

from .measuring import Row, check, chosen, each, need, our_ms, queued_ms, use

SIDE = 4096
ROWS = 8192  # of so many columns, they are 256 MB


class Program(NamedTuple):
    title: str
    run: Callable[[Any, Any], Any]  # takes the library and an array
    native: float | None  # the targets
    pairs: float | None
    calls: int = 40


PROGRAMS = {
    "add": Program("x + 0.1", lambda _, x: x + 0.1, 0.8, 0.3),
    "multiply": Program("x * 0.1", lambda _, x: x * 0.1, 0.8, 0.3),
    "chain": Program("(x * 0.1 + 1) * x", lambda _, x: (x * 0.1 + 1) * x, 0.8, 0.3),
    "divide": Program("1 / x", lambda _, x: 1 / x, 0.8, 0.3),
    "sqrt": Program("sqrt", lambda xp, x: xp.sqrt(x), 0.8, 0.3),
    "exp": Program("exp", lambda xp, x: xp.exp(x), 0.8, 0.3),
    "sum": Program("sum", lambda _, x: x.sum(), 0.8, 0.3),
    "rows": Program("sum, last axis", lambda _, x: x.sum(1), 0.8, 0.3),
    "columns": Program("sum, first axis", lambda _, x: x.sum(0), 0.8, 0.3),
    "matmul": Program(f"matmul {SIDE:,}³", lambda _, x: x[:SIDE] @ x[SIDE:], 0.3, None, calls=2),
}


def _measure(is_native: bool, host: np.ndarray, program: Program) -> Iterator[Row]:
    cupy, target = need("cupy"), program.native if is_native else program.pairs
    if target is None:
        return
    x, ours, theirs = as_exact(host), partial(program.run, ts), partial(program.run, cupy, cupy.asarray(host))
    check(ours(x), theirs().get(), program.title, 1e-13)
    their_ms = queued_ms(theirs, lambda _: cupy.cuda.Device().synchronize(), program.calls)
    title = f"float64 {program.title}, {'native' if is_native else 'in pairs'}"
    yield Row(title, our_ms(ours, x, calls=program.calls), "CuPy", their_ms, target)


def beside_cupy(*names: str) -> Iterator[Row]:
    """A device reads `TWINSHADE_64BIT` as it opens, so run this once with each value."""
    need("cupy")
    host = np.random.default_rng(0).uniform(0.5, 2, (ROWS, SIDE))
    with use("webgpu", hardware=True):
        is_native = "f64_add" not in ts.explain(lambda x: x + x, as_exact([1.0]), portable=False).launches[0].source
        yield from each(partial(_measure, is_native, host), chosen(PROGRAMS, names))
