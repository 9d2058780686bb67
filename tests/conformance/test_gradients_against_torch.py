"""Gradients at zeros, ties, constants and extreme sizes, to second order, against PyTorch in float64.

Only what PyTorch gives as a number that float32 can hold is compared. Where we choose otherwise, as docs/training.md
lists, the reference is a formula in PyTorch's ops that has our convention.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from support import sample

import twinshade as ts

torch = pytest.importorskip("torch")
F = torch.nn.functional

RTOL = 2e-4
FLOORS = (1e-36, 1e-25)  # by order; a second derivative's steps may underflow before it does
SATURATED = 3e-6  # the error of a slope that is taken from a result near 1


class Row(NamedTuple):
    """Each of `points` is a tuple of arguments.

    An error may be RTOL of its element, plus `atol`, plus `spread` times the largest element at that point.
    """

    name: str
    ours: Callable
    theirs: Callable
    points: list
    atol: float = 0
    spread: float = 0
    orders: int = 2


def signed(*sizes):
    return [*sizes, *(-size for size in sizes if size)]


def grid(*axes):
    return [tuple(map(np.array, zip(*itertools.product(*axes), strict=True)))]


def named(names, points, ours=ts, theirs=torch, **options):
    return [Row(name, getattr(ours, name), getattr(theirs, name), points, **options) for name in names.split()]


def alone(*arrays):
    return [(np.array(x, np.result_type(np.array(x), float)),) for x in arrays]


def elementwise_rows():
    sizes = signed(0, 1e-30, 1e-12, 1e-4, 0.02, 0.4, 0.9999, 1, 1.0001, 3, 6, 9, 20, 80, 1e4, 1e9, 1e20, 1e30)
    every, positive = grid(sizes), grid([x for x in sizes if x >= 0])
    yield from named("exp exp2 sin cos tan sinh cosh atan asinh erf abs square reciprocal deg2rad", every)
    yield from named("log log2 log10 log1p sqrt rsqrt acosh", positive)
    yield from named("asin acos atanh", grid([x for x in sizes if abs(x) <= 1]))
    yield from named("expm1", every, atol=1e-15)  # PyTorch adds 1 to the result
    yield from named("tanh", every, atol=SATURATED)
    yield from named("sinc", grid(signed(1e-4, 1e-3, 0.02, 0.4, 0.5, 0.6, 1, 2.5, 1000.25, 3e6 + 0.25)))
    yield Row("cbrt", ts.cbrt, lambda x: x.sign() * x.abs() ** (1 / 3), every)
    for n in (0, 1, 2, 3, -1, -2, 0.5, 1.5, 20):
        yield Row(f"pow {n}", lambda x, n=n: x**n, lambda x, n=n: x**n, every if n % 1 == 0 else positive)
    few = signed(0, 1e-25, 1e-4, 1, 3, 50, 1e9, 1e25)
    yield from named("multiply divide maximum minimum", grid(few, few))
    yield from named("copysign", grid(few, few), orders=1)
    yield Row("logaddexp", ts.logaddexp, torch.logaddexp, grid(few, few), orders=1)
    yield Row(
        "logaddexp of one",
        lambda x: ts.logaddexp(x, 1e9),
        lambda x: x.logaddexp(x.new_tensor(1e9)),
        grid([0, 1e9, 1e9 + 64, 1e9 - 64]),
        1e-15,
    )
    yield Row("logaddexp of both", ts.logaddexp, torch.logaddexp, grid(few, few), spread=1e-7)
    yield from named("hypot atan2", grid(few, few), orders=1)
    for size in (1e-15, 1, 1e10):
        near = signed(0, size, 3 * size)
        yield from (
            row._replace(name=f"{row.name} {size}") for row in named("hypot atan2", grid(near, near), spread=1e-6)
        )
    bases = [0, 1e-6, 0.5, 1, 3, 1e6]
    yield from named("pow", grid(bases, signed(0.5, 1, 2, 3)))
    yield Row("pow near 0", ts.pow, lambda a, b: (b * a.log()).exp(), grid(bases[1:], signed(0, 1e-9)))
    yield from named("remainder fmod", grid(signed(0, 3, 7.5, 1e6), signed(0.5, 3)))
    yield Row("fmax", ts.fmax, torch.maximum, grid(few, few))
    yield Row("clip", lambda x: ts.clip(x, -1, 3), lambda x: x.clip(-1, 3), every)
    activations = partial(named, ours=ts.nn, theirs=F)
    yield from activations("relu relu6 leaky_relu", every)
    yield from activations("elu celu selu", grid(sizes[1:]))
    yield from activations("gelu softsign", every, atol=1e-14)
    yield from activations("sigmoid silu mish", every, atol=SATURATED)
    yield Row("softplus", ts.nn.softplus, partial(F.softplus, threshold=100), every, atol=1e-15)
    yield Row("log_sigmoid", ts.nn.log_sigmoid, F.logsigmoid, every, atol=1e-15)
    yield Row("hard_sigmoid", ts.nn.hard_sigmoid, lambda x: F.relu6(x + 3) / 6, every)
    yield Row("hard_swish", ts.nn.hard_swish, F.hardswish, every)
    yield Row("tanh gelu", partial(ts.nn.gelu, approximate=True), partial(F.gelu, approximate="tanh"), every, SATURATED)
    for name, targets in (("mse_loss", few), ("l1_loss", few), ("huber_loss", [0, 0.5, 3e4])):
        ours, theirs = (partial(getattr(module, name), reduction="none") for module in (ts.nn, F))
        yield Row(name, ours, theirs, grid([x for x in few if abs(x) != 1], targets))
    name = "binary_cross_entropy_with_logits"
    ours, theirs = (partial(getattr(module, name), reduction="none") for module in (ts.nn, F))
    yield Row(name, ours, theirs, grid(few, [0, 0.3, 1]), atol=2e-7)


def complex_rows():
    def without(*cuts):
        parts = signed(0, 1e-3, 0.5, 1, 3)
        return alone(
            [z for z in itertools.starmap(complex, itertools.product(parts, parts)) if not any(c(z) for c in cuts)]
        )

    def real_from(low, high):
        return lambda z: z.imag == 0 and low <= z.real <= high

    yield from named("exp expm1 sin cos sinh cosh tan tanh square reciprocal abs angle", without(), spread=1e-7)
    yield from named("sqrt log log1p", without(real_from(-9, 0)), spread=1e-7)
    yield from named("asin acos atanh", without(real_from(-9, -1), real_from(1, 9)), spread=1e-7)
    yield from named("asinh atan", without(lambda z: z.real == 0 and abs(z.imag) >= 1), spread=1e-7)
    yield from named("acosh", without(real_from(-9, 1)), spread=1e-7)
    yield Row("far tanh", ts.tanh, torch.tanh, alone([100 + 1j, -100, 8j + 8]))
    yield from named("pow", grid([0j, 1j, 2 + 0j, -1 + 1j], [1 + 0j, 2 + 0j, 2.5 + 0j]), spread=1e-6)
    yield from named("divide", grid([0j, 1j, 2 - 1j], [1j, 2 + 0j, 1 + 1j]), spread=1e-6)


MODERATE = alone(
    [0] * 6,
    [3] * 6,
    [0.1] * 6,
    [1000.1] * 6,
    [-1e9 / 7] * 6,
    [0, 2, -2, 1, 0, 2],
    [0, 2, -3, 1, 5, 4],
    [0, 0, 0, 1, 5, 4],
    [1e-6, 2, -3, 1, 5, 4],
    np.array([1, 2, -3, 0, 5, 4]) * 64 + 1e9,
    np.array([1, 2, -3, 0, 5, 4]) * 1e-9,
    np.array([1, 2, -3, 0, 5, 4]) * 1e9,
)
EXTREME = MODERATE + alone(*(np.array([1, 2, -3, 0, 5, 4]) * size for size in (1e-25, 1e25)))


def reduction_rows():
    row = partial(Row, spread=1e-5)
    yield from named("sum mean amax amin", EXTREME)
    products = MODERATE[:4] + MODERATE[5:9] + alone([1e-30, 1e-30, 2, 1, 1, 1], [1e20, 1e19, 1, 1, 1, 1])
    yield Row("prod", ts.prod, lambda x: math.prod(x), products, spread=1e-6)
    yield row("cumprod", ts.cumprod, lambda x: torch.stack([math.prod(x[: n + 1]) for n in range(6)]), products[:-1])
    for name, ddof in itertools.product(("var", "std", "nanvar", "nanstd"), (0, 1)):
        theirs = partial(getattr(torch, name[-3:]), correction=ddof)
        yield row(f"{name} {ddof}", partial(getattr(ts, name), ddof=ddof), theirs, EXTREME)
    yield row("complex std", ts.std, partial(torch.std, correction=0), alone([1j, 1j, 1j], [1 + 0j, 2, 4], [1j, 2, 0]))
    yield row("cov", lambda x: ts.cov(x.reshape(2, 3)), lambda x: torch.cov(x.reshape(2, 3) - x[0].detach()), MODERATE)
    for q in (0.5, 0.3):
        yield row(f"quantile {q}", partial(ts.quantile, q=q), partial(torch.quantile, q=q), EXTREME)
    yield row("sort", ts.sort, lambda x: x.sort(stable=True).values, EXTREME)
    for order in (2, 1, 0.5, 1.5, 3, -1, -2.5, math.inf, -math.inf):
        ours, theirs = (partial(module.linalg.vector_norm, ord=order) for module in (ts, torch))
        lopsided = 8  # under a negative order, the terms of its second derivative cancel
        points = [point for n, point in enumerate(EXTREME) if order > 0 or n != lopsided]
        yield row(f"vector_norm {order}", ours, theirs, points)
    yield row("rfft", lambda x: abs(ts.fft.rfft(x)), lambda x: torch.fft.rfft(x).abs(), [MODERATE[0], *MODERATE[-2:]])


def layer_rows():
    row, label = partial(Row, spread=1e-5), torch.tensor(1)
    masked = EXTREME + alone([0, -np.inf, 1, 1, -1e9, -np.inf][::-1], [80, 0, -80, 1, 1, 79])
    yield row("softmax", ts.nn.softmax, partial(F.softmax, dim=0), masked, 1e-7)
    yield row("log_softmax", ts.nn.log_softmax, partial(F.log_softmax, dim=0), masked, 1e-7)
    yield row("cross_entropy", lambda x: ts.nn.cross_entropy(x, 1), lambda x: F.cross_entropy(x, label), masked, 1e-7)
    yield row("layer_norm", ts.nn.layer_norm, lambda x: F.layer_norm(x - x[0].detach(), (6,)), MODERATE)
    yield row("rms_norm", ts.nn.rms_norm, lambda x: F.rms_norm(x, (6,), eps=1e-5), MODERATE)
    yield row(
        "group_norm",
        lambda x: ts.nn.group_norm(x.reshape(1, 2, 3), 2, channels_first=True),
        lambda x: F.group_norm(x.reshape(1, 2, 3) - x[0].detach(), 2),
        MODERATE,
    )
    yield row(
        "local_response_norm",
        lambda x: ts.nn.local_response_norm(x[None], 3),
        lambda x: F.local_response_norm(x[None, :, None], 3)[..., 0],
        [point for point in MODERATE if abs(point[0]).max() < 1e8],  # beyond, a power of the energy is denormal
    )
    yield row(
        "max_pool",
        lambda x: ts.nn.max_pool(x[None, None], 3, strides=1, channels_first=True),
        lambda x: F.max_pool1d(x[None, None], 3, 1),
        EXTREME,
    )
    yield row(
        "attention",
        lambda x: ts.nn.attention(*[x.reshape(3, 2)] * 3, causal=True),
        lambda x: F.scaled_dot_product_attention(*[x.reshape(3, 2)] * 3, is_causal=True),
        MODERATE[:3] + MODERATE[5:9],
        1e-5,
    )
    image = np.array([1.0, 4, 2, 0, 3, 9]).reshape(1, 1, 2, 3)
    points = np.reshape(list(itertools.product(signed(0, 0.5, 1, 1.25, 40), repeat=2)), (1, 9, 9, 2))
    for mode, corners in itertools.product(("bilinear", "bicubic"), (False, True)):
        ours = partial(ts.image.grid_sample, interpolation=mode, align_corners=corners, channels_first=True)
        theirs = partial(F.grid_sample, mode=mode, align_corners=corners)
        yield row(f"grid_sample {mode} {corners}", ours, theirs, [(image, points)], orders=1)


def leibniz(a):
    """The determinant as a polynomial. PyTorch's own has no second derivative at a singular matrix."""
    return sum(
        (-1) ** sum(i > j for i, j in itertools.combinations(order, 2))
        * math.prod(a[i, j] for i, j in enumerate(order))
        for order in itertools.permutations(range(len(a)))
    )


def matrix_rows():
    row = partial(Row, spread=2e-5)
    plain = np.array([[4.0, 1, 0], [1, 3, -1], [0, -1, 6]])
    singular = alone(
        [[0]],
        [[1, 2], [2, 4]],
        [[1, 2], [2, 4.00001]],
        [[1j, 2], [2j, 4]],
        np.zeros((2, 2)),
        np.array([[1, 2], [3, 4]]) * 1e-25,
        np.array([[1, 2], [3, 4]]) * 1e25,
        np.zeros((3, 3)),
        np.ones((3, 3)),
        np.eye(3),
        np.eye(3, k=1),
        np.diag([1e10, 0, 1]),
        np.arange(1, 10).reshape(3, 3),
        np.arange(1, 10).reshape(3, 3) * 1e-10,
        np.arange(1, 10).reshape(3, 3) * 1e10,
        np.arange(16).reshape(4, 4) % 5 % 3,
    )
    yield row("det", ts.linalg.det, leibniz, singular)
    regular = alone(*(plain * size for size in (1, 1e-9, 1e9)), np.diag([1, 2, 3]))
    repeated = regular + alone(np.eye(3))
    functions = {
        "inv": (lambda m, a: m.inv(a), repeated),
        "slogdet": (lambda m, a: m.slogdet(a)[1], repeated),
        "solve": (lambda m, a: m.solve(a, a.T[0] + a[1]), repeated),
        "pinv": (lambda m, a: m.pinv(a[:2]), repeated),
        "cholesky": (lambda m, a: m.cholesky(a + a.T), repeated),
        "qr": (lambda m, a: m.qr(a)[1] ** 2, repeated),
        "eigvalsh": (lambda m, a: m.eigvalsh(a + a.T), regular),
        "eigh": (lambda m, a: m.eigh(a + a.T)[1] ** 2, regular),
        "svdvals": (lambda m, a: m.svdvals(a), regular),
        "cond": (lambda m, a: m.cond(a), regular),
        "matrix_norm": (lambda m, a: m.matrix_norm(a), singular),
        "matrix_norm 1": (lambda m, a: m.matrix_norm(a, ord=1), singular),
        "matrix_power": (lambda m, a: m.matrix_power(a, 3), singular[7:11]),
    }
    for name, (fn, points) in functions.items():
        yield row(name, partial(fn, ts.linalg), partial(fn, torch.linalg), points)


def weights(x, seed):
    """Positive eighths, with an imaginary part for a complex array."""
    real, imag = np.random.default_rng(seed).integers(4, 13, (2, *x.shape)) / 8
    return np.asarray(real + 1j * imag if "complex" in str(x.dtype) else real)


def our_derivatives(fn, args, orders):
    def total(arrays):
        return sum(ts.sum((x * weights(x, n)).real) for n, x in enumerate(arrays))

    def first(args):
        return [ts.conj(g) for g in ts.grad(lambda args: total([fn(*args)]))(args)]

    yield first(args)
    if orders > 1:
        yield [ts.conj(g) for g in ts.grad(lambda args: total([ts.zeros(()), *first(args)]))(args)]


def their_derivatives(fn, args, orders):
    args = [torch.tensor(x.astype(np.result_type(x, float)), requires_grad=True) for x in args]
    arrays = [fn(*args)]
    for order in range(orders):
        total = sum((x * torch.tensor(weights(x, n + order))).real.sum() for n, x in enumerate(arrays))
        unused = sum(0 * torch.where(torch.tensor(False), x, 0).real.sum() for x in args)
        arrays = torch.autograd.grad(total + unused, args, create_graph=True)
        yield [g.detach().resolve_conj().numpy() for g in arrays]


ROWS = [
    pytest.param(row, id=f"{rows.__name__.removesuffix('_rows')}-{row.name}")
    for rows in (elementwise_rows, complex_rows, reduction_rows, layer_rows, matrix_rows)
    for row in rows()
]


@pytest.mark.parametrize("row", sample(ROWS))
def test_derivatives(row, backend):
    faults, compared = [], 0
    for point in row.points:
        args = [x.astype(np.complex64 if x.dtype.kind == "c" else np.float32) for x in point]
        both = our_derivatives(row.ours, args, row.orders), their_derivatives(row.theirs, args, row.orders)
        for order, (ours, theirs) in enumerate(zip(*both, strict=True)):
            for number, (got, want) in enumerate(zip(map(np.asarray, ours), theirs, strict=True)):
                known = abs(want) < 1e37
                floor = FLOORS[order] + row.atol + row.spread * abs(want[known]).max(initial=0)
                with np.errstate(invalid="ignore"):
                    wrong = known & ~(abs(got - want) <= RTOL * abs(want) + floor)
                compared += known.sum()
                if wrong.any():
                    at = [
                        (x if row.spread and x.size < 17 else x[wrong]).tolist() for x in args if x.shape == wrong.shape
                    ]
                    faults.append(f"order {order + 1}, argument {number} at {at}: {got[wrong]}, not {want[wrong]}")
    assert compared and not faults, "\n".join(faults)
