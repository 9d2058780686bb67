"""Optimisers, the checks in losses, dropout, and whole training steps."""

import pickle

import numpy as np
import pytest
from pages import run_page
from support import assert_close

import twinshade as ts
from twinshade.runtime.choice import current_choice

TARGET = np.array([1.0, -2.0, 0.5])


def descend(optimizer, steps=5):
    params = {"w": np.zeros(3), "frozen": ts.ones(2)}
    state, update = optimizer.init(params), ts.jit(optimizer.update)
    for _ in range(steps):
        params, state = update(params, {"frozen": None, "w": params["w"] - TARGET}, state)
    assert_close(params["frozen"], np.ones(2))
    return params["w"]


def sgd(rate, momentum=0.0, nesterov=False, decay=0.0):
    w, velocity = np.zeros(3), 0
    for step in range(5):
        g = w - TARGET + decay * w
        velocity = momentum * velocity + g
        w = w - rate(step) * (g + momentum * velocity if nesterov else velocity)
    return w


def adam(first=0.9, coupled=0.0, decoupled=0.0):
    w, mean, square = np.zeros(3), 0, 0
    for step in range(1, 6):
        g = w - TARGET + coupled * w
        mean, square = first * mean + (1 - first) * g, 0.999 * square + 0.001 * g**2
        w = w - 0.3 * (decoupled * w + mean / (1 - first**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8))
    return w


@pytest.mark.parametrize(
    ("optimizer", "want"),
    [
        (ts.optim.SGD(lambda step: 0.5 / (1 + step)), sgd(lambda step: 0.5 / (1 + step))),
        (ts.optim.SGD(0.1, 0.9), sgd(lambda _: 0.1, 0.9)),
        (ts.optim.SGD(0.1, 0.9, nesterov=True, weight_decay=0.2), sgd(lambda _: 0.1, 0.9, True, 0.2)),
        (ts.optim.Adam(0.3), adam()),
        (ts.optim.Adam(np.array(0.3), betas=[0.5, 0.999]), adam(0.5)),
        (ts.optim.Adam(0.3, betas=(0.0, 0.999), weight_decay=0.2), adam(0.0, coupled=0.2)),
        (ts.optim.AdamW(0.3, weight_decay=0.2), adam(decoupled=0.2)),
    ],
)
def test_optimizer(optimizer, want, backend):
    assert_close(descend(optimizer), want)


def test_half_precision_parameters_keep_their_dtype_and_a_wide_state():
    optimizer, w = ts.optim.Adam(0.5), np.ones(2, np.float16)
    with ts.use_backend("cpu"):
        new, state = optimizer.update(w, np.float16([1e-4, 3e3]), optimizer.init(w))  # both squares leave float16
    assert_close(new, w / 2)
    assert state["square"].dtype == ts.float32


def test_settings_may_be_arguments_of_jit():
    @ts.jit
    def step(w, rate, decay):
        optimizer = ts.optim.SGD(rate, weight_decay=decay)
        return optimizer.update(w, 0 * w, optimizer.init(w))[0]

    with ts.use_backend("cpu"):
        for decay in (0.5, 0.25):
            assert_close(step(TARGET, 0.1, decay), TARGET * (1 - 0.1 * decay))


def test_a_learning_rate_broadcasts_with_the_parameters():
    optimizer = ts.optim.SGD(ts.asarray([0.25]))
    assert_close(optimizer.update(1.0, 2.0, optimizer.init(1.0))[0], np.array([0.5]))


STEPS = np.arange(9)


@pytest.mark.parametrize(
    ("schedule", "want"),
    [
        (ts.optim.linear_decay(2, 5, 0.5), np.interp(STEPS, [0, 5], [2, 0.5])),
        (ts.optim.cosine_decay(2, 6, 1), 1.5 + np.cos(np.pi * np.minimum(STEPS / 6, 1)) / 2),
        (ts.optim.exponential_decay(2, 0.7, every=2), 2 * 0.7 ** (STEPS // 2)),
        (ts.optim.step_decay(2, [3, 7], 0.5), np.repeat([2, 1, 0.5], [3, 4, 2])),
        (ts.optim.warmup(ts.optim.linear_decay(2, 4), 3), np.interp(STEPS, [0, 3, 7], [0, 2, 0])),
        (ts.optim.warmup(2, 4), np.interp(STEPS, [0, 4], [0, 2])),
        (ts.optim.warmup(2, 0), np.full(9, 2.0)),
    ],
)
def test_schedule(schedule, want, backend):
    assert_close(ts.jit(pickle.loads(pickle.dumps(schedule)))(STEPS), want)


def test_clipping(backend):
    grads = {"w": np.float16([300, 0]), "frozen": None, "b": [-400.0]}
    assert_close(ts.optim.global_norm(grads), 500.0)
    for clip, limit, w, b in (("norm", 5, 3, -4), ("norm", 501, 300, -400), ("value", 350, 300, -350)):
        clipped = ts.jit(getattr(ts.optim, f"clip_by_{clip}"))(grads, limit)
        assert clipped["frozen"] is None
        assert_close(clipped["w"], np.float16([w, 0]))
        assert_close(clipped["b"][0], float(b))


ADAM, ONES = ts.optim.Adam(), np.ones(3)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ts.optim.SGD(-1.0), ts.ArgumentError, "learning_rate"),
        (lambda: ts.optim.Adam([ONES]), ts.ArgumentError, "learning_rate"),
        (lambda: ts.optim.SGD(nesterov=True), ts.ArgumentError, "momentum"),
        (lambda: ts.optim.Adam(betas=(0.9, 1.0)), ts.ArgumentError, "betas"),
        (lambda: ts.optim.Adam(betas=0.9), ts.ArgumentError, "betas must be 2 numbers"),
        (lambda: ts.optim.SGD(lambda step: None).update(1.0, 1.0, {"step": 0}), ts.ArgumentError, "learning rate"),
        (lambda: ADAM.init(np.arange(3)), ts.DTypeError, "floats"),
        (lambda: ADAM.update(ONES, ADAM.init(ONES), ONES), ts.ArgumentError, "params, grads, state"),
        (lambda: ADAM.update(ONES, ONES[:1], ADAM.init(ONES)), ts.ShapeError, r"\(1,\)"),
        (lambda: ADAM.update({"a": ONES}, {"b": ONES}, ADAM.init({"a": ONES})), ts.ArgumentError, "keys"),
        (lambda: ts.optim.cosine_decay(0.1, 0), ts.ArgumentError, "steps must be at least 1"),
        (lambda: ts.optim.warmup(-1, 5), ts.ArgumentError, "the rate"),
        (lambda: ts.optim.clip_by_norm(ONES, -1), ts.ArgumentError, "max_norm"),
        (lambda: ts.optim.clip_by_value(np.arange(3), 1), ts.DTypeError, "floats"),
        (lambda: ts.nn.mse_loss(ONES[:, None], ONES), ts.ShapeError, "reshape"),
        (lambda: ts.nn.l1_loss(ONES, ONES, reduction="max"), ts.ArgumentError, "'mean'"),
        (lambda: ts.nn.huber_loss(ONES, ONES, delta=0), ts.ArgumentError, "delta"),
        (lambda: ts.nn.cross_entropy([ONES], [3]), ts.IndexingError, "3 classes"),
        (lambda: ts.nn.cross_entropy([ONES], [0, 1]), ts.ShapeError, r"shape \(1,\)"),
        (lambda: ts.nn.cross_entropy([ONES], [1.0]), ts.DTypeError, "integers"),
        (lambda: ts.nn.dropout(ONES, 1.5, 0), ts.ArgumentError, "rate"),
    ],
)
def test_mistakes(call, error, words):
    with ts.use_backend("cpu"), pytest.raises(error, match=words):
        call()


def test_a_wrong_label_on_the_device_gives_nan(backend):
    losses = ts.nn.cross_entropy(np.zeros((3, 2)), ts.arange(3) * 2 - 2, reduction="none")
    assert_close(losses, [np.nan, np.log(2), np.nan])


def test_dropout(backend):
    x, key = np.full(4000, 3.0), ts.random.key(1)
    dropped, slope = ts.nn.dropout(x, 0.25, key), ts.jit(ts.grad(lambda x, rate: ts.sum(ts.nn.dropout(x, rate, key))))
    kept = np.asarray(dropped) != 0
    assert abs(kept.mean() - 0.75) < 0.025
    assert_close(dropped, 4.0 * kept)
    assert_close(slope(x, 0.25), kept / 0.75)
    assert_close(slope(x, 1.0), 0 * x)
    assert_close(ts.nn.dropout(x, 0.25, key, training=False), x)
    assert (np.asarray(ts.nn.dropout(x, 0.25, ts.random.key(2))) != np.asarray(dropped)).any()


def test_a_step_compiles_once_and_memory_is_flat_over_1000_steps(backend, rng):
    x, optimizer, traces = rng.normal(size=(16, 4)), ts.optim.Adam(0.02), []
    targets = x @ rng.normal(size=(4, 3))

    def loss(params, x):
        return ts.nn.mse_loss(x @ params[0] @ params[1], targets)

    @ts.jit
    def step(params, state, x):
        traces.append(x)
        value, grads = ts.value_and_grad(loss)(params, x)
        return *optimizer.update(params, grads, state), value

    params = [rng.normal(size=(4, 10)), rng.normal(size=(10, 3))]
    state, held = optimizer.init(params), []
    ts.clear_caches()
    for number in range(1000):
        params, state, value = step(params, state, x)
        if number == 0:
            plans = len(current_choice().runtime().executables)
        if number % 100 == 9:
            held.append(ts.memory().live_bytes + ts.memory().pooled_bytes)
    assert max(held) == held[0]
    assert len(traces) == 1
    assert len(current_choice().runtime().executables) == plans
    assert float(value) < 0.05


def test_the_manual(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = run_page("training.md")
    assert_close(page["restored"]["params"]["weights"], np.asarray(page["params"]["weights"]))
