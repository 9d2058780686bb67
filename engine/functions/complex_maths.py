"""Element-wise functions of complex arrays, as real maths on their planes."""

import math
from collections.abc import Callable

from twinshade import functions as xp  # for the families that build on this one
from twinshade.core.arrays import Array
from twinshade.functions import bounding, comparisons, creation, logic
from twinshade.functions.complexes import angle, by_plane, complex, conj
from twinshade.functions.holomorphic import holomorphic
from twinshade.shared.dtypes import is_wide


def _times(factor: Array, other: Array) -> Array:
    """A product in which an exact zero `factor` wins over infinity and NaN, so that the axes map to the axes."""
    return logic.where((factor == 0) & ~comparisons.isfinite(other), factor, factor * other)


def _turn_left(z: Array) -> Array:
    return complex(-z.imag, z.real)


def _turn_right(z: Array) -> Array:
    return complex(z.imag, -z.real)


def absolute(z: Array) -> Array:
    return xp.hypot(z.real, z.imag)


def sign(z: Array) -> Array:
    size = logic.where(z == 0, 1, absolute(z))
    return logic.where(z == 0, 0, by_plane(lambda plane: plane / size, z))


def multiply(a: Array, b: Array) -> Array:
    return complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def divide(a: Array, b: Array) -> Array:
    """Smith's method, which never squares the divisor's parts."""
    is_flat = abs(b.real) >= abs(b.imag)
    a, b = (logic.where(is_flat, z, _turn_right(z)) for z in (a, b))
    slope = b.imag / logic.where(b.real == 0, 1, b.real)
    size = b.real + b.imag * slope
    return complex((a.real + a.imag * slope) / size, (a.imag - a.real * slope) / size)


@holomorphic(lambda w, z: 0.5 / w)
def sqrt(z: Array) -> Array:
    x, y = z.real, z.imag
    is_huge = bounding.maximum(abs(x), abs(y)) > 1e30  # so that the sum below cannot overflow
    scaled = by_plane(lambda plane: plane * logic.where(is_huge, 0.125, 0.5), z)
    large = xp.sqrt(absolute(scaled) + abs(scaled.real)) * logic.where(is_huge, 2.0, 1.0)
    small = y / logic.where(large == 0, 1, 2 * large)
    root = logic.where(x < 0, complex(abs(small), xp.copysign(large, y)), complex(large, small))
    return logic.where(comparisons.isinf(y), complex(math.inf, y), root)


def _spun(z: Array, along: Array, across: Array) -> Array:
    """along × cos(y) + i across × sin(y), for z = x + iy. With no angle, an infinite x still decides the size."""
    cosine, sine = xp.cos(z.imag), xp.sin(z.imag)
    is_lost = ~comparisons.isfinite(z.imag) & (comparisons.isinf(z.real) | (z.real == 0))
    real = logic.where(is_lost & ((along == 0) | comparisons.isinf(along)), along, along * cosine)
    return complex(real, logic.where(is_lost & (across == 0), across, _times(sine, across)))


@holomorphic(lambda w, z: w)
def exp(z: Array) -> Array:
    size = xp.exp(z.real)
    return _spun(z, size, size)


@holomorphic(lambda w, z: exp(z))
def expm1(z: Array) -> Array:
    near = xp.expm1(z.real) * xp.cos(z.imag) - 2 * xp.sin(z.imag / 2) ** 2
    whole = exp(z)
    return complex(logic.where((abs(z.real) < 1) & (z != 0), near, whole.real - 1), whole.imag)


@holomorphic(lambda w, z: 1 / z)
def log(z: Array) -> Array:
    return complex(xp.log(absolute(z)), angle(z))


def log_to_base(base: float) -> Callable[[Array], Array]:
    return lambda z: by_plane(lambda plane: plane / math.log(base), log(z))


@holomorphic(lambda w, z: 1 / (1 + z))
def log1p(z: Array) -> Array:
    x, y = z.real, z.imag
    whole = log(complex(x + 1, y))
    return complex(logic.where(absolute(z) < 0.5, xp.log1p(x * (2 + x) + y * y) / 2, whole.real), whole.imag)


@holomorphic(
    lambda w, a, b: b * power(a, logic.where((b == 0) & (a == 0), 1, b - 1)),
    lambda w, a, b: w * log(logic.where(a == 0, 1, a)),
)
def power(base: Array, exponent: Array) -> Array:
    vanishes = (base == 0) & (exponent.real > 0)
    return logic.where(exponent == 0, 1, logic.where(vanishes, 0, exp(exponent * log(base))))


def whole_power(z: Array, exponent: int) -> Array:
    if exponent < 0:
        return 1 / whole_power(z, -exponent)
    if exponent < 2:
        return z.copy() if exponent else creation.ones_like(z)
    even = whole_power(z * z, exponent // 2)
    return even * z if exponent % 2 else even


@holomorphic(lambda w, z: cosh(z))
def sinh(z: Array) -> Array:
    return _spun(z, xp.sinh(z.real), xp.cosh(z.real))


@holomorphic(lambda w, z: sinh(z))
def cosh(z: Array) -> Array:
    return _spun(z, xp.cosh(z.real), xp.sinh(z.real))


def _tanh_slope(w: Array, z: Array) -> Array:
    """1 / cosh², from an exponential that cannot overflow."""
    small = exp(logic.where(z.real < 0, z, -z))
    return whole_power(2 * small / (1 + small * small), 2)


@holomorphic(_tanh_slope)
def tanh(z: Array) -> Array:
    t, u = xp.tanh(z.real), xp.tan(z.imag)
    u = logic.where(comparisons.isinf(z.real) & comparisons.isnan(u), 0, u)
    size = 1 + (t * u) ** 2
    flat = (1 / xp.cosh(z.real)) ** 2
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
    return absolute(z) > (1e18 if is_wide(z.dtype) else 1e9)


def _far_height(z: Array) -> Array:
    """The imaginary part of asin(z) for such a z."""
    return xp.copysign(xp.log(absolute(by_plane(lambda plane: plane / 2, z))) + math.log(4), z.imag)


def _asin_slope(w: Array, z: Array) -> Array:
    below, above = _roots(z)
    return 1 / below / above


@holomorphic(_asin_slope)
def asin(z: Array) -> Array:
    below, above = _roots(z)
    near = complex(xp.atan2(z.real, (below * above).real), xp.asinh((conj(below) * above).imag))
    result = logic.where(_is_far(z), complex(xp.atan2(z.real, abs(z.imag)), _far_height(z)), near)
    return complex(logic.where(_is_bare_nan(z), z.real, result.real), result.imag)


@holomorphic(lambda w, z: -_asin_slope(w, z))
def acos(z: Array) -> Array:
    below, above = _roots(z)
    near = complex(2 * xp.atan2(below.real, above.real), xp.asinh((conj(above) * below).imag))
    result = logic.where(_is_far(z), complex(abs(angle(z)), -_far_height(z)), near)
    return complex(logic.where(_is_bare_nan(z), math.pi / 2, result.real), result.imag)


def _is_bare_nan(z: Array) -> Array:
    """Whether z is somewhere on the imaginary axis, which is enough to know some real parts."""
    return (z.real == 0) & comparisons.isnan(z.imag)


def asinh(z: Array) -> Array:
    return _turn_right(asin(_turn_left(z)))


@holomorphic(lambda w, z: 1 / sqrt(complex(z.real - 1, z.imag)) / sqrt(complex(z.real + 1, z.imag)))
def acosh(z: Array) -> Array:
    turned = acos(z)
    return complex(abs(turned.imag), xp.copysign(turned.real, z.imag))


@holomorphic(lambda w, z: 1 / (1 - z) / (1 + z))
def atanh(z: Array) -> Array:
    side = xp.copysign(1, z.real)  # the function is odd, and its formula cancels on the left
    x, y = z.real * side, z.imag
    near = complex(
        side * xp.log1p(4 * x / ((1 - x) ** 2 + y * y)) / 4,
        xp.atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2,
    )
    far = complex(
        logic.where(comparisons.isinf(z), side * 0, (1 / z).real),
        xp.sign(xp.copysign(1, y) + y) * (math.pi / 2),
    )
    result = logic.where(_is_far(z), far, near)
    return complex(logic.where(_is_bare_nan(z), z.real, result.real), result.imag)


def atan(z: Array) -> Array:
    return _turn_right(atanh(_turn_left(z)))
