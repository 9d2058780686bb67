"""Threads, interrupts, exhausted memory, a lost device and long runs, under jobs that keep state."""

import gc
import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from stateful_jobs import JOBS
from support import LOSE, resident_bytes, run_python, sample

import twinshade as ts
from twinshade.runtime.choice import current_choice

EACH = pytest.mark.parametrize(("job", "name"), sample(itertools.product(JOBS, ["webgpu", "webgl"]), 0))


def run_job(job, name, folder, code):
    """In a process of its own, where `start()` begins the job and `work` has run once."""
    opening = f"""
        import pathlib, stateful_jobs
        start = lambda: stateful_jobs.JOBS[{job!r}](pathlib.Path({str(folder)!r}))
        (work := start())()
    """
    return run_python(opening + code, timeout=600, TWINSHADE_BACKEND=name, PYTHONPATH=os.pathsep.join(sys.path))


@EACH
def test_threads_share_a_job(job, name, tmp_path):
    def repeat(_):
        with ts.use_backend(name):
            return len([work() for _ in range(10)])

    with ts.use_backend(name):
        work = JOBS[job](tmp_path)
        if job == "compiled_module":
            work()  # while PyTorch traces, it patches every thread's modules
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(repeat, range(4))) == [10] * 4


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@EACH
def test_a_job_goes_on_after_ctrl_c(job, name, tmp_path):
    code = """
        import os, random, signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for _ in range(100):
            timer = threading.Timer(random.random() / 30, os.kill, (os.getpid(), signal.SIGINT))
            try:
                timer.start()
                while timer.is_alive():
                    work()
                time.sleep(0.01)
            except KeyboardInterrupt:
                pass
            work()
        other = threading.Thread(target=lambda: print(work()), daemon=True)
        other.start()
        other.join(60)
    """
    assert run_job(job, name, tmp_path, code).stdout == "None\n"


@EACH
def test_a_job_goes_on_after_any_refused_allocation(job, name, tmp_path, monkeypatch):
    with ts.use_backend(name):
        work, pool = JOBS[job](tmp_path), current_choice().runtime().pool
        work()
        for granted in itertools.count():
            count, take = itertools.count(), pool.take

            def scarce(*arguments, count=count, take=take, granted=granted):
                if next(count) >= granted:
                    raise ts.OutOfMemoryError("no room")
                return take(*arguments)

            try:
                with monkeypatch.context() as patch:
                    patch.setattr(pool, "take", scarce)
                    work()
                break
            except MemoryError:
                work()
    assert granted


@EACH
def test_a_job_starts_again_after_a_lost_device(job, name, tmp_path):
    code = f"""
        import contextlib
        from twinshade.runtime.choice import current_choice
        device = current_choice().runtime().device
        {LOSE[name]}
        for _ in range(2):
            with contextlib.suppress(ts.DeviceLostError):
                work()
        start()()
        print(current_choice().runtime().device is device)
    """
    assert run_job(job, name, tmp_path, code).stdout == "False\n"


@EACH
def test_a_repeated_job_stays_flat(job, name, tmp_path):
    with ts.use_backend(name):
        work, marks = JOBS[job](tmp_path), []
        for _ in range(3):
            for _ in range(100):
                work()
            gc.collect()
            marks.append((resident_bytes(), ts.memory().live_bytes))
    assert marks[2][1] == marks[1][1] and marks[2][0] - marks[1][0] < 8 * 2**20
