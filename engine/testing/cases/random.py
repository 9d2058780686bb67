"""Random draws, against Threefry written in NumPy."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.shared.dtypes import HostArray

from . import Case, Generator, data


def threefry(key: HostArray, stream: int, numbers: Any) -> HostArray:
    """Both words for each counter (stream, number), along a first axis."""
    parts = np.array([*key, key[0] ^ key[1] ^ 0x1BD11BDA], np.uint32)
    state = np.array([np.full(len(numbers), stream), numbers], np.uint32) + parts[:2, None]
    for step in range(20):
        turn = (13, 15, 26, 6, 17, 29, 16, 24)[step % 8]
        state[0] += state[1]
        state[1] = (state[1] << turn | state[1] >> 32 - turn) ^ state[0]
        if step % 4 == 3:
            count = step // 4 + 1
            state += np.roll(parts, -count)[:2, None]
            state[1] += count
    return state


def _keys(key: Any) -> list[Any]:
    return [ts.random.bits(key, (3, 5)), ts.random.split(key, 3), ts.random.fold_in(key, 2**32 - 1)]


def _expected_keys(key: HostArray) -> list[Any]:
    return [
        threefry(key, 0, range(15))[0].reshape(3, 5),
        threefry(key, 1, range(3)).T,
        threefry(key, 2, [2**32 - 1])[:, 0],
    ]


def _discrete(key: Any, logits: Any) -> list[Any]:
    return [
        ts.random.integers(key, 15, -(2**31), 2**31 - 5),
        ts.random.bernoulli(key, 0.3, 15),
        ts.random.permutation(key, 15),
        ts.random.categorical(key, logits),
    ]


def _expected_discrete(key: HostArray, logits: HostArray) -> list[Any]:
    high, low = threefry(key, 0, range(15))
    whole = [((int(a) << 32 | int(b)) * (2**32 - 5) >> 64) - 2**31 for a, b in zip(high, low, strict=True)]
    noise = -np.log(-np.log((high >> 8 | 1) / 2**24)).reshape(logits.shape)
    return [np.array(whole), (high >> 8) / 2**24 < 0.3, np.argsort(high), np.argmax(logits + noise, -1)]


def _continuous(key: Any, scale: Any) -> list[Any]:
    return [ts.random.uniform(key, None, -1, scale), ts.random.normal(key, None, 2, scale)]


def _expected_continuous(key: HostArray, scale: HostArray) -> list[Any]:
    words = threefry(key, 0, range(scale.size)) >> 8
    radius, angle = (words | 1) / 2**24
    return [words[0] / 2**24 * (scale + 1) - 1, 2 + scale * np.sqrt(-2 * np.log(radius)) * np.cos(np.pi * angle)]


def cases(rng: Generator) -> Iterator[Case]:
    key = data(rng, (2,), np.uint32)
    yield Case("keys and bits", _keys, _expected_keys, (key,))
    yield Case("discrete", _discrete, _expected_discrete, (key, data(rng, (3, 5))))
    yield Case("continuous", _continuous, _expected_continuous, (key, abs(data(rng, (7,)))), (1,))
