"""Element-wise functions of complex arrays, as real maths on their planes, from which they get their gradients."""

import math
from collections.abc import Callable

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.functions.complexes import angle, by_plane, complex, conj


def _times(factor: Array, other: Array) -> Array:
    """A product in which an exact zero `factor` wins over infinity and NaN, so that the axes map to the axes."""
    return ts.where((factor == 0) & ~ts.isfinite(other), factor, factor * other)


def _turn_left(z: Array) -> Array:
    return complex(-z.imag, z.real)


def _turn_right(z: Array) -> Array:
    return complex(z.imag, -z.real)


def absolute(z: Array) -> Array:
    return ts.hypot(z.real, z.imag)


def sign(z: Array) -> Array:
    size = ts.where(z == 0, 1, absolute(z))
    return ts.where(z == 0, 0, by_plane(lambda plane: plane / size, z))


def multiply(a: Array, b: Array) -> Array:
    return complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def divide(a: Array, b: Array) -> Array:
    """Smith's method, which never squares the divisor's parts."""
    is_wide = abs(b.real) >= abs(b.imag)
    a, b = (ts.where(is_wide, z, _turn_right(z)) for z in (a, b))
    slope = b.imag / ts.where(b.real == 0, 1, b.real)
    size = b.real + b.imag * slope
    return complex((a.real + a.imag * slope) / size, (a.imag - a.real * slope) / size)


def sqrt(z: Array) -> Array:
    x, y = z.real, z.imag
    is_huge = ts.maximum(abs(x), abs(y)) > 1e30  # so that the sum below cannot overflow
    scaled = by_plane(lambda plane: plane * ts.where(is_huge, 0.125, 0.5), z)
    large = ts.sqrt(absolute(scaled) + abs(scaled.real)) * ts.where(is_huge, 2.0, 1.0)
    small = y / ts.where(large == 0, 1, 2 * large)
    root = ts.where(x < 0, complex(abs(small), ts.copysign(large, y)), complex(large, small))
    return ts.where(ts.isinf(y), complex(math.inf, y), root)


def _spun(z: Array, along: Array, across: Array) -> Array:
    """along × cos(y) + i across × sin(y), for z = x + iy. With no angle, an infinite x still decides the size."""
    cosine, sine = ts.cos(z.imag), ts.sin(z.imag)
    is_lost = ts.isnan(sine) & (ts.isinf(z.real) | (z.real == 0))
    real = ts.where(is_lost & ((along == 0) | ts.isinf(along)), along, along * cosine)
    return complex(real, ts.where(is_lost & (across == 0), across, _times(sine, across)))


def exp(z: Array) -> Array:
    size = ts.exp(z.real)
    return _spun(z, size, size)


def expm1(z: Array) -> Array:
    near = ts.expm1(z.real) * ts.cos(z.imag) - 2 * ts.sin(z.imag / 2) ** 2
    whole = exp(z)
    return complex(ts.where((abs(z.real) < 1) & (z != 0), near, whole.real - 1), whole.imag)


def log(z: Array) -> Array:
    return complex(ts.log(absolute(z)), angle(z))


def log_to_base(base: float) -> Callable[[Array], Array]:
    return lambda z: by_plane(lambda plane: plane / math.log(base), log(z))


def log1p(z: Array) -> Array:
    whole, is_near = log(complex(z.real + 1, z.imag)), absolute(z) < 0.5
    x, y = (ts.where(is_near, plane, 0) for plane in (z.real, z.imag))
    return complex(ts.where(is_near, ts.log1p(x * (2 + x) + y * y) / 2, whole.real), whole.imag)


def power(base: Array, exponent: Array) -> Array:
    vanishes = (base == 0) & (exponent.real > 0)
    return ts.where(exponent == 0, 1, ts.where(vanishes, 0, exp(exponent * log(base))))


def whole_power(z: Array, exponent: int) -> Array:
    if exponent < 0:
        return 1 / whole_power(z, -exponent)
    if exponent < 2:
        return z.copy() if exponent else ts.ones_like(z)
    even = whole_power(z * z, exponent // 2)
    return even * z if exponent % 2 else even


def sinh(z: Array) -> Array:
    return _spun(z, ts.sinh(z.real), ts.cosh(z.real))


def cosh(z: Array) -> Array:
    return _spun(z, ts.cosh(z.real), ts.sinh(z.real))


def tanh(z: Array) -> Array:
    t, u = ts.tanh(z.real), ts.tan(z.imag)
    u = ts.where(ts.isinf(z.real) & ts.isnan(u), 0, u)
    size = 1 + (t * u) ** 2
    flat = (1 / ts.cosh(z.real)) ** 2
    return complex(_times(t, (1 + u * u) / size), _times(u, flat / size))


def sin(z: Array) -> Array:
    return _turn_right(sinh(_turn_left(z)))


def cos(z: Array) -> Array:
    return cosh(_turn_left(z))


def tan(z: Array) -> Array:
    return _turn_right(tanh(_turn_left(z)))


# The inverse functions follow Kahan's "Branch cuts for complex elementary functions": products of
# two square roots cancel nowhere, and the sign of a zero picks the side of a cut.


def _roots(z: Array) -> tuple[Array, Array]:
    """√(1 - z) and √(1 + z)."""
    return sqrt(complex(1 - z.real, -z.imag)), sqrt(complex(1 + z.real, z.imag))


def _is_far(z: Array) -> Array:
    """Whether 1 is nothing beside z, which then may be infinite, or have a square that is."""
    return absolute(z) > 1e9


def _far_height(z: Array) -> Array:
    """The imaginary part of asin(z) for such a z."""
    return ts.copysign(ts.log(absolute(by_plane(lambda plane: plane / 2, z))) + math.log(4), z.imag)


def asin(z: Array) -> Array:
    below, above = _roots(z)
    near = complex(ts.atan2(z.real, (below * above).real), ts.asinh((conj(below) * above).imag))
    result = ts.where(_is_far(z), complex(ts.atan2(z.real, abs(z.imag)), _far_height(z)), near)
    return complex(ts.where(_is_bare_nan(z), z.real, result.real), result.imag)


def acos(z: Array) -> Array:
    below, above = _roots(z)
    near = complex(2 * ts.atan2(below.real, above.real), ts.asinh((conj(above) * below).imag))
    result = ts.where(_is_far(z), complex(abs(angle(z)), -_far_height(z)), near)
    return complex(ts.where(_is_bare_nan(z), math.pi / 2, result.real), result.imag)


def _is_bare_nan(z: Array) -> Array:
    """Whether z is somewhere on the imaginary axis, which is enough to know some real parts."""
    return (z.real == 0) & ts.isnan(z.imag)


def asinh(z: Array) -> Array:
    return _turn_right(asin(_turn_left(z)))


def acosh(z: Array) -> Array:
    turned = acos(z)
    return complex(abs(turned.imag), ts.copysign(turned.real, z.imag))


def atanh(z: Array) -> Array:
    side = ts.copysign(1, z.real)  # the function is odd, and its formula cancels on the left
    x, y = z.real * side, z.imag
    near = complex(side * ts.log1p(4 * x / ((1 - x) ** 2 + y * y)) / 4, ts.atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2)
    far = complex(ts.where(ts.isinf(z), side * 0, (1 / z).real), ts.sign(ts.copysign(1, y) + y) * (math.pi / 2))
    result = ts.where(_is_far(z), far, near)
    return complex(ts.where(_is_bare_nan(z), z.real, result.real), result.imag)


def atan(z: Array) -> Array:
    return _turn_right(atanh(_turn_left(z)))
