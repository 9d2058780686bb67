"""One kernel's schedules, run side by side on made-up inputs."""

from collections.abc import Hashable
from contextlib import suppress
from math import inf

import numpy as np

from twinshade.compiler.trials import trial_plan
from twinshade.runtime.profiling import profile
from twinshade.runtime.runtime import Executable, Runtime
from twinshade.shared.contract.kernel import Kernel, Operand
from twinshade.shared.dtypes import FLOAT16, HostArray
from twinshade.shared.errors import CompileError, LimitError, OutOfMemoryError

_LAUNCH_SECONDS = 5e-6  # what a launch costs beyond its time on the device
_ROUNDS = 3
_MARGIN = 0.95  # of the holder's time, which a challenger must get below


class Trial:
    """`best` starts as `first`, the schedule in use. Its answer is what the others must give."""

    def __init__(self, runtime: Runtime, kernel: Kernel, first: Hashable) -> None:
        self._runtime, self._kernel, self.best = runtime, kernel, first
        rng = np.random.default_rng(0)
        self._inputs = [runtime.upload(_made_up(operand, rng)).lease for operand in kernel.inputs]
        self._holder = runtime.load(trial_plan(kernel, runtime.device.target, first))
        self._answer = self._results(self._holder)
        self.seconds = min(self._time(self._holder) for _ in range(_ROUNDS))
        self.speedup = 1.0

    def challenge(self, schedule: Hashable) -> None:
        """One that the device cannot run, or that lays its result out otherwise or gives another, loses."""
        with suppress(CompileError, LimitError, OutOfMemoryError):
            plan = trial_plan(self._kernel, self._runtime.device.target, schedule)
            if plan.results != self._holder.plan.results:
                return
            challenger = self._runtime.load(plan)
            if not all(map(self._agrees, self._results(challenger), self._answer)):
                return
            theirs = ours = inf
            for _ in range(_ROUNDS):  # in turns, since a device's clocks drift
                ours, theirs = min(ours, self._time(self._holder)), min(theirs, self._time(challenger))
            if theirs < _MARGIN * ours:
                self.best, self._holder, self.speedup = schedule, challenger, self.speedup * ours / theirs

    def _results(self, executable: Executable) -> list[HostArray]:
        """The run gets blocks full of junk, so that one which writes too little cannot pass on an earlier answer."""
        runtime, kernel = self._runtime, self._kernel
        placed = list(zip(executable.plan.results, kernel.outputs, strict=True))
        junk = [runtime.upload(np.ones(x.layout.quads * 4, dtype)) for x, (dtype, _) in placed if x]
        junk.clear()
        buffers = zip(runtime.run(executable, self._inputs, ()), kernel.outputs, strict=True)
        return [runtime.download(buffer, dtype, kernel.size) for buffer, (dtype, _) in buffers if buffer]

    def _agrees(self, got: HostArray, want: HostArray) -> bool:
        if want.dtype.kind != "f":
            return np.array_equal(got, want)
        share = 1e-2 if want.dtype is FLOAT16 or any(fold.is_rough for fold in self._kernel.folds) else 1e-4
        greatest = float(np.abs(want).max(where=np.isfinite(want), initial=0))
        return np.allclose(got, want, rtol=0, atol=share * greatest, equal_nan=True)

    def _time(self, executable: Executable) -> float:
        with profile() as record:
            self._runtime.run(executable, self._inputs, ())
        return sum(launch.seconds + _LAUNCH_SECONDS for launch in record.launches)


def _made_up(operand: Operand, rng: np.random.Generator) -> HostArray:
    """Signed integers are small, as indices are. Unsigned ones may be packed floats, so no byte of them is large."""
    dtype, count = operand.dtype, operand.layout.quads * 4
    if dtype.kind == "u":
        return rng.integers(0, 60, count * dtype.itemsize, np.uint8).view(dtype)
    values = rng.random(count, np.float32)
    return (values < 0.9 if dtype.kind == "b" else values * 100 if dtype.kind == "i" else values - 0.25).astype(dtype)
