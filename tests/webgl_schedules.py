"""Running a function under each schedule that the WebGL target lists for its kernels."""

from contextlib import contextmanager

import numpy as np
from support import assert_close

import twinshade as ts
from twinshade.backends.webgl.capabilities import Capabilities
from twinshade.backends.webgl.target import WebGLTarget
from twinshade.runtime.choice import current_choice


@contextmanager
def scheduled(schedule, is_hardware):
    """Every kernel that lists `schedule` gets it. Gives the list of all that kernels offered."""
    offered = []

    class Forced(WebGLTarget):
        def generate(self, kernel, once, _=None):
            offered.extend(own := self.schedules(kernel))
            return super().generate(kernel, once, schedule if schedule in own else None)

    with ts.use_backend("webgl"):
        device = current_choice().runtime().device
        real = device.target
        device.target = Forced(Capabilities(draw_buffers=8) if is_hardware else real.capabilities)
        ts.clear_caches()
        try:
            yield offered
        finally:
            device.target = real
            ts.clear_caches()


def check_all(fn, reference, args, is_hardware, call=lambda fn, *args: fn(*map(ts.asarray, args))):
    """Returns the schedules that it tried."""
    with scheduled(None, is_hardware) as offered:
        ts.compute(call(fn, *args))
    for schedule in dict.fromkeys(offered):
        with scheduled(schedule, is_hardware), np.errstate(invalid="ignore"):
            assert_close(call(fn, *args), reference(*args))
    return offered
