"""The functions that give views. NumPy's own work them out, from outlines."""

import inspect
from collections.abc import Callable
from numbers import Complex
from typing import Any

import numpy as np

from twinshade.numpy.arrays import ndarray, xp
from twinshade.numpy.operands import array_of, to_host, value, wrap

__all__ = [
    "array_split",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_arrays",
    "broadcast_to",
    "diagonal",
    "dsplit",
    "expand_dims",
    "flip",
    "fliplr",
    "flipud",
    "hsplit",
    "imag",
    "matrix_transpose",
    "may_share_memory",
    "moveaxis",
    "permute_dims",
    "ravel",
    "real",
    "reshape",
    "rollaxis",
    "rot90",
    "shares_memory",
    "split",
    "squeeze",
    "swapaxes",
    "transpose",
    "unstack",
    "vsplit",
]


def viewing(own: Any) -> Callable[..., Any]:
    """Ours, for a function that gives one or several views of its first argument and reads no element."""

    signature = inspect.signature(own)

    def function(*given: Any, **options: Any) -> Any:
        first, *args = given or [options.pop(next(iter(signature.parameters)))]
        a = array_of(first)
        found = own(a._outline, *to_host(args), **{name: to_host(x) for name, x in options.items()})
        if isinstance(found, np.generic):
            return a[()]
        return list(map(a._view, found)) if isinstance(found, list) else a._view(found)

    function.__name__, function.__doc__ = own.__name__, f"As NumPy's `{own.__name__}`."
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


def _at_least(own: Any) -> Callable[..., Any]:
    one = viewing(own)
    return lambda *arys: one(*arys) if len(arys) == 1 else tuple(map(one, arys))


atleast_1d, atleast_2d, atleast_3d = map(_at_least, (np.atleast_1d, np.atleast_2d, np.atleast_3d))
transpose, matrix_transpose, swapaxes = map(viewing, (np.transpose, np.matrix_transpose, np.swapaxes))
moveaxis, rollaxis, squeeze, expand_dims = map(viewing, (np.moveaxis, np.rollaxis, np.squeeze, np.expand_dims))
flip, fliplr, flipud, rot90 = map(viewing, (np.flip, np.fliplr, np.flipud, np.rot90))
diagonal, broadcast_to = map(viewing, (np.diagonal, np.broadcast_to))
split, array_split, hsplit, vsplit, dsplit = map(viewing, (np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit))
permute_dims = transpose


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Any, ...]:
    return tuple(moveaxis(x, axis, 0))


def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[ndarray, ...]:
    arrays = list(map(array_of, args))
    common = np.broadcast_shapes(*(x.shape for x in arrays))
    return tuple([x if x.shape == common else broadcast_to(x, common) for x in arrays])


def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> ndarray:
    a, shape = array_of(a), to_host(shape)
    if not copy:
        try:
            return a._view(a._outline.reshape(shape, order=order, copy=False))
        except ValueError:
            if copy is False:
                raise
    fresh = xp.array(a, order="F" if order == "F" or (order == "A" and a.flags.fnc) else "C")
    return fresh._view(fresh._outline.reshape(shape, order=order, copy=False))


def ravel(a: Any, order: Any = "C") -> ndarray:
    a = array_of(a)
    if order == "K":
        a = a.transpose(np.argsort([-abs(stride) for stride in a.strides], kind="stable"))
    elif order == "F" or (order == "A" and a.flags.fnc):
        a = a.T
    else:
        np.empty(0).ravel(order)  # refuses an unknown one
    return reshape(a, -1) if a.flags.c_contiguous else wrap(value(a).reshape(-1))


def real(val: Any) -> Any:
    return val.real if isinstance(val, Complex) else array_of(val).real


def imag(val: Any) -> Any:
    return val.imag if isinstance(val, Complex) else array_of(val).imag


def shares_memory(a: Any, b: Any, /, max_work: Any = -1) -> bool:
    is_one_memory = isinstance(a, ndarray) and isinstance(b, ndarray) and a._memory is b._memory
    if isinstance(a, ndarray) or isinstance(b, ndarray):
        return is_one_memory and np.shares_memory(a._outline, b._outline, max_work)
    return np.shares_memory(a, b, max_work)


def may_share_memory(a: Any, b: Any, /, max_work: Any = 0) -> bool:
    try:
        return shares_memory(a, b, max_work)
    except np.exceptions.TooHardError:
        return True
