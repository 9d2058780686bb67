"""Shaping, joining, rearranging and padding."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.shared.dtypes import HostArray

from . import Case, Generator, awkward_shape, data
from ._namespaces import like_numpy


def _shaping(xp: Any, x: Any) -> list[Any]:
    return [
        xp.reshape(xp.permute_dims(x, (2, 0, 1)), (-1, x.shape[0]), order="F"),
        xp.ravel(xp.moveaxis(xp.swapaxes(xp.transpose(x), 0, 1), (0, 1), (-1, 0))),
        xp.squeeze(xp.expand_dims(xp.matrix_transpose(x), (0, 2)), 0),
        xp.broadcast_to(xp.atleast_3d(xp.atleast_2d(xp.atleast_1d(x[0, 0]))), (2, x.shape[2], 3)),
        xp.broadcast_arrays(x[:, :1], x)[0],
    ]


def _joining(xp: Any, a: Any, b: Any) -> list[Any]:
    return [
        xp.concat([a, b[:, :0], b, a], axis=1),
        xp.append(xp.stack([a, b], axis=-1), xp.dstack([b, a])),
        xp.vstack([xp.hstack([a, b]), xp.column_stack([b, a[:, 0], a[:, 1:]])]),
    ]


def _splitting(xp: Any, x: Any) -> list[Any]:
    return [*xp.split(x, [5, 2], axis=1), xp.array_split(x, 2, 1)[1], xp.hsplit(x, 3)[2], xp.vsplit(x, 2)[1]]


def _rearranging(xp: Any, x: Any) -> list[Any]:
    return [
        xp.rot90(xp.fliplr(xp.flipud(xp.flip(x, -1))), 3, (2, 0)),
        xp.roll(xp.roll(x, 5), (1, -9, 1), (0, 2, 0)),
        xp.repeat(xp.tile(x, (2, 1, 1, 3)), 2, axis=2),
        xp.repeat(x, [2, 0, 3], axis=1),
        xp.diag(xp.diagonal(x, -1, 2, 1)[0], 2),
    ]


def _space_to_batch(x: HostArray) -> HostArray:
    blocks = np.pad(x, ((0, 0), (1, 0), (0, 2), (0, 0))).reshape(2, 2, 2, 2, 3, -1)
    return blocks.transpose(2, 4, 0, 1, 3, 5).reshape(12, 2, 2, -1)


def _batch_to_space(x: HostArray) -> HostArray:
    return x.reshape(2, 3, 2, 2, 2, -1).transpose(2, 3, 0, 4, 1, 5).reshape(2, 4, 6, -1)[:, 1:, :-2]


def cases(rng: Generator) -> Iterator[Case]:
    yield like_numpy("shaping", _shaping, data(rng, (2, *awkward_shape(rng, 2, 2))))
    yield like_numpy("rank 7", lambda xp, x: xp.transpose(x), data(rng, (2, 1, 3, 1, 2, 1, 2), np.int16))
    yield like_numpy("joining", _joining, data(rng, (3, 5)), data(rng, (3, 5)))
    yield like_numpy("joining 70", lambda xp, x: xp.concatenate(xp.unstack(x)[::-1]), data(rng, (70, 1), np.int32))
    yield like_numpy("splitting", _splitting, data(rng, (2, 9)))
    yield like_numpy("rearranging", _rearranging, data(rng, (2, 3, 5)))
    for mode in ("constant", "edge", "reflect", "symmetric", "wrap"):
        widths = ((1, 0), (0, 2), (7, 9))
        yield like_numpy(f"pad {mode}", lambda xp, x, m=mode, w=widths: xp.pad(x, w, m), data(rng, (1, 2, 3)))
    yield like_numpy(
        "pad fills", lambda xp, x, v: xp.pad(x, (1, 2), constant_values=v), data(rng, (3, 2)), data(rng, (2, 2))
    )
    yield like_numpy("pad empty", lambda xp, x: xp.pad(x, 1, constant_values=-7), data(rng, (0, 3), np.int8))
    yield like_numpy("pad complex", lambda xp, x: xp.pad(x, 2, constant_values=1j), data(rng, (3,), np.complex64))
    block, sides = (2, 3), ((1, 0), (0, 2))
    x, y = data(rng, (2, 3, 4, 3)), data(rng, (12, 2, 2, 1))
    yield Case("space_to_batch_nd", lambda x: ts.nn.space_to_batch_nd(x, block, sides), _space_to_batch, (x,), (0,))
    yield Case("batch_to_space_nd", lambda y: ts.nn.batch_to_space_nd(y, block, sides), _batch_to_space, (y,), (0,))
