"""Compiling for llvmpipe on other threads."""

import threading

import numpy as np
import pytest
from support import assert_close

import twinshade as ts
from twinshade.backends.webgl import rehearsals
from twinshade.backends.webgl.llvmpipe import LlvmpipeDevice
from twinshade.runtime.choice import current_choice


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setattr(rehearsals, "THREADS", 1)


def test_each_program_is_taken_once_and_nothing_waits_for_a_thread():
    taken, has_begun, may_end = [], threading.Event(), threading.Event()

    def rehearse(sources):
        for source in sources:
            taken.append(source)
            has_begun.set()
            may_end.wait()

    queue = rehearsals.Rehearsals(lambda: rehearse)
    for source in "abacd":
        queue.expect(source)
    has_begun.wait()
    queue.expect("e")
    left = list(queue.unclaimed("abacde"))
    may_end.set()
    assert (taken, left) == (["d"], ["a", "b", "c", "e"])


def test_a_few_programs_open_no_context():
    queue = rehearsals.Rehearsals(lambda: pytest.fail("it opened one"))
    for plan in ("abc", "cdef"):
        for source in plan:
            queue.expect(source)
        assert list(queue.unclaimed(plan)) == list(plan[-3:])


def test_a_rehearsal_leaves_the_device_and_its_arrays_alone(rng):
    a = rng.standard_normal((64, 64), np.float32)
    with ts.use_backend("webgl"):
        device, held = current_choice().runtime().device, ts.asarray(a) @ a
        if not isinstance(device, LlvmpipeDevice):
            pytest.skip("only llvmpipe rehearses")
        ts.compute(held)
        plan = ts.explain(lambda x: (x.astype(np.float16) @ x > 0).sum(0), a, portable=False)
        device._second_context()(launch.source for launch in plan.launches)
        assert_close(held + 1, a @ a + 1, 1e-4)
