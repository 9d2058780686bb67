"""Threads, forks, interrupts, lost devices and exhausted memory."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from support import LOSE, assert_close, run_python

import twinshade as ts
from twinshade.backends.common.source import Writer
from twinshade.backends.webgpu import native, submissions
from twinshade.runtime.choice import current_choice

GPUS = pytest.mark.parametrize("name", ["webgpu", "webgl"])
posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and POSIX signals")


def test_eight_threads_on_two_backends_share_a_function_and_its_weights(rng):
    host = rng.standard_normal((33, 33), np.float32)
    weights = ts.asarray(host)
    pending = weights * 2
    shared = ts.jit(lambda x: ts.tanh(x @ weights.T))

    def work(number):
        results = []
        with ts.use_backend(("webgpu", "webgl")[number % 2]):
            for step in range(15):
                x = np.full((step % 3 + 2, 33), (number + step) / 50, np.float32)
                results.append(shared(x) + pending[0])
                assert_close(results[-1], np.tanh(x @ host.T) + host[0] * 2)
        return results  # to be dropped on another thread

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as threads:
            assert [len(results) for results in threads.map(work, range(8))] == [15] * 8
    finally:
        sys.setswitchinterval(interval)


@posix
@GPUS
def test_a_fork_works_before_first_use_and_raises_after(name):
    code = """
        import os
        def in_child(work):
            if (child := os.fork()) == 0:
                try:
                    print(work(), flush=True)
                except ts.BackendError as error:
                    print(error, flush=True)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        double = ts.jit(lambda x: x * 2)
        in_child(lambda: double(np.int32(1)).item())
        kept = double(np.int32(2))
        in_child(lambda: double(np.int32(1)).item())
        in_child(kept.item)
        in_child(lambda: ts.exp(1.0).item())
        print(kept.item())
    """
    first, *refused, last = run_python(code, TWINSHADE_BACKEND=name).stdout.splitlines()
    assert (first, last) == ("2", "4")
    assert ["spawn" in line for line in refused] == [True] * 3


@GPUS
def test_a_spawned_process_works_after_first_use(name, monkeypatch):
    monkeypatch.setenv("TWINSHADE_BACKEND", name)
    x = ts.arange(3.0) + 1
    ts.compute(x)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        assert processes.submit(ts.current_device).result().backend == name
        assert_close(processes.submit(ts.jit(ts.square), x).result(), [1.0, 4.0, 9.0])


@posix
@GPUS
def test_ctrl_c_at_any_moment_leaves_the_device_and_its_arrays_whole(name):
    code = """
        import os, random, signal, threading, time
        host = np.arange(600.0).reshape(20, 30) / 600
        kept, fn = ts.asarray(host) + 0, ts.jit(lambda x: x @ x.T)
        def work():
            assert np.allclose(fn(host), host @ host.T) and np.allclose(kept * 2, host * 2)
        work()
        random.seed(0)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
        for _ in range(100):
            try:
                threading.Timer(random.random() / 200 + 0.001, os.kill, (os.getpid(), signal.SIGINT)).start()
                end = time.monotonic() + 0.5  # Python drops an interrupt that lands in a finaliser
                while time.monotonic() < end:
                    work()
            except KeyboardInterrupt:
                pass
        other = threading.Thread(target=lambda: print(work()), daemon=True)
        other.start()
        other.join(30)
    """
    assert run_python(code, TWINSHADE_BACKEND=name).stdout == "None\n"


@GPUS
def test_the_interpreter_exits_cleanly_with_work_in_flight(name):
    code = """
        import atexit
        x = ts.asarray(np.ones((300, 300)))
        for _ in range(3):
            ts.compute(x := x @ x - 299)
        atexit.register(lambda: print(np.asarray(ts.pad(x, 500) + 1).max()))
    """
    done = run_python(code, TWINSHADE_BACKEND=name)
    assert (done.stdout, done.stderr) == ("2.0\n", "")


@GPUS
def test_after_a_lost_device_its_arrays_raise_and_new_work_runs(name):
    code = f"""
        import pytest
        from twinshade.runtime.choice import current_choice
        weights = ts.asarray(np.arange(6.0).reshape(2, 3))
        fn = ts.jit(lambda x: x + weights.T * 2)
        doomed = fn(np.ones((3, 2)))
        for _ in range(3):
            np.asarray(fn(doomed))
        device = current_choice().runtime().device
        {LOSE[name]}
        for use in (fn, np.asarray, lambda x: np.asarray(x + 1)):
            with pytest.raises(ts.DeviceLostError, match="lost"):
                use(doomed)
        assert np.asarray(fn(np.ones((3, 2)))).tolist() == [[1, 7], [3, 9], [5, 11]]
        assert current_choice().runtime().device is not device
    """
    run_python(code, TWINSHADE_BACKEND=name)


@GPUS
def test_a_lost_device_takes_what_was_uploaded_and_spares_what_the_host_keeps(name):
    code = f"""
        import pytest
        from twinshade.runtime.choice import current_choice
        kept = ts.packed(bytes(range(8)), "int8", 8)
        doomed = ts.upload(kept), ts.upload(np.ones(8))
        mask = ts.asarray([True, False, True])
        assert int(kept.sum()) == 28 and ts.arange(3)[mask].tolist() == [0, 2]
        device = current_choice().runtime().device
        {LOSE[name]}
        for x in doomed:
            with pytest.raises(ts.DeviceLostError, match="lost"):
                float(x.sum())
        assert int(kept.sum()) == 28 and ts.arange(3)[mask].tolist() == [0, 2]
    """
    run_python(code, TWINSHADE_BACKEND=name)


def test_runs_that_share_a_submission_outlive_its_failure(monkeypatch):
    def refuse(*_):
        raise ts.OutOfMemoryError("no room")

    monkeypatch.setattr(submissions, "_BURST_GAP", 60)
    with ts.use_backend("webgpu"):
        add, results = ts.jit(ts.add), [one := ts.asarray(np.ones(3))]
        results.append(add(one, one))
        with monkeypatch.context() as patch, pytest.raises(ts.OutOfMemoryError):
            patch.setattr(native, "submit", refuse)
            for _ in range(20):
                results.append(add(results[-1], one))
        assert len(results) > 2
        assert [np.asarray(x)[0] for x in results] == list(range(1, len(results) + 1))


def test_running_out_of_memory_empties_the_pool_and_then_raises(backend, monkeypatch):
    ts.clear_caches()
    runtime = current_choice().runtime()
    allocate, room = runtime.device.allocate, runtime.pool.total_bytes + 500_000

    def scarce(storage):
        if runtime.pool.total_bytes + storage.nbytes > room:
            raise ts.OutOfMemoryError("no room")
        return allocate(storage)

    monkeypatch.setattr(runtime.device, "allocate", scarce)
    kept = ts.asarray(np.ones(10)) + 1
    for size in (100_000, 80_000, 60_000):  # each fits only once the last has left the pool
        assert_close(ts.pad(kept, (0, size))[:10] + 0, np.full(10, 2.0))
        assert np.asarray(ts.pad(kept, (0, size))).sum() == 20
    with pytest.raises(MemoryError):
        np.asarray(ts.pad(kept, (0, 200_000)))
    assert_close(kept * 2, np.full(10, 4.0))


def test_a_failed_compile_shows_the_message_and_the_source(gpu, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ts.CompileError, match=r"(?si)error.*\d  nonsense;.*main"):
        patch.setattr(Writer, "heading", "nonsense;")
        np.asarray(ts.sinh(np.ones((3, 17, 1))) - ts.floor(np.ones(23)))
    assert_close(ts.asarray([1]) + 1, [2])


def test_a_submission_holds_no_more_work_than_a_watchdog_allows(monkeypatch):
    def chain(x):
        for _ in range(24):
            x = x @ x
        return x

    shares = [launch.share for launch in ts.explain(chain, np.zeros((2048, 2048), "f4"), backend="webgpu").launches]
    sent = []
    monkeypatch.setattr(native, "submit", lambda gpu, dispatches: sent.append(sum(dispatches)))
    queue = submissions.Submissions(None)
    for _ in range(3):
        queue.hold(shares, shares, sum(shares))
    queue.flush()
    assert sum(sent) == pytest.approx(3 * sum(shares)) and sum(shares) > 1 >= max(sent)
