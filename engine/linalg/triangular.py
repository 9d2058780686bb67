"""The factorizations that have a triangular factor: Cholesky's, and QR by Householder's reflections."""

from typing import Any, NamedTuple

import twinshade as ts
from twinshade.core.arrays import Array, ArrayLike
from twinshade.core.ops import apply
from twinshade.shared import shapes
from twinshade.shared.ops import factorizations as ops

from .elimination import solve
from .matrices import (
    adjoint,
    as_matrices,
    balancing_factor,
    from_planes,
    hermitian_from_lower,
    identity,
    to_planes,
    uniform,
    with_gradient,
)


class QRResult(NamedTuple):
    """Orthonormal columns, and an upper triangular matrix."""

    Q: Array
    R: Array


def _cholesky_gradient(g: Array, lower: Array, a: Array) -> tuple[Array]:
    upper = adjoint(lower)
    return (solve(upper, adjoint(solve(upper, hermitian_from_lower(upper @ ts.tril(g)) / 2))),)


@with_gradient(_cholesky_gradient)
def _cholesky(a: Array) -> Array:
    planes = to_planes(a)
    for k in range(a.shape[-1]):
        planes = apply(ops.cholesky_step, planes, uniform(k))
    return from_planes(planes, a.shape[:-2])


def cholesky(x: ArrayLike, /, *, upper: bool = False) -> Array:
    """The lower triangular `L` for which `L @ Lᴴ` is `x`, or with `upper` its adjoint. Only that triangle is read.

    A matrix that is not positive definite gives NaN where NumPy raises.

    >>> np.asarray(ts.linalg.cholesky([[4, 2], [2, 10]])).tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    a = as_matrices("cholesky", x, square=True)
    return adjoint(_cholesky(adjoint(a))) if upper else _cholesky(a)


def _reflected(x: Array, vectors: Array, inverse: bool) -> Array:
    projections = apply(ops.project, x, vectors, uniform(int(not inverse)))
    return apply(ops.reflect, x, vectors, projections, uniform(int(inverse)))


def _qr_gradient(gradients: tuple[Array, Array], y: tuple[Array, Array], a: Array, columns: int) -> tuple[Array]:
    n = a.shape[-1]
    (q, r), (gq, gr) = ((q[..., :n], ts.triu(r[..., :n, :])) for q, r in (y, gradients))
    product = gq + q @ hermitian_from_lower(r @ adjoint(gr) - adjoint(gq) @ q)
    return (adjoint(solve(r, adjoint(product))),)


@with_gradient(_qr_gradient, options=(1,))
def _tall_qr(a: Array, columns: int) -> tuple[Array, Array]:
    """That many columns of Q and rows of R, for matrices that are at least as tall as wide."""
    batch, (m, n) = a.shape[:-2], a.shape[-2:]
    factor = balancing_factor(a, -2)
    r, reflectors = to_planes(a * factor), []
    for k in map(uniform, range(n)):
        reflectors.append(apply(ops.reflector, r, apply(ops.tail_squares, r, k), k))
        r = _reflected(r, reflectors[-1], inverse=False)
    q = to_planes(identity(a, m, columns))
    for vectors in reversed(reflectors):
        q = _reflected(q, vectors, inverse=True)
    return from_planes(q, batch), ts.triu(from_planes(r, batch)[..., :columns, :]) / factor


def qr(x: ArrayLike, /, mode: str = "reduced") -> Any:
    """`Q` with orthonormal columns and upper triangular `R`, whose product is `x`.

    The mode is "reduced", "complete" for a square `Q`, or "r" for `R` alone.

    >>> q, r = ts.linalg.qr(np.ones((5, 3)))
    >>> q.shape, r.shape
    ((5, 3), (3, 3))
    """
    a = as_matrices("qr", x)
    shapes.option("qr", "mode", mode, ("reduced", "complete", "r"))
    m, n = a.shape[-2:]
    q, r = _tall_qr(a[..., :m], m if mode == "complete" else min(m, n))
    if n > m:
        r = ts.concat([r, adjoint(q) @ a[..., m:]], axis=-1)
    return r if mode == "r" else QRResult(q, r)
