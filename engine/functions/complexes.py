"""Making complex arrays and taking them apart. Each is two planes of floats."""

import math
from collections.abc import Callable

from twinshade import functions as xp  # for the families that build on this one
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.handles import as_view
from twinshade.core.ops import apply
from twinshade.functions.promotion import cast, has_wide, promote
from twinshade.shared import shapes
from twinshade.shared.dtypes import FLOAT32, FLOAT64
from twinshade.shared.errors import DTypeError
from twinshade.shared.ops import views

__all__ = ["angle", "complex", "conj", "imag", "real"]


def complex(real: ArrayLike, imag: ArrayLike, /) -> Array:
    """The complex array with these real and imaginary parts, which broadcast. NumPy has no such function.

    >>> ts.complex([1, 2], 3)
    Array([1.+3.j, 2.+3.j], dtype=complex64)
    """
    dtype = FLOAT64 if has_wide((real, imag)) else FLOAT32
    given = [as_array(part, "complex", dtype) for part in (real, imag)]
    if any(part._imag is not None for part in given):
        raise DTypeError("complex: both parts must be real; write real + 1j * imag for complex ones")
    shape = shapes.broadcast("complex", *(part.shape for part in given))
    planes = [part if part.shape == shape else apply(views.broadcast_to, part, shape) for part in given]
    return Array(*(cast(plane, dtype)._node for plane in planes))


def real(x: ArrayLike, /) -> Array:
    """The real part.

    >>> ts.real([1 + 2j])
    Array([1.], dtype=float32)
    """
    x = as_array(x, "real")
    x._read()
    return as_view(x, Array(x._node))


def imag(x: ArrayLike, /) -> Array:
    """The imaginary part, which is zero for a real array.

    >>> ts.imag([1 + 2j])
    Array([2.], dtype=float32)
    """
    x = as_array(x, "imag")
    x._read()
    return xp.zeros_like(x) if x._imag is None else as_view(x, Array(x._imag))


def conj(x: ArrayLike, /) -> Array:
    """The complex conjugate.

    >>> ts.conj([1 + 2j])
    Array([1.-2.j], dtype=complex64)
    """
    x = as_array(x, "conj")
    return complex(x.real, -x.imag) if x.dtype.kind == "c" else x.copy()


def angle(z: ArrayLike, deg: bool = False) -> Array:
    """The argument of a complex number, between -π and π, or in degrees.

    >>> ts.angle([1j, -1], deg=True).round(3)
    Array([ 90., 180.], dtype=float32)
    """
    (z,) = promote("angle", z, inexact=True)
    radians = xp.atan2(z.imag, z.real)
    return radians * (180 / math.pi) if deg else radians


def by_plane(function: Callable[[Array], Array], z: Array) -> Array:
    return complex(function(z.real), function(z.imag))
