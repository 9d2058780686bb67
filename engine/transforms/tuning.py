"""Fitting a function's schedules to the device at hand."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from twinshade.core import context, trees
from twinshade.core.arrays import Array, compute
from twinshade.core.options import coefficient
from twinshade.runtime import digests
from twinshade.runtime.choice import current_choice
from twinshade.runtime.housekeeping import forget_traces
from twinshade.runtime.runtime import Runtime
from twinshade.runtime.trials import Trial
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.errors import ArgumentError, LimitError, OutOfMemoryError, TraceError
from twinshade.transforms.given import check_callable

__all__ = ["tune"]

_TIMING_SECONDS = 0.5  # for which the whole function runs, before and after


class Change(NamedTuple):
    ops: tuple[str, ...]
    schedule: str
    speedup: float  # of that kernel alone


@dataclass(frozen=True)
class Tuning:
    """The seconds that a call took `before` and takes `after`, and the `changes` that were kept. Print it for a table.

    `is_complete` says whether there was time to try every schedule.
    """

    before: float
    after: float
    changes: tuple[Change, ...]
    is_complete: bool

    def __str__(self) -> str:
        lines = [f"{x.speedup:5.2f}x  {', '.join(x.ops)}  [{x.schedule}]" for x in self.changes]
        times = f"{self.before * 1e3:.3g} ms" + (f" before, {self.after * 1e3:.3g} ms now" if self.changes else "")
        lines.append(f"{len(self.changes)} of its kernels changed; a call takes {times}")
        return "\n".join(lines if self.is_complete else [*lines, "Time ran out before every schedule was tried."])


def tune(fn: Callable[..., Any], *args: Any, seconds: float = 60) -> Tuning:
    """Time the schedules of the kernels of `fn(*args)` on this device, costliest first, and remember the quickest.

    `fn` is called many times, so it should give the same work each time; arguments that it donates are kept. Each
    schedule's answer is checked, and the winners are kept only if the whole call gets quicker. They are saved in the
    disk cache for this adapter and driver, and serve any function with the same kernels at the same shapes.
    No trial starts after `seconds`. A terminal shows a progress bar.

    >>> ts.tune(lambda x: x + 1, np.ones(4), seconds=1).changes
    ()
    """
    from rich.console import Console  # slow to import
    from rich.progress import Progress

    check_callable(fn, "tune")
    if context.current().tracing:
        raise TraceError("tune: it runs the function, so it cannot be called under jit; tune the jitted function")
    if not (seconds := float(coefficient("tune", "seconds", seconds))) > 0:
        raise ArgumentError(f"tune: seconds must be more than 0, not {seconds}")
    runtime, deadline = current_choice().runtime(), time.perf_counter() + seconds

    runtime.winners.check_writable()

    def call() -> None:
        compute(fn(*trees.map_leaves(lambda x: x.copy() if type(x) is Array else x, args)), wait=True)

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("planning", total=None)
        kernels, found, changes = _kernels_of(call, runtime), {}, []
        trials = _Trials(runtime, deadline, partial(bar.update, task))
        for kernel, trial in trials.of(kernels):
            found[digests.of_kernel(kernel)] = repr(trial.best)
            changes.append(Change(kernel.ops, str(trial.best), trial.speedup))
        bar.update(task, description="timing the whole")
        before, after = _kept_if_quicker(call, runtime, found)
    return Tuning(before, after, tuple(changes) if after < before else (), trials.is_complete)


def _plan_again(runtime: Runtime) -> None:
    forget_traces()
    with runtime:
        runtime.executables.clear()
        runtime.families.clear()


def _kernels_of(call: Callable[[], None], runtime: Runtime) -> Counter[Kernel]:
    """Each distinct one, and about how often it comes."""
    _plan_again(runtime)
    met = runtime.winners.met = Counter()
    try:
        call()
    finally:
        runtime.winners.met = None
    alike: dict[str, Kernel] = {}
    return Counter(alike.setdefault(digests.of_kernel(kernel), kernel) for kernel in met.elements())


class _Trials:
    def __init__(self, runtime: Runtime, deadline: float, show: Callable[..., None]) -> None:
        self._runtime, self._target, self._deadline, self._show = runtime, runtime.device.target, deadline, show
        self.is_complete = True

    def _has_time(self) -> bool:
        self.is_complete &= time.perf_counter() < self._deadline
        return self.is_complete

    def _in_use(self, kernel: Kernel) -> Hashable:
        return self._runtime.winners.choose(kernel, self._target, False) or self._target.schedules(kernel)[0]

    def of(self, kernels: Counter[Kernel]) -> Iterator[tuple[Kernel, Trial]]:
        """Those that a challenger won. One kernel's inputs are on the device at a time."""
        rivals = {x: [own for own in self._target.schedules(x) if own != self._in_use(x)] for x in kernels}
        costs = {}
        for kernel in sorted(filter(rivals.get, kernels), key=lambda x: -x.work * kernels[x]):
            with suppress(LimitError, OutOfMemoryError):  # it may need to run in place
                if self._has_time():
                    costs[kernel] = Trial(self._runtime, kernel, self._in_use(kernel)).seconds * kernels[kernel]
        self._show(description="trying schedules", total=sum(len(rivals[kernel]) for kernel in costs))
        for kernel in sorted(costs, key=lambda x: -costs[x]):
            if not self._has_time():
                return
            trial = Trial(self._runtime, kernel, self._in_use(kernel))
            for schedule in rivals[kernel]:
                if self._has_time():
                    trial.challenge(schedule)
                    self._show(advance=1)
            if trial.speedup > 1:
                yield kernel, trial


def _median_seconds(call: Callable[[], None]) -> float:
    call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < _TIMING_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _kept_if_quicker(call: Callable[[], None], runtime: Runtime, found: dict[str, str]) -> tuple[float, float]:
    """The time of a call before, and from now on."""
    winners, old = runtime.winners, runtime.winners.known
    before = after = _median_seconds(call)
    if not found:
        return before, after
    try:
        winners.known = old | found
        _plan_again(runtime)
        after = _median_seconds(call)
    finally:
        if after >= before:
            winners.known = old
            _plan_again(runtime)
    if after < before:
        winners.save(found)
    return before, min(before, after)
