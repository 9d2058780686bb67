"""Linear systems, inverses and determinants, by Gaussian elimination with partial pivoting.

Right-hand sides ride along as extra columns, so the lower factor is never stored.
"""

from typing import NamedTuple

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike
from twinshade.core.ops import apply
from twinshade.core.recipes import remembered
from twinshade.functions.promotion import promote
from twinshade.shared import shapes
from twinshade.shared.dtypes import floating, is_wide
from twinshade.shared.errors import ShapeError
from twinshade.shared.ops import factorizations as ops

from .blocks import Blocks, padded, waits_for_launches
from .matrices import (
    adjoint,
    as_matrices,
    as_stack,
    diagonal_of,
    from_planes,
    identity,
    to_planes,
    uniform,
    with_gradient,
)

_PIVOTS = 4  # in one launch: as many reductions as a kernel takes
_SUBSTITUTIONS = 8


class SlogdetResult(NamedTuple):
    """A determinant as its sign and the logarithm of its magnitude."""

    sign: Array
    logabsdet: Array


def _eliminated(a: Array) -> Array:
    """Zeros under the diagonal, a column at a time."""
    return from_planes(remembered(_eliminated_planes, (), to_planes(a)), a.shape[:-2])


def _eliminated_planes(_: tuple[()], planes: Array) -> Array:
    for k in map(uniform, range(planes.shape[-2] - 1)):
        pivot_rows = xp.argmax(apply(ops.pivot_sizes, planes, k), axis=-1)
        planes = apply(ops.eliminate, planes, pivot_rows, k)
    return planes


def _eliminated_panel(columns: Array, turns: Array, first: Array, blocks: Blocks) -> tuple[Array, Array]:
    """The columns after their steps, and for each row the step at which it was the pivot."""
    planes = to_planes(xp.concat([columns, turns[..., None, :]], axis=-2))
    for group in blocks.group_numbers:
        pivots: list[Array] = []
        for _ in range(blocks.steps):
            pivots.append(apply(ops.pivot_row, planes, *pivots))
        planes = apply(ops.eliminate_in_panel, planes, first, group, *pivots)
    panel = from_planes(planes, columns.shape[:-2])
    return panel[..., :-1, :], xp.real(panel[..., -1, :])


def _pivot_rows(x: Array, turns: Array, steps: Array) -> Array:
    """The rows of `x` that were the pivots of these steps."""
    rows = xp.sum(xp.where(turns[..., None, :] == steps[:, None], xp.arange(turns.shape[-1]), 0), axis=-1)
    return xp.take_along_axis(x, rows[..., None], axis=-2)


def _eliminated_by_panels(both: Array, blocks: Blocks, signed: bool) -> Array:
    """As `_eliminated`, with junk for zeros. Rows move only at the end, where the first may take their order's sign."""
    size = blocks.size

    def step(block: Array, state: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
        (both, turns), first = state, block * blocks.width
        panel, turns = _eliminated_panel(blocks.part(both, block, -1).mT, turns, first, blocks)
        steps = first + xp.arange(blocks.width)
        multiples = xp.where(turns[..., None, :] > steps[:, None], panel, 0)
        return (both + multiples.mT @ _pivot_rows(both, turns, steps), turns), panel

    turns, places = xp.full(both.shape[:-1], float(size), floating(both.dtype)), xp.arange(size)
    if blocks.count == 1:  # the right-hand sides are in the panel too, and come out in front
        panel, turns = _eliminated_panel(both.mT, turns, uniform(0), blocks)
        both = xp.roll(panel.mT, size, axis=-1)
    else:
        (both, turns), columns = blocks.run(step, (both, turns), both[..., :size])
        both = xp.concat([columns.mT, both[..., size:]], axis=-1)
    both = _pivot_rows(both, turns, places)
    if not signed:
        return both
    swaps = xp.sum((turns[..., None] > turns[..., None, :]) & (places[:, None] < places), axis=(-2, -1))
    return both * xp.where((places == 0) & (swaps[..., None] % 2 == 1), -1.0, 1.0)[..., None]


def _triangular_system(a: Array, b: Array | None = None, signed: bool = True) -> tuple[Array, Array]:
    """An upper triangle and right-hand sides. Its determinant is the same, or unless `signed` may be the negative."""
    n, sides = a.shape[-1], 0 if b is None else b.shape[-1]
    blocks = Blocks.of(a, _PIVOTS)
    if not (has_panels := blocks.count > 1 or waits_for_launches(a)):
        blocks = Blocks(1, n, 1)
    size, both = blocks.size, blocks.square(a)
    if b is not None:  # with whole quads in each row, so that every step loads four columns at once
        both = xp.concat([both, padded(b, size, sides + -(size + sides) % 4)], axis=-1)
    both = _eliminated_by_panels(both, blocks, signed) if has_panels else _eliminated(both)
    return both[..., :n, :n], both[..., :n, size : size + sides]


def _substituted(upper: Array, b: Array, singular: bool = False) -> Array:
    """The solution of a system of which only the upper triangle counts. `singular` is as for `ops.substitute`."""
    blocks, (n, sides) = Blocks.of(upper, _SUBSTITUTIONS), b.shape[-2:]
    upper, b = blocks.square(upper), padded(b, blocks.size, sides)

    def step(block: Array, rest: Array) -> tuple[Array, Array]:
        columns = blocks.part(upper, block, -1)
        corner, planes = blocks.part(columns, block, -2), to_planes(blocks.part(rest, block, -2))
        triangle = to_planes(corner)
        for group in reversed(blocks.group_numbers):
            planes = apply(ops.substitute, planes, triangle, group, blocks.steps, singular)
        x = from_planes(planes, b.shape[:-2])
        if singular:
            rest = xp.where(xp.any(diagonal_of(corner) == 0, axis=-1)[..., None, None], 0, rest)
        return rest - columns @ x, x

    x = blocks.run(step, b, b, reverse=True)[1]
    if singular:  # a pivot of 0 also clears the blocks that were solved before its own
        places = xp.arange(blocks.size)
        first_zero = xp.min(xp.where(diagonal_of(upper) == 0, places, blocks.size), axis=-1)
        x = xp.where(places[:, None] > first_zero[..., None, None], 0, x)
    return x[..., :n, :]


def _solve_upper_gradient(g: Array, x: Array, upper: Array, b: Array) -> tuple[Array, Array]:
    gradient = solve_upper(adjoint(upper)[..., ::-1, ::-1], g[..., ::-1, :])[..., ::-1, :]
    return -xp.triu(gradient @ adjoint(x)), gradient


@with_gradient(_solve_upper_gradient)
def solve_upper(upper: Array, b: Array) -> Array:
    return _substituted(upper, b)


def _solve_gradient(g: Array, x: Array, a: Array, b: Array) -> tuple[Array, Array]:
    gradient = _solve(adjoint(a), g)
    return -gradient @ adjoint(x), gradient


@with_gradient(_solve_gradient)
def _solve(a: Array, b: Array) -> Array:
    return _substituted(*_triangular_system(a, b, signed=False))


def solve(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The `x` for which `x1 @ x` is `x2`. A singular matrix gives infinities or NaN where NumPy raises.

    >>> np.asarray(ts.linalg.solve([[2, 0], [2, 4]], [2, 10])).tolist()
    [1.0, 2.0]
    """
    a, b = promote("solve", as_matrices("solve", x1, square=True), x2)
    if b.shape[-2:][:1] != a.shape[-1:]:
        raise ShapeError(f"solve: shapes {a.shape} and {b.shape} do not fit; the second needs {a.shape[-1]} rows")
    columns = b[:, None] if b.ndim == 1 else b
    batch = shapes.broadcast("solve", a.shape[:-2], columns.shape[:-2])
    x = _solve(*(xp.broadcast_to(side, (*batch, *side.shape[-2:])) for side in (a, columns)))
    return x[..., 0] if b.ndim == 1 else x


def inv(x: ArrayLike, /) -> Array:
    """The inverse of each matrix. A singular matrix gives infinities or NaN where NumPy raises.

    >>> np.asarray(ts.linalg.inv([[2, 0], [2, 4]])).tolist()
    [[0.5, 0.0], [-0.25, 0.25]]
    """
    a = as_matrices("inv", x, square=True)
    return _solve(a, identity(a, *a.shape[-2:]))


def _signed_logarithm(pivots: Array) -> tuple[Array, Array]:
    return xp.prod(xp.sign(pivots), axis=-1), xp.sum(xp.log(xp.abs(pivots)), axis=-1)


def _times_product(x: ArrayLike, pivots: Array) -> Array:
    """Through logarithms only where a partial product may have left the range of floats."""
    sign, logarithm = _signed_logarithm(pivots)
    most, least = (709, 2.0**-1022) if is_wide(pivots.dtype) else (88, 2.0**-126)
    direct, third = xp.prod(pivots, axis=-1), xp.exp(xp.minimum(logarithm / 3, most))  # finite, so that 0 stays 0
    is_normal = xp.isfinite(direct) & (xp.abs(direct) >= least)
    return xp.where(is_normal, x * direct, x * sign * third * third * third)


def _adjugate_gradient(g: Array, y: Array, a: Array) -> tuple[Array]:
    """A determinant is linear in each row. So its slope along `g` sums those of `a` with one row taken from `g`.

    That needs no inverse, which a singular matrix lacks and a nearly singular one cancels in.
    """
    rows = xp.arange(a.shape[-1])
    is_taken = rows[:, None, None] == rows[:, None]
    replaced = xp.where(is_taken, xp.matrix_transpose(g)[..., None, :, :], xp.conj(a)[..., None, :, :])
    return (xp.sum(xp.where(is_taken, 0, xp.matrix_transpose(_adjugate(replaced))), axis=-3),)


@with_gradient(_adjugate_gradient)
def _adjugate(a: Array) -> Array:
    """The determinant times the inverse. A zero pivot cancels between the two, so both leave it out."""
    upper, b = _triangular_system(a, identity(a, *a.shape[-2:]))
    pivots = diagonal_of(upper)[..., None, None, :]
    return _times_product(_substituted(upper, b, singular=True), xp.where(pivots == 0, 1, pivots))


@with_gradient(lambda g, y, a: (g[..., None, None] * adjoint(_adjugate(a)),))
def _det(a: Array) -> Array:
    return _times_product(1, diagonal_of(_triangular_system(a)[0]))


def det(x: ArrayLike, /) -> Array:
    """The determinant of each matrix.

    >>> float(ts.linalg.det([[1, 2], [4, 4]]))
    -4.0
    """
    return _det(as_matrices("det", x, square=True))


def _slogdet_gradient(g: tuple[Array, Array], y: tuple[Array, Array], a: Array) -> tuple[Array]:
    weight = g[1] + 1j * xp.imag(xp.conj(y[0]) * g[0]) if a.dtype.kind == "c" else g[1]
    return (weight[..., None, None] * adjoint(inv(a)),)


@with_gradient(_slogdet_gradient)
def _slogdet(a: Array) -> tuple[Array, Array]:
    return _signed_logarithm(diagonal_of(_triangular_system(a)[0]))


def slogdet(x: ArrayLike, /) -> SlogdetResult:
    """The sign of each determinant and the logarithm of its magnitude, which does not overflow.

    >>> [float(part) for part in ts.linalg.slogdet([[0, 1], [1, 0]])]
    [-1.0, 0.0]
    """
    return SlogdetResult(*_slogdet(as_matrices("slogdet", x, square=True)))


def matrix_power(x: ArrayLike, n: int, /) -> Array:
    """Each matrix to an integer power, by repeated squaring. A negative power is one of the inverse.

    >>> np.asarray(ts.linalg.matrix_power([[1, 1], [1, 0]], 10)).tolist()
    [[89, 55], [55, 34]]
    """
    a, n = as_stack("matrix_power", x, square=True), shapes.integer("matrix_power", "n", n)
    if n == 0:
        return identity(a, *a.shape[-2:])
    base = inv(a) if n < 0 else a
    result = base[...]
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result
