"""Memory levels off over long runs, and cost grows with the job and no faster."""

import cProfile
import gc
import pstats

import numpy as np
import pytest
from support import assert_close, resident_bytes

import twinshade as ts

MEGABYTE = 2**20
CALLS = [
    (lambda x: ts.tanh(x) * 2 + x, lambda x: np.tanh(x) * 2 + x),
    (lambda x: ts.pad(x, 1, "edge"), lambda x: np.pad(x, 1, "edge")),
    (lambda x: ts.argmax(x, axis=1), lambda x: x.argmax(1)),
    (lambda x: x @ x.T, lambda x: x @ x.T),
    (ts.jit(lambda x: ts.sum(x.T + 1, axis=1)), lambda x: (x.T + 1).sum(1)),
]


def test_mixed_calls_over_two_thousand_shapes(gpu, rng):
    shapes = [(rows, columns) for rows in range(1, 41) for columns in range(1, 51)]
    ts.clear_caches()
    gc.collect()
    live, marks = ts.memory().live_bytes, []
    for _ in range(4):
        for number in rng.integers(0, len(shapes), 5000):
            fn, reference = CALLS[rng.integers(len(CALLS))]
            x = rng.standard_normal(shapes[number], np.float32)
            assert_close(fn(ts.asarray(x)), reference(x))
        marks.append((resident_bytes(), ts.memory().pooled_bytes))
    assert ts.memory().live_bytes == live
    assert marks[3][1] <= marks[1][1] + MEGABYTE
    assert marks[3][0] - marks[2][0] < 32 * MEGABYTE


def test_a_model_at_two_hundred_lengths(gpu, rng):
    host = [rng.standard_normal(shape, np.float32) / 6 for shape in ((100, 32), (32, 32), (32, 32))]
    gc.collect()
    live = ts.memory().live_bytes
    weights = [ts.asarray(w) for w in host]

    def encoder(tokens, xp, table, query, value):
        x = table[tokens]
        scores = xp.exp(x @ query.T @ x.T)
        return xp.mean(scores / xp.sum(scores, axis=1, keepdims=True) @ x @ value.T, axis=0)

    model, marks = ts.jit(lambda tokens, weights=weights: encoder(tokens, ts, *weights)), []
    for _ in range(3):
        for length in range(1, 201):
            tokens = rng.integers(0, 100, length)
            assert_close(model(tokens), encoder(tokens, np, *host))
        marks.append((resident_bytes(), ts.memory().live_bytes))
    assert marks[2][1] == marks[0][1] and marks[2][0] - marks[1][0] < 32 * MEGABYTE
    del model, weights
    assert ts.memory().live_bytes == live


def test_a_hundred_thousand_dependent_ops_in_flat_memory(backend):
    x, marks = ts.asarray(np.arange(1000)), []
    for step in range(100_000):
        x = x + step % 7
        if step % 25_000 == 24_999:
            marks.append((resident_bytes(), ts.memory().live_bytes))
    assert_close(x, np.arange(1000) + sum(step % 7 for step in range(100_000)))
    assert marks[3][0] - marks[1][0] < 8 * MEGABYTE and marks[3][1] <= marks[0][1] + 8192


def python_calls(work):
    """A measure of time that does not depend on the machine."""
    profile = cProfile.Profile()
    profile.runcall(work)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("backend", ["webgpu", "webgl"])
def test_a_graph_ten_times_as_large_takes_ten_times_the_work(backend):
    def network(x, layers):
        for _ in range(layers):
            x = ts.nn.layer_norm(x + ts.nn.relu(x @ x.T) @ x)
        return x

    small, large = (
        python_calls(lambda n=n: ts.explain(network, np.ones((8, 16)), n, backend=backend)) for n in (30, 300)
    )
    assert large < 11 * small


def test_an_array_past_one_binding_of_lavapipe(gpu):
    rows = np.arange(40_000, dtype=np.int32)[:, None] * 1001
    table = ts.asarray(rows + np.arange(1001, dtype=np.int32))  # 160 MB
    doubled = table * 2
    ts.compute(doubled)
    assert_close(doubled[::997], (rows[::997] + np.arange(1001)) * 2)
    assert np.asarray(doubled)[-1, -1] == 2 * (40_000 * 1001 - 1)
