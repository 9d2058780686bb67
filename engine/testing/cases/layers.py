"""Activations, norms, attention, encodings and the moves between depth and space."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.shared.dtypes import HostArray

from . import Case, Generator, awkward_shape, data
from ._windows import patches


def _sigmoid(x: HostArray) -> HostArray:
    return np.exp(-np.logaddexp(0, -x))


_ACTIVATIONS: list[tuple[Callable[..., Any], Callable[..., Any]]] = [
    (ts.nn.relu, lambda x: np.maximum(x, 0)),
    (ts.nn.relu6, lambda x: np.clip(x, 0, 6)),
    (ts.nn.leaky_relu, lambda x: np.maximum(x, 0.01 * x)),
    (ts.nn.elu, lambda x: np.where(x > 0, x, np.expm1(x))),
    (partial(ts.nn.celu, alpha=2.0), lambda x: np.where(x > 0, x, 2 * np.expm1(x / 2))),
    (ts.nn.selu, lambda x: np.where(x > 0, 1.0507009873554805 * x, 1.7580993408473766 * np.expm1(x))),
    (ts.nn.sigmoid, _sigmoid),
    (ts.nn.log_sigmoid, lambda x: -np.logaddexp(0, -x)),
    (ts.nn.hard_sigmoid, lambda x: np.clip(x + 3, 0, 6) / 6),
    (ts.nn.silu, lambda x: x * _sigmoid(x)),
    (ts.nn.hard_swish, lambda x: x * np.clip(x + 3, 0, 6) / 6),
    (ts.nn.gelu, lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2),
    (partial(ts.nn.gelu, approximate=True), lambda x: x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))),
    (ts.nn.softplus, lambda x: np.logaddexp(0, x)),
    (ts.nn.mish, lambda x: x * np.tanh(np.logaddexp(0, x))),
    (ts.nn.softsign, lambda x: x / (1 + abs(x))),
]


def _log_softmax(x: HostArray, axis: int = -1) -> HostArray:
    return x - np.logaddexp.reduce(x.astype(np.float64), axis, keepdims=True)


def _standardized(x: HostArray, axes: Any) -> HostArray:
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def cases(rng: Generator) -> Iterator[Case]:
    ours, references = zip(*_ACTIVATIONS, strict=True)
    edges = np.array([-200, -95, -80, -12, -6, -4, -1e-6, 0, 1e-20, 95, 200, np.nan], np.float32)
    for name, x, varied in (("activations", 3 * data(rng, (7,)), (0,)), ("activations at the edges", edges, ())):
        yield Case(
            name, lambda x: [f(x) for f in ours], lambda x: [f(x) for f in references], (x,), varied, elementwise=True
        )
    x, slopes = data(rng, (3, 6)), data(rng, (6,))
    yield Case("prelu", ts.nn.prelu, lambda x, a: np.where(x > 0, x, a * x), (x, slopes), (0, 1), elementwise=True)
    yield Case("glu", ts.nn.glu, lambda x: x[:, :3] * _sigmoid(x[:, 3:]), (x,), (0,), elementwise=True)
    yield from _norms(rng)
    yield from _attention(rng)
    yield from _moves(rng)


def _norms(rng: Generator) -> Iterator[Case]:
    x = data(rng, awkward_shape(rng, 3, least=2))
    yield Case("softmax", ts.nn.softmax, lambda x: np.exp(_log_softmax(x)), (x,), (0,))
    yield Case("log_softmax", partial(ts.nn.log_softmax, axis=1), partial(_log_softmax, axis=1), (100 * x,), (0,))
    masked = np.where(rng.random((3, 1001)) < 0.5, -np.inf, 500 + data(rng, (3, 1001))).astype(np.float32)
    yield Case("softmax long masked", ts.nn.softmax, lambda x: np.exp(_log_softmax(x)), (masked,))
    x, scale, offset = data(rng, (2, 3, 5, 6)), data(rng, (6,)), data(rng, (6,))
    yield Case(
        "batch_norm",
        ts.nn.batch_norm,
        lambda x, m, v, a, b: (x - m) / np.sqrt(v + 1e-5) * a + b,
        (x, data(rng, (6,)), abs(data(rng, (6,))) + 0.5, scale, offset),
        (0, 1, 2, 3, 4),
    )
    affine = (x, scale, offset)
    yield Case("layer_norm", ts.nn.layer_norm, lambda x, a, b: _standardized(x, -1) * a + b, affine, (0, 1, 2))
    far = np.array([30001, 30002, 30003, 30004], np.float32)
    yield Case("layer_norm far from 0", ts.nn.layer_norm, lambda x: _standardized(x, -1), (far,))
    yield Case(
        "rms_norm", ts.nn.rms_norm, lambda x, a: a * x / np.sqrt((x * x).mean(-1)[..., None] + 1e-5), (x, scale), (0, 1)
    )
    yield Case("rms_norm float16", ts.nn.rms_norm, np.sign, (np.array([500, -500], np.float16),))
    yield Case(
        "group_norm",
        lambda x, a, b: ts.nn.group_norm(x, 2, a, b),
        lambda x, a, b: _standardized(x.reshape(2, 15, 2, 3), (1, 3)).reshape(x.shape) * a + b,
        affine,
        (0,),
    )
    yield Case(
        "instance_norm", partial(ts.nn.instance_norm, channels_first=True), lambda x: _standardized(x, (2, 3)), (x,)
    )
    yield Case(
        "local_response_norm",
        partial(ts.nn.local_response_norm, size=4, alpha=2.0, axis=1),
        lambda x: x / (1 + 2 * patches(x * x, (4,), (1,), [(1, 2)]).mean(-2)) ** 0.75,
        (data(rng, (2, 5, 3)),),
        (0,),
    )


def _attention(rng: Generator) -> Iterator[Case]:
    def attend(q: HostArray, k: HostArray, v: HostArray, allowed: HostArray) -> HostArray:
        powers = np.exp(q @ k.repeat(2, 1).swapaxes(-1, -2) / 2) * np.tril(allowed)
        return powers / powers.sum(-1, keepdims=True).clip(1e-30) @ v.repeat(2, 1)

    allowed = rng.random((3, 5)) < 0.8
    allowed[0] = False
    arrays = (data(rng, (2, 4, 3, 4)), data(rng, (2, 2, 5, 4)), data(rng, (2, 2, 5, 3)), allowed)
    yield Case("attention grouped masked causal", partial(ts.nn.attention, causal=True), attend, arrays, (0, 1, 2))
    yield Case(
        "attention biased capped",
        partial(ts.nn.attention, scale=0.7, softcap=2.0),
        lambda q, k, v, bias: np.exp(_log_softmax(2 * np.tanh(q @ k.T * 0.35) + bias)) @ v,
        (data(rng, (3, 2)), data(rng, (5, 2)), data(rng, (5, 4)), data(rng, (5,))),
    )


def _moves(rng: Generator) -> Iterator[Case]:
    labels = rng.integers(-1, 6, (3, 2)).astype(np.int32)
    yield Case(
        "one_hot",
        partial(ts.nn.one_hot, depth=5, on_value=3, off_value=-1, axis=1, dtype=ts.int32),
        lambda i: np.where(i[:, None] == np.c_[:5], 3, -1),
        (labels,),
    )
    yield Case("embedding", ts.nn.embedding, lambda i, table: table[i], (abs(labels), data(rng, (6, 5))), (1,))
    yield Case(
        "depth_to_space",
        partial(ts.nn.depth_to_space, block_size=2),
        lambda x: x.reshape(2, 3, 1, 2, 2, 3).transpose(0, 1, 3, 2, 4, 5).reshape(2, 6, 2, 3),
        (data(rng, (2, 3, 1, 12)),),
    )
    yield Case(
        "space_to_depth crd channels-first",
        partial(ts.nn.space_to_depth, block_size=2, order="crd", channels_first=True),
        lambda x: x.reshape(1, 3, 2, 2, 3, 2).transpose(0, 1, 3, 5, 2, 4).reshape(1, 12, 2, 3),
        (data(rng, (1, 3, 4, 6), np.uint8),),
    )
