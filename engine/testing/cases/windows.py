"""Convolutions and pools."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import twinshade as ts

from . import Case, Generator, data
from ._windows import conv, conv_transpose, patches


def cases(rng: Generator) -> Iterator[Case]:
    yield from _convolutions(rng)
    yield from _pools(rng)


def _convolutions(rng: Generator) -> Iterator[Case]:
    yield Case(
        "conv2d same strided",
        partial(ts.nn.conv2d, strides=2, padding="same"),
        lambda x, w, b: conv(x, w, (2, 2), [(0, 1), (1, 1)]) + b,
        (data(rng, (2, 6, 5, 3)), data(rng, (3, 3, 3, 5)), data(rng, (5,))),
        (0, 1, 2),
    )
    yield Case(
        "conv2d grouped dilated channels-first",
        partial(ts.nn.conv2d, strides=(1, 2), padding=[(2, 1), 3], dilations=2, groups=2, channels_first=True),
        lambda x, w: np.moveaxis(
            conv(np.moveaxis(x, 1, 3), w.transpose(2, 3, 1, 0), (1, 2), [(2, 1), (3, 3)], 2, 2), 3, 1
        ),
        (data(rng, (1, 8, 5, 7)), data(rng, (8, 4, 2, 3))),
        (0, 1),
    )
    yield Case(
        "conv1d int32",
        partial(ts.nn.conv1d, padding="same_lower"),
        partial(conv, strides=(1,), padding=[(2, 1)]),
        (data(rng, (2, 7, 3), np.int32), data(rng, (4, 3, 2), np.int32)),
    )
    yield Case(
        "conv3d",
        partial(ts.nn.conv3d, strides=(2, 1, 1), padding=(0, 1, 0)),
        partial(conv, strides=(2, 1, 1), padding=[(0, 0), (1, 1), (0, 0)]),
        (data(rng, (1, 5, 3, 4, 2)), data(rng, (2, 3, 2, 2, 4))),
    )
    yield Case(
        "conv empty batch",
        ts.nn.conv,
        partial(conv, strides=(1,), padding=[(0, 0)]),
        (data(rng, (0, 5, 3)), data(rng, (2, 3, 4))),
    )
    yield Case(
        "depthwise_conv",
        partial(ts.nn.depthwise_conv, padding=1),
        lambda x, w: conv(x, w.reshape(3, 3, 1, 6), (1, 1), [(1, 1)] * 2, groups=3),
        (data(rng, (1, 4, 5, 3)), data(rng, (3, 3, 3, 2))),
        (0, 1),
    )
    yield Case(
        "conv_transpose",
        partial(ts.nn.conv_transpose, strides=(2, 3), padding=1, output_padding=(1, 0), groups=2),
        partial(conv_transpose, strides=(2, 3), padding=[(1, 0), (1, 1)], groups=2),
        (data(rng, (1, 3, 4, 4)), data(rng, (3, 4, 3, 4))),
        (0, 1),
    )


def _pools(rng: Generator) -> Iterator[Case]:
    x, ring = data(rng, (2, 6, 5, 3)), [(1, 1)] * 2
    yield Case(
        "max_pool",
        partial(ts.nn.max_pool, size=3, strides=2, padding=1),
        lambda x: patches(x, (3, 3), (2, 2), ring, fill=-np.inf).max(-2),
        (x - 5,),
        (0,),
    )
    spoilt = np.where(rng.random((1, 9, 4)) < 0.2, np.nan, rng.integers(0, 3, (1, 9, 4))).astype(np.float32)

    def greatest(x: np.ndarray) -> list[np.ndarray]:
        found = patches(x, (3,), (2,), [(0, 0)], 2)
        return [found.max(-2), np.fmax.reduce(found, -2, initial=-np.inf), 2 * (found.argmax(-2) + np.c_[:3])]

    pools = (ts.nn.max_pool, partial(ts.nn.max_pool, skip_nan=True), ts.nn.max_pool_indices)
    yield Case("max_pool NaN and ties", lambda x: [f(x, 3, strides=2, dilations=2) for f in pools], greatest, (spoilt,))
    yield Case(
        "avg_pool",
        partial(ts.nn.avg_pool, size=3, strides=2, padding="same"),
        lambda x: np.nanmean(patches(x, (3, 3), (2, 2), [(0, 1), (1, 1)], fill=np.nan), -2),
        (x,),
        (0,),
    )
    yield Case(
        "avg_pool ceil_mode count_include_pad",
        partial(ts.nn.avg_pool, size=3, strides=2, padding=1, ceil_mode=True, count_include_pad=True),
        lambda x: np.nanmean(
            patches(np.pad(x, [(0, 0), *ring, (0, 0)]), (3, 3), (2, 2), [(0, 1)] * 2, fill=np.nan), -2
        ),
        (x,),
    )
    yield Case(
        "sum_pool",
        partial(ts.nn.sum_pool, size=(2, 1, 3)),
        lambda x: patches(x, (2, 1, 3), (2, 1, 3), [(0, 0)] * 3).sum(-2, x.dtype),
        (data(rng, (1, 4, 2, 7, 2), np.int32),),
    )
    yield Case(
        "dilation",
        partial(ts.nn.dilation, padding="same", dilations=2),
        lambda x, w: (patches(x, (2, 2), (1, 1), ring, 2, -np.inf) + w.reshape(4, 3)).max(-2),
        (x, data(rng, (2, 2, 3))),
        (0, 1),
    )
    yield Case(
        "unfold",
        partial(ts.nn.unfold, size=2, strides=(3, 1)),
        partial(patches, size=(2, 2), strides=(3, 1), padding=[(0, 0)] * 2),
        (x,),
    )
    yield Case(
        "fold",
        partial(ts.nn.fold, output_shape=7, size=3, strides=2),
        lambda p: conv_transpose(p.reshape(2, 3, 6), np.eye(6).reshape(3, 2, 6), (2,), [(0, 0)]),
        (data(rng, (2, 3, 3, 2)),),
        (0,),
    )
