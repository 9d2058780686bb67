"""The factorizations that have a triangular factor: Cholesky's, and QR by Householder's reflections."""

from typing import Any, NamedTuple

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike
from twinshade.core.ops import apply
from twinshade.shared import shapes
from twinshade.shared.ops import factorizations as ops
from twinshade.shared.ops import householder

from .blocks import Blocks, padded, repeat
from .elimination import solve_upper
from .matrices import (
    adjoint,
    as_matrices,
    balancing_factor,
    from_planes,
    hermitian_from_lower,
    identity,
    to_planes,
    with_gradient,
)

_CHOLESKY_STEPS = 8  # in one launch


class QRResult(NamedTuple):
    """Orthonormal columns, and an upper triangular matrix."""

    Q: Array
    R: Array


def _cholesky_gradient(g: Array, lower: Array, a: Array) -> tuple[Array]:
    upper = adjoint(lower)
    return (solve_upper(upper, adjoint(solve_upper(upper, hermitian_from_lower(upper @ xp.tril(g)) / 2))),)


@with_gradient(_cholesky_gradient)
def _cholesky(a: Array) -> Array:
    n = a.shape[-1]
    blocks = Blocks.of(a, _CHOLESKY_STEPS)

    def step(block: Array, rest: Array) -> tuple[Array, Array]:
        first, planes = block * blocks.width, to_planes(blocks.part(rest, block, -1).mT)
        for group in blocks.group_numbers:
            planes = apply(ops.cholesky_steps, planes, first, group, blocks.steps)
        columns = from_planes(apply(ops.cholesky_columns, planes, first), a.shape[:-2])
        return rest - columns.mT @ xp.conj(columns), columns

    square = blocks.square(a)
    return blocks.run(step, square, square)[1].mT[..., :n, :n]


def cholesky(x: ArrayLike, /, *, upper: bool = False) -> Array:
    """The lower triangular `L` for which `L @ Lᴴ` is `x`, or with `upper` its adjoint. Only that triangle is read.

    A matrix that is not positive definite gives NaN where NumPy raises.

    >>> np.asarray(ts.linalg.cholesky([[4, 2], [2, 10]])).tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    a = as_matrices("cholesky", x, square=True)
    return adjoint(_cholesky(adjoint(a))) if upper else _cholesky(a)


def reflected(x: Array, source: Array, k: Array, d: Array, offset: int = 0) -> Array:
    """The planes `x`, by the reflection that clears row `k` of the planes `source` after position `d`."""
    tails = apply(householder.tail_squares, source, k, d, x.shape[2])
    projections = apply(householder.project, x, source, tails, k, d)
    return apply(householder.reflect, x, source, tails, projections, k, d, offset)


def _vectors(packed: Array, first: Array) -> Array:
    """The rows `v` of the reflections from `first` on, which `reflected` left in the rows that they cleared."""
    heads, places = first + xp.arange(packed.shape[-2])[:, None], xp.arange(packed.shape[-1])
    return xp.where(places > heads, packed, places == heads)


def _qr_gradient(gradients: tuple[Array, Array], y: tuple[Array, Array], a: Array, columns: int) -> tuple[Array]:
    n = a.shape[-1]
    (q, r), (gq, gr) = ((q[..., :n], xp.triu(r[..., :n, :])) for q, r in (y, gradients))
    product = gq + q @ hermitian_from_lower(r @ adjoint(gr) - adjoint(gq) @ q)
    return (adjoint(solve_upper(r, adjoint(product))),)


@with_gradient(_qr_gradient, options=(1,))
def _tall_qr(a: Array, columns: int) -> tuple[Array, Array]:
    """That many columns of Q and rows of R, for matrices that are at least as tall as wide."""
    m, n = a.shape[-2:]
    factor, blocks = balancing_factor(a, -2), Blocks.of(a, 1, least_work=0)
    width, a = blocks.width, padded(a * factor, m, blocks.size)

    def factorize(block: Array, rest: Array) -> tuple[Array, Array]:
        """The panel's reflections come to `I - Y Vᴴ`. Each column of `Y` starts as `τ v`, and undergoes the rest."""
        first, planes = block * width, to_planes(padded(blocks.part(rest, block, -1).mT, 2 * width, m))
        for k in blocks.group_numbers:
            planes = reflected(planes, planes, k, first + k, width)
        panel = from_planes(planes, a.shape[:-2])
        v, y = _vectors(panel[..., :width, :], first), panel[..., width:, :]
        return rest - y.mT @ (xp.conj(v) @ rest), panel

    both = blocks.run(factorize, a, padded(a.mT, 2 * blocks.size, m))[1]
    both = xp.reshape(both, (*a.shape[:-2], blocks.count, 2, width, m))
    packed, ys = (xp.reshape(half, a.mT.shape) for half in xp.unstack(both, axis=-3))

    def undo(number: Array, q: Array) -> Array:
        block = blocks.count - 1 - number
        v, y = _vectors(blocks.part(packed, block, -2), block * width), blocks.part(ys, block, -2)
        return q - v.mT @ (xp.conj(y) @ q)

    q = repeat(blocks.count, undo, identity(a, m, columns), unroll=1)
    return q, xp.triu(packed.mT[..., :columns, :n]) / factor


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
        r = xp.concat([r, adjoint(q) @ a[..., m:]], axis=-1)
    return r if mode == "r" else QRResult(q, r)
