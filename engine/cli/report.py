"""`twinshade doctor --report`: one file for a bug report. It says nothing of the user, their files or their network."""

import dataclasses
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import track

import twinshade as ts
from twinshade.runtime.choice import current_target
from twinshade.shared.contract.device import DeviceInfo
from twinshade.testing.forms import form_cases, under_each_schedule

FORMAT = 1


def describe(info: DeviceInfo) -> dict[str, Any]:
    """A device's features, how each form fares under each schedule, and a few timings."""
    entry: dict[str, Any] = dataclasses.asdict(info)
    try:
        with ts.use_backend(info.backend, info.index):
            features = getattr(current_target(), "capabilities", None)
            entry["features"] = features and dataclasses.asdict(features)
            cases = track(form_cases(), f"{info.backend}:{info.index}", console=Console(stderr=True), transient=True)
            entry["forms"] = {case.name: [x._asdict() for x in under_each_schedule(case)] for case in cases}
            entry["milliseconds"] = _timings(2048 if info.hardware else 256)
    except ts.TwinshadeError as error:
        entry["problem"] = str(error)
    return entry


def problems(entry: dict[str, Any]) -> list[str]:
    found = [f"{name}: {x['problem']}" for name, own in entry.get("forms", {}).items() for x in own if x["problem"]]
    return [*found, entry["problem"]] if "problem" in entry else found


def _timings(side: int) -> dict[str, float]:
    x, one = ts.asarray(np.ones((side, side), np.float32)), np.ones(1, np.float32)
    product, double = ts.jit(ts.matmul), ts.jit(lambda x: x * 2)
    return {
        "one number there and back": _milliseconds(lambda: np.asarray(double(one))),
        f"map of {side}²": _milliseconds(lambda: ts.compute(double(x), wait=True)),
        f"matmul {side}³": _milliseconds(lambda: ts.compute(product(x, x), wait=True)),
    }


def _milliseconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(9):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return round(statistics.median(times) * 1e3, 3)
