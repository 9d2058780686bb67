"""Memory comes back, and every cache has a bound. The long versions of these are in conformance."""

import gc
from itertools import pairwise

import numpy as np
import pytest
from small_models import write_onnx
from support import assert_close, resident_bytes

import twinshade as ts
from benchmarks.memory import peak_bytes
from twinshade.runtime import disk_cache, settings
from twinshade.runtime.choice import current_choice


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def configure(monkeypatch):
    monkeypatch.setattr(settings, "current", settings.current)
    return ts.configure


@pytest.mark.parametrize("batch", [1, 6])
def test_the_peak_is_near_the_weights_and_the_values_alive(gpu, batch, rng, tmp_path):
    depths, lines, weights = (3, 16, 48, 24, 96, 32), [], {}
    for n, (depth, filters) in enumerate(pairwise(depths)):
        weights[f"w{n}"] = rng.standard_normal((filters, depth, 3, 3), np.float32)
        lines += [f"y{n} = Conv <pads = [1, 1, 1, 1], strides = [{1 + n % 2}, {1 + n % 2}]> (x{n}, w{n})"]
        lines += [f"x{n + 1} = Relu(y{n})"]
    text = f"net (float[{batch}, 3, 64, 64] x0) => (float[{batch}, 32, 16, 16] x5) {{ {' '.join(lines)} }}"
    path = write_onnx(tmp_path / "net.onnx", text, **weights)
    alive = 2 * batch * 16 * 64 * 64  # the largest layer, before and after its Relu
    needed = 4 * (alive + sum(w.size for w in weights.values()))
    assert 0.5 * needed < peak_bytes(path, {"x0": np.ones((batch, 3, 64, 64), np.float32)}) <= 1.5 * needed


def test_repeated_calls_leave_nothing_behind_in_the_driver(gpu):
    weights = ts.asarray(np.eye(4))
    fn, marks = ts.jit(lambda x: x @ weights), []
    for _ in range(3):
        for step in range(700):
            fn(weights)
            assert np.asarray(fn(np.full((4, 4), step)))[0, 0] == step
        marks.append(resident_bytes())
    assert marks[2] - marks[1] < 2**22


def test_a_burst_of_runs_keeps_its_order_among_uploads_and_new_scalars(gpu):
    add, scale = ts.jit(ts.add), ts.jit(ts.multiply)
    one = x = ts.asarray(np.ones(5))
    wanted = np.ones(5)
    for step in range(1, 400):
        x, wanted = add(x, one), wanted + 1
        if step % 37 == 0:
            x, wanted = add(x, np.arange(5.0) * step), wanted + np.arange(5) * step
        if step % 50 in (0, 1):
            x, wanted = scale(x, 0.5 + step % 50), wanted * (0.5 + step % 50)
    assert_close(x, wanted)


def test_reference_counting_alone_frees_memory(backend, no_collector):
    before = ts.memory().live_bytes
    x = ts.asarray(np.ones((100, 100)))
    weights = ts.asarray(np.ones((100, 100)))
    fn = ts.jit(lambda x, weights=weights: ts.nn.softmax(x @ (weights.T + 1)))
    y, z = fn(x), ts.sum(x @ x, axis=0)
    ts.compute(y, z)
    assert 80_000 <= ts.memory().live_bytes - before < 160_000
    del x, y, z, fn, weights
    assert ts.memory().live_bytes == before
    assert ts.memory().pooled_bytes >= 80_000
    ts.clear_caches()
    assert ts.memory().pooled_bytes == 0


def test_an_array_in_a_cycle_gives_back_a_usable_block(backend):
    cycle = [ts.asarray(np.ones(50)) + 1]
    ts.compute(cycle)
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert_close(ts.asarray(np.ones(50)) + 2, np.full(50, 3.0))


def test_bytes_stay_bytes(backend):
    picture = np.arange(3 * 10**5, dtype=np.uint8).reshape(-1, 100, 3)
    with ts.profile() as profile:
        assert_close(ts.asarray(picture) + 1, picture + 1)
    assert [transfer.nbytes for transfer in profile.transfers] == [picture.size] * 2


def test_pools_and_plans_keep_to_their_bounds(backend, configure):
    ts.clear_caches()
    configure(pool_bytes=50_000, plans=5, traces=2)
    fn = ts.jit(lambda x: x + 1)
    for size in range(400, 8000, 400):
        assert_close(fn(np.ones(size)), np.full(size, 2.0))
        assert ts.memory().pooled_bytes <= 50_000
    assert len(current_choice().runtime().executables) == 5
    assert len(fn._traces) == 2


def test_a_loop_that_needs_more_than_the_pool_s_bound_keeps_its_blocks_until_it_ends(gpu, configure, monkeypatch):
    configure(pool_bytes=2**12)
    runtime, host = current_choice().runtime(), np.ones((256, 256), np.float32)
    step, allocate, sizes = ts.jit(lambda x: (x @ x @ x).sum()), runtime.device.allocate, []
    float(step(host))
    monkeypatch.setattr(runtime.device, "allocate", lambda storage: (sizes.append(storage), allocate(storage))[1])
    assert [float(step(host)) for _ in range(20)] == [2.0**32] * 20
    assert not sizes
    for _ in range(20):
        float(ts.asarray(1.0) + 1)
    assert runtime.pool.idle_bytes <= 2**12


def test_a_long_loop_that_never_reads_stays_flat(backend):
    x, other = ts.asarray(np.arange(1000)), ts.asarray(np.ones(1000, np.int32))
    for _ in range(3000):
        x = x + other
        assert x._node.depth <= 200
    assert_close(x, np.arange(1000) + 3000)


def deep(x):
    for n in range(14):
        x = ts.tanh(ts.roll(x, n, axis=0) @ x)
    return x


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TWINSHADE_CACHE", str(tmp_path / "plans é"))
    monkeypatch.setattr(disk_cache, "_WORTH_SECONDS", 0)
    return tmp_path / "plans é"


def start_afresh(x, fn=deep):
    current_choice().runtime().executables.clear()
    return np.asarray(ts.jit(fn)(x))


def test_a_later_start_finds_its_plan_and_damage_costs_nothing(gpu, cache_folder, monkeypatch, rng):
    x = rng.standard_normal((6, 6), np.float32)
    first = start_afresh(x)
    (entry,) = cache_folder.iterdir()
    whole = entry.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(disk_cache, "compile_graph", None)
        np.testing.assert_array_equal(start_afresh(x), first)
    middle = len(whole) // 2
    for damaged in (b"", whole[:middle], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :], b"{}"):
        entry.write_bytes(damaged)
        np.testing.assert_array_equal(start_afresh(x), first)
    np.testing.assert_array_equal(start_afresh(x, lambda x: -deep(x)), -first)
    assert len(list(cache_folder.iterdir())) == 2


def test_the_disk_cache_is_bounded_and_may_be_unwritable(gpu, cache_folder, configure, rng):
    x = rng.standard_normal((6, 6), np.float32)
    configure(disk_bytes=100)
    first = start_afresh(x)
    assert not list(cache_folder.iterdir())
    cache_folder.rmdir()
    cache_folder.write_text("a file is in the way")
    np.testing.assert_array_equal(start_afresh(x), first)


def test_clearing_caches_frees_what_was_counted_of_a_living_mask():
    with ts.use_backend("webgpu"):
        mask = ts.upload(np.arange(2**16) % 2 == 0)
        gc.collect()
        ts.clear_caches()
        before = ts.memory().live_bytes
        assert int(ts.flatnonzero(mask)[-1]) == 2**16 - 2
        ts.clear_caches()
        assert ts.memory().live_bytes == before
