"""Linear algebra. Where NumPy raises `LinAlgError` for a matrix's values, one flag is read back to do the same."""

import math
import operator
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.numpy.arrays import ndarray, xp
from twinshade.numpy.hosted import host_step
from twinshade.numpy.naming import name_functions
from twinshade.numpy.operands import (
    UNSET,
    array_of,
    axes_of,
    common,
    floating,
    refuse,
    require,
    result,
    tiny,
    wrap,
)
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "vecdot",
    "vector_norm",
]


def _floats(*operands: Any) -> list[Array]:
    given = list(map(floating, operands))
    if any(x.dtype == np.float16 for x in given):
        raise DTypeError("array type float16 is unsupported in linalg")
    return common(*given)


def _matrices(a: Any, square: bool = True) -> ndarray:
    a = array_of(a)
    if a.ndim < 2:
        raise LinAlgError(f"{a.ndim}-dimensional array given. Array must be at least two-dimensional")
    if square and a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return a


def _stack(a: Any, square: bool = True) -> Array:
    return _floats(_matrices(a, square))[0]


def _results(found: Any) -> Any:
    return result(found) if type(found) is Array else type(found)(*map(result, found))


# A factorization is hundreds of ops, and its flag is read at once. So it is replayed, at no cost for each op.
@ts.jit
def _solution(a: Array, b: Array | None) -> tuple[Array, Array]:
    x = ts.linalg.inv(a) if b is None else ts.linalg.solve(a, b)
    return x, ts.all(ts.isfinite(x))


@ts.jit
def _factor(a: Array, upper: bool) -> tuple[Array, Array]:
    factor = ts.linalg.cholesky(a, upper=upper)
    has_nan = ts.any(ts.isnan(ts.triu(a) if upper else ts.tril(a)), (-2, -1))  # which NumPy passes on
    return factor, ts.all(ts.all(ts.linalg.diagonal(factor).real > 0, -1) | has_nan)


def _solved(a: Array, b: Array | None = None) -> ndarray:
    """A zero pivot makes the solution of finite equations infinite, and only then is the determinant looked at."""
    x, is_finite = _solution(a, b)
    if x._node.abstract or not is_finite:
        require(is_finite | ts.all(ts.linalg.slogdet(a).sign != 0), LinAlgError, "Singular matrix")
    return wrap(x)


def solve(a: Any, b: Any) -> ndarray:
    return _solved(*_floats(_matrices(a), b))


def inv(a: Any) -> ndarray:
    return _solved(_stack(a))


def cholesky(a: Any, /, *, upper: bool = False) -> ndarray:
    factor, is_definite = _factor(_stack(a), bool(upper))
    require(is_definite, LinAlgError, "Matrix is not positive definite")
    return wrap(factor)


def det(a: Any) -> Any:
    return result(ts.linalg.det(_stack(a)))


def slogdet(a: Any) -> Any:
    return _results(ts.linalg.slogdet(_stack(a)))


def qr(a: Any, mode: str = "reduced") -> Any:
    refuse("qr", mode=mode == "raw")
    return _results(ts.linalg.qr(_stack(a, square=False), mode))


def eigh(a: Any, UPLO: str = "L") -> Any:
    return _results(ts.linalg.eigh(_stack(a), UPLO.upper()))


def eigvalsh(a: Any, UPLO: str = "L") -> ndarray:
    return wrap(ts.linalg.eigvalsh(_stack(a), UPLO.upper()))


eig, eigvals = host_step(np.linalg.eig), host_step(np.linalg.eigvals)


def _without_nan(a: Any, hermitian: bool = False) -> Array:
    x = _stack(a, square=hermitian)
    if hermitian:  # only the lower triangle is read
        x = ts.tril(x) + ts.conj(ts.tril(x, -1)).mT
    require(~ts.isnan(x), LinAlgError, "SVD did not converge")
    return x


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    return _results(ts.linalg.svd(_without_nan(a, hermitian), full_matrices, compute_uv))


def svdvals(x: Any, /) -> ndarray:
    return svd(x, compute_uv=False)


def _epsilons(a: Array) -> Any:
    return max(a.shape[-2:]) * np.finfo(a.dtype.type).eps


def _reciprocals(values: ndarray, rtol: Any) -> ndarray:
    """Of the singular values that count. The others give 0."""
    return xp.where(values > array_of(rtol)[..., None] * values.max(-1, keepdims=True, initial=0), 1 / values, 0)


def _in_double(a: Array) -> ndarray:
    """NumPy's precision, for what decides a rank by a cutoff that float32's own rounding would pass."""
    return wrap(a).astype(np.result_type(a.dtype.type, float), copy=False)


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = UNSET) -> ndarray:
    if rcond is not None and rtol is not UNSET:
        raise ArgumentError("`rtol` and `rcond` can't be both set.")
    a = wrap(given := _stack(a, square=hermitian))
    u, values, vh = svd(_in_double(given), False, hermitian=hermitian)
    if rcond is None:
        rcond = 1e-15 if rtol is UNSET else _epsilons(given) if rtol is None else rtol
    return (vh.mT.conj() @ (_reciprocals(values, rcond)[..., None] * u.mT.conj())).astype(a.dtype, copy=False)


def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    a, b = _floats(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(f"Incompatible dimensions, {a.shape} and {b.shape}")
    require(ts.isfinite(a), LinAlgError, "SVD did not converge in Linear Least Squares")
    x, residuals, rank, values = map(result, ts.linalg.lstsq(_in_double(a)._held(), b, rcond))
    x = x.astype(a.dtype.type, copy=False)
    residuals, values = (part.astype(np.finfo(x.dtype).dtype, copy=False) for part in (residuals, values))
    return x, residuals if residuals.size and rank == a.shape[1] else residuals[:0], rank, values


def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    if tol is not None and rtol is not None:
        raise ArgumentError("`tol` and `rtol` can't be both set.")
    if (a := array_of(A)).ndim < 2:
        return int(a.any())
    values = svd(_in_double(given := _stack(a, square=hermitian)), compute_uv=False, hermitian=hermitian)
    if tol is None:
        tol = values.max(-1, initial=0) * (_epsilons(given) if rtol is None else array_of(rtol))
    return xp.count_nonzero(values > array_of(tol)[..., None], -1)


def matrix_power(a: Any, n: int) -> ndarray:
    a, n = _matrices(a), operator.index(n)
    if n == 0:
        return xp.full(a.shape, xp.eye(a.shape[-1], dtype=a.dtype))
    found = base = inv(a) if n < 0 else a
    for bit in f"{abs(n):b}"[1:]:
        found = found @ found @ base if bit == "1" else found @ found
    return found


def _vector_norm(x: ndarray, ord: Any, axis: Any) -> Any:
    sizes = abs(x)
    if ord is None or ord == 2:
        return xp.sqrt((x.real**2 + x.imag**2 if x.dtype.kind == "c" else x * x).sum(axis))
    if ord in (math.inf, -math.inf):
        return sizes.max(axis, initial=0) if ord > 0 else sizes.min(axis)
    if ord in (0, 1):
        return (sizes if ord else x != 0).sum(axis, sizes.dtype)
    return (sizes ** float(ord)).sum(axis) ** (1 / float(ord))


def _matrix_norm(x: ndarray, ord: Any) -> Any:
    if ord in (None, "fro", "f"):
        return _vector_norm(x, 2, (-2, -1))
    sizes = svdvals(x) if ord in (2, -2, "nuc") else abs(x).sum(-2 if ord in (1, -1) else -1)
    return sizes.sum(-1) if ord == "nuc" else sizes.max(-1, initial=0) if ord > 0 else sizes.min(-1)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    np.linalg.norm(tiny(x := floating(x)), ord, axis)
    axes = axes_of(x, axis)
    found = _matrix_norm(xp.moveaxis(x, axes, (-2, -1)), ord) if len(axes) == 2 else _vector_norm(x, ord, axes)
    return result(xp.expand_dims(found, axes)) if keepdims else found


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    np.linalg.vector_norm(tiny(x := floating(x)), axis=axis, ord=ord)
    axes = axes_of(x, axis)
    found = _vector_norm(x, ord, axes)
    return result(xp.expand_dims(found, axes)) if keepdims else found


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


def cond(x: Any, p: Any = None) -> Any:
    x = array_of(x)
    if not math.prod(x.shape[-2:]):
        raise LinAlgError("cond is not defined on empty arrays")
    if p in (None, 2, -2):
        values = svdvals(x)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        ratio = matrix_norm(x, ord=p) * matrix_norm(ts.linalg.inv(_stack(x)), ord=p)
    return result(xp.where(xp.isnan(ratio) & ~xp.isnan(x).any((-2, -1)), math.inf, ratio))


def multi_dot(arrays: Sequence[Any], *, out: Any = None) -> Any:
    """In the order that takes the fewest multiplications."""
    given = list(map(array_of, arrays))
    if len(given) < 3:
        if len(given) < 2:
            raise ArgumentError("Expecting at least two arrays.")
        return xp.dot(*given, out)
    np.linalg.multi_dot(list(map(tiny, given)))
    sizes = [len(given[0]) if given[0].ndim == 2 else 1, *map(len, given[1:]), math.prod(given[-1].shape[1:])]

    @cache
    def best(i: int, j: int) -> tuple[int, int]:
        """The cost of the product from `i` to before `j`, and where it is cut."""
        cuts = ((best(i, k)[0] + best(k, j)[0] + sizes[i] * sizes[k] * sizes[j], k) for k in range(i + 1, j))
        return min(cuts, default=(0, i))

    def product(i: int, j: int) -> ndarray:
        return given[i] if j == i + 1 else xp.dot(product(i, best(i, j)[1]), product(best(i, j)[1], j))

    return result(product(0, len(given)), out, "no")


def tensorinv(a: Any, ind: int = 2) -> ndarray:
    if ind <= 0:
        raise ArgumentError("Invalid ind argument.")
    shape = np.shape(a)
    return inv(xp.reshape(a, (math.prod(shape[:ind]), math.prod(shape[ind:])))).reshape(shape[ind:] + shape[:ind])


def tensorsolve(a: Any, b: Any, axes: Any = None) -> ndarray:
    a, b = array_of(a) if axes is None else xp.moveaxis(a, axes, range(-len(axes), 0)), array_of(b)
    shape = a.shape[b.ndim :]
    if a.size != math.prod(shape) ** 2:
        raise LinAlgError("Input arrays must satisfy the requirement prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim])")
    return solve(a.reshape(math.prod(shape), math.prod(shape)), b.ravel()).reshape(shape)


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> ndarray:
    if np.shape(x1)[axis] != 3 or np.shape(x2)[axis] != 3:
        raise ShapeError("cross: both inputs must be (arrays of) 3-dimensional vectors")
    return xp.cross(x1, x2, axis=axis)


def outer(x1: Any, x2: Any, /) -> ndarray:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ShapeError("outer: Input arrays must be one-dimensional")
    return xp.outer(x1, x2)


def diagonal(x: Any, /, *, offset: int = 0) -> ndarray:
    return xp.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return xp.trace(x, offset, -2, -1, dtype)


def matmul(x1: Any, x2: Any, /) -> Any:
    return xp.matmul(x1, x2)


def matrix_transpose(x: Any, /) -> ndarray:
    return xp.matrix_transpose(x)


def tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> ndarray:
    return xp.tensordot(x1, x2, axes)


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    return xp.vecdot(x1, x2, axis=axis)


name_functions(globals())
