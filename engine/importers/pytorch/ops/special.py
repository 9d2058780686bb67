"""Special functions, from their series, recurrences and integrals."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.pytorch.lowering import lower_all, lowers
from twinshade.importers.values import known

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66)  # B2, B4 and so on
_SHIFT = 6  # steps of a recurrence, after which the asymptotic series in those is exact in float32
_NODES = 64  # of the trapezoid rule, which converges geometrically on the integrands here


def _is_pole(x: Array) -> Array:
    return (x <= 0) & (x == ts.floor(x))


def _reduced_angle(x: Array) -> Array:
    return ts.pi * (x - ts.round(x))


@lowers("lgamma", "promoted")
def log_gamma(x: Array) -> Array:
    """Stirling's series, and the reflection formula for negative arguments."""
    y = ts.where(x < 0, 1 - x, x)
    is_small = y < _SHIFT
    z = ts.where(is_small, y + _SHIFT, y)
    tail = sum(b / (2 * k * (2 * k - 1)) / z ** (2 * k - 1) for k, b in enumerate(_BERNOULLI[:3], 1))
    rising = math.prod(ts.where(is_small, y + k, 1) for k in range(_SHIFT))
    right = (z - 0.5) * ts.log(z) - z + math.log(2 * math.pi) / 2 + tail - ts.log(rising)
    left = ts.log(ts.pi / abs(ts.sin(_reduced_angle(ts.where(x < 0, x, 0.5))))) - right
    return ts.where(_is_pole(x) | ts.isinf(x), ts.inf, ts.where(x < 0, left, right))


@lowers("digamma", "promoted")
def digamma(x: Array) -> Array:
    y = ts.where(x < 0, 1 - x, x)
    z = y + _SHIFT
    tail = sum(b / (2 * k) / z ** (2 * k) for k, b in enumerate(_BERNOULLI[:3], 1))
    right = ts.log(z) - 0.5 / z - tail - sum(1 / (y + k) for k in range(_SHIFT))
    left = ts.where(_is_pole(x), ts.nan, right - ts.pi / ts.tan(_reduced_angle(ts.where(x < 0, x, 0.25))))
    return ts.where(x < 0, left, right)


@lowers("special_zeta", "promoted")
def zeta(s: Any, q: Any) -> Array:
    """Hurwitz's, by the Euler-Maclaurin formula. A negative `q` is first stepped up, for at most `_NODES` steps."""
    s, q = ts.broadcast_arrays(ts.asarray(s, ts.float32), ts.asarray(q, ts.float32))
    z = q + _NODES
    total = ts.sum((q[..., None] + ts.arange(_NODES)) ** -s[..., None], axis=-1) + z ** (1 - s) / (s - 1) + z**-s / 2
    term = s * z ** (-s - 1)
    for k, b in enumerate(_BERNOULLI, 1):
        total, term = total + b / math.factorial(2 * k) * term, term * (s + 2 * k - 1) * (s + 2 * k) / (z * z)
    is_undefined = (s < 1) | (z < _SHIFT) | ((q <= 0) & ~_is_pole(q) & (s != ts.floor(s)))
    return ts.where(s == 1, ts.inf, ts.where(is_undefined, ts.nan, ts.where(_is_pole(q), ts.inf, total)))


@lowers("polygamma", "promoted")
def polygamma(n: int, x: Array) -> Array:
    return (-1) ** (n + 1) * float(math.factorial(n)) * zeta(n + 1, x) if n else digamma(x)


def _scaled_tail(x: Array) -> Array:
    """`exp(x * x) * erfc(x)` where `x` is not negative. Beyond 1 it is Laplace's continued fraction."""
    near, far = ts.minimum(x, 1.0), ts.maximum(x, 1.0)
    fraction = far
    for k in range(40, 0, -1):
        fraction = far + k / 2 / fraction
    return ts.where(x < 1, ts.exp(near * near) * (1 - ts.erf(near)), 1 / math.sqrt(math.pi) / fraction)


@lowers("erfc", "promoted")
def erfc(x: Array) -> Array:
    return ts.where(x < 1, 1 - ts.erf(x), ts.exp(-x * x) * _scaled_tail(ts.maximum(x, 1.0)))


@lowers("special_erfcx", "promoted")
def erfcx(x: Array) -> Array:
    return ts.where(x < 0, ts.exp(x * x) * (1 - ts.erf(x)), _scaled_tail(abs(x)))


def _inverse_tail(p: Array) -> Array:
    """The `x` whose `erfc` is `p`, which is at most 1, by Newton's method on the logarithms."""
    goal = ts.log(p)
    x = ts.sqrt(ts.maximum(-goal - 0.5 * ts.log1p(-ts.pi * goal), 0))
    for _ in range(4):
        scaled = _scaled_tail(x)
        x = x + (ts.log(scaled) - x * x - goal) * scaled * (math.sqrt(math.pi) / 2)
    return ts.where(p == 0, ts.inf, x)


@lowers("erfinv", "promoted")
def erfinv(y: Array) -> Array:
    near = y * (math.sqrt(math.pi) / 2)
    for _ in range(3):
        near = near - (ts.erf(near) - y) * ts.exp(near * near) * (math.sqrt(math.pi) / 2)
    return ts.where(abs(y) < 0.5, near, ts.sign(y) * _inverse_tail(1 - abs(y)))


@lowers("special_ndtri", "promoted")
def normal_quantile(p: Array) -> Array:
    return math.sqrt(2) * ts.sign(p - 0.5) * _inverse_tail(2 * ts.minimum(p, 1 - p))


def _midpoints(end: Any) -> Array:
    return (ts.arange(_NODES) + 0.5) / _NODES * end


def _scaled_i(order: int, x: Array) -> Array:
    """The modified Bessel function of the first kind times `exp(-|x|)`, from the part of its integral that counts."""
    size = abs(x)[..., None]
    end = ts.minimum(ts.pi, 10 * ts.rsqrt(size))
    t = _midpoints(end)
    weight = x[..., None] * ts.square(ts.sin(t)) if order else 1
    return ts.mean(ts.exp(-2 * size * ts.square(ts.sin(t / 2))) * weight * end, axis=-1) / ts.pi


def _scaled_k(order: int, x: Array) -> Array:
    """That of the second kind times `exp(x)`, likewise."""
    end = 2 * ts.asinh(ts.sqrt(12 / x[..., None]))
    t = _midpoints(end)
    y = ts.mean(ts.exp(-2 * x[..., None] * ts.square(ts.sinh(t / 2))) * ts.cosh(order * t) * end, axis=-1)
    return ts.where(x == 0, ts.inf, y)


def _bessel_j(order: int, x: Array) -> Array:
    """Bessel's integral, and far out Hankel's expansion."""
    t, size = _midpoints(ts.pi), abs(x)
    near = ts.mean(ts.cos(order * t - x[..., None] * ts.sin(t)), axis=-1)
    mu, z, phase = 4 * order**2, 8 * size, size - (2 * order + 1) * ts.pi / 4
    p, q = 1 - (mu - 1) * (mu - 9) / (2 * z * z), (mu - 1) / z
    far = ts.sqrt(2 / ts.pi / size) * (p * ts.cos(phase) - q * ts.sin(phase)) * ts.sign(x) ** order
    return ts.where(size < _NODES, near, far)


def _polynomial(first: Callable[[Array], Any], step: Callable[..., Array], x: Any, n: Any) -> Array:
    """Of a family in which `step(k, x, p, before)` follows the `k`th, `p`. The greatest degree is read."""
    x, n = ts.broadcast_arrays(ts.asarray(x, ts.float32), ts.asarray(n).astype(ts.int32))

    def advance(k: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        before, p = pair
        return ts.where(k < n, p, before), ts.where(k < n, step(k, x, p, before), p)

    most = int(known(ts.max(n))) if n.size else 0
    p = ts.fori_loop(1, max(most, 1), advance, (ts.ones_like(x), first(x)))[1]
    return ts.where(n < 0, 0, ts.where(n == 0, 1, p))


def _chebyshev(slope: int, offset: int, is_shifted: bool, x: Any, n: Any) -> Array:
    return _polynomial(
        lambda x: slope * x + offset, lambda k, x, p, q: 2 * x * p - q, 2 * x - 1 if is_shifted else x, n
    )


_CHEBYSHEV = {"t": (1, 0), "u": (2, 0), "v": (2, -1), "w": (2, 1)}  # each kind's polynomial of degree 1, as a line
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "i0 special_modified_bessel_i0": lambda x: _scaled_i(0, x) * ts.exp(abs(x)),
    "special_i1 special_modified_bessel_i1": lambda x: _scaled_i(1, x) * ts.exp(abs(x)),
    "special_i0e": partial(_scaled_i, 0),
    "special_i1e": partial(_scaled_i, 1),
    "special_modified_bessel_k0": lambda x: _scaled_k(0, x) * ts.exp(-x),
    "special_modified_bessel_k1": lambda x: _scaled_k(1, x) * ts.exp(-x),
    "special_scaled_modified_bessel_k0": partial(_scaled_k, 0),
    "special_scaled_modified_bessel_k1": partial(_scaled_k, 1),
    "special_bessel_j0": partial(_bessel_j, 0),
    "special_bessel_j1": partial(_bessel_j, 1),
    "special_spherical_bessel_j0": lambda x: ts.where(ts.isinf(x), 0, ts.sinc(x / ts.pi)),
    "special_hermite_polynomial_h": partial(_polynomial, lambda x: 2 * x, lambda k, x, p, q: 2 * (x * p - k * q)),
    "special_hermite_polynomial_he": partial(_polynomial, lambda x: x, lambda k, x, p, q: x * p - k * q),
    "special_laguerre_polynomial_l": partial(
        _polynomial, lambda x: 1 - x, lambda k, x, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1)
    ),
    "special_legendre_polynomial_p": partial(
        _polynomial, lambda x: x, lambda k, x, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1)
    ),
    **{
        f"special_{'shifted_' * is_shifted}chebyshev_polynomial_{kind}": partial(_chebyshev, *line, is_shifted)
        for kind, line in _CHEBYSHEV.items()
        for is_shifted in (False, True)
    },
}
lower_all(_FUNCTIONS, "promoted")
