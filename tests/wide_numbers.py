"""Hard 64-bit inputs, and comparisons with NumPy in units of the last place."""

import numpy as np
import pytest

import twinshade as ts
from twinshade.core import trees
from twinshade.core.arrays import as_exact as wide
from twinshade.runtime.choice import current_choice
from twinshade.testing.cases import family_cases
from twinshade.testing.compare import compare

EDGES = [0, 5e-324, 3e-320, 2.2250738585072014e-308, 1e-300, 2**-54, 0.5, 1 - 2**-53, 1, 1 + 2**-52, 1.5, 2, 2.5, 3, 10]
EDGES += [np.pi, 709.7, 710.3, 745, 2**52 - 0.5, 2**52 + 1, 2**53, 1e22, 1.7976931348623157e308, np.inf, np.nan]


def float_pairs(rng):
    """Every two edges, any bits at all, and numbers near each other."""
    edges = np.concatenate([EDGES, np.negative(EDGES)])
    bits, usual = rng.integers(0, 2**64, (2, 4000), np.uint64).view(float), rng.standard_normal((2, 4000))
    near = usual[0] * [[1], [-1]] * (1 + usual * 2.0 ** rng.integers(-53, 0, 4000))
    short = rng.integers(-(2**27), 2**27, (2, 4000)) * 2.0 ** rng.integers(-560, 30, (2, 4000))  # for ties
    return np.concatenate([np.reshape(np.meshgrid(edges, edges), (2, -1)), bits, usual * 9, near, short], 1)


def ulps(got, want):
    """NaN equals NaN, and a zero must have its sign."""
    got = np.asarray(got)
    assert got.dtype == want.dtype
    a, b = (x.view(f"i{x.itemsize}").astype(object) for x in (got, want))
    return np.where(np.isnan(got) & np.isnan(want), 0, abs(a - b)) if got.dtype.kind == "f" else abs(a - b)


def check(name, args, most, reference=None):
    with np.errstate(all="ignore"):
        want = (reference or getattr(np, name))(*args)
    got = np.asarray((getattr(ts, name) if isinstance(name, str) else name)(*map(wide, args)))
    worst = np.argmax(errors := ulps(got, want))
    assert errors[worst] <= most, f"{name}{[x[worst] for x in args]} is {got[worst]!r}, not {want[worst]!r}"


def flushes_subnormals():
    """A device's own float64 may, as `docs/wide.md` says. Pairs and cpu may not."""
    device = current_choice().runtime().device
    is_native = device.info.backend == "webgpu" and device.target.capabilities.wide
    return is_native and not (wide(np.array([5e-324])) + wide(np.zeros(1))).item()


def is_subnormal(x):
    return (x != 0) & (abs(x) <= np.finfo(float).tiny)


def check_elementary(name, rng):
    x = np.concatenate([float_pairs(rng), rng.uniform(-1, 1, (2, 4000)), rng.uniform(-745, 745, (2, 4000))], 1)
    if name == "power":  # the results that need the most of the logarithm
        base = 1 + rng.uniform(-0.5, 1, 4000) * 2.0 ** -rng.choice([0, 0, 9, 40], 4000)
        x = np.concatenate([x, [base, rng.uniform(-700, 700, 4000) / np.log(base)]], 1)
    function = getattr(np, name)
    if flushes_subnormals():
        with np.errstate(all="ignore"):
            x = x[:, ~is_subnormal(function(*x[: function.nin]))]
    check(name, x[: function.nin], 4, lambda *args: function(*map(np.longdouble, args)).astype(float))


def widened(x):
    """32 bits as 64. A float becomes its shortest decimal, which fills the new digits and keeps order and ties."""
    if x.dtype == np.complex64:
        z = x.astype(np.complex128)
        z.real, z.imag = widened(x.real), widened(x.imag)
        return z
    if x.dtype == np.float32:
        return x.astype(str).astype(np.float64)
    return x.astype(f"{x.dtype.kind}8") if x.itemsize == 4 else x


def check_widened(case):
    """On the current backend. Indices and counts may stay int32."""
    args = [widened(x) for x in case.args]
    with np.errstate(all="ignore"):
        expected = trees.flatten(case.reference(*(x.copy() for x in args)))[0]
    found = trees.flatten(case.fn(*map(wide, args)))[0]
    ts.compute(found)
    for got, want in zip(map(np.asarray, found), map(np.asarray, expected), strict=True):
        if got.dtype.kind == want.dtype.kind == "i":
            got, want = got.astype(np.int64), want.astype(np.int64)
        difference = compare(got, want, elementwise=case.elementwise)
        assert difference.ok, str(difference)


def check_widened_gradient(case):
    """A slope along one direction, against differences of the reference that are good to about ten digits."""
    args, rng = [widened(x) for x in case.args], np.random.default_rng(0)
    direction = {n: rng.uniform(-1, 1, args[n].shape) for n in case.differentiable}

    def total(xp, fn, *args):
        results = (y for y in trees.flatten(fn(*args))[0] if y.dtype.kind in "fc")
        return sum(xp.sum(xp.atan(xp.real(y) + 0.3)) for y in results)

    def rise(step):
        moved = ([x + h * direction[n] if n in direction else x for n, x in enumerate(args)] for h in (step, -step))
        return np.subtract(*(total(np, case.reference, *given) for given in moved))

    slopes = ts.grad(lambda *given: total(ts, case.fn, *given), case.differentiable)(*map(wide, args))
    ts.compute(slopes)
    terms = np.concatenate([np.ravel(np.asarray(g) * direction[n]) for n, g in zip(direction, slopes, strict=True)])
    assert all(g.dtype == np.float64 for g in slopes)
    assert abs(terms.sum() - (8 * rise(2e-5) - rise(4e-5)) / 24e-5) <= 1e-9 * (1 + abs(terms).sum())


_LEFT_OUT = {
    "sinc of every size": "NumPy rounds πx",
    "histogram": "it makes float32 arrays of its own",
    "mgrid ogrid r_ c_": "it makes float32 arrays of its own",
    "frequencies": "it makes float32 arrays of its own",
    "integer coordinates": "NumPy's fit is ill-conditioned",
    "polyfit": "NumPy's fit is ill-conditioned",
    "gradient trapezoid": "its coordinates are float32",
}


def wide_cases(families):
    """Those with an argument to widen. A random key has none."""
    return [
        pytest.param(case, id=f"{family}-{case.name}")
        for family in families
        for case in family_cases(family)
        if family != "random" and case.name not in _LEFT_OUT and any(widened(x).dtype != x.dtype for x in case.args)
    ]
