"""Products of arrays, and diagonals."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.shared.dtypes import HostArray

from . import Case, Generator, awkward_shape, data


def in_both(name: str, call: Callable[..., Any], *args: HostArray, differentiable: tuple[int, ...] = ()) -> Case:
    """A case for `call(xp, *args)`, with `xp` our namespace or NumPy's."""
    return Case(name, partial(call, ts), partial(call, np), args, differentiable)


def cases(rng: Generator) -> Iterator[Case]:
    m, k, n = awkward_shape(rng, 3, least=2)
    for name, left, right in (
        ("broadcast", (2, 1, m, k), (3, k, n)),
        ("weights", (2, m, k), (k, n)),
        ("row", (k,), (2, k, n)),
        ("column", (2, m, k), (k,)),
        ("vectors", (k,), (k,)),
    ):
        yield Case(f"matmul {name}", ts.matmul, np.matmul, (data(rng, left), data(rng, right)), (0, 1))
    yield Case("matmul empty", ts.matmul, np.matmul, (data(rng, (m, 0)), data(rng, (0, n))))
    yield Case("matmul tiles", ts.matmul, np.matmul, (data(rng, (2, 67, 35)), data(rng, (2, 35, 70))))
    for dtype in ("bool", "int8", "int32", "uint32", "complex64"):
        yield Case(f"matmul {dtype}", ts.matmul, np.matmul, (data(rng, (m, k), dtype), data(rng, (k, n), dtype)))

    for subscripts, *sizes in (
        ("...qd,...kd->...qk", (2, 1, 3, 4), (3, 2, 4)),
        ("ij,kl,jk", (2, 3), (5, 2), (3, 5)),
        ("iji,jkl->ki", (3, 2, 3), (1, 5, 2)),
        ("ii", (5, 5)),
    ):
        operands = tuple(data(rng, shape) for shape in sizes)
        ours, reference = partial(ts.einsum, subscripts), partial(np.einsum, subscripts)
        yield Case(f"einsum {subscripts}", ours, reference, operands, tuple(range(len(sizes))))

    def products(xp: Any, a: Any, b: Any) -> list[Any]:
        return [xp.dot(a, b.T), xp.inner(a, b), xp.outer(a, b), xp.kron(a, b), xp.tensordot(a, b, ([2, 0], [1, 0]))]

    def conjugating(xp: Any, a: Any, b: Any) -> list[Any]:
        return [xp.vecdot(a, b, axis=-2), xp.vdot(a[0], b), xp.linalg.cross(a, b, axis=-2)]

    def diagonals(xp: Any, x: Any) -> list[Any]:
        return [xp.trace(x, -1), xp.linalg.diagonal(x, offset=2), xp.linalg.trace(x), xp.linalg.outer(x[0, 0], x[1, 1])]

    yield in_both("products", products, data(rng, (2, 2, 3)), data(rng, (2, 3)), differentiable=(0, 1))
    yield in_both("conjugating", conjugating, data(rng, (2, 3, 2), "complex64"), data(rng, (3, 2), "complex64"))
    yield in_both("diagonals", diagonals, data(rng, (3, 2, 5)), differentiable=(0,))
