"""Writes in place and donation: their values, and the bytes and launches that they cost."""

from dataclasses import replace

import numpy as np
import pytest
from support import assert_close

import twinshade as ts
from twinshade.backends.cpu import device as cpu_device
from twinshade.runtime.choice import current_choice


def stored(shape):
    x = ts.zeros(shape) + 1
    ts.compute(x)
    return x


def growth(work):
    """How far device memory rises during `work()`."""
    ts.clear_caches()
    before = ts.memory().peak_bytes
    work()
    return ts.memory().peak_bytes - before


@pytest.mark.parametrize("width", [512, 509])
def test_writes_take_no_second_copy(backend, width):
    x, want = stored((512, width)), np.ones((512, width), "f4")

    def write(x, done=lambda x: None):
        for i in range(6):
            x[i * 7] = x[i * 7 + 1] * i
            x[3:9, 5:50] += 2
            x[np.array([i, 400, i])] = 3
            x[-1, i] = 9
            done(x)

    assert growth(lambda: write(x, ts.compute)) < x.nbytes / 4
    write(want)
    assert_close(x, want)


def test_whatever_can_see_the_old_value_keeps_it(backend):
    x = stored((256, 256))
    holders = [lambda: x.copy(), lambda: x * 1, lambda: x[:2], lambda: x.T, lambda: ts.jit(lambda y: y)(x)]
    for number, hold in enumerate(holders, 1):
        held = hold()
        x[0] = number + 1
        ts.compute(x)
        assert [float(held[0, 0]), float(x[0, 0])] == [number, number + 1]
    _, pullback = ts.vjp(lambda y: y * x, ts.ones(x.shape))
    x[0] = 0
    ts.compute(x)
    assert float(pullback(ts.ones(x.shape))[0][0, 0]) == 6


@ts.jit(donate="cache")
def put(slot, value, cache):
    cache[:, slot] = value
    return cache


@pytest.mark.parametrize("slots", [1024, 4096])
def test_a_slot_of_a_donated_cache_costs_the_same_in_any_cache(backend, slots):
    caches = [stored((2, slots, 32))]

    def fill():
        for slot in range(3):
            caches.append(put(np.array(slot), np.full((2, 32), slot + 2.0), cache=caches.pop()))

    assert growth(fill) < 8192
    assert caches[0][1, :4, 7].tolist() == [2, 3, 4, 1]


def test_a_donated_array_raises_and_its_copies_live_on(backend):
    x = stored((2, 1024, 32))
    kept = x.copy()
    y = put(np.array(0), np.zeros((2, 32)), x)
    for use in (lambda: x + 1, lambda: np.asarray(x), lambda: put(np.array(0), np.zeros((2, 32)), x)):
        with pytest.raises(ts.DonatedError, match="donated to put"):
            use()
    assert [float(kept[0, 0, 0]), float(y[0, 0, 0])] == [1, 0]


def test_an_array_given_twice_is_not_overwritten_under_its_other_name(backend):
    x = stored((128, 256))
    flipped = ts.jit(lambda a, b: a * 2 + b[::-1] * ts.arange(128)[:, None], donate=0)
    assert_close(flipped(x, x), 2 + np.arange(128.0)[:, None] + np.zeros(256))


def test_adam_updates_a_donated_parameter_and_its_moments_in_one_launch(gpu):
    adam, x = ts.optim.Adam(0.1), ts.ones((4, 256))

    def step(params, state):
        return adam.update(params, ts.grad(lambda p: ts.sum(ts.tanh(x @ p[0] / 256) @ p[1]))(params), state)

    def start():
        params = [stored((256, 256)) for _ in range(2)]
        return params, adam.init(params)

    want, donating, held = step(*step(*start())), ts.jit(step, donate=(0, 1)), [start()]
    rise = growth(lambda: [held.append(donating(*held.pop())) for _ in range(2)])
    # WebGL cannot read what it draws into, so there one parameter at a time, with its moments, has a second copy.
    assert rise < (1.5 if gpu == "webgpu" else 4.5) * want[0][0].nbytes
    assert_close(held[0][0][0], np.asarray(want[0][0]))
    launches = [x for x in ts.explain(donating, *start()).launches if x.schedule != "copy back"]
    assert [len(x.writes) for x in launches if len(x.writes) > 1] == [3, 3]


@pytest.mark.parametrize("error", [KeyboardInterrupt, ts.OutOfMemoryError])
@pytest.mark.parametrize("done", [0, 1, 2])
def test_a_failure_in_the_middle_of_a_write_leaves_the_array_whole(backend, monkeypatch, error, done):
    x, device = stored((256, 255)), current_choice().runtime().device
    run = device.run

    def failing(loaded, blocks, scalars, timed):
        plan = loaded if backend == "cpu" else loaded.plan
        if done:
            run(device.load(replace(plan, launches=plan.launches[:done])), blocks, scalars, timed)
        raise error("as if from the driver")

    x[1] += 1
    x[2] += x[1]
    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(device, "run", failing)
        ts.compute(x)
    assert x[:4, 9].tolist() == [1, 2, 3, 1]


@pytest.mark.parametrize("options", [{"donate": 3}, {"donate": "y"}, {"dynamic": {"y": 0}}, {"dynamic": 0}])
def test_options_that_name_no_argument_are_refused(options):
    with pytest.raises(ts.ArgumentError, match=r"donate|dynamic"):
        ts.jit(lambda x: x, **options)


def test_a_constant_of_a_jitted_function_is_never_overwritten(backend):
    x, zeros = ts.asarray(np.zeros((256, 256))), np.zeros(65536)
    view = x.reshape(-1)
    shifted = ts.jit(lambda y: y + view)
    ts.compute(shifted(zeros), view)
    x[0, 0] = 5
    ts.compute(x)
    assert float(shifted(zeros).sum()) == 0


def test_a_launch_that_keeps_failing_spoils_only_its_own_result(monkeypatch):
    def failing(kernel, *rest, run=cpu_device.run_kernel):
        if "exp" in kernel.ops:
            raise MemoryError("no room")
        return run(kernel, *rest)

    with ts.use_backend("cpu"):
        x = stored((256, 256))
        x[0] = 0
        y = ts.exp(x)
        with monkeypatch.context() as patch:
            patch.setattr(cpu_device, "run_kernel", failing)
            for work in (lambda: ts.compute(x, y), y.tolist, (y + 1).tolist):
                with pytest.raises(MemoryError):
                    work()
            assert float(x.sum()) == 255 * 256
        assert_close(y[:2, 0], [1, np.e])
