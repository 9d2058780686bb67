"""Attention's positions, and its memory."""

import numpy as np
import pytest
from support import assert_close

import twinshade as ts
from twinshade.shared.expansions import streams


def attend(q, k, v, visible=True, bias=0.0):
    scores = np.where(visible, q.astype(float) @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5 + bias, -np.inf)
    powers = np.exp(scores - np.maximum(scores.max(-1, keepdims=True), -1e300))
    return powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300) @ v


def heads(rng, queries, keys, features=8, batch=(2, 3)):
    return [rng.standard_normal((*batch, n, features), np.float32) for n in (queries, keys, keys)]


@pytest.mark.parametrize("offset", [0, 6, -2, np.int32([[1], [5]])], ids=str)
@pytest.mark.parametrize(("causal", "window"), [(True, None), (True, 3), (False, 2)])
def test_queries_that_follow_a_cache(backend, rng, causal, window, offset):
    q, k, v = heads(rng, 5, 11)
    age = np.arange(5)[:, None] + np.reshape(offset, (*np.shape(offset), 1, 1)) - np.arange(11)
    visible = ((age >= 0) | (not causal)) & (abs(age) < (window or 99))
    assert_close(ts.nn.attention(q, k, v, causal=causal, offset=offset, window=window), attend(q, k, v, visible))


def test_an_offset_may_be_a_run_time_length(backend, rng):
    def last(q, k, v):
        return ts.nn.attention(q, k, v, causal=True, offset=k.shape[2] - 2)

    jitted = ts.jit(last, dynamic={"k": {2: "keys"}, "v": {2: "keys"}})
    for keys in (9, 13):
        q, k, v = heads(rng, 2, keys)
        assert_close(jitted(q, k, v), attend(q, k, v, np.tri(2, keys, keys - 2, bool)))
    assert not ts.explain(jitted, q, k, v).notes


@pytest.mark.parametrize(
    ("error", "options"),
    [(ts.DTypeError, {"offset": 0.5}), (ts.ShapeError, {"offset": [1, 2]}), (ts.ArgumentError, {"window": 0})],
)
def test_bad_positions_are_refused(rng, error, options):
    with pytest.raises(error, match=next(iter(options))):
        ts.nn.attention(*heads(rng, 2, 2), causal=True, **options)


def test_a_gradient_by_blocks_of_queries(backend, rng, monkeypatch):
    monkeypatch.setattr(streams, "HELD", 6 * 11 * 4)
    arrays, weights = [*heads(rng, 10, 11), rng.standard_normal((10, 11), np.float32)], rng.standard_normal((10, 8))
    found = ts.grad(lambda *x: ts.sum(ts.nn.attention(*x, causal=True, offset=1) * weights), (0, 1, 2, 3))(*arrays)
    for number, g in enumerate(found):
        step = rng.standard_normal(g.shape) * 1e-6

        def loss(sign, number=number, step=step):
            q, k, v, bias = (x + sign * step if n == number else x for n, x in enumerate(arrays))
            return np.sum(attend(q, k, v, np.tri(10, 11, 1, bool), bias) * weights)

        assert_close(np.float32(np.sum(np.asarray(g) * step) * 1e6), (loss(1) - loss(-1)) / 2e-6, 1e-3)
