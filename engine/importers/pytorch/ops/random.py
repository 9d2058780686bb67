"""Ops that draw random numbers. They follow PyTorch's distributions, but not its generator."""

import math
from typing import Any

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.pytorch.lowering import lower_all, lowers


def _exponential(key: Array, shape: Any) -> Array:
    return -ts.log1p(-ts.random.uniform(key, shape))


def _normal(key: Array, mean: Any, deviation: Any, shape: Any = None) -> Array:
    shape = ts.broadcast_shapes(ts.shape(mean), ts.shape(deviation)) if shape is None else tuple(shape)
    return mean + deviation * ts.random.normal(key, shape)


lower_all(
    {
        "rand": lambda shape, *, key: ts.random.uniform(key, tuple(shape)),
        "randn": lambda shape, *, key: ts.random.normal(key, tuple(shape)),
        "rand_like": lambda x, *, key: ts.random.uniform(key, x.shape),
        "randn_like": lambda x, *, key: ts.random.normal(key, x.shape),
        "randint": lambda *given, key: ts.random.integers(key, tuple(given[-1]), *given[:-1]),
        "randint_like": lambda x, *ends, key: ts.random.integers(key, x.shape, *ends),
        "randperm": lambda n, *, key: ts.random.permutation(key, n),
        "uniform": lambda x, low, high, *, key: ts.random.uniform(key, x.shape, low, high),
        "normal": lambda *given, key: _normal(key, *given),
        "normal_functional": lambda x, mean, deviation, *, key: _normal(key, mean, deviation, x.shape),
        "log_normal": lambda x, mean, deviation, *, key: ts.exp(_normal(key, mean, deviation, x.shape)),
        "bernoulli": lambda x, p=None, *, key: ts.random.uniform(key, x.shape) < (x if p is None else p),
        "exponential": lambda x, rate, *, key: _exponential(key, x.shape) / rate,
        "geometric": lambda x, p, *, key: ts.floor(_exponential(key, x.shape) / -math.log1p(-p)) + 1,
        "cauchy": lambda x, median, scale, *, key: (
            median + scale * ts.tan(ts.pi * (ts.random.uniform(key, x.shape) - 0.5))
        ),
    }
)


@lowers("native_dropout")
def dropout(x: Array, rate: float, training: bool | None, *, key: Array) -> tuple[Array, Array]:
    if training is False:
        return x, ts.ones(x.shape, bool)
    kept = ts.random.uniform(key, x.shape) >= rate
    return ts.where(kept, x * (1 / (1 - rate) if rate < 1 else 0), 0), kept


@lowers("rrelu_with_noise_functional")
def random_relu(x: Array, noise: Array, low: float, high: float, training: bool, _: None, *, key: Array) -> Any:
    slopes = ts.where(x > 0, 1.0, ts.random.uniform(key, x.shape, low, high) if training else (low + high) / 2)
    return x * slopes, slopes if training else noise


@lowers("multinomial")
def multinomial(weights: Array, count: int, replacement: bool, *, key: Array) -> Array:
    if replacement:
        return ts.random.categorical(key, ts.log(weights)[..., None, :], shape=(*weights.shape[:-1], count))
    return ts.top_k(weights / _exponential(key, weights.shape), count)[1]
