"""Linear algebra. Vectors whose sign is a matter of choice are compared through what they rebuild."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from . import Case, Generator, data
from .products import in_both


def _adjoint(xp: Any, x: Any) -> Any:
    return xp.conj(xp.matrix_transpose(x))


def _elimination(xp: Any, a: Any, b: Any) -> list[Any]:
    return [xp.linalg.solve(a, b), xp.linalg.det(a), xp.linalg.slogdet(a)[1]]


def _inverses(xp: Any, a: Any) -> list[Any]:
    return [xp.linalg.inv(a), xp.linalg.matrix_power(a, -3), xp.linalg.cond(a, 1), xp.linalg.slogdet(a)[0]]


def _cholesky(xp: Any, a: Any) -> Any:
    return xp.linalg.cholesky(a @ _adjoint(xp, a))


def _qr(xp: Any, a: Any) -> list[Any]:
    return list(xp.linalg.qr(a))


def _eigh(xp: Any, a: Any) -> list[Any]:
    hermitian = a + _adjoint(xp, a)
    values, v = xp.linalg.eigh(hermitian)
    return [values, v[..., :1] @ _adjoint(xp, v[..., :1])]


def _svd(xp: Any, a: Any) -> list[Any]:
    u, values, vh = xp.linalg.svd(a, full_matrices=False)
    return [values, u @ vh]


def _least_squares(xp: Any, a: Any, b: Any) -> list[Any]:
    return [xp.linalg.pinv(a), xp.linalg.svdvals(a), *xp.linalg.lstsq(a, b)[:2]]


def _norms(xp: Any, x: Any) -> list[Any]:
    vectors = [xp.linalg.vector_norm(x, axis=(0, 2), ord=order) for order in (1, 2, 3, -1, np.inf)]
    return [*vectors, xp.linalg.matrix_norm(x, ord=-1), xp.linalg.norm(x, np.inf, (2, 0), True)]


def _singular(xp: Any, a: Any) -> list[Any]:
    return [xp.linalg.matrix_rank(a), xp.linalg.det(a), xp.linalg.eigvalsh(a)]


def cases(rng: Generator) -> Iterator[Case]:
    def regular(*shape: int, dtype: str = "float32") -> Any:
        """Matrices with singular values well apart from 0 and from each other."""
        u, values, vh = np.linalg.svd(data(rng, shape, dtype), full_matrices=False)
        return (u * np.linspace(3, 1, values.shape[-1]) @ vh).astype(dtype)

    for dtype, first, both in (("float32", (0,), (0, 1)), ("complex64", (), ())):
        square, tall = regular(2, 3, 3, dtype=dtype), regular(2, 4, 3, dtype=dtype)
        yield in_both(f"elimination {dtype}", _elimination, square, data(rng, (3, 2), dtype), differentiable=both)
        yield in_both(f"cholesky {dtype}", _cholesky, square, differentiable=first)
        yield in_both(f"qr {dtype}", _qr, tall, differentiable=first)
        yield in_both(f"eigh {dtype}", _eigh, square, differentiable=first)
        yield in_both(f"svd {dtype}", _svd, tall, differentiable=first)
    yield in_both("inverses", _inverses, regular(2, 3, 3))
    yield in_both("qr wide", _qr, regular(2, 5), differentiable=(0,))
    yield in_both("least squares", _least_squares, regular(5, 2), data(rng, (5,)), differentiable=(0, 1))
    yield in_both("norms", _norms, data(rng, (2, 3, 2)), differentiable=(0,))
    yield in_both("singular", _singular, np.stack([np.ones((3, 3), "float32"), np.zeros((3, 3), "float32")]))
