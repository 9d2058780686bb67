"""The decoder's jitted passes, and the cache that they fill.

A prompt goes through one jitted layer many times, so a new length is quick to trace. A step of generating is one plan
for the whole model and its sampling, so that a token costs the host one replay.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.text import decoder
from twinshade.text.config import Config
from twinshade.text.sampling import Drawn, Sampling, advance
from twinshade.text.weights import Layer, Weights

CHUNK = 512  # tokens of a prompt that go through together, in all of a batch's rows
FIRST_CAPACITY = 1024  # likewise for a new cache. Each capacity is traced and planned anew
LEAST_CAPACITY = 128  # for each row


@dataclass
class Cache:
    """`layers` is empty while a pass holds them, so one that is interrupted leaves an empty cache."""

    layers: list[ts.Array] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)  # those that it holds, if it is for one row

    def take(self) -> list[ts.Array]:
        layers, self.layers = self.layers, []
        return layers


def _power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()


def _floor(cache: ts.Array) -> int:
    """Added to `end` on its way into jit, which plans for each power of two. So a cache has one plan, however full."""
    return _power_of_two(cache.shape[1])


class Passes:
    def __init__(self, c: Config, weights: Weights, context: int, cache_dtype: Any) -> None:
        self.config, self.context, self.cache_dtype = c, context, cache_dtype

        def start(tokens: ts.Array, mark: int, floor: int) -> Any:
            turns = {rope: decoder.turns(c, rope, tokens.shape[1], mark - floor) for rope in (c.rope, c.window_rope)}
            return decoder.embed(c, weights.embedding, tokens), (turns[c.rope], turns[c.window_rope])

        def layer(w: Layer, x: ts.Array, cache: ts.Array, turn: Any, mark: int, pads: Any, window: int | None) -> Any:
            return decoder.layer(c, w, x, cache, turn, mark - _floor(cache), pads, window)

        def fill(w: Layer, x: ts.Array, cache: ts.Array, turn: Any, mark: int, pads: Any, window: int | None) -> Any:
            """A last layer whose output nobody reads, so that only its keys and values are computed."""
            return None, layer(w, x, cache, turn, mark, pads, window)[1]

        def through(
            start: Any, layer: Any, last: Any, tokens: Any, caches: list[ts.Array], mark: int, pads: Any
        ) -> Any:
            x, turns = start(tokens, mark, _floor(caches[0]))
            for n, (w, window) in enumerate(zip(weights.layers, c.windows, strict=True)):
                run = last if n == len(caches) - 1 else layer
                x, caches[n] = run(w, x, caches[n], turns[window is not None], mark, pads, window)
            return x

        def step(drawn: Drawn, caches: list[ts.Array], mark: int, pads: Any, key: ts.Array, how: Sampling) -> Any:
            x = through(start, layer, layer, drawn.recent[:, -1:], caches, mark, pads)
            own = ts.random.fold_in(key, ts.asarray(mark - _floor(caches[0])))
            return advance(decoder.logits(c, weights, x[:, 0]), drawn, own, how), caches

        self._start = ts.jit(start, dynamic={"tokens": {1: "count"}, "mark": True})
        dynamic = {"x": {1: "count"}, "turn": {0: "count"}, "mark": True}
        self._layer, self._fill = (ts.jit(fn, donate="cache", dynamic=dynamic) for fn in (layer, fill))
        self._through = through
        self._step = ts.jit(step, donate="caches", dynamic={"mark": True})
        self.logits = ts.jit(lambda x: decoder.logits(c, weights, x), dynamic={"x": 0})

    def reserve(self, cache: Cache, batch: int, end: int) -> None:
        """Make room for `end` tokens in each row."""
        c, capacity = self.config, min(_power_of_two(max(end, FIRST_CAPACITY // batch, LEAST_CAPACITY)), self.context)
        if cache.layers and cache.layers[0].shape[1] >= end:
            return
        layers = cache.take()
        if not layers:
            layers = [ts.zeros((batch, 0, 2 * c.kv_heads, c.head_size), dtype=self.cache_dtype)] * len(c.windows)
        for n, old in enumerate(layers):
            layers[n] = ts.pad(old, ((0, 0), (0, capacity - old.shape[1]), (0, 0), (0, 0)))
            ts.compute(layers[n])
        cache.layers = layers

    def read(self, cache: Cache, tokens: Any) -> Iterator[ts.Array]:
        """Put the tokens in the cache a chunk at a time, and give the last layer's output for each."""
        return self._chunks(self._layer, cache, tokens, 0, None)

    def fill(self, cache: Cache, tokens: Any, first: int, pads: Any) -> None:
        """The same for `tokens[:, first:]`, with no output."""
        list(self._chunks(self._fill, cache, tokens, first, pads))

    def _chunks(self, last: Any, cache: Cache, tokens: Any, first: int, pads: Any) -> Iterator[ts.Array]:
        batch, length = tokens.shape
        size = max(CHUNK // batch, 1)
        for start in range(first, length, size):
            chunk, layers = np.ascontiguousarray(tokens[:, start : start + size]), cache.take()
            mark = start + chunk.shape[1] + _floor(layers[0])
            x = self._through(self._start, self._layer, last, chunk, layers, mark, pads)
            cache.layers = layers
            yield x

    def step(self, cache: Cache, drawn: Drawn, end: int, pads: Any, key: ts.Array, how: Sampling) -> Drawn:
        """Put each row's latest token in the cache before `end`, and draw the next."""
        self.reserve(cache, drawn.recent.shape[0], end)
        mark = end + _floor(cache.layers[0])
        drawn, cache.layers = self._step(drawn, cache.take(), mark, pads, key, how)
        return drawn
