"""What the tuner adds to the default schedules."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

import twinshade as ts
from twinshade.runtime.choice import current_choice

from .architectures import ARCHITECTURES
from .browser import MODELS
from .measuring import Row, check, chosen, each, median_ms, use
from .published import manifest, model_folder, portrait
from .workloads import Workload, architectures

SECONDS = 60


def _tuned(name: str, model: ts.Model, feed: dict[str, Any]) -> Row:
    """Timed afresh on both sides, since the tuner's own figures are picked for being good."""
    winners, run = current_choice().runtime().winners, partial(model.run, feed)
    wanted, before = run(), median_ms(run)
    try:
        with patch.dict(os.environ, TWINSHADE_CACHE="off"):
            changes = ts.tune(run, seconds=SECONDS).changes
        for key, value in run().items():
            check(value, wanted[key], name, 1e-3)
        return Row(f"{name}, {len(changes)} kernels tuned", median_ms(run), "our defaults", before, 1.0)
    finally:  # every other suite is of the defaults
        winners.known = {}
        ts.clear_caches()


def on_hardware(*names: str) -> Iterator[Row]:
    def measure(work: Workload) -> Iterator[Row]:
        yield _tuned(work.marked_name, ts.load(work.path), {"x": work.x})

    with use("webgpu", hardware=True):
        yield from each(measure, architectures(chosen(ARCHITECTURES, names)))


def on_software(*names: str) -> Iterator[Row]:
    for backend in ("webgpu", "webgl"):
        with use(backend, hardware=False):
            for name in chosen(dict.fromkeys(MODELS), names):
                spec = manifest()["models"][name]["inputs"][0]
                yield _tuned(f"{name}, {backend}", ts.load(model_folder(name)), {spec["name"]: portrait(spec)})
