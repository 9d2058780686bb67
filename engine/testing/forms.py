"""A case for each form, large enough to have several schedules, and a way to run one under each of them."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

import twinshade as ts
from twinshade.runtime.choice import current_choice
from twinshade.runtime.winners import Winners
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.plan import Target
from twinshade.shared.dtypes import FLOAT64, HostArray
from twinshade.testing.cases import Case, _windows
from twinshade.testing.compare import compare


def _softmax(x: HostArray) -> HostArray:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def _causal(q: HostArray, k: HostArray) -> HostArray:
    return _softmax(np.where(np.tri(len(q), len(k), len(k) - len(q)), q @ k.T / q.shape[1] ** 0.5, -np.inf)) @ k


def _attend(q: Any, k: Any) -> ts.Array:
    return ts.nn.attention(q, k, k, causal=True, offset=len(k) - len(q))


def _written(x: Any) -> Any:
    x[3:40, 5:9] = 7
    return x


def _patched(x: ts.Array) -> ts.Array:
    ts.compute(own := x + 0)
    return _written(own)


def _tiny_step(x: ts.Array) -> ts.Array:
    return (((wide := x.astype(FLOAT64)) + 2.0**-40 * ts.exp(wide) - wide) * 2.0**40).astype(ts.float32)


def form_cases() -> list[Case]:
    rng = np.random.default_rng(0)

    def normal(*shape: int) -> HostArray:
        return rng.standard_normal(shape, np.float32)

    x, image, same = normal(263, 301), normal(1, 33, 35, 8), [(1, 1)] * 2
    whole, codes = rng.integers(0, 99, 9001, np.int32), rng.integers(0, 256, 42 * 512, np.uint8)
    return [
        Case("map", lambda x: ts.tanh(x) + 1, lambda x: np.tanh(x) + 1, (x,)),
        Case("transposition", lambda x: x.T, lambda x: x.T, (x,)),
        Case("update", _patched, _written, (x,)),
        Case("reduction along rows", lambda x: ts.argmax(x, axis=1), lambda x: x.argmax(1), (x,)),
        Case("reduction down columns", lambda x: ts.sum(x, axis=0), lambda x: x.sum(0), (x,)),
        Case("rows", ts.nn.softmax, _softmax, (x,)),
        Case("product", ts.matmul, np.matmul, (normal(131, 37), normal(37, 70))),
        Case(
            "packed product",
            lambda v: ts.packed(codes, "uint4", (42, 1024)) @ ts.nn.softmax(v),
            lambda v: np.stack([codes & 15, codes >> 4], -1).reshape(42, 1024) @ _softmax(v),
            (normal(1024),),
        ),
        Case(
            "convolution",
            lambda x, w: ts.nn.conv2d(x, w, padding="same"),
            lambda x, w: _windows.conv(x, w, (1, 1), same),
            (image, normal(3, 3, 8, 8)),
        ),
        Case(
            "window",
            lambda x, w: ts.nn.conv2d(x, w, padding="same", groups=8),
            lambda x, w: _windows.conv(x, w, (1, 1), same, groups=8),
            (image, normal(3, 3, 1, 8)),
        ),
        Case("streamed product", _attend, _causal, (normal(70, 20), normal(300, 20))),
        Case("streamed product, one query", _attend, _causal, (normal(1, 20), normal(1100, 20))),
        Case("scan", ts.cumsum, np.cumsum, (whole,)),
        Case("sort of short rows", ts.argsort, lambda x: x.argsort(stable=True), (x[:9],)),
        Case("sort", ts.argsort, lambda x: x.argsort(stable=True), (whole,)),
        Case("scatter", lambda x: ts.bincount(x, length=99), np.bincount, (whole,)),
        Case("Fourier transform", ts.fft.fft, np.fft.fft, (normal(5, 1024),)),
        Case("float64", _tiny_step, np.exp, (rng.uniform(3, 4, 99).astype(np.float32),)),
    ]


class Outcome(NamedTuple):
    schedules: list[str]
    seconds: float  # on the device
    problem: str  # or "" if it matches NumPy


class _Forced(Winners):
    """Gives every kernel the schedule with this `number` in its list, or its last."""

    number, most = 0, 1

    def choose(self, kernel: Kernel, target: Target, once: bool) -> Hashable:
        listed = target.schedules(kernel)
        self.most = max(self.most, len(listed))
        return listed[min(self.number, len(listed) - 1)]


def under_each_schedule(case: Case) -> list[Outcome]:
    """On the current device, the defaults first. It clears the caches."""
    runtime = current_choice().runtime()
    real, runtime.winners = runtime.winners, _Forced(runtime.device.info)
    try:
        return list(_outcomes(case, runtime.winners))
    finally:
        runtime.winners = real
        ts.clear_caches()


def _outcomes(case: Case, forced: _Forced) -> Iterator[Outcome]:
    forced.met = Counter()  # so that no plan comes from the disk, or goes there
    while forced.number < forced.most:
        ts.clear_caches()
        try:
            with ts.profile() as profile:
                difference = compare(np.asarray(case.fn(*map(ts.asarray, case.args))), case.expected()[0])
            problem = "" if difference.ok else str(difference)
        except ts.TwinshadeError as error:
            problem = str(error)
        schedules = list(dict.fromkeys(launch.schedule for launch in profile.launches))
        yield Outcome(schedules, sum(launch.seconds for launch in profile.launches), problem)
        forced.number += 1
