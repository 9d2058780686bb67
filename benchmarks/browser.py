"""TF.js on WebGL in Chromium, beside our webgl backend on the same Mesa driver, and beside an export.

Release 0.1.0 runs beside them, from the repository's history. The sides take turns, and a figure is the median of
three measurements. Each has a new process or browser with empty caches, the driver's included. Loading either side's
own code comes before the clock; opening the device and reading the model's files come after.
"""

import io
import os
import pickle
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import twinshade as ts
from twinshade import backends

from . import chromium
from .measuring import CACHES, ROOT, Row, Unavailable, check, chosen, geometric_mean, median_ms, use
from .published import manifest, model_folder, package_file, portrait

MODELS = ("nsfw-mobilenet-v2", "blazeface", "facemesh", "movenet-lightning", "esrgan-slim-x2")
TFJS = "@tensorflow/tfjs@4.22.0"
RELEASE = "2185034"
ROUNDS = 3
_PEER = "TF.js WebGL"


class Timing(NamedTuple):
    first: float
    steady: float
    outputs: list[Any]


def _work(name: str) -> dict[str, Any]:
    spec = manifest()["models"][name]
    outputs = [entry["name"] for entry in spec["outputs"] if not entry.get("intermediate")]
    return {"input": spec["inputs"][0], "outputs": outputs, "format": spec["format"]}


@contextmanager
def _site(name: str) -> Iterator[Path]:
    """A folder with TF.js, the model, its input and the script that times it."""
    with tempfile.TemporaryDirectory() as folder, tarfile.open(package_file(TFJS)) as archive:
        site = Path(folder)
        (site / "tf.min.js").write_bytes(archive.extractfile("package/dist/tf.min.js").read())
        shutil.copytree(model_folder(name), site / "tfjs")
        shutil.copy(Path(__file__).with_name("timing.js"), site)
        portrait(_work(name)["input"]).tofile(site / "input.bin")
        yield site


def _in_browser(site: Path, function: str, work: dict[str, Any]) -> Timing:
    call = "async ([name, work]) => (await import('./timing.js'))[name](work)"
    with (
        tempfile.TemporaryDirectory() as cache,
        chromium.opened(site, environment=dict.fromkeys(CACHES, cache)) as page,
    ):
        page.add_script_tag(url="tf.min.js")
        result = page.evaluate(call, [function, work])
        renderer = page.evaluate(call, ["renderer", None])
    if "llvmpipe" not in renderer:
        raise Unavailable(f"needs Chromium to draw with Mesa's llvmpipe, not {renderer}")
    return Timing(result["first"], statistics.median(result["times"]), result["outputs"])


@contextmanager
def _release() -> Iterator[Path]:
    """A folder with the released package in it."""
    with tempfile.TemporaryDirectory() as folder:
        for part, place in (("engine", ""), ("shared", "shared/"), ("backends", "backends/")):
            command = ["git", "archive", f"--prefix=twinshade/{place}", f"{RELEASE}:{part}"]
            done = subprocess.run(command, cwd=ROOT, capture_output=True)
            if done.returncode:
                raise Unavailable(f"needs commit {RELEASE} in this clone: {done.stderr.decode().strip()}")
            with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
                archive.extractall(folder, filter="data")
        yield Path(folder)


def _in_python(site: Path, name: str, package: Path | None = None) -> Timing:
    """With the installed twinshade, or the one in the folder `package`."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", __name__, name, str(site / "tfjs")]
        environment = os.environ | dict.fromkeys(CACHES, cache)
        if package:
            environment["PYTHONPATH"] = str(package)
        imported, *timing = pickle.loads(subprocess.check_output(command, env=environment, cwd=ROOT))
    assert package is None or Path(imported).is_relative_to(package), f"{imported} was timed in place of the release"
    return Timing(*timing)


def _time_python(name: str, folder: str) -> Timing:
    work = _work(name)
    feed = {work["input"]["name"]: portrait(work["input"])}
    index = next(device.index for device in backends.get("webgl").list_devices() if not device.hardware)
    start = time.perf_counter()
    with ts.use_backend("webgl", index):
        model = ts.load(folder)
        outputs = model.run(feed, work["outputs"])
        first = (time.perf_counter() - start) * 1e3
        return Timing(first, median_ms(lambda: model.run(feed, work["outputs"])), list(outputs.values()))


def _in_turns(name: str, *sides: Callable[[], Timing]) -> list[Timing]:
    """Each side's medians. The outputs of all are checked against those of the last."""
    rounds = [[side() for side in sides] for _ in range(ROUNDS)]
    for *ours, theirs in rounds:
        for timing in ours:
            for got, wanted in zip(timing.outputs, theirs.outputs, strict=True):
                check(np.asarray(got), wanted, name, 1e-3)
    return [
        Timing(statistics.median(x.first for x in side), statistics.median(x.steady for x in side), [])
        for side in zip(*rounds, strict=True)
    ]


def python_beside_tfjs(*names: str) -> Iterator[Row]:
    use("webgl", hardware=False)
    rows = []
    with _release() as package:
        for name in chosen(dict.fromkeys(MODELS), names):
            with _site(name) as site:
                ours, released, theirs = _in_turns(
                    name,
                    partial(_in_python, site, name),
                    partial(_in_python, site, name, package),
                    partial(_in_browser, site, "timeTfjs", _work(name) | {"blocking": True}),
                )
            rows.append(
                (
                    Row(name, ours.steady, _PEER, theirs.steady, 2.3),
                    Row(name, ours.steady, "release 0.1.0", released.steady),
                    Row(f"{name}, first result", ours.first, _PEER, theirs.first),
                )
            )
            yield from rows[-1]
    means = (("", 2.3), ("", 1.4), (", first result", 6.0))
    for column, (label, target) in zip(zip(*rows, strict=True), means, strict=True):
        yield geometric_mean(f"geometric mean{label}", list(column), target)


def exported_beside_tfjs(*names: str) -> Iterator[Row]:
    """Of facemesh, unless others are named."""
    for name in chosen(dict.fromkeys(MODELS), names or ["facemesh"]):
        with _site(name) as site:
            model = ts.load(site / "tfjs")
            work = _work(name) | {"outputs": [info.name for info in model.outputs], "blocking": False}
            module = ts.export(model, [portrait(work["input"])], site / "exported") / "model.js"
            sizes = [file.stat().st_size / 1000 for file in (module, site / "tf.min.js")]
            ours, theirs = _in_turns(name, *(partial(_in_browser, site, f, work) for f in ("timeExported", "timeTfjs")))
        yield Row(f"exported {name}, JavaScript", sizes[0], "tf.min.js", sizes[1], 1.0, "kB")
        yield Row(f"exported {name}, first result", ours.first, _PEER, theirs.first, 1.0)
        yield Row(f"exported {name}", ours.steady, _PEER, theirs.steady, 1.8)


if __name__ == "__main__":
    sys.stdout.buffer.write(pickle.dumps((ts.__file__, *_time_python(*sys.argv[1:]))))
